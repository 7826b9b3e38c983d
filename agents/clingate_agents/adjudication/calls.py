"""One patient's calls to an LLM."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from clingate_agents.adjudication.lists import data
from clingate_agents.adjudication.sentences import Sentence
from clingate_agents.llm import LLM, LLMError, Reply

Form = TypeVar("Form", bound=BaseModel)

# About 1,500 tokens, which leaves room for the prompt and the reply in a small model's context.
PASSAGE = 6000


class Calls:
    """Keeps each reply, so that failed ones are counted too. Threads may share it."""

    def __init__(self, llm: LLM, concurrency: int, stop: threading.Event | None = None) -> None:
        self.llm, self.concurrency, self._stop = llm, concurrency, stop
        self.replies: list[Reply] = []

    def ask(self, form: type[Form], prompt: str, values: Mapping[str, Any], **slots: str) -> Form:
        """`prompt` is a key of data/prompts.toml, and `slots` fill it."""
        if self._stop and self._stop.is_set():
            raise LLMError("The run was stopped.")
        prompts = data("prompts")
        instructions = f"{prompts['preamble']}\n\n{prompts[prompt].format(**slots)}"
        try:
            value, reply = self.llm.ask_for(form, instructions, values)
        except LLMError as error:
            self.replies += filter(None, [error.reply])
            raise
        self.replies.append(reply)
        return value


def passages(sentences: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    """Runs of whole sentences from one document, each short enough for one call."""
    run: list[Sentence] = []
    for sentence in sentences:
        if run and (sentence.document != run[0].document or sentence.end - run[0].start > PASSAGE):
            yield run
            run = []
        run.append(sentence)
    if run:
        yield run
