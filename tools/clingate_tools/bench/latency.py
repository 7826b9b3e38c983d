"""One caller at a time: the gate against the baselines, against itself, and from inside."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clingate import Ask, Decision, Gate
from clingate_text import split
from clingate_tools.bench.baselines import Published, Stock
from clingate_tools.bench.cases import Kind
from clingate_tools.bench.measure import interleave, median, milliseconds, ratio
from clingate_tools.bench.report import Figure

# These are slow, so each is timed on one case in this many.
_A_EVERY, _C_EVERY = 10, 3
_NAMES = {
    "here": "in process",
    "there": "through gRPC",
    "b": "B: int8 MiniLM",
    "c": "C: int8 mpnet and a linear head",
    "a": "A: ModernBERT, a pass per question",
}
_DRAFTS = (
    *("Asthma", "Gout", "Psoriasis", "Migraine", "Iron deficiency anemia", "Graves disease"),
    *("Crohn disease", "Aortic stenosis", "Nephrotic syndrome", "Major depressive disorder"),
)


class Gates(NamedTuple):
    """With no cache at all, an unseen case cannot hit even on a stock sentence."""

    uncached: Gate
    cached: Gate


class Contenders(NamedTuple):
    in_process: Gates
    grpc: Gates
    empty_rpc: Callable[[], object]
    a: Published | None
    b: Stock
    c: Stock | None


def against_baselines(contenders: Contenders, kind: Kind) -> Iterator[Figure]:
    here, there, empty_rpc, a, b, c = contenders
    unseen: list[Decision] = []
    turns: list[Decision] = []

    def whole(gates: Gates, kept: list[Decision], case: str) -> float:
        return milliseconds(lambda: kept.append(gates.uncached.decide(case, kind.ask)))

    def next_turn(gates: Gates, kept: list[Decision], case: str) -> float:
        facts = [str(fact) for fact in split(case)]
        gates.cached.decide(facts[:-1], kind.ask)
        taken = milliseconds(lambda: kept.append(gates.cached.decide(facts, kind.ask)))
        # If another case had the same last fact, it was cached, and this was not a new turn.
        return taken if kept[-1].timings.encode_ms and len(facts) > 1 else math.nan

    def sometimes(baseline: Callable[[str], object], every: int) -> Callable[[str], float]:
        serials = itertools.count(1)
        return lambda case: math.nan if next(serials) % every else milliseconds(baseline, case)

    timed: dict[str, Callable[[str], float]] = {
        "here": partial(whole, here, []),
        "there": partial(whole, there, unseen),
        "b": partial(milliseconds, b),
    }
    if kind.binds:
        timed["turn here"] = partial(next_turn, here, [])
        timed["turn there"] = partial(next_turn, there, turns)
        timed["empty"] = lambda case: milliseconds(empty_rpc)
    if c:
        timed["c"] = sometimes(c, _C_EVERY)
    if a:
        timed["a"] = sometimes(a, _A_EVERY)
    ms = interleave(timed, kind.texts)

    def faster(row: "partial[Figure]", ours: str, base: str, target: float) -> Figure:
        name, found = _NAMES[ours.removeprefix("turn ")], ratio(ms[base], ms[ours])
        return row(f"{name}, against {base.upper()}", "x", found, target if kind.binds else None)

    row = partial(Figure, f"{kind.name}, never seen")
    for key, name in _NAMES.items():
        if key in ms:
            yield row(name, "ms", median(ms[key]))
    for ours, base, target in (
        ("here", "b", 2),
        ("there", "b", 1.5),
        ("there", "c", 8),
        ("there", "a", 90),
    ):
        if base in ms:
            yield faster(row, ours, base, target)
    if kind.binds:
        row = partial(Figure, f"{kind.name}, the next turn")
        for key in ("here", "there"):
            yield row(_NAMES[key], "ms", median(ms[f"turn {key}"]))
        yield faster(row, "turn here", "b", 6)
        yield faster(row, "turn there", "b", 3)
        inside = f"Inside {kind.name.lower()}"
        yield from _breakdown(f"{inside}, never seen", ms["there"], unseen, ms["empty"])
        yield from _breakdown(f"{inside}, the next turn", ms["turn there"], turns, ms["empty"])


def _breakdown(
    section: str, total: list[float], decisions: list[Decision], empty: list[float]
) -> Iterator[Figure]:
    server = np.array([decision.timings.total_ms for decision in decisions])
    encoder = np.array([decision.timings.encode_ms for decision in decisions])
    for name, part in (
        ("encoder, and the rules that run beside it", encoder),
        ("splitter, tokenizer, cache, heads, verdict", server - encoder),
        ("an empty RPC", np.array(empty)),
        ("client, messages and tracing", np.array(total) - server - empty),
    ):
        kept = np.where(np.isnan(total), np.nan, part)
        yield Figure(section, name, "ms", median(kept.tolist()))


def scaling(uncached: Gate, cases: Sequence[str]) -> Iterator[Figure]:
    plain = {f"{name}{n}": Ask(name) for n in range(10) for name in ("specialty", "sufficient")}
    drafts = {draft: Ask("answer_ok", draft) for draft in _DRAFTS}
    # Ten cases together are as long as ten typical ones, so the typical one is their mean.
    tens = [cases[start : start + 10] for start in range(0, len(cases) - 9, 2)]

    def timed(state: str, **options: Any) -> float:
        return milliseconds(partial(uncached.decide, state, **options))

    lengths = interleave(
        {
            "one": lambda ten: float(np.mean([timed(case) for case in ten])),
            "ten": lambda ten: timed("\n\n".join(ten)),
        },
        tens,
    )
    ms = interleave(
        {
            "two": timed,
            "twenty": partial(timed, ask=plain),
            "draft": partial(timed, ask={"draft": drafts[_DRAFTS[0]]}),
            "drafts": partial(timed, ask=drafts),
        },
        cases,
    )
    row = partial(Figure, "Ten times as much")
    yield row("state", "x", ratio(lengths["ten"], lengths["one"]), at_most=10)
    yield row("questions (20 against 2)", "x", ratio(ms["twenty"], ms["two"]), at_most=2)
    yield row("drafts to check (10 against 1)", "x", ratio(ms["drafts"], ms["draft"]), at_most=2)


def wrapper(cached: Gate, cases: Sequence[str]) -> Iterator[Figure]:
    def instant_llm(case: str) -> str:
        return ""

    wrapped = cached.wrap(instant_llm, ask="specialty")

    def extra(case: str) -> float:
        bare = partial(cached.decide, case, ask="specialty")
        bare()  # so that the rest are answered from the cache
        before, through = milliseconds(bare), milliseconds(wrapped, case)
        return through - (before + milliseconds(bare)) / 2

    added = median([extra(case) for case in cases])
    yield Figure("The wrapper", "added to a decision", "ms", added)
