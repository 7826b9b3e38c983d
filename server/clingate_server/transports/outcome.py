"""What became of a request, whichever transport carried it."""

import logging
import traceback
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from clingate_server.engine.errors import Abandoned, Invalid, NoModel, Overloaded, Refusal, TooLarge

# Workers that a full queue cannot hold: for cached requests, probes, and saying that it is full.
SPARE_WORKERS = 64

_STATUSES = {
    Invalid: "INVALID_ARGUMENT",
    TooLarge: "OUT_OF_RANGE",
    Overloaded: "RESOURCE_EXHAUSTED",
    NoModel: "UNAVAILABLE",
    Abandoned: "CANCELLED",
}
_log = logging.getLogger(__name__)

_Result = TypeVar("_Result")


class Failure(NamedTuple):
    # By gRPC's name, which spans and metrics use for every transport.
    status: str
    message: str


class Failed(Exception):
    """A worker's failure, passed on."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def attempt(decide: Callable[[], _Result]) -> _Result | Failure:
    try:
        return decide()
    except Failed as failed:
        return failed.failure
    except Refusal as refusal:
        return Failure(_STATUSES[type(refusal)], str(refusal))
    except Exception as error:
        # The message is left out: a library's may quote its input.
        name, frames = type(error).__name__, traceback.format_tb(error.__traceback__)
        _log.error("A decision failed with %s:\n%s", name, "".join(frames))
        return Failure("INTERNAL", f"The gate failed with {name}. See its log.")
