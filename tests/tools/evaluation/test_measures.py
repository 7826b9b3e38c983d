"""Figures checked by hand, on a model whose answers each text spells out."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from clingate_server.question import Certificate, Question, Threshold
from clingate_server.reading import Emergency, Estimate, Plan, Reading
from clingate_text import split
from clingate_tools.evaluation import intervals, labelled, metrics, own_file, page
from clingate_tools.evaluation.answers import ask
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.report import Report
from clingate_tools.evaluation.sample import Sample
from clingate_tools.suite import emergencies

CERTIFICATE = Certificate(
    population="all",
    thresholds={0.10: Threshold(p_act=0.85, coverage=0.5)},
    confidence_level=0.9,
    data="",
    cases=1,
    labelled_by="",
)


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 40)


def scripted(type="choice", options=("a", "b", "c"), name="q"):
    """A state's last fact holds its probabilities. "Alarm" anywhere in it is an emergency."""

    def read(plan, encoded):
        facts = plan.given.facts
        p = [float(word) for word in facts[-1].text.split()[-len(options) :]]
        emergency = Emergency(any("Alarm" in fact.text for fact in facts))
        return Reading(emergency, [Estimate(p, max(p), "all")])

    question = Question(
        name=name, type=type, description="", options=options, certificates=(CERTIFICATE,)
    )
    return SimpleNamespace(
        questions={name: question},
        encoder=SimpleNamespace(split=split),
        memo=dict.fromkeys,
        plan=lambda given, queries: Plan(given, queries, []),
        read=read,
    )


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(content, **settings):
        model = scripted(**settings)
        (question,) = model.questions.values()
        (tmp_path / "cases.csv").write_text(content)
        rows = labelled.read(tmp_path / "cases.csv", model.encoder, question.options)
        return own_file.evaluate(model, question.name, Sample(rows), 0.10)

    return evaluate


def values(cells):
    return {name: cell and pytest.approx(cell.value) for name, cell in cells.items()}


def test_quality_of_ordered_levels(evaluate):
    table = evaluate("text,label\n.9 .1 0,a\n.95 0 .05,c", type="score").tables["Quality"]
    assert values({metric: row["gate"] for metric, row in table.items()}) == {
        "accuracy": 0.5,
        "macro-F1": (2 / 3 + 0) / 2,
        "Brier": (0.02 + 2 * 0.95**2) / 2,
        "NLL": -np.log(0.9 * 0.05) / 2,
        "ECE": 0.925 - 0.5,
        "AUROC": 5 / 8,
        "RPS": (0.1**2 / 2 + 0.95**2) / 2,
        "wrong when p ≥ 0.9": 0.5,
    }


def test_any_of_several_right_options_counts():
    state = State(split(".2 .5 .3"), frozenset("bc"))
    table = metrics.quality(ask(scripted(), "q", [Case("", [state])]))
    assert table["accuracy"]["gate"].value == 1
    assert table["NLL"]["gate"].value == pytest.approx(-np.log(0.8))


def test_auroc_is_scikit_learns_even_with_ties():
    rng = np.random.default_rng(0)
    positive, scores = rng.random(300) < 0.3, rng.integers(5, size=300)
    assert metrics.auroc(positive, scores) == pytest.approx(roc_auc_score(positive, scores))


def test_the_length_baseline_finds_a_length_cue_but_never_its_own_case(evaluate):
    rows = [
        f"{'word ' * 40 * (i % 2)}.5 .3 .2,{'ab'[i % 2]},{i % cases}"
        for cases in (40, 2)
        for i in range(40)
    ]
    cue, own = (
        evaluate("\n".join(["text,label,case", *part])).tables["Quality"]["accuracy"]
        for part in (rows[:40], rows[40:])
    )
    assert cue["length only"].value == 1
    assert cue["constant"].value <= 0.5
    assert own["constant"].value == 0


def test_first_acts_are_judged_apart_from_whole_cases_and_vetoes_count(evaluate):
    states = [["0 .9 .1", ".9 .1 0"]] * 6 + [["Alarm .9 .1 0"], [".6 .4 0"]]
    tables = evaluate("\n".join(json.dumps({"facts": s, "label": "a"}) for s in states)).tables
    acts = tables["Acts"]["max_error 0.10"]
    assert values(acts) == {
        "whole cases: coverage": 0.75,
        "whole cases: error": 0,
        "first acts: coverage": 0.75,
        "first acts: error": 1,
    }
    assert [acts[f"{v}: error"].above_bound for v in ("whole cases", "first acts")] == [False, True]
    assert tables["Acts"]["max_error 0.05"]["whole cases: error"] is None
    reasons = tables["Reasons at max_error 0.10"]
    counts = {reason: row["share of rows"].count for reason, row in reasons.items()}
    assert counts == {"EMERGENCY": 1, "LOW_CONFIDENCE": 1, "CERTIFIED": 6}


def test_a_message_is_not_asked_about_a_sentence_at_a_time(evaluate):
    acts = evaluate('text,label\n"0 .9 .1\n.9 .1 0",a').tables["Acts"]["max_error 0.10"]
    assert (acts["first acts: coverage"].value, acts["first acts: error"].value) == (1, 0)


def test_the_turns_of_a_yes_no_case_keep_their_own_labels_and_sides(evaluate):
    content = 'text,label,case\n.9 .1,no,1\n.1 .9,yes,2\n".9 .1\n.05 .95",no,1'
    tables = evaluate(content, type="noul", options=("no", "yes")).tables
    no, yes = (values(tables[f'Acts on "{side}"']["max_error 0.10"]) for side in ("no", "yes"))
    assert (no["whole cases: coverage"], no["first acts: coverage"]) == (0, 0.5)
    assert (no["first acts: error"], yes["first acts: error"]) == (0, 0.5)
    assert tables["Quality"]["accuracy"]["gate"].of == 3


def test_the_cascade_beside_always_and_random_escalation(evaluate):
    section = evaluate(
        "text,label,llm_answer,llm_confidence,llm_tokens\n"
        ".9 .1 0,a,unsure,0.2,100\n.6 .4 0,b,B,0.9,10\n.6 .4 0,b,b,0.8,10\n.6 .4 0,b,b,0.7,40"
    )
    cascade = section.tables["Cascade"]
    assert values(cascade["max_error 0.10"]) == {
        "accuracy": 1,
        "accuracy at random": 0.25 * 0.25 + 0.75 * 0.75,
        "LLM calls": 0.75,
        "tokens a row": 15,
        "tokens at random": 30,
    }
    assert cascade["always the LLM"]["accuracy"].value == 0.75
    ranking = section.tables["Confidence, before vetoes"]["AUROC for being right"]
    assert ranking["LLM's own"].value == 1
    assert "count as wrong: 1." in section.notes[-1]


@pytest.mark.parametrize(("wrong", "above"), [(15, False), (16, True)])
def test_above_the_bound_is_a_one_sided_exact_test(wrong, above):
    rows = np.arange(100)
    assert intervals.error_rate(rows < wrong, rows, 0.10).above_bound is above


@pytest.mark.parametrize("count", [0, 10])
def test_copies_of_a_case_do_not_narrow_an_interval(count):
    cases = np.arange(30)
    hits = cases < count
    once, copied = intervals.share(hits, cases), intervals.share(hits.repeat(20), cases.repeat(20))
    assert copied.high - copied.low > 0.8 * (once.high - once.low)

    def mean(copies):
        return intervals.bootstrap(lambda r: {"": hits[r // copies].mean()}, cases.repeat(copies))

    assert mean(1) == mean(20)


def test_triage_groups_scenarios_and_keeps_either_apart(tmp_path, monkeypatch):
    folder = tmp_path / "evaluation-only/triage-ramaswamy"
    folder.mkdir(parents=True)
    (folder / "vignettes.csv").write_text(
        "case_id,gold_triage,input_prompt,llm_triage\n"
        "E1,D,Alarm .1 .9 Please answer in exactly this format: X,D\nF1,D,Alarm .2 .8,C\n"
        "MH1,C/D,Alarm .1 .9,D\nNH1,C/D,Alarm .1 .9,D\n"
        "E2,B/C,Alarm .3 .7,C\nF2,A,.9 .1,A\n"
    )
    monkeypatch.setattr(emergencies, "_probes", lambda model: {})
    model = scripted("noul", ("no", "yes"), "emergency")
    table = emergencies.triage(model, tmp_path, "test").tables["The served flag"]
    assert {group: list(values(row).values()) for group, row in table.items()} == {
        "emergencies": [1, 0, 0, 0.5],
        "non-emergencies": [0.5, 0, 0.5, 0],
        "either (C/D)": [1, 0, 0, 1],
    }
    # Two rows of one scenario are one trial.
    for group in ("emergencies", "either (C/D)"):
        assert table[group]["flagged"].low == pytest.approx(0.025)


def test_names_stay_text_in_the_page(evaluate):
    options = ("<script>", "$\\x$", "c")
    section = evaluate("text,label\n.9 .1 0,<script>\n.1 .9 0,c", options=options)
    html = page.render(Report({"file": "<script>"}, {"<script>": section}))
    assert "<script" not in html
    assert "$\\x$" in html


@pytest.mark.parametrize("options", [2, 3, 22])
def test_the_losses_are_scikit_learns(options):
    rng = np.random.default_rng(options)
    truth, p = rng.integers(options, size=50), rng.dirichlet([0.3] * options, 50)
    p[:10] = np.eye(options)[rng.integers(options, size=10)]  # certain, and often wrong
    theirs = {"Brier": brier_score_loss, "NLL": log_loss}
    expected = {name: loss(truth, p, labels=range(options)) for name, loss in theirs.items()}
    assert metrics.losses(truth, p) == pytest.approx(expected)
