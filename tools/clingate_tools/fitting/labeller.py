"""Has the user's LLM label cases, and says what that will cost."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from clingate._recording.contents import state_fields
from clingate._rpc.request import evidence_in
from clingate_agents.batch import run_batch
from clingate_agents.llm import LLM, LLMError, Reply
from clingate_agents.llm.reply import FILTERED
from clingate_agents.llm.server import RefusedError
from clingate_server.question import Definition
from clingate_tools.evaluation.labelled import Labelled, Spelling

_PROMPT = Template(Path(__file__).with_name("labeller.txt").read_text("utf-8").strip())
# Rules of thumb for English, until the server's own counts take their place.
_CHARACTERS_PER_TOKEN, _FRAMING_TOKENS, _REPLY_TOKENS = 4, 10, 4
# These go first, so that a wrong setting costs little and the estimate can be corrected.
_PILOT = 20

Prices = tuple[float, float] | None


@dataclass(frozen=True)
class Cost:
    calls: int
    input_tokens: int
    output_tokens: int

    def money(self, prices: Prices) -> float | None:
        return prices and (self.input_tokens * prices[0] + self.output_tokens * prices[1]) / 1e6

    def shown(self, prices: Prices) -> str:
        money = self.money(prices)
        price = "" if money is None else f", for a price of {money:,.{2 if money >= 0.1 else 4}f}"
        tokens = f"{self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        return f"{self.calls:,} calls, {tokens}{price}"


class _Result(NamedTuple):
    label: str
    reply: Reply | None
    problem: str = ""


class Labeller:
    """Copies of a case are asked about once."""

    def __init__(self, llm: LLM, question: Definition, rows: Sequence[Labelled]) -> None:
        options = (
            f"- {name}: {text}".removesuffix(": ") for name, text in question.options.items()
        )
        self._prompt = _PROMPT.substitute(
            question=question.instructions, options="\n".join(options)
        )
        self._llm, self._spelling, self._rows = llm, Spelling([*question.options]), rows
        self._keys = [json.dumps(shown(row), ensure_ascii=False) for row in rows]
        self.cases = list(dict.fromkeys(self._keys))
        self.unasked = [
            case for case in self.cases if not llm.knows(self._prompt, json.loads(case))
        ]

    def estimate(self, cases: Sequence[str] | None = None) -> Cost:
        cases = self.unasked if cases is None else cases
        sizes = ((len(self._prompt) + len(case)) // _CHARACTERS_PER_TOKEN for case in cases)
        calls = len(cases)
        return Cost(calls, sum(sizes) + _FRAMING_TOKENS * calls, _REPLY_TOKENS * calls)

    def label(
        self, workers: int, on_done: Callable[[object], None], on_estimate: Callable[[Cost], None]
    ) -> tuple[list[Labelled], Cost]:
        """The rows, and what this run cost. Where the LLM named no option, the label is empty."""

        def ask(cases: Sequence[str]) -> dict[str, _Result]:
            found = run_batch(self._ask, cases, workers=workers, on_done=on_done)
            return dict(zip(cases, found, strict=True))

        pilot, rest = self.unasked[:_PILOT], self.unasked[_PILOT:]
        known = set(self.cases).difference(self.unasked)
        results = {case: self._ask(case) for case in known} | ask(pilot)
        if not any(result.label for result in results.values()):
            problem = next(iter(results.values())).problem
            raise ValueError(f"The LLM labelled none of the first {len(results)} cases. {problem}")
        paid = _cost([results[case] for case in pilot])
        guessed, whole = self.estimate(pilot), self.estimate()
        if rest and paid.input_tokens:
            tokens_in = whole.input_tokens * paid.input_tokens // guessed.input_tokens
            tokens_out = whole.calls * paid.output_tokens // paid.calls
            on_estimate(Cost(whole.calls, tokens_in, tokens_out))
        results |= ask(rest)
        pairs = zip(self._rows, self._keys, strict=True)
        rows = [replace(row, label=results[key].label) for row, key in pairs]
        return rows, _cost([results[case] for case in self.unasked])

    def _ask(self, case: str) -> _Result:
        try:
            reply = self._llm.ask(self._prompt, json.loads(case))
        except LLMError as error:
            # Any other failure is the server's, not this case's, so the run stops and can resume.
            if not (error.reply or isinstance(error, RefusedError) or str(error) == FILTERED):
                raise
            return _Result("", error.reply, str(error))
        if not reply.complete:
            return _Result("", reply, "Its replies were cut short. Raise --llm-max-tokens.")
        label = self._spelling.of_reply(reply.text)
        return _Result(label, reply, "Its replies name no single option. Check --instructions.")


def shown(row: Labelled) -> dict[str, Any]:
    """What the LLM is given of a row, under the names of a labelled file's columns."""
    more = {"subject": row.subject, "as_of": row.state.as_of and row.state.as_of.isoformat()}
    return state_fields(evidence_in(row.recorded), None) | {k: v for k, v in more.items() if v}


def _cost(results: Sequence[_Result]) -> Cost:
    replies = [result.reply for result in results if result.reply]
    return Cost(
        len(results),
        sum(reply.input_tokens for reply in replies),
        sum(reply.output_tokens for reply in replies),
    )
