"""What there is to learn from and to certify on, whichever kind of file it came from."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clingate_server.evaluation import labelled
from clingate_server.evaluation.cases import Case, State
from clingate_server.evaluation.own_file import runs_of
from clingate_server.question import MAX_OPTIONS, NO_YES, Definition, Question

# Every prefix up to 20 facts, and then one for each 5% of growth, so that cost stays linear.
_PREFIXES = sorted({round(1.05**step) for step in range(205)})
# More cases than this would hardly narrow a bound. Long ones are fewer, to bound the work.
_MIN_CERTIFIED, _MAX_CERTIFIED, _MAX_WORK = 1000, 10_000, 2_000_000
# Work is counted in facts read. Each state costs as much as this many more.
_STATE_WORK = 30
_MAX_LABEL = 200
_WORD = re.compile(r"\w+")


class Run(NamedTuple):
    """The states of one case, as they were asked about in turn."""

    case: str
    states: Sequence[State]
    # False for records that were kept because the gate escalated. They may only train.
    unbiased: bool = True


@dataclass(frozen=True, kw_only=True)
class Examples:
    # Without certificates.
    question: Question
    runs: Sequence[Run] = field(repr=False)
    # A fast path's or a draft's labels say whether it was right, and belong to one state.
    about_cheap_path: bool = False
    # Whether labels are an LLM's replies, so that a certificate bounds disagreement with it.
    from_llm: bool = False
    data: str
    labelled_by: str
    notes: Sequence[str] = ()

    @property
    def in_turns(self) -> bool:
        """Whether the data shows by itself how cases grow."""
        sizes = [len(run.states) for run in self.runs if run.unbiased]
        return 2 * sum(size > 1 for size in sizes) > len(sizes)

    @property
    def carries(self) -> bool:
        """Whether a label is also right for a case's prefixes, which then stand in for turns."""
        # Whether evidence suffices, shows an emergency or bears out a subject changes as it grows.
        changes = self.question.name in ("sufficient", "emergency") or self.question.takes_subject
        return not (changes or self.about_cheap_path or self.in_turns)


def question_of(name: str, labels: Sequence[str], takes_subject: bool) -> Question:
    """The question whose answers are these distinct labels."""
    if not 2 <= len(labels) <= MAX_OPTIONS:
        raise ValueError(
            f"There must be from 2 to {MAX_OPTIONS} different labels, and there are "
            f"{len(labels):,}. Check --label-column, or the wrapper's label=."
        )
    keys = {labelled.key(label) for label in labels}
    # Labels that are only 0 and 1 are answered as they were written.
    yes_no = keys != {"0", "1"} and {labelled.YES_NO.get(key, key) for key in keys} == {*NO_YES}
    return Question(
        name=name,
        type="noul" if yes_no else "choice",
        description="Fitted by `clingate fit`.",
        options=NO_YES if yes_no else tuple(sorted(labels)),
        takes_subject=takes_subject,
    )


def question_for(name: str, definition: Definition) -> Question:
    """The question that answers an ad hoc one from now on."""
    if len(definition.options) < 2:
        raise ValueError("The question has one option, so there is nothing to learn.")
    return Question(
        name=name,
        type=definition.type,
        description=definition.instructions,
        options=NO_YES if definition.type == "noul" else tuple(definition.options),
        takes_subject=definition.takes_subject,
        fingerprint=definition.fingerprint,
    )


def from_file(
    path: Path,
    name: str,
    served: Question | None = None,
    *,
    text_column: str = "text",
    label_column: str = "label",
    takes_subject: bool = False,
    instructions: str | None = None,
) -> Examples:
    """A labelled file's rows, as answers to a question that is `served`, or to a new one."""
    empty: list[int] = []
    rows = labelled.read(
        path,
        served.options if served else (),
        text_column=text_column,
        label_column=label_column,
        needs_subject=served.takes_subject if served else takes_subject,
        empty=empty,
    )
    if long := next((row.number for row in rows if len(row.label) > _MAX_LABEL), None):
        # Labels go into the bundle, and this one may be a patient's text in the wrong column.
        raise ValueError(f"{path}, row {long}: the label is too long to be one. Check the columns.")
    question = served or question_of(name, list({row.label for row in rows}), takes_subject)
    if instructions:
        options = dict.fromkeys(question.options, "")
        question = question_for(
            name, Definition(question.type, instructions, options, takes_subject)
        )
    spelled = labelled.spelling(question.options)

    def state(row: labelled.Row) -> State:
        subject = row.subject if question.takes_subject else ""
        return State(row.facts, frozenset([spelled[labelled.key(row.label)]]), subject)

    skipped = f"Rows with no text, which were skipped: {len(empty):,}, from row"
    return Examples(
        question=question,
        runs=[Run(run[0].case, list(map(state, run))) for run in runs_of(rows)],
        data=f"{len(rows):,} labelled rows",
        labelled_by="whoever labelled the file",
        notes=[f"{skipped} {empty[0]}."] if empty else [],
    )


def by_case(runs: Sequence[Run]) -> list[list[Run]]:
    """Each case's runs. A copy of a text joins the case that had it first."""
    first: dict[frozenset[str], str] = {}
    cases = defaultdict(list)
    for run in runs:
        facts = (" ".join(_WORD.findall(str(fact).casefold())) for fact in run.states[-1].facts)
        cases[first.setdefault(frozenset(facts), run.case)].append(run)
    return list(cases.values())


def to_certify(
    cases: Sequence[Sequence[Run]], with_prefixes: bool, rng: np.random.Generator, each: int = 1
) -> list[Case]:
    """The unbiased runs that certify, up to `each` of a case, by lot. Ids are cases' indexes."""
    chosen, count, work = [], 0, 0
    for index in rng.permutation(len(cases)).tolist():
        runs = [run for run in cases[index] if run.unbiased]
        count += bool(runs)
        for _ in range(min(each, len(runs))):
            first, *later = runs.pop(rng.integers(len(runs))).states
            sizes = [size for size in _PREFIXES if with_prefixes and size < len(first.facts)]
            prefixes = [first._replace(facts=first.facts[:size]) for size in sizes]
            chosen.append(Case(str(index), [*prefixes, first, *later]))
            work += sum(_STATE_WORK + len(state.facts) for state in chosen[-1].states)
        if count >= (_MIN_CERTIFIED if work > _MAX_WORK else _MAX_CERTIFIED):
            break
    return chosen
