"""How long each command takes, from start to exit, on a small input and on ten times as much."""

import csv
import json
import random
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from clingate_lab.markdown import markdown
from clingate_lab.results.loopback import Server, llm_command
from clingate_lab.results.narratives import CLINIC
from clingate_lab.results.run import Parts, Run, hardware
from clingate_tools.bench.measure import milliseconds
from clingate_tools.datasets import sources
from clingate_tools.evaluation.report import Table

_RUNS = 3
_TRIAL = Path(__file__).parents[3] / "examples/prescreen/trial.txt"


def measure(run: Run) -> Parts:
    rng = random.Random(0)
    messages = rng.sample([*sources.messages(run.data, "select")], 1500)
    notes = sources.json_lines(run.data / "evaluation-only" / CLINIC / "notes.jsonl")
    notes = rng.sample([note["text"] for note in notes], 200)
    interviews = [each.turns for each in sources.osce(run.data)]
    vignettes = [case.text for case in sources.s_medqa(run.data) if case.text]

    def table(count: int) -> str:
        with Path(path := f"{folder}/messages.csv").open("w", newline="", encoding="utf-8") as file:
            rows = ((each.text, each.intent[0]) for each in messages[:count])
            csv.writer(file).writerows([("text", "label"), *rows])
        return path

    def lines(name: str, states: list[object]) -> str:
        path = Path(folder, "states.jsonl")
        path.write_text("\n".join(json.dumps({name: state}) for state in states), "utf-8")
        return str(path)

    def files(count: int) -> str:
        made = mkdtemp(dir=folder)
        for index, note in enumerate(notes[:count]):
            Path(made, f"{index}.txt").write_text(note, "utf-8")
        return made

    # The size of the small input, and the arguments for a size.
    commands: dict[str, tuple[int, Callable[[int], list[str]]]] = {
        "`decide`, messages as one state": (
            1,
            lambda n: ["decide", " ".join(each.text for each in messages[:n]), "--ask=intent"],
        ),
        "`replay`, messages": (150, lambda n: ["replay", table(n)]),
        "`replay`, interviews": (3, lambda n: ["replay", lines("messages", [*interviews[:n]])]),
        "`eval`, messages": (150, lambda n: ["eval", table(n), "--question=intent"]),
        "`fit`, messages": (
            150,
            lambda n: ["fit", table(n), "--name=desk", f"--out={mkdtemp(dir=folder)}/desk"],
        ),
        "`consult`, vignettes": (
            10,
            lambda n: ["consult", lines("text", [*vignettes[:n]]), *llm],
        ),
        "`prescreen`, notes": (20, lambda n: ["prescreen", files(n), f"--trial={_TRIAL}"]),
        "`adjudicate`, notes of one patient": (20, lambda n: ["adjudicate", files(n)]),
    }
    found: Table = {}
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        llm = [f"--llm-url=http://127.0.0.1:{Server(stack, llm_command).port}/v1", "--llm-model=m"]
        for name, (count, arguments) in commands.items():
            found[name] = {"Small input": count}
            for column, size in (("Seconds", count), ("On ten times as many", 10 * count)):
                runs = [milliseconds(_clingate, arguments(size)) / 1e3 for _ in range(_RUNS)]
                found[name][column] = f"{median(runs):.1f} ({min(runs):.1f} to {max(runs):.1f})"
    return {"commands": markdown("Command", found), "hardware": hardware()}


def _clingate(arguments: list[str]) -> None:
    command = [sys.executable, "-m", "clingate_tools", *arguments]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"clingate {arguments[0]} failed: {done.stderr}")
