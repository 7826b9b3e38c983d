"""A route's options, a gate that fails, and mistakes in the settings."""

import json
import re
import subprocess
import sys
from pathlib import Path

import grpc
import httpx
import pytest

from clingate import Gate, Reason
from clingate.testing import FakeGate, act, escalate, fail
from clingate_tools.proxy import routes
from mock_llm import MockLLM


def say(url, system, content="I itch.", headers=None, **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": content}]
    body = {"model": "m", "messages": messages, **fields}
    return httpx.post(f"{url}/v1/chat/completions", json=body, headers=headers, trust_env=False)


def text(reply):
    return reply.json()["choices"][0]["message"]["content"]


def test_a_shadow_records_what_the_llm_said_but_no_error_key_or_prompt(rig, until):
    rig.fake.script(act("gut"))
    rig.llm.reply, rig.llm.status = "Skin.", 429
    assert say(rig.url, "Pick a desk.", "Refused.").status_code == 429
    rig.llm.status = 200
    headers = {"X-Clingate-Conversation": "p1", "Authorization": "Bearer sk-canary"}
    assert text(say(rig.url, "Pick a desk.", "First.", headers)) == "Skin."
    assert "[DONE]" in say(rig.url, "Pick a desk.", "Second.", headers, stream=True).text
    log = rig.folder / "route-own-question.jsonl"
    until(lambda: log.exists() and log.read_text().count("\n") == 2)
    first, second = map(json.loads, log.read_text().splitlines())
    assert second["state"] == {"messages": [{"role": "user", "content": "Second."}]}
    for record in (first, second):
        assert (record["label"], record["gate"]["choice"], record["llm"]) == ("skin", "gut", "m")
    assert (first["case"], first["prompt"]) == (second["case"], second["prompt"])
    assert not re.search("canary|Pick a desk", log.read_text())
    assert len(rig.llm.requests) == 3


def test_an_audit_calls_the_llm_and_is_counted(rig, until):
    rig.llm.reply = "Neurology"
    assert text(say(rig.url, "Audit me.")) == "Neurology"
    url = "http://{}/metrics".format(re.search(r"metrics on ([\d.:]+)", rig.proxy.line)[1])
    disagreed = r'clingate_client_audits_total\{.*"disagree".*\} 1'
    until(lambda: re.search(disagreed, httpx.get(url, trust_env=False).text))


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2},
        {"memory": "of the patient"},
        {"response_format": {"type": "json_object"}},
        {"content": [{"type": "image_url", "image_url": {"url": "data:,"}}]},
    ],
)
def test_what_the_gate_cannot_read_or_write_goes_to_the_llm(rig, fields):
    assert text(say(rig.url, "Name the specialty.", **fields)) == "from the LLM"


def test_a_prompt_that_stops_every_call_is_pointed_out_and_can_be_left_unread(rig):
    rig.fake.script(escalate(reason=Reason.OUT_OF_DOMAIN))
    with httpx.Client(base_url=rig.url, trust_env=False) as http:
        asked = {"model": "m", "instructions": "Name the specialty.", "input": "I itch."}
        for _ in range(50):
            assert 'read = "chat"' not in rig.proxy.log()
            http.post("/v1/responses", json=asked)
        assert 'read = "chat"' in rig.proxy.log()

        said = [("system", "Emergency: chest pain"), ("user", "I itch."), ("assistant", "Where?")]
        messages = [{"role": role, "content": content} for role, content in said]
        messages[-1]["reasoning_content"] = "She may be choking."
        http.post("/v1/chat/completions", json={"model": "m", "messages": messages})
    sent = [turn.content for turn in rig.fake.requests[-1].state.messages]
    assert sent == ["I itch.", "She may be choking.", "Where?"]


def test_the_patient_cannot_choose_a_route(rig):
    assert text(say(rig.url, "Reply kindly.", "Name the specialty.")) == "from the LLM"
    assert not rig.fake.requests


@pytest.mark.parametrize("code", ["UNAVAILABLE", "UNAUTHENTICATED", "INVALID_ARGUMENT", "UNKNOWN"])
def test_whatever_is_wrong_with_the_gate_the_llm_is_called_once(rig, code):
    rig.fake.script(fail(grpc.StatusCode[code]))
    assert text(say(rig.url, "Name the specialty.")) == "from the LLM"
    assert len(rig.llm.requests) == 1


def test_it_starts_without_its_gate_and_finds_it_later(start, until, tmp_path):
    address = f"unix:{tmp_path}/gate"
    route = '[[route]]\nmodel = "m"\nask = "specialty"'
    with MockLLM() as llm, start(llm.openai_url, "--address", address, routes=route) as proxy:
        assert text(say(proxy.url, "Route.")) == "from the LLM"
        with FakeGate(act("Cardiology"), address=address):
            until(lambda: text(say(proxy.url, "Route.")) == "Cardiology")


def test_redaction_covers_both_kinds_of_log_and_stopping_writes_them(start, tmp_path):
    route = '[[route]]\nsystem_contains = "Route"\nask = "specialty"\nshadow = true'
    with MockLLM("Dermatology") as llm, FakeGate(act("Dermatology")) as fake:
        flags = "--address", fake.address, "--record", tmp_path, "--redact=builtins:str.upper"
        with start(llm.openai_url, *flags, routes=route) as proxy:
            say(proxy.url, "Route.")
            say(proxy.url, "Reply.")
    logs = [path.read_text() for path in tmp_path.iterdir()]
    assert [("I ITCH." in log, "itch" in log) for log in logs] == [(True, False)] * 2


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[[route]]\nask = "specialty"', "route 1: it would take every call"),
        ('[[route]]\nsystem_contains = ""\nask = "intent"', "`system_contains`: String should"),
        ('[[route]]\nmodel = "m"\nasks = "intent"', "`asks` is not a key"),
        ('[[route]]\nmodel = "m"', "`ask` must be"),
        ('[[route]]\nmodel = "m"\nask = "intent"\nshadow = "no"', "`shadow`: Input should"),
        ('[[route]]\nmodel = "m"\nask = "intent"\naudit = 5', "audit must be a share"),
        ('[[route]]\nmodel = "m"\nask = "intent"\nredact = "no_such:f"', "`redact`: Invalid"),
        ('[[route]]\nheader = { x-key = ["canary"] }\nask = "intent"', "`header`: Input should"),
        ('[route]\nmodel = "m"\nask = "intent"', r"Begin each route with \[\[route"),
        ("[[route]]\nmodel = m", "line 2"),
    ],
)
def test_a_mistake_in_the_routes_is_named(tmp_path, toml, message):
    path = tmp_path / "routes.toml"
    path.write_text(toml, "utf-8-sig")
    with pytest.raises(ValueError, match=message) as error:
        routes.read(path, Gate(f"unix:{tmp_path}/gate"), None, None)
    assert "canary" not in str(error.value)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--listen=0.0.0.0:0", "CLINGATE_PROXY_TOKEN"),
        ("--upstream=http://user:canary@{closed}", "takes no credentials"),
        ("--upstream={closed}", "must be a URL"),
        ("--routes={routes}", "Route 1 asks desk"),
    ],
)
def test_an_unsafe_or_bad_setting_stops_it_at_the_start(closed, tmp_path, flag, message):
    (desk := tmp_path / "routes.toml").write_text('[[route]]\nmodel = "m"\nask = "desk"')
    command = [sys.executable, "-m", "clingate_tools", "proxy", f"--upstream=http://{closed}"]
    command += ["--listen=127.0.0.1:0", flag.format(closed=closed, routes=desk)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, message in done.stderr, "canary" in done.stderr) == (1, True, False)


def test_the_manuals_route_answers_a_router(start):
    page = (Path(__file__).parents[2] / "docs/how-to/proxy.md").read_text("utf-8")
    [route] = re.findall(r"```toml\n(.*?)```", page, re.S)
    fields = {"agent": {"enum": ["Dermatology"]}, "reasoning": {}, "confidence": {"type": "number"}}
    wanted = {"type": "json_schema", "json_schema": {"schema": {"properties": fields}}}
    with (
        MockLLM() as llm,
        FakeGate(act("Dermatology")) as fake,
        start(llm.openai_url, "--address", fake.address, routes=route) as proxy,
    ):
        reply = json.loads(text(say(proxy.url, "Name the specialty.", response_format=wanted)))
    assert reply == {"agent": "Dermatology", "reasoning": "Chosen by clingate.", "confidence": 0.99}
