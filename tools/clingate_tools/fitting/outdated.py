"""Learns from calls to an earlier question or prompt, but not where its answers have changed.

Before an option was added, its cases got other labels. Taught as they are, those would outvote the
few new ones.
"""

from collections.abc import Callable, Sequence

import numpy as np

from clingate_server.heads.fitted.experts import Experts
from clingate_server.reading import Tensors
from clingate_tools.evaluation.intervals import Array
from clingate_tools.fitting.learn import Lessons

# An option has changed if so few of the old cases that look like it had it for their label.
_AGREEING = 0.25


def still_true(
    lessons: Lessons, old: Array, train: Callable[[Lessons], Tensors], numbers: Sequence[str]
) -> Lessons:
    """Without the `old` lessons that the others would give an option that has changed."""
    if not old.any() or len(set(lessons.labels[~old].tolist())) < 2:
        return lessons
    experts, earlier = Experts(train(lessons.where(~old)), numbers), lessons.where(old)
    now = np.array([experts(each).scores.sum(0).argmax() for each in earlier.features])
    changed = np.bincount(now, now == earlier.labels) < _AGREEING * np.bincount(now)
    keep = ~old
    keep[old] = ~changed[now] | (now == earlier.labels)
    return lessons.where(keep)
