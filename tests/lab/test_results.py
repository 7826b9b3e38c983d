import os
import re
import subprocess
import sys

import pytest


def results(*arguments):
    command = [sys.executable, "-m", "clingate_lab.results", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
def test_a_trial_run_fills_its_pages_and_says_that_it_is_one(tmp_path):
    done = results("messages", "emergencies", "--sample=100", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    for name in ("messages", "emergencies"):
        page = (tmp_path / f"{name}.md").read_text("utf-8")
        assert page.startswith("**A trial run")
        assert re.search(r"\| [\d.]+% \([\d.]+ to [\d.]+\) \|", page)


def test_a_trial_run_never_replaces_the_docs(tmp_path):
    done = results("criteria", "--sample=100", "--data", tmp_path)
    assert (done.returncode, "Give --out" in done.stderr) == (2, True)
