"""Fills a JSON schema with the gate's choice. What is not understood raises UnsupportedError."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from clingate._wrap.call import CHOICE, Filling, UnsupportedError

_ANNOTATIONS = {"title", "description", "default", "examples", "$schema", "$defs", "definitions"}
_OBJECT = {"type", "properties", "required", "additionalProperties"}
_DEEPEST = 8  # a schema may refer to itself
_PROBABILITIES = ("confidence", "confidence_score", "probability")
_ANOTHER_SCALE = re.compile(r"[2-9%]|10|percent", re.I)
_TYPES = {
    str: ["string"],
    bool: ["boolean"],
    int: ["integer", "number"],
    float: ["number"],
    list: ["array"],
    dict: ["object"],
    type(None): ["null"],
}
# The keywords that bound a value: the types that each applies to, and its test.
_BOUNDS: dict[str, tuple[Any, Callable[[Any, Any], bool]]] = {
    "minimum": (int | float, operator.ge),
    "maximum": (int | float, operator.le),
    "exclusiveMinimum": (int | float, operator.gt),
    "exclusiveMaximum": (int | float, operator.lt),
    "minLength": (str, lambda text, least: len(text) >= least),
    "maxLength": (str, lambda text, most: len(text) <= most),
    "minItems": (list, lambda items, least: len(items) >= least),
    "maxItems": (list, lambda items, most: len(items) <= most),
}


class Schema:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root

    def filled(self, value: Any, by_key: Mapping[str, str], filling: Filling) -> Any:
        """`value` goes in the one field that is left open, or each answer in that of its key."""

        def fill(schema: Any, value: Any, depth: int) -> Any:
            schema = self._resolved(schema, depth)
            if "enum" in schema and self._allows(schema, value, depth):
                return value
            if "enum" in schema:
                raise UnsupportedError("The answer is not in the schema's enum. Map it in labels.")
            if not (fields := schema.get("properties")):
                raise UnsupportedError(
                    'The schema has no enum for the answer. In fields, give its field "$choice".'
                )
            if schema.keys() - _ANNOTATIONS - _OBJECT:
                raise UnsupportedError
            given = filling.values(value)
            for name in fields.keys() - given.keys():
                if filling.probability is not None and self._is_probability(name, fields[name]):
                    given[name] = filling.probability
            left = fields.keys() - given.keys()
            placed = filling.places_choice and CHOICE in map(filling.fields.get, fields)
            if not (
                (len(left) == 1 and not placed) or ((left or placed) and left <= by_key.keys())
            ):
                raise UnsupportedError(
                    "The schema has more than the answer. In fields, give the rest fixed values."
                )
            if not all(self._allows(fields[n], given[n], depth) for n in fields.keys() - left):
                raise UnsupportedError("A value in fields does not fit the schema.")
            return {
                name: fill(inner, by_key.get(name, value), depth + 1)
                if name in left
                else given[name]
                for name, inner in fields.items()
            }

        return fill(self._root, value, 0)

    def _is_probability(self, name: str, schema: Any) -> bool:
        """Not a confidence that is out of 10 or 100, where 0.95 would say the opposite."""
        schema = self._resolved(schema, 0)
        return (
            name.lower() in _PROBABILITIES
            and self._allows(schema, 0.5, 0)
            and not self._allows(schema, "", 0)
            and not (self._allows(schema, 2, 0) and not self._allows(schema, 1e9, 0))
            and not _ANOTHER_SCALE.search(str(schema.get("description", "")))
        )

    def _resolved(self, schema: Any, depth: int) -> Mapping[str, Any]:
        if not isinstance(schema, Mapping) or depth > _DEEPEST:
            raise UnsupportedError
        if schema.keys() - _ANNOTATIONS != {"$ref"}:
            return schema
        table, _, name = schema["$ref"].removeprefix("#/").partition("/")
        return self._resolved(self._root.get(table, {}).get(name), depth + 1)

    def _allows(self, schema: Any, value: Any, depth: int) -> bool:
        schema = self._resolved(schema, depth)
        keywords = schema.keys() - _ANNOTATIONS
        return all(self._meets(each, schema[each], value, depth + 1) for each in keywords)

    def _meets(self, keyword: str, rule: Any, value: Any, depth: int) -> bool:
        match keyword:
            case "type":
                wanted = [rule] if isinstance(rule, str) else rule
                return any(name in wanted for name in _TYPES.get(type(value), ()))
            case "enum":
                return value in rule
            case "const":
                return bool(value == rule)
            case "anyOf":
                return any(self._allows(each, value, depth) for each in rule)
            case "items":
                items = value if isinstance(value, list) else ()
                return all(self._allows(rule, item, depth) for item in items)
            case _ if keyword in _BOUNDS:
                kinds, test = _BOUNDS[keyword]
                return not isinstance(value, kinds) or test(value, rule)
        # A keyword that is not understood could be a constraint that the reply would break.
        return False
