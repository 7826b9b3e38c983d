"""What a record says of its call: the state, after any redaction, and the LLM that was asked."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from clingate._recording.labels import decoded
from clingate._rpc.conversation import prompt_in
from clingate.v1 import gate_pb2 as pb

Redact: TypeAlias = Callable[[str], str]

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE_OR_TIME = re.compile(
    # The look-ahead lets the search pass quickly over the rest of a long prompt.
    r"(?=[\dADFJMNOSTW])(?:\d{1,4}([-/.])\d\d?\1\d{1,4}"
    r"|\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AaPp][Mm]\b)?"
    r"|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{0,3}day)?\b"
    rf"|(?:{_DAY} (?:of )?{_MONTH}|{_MONTH}\.? +(?:\d{{4}}|{_DAY}))\b(?:,? \d{{4}})?)"
)


class RedactionError(Exception):
    """Its message holds no patient text."""


def timeless(prompt: str) -> str:
    """A prompt that says "Today is Tuesday 4 March, 09:30" is the same prompt tomorrow."""
    return _DATE_OR_TIME.sub("", prompt)


def source_of(named: Mapping[str, Any]) -> dict[str, str]:
    """The fields `llm` and `prompt`, given a call's arguments. The prompt itself is not kept."""
    source = {"llm": model} if isinstance(model := named.get("model"), str) else {}
    if prompt := timeless(prompt_in(named)):
        source["prompt"] = hashlib.sha256(prompt.encode(errors="replace")).hexdigest()[:16]
    return source


def state_fields(state: pb.State, redact: Redact | None) -> dict[str, Any]:
    if state.messages:
        turns = [{"role": m.role, "content": redacted(m.content, redact)} for m in state.messages]
        return {"messages": turns}
    if state.facts:
        return {"facts": [redacted(fact, redact) for fact in state.facts]}
    return {"text": redacted(state.text, redact)}


def redacted(text: str, redact: Redact | None) -> str:
    """Raises RedactionError, so that a text is never written as it was because `redact` failed."""
    if redact is None:
        return text
    # JSON's escapes would hide a name from the function: "\\nAnn", "Jos\\u00e9".
    if (value := decoded(text)) is not text and (clean := redacted_json(value, redact)) != value:
        text = json.dumps(clean, ensure_ascii=False)
    try:
        result: object = redact(text)
    except Exception as error:
        raise RedactionError(f"redact= raised {type(error).__name__}.") from None
    if not isinstance(result, str):
        raise RedactionError(f"redact= returned {type(result).__name__}, and must return text.")
    return result


def redacted_json(value: Any, redact: Redact | None) -> Any:
    if isinstance(value, Mapping):
        return {redacted(name, redact): redacted_json(each, redact) for name, each in value.items()}
    if isinstance(value, list):
        return [redacted_json(each, redact) for each in value]
    return redacted(value, redact) if isinstance(value, str) else value
