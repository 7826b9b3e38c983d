"""What there is to learn from and to certify on, whichever kind of file it came from."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clingate_server.encoder.encoder import Encoder
from clingate_server.question import MAX_OPTIONS, NO_YES, Definition, Question
from clingate_tools.evaluation import labelled, turns
from clingate_tools.evaluation.cases import Case, State
from clingate_tools.evaluation.labelled import Labelled
from clingate_tools.evaluation.own_file import runs_of

# More cases than this would hardly narrow a bound. Long ones are fewer, to bound the work.
_MIN_CERTIFIED, _MAX_CERTIFIED, _MAX_WORK = 1000, 10_000, 2_000_000
# Work is counted in facts read. Each state costs as much as this many more.
_STATE_WORK = 30
MAX_LABEL = 200
# An option with fewer cases than this never acts.
RARE = 3
# A state is taken to be finished once it has as many turns as this share of cases ended with.
_FINISHED = 0.9
_WORD = re.compile(r"\w+")


class Wording(NamedTuple):
    """What the user said of a new question."""

    instructions: str | None = None
    # Lowest first. With them, it is a score.
    levels: Sequence[str] = ()
    takes_subject: bool = False
    # Of the options, by name.
    meanings: Mapping[str, str] = {}


UNWORDED = Wording()


class Run(NamedTuple):
    """The states of one case, as they were asked about in turn."""

    case: str
    states: Sequence[State]
    # False for records that were kept because the gate escalated. They may only train.
    unbiased: bool = True
    # Of a run of one state: that state at its earlier turns, if its label can judge those.
    earlier: Sequence[State] = ()


@dataclass(frozen=True, kw_only=True)
class Examples:
    # Without certificates.
    question: Question
    runs: Sequence[Run] = field(repr=False)
    # A fast path's or a draft's labels say whether it was right, and belong to one state.
    about_cheap_path: bool = False
    # If labels are an LLM's replies, its names: a certificate then bounds disagreement with it.
    llms: Sequence[str] = ()
    # When the first and last of the calls were recorded.
    period: tuple[datetime, datetime] | None = None
    # The user's word that the gate is asked only about finished cases.
    asked_once: bool = False
    # The user's word that every case in service has one of the options for its label.
    all_labels: bool = False
    data: str
    labelled_by: str
    notes: Sequence[str] = ()

    @property
    def in_turns(self) -> bool:
        """Whether the data shows by itself how cases grow."""
        sizes = [len(run.states) for run in self.runs if run.unbiased]
        return 2 * sum(size > 1 for size in sizes) > len(sizes)

    @property
    def replayed(self) -> bool:
        """Whether most cases are tested at earlier turns under the whole case's label."""
        grown = [bool(run.earlier) for run in self.runs if run.unbiased]
        return 2 * sum(grown) > len(grown)

    @property
    def min_turns(self) -> int:
        """With fewer turns, a state may be an unfinished case of a kind that nothing tested."""
        if self.in_turns:
            return 1
        runs = (run for run in self.runs if run.unbiased)
        ends = [1 if run.earlier or len(run.states) > 1 else run.states[0].turns for run in runs]
        return int(np.quantile(ends, 0 if self.asked_once else _FINISHED, method="lower"))

    @property
    def bounds_turns(self) -> bool:
        """Whether states of several turns were tested as they grow, or are only seen finished."""
        runs = [run for run in self.runs if run.unbiased and run.states[-1].turns > 1]
        tested = sum(bool(run.earlier) or len(run.states) > 1 for run in runs)
        return self.asked_once or self.min_turns > 1 or 2 * tested > len(runs)

    def once(self) -> "Examples":
        """For a caller who asks only about finished cases, so that no earlier turn is tested."""
        return replace(self, runs=[run._replace(earlier=()) for run in self.runs], asked_once=True)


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


def defined(name: str, options: Sequence[str], asked: Wording) -> Question:
    """A new question with these options, or with the levels that it was `asked` with."""
    question = question_of(name, asked.levels or options, asked.takes_subject)
    if asked.levels:
        question = question.model_copy(update={"type": "score", "options": tuple(asked.levels)})
    if not asked.instructions:
        return question
    spelled, meanings = labelled.Spelling(question.options), dict.fromkeys(question.options, "")
    meanings |= {spelled.of(option): meaning for option, meaning in asked.meanings.items()}
    definition = Definition(question.type, asked.instructions, meanings, asked.takes_subject)
    return question_for(name, definition)


def from_file(path: Path, encoder: Encoder, name: str) -> Examples:
    """A labelled file's rows, as answers to a new question."""
    return from_rows(labelled.read(path, encoder, empty=[]), encoder, name)


def from_rows(
    rows: Sequence[Labelled],
    encoder: Encoder,
    name: str,
    served: Question | None = None,
    asked: Wording = UNWORDED,
) -> Examples:
    """Labelled rows, as answers to a question that is `served`, or to a new one."""
    if long := next((row.where for row in rows if len(row.label) > MAX_LABEL), None):
        # Labels go into the bundle, and this one may be a patient's text in the wrong column.
        raise ValueError(f"{long}: the label is too long to be one. Check the columns.")
    question = served or defined(name, [*{row.label for row in rows}], asked)
    spelling = labelled.Spelling(question.options)
    rows = [replace(row, label=spelling.of(row.label)) for row in rows]
    return Examples(
        question=question,
        runs=[run_of(its, question, encoder) for its in runs_of(rows)],
        data=f"{sum(row.fair for row in rows):,} labelled rows",
        labelled_by="whoever labelled the file",
    )


def run_of(
    rows: Sequence[Labelled], question: Question, encoder: Encoder, *, replay: bool = True
) -> Run:
    """With `replay`, a run of one row is also tested at its earlier turns."""
    states = [
        row.state._replace(
            right=frozenset([row.label] if row.label else []),
            subject=row.subject * question.takes_subject,
        )
        for row in rows
    ]
    fair = all(row.fair for row in rows)
    replay = replay and fair and len(rows) == 1 and turns.carries(question)
    earlier = turns.before(rows[0].recorded, states[0], encoder) if replay else ()
    return Run(rows[0].case, states, fair, earlier)


def by_case(runs: Sequence[Run]) -> list[list[Run]]:
    """Each case's runs. A copy of a text joins the case that had it first."""
    first: dict[frozenset[str], str] = {}
    cases = defaultdict(list)
    for run in runs:
        facts = (" ".join(_WORD.findall(str(fact).casefold())) for fact in run.states[-1].facts)
        cases[first.setdefault(frozenset(facts), run.case)].append(run)
    return list(cases.values())


def to_certify(
    cases: Sequence[Sequence[Run]], rng: np.random.Generator, each: int = 1
) -> list[Case]:
    """The unbiased runs that certify, up to `each` of a case, by lot. Ids are cases' indexes."""
    chosen, count, work = [], 0, 0
    for index in rng.permutation(len(cases)).tolist():
        runs = [run for run in cases[index] if run.unbiased]
        count += bool(runs)
        for _ in range(min(each, len(runs))):
            run = runs.pop(rng.integers(len(runs)))
            chosen.append(Case(str(index), [*run.earlier, *run.states]))
            work += sum(_STATE_WORK + len(state.facts) for state in chosen[-1].states)
        if count >= (_MIN_CERTIFIED if work > _MAX_WORK else _MAX_CERTIFIED):
            break
    return chosen
