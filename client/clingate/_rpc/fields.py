"""Which fields of a request or a message are known to be harmless. The lists are in fields.toml."""

import functools
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from clingate._errors import UnreadableError

_WORD = re.compile(r"[a-z0-9]+")
_NAME = re.compile(r"\w{1,40}(\.\w{1,40})?", re.ASCII)


@functools.cache
def listed(table: str, name: str) -> frozenset[str]:
    return frozenset(_tables()[table][name].split())


@functools.cache
def _tables() -> dict[str, Any]:
    import tomllib  # here, to keep `import clingate` quick

    return tomllib.loads(Path(__file__).with_name("fields.toml").read_text("ascii"))


def field(item: Any, name: str) -> Any:
    """Histories mix dicts with the SDKs' own objects."""
    return item.get(name) if isinstance(item, (dict, Mapping)) else getattr(item, name, None)


def fields_of(item: Any) -> dict[str, Any]:
    """The public fields that are set, of a dict or of an object."""
    if isinstance(item, Mapping):
        return {str(name): value for name, value in item.items() if is_given(value)}
    names = [*getattr(item, "__dict__", ()), *getattr(item, "__dataclass_fields__", ())]
    names += [*getattr(item, "_fields", ()), *(getattr(item, "__pydantic_extra__", None) or ())]
    return fields_of({name: getattr(item, name, None) for name in names if name[0] != "_"})


def is_given(value: Any) -> bool:
    return value is not None and type(value).__name__ not in ("Omit", "NotGiven")


def words(name: str) -> list[str]:
    return _WORD.findall(name.lower())


def is_media(name: object) -> bool:
    return isinstance(name, str) and not listed("message", "media").isdisjoint(words(name))


def unknown(fields: Mapping[str, Any], table: str) -> Iterator[tuple[str, Any]]:
    """The fields that the table does not list as harmless."""
    harmless = listed(table, "harmless")
    for name, value in fields.items():
        if name in harmless:
            continue
        if name in _nesting(table) and not isinstance(value, str | list | tuple):
            inner = {f"{name}.{key}": each for key, each in fields_of(value).items()}
            yield from unknown(inner, table)
        else:
            yield name, value


@functools.cache
def _nesting(table: str) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in listed(table, "harmless") if "." in name)


def check_request(*requests: Any, read: Collection[str] = ()) -> None:
    """Raises UnreadableError unless each field is harmless, or is one that the caller reads.

    So a provider's next feature escalates until someone has looked at it.
    """
    for request in requests:
        rest = {name: value for name, value in fields_of(request).items() if name not in read}
        for name, _ in unknown(dict(_flattened(rest)), "request"):
            shown = f"the field `{name}`" if _NAME.fullmatch(name) else "a field"
            raise UnreadableError(
                f"The request has {shown}, which may give the LLM evidence that the gate cannot "
                "see. If it gives none, pass state=."
            )


def is_stored(*requests: Any) -> bool:
    """Whether the provider keeps this conversation."""
    stored = listed("request", "stored")
    return any(name in stored for request in requests for name, _ in _flattened(request))


def _flattened(request: Any) -> Iterator[tuple[str, Any]]:
    for name, value in fields_of(request).items():
        provider, _, rest = name.partition("_")
        if name in listed("request", "bags"):
            yield from _flattened(value)
        elif value is not False:
            yield rest if provider in listed("request", "providers") else name, value
