import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from clingate._questions import keyed
from clingate._rpc.request import build
from clingate.v1 import gate_pb2 as pb
from clingate_server.bundles import folder as bundle
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_tools.cli.app import app

EXAMPLE = Path(__file__).parents[3] / "examples/fit/messages.csv"


@pytest.fixture(scope="package")
def model():
    return Model.load()


@pytest.fixture(scope="package")
def messages():
    """Pairs of text and desk: skin, gut, joints and ears in turn."""
    with EXAMPLE.open(encoding="utf-8") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


class Fit:
    """One run of `clingate fit`, and an engine that serves what it wrote."""

    def __init__(self, model, folder, output, beside):
        self.folder, self.output = folder, output
        self.bundle = bundle.read(folder)
        (self.question,) = self.bundle.manifest.questions
        shipped = map(bundle.read, bundle.SHIPPED_HEADS)
        current = [each for each in shipped if each.manifest.built_on == model.encoder.hash]
        self.model = served = Model(model.full, beside=[*current, *beside, self.bundle])
        self.engine = Engine(served, limits=Limits(), lanes=1, max_queue=4, cache_mb=4)

    @property
    def report(self):
        return json.loads(self.output)

    def coverage(self, max_error=0.10):
        return next(x["coverage"] for x in self.report["levels"] if x["max_error"] == max_error)

    def decide(self, state, ask=None, max_error=0.10):
        return self.engine.decide(build(state, keyed(ask or self.question.name), max_error))

    def reason(self, *arguments):
        return pb.Reason.Name(self.decide(*arguments).reason).removeprefix("REASON_")


@pytest.fixture(scope="package")
def fit(model, tmp_path_factory):
    """Runs the command in process, on files that hold text, CSV rows or JSON objects."""

    def fit(content, *flags, name="mine", more=(), as_json=True, out=None, beside=None):
        folder, files = tmp_path_factory.mktemp("fit"), []
        for index, each in enumerate([content, *more]):
            files.append(file := folder / f"file{index}")
            with file.open("w", encoding="utf-8", newline="") as stream:
                if isinstance(each, str):
                    stream.write(each)
                elif isinstance(each[0], dict):
                    stream.writelines(f"{json.dumps(record)}\n" for record in each)
                else:
                    csv.writer(stream).writerows([("text", "label"), *each])
        out = out or folder / "out"
        arguments = [*files, "--name", name, "--out", out, *flags]
        with (
            patch.object(Model, "load", return_value=beside.model if beside else model),
            redirect_stdout(output := io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            app(["fit", *map(str, arguments), *["--json"] * as_json], standalone_mode=False)
        return Fit(model, out, output.getvalue(), [beside.bundle] if beside else [])

    return fit
