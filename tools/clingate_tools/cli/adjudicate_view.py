"""Adjudications, as the terminal shows them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from clingate_tools.cli.terminal import printable

if TYPE_CHECKING:
    from clingate_agents.adjudication import Adjudication

_SHOWN = 40
_STYLES = {"yes": "bold green", "unknown": "yellow", None: "red"}


def show(results: Sequence["Adjudication"], console: Console, written: Sequence[Path]) -> None:
    if len(results) == 1:
        _show_one(results[0], console)
    else:
        table = _table("Patient", "Proposed cause", "Decided by", "")
        for each in results[:_SHOWN]:
            note = "failed" if each.error else "needs review" if each.needs_review else ""
            note = _reviewed(each) or note
            table.add_row(printable(each.id), each.cause or "", each.decided_by or "", note)
        console.print(table)
        causes = Counter(each.cause or "failed" for each in results).most_common()
        cut = f" The first {_SHOWN} are above." if len(results) > _SHOWN else ""
        console.print(f"\nPatients: {', '.join(f'{n:,} {cause}' for cause, n in causes)}.{cut}")
    names = ", ".join(map(str, written))
    console.print(f"Wrote {names}." if names else "--html FILE writes the report.")
    console.print("Research software. A proposal for a committee, not its decision.", style="dim")


def _show_one(result: "Adjudication", console: Console) -> None:
    from clingate_agents.adjudication.evidence import cited

    title = result.case.tree.title(result.cause) if result.cause else "Failed"
    note = _reviewed(result) or ("needs review" if result.needs_review else "")
    review = (note and f"  {note}", "yellow")
    console.print(Text.assemble(f"{printable(result.id)}: ", (printable(title), "bold"), review))
    console.print(printable(result.rationale or result.error or ""), end="\n\n")
    if events := [event for event in result.events if event.id in cited(result.rationale)]:
        table = _table("", "Date", "Evidence")
        for event in events:
            table.add_row(event.id, " or ".join(event.dates()), printable(event.sentence.text))
        console.print(table, "")
    if result.findings:
        table = _table("Node", "Answer", "Decided by", "Gate")
        for each in result.findings:
            answer = Text(each.answer or "failed", _STYLES.get(each.answer, ""))
            table.add_row(each.node, answer, each.decided_by, each.gate.reason or "not asked")
        console.print(table, "")
    console.print(result.gating())
    if result.cleart:
        console.print(f"CLEART: {result.cleart.score:.2f}, by {printable(result.cleart.judge)}.")
    for warning in result.warnings():
        console.print(printable(warning), style="yellow")


def _reviewed(result: "Adjudication") -> str:
    if not result.review:
        return ""
    if not (cause := result.review.label):
        return "reviewers disagree"
    return "confirmed" if cause == result.cause else f"corrected to {cause}"


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        table.add_column(header, overflow="fold")
    return table
