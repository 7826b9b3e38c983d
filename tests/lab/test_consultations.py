"""The arithmetic of the consultations page, on interviews small enough to count by eye."""

import pytest

from clingate import Gate
from clingate.testing import FakeGate, act, escalate
from clingate_lab.results import consultations


def interview(counts, diagnosed):
    states = [[f"Fact {n}" for n in range(count)] for count in counts]
    return consultations.Interview(states, counts, frozenset(["Neurology"]), diagnosed)


@pytest.mark.parametrize(
    ("held", "route", "one_call", "separate"),
    [
        ([False] * 3, None, (4, 0), (7, 0)),
        ([True, True, False], "Neurology", (1, 2), (4, 0)),
        ([True] * 3, None, (2, 3), (6, 0)),
    ],
)
def test_every_call_is_counted(held, route, one_call, separate):
    made = (
        consultations.calls(consultations.Course(held, route), shape)
        for shape in consultations.SHAPES
    )
    assert [(each["large"], each["small"]) for each in made] == [one_call, separate]


def test_only_graded_holds_and_first_routes_are_scored():
    case = interview([1, 2, 3], {0: True, 2: False})
    script = act("no"), act("no"), escalate(), escalate(), act("Cardiology"), act("Neurology")
    with FakeGate(*script) as fake, Gate(fake.address, timeout=10) as gate:
        run = consultations.gated(gate, case, 0.1)
    *rates, ungraded = consultations.errors([case], [run], 0.1).values()
    assert [rate and (rate.of, rate.count) for rate in rates] == [(1, 1), (1, 1), None]
    assert ungraded == "1 of 2"
    assert consultations.avoided([run])['Its routing and "enough?" calls'] == "75%"


def test_the_count_stops_short_of_evidence_that_was_enough():
    cases = [interview([1, 6], {0: False, 1: True}), interview([2, 9], {0: False, 1: False})]
    assert [consultations.choose_count(cases, level) for level in (0.1, 0.5)] == [5, 9]
