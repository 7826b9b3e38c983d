"""Fits the rest of the shared outputs, once the encoder and its pool are trained.

Weights learn from `train`. The encoder has seen those cases, so temperatures come from `select`.
Some of its real messages may train no weights, and they set nothing but temperatures and shifts.
"""

import random
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from clingate_lab import augment, linear
from clingate_lab.examples import CHOICES, FLAGS, OUTPUTS, Example
from clingate_lab.network.pool import Targets, losses
from clingate_lab.objectives import Objective
from clingate_lab.workbench import Workbench
from clingate_server.heads.outputs import CLINICAL, LAY, UNREADABLE, WORDINGS
from clingate_server.reading import Floats

QUESTIONS = ("specialty", "intent", "urgency")
_L2 = 0.1
_LEGIBLE_SAMPLE = 12_000


def _floats(values: ArrayLike) -> Floats:
    return np.array(values, np.float32)


def fit_lexical(bench: Workbench, train: Sequence[Example], objective: Objective) -> None:
    terms = [bench.words_alone(example.facts).evidence.terms for example in train]
    features = linear.term_matrix(terms, bench.lexicon_size)
    weights = _floats([augment.RATES.get(example.source, 1) for example in train])
    targets = Targets.of(train)
    parts = []
    for masks in (targets.choices[name].numpy() for name in CHOICES):
        known = ~masks[:, 0].all(1)
        shares = _floats([0.75, 0.25] @ (masks / masks.sum(2, keepdims=True)))[known]
        parts.append(linear.fit_options(features[known], shares, weights[known], _L2, objective))
    for yes in targets.flags.numpy().T:
        known = ~np.isnan(yes)
        shares = np.column_stack([1 - yes, yes])[known]
        weight, bias = linear.fit_options(features[known], shares, weights[known], _L2, objective)
        parts.append((np.diff(weight), np.diff(bias)))
    weight, bias = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
    bench.set("lexical", weight=weight.astype(np.float16), bias=bias)


def fit_garbled(bench: Workbench, train: Sequence[Example], rng: random.Random) -> None:
    """Of one window: whether it is in another language, or in none."""
    sides: tuple[list[Example], list[Example]] = [], []
    for example in train:
        sides[UNREADABLE in example.choices.get("domain", [()])[0]].append(example)
    legible = [fact for example in sides[0] for fact in example.facts]
    groups = rng.sample(legible, _LEGIBLE_SAMPLE), [fact for e in sides[1] for fact in e.facts]
    no, yes = (np.concatenate([each.vector for each in bench.encode(facts)]) for facts in groups)
    target = np.repeat(_floats([0, 1]), [len(no), len(yes)])
    features = np.concatenate([no, yes])
    bench.set_linear("garbled", linear.fit_yes_no(features, target, np.ones_like(target), 10.0))


def fit_accepted(bench: Workbench, train: Sequence[Example]) -> None:
    """How often each option is accepted, in a row, when another is the best, in a column."""
    for name in QUESTIONS:
        real = [example for example in train if example.source in augment.REAL]
        best, others = Targets.of(real).choices[name].float().numpy().transpose(1, 0, 2)
        prior = np.eye(len(CHOICES[name]), dtype=np.float32) * 5
        accepted = (np.maximum(best, others).T @ best + prior) / (best.sum(0) + 5)
        bench.set(name, accepted=accepted)


def fit_temperatures(bench: Workbench, select: dict[str, list[Example]]) -> None:
    """Two for each output and wording. `select` has examples of each wording, and other ones."""
    sizes = torch.tensor(list(OUTPUTS.values()))

    # Training is rich in emergencies, so each level of urgency is also shifted to its real share.
    shifted = torch.zeros(sum(OUTPUTS.values()))
    shifted[bench.shared.columns["urgency"]] = 1

    def fitted(examples: Sequence[Example]) -> tuple[Floats, Floats]:
        experts = torch.from_numpy(np.array([bench.outputs(e.facts).experts for e in examples]))
        targets, start = Targets.of(examples), torch.tensor([[0.8], [0.2]])
        found = start.repeat(1, len(sizes)).requires_grad_()
        shifts = torch.zeros_like(shifted, requires_grad=True)
        optimizer = torch.optim.LBFGS([found, shifts], max_iter=60, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimizer.zero_grad()
            logits = (experts * found.repeat_interleave(sizes, 1)).sum(1) + shifts * shifted
            # The pull holds still an output that these examples have no labels for.
            value = losses(logits, targets).sum() + 10 * (found - start).square().sum()
            torch.autograd.backward(value)
            return value

        optimizer.step(loss)  # type: ignore[no-untyped-call]
        return found.detach().repeat_interleave(sizes, 1).numpy(), shifts.detach().numpy()

    (clinical, _), (lay, shifts) = (fitted(select[wording]) for wording in WORDINGS)
    # These must mean the same for any wording, and the domain decides what the wording is.
    pooled, _ = fitted([example for examples in select.values() for example in examples])
    for name in ("domain", *FLAGS):
        columns = bench.shared.columns[name]
        clinical[:, columns] = lay[:, columns] = pooled[:, columns]
    clinical[:, shifted > 0] = lay[:, shifted > 0]
    bench.update({"temperatures": np.array([clinical, lay]), "shifts": shifts})


def fit_confidence(bench: Workbench, select: dict[str, list[Example]]) -> None:
    """A temperature and a shift, for each question's p_act and for the risk of an emergency."""

    def scaled(pairs: Sequence[tuple[float, float]]) -> Floats:
        scores, yes = _floats(pairs).T
        weight, bias = linear.fit_yes_no(scores[:, None], yes, np.ones_like(yes), 1e-2)
        return _floats([weight[0, 0], bias[0]])

    def support(name: str, example: Example) -> tuple[float, float]:
        state, (best, others) = bench.outputs(example.facts), example.choices[name]
        probabilities = state.choice(name)
        choice = CHOICES[name][np.argmax(probabilities)]
        return state.support(name, probabilities), choice in best or choice in others

    for name in QUESTIONS:
        # Notes have no labels for intent or urgency.
        groups = select[CLINICAL if name == "specialty" else LAY], select[LAY]
        rows = [scaled([support(name, e) for e in group if name in e.choices]) for group in groups]
        bench.set(name, act=np.array(rows))
    risks = [(bench.outputs(e.facts).danger, e.flags["emergency"] > 0.5) for e in select[LAY]]
    bench.update({"risk": scaled(risks)})
