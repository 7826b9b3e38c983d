"""CLEART: an LLM's score for a rationale, as the mean of six yes-or-no criteria."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, create_model

from clingate_agents.adjudication.calls import Calls
from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.evidence import briefing
from clingate_agents.adjudication.lists import data


class Criterion(BaseModel):
    reason: str
    score: Literal[0, 1]


@dataclass(frozen=True)
class Cleart:
    judge: str
    criteria: dict[str, Criterion] = field(repr=False)

    @property
    def score(self) -> float:
        return sum(each.score for each in self.criteria.values()) / len(self.criteria)

    def to_dict(self) -> dict[str, Any]:
        criteria = {name: each.model_dump() for name, each in self.criteria.items()}
        return {"score": round(self.score, 4), "judge": self.judge, "criteria": criteria}


def judge(case: Case, cause: str, rationale: str, calls: Calls) -> Cleart:
    criteria = "\n".join(f"- {name}: {text}" for name, text in data("prompts")["criteria"].items())
    shown = {"guidelines": case.tree.rubric(), "cause": cause, "rationale": rationale}
    scores = calls.ask(_form(), "judge", briefing(case) | shown, criteria=criteria)
    return Cleart(calls.llm.model, dict(scores))


@cache
def _form() -> type[BaseModel]:
    fields: dict[str, Any] = dict.fromkeys(data("prompts")["criteria"], (Criterion, ...))
    return create_model("Cleart", **fields)
