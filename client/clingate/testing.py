"""A scripted gate for your own tests: a real gRPC server on loopback, with no model.

with FakeGate(act("Cardiology"), flag("I cannot breathe.")) as fake:
    route = Gate(fake.address).wrap(llm, ask="specialty")
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import grpc

from clingate._decision import Reason
from clingate._history import QUESTIONS
from clingate._rpc.connection import PROBE
from clingate._rpc.transport import NO_RETRY
from clingate.v1 import gate_pb2 as pb
from clingate.v1.gate_pb2_grpc import add_GateServiceServicer_to_server

__all__ = ["Failure", "FakeGate", "Reply", "act", "escalate", "fail", "flag", "unsure"]


@dataclass(frozen=True)
class Failure:
    """A reply that is a gRPC error."""

    code: grpc.StatusCode
    message: str


Reply: TypeAlias = "pb.DecideResponse | Failure | Callable[[pb.DecideRequest], Reply]"

_OBJECTIONS = {"sufficient": Reason.INSUFFICIENT_EVIDENCE, "answer_ok": Reason.DRAFT_REJECTED}
_RETROSPECTIVE = ("inclusion", "exclusion")
_OPTIONS = {
    "intent": (
        *("symptom", "medication", "refill", "results", "appointment"),
        *("admin", "information", "social", "off_topic"),
    ),
    "urgency": ("self_care", "routine", "urgent", "emergency"),
}
_DEFAULT_ASKS = (pb.Ask(question="specialty"), pb.Ask(question="sufficient"))


def act(
    choice: str = "yes",
    /,
    *,
    supporting_facts: Sequence[int] = (),
    missing: Sequence[str] = tuple(QUESTIONS),
    **choices: str,
) -> Reply:
    """Certified answers: `choices` by key, and `choice` for the other questions.

    As with a real gate, "no" to `sufficient` or `answer_ok` makes the decision escalate, and the
    urgency "emergency" never acts. An ad hoc question is answered as one fitted under the name
    "fake". It, `intent` and `urgency` get their first option if `choice` is not among them.
    Answers about a subject cite `supporting_facts`, and a hold names what is `missing`.
    """
    return lambda request: _decide(request, choice, choices, None, supporting_facts, missing)


def escalate(reason: Reason = Reason.LOW_CONFIDENCE, choice: str = "Other") -> Reply:
    """Answers that may not be used. With UNCERTIFIED, an ad hoc question is not yet fitted."""
    if reason in _OBJECTIONS.values():
        return act("no")
    return lambda request: _decide(request, choice, {}, reason)


def flag(*facts: str, self_harm: bool = False) -> Reply:
    """The emergency check flags the state, because of `facts`: by default, the state's last."""

    def reply(request: pb.DecideRequest) -> pb.DecideResponse:
        response = _decide(request, "Other", {}, Reason.EMERGENCY)
        if response.emergency:
            response.self_harm = self_harm
            response.emergency_facts[:] = facts or response.emergency_facts[:]
        return response

    return reply


def unsure() -> Reply:
    """The emergency check neither flags the state nor clears it."""
    return escalate(Reason.OUT_OF_DOMAIN)


def fail(code: grpc.StatusCode = grpc.StatusCode.UNAVAILABLE, message: str = "scripted") -> Reply:
    """A gRPC error."""
    return Failure(code, message)


def _is_retrospective(asks: Sequence[pb.Ask]) -> bool:
    return bool(asks) and all(ask.question in _RETROSPECTIVE for ask in asks)


def _decide(
    request: pb.DecideRequest,
    choice: str,
    choices: Mapping[str, str],
    veto: Reason | None,
    cited: Sequence[int] = (),
    missing: Sequence[str] = (),
) -> pb.DecideResponse:
    state = request.state
    said = (turn.content for turn in state.messages if turn.role in ("user", "tool"))
    lines = (line for text in (state.text, *state.facts, *said) for line in text.splitlines())
    facts = list(dict.fromkeys(filter(None, lines)))
    asks = request.asks or _DEFAULT_ASKS
    unknown = veto is Reason.OUT_OF_DOMAIN or _is_retrospective(asks)
    response = pb.DecideResponse(
        id=uuid.uuid4().hex,
        emergency=None if unknown else veto is Reason.EMERGENCY,
        max_error=request.max_error if request.HasField("max_error") else 0.1,
        bundle_hash="fake",
        fact_count=len(facts),
        facts=facts if request.include_facts else (),
    )
    if response.emergency:
        response.emergency_facts.extend(facts[-1:])
    for ask in asks:
        key = ask.key or ask.question
        chosen = choices.get(key, choice)
        options = [option.name for option in ask.ad_hoc.options]
        if chosen in (known := _OPTIONS.get(ask.question, ())) or (known and key not in choices):
            options = list(known)
        if options and chosen not in options:
            chosen = options[0]
        if key not in choices and ask.question == "emergency":
            chosen = "yes" if response.emergency else "no"
        elif key not in choices and ask.question in _OBJECTIONS and chosen != "no":
            chosen = "yes"
        objection = _OBJECTIONS.get(ask.question) if chosen == "no" else None
        never = Reason.UNCERTIFIED if (ask.question, chosen) == ("urgency", "emergency") else None
        response.answers.add(
            key=key,
            question=ask.question or ("ad_hoc" if veto is Reason.UNCERTIFIED else "fake"),
            choice=chosen,
            options=options or [chosen],
            probabilities=[float(option == chosen) for option in options or [chosen]],
            confidence=1.0,
            p_act=0.5 if veto else 0.99,
            threshold=0.9,
            verdict=pb.VERDICT_ESCALATE if veto or never else pb.VERDICT_ACT,
            reason=(veto or never or objection or Reason.CERTIFIED).value,
            population="fake",
            supporting_facts=cited if ask.subject else (),
            missing=missing if objection is Reason.INSUFFICIENT_EVIDENCE else (),
        )
    response.reason = min(answer.reason for answer in response.answers)
    acts = veto is None and response.reason == pb.REASON_CERTIFIED
    response.verdict = pb.VERDICT_ACT if acts else pb.VERDICT_ESCALATE
    return response


class FakeGate:
    """Gives the scripted replies in order, then repeats the last. With none, it escalates.

    A reply is `act()`, `escalate()`, `flag()`, `unsure()`, `fail()`, a DecideResponse, or a
    function from the DecideRequest to any of those. Each distinct line of a state is one fact.

    Attributes:
        address: Where it listens.
        requests: The DecideRequests received.
        metadata: The gRPC metadata of each.
        delay: Seconds to wait before each reply, for a gate that is slow or hung.
        info: What Info returns.
    """

    def __init__(
        self,
        *replies: Reply,
        address: str = "127.0.0.1:0",
        credentials: grpc.ServerCredentials | None = None,
    ) -> None:
        self.requests: list[pb.DecideRequest] = []
        self.metadata: list[dict[str, Any]] = []
        self.delay = 0.0
        self.info = pb.InfoResponse(version="fake", bundle_hash="fake")
        self._lock = threading.Lock()
        self.script(*replies)
        self._server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.so_reuseport", 0)])
        add_GateServiceServicer_to_server(self, self._server)  # type: ignore[arg-type]
        if credentials is None:
            port = self._server.add_insecure_port(address)
        else:
            port = self._server.add_secure_port(address, credentials)
        self.address = f"{address[:-2]}:{port}" if address.endswith(":0") else address
        self._server.start()

    def script(self, *replies: Reply) -> None:
        """Replaces the replies still to come."""
        self._replies = list(replies) or [escalate()]

    def close(self, grace: float | None = None) -> None:
        """Stops, giving calls in progress `grace` seconds to finish."""
        self._server.stop(grace).wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def Decide(self, request: pb.DecideRequest, context: grpc.ServicerContext) -> pb.DecideResponse:
        reply = self._reply(request, context)
        if isinstance(reply, Failure):
            # Or the client's own retries would use up the replies that follow.
            context.set_trailing_metadata((NO_RETRY,))
            context.abort(reply.code, reply.message)
        return reply

    def DecideStream(
        self, items: Iterator[pb.DecideStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.DecideStreamResponse]:
        for item in items:
            reply = self._reply(item.request, context)
            if isinstance(reply, Failure):
                error = pb.ItemError(code=reply.code.value[0], message=reply.message)
                yield pb.DecideStreamResponse(error=error)
            else:
                yield pb.DecideStreamResponse(decision=reply)

    def Info(self, request: pb.InfoRequest, context: grpc.ServicerContext) -> pb.InfoResponse:
        info = pb.InfoResponse(retrospective=_is_retrospective(request.asks))
        info.MergeFrom(self.info)
        return info

    def _reply(
        self, request: pb.DecideRequest, context: grpc.ServicerContext
    ) -> pb.DecideResponse | Failure:
        reply = escalate()
        # The client's own check on a slow gate is not part of the script.
        if request != PROBE:
            with self._lock:
                self.requests.append(request)
                self.metadata.append(dict(context.invocation_metadata()))
                reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        if self.delay:
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait(self.delay)
        while callable(reply):
            reply = reply(request)
        return reply
