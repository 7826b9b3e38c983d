"""Prints other people's text as text."""

from rich.console import Console


def plain_console(*, stderr: bool = False) -> Console:
    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def printable(text: str) -> str:
    """On one line, and with no escape sequence for the terminal to obey."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
