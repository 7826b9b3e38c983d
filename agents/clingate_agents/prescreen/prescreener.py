"""Asks the gate about every criterion, and the LLM about those that the gate leaves."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from typing import TypeVar

from clingate import (
    Ask,
    Decision,
    Gate,
    GateUnavailableError,
    InvalidRequestError,
    Reason,
    TooLargeError,
    UnreadableError,
)
from clingate_agents.batch import run_batch
from clingate_agents.llm import LLM
from clingate_agents.prescreen.evidence import Finder, gate_state
from clingate_agents.prescreen.findings import LABELS, RULES_OUT, Assessment, Call, Finding
from clingate_agents.prescreen.referral import refer
from clingate_agents.prescreen.scope import no_note, of_other_sex, plain, scoped
from clingate_agents.prescreen.sex import sex_of
from clingate_agents.prescreen.trial import Criterion, Trial
from clingate_agents.prescreen.worksheet import Worksheet
from clingate_agents.records import Record
from clingate_agents.tracing import span

T = TypeVar("T")

# For a gate that does not say how many questions it takes.
_QUESTIONS = 64


class Prescreener:
    """Holds no patient's state, so one prescreener serves any number of trials and threads."""

    def __init__(
        self,
        gate: Gate | None,
        llm: LLM | None = None,
        *,
        as_of: date | None = None,
        max_error: float | None = None,
        criteria_per_call: int = 60,
        timeout: float = 60,
    ) -> None:
        """Contacts nothing until it is used.

        Args:
            gate: Without one, every criterion goes to the LLM.
            llm: Without one, what the gate escalates is marked for review.
            as_of: The day of screening, from which time windows count. Defaults to today.
            max_error: Overrides the gate's.
            criteria_per_call: The most that one call to the LLM holds. 1 asks each singly.
            timeout: Seconds to wait for the gate to read a record.
        """
        if not (gate or llm) or criteria_per_call < 1:
            raise InvalidRequestError("Give a gate or an LLM, and criteria_per_call of 1 or more.")
        self.gate = gate
        self.llm = llm
        self.as_of = as_of or date.today()
        self.max_error = max_error
        self.criteria_per_call = criteria_per_call
        self.timeout = timeout

    def screen(
        self,
        records: Sequence[Record],
        trial: Trial,
        *,
        workers: int = 4,
        on_done: Callable[[Assessment], object] | None = None,
    ) -> Worksheet:
        """Every record against the trial, `workers` at a time."""
        stop = threading.Event()
        work = partial(self.assess, trial=trial, stop=stop)
        done = run_batch(work, records, workers=workers, on_done=on_done, stop=stop)
        return Worksheet(trial, done, as_of=self.as_of, llm=self.llm.model if self.llm else None)

    def assess(
        self, record: Record, trial: Trial, *, stop: threading.Event | None = None
    ) -> Assessment:
        """One patient, under one span. Neither a gate that is down nor a failed LLM call raises.

        Once `stop` is set, no more calls go to the LLM, and their criteria are left for review.
        """
        if not record.documents:
            return Assessment(record=record, findings=tuple(map(no_note, trial.criteria)))
        with span("clingate.prescreen") as current:
            finder, start = Finder(record), time.perf_counter()
            state = gate_state(record)
            sex = sex_of(record) if any(each.sex for each in trial.criteria) else None
            findings = of_other_sex(trial.criteria, sex)
            decision = Decision(reason=Reason.GATE_UNAVAILABLE)  # if nothing is left to ask
            asked = [plain(each) for each in trial.criteria if each.id not in findings]
            for criteria in _chunks(asked, self._questions_per_request):
                decision = self._decide(state, criteria)
                findings |= {each.id: _finding(each, decision, record, finder) for each in criteria}
            gate_seconds = time.perf_counter() - start
            escalated = [each for each in findings.values() if each.decided_by == "review"]
            queue = list(_chunks(escalated, self.criteria_per_call))
            calls: list[Call] = []
            while self.llm and queue and not (stop and stop.is_set()):
                answered, call = refer(self.llm, record, queue.pop(0), self.as_of, finder)
                calls.append(call)
                findings |= {each.criterion.id: each for each in answered}
                # An earlier run's good answers are kept, and only its failures are asked again.
                if call.resumed and (failed := [f for f in answered if f.decided_by == "failed"]):
                    queue.append(failed)
            current.set_attributes(
                {
                    "clingate.prescreen.criteria": len(findings),
                    "clingate.prescreen.escalated": len(escalated),
                    "clingate.prescreen.failed": sum(bool(f.error) for f in findings.values()),
                    "clingate.prescreen.llm_calls": sum(not call.resumed for call in calls),
                }
            )
        counted, cohort = scoped(
            [replace(findings[c.id], criterion=c) for c in trial.criteria], sex
        )
        return Assessment(
            record=record,
            findings=counted,
            cohort=cohort,
            calls=tuple(calls),
            gate_seconds=gate_seconds,
            max_error=decision.max_error,
            bundle_hash=decision.bundle_hash,
        )

    @cached_property
    def _questions_per_request(self) -> int:
        try:
            return (self.gate and self.gate.info().limits.max_questions) or _QUESTIONS
        except GateUnavailableError:
            return _QUESTIONS

    def _decide(self, state: list[str], criteria: Sequence[Criterion]) -> Decision:
        if not self.gate:
            return Decision(reason=Reason.GATE_UNAVAILABLE)
        try:
            return self.gate.decide(
                state,
                {criterion.id: Ask(criterion.kind, criterion.text) for criterion in criteria},
                max_error=self.max_error,
                timeout=self.timeout,
                include_facts=True,
                as_of=self.as_of,
            )
        except GateUnavailableError:
            return Decision(reason=Reason.GATE_UNAVAILABLE)
        except TooLargeError:
            return Decision(reason=Reason.TOO_LARGE)
        except UnreadableError:
            return Decision(reason=Reason.OUT_OF_DOMAIN)


def _finding(criterion: Criterion, decision: Decision, record: Record, finder: Finder) -> Finding:
    answer = decision.answers.get(criterion.id)
    if answer is None or answer.choice not in LABELS:
        reason = (answer or decision).reason.name
        return Finding(criterion=criterion, label=None, decided_by="review", reason=reason)
    withheld, silent = "", not answer.supporting_facts
    if answer.act and answer.choice == RULES_OUT[criterion.kind]:
        withheld = "RULES_OUT"
    elif answer.act and silent and (record.unread or record.incomplete):
        withheld = "PARTLY_READ"
    found = (finder.fact(decision.facts[index]) for index in answer.supporting_facts)
    return Finding(
        criterion=criterion,
        label=answer.choice,
        decided_by="gate" if answer.act and not withheld else "review",
        reason=withheld or answer.reason.name,
        gate_label=answer.choice,
        probabilities=answer.probabilities,
        p_act=answer.p_act,
        evidence=tuple(dict.fromkeys(filter(None, found))),
        not_mentioned=silent,
    )


def _chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
