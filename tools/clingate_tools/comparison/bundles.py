"""Compares a candidate with the live bundle, on the same calls."""

from collections.abc import Sequence

from clingate_server.engine.model import Model
from clingate_server.question import MAX_ERROR_GRID
from clingate_tools.evaluation import opening, own_file
from clingate_tools.evaluation.answers import Answers
from clingate_tools.evaluation.intervals import Array, bootstrap
from clingate_tools.evaluation.labelled import Labelled
from clingate_tools.evaluation.opening import Kind
from clingate_tools.evaluation.report import Opening, Section, Table
from clingate_tools.evaluation.sample import Sample


def compare(
    live: Model, candidate: Model, name: str, sample: Sample, max_error: float
) -> dict[str, Section]:
    """The comparison, and then each one's own section."""

    def asked(rows: Sequence[Labelled]) -> list[own_file.Asked]:
        return [own_file.asked(model, name, rows) for model in (live, candidate)]

    both, kind, fair = asked(sample.rows), sample.kind, not sample.warning
    old, new = (each.scored for each in both)
    apart = asked(sample.escalated) if sample.escalated else []
    tables = {"Live and candidate": _table(old, new, kind, fair)}
    if apart:
        tables[own_file.ESCALATED] = _table(apart[0].scored, apart[1].scored, kind, False)
    names = {f"At max_error {max_error:.2f}, the live bundle": old, "The candidate": new}
    said = [opening.sentence(who, its, max_error, kind, fair=fair) for who, its in names.items()]
    lost = opening.skipping(new, max_error, kind) & ~new.correct
    lost &= old.correct | ~opening.skipping(old, max_error, kind)
    said.append(f"Of the candidate's errors, {lost.sum():,} are new." * bool(lost.any()))
    sections = {
        "comparison": Section(
            f"The question {name}, as each bundle answers the same {len(old):,} calls.",
            {},
            [*sample.notes],
            opening=Opening(" ".join(said).strip(), tables, sample.warning),
        )
    }
    for role, index in (("candidate", 1), ("live", 0)):
        sections[role] = own_file.section_of(both[index], kind, apart[index : index + 1])
    return sections


def _table(old: Answers, new: Answers, kind: Kind, fair: bool) -> Table:
    skips = {
        max_error: [opening.skipping(each, max_error, kind) for each in (old, new)]
        for max_error in MAX_ERROR_GRID
    }

    def gained(rows: Array) -> dict[str, float]:
        return {f"{at:.2f}": b[rows].mean() - a[rows].mean() for at, (a, b) in skips.items()}

    # Both answer the same cases, so the difference is surer than either share.
    gains = bootstrap(gained, old.case)
    table: Table = {}
    for max_error in MAX_ERROR_GRID:
        row = table[f"{max_error:.2f}"] = {}
        for role, answers in (("Live", old), ("Candidate", new)):
            skipped, wrong = opening.figures(answers, max_error, kind, fair=fair)
            row |= {f"{role} skips": skipped, f"{role} errors": wrong}
        row["Change in calls skipped"] = gains[f"{max_error:.2f}"]
        if fair:
            row["Candidate within it?"] = opening.within(wrong, max_error)
    return table
