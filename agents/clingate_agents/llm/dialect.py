"""The parts of a request that some servers refuse, and what each takes in their place."""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]
Change = Callable[[Fields], Fields]

# The keywords that Azure documents as unsupported in a strict schema.
_BOUNDS = frozenset(
    {"minLength", "maxLength", "pattern", "format"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"patternProperties", "unevaluatedProperties", "propertyNames"}
    | {"minProperties", "maxProperties", "minItems", "maxItems", "uniqueItems"}
    | {"unevaluatedItems", "contains", "minContains", "maxContains"}
)


def change_for(refusal: str, fields: Fields) -> Change | None:
    """What would mend a request that was refused in these words, if anything."""
    if "max_tokens" in fields and "max_completion_tokens" in refusal:
        return with_completion_limit
    about_schema = "schema" in refusal.lower() or any(word in refusal for word in _BOUNDS)
    return without_bounds if about_schema and without_bounds(fields) != fields else None


def with_completion_limit(fields: Fields) -> Fields:
    """For reasoning models. It is not the first choice, since Ollama ignores it without a word."""
    return {"max_completion_tokens" if k == "max_tokens" else k: v for k, v in fields.items()}


def without_bounds(fields: Fields) -> Fields:
    """The reply is still checked against the whole form when it comes."""
    form = fields.get("response_format") or {}
    if "schema" not in form.get("json_schema", {}):
        return fields
    named = form["json_schema"] | {"schema": _unbounded(form["json_schema"]["schema"])}
    return fields | {"response_format": form | {"json_schema": named}}


def _unbounded(schema: Any) -> Any:
    if isinstance(schema, list):
        return [*map(_unbounded, schema)]
    if not isinstance(schema, dict):
        return schema
    kept = {keyword: value for keyword, value in schema.items() if keyword not in _BOUNDS}
    # These map names to schemas, and a field may well be named "pattern".
    for keyword in kept.keys() & {"properties", "$defs"}:
        kept[keyword] = {name: _unbounded(each) for name, each in kept[keyword].items()}
    for keyword in kept.keys() & {"items", "prefixItems", "anyOf", "oneOf", "allOf"}:
        kept[keyword] = _unbounded(kept[keyword])
    return kept
