"""One call's way through a policy: ask the gate, then reply or call the LLM."""

import inspect
from collections.abc import Coroutine, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from clingate import _request
from clingate._attributes import decision_attributes
from clingate._call import Call, UnsupportedError
from clingate._decision import Decision, Reason
from clingate._errors import (
    GateUnavailableError,
    TooLargeError,
    UnreadableError,
)
from clingate._outcome import LAST, Action, Cause, Outcome
from clingate._questions import Ask
from clingate._request import State
from clingate._transport import stand_in
from clingate.v1 import gate_pb2 as pb

if TYPE_CHECKING:
    from clingate._policy import Policy

T = TypeVar("T")

# These qualify another question's answer.
NEVER_REPLIES = ("sufficient", "emergency")
_EMERGENCY = {"emergency": Ask("emergency")}
_UNREAD = pb.DecideResponse(verdict=pb.VERDICT_ESCALATE, reason=pb.REASON_OUT_OF_DOMAIN)


def _says_no(decision: Decision) -> bool:
    """A certified "no" to "is this an easy case?" acts too, but licenses no cheaper model."""
    return any(a.choice == "no" and a.question != "emergency" for a in decision.answers.values())


class _EscalateError(Exception):
    def __init__(self, cause: Cause | None = None) -> None:
        self.cause = cause


class Run:
    def __init__(self, policy: "Policy", call: Call) -> None:
        self.policy = policy
        self.options = policy.options
        self.call = call
        self.response = _UNREAD
        self.decision = Decision(reason=Reason.OUT_OF_DOMAIN)

    async def run(self) -> Any:
        telemetry = self.policy.transport.telemetry
        LAST.set(None)
        with telemetry.span("clingate.wrap") as span:
            try:
                action, reply = await self._avoid_llm()
                outcome = Outcome(self.decision, action)
            except _EscalateError as escalation:
                outcome = Outcome(self.decision, "llm", escalation.cause)
            except UnreadableError as error:
                self.policy.warn(str(error))
                self.response, self.decision = _UNREAD, Decision.from_proto(_UNREAD)
                outcome = Outcome(self.decision, "llm", "unreadable")
            attributes = decision_attributes(self.response)
            attributes["clingate.action"] = outcome.action
            if outcome.cause:
                attributes["clingate.cause"] = outcome.cause
            span.set_attributes(attributes)
            self._report(outcome, attributes)
            if outcome.action != "llm":
                return reply
            if not self.call.calls_llm:
                return self.call.escalate()
            try:
                with telemetry.span("clingate.llm"):
                    return await self.call.settle(self.call.escalate())
            finally:
                LAST.set(outcome)  # the LLM may itself be wrapped

    async def _avoid_llm(self) -> tuple[Action, Any]:
        policy, options = self.policy, self.options
        state, asks, draft = self.call.state(options.get("state")), policy.asks, None
        if options.get("draft") is not None:
            await self._decide(state, _EMERGENCY)
            if self.decision.emergency is not False:
                raise _EscalateError
            text, draft = await self._attempt("draft", self._draft(options["draft"]))
            asks = asks | {policy.key: replace(asks[policy.key], subject=text)}
        request = await self._decide(state, asks)
        decision = self.decision
        if decision.emergency or decision.answers.keys() != asks.keys():
            raise _EscalateError
        holding = self._holds(len(request.state.messages))
        if not (decision.act or holding):
            raise _EscalateError
        if options.get("shadow"):
            raise _EscalateError("shadow")
        if holding:
            return "hold", await self._attempt(
                "hold", self._run("hold", options["on_insufficient"])
            )
        return await self._act(draft)

    async def _act(self, draft: Any) -> tuple[Action, Any]:
        answer = self.decision.answers[self.policy.key]
        fast, labels = self.options.get("fast"), self.options.get("labels")
        if isinstance(fast, Mapping):
            if answer.choice not in fast:
                raise _EscalateError("unmapped")
            fast = fast[answer.choice]
        elif (fast is not None or draft is not None) and _says_no(self.decision):
            raise _EscalateError("no_fast_path")
        if fast is not None:
            return "fast", await self._attempt("fast", self._run("fast", fast))
        if draft is not None:
            return "draft", await self._attempt("draft", self.call.adopt(draft, self.decision))
        if answer.question in NEVER_REPLIES:
            raise _EscalateError("no_fast_path")
        if labels is not None and answer.choice not in labels:
            raise _EscalateError("unmapped")
        value = answer.choice if labels is None else labels[answer.choice]
        return "answer", await self._attempt("answer", self._reply(value))

    async def _decide(self, state: State, asks: Mapping[str, Ask]) -> pb.DecideRequest:
        policy, transport = self.policy, self.policy.transport
        request = _request.build(state, asks, policy.max_error, policy.holds is not None)
        try:
            if self.call.is_async:
                self.response = await transport.adecide(request, policy.timeout)
            else:
                self.response = transport.decide(request, policy.timeout)
        except (GateUnavailableError, TooLargeError) as error:
            strict = policy.gate.on_error == "raise" and not self.options.get("shadow")
            if strict and isinstance(error, GateUnavailableError):
                raise
            # Not the error's message, which is the server's to write.
            policy.warn(f"{type(error).__name__} from the gate at {policy.gate.address}.")
            self.response = stand_in(error)
        self.decision = Decision.from_proto(self.response)
        LAST.set(Outcome(self.decision))
        return request

    def _holds(self, turns: int) -> bool:
        if self.policy.holds is None:
            return False
        decision, namer = self.decision, self.options.get("conversation")
        wanted = decision.reason is Reason.INSUFFICIENT_EVIDENCE and all(
            answer.act for answer in decision.answers.values()
        )
        name = namer(*self.call.args, **self.call.kwargs) if namer else None
        if self.policy.holds.advance(name, decision.facts, turns, wanted) != wanted:
            raise _EscalateError("hold_ended")
        return wanted

    async def _attempt(self, name: str, step: Coroutine[Any, Any, T]) -> T:
        """Runs a cheaper path. If it fails in any way, the LLM takes over."""
        try:
            return await step
        except UnsupportedError:
            raise _EscalateError("unsupported") from None
        except Exception as error:
            self.policy.warn(f"The {name} path raised {type(error).__name__}.")
            raise _EscalateError("path_failed") from None

    async def _result(self, function: Any) -> Any:
        result = await self.call.settle(self.call.run(function))
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError
        if result is None:
            raise ValueError
        return result

    async def _reply(self, value: Any) -> Any:
        return await self.call.settle(self.call.reply(value, self.decision))

    async def _run(self, name: str, function: Any) -> Any:
        with self.policy.transport.telemetry.span(f"clingate.{name}"):
            return await self.call.adopt(await self._result(function), self.decision)

    async def _draft(self, function: Any) -> tuple[str, Any]:
        with self.policy.transport.telemetry.span("clingate.draft"):
            text, draft = await self.call.read(await self._result(function))
        if not any(map(str.isalnum, text)):  # the gate refuses such a subject
            raise ValueError
        return text, draft

    def _report(self, outcome: Outcome, attributes: Mapping[str, str | float]) -> None:
        LAST.set(outcome)
        labels = {
            "clingate.llm_call": "made" if outcome.action == "llm" else "avoided",
            "clingate.action": outcome.action,
            "clingate.reason": attributes["clingate.reason"],
            # The gate's word for it, so a label is only ever a question that is served.
            "clingate.question": attributes.get("clingate.question", ""),
        }
        self.policy.transport.telemetry.llm_calls.add(1, labels)
        if listener := self.options.get("on_outcome"):
            listener(outcome)
