"""`clingate sites`."""

import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from clingate_tools.cli.options import Json, MaxError
from clingate_tools.cli.terminal import printable
from clingate_tools.cli.transcript_options import Since, Until, filter_of

if TYPE_CHECKING:
    from clingate_tools.proxy.sites import Site

_SITES_SHOWN = 20
_OPTIONS_SHOWN = 8
_READ = {
    "all": "Its system prompt varies, and is not in the log. The gate will check it for danger on "
    "each call, so it may save less.",
    "chat": "Its system prompt never changes, so the gate will not read it.",
    "last": "Only its last message changes. The gate will take the rest for instructions and "
    "examples, and not read it.",
}


def sites(
    folder: Annotated[
        Path, Argument(exists=True, file_okay=False, help="The proxy's --record folder.")
    ],
    fit: Annotated[
        str | None, Option(metavar="SITE", help="Fit this site, and print its route.")
    ] = None,
    name: Annotated[str | None, Option(help="The fitted question's name: site_SITE.")] = None,
    out: Annotated[
        Path | None, Option(file_okay=False, help="The bundle's folder. By default, its name.")
    ] = None,
    field: Annotated[
        str | None,
        Option(help="With --fit, the field of a JSON reply to learn. The rest get fixed values."),
    ] = None,
    max_error: MaxError = 0.1,
    retrospective: Annotated[
        bool,
        Option("--retrospective", help="With --fit: no patient is waiting, so no emergency check."),
    ] = False,
    since: Since = None,
    until: Until = None,
    json: Json = False,
) -> None:
    """Show which of the proxy's call sites a gate could take over, or fit one."""
    if not fit and (name or out or field or retrospective or since or until):
        raise BadParameter("Only --max-error and --json work without --fit SITE.")
    period = filter_of(since, until, None)

    from clingate_tools.proxy import site_fit
    from clingate_tools.proxy.grouping import sites_in
    from clingate_tools.proxy.sites import OpenError

    found = sites_in(folder)
    if not fit:
        rows = [_row(folder, site, max_error) for site in found]
        print(
            dumps({"max_error": max_error, "sites": rows}, indent=2)
            if json
            else _report(rows, folder, max_error)
        )
        return
    site = next((site for site in found if site.id == fit), None)
    if site is None:
        raise ValueError(f"{folder} has no site {fit}. `clingate sites {folder}` lists them.")
    name = name or f"site_{site.id}"
    out = out or Path(name)
    try:
        later = list(filter(period.keeps, site_fit.routed(folder, name)))
        answers = site_fit.widened(site.answers(field), later)
        flags = [f"--name={name}", *["--retrospective"] * retrospective]
        flags += [f"--since={since}"] * bool(since) + [f"--until={until}"] * bool(until)
        print(f"Fitting {site.id}...", file=sys.stderr)
        report = site_fit.fit(folder, site, answers, out, *flags, later=later)
        print(report.partition("Serve it with:")[0], end="", file=sys.stderr)
    except OpenError as error:
        raise ValueError(f"{site.id} was not fitted: {printable(str(error))}") from None
    # Only the route goes to stdout, so that it can be appended to the routes file.
    print(f"\n# {printable(site.sentence or site.prompt or site.llm)}")
    print(f"# {_READ[site.read]}")
    print(f"# Needs: clingate proxy --model {printable(str(out))}")
    print(site_fit.route(site, answers, name, max_error))


def _row(folder: Path, site: "Site", max_error: float) -> dict[str, Any]:
    from clingate_tools.proxy.site_fit import TRIAL_CASES, share_saved
    from clingate_tools.proxy.sites import OpenError

    tokens = site.total_tokens
    row: dict[str, Any] = {"site": site.id, "api": site.api, "llm": site.llm, "prompt": site.prompt}
    row |= {"sentence": site.sentence, "read": site.read}
    row |= {"calls": site.calls, "cases": site.cases, "tokens": tokens}
    try:
        answers = site.answers()
        row |= {"field": answers.field, "options": list(answers.values)}
        cases = min(site.cases, TRIAL_CASES)
        print(f"Fitting {site.id} on {cases:,} cases, as a trial...", file=sys.stderr)
        share = share_saved(folder, site, answers, max_error)
    except OpenError as error:
        return row | {"why_not": str(error)}
    saved = {"share": round(share, 4), "calls": round(share * site.calls)}
    return row | {"saved": saved | {"tokens": tokens and round(share * tokens)}}


def _report(rows: list[dict[str, Any]], folder: Path, max_error: float) -> str:
    blocks = ["\n    ".join(map(printable, _lines(row, max_error))) for row in rows[:_SITES_SHOWN]]
    if rest := rows[_SITES_SHOWN:]:
        total = {name: sum(row[name] or 0 for row in rest) for name in ("calls", "tokens")}
        blocks.append(f"{len(rest):,} smaller sites have {_amount(total)}. --json lists them.")
    if best := max(
        (row for row in rows if "saved" in row), key=lambda row: row["saved"]["calls"], default=None
    ):
        blocks.append(
            f"Fit a site and print its route: clingate sites {folder} --fit {best['site']}"
        )
    return "\n\n".join(blocks)


def _lines(row: dict[str, Any], max_error: float) -> list[str]:
    lines = [f"{row['site']}: {row['llm']}, {row['api']}"]
    lines += [f"Prompt: {row['prompt']}"] if row["prompt"] else []
    lines += [f"Its calls say: {row['sentence']}"] if row["sentence"] else []
    lines.append(f"Cost: {_amount(row)}")
    if options := row.get("options"):
        more = ", ..." * (len(options) > _OPTIONS_SHOWN)
        where = f" in the field {row['field']}" if row["field"] else ""
        lines.append(f"{len(options)} answers{where}: {', '.join(options[:_OPTIONS_SHOWN])}{more}")
    if not (saved := row.get("saved")):
        return [*lines, f"No gate: {row['why_not']}"]
    verdict = f"A gate at max_error {max_error:g} would save"
    if saved["calls"]:
        lines.append(f"{verdict} about {saved['share']:.0%}: {_amount(saved)}")
        return lines + [_READ[row["read"]]] * (row["read"] != "chat")
    return [*lines, f"{verdict} nothing on {row['cases']:,} cases. --fit says what it lacks."]


def _amount(row: dict[str, Any]) -> str:
    tokens = "tokens not reported" if row["tokens"] is None else f"{row['tokens']:,} tokens"
    return f"{row['calls']:,} calls, {tokens}"
