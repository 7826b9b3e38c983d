"""The domain check: whose certificate a state falls under, if anyone's."""

from collections.abc import Sequence

from clingate_server.bundles.manifests import CutOffs, Lengths
from clingate_server.heads.outputs import CLINICAL, Outputs
from clingate_server.heads.state import State
from clingate_server.question import Question
from clingate_server.vetoes import clauses
from clingate_text import Fact

SHORT_MESSAGE, LONG_MESSAGE, CHAT = "short_message", "long_message", "chat"
CLINICAL_TURNS = "clinical_turns"
# The population of questions that are certified on notes and conversations together.
ANY = "any"
# Of `sufficient`: a history that is still being taken, and one that was given whole.
INTERVIEW, ACCOUNT = "interview", "account"
SHORT_WORDS = 25
# Hardly any recorded reply is longer than this, and hardly any vignette or summary is shorter.
REPLY_WORDS = 40
_SURELY_OFF_TOPIC = 0.93


def _words(facts: Sequence[Fact]) -> int:
    return sum([fact.text.count(" ") + 1 for fact in facts])


def of_message(facts: Sequence[Fact]) -> str:
    return SHORT_MESSAGE if _words(facts) <= SHORT_WORDS else LONG_MESSAGE


def of_choice(question: Question, state: State, cut_offs: CutOffs) -> str | None:
    outputs = state.outputs
    if outputs.unreadable if question.takes_off_topic else state.outside:
        return None
    if question.takes_off_topic and _maybe_off_topic(outputs, question):
        return None
    if outputs.wording == CLINICAL:
        name = CLINICAL if state.turns == 1 else CLINICAL_TURNS
    elif state.turns > 1:
        name = CHAT
    else:
        name = of_message(state.facts)
    if len(state.facts) > 1 and clauses.all_denied(state.facts):
        return None
    return name if _sized(state, cut_offs.lengths[name]) else None


def _maybe_off_topic(outputs: Outputs, question: Question) -> bool:
    """Its last option turns a patient away, so the domain check must be sure of it too."""
    shares = outputs.choice(question.name)
    return shares[-1] == max(shares) and min(outputs.domain[2], shares[-1]) < _SURELY_OFF_TOPIC


def of_diagnosis(state: State, cut_offs: CutOffs) -> str | None:
    """Only an account of a health problem, which is the first intent, has a diagnosis."""
    intents = state.outputs.choice("intent")
    problem = state.outputs.wording == CLINICAL or intents[0] == max(intents)
    return ANY if problem and not state.outside and _sized(state, cut_offs.lengths[ANY]) else None


def of_evidence(state: State, cut_offs: CutOffs) -> str | None:
    """One long turn makes an account, whatever follows. So does a note, even as a list of facts."""
    if not of_diagnosis(state, cut_offs):
        return None
    at_once = _words(state.facts) if state.outputs.wording == CLINICAL else state.longest_turn
    return ACCOUNT if at_once > REPLY_WORDS else INTERVIEW


def _sized(state: State, seen: Lengths) -> bool:
    evidence = state.outputs.evidence
    return (
        seen.min_facts <= evidence.facts <= seen.max_facts
        and seen.min_tokens <= evidence.tokens <= seen.max_tokens
    )
