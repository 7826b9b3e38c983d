"""Reads the proxy's logs, and settles which call site each call came from."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from clingate_tools.proxy.site_log import NAMES, PATTERN
from clingate_tools.proxy.sites import FEWEST_CASES, Answers, OpenError, Record, Site

_CANDIDATES = 200
_SAMPLE = 200
# A site that gives another's answers less often than this is asking something else.
_BY_CHANCE = 0.02


class _Name(BaseModel):
    id: str
    text: str


def sites_in(folder: Path) -> list[Site]:
    """The busiest first. A site holds exactly the calls that a route to it would take."""
    records = [record for record, _ in records_in(folder)]
    if not records:
        raise ValueError(f"{folder} has no calls in a {PATTERN}. Give the proxy's --record folder.")
    _leave_out_examples(records)
    texts = _names_in(folder / NAMES)
    candidates = _candidates(records, texts)
    closed = []
    for site in candidates:
        with suppress(OpenError):
            closed.append((set(site.records), site.answers()))
    sites, taken = [], set[Record]()
    for site in candidates:
        if taken.isdisjoint(site.records) and not any(_mixes(site, *each) for each in closed):
            sites.append(site)
            taken.update(site.records)
    rest = defaultdict(list)
    for record in records:
        if record not in taken:
            rest[record.site].append(record)
    split = {record.site for record in taken}
    sites += [Site(id, found, texts, apart=id not in split) for id, found in rest.items()]
    return sorted(sites, key=lambda site: -site.calls)


def records_in(folder: Path) -> Iterator[tuple[Record, bytes]]:
    for path in sorted(folder.glob(PATTERN)):
        skipped = 0
        with path.open("rb") as lines:
            for line in lines:
                try:
                    yield Record.of(line), line
                except ValidationError:
                    skipped += bool(line.strip())
        if skipped:
            print(f"{path}: left out {skipped:,} lines that are not calls.", file=sys.stderr)


def _names_in(path: Path) -> dict[str, str]:
    names = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValidationError):  # torn by a crash
            name = _Name.model_validate_json(line)
            names[name.id] = name.text
    return names


def _leave_out_examples(records: Sequence[Record]) -> None:
    """Turns are examples if many different messages follow them, and they never come alone."""
    cases, alone = defaultdict(set), set()
    for record in records:
        if record.examples:
            cases[record.examples[0]].add(record.examples[1])
        else:
            alone.add((record.site, record.case))
    for record in records:
        examples, opens_a_chat = record.examples, (record.site, record.case) in alone
        if examples and len(cases[examples[0]]) >= FEWEST_CASES and not opens_a_chat:
            record.site, record.case = examples
            record.wider = record.narrower = ()


def _candidates(records: Sequence[Record], texts: Mapping[str, str]) -> list[Site]:
    """The largest first. Of ids with the same calls, the narrowest takes the fewest new ones."""
    calls = defaultdict(list)
    for kind in (lambda r: r.narrower, lambda r: [r.site], lambda r: r.wider):
        for record in records:
            for id in kind(record):
                calls[id].append(record)
    common = {
        id: found for id, found in calls.items() if len({r.case for r in found}) >= FEWEST_CASES
    }
    distinct: dict[tuple[Record, ...], str] = {}
    for id, found in common.items():
        # A sentence that several fixed prompts share is a preamble.
        if id not in found[0].wider or 2 * sum(r.site in common for r in found) < len(found):
            distinct.setdefault(tuple(found), id)
    largest = sorted(distinct, key=len, reverse=True)[:_CANDIDATES]
    return [Site(distinct[found], found, texts) for found in largest]


def _mixes(site: Site, others: set[Record], answers: Answers) -> bool:
    """Whether some of its calls give those answers, and the rest give something else."""
    if others.isdisjoint(site.records):
        return False
    rest = [record for record in site.records if record not in others]
    sample = rest[:: 1 + len(rest) // _SAMPLE]
    alike = sum(answers.option_in(record.label) is not None for record in sample)
    return len(rest) >= FEWEST_CASES and alike < _BY_CHANCE * len(sample)
