"""A proposed cause of death, with all that is needed to audit it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from clingate_agents.adjudication.audit import Check
from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.cleart import Cleart
from clingate_agents.adjudication.events import Event
from clingate_agents.adjudication.evidence import cited
from clingate_agents.adjudication.nodes import Decider, Finding
from clingate_agents.adjudication.sudden import UNSEEN
from clingate_agents.adjudication.tree import UNDETERMINED
from clingate_agents.llm import Reply
from clingate_agents.review import Verdict


@dataclass(frozen=True, kw_only=True)
class Adjudication:
    """`cause` is None if, and only if, an LLM call that it depends on failed.

    Attributes:
        error: What failed. If `cause` is set too, it was the judge.
        rules_propose: The cause that the rules give, as a second opinion.
        checks: Each citation, quote, date and interval in the rationale, checked by code.
        review: What a committee made of it. `cause` stays the proposal.
    """

    case: Case = field(repr=False)
    method: str
    cause: str | None = None
    rationale: str = field(default="", repr=False)
    decided_by: Decider | None = None
    rules_propose: str | None = None
    findings: Sequence[Finding] = ()
    checks: Sequence[Check] = ()
    cleart: Cleart | None = None
    error: str | None = None
    llm: str | None = None
    replies: Sequence[Reply] = field(default=(), repr=False)
    review: Verdict | None = None

    @property
    def id(self) -> str:
        return self.case.extraction.record.id

    @property
    def events(self) -> list[Event]:
        return self.case.extraction.events

    @property
    def cardiovascular(self) -> bool | None:
        """None for a living patient and, unless the tree says otherwise, an undetermined death."""
        return self.case.tree.cardiovascular(self.cause)

    @property
    def needs_review(self) -> bool:
        """Every result is a proposal. This marks those that rest on the rules, or have a fault."""
        deciders = {self.decided_by, *(each.decided_by for each in self.findings)}
        return bool(self.error or "rules" in deciders or self.warnings())

    def warnings(self) -> list[str]:
        case, extraction = self.case, self.case.extraction
        reasons = {each.gate.reason for each in self.findings}
        false = sum(not check.true for check in self.checks)
        assumed = {each.event.id for each in case.intervals if each.assumed}
        cause = case.tree.causes.get(self.cause or "")
        unsupported = cause and cause.events and not case.named(*cause.events, *UNSEEN)
        disputed = self.cause and self.rules_propose not in (None, self.cause, UNDETERMINED)
        second = case.tree.title(self.rules_propose or UNDETERMINED).lower()
        said = {
            self._overruled(): True,
            f"The rules propose another cause: {second}.": disputed,
            "No event that supports this cause was found.": unsupported
            and self.decided_by != "rules",
            "The record is empty.": not extraction.sentences,
            "Some dates can be read day first or month first, so both readings were kept. "
            "--date-order chooses one.": extraction.ambiguous_dates,
            "An event has no date. It was taken to be inside its window because it is told as "
            "part of the last illness.": assumed.intersection(cited(self.rationale)),
            f"Events dropped because the LLM's quote is not in the record: "
            f"{extraction.dropped}.": extraction.dropped,
            f"Claims in the rationale that the record does not bear out: {false}.": false,
            "The gate could not be reached, so it answered no question.": "GATE_UNAVAILABLE"
            in reasons,
            f"Not read: {', '.join(extraction.record.unread)}.": extraction.record.unread,
        }
        return [warning for warning, applies in said.items() if warning and applies]

    def _overruled(self) -> str:
        """Says so if the record states a cause of death, and the proposal is of another kind."""
        case, causes = self.case, self.case.tree.causes
        if not (self.cause and case.deceased):
            return ""
        stated = [
            event
            for event in case.named(*(name for each in causes.values() for name in each.events))
            if event.certified
            or ("cause" in event.marks and case.kinds[event.name].weight != "mechanism")
        ]
        stated = [event for event in stated if event.certified] or stated
        own = causes[self.cause].events if self.cause in causes else ()
        if not stated or any(event.name in own for event in stated):
            return ""
        source = "An autopsy or a certificate" if stated[0].certified else "The record"
        return f"{source} states another cause of death: {case.cite(stated[0])}."

    def gating(self) -> str:
        """One line on what the gate did."""
        if not self.findings:
            return "No node was answered." if self.method == "tree" else "No gate was asked."
        acted = sum(each.decided_by == "gate" for each in self.findings)
        reasons = {each.gate.reason for each in self.findings}
        deciders = {each.decided_by for each in self.findings}
        to = "the LLM" if "llm" in deciders else "the rules" if "rules" in deciders else ""
        rest = f" Open nodes escalated to {to}." if to else ""
        if reasons == {None}:
            return f"No gate was asked, and no node is certified.{rest}"
        if reasons == {"UNCERTIFIED"}:
            return f"The gate was asked, but no node is certified.{rest}"
        return f"The gate answered {acted} of {len(self.findings)} nodes.{rest}"

    def to_dict(self) -> dict[str, Any]:
        extraction = self.case.extraction
        paid = [reply for reply in self.replies if not reply.resumed]
        return {
            "id": self.id,
            "cause": self.cause,
            "cardiovascular": self.cardiovascular,
            "needs_review": self.needs_review,
            "review": self.review and self.review.to_dict(),
            "method": self.method,
            "decided_by": self.decided_by,
            "rules_propose": self.rules_propose,
            "rationale": self.rationale,
            "error": self.error,
            "warnings": self.warnings(),
            "gating": self.gating(),
            "intervals": [each.to_dict() for each in self.case.intervals],
            "nodes": [each.to_dict() for each in self.findings],
            "checks": [asdict(check) for check in self.checks],
            "cleart": self.cleart and self.cleart.to_dict(),
            "llm": self.llm,
            "usage": {
                "calls": len(paid),
                "resumed_calls": len(self.replies) - len(paid),
                "input_tokens": sum(reply.input_tokens for reply in paid),
                "output_tokens": sum(reply.output_tokens for reply in paid),
            },
            "documents": [document.name for document in extraction.record.documents],
            "dropped_events": extraction.dropped,
            "events": [event.to_dict() for event in self.events],
        }
