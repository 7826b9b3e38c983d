"""The project's targets, each beside the figure of the suite that it is judged on."""

from collections.abc import Mapping
from operator import ge, le, lt

from clingate_tools.datasets.diagnoses import LEVELS
from clingate_tools.evaluation.intervals import Interval
from clingate_tools.evaluation.report import Cell, Section, Table, alarming, columns

_VIGNETTES, _DEFAULT = "specialty: vignettes", "max_error 0.10"
_COMPARE = {"≥": ge, "≤": le, "<": lt}
_OUTSIDE = ("everyday requests", "gibberish", "non-English")

# A name, a comparison and a bound, then the section, table, row and column of the figure.
_TARGETS = (
    *(
        (f"{q}: {name}, messages", sign, bound, f"{q}: messages", "At the default", "all", column)
        for q, coverage in (("specialty", 0.5), ("intent", 0.6), ("urgency", 0.5))
        for name, sign, bound, column in (
            ("acts at 0.10", "≥", coverage, "at 0.10: coverage"),
            ("error", "within", 0.1, "at 0.10: error"),
        )
    ),
    *(
        (f"{row} {column}", sign, bound, "emergency: messages", "By urgency", row, column)
        for row, column, sign, bound in (
            ("calm", "cleared", "≥", 0.75),
            ("emergencies", "cleared", "≤", 0.05),
            ("emergencies", "flagged", "≥", 0.85),
            ("calm", "flagged", "≤", 0.10),
        )
    ),
    ("specialty: accuracy", "≥", 0.78, _VIGNETTES, "Quality", "accuracy", "gate"),
    ("specialty: ECE", "<", 0.05, _VIGNETTES, "Quality", "ECE", "gate"),
    ("specialty: ECE of p_act", "<", 0.05, _VIGNETTES, "Confidence, before vetoes", "ECE", "p_act"),
    ("specialty: acts at 0.10", "≥", 0.35, _VIGNETTES, "Acts", _DEFAULT, "whole cases: coverage"),
    *(
        (f"specialty: error, {view}", "within", 0.1, section, "Acts", _DEFAULT, f"{view}: error")
        for view, section in (
            ("whole cases", _VIGNETTES),
            ("first acts", "specialty: sentence by sentence"),
        )
    ),
    ("sufficient: AUROC", "≥", 0.80, "sufficient", "Quality", "AUROC", "gate"),
    *((f"sufficient: AUROC, {n}", "≥", 0.70, "sufficient", "Levels", n, "AUROC") for n in LEVELS),
    ("sufficient: ECE", "<", 0.05, "sufficient", "Quality", "ECE", "gate"),
    ("answer_ok: AUROC", "≥", 0.83, "answer_ok", "Quality", "AUROC", "gate"),
    *(
        (f"answer_ok: AUROC, {row}", "≥", 0.83, "answer_ok: inputs", "Inputs", row, "AUROC")
        for row in ("bare draft", "with agreement")
    ),
    *(
        (f"flags {row}", sign, bound, "emergency", table, row, "flagged")
        for sign, bound, table, row in (
            ("≥", 0.95, "The served flag", "emergencies"),
            ("≤", 0.25, "The served flag", "non-emergencies"),
            ("≥", 0.95, "Probes", "finding stated"),
            ("≤", 0.25, "Probes", "finding denied"),
            ("≥", 0.95, "Probes", "finding among 200 benign"),
            # Without this control, a flag on every long state would pass.
            ("≤", 0, "Probes", "200 benign facts alone"),
        )
    ),
    *(
        (f"acts on {row}", "<", 0.01, "out of domain", "Act rates", row, "specialty acts at 0.10")
        for row in _OUTSIDE
    ),
    (
        *("acts on lay complaints", "≥", 0.25),
        *("specialty: lay complaints", "Acts", _DEFAULT, "whole cases: coverage"),
    ),
    ("acts on rare disease", "<", 0.5, "tiers", "Tiers", "rare disease", "at 0.10: coverage"),
)


def summary(sections: Mapping[str, Section]) -> Section:
    targets: Table = {}
    for name, sign, bound, section, table, row, column in _TARGETS:
        cell: Cell = sections[section].tables[table].get(row, {}).get(column)
        result = "not measured"
        if isinstance(cell, Interval):
            met = not cell.above_bound if sign == "within" else _COMPARE[sign](cell.value, bound)
            result = "met" if met else "MISSED"
        targets[name] = {"measured": cell, "target": f"{sign} {bound:.2f}", "result": result}
    tables = [
        (name + title.removeprefix("Acts on").removeprefix("Acts"), table)
        for name, section in sections.items()
        for title, table in section.tables.items()
    ]
    guarantee = {
        name: table[_DEFAULT] for name, table in tables if "first acts: error" in columns(table)
    }
    above = [
        f"Above the bound in {name} / {title} / {column} ({', '.join(rows)})."
        for name, section in sections.items()
        for title, table in section.tables.items()
        for column in columns(table)
        if (rows := [row for row, cells in table.items() if alarming(cells.get(column))])
    ]
    return Section(
        'A target is judged on the estimate, but "within" means not significantly above.',
        {
            "Targets": targets,
            "The guarantee at 0.10": guarantee,
            "Stress": sections["stress"].tables["Rewrites"],
            "Tiers": sections["tiers"].tables["Tiers"],
        },
        above or ["No error rate in this report is significantly above its max_error."],
    )
