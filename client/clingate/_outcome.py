"""What a wrapper did with a call, and how to get at it afterwards."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, TypeAlias

from clingate._decision import Decision

Action: TypeAlias = Literal["llm", "answer", "fast", "draft", "hold", "emergency"]
Cause: TypeAlias = Literal[
    "unreadable",
    "not_served",
    "unsupported",
    "unmapped",
    "no_fast_path",
    "path_failed",
    "hold_ended",
    "shadow",
    "audit",
    "bound_broken",
]


@dataclass(frozen=True, slots=True)
class Outcome:
    """The gate's decision, and the action that followed.

    `cause` says why the LLM was called when the decision's reason does not.
    """

    decision: Decision
    action: Action = "llm"
    cause: Cause | None = None


LAST: ContextVar[Outcome | None] = ContextVar("clingate_outcome", default=None)


def last_outcome() -> Outcome | None:
    """The outcome of the latest wrapped call in this thread or task."""
    return LAST.get()


def last_decision() -> Decision | None:
    """The decision for the latest wrapped call in this thread or task.

    It is set before the LLM or the fast path runs, so those can read it too.
    """
    outcome = LAST.get()
    return None if outcome is None else outcome.decision
