"""The adjudication tree, as a trial's TOML file defines it."""

import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from clingate import InvalidRequestError
from clingate_agents.adjudication.lists import data
from clingate_agents.adjudication.vocabulary import Kind
from clingate_agents.records.rows import read_text
from clingate_text.times import DAY

DECEASED, UNDETERMINED, NOT_DECEASED = "deceased", "undetermined", "not_deceased"

Text = Annotated[str, Field(min_length=1)]
Limit = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class Node(_Table):
    question: Text
    guideline: str = ""


class Sudden(_Table):
    symptoms_within_minutes: Limit
    seen_within_hours: Limit


class Cause(Node):
    """docs/reference/adjudication-tree.md explains the fields."""

    title: Text
    cardiovascular: bool
    events: tuple[str, ...] = ()
    within_days: Limit | None = None
    immediate_days: Limit | None = None
    sudden: Sudden | None = None
    outranks: tuple[str, ...] = ()
    complications: dict[str, tuple[str, ...]] = {}

    def limits(self) -> list[float]:
        """Its windows, in minutes."""
        days = [each * DAY for each in (self.within_days, self.immediate_days) if each is not None]
        sudden = self.sudden
        return days + (
            [sudden.symptoms_within_minutes, sudden.seen_within_hours * 60] if sudden else []
        )


class Tree(_Table):
    guideline: str = ""
    undetermined_is_cardiovascular: bool = False
    final_illness_days: Limit = 30
    long_illness_days: Limit = 180
    deceased: Node
    causes: dict[str, Cause] = Field(min_length=1)
    undetermined: Node
    events: dict[str, Kind] = {}

    @classmethod
    def load(cls, path: Path | str | None = None) -> Self:
        """The tree in this file, or the shipped one."""
        try:
            tree = cls.model_validate(tomllib.loads(read_text(Path(path)) if path else shipped()))
        except tomllib.TOMLDecodeError as error:
            raise InvalidRequestError(f"{path} is not valid TOML: {error}.") from None
        except ValidationError as error:
            plain = {"extra_forbidden": "no such setting, so check its spelling"}
            faults = (
                f"{'.'.join(map(str, each['loc']))}: {plain.get(each['type'], each['msg'])}"
                for each in error.errors()
            )
            raise InvalidRequestError(f"{path} is not a tree. {'; '.join(faults)}.") from None
        if fault := next(chain(tree._cause_faults(), tree._event_faults()), None):
            raise InvalidRequestError(f"{path}: {fault}")
        return tree

    @property
    def nodes(self) -> dict[str, Node]:
        return {DECEASED: self.deceased, **self.causes, UNDETERMINED: self.undetermined}

    @property
    def answers(self) -> tuple[str, ...]:
        """Every cause that a committee can give."""
        return *self.causes, UNDETERMINED, NOT_DECEASED

    def title(self, cause: str) -> str:
        known = self.causes.get(cause)
        return known.title if known else cause.replace("_", " ").capitalize()

    def cardiovascular(self, cause: str | None) -> bool | None:
        if cause in self.causes:
            return self.causes[cause].cardiovascular
        return True if cause == UNDETERMINED and self.undetermined_is_cardiovascular else None

    def rubric(self) -> dict[str, str]:
        """Every guideline, for an LLM that decides or judges the whole case."""
        return {"general": self.guideline} | {n: each.guideline for n, each in self.nodes.items()}

    @property
    def _kinds(self) -> set[str]:
        return {*data("terms")["events"], *self.events}

    def _cause_faults(self) -> Iterator[str]:
        for name, cause in self.causes.items():
            reserved = name in (DECEASED, UNDETERMINED, NOT_DECEASED)
            if reserved or not re.fullmatch(r"[a-z]\w*", name):
                yield f"rename causes.{name}: use letters, digits and _, and no reserved name."
            named = {*cause.events, *cause.complications}.union(*cause.complications.values())
            for event in sorted(named - self._kinds):
                yield f"causes.{name} names the event {event}. Define [events.{event}], or mend it."
            for other in sorted({*cause.outranks} - (self.causes.keys() - {name})):
                yield f"causes.{name} outranks {other}, which is not another cause."
            for other, rival in self.causes.items():
                if other != name and (shared := {*cause.events} & {*rival.events}):
                    yield f"{name} and {other} both list {min(shared)}. Remove it from one."
                if other in cause.outranks and name in rival.outranks:
                    yield f"{name} and {other} outrank each other. Remove one of the two."

    def _event_faults(self) -> Iterator[str]:
        """Slips that would leave a trial's own event without effect."""
        listed = {event for cause in self.causes.values() for event in cause.events}
        for name, kind in self.events.items():
            for other in sorted({*kind.becomes.values()} - self._kinds):
                yield f"`becomes` names {other}, which is not an event."
            if re.search(r"\w, ", kind.terms):
                yield f"events.{name}.terms has a comma. Separate its terms with semicolons."
            if name in listed and not kind.weight:
                yield f'events.{name} belongs to a cause, so give it a weight, such as "acute".'
            if name not in listed and kind.weight not in (None, "mechanism"):
                yield f"events.{name} belongs to no cause. Add it to the `events` of one."


def shipped() -> str:
    return files(__package__).joinpath("data", "tree.toml").read_text("utf-8")
