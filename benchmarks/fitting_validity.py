"""How often a cross-fitted certificate is wrong: fits on small draws, and tests on a large pool.

    python benchmarks/fitting_validity.py --data DIR --cases 300 --draws 20

A certificate fails if the final head's error in the pool is over max_error. At 90% confidence, one
in ten may. The pool's own noise adds some failures.
"""

import random
from collections import Counter, defaultdict
from unittest.mock import patch

import numpy as np
from fitting import arguments, examples_of, served, states_of
from fitting_sets import injuries, phenopackets

from clingate_server.engine.model import Model
from clingate_tools.evaluation.cases import Case, trials_of
from clingate_tools.fitting import certificates, pipeline

POOL = 1500


def patients(data):
    """The 25 commonest diseases. Patients are drawn, so each is a case."""
    rows = phenopackets(data)
    common = dict(Counter(row["label"] for row in rows).most_common(25))
    return [row | {"case": str(n)} for n, row in enumerate(rows) if row["label"] in common]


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
        states, ratios = states_of(model, rows[:POOL]), defaultdict(list)
        pool = [Case("", [state]) for state in states]
        for draw in range(given.draws):
            examples = examples_of(model, random.Random(draw).sample(rows[POOL:], given.cases))
            result = pipeline.fit(model, examples, draw)
            question, (held, readings) = result.findings.question, result.held_out
            said = served(model, result, states)
            for margin in (certificates.MARGIN, 1.0):
                with patch.object(certificates, "MARGIN", margin):
                    issued = certificates.issue(examples, question, held.cases, readings)
                for each in issued.question.certificates:
                    trials = trials_of(said, question, pool, each.population, each.option)
                    for level, threshold in each.thresholds.items():
                        acts, wrong = trials.whole(threshold.p_act)
                        ratios[margin].append(wrong / max(acts, 1) / level)
        for margin, its in ratios.items():
            over = sum(ratio > 1 for ratio in its)
            print(
                f"| {name} | {given.cases:,} | {1 - margin:.0%} | {len(its)} | "
                f"{over} ({over / len(its):.1%}) | {np.mean(its):.2f}, {max(its):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
