"""From watching calls that match no route, to a route that answers them."""

import itertools
import os
import stat
import sys

import httpx
import pytest

from clingate.testing import FakeGate, act
from clingate_tools.proxy.grouping import sites_in
from clingate_tools.proxy.sites import OpenError
from mock_llm import MockLLM

EXAMPLE = [
    {"role": "user", "content": "My chest feels crushed and I cannot breathe."},
    {"role": "assistant", "content": '{"agent": "emergency"}'},
]
NAMES = ["".join(letters) for letters in itertools.product("bcdfg", "aeiou", "lmn")][:30]
DESKS = ["skin", "gut", "chest"]
# For each system prompt, the LLM's reply to the nth patient.
REPLIES = {
    "plain": lambda n: [f"{DESKS[n % 3].title()}.", DESKS[n % 3]][n < 3],
    "yes or no": lambda n: ["Yes", "No"][n % 2],
    "router": lambda n: {"reasoning": NAMES[n], "agent": DESKS[n % 3], "confidence": n / 30},
    "flag": lambda n: {"urgent": n % 2 == 0},
    "two answers": lambda n: {"agent": DESKS[n % 3], "urgent": n % 3 == 0, "note": NAMES[n]},
    "prose": lambda n: f"Dear {NAMES[n]}, rest.",
    "constant": lambda n: "OK",
    "two choices": lambda n: DESKS[n % 3],
}


def chat(system, text, **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return {"model": "m", "messages": messages, **fields}


@pytest.fixture(scope="module")
def watched(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched") / "calls"
    with (
        MockLLM() as llm,
        start(llm.openai_url, "--record", folder) as proxy,
        httpx.Client(
            base_url=proxy.url, headers={"x-api-key": "sk-canary"}, trust_env=False
        ) as http,
    ):
        for (prompt, reply), (n, name) in itertools.product(REPLIES.items(), enumerate(NAMES)):
            llm.reply, fields = reply(n), {"n": 2} if prompt == "two choices" else {}
            system = f"{prompt}, at 2025-03-{n + 1} 09:{n:02}"
            http.post("/v1/chat/completions", json=chat(system, name, stream=n == 1, **fields))
        for stream in (False, True):
            asked = {"model": "other", "stream": stream}
            http.post(
                "/v1/responses", json=asked | {"instructions": "For Ann Canary", "input": "x"}
            )
            said = [{"role": "user", "content": "x"}]
            http.post("/v1/messages", json=asked | {"system": "For Ann Canary", "messages": said})
        llm.status = 500
        http.post("/v1/chat/completions", json=chat("failed", "x"))
    sites = {site.prompt.partition(",")[0] or site.api: site for site in sites_in(folder)}
    return folder, sites


def test_calls_are_grouped_by_site_with_what_they_cost(watched):
    _, sites = watched
    costs = {name: (site.calls, site.total_tokens) for name, site in sites.items()}
    assert costs == dict.fromkeys(REPLIES, (30, 300)) | {
        "/responses": (2, 20),
        "/v1/messages": (2, 20),
    }


def test_the_log_is_private_and_holds_no_key_and_no_one_patients_prompt(watched):
    folder, _ = watched
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for log in folder.iterdir():
        assert stat.S_IMODE(log.stat().st_mode) == 0o600
        assert "canary" not in log.read_text().lower()


@pytest.mark.parametrize(
    ("site", "values", "fields"),
    [
        ("plain", {"Skin.": "Skin.", "Gut.": "Gut.", "Chest.": "Chest."}, None),
        ("yes or no", {"yes": "Yes", "no": "No"}, None),
        ("flag", {"yes": True, "no": False}, {"urgent": "$choice"}),
        (
            "router",
            {desk: desk for desk in DESKS},
            {"reasoning": "Chosen by clingate.", "agent": "$choice", "confidence": "$probability"},
        ),
    ],
)
def test_a_closed_site_is_answered_as_its_llm_answers(watched, site, values, fields):
    answers = watched[1][site].answers()
    assert (answers.values, answers.fields) == (values, fields)


@pytest.mark.parametrize(
    ("site", "why"),
    [
        ("prose", "free text"),
        ("constant", "always the same"),
        ("two answers", "cannot write: urgent, note"),
        ("two choices", "cannot reply in their form"),
        ("/responses", "too few cases"),
    ],
)
def test_any_other_site_says_why_not(watched, site, why):
    with pytest.raises(OpenError, match=why):
        watched[1][site].answers()


def test_other_fields_are_fixed_on_request_and_never_with_one_patients_value(watched):
    fields = watched[1]["two answers"].answers("agent").fields
    assert fields == {"agent": "$choice", "urgent": False, "note": ""}


def test_redaction_keeps_a_json_reply_readable_and_covers_its_schema(start, tmp_path):
    (tmp_path / "scrub.py").write_text(
        "import re\nclean = lambda text: re.sub(r'\\bCanary|\\d', '#', text)"
    )
    folder, env = tmp_path / "calls", {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    fields = {"agent": {"enum": DESKS}, "reason": {"description": "To Canary"}, "confidence": {}}
    form = {"type": "json_schema", "json_schema": {"schema": {"properties": fields}}}
    with (
        MockLLM() as llm,
        start(llm.openai_url, "--record", folder, "--redact=scrub:clean", env=env) as proxy,
        httpx.Client(base_url=proxy.url, trust_env=False) as http,
    ):
        for n, name in enumerate(NAMES):
            llm.reply = {"agent": DESKS[n % 3], "reason": "For:\nCanary", "confidence": 0.9}
            http.post("/v1/chat/completions", json=chat("Route", name, response_format=form))
    [site] = sites_in(folder)
    assert sorted(site.answers().values) == sorted(DESKS)
    assert site.answers().fields["confidence"] == "$probability"
    assert not any("Canary" in log.read_text() for log in folder.iterdir())


HELPFUL, PREAMBLE = "You are a helpful assistant.", "You work for the Riverside clinic."
# The system prompt, the user's turn and the reply, for the nth patient.
TEMPLATES = {
    "Name the right desk": lambda n, who: (f"{who} Name the right desk.", "", DESKS[n % 3]),
    "Write a kind reply": lambda n, who: (f"{who} Write a kind reply.", "", f"Dear {NAMES[n]}"),
    "Is this a refill": lambda n, _: (HELPFUL, "Is this a refill? ", ["Yes", "No"][n % 2]),
    "Sum this message up": lambda n, _: (HELPFUL, "Sum this message up:\n", f"On {NAMES[n]}"),
    "Sort this by desk": lambda n, _: ("", "Sort this by desk: ", DESKS[n % 3]),
    "Rate how soon": lambda n, _: ("", "Rate how soon: ", ["now", "later"][n % 2]),
}


def templated(template, n):
    who = f"{PREAMBLE} The patient is {NAMES[n]} Canary. {'There are no allergies.' * (n % 5 > 0)}"
    system, before, reply = template(n, who)
    asked = chat(system, f"{before}I am {NAMES[n]}.")
    return asked | {"messages": asked["messages"][not system :]}, reply


def test_a_site_is_found_and_routed_by_the_sentence_that_its_calls_share(start, tmp_path):
    with MockLLM() as llm, FakeGate(act("skin")) as fake, httpx.Client(trust_env=False) as http:
        with start(llm.openai_url, "--record", tmp_path) as proxy:
            for n, template in itertools.product(range(30), TEMPLATES.values()):
                asked, llm.reply = templated(template, n)
                http.post(f"{proxy.url}/v1/chat/completions", json=asked)
        sites = {site.sentence: site for site in sites_in(tmp_path)}
        assert {name: site.calls for name, site in sites.items()} == dict.fromkeys(TEMPLATES, 30)
        assert not any("Canary" in log.read_text() for log in tmp_path.iterdir())
        assert PREAMBLE[:-1] not in next(tmp_path.glob("*.jsonl")).read_text()

        assert [sites[name].read for name in TEMPLATES] == ["all"] * 2 + ["chat"] * 4

        routed = ["Name the right desk", "Sort this by desk"]
        assert all(sorted(sites[name].answers().values) == sorted(DESKS) for name in routed)
        routes = "".join(f'[[route]]\nsite = "{sites[name].id}"\nask = "desk"\n' for name in routed)
        with start(llm.openai_url, "--address", fake.address, routes=routes) as proxy:
            for name, template in TEMPLATES.items():
                reply = http.post(
                    f"{proxy.url}/v1/chat/completions", json=templated(template, 7)[0]
                )
                assert (reply.json()["model"] == "clingate") == (name in routed)


@pytest.mark.parametrize(("opens_a_chat", "read"), [(False, "last"), (True, "chat")])
def test_turns_are_left_unread_only_if_no_patient_sent_them(start, tmp_path, opens_a_chat, read):
    calls = [[*EXAMPLE, {"role": "user", "content": name}] for name in NAMES]
    with (
        MockLLM() as llm,
        start(llm.openai_url, "--record", tmp_path) as proxy,
        httpx.Client(base_url=proxy.url, trust_env=False) as http,
    ):
        for messages in calls + [EXAMPLE[:1]] * opens_a_chat:
            http.post("/v1/chat/completions", json={"model": "m", "messages": messages})
    [site] = sites_in(tmp_path)
    assert (site.read, site.cases) == (read, 1 if opens_a_chat else len(NAMES))
