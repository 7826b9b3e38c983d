"""The shipped gate in a consultation."""

import pytest

from clingate import Gate, Reason, ask_missing, question_for

OPENING = [
    {"role": "assistant", "content": "What brings you in today?"},
    {"role": "user", "content": "I have been feeling tired and a bit off for about three months."},
]


@pytest.fixture(scope="module")
def gate():
    with Gate.in_process(timeout=30) as gate:
        yield gate


def test_a_hold_says_what_is_missing(gate):
    answer = gate.decide(OPENING, "sufficient", max_error=0.3).answers["sufficient"]
    assert answer.reason is Reason.INSUFFICIENT_EVIDENCE
    assert answer.missing[0] == "course"
    assert "onset" not in answer.missing
    assert not gate.decide(OPENING, "sufficient", max_error=0.01).answers["sufficient"].missing
    doctor = gate.wrap(str, ask="sufficient", on_insufficient=ask_missing, max_error=0.3)
    assert doctor(OPENING) == question_for("course")
