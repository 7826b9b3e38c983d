"""python -m clingate_lab.results [PAGE ...] --data DIR"""

import time
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from clingate_lab.results import (
    ad_hoc,
    adapters,
    adjudication,
    audits,
    commands,
    consultations,
    criteria,
    dialogue,
    emergencies,
    messages,
    notes_and_chats,
    proxy,
    speed,
    splitting,
)
from clingate_lab.results.fitting import added_option, comparison, paths, probes, validity
from clingate_lab.results.run import Parts, Run

_HERE = Path(__file__).parent
_DOCS = _HERE.parents[2] / "docs/results"
_Measures = dict[str, list[Callable[[Run], Parts]]]
# Speed is first, while this process holds no model.
_USUAL: _Measures = {
    "speed": [speed.measure],
    "interfaces": [adapters.measure, commands.measure],
    "messages": [messages.measure],
    "emergencies": [emergencies.measure],
    "notes-and-chats": [notes_and_chats.measure],
    "consultations": [consultations.measure, dialogue.measure],
    "ad-hoc": [ad_hoc.measure],
    "criteria": [splitting.measure, criteria.measure],
    "fit": [comparison.measure, probes.measure, added_option.measure],
    "audits": [audits.measure],
    "adjudication": [adjudication.measure],
}
PAGES = _USUAL | {
    "fit-validity": [validity.measure],
    "cheap-paths": [paths.measure],
    "proxy": [proxy.measure],
}
_FOOTER = """
---

Written by `python -m clingate_lab.results {name} --data DIR`, for bundle `{bundle}`.
[The lab's README](../../lab/README.md#the-public-sets) says what `DIR` holds.
Brackets are 95% intervals.
"""


def write(name: str, run: Run, out: Path) -> None:
    parts = {key: text for measure in PAGES[name] for key, text in measure(run).items()}
    page = Template((_HERE / f"pages/{name}.md").read_text("utf-8")).substitute(parts)
    if run.sample:
        page = f"**A trial run, on at most {run.sample} cases of each set.**\n\n{page}"
    footer = _FOOTER.format(name=name, bundle=run.model.hash[:12])
    (out / f"{name}.md").write_text(page + footer, "utf-8")


def main(
    data: Annotated[Path, typer.Option(envvar="CLINGATE_DATA", exists=True, file_okay=False)],
    pages: Annotated[
        list[str] | None,
        typer.Argument(help=f"Of: {', '.join(PAGES)}. By default, all but the last three."),
    ] = None,
    out: Annotated[Path, typer.Option(file_okay=False)] = _DOCS,
    sample: Annotated[
        int | None, typer.Option(min=100, help="A trial run on this many cases of each set.")
    ] = None,
) -> None:
    """Measure the shipped bundles, and write the pages of docs/results."""
    if unknown := set(pages or ()) - set(PAGES):
        raise typer.BadParameter(f"{min(unknown)} is not one of: {', '.join(PAGES)}.")
    if sample and out.resolve() == _DOCS.resolve():
        raise typer.BadParameter("a trial run must not replace the docs. Give --out.")
    out.mkdir(parents=True, exist_ok=True)
    run = Run(data, sample)
    for name in pages or _USUAL:
        start = time.monotonic()
        write(name, run, out)
        print(f"Wrote {out / name}.md in {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    typer.run(main)
