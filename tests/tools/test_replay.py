"""`clingate replay`."""

import csv
import json
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest

from clingate import Reason
from clingate.testing import FakeGate, act, escalate

CHATS = Path(__file__).parents[2] / "examples/chats.jsonl"


def chat(*said):
    pairs = ((("user", words), ("assistant", "And?")) for words in said)
    return [{"role": role, "content": text} for pair in pairs for role, text in pair]


def verdict(request):
    """From max_error 0.15, routes a rash, and finds no evidence enough."""
    words = str(request.state)
    if "bleeding" in words:
        return escalate(Reason.EMERGENCY)
    if request.max_error < 0.15 or "rash" not in words:
        return escalate(Reason.UNCERTIFIED)
    return act("Dermatology", sufficient="no")


@pytest.fixture
def replay(cli):
    with FakeGate(verdict) as fake:
        fake.info.max_error_grid.extend([0.1, 0.15])
        for name in ("specialty", "sufficient", "answer_ok"):
            fake.info.questions.add(name=name, takes_subject=name == "answer_ok")
        yield lambda *arguments: cli("replay", "--address", fake.address, *arguments)


def test_counts_are_what_a_wrapper_would_do(replay, jsonl):
    picture = [{"role": "user", "content": [{"type": "image_url"}]}]
    file = jsonl(
        {"id": "long", "messages": chat("A rash", "Itchy", "Red", "Dry")},
        {"facts": ["Another rash", "On the arm"]},
        "I am bleeding",
        picture,
    )
    done = replay(file, "--json", "--max-error", 0.15, "--max-holds", 2, "--show-facts")
    routing, holding = json.loads(done.stdout)["questions"].values()
    assert (routing["calls"], [level["avoided"] for level in routing["levels"]]) == (4, [0, 2])
    assert (holding["calls"], [level["avoided"] for level in holding["levels"]]) == (8, [0, 3])
    assert holding["levels"][1]["escalated"] == {
        "HOLD_ENDED": 2,
        "EXTRA_TURN": 1,
        "EMERGENCY": 1,
        "UNREADABLE": 1,
    }
    assert [(act["id"], act["turn"], act["facts"][0]) for act in routing["review"]] == [
        ("long", 4, "A rash"),
        ("line 2", 2, "Another rash"),
    ]
    assert not done.stderr


def test_an_unknown_role_is_reported_wherever_it_stands(replay, jsonl):
    file = jsonl([*chat("A rash"), {"role": "patient", "content": "Now bleeding"}])
    done = replay(file, "--json", "--ask", "specialty")
    levels = json.loads(done.stdout)["questions"]["specialty"]["levels"]
    assert levels[1]["escalated"] == {"UNREADABLE": 1}


def test_first_turns_hides_the_rest(replay, jsonl):
    file = jsonl(chat("A rash", "Itchy", "Now bleeding"))
    done = replay(file, "--json", "--max-error", 0.15, "--first-turns", 2)
    routing, holding = (each["levels"][1] for each in json.loads(done.stdout)["questions"].values())
    assert (routing["avoided"], holding["avoided"]) == (1, 2)


def test_the_report_says_when_nothing_is_saved_and_prints_text_as_text(replay, jsonl):
    file = jsonl("A rash [/bold] \x1b[2J")
    assert "saves nothing here. To review its acts, pass --max-error 0.15" in replay(file).stdout
    assert "A rash [/bold] [2J" in replay(file, "--max-error", 0.15, "--show-facts").stdout


def test_no_patient_text_is_printed_unless_asked_for(replay, jsonl):
    file = jsonl({"id": "case 7", "text": "A rash like a zebra"})
    for form in ([], ["--json"]):
        done = replay(file, "--max-error", 0.15, *form)
        assert ("case 7" in done.stdout, "zebra" in done.stdout + done.stderr) == (True, False)


def test_single_messages_are_also_asked_intent_and_urgency(cli, address, jsonl):
    rash = "I have had itchy, scaly patches on my elbows for months. What could this rash be?"
    others = "He is not breathing.", "I want to kill myself.", "Me pica mucho la piel de los codos."

    def report(*cases, flags=()):
        done = cli(
            "replay", jsonl(*cases), "--address", address, "--json", "--max-error=0.2", *flags
        )
        return json.loads(done.stdout)

    found = report(rash, *others)
    assert found["emergency"] == {"flagged": 2, "cleared": 1, "unsure": 1, "self_harm": 1}
    acts = {name: [act["choice"] for act in q["review"]] for name, q in found["questions"].items()}
    assert acts["intent"] == ["symptom"]
    assert acts["urgency"] in (["routine"], ["self_care"])
    longer = chat(rash, "They flake.")
    assert list(report(longer)["questions"]) == ["specialty", "sufficient"]
    assert report(longer, flags=["--first-turns=1"])["questions"]["intent"]["review"]


def test_a_file_saved_on_windows_reads_the_same(replay, tmp_path):
    saved = tmp_path / "windows.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + CHATS.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert json.loads(replay(saved, "--json").stdout) == json.loads(replay(CHATS, "--json").stdout)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n", "is empty"),
        (b'"ok"\n{"text": "zebra', "line 2: not valid JSON"),
        (b'{"conversations": ["zebra"]}', "row 1: it does not hold one case"),
        (b'[{"content": "zebra"}]', "row 1: it does not hold one case"),
        ('"zebra"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_not_quoted(replay, tmp_path, content, cause):
    (file := tmp_path / "bad.jsonl").write_bytes(content)
    done = replay(file)
    assert (done.returncode, cause in done.stderr, "zebra" in done.stderr) == (1, True, False)


def test_a_question_with_a_subject_is_refused(replay):
    assert "Ask one of: specialty, sufficient." in replay(CHATS, "--ask", "answer_ok").stderr


def test_a_real_sidecar_agrees_with_decide(cli, gate, address, jsonl):
    chats = [json.loads(line)["messages"] for line in CHATS.read_text().splitlines()]
    with (CHATS.parent / "fit/messages.csv").open() as file:
        chats += [chat(row["text"]) for row in islice(csv.DictReader(file), 12)]
    done = cli("replay", jsonl(*chats), "--address", address, "--ask", "specialty", "--json")
    levels = json.loads(done.stdout)["questions"]["specialty"]["levels"]
    # An agent asks before it writes its last reply, so the gate never reads that reply.
    chats = [chat[:-1] if chat[-1]["role"] == "assistant" else chat for chat in chats]
    assert [level["max_error"] for level in levels] == list(gate.info().max_error_grid)
    for level in levels:
        decisions = list(gate.decide_many(chats, "specialty", max_error=level["max_error"]))
        assert level["avoided"] == sum(decision.act for decision in decisions)
        assert level["escalated"] == Counter(d.reason.name for d in decisions if not d.act)
    # With any model, some plain complaint acts and the chest pain does not.
    assert 0 < levels[-1]["avoided"] < len(chats)


def test_questions_replayed_together_count_as_each_does_alone(cli, address, jsonl):
    chats = [json.loads(line)["messages"] for line in CHATS.read_text().splitlines()]
    with (CHATS.parent / "fit/messages.csv").open() as file:
        file = jsonl(*chats, *(row["text"] for row in islice(csv.DictReader(file), 20)))

    def replayed(*asks):
        return json.loads(cli("replay", file, "--address", address, "--json", *asks).stdout)

    together = replayed()["questions"]
    assert len(together) == 4
    assert together == {name: replayed("--ask", name)["questions"][name] for name in together}


def test_a_retrospective_question_is_not_stopped_by_the_check_on_another(cli, jsonl):
    def reply(request):
        waiting = any(ask.question == "specialty" for ask in request.asks)
        return escalate(Reason.EMERGENCY) if waiting else act("stroke")

    with FakeGate(reply) as fake:
        fake.info.questions.add(name="specialty")
        fake.info.questions.add(name="cause", retrospective=True)
        asks = "--ask=specialty", "--ask=cause"
        done = cli("replay", jsonl("He collapsed"), "--address", fake.address, "--json", *asks)
    questions = json.loads(done.stdout)["questions"]
    assert [each["levels"][0]["avoided"] for each in questions.values()] == [0, 1]


def test_each_fair_call_of_a_log_is_asked_about(replay, jsonl):
    def call(id, *said, sampling="shadow"):
        fields = {"id": id, "case": said[0], "time": f"2026-03-0{id}", "sampling": sampling}
        fields |= {"question": {"name": "specialty"}, "state": {"messages": chat(*said)[:-1]}}
        return {"version": 1, "kind": "call", "path": "answer", "label": "Other"} | fields

    file = jsonl(
        call("1", "An old rash"),
        call("2", "A rash"),
        call("3", "A rash", "Now bleeding"),
        call("4", "A hard rash", sampling="escalated"),
    )
    report = json.loads(replay(file, "--json", "--since=2026-03-02").stdout)
    assert (report["transcripts"], [*report["questions"]]) == (1, ["specialty"])
    assert report["questions"]["specialty"]["levels"][1] == {
        "max_error": 0.15,
        "avoided": 1,
        "escalated": {"EMERGENCY": 1},
    }
