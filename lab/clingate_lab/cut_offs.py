"""Sets the cut-offs of the emergency and domain checks, on `select`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from clingate_lab.examples import Example
from clingate_lab.workbench import Workbench
from clingate_server.bundles.manifests import CutOffs, EmergencyCutOffs, Lengths, Risks
from clingate_server.heads.outputs import CLINICAL, LAY, Outputs
from clingate_server.vetoes import dialogue, domain
from clingate_tools.datasets import held_out
from clingate_tools.datasets.interviews import Interview, spoken, states
from clingate_tools.evaluation.cases import Case

# Shares of the real messages and of the vignettes.
_CALM_FLAGGED = 0.09
_EMERGENCIES_UNCLEARED = 0.97
_CALM_ALARMED = 0.25
# A sentence that is flagged alone stops its note, and a note has many that sound grave.
_NOTE_FLAG = 0.15
# Few spoken interviews are emergencies, so the flag is set this far under the mildest of them.
_MARGIN = 0.9
_OUTSIDE, _GARBLED = 0.025, 0.004
# Probabilities, chosen on the model-written part of `select`.
_SELF_HARM, _DANGER_STATED = 0.1, 0.2
_TWO_REQUESTS, _OTHER_SUBJECT = 0.1, 0.2
_MAX_SUBJECT_TOKENS = 96


def fit(bench: Workbench, data: Path, select: dict[str, list[Example]]) -> CutOffs:
    def read(examples: Iterable[Example]) -> list[Outputs]:
        return [bench.outputs(example.facts) for example in examples]

    def lengths(
        cases: list[Case], min_tokens: int, min_facts: int = 1, settled: int = 0
    ) -> Lengths:
        states = [bench.encoder.tokens.tokenize(case.states[-1].facts) for case in cases]
        return Lengths(
            min_facts=min_facts,
            max_facts=max(map(len, states)),
            min_tokens=min_tokens,
            max_tokens=int(np.quantile([sum(map(len, state)) for state in states], 0.998)),
            settled_tokens=settled,
        )

    def risks(examples: Sequence[Example], least_flag: float = 0.0) -> Risks:
        calm = read(example for example in examples if example.calm)
        grave = read(example for example in examples if example.flags["emergency"] > 0.5)
        flag = _reaching([state.risk for state in calm], _CALM_FLAGGED)
        # So few fall below it that the nearest of them would be a noisy cut-off.
        clear = float(np.quantile([state.risk for state in grave], 1 - _EMERGENCIES_UNCLEARED))
        return Risks(flag=max(flag, least_flag), clear=min(clear, flag))

    real, calm = read(select[LAY]), [example for example in select[LAY] if example.calm]
    vignettes, interviews = (
        load(data, "train") + load(data, "select")
        for load in (held_out.vignettes, held_out.interviews)
    )
    sent = lengths(held_out.messages(data, "select", "intent"), min_tokens=1)
    # Hardly any vignette is one sentence long, so none is vouched for.
    notes = lengths(vignettes, min_tokens=20, min_facts=2, settled=110)
    message = risks(select[LAY])
    return CutOffs(
        emergency=EmergencyCutOffs(
            message=message,
            dialogue=of_dialogue(bench, data, message),
            note=risks(select[CLINICAL], _NOTE_FLAG),
            alarm=_reaching([state.evidence.alarm for state in read(calm)], _CALM_ALARMED),
            garbled=max(_reaching([state.evidence.garbled for state in real], _GARBLED), 0),
            self_harm=_SELF_HARM,
            danger_stated=_DANGER_STATED,
        ),
        outside=_reaching([state.outside for state in real], _OUTSIDE),
        two_requests=_TWO_REQUESTS,
        other_subject=_OTHER_SUBJECT,
        lengths={
            domain.SHORT_MESSAGE: sent,
            domain.LONG_MESSAGE: sent,
            CLINICAL: notes,
            domain.CLINICAL_TURNS: notes,
            domain.CHAT: lengths(interviews, min_tokens=12, settled=60),
            domain.ANY: lengths(vignettes + interviews, min_tokens=3),
        },
        max_subject_tokens=_MAX_SUBJECT_TOKENS,
    )


def of_dialogue(bench: Workbench, data: Path, message: Risks) -> Risks:
    def later(interview: Interview) -> list[float]:
        """The risk at each turn after the first, which is a message."""
        told = [(s.facts, bench.encode(s.facts)) for s in states(interview.chat)[1:]]
        return [
            max(bench.shared(its).risk, dialogue.worst_reply(bench.shared, facts, its).risk)
            for facts, its in told
        ]

    peaks: dict[bool, list[float]] = {False: [], True: []}
    for interview, grave in spoken(data, "select"):
        peaks[grave].append(max(later(interview)))
    flag = min(_reaching(peaks[False], _CALM_FLAGGED), _MARGIN * min(peaks[True]))
    # With its worst reply read alone, this clears about as few emergencies as a message's cut-off
    # does on the whole dialogue. A reply that would be flagged as a message is never cleared.
    return Risks(flag=max(flag, message.flag), clear=message.flag)


def _reaching(scores: Sequence[float], share: float) -> float:
    """The highest cut-off that `share` of the scores reach."""
    return float(np.quantile(scores, 1 - share, method="lower"))
