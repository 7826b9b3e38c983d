"""The worksheet and the report in Chromium. What they share is tested on one of them."""

import csv
import io
import json
import random
import re
import shlex
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from clingate import Gate
from clingate.testing import FakeGate, fail
from clingate_agents import LLM, Adjudicator, Document, Record, Worksheet, parse_trial
from clingate_agents.adjudication import to_html
from clingate_agents.prescreen import LABELS, Assessment, Evidence, Finding
from clingate_agents.review import read_review, write_page
from mock_llm import MockLLM

pytestmark = pytest.mark.slow

DAY = date(2026, 4, 1)
CRITERIA = "A trial\nInclusion:\n- Adult\n- Type 2 diabetes\nExclusion:\n- Stroke\n- Pregnancy"
TRIAL = parse_trial(CRITERIA)
NOTE = "A 60-year-old with diabetes. No stroke."
COHORT = {
    "fit": ("met", "met", "not_met", "not_met"),
    "gap": ("met", "insufficient", "not_met", "not_met"),
    "out": ("met", "met", "met", "not_met"),
}
DEATHS = {
    "heart": "He had a myocardial infarction on 2024-03-01. He died on 2024-03-02.",
    "lung": "She was admitted with pneumonia. She died of pneumonia.",
}
OUR_WORDS = re.compile(
    r"\b(nodes?|gate\w*|\w*certified|escalat\w+|LLM|veto\w*|[a-z]+_[a-z_]+)\b|(?<!\S)--\w|`", re.I
)


def assessed(name, labels, text=NOTE, trial=TRIAL, **fields):
    """The first criterion cites the whole note, and the last rests on silence."""
    findings = [
        Finding(criterion=criterion, label=label, decided_by="review", reason="UNCERTIFIED")
        for criterion, label in zip(trial.criteria, labels, strict=True)
    ]
    findings[0] = replace(findings[0], evidence=(Evidence(0, 0, len(text), text),))
    findings[-1] = replace(findings[-1], not_mentioned=True)
    record = Record(name, (Document("note", text),), **fields)
    return Assessment(record=record, findings=tuple(findings))


@pytest.fixture
def worksheet(tmp_path):
    def worksheet(*patients, name="w.html", trial=TRIAL, day=DAY):
        patients = patients or [assessed(*each, trial=trial) for each in COHORT.items()]
        Worksheet(trial, patients, as_of=day).save(tmp_path / name)
        return tmp_path / name

    return worksheet


@pytest.fixture
def report(tmp_path):
    def report(texts=DEATHS, name="r.html", adjudicator=None):
        records = [Record(key, (Document("note", text),)) for key, text in texts.items()]
        write_page(tmp_path / name, to_html((adjudicator or Adjudicator()).adjudicate_all(records)))
        return tmp_path / name

    return report


def test_a_correction_is_signed_ranks_again_and_survives_a_reload(person, worksheet):
    me = person(timezone_id="Pacific/Kiritimati").visit(worksheet())
    assert list(me.rows()) == ["fit", "gap", "out"]
    me.open("out").answer("Not met", "It was her mother.", on="E1")
    me.open("fit").answer("Not met", on="I2")
    # Until the list is seen again, Next is the patient who was next in it.
    me.tab.get_by_role("link", name="Next").click()
    expect(me.sheet).to_contain_text("Patient out")
    rows = me.visit().rows()
    assert list(rows) == ["out", "gap", "fit"]
    assert "Likely" in rows["out"]
    assert "Unlikely" in rows["fit"]
    today = datetime.now(ZoneInfo("Pacific/Kiritimati")).date()
    expect(me.open("out").sheet).to_contain_text(f"First corrected to Not met on {today}")
    expect(me.sheet).to_contain_text("It was her mother.")
    me.press("Take back")
    assert "Doubtful" in me.visit().rows()["out"]


def test_nothing_is_recorded_without_a_name_and_a_draft_is_not_dropped(person, report):
    me = person("").visit(report()).open("heart").answer("Stroke", "Imaging.")
    expect(me.tab.get_by_label("Your name")).to_be_focused()
    expect(me.sheet).to_contain_text("Not recorded yet")
    assert "To review" in me.rows()["heart"]
    expect(me.tab.locator("#kept")).to_contain_text("Patient heart has an answer or a note")
    me.visit()
    assert me.asked == ["beforeunload"]


def test_reviews_merge_in_any_order_and_a_disagreement_waits_for_a_person(person, report):
    page = report()
    first, second = person("First").visit(page), person("Second").visit(page)
    first.open("heart").answer(note="Troponin rose.").open("lung").answer()
    second.open("heart").answer("Stroke", "See the scan.").open("lung").answer()
    files = first.save(), second.save()
    assert "Reviewers disagree on 1 answer." in first.load(files[1])
    second.load(*files, files[0])
    assert first.saved_entries() == second.saved_entries()
    rows = first.rows()
    assert "In dispute" in rows["heart"]
    assert re.search(r"Confirmed.*First.*Second", rows["lung"])

    first.open("heart").answer("Stroke", "Agreed.")
    second.load(first.save(), files[0])
    assert "Corrected" in second.rows()["heart"]
    for note in ("Troponin rose.", "See the scan.", "Agreed."):
        expect(second.open("heart").sheet).to_contain_text(note)


def test_taking_back_an_answer_restores_the_one_that_it_overruled(person, report):
    first = person("First").visit(page := report()).open("heart").answer()
    second = person("Second", beside=first).visit(page).open("heart").answer("Stroke")
    # Each tab has written without seeing all of the other's work.
    first.open("lung").answer()
    assert len(first.saved_entries()) == 3
    assert "Corrected" in first.rows()["heart"]
    second.press("Take back")
    assert "Confirmed" in second.rows()["heart"]


def test_the_browser_keeps_nothing_readable_and_can_forget(person, report):
    page = report({"CANARY-1": "CANARY died of pneumonia."})
    me = person("CANARY").visit(page).answer(note="CANARY")
    other = person(beside=me).visit(report({"CANARY-1": "He died of a stroke."}, "other.html"))
    assert "CANARY" not in other.sheet.inner_text().replace("CANARY-1", "")
    kept = other.tab.evaluate("""async () => {
      const done = (request) => new Promise((ok) => (request.onsuccess = () => ok(request.result)));
      const [{ name }] = await indexedDB.databases();
      const database = await done(indexedDB.open(name));
      const [store] = database.objectStoreNames;
      const rows = await done(database.transaction(store).objectStore(store).getAll());
      const text = (value) => (value.byteLength ? new TextDecoder().decode(value) : value);
      return [...rows.flatMap(Object.values), ...Object.values(localStorage)].map(text).join();
    }""")
    assert len(kept) > 300
    assert "CANARY" not in kept + me.tab.title() + me.tab.url
    me.press("Remove the review from this browser")
    expect(me.tab.locator("#kept")).to_have_text("Nothing is reviewed yet.")
    assert "You will lose 1 change" in me.asked[0]
    expect(me.visit().sheet).to_contain_text("To review")


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(person, report):
    me = person()
    me.tab.add_init_script("delete window.indexedDB")
    me.visit(report()).open("lung").answer()
    expect(me.tab.locator("#kept")).to_contain_text("cannot keep your review")
    assert len(me.saved_entries()) == 1


def test_a_rerun_keeps_what_still_holds_and_counts_nothing_else(person, worksheet):
    me = person().visit(worksheet())
    me.open("out").answer("Not met", on="E1").open("gap").answer("Met", on="I2")
    me.answer(note="About adults.", on="I1")
    # The criteria are renumbered, one is reworded, one finding has changed, and so has one record.
    trial = parse_trial(CRITERIA.replace("- Adult\n- Type 2 diabetes", "- Type 2 diabetes\n- Old"))
    changed = assessed("out", COHORT["out"], f"{NOTE} A stroke last week.", trial)
    same = assessed("gap", ("not_met", "met", "not_met", "not_met"), trial=trial)
    worksheet(changed, same, trial=trial)
    rows = me.visit().rows()
    assert re.search(r"Likely.*1 of 4", rows["gap"])
    assert re.search(r"Doubtful.*0 of 4.*Check again", rows["out"])
    expect(me.open("gap").sheet).to_contain_text("About adults.")
    me.open("out").press("Confirm the 3 findings")
    expect(me.sheet).to_contain_text("The record was different then.")
    me.press("they still hold")
    assert re.search(r"Likely.*4 of 4", me.rows()["out"])
    worksheet(changed, same, trial=trial, day=date(2026, 10, 1))
    assert all("0 of 4" in row for row in me.visit().rows().values())


def test_a_wrong_or_damaged_file_changes_nothing(person, worksheet, report, tmp_path):
    me = person().visit(worksheet()).open("out").answer("Not met", on="E1")
    text = (good := me.save()).read_text()
    bad = tmp_path / "bad.json"
    for content, said in {
        text[:-9].encode(): "damaged",
        text.encode("utf-16"): "damaged",
        b"null": "not a review",
        text.replace('"not_met"', '"met"').encode(): "edited",
        text.replace('"replaces": []', '"replaces": 1').encode(): "edited",
    }.items():
        bad.write_bytes(content)
        assert said in me.load(bad)
    bad.write_text(text, "utf-8-sig", newline="\r\n")
    assert "added 0 changes" in me.load(bad)

    you = person("Second")
    you.agrees = False
    assert "review of trial eligibility" in you.visit(report()).load(good)
    assert "other patients" in you.visit(worksheet(assessed("x", COHORT["out"]))).load(good)
    namesake = assessed("out", COHORT["out"], "Another person.")
    assert "Nothing has changed" in you.visit(worksheet(namesake)).load(good)
    other_trial = parse_trial(CRITERIA.replace("A trial", "Another"))
    assert "Nothing has changed" in you.visit(worksheet(trial=other_trial)).load(good)
    assert "may be about other people" in you.asked[0]
    assert "“A trial”" in you.asked[1]
    expect(you.tab.locator("#kept")).to_have_text("Nothing is reviewed yet.")


def test_the_list_names_what_is_lacking_and_sorts_and_filters(person, worksheet):
    me = person().visit(worksheet())
    rows, tab = me.rows(), me.tab
    assert "Missing I2 Type 2 diabetes" in rows["gap"]
    assert "Against E1 Stroke" in rows["out"]
    assert "Not mentioned E2 Pregnancy" in rows["fit"]
    me.press("Eligibility")
    me.press("Eligibility")
    assert list(me.rows()) == ["out", "gap", "fit"]
    me.press("1 possible")
    assert list(me.rows()) == ["gap"]
    me.press("Show all")
    tab.locator("[name=criterion]").select_option(label="I2 Type 2 diabetes")
    me.press("Criterion I2")
    assert list(me.rows()) == ["fit", "out", "gap"]
    tab.locator("[name=effect]").select_option(label="Passes")
    assert list(me.rows()) == ["fit", "out"]
    expect(tab.locator("#shown")).to_have_text("2 of 3 patients: I2 Type 2 diabetes · Passes")
    expect(me.open("fit").sheet.locator("tr[id]").last).to_contain_text("Not met not mentioned")
    assert "Not mentioned" in me.answer(on="E2").rows()["fit"]
    assert "Not mentioned" not in me.open("fit").answer(note="Asked.", on="E2").rows()["fit"]


@pytest.mark.parametrize("width", [1300, 500])
def test_a_citation_keeps_the_name_and_the_way_back_by_keyboard(person, report, width):
    filler = "The ward was quiet.\n" * 150
    me = person(viewport={"width": width, "height": 600})
    tab = me.visit(report(DEATHS | {"lung": f"{filler}She died of pneumonia.\n{filler}"})).tab
    tab.get_by_role("link", name="lung").press("Enter")
    for _ in range(3):  # All patients, Previous, and the rationale's citation
        tab.keyboard.press("Tab")
    citation = me.sheet.locator("a.ref").first
    for keys in (["Escape"], ["Tab", "Enter"], []):
        expect(citation).to_be_focused()
        tab.keyboard.press("Enter")
        expect(tab.locator(":focus")).to_have_text("pneumonia")
        expect(tab.locator(":focus")).to_be_in_viewport()
        expect(tab.get_by_role("heading", name="Patient lung")).to_be_in_viewport()
        for key in keys:
            tab.keyboard.press(key)
    tab.go_back()
    expect(citation).to_be_in_viewport()
    tab.go_back()
    expect(tab.get_by_role("link", name="lung")).to_be_focused()


def test_a_long_sentence_keeps_the_words_that_are_cited(person, worksheet, report):
    sentence = (
        f"She {'had a long and quiet stay and ' * 28}then had no stroke but died of pneumonia."
    )
    me = person().visit(report({"a": sentence}))
    expect(me.sheet.locator(".sentence").last).to_contain_text("no stroke but died of pneumonia")
    patient = assessed("a", COHORT["fit"], sentence)
    inside = replace(patient.findings[1], evidence=(Evidence(0, 4, 7, "had"),))
    me.visit(
        worksheet(replace(patient, findings=(patient.findings[0], inside, *patient.findings[2:])))
    )
    me.sheet.get_by_role("link", name=sentence).click()
    assert "".join(me.sheet.locator(".cited").all_text_contents()) == sentence


def test_printing_loses_nothing_and_each_sheet_names_its_patient(person, worksheet, report):
    def lines(name):
        return [f"Entry {n} about {name}." for n in range(140)]

    texts = {name: "\n".join(lines(name)) + " He died of pneumonia." for name in ("ab", "cd")}
    patients = [assessed(name, COHORT["gap"], text) for name, text in texts.items()]
    for page, question in ((worksheet(*patients), "I2"), (report(texts), "the cause of death")):
        me = person().visit(page).open("cd").answer(note="Telephoned the clinic.", on=question)
        me.visit().to_list()
        sheets = me.visit().printed()
        for name in texts:
            own = [sheet for sheet in sheets if f"about {name}." in sheet]
            assert len(own) > 2
            assert all(re.findall(r"Patient (ab|cd)", sheet) == [name] for sheet in own)
            assert all(line in " ".join(own) for line in lines(name))
        assert re.search(r"First confirmed .{5,70}Telephoned the clinic", " ".join(sheets))
        assert all("Patient ab" in sheet for sheet in me.open("ab").printed())
    assert all('q"\\ 1' in sheet for sheet in me.visit(report({'q"\\ 1': texts["ab"]})).printed())


def test_no_word_of_ours_faces_a_clinician(person, worksheet, report):
    reasons = ("UNCERTIFIED", "RULES_OUT", "GATE_UNAVAILABLE", "TOO_LARGE", "OUT_OF_DOMAIN")
    patients = []
    for decider in ("gate", "llm", "review", "failed"):
        for reason in reasons:
            each = assessed(f"p{len(patients)}", COHORT["out"], unread=("a scanned page",))
            error = "The LLM's reply was cut. Raise --llm-max-tokens." * (decider == "failed")
            fields = {"decided_by": decider, "reason": reason, "error": error, "invented": 1}
            findings = tuple(replace(finding, **fields) for finding in each.findings)
            patients.append(replace(each, findings=findings))
    texts = DEATHS | {"vague": "MI on 03/04/2024. He died on 05/04/2024.", "empty": ""}
    with (
        FakeGate(fail()) as fake,
        Gate(fake.address) as gate,
        MockLLM("No.") as server,
        LLM(server.openai_url, "m", retries=0) as llm,
    ):
        failed = report(texts, "failed.html", Adjudicator(gate, llm))
    me = person()
    for page in (worksheet(*patients), report(texts), failed):
        words = " ".join(me.visit(page).printed())
        assert "Patient" in words
        assert [match[0] for match in OUR_WORDS.finditer(words)] == []


def test_text_stays_text(person, worksheet, report):
    text = "</script><!-- <img src=x> {{ 7 * 7 }} &amp; \u2028 __proto__"
    trial = parse_trial(CRITERIA.replace("A trial", "<i>x").replace("Stroke", "<img src=x> stroke"))
    patients = [assessed(name, COHORT["out"], text, trial) for name in (text, "__proto__")]
    pages = {
        "E1": worksheet(*patients, trial=trial),
        "the cause of death": report({text: f"{text} He died of a stroke.", "__proto__": text}),
    }
    for question, page in pages.items():
        review = person(text).visit(page).open("__proto__").answer(note=text, on=question).save()
        you = person("Second").visit(page)
        you.load(review)
        assert you.open("__proto__").sheet.locator("q").text_content() == text
        assert text in you.sheet.locator("aside").text_content()
        assert you.tab.locator("img").count() == 0


def test_the_page_and_the_library_rank_a_review_alike(person, worksheet):
    rng = random.Random(1)
    labels = [*LABELS, "met", "not_met", None]
    kinds = [{}, {}, {"unread": ("x",)}, {"deceased": True}, {"incomplete": True}]
    patients = [
        assessed(f"p{n}", rng.choices(labels, k=4), **rng.choice(kinds)) for n in range(500)
    ]
    me = person().visit(page := worksheet(*patients))
    sheet = Worksheet(TRIAL, patients, as_of=DAY)
    before = list(me.rows())
    assert before == [patient.record.id for patient in sheet.patients]
    entry = me.open("p0").answer("Met", on="I1").saved_entries()[0]
    questions = ("Inclusion: Adult", "Inclusion: Type 2 diabetes", "Exclusion: Stroke")
    entries, earlier = [], {}
    for n in range(1500):
        about = {"patient": f"p{rng.randrange(500)}", "question": rng.choice(questions)}
        ids = earlier.setdefault(str(about), [])
        did = {"label": rng.choice([*LABELS, None]), "replaces": ids[: rng.randrange(2)]}
        entries.append(entry | about | did | {"id": f"{n}"})
        ids.append(f"{n}")
    theirs = {"clingate_review": 1, "command": "prescreen", "entries": entries}
    (path := page.with_name("theirs.json")).write_text(json.dumps(theirs))
    assert "disagree" in me.load(path)
    sheet = sheet.reviewed(
        read_review(me.save(), "prescreen", LABELS, (p.record for p in patients))
    )
    rows = me.rows()
    assert before != list(rows) == [patient.record.id for patient in sheet.patients]
    assert all(each.status.capitalize() in rows[each.record.id] for each in sheet.patients)


def test_a_worksheets_review_reaches_the_outputs_and_fit(person, cli, jsonl, address, tmp_path):
    ages = {f"p{age}": age for age in range(30, 52)}
    notes = jsonl(*({"id": k, "text": f"A {age}-year-old man."} for k, age in ages.items()))
    (trial := tmp_path / "trial.txt").write_text("Inclusion:\n- Age over 18\nExclusion:\n- Gout")
    command = ["prescreen", notes, "--trial", trial, "--address", address, "--as-of", DAY]
    assert cli(*command, "--html", tmp_path / "w.html").exit_code == 0
    me = person().visit(tmp_path / "w.html")
    me.confirm_each(len(ages), "I1")
    command += ["--review", me.open("p40").answer("Met", "=Tophi", on="E1").save()]

    run = cli(*command, "--csv", tmp_path / "w.csv", "--html", tmp_path / "next.html")
    assert "Reviewed answers: 23 used." in run.stdout
    rows = csv.DictReader(io.StringIO((tmp_path / "w.csv").read_text("utf-8-sig")))
    (row,) = (row for row in rows if row["review_note"])
    got = [row[name] for name in ("patient", "status", "label", "reviewer", "review_note")]
    assert got == ["p40", "unlikely", "met", "First", "'=Tophi"]
    assert person("Second").visit(tmp_path / "next.html").rows() == me.rows()

    _, inclusion, _ = cli(*command, "--export", tmp_path / "out").stdout.splitlines()
    run = cli(*shlex.split(inclusion)[1:])
    assert run.exit_code == 0, run.output
    assert "22 labelled rows" in run.stdout
    assert "reviewers who saw the proposed answers" in inclusion


def test_a_reports_review_reaches_the_outputs_and_fit(person, cli, jsonl, tmp_path):
    causes = ["a stroke", "pneumonia"] * 12
    texts = (f"A {60 + n}-year-old man died of {cause}." for n, cause in enumerate(causes))
    command = ["adjudicate", jsonl(*({"id": f"p{n}", "text": t} for n, t in enumerate(texts)))]
    cli(*command, "--html", tmp_path / "r.html")
    me = person().visit(tmp_path / "r.html")
    me.confirm_each(23, "the cause of death")
    command += ["--review", me.open("p1").answer("Stroke").save()]

    results = [json.loads(line) for line in cli(*command, "--json").stdout.splitlines()]
    assert (results[1]["cause"], results[1]["review"]["label"]) == ("non_cardiovascular", "stroke")
    assert results[23]["review"] is None
    printed = cli(*command, "--export", tmp_path / "out").stdout.splitlines()
    rows = map(json.loads, (tmp_path / "out/stroke.jsonl").read_text().splitlines())
    assert [row["label"] for row in rows] == ["yes"] * 3 + ["no", "yes"] * 10
    (stroke,) = (line for line in printed if "adjudicate_stroke" in line)
    run = cli(*shlex.split(stroke)[1:])
    assert run.exit_code == 0, run.output
    assert "23 labelled rows" in run.stdout
