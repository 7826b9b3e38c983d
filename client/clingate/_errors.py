"""The errors that the client raises. None of them quotes patient text.

GateError
├── InvalidRequestError     the caller's mistake, such as a bad setting
│   ├── NotServedError      the gate lacks a question; `wrap` escalates
│   └── UnreadableError     the state holds something other than text; `wrap` escalates
├── AccessDeniedError       the token is missing or wrong
├── TooLargeError           the request is past a limit; `wrap` escalates
└── GateUnavailableError    the gate is down, slow or overloaded
"""

import grpc


class GateError(Exception):
    """The base of every clingate error."""


class InvalidRequestError(GateError, ValueError):
    """The request or the settings are wrong, and trying again will not help."""


class NotServedError(InvalidRequestError):
    """The gate that answered does not serve a question. During a rollout, another replica may."""


class UnreadableError(InvalidRequestError):
    """The state holds something that the gate cannot read, such as an image."""


class AccessDeniedError(GateError):
    """The gate refused the credentials."""


class TooLargeError(GateError):
    """The request is past one of the gate's limits. A state is read whole or not at all."""


class GateUnavailableError(GateError):
    """The gate is down, slow or overloaded."""


def from_status(code: grpc.StatusCode, details: str, address: str) -> GateError:
    """The error that a gRPC status stands for."""
    if code is grpc.StatusCode.INVALID_ARGUMENT:
        # By its words, which are all that a replica of an earlier release gives.
        lacking = ".question is not served" in details
        return NotServedError(details) if lacking else InvalidRequestError(details)
    if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        return AccessDeniedError(
            f"The gate at {address} refused access. Check token= or CLINGATE_TOKEN. ({details})"
        )
    # gRPC reports an oversized message with the same code as a full queue.
    oversized = code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details
    if oversized or code is grpc.StatusCode.OUT_OF_RANGE:
        return TooLargeError(details)
    if code is grpc.StatusCode.UNKNOWN:
        # gRPC copies the message of an uncaught exception here, and that could quote the state.
        details = "see the gate's log"
    return GateUnavailableError(
        f"The gate at {address} gave no decision. Check that `clingate serve` is running there "
        f"and keeping up. ({code.name}: {details})"
    )
