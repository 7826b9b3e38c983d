"""Training, and the rules on outside data. `pytest -s` prints the figures."""

import ast
import csv
import json
import shutil
from collections import Counter, defaultdict

import pytest
from typer.testing import CliRunner

from clingate_lab.criteria import examples, pairs
from clingate_server.bundles import folder as bundle
from clingate_server.heads.criteria.conditions import Outcome
from clingate_server.heads.criteria.parse import parse
from clingate_server.heads.criteria.person import person
from clingate_server.heads.criteria.record import Record
from clingate_server.heads.criteria.rules import Rules
from clingate_text import split
from clingate_tools.cli.app import app

# MedCalc-Bench's names for what a record may state as a number.
MEASURED = """age, heart rate or pulse, sodium, weight, height, creatinine, albumin, chloride,
respiratory rate, systolic blood pressure, diastolic blood pressure, blood urea nitrogen (bun),
bicarbonate, glucose, bilirubin, temperature, hematocrit, body mass index (bmi), platelet count,
total cholesterol, high-density lipoprotein cholesterol, white blood cell count, hemoglobin,
alanine aminotransferase, aspartate aminotransferase, triglycerides, calcium, potassium,
qt interval"""
MEASURED = " ".join(MEASURED.split()).split(", ")


def judged(record, criterion):
    return Rules(record, person(record)).judge(parse(criterion, False).condition).outcome


def tally(name, found):
    """Of (outcome, whether it truly holds): the share settled, and the share of those right."""
    settled = [
        (o == Outcome.MET) == holds for o, holds in found if o in (Outcome.MET, Outcome.NOT_MET)
    ]
    print(f"\n{name}: {len(found)} criteria, {len(settled)} settled, {sum(settled)} right")
    print(Counter(outcome.name for outcome, _ in found))
    return len(settled) / len(found), sum(settled) / len(settled)


def test_numbers_are_read_from_case_reports(data):
    found, records = [], {}
    with (data / "evaluation-only/medcalc-bench/test_data.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["Note Type"] == "Extracted"]
    for row in rows:
        for name, value in ast.literal_eval(row["Relevant Entities"]).items():
            if name.lower() in MEASURED and isinstance(value, list) and value[0]:
                note, (number, unit) = row["Patient Note"], value
                record = records.get(note) or records.setdefault(note, Record(split(note), None))
                unit = {"µL": "/µL", "degrees celsisus": "°C", "degrees fahreinheit": "°F"}.get(
                    unit, unit
                )
                # The bound is 10% from the labelled value, on each side in turn.
                holds = len(found) % 2 == 0
                bound = number * (0.9 if holds else 1.1)
                found.append((judged(record, f"{name} > {bound:.2f} {unit}"), holds))
    settled, right = tally("MedCalc-Bench", found)
    assert settled > 0.6
    assert right > 0.95


def test_denials_are_read_from_clinical_reports(data):
    file = data / "evaluation-only/negex-context/rsAnnotations-1-120-random.txt"
    rows = {tuple(line.split("\t")[1:4]) for line in file.read_text("latin-1").splitlines()}
    found = [
        (judged(Record(split(sentence.lower()), None), condition.lower()), label == "Affirmed")
        for condition, sentence, label in sorted(rows)
        if label in ("Affirmed", "Negated")
    ]
    settled, right = tally("NegEx", found)
    assert settled > 0.6
    assert right > 0.95


def test_training_rebuilds_the_shipped_bundle(data, tmp_path):
    out, file = tmp_path / "criteria", tmp_path / "predictions.jsonl"
    flags = ["--criteria", f"--data={data}", f"--out={out}", f"--predictions={file}"]
    result = CliRunner().invoke(app, ["train", *flags])
    assert result.exit_code == 0, result.output
    assert "Macro-F1" in result.output

    built, shipped = map(bundle.read, (out, bundle.SHIPPED.with_name("criteria")))
    # Another processor's rounding grows other trees, so the answers are compared.
    answers = [each.manifest.settings["reference"] for each in (built, shipped)]
    assert answers[0] == pytest.approx(answers[1], abs=0.15), "train it again"

    labels = {example.id: example.label for example in examples.annotated(data)}
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    assert sorted(line["id"] for line in lines) == sorted(labels)
    assert sum(line["label"] == labels[line["id"]] for line in lines) / len(lines) > 0.7
    assert all(line["in_domain"] for line in lines if line["acts_at"])


def test_no_note_or_trial_both_trains_and_is_held_out(data):
    real = pairs.labelled(data)
    assert len(real) > 3000
    splits = defaultdict(set)
    for example in [*examples.annotated(data), *examples.written(data), *real]:
        split = "train" if example.split == "written" else example.split
        for key in filter(None, (example.patient, example.facts, example.trial)):
            splits[key].add(split)
    assert [key for key, its in splits.items() if len(its) > 1] == []
    silent = (examples.DATA / "silences.tsv").read_text()
    assert [example.trial for example in real if example.trial in silent] == []


def test_labels_are_refused_for_a_text_that_has_changed(data, tmp_path):
    shutil.copytree(data / "open/leaf-criteria", tmp_path / "open/leaf-criteria")
    file = tmp_path / "open/leaf-criteria/trials.jsonl"
    file.chmod(0o600)
    file.write_text(file.read_text("utf-8").replace("Patients", "Nobody"), "utf-8")
    with pytest.raises(ValueError, match="not the text that was labelled"):
        pairs.silences(tmp_path)


def test_training_names_missing_data(tmp_path):
    flags = ["--criteria", f"--data={tmp_path}", f"--out={tmp_path / 'out'}"]
    result = CliRunner().invoke(app, ["train", *flags])
    assert result.exit_code != 0
    assert "annotations.json is missing" in f"{result.output}{result.exception}"
