"""Wrapping callables, sync and async. Needs only the client's own dependencies."""

import asyncio
import functools
import inspect
import json
from unittest.mock import Mock

import grpc
import pytest

from clingate import (
    AccessDeniedError,
    AsyncGate,
    Gate,
    GateUnavailableError,
    InvalidRequestError,
    NotServedError,
    Reason,
    last_decision,
    last_outcome,
)
from clingate.testing import FakeGate, act, escalate, fail, flag, unsure
from clingate.v1 import gate_pb2 as pb


class Site:
    """One call site, sync or async, with a record of its LLM calls and outcomes."""

    def __init__(self, fake, is_async):
        self.script, self.requests = fake.script, fake.requests
        self.gate = Gate(fake.address)
        self.is_async = is_async
        self.llm = Mock(return_value="llm")
        self.outcomes = []

    def wrap(self, ask="specialty", **options):
        if self.is_async:
            for name in {"fast", "draft", "on_emergency", "on_insufficient"} & options.keys():
                options[name] = _async(options[name]) if callable(options[name]) else options[name]
        llm = _async(self.llm) if self.is_async else lambda *a, **k: self.llm(*a, **k)
        wrapped = self.gate.wrap(llm, ask=ask, on_outcome=self.outcomes.append, **options)
        return (lambda *a, **k: asyncio.run(wrapped(*a, **k))) if self.is_async else wrapped

    @property
    def last(self):
        return self.outcomes[-1].action, self.outcomes[-1].cause


def _async(function):
    async def call(*args, **kwargs):
        await asyncio.sleep(0)
        return function(*args, **kwargs)

    return call


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def site(request):
    with FakeGate(act("Cardiology")) as fake:
        site = Site(fake, request.param)
        with site.gate:
            yield site


ESCALATIONS = [
    *(escalate(Reason(number)) for number in (0, 3, 4, 5, 6, 7, 8)),
    fail(),
    fail(grpc.StatusCode.OUT_OF_RANGE),
    pb.DecideResponse(),
]


def test_on_act_the_choice_is_the_reply(site):
    assert site.wrap(["sufficient", "specialty"])("Chest pain") == "Cardiology"
    site.llm.assert_not_called()
    assert site.outcomes[0].decision.act


def test_anything_else_calls_the_llm_once_with_its_own_arguments(site):
    fast, facts, extra = Mock(), ["Cough"], object()
    route = site.wrap(["specialty", "sufficient"], fast=fast)
    for reply in ESCALATIONS:
        site.script(reply)
        site.llm.reset_mock()
        assert route(facts, extra, model="large", temperature=0) == "llm"
        site.llm.assert_called_once_with(facts, extra, model="large", temperature=0)
        assert site.llm.call_args.args[0] is facts
    fast.assert_not_called()
    assert [each.decision.reason.value for each in site.outcomes] == [0, 3, 4, 5, 6, 7, 7, 1, 2, 0]


@pytest.mark.parametrize("fault", [{"emergency": True}, {"key": "another"}])
def test_an_act_that_contradicts_itself_is_not_trusted(site, fault):
    acts = {"verdict": pb.VERDICT_ACT, "reason": pb.REASON_CERTIFIED}
    answer = pb.Answer(key=fault.get("key", "specialty"), choice="Cardiology", **acts)
    site.script(pb.DecideResponse(answers=[answer], emergency=fault.get("emergency"), **acts))
    assert site.wrap()("x") == "llm"


def test_a_callers_mistake_raises_and_so_does_an_outage_when_asked(site):
    site.gate.on_error = "raise"
    for code, error in [
        (grpc.StatusCode.INVALID_ARGUMENT, InvalidRequestError),
        (grpc.StatusCode.UNAUTHENTICATED, AccessDeniedError),
        (grpc.StatusCode.UNAVAILABLE, GateUnavailableError),
    ]:
        site.script(fail(code))
        with pytest.raises(error):
            site.wrap()("x")
    site.llm.assert_not_called()


def test_the_llms_error_is_the_callers(site):
    site.script(escalate())
    site.llm.side_effect = KeyError("theirs")
    with pytest.raises(KeyError, match="theirs"):
        site.wrap()("x")
    assert site.llm.call_count == 1


def test_an_ambiguous_call_needs_state(site):
    with pytest.raises(InvalidRequestError, match="state="):
        site.wrap()("Instructions", "Cough")
    assert site.wrap(state=lambda _, note: note)("Instructions", "Cough") == "Cardiology"
    assert site.requests[0].state.text == "Cough"


def test_what_the_gate_cannot_read_escalates_and_is_logged_once(site, caplog):
    route = site.wrap()
    for _ in range(2):
        assert route([{"role": "user", "content": [{"type": "image_url"}]}]) == "llm"
    assert len(caplog.records) == 1
    assert route("Rash", b"a photograph") == "llm"
    assert (site.last, site.requests) == (("llm", "unreadable"), [])


def test_labels_map_options_and_an_unmapped_one_escalates(site):
    route = site.wrap(labels={"Cardiology": "heart"})
    site.script(act("Cardiology"), act("Neurology"))
    assert [route("x"), route("x"), site.last] == ["heart", "llm", ("llm", "unmapped")]


def test_the_fast_path_runs_on_a_yes_and_never_on_a_no(site):
    doctor = site.wrap("easy_case", fast=lambda text: f"small({text})")
    site.script(act("yes"), act("no"))
    assert [doctor("x"), doctor("x")] == ["small(x)", "llm"]


def test_a_fast_path_for_each_option(site):
    doctor = site.wrap("difficulty", fast={"easy": lambda _: "small"})
    site.script(act("easy"), act("hard"))
    assert [doctor("x"), doctor("x")] == ["small", "llm"]


@pytest.mark.parametrize("path", ["fast", "draft"])
@pytest.mark.parametrize("broken", [Mock(side_effect=OSError("canary")), lambda _: None])
def test_a_path_that_fails_escalates(site, caplog, path, broken):
    site.script(act())
    assert site.wrap("answer_ok", **{path: broken})("x") == "llm"
    assert site.last == ("llm", "path_failed")
    assert path in caplog.text
    assert "canary" not in caplog.text


def test_sufficient_is_never_itself_the_reply(site):
    assert (site.wrap("sufficient")("x"), site.last) == ("llm", ("llm", "no_fast_path"))


def test_a_draft_is_checked_as_the_subject(site):
    doctor = site.wrap("answer_ok", draft=lambda _: "Gout")
    assert doctor("x") == "Gout"
    asked = [(ask.question, ask.subject) for request in site.requests for ask in request.asks]
    assert asked == [("emergency", ""), ("answer_ok", "Gout")]
    site.script(act("no"))
    assert doctor("x") == "llm"
    assert site.outcomes[-1].decision.reason is Reason.DRAFT_REJECTED


@pytest.mark.parametrize("reply", [escalate(Reason.EMERGENCY), fail()])
def test_no_draft_is_written_unless_an_emergency_is_ruled_out(site, reply):
    draft = Mock()
    site.script(reply)
    assert site.wrap("answer_ok", draft=draft)("x") == "llm"
    draft.assert_not_called()


def test_shadow_decides_but_always_calls_the_llm(site):
    site.gate.on_error = "raise"
    fast = Mock()
    route = site.wrap(shadow=True, fast=fast)
    assert (route("x"), site.last) == ("llm", ("llm", "shadow"))
    assert site.outcomes[0].decision.act
    site.script(fail())
    assert route("x") == "llm"
    fast.assert_not_called()


@pytest.fixture
def gate():
    with (
        FakeGate(act("Gout"), act("Gout"), act("Gout"), act("no")) as fake,
        Gate(fake.address) as g,
    ):
        yield g


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"ask": None}, "ask"),
        ({"fats": print}, "fats="),
        ({"fast": print, "draft": print}, "not both"),
        ({"fast": _async(print)}, "async"),
        ({"on_insufficient": print}, "sufficient"),
        ({"on_emergency": "Call 911."}, "must be a function"),
        ({"on_emergency": _async(print)}, "async"),
        ({"max_holds": -1}, "max_holds"),
    ],
)
def test_bad_options_are_refused_when_wrapping(gate, options, names):
    with pytest.raises(InvalidRequestError, match=names):
        gate.wrap(print, **{"ask": "specialty", **options})


def test_a_streamed_draft_is_held_until_it_is_checked(gate):
    def llm(text):
        yield "llm"

    doctor = gate.wrap(llm, ask="answer_ok", draft=lambda _: iter(["Go", "ut"]))
    assert [list(doctor("x")), list(doctor("x"))] == [["Go", "ut"], ["llm"]]


def test_streaming_functions_stay_streaming(gate):
    def llm(text):
        yield "llm"

    async def allm(text):
        yield "llm"

    async def read():
        return [chunk async for chunk in gate.wrap(allm, ask="specialty")("x")]

    assert list(gate.wrap(llm, ask="specialty")("x")) == asyncio.run(read()) == ["Gout"]


def test_async_callables_are_recognised_in_disguise(gate):
    class Model:
        async def __call__(self, text): ...

    for llm in (Model(), functools.partial(Model())):
        assert inspect.iscoroutinefunction(gate.wrap(llm, ask="specialty"))
    assert asyncio.run(AsyncGate(gate.address).wrap(lambda _: 1, ask="specialty")("x")) == "Gout"


def test_the_wrapper_keeps_the_signature_and_explains_a_call(gate):
    def llm(instructions, note): ...

    route = gate.wrap(llm, ask="specialty", state=lambda instructions, note: note)
    assert inspect.signature(route) == inspect.signature(llm)
    assert route.explain("Route this.", note="Cough\nFever") == ["Cough", "Fever"]


def test_each_task_sees_its_own_decision_and_so_does_its_llm():
    async def llm(text):
        await asyncio.sleep(0.01)
        return last_decision().emergency

    async def patient(text):
        return await doctor(text), last_outcome().decision.reason.name

    async def both():
        return await asyncio.gather(patient("EMERGENCY"), patient("LOW_CONFIDENCE"))

    with FakeGate(lambda asked: escalate(Reason[asked.state.text])) as fake:
        doctor = Gate(fake.address).wrap(llm, ask="specialty")
        assert asyncio.run(both()) == [(True, "EMERGENCY"), (False, "LOW_CONFIDENCE")]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "parts": [{"text": "I collapsed."}]},
        {"role": "user", "content": "", "parts": [{"text": "I collapsed."}]},
        {"role": "tool", "text": "Troponin 900"},
        {"role": "user", "content": [{"type": "tool_result", "text": "Troponin 900"}]},
    ],
)
def test_text_that_is_not_under_content_is_unreadable(site, message):
    assert site.wrap()([{"role": "user", "content": "A rash."}, message]) == "llm"
    assert (site.last, site.requests) == (("llm", "unreadable"), [])


@pytest.mark.parametrize("name", ["system", "system_prompt", "instructions"])
def test_instructions_are_never_the_state(site, name):
    with pytest.raises(InvalidRequestError, match="state="):
        site.wrap()(patient={"note": "Cough"}, **{name: "Route."})
    site.wrap()("Cough", **{name: "Route."})
    assert [request.state.text for request in site.requests] == ["Cough"]


def test_a_positional_mapping_beside_the_text_needs_state(site):
    with pytest.raises(InvalidRequestError, match="state="):
        site.wrap()("Route.", {"note": "Cough"})
    assert site.wrap()("Cough", headers={"a": "b"}) == "Cardiology"


@pytest.mark.parametrize("form", ["chat", "responses", "anthropic", "langchain"])
def test_each_question_asked_through_a_tool_precedes_its_own_answer(site, form):
    def exchange(key, question, answer):
        args = {"q": [question], "tries": 1}
        return {
            "chat": (
                {"id": key, "function": {"arguments": json.dumps(args)}},
                {"role": "tool", "tool_call_id": key, "content": answer},
            ),
            "responses": (
                {
                    "type": "function_call",
                    "id": "fc",
                    "call_id": key,
                    "arguments": json.dumps(args),
                },
                {"type": "function_call_output", "call_id": key, "output": answer},
            ),
            "anthropic": (
                {"type": "tool_use", "id": key, "input": args},
                {"type": "tool_result", "tool_use_id": key, "content": answer},
            ),
            "langchain": (
                {"id": key, "args": args},
                {"type": "tool", "tool_call_id": key, "content": answer},
            ),
        }[form]

    calls, results = zip(
        exchange("a", "Pain?", "Yes."), exchange("b", "Fever?", "No."), strict=True
    )
    chat = {
        "chat": [{"role": "assistant", "tool_calls": calls}, *results],
        "responses": [*calls, *results],
        "anthropic": [
            {"role": "assistant", "content": calls},
            {"role": "user", "content": results},
        ],
        "langchain": [{"type": "ai", "content": [], "tool_calls": calls}, *results],
    }
    site.wrap()(chat[form])
    sent = [f"{turn.role}: {turn.content}" for turn in site.requests[0].state.messages]
    asked = 'assistant: {"q": ["%s"], "tries": 1}'
    assert sent == [asked % "Pain?", "tool: Yes.", asked % "Fever?", "tool: No."]


def test_a_draft_without_words_has_failed(site):
    assert site.wrap("answer_ok", draft=lambda _: "...")("x") == "llm"
    assert (site.last, len(site.requests)) == (("llm", "path_failed"), 1)


def test_emergency_is_never_itself_the_reply(site):
    assert site.wrap(["emergency", "specialty"])("x") == "Cardiology"
    assert (site.wrap("emergency")("x"), site.last) == ("llm", ("llm", "no_fast_path"))


@pytest.mark.parametrize("others", [{}, {"audit": 1}, {"draft": Mock(side_effect=AssertionError)}])
def test_on_emergency_replies_to_a_flag_and_can_read_why(site, others):
    def respond(text, model):
        decision = last_decision()
        return text, model, decision.emergency_facts, decision.self_harm

    route = site.wrap("intent", on_emergency=respond, **others)
    site.script(flag("I want to die.", self_harm=True), flag())
    assert route("x", model="m") == ("x", "m", ("I want to die.",), True)
    assert route("Hi.\nI collapsed.", model="m")[2:] == (("I collapsed.",), False)
    assert site.last == ("emergency", None)
    site.llm.assert_not_called()


def test_on_emergency_runs_on_nothing_but_a_flag(site):
    respond = Mock()
    route = site.wrap("urgency", on_emergency=respond)
    unflagged = pb.DecideResponse(verdict=pb.VERDICT_ESCALATE, reason=pb.REASON_EMERGENCY)
    site.script(unsure(), escalate(), fail(), unflagged, act("emergency"), act("routine"))
    assert [route("x") for _ in range(6)] == ["llm"] * 5 + ["routine"]
    respond.assert_not_called()


def test_the_llm_replies_to_a_flag_if_on_emergency_does_not(site, caplog):
    site.script(flag())
    assert (site.wrap(on_emergency=lambda _: None)("x"), site.last) == ("llm", ("llm", None))
    assert not caplog.text
    assert site.wrap(on_emergency=Mock(side_effect=OSError("canary")))("canary") == "llm"
    assert site.last == ("llm", "path_failed")
    assert "OSError" in caplog.text
    assert "canary" not in caplog.text


def test_a_shadow_never_runs_on_emergency(site):
    respond = Mock()
    site.script(flag())
    assert site.wrap(on_emergency=respond, shadow=True)("x") == "llm"
    assert site.last == ("llm", "shadow")
    respond.assert_not_called()


def test_a_flags_facts_are_given_but_not_shown_or_recorded(site, tmp_path):
    site.script(flag("canary"))
    site.llm.return_value = "symptom"
    site.wrap("intent", record=tmp_path / "calls.jsonl")("x")
    site.gate.close()
    assert site.outcomes[0].decision.to_dict()["emergency_facts"] == ["canary"]
    assert "canary" not in repr(site.outcomes)
    [line] = (tmp_path / "calls.jsonl").read_text().splitlines()
    assert "canary" not in line


def test_a_streaming_function_streams_the_reply_to_a_flag():
    def llm(text):
        yield "llm"

    async def allm(text):
        yield "llm"

    async def read():
        return [chunk async for chunk in gate.wrap(allm, **options)("x")]

    options = {"ask": "intent", "on_emergency": lambda _: "Call 911."}
    with FakeGate(flag()) as fake, Gate(fake.address) as gate:
        assert list(gate.wrap(llm, **options)("x")) == asyncio.run(read()) == ["Call 911."]


def test_of_intent_urgency_and_specialty_all_must_act_and_the_first_replies(site):
    route = site.wrap(["intent", "urgency", "specialty"])
    site.script(act("Dermatology", urgency="routine"), act("Dermatology", urgency="emergency"))
    assert [route("x"), route("x")] == ["symptom", "llm"]
    choices = [answer.choice for answer in site.outcomes[0].decision.answers.values()]
    assert choices == ["symptom", "routine", "Dermatology"]


def test_a_level_is_recorded_however_the_llm_spaces_it(site, tmp_path):
    route = site.wrap("urgency", shadow=True, record=tmp_path / "calls.jsonl")
    for site.llm.return_value in ("self_care", "Self-care.", "I would say self care"):
        route("x")
    site.gate.close()
    lines = (tmp_path / "calls.jsonl").read_text().splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["self_care"] * 3


def test_a_replica_that_lacks_the_question_escalates_and_is_logged_once(site, caplog):
    lacking = fail(grpc.StatusCode.INVALID_ARGUMENT, "asks[0].question is not served. Ask one of")
    route = site.wrap("desk")
    site.script(lacking, act("skin"), lacking)
    assert [route("x") for _ in range(3)] == ["llm", "skin", "llm"]
    assert (site.last, len(caplog.records)) == (("llm", "not_served"), 1)
    site.gate.on_error = "raise"
    with pytest.raises(NotServedError):
        route("x")
