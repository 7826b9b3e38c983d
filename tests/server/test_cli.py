import json
import re
import socket
import subprocess
import sys

import pytest

FACTS = ["A 30-year-old man has an itchy rash.", "It is on both elbows."]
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


def test_a_mistake_or_a_missing_gate_is_one_line(decide, cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = cli("decide", FACTS[0], CLINGATE_ADDRESS=f"127.0.0.1:{closed.getsockname()[1]}")
    for result, named in [(decide(FACTS[0], "--ask=x"), "specialty"), (down, "clingate serve")]:
        [line] = result.stderr.splitlines()
        assert (result.returncode, named in line) == (1, True)


def test_the_embedded_gate_ignores_settings_meant_for_another(cli):
    other = {"CLINGATE_TLS": "1", "CLINGATE_TOKEN": "t", "CLINGATE_LISTEN": "not an address"}
    assert json.loads(cli("decide", *FACTS, "--json", **other).stdout)["fact_count"] == 2


def test_the_demo(cli):
    result = cli("demo", COLUMNS="200")
    assert result.returncode == 0, result.stderr
    lines = [line.rstrip() for line in result.stdout.splitlines()]
    assert max(map(len, lines)) <= 80
    acted = [line for line in lines if re.search(r" act +CERTIFIED", line)]
    escalated = [line for line in lines if " escalate " in line]
    assert acted
    assert not any("stand-in LLM" in line for line in acted)
    assert all("stand-in LLM" in line for line in escalated)
    assert f"{len(acted)} of {len(acted) + len(escalated)} LLM calls saved" in result.stdout
    assert re.search("Chest pain +escalate +EMERGENCY", result.stdout)
    assert re.search("Dinner plans +escalate +OUT_OF_DOMAIN", result.stdout)
    assert re.search("Only tired +escalate", result.stdout)


@pytest.mark.parametrize("missing", ["typer", "onnxruntime"])
def test_without_the_extra_the_command_says_what_to_install(missing):
    program = (
        f"import sys; sys.modules['{missing}'] = None\n"
        "from clingate_server.__main__ import main; main()"
    )
    command = [sys.executable, "-c", program, "serve", "--listen=127.0.0.1:0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "pip install '.[server]'" in result.stderr) == (1, True)


def test_a_downloaded_encoder_serves_offline(cli, gate, tmp_path):
    assert cli("download", tmp_path / "encoder").returncode == 0
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    result = cli("decide", *FACTS, "--json", CLINGATE_ENCODER=str(tmp_path / "encoder"), **offline)
    assert json.loads(result.stdout)["answers"] == gate.decide(FACTS).to_dict()["answers"]
