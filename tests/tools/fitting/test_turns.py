"""A fitted question acts only at turns like those that it was tested on."""

import random

import pytest

from clingate import Ask
from clingate_text import split

DESKS = ["skin", "gut", "joints", "ears"]


def chat(*texts):
    return [{"role": "user", "content": text} for text in texts]


def sentences(text):
    return [fact.text for fact in split(text)]


def acted(found, states, ask=None):
    return sum(found.reason(state, ask) == "CERTIFIED" for state in states)


def overruled(messages, count, rng):
    """A message, and then a nurse's word, which overrules it."""
    texts, labels = rng.choices(messages, k=count), rng.choices(DESKS, k=count)
    return [([t, f"Nurse: send to {x}."], x) for (t, _), x in zip(texts, labels, strict=True)]


def test_a_question_certified_on_messages_escalates_on_several_turns(fit, messages):
    # A few chats among the messages do not vouch for chats.
    rows = [{"text": text, "label": label} for text, label in messages[:140]]
    rows += [{"facts": sentences(text), "label": label} for text, label in messages[140:145]]
    found, texts = fit(rows, "--retrospective"), [text for text, _ in messages[145:]]
    assert acted(found, texts) == acted(found, map(chat, texts)) > 25
    several = [[text, "Please advise."] for text in texts]
    assert acted(found, map(" ".join, several)) > 20
    assert acted(found, several) == acted(found, (chat(*parts) for parts in several)) == 0
    assert "several turns escalates" in found.report["notes"][0]


@pytest.mark.parametrize("form", ["facts", "messages", "log"])
def test_first_acts_stay_inside_the_bound_when_openings_mislead(fit, messages, form):
    def record(number, said, label):
        if form != "log":
            return {form: said if form == "facts" else chat(*said), "label": label}
        call = {"version": 1, "kind": "call", "sampling": "shadow", "path": "answer"}
        asked = {"question": {"name": "desk"}, "state": {"messages": chat(*said)}, "label": label}
        return call | asked | {"id": number, "case": number}

    rng, wrong = random.Random(0), []
    rows = [([text], label) for text, label in messages] + overruled(messages, 300, rng)
    found = fit([record(number, *row) for number, row in enumerate(rows)], "--retrospective")
    for said, label in overruled(messages, 100, rng):
        acts = (state for state in (said[:1], said) if found.reason(state) == "CERTIFIED")
        if first := next(acts, None):
            wrong.append(found.decide(first).answers[0].choice != label)
    assert len(wrong) > 50
    assert sum(wrong) <= 0.2 * len(wrong)


def test_the_sentences_of_a_message_are_not_turns(fit, messages):
    rows = overruled(messages, 200, random.Random(0))
    found = fit([(" ".join(said), label) for said, label in rows], "--retrospective")
    (level,) = found.report["levels"][2]["certificates"]
    assert level["coverage"] == level["coverage_at_any_turn"] > 0.7
    assert found.bundle.tensors["caution"][1] == 0


@pytest.mark.parametrize("asked_once", [False, True])
def test_an_unfinished_state_escalates_where_no_label_could_judge_it(fit, messages, asked_once):
    rows = [
        {
            "facts": [
                text,
                *["It began last week.", "It is mild.", "Please advise."][: 1 + number % 3],
            ],
            "subject": "Send to skin",
            "label": "yes" if label == "skin" else "no",
        }
        for number, (text, label) in enumerate(messages)
    ]
    found = fit(rows, "--takes-subject", "--retrospective", *["--asked-once"] * asked_once)
    ask, longest = Ask("mine", "Send to skin"), [row["facts"] for row in rows[2::3]]
    first, second, third, last = (acted(found, (f[:n] for f in longest), ask) for n in range(1, 5))
    assert (first, last > 30) == (0, True)
    assert min(second, third) > 30 if asked_once else second == third == 0
    assert ("The bound is for finished" if asked_once else "under 4 turns") in found.output


def test_certifying_again_on_messages_withdraws_the_certificate_for_chats(fit, messages):
    rows = [{"facts": sentences(text), "label": label} for text, label in messages[:100]]
    grown = fit(rows, "--retrospective")
    again = fit(messages[100:], "--calibrate-only", beside=grown)
    several = [row["facts"] for row in rows if len(row["facts"]) > 1]
    assert acted(grown, several) > 50
    assert acted(again, several) == 0
    assert acted(again, (text for text, _ in messages[100:])) > 50
