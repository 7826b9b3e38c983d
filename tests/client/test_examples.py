"""Runs each example, and each Python block of the client's docs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from clingate.testing import FakeGate, act, escalate
from mock_llm import MockLLM

ROOT = Path(__file__).parents[2]
CHOICE = "Obstetrics and gynecology"
# In a process of its own, once with a gate that acts and once with one that escalates.
TWICE = "import runpy, sys\nfor _ in range(2): runpy.run_path(sys.argv[1]); print('---')"


def run(*arguments, fake, llm, cwd=None):
    env = os.environ | llm.env | {"CLINGATE_ADDRESS": fake.address}
    return subprocess.check_output([sys.executable, *arguments], env=env, text=True, cwd=cwd)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(path):
    with FakeGate(act(CHOICE), escalate()) as fake, MockLLM("from the LLM") as llm:
        acted, escalated, _ = run("-c", TWICE, path, fake=fake, llm=llm).split("---")
    assert CHOICE in acted
    assert "from the LLM" in escalated
    assert (len(fake.requests), len(llm.requests)) == (2, 1)


@pytest.mark.parametrize(
    "page", ["reference/client", "how-to/wrap", "how-to/frameworks", "how-to/recording"]
)
def test_docs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    with FakeGate(act("Cardiology")) as fake, MockLLM() as llm:
        run("-c", "\n".join(blocks), fake=fake, llm=llm, cwd=tmp_path)
    assert fake.requests
