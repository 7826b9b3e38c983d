"""FHIR R4, as the specification means it."""
# ruff: noqa: E501

import json
from datetime import date

import pytest

from clingate_agents.records import read_records

PATIENT = {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1960-03-02"}
NOTE = [{"attachment": {"contentType": "text/plain", "data": "Q2FyY2lub21hLg=="}}]


def about(kind, name=None, **fields):
    key = "medicationCodeableConcept" if kind.startswith("Medication") else "code"
    named = {key: {"text": name}} if name else {}
    return {"resourceType": kind, "subject": {"reference": "Patient/p"}, **named, **fields}


def coded(code, display=None):
    return {"coding": [{"code": code} | ({"display": display} if display else {})]}


def amount(value, unit, **more):
    return {"valueQuantity": {"value": value, "unit": unit, **more}}


def between(start, end):
    return {"start": start, "end": end}


def bundle(*resources, **header):
    entries = [each if "resourceType" not in each else {"resource": each} for each in resources]
    return {"resourceType": "Bundle", "entry": entries, **header}


@pytest.fixture
def read(tmp_path):
    def read(*bundles, **options):
        for number, each in enumerate(bundles):
            (tmp_path / f"{number}.json").write_text(json.dumps(each))
        return read_records(tmp_path, as_of=date(2026, 6, 1), **options)

    return read


def said(record):
    return " ".join(" ".join(d.text.split()) for d in record.documents if d.name != "Patient")


# fmt: off
@pytest.mark.parametrize(("resources", "text"), [
    ([about("Composition", section=[{"title": "Course", "section": [{"text": {"div": "<div>An MI.</div>"}}]}])],
     "Course: An MI."),
    ([about("DiagnosticReport", "CBC", effectiveDateTime="2026-05-01", result=[{"reference": "#o"}],
            contained=[{"resourceType": "Observation", "id": "o", "code": {"text": "Hb"}, **amount(7, "g/dL")}])],
     "On 2026-05-01, hb was 7 g/dL."),
    ([about("Observation", "HIV antibody", interpretation=[coded("POS")])], "HIV antibody was positive."),
    ([about("Observation", "Troponin", **amount(80, "ng/L"), interpretation=[{"text": "High"}])],
     "Troponin was 80 ng/L (high)."),
    ([about("Observation", "Ratio", **amount(4e-7, "1"))], "Ratio was 0.0000004."),
    ([about("Observation", "CRP", valueRange={"low": {"value": 5}})], "CRP was >= 5."),
    ([about("Observation", code={"text": "Glucose", **coded("1", "Glucose [Mass/volume] in Blood --2 hours post meal")},
            **amount(9, "mmol/L"))], "Glucose 2 hours post meal was 9 mmol/L."),
    ([about("Observation", "BP", component=[{"code": coded("8480-6"), **amount(200, "mm[Hg]", comparator=">")},
                                            {"code": coded("8462-4"), **amount(110, "mm[Hg]")}])],
     "Systolic blood pressure was > 200 mmHg. Diastolic blood pressure was 110 mmHg."),
    ([about("Observation", "INR", effectiveDateTime="2026-05-01T09:00:00-05:00", valueInteger=1),
      about("Observation", "INR", effectiveDateTime="2026-05-01T11:00:00Z", valueInteger=4)],
     "On 2026-05-01 at 06:00, INR was 4. On 2026-05-01 at 09:00, INR was 1."),
    ([about("MedicationRequest", "Prednisone", status="active", dosageInstruction=[{"text": "60 mg daily"}])],
     "The patient currently takes prednisone 60 mg daily."),
    ([about("MedicationStatement", "Apixaban", status="active", dosage=[{
        "doseAndRate": [{"doseQuantity": {"value": 5, "unit": "mg"}}],
        "timing": {"repeat": {"frequency": 2, "period": 1, "periodUnit": "d"}}}])],
     "The patient currently takes apixaban 5 mg twice daily."),
    ([{"resourceType": "Medication", "id": "m", "ingredient": [{"itemCodeableConcept": {"text": "Heparin"}}]},
      about("MedicationAdministration", medicationReference={"reference": "Medication/m"})],
     "The patient was given heparin."),
    ([about("MedicationStatement", "Warfarin", status="active", effectivePeriod=between("2015-01", "2015-04"))],
     "In 2015-01, the patient was taking warfarin, since stopped. The patient stopped warfarin in 2015-04."),
    ([about("MedicationStatement", "Warfarin", status="completed", effectivePeriod=between("2026-01", "2026-08"))],
     "In 2026-01, the patient was taking warfarin. The patient currently takes warfarin."),
    ([about("MedicationDispense", "Warfarin", status="completed", whenHandedOver="2015-01-01")],
     "On 2015-01-01, the patient was given warfarin."),
    ([about("MedicationDispense", "Digoxin", status="preparation")], "Digoxin was planned, and was not given."),
    ([about("Procedure", "Radiotherapy", performedPeriod=between("2026-01", "2026-05"))],
     "In 2026-01, the patient underwent radiotherapy. In 2026-05, the patient completed radiotherapy."),
    ([about("Procedure", "Dialysis", performedPeriod=between("2026-01", "2026-07"))],
     "In 2026-01, the patient underwent dialysis. The patient is currently undergoing dialysis."),
    ([about("Procedure", status="not-done", text={"div": "<div>Bypass graft</div>"})],
     "The patient did not undergo bypass graft."),
    ([about("Procedure", "CABG", text={"status": "additional", "div": "<div>It bled.</div>"})],
     "The patient underwent CABG. It bled."),
    ([about("Condition", "Stroke", onsetAge={"value": 30, "code": "a"}, recordedDate="2026-07-20")],
     "The patient was diagnosed with stroke at the age of 30 years."),
    ([about("Condition", "MI", onsetString="1998", recordedDate="2026-05-20")],
     "The patient was diagnosed with MI in 1998."),
    ([about("Condition", "Gout", onsetDateTime="2020", abatementDateTime="2026-07", clinicalStatus=coded("resolved"))],
     "In 2020, the patient was diagnosed with gout."),
    ([about("QuestionnaireResponse", item=[{"text": "Smoker?", "answer": [{"valueBoolean": False}]}])], "Smoker? No"),
    ([about("Observation", code=coded("69453-9"), valueString=cause, component=[{"valueInteger": line, "code": {"text": "Line"}}])
      for line, cause in ((2, "MI"), (1, "rupture"))], "Cause of death: rupture. Cause of death: MI."),
    ([{"resourceType": "Patient", "id": "old", "link": [{"type": "replaced-by", "other": {"reference": "Patient/p"}}]},
      about("Condition", "Gout", subject={"reference": "Patient/old"})], "The patient was diagnosed with gout."),
])
def test_what_a_resource_means_is_kept(read, resources, text):
    [record] = read(bundle(PATIENT, *resources))
    assert (said(record), record.unread, record.left_out) == (text, (), ())


@pytest.mark.parametrize("resources", [
    [about("ImagingStudy", status="cancelled", procedureCode=[{"text": "MRI"}])],
    [about("DiagnosticReport", "CT", status="cancelled", conclusion="Bleed",
           contained=[about("Observation", "Hb", valueInteger=3)])],
    [about("DocumentReference", status="superseded", content=NOTE)],
    [about("Condition", "HIV", id="c", meta={"versionId": "9"}),
     about("Condition", "HIV", id="c", meta={"versionId": "10"}, verificationStatus=coded("entered-in-error"))],
    [about("Condition", "Stroke", onsetDateTime="2026-06-02")],
    [about("Observation", "INR", valueInteger=9, effectiveDateTime="2026-07")],
    [about("DocumentReference", content=NOTE, context={"period": between("2026-05-20", "2026-06-09")})],
])
def test_what_does_not_count_is_left_out_and_listed(read, resources):
    [record] = read(bundle(PATIENT, *resources))
    assert (said(record), record.unread, len(record.left_out)) == ("", (), 1)


@pytest.mark.parametrize("resource", [
    about("Observation", "Heart rate", focus=[{"display": "Fetus"}], valueInteger=150),
    about("Observation", "ECG", valueSampledData={}),
    about("Condition", "Diabetes", modifierExtension=[{"url": "x"}]),
    about("MedicationStatement", "Warfarin", dosage=[{"modifierExtension": [{"url": "x"}]}]),
    about("MedicationStatement", medicationReference={"reference": "Medication/absent"}),
    about("DiagnosticReport", "CBC", result=[{"reference": "Observation/absent"}]),
    about("Condition", "Lymphoma", subject={"identifier": {"system": "mrn", "value": "other"}}),
    about("Condition", "Lymphoma", subject={"reference": "urn:uuid:absent"}),
    about("Condition", "Lymphoma", subject={"display": "Someone"}),
    about("Condition", "Lymphoma", subject={"reference": "https://b.test/Patient/p"}),
])
def test_what_cannot_be_read_as_the_patients_is_listed_as_unread(read, resource):
    [record] = read(bundle({"fullUrl": "https://a.test/Patient/p", "resource": PATIENT}, resource))
    assert (said(record), len(record.unread)) == ("", 1)
# fmt: on


def test_a_replaced_note_and_a_deleted_resource_are_not_read(read):
    replaces = [{"code": "replaces", "target": {"reference": "DocumentReference/old"}}]
    deleted = {"request": {"method": "DELETE", "url": "Condition/c"}}
    notes = (
        about("DocumentReference", id="old", content=NOTE),
        about("DocumentReference", relatesTo=replaces),
    )
    [record] = read(
        bundle(PATIENT, *notes, deleted, about("Condition", "HIV", id="c"), type="history")
    )
    assert said(record) == ""


def test_a_death_after_the_day_has_not_happened(read):
    [record] = read(bundle(PATIENT | {"deceasedDateTime": "2026-06-02"}))
    assert (record.deceased, record.documents[0].text) == (
        False,
        "The patient is a 66-year-old woman.",
    )


def test_a_subject_is_found_by_its_identifier(read):
    number = {"system": "mrn", "value": "7"}
    gout = about("Condition", "Gout", subject={"identifier": number})
    other = PATIENT | {"id": "q", "identifier": [number]}
    assert [said(each)[-5:] for each in read(bundle(PATIENT, other, gout))] == ["", "gout."]


def test_contained_patients_with_one_id_are_two_people(read):
    own = {"subject": {"reference": "#p"}, "contained": [PATIENT]}
    records = read(bundle(about("Condition", "Gout", **own), about("Condition", "Acne", **own)))
    assert [said(each)[-5:] for each in records] == ["gout.", "acne."]


def test_a_search_is_incomplete_until_its_last_page_is_given(read):
    first = bundle(PATIENT, type="searchset", link=[{"relation": "next", "url": "2"}])
    second = bundle(
        about("Condition", "Gout"), type="searchset", link=[{"relation": "self", "url": "2"}]
    )
    assert [(r.incomplete, len(r.unread)) for r in read(first)] == [(True, 1)]
    assert [(r.incomplete, r.unread) for r in read(first, second)] == [(False, ())]


def test_an_empty_file_or_a_bad_line_does_not_stop_a_bulk_export(tmp_path):
    gout = json.dumps(about("Condition", "Gout"))
    files = {"Patient": json.dumps(PATIENT), "Device": "", "Condition": f"{gout}\n{gout[:-9]}"}
    for name, text in files.items():
        (tmp_path / f"{name}.ndjson").write_text(text)
    errors = []
    [record] = read_records(tmp_path, on_error=errors.append)
    assert said(record) == "The patient was diagnosed with gout."
    assert "Condition.ndjson, line 2" in str(*errors)
    assert record.unread == ("damaged resources, which may be this patient's (1)",)
