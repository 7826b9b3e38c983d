from datetime import date

import pytest

from clingate_text.times import DAY, find_times


@pytest.mark.parametrize(
    ("text", "words", "dates"),
    [
        ("Seen on 3 May 2024 in clinic.", "3 May 2024", {date(2024, 5, 3)}),
        ("Seen on 2024-05-03.", "2024-05-03", {date(2024, 5, 3)}),
        ("Seen on 03/05/2024.", "03/05/2024", {date(2024, 3, 5), date(2024, 5, 3)}),
    ],
)
def test_a_date_has_every_reading_that_its_words_allow(text, words, dates):
    (found,) = find_times(text)
    assert text[found.start : found.end] == words
    assert set(found.dates) == dates


@pytest.mark.parametrize(
    ("text", "day_first"),
    [("25/03/2024", True), ("3/25/24", False), ("03/04/2024", None), ("25 March 2024", None)],
)
def test_a_date_in_figures_may_show_its_order(text, day_first):
    assert [time.day_first for time in find_times(text)] == [day_first]


def test_a_time_ago_counts_from_the_day_of_writing():
    (found,) = find_times("It began three days ago.")
    assert (found.kind, found.from_writing) == ("earlier", True)
    assert found.low <= 3 * DAY <= found.high


def test_a_measurement_is_no_time():
    assert find_times("BP 120/80, potassium 4.5") == []
