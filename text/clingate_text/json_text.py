"""Puts the JSON in a text into words, so that a key, its value and its unit stay together."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from clingate_text.lines import HARD_BREAK
from clingate_text.rules import entries

_OPENING = re.compile(r'(?:\[\s*+)?\{\s*+"|\[\s*+"')
_WORD_BREAK = re.compile(r"[\s_]+|(?<=[a-z]{2})(?=[A-Z][a-z])")
_NUMBER = re.compile(r"-?\d[\d./]*")
_CONSTANTS = {True: "yes", False: "no", None: "unknown"}
# Each failed attempt may read the whole text. What is not parsed is read as prose.
_ATTEMPTS = 8

_Pairs = list[tuple[str, Any]]


class _Object(tuple[tuple[str, Any], ...]):
    """Pairs, so that a repeated key loses no value."""


_DECODER = json.JSONDecoder(
    object_pairs_hook=_Object, parse_float=str, parse_int=str, parse_constant=str, strict=False
)


class JsonText:
    def __init__(self, rules: Mapping[str, Any]) -> None:
        self._names, self._values, self._units = (
            entries(rules["fields"][kind]) for kind in ("names", "values", "units")
        )
        self._longest = rules["limits"]["key"]

    def reword(self, text: str) -> str:
        """The text, with a line for each statement in place of each object or list."""
        parts, done, at, failures = [], 0, 0, 0
        while failures < _ATTEMPTS and (opening := _OPENING.search(text, at)):
            try:
                value, at = _DECODER.raw_decode(text, opening.start())
                lines = HARD_BREAK.join(self._statements(value, ""))
            except (ValueError, RecursionError):
                at, failures = opening.end(), failures + 1
                continue
            # An escape may stand for half a character, which nothing can encode.
            parts += [
                text[done : opening.start()].rstrip(" "),
                lines.encode(errors="replace").decode(),
            ]
            done = at
        return HARD_BREAK.join(filter(None, [*parts, text[done:]]))

    def _statements(self, value: Any, path: str, record: bool = False) -> Iterator[str]:
        if len(path) > self._longest:
            yield path
            path = ""
        if not _is_nested(value) or not value:
            yield _pair(path, "" if _is_nested(value) else _scalar(value))
        elif isinstance(value, list):
            for item in value:
                yield from self._statements(item, path, record=True)
        else:
            yield from self._object(self._with_units(value), path, record)

    def _object(self, pairs: _Pairs, path: str, record: bool) -> Iterator[str]:
        plain = [(key, _scalar(value)) for key, value in pairs if not _is_nested(value)]
        reading = next((pair for pair in plain if pair[0].lower() in self._values), None)
        if reading:
            plain.remove(reading)
            named = [value for key, value in plain if key.lower() in self._names]
            named = named or [_name(value) for key, value in pairs if key.lower() in self._names]
            notes = "; ".join(_pair(*pair) for pair in plain if pair[0].lower() not in self._names)
            statement = _pair(" ".join([path, *named]).strip(), reading[1])
            yield f"{statement} ({notes})" if notes else statement
        elif record and plain:
            # One of a list of records stays whole, so that a dose keeps its drug.
            yield _pair(path, "; ".join(_pair(*pair) for pair in plain))
        for key, value in pairs:
            if _is_nested(value) or not (reading or record):
                yield from self._statements(value, f"{path} {key}".strip())

    def _with_units(self, value: _Object) -> _Pairs:
        """Its pairs, with each unit moved to the number that it belongs to."""
        pairs = [(_WORD_BREAK.sub(" ", key).strip(), each) for key, each in value]
        kept: _Pairs = []
        units, owner, valued = [], None, False
        for key, each in pairs:
            if isinstance(each, _Object) and key.lower() in self._values:
                inner = self._with_units(each)
                if inner and inner[0][0].lower() in self._values:  # FHIR's valueQuantity
                    kept += [(f"{key} {name}", rest) for name, rest in inner[1:]]
                    key, each = inner[0]
            if key.lower().rpartition(" ")[2] in self._units and isinstance(each, str):
                if owner is None or not (valued or owner == len(kept) - 1):
                    units.append((key, each))
                else:
                    kept[owner] = kept[owner][0], f"{kept[owner][1]} {each}"
                    owner, valued = None, False
                continue
            if isinstance(each, str) and not valued:
                valued = key.lower() in self._values
                if valued or _NUMBER.fullmatch(each):
                    owner = len(kept)
            kept.append((key, each))
        if owner is not None and len(units) == 1:
            kept[owner] = kept[owner][0], f"{kept[owner][1]} {units.pop()[1]}"
        return kept + units


def _name(value: Any) -> str:
    """The words of a coded name, as in FHIR's {"code": {"text": "Potassium"}}."""
    if isinstance(value, _Object):
        words = (each for key, each in value if key in ("text", "display"))
        return next((each for each in words if isinstance(each, str)), "") or next(
            filter(None, (_name(each) for _, each in value)), ""
        )
    return _name(value[0]) if isinstance(value, list) and value else ""


def _is_nested(value: Any) -> bool:
    return isinstance(value, _Object | list)


def _scalar(value: str | bool | None) -> str:
    return value if isinstance(value, str) else _CONSTANTS[value]


def _pair(key: str, value: str) -> str:
    return f"{key}: {value}" if key and value else key or value
