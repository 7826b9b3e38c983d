from datetime import date

import pytest

from clingate_text import stances
from clingate_text.numerals import in_digits
from clingate_text.times import find_dates


def read(line, context=""):
    text, spans = "", []
    for at, part in enumerate(line.replace("]", "[").split("[")):
        if at % 2:
            spans.append((len(text), len(text) + len(part)))
        text += part
    return [" ".join(stance) for stance in stances(text, spans, context)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("He has [gout] but no [asthma].", ["affirmed own", "denied own"]),
        ("[HIV] and [hepatitis] were negative.", ["denied own", "denied own"]),
        ("He has [asthma] and the [cultures] were negative.", ["affirmed own", "denied own"]),
        ("She is not yet on [dialysis].", ["denied own"]),
        ("[Bypass] is planned.", ["doubtful own"]),
        ("He has not been able to drive since his [stroke].", ["affirmed own"]),
        ("His 34-year-old father has [asthma].", ["affirmed other"]),
        ("[Gout] and [asthma] in his father.", ["affirmed unclear", "affirmed other"]),
        ("Any [fever]? No. I have [gout].", ["denied own", "affirmed own"]),
        ("On 10 May 2026 she had a [stroke].", ["affirmed own"]),
    ],
)
def test_each_mention_gets_its_stance(line, expected):
    assert read(line) == expected


def test_a_family_heading_holds_whatever_is_told_under_it():
    assert read("There is severe [asthma].", "Family history:") == ["affirmed other"]


def test_a_date_spans_all_the_days_that_it_may_mean():
    found = find_dates("Seen in February 2024, on 03/04/2026, and on 5 May.")
    assert [days for _, *days in found] == [
        [date(2024, 2, 1), date(2024, 2, 29)],
        [date(2026, 3, 4), date(2026, 4, 3)],
    ]


def test_spelled_numbers_become_digits():
    assert in_digits("Twenty-one Days, or one year") == "21 Days, or 1 year"
