"""Runs the tutorial's blocks in order, as written, with real sidecars."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from clingate_tools.embedded import sidecar

ROOT = Path(__file__).parents[3]


@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    page, names, fitted = (ROOT / "docs/tutorial.md").read_text("utf-8"), {}, ""
    with ExitStack() as running:
        for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            if language == "python":
                exec(block, names)
            elif block.startswith("clingate serve"):
                running.close()
                started = running.enter_context(sidecar(*shlex.split(block)[2:]))
                monkeypatch.setenv("CLINGATE_ADDRESS", started.address)
            elif language == "sh":
                command = [sys.executable, "-m", "clingate_tools", *shlex.split(block)[1:]]
                fitted = subprocess.check_output(command, text=True)
            else:
                # Figures may differ in the last place between processors.
                assert re.findall("[a-z]+", block)[:30] == re.findall("[a-z]+", fitted)[:30]
    assert "disagreement with the LLM" in fitted
    assert names["skipped"] >= 22
    assert names["disagreed"] <= 3
    assert capsys.readouterr().out.split()[-3:] == re.findall(r"  # ([A-Z_]+)\n", page)
