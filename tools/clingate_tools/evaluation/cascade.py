"""A cheap answer first, and a recorded LLM's on escalation, beside the two obvious alternatives."""

from collections.abc import Mapping

import numpy as np

from clingate_tools.evaluation.intervals import Array, point, share
from clingate_tools.evaluation.report import Table


def cascade(
    cheap: Array, llm: Array, kept: Mapping[str, Array], cases: Array, tokens: Array | None = None
) -> Table:
    """`cheap` and `llm` say which answers are right, and `kept` where each policy skips the LLM.

    Random escalation calls the LLM as often as the policy does. Its figures are expectations.
    """
    table: Table = {}
    for policy, keep in {"always the LLM": np.zeros(len(llm), bool), **kept}.items():
        rate = keep.mean()
        table[policy] = {
            "accuracy": share(np.where(keep, cheap, llm), cases),
            "accuracy at random": point(rate * cheap.mean() + (1 - rate) * llm.mean()),
            "LLM calls": share(~keep, cases),
        }
        if tokens is not None:
            table[policy]["tokens a row"] = point((tokens * ~keep).mean())
            table[policy]["tokens at random"] = point((1 - rate) * tokens.mean())
    return table
