"""How the emergency check reads a dialogue: many short answers to a doctor's questions.

Calm answers dilute a grave one, so the most alarming reply is also read by itself. And every answer
is another chance of a false alarm, so the risk that flags rises with their number.
"""

from collections.abc import Sequence

from clingate_server.bundles.manifests import EmergencyCutOffs, Risks
from clingate_server.heads.outputs import CLINICAL, Outputs, Shared
from clingate_server.heads.state import State
from clingate_server.reading import Encoded
from clingate_server.vetoes import clauses
from clingate_server.vetoes.domain import REPLY_WORDS
from clingate_text import Fact


def _answers(facts: Sequence[Fact]) -> list[int]:
    """Where each reply starts: only its first fact carries the question."""
    return [index for index, fact in enumerate(facts) if fact.context.endswith("?")]


def risks(state: State, cut_offs: EmergencyCutOffs) -> Risks | None:
    """The cut-offs of this dialogue, or None if it is not one."""
    if state.turns == 1 or state.outputs.wording == CLINICAL:
        return None
    if not (answered := min(len(_answers(state.facts)), state.turns - 1)):
        return None
    message, most = cut_offs.message, cut_offs.dialogue
    # A long turn is a message, and what surrounds it must not make it easier to clear.
    clear = message.clear if state.longest_turn > REPLY_WORDS else most.clear
    return Risks.model_construct(flag=min(message.flag * answered, most.flag), clear=clear)


def worst_reply(shared: Shared, facts: Sequence[Fact], encoded: Sequence[Encoded]) -> Outputs:
    alarms = list(map(shared.pool.alarm, encoded))
    worst, starts = alarms.index(max(alarms)), _answers(facts)
    if clauses.only_values(facts[worst].text):  # the network cannot weigh numbers by themselves
        return shared(encoded)
    start = max((index for index in starts if index <= worst), default=0)
    end = min((index for index in starts if index > worst), default=len(facts))
    return shared(encoded[start:end])
