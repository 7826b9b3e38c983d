"""Reads a file with a case on each row: text, facts or chat messages."""

from pathlib import Path

from clingate_tools.replay import Case, case_of, chats_in


def read_cases(file: Path) -> list[Case]:
    """All of them, so that a bad row is found before any work is done."""
    from clingate_tools import transcripts

    found = transcripts.read([file])
    if isinstance(found, transcripts.Calls):
        return [Case(chat.id, chat.states[-1]) for chat in chats_in(found)]
    return list(map(case_of, found))
