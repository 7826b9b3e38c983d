"""The routes file: which calls are put to the gate, and with which of `wrap`'s options."""

import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, cast

from pydantic import BaseModel, ConfigDict, Field, ImportString, ValidationError, model_validator

from clingate import Choice, Gate, InvalidRequestError, Noul, WrapOptions
from clingate._recording.contents import Redact
from clingate._wrap.policy import Policy
from clingate_tools.proxy.call import ProxiedCall, Read

_WORD = re.compile(r"[\w.-]+")
_Text = Annotated[str, Field(min_length=1)]
_Function = ImportString[Callable[..., Any]]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class _Match(_Table):
    """A call must meet every condition that is given."""

    system_contains: _Text | None = None
    model: _Text | None = None
    header: dict[str, str] = {}
    site: _Text | None = None

    @model_validator(mode="after")
    def _is_narrow(self) -> Self:
        if not (self.system_contains or self.model or self.header or self.site):
            raise ValueError(
                "it would take every call. Give system_contains, model, header or site"
            )
        return self

    def takes(self, call: ProxiedCall) -> bool:
        return (
            self.model in (None, call.kwargs.get("model"))
            and all(call.headers.get(name) == value for name, value in self.header.items())
            and (self.system_contains is None or self.system_contains in call.prompt)
            and (self.site is None or self.site in call.sites)
        )


class _OwnQuestion(_Table):
    instructions: _Text
    options: list[str] | dict[str, str] | None = None

    @property
    def question(self) -> Choice | Noul:
        return Choice(self.instructions, self.options) if self.options else Noul(self.instructions)


class _Route(_Match):
    ask: _Text | list[str] | _OwnQuestion
    labels: dict[str, str | bool | int | float] | None = None
    fields: dict[str, Any] | None = None
    read: Read = "all"
    shadow: bool = False
    record: _Text | None = None
    audit: float = 0
    max_error: Annotated[float, Field(ge=0, le=1)] | None = None
    timeout: float | None = None
    on_emergency: _Text | None = None
    state: _Function | None = None
    label: _Function | None = None
    redact: _Function | None = None
    conversation: _Function | None = None

    def policy(self, gate: Gate, folder: Path | None, redact: Redact | None) -> Policy:
        ask = self.ask.question if isinstance(self.ask, _OwnQuestion) else self.ask
        given = self.model_fields_set - _Match.model_fields.keys() - {"ask", "read"}
        options: dict[str, Any] = {"redact": redact} | {name: getattr(self, name) for name in given}
        if self.on_emergency:
            options["on_emergency"] = lambda **_: self.on_emergency
        if folder and not self.record:
            name = "own-question" if isinstance(ask, Choice | Noul) else str(ask)
            options["record"] = log_of(name, folder)
        return gate._policy(ask, cast(WrapOptions, options))


class _File(_Table):
    route: list[dict[str, Any]] = []


class Route(NamedTuple):
    takes: Callable[[ProxiedCall], bool]
    read: Read
    policy: Policy


def log_of(question: str, folder: Path) -> Path:
    return folder / f"route-{'-'.join(_WORD.findall(question))}.jsonl"


def read(path: Path, gate: Gate, folder: Path | None, redact: Redact | None) -> list[Route]:
    """With a `folder`, a route that names no log of its own records there."""
    routes, where = [], str(path)
    try:
        tables = _File.model_validate(tomllib.loads(path.read_text("utf-8-sig"))).route
        for number, table in enumerate(tables, 1):
            where = f"{path}, route {number}"
            route = _Route.model_validate(table)
            routes.append(Route(route.takes, route.read, route.policy(gate, folder, redact)))
    except ValidationError as error:
        raise ValueError(f"{where}: {_problem(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeError, InvalidRequestError) as error:
        raise ValueError(f"{where}: {error}") from None
    return routes


def check_served(routes: Sequence[Route], gate: Gate) -> None:
    served = [question.name for question in gate.info().questions]
    for number, route in enumerate(routes, 1):
        for ask in route.policy.asks.values():
            if isinstance(ask.question, str) and ask.question not in served:
                raise ValueError(
                    f"Route {number} asks {ask.question}, and the gate has only "
                    f"{', '.join(served)}. Start the proxy with --model and that question's bundle."
                )


def _problem(error: ValidationError) -> str:
    """Without the value, which for a header could be a key."""
    # A misspelt key comes first, since it also explains the one that is then missing.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = first["loc"][0] if first["loc"] else None
    if error.title == _File.__name__:
        return f"`{key}` is out of place. Begin each route with [[route]]."
    if key and key not in _Route.model_fields:
        return f"`{key}` is not a key. The keys are {', '.join(_Route.model_fields)}."
    if key == "ask":
        return "`ask` must be a question's name, a list of names, or { instructions, options }."
    message = first["msg"].removeprefix("Value error, ")
    return f"`{key}`: {message}." if key else f"{message}."
