import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clingate import GateError
from clingate_agents.prescreen import Criterion, TrialError, parse_trial, read_trial, save_trial


def read(text):
    return [f"{each.id} {each.text}" for each in parse_trial(text).criteria]


def study(name="NCT1", **module):
    module.setdefault("eligibilityCriteria", "Inclusion Criteria:\n\n* Gout")
    return {
        "protocolSection": {"identificationModule": {"nctId": name}, "eligibilityModule": module}
    }


@pytest.mark.parametrize(
    "text",
    [
        "Inclusion Criteria:\n\n* Gout\n* BMI \\> 30\n\nExclusion Criteria:\n\n* Pregnancy",
        "A title\r\n## Key inclusion criteria\r\n1) Gout\r\n2) BMI &gt; 30\r\n"
        "**Exclusion**\r\n•Pregnancy",
        "INCLUSION CRITERIA\nGout\nBMI > 30\nEXCLUSION CRITERIA\nPregnancy",
        "Inclusion criteria: - Gout - BMI > 30; Exclusion Criteria: - Pregnancy",
        "Inclusion criteria: 1. Gout 2. BMI > 30 Exclusion criteria: 1. Pregnancy",
        "  Inclusion Criteria:\n\n    -  Gout\n\n    -  BMI\n       > 30\n\n"
        "  Exclusion Criteria:\n\n    -  Pregnancy",
        "4.1 Inclusion Criteria\nSubjects must meet all of the following criteria:\n"
        " 9. Gout\n10. BMI > 30\n"
        "4.2 Exclusion Criteria\nPatients with any of the following are excluded:\n1. Pregnancy",
        "* Inclusion Criteria:\n* Gout\n* BMI > 30\n* Exclusion Criteria:\n* Pregnancy",
        "Inclusion:\n- Gout\n- BMI > 30\nNon-inclusion criteria:\n- Pregnancy",
        "Patients must meet all of the following inclusion criteria:\n- Gout\n- BMI > 30\n"
        "Patients must not meet any of the following exclusion criteria:\n- Pregnancy",
    ],
)  # fmt: skip
def test_criteria_are_the_same_however_they_were_pasted(text):
    assert read(text) == ["I1 Gout", "I2 BMI > 30", "E1 Pregnancy"]


@pytest.mark.parametrize(
    ("lines", "whole"),
    [
        ("* Any of the following:\n  * MI\n  * Stroke\n* Gout", "Any of the following: MI; Stroke"),
        ("1. Any of the following:\na. MI\nb. Stroke\n2. Gout", "Any of the following: MI; Stroke"),
        ("Any of the following:\n- MI\n- Stroke\nGout", "Any of the following: MI; Stroke"),
        ("* One of:\n* MI, or\n* Stroke\n* Gout", "One of: MI; or Stroke"),
        ("* One of:\n* MI;\n* Stroke.\n* Gout", "One of: MI; Stroke"),
        ("* MI\nOR\n* Stroke\n* Gout", "MI OR Stroke"),
        ("1. Either:\n  a. Both:\n    i. X\n    ii. Y\n  b. Z\n2. Gout", "Either: Both (X; Y); Z"),
        ("1. MI.\nNote: silent MI counts.\n2. Gout", "MI. Note: silent MI counts."),
        ("* Meets no exclusion criteria\n* Gout", "Meets no exclusion criteria"),
        ("* Standard MRI exclusion criteria\n* Gout", "Standard MRI exclusion criteria"),
        ("2.5 mg of warfarin\nGout", "2.5 mg of warfarin"),
        ("E. coli infection\nGout", "E. coli infection"),
    ],
)
def test_a_nested_list_is_kept_whole(lines, whole):
    trial = parse_trial(f"Inclusion criteria:\n{lines}\nExclusion criteria:\nNone")
    assert [each.text for each in trial.criteria] == [whole, "Gout"]
    assert not trial.notes


def test_a_list_among_other_exclusions_is_kept_whole():
    text = "Inclusion:\nGout\nIneligibility criteria:\nHIV\nAny of the following:\n- MI\n- Stroke"
    assert read(text) == ["I1 Gout", "E1 HIV", "E2 Any of the following: MI; Stroke"]


def test_a_guess_is_owned_up_to():
    trial = parse_trial("Inclusion criteria:\n* Any of the following:\n* MI\n* Stroke\n* Gout")
    assert [each.text for each in trial.criteria] == ["Any of the following: MI; Stroke; Gout"]
    assert "is a guess" in trial.notes[0]


def test_a_stray_heading_in_a_nested_list_does_not_turn_inclusions_into_exclusions():
    text = "Inclusion Criteria:\n1. Either:\n   1. X\n\n      Exclusion Criteria:\n   2. Y\n2. Gout"
    assert read(f"{text}\nExclusion Criteria:\n1. MI") == ["I1 Either: X; Y", "I2 Gout", "E1 MI"]


def test_a_cohorts_criteria_say_whose_they_are():
    text = "Inclusion Criteria for Part B:\n* Gout\nExclusion Criteria:\nControls:\n* MI\n* Stroke"
    assert read(text) == ["I1 For Part B: Gout", "E1 Controls: MI", "E2 Controls: Stroke"]


@pytest.mark.parametrize(
    "text", ["* Gout\n* Pregnancy", "Inclusion criteria:\nExclusion criteria:"]
)
def test_criteria_of_no_known_kind_are_refused(text):
    with pytest.raises(TrialError, match="headings"):
        parse_trial(text)


@pytest.mark.parametrize(
    ("module", "limits"),
    [
        ({"sex": "ALL"}, []),
        ({"sex": "FEMALE", "minimumAge": "18 Years"}, ["Age 18 years or older", "Female"]),
        ({"minimumAge": "1 Year", "maximumAge": "5 Years"}, ["Age 1 to 5 years"]),
        ({"minimumAge": "6 Months", "maximumAge": "5 Years"}, ["Age 6 months to 5 years"]),
        ({"minimumAge": "N/A", "maximumAge": "28 Days"}, ["Age 28 days or younger"]),
    ],
)
def test_a_studys_structured_limits_are_criteria(tmp_path, module, limits):
    (path := tmp_path / "t.json").write_text(json.dumps(study(**module)))
    assert [each.text for each in read_trial(path).criteria] == [*limits, "Gout"]


def test_a_limit_that_cannot_be_read_is_not_dropped(tmp_path):
    (path := tmp_path / "t.json").write_text(json.dumps(study(minimumAge="adult")))
    with pytest.raises(TrialError, match="18 Years"):
        read_trial(path)


def test_one_of_several_studies_must_be_chosen(tmp_path):
    (path := tmp_path / "t.json").write_text(json.dumps({"studies": [study(), study("NCT2")]}))
    with pytest.raises(TrialError, match=r"--study.*NCT1, NCT2"):
        read_trial(path)
    assert read_trial(path, "nct2").id == "NCT2"


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", " ", "   ", "\t", "\n", "\n      "]),
            st.sampled_from(["", "* ", "- ", "1. ", "a) ", "ii. "]),
            st.sampled_from(["", ":", ".", ";", ", or", " any of the following:"]),
        ),
        min_size=1,
        max_size=10,
    ),
    st.sampled_from(["Inclusion", "Exclusion"]),
)
def test_no_line_is_lost_or_moved_whatever_the_layout(layout, kind):
    lines = [f"{indent}{mark}Word{n}x{end}" for n, (indent, mark, end) in enumerate(layout)]
    trial = parse_trial("\n".join([f"{kind} criteria:", *lines]))
    text = " ".join(each.text for each in trial.criteria)
    owned_up = " ".join(note for note in trial.notes if "not assessed" in note)
    places = [text.index(w) for n in range(len(layout)) if (w := f"Word{n}x") not in owned_up]
    assert places == sorted(places)


@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
def test_the_registrys_own_studies_keep_their_numbering():
    folder = Path(os.environ["CLINGATE_DATA"], "evaluation-only/ctgov-v2-samples")
    counts = {}
    for trial in map(read_trial, folder.glob("[gt]*.json")):
        ids = [each.id[0] for each in trial.criteria]
        counts[trial.id] = ids.count("I"), ids.count("E")
        assert not any("\\" in each.text for each in trial.criteria)
    assert counts == {
        "NCT02576665": (13, 12),
        "NCT06382129": (12, 26),
        "NCT06604689": (10, 4),
        "NCT04280705": (8, 5),
    }


@pytest.mark.parametrize(
    "text",
    [
        "Inclusion Criteria:\n\nSubjects must meet all of the following inclusion criteria within "
        "28 days before baseline:\n\n- Gout\n- Obesity\n\nExclusion Criteria:\n\nSubjects who meet "
        "any of the following exclusion criteria are not to be enrolled:\n\n- Pregnancy",
        "Inclusion Criteria:\n\nAge\n\n1. Gout\n\n   Type of Participant and Disease "
        "Characteristics\n2. Obesity\n\nExclusion Criteria:\n\nMedical conditions:\n\n* Pregnancy",
        "Inclusion Criteria:\n\n1. Gout\n\n   Body Habitus\n2. Obesity\nExcusion Criteria:\n"
        "  - Participants will be excluded if they:\n       - Pregnancy",
        "Subject Inclusion\nFor all participants:\n  - • Gout\n       - Obesity\n"
        "Subject Exclusion\n- Pregnancy\nFurther criteria apply.",
        "Inclusion Criteria:\nGout;\n  -  Obesity\nExclusion Criteria:\n  -  Pregnancy",
    ],
)
def test_a_preamble_or_a_subheading_is_no_criterion(text):
    assert read(text) == ["I1 Gout", "I2 Obesity", "E1 Pregnancy"]


@pytest.mark.parametrize(
    ("kind", "lead_in"),
    [
        ("Inclusion", "Patients must meet at least one of the following criteria"),
        ("Inclusion", "Patients with diabetes who meet all of the following criteria"),
        ("Inclusion", "Patients must not have any of the following"),
        ("Exclusion", "Patients who have all of the following"),
    ],
)
def test_a_lead_in_that_changes_the_lists_meaning_is_kept(kind, lead_in):
    text = f"{kind} criteria:\n{lead_in}:\n- MI\n- Stroke"
    assert read(text) == [f"{kind[0]}1 {lead_in}: MI; Stroke"]


XML = """<?xml version="1.0" encoding="UTF-8"?><clinical_study><brief_title>Gout</brief_title>
<id_info><nct_id>NCT1</nct_id></id_info><eligibility><criteria><textblock>
  Inclusion Criteria:\n\n    -  Gout\n\n  Exclusion Criteria:\n\n    -  eGFR &lt; 30
</textblock></criteria><gender>Female</gender><minimum_age>18 Years</minimum_age>
<maximum_age>N/A</maximum_age></eligibility></clinical_study>"""
LISTS = "Inclusion criteria:\n- Gout\nExclusion criteria:\n- MI\n"


@pytest.mark.parametrize("name", ["t.xml", "t.txt"])
def test_the_registrys_xml_is_read_as_a_study(tmp_path, name):
    (path := tmp_path / name).write_text(XML)
    trial = read_trial(path)
    assert (trial.id, trial.title) == ("NCT1", "Gout")
    assert [c.text for c in trial.criteria] == [
        "Age 18 years or older",
        "Female",
        "Gout",
        "eGFR < 30",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xml", f"<note>{LISTS}</note>", "not a ClinicalTrials.gov study"),
        ("t.xml", f"<all>{XML[38:]}{XML[38:].replace('NCT1', 'NCT2')}</all>", "NCT1, NCT2"),
        ("t.txt", f"<html><p>{LISTS}</p></html>", "HTML"),
        ("t.txt", json.dumps([{"text": LISTS}]), "not a ClinicalTrials.gov v2 study"),
        ("t.txt", f"Trial of A\n{LISTS}\nTrial of B\n{LISTS}", "several trials"),
        ("t.csv", f'NCT Number,Summary\nNCT1,"\n{LISTS}"', "holds no criteria"),
        ("t.pdf", LISTS, "not read as a trial"),
        ("t.txt", LISTS + "- Gout\n" * 30_000, "over 200,000 characters"),
    ],
    ids=range(8),
)
def test_a_file_that_is_not_one_trial_is_refused_by_name(tmp_path, name, content, message):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(GateError, match=f"{name}.*{message}"):
        read_trial(path)


def test_saved_criteria_are_read_back_row_for_row(tmp_path):
    trial = parse_trial(
        "A title\nInclusion criteria:\n- Cohort A: Gout\n- For women: Any of: X; Y\n- =1+1\n"
        "Exclusion criteria:\n- MI, or stroke"
    )
    save_trial(trial, path := tmp_path / "criteria.csv")
    assert (read_trial(path).title, read_trial(path).criteria) == (trial.title, trial.criteria)
    assert ",'=1+1" in path.read_text("utf-8")
    with path.open("a") as file:
        file.write(",Exclusion,PSA over 4,M,cohort a\n")
    added = Criterion("E2", "exclusion", "PSA over 4", "male", ("Cohort A",))
    assert read_trial(path).criteria[-1] == added


@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
def test_the_registrys_own_xml_is_read():
    folder = Path(os.environ["CLINGATE_DATA"], "evaluation-only/registry-exports")
    trials = {each.id: each for each in map(read_trial, folder.glob("*.xml"))}
    assert trials["NCT00151216"].cohorts == ["Group A", "Group B"]
    assert all({c.kind for c in t.criteria} == {"inclusion", "exclusion"} for t in trials.values())
