"""Fits the zero-shot head's constants, and measures it on other tasks beside an NLI model.

    python benchmarks/zero_shot.py fit --data DATA
    python benchmarks/zero_shot.py measure --data DATA --nli-cache nli.json

docs/ad-hoc.md gives the method and the results.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from scipy.optimize import minimize
from scipy.special import expit, softmax
from zero_shot_tasks import Item, fitting, held_out

from clingate._rpc.request import build
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_server.engine.request import given_of, queries_of
from clingate_server.heads.ad_hoc.served import CONSTANTS, MOST_TRUST, AdHoc
from clingate_tools.evaluation.intervals import Array, Interval, bootstrap, share
from clingate_tools.evaluation.metrics import ece

NLI = "cross-encoder/nli-MiniLM2-L6-H768"
# The NLI model reads the state again for each option, so it gets a task's first rows only.
NLI_ROWS, NLI_PAIRS, NLI_WORDS = range(40, 151), 1200, 40_000
# Keeps the weights small where the tasks do not pin them down.
_RIDGE = 3e-4

Data = Annotated[Path, typer.Option(envvar="CLINGATE_DATA", exists=True, file_okay=False)]
app = typer.Typer(add_completion=False)


def _request(item: Item) -> pb.DecideRequest:
    return build(item.state, {"q": item.ask}, None)


class _Example(NamedTuple):
    options: Array
    signals: list[float]
    right: int
    weight: float


def _example(model: Model, head: AdHoc, item: Item, weight: float) -> _Example:
    request = _request(item)
    facts = given_of(request, model.encoder, Limits()).facts
    (query,) = queries_of(request, model.catalogue, Limits()).values()
    texts = head.texts(query)
    encoded = model.memo([*facts, *texts])
    seen = head.see(facts, [encoded[fact] for fact in facts])
    found = head.features(seen, query._replace(encoded=[encoded[text] for text in texts]))
    right = sorted(query.question.options).index(item.label)
    return _Example(found.options, found.signals, right, weight)


def _fitted(examples: Sequence[_Example]) -> dict[str, Array]:
    """Minimises log loss, with every task counting the same."""
    options, signals, labels, weights = zip(*examples, strict=True)
    rows, trusting = np.concatenate(options).astype(float), np.array(signals, float)
    sizes = np.array([len(each) for each in options])
    starts, width = sizes.cumsum() - sizes, rows.shape[1]

    def loss(values: Array) -> float:
        odds = np.exp(np.clip(rows @ values[:width], -50, 50))
        trust = MOST_TRUST * expit(trusting @ values[width:])
        p = trust * odds[starts + labels] / np.add.reduceat(odds, starts) + (1 - trust) / sizes
        return float(np.average(-np.log(p), weights=weights) + _RIDGE * values @ values)

    best = minimize(loss, np.zeros(width + trusting.shape[1]), method="L-BFGS-B")
    print(f"log loss {best.fun:.3f}")
    return {"weights": best.x[:width], "trust": best.x[width:]}


@app.command()
def fit(data: Data) -> None:
    """Write the constants that are served."""
    model = Model.load()
    head, examples = AdHoc(model.encoder), defaultdict(list)
    for items in fitting(data).values():
        for item in (item for item in items if item.state.strip()):
            examples[item.ask.default_key].append(_example(model, head, item, 1 / len(items)))
    fitted = {type: _fitted(examples[type]) for type in ("choice", "noul")}
    # There are too few score tasks for more than a temperature on a choice's weights.
    shared = fitted["choice"]["weights"]
    score = _fitted([e._replace(options=e.options @ shared[:, None]) for e in examples["score"]])
    fitted["score"] = score | {"weights": shared * score["weights"]}
    text = json.dumps(fitted, indent=2, default=lambda values: values.round(3).tolist())
    CONSTANTS.write_text(text + "\n")


@cache
def _nli_model() -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(NLI, dtype=torch.bfloat16)
    return AutoTokenizer.from_pretrained(NLI), model.eval().requires_grad_(False)


def _nli(item: Item) -> dict[str, float]:
    """The usual recipe: entailment across the options, or against contradiction for yes or no."""
    tokenizer, model = _nli_model()
    asked = item.ask.question.to_proto()
    names = [option.name for option in asked.options]
    claims = [f"This example is {name.replace('_', ' ')}." for name in names]
    if asked.type == pb.QUESTION_TYPE_NOUL:
        claims = [item.ask.subject or _as_claim(asked.instructions)]
    pairs = tokenizer(
        [item.state] * len(claims), claims, padding=True, truncation=True, return_tensors="pt"
    )
    logits, column = model(**pairs).logits.float().numpy(), model.config.label2id
    scores = logits[:, column["entailment"]]
    if asked.type == pb.QUESTION_TYPE_NOUL:
        scores = [logits[0, column["contradiction"]], scores[0]]
    return dict(zip(names, softmax(scores).tolist(), strict=True))


def _as_claim(question: str) -> str:
    """An NLI model is trained on statements, so it gets the question as one."""
    for opening, claim in {
        "Does the patient have": "The patient has",
        "Is this request": "This request is",
        "Should they": "They should",
        "Was the deceased": "The deceased was",
    }.items():
        question = question.replace(opening, claim)
    return question.replace("?", ".")


def _cell(interval: Interval | None) -> str:
    assert interval
    return f"{interval.value:.2f} ({interval.low:.2f}-{interval.high:.2f})"


def _scores(items: Sequence[Item], answers: Sequence[dict[str, float]]) -> list[str]:
    """Accuracy, the mean probability of the chosen option, and its calibration error."""
    pairs = zip(items, answers, strict=True)
    right = np.array([max(answer, key=answer.__getitem__) == item.label for item, answer in pairs])
    top = np.array([max(answer.values()) for answer in answers])
    cases = np.array([item.case or item.state for item in items])
    error = bootstrap(lambda rows: {"ece": ece(right[rows], top[rows])}, cases)["ece"]
    return [_cell(share(right, cases)), f"{top.mean():.2f}", _cell(error)]


@app.command()
def measure(
    data: Data,
    nli_cache: Annotated[
        Path | None, typer.Option(help="Also run the NLI model, keeping its answers here.")
    ] = None,
) -> None:
    """Print a Markdown table of the held-out tasks."""
    engine = Engine(Model.load(), limits=Limits(), lanes=1, max_queue=0, cache_mb=64)
    known = json.loads(nli_cache.read_text()) if nli_cache and nli_cache.exists() else {}
    columns = ["Task", "Type", "Rows", "Chance", "Commonest", "Accuracy", "Claimed", "ECE"]
    if nli_cache:
        columns += ["NLI rows", "Gate on those", "NLI accuracy", "NLI claimed", "NLI ECE"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, items in held_out(data).items():
        replies = [engine.decide(_request(item)).answers[0] for item in items]
        answers = [dict(zip(r.options, r.probabilities, strict=True)) for r in replies]
        chance = np.mean([1 / len(answer) for answer in answers])
        commonest = max(Counter(item.label for item in items).values()) / len(items)
        type = items[0].ask.default_key
        cells = [name, type, str(len(items)), f"{chance:.2f}", f"{commonest:.2f}"]
        cells += _scores(items, answers)
        if nli_cache:
            words = np.mean([len(item.state.split()) for item in items])
            rows = min(NLI_PAIRS, NLI_WORDS / words) / len(answers[0])
            few = items[: int(np.clip(rows, NLI_ROWS[0], NLI_ROWS[-1]))]
            if len(known.get(name, ())) != len(few):
                known[name] = [_nli(item) for item in few]
                nli_cache.write_text(json.dumps(known))
            cells += [str(len(few)), _scores(few, answers[: len(few)])[0]]
            cells += _scores(few, known[name])
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    app()
