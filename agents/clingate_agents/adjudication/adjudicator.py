"""Takes a record through extraction, the tree and the checks."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from clingate import Gate, InvalidRequestError
from clingate_agents.adjudication import cleart, few_shot
from clingate_agents.adjudication.audit import audit
from clingate_agents.adjudication.baseline import summarize_and_adjudicate
from clingate_agents.adjudication.calls import Calls
from clingate_agents.adjudication.case import Case
from clingate_agents.adjudication.evidence import gate_state
from clingate_agents.adjudication.extraction import DateOrder, extract
from clingate_agents.adjudication.gating import ask_gate, write_examples
from clingate_agents.adjudication.nodes import Walk, settled
from clingate_agents.adjudication.result import Adjudication
from clingate_agents.adjudication.rules import propose
from clingate_agents.adjudication.tree import Tree
from clingate_agents.adjudication.vocabulary import Vocabulary
from clingate_agents.batch import run_batch
from clingate_agents.llm import LLM, LLMError
from clingate_agents.records import Document, Record
from clingate_agents.tracing import span


class Adjudicator:
    """Holds no patient's state, so one adjudicator serves any number of threads."""

    def __init__(
        self,
        gate: Gate | None = None,
        llm: LLM | None = None,
        *,
        judge: LLM | None = None,
        tree: Tree | None = None,
        terms: Iterable[Path] = (),
        method: Literal["tree", "baseline"] = "tree",
        llm_extraction: bool = True,
        date_order: DateOrder | None = None,
        max_error: float | None = None,
        concurrency: int = 9,
        timeout: float = 60,
    ) -> None:
        """Contacts nothing until it is used.

        Args:
            gate: Answers the nodes that a trial has certified. Without one, all escalate.
            llm: Without one, the rules answer what escalates, and the result is for review.
            judge: Scores each rationale with CLEART. It may be `llm`, or another.
            tree: A trial's own, from `Tree.load`.
            terms: Tables of more synonyms, with the columns `event` and `term`.
            method: "baseline" summarizes and then adjudicates, and needs `llm`.
            llm_extraction: If false, the LLM answers the nodes but extraction stays local.
            date_order: How to read 03/04/2024. By default it stays ambiguous.
            max_error: Overrides the gate's.
            concurrency: How many of one patient's LLM calls run at once.
            timeout: Seconds to wait for the gate.
        """
        if method not in ("tree", "baseline") or (method == "baseline" and not llm):
            raise InvalidRequestError('The method is "tree" or, with an LLM, "baseline".')
        if date_order not in (None, "month-first", "day-first") or concurrency < 1:
            raise InvalidRequestError(
                'date_order is "month-first" or "day-first", and concurrency is 1 or more.'
            )
        self.gate, self.llm, self.judge = gate, llm, judge
        self.tree = tree or Tree.load()
        self.vocabulary = Vocabulary(self.tree.events, terms)
        self.method, self.llm_extraction, self.date_order = method, llm_extraction, date_order
        self.max_error, self.concurrency, self.timeout = max_error, concurrency, timeout

    def adjudicate(
        self, record: Record | str, *, stop: threading.Event | None = None
    ) -> Adjudication:
        """One patient. A failed LLM call does not raise: it gives `cause=None` and an `error`."""
        if isinstance(record, str):
            record = Record("text", (Document("text", record),))
        with span("clingate.adjudicate", {"clingate.adjudicate.method": self.method}) as current:
            case = self.read(record)
            ask = self.llm and case.extraction.sentences
            calls = Calls(self.llm, self.concurrency, stop) if self.llm and ask else None
            result = self._decide(case, calls)
            replies = [*calls.replies] if calls else []
            if result.cause:
                result = replace(result, checks=audit(result.rationale, result.case))
            if result.cause and self.judge:
                judging = Calls(self.judge, 1, stop)
                try:
                    score = cleart.judge(result.case, result.cause, result.rationale, judging)
                    result = replace(result, cleart=score)
                except LLMError as error:
                    result = replace(result, error=f"The judge gave no score. {error}")
                replies += judging.replies
            current.set_attributes(
                {
                    "clingate.adjudicate.events": len(result.events),
                    "clingate.adjudicate.gated": sum(
                        f.decided_by == "gate" for f in result.findings
                    ),
                    "clingate.adjudicate.llm_calls": sum(not reply.resumed for reply in replies),
                    "clingate.adjudicate.failed": bool(result.error),
                }
            )
        return replace(result, replies=replies)

    def adjudicate_all(
        self,
        records: Sequence[Record],
        *,
        workers: int = 4,
        on_done: Callable[[Adjudication], object] | None = None,
    ) -> list[Adjudication]:
        """In the records' order, `workers` at a time."""
        stop = threading.Event()
        work = partial(self.adjudicate, stop=stop)
        return run_batch(work, records, workers=workers, on_done=on_done, stop=stop)

    def read(self, record: Record, calls: Calls | None = None) -> Case:
        """Stage one alone: the events, and their intervals to the death."""
        vocabulary = self.vocabulary
        revise = partial(few_shot.revise, record, vocabulary, calls) if calls else None
        with span("clingate.adjudicate.extract"):
            found = extract(record, vocabulary, date_order=self.date_order, revise=revise)
        return Case(found, self.tree, vocabulary)

    def export(
        self, records: Sequence[Record], labels: Mapping[str, str], folder: Path
    ) -> Mapping[str, Path]:
        """Writes a file for each node, for `clingate fit`. `labels` gives each id's true cause."""
        if missing := sum(record.id not in labels for record in records):
            raise InvalidRequestError(
                f"{missing:,} of {len(records):,} records have no cause in the labels. Add them, "
                "or leave those records out. A text file's id is its name, less the ending."
            )
        cases = ((self.read(record), labels[record.id]) for record in records)
        rows = (
            (gate_state(case), cause, [n for n, (a, _) in settled(case).items() if a == "no"])
            for case, cause in cases
        )
        return write_examples(rows, self.tree, Path(folder))

    def _decide(self, case: Case, calls: Calls | None) -> Adjudication:
        # From the local extraction, so that it does not share an LLM's misreading.
        opinion, model = propose(case).cause, self.llm.model if self.llm else None
        result = Adjudication(case=case, method=self.method, llm=model, rules_propose=opinion)
        try:
            if calls and self.method == "baseline":
                verdict = summarize_and_adjudicate(case, calls)
                cause, rationale = verdict.cause, verdict.rationale
                return replace(result, cause=cause, rationale=rationale, decided_by="llm")
            # The gate reads the local extraction, as it did when it was certified.
            state = gate_state(case) if self.gate else ""
            answers = ask_gate(self.gate, state, self.tree, self.max_error, self.timeout)
            if calls and self.llm_extraction:
                result = replace(result, case=self.read(case.extraction.record, calls))
            walk = Walk(result.case, answers, calls)
            result = replace(result, findings=walk.findings())
            cause, rationale, decider = walk.consolidate(result.findings)
        except LLMError as error:
            return replace(result, error=str(error))
        return replace(result, cause=cause, rationale=rationale, decided_by=decider)
