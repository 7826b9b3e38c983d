"""Arms that are run now, through the prescreener itself."""

import threading
from collections.abc import Callable
from datetime import date

import numpy as np

from clingate import Gate
from clingate_agents import LLM, Document, Prescreener, Record, Trial
from clingate_agents.batch import run_batch
from clingate_agents.prescreen import LABELS, Assessment, Criterion
from clingate_tools.comparison.arm import Arm, index_of
from clingate_tools.comparison.cases import Case, jobs_of


def run(
    cases: list[Case],
    gate: Gate | None,
    llm: LLM | None,
    *,
    single: bool,
    as_of: date | None,
    max_error: float,
    workers: int,
    on_done: Callable[[object], object],
) -> Arm:
    """The gate alone gives its answer to everything, whether or not it would act on it."""
    stop = threading.Event()

    def assess(job: list[int]) -> Assessment:
        first = cases[job[0]]
        screener = Prescreener(gate, llm, as_of=first.as_of or as_of, max_error=max_error)
        if single:
            screener.criteria_per_call = 1
        criteria = tuple(
            Criterion(f"C{number}", cases[index].kind, cases[index].criterion)
            for number, index in enumerate(job, 1)
        )
        record = Record(first.patient, (Document("note", first.note),))
        return screener.assess(record, Trial(criteria=criteria), stop=stop)

    jobs, arm = jobs_of(cases), Arm.blank(cases)
    done = run_batch(assess, jobs, workers=workers, on_done=on_done, stop=stop)
    acts = np.zeros(len(cases), bool)
    errors: dict[str, None] = {}
    for number, (job, result) in enumerate(zip(jobs, done, strict=True)):
        for index, finding in zip(job, result.findings, strict=True):
            arm.choice[index] = index_of(finding.label)
            arm.sent[index] = finding.decided_by in ("llm", "failed")
            acts[index] = finding.decided_by == "gate"
            if finding.probabilities and not llm:
                arm.probabilities[index] = [finding.probabilities.get(each, 0) for each in LABELS]
            if not finding.label:
                errors[finding.error or f"The gate gave no answer: {finding.reason}."] = None
        times = [call.seconds for call in result.calls]
        arm.calls[number], arm.seconds[number] = len(times), result.gate_seconds + sum(times)
        arm.tokens[number] = sum(
            (np.array([call.input_tokens, call.output_tokens]) for call in result.calls), 0
        )
        arm.requests += times if llm else [result.gate_seconds]
    arm.acts, arm.notes = None if llm else acts, list(errors)
    return arm
