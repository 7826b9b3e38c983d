"""Takes each wrapped call from its arguments to its reply: ask the gate, then act or escalate."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from clingate._decision import Decision, Reason
from clingate._errors import (
    GateUnavailableError,
    InvalidRequestError,
    NotServedError,
    TooLargeError,
    UnreadableError,
)
from clingate._outcome import LAST, Action, Cause, Outcome
from clingate._questions import Ask, Asks, keyed
from clingate._recording.recorder import CheapReply, Recorder
from clingate._recording.watch import watch_of
from clingate._rpc.request import Shown, State, build, evidence_in
from clingate._rpc.telemetry import decision_attributes
from clingate._rpc.transport import Transport, stand_in
from clingate._wrap import cheap_paths
from clingate._wrap.call import Call, Filling, UnsupportedError, complete
from clingate._wrap.holds import Holds
from clingate._wrap.options import Settings
from clingate._wrap.recorded_call import RecordedCall
from clingate.v1 import gate_pb2 as pb

T = TypeVar("T")

# These qualify another question's answer.
_NEVER_REPLIES = ("sufficient", "emergency")
_EMERGENCY = {"emergency": Ask("emergency")}
_UNREAD = pb.DecideResponse(verdict=pb.VERDICT_ESCALATE, reason=pb.REASON_OUT_OF_DOMAIN)
_MAX_WARNINGS = 16
# About half of real messages pass the vetoes, so this many in a row is no accident.
_VETOED_IN_A_ROW = 50


class Policy:
    """What the calls of one wrapper, adapter or proxy route share."""

    def __init__(
        self,
        transport: Transport,
        ask: Asks,
        settings: Settings,
        *,
        timeout: float,
        raises: Callable[[], bool],
    ) -> None:
        self.transport, self.settings, self.timeout = transport, settings, timeout
        self.raises = raises
        self.asks = keyed(ask)
        replying = (key for key, ask in self.asks.items() if ask.question not in _NEVER_REPLIES)
        self.key = next(replying, next(iter(self.asks)))
        self.holds = Holds(settings.max_holds) if settings.on_insufficient else None
        if self.holds and all(ask.question != "sufficient" for ask in self.asks.values()):
            raise InvalidRequestError('on_insufficient= needs "sufficient" in ask=.')
        self.watch = watch_of(transport)
        self.recorder = None
        if settings.record is not None or settings.audit:
            self.recorder = Recorder(
                self.key,
                self.asks[self.key],
                transport,
                file=settings.record,
                path=settings.path,
                label=settings.label,
                labels=settings.labels,
                answer_in=Filling(settings.fields or {}).answer_in,
                redact=settings.redact,
            )
        # Whether the questions skip the emergency check, by the hash of the bundle that said so.
        self.retrospective: dict[str, bool] = {}
        self._warned: set[str] = set()
        self._vetoed = 0

    def call(self, call: Call) -> Any:
        return complete(_Run(self, call).run())

    async def acall(self, call: Call) -> Any:
        call.is_async = True
        return await _Run(self, call).run()

    def explain(self, state: State | Shown) -> list[str]:
        request = build(state, {}, self.settings.max_error, include_facts=True)
        return list(self.transport.decide(request, self.timeout).facts)

    def suspect_prompt(self, decision: Decision) -> None:
        """Told each decision on a call that has a system prompt."""
        self._vetoed = self._vetoed + 1 if decision.reason is Reason.OUT_OF_DOMAIN else 0
        if self._vetoed == _VETOED_IN_A_ROW:
            self.warn(
                f"A safety check has stopped {self._vetoed} calls in a row. A system prompt that "
                "lists dangers, or is not in English, can do that. If it says nothing about the "
                'patient, leave it out with state=, or in a route with read = "chat".'
            )

    def warn(self, message: str) -> None:
        """Once each: a wrapper that always escalates should say why, but not on every call."""
        if message not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(message)
            logging.getLogger("clingate").warning("Calling the LLM. %s", message)


def _says_no(decision: Decision) -> bool:
    """A certified "no" to "is this an easy case?" acts too, but licenses no cheaper model."""
    return any(a.choice == "no" and a.question != "emergency" for a in decision.answers.values())


class _EscalateError(Exception):
    def __init__(self, cause: Cause | None = None) -> None:
        self.cause = cause


class _Run:
    """One call."""

    def __init__(self, policy: Policy, call: Call) -> None:
        self.policy = policy
        self.settings = policy.settings
        self.call = call
        call.filling = Filling(policy.settings.fields or {})
        self.response = _UNREAD
        self.decision = Decision(reason=Reason.OUT_OF_DOMAIN)
        self.recorded = policy.recorder and RecordedCall(policy.recorder, policy.settings, call)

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
                if self.recorded:
                    return await self.recorded.around(self._llm, self.decision)
                return await self._llm()
            finally:
                LAST.set(outcome)  # the LLM may itself be wrapped

    async def _llm(self) -> Any:
        with self.policy.transport.telemetry.span("clingate.llm"):
            return await self.call.settle(self.call.escalate())

    async def _avoid_llm(self) -> tuple[Action, Any]:
        policy, settings, recorded = self.policy, self.settings, self.recorded
        drafts, draft = settings.draft is not None, None
        state = self.call.state(settings.state)
        request = self._request(state, _EMERGENCY if drafts else policy.asks)
        evidence = evidence_in(request.state)
        if recorded:
            recorded.begin(evidence)
        await self._decide(request)
        # No draft is written while the patient may be waiting in an emergency.
        if drafts and (self.decision.emergency is False or await self._is_retrospective()):
            draft = await self._check_draft(request.state)
        decision = self.decision
        if decision.emergency:
            return "emergency", await self._answer_flag()
        if len(evidence.messages) < len(request.state.messages):
            policy.suspect_prompt(decision)
        if (drafts and draft is None) or decision.answers.keys() != policy.asks.keys():
            raise _EscalateError
        holding = self._holds(len(evidence.messages))
        if not (decision.act or holding):
            raise _EscalateError
        if recorded and recorded.drawn:
            if not holding:
                self._plan(draft)  # raises if the LLM would have been called anyway
                if decision.answers[policy.key].reason is Reason.CERTIFIED:
                    recorded.audit()
            raise _EscalateError("audit")
        if settings.shadow:
            raise _EscalateError("shadow")
        if holding:
            return "hold", await self._hold()
        if policy.watch.stops(decision):
            raise _EscalateError("bound_broken")
        action, step = self._plan(draft)
        return action, await self._attempt(action, step())

    async def _hold(self) -> Any:
        respond = self.settings.on_insufficient
        reply = await self._attempt("hold", self._run("hold", respond, optional=True))
        if reply is None:
            raise _EscalateError("hold_ended")
        return reply

    async def _answer_flag(self) -> Any:
        """No audit is drawn here: a patient in danger must not miss the reply by lot."""
        respond = self.settings.on_emergency
        if respond is None:
            raise _EscalateError
        if self.settings.shadow:
            raise _EscalateError("shadow")
        reply = await self._attempt("emergency", self._run("emergency", respond, optional=True))
        if reply is None:
            raise _EscalateError
        return reply

    def _plan(
        self, draft: CheapReply | None
    ) -> tuple[Action, Callable[[], Coroutine[Any, Any, Any]]]:
        """What replies to a decision that acts."""
        answer = self.decision.answers[self.policy.key]
        fast, labels = self.settings.fast, self.settings.labels
        if isinstance(fast, Mapping):
            if answer.choice not in fast:
                raise _EscalateError("unmapped")
            fast = fast[answer.choice]
        elif (fast is not None or draft is not None) and _says_no(self.decision):
            raise _EscalateError("no_fast_path")
        if fast is not None:
            return "fast", lambda: self._run("fast", fast)
        if draft is not None:
            return "draft", lambda: self.call.adopt(draft.adoptable, self.decision)
        if answer.question in _NEVER_REPLIES:
            raise _EscalateError("no_fast_path")
        if labels is not None and answer.choice not in labels:
            raise _EscalateError("unmapped")
        value = answer.choice if labels is None else labels[answer.choice]
        return "answer", lambda: self._reply(value, answer.p_act)

    async def _check_draft(self, state: pb.State) -> CheapReply:
        """Has a draft written, and asks about it."""
        draft, policy = await self._draft(), self.policy
        ask = policy.asks[policy.key]
        numbers = {**(ask.numbers or {}), **(draft.numbers or {})}
        ask = replace(ask, subject=draft.subject, numbers=numbers)
        request = self._request("", policy.asks | {policy.key: ask})
        request.state.CopyFrom(state)
        await self._decide(request)
        return draft

    async def _draft(self) -> CheapReply:
        async def write() -> CheapReply:
            with self.policy.transport.telemetry.span("clingate.draft"):
                return await cheap_paths.draft(self.call, self.settings)

        recorded, draft = self.recorded, None
        if recorded and self.settings.shadow:
            if draft := await recorded.draft_within(self.policy.timeout):
                return draft
            raise _EscalateError("path_failed")
        try:
            draft = await self._attempt("draft", write())
        finally:
            if recorded:
                recorded.drafted(draft)
        return draft

    async def _is_retrospective(self) -> bool:
        policy, bundle = self.policy, self.decision.bundle_hash
        if bundle and bundle not in policy.retrospective:
            # Only the gate knows what an ad hoc question was fitted as.
            asks = policy.asks | {policy.key: replace(policy.asks[policy.key], subject="draft")}
            info = partial(policy.transport.info, policy.timeout, self._request("", asks).asks)
            with suppress(GateUnavailableError):
                told = await asyncio.to_thread(info) if self.call.is_async else info()
                policy.retrospective[told.bundle_hash] = told.retrospective
        return policy.retrospective.get(bundle, False)

    def _request(self, state: State | Shown, asks: Mapping[str, Ask]) -> pb.DecideRequest:
        return build(state, asks, self.settings.max_error, self.policy.holds is not None)

    async def _send(self, request: pb.DecideRequest) -> pb.DecideResponse:
        if self.call.is_async:
            return await self.policy.transport.adecide(request, self.policy.timeout)
        return self.policy.transport.decide(request, self.policy.timeout)

    async def _decide(self, request: pb.DecideRequest) -> None:
        policy, lacking = self.policy, False
        try:
            self.response = await self._send(request)
        except (GateUnavailableError, NotServedError, TooLargeError) as error:
            strict = policy.raises() and not self.settings.shadow
            if strict and not isinstance(error, TooLargeError):
                raise
            # Not the error's message, which is the server's to write.
            address = policy.transport.address
            warning = f"{type(error).__name__} from the gate at {address}."
            if lacking := isinstance(error, NotServedError):
                warning += " Check ask= against gate.info(), unless a rollout is under way."
                policy.transport.count_fallback(GateUnavailableError())
            policy.warn(warning)
            self.response = stand_in(error)
        self.decision = Decision.from_proto(self.response)
        if self.recorded:
            self.decision = self.recorded.identified(self.decision)
        LAST.set(Outcome(self.decision))
        if lacking:
            raise _EscalateError("not_served")

    def _holds(self, turns: int) -> bool:
        if self.policy.holds is None:
            return False
        decision = self.decision
        wanted = decision.reason is Reason.INSUFFICIENT_EVIDENCE and all(
            answer.act for answer in decision.answers.values()
        )
        name = self.call.conversation(self.settings.conversation)
        if self.policy.holds.advance(name, decision.facts, turns, wanted) != wanted:
            raise _EscalateError("hold_ended")
        return wanted

    async def _attempt(self, name: str, step: Coroutine[Any, Any, T]) -> T:
        """Runs a cheaper path. If it fails in any way, the LLM takes over."""
        try:
            return await step
        except UnsupportedError as error:
            if name == "answer" and str(error):
                self.policy.warn(str(error))
            raise _EscalateError("unsupported") from None
        except Exception as error:
            self.policy.warn(f"The {name} path raised {type(error).__name__}.")
            raise _EscalateError("path_failed") from None

    async def _reply(self, value: Any, probability: float) -> Any:
        self.call.filling = self.call.filling._replace(probability=round(probability, 4))
        return await self.call.settle(self.call.reply(value, self.decision))

    async def _run(self, name: str, function: Any, *, optional: bool = False) -> Any:
        with self.policy.transport.telemetry.span(f"clingate.{name}"):
            try:
                result = await cheap_paths.result_of(self.call, function)
            except cheap_paths.NoReplyError:
                if optional:
                    return None
                raise
            return await self.call.adopt(result, self.decision)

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
        if listener := self.settings.on_outcome:
            listener(outcome)
