"""A criterion for one sex or one cohort counts only for those patients."""

import json

import pytest
from typer.testing import CliRunner

from clingate import Gate
from clingate.testing import FakeGate, act, escalate
from clingate_agents import Document, Prescreener, Record, parse_trial
from clingate_tools.cli.app import app

MAN = "A 66-year-old man is seen. His wife, a 70-year-old woman, drove him."
BY_SEX = "Inclusion criteria:\n- Men aged 55 years or older\n- Women aged 65 years or older"
COHORTS = "Inclusion criteria:\n- Adult\nCohort A:\n- Asthma\nCohort B:\n- Gout\n- Obesity"


@pytest.fixture
def fake():
    with FakeGate(escalate(choice="not_met")) as fake:
        yield fake


def assess(fake, trial, *documents):
    record = Record("p", tuple(Document("note", text) for text in documents))
    with Gate(fake.address) as gate:
        return Prescreener(gate).assess(record, parse_trial(trial))


@pytest.mark.parametrize(
    ("kind", "row", "sex"),
    [
        ("In", "Women of childbearing potential must use contraception", "female"),
        ("In", "Men with female partners must agree to use a condom", "male"),
        ("In", "If female, aged over 50", "female"),
        ("In", "Male participants: hemoglobin over 13 g/dL", "male"),
        ("In", "Men or women aged 18 or older\n- Women with a BMI under 30", "female"),
        ("In", "Women aged 18 to 45 years", None),
        ("In", "Women with breast cancer", None),
        ("In", "Female, not pregnant, and willing to use contraception", None),
        ("In", "Male partners must use a condom\n- Women aged 18 to 45", None),
        ("Ex", "Men with a PSA over 4", "male"),
        ("Ex", "Women who are pregnant, or anyone with cancer", None),
        ("Ex", "QTc over 450 ms in men or 470 ms in women", None),
    ],
)
def test_a_row_for_one_sex_is_told_from_a_requirement_to_be_of_it(kind, row, sex):
    assert parse_trial(f"{kind}clusion criteria:\n- {row}").criteria[-1].sex == sex


@pytest.mark.parametrize(
    ("documents", "labels"),
    [
        ([MAN], ["not_met", "not_applicable"]),
        (["Sex: F\nShe has gout."], ["not_applicable", "not_met"]),
        (["Seen with his mother, an 80-year-old woman."], ["insufficient"] * 2),
        ([MAN, "The patient is female."], ["insufficient"] * 2),
    ],
)
def test_a_row_counts_against_only_a_patient_of_its_sex(fake, documents, labels):
    assert [each.label for each in assess(fake, BY_SEX, *documents).findings] == labels


@pytest.mark.parametrize(
    ("rows", "cohorts"),
    [
        ("Part 1:\n- X\nParts 2 and 3:\n- Y", ["Part 1", "Part 2", "Part 3"]),
        ("- For group A, gout\n- Y (Group B only)", ["Group A", "Group B"]),
        (
            "Patients with gout:\n- X\nHealthy volunteers:\n- Y",
            ["Patients with gout", "Healthy volunteers"],
        ),
        ("Patients with gout:\n- X\n- Y", []),
        ("- Group B streptococcus\n- Group 2, 3 or 4 pulmonary hypertension", []),
        ("Hepatic:\n- X\nRenal:\n- Y", []),
    ],
)
def test_cohorts_are_found(rows, cohorts):
    assert parse_trial(f"Inclusion criteria:\n{rows}").cohorts == cohorts


def test_cohorts_may_each_have_their_own_headings():
    lists = "Inclusion criteria:\n- X\nExclusion criteria:\n- Y"
    trial = parse_trial(f"Cohort 1\n{lists}\n\nCohort 2\n{lists}")
    assert [each.cohorts for each in trial.criteria] == [("Cohort 1",), ("Cohort 2",)] * 2


def test_a_patient_is_ranked_for_the_cohort_that_fits_best(fake):
    fake.script(act(I1="met", I2="not_met", I3="met", I4="met"))
    patient = assess(fake, COHORTS, MAN)
    assert (patient.cohort, patient.having("against")) == ("Cohort B", [])
    assert patient.findings[1].reason == "OTHER_COHORT"


def test_a_patient_who_fits_no_cohort_is_not_let_in(fake):
    against = assess(fake, COHORTS, MAN).having("against")
    assert [each.criterion.text for each in against] == ["Adult", "Cohort A: Asthma"]


def test_a_patient_with_no_note_is_incomplete_and_costs_no_call(fake):
    assert (assess(fake, BY_SEX).status, fake.requests) == ("incomplete", [])


def test_the_split_is_corrected_and_a_cohort_chosen_on_the_command_line(
    fake, tmp_path, monkeypatch
):
    def prescreen(*arguments):
        return CliRunner().invoke(app, ["prescreen", f"--address={fake.address}", *arguments])

    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.txt").write_text(COHORTS)
    (tmp_path / "p.txt").write_text(MAN)
    assert prescreen("--trial=t.txt", "--save-criteria=c.csv").exit_code == 0
    saved = tmp_path / "c.csv"
    saved.write_bytes(saved.read_bytes().replace(b"Adult", b"Over 21"))
    # The corrections are not written over.
    assert prescreen("--trial=t.txt", "--save-criteria=c.csv").exit_code == 2
    sheet = json.loads(prescreen("p.txt", "--trial=c.csv", "--cohort=b", "--json").stdout)
    assert [each["text"] for each in sheet["trial"]["criteria"]] == ["Over 21", "Gout", "Obesity"]
    assert "Cohort A; Cohort B" in str(prescreen("p.txt", "--trial=c.csv", "--cohort=C").exception)
