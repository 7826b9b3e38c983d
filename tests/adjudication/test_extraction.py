import json
import sys
from datetime import date

import pytest

from clingate import GateError
from clingate_agents.adjudication import Adjudicator, Tree, audit
from clingate_agents.adjudication.tree import shipped
from clingate_agents.records import Document, Record, read_records


def events(result, name):
    return [event for event in result.to_dict()["events"] if event["event"] == name]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("He had a stroke.", "affirmed"),
        ("No fever, but he had a stroke.", "affirmed"),
        ("No MI, stroke or bleeding.", "negated"),
        ("Stroke was ruled out.", "negated"),
        ("Stroke cannot be ruled out.", "possible"),
        ("Return if there are signs of stroke.", "hypothetical"),
        ("Her mother had a stroke.", "relative"),
        ("FAMILY HISTORY:\nStroke, diabetes.", "relative"),
    ],
)
def test_status(rules, text, status):
    (event,) = events(rules.adjudicate(text), "stroke")
    assert (event["status"], event["negated"]) == (status, status == "negated")
    assert event["sentence"] in text


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("yesterday", "2024-02-29"),
        ("ten days ago", "2024-02-20"),
        ("on 28 December", "2023-12-28"),
        ("in 2019", "2019"),
        ("in May 2021", "2021-05"),
        ("a few days ago", "2024-02-24/2024-02-28"),
    ],
)
def test_relative_dates_count_from_the_documents(rules, words, expected):
    record = Record("a", (Document("note", f"He had a stroke {words}.", date(2024, 3, 1)),))
    assert events(rules.adjudicate(record), "stroke")[0]["date"] == expected


def test_an_ambiguous_date_stays_ambiguous_until_an_order_is_given(rules):
    text = "MI on 03/01/2024. Sudden death on 03/11/2024."
    result = rules.adjudicate(text)
    (event,) = events(result, "myocardial_infarction")
    assert (event["date"], event["possible_dates"]) == (None, ["2024-03-01", "2024-01-03"])
    assert "--date-order" in result.warnings()[0]
    assert Adjudicator(date_order="month-first").adjudicate(text).cause == "acute_mi"
    assert Adjudicator(date_order="day-first").adjudicate(text).cause == "sudden_cardiac_death"


def test_an_undated_death_has_no_exact_interval(rules):
    result = rules.adjudicate("Admitted on 2024-03-01 with a STEMI. He died.")
    (interval,) = result.to_dict()["intervals"]
    assert (result.cause, interval["most"], interval["assumed"]) == ("acute_mi", None, True)
    assert any("no date" in warning for warning in result.warnings())


@pytest.mark.parametrize(("died", "cause"), [("03-31", "acute_mi"), ("04-01", "undetermined")])
def test_fhir(rules, write, died, cause):
    patient = {"resourceType": "Patient", "id": "p", "deceasedDateTime": f"2024-{died}T10:00:00Z"}
    about = {"resourceType": "Condition", "subject": {"reference": "Patient/p"}}
    refuted = {"verificationStatus": {"coding": [{"code": "refuted"}]}}
    resources = [
        patient,
        about | {"code": {"text": "Myocardial infarction"}, "onsetDateTime": "2024-03-01"},
        about | {"code": {"text": "Sepsis"}, "onsetDateTime": "2024-03-30"} | refuted,
    ]
    bundle = {"resourceType": "Bundle", "entry": [{"resource": each} for each in resources]}
    (record,) = read_records(write("bundle.json", json.dumps(bundle)))
    assert rules.adjudicate(record).cause == cause


@pytest.mark.parametrize(
    "page",
    [
        "On 2024-03-01 he had an MI and a PCI. A few days later he had a stroke. Died of sepsis.\n",
        "chest pain and MI and death on day 3 and " * 3,
    ],
)
def test_work_grows_with_the_record_and_no_faster(rules, page):
    def calls(pages):
        count = 0

        def counted(*_):
            nonlocal count
            count += 1

        sys.setprofile(counted)
        try:
            rules.adjudicate(page * pages)
        finally:
            sys.setprofile(None)
        return count

    rules.adjudicate(page)
    assert calls(160) < 5 * calls(40)


def test_a_users_terms(write):
    table = "﻿Event;Term;active\r\nstroke;Wallenberg syndrome (disorder);1\r\nstroke;Gout;0\r\n"
    adjudicator = Adjudicator(terms=[write("terms.csv", table)])
    assert adjudicator.adjudicate("He died of Wallenberg's syndrome.").cause == "stroke"
    assert adjudicator.adjudicate("He died of gout.").cause == "undetermined"
    with pytest.raises(GateError, match="row 2: `event` must be one of"):
        Adjudicator(terms=[write("bad.csv", "event,term\nstrok,x\n")])


def test_a_trial_can_change_a_window_and_add_a_cause(write):
    added = """
[events.ebola]
label = "Ebola"
weight = "acute"
terms = "ebola [virus_disease]"

[causes.outbreak]
title = "Outbreak"
cardiovascular = false
question = "Was it Ebola?"
events = ["ebola"]
"""
    text = (
        shipped()
        .replace("within_days = 30", "within_days = 14")
        .replace("r = false", "r = true", 1)
    )
    adjudicator = Adjudicator(tree=Tree.load(write("tree.toml", text + added)))
    assert adjudicator.adjudicate("She died of Ebola.").cause == "outbreak"
    late = adjudicator.adjudicate("He died 15 days after an MI.")
    assert (late.cause, late.cardiovascular) == ("undetermined", True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("within_days = 30", "within_day = 30", "causes.acute_mi.within_day"),
        ("within_days = 30", "within_days = -1", "greater than or equal to 0"),
        ("within_days = 30", "within_days = ", "not valid TOML"),
        ('"brain_hemorrhage", "stroke_signs"', '"strok"', "names the event strok"),
        ('"brain_hemorrhage", "stroke_signs"', '"sepsis"', "both list sepsis"),
        ('"other_cv"]', '"other"]', "outranks other"),
    ],
)
def test_a_faulty_tree_is_refused_by_name(write, old, new, message):
    with pytest.raises(GateError, match=message):
        Tree.load(write("tree.toml", shipped().replace(old, new)))


@pytest.mark.parametrize(
    ("rationale", "false"),
    [
        ('"He had an MI" [E1] on 1 March 2024, 45 days before death, past the 30-day window.', []),
        ("The MI [E1] was 30 days before death.", ["30 days"]),
        ("The MI [E1] was within 30 days of death.", ["within 30 days"]),
        ("The MI [E1] was not within 30 days of death.", []),
        ("The MI [E1] did not occur within 30 days of death.", []),
        ("He had no stroke but an MI [E1] within 30 days of death.", ["within 30 days"]),
        ("The MI [E1] was on 2024-03-02.", ["2024-03-02"]),
        ('The record says "troponin was raised" [E9].', ["E9", "troponin was raised"]),
    ],
)
def test_code_checks_a_rationale(rules, rationale, false):
    case = rules.adjudicate("He had an MI on 2024-03-01. He died on 2024-04-15.").case
    checks = audit(rationale, case)
    assert len(checks) > 1
    assert [check.claim for check in checks if not check.true] == false


def test_a_heading_for_the_cause_or_the_autopsy_covers_what_it_should(rules):
    def marked(text, mark):
        return {event.name for event in rules.adjudicate(text).events if mark in event.marks}

    stated = marked("He died. Cause of death: sepsis. Heart failure was stable.", "cause")
    assert "sepsis" in stated
    assert "heart_failure" not in stated
    assert "stroke" in marked("Autopsy: The heart was large. He had a stroke.", "autopsy")
