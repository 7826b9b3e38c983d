"""Writes the model card that travels in a bundle."""

from clingate_server.model.bundle import Manifest
from clingate_server.model.question import MAX_ERROR_GRID
from clingate_server.training.labels import DATA


def render(manifest: Manifest, settings: str) -> str:
    rows = [["Question", "Population", "Answer", "Cases", *(f"{e:.2f}" for e in MAX_ERROR_GRID)]]
    rows.append(["---"] * len(rows[0]))
    origins = {}
    for question in manifest.questions:
        for c in question.certificates:
            found = (c.thresholds.get(max_error) for max_error in MAX_ERROR_GRID)
            shares = (f"{threshold.coverage:.0%}" if threshold else "none" for threshold in found)
            rows.append(
                [f"`{question.name}`", c.population, c.option or "any", f"{c.cases}", *shares]
            )
            origins[f"- `{question.name}`, {c.population}: {c.data}. Labels: {c.labelled_by}."] = 0
    return (
        (DATA / "card.md")
        .read_text("utf-8")
        .format(
            name=manifest.name,
            encoder=f"{manifest.encoder.repository} at {manifest.encoder.revision}",
            settings=settings,
            table="\n".join(f"| {' | '.join(row)} |" for row in rows),
            origins="\n".join(origins),
        )
    )
