"""A ready question for each part of a history that a hold can name as missing."""

import tomllib
from importlib.resources import files

from clingate._outcome import last_decision

QUESTIONS: dict[str, str] = tomllib.loads(
    files("clingate").joinpath("_history.toml").read_text("utf-8")
)


def question_for(part: str) -> str | None:
    """What to ask a patient about an entry of `Answer.missing`. None if the part is not known."""
    return QUESTIONS.get(part)


def ask_missing(*_args: object, **_kwargs: object) -> str | None:
    """For `on_insufficient=`: a question about the first part of the history that is missing.

    If none is, it returns None, and the LLM is called.
    """
    decision = last_decision()
    answers = () if decision is None else decision.answers.values()
    parts = (part for answer in answers for part in answer.missing)
    return next(filter(None, map(question_for, parts)), None)
