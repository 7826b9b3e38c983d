import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clingate_text.measurements import UNITS, measurements


def read(text, context=""):
    return [(each.name, each.value) for each in measurements(text, context)]


@pytest.mark.parametrize(
    ("text", "name", "value", "written"),
    [
        ("K 7.5 mmol/L", "potassium", 7.5, "7.5 mmol/L"),
        ("K+ 7.5", "potassium", 7.5, "7.5"),
        ("sats 82 on RA", "spo2", 82, "82"),
        ("glucose 1.9 mmol/L", "glucose", 34.2, "1.9 mmol/L"),
        ("Glucose (mmol/L): 30", "glucose", 540.5, "30"),
        ("T 41.2", "temperature", 41.2, "41.2"),
        ("fever of 106", "temperature", 41.1, "106"),
        ("a 104 fever", "temperature", 40, "104"),
        ("Hb 48 g/L", "hemoglobin", 4.8, "48 g/L"),
        ("Hb -4.5", "hemoglobin", 4.5, "-4.5"),
        ("plts 8k", "platelets", 8, "8k"),
        ("Platelet count is 3,000/mm3.", "platelets", 3, "3,000/mm3"),
        ("platelets 1.5 lakhs", "platelets", 150, "1.5"),
        ("troponin 230 ng/L", "troponin", 0.23, "230 ng/L"),
        ("pH 7,05", "ph", 7.05, "7,05"),
        ("PaO2 is 5.1 kPa.", "pao2", 38.3, "5.1 kPa"),
        ('{"heart_rate": 190}', "heart_rate", 190, "190"),
        ("İİ: HR190", "heart_rate", 190, "190"),
        ("GCS 7/15", "gcs", 7, "7/15"),
        ("his pulse is one ninety", "heart_rate", 190, "one ninety"),
        ("temp is a hundred and four", "temperature", 40, "hundred and four"),
        ("potassium of seven point five", "potassium", 7.5, "seven point five"),
        ("fetal heart rate of 150", "fetal_heart_rate", 150, "150"),
        ("Hemoglobin: 10.6 g/dL (Normal: 13.5-17.5 g/dL)", "hemoglobin", 10.6, "10.6 g/dL"),
    ],
)
def test_a_value_is_read_in_its_canonical_unit(text, name, value, written):
    [found] = measurements(text)
    assert (found.name, found.value) == (name, pytest.approx(value, rel=0.005))
    assert text[found.start : found.end] == written


@pytest.mark.parametrize("pressure", ["190/125", "190 over 125", "190 / 125 mm Hg", "190-125"])
def test_a_blood_pressure_is_two_values(pressure):
    assert read(f"bp {pressure}") == [("sbp", 190), ("dbp", 125)]


def test_a_name_is_not_taken_for_the_unit_of_the_value_before_it():
    assert read("RR 24 HR 90 Na 140 K 4") == [
        ("respiratory_rate", 24),
        ("heart_rate", 90),
        ("sodium", 140),
        ("potassium", 4),
    ]


def test_the_question_may_hold_the_name():
    assert read("About 180.", "What is his pulse?") == [("heart_rate", 180)]
    assert read("About 180.", "What is his weight?") == []


def test_a_number_that_fits_two_units_or_none_has_no_value():
    [either], [neither] = measurements("my sugar is 34"), measurements("potassium is 75")
    assert [round(reading.low) for reading in either.readings] == [34, 613]
    assert (either.value, neither.value, neither.readings) == (None, None, ())


def test_a_change_keeps_both_ends():
    [found] = measurements("pulse went from 80 to 180")
    assert found.readings == ((80, 180),)


@pytest.mark.parametrize(
    "text",
    [
        "potassium 20 mEq daily",
        "vitamin K 10 mg",
        "24 hr urine",
        "fever for 40 days",
        "fever 3 times",
        "pulses 2+",
        "neutrophils 65%",
        "Advair 250/50",
        "INR on 2024-03-09 at 10:30",
    ],
)
def test_doses_counts_and_dates_are_no_measurements(text):
    assert measurements(text) == []


PIECES = (
    "bp k hr sugar fever ph is of to over / - . , : ( ) % > ° 0 7 41.5 120 1,000 one forty mg İ"
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES.split())), st.sampled_from([" ", ""]))
def test_offsets_lie_within_any_text(pieces, space):
    text = space.join(pieces)
    for each in measurements(text):
        assert 0 <= each.start < each.end <= len(text)
        assert each.name in UNITS


@pytest.mark.parametrize(
    "piece", ["k ", "pulse 1 ", "1", "1-", "sugar is ", "forty ", "bp 120/", " "]
)
def test_cost_is_linear(piece):
    start = time.process_time()
    measurements("pulse 80 " + piece * (40_000 // len(piece)))
    assert time.process_time() - start < 3
