"""`clingate calibrate`."""

import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clingate_tools.cli.options import Device, Encoder


def calibrate(
    checkpoint: Annotated[str, Argument(help="Its folder, or OWNER/NAME:TIER on the hub.")],
    data: Annotated[
        Path, Option(exists=True, file_okay=False, help="The folder of public data sets.")
    ],
    out: Annotated[
        Path, Option(file_okay=False, help="A new folder for the result, or the checkpoint's own.")
    ],
    bundle: Annotated[
        str | None, Option(help="The bundle it will be served beside, if not the shipped one.")
    ] = None,
    encoder: Encoder = None,
    device: Device = "cpu",
) -> None:
    """Certify a Medical-OpenJev checkpoint, so that it can act. On a CPU, this takes hours."""
    from loky import cpu_count

    from clingate_server.engine.model import Model
    from clingate_server.heads.checkpoint.published import CALIBRATION
    from clingate_server.heads.checkpoint.served import HEADS
    from clingate_server.reading import Encoded, Plan, Reading
    from clingate_text import Fact
    from clingate_tools.datasets.certificates import POPULATIONS, issue

    in_place = out.resolve() == Path(checkpoint).resolve()
    if not in_place and not (out / CALIBRATION).exists() and any(out.glob("*")):
        raise ValueError(f"{out} holds other files. Give --out a new folder.")
    states = {
        (name, state.turns, *state.facts)
        for name in HEADS
        for population in POPULATIONS[name]
        for split in ("select", "certify")
        for case in population.load(data, split)
        for state in case.states
    }
    readings: dict[tuple[object, ...], Reading] = {}

    class Remembering(Model):
        """Reads a state once, though each side of a yes/no question is certified on it."""

        seconds = 0.0

        def read(self, plan: Plan, encoded: Mapping[Fact, Encoded]) -> Reading:
            key = (plan.queries[0].question.name, plan.given.turns, *plan.given.facts)
            if key not in readings:
                began = time.monotonic()
                readings[key] = super().read(plan, encoded)
                self.seconds += time.monotonic() - began
                _report(len(readings), len(states), self.seconds)
            return readings[key]

    sources = [checkpoint, bundle] if bundle else [checkpoint]
    model = Remembering.load(
        sources, encoder=encoder, threads=cpu_count(), device=device, calibrated=False
    )
    if not model.checkpoint:
        raise ValueError(f"{checkpoint} is a bundle, and has its certificates. Give a checkpoint.")
    out.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    issued = {name: tuple(issue(model, model.questions[name], data, "certify")) for name in HEADS}
    model.checkpoint.save(issued, out)
    for name, certificates in issued.items():
        for each in certificates:
            found = [f"{t.coverage:.0%} at max_error {e}" for e, t in each.thresholds.items()]
            result = f"acts on {', '.join(found)}" if found else "cannot certify"
            what = ", ".join(filter(None, (name, each.population, each.option)))
            print(f"{what} ({each.cases} cases): {result}")
    print(f"Took {_minutes(time.monotonic() - start)}. Serve it with --model {out}")


def _report(done: int, total: int, seconds: float) -> None:
    if done == 20 or done % max(total // 20, 20) == 0:
        left = _minutes(seconds / done * (total - done))
        print(f"Read {done:,} of {total:,} states; about {left} left.", file=sys.stderr)


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:.1f} min"
