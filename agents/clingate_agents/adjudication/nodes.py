"""Stage two: each node is answered by code, the gate, the LLM or the rules, in that order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import create_model

from clingate_agents.adjudication.baseline import Words, verdict_form
from clingate_agents.adjudication.calls import Calls
from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.evidence import briefing, cited
from clingate_agents.adjudication.gating import GateAnswer
from clingate_agents.adjudication.rules import propose
from clingate_agents.adjudication.sudden import sudden
from clingate_agents.adjudication.tree import DECEASED, NOT_DECEASED, UNDETERMINED
from clingate_agents.batch import run_batch
from clingate_agents.llm import LLMError

Answer = Literal["yes", "no", "unknown"]
Decider = Literal["code", "gate", "llm", "rules"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One node's answer, which is None if the LLM failed. `reason` then says how.

    "code" is an interval, which nothing overrides. "rules" is a guess in the LLM's place.
    """

    node: str
    answer: Answer | None
    decided_by: Decider
    reason: str = field(repr=False)
    gate: GateAnswer

    def to_dict(self) -> dict[str, Any]:
        fields = {"node": self.node, "answer": self.answer, "decided_by": self.decided_by}
        gate = {"gate_reason": self.gate.reason, "p_act": self.gate.p_act}
        return fields | {"reason": self.reason, "evidence": cited(self.reason)} | gate


_Reply: type[Any] = create_model("Finding", reason=(Words, ...), answer=(Answer, ...))


def settled(case: Case) -> dict[str, tuple[Answer, str]]:
    """What computed intervals allow. "no" is final, and "unknown" forbids a yes."""
    found: dict[str, tuple[Answer, str]] = {}
    for name, cause in case.tree.causes.items():
        if cause.sudden and (holds := sudden(case, name))[0] is False:
            found[name] = "no", holds[1]
        days = [each for each in case.intervals if each.node == name and each.unit == "day"]
        first = days[0] if days else None  # inside the window, if any is
        if not first or not (first.span.bounded or first.span.low > first.limit):
            continue
        if first.within is False:
            found[name] = "no", str(first)
        elif first.within is None:
            found = dict.fromkeys([name, *cause.outranks], ("unknown", str(first))) | found
        elif case.weight(first.event) == "acute":
            why = f"Outranked by {case.cite(first.event)}, {first.span.words('day')} before death."
            found |= dict.fromkeys(cause.outranks, ("no", why))
    return found


class Walk:
    """One case's way through the tree."""

    def __init__(self, case: Case, gate: Mapping[str, GateAnswer], calls: Calls | None) -> None:
        self._case, self._tree, self._gate, self._calls = case, case.tree, gate, calls
        self._settled = settled(case)
        self._shown = briefing(case) if calls else {}
        self.proposal = propose(case)

    def findings(self) -> list[Finding]:
        first = self._find(DECEASED)
        if first.answer != "yes":
            return [first]
        workers = self._calls.concurrency if self._calls else 1
        return [first, *run_batch(self._find, [*self._tree.nodes][1:], workers=workers)]

    def consolidate(self, findings: Sequence[Finding]) -> tuple[str, str, Decider]:
        """The cause, the rationale, and who chose."""
        if failed := next((each for each in findings if each.answer is None), None):
            raise LLMError(f"The node {failed.node} has no answer. {failed.reason}")
        if (first := findings[0]).answer != "yes":
            cause = NOT_DECEASED if first.answer == "no" else UNDETERMINED
            return cause, first.reason, first.decided_by
        causes = self._tree.causes
        held = [each for each in findings if each.answer == "yes" and each.node in causes]
        outranked = {name for each in held for name in causes[each.node].outranks}
        held = [each for each in held if each.node not in outranked]
        if self._calls and any(each.decided_by == "llm" for each in findings):
            options = (*(each.node for each in held), UNDETERMINED)
            answers = [{"node": f.node, "answer": f.answer, "reason": f.reason} for f in findings]
            verdict = self._calls.ask(
                verdict_form(options),
                "consolidate",
                self._shown | {"findings": answers},
                options=", ".join(options),
                general=self._tree.guideline,
            )
            return verdict.cause, verdict.rationale, "llm"
        certified = [f for f in findings[1:] if f.answer == "yes" and f.decided_by == "gate"]
        held = [each for each in certified if each.node not in outranked] or held
        if len(held) == 1:
            return held[0].node, held[0].reason, held[0].decided_by
        if self.proposal.cause == UNDETERMINED and not held:
            return UNDETERMINED, self.proposal.why, "rules"
        names = " and ".join(self._tree.title(each.node).lower() for each in held)
        why = f"The record fits both {names}." if held else "No cause fits the record."
        return UNDETERMINED, why, "rules"

    def _find(self, name: str) -> Finding:
        gate = self._gate[name]
        limit, because = self._settled.get(name, (None, ""))
        if limit == "no":
            return Finding(node=name, answer="no", decided_by="code", reason=because, gate=gate)
        answer, decider, reason = self._ask(name, gate)
        finding = Finding(node=name, answer=answer, decided_by=decider, reason=reason, gate=gate)
        if limit and (answer == "yes" or decider == "rules"):
            return replace(finding, answer="unknown", decided_by="code", reason=because)
        return finding

    def _ask(self, name: str, gate: GateAnswer) -> tuple[Answer | None, Decider, str]:
        case, node = self._case, self._tree.nodes[name]
        if gate.choice:
            intervals = (str(each) for each in case.intervals if each.node == name)
            said = f"A model trained on this trial's past cases answered {gate.choice}."
            return gate.choice, "gate", " ".join([said, *intervals])
        if self._calls:
            slots = {"question": node.question, "guideline": node.guideline}
            try:
                reply = self._calls.ask(
                    _Reply, "node", self._shown, general=self._tree.guideline, **slots
                )
            except LLMError as error:
                return None, "llm", str(error)
            return reply.answer, "llm", reply.reason
        answer, reason = self._by_rule(name)
        return answer, "rules", reason

    def _by_rule(self, name: str) -> tuple[Answer, str]:
        case, proposal = self._case, self.proposal
        if name == DECEASED:
            if case.deceased:
                where = "".join(f" [{death.id}]" for death in case.deaths[:1])
                return "yes", f"The record reports the death{where}."
            return "unknown" if case.deceased is None else "no", proposal.why
        if name == proposal.cause:
            return "yes", proposal.why
        if name == UNDETERMINED:
            return "no", "The record gives a cause."
        kinds = self._tree.causes[name].events
        named = [event for event in case.extraction.events if event.name in kinds]
        real = [event for event in case.named(*kinds) if case.final(event)]
        notes = {
            f"{case.label(e)} ({'not in the last illness' if e.happened else e.status})": e.id
            for e in named
        }
        if real:
            mention = f"The record has {case.label(real[-1])} [{real[-1].id}]"
            if proposal.cause == UNDETERMINED:
                return "unknown", f"{mention}, but does not show that this was the cause."
            return "no", f"{mention}, but the underlying cause is another."
        listed = ", ".join(f"{note} [{each}]" for note, each in [*notes.items()][:3])
        return "no", f"Not counted: {listed}." if listed else "No such event is recorded."
