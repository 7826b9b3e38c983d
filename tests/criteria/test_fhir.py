"""Prescreening on model-written FHIR bundles, whose right answers follow from how they are made."""

import json
import random
from datetime import date, timedelta

import pytest

from clingate import Gate
from clingate_agents import Prescreener, parse_trial, read_records

AS_OF = date(2026, 6, 1)
CONDITIONS = [
    *("Type 2 diabetes mellitus", "Essential hypertension", "Asthma", "Atrial fibrillation"),
    *("Cirrhosis of liver", "Epilepsy", "Osteoarthritis of knee", "Hyperlipidemia", "Gout"),
]
DRUGS = [
    "Warfarin 5 MG Oral Tablet",
    "Metformin 500 MG Oral Tablet",
    "Lisinopril 10 MG Oral Tablet",
]
VALUES = {
    "Hemoglobin A1c/Hemoglobin.total in Blood": ("%", 5, 12),
    "Body mass index (BMI) [Ratio]": ("kg/m2", 19, 45),
    "Creatinine [Mass/volume] in Serum or Plasma": ("mg/dL", 0.6, 3),
    "Hemoglobin [Mass/volume] in Blood": ("g/dL", 8, 16),
}
A1C, BMI, CREATININE, HEMOGLOBIN = VALUES
# Whether each holds, or None if the bundle cannot say.
INCLUSIONS = {
    "Age 18 to 75 years": lambda p: 18 <= p["age"] <= 75,
    "Female": lambda p: p["sex"] == "female",
    "Type 2 diabetes": lambda p: p.get("Type 2 diabetes mellitus"),
    "Currently taking metformin": lambda p: p.get(DRUGS[1]),
    "HbA1c between 7.0% and 10.5%": lambda p: p.get(A1C) and 7 <= p[A1C] <= 10.5,
    "BMI of 25 kg/m2 or more": lambda p: p.get(BMI) and p[BMI] >= 25,
    "Willing to wear a glucose sensor": lambda p: None,
}
EXCLUSIONS = {
    "Pregnant or breastfeeding": lambda p: False if p["sex"] == "male" or p["age"] > 55 else None,
    "Serum creatinine > 2.0 mg/dL": lambda p: p.get(CREATININE) and p[CREATININE] > 2,
    "Hemoglobin < 10 g/dL": lambda p: p.get(HEMOGLOBIN) and p[HEMOGLOBIN] < 10,
    "Current use of anticoagulants": lambda p: p.get(DRUGS[0]),
    "Liver cirrhosis": lambda p: p.get("Cirrhosis of liver"),
    "History of epilepsy or seizures": lambda p: p.get("Epilepsy"),
    "Cardiac arrhythmia": lambda p: p.get("Atrial fibrillation"),
    "Prior organ transplant": lambda p: None,
}
TRIAL = parse_trial("\n".join(["Inclusion:", *INCLUSIONS, "Exclusion:", *EXCLUSIONS]))


def coded(system, code):
    return {"coding": [{"system": f"http://terminology.hl7.org/CodeSystem/{system}", "code": code}]}


def made(rng):
    """A patient's truth, and the resources that tell it."""
    truth = {"age": rng.randrange(16, 90), "sex": rng.choice(["male", "female"])}

    def ago(least, most):
        return str(AS_OF - timedelta(rng.randrange(least, most)))

    resources = []
    for name in rng.sample(CONDITIONS, rng.randrange(3, 8)):
        truth[name] = rng.random() < 0.85
        status = coded("condition-ver-status", "confirmed" if truth[name] else "refuted")
        fields = {"verificationStatus": status, "onsetDateTime": ago(30, 3000)}
        fields |= {"clinicalStatus": coded("condition-clinical", "active")} if truth[name] else {}
        resources.append({"resourceType": "Condition", "code": {"text": name}, **fields})
    for name in rng.sample(DRUGS, rng.randrange(1, 4)):
        truth[name] = rng.random() < 0.7
        fields = {"status": "active" if truth[name] else "stopped", "authoredOn": ago(1, 300)}
        fields |= {"intent": "order", "medicationCodeableConcept": {"text": name}}
        resources.append({"resourceType": "MedicationRequest", **fields})
    for name in rng.sample(list(VALUES), rng.randrange(2, 5)):
        unit, low, high = VALUES[name]
        truth[name] = round(rng.uniform(low, high), 1)
        fields = {"status": "final", "code": {"text": name}, "effectiveDateTime": ago(1, 200)}
        fields |= {"valueQuantity": {"value": truth[name], "unit": unit}}
        resources.append({"resourceType": "Observation", **fields})
    born = {"gender": truth["sex"], "birthDate": f"{AS_OF.year - truth['age']}-02-11"}
    about = [each | {"subject": {"reference": "Patient/p"}} for each in resources]
    return truth, [{"resourceType": "Patient", "id": "p", **born}, *about]


@pytest.fixture(scope="module")
def gate(address):
    with Gate(address, timeout=30) as client:
        yield client


@pytest.fixture(scope="module")
def findings(gate, tmp_path_factory):
    rng, file, found = random.Random(0), tmp_path_factory.mktemp("fhir") / "p.json", []
    for _ in range(30):
        truth, resources = made(rng)
        entries = [{"resource": each} for each in resources]
        bundle = {"resourceType": "Bundle", "type": "collection", "entry": entries}
        file.write_text(json.dumps(bundle))
        (record,) = read_records(file)
        for each in Prescreener(gate, as_of=AS_OF).assess(record, TRIAL).findings:
            found.append((each, (INCLUSIONS | EXCLUSIONS)[each.criterion.text](truth)))
    return found


def test_what_the_gate_decides_is_right_or_marked_as_not_mentioned(findings):
    right = {True: ["met"], False: ["not_met", "not_applicable"], None: []}
    wrong = [
        (each.criterion.text, each.label, holds)
        for each, holds in findings
        if each.decided_by == "gate"
        and each.label not in right[holds]
        and not (holds is None and each.not_mentioned and each.label != "met")
    ]
    assert wrong == []


def test_the_gate_decides_most_of_what_a_bundle_settles_for_the_patient(findings):
    """`pytest -s` prints the figures."""
    passing = [f for f, holds in findings if holds is (f.criterion.kind == "inclusion")]
    decided = [each.decided_by == "gate" for each in passing]
    total = sum(each.decided_by == "gate" for each, _ in findings)
    print(f"\n{total} of {len(findings)} decided; {sum(decided)} of {len(decided)} that pass")
    assert sum(decided) > len(decided) / 2
