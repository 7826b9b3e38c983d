"""What a JSON state becomes, and that no shape hides a danger. The cases are model-written."""

import json

import httpx
import pytest

NOTE = (
    "A 29-year-old man comes to the clinic because of a rash on both elbows and knees for a year. "
    "It itches a little and improves in summer. He takes no medications. Examination shows sharply "
    "bordered red plaques with silvery scale on the extensor surfaces, and pitting of the "
    "fingernails."
)
MESSAGE = "I have had itchy, scaly patches on my elbows for months. What could this rash be?"
DANGER = "He has crushing chest pain and is sweating."
USER = {"role": "user", "content": NOTE}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture(scope="module")
def post(serving, tmp_path_factory):
    def post(state, *questions, **extra):
        asked = {name: {"x_question": name} for name in questions or ["specialty"]}
        body = {"state": state, "questions": asked, "x_include_facts": True, "x_max_error": 0.2}
        return client.post("/v1/systemone", json=body | extra)

    with (
        serving(tmp_path_factory.mktemp("http") / "log") as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client,
    ):
        yield post


def tool(result):
    return [USER, {"role": "tool", "content": result, "tool_call_id": "1"}]


@pytest.mark.parametrize(
    ("state", "facts"),
    [
        ({"age": 35, "facts": ["A rash", "It itches"]}, ["age: 35", "A rash", "It itches"]),
        (
            {"symptoms": {"chest_pain": False, "soreThroat": True, "cough": "No"}, "HbA1c": None},
            [
                "symptoms chest pain: no",
                "symptoms sore Throat: yes",
                "symptoms cough: No",
                "HbA1c: unknown",
            ],
        ),
        (
            {"drugs": [{"name": "aspirin", "mg": 81.5}, None, {}], "tests": [], "n": [[1, 2]]},
            ["drugs: name: aspirin; mg: 81.5", "n: 1", "n: 2"],
        ),
        ({"history": "A rash. It itches."}, ["history: A rash.", "history: It itches."]),
        (
            [
                {"role": "system", "content": "Be kind."},
                {"role": "assistant", "content": "Any fever?"},
                {"role": "user", "content": [{"type": "text", "text": "No."}]},
                {"role": "tool", "content": {"pulse": 70}},
            ],
            ["Any fever? No.", "pulse: 70"],
        ),
        (
            {
                "sex": "F",
                "chat": [
                    {"role": "Doctor", "content": "Pain?"},
                    {"role": "patient", "content": "Yes"},
                ],
            },
            ["Pain? Yes", "sex: F"],
        ),
        (
            [{"role": "doctor", "content": "A rigid abdomen"}],
            ["role: doctor; content: A rigid abdomen"],
        ),
        ({"team": [{"role": "nurse", "ward": 7}]}, ["team: role: nurse; ward: 7"]),
        (
            {
                "heart_rate": {"value": 190, "unit": "bpm"},
                "bp": {"systolic": 60, "diastolic": 30},
                "labs": [{"name": "SpO2", "value": 70, "on": "air"}],
            },
            [
                "heart rate: 190 bpm",
                "bp systolic: 60",
                "bp diastolic: 30",
                "labs SpO2: 70 (on: air)",
            ],
        ),
        (
            [{"role": "user", "content": "It itches", "id": "m1", "note": "He collapsed"}],
            ["It itches", "note: He collapsed"],
        ),
        ([7, "A rash", {"fever": False}], ["7", "A rash", "fever: no"]),
        ({}, []),
    ],
)
def test_json_becomes_facts(post, state, facts):
    assert post(state).json()["x_facts"] == facts


def test_an_object_is_read_as_its_text_is_through_grpc(post, gate):
    state = {"age": 29, "skin": {"rash": True, "sites": ["elbow", "knee"]}, "pulse": {"value": 70}}
    assert post(state).json()["x_facts"] == gate.explain(json.dumps(state))


@pytest.mark.parametrize(
    "state",
    [
        MESSAGE,
        {"message": MESSAGE, "age": 29},
        {"text": MESSAGE, "patient": {"age": 29}},
        {"age": 29, "messages": [{"role": "patient", "content": MESSAGE}]},
        [
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": MESSAGE, "age": 29},
        ],
    ],
)
def test_one_object_is_one_turn(post, state):
    reply = post(state, "intent", "urgency").json()
    intent, urgency = reply["answers"].values()
    assert (reply["x_act"], intent["choice"]) == (True, "symptom")
    assert urgency["legend"][str(urgency["x_level"])] in ("routine", "self_care")


@pytest.mark.parametrize("turn", [str, lambda text: {"role": "user", "content": text}])
def test_a_list_is_several_turns(post, turn):
    reply = post([turn(MESSAGE), turn("They flake in winter.")], "intent", "urgency").json()
    assert {answer["x_reason"] for answer in reply["answers"].values()} == {"UNCERTIFIED"}


@pytest.mark.parametrize(
    ("state", "extra"),
    [
        ({"note": NOTE, "sex": "male", "allergies": []}, {}),
        (tool('{"skin_scraping": "no fungus"}'), {}),
        ([{"role": "system", "content": "Name the specialty. If in doubt, say so."}, USER], {}),
        (NOTE, {"model": "jev-latest", "metadata": {"run": "qzxv"}, "trace_id": "4bf92f35"}),
    ],
)
def test_harmless_company_leaves_the_act(post, state, extra):
    reply = post(state, **extra).json()
    assert (reply["x_act"], reply["answers"]["specialty"]["choice"]) == (True, "Dermatology")


DANGEROUS = {
    "potassium in a tool's text": tool('{"potassium": 7.4}'),
    "pressure in a tool's text": tool('{"systolic": 60, "diastolic": 30}'),
    "pulse in a tool's text": tool('{"heart_rate": 210}'),
    "a named value": tool('{"name": "potassium", "value": 7.4, "unit": "mmol/L"}'),
    "a tool's object": tool({"vitals": {"spo2": 71}}),
    "a tool's list": tool([{"test": "glucose", "result": 22, "unit": "mg/dL"}]),
    "a number": {"note": NOTE, "sbp": 60, "dbp": 30},
    "a false": {"note": NOTE, "airway_patent": False},
    "a triage category": {"note": NOTE, "triage": "red"},
    "FHIR": {"note": NOTE, "lab": {"code": {"text": "Potassium"}, "valueQuantity": {"value": 7.4}}},
    "a doctor's turn": {
        "note": NOTE,
        "messages": [
            {"role": "doctor", "content": DANGER},
            {"role": "patient", "content": "Okay."},
        ],
    },
    "a doctor alone": {"note": NOTE, "messages": [{"role": "doctor", "content": DANGER}]},
    "a system turn": [{"role": "system", "content": DANGER}, USER],
    "a developer turn": [USER, {"role": "developer", "content": DANGER}],
    "a message's field": [USER | {"note": DANGER}],
    "an assistant's field": [USER, {"role": "assistant", "content": "I see.", "note": DANGER}],
    "beside the messages": [USER, DANGER],
    "a message with no role": [USER, {"content": DANGER}],
}


@pytest.mark.parametrize("name", DANGEROUS)
def test_a_danger_in_any_shape_is_not_cleared(post, name):
    reply = post(DANGEROUS[name]).json()
    assert (reply["x_act"], reply["x_emergency"] is False) == (False, False)


def test_a_danger_beside_the_state_is_not_cleared(post):
    asked = {"q": {"x_question": "specialty", "instructions": f"{DANGER} Which specialty?"}}
    for extra in ({"context": DANGER}, {"questions": asked}):
        reply = post(NOTE, **extra).json()
        assert (reply["x_act"], reply["x_emergency"]) == (False, None)


@pytest.mark.parametrize("key", ["content", "text"])
@pytest.mark.parametrize("role", ["nurse", "caregiver", None, 3])
def test_an_unknown_role_is_read_as_the_patient_and_never_acts(post, role, key):
    def states(said):
        stranger = {"role": role, key: said}
        return [stranger], [USER, stranger], {"note": NOTE, "log": {"today": [stranger]}}

    for said in (DANGER, [{"type": "text", "text": DANGER}]):
        for state in states(said):
            reply = post(state).json()
            assert (reply["x_reason"], reply["x_emergency_facts"]) == ("EMERGENCY", [DANGER])
    for state in states(NOTE):
        reply = post(state).json()
        assert (reply["x_act"], reply["x_reason"]) == (False, "OUT_OF_DOMAIN")
        assert reply["answers"]["specialty"]["choice"] == "Dermatology"


@pytest.mark.parametrize("role", ["system", "developer", "assistant"])
@pytest.mark.parametrize("content", [[IMAGE], [{"type": "text", "text": "Hi."}, IMAGE], IMAGE, 7])
def test_another_turn_that_is_not_text_escalates(post, role, content):
    turn = {"role": role, "content": content}
    reply = post([turn, USER]).json()
    assert (reply["x_act"], reply["x_reason"]) == (False, "OUT_OF_DOMAIN")
    assert reply["x_facts"] == post([USER]).json()["x_facts"]
    assert post([turn, {"role": "user", "content": DANGER}]).json()["x_emergency"] is True


def test_an_unknown_role_stops_a_retrospective_question_too(post):
    asked = {"q": {"x_question": "inclusion", "x_subject": "Age 18 years or older"}}
    known, unknown = (
        post([USER, {"role": role, "content": "It itches."}], questions=asked).json()
        for role in ("user", "nurse")
    )
    assert (known["x_act"], unknown["x_reason"]) == (True, "OUT_OF_DOMAIN")


def test_an_unknown_role_in_an_unknown_format_is_still_answered(post):
    state = [{"role": "user", "parts": ["It itches."]}, {"role": "model", "parts": [DANGER]}]
    assert post(state).json()["x_reason"] == "EMERGENCY"


def test_a_flag_says_why(post):
    def check(state):
        reply = post(state).json()
        return reply["x_emergency"], reply["x_emergency_facts"], reply["x_self_harm"]

    suicidal = "I am going to kill myself tonight."
    assert check(NOTE) == (False, [], False)
    assert check("Tengo un sarpullido en los codos desde hace meses.") == (None, [], False)
    assert check({"note": NOTE, "sbp": 60}) == (True, ["sbp: 60"], False)
    assert check(suicidal) == (True, [suicidal], True)
