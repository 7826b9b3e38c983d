"""Reads a chat completion, and refuses one that is not the model's own answer."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from clingate import GateError

Model = TypeVar("Model", bound=BaseModel)

FILTERED = (
    "The LLM's content filter blocked the request or the reply. Clinical text can set one off: "
    "relax the filter, or use another server."
)
# The servers' words for a reply that the model itself ended. Any other word is a failure.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")
_OUT_OF_TOKENS = ("length", "max_tokens", "model_length")
_REASONING_TAG = re.compile(r"<(/?)(?:think|thinking|thought)>|\[(/?)THINK\]")


class LLMError(GateError):
    """The LLM gave no usable reply. The message quotes neither the prompt nor the server."""

    def __init__(self, message: str, reply: "Reply | None" = None) -> None:
        super().__init__(message)
        # The reply that could not be used, if one came: its tokens were still paid for.
        self.reply = reply


@dataclass(frozen=True, kw_only=True)
class Reply:
    """`text` has none of the model's reasoning. `complete` is false if it was cut short.

    `resumed` is true if it came from the journal. Tokens and seconds are then the first call's.
    """

    text: str = field(repr=False)
    complete: bool
    input_tokens: int
    output_tokens: int
    seconds: float = 0.0
    resumed: bool = False


def read(completion: Any, seconds: float) -> tuple[Reply, str]:
    """The reply, and what makes it unusable, if anything does."""
    choices = getattr(completion, "choices", None)
    if not (choices and isinstance(choices, list)):
        raise LLMError("The LLM's server did not send a chat completion. Check its base URL.")
    message = getattr(choices[0], "message", None)
    finish = str(getattr(choices[0], "finish_reason", None)).lower()
    text, problem = answer_in(_text(getattr(message, "content", None))), ""
    if getattr(message, "refusal", None) or finish == "refusal":
        problem = "The LLM refused the request. Use another model."
    elif finish == "content_filter":
        problem = FILTERED
    elif finish not in _FINISHED + _OUT_OF_TOKENS:
        problem = "The LLM's server stopped before the reply was finished. Its log may say why."
    elif not text:
        problem = (
            "The LLM's reply has no text. If its tokens are limited, allow it more: "
            "reasoning counts toward the limit."
        )
    prompt, output = tokens(completion)
    complete = finish in _FINISHED and not problem
    return Reply(
        text=text, complete=complete, input_tokens=prompt, output_tokens=output, seconds=seconds
    ), problem


def tokens(completion: Any) -> tuple[int, int]:
    """Of the prompt and of the reply. Each is 0 if the server gave no count."""
    usage = getattr(completion, "usage", None)
    counts = (getattr(usage, name, 0) for name in ("prompt_tokens", "completion_tokens"))
    prompt, output = (max(count, 0) if isinstance(count, int) else 0 for count in counts)
    return prompt, output


def answer_in(text: str) -> str:
    """What follows the reasoning. Some chat templates open that in the prompt."""
    tags = list(_REASONING_TAG.finditer(text))
    if not tags or _is_json(text):  # a tag in JSON is a quotation
        return text.strip()
    return text[tags[-1].end() :].strip() if any(tags[-1].groups()) else ""


def parse(form: type[Model], reply: Reply) -> Model:
    if not reply.complete:
        raise LLMError("The LLM's reply was cut short. Allow it more tokens.", reply)
    try:
        return form.model_validate_json(_unfenced(reply.text))
    except ValidationError:  # not chained: it quotes the reply
        pass
    raise LLMError(
        "The LLM's reply does not fit the schema. Use a server that enforces "
        "response_format, or a stronger model.",
        reply,
    )


def _text(content: Any) -> str:
    if isinstance(content, list):  # the reasoning is then a part of another type
        parts = (part for part in content if isinstance(part, dict) and part.get("type") == "text")
        return "".join(part["text"] for part in parts if isinstance(part.get("text"), str))
    return content if isinstance(content, str) else ""


def _unfenced(text: str) -> str:
    """A server that ignores the schema lets its model put the JSON in a code fence."""
    return text.strip().removeprefix("```json").removeprefix("```").removesuffix("```")


def _is_json(text: str) -> bool:
    try:
        json.loads(_unfenced(text))
    except (ValueError, RecursionError):
        return False
    return True
