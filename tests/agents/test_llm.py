"""What the agents accept from an LLM's server, through the real SDK."""

import json
import random
import re

import pytest
from pydantic import BaseModel, Field

from clingate import Gate
from clingate.testing import FakeGate, escalate
from clingate_agents import LLM, Document, LLMError, Prescreener, Record, parse_trial
from clingate_agents.llm.address import address
from mock_llm import MockLLM, asked

SENTENCES = [
    "Zebulon has had type 2 diabetes since 2011, and takes metformin 1000 mg twice a day.",
    "He doesn't smoke, and he says that he's not had any pain in the chest.",
    "BP 132/84, HR 71, HbA1c 7.9%, creatinine 88 µmol/L.\n",
]
ANSWER = '{"pattern": ["rash"]}'


class Form(BaseModel):
    pattern: list[str] = Field(min_length=1)


def note(sentences, seed=0):
    return {"text": " ".join(random.Random(seed).choices(SENTENCES, k=sentences))}


def tokens(body):
    """About what a real tokenizer gives."""
    text = " ".join(message["content"] for message in body["messages"])
    return len(re.findall(r"[^\W\d]{1,8}|\d{1,3}|[^\w\s]", text))


def cut_to(context):
    return lambda body: min(tokens(body), context)


def halved_past(context):
    return lambda body: tokens(body) if tokens(body) < context else context // 2 + 2


@pytest.fixture
def server():
    with MockLLM(ANSWER) as server:
        yield server


@pytest.fixture
def llm(server):
    with LLM(server.openai_url, "m", retries=0) as llm:
        yield llm


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("ollama", [cut_to, halved_past])
def test_a_prompt_fails_if_and_only_if_the_server_cut_it(server, llm, ollama, seed):
    rng = random.Random(seed)
    context = rng.choice([2048, 4096, 8000])
    server.count, outcomes = ollama(context), set()
    for share in (0.1, 0.5, 0.9, 1.1, 1.4, 6):
        server.requests.clear()
        try:
            llm.ask_for(Form, "Read.", note(int(context * share / 21), seed))
            problem = ""
        except LLMError as error:
            problem = str(error)
        was_cut = server.count(server.requests[0]) < tokens(server.requests[0])
        assert ("context length" in problem, bool(problem)) == (was_cut, was_cut)
        outcomes.add(was_cut)
    assert outcomes == {False, True}


def test_a_large_cut_is_seen_at_any_context_with_no_second_call(server, llm):
    server.count = cut_to(777)
    with pytest.raises(LLMError, match="only 777 tokens") as caught:
        llm.ask("Read.", note(100))
    assert (len(server.requests), caught.value.reply.input_tokens) == (1, 777)


def test_a_tokenizer_that_keeps_each_word_whole_is_believed(server, llm):
    server.count = lambda body: len(body["messages"][1]["content"].split())
    assert llm.ask("Read.", {"text": "I don't think it's bad, but I'm not sure. " * 40}).complete


@pytest.mark.parametrize("refuses_more", [False, True])
def test_a_whole_prompt_of_a_contexts_size_is_accepted(server, llm, refuses_more):
    server.count = lambda body: 2048 + tokens(body) - tokens(server.requests[0])
    server.refuse = lambda body: refuses_more and server.count(body) > 2048 and {"message": "Long"}
    value, reply = llm.ask_for(Form, "Read.", note(90))
    assert (value.pattern, server.requests[1]["max_tokens"]) == (["rash"], 16)
    assert reply.input_tokens == 2048 + (0 if refuses_more else server.count(server.requests[1]))


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0}, {"prompt_tokens": "many"}])
def test_a_server_that_does_not_count_is_still_usable(server, llm, usage):
    server.fields = {"usage": usage}
    assert llm.ask("Read.", note(100)).input_tokens == 0


def test_no_finding_is_accepted_on_a_record_that_was_cut(server, llm):
    said = {"quotes": [], "explanation": "Because.", "label": "met"}
    server.reply = lambda b: {"findings": [said | {"id": c["id"]} for c in asked(b)["criteria"]]}
    trial = parse_trial("Inclusion:\n- Adult\n- Diabetes")
    record = Record("p", (Document("note", note(300)["text"]),))
    with FakeGate(escalate(choice="insufficient")) as fake, Gate(fake.address) as gate:
        for context, outcome in [(2048, (None, "failed")), (32768, ("met", "llm"))]:
            server.count = cut_to(context)
            findings = Prescreener(gate, llm).assess(record, trial).findings
            assert [(each.label, each.decided_by) for each in findings] == [outcome] * 2


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"message": {"content": None, "refusal": "Not for Zebulon."}}, "refused"),
        ({"message": {"content": ANSWER, "refusal": "Not for Zebulon."}}, "refused"),
        ({"finish_reason": "content_filter"}, "content filter"),
        ({"finish_reason": "content_filter", "message": None}, "content filter"),
        *(
            ({"finish_reason": reason}, "before the reply was finished")
            for reason in ("abort", "error", "tool_calls", "next year's Zebulon", None, ["stop"])
        ),
        ({"message": {"content": f"<think>Zebulon. {ANSWER}"}}, "reasoning"),
        ({"message": {"content": "<think>Zebulon"}, "finish_reason": "length"}, "reasoning"),
        ({"message": {"content": "<think>Zebulon</think>\n"}}, "reasoning"),
        ({"message": {"content": "", "reasoning_content": ANSWER}}, "reasoning"),
    ],
)
def test_what_is_not_an_answer_fails_by_name_and_is_not_kept(server, tmp_path, choice, cause):
    server.choice, journal = choice, tmp_path / "journal"
    with LLM(server.openai_url, "m", journal=journal) as llm:
        for ask in (llm.ask, lambda *given: llm.ask_for(Form, *given)):
            with pytest.raises(LLMError, match=cause) as caught:
                ask("Read.", note(1))
            assert "Zebulon" not in str(caught.value)
            assert (caught.value.reply.complete, caught.value.reply.output_tokens) == (False, 3)
    assert len(journal.read_text().splitlines()) == 1


def test_a_filtered_prompt_is_named_and_not_quoted(server, llm):
    server.refuse = lambda body: {"code": "content_filter", "message": "Zebulon", "param": "prompt"}
    with pytest.raises(LLMError, match="content filter") as caught:
        llm.ask("Read.", note(1))
    assert ("Zebulon" in str(caught.value), caught.value.__context__) == (False, None)


@pytest.mark.parametrize(
    "content",
    [
        f'<think>\nPerhaps {{"pattern": ["gout"]}}.\n</think>\n\n{ANSWER}',
        f"The template opened this.</think>{ANSWER}",
        f"<think>One.</think><think>Two.</think>{ANSWER}",
        f"<thinking>Hm.</thinking>{ANSWER}",
        f"[THINK]Hm.[/THINK]{ANSWER}",
        [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": ANSWER}],
    ],
)
def test_reasoning_is_not_part_of_the_answer(server, llm, content):
    server.choice = {"message": {"content": content}, "finish_reason": "eos"}
    assert llm.ask("Read.", {}).text == ANSWER
    assert llm.ask_for(Form, "Read.", {})[0].pattern == ["rash"]


def test_a_tag_in_the_record_is_only_text(server, llm):
    server.reply = lambda body: {"pattern": [asked(body)["text"]]}
    said = "I <think> so </think> twice"
    assert llm.ask_for(Form, "Quote.", {"text": said})[0].pattern == [said]
    assert "<" not in server.requests[0]["messages"][1]["content"]


def test_an_older_journals_reply_to_a_cut_prompt_is_asked_again(server, tmp_path):
    journal, server.count = tmp_path / "journal", tokens

    def resumed():
        with LLM(server.openai_url, "m", journal=journal) as llm:
            return llm.ask("Read.", note(200)).resumed

    assert (resumed(), resumed()) == (False, True)
    header, line = journal.read_text().splitlines()
    key, kept = json.loads(line)
    del kept["checked"]
    for change in ({}, {"input_tokens": 700}, {"input_tokens": 4096}, {"text": "<think>Hm"}):
        journal.write_text(f"{header}\n{json.dumps([key, kept | change])}\n")
        assert resumed() == (not change)


def test_the_limit_is_renamed_only_for_a_server_that_asks(server):
    def limits():
        return [{k: v for k, v in body.items() if "tokens" in k} for body in server.requests]

    old, new = {"max_tokens": 50}, {"max_completion_tokens": 50}
    with LLM(server.openai_url, "m", options=old) as llm:
        server.refuse = lambda body: {"message": "max_tokens or max_completion_tokens is too large"}
        with pytest.raises(LLMError, match="HTTP 400"):
            llm.ask("Read.", {})
        server.refuse = None
        llm.ask("Read.", {})
        server.refuse = lambda body: "max_tokens" in body and {"message": "max_completion_tokens"}
        assert llm.ask("Read.", {}).complete
        assert llm.ask("Read.", {}).complete
    assert limits() == [old, new, old, old, new, new]


def test_bounds_are_dropped_for_a_server_that_refuses_them_and_still_checked(server, llm):
    server.refuse = lambda body: "minItems" in str(body) and {"message": "minItems: not permitted"}
    assert llm.ask_for(Form, "Read.", {})[0].pattern == ["rash"]
    server.reply = {"pattern": []}
    with pytest.raises(LLMError, match="does not fit the schema"):
        llm.ask_for(Form, "Read.", {})
    assert ["minItems" in str(body) for body in server.requests] == [True, False, False]
    assert "pattern" in server.requests[1]["response_format"]["json_schema"]["schema"]["properties"]


@pytest.mark.parametrize(
    "path", ["/", "/openai/deployments/m", "/openai/deployments/m/chat/completions"]
)
def test_an_azure_deployment(server, path):
    url = f"{server.anthropic_url}{path}?api-version=2024-10-21"
    for key in ("key", "eyJ.entra.token"):
        with LLM(url, "m", api_key=key) as llm:
            assert llm.ask_for(Form, "Read.", {})[0].pattern == ["rash"]
    assert server.paths == ["/openai/deployments/m/chat/completions?api-version=2024-10-21"] * 2
    assert [headers.get("api-key") for headers in server.headers] == ["key", None]
    assert server.headers[1]["authorization"] == "Bearer eyJ.entra.token"
    assert "minItems" not in str(server.requests)


@pytest.mark.parametrize("path", ["", "/", "/openai/v1/", "/openai/v1/chat/completions"])
def test_an_azure_resource_with_no_version_is_its_v1_api(path):
    host = "https://clinic.openai.azure.com"
    assert address(host + path, "m") == (f"{host}/openai/v1", {}, True)


def test_another_servers_query_is_kept_and_it_gets_no_azure_header(server):
    with LLM(f"{server.openai_url}?site=north", "m") as llm:
        llm.ask("Read.", {})
    assert server.paths == ["/v1/chat/completions?site=north"]
    assert "api-key" not in server.headers[0]


@pytest.mark.parametrize("url", ["127.0.0.1:8000/v1", "http://", "http://[", "http://127.0.0.1:x"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(LLMError, match="base URL"):
        LLM(url, "m")
