"""The real OpenAI and Anthropic clients, counting requests at a loopback server."""

import asyncio
import enum
import functools
import hashlib
import inspect
import json
from typing import Literal
from unittest.mock import Mock

import anthropic
import openai
import pydantic
import pytest
from langsmith import tracing_context
from langsmith.wrappers import wrap_anthropic, wrap_openai

from clingate import Gate, InvalidRequestError, Noul, Reason
from clingate.testing import FakeGate, act, escalate, flag
from mock_llm import MockLLM

SAID = [{"role": "user", "content": "My chest aches when I climb stairs."}]
ENUM = {"type": "string", "enum": ["Cardiology", "Neurology"]}
SCHEMA = {"type": "object", "properties": {"to": ENUM}, "required": ["to"]}


class Route(pydantic.BaseModel):
    to: Literal["Cardiology", "Neurology"]


class Chat:
    clients = openai.OpenAI, openai.AsyncOpenAI
    format = "response_format"
    resource = staticmethod(lambda client: client.chat.completions)
    ask = staticmethod(lambda said: {"messages": [{"role": "system", "content": "Route."}, *said]})
    text = staticmethod(lambda reply: reply.choices[0].message.content)
    delta = staticmethod(lambda event: event.choices[0].delta.content)
    tool = staticmethod(
        lambda reply: json.loads(reply.choices[0].message.tool_calls[0].function.arguments)
    )
    parsed = staticmethod(lambda reply: reply.choices[0].message.parsed)
    final = "get_final_completion"

    @staticmethod
    def force(schema):
        function = {"name": "route", "parameters": schema, "strict": True}
        tools = [{"type": "function", "function": function}]
        return {"tools": tools, "tool_choice": {"type": "function", "function": {"name": "route"}}}


class Responses:
    clients = Chat.clients
    format = "text_format"
    resource = staticmethod(lambda client: client.responses)
    ask = staticmethod(lambda said: {"instructions": "Route.", "input": said})
    text = staticmethod(lambda reply: reply.output_text)
    delta = staticmethod(lambda event: getattr(event, "delta", ""))
    tool = staticmethod(lambda reply: json.loads(reply.output[0].arguments))
    parsed = staticmethod(lambda reply: reply.output_parsed)
    final = "get_final_response"

    @staticmethod
    def force(schema):
        tools = [{"type": "function", "name": "route", "parameters": schema}]
        return {"tools": tools, "tool_choice": "required"}


class Messages:
    clients = anthropic.Anthropic, anthropic.AsyncAnthropic
    format = "output_format"
    resource = staticmethod(lambda client: client.messages)
    ask = staticmethod(lambda said: {"system": "Route.", "messages": said, "max_tokens": 50})
    text = staticmethod(lambda reply: reply.content[0].text)
    delta = staticmethod(lambda event: getattr(getattr(event, "delta", None), "text", ""))
    tool = staticmethod(lambda reply: reply.content[0].input)
    parsed = staticmethod(lambda reply: reply.parsed_output)
    final = "get_final_message"

    @staticmethod
    def force(schema):
        tools = [{"name": "route", "input_schema": schema}]
        return {"tools": tools, "tool_choice": {"type": "tool", "name": "route"}}


class Rig:
    """Drives a sync or an async client with the same test."""

    def __init__(self, api, is_async, runner, fake, llm, small):
        self.api, self.is_async, self.runner = api, is_async, runner
        self.fake, self.llm, self.small = fake, llm, small
        self.gate = Gate(fake.address, timeout=10)
        self.client = api.clients[is_async](base_url=self.url(llm), api_key="test", max_retries=0)
        self.small_client = self.client.with_options(base_url=self.url(small))
        self.outcomes = []

    def url(self, server):
        return server.anthropic_url if self.api is Messages else server.openai_url

    def wrap(self, ask="specialty", **options):
        return self.gate.wrap(self.client, ask=ask, on_outcome=self.outcomes.append, **options)

    def wait(self, value):
        async def waited():
            return await value

        return self.runner.run(waited()) if inspect.isawaitable(value) else value

    def call(self, client, method="create", said=SAID, **arguments):
        target = self.api.resource(client)
        for name in method.split("."):
            target = getattr(target, name)
        return self.wait(target(model="large", **self.api.ask(said), **arguments))

    def streamed(self, stream):
        async def drain():
            return [event async for event in stream]

        events = self.wait(drain()) if self.is_async else list(stream)
        return "".join(self.api.delta(event) or "" for event in events)

    def text(self, client, stream):
        reply = self.call(client, stream=stream)
        return self.streamed(reply) if stream else self.api.text(reply)

    def within(self, manager, method):
        async def enter():
            async with manager as entered:
                return await getattr(entered, method)()

        if self.is_async:
            return self.wait(enter())
        with manager as entered:
            return getattr(entered, method)()


@pytest.fixture(
    params=[(api, is_async) for api in (Chat, Responses, Messages) for is_async in (False, True)],
    ids=lambda each: each[0].__name__ + "-async" * each[1],
)
def rig(request):
    with (
        asyncio.Runner() as runner,
        FakeGate(act("Cardiology")) as fake,
        MockLLM("from the LLM") as llm,
        MockLLM("from the small one") as small,
    ):
        rig = Rig(*request.param, runner, fake, llm, small)
        with rig.gate:
            yield rig
        rig.wait(rig.client.close())


def test_on_act_the_reply_is_the_providers_type_and_nothing_is_sent(rig):
    client = rig.wrap()
    reply, stream = rig.call(client), rig.call(client, stream=True)
    assert rig.api.text(reply) == rig.streamed(stream) == "Cardiology"
    assert (reply.model, reply.id) == ("clingate", f"clingate-{rig.outcomes[0].decision.id}")
    assert {count for count in reply.usage.to_dict().values() if isinstance(count, int)} == {0}
    type(reply).model_validate(reply.to_dict())
    assert not rig.llm.requests
    sent = [(turn.role, turn.content) for turn in rig.fake.requests[0].state.messages]
    assert sent == [("system", "Route."), ("user", SAID[0]["content"])]

    theirs = rig.call(rig.client, stream=True)
    assert rig.streamed(theirs) == "from the LLM"
    assert (type(reply), type(stream)) == (type(rig.call(rig.client)), type(theirs))
    assert isinstance(client, type(rig.client))


def test_on_escalate_the_request_is_the_one_an_unwrapped_client_sends(rig):
    rig.fake.script(escalate(Reason.EMERGENCY))
    for stream in (False, True):
        assert rig.text(rig.wrap(), stream) == rig.text(rig.client, stream) == "from the LLM"
    assert len(rig.llm.requests) == 4
    assert rig.llm.requests[::2] == rig.llm.requests[1::2]


def test_every_way_of_calling_is_gated(rig):
    client, api = rig.wrap(), rig.api
    create = rig.gate.wrap(api.resource(rig.client).create, ask="specialty")
    replies = [
        rig.call(client.with_options(timeout=9)),
        rig.wait(create(model="large", **api.ask(SAID))),
        rig.wait(rig.call(client, "with_raw_response.create").parse()),
        rig.within(rig.call(client, "with_streaming_response.create"), "parse"),
        rig.within(rig.call(client, "stream"), api.final),
    ]
    assert [api.text(reply) for reply in replies] == ["Cardiology"] * 5
    assert client.explain(**api.ask(SAID)) == [SAID[0]["content"]]
    assert not rig.llm.requests


def test_a_single_enum_is_filled(rig):
    class Ward(enum.Enum):
        HEART = "heart"
        BRAIN = "brain"

    class Referral(pydantic.BaseModel):
        ward: Ward

    client, api = rig.wrap(), rig.api
    assert api.tool(rig.call(client, **api.force(SCHEMA))) == {"to": "Cardiology"}
    streamed = rig.within(rig.call(client, "stream", **api.force(SCHEMA)), api.final)
    assert api.tool(streamed) == {"to": "Cardiology"}
    assert api.parsed(rig.call(client, "parse", **{api.format: Route})).to == "Cardiology"
    mapped = rig.wrap(labels={"Cardiology": Ward.HEART})
    assert api.parsed(rig.call(mapped, "parse", **{api.format: Referral})).ward is Ward.HEART
    assert not rig.llm.requests


def test_what_the_gate_cannot_honour_escalates(rig):
    schemas = [
        SCHEMA | {"properties": {"to": ENUM, "why": {"type": "string"}}},
        SCHEMA | {"properties": {"to": {"type": "string"}}},
        SCHEMA | {"properties": {"to": {"enum": ["heart", "brain"]}}},
        SCHEMA | {"properties": {"to": ENUM | {"maxLength": 3}}},
        {"$ref": "#/$defs/loop", "$defs": {"loop": {"$ref": "#/$defs/loop"}}},
    ]
    for schema in schemas:
        assert rig.api.text(rig.call(rig.wrap(), **rig.api.force(schema))) == "from the LLM"
    assert [each.cause for each in rig.outcomes] == ["unsupported"] * len(schemas)


def test_a_routers_reasoning_and_confidence_are_filled(rig):
    class Routed(pydantic.BaseModel):
        reasoning: str
        agent: Literal["Cardiology", "Neurology"]
        confidence: float = pydantic.Field(ge=0, le=1)
        notes: list[str] | None

    client = rig.wrap(fields={"reasoning": "By the gate.", "notes": []})
    assert rig.api.parsed(rig.call(client, "parse", **{rig.api.format: Routed})) == Routed(
        reasoning="By the gate.", agent="Cardiology", confidence=0.99, notes=[]
    )
    assert not rig.llm.requests


TEXT, NUMBER = {"type": "string"}, {"type": "number"}


@pytest.mark.parametrize("rig", [(Chat, False)], indirect=True)
@pytest.mark.parametrize(
    ("properties", "fields", "filled"),
    [
        ({"to": ENUM, "confidence": NUMBER}, {}, {"to": "Cardiology", "confidence": 0.99}),
        (
            {"to": ENUM, "confidence": NUMBER},
            {"confidence": 1},
            {"to": "Cardiology", "confidence": 1},
        ),
        (
            {"to": TEXT, "p": NUMBER},
            {"to": "$choice", "p": "$probability"},
            {"to": "Cardiology", "p": 0.99},
        ),
        ({"to": ENUM}, {"why": "unused"}, {"to": "Cardiology"}),
        ({"to": ENUM, "confidence": NUMBER | {"maximum": 100}}, {}, None),
        ({"to": ENUM, "confidence": NUMBER | {"description": "From 1 to 10"}}, {}, None),
        ({"to": ENUM, "confidence": {"type": "integer"}}, {}, None),
        ({"to": ENUM, "why": TEXT}, {"why": 3}, None),
        ({"to": ENUM, "why": TEXT | {"minLength": 5}}, {"why": ""}, None),
        ({"to": ENUM, "why": TEXT | {"pattern": "^Be"}}, {"why": "Because"}, None),
        ({"to": ENUM, "why": TEXT}, {"to": "Neurology", "why": ""}, None),
        ({"to": {"enum": ["heart"]}}, {"to": "$choice"}, None),
    ],
)
def test_a_reply_is_given_only_if_its_fields_fit_the_schema(rig, properties, fields, filled):
    reply = rig.call(rig.wrap(fields=fields), **Chat.force(SCHEMA | {"properties": properties}))
    assert (Chat.tool(reply) if reply.model == "clingate" else None) == filled


@pytest.mark.parametrize("rig", [(Chat, False)], indirect=True)
@pytest.mark.parametrize(
    ("properties", "cure"),
    [
        ({"to": ENUM, "why": TEXT}, "give the rest fixed values"),
        ({"to": {"enum": ["heart"]}}, "Map it in labels"),
        ({"to": TEXT}, "$choice"),
    ],
)
def test_a_schema_that_is_never_filled_says_what_to_pass(rig, caplog, properties, cure):
    rig.call(rig.wrap(), **Chat.force(SCHEMA | {"properties": properties}))
    assert cure in caplog.text


@pytest.mark.parametrize("rig", [(Chat, False)], indirect=True)
def test_json_without_a_schema_needs_a_place_for_the_choice(rig):
    client, wanted = rig.wrap(fields={"to": "$choice", "why": ""}), {"type": "json_object"}
    whole = {"to": "Cardiology", "why": ""}
    assert json.loads(Chat.text(rig.call(client))) == whole
    assert json.loads(Chat.text(rig.call(client, response_format=wanted))) == whole
    assert Chat.text(rig.call(rig.wrap(), response_format=wanted)) == "from the LLM"
    function = rig.gate.wrap(str, ask="specialty", fields={"to": "$choice", "p": "$probability"})
    assert function("A rash.") == {"to": "Cardiology", "p": 0.99}


@pytest.mark.parametrize("rig", [(Chat, False)], indirect=True)
def test_the_gates_probability_is_not_given_to_an_emergency_reply(rig):
    rig.fake.script(flag())
    client = rig.wrap(on_emergency=lambda **_: "Cardiology")
    schema = SCHEMA | {"properties": {"to": ENUM, "confidence": NUMBER}}
    assert Chat.text(rig.call(client, **Chat.force(schema))) == "from the LLM"


def test_an_image_escalates(rig):
    said = [{"role": "user", "content": [{"type": "text", "text": "See"}, {"type": "image"}]}]
    assert rig.api.text(rig.call(rig.wrap(), said=said)) == "from the LLM"
    assert (rig.outcomes[0].cause, rig.fake.requests) == ("unreadable", [])


def test_messages_from_an_iterator_still_reach_the_llm(rig):
    rig.fake.script(escalate())
    rig.call(rig.wrap(), said=SAID if rig.api is Responses else iter(SAID))  # it takes none
    assert SAID[0]["content"] in json.dumps(rig.llm.requests)


def test_state_gets_the_calls_arguments(rig):
    rig.call(rig.wrap(state=lambda model, **_: f"picked for {model}"))
    assert rig.fake.requests[0].state.text == "picked for large"


@pytest.mark.parametrize("stream", [False, True])
def test_fast_paths_and_holds(rig, stream):
    def small(**arguments):
        return rig.api.resource(rig.small_client).create(**arguments | {"model": "small"})

    rig.fake.script(act())
    assert rig.text(rig.wrap("easy_case", fast=small), stream) == "from the small one"
    assert rig.text(rig.wrap("easy_case", fast=rig.small_client), stream) == "from the small one"
    assert rig.text(rig.wrap("easy_case", fast=lambda **_: "Rest."), stream) == "Rest."
    rig.fake.script(act("no"))
    assert rig.text(rig.wrap("sufficient", on_insufficient=lambda **_: "Why?"), stream) == "Why?"
    assert not rig.llm.requests
    rig.fake.script(act())
    rig.small.status = 500
    assert rig.text(rig.wrap("easy_case", fast=small), stream) == "from the LLM"


@pytest.mark.parametrize("stream", [False, True])
def test_on_emergency_replies_in_the_providers_type(rig, stream):
    rig.fake.script(flag())
    assert rig.text(rig.wrap(on_emergency=lambda **_: "Call 911."), stream) == "Call 911."
    assert not rig.llm.requests
    assert rig.text(rig.wrap(on_emergency=lambda **_: None), stream) == "from the LLM"


def test_a_field_for_each_question_is_filled(rig):
    class Triage(pydantic.BaseModel):
        urgency: Literal["routine", "urgent"]
        intent: Literal["symptom", "refill"]

    rig.fake.script(act("Cardiology", intent="refill", urgency="routine"))
    reply = rig.call(
        rig.wrap(["intent", "urgency", "specialty"]), "parse", **{rig.api.format: Triage}
    )
    assert rig.api.parsed(reply) == Triage(intent="refill", urgency="routine")
    forced = rig.api.force(Triage.model_json_schema())
    assert rig.api.text(rig.call(rig.wrap(["intent", "specialty"]), **forced)) == "from the LLM"


def test_a_fast_paths_reply_is_parsed_for_a_caller_who_asked(rig):
    rig.fake.script(act())
    rig.small.reply = '{"to": "Neurology"}'
    reply = rig.call(
        rig.wrap("easy_case", fast=rig.small_client), "parse", **{rig.api.format: Route}
    )
    assert rig.api.parsed(reply).to == "Neurology"


@pytest.mark.parametrize("stream", [False, True])
def test_a_draft_is_given_only_whole_and_checked(rig, stream):
    doctor = rig.wrap("answer_ok", draft=rig.small_client)
    assert rig.text(doctor, stream) == "from the small one"
    assert rig.fake.requests[-1].asks[0].subject == "from the small one"
    assert not rig.llm.requests
    rig.fake.script(act("no"))
    assert rig.text(doctor, stream) == "from the LLM"
    rig.fake.script(act("yes"))
    rig.small.truncated = True
    assert rig.text(doctor, stream) == "from the LLM"


def test_openais_other_methods_are_noticed_if_they_generate(caplog):
    outcomes = []
    with FakeGate(act()) as fake, MockLLM() as llm, Gate(fake.address) as gate:  # noqa: SIM117
        with openai.OpenAI(base_url=llm.openai_url, api_key="test") as plain:
            client = gate.wrap(plain, ask="specialty", on_outcome=outcomes.append)
            client.with_options(timeout=9).embeddings.create(model="m", input="x")
            assert (outcomes, caplog.text) == ([], "")
            client.images.generate(model="m", prompt="x")
            client.responses.create(model="m", input="Yes", previous_response_id="resp_1")
            client.chat.completions.create(model="m", messages=SAID, n=2)
            client.chat.completions.create(model="m", messages=SAID, extra_body={"n": 2})
            client.responses.connect()._prepare_url()
    assert [each.cause for each in outcomes] == ["unreadable"] * 2 + ["unsupported"] * 2
    assert len(llm.requests) == 5
    assert "WebSocket" in caplog.text


def recorded(rig, log, *names):
    # In a thread, so that a shadow's task can finish on the loop meanwhile.
    rig.wait(asyncio.to_thread(rig.gate.close))
    return [tuple(map(json.loads(line).get, names)) for line in log.read_text().splitlines()]


def test_every_way_of_calling_is_recorded_and_keeps_its_type(rig, tmp_path):
    log = tmp_path / "calls.jsonl"
    client = rig.wrap(shadow=True, record=log, label=str.upper)
    stream, theirs = rig.call(client, stream=True), rig.call(rig.client, stream=True)
    assert type(stream) is type(theirs)
    assert rig.streamed(stream) == rig.streamed(theirs) == rig.text(client, False)
    assert rig.api.text(rig.within(rig.call(client, "stream"), rig.api.final)) == "from the LLM"
    raw = rig.call(client, "with_raw_response.create")
    assert rig.api.text(rig.wait(raw.parse())) == "from the LLM"
    rig.llm.truncated = True
    rig.text(client, False)
    assert recorded(rig, log, "label", "state") == [("FROM THE LLM", {"messages": SAID})] * 5
    route = hashlib.sha256(b"Route.").hexdigest()[:16]
    assert set(recorded(rig, log, "llm", "prompt")) == {("large", route)}


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call_is_labelled_by_its_arguments(rig, tmp_path, stream):
    log = tmp_path / "calls.jsonl"
    # The inner gate stands in for an LLM that calls the tool.
    inner = rig.wrap()

    def calls_tool(**_):
        return rig.api.resource(inner).create(
            model="m", stream=stream, **rig.api.ask(SAID), **rig.api.force(SCHEMA)
        )

    client = rig.wrap(Noul("Easy?"), shadow=True, record=log, fast=calls_tool)
    rig.text(client, False)
    assert recorded(rig, log, "cheap") == [('{"to": "Cardiology"}',)]


@pytest.mark.parametrize("path", ["fast", "draft"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_shadow_sends_the_request_to_both_clients(rig, tmp_path, path, stream):
    log = tmp_path / "calls.jsonl"
    client = rig.wrap(Noul("Easy?"), shadow=True, record=log, **{path: rig.small_client})
    assert rig.text(client, stream) == "from the LLM"
    assert recorded(rig, log, "label", "cheap") == [("from the LLM", "from the small one")]
    assert rig.llm.requests == rig.small.requests


def test_numbers_reads_the_providers_own_response(rig):
    client = rig.wrap(
        Noul("Right?"), draft=rig.small_client, numbers=lambda r: {"size": len(rig.api.text(r))}
    )
    rig.fake.script(act())
    assert rig.text(client, False) == "from the small one"
    assert dict(rig.fake.requests[-1].asks[0].numbers) == {"size": 18}


def key_in(headers):
    return headers.get("x-api-key") or headers["authorization"].removeprefix("Bearer ")


def test_a_copy_keeps_what_was_changed_on_the_wrapper(rig):
    rig.fake.script(escalate(), act("Cardiology"))
    client = rig.wrap()
    client.api_key, client.base_url = "rotated", rig.url(rig.small)
    assert rig.text(client.with_options(timeout=9), False) == "from the small one"
    assert rig.text(client.copy(), False) == "Cardiology"
    assert (key_in(rig.small.headers[0]), rig.llm.requests) == ("rotated", [])
    assert rig.client.api_key == "test"


@pytest.mark.parametrize("path", ["fast", "draft"])
def test_a_cheaper_client_gets_the_calls_headers_but_not_its_credentials(rig, path):
    rig.fake.script(act())
    small = rig.small_client.with_options(api_key="small", default_headers={"X-Own": "1"})
    headers = {"X-Tenant": "north", "Authorization": "Bearer large", "X-Api-Key": "large"}
    client = rig.wrap(Noul("Easy?"), **{path: small})
    raw = rig.call(client, "with_raw_response.create", extra_headers=headers, extra_query={"v": 2})
    assert rig.api.text(rig.wait(raw.parse())) == "from the small one"
    [got] = rig.small.headers
    assert (got["x-tenant"], got["x-own"], key_in(got)) == ("north", "1", "small")
    assert "large" not in json.dumps(got)
    assert rig.small.paths[0].endswith("?v=2")


@pytest.mark.parametrize(("own", "of_call"), [({}, {"timeout": 0.5}), ({"timeout": 0.5}, {})])
def test_a_cheaper_client_keeps_the_shorter_timeout(rig, own, of_call):
    rig.fake.script(act())
    rig.call(rig.wrap(Noul("Easy?"), fast=rig.small_client.with_options(**own)), **of_call)
    assert rig.small.headers[0]["x-stainless-read-timeout"] == "0.5"


def test_a_subclass_with_its_own_init_is_wrapped(rig):
    class Clinic(rig.api.clients[rig.is_async]):
        def __init__(self, site):
            super().__init__(base_url=rig.url(rig.llm), api_key="test")
            self.site = site

        @property
        def default_headers(self):
            return super().default_headers | {"X-Site": self.site}

    plain = Clinic("north")
    for name, member in inspect.getmembers(Clinic):
        if isinstance(member, functools.cached_property):
            getattr(plain, name)
    client = rig.gate.wrap(plain, ask="specialty")
    rig.fake.script(act("Cardiology"), escalate())
    assert [rig.text(client, False) for _ in range(2)] == ["Cardiology", "from the LLM"]
    assert (isinstance(client, Clinic), rig.llm.headers[0]["x-site"]) == (True, "north")
    rig.wait(client.close())


def test_langsmith_still_traces_a_wrapped_client(rig):
    smith = Mock()
    patch = wrap_anthropic if rig.api is Messages else wrap_openai
    patch(rig.client, tracing_extra={"client": smith})
    client = rig.wrap()
    client.base_url = rig.url(rig.small)
    create = rig.gate.wrap(rig.api.resource(rig.client).create, ask="specialty")
    rig.fake.script(act("Cardiology"), act("Cardiology"), act("Cardiology"), escalate())

    async def traced(call):
        with tracing_context(enabled=True):
            return await call

    wait = rig.wait
    rig.wait = lambda value: wait(traced(value) if inspect.isawaitable(value) else value)
    with tracing_context(enabled=True):
        replies = [rig.call(client), rig.wait(create(model="large", **rig.api.ask(SAID)))]
        replies += [rig.within(rig.call(client, "stream"), rig.api.final), rig.call(client)]
        replies.append(rig.call(rig.client))  # the original is still not gated
    said = ["Cardiology"] * 3 + ["from the small one", "from the LLM"]
    assert [rig.api.text(reply) for reply in replies] == said
    # LangSmith traces Anthropic's stream only as it is iterated.
    assert smith.create_run.call_count == (4 if rig.api is Messages else 5)
    assert len(rig.fake.requests) == 4
    assert "x-clingate-wrapper" not in rig.small.headers[0]


def test_a_patch_that_would_miss_the_gate_is_refused(rig):
    rig.client.post = functools.partial(rig.client.post)
    with pytest.raises(InvalidRequestError, match="Wrap the client first"):
        rig.wrap()


def test_a_field_that_is_not_known_to_be_harmless_escalates(rig, caplog):
    client = rig.wrap()
    harmless = {"temperature": 0, "metadata": {"user_id": "u"}, "reasoning": {"effort": "low"}}
    assert rig.api.text(rig.call(client, extra_body=harmless)) == "Cardiology"
    for unknown in ({"memory": {}}, {"reasoning": {"recall": 1}}, {"He has a canary": 1}):
        assert rig.api.text(rig.call(client, extra_body=unknown)) == "from the LLM"
    assert "`reasoning.recall`" in caplog.text
    assert "canary" not in caplog.text
    picked = rig.wrap(state=lambda **_: "A rash.")
    assert rig.api.text(rig.call(picked, extra_body={"memory": {}})) == "Cardiology"


@pytest.mark.parametrize(
    "held",
    [
        {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
        {"thread": {"type": "create"}},
        {"compaction": {"type": "summarize"}},
        {"container": "container_1"},
    ],
)
@pytest.mark.parametrize("state", [None, lambda **_: "A rash."])
def test_what_anthropic_holds_goes_to_anthropic(held, state):
    with (
        FakeGate(act()) as fake,
        MockLLM() as llm,
        Gate(fake.address) as gate,
        anthropic.Anthropic(base_url=llm.anthropic_url, api_key="test") as plain,
    ):
        create = gate.wrap(plain, ask="specialty", state=state).beta.messages.create
        assert create(model="m", max_tokens=9, messages=SAID).model == "clingate"
        assert create(model="m", max_tokens=9, messages=SAID, extra_body=held).model == "m"


def test_a_history_of_the_providers_own_replies_still_acts(rig):
    reply = rig.call(rig.client)
    if rig.api is Responses:
        theirs = reply.output
    elif rig.api is Chat:
        theirs = [reply.choices[0].message]
    else:
        theirs = [{"role": "assistant", "content": reply.content}]
    assert rig.api.text(rig.call(rig.wrap(), said=[*SAID, *theirs, *SAID])) == "Cardiology"
