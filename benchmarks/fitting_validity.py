"""How often a cross-fitted certificate is wrong: fits on small draws, and tests on a large pool.

    python benchmarks/fitting_validity.py --data DIR --cases 300 --draws 20

A certificate fails if the final head's error in the pool, on whole cases or on first acts, is
over max_error. At 90% confidence, one in ten may. The pool's own noise adds some failures.
"""

import random
from collections import Counter, defaultdict
from unittest.mock import patch

import numpy as np
from fitting import arguments, examples_of, growing
from fitting_sets import injuries, phenopackets

from clingate_server.evaluation.certify import NEVER, Trials
from clingate_server.fitting import certificates, pipeline
from clingate_server.model.fitted import head
from clingate_server.model.fitted.experts import Experts, Votes
from clingate_server.model.fitted.features import features, piece
from clingate_server.model.model import Model
from clingate_server.reading import Estimate, Query

POOL = 1500


def patients(data):
    """The 25 commonest diseases. Patients are drawn, so each is a case."""
    rows = phenopackets(data)
    common = dict(Counter(row["label"] for row in rows).most_common(25))
    return [row | {"case": str(n)} for n, row in enumerate(rows) if row["label"] in common]


def features_of(model: Model, states: list) -> list:
    """They do not depend on the fit, so the pool is read once."""
    encoded = model.encoded(fact for state in states for fact in state.facts)
    pieces = {fact: piece(fact, its) for fact, its in encoded.items()}
    query, found = Query(model.questions["specialty"]), []
    for state in states:
        pooled = model.state(state.facts, [encoded[fact] for fact in state.facts])
        its = [pieces[fact] for fact in state.facts]
        found.append(features(pooled, its, query, model.unified.weights))
    return found


def answers(result: pipeline.Result, found: list) -> list[tuple[str, float]]:
    """Each state's choice and score, by the functions that serve it."""
    tensors, question = result.bundle.tensors, result.findings.question
    votes = Votes(*map(np.array, zip(*map(Experts(tensors, ()), found), strict=True)))
    shares = head.probabilities(votes, tensors)
    choices = [question.options[index] for index in shares.argmax(1)]
    known = head.in_range(votes.signs, tensors) & ~np.isin(choices, question.never_acts)
    odds = zip(head.p_act(votes, shares, tensors), head.caution(votes.signs, tensors), strict=True)
    scores = [Estimate([], p_act, None, caution).score for p_act, caution in odds]
    return list(zip(choices, np.where(known, scores, NEVER), strict=True))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--draws", type=int, default=20)
    given, model = parser.parse_args(), Model.load()
    print("| Set | Cases | Margin | Thresholds | Over the bound | Error / bound: mean, worst |")
    print("|---" * 6 + "|")
    for name, load in {"phenopackets": patients, "phmrc-adult, injury or not": injuries}.items():
        rows = list({row["text"]: row for row in load(given.data)}.values())
        random.Random(0).shuffle(rows)
        pool, ratios = growing(rows[:POOL]), defaultdict(list)
        found = features_of(model, [state for case in pool for state in case.states])
        for draw in range(given.draws):
            examples = examples_of(random.Random(draw).sample(rows[POOL:], given.cases))
            result = pipeline.fit(model, examples, draw)
            said, (held, readings) = iter(answers(result, found)), result.held_out
            table = [[(*next(said), state.right) for state in case.states] for case in pool]
            for margin in (certificates.MARGIN, 1.0):
                with patch.object(certificates, "MARGIN", margin):
                    issued = certificates.issue(
                        examples, result.findings.question, held.cases, readings
                    )
                for each in issued.question.certificates:
                    trials = Trials.of(
                        [
                            [
                                (p if each.option in ("", c) else NEVER, c not in r)
                                for c, p, r in row
                            ]
                            for row in table
                        ]
                    )
                    for level, threshold in each.thresholds.items():
                        counts = trials.claims(threshold.p_act, on_last_act=False)
                        ratios[margin].append(max(w / max(n, 1) for n, w in counts) / level)
        for margin, its in ratios.items():
            over = sum(ratio > 1 for ratio in its)
            print(
                f"| {name} | {given.cases:,} | {1 - margin:.0%} | {len(its)} | "
                f"{over} ({over / len(its):.1%}) | {np.mean(its):.2f}, {max(its):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
