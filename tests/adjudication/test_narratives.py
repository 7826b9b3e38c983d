"""The rules, with no gate and no LLM, on the model-labelled cases beside this file."""

import json
import textwrap
import tomllib
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clingate_agents.adjudication import to_html

CASES = {
    f"{path.stem}-{cause}-{number}": (text, cause)
    for path in sorted(Path(__file__).parent.glob("*.toml"))
    for cause, texts in tomllib.loads(path.read_text("utf-8")).items()
    for number, text in enumerate(texts)
}
FRAMES = tomllib.loads((Path(__file__).parent / "frames/wording.toml").read_text("utf-8"))
FORMS = ("%Y-%m-%d", "%d %B %Y", "%B %d, %Y", "%d-%b-%Y", "%d.%m.%Y", "%Y/%m/%d", "%d%b%Y")
seeded = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.mark.parametrize(("text", "cause"), CASES.values(), ids=CASES)
def test_the_cause_is_right_and_the_rationale_is_true_to_the_record(rules, text, cause):
    result = rules.adjudicate(text)
    assert result.cause == cause
    assert result.needs_review
    assert [check.claim for check in result.checks if not check.true] == []


def test_wrapping_and_line_endings_change_nothing(rules):
    for text, cause in CASES.values():
        if "\n" not in text:
            assert rules.adjudicate("\r\n".join(textwrap.wrap(text, 72))).cause == cause, text


def test_a_wrapped_abbreviation_is_no_bullet(rules):
    text = "The troponins and the ECG showed no evidence of an acute\nMI. He died that day."
    assert rules.adjudicate(text).cause == "undetermined"


def test_a_relatives_death_and_a_denied_event_change_nothing(rules):
    preface = "Father died of a myocardial infarction. No history of stroke or cancer.\n\n"
    for text, cause in CASES.values():
        # A record that opens with "Mom" is about her only because it opens so.
        if cause != "undetermined" and not text.startswith("Mom"):
            assert rules.adjudicate(preface + text).cause == cause, text


@pytest.mark.parametrize(("frames", "cause"), [("absent", "undetermined"), ("present", "stroke")])
def test_only_what_happened_counts(rules, frames, cause):
    for frame in FRAMES[frames]:
        text = f"{frame.format('stroke')}\nHe died two days later."
        assert rules.adjudicate(text[0].upper() + text[1:]).cause == cause, frame


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%y", "%B %d"])
@pytest.mark.parametrize(
    ("n", "w", "o", "cause"),
    [(30, "thirty", "30th", "acute_mi"), (31, "thirty-one", "31st", "sudden_cardiac_death")],
)
def test_day_30_and_day_31_however_they_are_said(rules, form, n, w, o, cause):
    days = {"a": 0, "a4": 4, "b": n, "far": 80}
    slots = {key: f"{date(2024, 5, 14) + timedelta(each):{form}}" for key, each in days.items()}
    for frame, end in product(FRAMES["window"], ["died suddenly", "arrested and died"]):
        text = frame.format(n=n, w=w, o=o, m=n - 4, k=n - 28, p=n + 1, d=end, **slots)
        assert rules.adjudicate(text).cause == cause, text


@seeded
@given(
    st.dates(date(1990, 1, 1), date(2040, 1, 1)),
    st.integers(0, 70),
    st.sampled_from(FORMS),
    st.sampled_from(FORMS),
)
def test_the_window_is_thirty_calendar_days_in_any_form(rules, day, days, first, second):
    end = day + timedelta(days)
    result = rules.adjudicate(f"MI on {day:{first}}. He died suddenly on {end:{second}}.")
    assert result.cause == ("acute_mi" if days <= 30 else "sudden_cardiac_death")
    assert result.case.intervals[0].span == (days, days)


WORDS = """MI died on day 30 0 9999 days later after before ago , ; . : and he no 31/02/2024
03/04/24 1999 May 29 February 24:00 10:30 yesterday Monday POD found dead last seen well PCI of
for the since years more than within overnight \n \n\n history 0001-01-01 9999-12-31
\ud800 é [E1] \" chest pain"""


@seeded
@given(st.lists(st.sampled_from(WORDS.replace("\n", " \n ").split(" ")), max_size=40))
def test_any_words_give_a_cause_and_a_report(rules, words):
    text = " ".join(words)
    result = rules.adjudicate(text)
    assert result.cause in (*rules.tree.causes, "undetermined", "not_deceased")
    assert "</html>" in to_html([result])
    for event in json.loads(json.dumps(result.to_dict(), allow_nan=False))["events"]:
        assert text[slice(*event["span"])] == event["words"]
