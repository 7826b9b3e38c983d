"""Notes as PDF, DOCX and C-CDA, and forms in any format."""

import base64
import io
import json
import os
import zipfile
import zlib
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfWriter

from clingate_agents import Adjudicator
from clingate_agents.records import RecordError, read_records

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
SCAN = "q 600 0 0 780 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 80> EI Q "


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        [record] = read_records(tmp_path / name, **options)
        return record

    return read


def lines(record):
    return [line for each in record.documents for line in each.text.splitlines() if line]


def at(x, y, text):
    return f"BT /F 11 Tf {x} {y} Td ({text}) Tj ET "


def pdf(*pages, fields=""):
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b""]
    for page in pages:
        font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        own = f"/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R/Annots[{fields}]{font}"
        packed = zlib.compress(page.encode(), 1)
        objects.append(f"<</Type/Page/Parent 2 0 R{own}>>".encode())
        objects.append(
            b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(packed), packed)
        )
    kids = " ".join(f"{n} 0 R" for n in range(3, len(objects), 2))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>".encode()
    data, places = b"%PDF-1.4\n", b""
    for number, body in enumerate(objects, 1):
        places += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    end = b"trailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % (size, len(data))
    return data + b"xref\n0 %d\n0000000000 65535 f \n" % size + places + end


def locked():
    writer = PdfWriter(io.BytesIO(pdf(at(72, 700, "CANARY"))))
    writer.encrypt("secret", algorithm="AES-128")
    writer.write(out := io.BytesIO())
    return out.getvalue()


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def docx(body, top="", **parts):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        document = f"{top}<w:document {W}><w:body>{body}</w:body></w:document>"
        for name, content in (parts | {"document": document}).items():
            archive.writestr(f"word/{name}.xml", content)
    return out.getvalue()


def cda(body, patient="", top=""):
    about = f"<recordTarget><patientRole><patient>{patient}</patient></patientRole></recordTarget>"
    head = f'<effectiveTime value="202405031200-0500"/>{about}'
    return f'{top}<ClinicalDocument xmlns="urn:hl7-org:v3">{head}{body}</ClinicalDocument>'


def section(inner):
    return f"<component><section>{inner}</section></component>"


def test_a_pdf_is_read_and_its_scanned_page_is_listed(read):
    record = read("a.pdf", pdf(at(72, 700, "He has gout."), SCAN + at(20, 770, "Fax"), ""))
    assert lines(record) == ["He has gout.", "Fax"]
    assert record.unread == ("a.pdf: page 2, which is a scan or has a picture",)
    only = read("b.pdf", pdf(SCAN))
    assert (only.documents, len(only.unread)) == ((), 1)


def test_a_scan_that_has_had_ocr_is_read(read):
    text = "".join(at(72, 700 - 14 * n, "He has had gout for many years now.") for n in range(9))
    assert not read("a.pdf", pdf(SCAN + text)).unread


def test_a_pdfs_columns_are_not_mixed(read):
    left = [f"He has had no sign of {name}" for name in ("gout,", "stroke,", "angina,", "asthma.")]
    right = [f"His mother had a long {name}" for name in ("life,", "illness,", "stay,", "rest.")]
    page = "".join(
        at(x, 700 - 14 * n, line)
        for x, side in ((72, left), (320, right))
        for n, line in enumerate(side)
    )
    assert lines(read("a.pdf", pdf(page))) == left + right


def test_a_pdfs_fields_drawn_boxes_and_tables_are_read_in_place(read):
    fields = (
        "<</Subtype/Widget/FT/Btn/AS/Off/Rect[72 698 83 709]>>"
        "<</Subtype/Widget/FT/Btn/AS/On/Rect[72 678 83 689]>>"
        "<</Subtype/Widget/FT/Tx/V(sepsis)/Rect[160 656 300 672]>>"
    )
    page = at(90, 700, "Stroke") + at(90, 680, "Asthma") + at(72, 660, "Cause of death:")
    page += at(72, 640, "Gout") + at(135, 640, "Yes") + at(195, 640, "No")
    page += "120 639 10 10 re 180 639 10 10 re S 181 644 m 184 640 l 189 648 l S "
    page += at(72, 620, "Event") + at(200, 620, "Yes") + at(250, 620, "No")
    page += at(72, 600, "Bleeding") + at(253, 600, "X") + at(72, 580, "Angina") + at(205, 580, "X")
    assert lines(read("a.pdf", pdf(page, fields=fields))) == [
        "Stroke? Not ticked.",
        "Asthma: Yes",
        "Cause of death: sepsis",
        "Gout: No",
        "Event:",
        "Bleeding: No",
        "Angina: Yes",
    ]


def test_a_ruled_table_in_a_pdf_keeps_its_cells(read):
    grid = "".join(f"{x} {y} 100 20 re " for x in (70, 170) for y in (680, 660)) + "S "
    page = at(72, 686, "Stroke") + at(172, 686, "No") + at(72, 666, "Gout") + at(172, 666, "Yes")
    assert lines(read("a.pdf", pdf(grid + page))) == ["| Stroke | No |", "| Gout | Yes |"]


def test_a_docx_is_read_as_it_stands(read):
    changed = f"<w:del><w:r><w:delText>bad </w:delText></w:r></w:del><w:ins>{run('no ')}</w:ins>"
    box = '<w:r><w:sym w:font="Wingdings" w:char="{}"/></w:r>'
    rows = [["Event", "Yes", "No"], ["Stroke", "", "X"]]
    table = "".join(
        "<w:tr>" + "".join(f"<w:tc><w:p>{run(cell)}</w:p></w:tc>" for cell in row) + "</w:tr>"
        for row in rows
    )
    body = f"<w:p>{run('He has ')}{changed}{run('angina.')}</w:p>"
    body += (
        f"<w:p>{run('Gout ')}{box.format('F0FE')}{run('Yes')}{box.format('F0A8')}{run('No')}</w:p>"
    )
    header = f"<w:hdr {W}><w:p>{run('Allergy: nuts')}</w:p></w:hdr>"
    record = read(
        "a.docx", docx(f"{body}<w:tbl>{table}</w:tbl>", header1=header, **{"charts/chart1": ""})
    )
    assert lines(record) == [
        "Allergy: nuts",
        "He has no angina.",
        "Gout: Yes",
        "Event:",
        "Stroke: No",
    ]
    assert record.unread == ("a.docx: embedded files and charts (1)",)


def test_a_cda_gives_its_patient_its_date_and_its_narrative(read):
    patient = '<administrativeGenderCode code="F"/><birthTime value="19600302"/>'
    table = "<table><tr><th>Test</th><th>Result</th></tr><tr><td>Hb</td><td>9</td></tr></table>"
    body = section(
        '<title>Course</title><text>No <content revised="delete">new </content>pain.</text>'
    )
    body += section(
        '<code code="10157-6"/><title>FH</title><text><list><item>MI</item></list></text>'
    )
    body += section(f"<title>Results</title><text>{table}</text>") + section("<entry/>")
    record = read("a.xml", cda(body, patient), as_of=date(2026, 6, 1))
    assert lines(record)[:5] == [
        "The patient is a 66-year-old woman.",
        "Course:",
        "No pain.",
        "Family history:",
        "- MI",
    ]
    assert lines(record)[-1] == "| Hb | 9 |"
    assert record.documents[1].date == date(2024, 5, 3)
    assert record.unread == ("a.xml: a section that has coded entries and no narrative",)


def test_a_pdf_inside_a_cda_or_a_fhir_resource_is_read(read):
    data = base64.b64encode(pdf(at(72, 700, "He has gout."), SCAN)).decode()
    inner = f'<text mediaType="application/pdf" representation="B64">{data}</text>'
    held = {"resourceType": "DocumentReference", "subject": {"reference": "Patient/a"}}
    held["content"] = [{"attachment": {"contentType": "application/pdf", "data": data}}]
    for record in (
        read("a.xml", cda(f"<component><nonXMLBody>{inner}</nonXMLBody></component>")),
        read("a.json", json.dumps(held)),
    ):
        assert lines(record) == ["He has gout."]
        assert "page 2" in record.unread[0]


def test_two_peoples_documents_are_not_one_patient(tmp_path):
    for year in (1950, 1960):
        text = cda(section("<text>Well.</text>"), f'<birthTime value="{year}0101"/>')
        (tmp_path / f"{year}.xml").write_text(text)
    with pytest.raises(RecordError, match="holds several"):
        read_records(tmp_path, folder_is_one_record=True)


ENTITIES = '<!DOCTYPE a [<!ENTITY a "CANARY"><!ENTITY b "&a;&a;&a;&a;">]>'


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.pdf", lambda: "CANARY", "is not a PDF"),
        ("a.pdf", locked, "needs a password"),
        ("a.pdf", lambda: pdf(""), "is empty"),
        ("a.pdf", lambda: pdf(*[""] * 2001), "the limit is 2,000"),
        ("a.pdf", lambda: pdf(" " * (80 << 20)), "unpacks to more"),
        ("a.docx", lambda: "CANARY", "not a Word document"),
        ("a.docx", lambda: docx(" " * (33 << 20)), "unpacks to more"),
        ("a.docx", lambda: docx(f"<w:p>{run('&b;')}</w:p>", ENTITIES), "DOCTYPE"),
        ("a.xml", lambda: cda(section("<text>&b;</text>"), top=ENTITIES), "DOCTYPE"),
        ("a.xml", lambda: "<CANARY>\n</a>", "not valid XML, at line 2"),
        ("a.xml", lambda: "<CANARY/>", "not a C-CDA"),
        ("a.xml", lambda: '<Bundle xmlns="http://hl7.org/fhir"/>', "FHIR as JSON"),
        ("a.xml", lambda: cda("<recordTarget/>"), "several patients"),
    ],
)
def test_a_bad_note_names_its_cause_and_quotes_nothing(read, capfd, name, make, message):
    with pytest.raises(RecordError, match=f"{name} .*{message}") as caught:
        read(name, make())
    assert "CANARY" not in str(caught.value) + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "form",
    [
        "Stroke: [ ] Yes [x] No\nAsthma: [X] Yes [ ] No",
        "Stroke Yes ☐ No ☒\nAsthma Yes ☑ No ☐",
        "☐ Yes ☒ No Stroke\n☒ Yes ☐ No Asthma",
        "Stroke □ Y ■ N □ Unknown    Asthma ■ Y □ N □ Unknown",
        "Stroke\n[ ] Yes\n[x] No\nAsthma\n[x] Yes\n[ ] No",
        "| Stroke | ☐ Yes | ☒ No |\n| Asthma | ☒ Yes | ☐ No |",
        "| | Yes | No |\n|---|---|---|\n| Stroke | | X |\n| Asthma | x | |",
        "| | Present | Absent | | Present | Absent |\n| Stroke | | ✓ | Asthma | ✓ | |",
        "Yes\tNo\t\n☐\t☒\tStroke\n☒\t☐\tAsthma",
        "          Yes   No\nStroke          X\nAsthma     X",
        "Yes No\n[ ] [x] Stroke\n[x] [ ] Asthma",
        "| | |\n| Stroke | ✗ |\n| Asthma | ✓ |",
        "| Stroke | N |\n| Asthma | Y |",
    ],
)
def test_a_form_is_the_same_however_it_is_drawn(read, form):
    assert lines(read("a.txt", form)) == ["Stroke: No", "Asthma: Yes"]


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("- [ ] Stroke\n- [x] Gout", "Stroke? Not ticked.\nGout: Yes"),
        ("Stroke ☐ Gout ☒", "Stroke? Not ticked.\nGout: Yes"),
        ("Smoking: ☐ Never ☒ Former ☐ Current", "Smoking: Former"),
        ("Smoking: Never ☐ Former ☒ Current ☐", "Smoking: Former"),
        ("Stroke? ☐ Yes ☐ No", "Stroke? Not answered."),
        ("Stroke ☒ Yes ☒ No", "Stroke? Not clear."),
        ("Stroke ☐ Yes ☐ No ☒ Unknown", "Stroke? Not known."),
        ("| Gout | Yes |\n| Stroke | |", "Gout: Yes\nStroke? Not answered."),
        ("| | Patient | Mother |\n| Stroke | | X |", "Family history: Mother had Stroke"),
    ],
)
def test_an_item_that_is_only_printed_is_not_affirmed(read, form, said):
    assert "\n".join(lines(read("a.txt", form))) == said
    result = Adjudicator().adjudicate(read("b.txt", f"{form}\n\nHe died of pneumonia today."))
    assert result.cause == "non_cardiovascular"


@pytest.mark.parametrize(
    "text",
    [
        "Dr. [X] saw him. Plan: see [the letter](x).\n\nYes or no, he asked.\nHe said no.\n",
        "| Test | Value | Flag |\n| Na | 140 | N |\n| K | 4 | |\n",
        "| Event | Day 1 | Day 2 |\n| Fever | Yes | No |\n| Pain | No | No |",
    ],
)
def test_text_that_is_no_form_is_left_as_it_is(read, text):
    assert read("a.txt", text).documents[0].text == text


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*"|\t\n\n☐☒X✓:", "Yes", "No", "N", "Gout", " ", "    ", "[ ]"])))
def test_prose_beside_any_form_is_kept(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "form.txt"
    path.write_text(f"He is well.\n\n{''.join(parts)}\n\nHe walks.", "utf-8")
    text = read_records(path)[0].documents[0].text
    assert text.startswith("He is well")
    assert text.endswith("He walks.")


@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("discharge.pdf", "PROCEDURE PERFORMED: Hemiarthroplasty, right hip."),
        ("ccda-discharge.xml", "| Penicillin | Nausea | Moderate to severe | Active |"),
        ("fhir-death-record.json", "The patient died on 2019-02-19."),
    ],
)
def test_real_files_are_read(name, said):
    [record] = read_records(Path(os.environ["CLINGATE_DATA"], "evaluation-only/file-formats", name))
    assert said in lines(record)
