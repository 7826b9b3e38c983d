"""docs/how-to/proxy.md from end to end, for an application that knows nothing of the gate."""

import csv
import json
import re
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import openai
import pytest

from mock_llm import MockLLM

with (Path(__file__).parents[2] / "examples/fit/messages.csv").open() as file:
    DESKS = {row["text"]: row["label"] for row in csv.DictReader(file)}
ROUTER = [
    {"role": "system", "content": "Route this. Emergency: chest pain, not breathing."},
    {"role": "user", "content": "My chest feels crushed and I cannot breathe."},
    {"role": "assistant", "content": '{"agent": "emergency"}'},
]
WRITER = [{"role": "system", "content": "Write back."}]


def clingate(*arguments):
    command = [sys.executable, "-m", "clingate_tools", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def day(proxy):
    """The gate's replies, by message."""
    acts = {}
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="sk-canary") as client:
        ask = client.chat.completions.create
        for text in DESKS:
            said = {"role": "user", "content": text}
            routed = ask(
                model="m", messages=[*ROUTER, said], response_format={"type": "json_object"}
            )
            assert ask(model="m", messages=[*WRITER, said]).model == "m"
            if routed.model == "clingate":
                acts[text] = json.loads(routed.choices[0].message.content)
    return acts


def metric(proxy, pattern):
    address = re.search(r"metrics on (\S+)\)", proxy.line)[1]
    page = httpx.get(f"http://{address}/metrics", trust_env=False).text
    return re.search(f"^clingate_{pattern}", page, re.M)[1]


@pytest.mark.slow
def test_watch_fit_switch_on_stop_refit_and_roll_back(start, until, tmp_path):
    calls, live, first, new = (tmp_path / name for name in ("calls", "live", "first", "new"))
    desks = dict(DESKS)

    def reply(body):
        system, *_, text = (message["content"] for message in body["messages"])
        routed = {"agent": desks[text], "reasoning": f"It says: {text}", "confidence": 0.9}
        return routed if "Route" in system else f"Thank you for writing: {text}"

    def wrong(acts):
        return sum(got["agent"] != desks[text] for text, got in acts.items()) / len(acts)

    def serving():
        return metric(proxy, r'server_bundle{clingate_bundle="(\w+)"')

    def publish(bundle):
        before = serving()
        shutil.copytree(bundle, live, dirs_exist_ok=True)
        until(lambda: serving() != before)

    def reroute(extra):
        proxy.routes.write_text(route.replace("audit = 0.02", extra))
        loads = proxy.log().count("now serves")
        proxy.process.send_signal(signal.SIGHUP)
        until(lambda: proxy.log().count("now serves") > loads)

    with MockLLM(reply) as llm:
        with start(llm.openai_url, "--record", calls) as proxy:
            assert day(proxy) == {}
        report = json.loads(clingate("sites", calls, "--max-error=0.3", "--json"))
        router, writer = sorted(report["sites"], key=lambda site: site["prompt"])
        assert (router["calls"], router["tokens"]) == (len(DESKS), 10 * len(DESKS))
        assert set(router["options"]) == set(DESKS.values())
        assert 0 < router["saved"]["calls"] <= len(DESKS)
        assert "free text" in writer["why_not"]

        fit = ["sites", calls, "--fit", router["site"], "--name=desk", "--max-error=0.3"]
        route = clingate(*fit, "--out", first)
        shutil.copytree(first, live)
        flags = "--record", calls, "--model", live, "--metrics=127.0.0.1:0"
        with start(llm.openai_url, *flags, routes=route) as proxy:
            llm.requests.clear()
            acts, original = day(proxy), serving()
            assert len(llm.requests) == 2 * len(DESKS) - len(acts)
            assert len(acts) > router["saved"]["calls"] / 2
            assert {tuple(got) for got in acts.values()} == {("agent", "reasoning", "confidence")}
            assert wrong(acts) <= 0.3

            # The LLM begins to give answers that the gate has never seen.
            desks |= {text: f"{desk}-team" for text, desk in DESKS.items() if desk != "gut"}
            changed = datetime.now(UTC).isoformat()
            reroute("audit = 0.5")
            day(proxy)
            until(lambda: "desk has stopped acting" in proxy.log())
            assert day(proxy) == {}

            reroute("shadow = true")
            day(proxy)
            clingate(*fit, "--since", changed, "--out", new)
            both = "--question=desk", "--model", live, "--candidate", new, "--json"
            compared = json.loads(clingate("eval", calls, "--since", changed, *both))
            tables = compared["sections"]["comparison"]["opening"]["tables"]
            row = tables["Live and candidate"]["0.30"]
            assert row["Live errors"]["value"] > 0.3 > row["Candidate errors"]["value"]

            reroute("")
            (live / "weights.safetensors").write_text("damaged")
            until(lambda: metric(proxy, r"server_reload_refused\S* (\d)") == "1")
            assert serving() == original
            publish(new)
            assert wrong(day(proxy)) <= 0.3
            publish(first)
            assert serving() == original

    assert not any("canary" in log.read_text() for log in calls.iterdir())
    assert not any(text in proxy.log() for text in ["canary", *DESKS])
