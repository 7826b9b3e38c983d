"""The consultation's loop: gather a fact, ask the gate, and call the LLM only if need be."""

import re
import tomllib
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Literal, TypeAlias

from clingate import Ask, Decision, Gate, InvalidRequestError, Reason, TooLargeError, question_for
from clingate_agents.doctor.record import Check, Consultation, Kind, Step
from clingate_agents.llm import LLM, LLMError, Reply
from clingate_agents.tracing import span

Patient: TypeAlias = Callable[[str], str | None]
Listener: TypeAlias = Callable[[Step], object]

_PROMPTS = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text("utf-8"))
_DIAGNOSIS = re.compile(r"^[#* ]*(?:final |most likely )?diagnosis\**:[*\s]*(\w.*)", re.I | re.M)
_ASKS = {"route": "specialty", "check": "answer_ok"}


class Doctor:
    """Holds no patient's state, so one doctor serves any number of consultations and threads."""

    def __init__(
        self,
        gate: Gate,
        llm: LLM,
        *,
        max_error: float | None = None,
        max_holds: int = 5,
        max_turns: int = 12,
    ) -> None:
        """Contacts nothing until it is consulted.

        Args:
            max_error: Overrides the gate's.
            max_holds: How many turns the gate may hold off the diagnosing call.
            max_turns: How many answers a live patient gives before the LLM must diagnose.
        """
        if max_holds < 0 or max_turns < 1:
            raise InvalidRequestError("max_holds must be 0 or more, and max_turns 1 or more.")
        self.gate = gate
        self.llm = llm
        self.max_error = max_error
        self.max_holds = max_holds
        self.max_turns = max_turns

    def consult(
        self, patient: Patient | Sequence[str], on_step: Listener | None = None
    ) -> Consultation:
        """Runs one consultation, under one span. If the LLM fails, the result's `error` says so.

        Args:
            patient: A function from a question to the answer, or to None if there is no more to
                say. Or a recorded case's facts, which are revealed one a turn.
            on_step: Is told each step as it is taken, and so of an emergency before the LLM is.
        """
        if isinstance(patient, str):
            raise InvalidRequestError("Pass a list of facts. gate.explain(text) makes one.")
        visit = _Visit(self, on_step)
        record = visit.record
        with span("clingate.consult") as current:
            try:
                if callable(patient):
                    visit.interview(patient)
                else:
                    visit.replay(patient)
            except LLMError as error:
                # Not raised, or an emergency's flag would be lost with it.
                record.error = str(error)
                current.set_attribute("error.type", type(error).__name__)
            current.set_attributes(
                {
                    "clingate.consult.turns": record.turns,
                    "clingate.consult.llm_calls": record.llm_calls,
                    "clingate.consult.avoided_calls": record.avoided_calls,
                }
            )
        return record


class _Visit:
    def __init__(self, doctor: Doctor, on_step: Listener | None) -> None:
        self.doctor = doctor
        self.on_step = on_step
        self.record = Consultation()
        self.chat: list[dict[str, str]] = []
        self.evidence: list[str | dict[str, str]] = []
        self.decision = Decision(reason=Reason.UNSPECIFIED)
        self.asked: list[str] = []

    def interview(self, patient: Patient) -> None:
        question: str | None = _PROMPTS["opening"]
        while question:
            answer = (patient(question) or "").strip()
            if not answer:
                if self.evidence:
                    self._diagnose()
                return
            self.chat.append({"role": "assistant", "content": question})
            self.evidence.append({"question": question, "answer": answer})
            question = self._turn(answer, last=len(self.evidence) == self.doctor.max_turns)

    def replay(self, facts: Sequence[str]) -> None:
        # A recorded fact does not answer the question just asked, so it is not paired with it.
        for number, fact in enumerate(facts, 1):
            self.evidence.append(fact)
            if not self._turn(fact, last=number == len(facts)):
                return

    def _turn(self, said: str, *, last: bool) -> str | None:
        """The next question, or None if the consultation is over."""
        record, known = self.record, self.decision.fact_count
        record.turns += 1
        self.chat.append({"role": "user", "content": said})
        self._decide(["sufficient"] if record.specialty else ["specialty", "sufficient"])
        record.emergency = self.decision.emergency
        if record.emergency:  # when the check is only unsure, the LLM carries on
            record.emergency_facts = list(self.decision.emergency_facts)
            record.self_harm = self.decision.self_harm
            self._step("emergency", "gate", "This may be an emergency.")
            record.advice = self._step("advice", "llm", _shown(self._llm("emergency")))
            return None
        if (route := self.decision.answers.get("specialty")) and route.act:
            record.specialty = self._step("route", "gate", route.choice)
        if last:
            self._diagnose()
            return None
        may_hold = len(self.asked) < self.doctor.max_holds and self.decision.fact_count > known
        if may_hold and (question := self._unasked()):
            self.asked.append(question)
            return self._step("question", "gate", question)
        reply = self._llm("interview")
        if not _DIAGNOSIS.search(reply.text):
            return self._step("question", "llm", reply.text)
        self._diagnose(reply)
        return None

    def _unasked(self) -> str | None:
        """If the gate holds, a question about a part of the history that is still missing."""
        enough = self.decision.answers.get("sufficient")
        questions = map(question_for, enough.missing if enough and enough.act else ())
        # A recorded case never answers a question, so its part can stay missing.
        return next((each for each in questions if each and each not in self.asked), None)

    def _diagnose(self, reply: Reply | None = None) -> None:
        record = self.record
        reply = reply or self._llm("diagnose")
        named = _DIAGNOSIS.search(reply.text)
        diagnosis = named[1].rstrip("*. \r") if named and reply.complete else _shown(reply)
        record.diagnosis = self._step("diagnosis", "llm", diagnosis)
        record.check = "unconfirmed"
        routing = self.decision
        # The gate refuses a subject with no words, and half a reply must not be confirmed.
        if reply.complete and any(map(str.isalnum, diagnosis)):
            self._decide([Ask("answer_ok", diagnosis)])
            record.check = _check(self.decision)
            self._step("check", "gate", record.check)
        if not record.specialty:
            self.decision = routing
            record.specialty = self._step("route", "llm", _shown(self._llm("route")))

    def _decide(self, ask: Sequence[str | Ask]) -> None:
        doctor = self.doctor
        try:
            self.decision = doctor.gate.decide(self.chat, ask, max_error=doctor.max_error)
        except TooLargeError:
            self.decision = Decision(reason=Reason.TOO_LARGE)

    def _llm(self, task: str) -> Reply:
        data = {"specialty": self.record.specialty, "evidence": self.evidence}
        return self.doctor.llm.ask(f"{_PROMPTS['data']}\n{_PROMPTS['tasks'][task]}", data)

    def _step(self, kind: Kind, by: Literal["gate", "llm"], text: str) -> str:
        answer = self.decision.answers.get(_ASKS.get(kind, "sufficient"), self.decision)
        step = Step(
            turn=self.record.turns,
            kind=kind,
            by=by,
            text=text,
            reason=answer.reason.name,
            decision_id=self.decision.id,
        )
        self.record.steps.append(step)
        if self.on_step:
            self.on_step(step)
        return text


def _shown(reply: Reply) -> str:
    return reply.text if reply.complete else f"{reply.text} [cut short]"


def _check(decision: Decision) -> Check:
    if decision.reason is Reason.DRAFT_REJECTED:
        return "rejected"
    # An operator's own threshold acts too, but no error rate stands behind it.
    return "confirmed" if decision.act and decision.reason is Reason.CERTIFIED else "unconfirmed"
