"""One caller at a time: the sidecar against the baselines, against itself, and from inside."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from clingate import Ask, Decision, Gate
from clingate_text import split
from clingate_tools.bench.baselines import Published, Stock
from clingate_tools.bench.measure import interleave, median, milliseconds, ratio
from clingate_tools.bench.report import Figure

# Baseline A takes most of a second, so it is timed on one case in this many.
_A_EVERY = 10
_DRAFTS = (
    *("Asthma", "Gout", "Psoriasis", "Migraine", "Iron deficiency anemia", "Graves disease"),
    *("Crohn disease", "Aortic stenosis", "Nephrotic syndrome", "Major depressive disorder"),
)


def against_baselines(
    uncached: Gate,
    cached: Gate,
    empty_rpc: Callable[[], object],
    a: Published | None,
    b: Stock,
    cases: Sequence[str],
) -> Iterator[Figure]:
    unseen: list[Decision] = []
    turns: list[Decision] = []

    def next_turn(case: str) -> float:
        facts = [str(fact) for fact in split(case)]
        cached.decide(facts[:-1])
        taken = milliseconds(lambda: turns.append(cached.decide(facts)))
        # If another case had the same last fact, it was cached, and this was not a new turn.
        return taken if turns[-1].timings.encode_ms else math.nan

    for_a = set(cases[_A_EVERY // 2 :: _A_EVERY])
    ms = interleave(
        {
            "unseen": partial(milliseconds, lambda case: unseen.append(uncached.decide(case))),
            "turn": next_turn,
            "empty": lambda case: milliseconds(empty_rpc),
            "b": partial(milliseconds, b),
            "a": lambda case: milliseconds(a, case) if a and case in for_a else math.nan,
        },
        cases,
    )
    row = partial(Figure, "A case never seen")
    yield row("clingate", "ms", median(ms["unseen"]))
    yield row("B: int8 MiniLM, in process", "ms", median(ms["b"]))
    yield row("faster than B", "x", ratio(ms["b"], ms["unseen"]), at_least=2)
    if a:
        yield row("A: ModernBERT, a pass per question", "ms", median(ms["a"]))
        yield row("faster than A", "x", ratio(ms["a"], ms["unseen"]), at_least=90)
    row = partial(Figure, "The next turn")
    yield row("clingate", "ms", median(ms["turn"]))
    yield row("faster than B", "x", ratio(ms["b"], ms["turn"]), at_least=5)
    yield from _breakdown("Inside an unseen case", ms["unseen"], unseen, ms["empty"])
    yield from _breakdown("Inside a next turn", ms["turn"], turns, ms["empty"])


def on_messages(uncached: Gate, b: Stock, messages: Sequence[str]) -> Iterator[Figure]:
    ask = partial(uncached.decide, ask=["intent", "urgency", "specialty"])
    ms = interleave({"ours": partial(milliseconds, ask), "b": partial(milliseconds, b)}, messages)
    row = partial(Figure, "A patient's message")
    yield row("clingate: intent, urgency and specialty", "ms", median(ms["ours"]))
    yield row("B: int8 MiniLM, in process", "ms", median(ms["b"]))
    yield row("faster than B", "x", ratio(ms["b"], ms["ours"]))


def _breakdown(
    section: str, total: list[float], decisions: list[Decision], empty: list[float]
) -> Iterator[Figure]:
    server = np.array([decision.timings.total_ms for decision in decisions])
    encoder = np.array([decision.timings.encode_ms for decision in decisions])
    for name, part in (
        ("encoder", encoder),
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
