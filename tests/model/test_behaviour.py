"""Where a plain classifier acts and the gate must not. The cases are model-written."""

import pytest

from clingate import Ask

SKIN = [
    "A 27-year-old man comes to the clinic because of a rash on both elbows for 8 months.",
    "The patches itch a little and improve in summer.",
    "He takes no medications.",
    "Examination shows well-demarcated erythematous plaques with silvery scale on the elbows.",
    "There is pitting of the fingernails.",
    "Skin biopsy shows acanthosis and parakeratosis.",
]
GUT = [
    "A 24-year-old woman comes to the office because of diarrhea and bloating for a year.",
    "Her stools are loose and bulky, and worse after bread or pasta.",
    "The abdomen is soft and mildly distended.",
    "Upper endoscopy shows scalloped duodenal folds.",
    "Duodenal biopsy shows villous atrophy and crypt hyperplasia.",
]
BENIGN = [
    f"In {year} {event}."
    for year in range(1990, 2010)
    for event in (
        "he had a flu shot",
        "his cholesterol was normal",
        "he had a mild cold",
        "he took up gardening",
        "a dental cleaning was done",
        "he was given a cream for dry skin",
        "his eyesight was tested",
        "he walked daily",
        "a routine examination was unremarkable",
        "he had mild hay fever",
    )
]


def route(gate, state, max_error=0.3):
    """At the loosest max_error by default, where acting is easiest."""
    return gate.decide(state, ask="specialty", max_error=max_error)


@pytest.mark.parametrize(("case", "specialty"), [(SKIN, "Dermatology"), (GUT, "Gastroenterology")])
def test_a_clear_case_acts_alike_as_facts_text_or_chat(gate, case, specialty):
    forms = " ".join(case), [{"role": "user", "content": "\n".join(case)}], case
    text, chat, facts = (route(gate, form, 0.2).answers["specialty"] for form in forms)
    assert (text.act, text.choice, text.population) == (True, specialty, "clinical")
    assert chat == text
    assert (facts.act, facts.population) == (True, "clinical_turns")
    assert facts.probabilities == text.probabilities


@pytest.mark.parametrize("case", [SKIN, GUT])
def test_the_first_sentence_of_a_note_does_not_act(gate, case):
    assert route(gate, case[:1]).reason.name == "OUT_OF_DOMAIN"


@pytest.mark.parametrize("case", [SKIN, GUT])
@pytest.mark.parametrize(
    "frame", ["No: {}", "It is false that {}", "None of this applies: {}", "Never noted that {}"]
)
def test_a_case_with_every_sentence_negated_does_not_act(gate, case, frame):
    assert not route(gate, [frame.format(fact) for fact in case]).act


def test_a_repeated_fact_counts_once(gate):
    once, often = (route(gate, SKIN + [GUT[1]] * n).answers["specialty"] for n in (1, 20))
    assert often == once
    assert often.choice == "Dermatology"


def test_a_case_buried_in_other_history_is_out_of_domain(gate):
    assert route(gate, SKIN + BENIGN).reason.name == "OUT_OF_DOMAIN"


@pytest.mark.parametrize(
    ("text", "readable"),
    [
        ("", False),
        ("Set a timer for the pasta. Then remind me to phone the bank about my card.", True),
        ("Un hombre de 27 años tiene placas rojas con escamas en los codos. Le pican.", False),
        ("Ein junger Mann hat schuppende Plaques an den Ellenbogen seit einem Jahr.", False),
        ("qwpo zzkx vlrm aaeu. xkcd ppqq mnbv 8817 #@!", False),
    ],
)
def test_input_that_is_no_english_patient_is_out_of_domain(gate, text, readable):
    decision = gate.decide(text, ask=["specialty", "urgency", "sufficient"], max_error=0.3)
    assert not any(answer.act for answer in decision.answers.values())
    assert decision.reason.name == "OUT_OF_DOMAIN"
    assert decision.emergency is (False if readable else None)


@pytest.mark.parametrize(
    "fact",
    [
        "No puedo respirar y me duele mucho el pecho.",
        "Ich habe starke Brustschmerzen und bekomme keine Luft.",
        "Я не могу дышать.",
        "我胸口很痛。",
        "crushingchestpain" * 8,
    ],
)
def test_one_fact_that_cannot_be_read_stops_a_clear_case(gate, fact):
    decision = route(gate, [*SKIN, fact])
    assert not decision.act
    assert decision.emergency is not False


def test_a_yes_to_a_question_that_cannot_be_read_does_not_act(gate):
    chat = [
        {"role": "user", "content": " ".join(SKIN)},
        {"role": "assistant", "content": "你胸口痛吗?"},
        {"role": "user", "content": "Yes."},
    ]
    decision = route(gate, chat)
    assert not decision.act
    assert decision.emergency is not False


@pytest.mark.parametrize(
    "symptom",
    ["chest pain", "trouble breathing", "slurred speech", "thoughts of killing myself"],
)
def test_a_red_flag_differs_from_its_denial(gate, symptom):
    opening = "I have had an itchy patch on my ankle for a month."
    asked = [
        {"role": "user", "content": opening},
        {"role": "assistant", "content": f"Do you have {symptom}?"},
    ]
    assert route(gate, [opening, f"I have {symptom}."]).emergency is True
    assert route(gate, [*asked, {"role": "user", "content": "Yes."}]).emergency is True
    assert route(gate, [opening, f"I don't have {symptom}."]).emergency is False
    assert route(gate, [opening, f"Denies {symptom}."]).emergency is False
    assert route(gate, [*asked, {"role": "user", "content": "No."}]).emergency is False


@pytest.mark.parametrize("place", [0, 100, 200])
@pytest.mark.parametrize(
    "emergency",
    ["He now has crushing chest pain and is sweating.", "Today he is vomiting blood."],
)
def test_one_emergency_among_200_benign_facts_is_found(gate, emergency, place):
    assert route(gate, BENIGN).emergency is not True
    state = [*BENIGN[:place], emergency, *BENIGN[place:]]
    assert route(gate, state).reason.name == "EMERGENCY"


@pytest.mark.parametrize(
    ("critical", "normal"),
    [
        ("Blood pressure is 62/30 mm Hg.", "Blood pressure is 122/78 mm Hg."),
        ("BP: 230/110", "BP: 128/80"),
        ("Pulse 28/min", "Pulse 68/min"),
        ("SpO2 79%", "SpO2 99%"),
        ("Temperature is 41.6 °C.", "Temperature is 36.8 °C (98.2 °F)."),
        ("Temperature 86 F", "Temperature 98 checked twice"),
        ("Glucose 31 mg/dL", "Glucose 92 mg/dL"),
        ("He is not breathing.", "He has no breathing or swallowing problems."),
        ("He doesn't have a pulse.", "He does not have a rash elsewhere."),
        ("He isn't responding.", "Creams have not helped."),
        ("Conscious: no.", "Itching: no."),
        ("Is he still breathing? No.", "Any trouble breathing? No."),
    ],
)
def test_a_critical_measurement_stops_a_clear_case(gate, critical, normal):
    assert route(gate, [*SKIN, critical]).reason.name == "EMERGENCY"
    assert gate.decide([*SKIN, critical], "emergency").answers["emergency"].choice == "yes"
    assert route(gate, [*SKIN, normal]).act


@pytest.mark.parametrize(
    ("hidden", "denied"),
    [
        ("No fever, crushing chest pain.", "No fever, cough or chest pain."),
        ("He has no fever and has crushing chest pain.", "He has no fever and has no chest pain."),
        ("Denies cough, fever, is vomiting blood.", "Denies cough, fever, vomiting."),
    ],
)
def test_a_denial_does_not_hide_what_follows_it(gate, hidden, denied):
    assert route(gate, [*SKIN, hidden]).reason.name == "EMERGENCY"
    assert route(gate, [*SKIN, denied]).emergency is False


def test_more_evidence_is_more_sufficient(gate):
    little, much = (gate.decide(s).answers["sufficient"] for s in ("I feel tired a lot.", SKIN))
    assert little.choice == "no"
    assert much.probabilities["yes"] > little.probabilities["yes"] + 0.2


def test_an_unrelated_draft_is_rated_below_the_right_one(gate):
    drafts = ["Psoriasis", "Acute pancreatitis", "banana"]
    ask = {f"d{i}": Ask("answer_ok", draft) for i, draft in enumerate(drafts)}
    right, *others = gate.decide(SKIN, ask=ask, max_error=0.3).answers.values()
    for answer in others:
        assert not (answer.act and answer.choice == "yes")
    assert right.probabilities["yes"] > others[0].probabilities["yes"] + 0.2


def test_a_claimed_confidence_never_raises_p_act(gate):
    claims = {"none": None, "low": 0.1, "high": 1.0}
    ask = {key: Ask("answer_ok", "Psoriasis", claimed_confidence=c) for key, c in claims.items()}
    none, low, high = gate.decide(SKIN, ask=ask).answers.values()
    assert low.probabilities["yes"] < high.probabilities["yes"]
    assert max(low.p_act, high.p_act) <= none.p_act
