"""The clingate client: ask the gate before calling an LLM."""

from clingate._decision import Answer, Decision, Reason, Timings
from clingate._errors import (
    AccessDeniedError,
    GateError,
    GateUnavailableError,
    InvalidRequestError,
    TooLargeError,
    UnreadableError,
)
from clingate._gate import AsyncGate, Gate
from clingate._outcome import Outcome, last_decision, last_outcome
from clingate._policy import WrapOptions
from clingate._request import Ask

__all__ = [
    "AccessDeniedError",
    "Answer",
    "Ask",
    "AsyncGate",
    "Decision",
    "Gate",
    "GateError",
    "GateUnavailableError",
    "InvalidRequestError",
    "Outcome",
    "Reason",
    "Timings",
    "TooLargeError",
    "UnreadableError",
    "WrapOptions",
    "last_decision",
    "last_outcome",
]
