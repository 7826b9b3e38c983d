import asyncio
import gzip
import json
import random
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import httpx
import pytest
import trustme
import typesafe_sdk
from hypothesis import given, settings
from hypothesis import strategies as st
from jevcompat.runner import run as run_jevcompat
from typer.testing import CliRunner

from clingate import Ask, Choice, Gate, Noul, Score
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.request import definition_of
from clingate_server.transports.http_body import zstd
from clingate_server.transports.http_server import HttpServer
from clingate_server.transports.listener import ListenError, Security
from clingate_tools.cli.app import app
from mock_llm import OFFLINE

ROUTE = "/v1/systemone"
JSON = {"content-type": "application/json"}
CANARY = "quarrington"
LIMIT = 1 << 20
RASH = ["I have an itchy rash on both elbows.", "It flakes in winter.", "I have no fever."]
FEVER = {"type": "noul", "instructions": "Does the patient have a fever?"}
FITTED = {
    "skin": Noul("Is it the skin?", yes="A rash"),
    "part": Choice("Which part?", {"joint": None, "skin": "A rash"}),
    "depth": Score("How near the surface?", {"deep": "In a joint", "shallow": None}),
}


def complaint(rng, skin):
    trouble = rng.choice(["an itchy rash", "dry flaky skin"] if skin else ["stiffness", "an ache"])
    place = rng.choice(["knee", "elbow", "wrist", "ankle", "shoulder"])
    return f"I have had {trouble} at my {place} for {rng.randrange(2, 400)} days."


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """One real fit, served under each of the Python client's three kinds of question."""
    folder, rng = tmp_path_factory.mktemp("fitted"), random.Random(0)
    rows = [f"{complaint(rng, n % 2)},{'yes' if n % 2 else 'no'}" for n in range(300)]
    (folder / "rows.csv").write_text("\n".join(["text,label", *dict.fromkeys(rows)]))
    fit = ["fit", f"{folder}/rows.csv", "--name=skin", f"--out={folder}/skin", "--retrospective"]
    assert CliRunner().invoke(app, fit, catch_exceptions=False).exit_code == 0
    files = {file.name: file.read_bytes() for file in (folder / "skin").iterdir()}
    for name, asked in FITTED.items():
        definition = definition_of(pb.Ask(ad_hoc=asked.to_proto()), "")
        manifest = json.loads(files["bundle.json"]) | {"name": name}
        question, options = manifest["questions"][0], list(definition.options)
        question |= {"name": name, "type": definition.type, "options": options}
        question["fingerprint"] = definition.fingerprint
        for certificate in question["certificates"]:
            certificate["option"] = options[certificate["option"] == "yes"]
        (folder / name).mkdir(exist_ok=True)
        for file, data in (files | {"bundle.json": json.dumps(manifest).encode()}).items():
            (folder / name / file).write_bytes(data)
    return [f"--model={folder / name}" for name in FITTED]


@pytest.fixture(scope="module")
def server(serving, bundles, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("http") / "log", *bundles) as server:
        yield server
    assert (server.process.returncode, server.log.read_text()) == (0, "")


@pytest.fixture(scope="module")
def client(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    for name, value in (OFFLINE | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)


def body(state=RASH, question=FEVER, **extra):
    return {"model": "jev-latest", "state": state, "questions": {"q": question}, **extra}


def answer(client, *arguments, **extra):
    return (
        client.post(ROUTE, json=body(*arguments, **extra)).raise_for_status().json()["answers"]["q"]
    )


def conforms(url, key=None):
    report = run_jevcompat(url, key=key)
    assert [result.id for result in report.results if result.status == "fail"] == []
    return report.conformant


def test_every_check_of_jevcompat_passes(server):
    assert conforms(server.url)


def test_the_sdk_gets_the_answers_that_grpc_does(server):
    state = " ".join([*RASH, *(f"On day {day} it was the same." for day in range(60))])
    levels, organs = ["Calm", "Itchy"], {"skin": "Rashes", "heart": None}
    with typesafe_sdk.TypeSafeClient(api_key="local", base_url=server.url) as sdk:
        questions = {
            "noul": typesafe_sdk.Noul(instructions="Any fever?", criteria={"true": "Feverish"}),
            "choice": typesafe_sdk.Choice(instructions="Which organ?", criteria=organs),
            "score": typesafe_sdk.Score(instructions="How is it?", criteria=levels),
        }
        reply = sdk.system_one(state=state, questions=questions, extra_body={"x_max_error": 0.22})
        assert "jev-latest" in [model.name for model in sdk.models.list().models]
        with pytest.raises(typesafe_sdk.TypeSafeUnprocessableEntityError, match="specialty"):
            sdk.system_one(
                state=state,
                questions={"q": {"type": "noul", "instructions": "?", "x_question": "x"}},
            )
    with Gate(server.address, timeout=30) as gate:
        asks = Noul("Any fever?", yes="Feverish"), Choice("Which organ?", organs)
        expected = gate.decide(state, [*asks, Score("How is it?", levels)]).answers
    raw = reply.raw_http_response
    assert raw.request.headers["content-encoding"] == "zstd"
    assert reply.nouls["noul"].noul == expected["noul"].probabilities["yes"]
    assert reply.choices["choice"].probabilities == expected["choice"].probabilities
    assert reply.scores["score"].score == expected["score"].probabilities["Itchy"]
    assert reply.usage.input_tokens > len(state.split())
    verdict = {name: raw.json()[f"x_{name}"] for name in ("act", "reason", "max_error", "id")}
    assert verdict == {
        "act": False,
        "reason": "UNCERTIFIED",
        "max_error": 0.2,
        "id": reply.request_id,
    }


def test_pydantic_ai(server):
    from pydantic import BaseModel, Field
    from pydantic_ai import Agent
    from pydantic_ai.models.system_one import SystemOneModel
    from pydantic_ai.providers.system_one import SystemOneProvider

    class Findings(BaseModel):
        organ: Literal["heart", "skin"] = Field(description="Which organ is affected?")
        fever: bool = Field(description="Does the patient have a fever?")
        rash: bool = Field(description="Does the patient have a rash?")

    async def run():
        model = SystemOneModel("jev-latest", provider=SystemOneProvider(base_url=server.url))
        async with Agent(model, output_type=Findings) as agent:
            return (await agent.run(" ".join(RASH))).output

    assert asyncio.run(run()) == Findings(organ="skin", fever=False, rash=True)


def test_litellm(server, client):
    import litellm

    reply = litellm.systemone(
        "typesafe/jev-latest", RASH, {"q": FEVER}, api_key="local", api_base=server.url
    )
    assert reply.answers["q"].noul == answer(client)["noul"]


def test_the_examples_in_the_docs_run(server, client, capsys):
    page = (Path(__file__).parents[2] / "docs/reference/http.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.S))
    assert "http://127.0.0.1:8080" in blocks["python"]
    exec(blocks["python"].replace("http://127.0.0.1:8080", server.url), {})
    assert capsys.readouterr().out == "True False\n"
    posted = client.post(ROUTE, content=blocks["sh"].split("'")[-2], headers=JSON)
    assert posted.json()["answers"]["route"]["choice"] == "Dermatology"
    assert answer(client, "A man of 40.", json.loads(blocks["json"]))["x_question"] == "inclusion"


def test_served_questions_are_asked_by_name(server, client):
    criterion = {"x_question": "exclusion", "x_subject": "A rash in the past year"}
    with Gate(server.address, timeout=30) as gate:
        asks = ["specialty", "sufficient", Ask(*criterion.values())]
        expected = gate.decide(RASH, asks, max_error=0.3, as_of="2026-05-01").answers
    for asked in ({"x_question": "specialty"}, criterion):
        got = answer(client, RASH, asked, x_max_error=0.3, x_as_of="2026-05-01")
        its = expected[asked["x_question"]]
        assert (got["choice"], got["probabilities"]) == (its.choice, its.probabilities)
        assert (got["x_act"], got["x_reason"]) == (its.act, its.reason.name)
        assert (got["x_p_act"], got["x_threshold"]) == (its.p_act, its.threshold)
        assert tuple(got["x_supporting_facts"]) == its.supporting_facts
    got = answer(client, RASH, {"type": "noul", "x_question": "sufficient"})
    assert got["noul"] == expected["sufficient"].probabilities["yes"]
    assert answer(client, RASH, {"x_question": "depth"})["legend"] == {"0": "deep", "1": "shallow"}
    levels = {"type": "score", "x_question": "depth", "criteria": [{"deep": "A joint"}, "shallow"]}
    assert answer(client, RASH, levels)["legend"]["1"] == "shallow"
    assert client.get("/v1/models").json()["x_questions"]["exclusion"]["takes_subject"]


@pytest.mark.parametrize(
    ("name", "criteria", "recognised"),
    [
        ("skin", {"true": "A rash"}, True),
        ("skin", {"false": None, "true": "A rash"}, True),
        ("skin", {"false": "A rash"}, False),
        ("part", {"skin": "A rash", "joint": None}, True),
        ("part", {"skin": None, "joint": None}, False),
        ("depth", ["deep: In a joint", "shallow"], True),
        ("depth", [{"deep": "In a joint"}, "shallow"], True),
        ("depth", [{"description": "In a joint", "name": "deep"}, "shallow"], True),
        ("depth", ["shallow", "deep: In a joint"], False),
    ],
)
def test_a_question_fitted_from_python_acts_over_http(client, name, criteria, recognised):
    asked = {"type": Ask(FITTED[name]).default_key, "instructions": FITTED[name].instructions}
    got = answer(client, complaint(random.Random(1), True), asked | {"criteria": criteria})
    assert (got["x_question"], got["x_act"]) == (name if recognised else "ad_hoc", recognised)
    if recognised:
        assert got.get("choice") == "skin" or got.get("x_level") == 1 or got["noul"] > 0.5


def test_false_is_a_denial_and_null_is_neither(client):
    false, null, true = (answer(client, {"fever": v})["noul"] for v in (False, None, True))
    assert false < 0.2 < null < 0.6 < true


def raw(state):
    return json.dumps(body("STATE")).encode().replace(b'"STATE"', state)


def image(url):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": url}]}]


BAD = {
    "empty": b"",
    "not an object": b"[]",
    "deep": raw(b"[" * 100_000 + b"]" * 100_000),
    "surrogate": raw(b'"quarrington \\ud800"'),
    "latin-1": raw(b'"quarrington \xe9"'),
    "nan": raw(b"[NaN]"),
    "infinite": raw(b"[1e999]"),
    "repeated key": raw(b'{"quarrington": 1, "quarrington": 2}'),
    "number": body(7),
    "image": body(image(CANARY)),
    "tool calls": body([{"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": 1}]),
    "assets": body(assets={CANARY: {}}),
    "type": {"state": "a", "questions": {CANARY: {"type": CANARY}}},
    "no key": {"state": "a", "questions": {"": FEVER}},
    "field": body(question=FEVER | {CANARY: 1}),
    "side": body(question=FEVER | {"criteria": {CANARY: "a"}}),
    "description": body(question={"type": "choice", "criteria": {CANARY: 1}}),
    "name": body(question={"x_question": CANARY}),
    "wrong type": body(question=FEVER | {"x_question": "specialty"}),
    "wrong options": body(
        question={"type": "choice", "x_question": "part", "criteria": {"a": "", "b": ""}}
    ),
    "levels out of order": body(
        question={"type": "score", "x_question": "depth", "criteria": ["shallow", "deep"]}
    ),
    "no subject": body(question={"x_question": "answer_ok"}),
    "numbers": body(question=FEVER | {"x_subject": "a", "x_numbers": {CANARY: CANARY}}),
    "huge number": body(x_max_error=10**400),
    "max_error": body(x_max_error=2),
    "as_of": body(x_as_of=CANARY),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_a_422_that_quotes_nothing(client, name):
    content = BAD[name] if isinstance(BAD[name], bytes) else json.dumps(BAD[name])
    response = client.post(ROUTE, content=content, headers=JSON)
    assert (response.status_code, response.json()["detail"][0]["loc"][0]) == (422, "body")
    assert CANARY not in response.text
    assert response.headers["x-typesafe-request-id"]


KNOWN = """role content user tool assistant type text tool_calls function arguments name description
tool_result true false no fever noul choice score part"""
WORDS = st.sampled_from(KNOWN.split()) | st.text(max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant"]), "content": VALUES},
    optional={"type": VALUES, "tool_calls": VALUES},
)
QUESTION = st.fixed_dictionaries(
    {"type": st.sampled_from(["noul", "choice", "score"]), "criteria": VALUES},
    optional={"instructions": VALUES, "x_question": WORDS, "x_subject": WORDS},
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(state=VALUES | st.lists(MESSAGES, max_size=2), question=st.just(FEVER) | QUESTION)
def test_no_json_is_a_server_error(client, state, question):
    response = client.post(ROUTE, content=json.dumps(body(state, question)), headers=JSON)
    assert response.status_code in (200, 422)


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_the_limit_is_on_decompressed_bytes(client, coding, compress):
    def post(content):
        return client.post(ROUTE, content=content, headers=JSON | {"content-encoding": coding})

    fits = (b"\xef\xbb\xbf" + json.dumps(body()).encode()).ljust(LIMIT)
    assert post(compress(fits)).json()["answers"]["q"] == answer(client)
    assert post(compress(fits + b" ")).status_code == 413
    # Several frames in a row, which would make a gigabyte.
    assert post(compress(bytes(10 * LIMIT)) * 100).status_code == 413
    assert post(compress(fits)[:-4]).status_code == post(b"plain").status_code == 400


def test_past_a_limit_names_the_flag(client):
    for content, code, flag in [
        (json.dumps(body("a" * LIMIT)), 413, "--max-request-bytes"),
        (iter([b" " * LIMIT, b" "]), 413, "--max-request-bytes"),
        (json.dumps(body({"k" * 60: [1] * 100_000})), 400, "--max-request-bytes"),
        (
            json.dumps(body(question=FEVER | {"x_subject": "ache " * 9000})),
            400,
            "--max-fact-tokens",
        ),
    ]:
        response = client.post(ROUTE, content=content, headers=JSON)
        detail = response.json()["detail"]
        assert (response.status_code, detail["error_type"]) == (code, "max_tokens_exceeded")
        assert flag in detail["message"]


def test_a_web_page_cannot_reach_it(server, client):
    content, port = json.dumps(body()), server.url.rpartition(":")[2]
    for headers, code in [
        ({}, 415),
        ({"content-type": "text/plain; application/json"}, 415),
        ({"content-type": "multipart/form-data; boundary=x"}, 415),
        (JSON | {"content-encoding": "br"}, 415),
        (JSON | {"host": f"page.example:{port}"}, 403),
        (JSON | {"host": "localhost.example"}, 403),
        ({"content-type": "Application/JSON; charset=utf-8", "host": f"localhost:{port}"}, 200),
    ]:
        assert client.post(ROUTE, content=content, headers=headers).status_code == code
    assert client.get("/v1/models", headers={"host": "page.example"}).status_code == 403
    preflight = client.options(ROUTE, headers={"origin": "http://page.example"})
    assert preflight.status_code == 405
    assert "base URL" in client.post(f"{ROUTE}/", json=body()).json()["detail"]["message"]


def test_an_unsafe_or_taken_address_stops_the_start(server, tmp_path):
    with pytest.raises(ListenError, match="--allow-unauthenticated"):
        HttpServer("0.0.0.0:0", Security())
    with pytest.raises(ListenError, match="in use"):
        HttpServer(server.url.removeprefix("http://"), Security())
    (tmp_path / "pem").write_text("not a certificate")
    with pytest.raises(ListenError, match="PEM"):
        HttpServer("127.0.0.1:0", Security(tls_cert=tmp_path / "pem", tls_key=tmp_path / "pem"))


def test_mutual_tls_and_no_model(serving, tmp_path):
    ours, theirs = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(tmp_path / "ca")
    ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    flags = ["--tls-cert", tmp_path / "pem", "--tls-key", tmp_path / "pem"]
    flags += ["--tls-client-ca", tmp_path / "ca", "--model", tmp_path, "--escalate-on-bad-model"]

    def post(url, authority):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        ours.configure_trust(context)
        if authority:
            authority.issue_cert("agent").configure_cert(context)
        return httpx.post(url + ROUTE, json=body(), verify=context, trust_env=False)

    with serving(tmp_path / "log", *flags) as server:
        assert post(server.url, ours).status_code == 503
        plain = server.url.replace("https", "http")
        for url, authority in [(server.url, theirs), (server.url, None), (plain, None)]:
            with pytest.raises(httpx.TransportError):
                post(url, authority)


def test_a_guarded_sidecar_from_load_to_sigterm(serving, tmp_path, otlp, unseen, until):
    flags = ["--threads=1", "--max-queue=0", "--drain-delay=1"]
    headers = {"authorization": "Bearer open-sesame", "host": "clingate.example"}
    with (
        serving(tmp_path / "log", *flags, CLINGATE_TOKEN="open-sesame", **otlp.env) as server,
        httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        assert conforms(server.url, "open-sesame")
        assert client.get("/v1/models", headers={"authorization": ""}).status_code == 401

        def post(count):
            return client.post(ROUTE, json=body(list(unseen(count).state.facts)))

        crowded = {response.status_code for response in pool.map(post, [600] * 4)}
        assert crowded == {200, 429}

        asked = {"type": "choice", "instructions": CANARY, "criteria": {CANARY: None}}
        content = json.dumps({"state": CANARY, "questions": {CANARY: asked}}).encode()
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as slow:
            head = f"POST {ROUTE}?{CANARY} HTTP/1.1\nHost: a\nAuthorization: Bearer open-sesame\n"
            head += f"traceparent: 00-{'ab' * 16}-{'cd' * 8}-01\nContent-Type: application/json\n"
            head += f"Content-Length: {len(content)}\n\n"
            slow.sendall(head.replace("\n", "\r\n").encode() + content[:-1])
            server.process.terminate()
            served = []

            def refused():
                try:
                    served.append(post(1).status_code)
                # One that the kernel had accepted as the listener closed is reset, unread.
                except (httpx.NetworkError, httpx.RemoteProtocolError):
                    return True

            until(refused)
            slow.sendall(content[-1:])
            assert slow.recv(100).startswith(b"HTTP/1.1 200")
        assert (set(served), server.process.wait()) == ({200}, 0)

    (span,) = (found for found in otlp.spans() if found["span"].trace_id == b"\xab" * 16)
    assert (span["rpc.system.name"], span["clingate.reason"]) == ("http", "UNCERTIFIED")
    calls = {
        otlp.labels(p)["rpc.status_code"]: p.count for p in otlp.points("rpc.server.call.duration")
    }
    assert calls["OK"] == otlp.total("decisions") > len(served)
    assert calls["RESOURCE_EXHAUSTED"] > 0
    assert not any(CANARY.encode() in data for _, data in otlp.exports)
    assert server.log.read_text() == ""


def test_only_a_hold_says_what_is_missing(client):
    said, asked = "I have been feeling tired for months.", {"x_question": "sufficient"}
    assert answer(client, said, asked, x_max_error=0.3)["x_missing"][:2] == ["course", "severity"]
    assert "x_missing" not in answer(client, said, asked, x_max_error=0.01)
