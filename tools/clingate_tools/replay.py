"""Puts recorded transcripts through `wrap` with no LLM behind it, and counts what it did."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from clingate import Decision, Gate, Outcome
from clingate_tools.together import VETOES

if TYPE_CHECKING:
    from clingate_tools.transcripts import Calls, Entry

State = str | list[Any]

# Any other message starts a call, so that an unknown role is reported and not passed over.
_AGENTS_OWN = ("system", "developer", "assistant", "ai", "function_call", "reasoning")
_FORM = 'Give each as {"messages": [...]}, {"facts": [...]} or {"text": "..."}.'


class Case(NamedTuple):
    id: str
    state: State


class Chat(NamedTuple):
    """One consultation's states, turn by turn."""

    id: str
    states: list[State]
    # Whether each is known to have been a call to the LLM.
    recorded: bool = False


@dataclass(frozen=True)
class Act:
    """An avoided call. `turn` counts from 1."""

    id: str
    turn: int
    choice: str
    p_act: float
    state: State = field(repr=False)


def case_of(entry: "Entry") -> Case:
    row, state = entry
    if not state and isinstance(row.cells.get("text"), str):
        raise row.error("`text` is empty. Fill it in, or remove the row.")
    if not (state and _is_state(state)):
        raise row.error(f"it does not hold one case. {_FORM} A message needs a role.")
    return Case(row.text("id") or f"line {row.number}", state)


def _is_state(state: Any) -> bool:
    if not isinstance(state, list):
        return isinstance(state, str)
    return all(isinstance(fact, str) for fact in state) or all(
        isinstance(message, dict) and isinstance(message.get("role") or message.get("type"), str)
        for message in state
    )


def chats_in(log: "Calls") -> list[Chat]:
    """A call that adds to the one before it in its case is the next turn of the same chat."""
    chats: list[Chat] = []
    latest: dict[str, Chat] = {}
    for call in log.calls:
        state, chat = call.state.given, latest.get(call.case)
        before = chat.states[-1] if chat else state
        if not (chat and len(state) > len(before) and state[: len(before)] == before):
            chat = latest[call.case] = Chat(call.id, [], recorded=True)
            chats.append(chat)
        chat.states.append(state)
    return chats


def turns(state: State) -> list[State]:
    """The state as it stood at each LLM call: after each run of patient or tool messages.

    A list of facts has a turn for each fact, and text has one.
    """
    if isinstance(state, str):
        return [state]
    if isinstance(state[0], str):
        return [state[:end] for end in range(1, len(state) + 1)]
    heard = [(message.get("role") or message.get("type")) not in _AGENTS_OWN for message in state]
    ends = [end for end, now in enumerate(heard, 1) if now and not any(heard[end : end + 1])]
    return [state[:end] for end in ends] or [state]


class Wrapper:
    """`gate.wrap`, with no LLM behind it."""

    def __init__(self, gate: Gate, question: str, max_error: float, max_holds: int) -> None:
        self._seen: list[Outcome] = []
        self._consultation = 0
        self._wrapped: Callable[[State], None] = gate.wrap(
            lambda _: None,
            ask=question,
            max_error=max_error,
            on_insufficient=(lambda _: "a question") if question == "sufficient" else None,
            max_holds=max_holds,
            conversation=lambda _: self._consultation,
            on_outcome=lambda outcome: self._seen.append(outcome),
        )

    def outcomes(self, states: Sequence[State]) -> list[Outcome]:
        """What it does with each of a new consultation's states."""
        self._seen, self._consultation = [], self._consultation + 1
        for state in states:
            self._wrapped(state)
        return self._seen


@dataclass
class Tally:
    """One question at one max_error.

    `sufficient` is asked at every turn, and any other question once, at the last. Of recorded
    calls, every one is asked about.
    """

    question: str
    max_error: float
    wrapper: Wrapper
    acts: list[Act] = field(default_factory=list)
    escalated: Counter[str] = field(default_factory=Counter)
    # Transcripts, by the emergency check's result at their last turn, where there was a decision.
    emergency: Counter[bool | None] = field(default_factory=Counter)
    self_harm: int = 0

    @property
    def calls(self) -> int:
        return len(self.acts) + self.escalated.total()

    def add(self, chat: Chat, first_turns: int | None, vetoed: dict[str, list[Outcome]]) -> None:
        """`vetoed` is shared by this chat's tallies, since a veto holds at every max_error."""
        id, whole, recorded = chat
        states = whole[:first_turns]
        first = 0 if recorded or self.question == "sufficient" else len(states) - 1
        done = vetoed.get(self.question) or self.wrapper.outcomes(states[first:])
        if all(outcome.decision.reason.value in VETOES for outcome in done):
            vetoed[self.question] = done
        for turn, outcome in enumerate(done, first + 1):
            if turn == len(states):
                self._add_check(outcome.decision)
            if outcome.action == "llm":
                self.escalated[_why(outcome)] += 1
            elif outcome.action == "hold" and turn == len(whole):
                # The recorded agent stopped here, so a hold would add a turn and save nothing.
                self.escalated["EXTRA_TURN"] += 1
            else:
                answer = outcome.decision.answers[self.question]
                self.acts.append(Act(id, turn, answer.choice, answer.p_act, states[turn - 1]))

    def _add_check(self, decision: Decision) -> None:
        if decision.answers:
            self.emergency[decision.emergency] += 1
            self.self_harm += decision.self_harm


def _why(outcome: Outcome) -> str:
    return outcome.cause.upper() if outcome.cause else outcome.decision.reason.name
