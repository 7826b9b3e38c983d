"""What `fit` tells its user, as JSON and as text. It holds figures, and nothing from the file."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from clingate_server.heads.fitted.vetoes import ONE_TURN
from clingate_server.question import MAX_ERROR_GRID
from clingate_tools.evaluation.turns import carries
from clingate_tools.fitting.certificates import Findings
from clingate_tools.fitting.examples import RARE, Examples
from clingate_tools.fitting.pipeline import Result

_VETOES = {
    "emergency": "flagged as a possible emergency",
    "emergency_unknown": "not cleared by the emergency check",
    "out_of_domain": "outside the domain check",
    "never_acts": "answered with an option that never acts",
}
# A gain in coverage that is worth a word.
_NOTABLE = 0.05


def summary(
    examples: Examples, result: Result, out: Path, beside: Sequence[str] = ()
) -> dict[str, Any]:
    findings, unchecked = result.findings, result.retrospective
    question, notes = findings.question, [*examples.notes]
    levels = [_level(findings, max_error) for max_error in MAX_ERROR_GRID]
    if not result.learned:
        notes.append(
            "The text predicts the labels no better than guessing does, so nothing is certified. "
            f"Check that they line up; if they do, try about {3 * findings.cases:,} more cases."
        )
    if rare := len(set(question.never_acts) - set(examples.question.never_acts)):
        notes.append(f"Options with under {RARE} cases, which never act: {rare}.")
    if examples.about_cheap_path:
        notes.append("Only the share of 'yes' skips the LLM. A certified 'no' still calls it.")
    notes += _on_turns(examples, result)
    if result.bundle.manifest.kind == "recertified":
        notes.append(f"Served, these replace every certificate that {question.name} had.")
    if unchecked:
        for level in levels:
            level["coverage_if_retrospective"] = _level(unchecked, level["max_error"])["coverage"]
        if any(each["coverage_if_retrospective"] > each["coverage"] + _NOTABLE for each in levels):
            notes.append(
                "The emergency check costs coverage. If the question is about a record, and no "
                "patient is waiting on the answer, fit again with --retrospective."
            )
    models = dict.fromkeys([*beside, str(out)])
    return {
        "question": question.name,
        "type": question.type,
        "options": len(question.options),
        "bundle": str(out),
        "bound_on": "disagreement with the LLM" if examples.llms else "error",
        "data": examples.data,
        "cases": findings.cases,
        "accuracy": round(findings.accuracy, 4),
        "certified": any(certificate.thresholds for certificate in question.certificates),
        "levels": levels,
        "vetoed": {name: round(share, 4) for name, share in findings.vetoed.items()},
        "notes": notes,
        "serve": shlex.join(["clingate", "serve", *chain(*(("--model", each) for each in models))]),
    }


def _on_turns(examples: Examples, result: Result) -> Iterator[str]:
    certified = {each.population for each in result.findings.question.certificates}
    recertified = result.bundle.manifest.kind == "recertified"
    untested = examples.min_turns > 1 or not (examples.in_turns or carries(examples.question))
    # A question of format 1 has a population of the same name, whatever its turns.
    if certified == {ONE_TURN} and not recertified:
        yield "It is certified on single messages, so a state of several turns escalates."
    elif examples.asked_once or (recertified and untested):
        yield "The bound is for finished cases. To ask after every turn, fit on turns."
    elif examples.min_turns > 1:
        yield (
            f"A state of under {examples.min_turns} turns escalates: it may be unfinished, and no "
            "label says what is right then. Fit on turns, or if you ask only about finished "
            "cases, add --asked-once."
        )


def _level(findings: Findings, max_error: float) -> dict[str, Any]:
    found = {key: levels[max_error] for key, levels in findings.levels.items()}
    acts = sum(level.whole.acts for level in found.values())
    wrong = sum(level.whole.wrong for level in found.values())
    return {
        "max_error": max_error,
        "coverage": round(acts / findings.runs, 4),
        "observed": round(wrong / acts, 4) if acts else None,
        "certificates": [
            {
                "population": population,
                "option": option,
                "threshold": level.threshold,
                "coverage": round(level.whole.acts / findings.runs, 4),
                "coverage_at_any_turn": round(level.first.acts / findings.runs, 4),
                "more_cases_needed": level.more_cases,
            }
            for (population, option), level in found.items()
        ],
    }


def lines(report: dict[str, Any]) -> Iterator[str]:
    """Plain text, which is also the bundle's card."""
    yield (
        f"{report['question']}: a {report['type']} with {report['options']} options, judged on "
        f"{report['cases']:,} cases from {report['data']}."
    )
    yield f"Its top option matches the label in {report['accuracy']:.0%} of them."
    yield f"max_error bounds {report['bound_on']} among acts, at about 90% confidence."
    yield ""
    unchecked = "coverage_if_retrospective" in report["levels"][0]
    yield f"    max_error  acts on  observed{'  if --retrospective' * unchecked}"
    for level in report["levels"]:
        observed = "-" if level["observed"] is None else f"{level['observed']:.1%}"
        row = f"    {level['max_error']:9.2f}  {level['coverage']:7.0%}  {observed:>8}"
        row += f"  {level['coverage_if_retrospective']:18.0%}" if unchecked else ""
        parts = level["certificates"]
        remarks = (_remark(part, parts, report["cases"]) for part in parts)
        yield f"{row}  {'; '.join(filter(None, remarks))}".rstrip()
    yield ""
    for name, share in report["vetoed"].items():
        yield f"{share:.1%} of cases always escalate: {_VETOES[name]}."
    yield from report["notes"]


def _remark(part: dict[str, Any], parts: list[dict[str, Any]], cases: int) -> str:
    named = (key for key in ("population", "option") if len({each[key] for each in parts}) > 1)
    name = " ".join(repr(part[key]) for key in named)
    if part["threshold"] is not None:
        share, ever = part["coverage"], part["coverage_at_any_turn"]
        early = f" ({ever:.0%} at some turn)" if ever > 2 * share else ""
        return name and f"{name}: {share:.0%}{early}"
    more = part["more_cases_needed"]
    need = (
        f"needs about {more:,} more cases"
        if more
        else f"too rare, or too often wrong: try {3 * cases:,} more cases"
    )
    return f"{name}: {need}" if name else need
