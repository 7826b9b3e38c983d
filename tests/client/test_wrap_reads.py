"""Everything that the LLM would see is sent to the gate, or the call escalates."""

import collections
import dataclasses
import datetime
import io
import json
import random

import pytest

from clingate import Gate, InvalidRequestError, last_outcome
from clingate.testing import FakeGate, act

RASH = "I have an itchy rash."
SAID = {"role": "user", "content": RASH}
DANGER = "He has crushing chest pain."


@dataclasses.dataclass
class Vitals:
    spo2: int
    taken: datetime.date


class Chart:
    note = DANGER


def llm(text, *others, **named):
    return "llm"


@pytest.fixture
def fake():
    with FakeGate(act("Dermatology")) as fake:
        yield fake


@pytest.fixture
def gate(fake):
    with Gate(fake.address) as gate:
        yield gate


def sent(fake):
    return [(turn.role, turn.content) for turn in fake.requests[-1].state.messages]


@pytest.mark.parametrize(
    ("named", "text"),
    [
        ({"system": DANGER}, DANGER),
        ({"note": DANGER}, DANGER),
        ({"client": DANGER}, DANGER),
        ({"history": [DANGER]}, f'["{DANGER}"]'),
        ({"bp": "60/30"}, '{"bp": "60/30"}'),
        ({"potassium": 7.4}, '{"potassium": 7.4}'),
        ({"temperature": 41}, '{"temperature": 41}'),
        ({"labs": {"k": 7.4, "source": {"api_key": "s"}}}, '{"labs": {"k": 7.4, "source": {}}}'),
        (
            {"vitals": Vitals(70, datetime.date(2026, 1, 2))},
            '{"vitals": {"spo2": 70, "taken": "2026-01-02"}}',
        ),
    ],
)
def test_other_arguments_are_developer_turns(fake, gate, named, text):
    assert gate.wrap(llm, ask="specialty")(RASH, **named) == "Dermatology"
    assert (fake.requests[0].state.text, sent(fake)) == (RASH, [("developer", text)])
    gate.wrap(llm, ask="specialty", state=lambda text, **_: text)(RASH, **named)
    assert sent(fake) == []


def test_settings_and_credentials_are_not_sent(fake, gate):
    class Agent:
        @staticmethod
        def ask(text, **settings): ...

        reply = gate.wrap(lambda self, text: "llm", ask="specialty")

    settings = {"model": "large", "api_key": "s", "headers": {"X": "s"}, "patient_id": "p17"}
    settings |= {"temperature": 0.2, "max_tokens": 9, "options": {"temperature": 0}, "done": print}
    assert gate.wrap(Agent.ask, ask="specialty")(RASH, **settings) == "Dermatology"
    assert sent(fake) == []
    assert Agent().reply(RASH) == "Dermatology"


def test_the_evidence_is_known_by_its_name_or_its_place_and_never_guessed(fake, gate):
    gate.wrap(lambda system, said: "llm", ask="specialty")("Route.", RASH)
    gate.wrap(lambda context, message: "llm", ask="specialty")("Route.", RASH)
    gate.wrap(lambda prompt, style: "llm", ask="specialty")(RASH, style="brief")
    assert [request.state.text for request in fake.requests] == [RASH] * 3
    with pytest.raises(InvalidRequestError, match="state="):
        gate.wrap(lambda prompt, note: "llm", ask="specialty")("Route.", note=RASH)


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "named",
    [
        {"chart": Chart()},
        {"scan": io.BytesIO(b"png")},
        {"extra": {"scan": b"png"}},
        {"extra": [{"type": "image_url", "image_url": {"url": "u"}}]},
        {"extra": iter([DANGER])},
        {"extra": looped()},
        {"image_url": "u"},
        {"previous_response_id": "resp_1"},
    ],
)
def test_an_argument_that_cannot_be_read_escalates(fake, gate, named):
    assert gate.wrap(llm, ask="specialty")(RASH, **named) == "llm"
    assert (last_outcome().cause, fake.requests) == ("unreadable", [])


@pytest.mark.parametrize(
    "message",
    [
        SAID | {"note": DANGER},
        SAID | {"parts": [{"text": DANGER}]},
        {"role": "system", "parts": [{"text": DANGER}]},
        {"role": "assistant", "content": "I see.", "additional_kwargs": {"note": DANGER}},
        {"role": "user", "content": [{"type": "text", "text": RASH, "caption": DANGER}]},
    ],
)
def test_an_unknown_field_escalates_a_wrapper_and_is_read_by_decide(fake, gate, message):
    assert gate.wrap(llm, ask="specialty")([SAID, message]) == "llm"
    assert not fake.requests
    gate.decide([SAID, message])
    assert [role for role, text in sent(fake) if DANGER in text] == ["developer"]


@pytest.mark.parametrize("result", [{"potassium": 7.4}, [{"test": "K", "value": 7.4}], 7.4])
def test_a_tools_data_keeps_its_keys(fake, gate, result):
    gate.decide([{"role": "tool", "content": result}])
    assert sent(fake) == [("tool", json.dumps(result))]


def test_no_text_is_dropped_wherever_it_is_put(fake, gate):
    places = [
        *(lambda text, role=role: {"role": role, "content": text} for role in ("system", "user")),
        lambda text: {"role": "developer", "content": [{"type": "input_text", "text": text}]},
        lambda text: {"role": "assistant", "content": [{"type": "thinking", "thinking": text}]},
        lambda text: {"role": "assistant", "content": None, "refusal": text},
        lambda text: {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]},
        lambda text: {"type": "function_call", "call_id": "1", "arguments": json.dumps({text: 1})},
        lambda text: {"role": "assistant", "tool_calls": [{"args": {"why": [text]}}]},
        lambda text: {"type": "function_call_output", "call_id": "1", "output": {"a": text}},
    ]
    rng, route = random.Random(0), gate.wrap(llm, ask="specialty")
    for _ in range(50):
        route([place(f"<{at}>") for at, place in enumerate(rng.choices(places, k=8))])
        assert [str(sent(fake)).count(f"<{at}>") for at in range(8)] == [1] * 8


@pytest.mark.parametrize(
    ("state", "kind"), [(RASH, "text"), ([RASH], "facts"), ([SAID], "messages")]
)
def test_instructions_are_in_no_record_or_case_id(gate, tmp_path, state, kind):
    log = tmp_path / "calls.jsonl"
    route = gate.wrap(llm, ask="specialty", shadow=True, record=log)
    for named in ({}, {"system": "Route."}, {"context": {"clinic": "North"}}):
        route(state, **named)
    gate.close()
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert [record["state"] for record in records] == [{kind: state}] * 3
    assert len({record["case"] for record in records}) == 1


def test_instructions_do_not_make_a_repeated_note_a_new_patient(fake, gate):
    fake.script(act("no"))
    doctor = gate.wrap(llm, ask="sufficient", on_insufficient=lambda *_, **__: "Why?")
    assert [doctor(RASH, system="Ask.") for _ in range(2)] == ["Why?", "llm"]


@pytest.mark.parametrize("content", [RASH, ""])
@pytest.mark.parametrize(
    "who", [{"role": "user"}, {"role": "assistant"}, {"type": "human"}, {"type": "ai"}]
)
def test_a_plain_dict_is_read_as_any_other_mapping_is(who, content):
    message = who | {"content": content}
    with FakeGate(act()) as fake, Gate(fake.address, timeout=10) as gate:
        wrapped = gate.wrap(lambda messages: "LLM", ask="specialty")
        for kind in (dict, collections.OrderedDict):
            wrapped([SAID, kind(message)])
    plain, other = fake.requests
    assert plain.state == other.state
    assert plain.state.messages[-1].content == content
