"""A report as one HTML page that loads nothing else."""

import io
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clingate_text import pages
from clingate_tools.evaluation.report import Plots, Report, alarming, columns, idle, plainly, shown

_MAX_OPTIONS = 20
_MAX_NAME = 22
_COLOURS = ("#0b6aa2", "#d1701c", "#7a5aa6")


def render(report: Report) -> str:
    return pages.render(
        "clingate_tools",
        "evaluation/page.html",
        report=report,
        columns=columns,
        idle=idle,
        shown=shown,
        plainly=plainly,
        alarming=alarming,
        draw=_draw,
    )


def _draw(plots: Plots) -> dict[str, Markup]:
    drawn = {}
    with matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": False, "font.size": 9}):
        for title, plot in (
            ("Reliability", _reliability),
            ("Risk and coverage", _risk_coverage),
            ("Confusion", _confusion),
        ):
            figure, svg = Figure((4.2, 4), layout="constrained"), io.StringIO()
            axes = figure.subplots()
            axes.spines[["top", "right"]].set_visible(False)
            plot(axes, plots)
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(svg, format="svg", metadata=blank)
            # matplotlib escapes the text that it draws.
            drawn[title] = Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
    return drawn


def _reliability(axes: Axes, plots: Plots) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for colour, (name, bins) in zip(_COLOURS, plots.reliability.items(), strict=False):
        probability, observed, rows = np.array(bins).T
        axes.plot(probability, observed, color=colour, label=name)
        axes.scatter(probability, observed, 6 + 300 * rows / rows.sum(), colour)
    axes.set(xlabel="probability (a dot's area is its share of rows)", ylabel="observed share")
    axes.legend(frameon=False)


def _risk_coverage(axes: Axes, plots: Plots) -> None:
    for colour, (name, curve) in zip(_COLOURS, plots.risk_coverage.items(), strict=False):
        axes.plot(*np.array(curve).T, color=colour, label=name)
    if plots.served:
        axes.plot(*np.array(plots.served).T, "kD", markersize=4, label="served, at each max_error")
    axes.set(xlabel="coverage, most confident first", ylabel="error", xlim=(0, 1), ylim=(0, None))
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)


def _confusion(axes: Axes, plots: Plots) -> None:
    counts = np.array(plots.confusion)
    uses = counts.sum(0) + counts.sum(1)
    kept = np.sort(np.argsort(-uses, kind="stable")[: min(_MAX_OPTIONS, max(sum(uses > 0), 2))])
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    counts, shares = counts[np.ix_(kept, kept)], shares[np.ix_(kept, kept)]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    many = len(kept) > 4
    size = 7 if many else 10
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        text = str(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size)
    names = [plots.options[index] for index in kept]
    names = [name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - 1]}…" for name in names]
    slant: dict[str, Any] = (
        {"rotation": 55, "ha": "right", "rotation_mode": "anchor"} if many else {}
    )
    axes.set_xticks(range(len(kept)), names, size=size, **slant)
    axes.set_yticks(range(len(kept)), names, size=size)
    cut = f" (the {_MAX_OPTIONS} commonest options)" if sum(uses > 0) > _MAX_OPTIONS else ""
    axes.set(xlabel=f"choice{cut}", ylabel="label")
