"""The paper's baseline: summarize, then adjudicate. It has no tree, no gate and no intervals."""

from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, create_model

from clingate_agents.adjudication.calls import PASSAGE, Calls, passages
from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.sentences import split
from clingate_agents.adjudication.tree import NOT_DECEASED, UNDETERMINED
from clingate_agents.batch import run_batch
from clingate_agents.llm import LLMError


def _said(text: str) -> str:
    if not text.strip():
        raise ValueError("empty")
    return text.strip()


# Checked here and not in the schema, where servers differ in the keywords that they accept.
Words = Annotated[str, AfterValidator(_said)]


class Verdict(BaseModel):
    rationale: Words
    cause: str


class Summary(BaseModel):
    summary: Words


@lru_cache(256)
def verdict_form(options: tuple[str, ...]) -> type[Verdict]:
    cause: Any = Literal[options]
    return create_model("Verdict", __base__=Verdict, cause=cause)


def summarize_and_adjudicate(case: Case, calls: Calls) -> Verdict:
    documents = case.extraction.record.documents
    text = "\n\n".join(f"{f'Written on {d.date}.' if d.date else ''}\n{d.text}" for d in documents)
    summary = _summarize(text, calls)
    while len(summary) > PASSAGE:
        before, summary = len(summary), _summarize(summary, calls)
        if len(summary) > 0.8 * before:
            raise LLMError("The LLM's summaries do not get shorter. Use a stronger model.")
    options = (*case.tree.causes, UNDETERMINED, NOT_DECEASED)
    shown = {"summary": summary, "guidelines": case.tree.rubric()}
    return calls.ask(verdict_form(options), "baseline", shown, options=", ".join(options))


def _summarize(text: str, calls: Calls) -> str:
    def ask(part: str) -> str:
        return calls.ask(Summary, "summarize", {"text": part}).summary

    parts = [text[run[0].start : run[-1].end] for run in passages(split(text, 0))]
    return "\n\n".join(run_batch(ask, parts, workers=calls.concurrency))
