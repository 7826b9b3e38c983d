"""Stops a question from acting once audits show that its certified bound is broken."""

import logging
import re
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from clingate._decision import Decision
from clingate._errors import GateError
from clingate._recording.evidence import FALSE_ALARM, Evidence
from clingate._rpc.transport import Transport

# The turns and retries of one patient are wrong together, so they count once in this many audits.
APART = 25

_MAX_CLAIMS = 1024
_INFO_SECONDS = 2.0
# As in openai/gpt-4o-2024-08-06, which a request may call gpt-4o.
_PROVIDER_OR_DATE = re.compile(r"^.*/|[-@]\d{4}-?\d\d-?\d\d$")
_STOPPED = (
    "%s has stopped acting, and its calls go to the LLM. %s Its certificate was made on that LLM's "
    "answers, so the traffic, the prompt or the model has changed. Record in shadow mode, and fit "
    "again. It acts again once the gate's bundles change, or this process restarts."
)
_ALERT = (
    "%s may be over its bound. %s It goes on acting, because it was not certified on this LLM's "
    "answers, and the mistakes may be the LLM's. Label some of those calls, and run clingate eval."
)


class _Claim(NamedTuple):
    """What one test is about. Each side of a two-option question is certified alone."""

    bundle: str
    question: str
    max_error: float
    side: str
    llm: str


class Trial:
    """One claim's audits."""

    def __init__(self, max_error: float, sides: int = 1) -> None:
        self.evidence = Evidence(max_error, FALSE_ALARM / sides)
        self.broken = self.reported = False
        self._audits = 0
        self._counted_at: OrderedDict[str, int] = OrderedDict()

    def add(self, case: str, agreed: bool) -> None:
        self._audits += 1
        if self.broken or self._audits - self._counted_at.get(case, -APART) < APART:
            return
        self._counted_at[case] = self._audits
        self._counted_at.move_to_end(case)
        if len(self._counted_at) > APART:
            self._counted_at.popitem(last=False)
        self.evidence.add(agreed)
        self.broken = self.evidence.broken


class Watch:
    """The wrappers of one Gate share it. Only the recorder's thread writes, so it has no lock."""

    def __init__(self) -> None:
        self._trials: OrderedDict[_Claim, Trial] = OrderedDict()
        self._stopped: set[tuple[str, str]] = set()

    def stops(self, decision: Decision) -> bool:
        answers = decision.answers.values()
        return any((decision.bundle_hash, each.question) in self._stopped for each in answers)

    def add(
        self, transport: Transport, decision: Decision, key: str, llm: str, case: str, agreed: bool
    ) -> None:
        answer = decision.answers[key]
        sided = len(answer.probabilities) == 2
        side = answer.choice if sided else ""
        claim = _Claim(decision.bundle_hash, answer.question, decision.max_error, side, llm)
        trial = self._trials.setdefault(claim, Trial(claim.max_error, 1 + sided))
        self._trials.move_to_end(claim)
        if len(self._trials) > _MAX_CLAIMS:
            self._trials.popitem(last=False)
        transport.telemetry.count_broken(claim.question)
        trial.add(case, agreed)
        if trial.broken and not trial.reported:
            trial.reported = self._report(transport, claim, trial.evidence)

    def _report(self, transport: Transport, claim: _Claim, evidence: Evidence) -> bool:
        """False if the gate cannot say now who made the labels. The next audit asks again."""
        try:
            info = transport.info(_INFO_SECONDS)
        except GateError:
            return False
        if info.bundle_hash != claim.bundle:  # another replica, in a rollout
            return False
        served = (each for each in info.questions if each.name == claim.question)
        labellers = (llm for each in served for its in each.certificates for llm in its.llms)
        if stop := _among(claim.llm, labellers):
            self._stopped.add((claim.bundle, claim.question))
        transport.telemetry.count_broken(claim.question, "stopped" if stop else "alert")
        found = (
            f"The LLM disagreed with {evidence.disagreements:,} of its last {evidence.audits:,} "
            f"audited acts{' of one option' * bool(claim.side)}, and max_error is "
            f"{claim.max_error:g}."
        )
        level, message = (logging.ERROR, _STOPPED) if stop else (logging.WARNING, _ALERT)
        logging.getLogger("clingate").log(level, message, claim.question, found)
        return True


_WATCHES: WeakKeyDictionary[Transport, Watch] = WeakKeyDictionary()


def watch_of(transport: Transport) -> Watch:
    return _WATCHES.setdefault(transport, Watch())


def _among(llm: str, labellers: Iterable[str]) -> bool:
    """A model that is not named, as behind a plain function, is taken to be the same one."""
    ours = _model(llm)
    return any(not (ours and theirs) or ours == theirs for theirs in map(_model, labellers))


def _model(llm: str) -> str:
    return "" if llm.endswith("()") else _PROVIDER_OR_DATE.sub("", llm).casefold()
