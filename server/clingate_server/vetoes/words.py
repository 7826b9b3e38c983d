"""The rules' word lists and patterns, and the quick sieve that spares most facts a search."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from string import punctuation
from typing import Any

_SPACED = bytes.maketrans(punctuation.encode(), b" " * len(punctuation))


def data(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / f"data/{name}.toml").read_text("utf-8"))


def compiled(pattern: str, lists: Mapping[str, str]) -> re.Pattern[str]:
    """Line breaks are ignored, and <name> stands for any one of that list's words."""

    def any_word(name: re.Match[str]) -> str:
        return f"(?:{'|'.join(lists[name[1]].split())})"

    return re.compile(re.sub(r"<(\w+)>", any_word, pattern.replace("\n", "")))


def words(lower: str) -> list[str]:
    return lower.encode(errors="replace").translate(_SPACED).decode().split()
