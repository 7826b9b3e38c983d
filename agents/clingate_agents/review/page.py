"""Renders a page in which people review an agent's answers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from clingate_agents.records import Record
from clingate_agents.review.file import Command, Review, fingerprint
from clingate_agents.review.storage_key import storage_key

# A sentence that names a flag, a command or a field is for whoever ran the command.
_FOR_OPERATORS = re.compile(
    r"(?<=[.?]) (?:(?!\. ).)*?(?:(?<!\S)--[a-z]|`|[a-z]_[a-z])(?:(?!\. ).)*\.?"
)
_WRAPPED = re.compile(r"\n(?<=[^\n]{60}[\w,]\n)(?=[a-z]+[ ,.])")
_OUR_WORDS = re.compile(r"(?<=\b[Tt]he )gate\b|\bLLM\b")


def render(
    template: str,
    *,
    command: Command,
    title: str,
    as_of: str = "",
    questions: Sequence[Mapping[str, Any]],
    patients: Sequence[tuple[Record, Mapping[str, Any]]],
    review: Review | None,
    skipped: Sequence[str],
    **values: Any,
) -> str:
    """`template` extends "review/page.html". Its script has all but `values` as `page`.

    Args:
        questions: Each has the `text` by which a review knows it, and `options`, whose values have
            each label's `order`, `words` and perhaps `meaning`.
        patients: Each has `proposed`, a label or None for each question.
        review: One that the page starts with.
        skipped: A message for each row or file that could not be read.
    """
    from clingate_text import pages  # here, so that JSON does not need Jinja

    ids = {record.id for record, _ in patients}
    page = {
        "command": command,
        "title": title,
        "as_of": as_of,
        "questions": questions,
        "patients": [{"id": r.id, "record": fingerprint(r), **more} for r, more in patients],
        "entries": [e.model_dump() for e in (review.entries if review else ()) if e.patient in ids],
    }
    key = storage_key(title, (record for record, _ in patients))
    values |= {"page": page, "key": key, "skipped": skipped, "plain": _plain}
    return pages.render("clingate_agents", template, **values)


def unwrapped(text: str) -> str:
    """Joins lines that were plainly wrapped, which read badly in a narrow pane. Offsets stay.

    It does not ask the reader of clinical text, whose joins the reviewer is there to check.
    """
    return _WRAPPED.sub(" ", text)


def _plain(message: str) -> str:
    """One of our own messages, for a clinician. Never give it a patient's words."""
    words = {"gate": "software", "LLM": "language model"}
    return _OUR_WORDS.sub(lambda ours: words[ours[0]], _FOR_OPERATORS.sub("", message))
