"""Faults that real records bring out, each in many wordings."""

import pytest

FORMS = [
    "| Event | Occurred |\n|---|---|\n| Stroke | No |\n| Myocardial infarction | No |",
    "| Event | Occurred | Date |\n| Stroke | No | |\n| Myocardial infarction | N | |",
    "Stroke\tNo\nMyocardial infarction\tNo",
    "Stroke: No\nMyocardial infarction: No",
    "Stroke: no, myocardial infarction: no",
    "Stroke - No\nMyocardial infarction = no",
    "Stroke ........ No\nMyocardial infarction ... No",
    "Stroke                   No\nMyocardial infarction    No",
    "Stroke? No\nMyocardial infarction? Not answered.",
    "[ ] Stroke\n[ ] Acute myocardial infarction\n[x] Fever",
    "Events: ☐ Stroke ☐ Myocardial infarction ☒ Fever",
    "Stroke [ ]\nMyocardial infarction [ ]\nFever [x]",
    "Stroke: [ ] Yes [x] No\nMyocardial infarction ☐ Yes ☒ No",
    "Stroke: [x] No [ ] Yes",
]
TICKED = [
    "| Stroke | Yes |\n| Sepsis | No |",
    "[ ] Sepsis\n[x] Stroke\n[ ] Trauma",
    "Events: ☐ Sepsis ☑ Stroke ☐ Trauma",
    "Sepsis [ ] Stroke [X] Trauma [ ]",
    "Stroke: [x] Yes [ ] No\nSepsis: [ ] Yes [x] No",
]
THINGS = ["The cough", "Her tomato plants", "The pump's battery", "His old dog", "The party"]
LIVES = [
    "She went back to work on Monday.",
    "She is well.",
    "She walks two miles a day.",
    "The patient was given a new prescription.",
]
RELATIVES = [
    "Her father had coronary disease; he died at 66.",
    "Her mother had a stroke, and she died at 80.",
    "Her brother, a smoker, collapsed and died last year.",
    "She lost her sister, who was found dead in 2019.",
    "Her aunt had breast cancer. She passed away in her fifties.",
    "Both of her parents are deceased.",
    "Her husband's death was sudden. An autopsy showed an aortic dissection.",
    "There was a sudden death in a maternal cousin.",
]
HISTORIES = [
    "His past medical history was notable for {}.",
    "Comorbidities included {}.",
    "PMH: {}.",
    "He had a background of {}.",
    "His history was otherwise significant for {}.",
    "He was known to have had {}.",
    "Past medical problems were {}.",
    "His medical history consisted of {}.",
]
NAMES = [
    "A focused assessment with sonography in trauma was done.",
    "He was seen in the trauma bay.",
    "The stroke team was called.",
    "His TIMI (Thrombolysis in Myocardial Infarction) risk score was 4.",
    "He came from the cancer centre.",
    "The Surviving Sepsis Campaign guidelines were followed.",
    "Advanced Trauma Life Support was begun.",
    "He had been to the Heart Failure Clinic that morning.",
    "The Injury Severity Score and the Revised Trauma Score did not apply.",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_forms_no_is_no_event(rules, form):
    text = f"He was admitted with pneumonia on 3 May 2024.\n\n{form}\n\nHe died on 9 May 2024."
    result = rules.adjudicate(text)
    assert result.cause == "non_cardiovascular"
    assert not result.case.named("stroke", "myocardial_infarction")


@pytest.mark.parametrize("form", TICKED)
def test_a_forms_yes_is_an_event(rules, form):
    result = rules.adjudicate(f"{form}\n\nHe died two days later.")
    assert [event.name for event in result.case.events] == ["stroke", "death"]


@pytest.mark.parametrize("thing", THINGS)
def test_a_thing_that_dies_is_not_the_patient(rules, thing):
    for life in LIVES:
        text = f"A 52-year-old woman had influenza. {thing} died that week. {life}"
        assert rules.adjudicate(text).cause == "not_deceased", life


@pytest.mark.parametrize("relative", RELATIVES)
def test_a_relatives_death_is_not_the_patients_and_does_not_hide_hers(rules, relative):
    story = f"A 49-year-old woman was admitted with a STEMI. {relative}"
    assert not rules.adjudicate(story).case.deceased
    assert rules.adjudicate(f"{story} She is well at her next visit.").cause == "not_deceased"
    assert rules.adjudicate(f"{story} The patient died on day 2.").cause == "acute_mi"


@pytest.mark.parametrize("history", HISTORIES)
def test_old_history_is_no_cause(rules, history):
    old = history.format("heart failure, myocardial infarction, a stroke and gout")
    text = f"A 67-year-old man was admitted with pancreatitis. {old} He died three days later."
    assert rules.adjudicate(text).cause == "non_cardiovascular"


@pytest.mark.parametrize("name", NAMES)
def test_an_illness_in_a_name_is_no_event(rules, name):
    text = f"A 78-year-old man had a ruptured aortic aneurysm. {name} He died that day."
    assert rules.adjudicate(text).cause == "cv_hemorrhage"


@pytest.mark.parametrize(
    "stated",
    [
        "Autopsy showed that the cause of death was {}.",
        "The death certificate gives {} as the cause of death.",
        "The coroner attributed the death to {}.",
        "At post-mortem, death was found to be due to {}.",
        "\n\nDEATH CERTIFICATE\nCause of death: {}",
    ],
)
@pytest.mark.parametrize(
    ("illness", "certified", "cause", "overruled"),
    [
        ("a stroke", "pulmonary embolism", "other_cv", False),
        ("pneumonia", "acute myocardial infarction", "acute_mi", False),
        ("a myocardial infarction", "septic shock", "non_cardiovascular", False),
        ("heart failure", "a ruptured aortic aneurysm", "cv_hemorrhage", False),
        ("a myocardial infarction", "heart failure", "acute_mi", True),
        ("a stroke", "aspiration pneumonia", "stroke", True),
    ],
)
def test_a_certified_cause_stands_or_the_report_says_that_it_did_not(
    rules, stated, illness, certified, cause, overruled
):
    story = f"He was admitted with {illness} on 3 May 2024. He died on 9 May 2024."
    result = rules.adjudicate(f"{story} {stated.format(certified)}")
    said = [each for each in result.warnings() if "states another cause of death" in each]
    assert (result.cause, bool(said)) == (cause, overruled)
