"""The adjudication tree, as a trial's TOML file defines it."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from clingate import InvalidRequestError
from clingate_agents.adjudication.phrases import data
from clingate_agents.adjudication.times import DAY
from clingate_agents.adjudication.vocabulary import Kind
from clingate_agents.records.rows import read_text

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
    """docs/adjudication-tree.md explains the fields."""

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
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise InvalidRequestError(f"{path} is not a tree. {'; '.join(faults)}.") from None
        if fault := tree._fault():
            raise InvalidRequestError(f"{path}: {fault}")
        return tree

    @property
    def nodes(self) -> dict[str, Node]:
        return {DECEASED: self.deceased, **self.causes, UNDETERMINED: self.undetermined}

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

    def _fault(self) -> str | None:
        kinds = [*data("terms")["events"], *self.events]
        if unknown := {n for kind in self.events.values() for n in kind.becomes.values()} - {
            *kinds
        }:
            return f"`becomes` names {min(unknown)}, which is not an event."
        for name, cause in self.causes.items():
            if name in (DECEASED, UNDETERMINED, NOT_DECEASED) or not re.fullmatch(
                r"[a-z]\w*", name
            ):
                return f"rename causes.{name}: use letters, digits and _, and no reserved name."
            named = {*cause.events, *cause.complications}.union(*cause.complications.values())
            if unknown := named - {*kinds}:
                event = min(unknown)
                return (
                    f"causes.{name} names the event {event}. Define [events.{event}], or mend it."
                )
            if unknown := {*cause.outranks} - (self.causes.keys() - {name}):
                return f"causes.{name} outranks {min(unknown)}, which is not another cause."
            for other, rival in self.causes.items():
                if other != name and (shared := {*cause.events} & {*rival.events}):
                    return f"{name} and {other} both list {min(shared)}. Remove it from one."
                if other in cause.outranks and name in rival.outranks:
                    return f"{name} and {other} outrank each other. Remove one of the two."
        return None


def shipped() -> str:
    return files(__package__).joinpath("data", "tree.toml").read_text("utf-8")
