"""Loads the package's word lists, and turns them into sets and patterns."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / f"{name}.toml").read_text("utf-8"))


def entries(listed: str) -> frozenset[str]:
    return frozenset(filter(None, (" ".join(entry.split()) for entry in listed.split(";"))))


def any_of(*lists: str) -> str:
    """A pattern for any entry as whole words, the longest first."""
    ordered = sorted(entries(";".join(lists)), key=lambda entry: (-len(entry), entry))
    choices = "|".join(re.escape(entry).replace("'", "['’]") for entry in ordered)
    return rf"(?:{choices or '(?!)'})(?![\w'’])"


SPLITTER_RULES = data("splitting")
