import time
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clingate_text import Status, denied_spans, split, status

LISTED = tomllib.loads(Path(__file__).with_name("statuses.toml").read_text("utf-8"))
CASES = [(name, line) for name, lines in LISTED.items() for line in lines.splitlines()]

seeded = settings(derandomize=True, deadline=None, database=None)


def unmarked(line):
    context, _, marked = line.rpartition(" » ")
    text = marked.replace("[", "").replace("]", "")
    return text, marked.index("["), marked.index("]") - 1, context


@pytest.mark.parametrize(("name", "line"), CASES)
def test_status(name, line):
    assert status(*unmarked(line)) == Status(**({} if name == "affirmed" else {name: True}))


def test_a_mention_may_have_several_statuses():
    found = status(*unmarked("No family history of [stroke]."))
    assert found.denied
    assert found.other_person


def test_a_reply_in_a_chat_is_read_with_its_question():
    (fact,) = split(messages=[("assistant", "Is he awake?"), ("user", "Uh, no")])
    assert status(str(fact), 6, 11).denied


@pytest.mark.parametrize(
    ("text", "context", "expected"),
    [
        ("Don has chest pain.", "", []),
        ("No fever, crushing chest pain.", "", ["fever"]),
        ("Denies cough, fever or chills but has a rash.", "", ["cough", "fever", "chills"]),
        ("A rash. Chest pain absent.", "", ["Chest pain"]),
        ("Chest pain? No. A rash? Yes.", "", ["Chest pain"]),
        ("chest pain", "Denies:", ["chest pain"]),
        ("", "Denies:", []),
    ],
)
def test_denied_spans(text, context, expected):
    assert [text[start:end] for start, end in denied_spans(text, context)] == expected


def test_a_mention_outside_the_text_is_refused():
    with pytest.raises(ValueError, match="within the text"):
        status("No fever.", 3, 40)


@seeded
@given(
    st.lists(st.sampled_from([unmarked(line)[0].rstrip(".?") + "." for _, line in CASES])),
    st.sampled_from([" ", "\n"]),
)
def test_no_earlier_sentence_excuses_a_plain_statement(sentences, space):
    text = space.join([*sentences, "He has chest pain."])
    start = len(text) - len("chest pain.")
    assert status(text, start, len(text) - 1) == Status()
    assert all(end <= start for _, end in denied_spans(text))


@seeded
@given(st.text(min_size=1), st.text(), st.data())
def test_any_text_can_be_read(text, context, data):
    start = data.draw(st.integers(0, len(text) - 1))
    assert isinstance(status(text, start, len(text), context), Status)
    assert all(0 <= a < b <= len(text) for a, b in denied_spans(text, context))


@pytest.mark.parametrize("unit", ["no fever, ", "no a ", "pain? no. "])
def test_cost_is_linear(unit):
    def seconds(size):
        start = time.process_time()
        denied_spans(unit * (size // len(unit)))
        return time.process_time() - start

    assert seconds(20_000) < 20 * seconds(2_500) + 0.05
