"""Writes the model card that travels in a bundle."""

from clingate_lab.examples import DATA
from clingate_server.bundles.manifests import Bundle
from clingate_server.question import MAX_ERROR_GRID


def render(bundle: Bundle, settings: str) -> str:
    manifest = bundle.manifest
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
            encoder=bundle.encoder.manifest.origin,
            settings=settings,
            table="\n".join(f"| {' | '.join(row)} |" for row in rows),
            origins="\n".join(origins),
        )
    )
