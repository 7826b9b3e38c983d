"""Fits the check for a case whose label was not in the data.

Such a case is imitated by hiding each held-out case's own option, which leaves the head to choose
among the wrong ones.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression

from clingate_server.heads.fitted import tally
from clingate_server.heads.fitted.experts import LIKENESSES, Votes
from clingate_server.reading import Tensors
from clingate_tools.evaluation.intervals import Array
from clingate_tools.fitting.examples import Examples

# The cut-off stops this share of imitated cases, if that loses a share of right answers in _LOST.
# Real ones get through about half as often again as imitated ones.
_STOPPED, _LOST = 0.85, (0.03, 0.15)
# With fewer right answers than this, there is nothing to fit the check on.
_FEW = 10


def check_for(examples: Examples, votes: Votes, labels: Array, mix: Tensors) -> dict[str, Array]:
    """`votes` are on whole cases."""
    logits = tally.logits(votes, mix)
    right = logits.argmax(1) == labels
    # Yes and no, or a scale's levels, leave nothing out. Of two options, hiding one shows nothing.
    closed = examples.all_labels or examples.question.type != "choice"
    if closed or len(examples.question.options) < 3 or right.sum() < _FEW:
        return _tensors(np.zeros(1 + LIKENESSES), -1)
    hidden = np.where(np.arange(logits.shape[1]) == labels[:, None], -np.inf, logits)
    own = tally.resemblance(votes.likeness[right], tally.softmax(logits[right]))
    others = tally.resemblance(votes.likeness, tally.softmax(hidden))
    rows = np.vstack([own, others])
    scale = own.std(0) + 1e-3
    model = LogisticRegression(C=0.1).fit(
        (rows - rows.mean(0)) / scale, np.arange(len(rows)) < len(own)
    )
    # To be more like an option is never a sign of belonging to none.
    weight = model.coef_[0].clip(0)
    # Hiding an option leaves the runner-up surer than it is of a truly new kind of case.
    weight[0] = max(weight[0], weight[1:].sum() / 2)
    weight /= scale
    cut = np.clip(np.quantile(others @ weight, _STOPPED), *np.quantile(own @ weight, _LOST))
    # The slack keeps cases that tie with the cut-off, as templated ones do.
    return _tensors(weight, cut - 1e-3)


def _tensors(weight: Array, cut: float) -> dict[str, Array]:
    return {"unseen.weight": weight.astype(np.float32), "unseen.cut": np.array([cut], np.float32)}
