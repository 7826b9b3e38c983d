"""The ids of the call sites that a request may have come from. Its traffic shows which one."""

import hashlib
import json
import re
from functools import cached_property

from clingate._recording.contents import timeless
from clingate._rpc.conversation import INSTRUCTIONS, prompt_in
from clingate._rpc.fields import field
from clingate._wrap.apis.form import Form, Json

_BETWEEN_SENTENCES = re.compile(r"[.!?:]\s|\n")
_FEWEST_WORDS = 3
# Instructions stand before or after the patient's part of a text.
_END = 2000


class SiteIds:
    def __init__(self, api: str, body: Json, prompt: str, form: Form | None) -> None:
        self._prompt = prompt
        said = body.get("messages") or body.get("input")
        self._messages = said if isinstance(said, list) else [{"role": "user", "content": said}]
        self._frame = json.dumps([api, body.get("model"), form and [form.tool, form.schema]])

    def __contains__(self, site: str) -> bool:
        return (
            site == self.exact
            or site == self.examples
            or site in self.narrower
            or site in self.wider
        )

    @cached_property
    def exact(self) -> str:
        """The same for calls with one model, system prompt and form of reply."""
        return _id(self._frame, timeless(self._prompt))

    @cached_property
    def wider(self) -> dict[str, str]:
        """For a system prompt that changes with the patient: an id for each of its sentences."""
        return _by_sentence(f"{self._frame} with", self._prompt, 6)

    @cached_property
    def narrower(self) -> dict[str, str]:
        """For instructions in the user's turn: an id for each sentence of the first one."""
        said = next((field(m, "content") for m in self._messages if field(m, "role") == "user"), "")
        return _by_sentence(self.exact, prompt_in({"system": said}), 3)

    @cached_property
    def examples(self) -> str | None:
        """For worked examples before the patient's message: an id for all the turns before it."""
        match self._messages:
            case [*before, {"role": "assistant"} as answer, {"role": "user"}]:
                shown = [each for each in before if field(each, "role") not in INSTRUCTIONS]
                return _id(self.exact, json.dumps([*shown, answer]))
        return None


def _by_sentence(scope: str, text: str, at_each_end: int) -> dict[str, str]:
    chosen = _sentences(text[:_END])[:at_each_end] + _sentences(text[-_END:])[-at_each_end:]
    return {_id(scope, timeless(sentence)): sentence for sentence in dict.fromkeys(chosen)}


def _sentences(text: str) -> list[str]:
    """Not the clinical reader's, which may change. These are in the ids of users' routes."""
    pieces = (piece.strip(" \t\r.!?:") for piece in _BETWEEN_SENTENCES.split(text))
    return [piece for piece in pieces if piece.count(" ") >= _FEWEST_WORDS - 1]


def _id(scope: str, text: str) -> str:
    return hashlib.sha256(f"{scope}\n{text}".encode(errors="replace")).hexdigest()[:12]
