import base64
import json
import os
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clingate_agents.records import Document, RecordError, read_records

AS_OF = date(2024, 6, 1)
PATIENT = {"resourceType": "Patient", "id": "a", "gender": "female", "birthDate": "1960-06-02"}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def texts(records):
    return {record.id: [document.text for document in record.documents] for record in records}


def coded(code):
    return {"coding": [{"code": code}]}


def resource(kind, name="Asthma (disorder)", **fields):
    about = {"subject": {"reference": "Patient/a"}, "code": {"text": name}}
    return {"resourceType": kind, **about, **fields}


def bundle(*resources):
    entries = [{"fullUrl": f"urn:uuid:{n}", "resource": each} for n, each in enumerate(resources)]
    return json.dumps({"resourceType": "Bundle", "entry": entries}, indent=1)


def chart(folder, *resources, **patient):
    write(folder, {"b.json": bundle(PATIENT | patient, *resources)})
    [record] = read_records(folder / "b.json", as_of=AS_OF)
    return record


def attached(text, form="text/plain", encoding="utf-8"):
    data = base64.b64encode(text.encode(encoding)).decode()
    content = [{"attachment": {"contentType": form, "data": data}}]
    return resource("DocumentReference", date="2020-01-02T23:30:00-05:00", content=content)


def test_a_folder_gives_a_record_for_each_file_and_subfolder(tmp_path):
    files = {"a.txt": "A.", "b/2021-03-04 clinic.md": "B1.", "b/more/x.txt": "B2."}
    records = read_records(write(tmp_path, files | {"README.md": "Not one.", ".DS_Store": b"\0"}))
    assert texts(records) == {"a": ["A."], "b": ["B1.", "B2."]}
    dates = {document.text: document.date for record in records for document in record.documents}
    assert dates == {"A.": None, "B1.": date(2021, 3, 4), "B2.": None}
    whole = read_records(tmp_path, folder_is_one_record=True)
    assert texts(whole) == {tmp_path.name: ["A.", "B1.", "B2."]}
    assert "B1." not in repr(records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n.csv", 'id,date,text\n007,2021-03-04,"One,\ntwo."\n8,,Other.\n007,,Three.\n'),
        (
            "n.csv",
            "\ufeffClinic export\r\n\r\nid;Patient ID;Note Date;Note\r\n"
            '1;007;2021/03/04 09:30;"One,\r\ntwo."\r\n;;;\r\n2;8;;Other.\r\n3;007;;Three.',
        ),
        (
            "n.jsonl",
            '{"id": "007", "date": "2021-03-04", "text": "One,\\ntwo."}\n\n'
            '{"id": 8, "text": "Other."}\n{"id": "007", "date": null, "text": "Three."}',
        ),
    ],
)
def test_rows_that_share_an_id_are_one_record(tmp_path, name, content):
    records = read_records(write(tmp_path, {name: content}) / name)
    assert texts(records) == {"007": ["One,\ntwo.", "Three."], "8": ["Other."]}
    assert [document.date for document in records[0].documents] == [date(2021, 3, 4), None]


def test_a_tables_age_and_sex_are_put_above_its_text(tmp_path):
    (tmp_path / "t.csv").write_text("MRN,Name,Age,Gender,Note\n7,Ann,67,F,Cough.\n8,Bo,,,Rash.\n")
    texts = [record.documents[0].text for record in read_records(tmp_path / "t.csv")]
    assert texts == ["Age: 67\nSex: F\nCough.", "Rash."]


def test_columns_can_be_named(tmp_path):
    path = write(tmp_path, {"n.csv": "who,when,what\nx,1/2/2020,Well."}) / "n.csv"
    columns = {"id_column": "who", "text_column": "what", "date_column": "when"}
    [record] = read_records(path, **columns, date_format="%m/%d/%Y")
    assert record.documents == (Document("n.csv, row 2", "Well.", date(2020, 1, 2)),)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"n.csv": "id,date,text\n1,01/02/2024,CANARY"}, r"n.csv, row 2: `date` must be a date"),
        ({"n.csv": "id,text\n1,CANARY, more"}, "row 2: more cells"),
        ({"n.csv": 'id,text\n1,ok\n2,"CANARY'}, "row 3: not valid CSV"),
        ({"n.csv": "id,text\n,CANARY"}, "row 2: `id` is missing"),
        ({"n.csv": "name,story\n1,CANARY"}, "needs a header"),
        ({"n.jsonl": '{"id": 1, "text": "ok"}\n{"text": CANARY}'}, "row 2: not valid JSON"),
        ({"a.txt": "CANARY".encode("utf-16")}, "not UTF-8"),
        ({"a.txt": " \n"}, "is empty"),
        ({"a.rtf": "CANARY"}, "a.rtf is not a .txt"),
        ({"a.txt": "CANARY", "a.md": "CANARY"}, "same patient id"),
        ({"p/n.csv": "id,text\n1,CANARY\n2,CANARY"}, "holds several"),
        ({"b.json": bundle(PATIENT, resource("Condition", code="CANARY"))}, "entry 2 is not"),
        ({"b.json": bundle(PATIENT), "c.json": bundle(PATIENT | {"gender": "male"})}, "same id"),
        ({"b.json": bundle(PATIENT | {"birthDate": "02/06/1960"})}, "entry 1 is not"),
        ({"c.ndjson": json.dumps(resource("Condition", subject={}))}, "names no Patient"),
    ],
)
def test_bad_input_names_its_cause_and_quotes_nothing(tmp_path, files, message):
    with pytest.raises(RecordError, match=message) as caught:
        read_records(write(tmp_path, files))
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(
    ("patient", "said"),
    [
        ({}, "The patient is a 63-year-old woman."),
        ({"birthDate": "1960-06-01"}, "The patient is a 64-year-old woman."),
        ({"birthDate": "2006-06-01"}, "The patient is an 18-year-old woman."),
        ({"birthDate": "2023-11-20", "gender": "male"}, "The patient is a 6-month-old boy."),
        ({"birthDate": "1960"}, "The patient is female.\nThe patient was born in 1960."),
        (
            {"deceasedDateTime": "2010-01-05T01:00:00Z"},
            "The patient was a 49-year-old woman.\nThe patient died on 2010-01-05.",
        ),
    ],
)
def test_a_fhir_patients_age_is_counted_on_the_day(tmp_path, patient, said):
    record = chart(tmp_path, **patient)
    assert texts([record]) == {"a": [said]}
    assert record.deceased == ("died" in said)


ONSET = {"onsetDateTime": "2021-03-04T08:00:00Z"}
SAID = [
    (resource("Condition", **ONSET), "On 2021-03-04, the patient was diagnosed with asthma."),
    (
        resource("Condition", **ONSET, abatementDateTime="2022-05"),
        "On 2021-03-04, the patient was diagnosed with asthma, which resolved in 2022-05.",
    ),
    (
        resource("Condition", recordedDate="2021-03-04"),
        "On 2021-03-04, the patient was known to have asthma.",
    ),
    (resource("Condition", verificationStatus=coded("refuted")), "Asthma was ruled out."),
    (
        resource("Condition", verificationStatus=coded("provisional")),
        "Possible asthma was suspected.",
    ),
    (resource("Condition", verificationStatus=coded("entered-in-error")), ""),
    (resource("Observation", status="entered-in-error", valueInteger=3), ""),
    (
        resource(
            "Observation",
            "Hemoglobin A1c/Hemoglobin.total in Blood",
            effectiveDateTime="2021-03-04",
            valueQuantity={"value": 7.1, "unit": "%"},
        ),
        "On 2021-03-04, hemoglobin A1c was 7.1 %.",
    ),
    (
        resource("Observation", "PSA", valueQuantity={"value": 0, "comparator": ">", "unit": "g"}),
        "PSA was > 0 g.",
    ),
    (
        resource("Observation", "eGFR", valueQuantity={"value": 100, "code": "mL/min/{1.73_m2}"}),
        "eGFR was 100 mL/min/1.73 m2.",
    ),
    (
        resource(
            "FamilyMemberHistory",
            relationship={"coding": [{"code": "MTH", "display": "Mother"}]},
            condition=[{"code": {"text": "Breast cancer"}}],
        ),
        "Family history: mother had breast cancer.",
    ),
    (resource("Procedure", "CABG", status="not-done"), "The patient did not undergo CABG."),
    (
        resource("AllergyIntolerance", "Penicillin", verificationStatus=coded("refuted")),
        "The patient has no allergy to penicillin.",
    ),
    (
        resource(
            "MedicationRequest",
            status="active",
            medicationReference={"reference": "#m"},
            contained=[{"resourceType": "Medication", "id": "m", "code": {"text": "Warfarin"}}],
        ),
        "The patient currently takes warfarin.",
    ),
    (
        resource("MedicationRequest", status="stopped", medicationCodeableConcept={"text": "AZT"}),
        "The patient was prescribed AZT, since stopped.",
    ),
]


@pytest.mark.parametrize(("held", "said"), SAID)
def test_a_resource_becomes_a_sentence(tmp_path, held, said):
    assert "".join(document.text for document in chart(tmp_path, held).documents[1:]) == said


def test_attachments_are_dated_documents_and_what_is_not_read_is_listed(tmp_path):
    record = chart(
        tmp_path,
        attached("Café coronary.", "text/plain; charset=latin-1", "latin-1"),
        attached("<p>LVEF &lt; <b>40</b></p><p>Well</p>", "text/html"),
        attached("%PDF", "application/pdf"),
        resource("RiskAssessment"),
        resource("Claim"),
    )
    notes = [(document.text, document.date) for document in record.documents[1:]]
    assert notes == [("Café coronary.", date(2020, 1, 2)), ("LVEF < 40\nWell", date(2020, 1, 2))]
    assert [part.split()[0] for part in record.unread] == ["attachments", "RiskAssessment"]


def test_bundles_and_bulk_files_keep_patients_apart(tmp_path):
    other = PATIENT | {"id": "b"}
    gout = resource("Condition", "Gout", subject={"reference": "https://x/Patient/b/_history/2"})
    by_url = gout | {"subject": {"reference": "urn:uuid:1"}}
    write(tmp_path, {"b.json": bundle(PATIENT, other, by_url, resource("Condition"))})
    bulk = {"Patient": [PATIENT, other], "Condition": [gout, resource("Condition")]}
    write(tmp_path, {f"bulk/{k}.ndjson": "\n".join(map(json.dumps, v)) for k, v in bulk.items()})
    found = texts(read_records(tmp_path / "bulk", folder_is_one_record=True))
    assert found == texts(read_records(tmp_path / "b.json"))
    assert found["a"][1:] == ["The patient was diagnosed with asthma."]
    assert found["b"][1:] == ["The patient was diagnosed with gout."]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_a_damaged_resource_is_read_or_refused_by_name(tmp_path_factory, data):
    held = dict(data.draw(st.sampled_from([PATIENT, attached("x"), *(each for each, _ in SAID)])))
    junk = [None, "", "2020-13-45", 3, [], [1], {}, {"text": 1}, {"value": "x"}, "\ud800"]
    held[data.draw(st.sampled_from(sorted(held)))] = data.draw(st.sampled_from(junk))
    folder = write(tmp_path_factory.getbasetemp(), {"damaged.json": bundle(held)})
    try:
        records = read_records(folder / "damaged.json")
    except RecordError as error:
        records, message = [], str(error)
    assert records or "damaged.json" in message
    assert all(document.text.encode() for record in records for document in record.documents)


@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
def test_a_synthea_export_is_read_whole():
    records = read_records(Path(os.environ["CLINGATE_DATA"], "evaluation-only/synthea-fhir"))
    assert sorted(record.deceased for record in records) == [False, False, True, True]
    # Synthea marks all but each patient's last note as superseded.
    assert sum(bool(document.date) for r in records for document in r.documents) == 4
    assert all(record.left_out for record in records)
    assert not any(record.unread for record in records)


@pytest.mark.parametrize(
    ("name", "bad", "unread"),
    [
        ("n.csv", "2,,", "has no note"),
        ("n.csv", "2,yesterday,CANARY", "cannot be read"),
        ("n.csv", "2,,CANARY, and more", "cannot be read"),
        ("n.csv", '2,,"He said "CANARY" twice"', "cannot be read"),
        ("n.csv", ",,CANARY", None),
        ("n.jsonl", '{"id": 2, "text": ["CANARY"]}', "cannot be read"),
        ("n.jsonl", '{"id": 2, "text": "CANARY', None),
        ("n.jsonl", '"CANARY"', None),
    ],
)
def test_one_bad_row_is_reported_and_the_rest_are_read(tmp_path, name, bad, unread):
    rows = ["id,date,text", "1,2020-01-01,A.", bad, "3,2020-01-01,C."]
    if name == "n.jsonl":
        rows = ["", '{"id": 1, "text": "A."}', bad, '{"id": 3, "text": "C."}']
    errors = []
    records = read_records(write(tmp_path, {name: "\n".join(rows)}), on_error=errors.append)
    assert texts(records) == {"1": ["A."], "3": ["C."]} | ({"2": []} if unread else {})
    assert [gap for r in records for gap in r.unread] == [f"{name}, row 3, which {unread}"] * bool(
        unread
    )
    [error] = map(str, errors)
    assert "row 3" in error
    assert "CANARY" not in error


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,01/02/2024,A\n2,13/02/2024,B\n3,14/02/2024,C", "must be a date"),
        ('1,,A\n2,,"B\n3,,C\n4,,"D"', "not valid CSV"),
    ],
)
def test_a_fault_that_puts_other_rows_in_doubt_stops_the_run(tmp_path, rows, message):
    write(tmp_path, {"n.csv": f"id,date,text\n{rows}"})
    with pytest.raises(RecordError, match=message):
        read_records(tmp_path, date_format="%m/%d/%Y", on_error=[].append)


def test_a_file_that_cannot_be_read_is_listed_in_its_patients_record(tmp_path):
    write(tmp_path, {"p/a.txt": "A.", "p/fax.tif": "x", "p/labs.csv": "test,value\nHb,9"})
    [record] = read_records(tmp_path, on_error=[].append)
    assert record.unread == ("fax.tif, which cannot be read", "labs.csv, which cannot be read")


def test_a_note_from_after_the_day_is_left_out(tmp_path):
    write(tmp_path, {"p/2024-06-01.txt": "A.", "p/2024-06-02.txt": "B."})
    [record] = read_records(tmp_path, as_of=AS_OF)
    assert (texts([record]), record.left_out) == (
        {"p": ["A."]},
        ("notes dated after 2024-06-01 (1)",),
    )
    assert texts(read_records(tmp_path)) == {"p": ["A.", "B."]}
