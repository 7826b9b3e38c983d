"""What the pages of one run share, so that no text is encoded twice."""

import platform
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from loky import cpu_count

from clingate_server.engine.model import Model

T = TypeVar("T")
# What a page's template is filled with, by name: tables in Markdown, and counts.
Parts = dict[str, str]
SPLIT = "test"


def hardware() -> str:
    """For the pages of times."""
    listed = info.read_text() if (info := Path("/proc/cpuinfo")).exists() else ""
    found = re.search(r"^cpu family\s*: (\d+)$.*?^model name\s*: (.*?)$", listed, re.M | re.S)
    name = f"{found[2]}, family {found[1]}" if found else platform.machine()
    return f"{cpu_count()} cores ({name})"


@dataclass
class Run:
    data: Path
    # For a trial run: the most cases to take from each set.
    sample: int | None = None

    @cached_property
    def model(self) -> Model:
        return Model.load()

    def some(self, cases: Iterable[T]) -> list[T]:
        """All of them, except in a trial run."""
        found = list(cases)
        return (
            random.Random(0).sample(found, min(self.sample, len(found))) if self.sample else found
        )
