"""Writes structured data as JSON for the gate, so that each value keeps its key."""

import dataclasses
import datetime
import enum
import json
import numbers
import uuid
from collections.abc import Callable, Mapping, Set
from typing import Any

from clingate._errors import UnreadableError
from clingate._rpc.fields import fields_of, is_media

_PRINTABLE = (numbers.Number, datetime.date, datetime.time, datetime.timedelta, uuid.UUID)


def json_text(value: Any, omit: Callable[[str, Any], bool] | None = None) -> str:
    """Leaves out the pairs that `omit` picks. Raises UnreadableError if the rest is not data."""
    try:
        return json.dumps(_plain(value, omit), ensure_ascii=False)
    except RecursionError:
        raise UnreadableError("Some data is nested too deeply to read.") from None


def _plain(value: Any, omit: Callable[[str, Any], bool] | None) -> Any:
    if isinstance(value, enum.Enum):
        return _plain(value.value, omit)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, _PRINTABLE):
        return str(value)
    if isinstance(value, Mapping):
        if not is_media(value.get("type")):
            pairs = ((str(_plain(key, None)), each) for key, each in value.items())
            return {
                key: _plain(each, omit) for key, each in pairs if not (omit and omit(key, each))
            }
    elif any(hasattr(value, mark) for mark in ("_fields", "__pydantic_fields_set__")) or (
        dataclasses.is_dataclass(value)
    ):
        return _plain(fields_of(value), omit)
    elif isinstance(value, list | tuple | Set):
        return [_plain(each, omit) for each in value]
    raise UnreadableError(
        f"The gate reads text and plain data, and this {type(value).__name__} is or holds "
        "something else. If it is not evidence, pass state=."
    )
