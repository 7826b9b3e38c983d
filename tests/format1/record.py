"""Wrote bundles/ and the answers. It runs only with a checkout of 0f5e7ea on PYTHONPATH.

The states and labels are model-written. If a test disagrees with these files, mend the code.
"""

import csv
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from clingate_server.cli.app import app
from clingate_server.model.model import Model
from clingate_server.model.question import Certificate, Threshold
from setups import BUNDLES, HERE, POSTED, SETUPS, STATES, asks, body, folder

import clingate_server
from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.transports.systemone import Request

MESSAGES = Path(clingate_server.__file__).parents[2] / "examples/fit/messages.csv"


def engine(scratch, names):
    model = Model.load([str(folder(name, scratch)) for name in names])
    return Engine(model, limits=Limits(), lanes=1, max_queue=0, cache_mb=1)


def fit(scratch, out, name, records, *flags, beside=()):
    file = scratch / "rows.jsonl"
    file.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    models = [f"--model={folder(each, scratch)}" for each in beside]
    arguments = [str(file), f"--name={name}", f"--out={BUNDLES / out}", *flags, *models]
    app(["fit", *arguments], standalone_mode=False)
    (BUNDLES / out / "MODEL_CARD.md").unlink()


def recertify(scratch, out, name, rows, beside=(), **ask):
    """On the question's own answers, so that it can act."""
    gate = engine(scratch, beside)
    for row in (rows := [row | ask for row in rows]):
        request = pb.DecideRequest(state={"text": row["text"]}, asks=[{"question": name, **ask}])
        row["label"] = gate.decide(request).answers[0].choice
    fit(scratch, out, name, rows, "--calibrate-only", beside=beside)


def calibrate(scratch, out, beside=()):
    """What `clingate calibrate` writes, with made-up thresholds in place of hours of reading."""

    def certificate(population, option=""):
        made_up = {"data": "none", "cases": 0, "labelled_by": "nobody", "confidence_level": 0.9}
        thresholds = {0.3: Threshold(p_act=0.001, coverage=0.5)}
        return Certificate(population=population, option=option, thresholds=thresholds, **made_up)

    target = folder(out, scratch)
    model = Model.load([str(folder(name, scratch)) for name in (out, *beside)], calibrated=False)
    specialty = certificate("clinical"), certificate("lay")
    sufficient = certificate("any", "no"), certificate("any", "yes")
    model.checkpoint.save({"specialty": specialty, "sufficient": sufficient}, target)
    (BUNDLES / out).mkdir(exist_ok=True)
    shutil.copy(target / "calibration.json", BUNDLES / out)


def write_bundles(scratch):
    with MESSAGES.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    fit(scratch, "intent", "intent", rows[:80], "--instructions=Which desk?")
    fit(scratch, "own-desk", "desk", rows[:80], beside=["own"])
    calls = [
        {"version": 1, "kind": "call", "sampling": "shadow", "path": "draft", "id": str(index)}
        | {"case": str(index), "question": {"name": "draft"}, "state": {"text": row["text"]}}
        | {"label": row["label"], "cheap": draft, "subject": draft}
        | {"numbers": {"sureness": 0.5 + index % 6 / 10}}
        for index, row in enumerate(rows[:120])
        for draft in [row["label"] if index % 3 else rows[index + 1]["label"]]
    ]
    fit(scratch, "draft", "draft", calls, "--retrospective")
    calibrate(scratch, "calibrated")
    calibrate(scratch, "own-calibrated", ["own"])
    recertify(scratch, "desk-recertified", "desk", rows[:60], ["desk"])
    recertify(scratch, "specialty-recertified", "specialty", rows)
    recertify(scratch, "own-sufficient", "sufficient", rows, ["own"])
    recertify(scratch, "calibrated-recertified", "sufficient", rows, ["calibrated"])
    recertify(scratch, "checkpoint-recertified", "specialty", rows, ["checkpoint"])
    recertify(scratch, "inclusion-recertified", "inclusion", rows[:40], subject="Has a rash")


def answers(gate, setup, state):
    decision = gate.decide(pb.DecideRequest(state=state, asks=asks(setup), max_error=0.3))
    return [
        {
            "choice": answer.choice,
            "reason": pb.Reason.Name(answer.reason).removeprefix("REASON_"),
            "population": answer.population,
            "threshold": round(answer.threshold, 6) if answer.HasField("threshold") else None,
            "p_act": round(answer.p_act, 6),
            "probabilities": [round(p, 6) for p in answer.probabilities],
        }
        for answer in decision.answers
    ], {answer.key: list(answer.options) for answer in decision.answers}


def write_answers(scratch):
    parts = []
    for setup, (names, _) in SETUPS.items():
        gate = engine(scratch, names)
        rows, options = zip(*(answers(gate, setup, state) for state in STATES), strict=True)
        lines = ",\n".join(f"  {json.dumps(row)}" for row in rows)
        parts.append(f'"{setup}": {{"options": {json.dumps(options[0])}, "answers": [\n{lines}]}}')
    (HERE / "answers.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


def write_posted(scratch):
    gate, lines = engine(scratch, SETUPS["recertified"][0]), []
    served = {question.name: question for question in gate.info.questions}
    for state in POSTED:
        request = Request.model_validate(body(state))
        reply = request.reply(gate.decide(request.to_proto(served, gate.limits)), served)
        text = json.dumps(reply["answers"])
        lines.append(json.dumps(json.loads(text, parse_float=lambda n: round(float(n), 6))))
    (HERE / "posted_answers.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_bundles(Path(scratch))
        write_answers(Path(scratch))
        write_posted(Path(scratch))
