"""Explicit criteria, as trials word them, against the shipped questions of a real sidecar."""

import random
import re
from datetime import date, timedelta
from pathlib import Path

import pytest

from clingate import Ask

LABELS = {"M": "met", "N": "not_met", "U": "insufficient", "A": "not_applicable"}
QUESTIONS = ("inclusion", "exclusion")
BLOCKS = Path(__file__).with_name("cases.txt").read_text("utf-8").split("\n@ ")[1:]


def choice(gate, note, criterion, **options):
    answers = gate.decide(note, ask={q: Ask(q, criterion) for q in QUESTIONS}, **options).answers
    (only,) = {answer.choice for answer in answers.values()}
    return only


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block[:30])
def test_answers_match_the_table(gate, block):
    header, *lines = (line.replace(r"\n", "\n") for line in block.splitlines() if line)
    as_of, note = re.fullmatch(r"(?:(\d{4}-\d\d-\d\d) )?(.*)", header, re.DOTALL).groups()
    asks, expected = {}, {}
    for line in lines:
        mark, only, criterion = re.fullmatch(r"(\S+) (?:([ie]):)?(.*)", line, re.DOTALL).groups()
        for question in (name for name in QUESTIONS if name.startswith(only or "")):
            key = f"c{len(asks)}"
            asks[key], expected[key] = Ask(question, criterion), (mark, question, criterion)
    wrong = []
    for key, answer in gate.decide(note, ask=asks, as_of=as_of).answers.items():
        mark = expected[key][0]
        if mark == "C":
            right = (answer.choice, answer.reason.name) == ("insufficient", "OUT_OF_DOMAIN")
        elif mark[0] == "?":
            right = answer.choice != LABELS[mark[-1]] or answer.reason.name == "OUT_OF_DOMAIN"
        else:
            right = (answer.choice == LABELS[mark[-1]]) != mark.startswith("!")
        if not right:
            wrong.append((*expected[key], answer.choice))
    assert asks
    assert wrong == []


def test_a_threshold_holds_in_any_unit_and_wording(gate):
    rng = random.Random(0)
    measures = {
        "Creatinine": (0.5, 6, {"mg/dL": 1, "µmol/L": 88.4}),
        "Hemoglobin": (6, 17, {"g/dL": 1, "g/L": 10}),
        "Platelet count": (20, 500, {"x10^9/L": 1, "/mm3": 1000, "K/uL": 1}),
        "Weight": (40, 150, {"kg": 1, "lb": 2.2046}),
        "Zorbitin": (1, 900, {"ng/mL": 1, "mcg/L": 1, "pg/mL": 1000}),
    }
    above = ("> {}", "≥{}", "at least {}", "of {} or more", "greater than {}", "no less than {}")
    below = ("< {}", "≤{}", "at most {}", "of {} or less", "below {}", "not exceeding {}")
    for _ in range(150):
        name, (low, high, units) = rng.choice(list(measures.items()))
        value, upwards = rng.uniform(low, high), rng.random() < 0.5
        bound = value * rng.choice((0.9, 1.1))
        shown = [
            f"{number * size:,.2f} {unit}"
            for number in (value, bound)
            for unit, size in [rng.choice(list(units.items()))]
        ]
        note = f"A 60-year-old man. {name} is {shown[0]}."
        criterion = f"{name} {rng.choice(above if upwards else below).format(shown[1])}"
        expected = "met" if (value > bound) == upwards else "not_met"
        assert choice(gate, note, criterion) == expected, (note, criterion)


def test_a_window_counts_back_from_as_of(gate):
    rng = random.Random(0)
    for _ in range(40):
        as_of = date(2020, 1, 1) + timedelta(rng.randrange(3000))
        window = rng.randrange(2, 400)
        ago = window + rng.choice((-1, 0, 1))
        day = (as_of - timedelta(ago)).strftime(rng.choice(("%Y-%m-%d", "%B %d, %Y", "%d %b %Y")))
        note, criterion = f"She had a stroke on {day}.", f"Stroke within {window} days"
        assert choice(gate, note, criterion, as_of=as_of) == ("not_met", "met")[ago <= window]
        assert choice(gate, note, criterion) == "insufficient"


def test_months_are_the_calendars(gate):
    criterion, as_of = "Stroke within the last 6 months", "2026-08-31"
    assert choice(gate, "Stroke on 2026-02-28.", criterion, as_of=as_of) == "met"
    assert choice(gate, "Stroke on 2026-02-27.", criterion, as_of=as_of) == "not_met"
