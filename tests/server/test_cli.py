import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

FACTS = ["A 30-year-old man has an itchy rash.", "It is on both elbows."]
MESSAGE = "I have had itchy, scaly patches on my elbows for months. What could this rash be?"
CHAT = [{"role": "user", "content": fact} for fact in FACTS]


@pytest.fixture
def decide(cli, address):
    return lambda *arguments, **options: cli("decide", "--address", address, *arguments, **options)


@pytest.mark.parametrize(
    "content",
    ["\ufeff" + "\r\n\r\n".join(FACTS), json.dumps(FACTS), json.dumps({"messages": CHAT})],
    ids=["text from Windows", "facts", "chat"],
)
def test_files_and_stdin_give_the_same_facts(decide, tmp_path, content):
    file = tmp_path / "state"
    file.write_bytes(content.encode())
    for result in (
        decide("--json", "--show-facts", file),
        decide("--file", file, CLINGATE_JSON="1", CLINGATE_SHOW_FACTS="1"),
        decide("--json", "--show-facts", stdin=content),
    ):
        assert json.loads(result.stdout)["facts"] == FACTS


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (FACTS[0].encode("utf-16"), "UTF-8"),
        (FACTS[0].encode("utf-16-le"), "UTF-8"),
        (json.dumps(FACTS).encode()[:-1], "not valid JSON"),
        (b'{"note": "A rash."}', "list of facts"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(decide, tmp_path, data, named):
    (tmp_path / "state").write_bytes(data)
    result = decide(tmp_path / "state")
    assert (result.returncode, named in result.stderr) == (1, True)


def test_json_is_the_clients_decision(decide, gate):
    result = decide(*FACTS, "--json", "--max-error=0.25")
    printed, expected = json.loads(result.stdout), gate.decide(FACTS, max_error=0.25).to_dict()
    assert printed["answers"] == expected["answers"]
    assert printed["max_error"] == 0.25


def test_the_table_has_bars_and_leaves_text_as_text(decide):
    fact = "A rash [/bold] for two days :pill:"
    result = decide(fact, "--show-facts", "--ask=specialty", "--ask=answer_ok=[red]Eczema")
    for expected in (fact, "answer_ok=[red]Eczema", "█", "Decision: escalate"):
        assert expected in result.stdout


def test_a_message_is_also_asked_its_intent_and_urgency(decide):
    def answers(*facts):
        return json.loads(decide(*facts, "--json", "--max-error=0.2").stdout)["answers"]

    single = answers(MESSAGE)
    assert list(single) == ["specialty", "sufficient", "intent", "urgency"]
    assert (single["intent"]["choice"], single["urgency"]["act"]) == ("symptom", True)
    assert list(answers(MESSAGE, "They flake in winter.")) == ["specialty", "sufficient"]
    shown = decide(MESSAGE, "--max-error=0.2").stdout
    assert "It would act if asked only: specialty, intent, urgency." in shown
    shown = decide(MESSAGE, "--max-error=0.2", "--ask=intent", "--ask=urgency").stdout
    assert "Emergency check: cleared\nDecision: act CERTIFIED\nfacts: 2" in shown


@pytest.mark.parametrize(
    ("state", "shown", "emergency", "because"),
    [
        (MESSAGE, "cleared\n", False, []),
        ("Tengo un sarpullido en los codos desde hace meses.", "unsure", None, []),
        ("Thanks for the cream. He is not breathing.", "flagged\n", True, ["He is not breathing."]),
        ("I want to kill myself.", "flagged, for self-harm", True, ["I want to kill myself."]),
    ],
)
def test_the_emergency_check_is_shown(decide, state, shown, emergency, because):
    text, printed = decide(state).stdout, json.loads(decide(state, "--json").stdout)
    assert f"Emergency check: {shown}" in text
    assert re.findall("because: (.*)", text) == printed["emergency_facts"] == because
    assert (printed["emergency"], printed["self_harm"]) == (emergency, "self-harm" in shown)


def test_a_check_that_did_not_run_is_not_called_unsure(decide):
    assert "Emergency check: skipped" in decide(*FACTS, "--ask=inclusion=Age 18 or over").stdout


def test_a_huge_file_is_refused_unread(decide, cli, address, tmp_path):
    with (file := tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(1 << 36)
    for result, named in [
        (decide(file), "--max-request-bytes"),
        (cli("replay", file, "--address", address), "over the limit"),
    ]:
        assert (result.returncode, named in result.stderr) == (1, True)


def test_an_output_that_cannot_be_written_stops_the_work(cli, tmp_path):
    (note := tmp_path / "note.txt").write_text("He died of a stroke.")
    (output := tmp_path / "out.json").symlink_to(tmp_path / "gone/out.json")
    result = cli("adjudicate", note, "--json-file", output, COLUMNS="400")
    assert (result.returncode, "cannot be written" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "loading"), [("serve", "typer"), ("serve", "onnxruntime"), ("decide", "numpy")]
)
def test_ctrl_c_at_the_start_is_quiet(command, loading):
    arguments = [command, "--listen=127.0.0.1:0" if command == "serve" else MESSAGE]
    with subprocess.Popen(
        [sys.executable, "-m", "clingate_tools", *arguments],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A job that a shell put in the background would ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(f" {loading}" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        said = [line for line in process.stderr if not line.startswith("import time:")]
    assert (said, process.returncode in (130, -signal.SIGINT)) == ([], True)


def test_a_mistake_or_a_missing_gate_is_one_line(decide, cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = cli("decide", FACTS[0], CLINGATE_ADDRESS=f"127.0.0.1:{closed.getsockname()[1]}")
    for result, named in [(decide(FACTS[0], "--ask=x"), "specialty"), (down, "clingate serve")]:
        [line] = result.stderr.splitlines()
        assert (result.returncode, named in line) == (1, True)


def test_a_gate_in_the_command_ignores_settings_meant_for_another(cli):
    other = {"CLINGATE_TLS": "1", "CLINGATE_TOKEN": "t", "CLINGATE_LISTEN": "not an address"}
    assert json.loads(cli("decide", *FACTS, "--json", **other).stdout)["fact_count"] == 2


def test_the_demo(cli):
    result = cli("demo", COLUMNS="200")
    assert result.returncode == 0, result.stderr
    lines = [line.rstrip() for line in result.stdout.splitlines()]
    assert max(map(len, lines)) <= 80
    assert re.search("send a refill.* refill ", result.stdout)
    assert re.search("inhaler.* ALARM +ALARM +ALARM", result.stdout)
    assert re.search("Me duele.* ask LLM +ask LLM +ask LLM", result.stdout)
    acts, calls, asked = map(
        int, re.search(r"(\d+) of (\d+) calls.*LLM (\d+)", result.stdout).groups()
    )
    assert asked == result.stdout.count("ask LLM")
    assert acts == calls - asked - len(re.findall("ALARM|CRISIS", result.stdout)) >= calls / 3
    suggested = shlex.split(lines[-1].partition("clingate ")[2])
    assert "Decision: act" in cli(*suggested).stdout


@pytest.mark.parametrize("missing", ["typer", "onnxruntime"])
def test_without_the_extra_the_command_says_what_to_install(missing):
    program = (
        f"import sys; sys.modules['{missing}'] = None\n"
        "from clingate_tools.__main__ import main; main()"
    )
    command = [sys.executable, "-c", program, "serve", "--listen=127.0.0.1:0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "pip install '.[server]'" in result.stderr) == (1, True)


@pytest.fixture
def offline(tmp_path):
    return {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1", "CLINGATE_ENCODER": ""}


def test_the_default_gate_downloads_nothing(cli, gate, offline):
    result = cli("decide", *FACTS, "--json", **offline)
    assert json.loads(result.stdout)["answers"] == gate.decide(FACTS).to_dict()["answers"]


@pytest.mark.slow
def test_a_downloaded_encoder_serves_a_format_1_bundle_offline(cli, offline, tmp_path):
    old = Path(__file__).parents[1] / "format1/bundles/desk"
    command = "decide", MESSAGE, "--json", "--model", old, "--ask=desk"
    assert "clingate download" in cli(*command, **offline).stderr
    assert cli("download", tmp_path / "encoder").returncode == 0
    result = cli(*command, **offline | {"CLINGATE_ENCODER": str(tmp_path / "encoder")})
    assert json.loads(result.stdout)["answers"] == json.loads(cli(*command).stdout)["answers"]
