"""Fits the ad hoc head's constants: python -m clingate_lab.ad_hoc.constants --data DIR"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from scipy.optimize import minimize
from scipy.special import expit

from clingate_lab.ad_hoc.tasks import Item, fitting
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_server.engine.request import given_of, queries_of
from clingate_server.heads.ad_hoc.served import CONSTANTS, MOST_TRUST, AdHoc
from clingate_tools.evaluation.intervals import Array

# Keeps the weights small where the tasks do not pin them down.
_RIDGE = 3e-4

Data = Annotated[Path, typer.Option(envvar="CLINGATE_DATA", exists=True, file_okay=False)]


class _Example(NamedTuple):
    options: Array
    signals: list[float]
    right: int
    weight: float


def _example(model: Model, head: AdHoc, item: Item, weight: float) -> _Example:
    request = item.request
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


if __name__ == "__main__":
    typer.run(fit)
