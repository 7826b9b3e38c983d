"""`fit --ask-llm`, against a loopback LLM."""

import json
import stat

import pytest
from typer import BadParameter

from clingate import Choice
from clingate_agents.llm import LLMError
from mock_llm import MockLLM, asked

DESKS = {"skin": "rashes", "gut": "", "joints": "", "ears": ""}
OPTIONS = [f"--option={name}={meaning}" for name, meaning in DESKS.items()]


@pytest.fixture
def llm(messages):
    known = dict(messages)
    with MockLLM(lambda body: f"{known[asked(body)['text']].title()}.") as llm:
        yield llm


@pytest.fixture
def flags(llm):
    return ["--ask-llm", "--llm-url", llm.openai_url, "--llm-model=m", "--instructions=Desk?"]


@pytest.fixture
def inbox(messages):
    return [{"text": text} for text, _ in messages[:80]]


def test_it_resumes_pays_for_each_case_once_and_fits_the_llms_answers(
    fit, llm, flags, inbox, messages, tmp_path
):
    def run():
        more = [*OPTIONS, "--retrospective", "--workers=1", "--save-labels", tmp_path / "l.jsonl"]
        return fit(inbox + inbox[:5], *flags, *more, "--prices", 1e4, 1e5, out=tmp_path / "a/out")

    def failing(body):
        llm.status = 401 if len(llm.requests) == 30 else 200
        return answer(body)

    answer, llm.reply = llm.reply, failing
    with pytest.raises(LLMError, match="HTTP 401"):
        run()
    assert not (tmp_path / "a/out").exists()
    llm.reply, llm.status, llm.requests[:] = answer, 200, []
    found = run()
    assert len(llm.requests) == 50
    assert "\n- skin: rashes\n" in llm.requests[0]["messages"][0]["content"]
    assert "50 calls, 350 tokens in and 150 out, for a price of 18.50" in found.report["notes"][0]
    assert (found.report["cases"], found.report["bound_on"]) == (80, "disagreement with the LLM")
    assert {(c.llms, c.labelled_by) for c in found.question.certificates} == {(("m",), "the LLM m")}
    assert found.decide(messages[0][0], Choice("Desk?", DESKS)).answers[0].question == "mine"
    saved = [json.loads(line) for line in (tmp_path / "l.jsonl").read_text().splitlines()]
    assert [(row["text"], row["label"]) for row in saved] == messages[:80] + messages[:5]
    for name in ("l.jsonl", "a/out.journal"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


def test_an_estimate_calls_nothing_and_writes_nothing(cli, jsonl, llm, flags, inbox, tmp_path):
    file, where = jsonl(*inbox), ["--name=desk", "--out", tmp_path / "out"]
    done = cli("fit", file, *where, *flags, *OPTIONS, "--estimate", "--json", "--prices", 2, 8)
    cost = json.loads(done.stdout)
    assert (cost["calls"], llm.requests, [*tmp_path.iterdir()]) == (80, [], [file])
    assert cost["price"] == pytest.approx(
        (2 * cost["input_tokens"] + 8 * cost["output_tokens"]) / 1e6
    )


def test_a_case_that_gets_no_option_counts_against_the_gate(fit, llm, flags, inbox):
    odd, answer = {row["text"] for row in inbox[::4]}, llm.reply
    llm.reply = lambda body: "Skin or gut" if asked(body)["text"] in odd else answer(body)
    report = fit(inbox, *flags, *OPTIONS).report
    assert (report["cases"], report["accuracy"] <= 0.75) == (80, True)
    assert "count against every answer: 20." in report["notes"][1]


def test_a_run_that_cannot_succeed_costs_little(fit, llm, flags, inbox):
    with pytest.raises(ValueError, match=r"Only 10 cases .* the LLM was not asked"):
        fit(inbox[:10], *flags, *OPTIONS)
    llm.reply = "I would see a doctor."
    with pytest.raises(ValueError, match="none of the first 20 cases"):
        fit(inbox, *flags, *OPTIONS)
    assert len(llm.requests) == 20


def test_nothing_is_sent_without_the_flag(fit, llm, flags, inbox):
    with pytest.raises(ValueError, match="see `fit --ask-llm`"):
        fit(inbox, *flags[1:])
    for wrong in (flags, [*flags[1:], *OPTIONS], [*flags, "--option=a", "--option=A"]):
        with pytest.raises(BadParameter, match="--option"):
            fit(inbox, *wrong)
    assert llm.requests == []


def test_a_served_question_is_put_in_its_own_words(fit, llm, flags, inbox, model):
    llm.reply = "symptom"
    found = fit(inbox[:30], *flags[:-1], "--calibrate-only", name="intent")
    prompt, question = llm.requests[0]["messages"][0]["content"], model.questions["intent"]
    assert all(words in prompt for words in (question.description, *question.options))
    assert found.bundle.manifest.kind == "recertified"
