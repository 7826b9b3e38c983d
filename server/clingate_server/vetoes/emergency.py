"""The emergency check. It flags a state, clears it, or is unsure, and only a cleared one can act.

Adding text never hides a danger. The rules and the test of legibility judge each fact alone. The
network flags only a state that has a window over `alarm`, and before a state is cleared, each
fact with such a window is judged again as if it were the whole message.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat

from clingate_server.bundles.manifests import EmergencyCutOffs
from clingate_server.heads.outputs import CLINICAL, Outputs, Shared
from clingate_server.heads.state import State
from clingate_server.reading import Emergency, Encoded, Notes
from clingate_server.vetoes import clauses, dialogue, noted
from clingate_server.vetoes.legibility import Known
from clingate_server.vetoes.rules import Finding
from clingate_text import Fact

_MAX_REASONS = 3
# The logit of a window that is more likely an emergency than not.
_LOUD = 0.0
# One fact's sums round otherwise than a state's.
_SLACK = 1e-3


def _unheaded(facts: Sequence[Fact]) -> list[Fact]:
    return [Fact(fact.text) for fact in facts if fact.context]


def bare(facts: Sequence[Fact], notes: Sequence[Notes]) -> list[Fact]:
    """What the network must also read alone, so that no heading, question or denial hides it."""
    return [
        *_unheaded(facts),
        *chain.from_iterable(map(noted.after_denials, facts, notes)),
    ]


class EmergencyCheck:
    def __init__(self, shared: Shared, cut_offs: EmergencyCutOffs, known: Known) -> None:
        self._shared, self._cut_offs, self._known = shared, cut_offs, known

    def prepare(self, fact: Fact, notes: Notes) -> None:
        """Do ahead of time what needs no vectors."""
        noted.finding(fact, notes)
        noted.misread(fact, notes, self._known)

    def __call__(
        self, state: State, encoded: Mapping[Fact, Encoded], notes: Sequence[Notes]
    ) -> Emergency:
        """`encoded` has the state's `bare` facts."""
        outputs, cut_offs = state.outputs, self._cut_offs
        risk, evidence = outputs.risk, outputs.evidence
        note = outputs.wording == CLINICAL and len(state.facts) > 1
        clear, least, reply = (cut_offs.note if note else cut_offs.message).clear, 0.0, outputs
        if spoken := dialogue.risks(state, cut_offs):
            reply = dialogue.worst_reply(self._shared, state.facts, state.encoded)
            clear, least, risk = spoken.clear, spoken.flag, max(risk, reply.risk)
        findings = list(map(noted.finding, state.facts, notes))
        reasons = [index for index, found in enumerate(findings) if found == Finding.FLAG]
        flagged = self._flags(outputs, least) or self._flags(reply, least)
        values = flagged and len(state.facts) == 1 and clauses.only_values(state.facts[0].text)
        if flagged and not (outputs.unreadable or values):
            reasons += self._worst(state, notes)
        elif len(state.facts) > 1 and evidence.alarm >= _LOUD:
            # A long, calm state dilutes the risk of one grave sentence.
            worst = self._worst(state, notes)[0]
            if self._noted_alone(state, worst, notes) and self._flags(state.alone(worst), least):
                reasons.append(worst)
        after_denials = [
            (index, clause)
            for index, affirmed in enumerate(map(noted.after_denials, state.facts, notes))
            for clause in affirmed
            if self._flagged_alone(clause, encoded[clause])
        ]
        reasons += [i for i, c in after_denials if self._flagged_alone(c, encoded[c], least)]
        if reasons:
            reasons = list(dict.fromkeys(reasons))[:_MAX_REASONS]
            readings = outputs, *map(state.alone, reasons)
            self_harm = max(each.yes("self_harm") for each in readings) >= cut_offs.self_harm
            return Emergency(True, risk, reasons, self_harm)
        near = evidence.alarm >= cut_offs.alarm - _SLACK and len(state.facts) > 1
        unsure = (
            risk >= clear
            or after_denials
            or evidence.garbled >= cut_offs.garbled
            or Finding.UNSURE in findings
            or any(map(noted.misread, state.facts, notes, repeat(self._known)))
            or (near and any(self._noted_alone(state, at, notes) for at in range(len(notes))))
            or any(self._flagged_alone(fact, encoded[fact]) for fact in _unheaded(state.facts))
        )
        return Emergency(None if unsure else False, risk)

    def _flags(self, outputs: Outputs, least: float = 0.0) -> bool:
        """`least` is a dialogue's higher cut-off, which does not apply to self-harm."""
        cut_offs = self._cut_offs
        risks = cut_offs.note if outputs.wording == CLINICAL else cut_offs.message
        if outputs.evidence.alarm < cut_offs.alarm or outputs.risk < risks.flag:
            return False
        return outputs.risk >= least or outputs.yes("self_harm") >= cut_offs.self_harm

    def _flagged_alone(self, fact: Fact, encoded: Encoded, least: float = 0.0) -> bool:
        return self._alarmed(encoded) and self._flags_fact(fact, self._shared([encoded]), least)

    def _noted_alone(self, state: State, at: int, notes: Sequence[Notes]) -> bool:
        """The same for one of the state's own facts."""
        its = notes[at]
        if its.flagged is None:
            alarmed = self._alarmed(state.encoded[at])
            its.flagged = alarmed and self._flags_fact(state.facts[at], state.alone(at))
        return its.flagged

    def _alarmed(self, encoded: Encoded) -> bool:
        return self._shared.pool.alarm(encoded) >= self._cut_offs.alarm - _SLACK

    def _flags_fact(self, fact: Fact, outputs: Outputs, least: float = 0.0) -> bool:
        # The network cannot weigh numbers, so a sentence of nothing else is the rules' to flag.
        return self._flags(outputs, least) and not clauses.only_values(fact.text)

    def _worst(self, state: State, notes: Sequence[Notes]) -> list[int]:
        """The most alarming fact, and the next ones if they would be flagged by themselves."""
        alarms = list(map(self._shared.pool.alarm, state.encoded))
        worst, *rest = sorted(range(len(alarms)), key=lambda i: -alarms[i])[:_MAX_REASONS]
        return [worst, *(i for i in rest if self._noted_alone(state, i, notes))]
