"""The arithmetic of the consultations page, on interviews small enough to count by eye."""

import random

import pytest

from clingate import Gate
from clingate.testing import FakeGate, act, escalate
from clingate_lab.results import consultations
from clingate_lab.results.consultations import Course
from clingate_tools.replay import Wrapper


@pytest.mark.parametrize(
    ("held", "routed", "made"),
    [
        ([False] * 3, False, (7, 4)),
        ([True, True, False], True, (4, 1)),
        ([True] * 3, False, (6, 2)),
    ],
)
def test_every_call_is_counted(held, routed, made):
    assert tuple(consultations.calls(Course(held, routed)).values()) == made


def test_a_hold_is_wrong_only_where_a_right_diagnosis_ended_the_interview():
    early, late, never = Course([True, False]), Course([True, True]), Course([False, False])
    courses = [early, late, late, late, never]
    right, grave = [True, True, False, None, True], [2, 2, None, None, 1]
    wrong, delayed = consultations.mistakes(courses, right, grave, 0.1).values()
    assert [(rate.count, rate.of) for rate in (wrong, delayed)] == [(1, 3), (1, 3)]


@pytest.mark.parametrize("seed", range(5))
def test_holds_are_capped_as_wrap_caps_them(seed):
    rng = random.Random(seed)
    wanted = [rng.random() < 0.7 for _ in range(8)]
    counts = [1, 2, 3, 4, 5, 6, 7, 8]
    states = [[f"Fact {n}" for n in range(count)] for count in counts]
    script = [act("no") if wants else escalate() for wants in wanted]
    with FakeGate(*script) as fake, Gate(fake.address, timeout=10) as gate:
        done = Wrapper(gate, "sufficient", 0.1, 3).outcomes(states)
    held = [each.action == "hold" for each in done]
    assert consultations.capped(wanted, counts, 3) == held
