"""What the emergency check's rules make of one fact alone, worked out once and kept in `Notes`."""

from clingate_server.reading import Notes
from clingate_server.vetoes import clauses, rules
from clingate_server.vetoes.legibility import Known, legible
from clingate_text import Fact


def finding(fact: Fact, notes: Notes) -> int:
    if notes.finding is None:
        notes.finding = rules.check(fact)
    return notes.finding


def misread(fact: Fact, notes: Notes, known: Known) -> bool:
    """Whether the network cannot read it, or is known to misjudge it."""
    if notes.misread is None:
        notes.misread = not legible(fact, known) or clauses.misleading(fact.text, known)
    return notes.misread


def after_denials(fact: Fact, notes: Notes) -> list[Fact]:
    if notes.affirmed is None:
        found = ((fact.text.index(text), len(text)) for text, _ in clauses.after_denials(fact.text))
        notes.affirmed = tuple(found)
    return [Fact(fact.text[start : start + length]) for start, length in notes.affirmed]
