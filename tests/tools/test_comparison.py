import json
import os
import random

import pytest
from sklearn.metrics import f1_score
from typer.testing import CliRunner

from clingate.testing import FakeGate, act
from clingate_agents.prescreen import LABELS
from clingate_tools.cli.app import app
from mock_llm import MockLLM, asked

TRUTH = {"Adult": "met", "Diabetes": "insufficient", "Stroke": "not_met", "Gout": "met"}
CASES = [
    {"patient": patient, "note": f"CANARY {patient}.", "criterion": criterion, "label": label}
    | {"type": "inclusion" if criterion in ("Adult", "Diabetes") else "exclusion"}
    for patient in "ab"
    for criterion, label in TRUTH.items()
]


@pytest.fixture
def write(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return tmp_path / name

    return write


def run(*arguments):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)])


def measured(*arguments):
    """The tables with each figure as its value, and the notes."""
    result = run(*arguments, "--json")
    assert result.exit_code == 0, (result.output, result.exception)
    assert "CANARY" not in result.output
    section = json.loads(result.stdout)["sections"]["criteria"]
    return {
        title: {
            name: {k: v["value"] if isinstance(v, dict) else v for k, v in row.items()}
            for name, row in table.items()
        }
        for title, table in section["tables"].items()
    }, section["notes"]


def test_arms_that_are_run_give_every_table(write, tmp_path):
    def reply(body):
        criteria = asked(body)["criteria"]
        # In a batch of all four, it forgets the last.
        said = [{"id": each["id"], "label": TRUTH[each["text"]]} for each in criteria[:3]]
        return {"findings": [each | {"quotes": [], "explanation": ""} for each in said]}

    arms = [f"--arm={name}" for name in ("gate", "llm-single", "llm-batch", "gate+llm-batch")]
    with FakeGate(act("met")) as fake, MockLLM(reply) as llm:
        tables, _ = measured(
            *(
                write("cases.jsonl", CASES),
                *arms,
                "--address",
                fake.address,
                "--prices",
                1000,
                2000,
            ),
            *("--llm-url", llm.openai_url, "--llm-model=m", "--html", tmp_path / "r.html"),
        )
    assert len(llm.requests) == 8 + 2 + 2
    quality = [(row["accuracy"], row["failed"]) for row in tables["Quality"].values()]
    assert quality == [(0.5, 0), (1, 0), (0.75, 2), (0.75, 0)]
    assert tables["Quality"]["gate"]["macro-F1"] == pytest.approx(2 / 3 / 3)
    changes = tables["Changed labels"]["llm-batch − gate"]
    assert changes == {"changed": 6, "corrected": 4, "damaged": 2, "net": 2}
    assert tables["Paired differences"]["llm-batch − llm-single"]["accuracy"] == -0.25
    assert tables["Confusion: llm-batch"]["met"]["failed"] == 2
    assert tables["Insufficient"]["gate"]["to definite"] == 1
    assert tables["Probabilities"]["gate"]["Brier"] == 1
    burden = {"share sent to an LLM": 0.5, "calls": 1, "tokens": 10, "errors": 1}
    assert tables["Per patient"]["gate+llm-batch"] == burden
    # Each call is 7 tokens in and 3 out.
    assert tables["Time and cost"]["llm-single"]["cost per 1,000"] == pytest.approx(13)
    assert tables["Time and cost"]["llm-batch"]["cost per 1,000"] == pytest.approx(13 / 4)
    assert tables["Time and cost"]["llm-batch"]["job median (s)"] > 0
    assert "Paired differences" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("yes", "no"), [({"act": True}, {"act": False}), ({"acts_at": [0.1]}, {"acts_at": [0.2]})]
)
def test_recorded_arms_follow_the_prescreeners_policy(write, yes, no):
    sure = [c | {"label": "met"} | (no if c["criterion"] == "Diabetes" else yes) for c in CASES]
    llm = [case | {"seconds": 0.5} for case in CASES[:-1]]
    tables, _ = measured(
        write("cases.jsonl", CASES),
        f"--arm=mine={write('mine.jsonl', reversed(sure))}",
        f"--arm=big={write('big.jsonl', llm)}",
        "--arm=mine+big",
    )
    assert tables["Per patient"]["mine+big"]["share sent to an LLM"] == 0.75
    assert tables["Quality"]["mine+big"] == tables["Quality"]["big"]
    assert tables["Quality"]["big"]["failed"] == 1
    assert tables["Time and cost"]["big"]["job median (s)"] == 1.75


def test_macro_f1_agrees_with_scikit_learn_and_patients_are_resampled_whole(write):
    rng = random.Random(0)
    truth = rng.choices(LABELS[:3], k=200)
    # One patient is all right, and the other is guessed at.
    said = truth[:100] + rng.choices([*LABELS, "nonsense"], k=100)
    cases = [CASES[n // 100 * 4] | {"id": n, "label": label} for n, label in enumerate(truth)]
    rows = write("p.jsonl", ({"id": n, "label": label} for n, label in enumerate(said)))
    result = run(write("cases.jsonl", cases), f"--arm=p={rows}", "--json")
    figure = json.loads(result.stdout)["sections"]["criteria"]["tables"]["Quality"]["p"]["macro-F1"]
    assert figure["value"] == pytest.approx(
        f1_score(truth, said, labels=LABELS[:3], average="macro")
    )
    assert figure["low"] < 0.4
    assert figure["high"] == 1


@pytest.mark.parametrize(
    ("cases", "rows", "arm", "message"),
    [
        ([CASES[0] | {"label": "maybe"}], CASES, "gate", "row 1: `label` must be one of"),
        ([CASES[0] | {"type": "both"}], CASES, "gate", "row 1: `type` must be"),
        (CASES, CASES, "gaet", "gaet is not an arm"),
        (CASES, CASES, "gpt4", "trialgpt-criteria only"),
        (CASES, CASES, "p+gate", "needs a column `act`"),
        (CASES, CASES * 2, "gate", "row 9: .* is not unique"),
        (CASES, [CASES[0] | {"patient": "z"}], "gate", "No row"),
        (CASES, [CASES[0] | {"p_met": 80}], "gate", "add up to 1"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(write, cases, rows, arm, message):
    result = run(write("c.jsonl", cases), f"--arm=p={write('p.jsonl', rows)}", f"--arm={arm}")
    with pytest.raises(ValueError, match=message):
        raise result.exception


@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
def test_trialgpt_gives_gpt4s_answers_and_says_that_the_gate_has_seen_it():
    with FakeGate(act("met")) as fake:
        tables, notes = measured("--arm=gpt4", "--arm=gate+gpt4", "--address", fake.address)
    assert tables["Quality"]["gpt4"]["accuracy"] == pytest.approx(0.87, abs=0.01)
    assert any(note.startswith("gate+gpt4: NOT HELD OUT") for note in notes)
    assert not fake.requests[0].state.facts[0].startswith("0.")
