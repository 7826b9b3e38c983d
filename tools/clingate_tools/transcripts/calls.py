"""Recorded LLM calls, from our own logs or another tool's, and the ways to choose among them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from clingate._recording.labels import folded
from clingate_server.question import Definition, QuestionType

# A prompt with fewer cases may be one that changes with the patient.
_USUAL = 20
_LISTED = 5
_UNDATED = datetime.min.replace(tzinfo=UTC)


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class Asked(Record):
    name: str = ""
    type: QuestionType = "choice"
    instructions: str = ""
    options: dict[str, str] = {}


class Evidence(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=False)

    text: str = ""
    facts: list[str] = []
    messages: list[Any] = []

    @property
    def given(self) -> str | list[Any]:
        """As a caller would pass it to the gate."""
        return self.messages or self.facts or self.text


class Call(Record):
    """Its fields are a decision log's. An export's calls have an empty `question`."""

    id: str
    time: str = ""
    case: str
    sampling: Literal["shadow", "random", "escalated"]
    question: Asked
    state: Evidence
    path: Literal["answer", "fast", "draft"]
    label: str | None = None
    # Whether the label is the LLM's own words, and none of the options at the time.
    unlisted: bool = False
    cheap: str | None = None
    subject: str = ""
    numbers: dict[str, float] = {}
    llm: str = ""
    prompt: str = ""
    # The file and the line, for errors to name.
    where: str = ""

    @cached_property
    def when(self) -> datetime | None:
        try:
            moment = datetime.fromisoformat(self.time)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            return None

    @property
    def is_exported(self) -> bool:
        return not (self.question.name or self.question.instructions or self.question.options)

    @property
    def definition(self) -> Definition:
        asked = self.question
        takes_subject = bool(self.subject) or self.path == "draft"
        return Definition(asked.type, asked.instructions, asked.options, takes_subject)


@dataclass(frozen=True, kw_only=True)
class Filter:
    since: datetime | None = None
    until: datetime | None = None
    # The starts of prompts' hashes.
    prompts: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.since or self.until or self.prompts)

    def keeps(self, call: Call) -> bool:
        if self.prompts and not (call.prompt or "none").startswith(tuple(self.prompts)):
            return False
        if call.when is None:
            return not (self.since or self.until)
        return (self.since or call.when) <= call.when and not (
            self.until and call.when >= self.until
        )


@dataclass(frozen=True)
class Calls:
    """In the order in which they were made."""

    calls: Sequence[Call] = field(repr=False)
    # The true answers that are known, by the call's id.
    outcomes: dict[str, str] = field(default_factory=dict, repr=False)
    notes: Sequence[str] = ()
    # The ids of calls whose labels were for an earlier question or prompt.
    outdated: frozenset[str] = frozenset()

    def only(self, keep: Callable[[Call], bool], others: str) -> Self:
        """`others` names the calls that are left out, for a note."""
        kept = list(filter(keep, self.calls))
        lost = len(self.calls) - len(kept)
        return replace(self, calls=kept).noting(lost and f"{others}: {lost:,}.")

    def noting(self, note: str | int) -> Self:
        return replace(self, notes=[*self.notes, str(note)]) if note else self

    def is_fair(self, call: Call) -> bool:
        """Whether it is a fair sample of today's calls, and so may certify or be measured."""
        return call.sampling != "escalated" and call.id not in self.outdated

    def on_latest_prompt(self, *, chosen: bool = False) -> Self:
        """Marks the calls to a prompt or an LLM that has since been replaced.

        If the user has `chosen` the prompts, they count as one. Prompts of an export that share
        no answer are different call sites, and an error.
        """
        groups = _grouped(self.calls, lambda call: (call.llm, "" if chosen else call.prompt))
        usual = [its for its in groups if len({call.case for call in its}) >= _USUAL]
        latest = self.calls[-1]
        answers = [{folded(call.label or "") for call in its} for its in usual]
        if latest.is_exported and any(a.isdisjoint(b) for a, b in combinations(answers, 2)):
            raise ValueError(f"The export holds the answers to several questions. {self.mixture()}")
        if not (current := next((its for its in usual if its[-1] is latest), None)):
            return self
        # In a rollout the two overlap for a while. Earlier releases recorded neither field.
        settled = order(current[len(current) // 2])
        old = [its for its in usual if order(its[-1]) < settled and (its[0].llm or its[0].prompt)]
        ids = {call.id for its in old for call in its} - self.outdated
        return replace(self, outdated=self.outdated | ids).noting(
            len(ids)
            and f"Calls to a prompt or an LLM that was later replaced: {len(ids):,}. The figures "
            "are for the calls since."
        )

    def mixture(self) -> str:
        """A note that lists the prompts and LLMs, if there are several."""
        named = (call for call in self.calls if call.llm or call.prompt)
        groups = sorted(_grouped(named, lambda call: (call.llm, call.prompt)), key=len)[::-1]
        if len(groups) < 2:
            return ""
        lines = [
            f"  prompt {its[0].prompt[:8] or 'none'}, {_shown(its[0].llm) or 'LLM not named'}: "
            f"{len(its):,} calls{dates(its)}"
            for its in groups[:_LISTED]
        ]
        lines += [f"  and {len(groups) - _LISTED:,} more"] * (len(groups) > _LISTED)
        start = f"The calls mix {len(groups):,} prompts or LLMs. --prompt and --since choose."
        return "\n".join([start, *lines])


def order(call: Call) -> tuple[datetime, str]:
    return call.when or _UNDATED, "" if call.when else call.time


def period(calls: Iterable[Call]) -> tuple[datetime, datetime] | None:
    times = [call.when for call in calls if call.when]
    return (min(times), max(times)) if times else None


def dates(calls: Iterable[Call]) -> str:
    span = period(calls)
    return f", from {span[0]:%Y-%m-%d} to {span[1]:%Y-%m-%d}" if span else ""


def _grouped(calls: Iterable[Call], key: Callable[[Call], object]) -> list[list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return list(groups.values())


def _shown(name: str) -> str:
    """A proxy's callers choose it, so it may hold anything."""
    return "".join(filter(str.isprintable, name))[:80]
