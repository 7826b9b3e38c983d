"""Recording, shadowing and audits. Needs only the client's own dependencies."""

import asyncio
import enum
import json
import random
import re
import stat
import subprocess
import sys
import threading
from datetime import UTC, datetime
from unittest.mock import Mock

import grpc
import pytest

from clingate import (
    Ask,
    AsyncGate,
    Choice,
    Gate,
    InvalidRequestError,
    Noul,
    Reason,
    Score,
    last_decision,
    last_outcome,
    record_outcome,
)
from clingate.testing import FakeGate, act, escalate, fail

DESK = Choice("Which desk?", {"Skin": "rashes", "Gut": None, "Not urgent": None, "Urgent": None})
EASY = Noul("Will the small model do?")


class Site:
    """One call site that records, sync or async."""

    def __init__(self, fake, log, runner):
        self.fake, self.log, self.runner = fake, log, runner
        self.gate = (AsyncGate if runner else Gate)(fake.address, timeout=10)
        self.outcomes = []

    def wrap(self, llm=lambda _: "Skin", ask=DESK, **options):
        options = {"shadow": True, "record": self.log} | options
        if self.runner:
            options |= {name: awaited(options[name]) for name in {"fast", "draft"} & options.keys()}
            llm = awaited(llm)
        wrapped = self.gate.wrap(llm, ask=ask, on_outcome=self.outcomes.append, **options)
        return (lambda *args: self.runner.run(wrapped(*args))) if self.runner else wrapped

    def records(self):
        self.runner.run(self.gate.close()) if self.runner else self.gate.close()
        return read(self.log)

    def column(self, *names):
        rows = [tuple(record.get(name) for name in names) for record in self.records()]
        return rows if len(names) > 1 else [value for (value,) in rows]


def awaited(function):
    async def call(*args):
        return await asyncio.to_thread(function, *args)

    return call


def read(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture
def fake():
    with FakeGate(escalate(Reason.UNCERTIFIED)) as fake:
        yield fake


@pytest.fixture
def plain(fake, tmp_path):
    site = Site(fake, tmp_path / "calls.jsonl", None)
    with site.gate:
        yield site


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def site(request, plain):
    with asyncio.Runner() as runner:
        site = Site(plain.fake, plain.log, runner) if request.param else plain
        yield site
        site.records()


def test_a_record_and_its_outcome(site):
    site.fake.script(act("Gut"))
    before = datetime.now(UTC)
    assert site.wrap(lambda _: "skin.")("A rash, 日本語\u2028.") == "skin."
    id = site.outcomes[0].decision.id
    site.records()
    record_outcome(site.log, id, "Gut")
    call, outcome = site.records()
    times = [datetime.fromisoformat(line.pop("time")) for line in (call, outcome)]
    assert before <= times[0] <= times[1] <= datetime.now(UTC)
    assert call.pop("case")
    assert call.pop("llm").endswith(".call()" if site.runner else ".<lambda>()")
    assert call == {
        "version": 1,
        "kind": "call",
        "id": id,
        "sampling": "shadow",
        "question": {
            "type": "choice",
            "instructions": "Which desk?",
            "options": {"Skin": "rashes", "Gut": "", "Not urgent": "", "Urgent": ""},
        },
        "state": {"text": "A rash, 日本語\u2028."},
        "path": "answer",
        "label": "Skin",
        "gate": {"act": True, "choice": "Gut", "max_error": 0.1, "bundle": "fake"},
    }
    assert outcome == {"version": 1, "kind": "outcome", "id": id, "label": "Gut"}


def test_a_call_is_recorded_while_the_gate_is_down(plain):
    plain.fake.script(fail())
    plain.wrap(ask=Ask("inclusion", "Adult"))(["A rash."])
    [record] = plain.records()
    assert record["id"] == last_decision().id != ""
    assert (record["question"], record["subject"]) == ({"name": "inclusion"}, "Adult")
    assert (record["state"], record.get("gate")) == ({"facts": ["A rash."]}, None)


@pytest.mark.parametrize("path", ["fast", "draft"])
def test_neither_model_can_change_what_is_recorded_or_what_the_other_reads(site, path):
    seen = []

    def model(messages):
        seen.append(json.dumps(messages))
        messages[0]["content"] = "changed"
        messages.append({"role": "assistant", "content": "Gout"})
        return "Gout"

    said = [{"role": "user", "content": "My toe hurts."}]
    site.wrap(model, EASY, **{path: model})(json.loads(json.dumps(said)))
    assert site.column("state") == [{"messages": said}]
    assert seen == [json.dumps(said)] * 2


class Desk(enum.Enum):
    SKIN = "Skin"


@pytest.mark.parametrize(
    ("ask", "reply", "label"),
    [
        (DESK, " **SKIN**.\n", "Skin"),
        (DESK, "I would send this to the gut desk, given the pain.", "Gut"),
        (DESK, "This is not urgent.", "Not urgent"),
        (DESK, '```json\n{"desk": "Gut", "why": "not skin"}\n```', "Gut"),
        (DESK, {"desk": "gut"}, "Gut"),
        (DESK, Desk.SKIN, "Skin"),
        (DESK, "dermatology", "Skin"),
        (DESK, "Skin or gut.", None),
        (DESK, "It isn't skin.", None),
        (DESK, "", None),
        (DESK, object(), None),
        (EASY, "Yes, there is no fever.", "yes"),
        (EASY, "Answer: no", "no"),
        (EASY, False, "no"),
        (Score("How bad?", ["1", "2", "3"]), 2, "2"),
        (Score("How bad?", ["1", "2", "3"]), "I rate it 2/3", None),
    ],
)
def test_by_default_the_label_is_the_one_option_named(plain, caplog, ask, reply, label):
    labels = {"Skin": "Dermatology"} if ask is DESK else None
    assert plain.wrap(lambda _: reply, ask, labels=labels)("x") is reply
    assert plain.column("label") == ([label] if label else [])
    assert ("Pass label=" in caplog.text) == (label is None)


@pytest.mark.parametrize(
    ("ask", "reply", "options", "label"),
    [
        (DESK, "A non-urgent case.", {}, "A non-urgent case."),
        (DESK, "Gutter.", {"redact": str.upper}, "GUTTER."),
        (DESK, "I cannot tell. " * 9, {}, ""),
        (DESK, "Skin", {"label": lambda _: "Bills"}, "Bills"),
        (DESK, {"desk": "Bills", "why": "Skin"}, {"fields": {"why": ""}}, "Bills"),
        (DESK, '{"to": "Bills", "or": "Gut"}', {"fields": {"to": "$choice"}}, "Bills"),
        (EASY, "I have no idea.", {}, "I have no idea."),
        (Score("How bad?", ["1", "2", "3"]), "About 1.2", {}, "About 1.2"),
    ],
)
def test_an_answer_that_is_no_option_is_kept(plain, caplog, ask, reply, options, label):
    route = plain.wrap(lambda _: reply, ask, **options)
    assert [route("x"), route("y")] == [reply] * 2
    assert plain.column("label", "unlisted") == [(label, True)] * 2
    assert ["counts against the gate" in message for message in caplog.messages] == [True]


def test_the_label_comes_from_the_field_that_the_gate_would_fill(plain):
    fields = {"first": "$choice", "second": ""}
    plain.wrap(lambda _: '{"first": "Gut", "second": "Skin"}', fields=fields)("x")
    assert plain.column("label") == ["Gut"]


def test_json_escapes_hide_nothing_from_redaction(plain):
    result = {"role": "tool", "content": json.dumps({"note": "Seen:\nAnn and José"})}
    plain.wrap(redact=lambda text: re.sub(r"\b(Ann|José)\b", "X", text))([result])
    [state] = plain.column("state")
    assert json.loads(state["messages"][0]["content"]) == {"note": "Seen:\nX and X"}


def test_label_gets_a_reply_before_the_caller_can_change_it(plain):
    plain.wrap(lambda _: {"to": "gut"}, label=lambda reply: reply["to"])("x").clear()
    assert plain.column("label") == ["Gut"]


@pytest.mark.parametrize(
    ("label", "warning"),
    [
        (lambda _: None, None),
        (lambda _: ["Skin"], "not one of the question's options"),
        (Mock(side_effect=KeyError("canary")), "label= raised KeyError"),
    ],
)
def test_a_bad_label_is_skipped_with_one_warning(site, caplog, label, warning):
    route = site.wrap(label=label)
    assert [route("canary"), route("canary")] == ["Skin", "Skin"]
    assert site.records() == []
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])
    assert "canary" not in caplog.text


def test_an_llm_that_raises_is_not_recorded(site):
    with pytest.raises(OSError, match="down"):
        site.wrap(Mock(side_effect=OSError("down")), EASY, fast=str)("x")
    assert site.records() == []


def test_the_log_is_private_and_survives_a_torn_line_and_rotation(plain):
    plain.log.write_text('{"version": 1, "ki')
    plain.log.chmod(0o666)
    route = plain.wrap()
    route("first")
    plain.gate.close()
    rotated = plain.log.rename(plain.log.with_suffix(".1"))
    route("second")
    assert plain.column("state") == [{"text": "second"}]
    torn, whole = rotated.read_text().splitlines()
    assert (torn, json.loads(whole)["state"]) == ('{"version": 1, "ki', {"text": "first"})
    assert {stat.S_IMODE(path.stat().st_mode) for path in (rotated, plain.log)} == {0o600}


def test_a_relative_path_stays_where_it_was(plain, monkeypatch):
    monkeypatch.chdir(plain.log.parent)
    route = plain.wrap(record=plain.log.name)
    monkeypatch.chdir("..")
    route("x")
    assert len(plain.records()) == 1


def test_a_log_that_cannot_be_written_fails_no_call(plain, caplog):
    route = plain.wrap(record=plain.log / "missing" / "calls.jsonl")
    assert [route("canary"), route("canary")] == ["Skin", "Skin"]
    plain.gate.close()
    [warning] = caplog.messages
    assert "missing/calls.jsonl: No such file or directory" in warning


def test_a_stuck_recorder_blocks_no_call_and_its_queue_is_bounded(plain, caplog, monkeypatch):
    monkeypatch.setattr("clingate._recording.backlog._CAPACITY", 3)
    freed = threading.Event()
    route = plain.wrap(label=lambda reply: freed.wait(30) and reply)
    assert [route(str(number)) for number in range(5)] == ["Skin"] * 5
    freed.set()
    assert plain.column("state") == [{"text": text} for text in "012"]
    [warning] = caplog.messages
    assert "Too many are waiting" in warning


def run_script(site, body):
    start = f"""
import multiprocessing, resource, signal, sys, time
from concurrent.futures import ThreadPoolExecutor
from clingate import Gate, Noul
route = Gate({site.fake.address!r}, timeout=30).wrap(
    lambda _: "yes", ask=Noul("Well?"), shadow=True, record={str(site.log)!r},
    label=lambda reply: time.sleep(0.002) or reply)
def work(name):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(route, (f"{{name}} {{n}} " + "word " * 2000 for n in range(20))))
"""
    script = site.log.with_name("script.py")
    script.write_text(start + body)
    return subprocess.run([sys.executable, script], check=True, capture_output=True, text=True)


def test_threads_and_processes_share_a_log_and_flush_it_at_exit(plain):
    run_script(
        plain,
        """
if __name__ == "__main__":
    work("before")
    starts = {"a": "fork", "b": "fork", "c": "spawn"}
    children = [
        multiprocessing.get_context(how).Process(target=work, args=[name])
        for name, how in starts.items()
    ]
    for child in children:
        child.start()
    work("after")
""",
    )
    written = sorted(tuple(state["text"].split()[:2]) for state in plain.column("state"))
    names = ("before", "a", "b", "c", "after")
    assert written == sorted((name, str(n)) for name in names for n in range(20))


def test_a_pool_that_kills_its_workers_loses_no_record(plain):
    body = """
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.map(work, "ab")
"""
    run_script(plain, body)
    assert len(plain.column("state")) == 40


def test_a_full_disk_tears_at_most_one_line(plain):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000))\nwork('full')"
    assert "A call was not recorded. Cannot write" in run_script(plain, limit).stderr
    plain.wrap()("later")
    plain.gate.close()
    first, second, torn, later = plain.log.read_text().splitlines()
    assert [json.loads(line)["label"] for line in (first, second, later)] == ["yes", "yes", "Skin"]
    assert not torn.endswith("}")


def chat(*said):
    turns = [("user", text) for text in said]
    asked = [turn for each in turns for turn in (("assistant", "Go on."), each)]
    return [{"role": role, "content": text} for role, text in asked]


@pytest.mark.parametrize(
    "form",
    [list, "\n".join, " ".join, lambda said: chat(*said)],
    ids=["facts", "lines", "prose", "chat"],
)
def test_turns_of_one_patient_share_a_case_and_patients_do_not(plain, form):
    rng, words = random.Random(0), [f"sign{number}" for number in range(500)]

    def turn():
        return " ".join(rng.sample(words, rng.randint(1, 15)))

    patients = [["Hi doctor!", *(turn() for _ in range(4))] for _ in range(15)]
    route = plain.wrap()
    for end in range(2, 6):
        for said in patients:
            route(form(said[:end]))
    cases = plain.column("case")
    assert cases == cases[:15] * 4
    assert len(set(cases)) == 15


def test_a_common_first_fact_does_not_merge_records(plain):
    route = plain.wrap()
    route(["Male.", "A rash."])
    route(["Male.", "A cough."])
    assert len(set(plain.column("case"))) == 2


def test_separate_wrappers_agree_on_a_chats_case(plain):
    plain.wrap()(chat("Hello", "A rash"))
    plain.wrap()(chat("Hello", "A rash", "Since May"))
    assert len(set(plain.column("case"))) == 1


def test_a_named_case_is_hashed(plain):
    route = plain.wrap(lambda *_: "Skin", state=lambda _, s: s, conversation=lambda id, _: id)
    for arguments in (("MRN-17", "a rash"), ("MRN-17", "a summary"), ("MRN-18", "a rash")):
        route(*arguments)
    first, again, other = plain.column("case")
    assert first == again != other
    assert "MRN" not in plain.log.read_text()


@pytest.mark.parametrize("path", ["fast", "draft"])
@pytest.mark.parametrize("verdict", [act(), escalate(), escalate(Reason.EMERGENCY), fail()])
def test_a_shadow_runs_both_whatever_the_gate_says(site, path, verdict):
    site.fake.script(verdict)
    doctor = site.wrap(lambda _: "Gout", EASY, **{path: str})
    assert [doctor("gout."), doctor("Flu")] == ["Gout", "Gout"]
    subjects = ["gout.", "Flu"] if path == "draft" else [None, None]
    rows = [(path, "Gout", *each) for each in zip(["Gout", "Flu"], subjects, strict=True)]
    assert set(site.column("path", "label", "cheap", "subject")) == set(rows)


@pytest.mark.parametrize("path", ["fast", "draft"])
def test_a_slow_path_is_recorded_after_the_call_has_returned(site, path):
    returned = threading.Event()
    doctor = site.wrap(ask=EASY, timeout=0.2, **{path: lambda _: returned.wait(30) and "Gut"})
    assert doctor("x") == "Skin"
    assert not site.log.exists()
    returned.set()
    assert site.column("label", "cheap") == [("Skin", "Gut")]


def test_a_slow_sync_path_does_not_block_the_event_loop(plain):
    returned = threading.Event()
    gate = AsyncGate(plain.fake.address)
    options = {"shadow": True, "record": plain.log, "fast": lambda _: returned.wait(30) and "Gut"}

    async def main():
        async with gate:
            assert await gate.wrap(str, ask=EASY, **options)("Skin") == "Skin"
            returned.set()

    asyncio.run(main())
    assert plain.column("cheap") == ["Gut"]


@pytest.mark.parametrize("path", ["fast", "draft"])
def test_a_path_that_fails_in_shadow_fails_no_call(site, caplog, path):
    assert site.wrap(ask=EASY, **{path: Mock(side_effect=OSError("canary"))})("x") == "Skin"
    assert site.records() == []
    assert f"The {path} path raised OSError" in caplog.text
    assert "canary" not in caplog.text


def test_a_cheap_reply_without_a_label_is_a_disagreement(plain):
    plain.wrap(ask=EASY, fast=lambda _: "Hmm", label={"Skin": "Skin"}.get)("x")
    assert plain.column("label", "cheap") == [("Skin", "")]


def test_numbers_go_with_a_draft(site):
    draft = {"text": "Gout", "logprob": -0.25}
    options = {"draft": lambda _: draft, "numbers": lambda d: {"logprob": d["logprob"]}}
    options["label"] = lambda reply: reply["text"]
    site.fake.script(act())
    assert site.wrap(lambda _: {"text": "Flu"}, EASY, **options)("x") == {"text": "Flu"}
    assert site.column("cheap", "subject", "numbers") == [("Gout", "Gout", {"logprob": -0.25})]
    live = site.wrap(ask=EASY, shadow=False, **options)
    assert live("x") is draft
    assert [dict(each.asks[0].numbers) for each in site.fake.requests[1::2]] == [
        {"logprob": -0.25}
    ] * 2
    draft["logprob"] = float("nan")
    assert (live("x"), site.outcomes[-1].cause) == ("Skin", "path_failed")


@pytest.mark.parametrize("emergency", [Reason.EMERGENCY, Reason.OUT_OF_DOMAIN])
def test_an_emergency_does_not_stop_a_draft_for_a_retrospective_question(site, emergency):
    site.fake.script(
        lambda request: escalate(emergency) if request.asks[0].question == "emergency" else act()
    )
    options = {"draft": lambda _: "Adult", "shadow": False, "record": None}
    assert site.wrap(ask="inclusion", **options)("x") == "Adult"
    assert site.wrap(ask=EASY, **options)("x") == "Skin"


@pytest.mark.parametrize(
    "form", ["%A, %B %d, %Y, %I:%M %p", "%a %d %b %Y", "%dth of %B", "%B %Y", "%FT%T.%fZ"]
)
def test_a_prompt_is_the_same_on_another_day(plain, form):
    route = plain.wrap(lambda text, system: "Skin")
    for now in (datetime(2025, 5, 4, 9, 30), datetime(2026, 9, 23, 17, 5, 1, 7)):
        route("A rash.", f"It is {now:{form}}. Rate it from 1 to 5.")
    route("A rash.", f"It is {now:{form}}. Rate it from 1 to 10.")
    first, second, third = plain.column("prompt")
    assert first == second != third


def test_a_record_names_the_llm_and_hashes_its_prompt(plain):
    route = plain.wrap(lambda text, system, model, vitals: "Skin")
    route("A rash.", "Route it. Today is 2025-03-04, 09:30.", "large", {"pulse": 70})
    route("An itch.", "Route it. Today is 2025-03-05, 17:05.", "large", {"pulse": 80})
    route("A rash.", "Name the desk.", "small", {})
    first, second, third = plain.column("llm", "prompt")
    assert first == second
    assert (first[0], third[0]) == ("large", "small")
    assert first[1] != third[1]
    assert "Route" not in plain.log.read_text()


@pytest.mark.parametrize(
    "state", ["Ann itches", ["Ann itches"], [{"role": "user", "content": "Ann"}]]
)
@pytest.mark.parametrize("cheap", ["Ann has gout", "Bob has gout"])
def test_every_recorded_text_is_redacted_and_the_gate_reads_the_original(plain, state, cheap):
    def redact(text):
        return text.replace("Ann", "NAME").replace("Bob", "NAME")

    plain.fake.script(act())
    plain.wrap(lambda _: "Ann has gout", EASY, draft=lambda _: cheap, redact=redact)(state)
    [record] = plain.records()
    assert not {"Ann", "Bob"} & set(re.findall(r"\w+", json.dumps(record)))
    assert (record["label"] == record["cheap"]) == (cheap == "Ann has gout")
    assert "Ann" in str(plain.fake.requests[-1].state)


@pytest.mark.parametrize("redact", [lambda text: None, lambda text: int(text)])
def test_nothing_is_written_if_redaction_fails(plain, caplog, redact):
    assert plain.wrap(redact=redact)("Ann itches") == "Skin"
    assert plain.records() == []
    assert "redact=" in caplog.text
    assert "Ann" not in caplog.text


def test_live_calls_are_recorded_only_if_they_reach_the_llm(site):
    site.fake.script(act("Gut"), escalate(), fail(grpc.StatusCode.OUT_OF_RANGE))
    route = site.wrap(shadow=False)
    assert [route("a"), route("b"), route("too large")] == ["Gut", "Skin", "Skin"]
    assert site.column("state", "sampling") == [({"text": "b"}, "escalated")]


def test_a_live_escalation_does_not_pay_for_the_fast_path(site):
    fast = Mock()
    site.wrap(ask=EASY, shadow=False, fast=fast)("x")
    assert site.records() == []
    fast.assert_not_called()


@pytest.mark.parametrize("path", ["fast", "draft"])
@pytest.mark.parametrize("verdict", [act(), escalate(Reason.EMERGENCY)])
def test_an_audited_call_runs_both_once_and_returns_the_llms_reply(site, path, verdict):
    site.fake.script(verdict)
    small = Mock(return_value="Gut")
    assert site.wrap(ask=EASY, shadow=False, audit=1, **{path: small})("x") == "Skin"
    assert site.column("sampling", "label", "cheap") == [("random", "Skin", "Gut")]
    small.assert_called_once()


def test_the_audit_is_a_fair_coin_whatever_the_verdict(plain):
    plain.fake.script(lambda request: act("Gut") if request.state.text == "easy" else escalate())
    route = plain.wrap(shadow=False, audit=0.3)
    random.seed(0)
    expected = random.getstate()
    causes = [(route(text), last_outcome().cause) for text in ["easy", "hard"] * 200]
    assert random.getstate() == expected
    rows = plain.column("state", "sampling")
    easy, hard = (rows.count(({"text": text}, "random")) for text in ("easy", "hard"))
    # 60 of 200 are expected. Chance alone fails this less than once in a million runs.
    assert 25 < easy < 95
    assert 25 < hard < 95
    assert causes.count(("Skin", "audit")) == easy == len(rows) - 200


def test_a_stream_is_recorded_as_the_caller_reads_it(plain):
    produced = []

    def llm(text):
        for chunk in ("Sk", "in"):
            produced.append(chunk)
            yield chunk

    async def allm(text):
        for chunk in llm(text):
            yield chunk

    async def drain(stream):
        return [chunk async for chunk in stream]

    stream = plain.wrap(llm)("x")
    assert (next(stream), produced, plain.records()) == ("Sk", ["Sk"], [])
    assert list(stream) == ["in"]
    assert asyncio.run(drain(plain.wrap(allm)("x"))) == ["Sk", "in"]
    assert plain.column("label") == ["Skin", "Skin"]


def test_a_stream_that_is_dropped_or_cannot_be_watched_is_skipped(plain, caplog):
    dropped = plain.wrap(lambda _: (chunk for chunk in ("Skin", " is not it")))("x")
    assert next(dropped) == "Skin"
    dropped.close()
    own = iter(["Skin"])
    assert plain.wrap(lambda _: own)("x") is own
    assert (list(own), plain.records()) == (["Skin"], [])
    assert caplog.text.count("Its stream was not read") == 2


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"record": True}, "path"),
        ({"record": ""}, "path"),
        ({"audit": 5}, "audit"),
        ({"audit": float("nan")}, "audit"),
        ({"label": {"a": "b"}}, "label="),
        ({"label": awaited(str)}, "not async"),
        ({"numbers": dict}, "draft="),
        ({"fast": str}, "Ask a Noul"),
    ],
)
def test_bad_options_are_refused_when_wrapping(plain, options, names):
    with pytest.raises(InvalidRequestError, match=names):
        plain.wrap(**options)


@pytest.mark.parametrize(("id", "label"), [("", "Skin"), (None, "Skin"), ("a", None), ("a", " ")])
def test_an_outcome_needs_an_id_and_a_label(tmp_path, id, label):
    with pytest.raises(InvalidRequestError):
        record_outcome(tmp_path / "outcomes.jsonl", id, label)
