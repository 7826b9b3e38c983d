"""The clingate client: ask the gate before calling an LLM."""

from clingate._decision import Answer, Decision, Reason, Timings
from clingate._errors import (
    AccessDeniedError,
    GateError,
    GateUnavailableError,
    InvalidRequestError,
    NotServedError,
    TooLargeError,
    UnreadableError,
)
from clingate._gate import AsyncGate, Gate
from clingate._history import ask_missing, question_for
from clingate._outcome import Outcome, last_decision, last_outcome
from clingate._questions import Ask, Choice, Noul, Score
from clingate._recording.log_file import record_outcome
from clingate._wrap.options import WrapOptions

__all__ = [
    "AccessDeniedError",
    "Answer",
    "Ask",
    "AsyncGate",
    "Choice",
    "Decision",
    "Gate",
    "GateError",
    "GateUnavailableError",
    "InvalidRequestError",
    "NotServedError",
    "Noul",
    "Outcome",
    "Reason",
    "Score",
    "Timings",
    "TooLargeError",
    "UnreadableError",
    "WrapOptions",
    "ask_missing",
    "last_decision",
    "last_outcome",
    "question_for",
    "record_outcome",
]

# So that tracebacks, reprs and pickles name the path that users import from.
for _name in __all__:
    globals()[_name].__module__ = __name__
