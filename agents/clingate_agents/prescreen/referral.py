"""Puts one patient's escalated criteria to the LLM, and checks its reply."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from importlib.resources import files

from pydantic import BaseModel, Field

from clingate_agents.llm import LLM, LLMError
from clingate_agents.prescreen.evidence import Finder
from clingate_agents.prescreen.findings import Call, Finding, Label
from clingate_agents.records import Record

_PROMPT = files(__package__).joinpath("prompt.txt").read_text("utf-8")
# What the prompt lets the LLM say of something that the record does not mention.
_FROM_SILENCE = ("not_met", "insufficient")


class _Answer(BaseModel):
    id: str
    quotes: list[str]
    explanation: str
    label: Label


class _Answers(BaseModel):
    findings: list[_Answer]

    def single(self) -> dict[str, _Answer]:
        counts = Counter(answer.id for answer in self.findings)
        return {answer.id: answer for answer in self.findings if counts[answer.id] == 1}


@lru_cache(256)
def _form(ids: tuple[str, ...]) -> type[_Answers]:
    """The server is asked to enforce the ids. Here, one bad id must not spoil the others."""

    class Answer(_Answer):
        id: str = Field(json_schema_extra={"enum": [*ids]})

    class Findings(_Answers):
        findings: list[Answer] = Field(  # type: ignore[assignment]
            json_schema_extra={"minItems": len(ids), "maxItems": len(ids)}
        )

    return Findings


def refer(
    llm: LLM, record: Record, pending: Sequence[Finding], as_of: date, finder: Finder
) -> tuple[list[Finding], Call]:
    """One call. The gate's answers are not shown to the LLM, so its errors stay its own."""
    ids = tuple(finding.criterion.id for finding in pending)
    data = {
        "documents": [
            {"date": document.date and document.date.isoformat(), "text": document.text}
            for document in record.documents
        ],
        "as_of": as_of.isoformat(),
        "criteria": [
            {"id": each.id, "type": each.kind, "text": each.text}
            for each in (finding.criterion for finding in pending)
        ],
    }
    start, said = time.perf_counter(), _Answers(findings=[])
    problem = "The LLM's reply left a criterion out, or answered it twice."
    try:
        said, reply = llm.ask_for(
            _form(ids), _PROMPT, data, usable=lambda some: not some.single().keys().isdisjoint(ids)
        )
    except LLMError as error:
        paid, problem = error.reply, str(error)
    else:
        paid = reply
    call = Call(
        criteria=len(ids),
        seconds=paid.seconds if paid else time.perf_counter() - start,
        input_tokens=paid.input_tokens if paid else 0,
        output_tokens=paid.output_tokens if paid else 0,
        resumed=bool(paid and paid.resumed),
        strays=sum(answer.id not in ids for answer in said.findings),
    )
    answers = said.single()
    return [
        _decided(finding, answers[key], finder)
        if key in answers
        else replace(finding, label=None, decided_by="failed", not_mentioned=False, error=problem)
        for key, finding in zip(ids, pending, strict=True)
    ], call


def _decided(finding: Finding, answer: _Answer, finder: Finder) -> Finding:
    found = [finder.quote(quote) for quote in answer.quotes if quote.strip()]
    return replace(
        finding,
        label=answer.label,
        decided_by="llm",
        evidence=tuple(dict.fromkeys(filter(None, found))),
        not_mentioned=not found and answer.label in _FROM_SILENCE,
        explanation=answer.explanation.strip(),
        invented=found.count(None),
        error="",
    )
