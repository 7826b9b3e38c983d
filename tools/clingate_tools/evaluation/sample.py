"""The rows on which a served question is measured, from any kind of file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from clingate_server.encoder.encoder import Encoder
from clingate_server.question import Question
from clingate_tools.evaluation import labelled, recorded
from clingate_tools.evaluation.labelled import Labelled
from clingate_tools.evaluation.opening import Kind
from clingate_tools.transcripts import Call, Calls, Entry, topics

_BIASED = (
    "Every one of these calls was recorded because the gate escalated it. They show what more "
    "could be skipped, but not the share of all calls, nor whether the bound holds. For those, "
    "record with shadow=True or audit=."
)
_SEEN = (
    "A bundle was fitted on calls from this same period, so its figures are too good. Hold the "
    "latest calls out with `fit --until`, or wait for new ones."
)


@dataclass(frozen=True)
class Sample:
    rows: Sequence[Labelled] = field(repr=False)
    kind: Kind = field(default_factory=Kind)
    notes: Sequence[str] = ()
    # Why the bound cannot be judged on these rows, if it cannot.
    warning: str = ""
    # Apart from the rows: calls that were recorded because the gate escalated.
    escalated: Sequence[Labelled] = field(default=(), repr=False)


def sample_of(
    found: Calls | list[Entry],
    encoder: Encoder,
    *forms: Question,
    text_column: str,
    label_column: str,
    on_outcomes: bool = False,
    chose_prompts: bool = False,
) -> Sample:
    """`forms` are the question as each bundle that will be measured serves it."""
    options = labelled.commonest(option for form in forms for option in form.options)
    subject = any(form.takes_subject for form in forms)
    if not isinstance(found, Calls):
        if on_outcomes:
            raise ValueError("--outcomes is for decision logs.")
        columns = {"text_column": text_column, "label_column": label_column}
        return Sample(labelled.rows_of(found, encoder, options, subject, empty=None, **columns))

    log = topics.about(found, *forms)
    log = log.noting(log.mixture())
    log = recorded.with_outcomes(log) if on_outcomes else log.on_latest_prompt(chosen=chose_prompts)
    log = Calls([call for call in log.calls if call.id not in log.outdated], notes=log.notes)
    spans = [each.period for form in forms for each in form.certificates if each.period]

    def is_new(call: Call) -> bool:
        return not (call.when and any(start <= call.when <= end for start, end in spans))

    warnings = []
    if any(map(is_new, log.calls)):
        log = log.only(is_new, "Calls from the period that a bundle was fitted on, left out")
    else:
        warnings.append(_SEEN)
    kind = Kind(not on_outcomes, log.calls[0].path != "answer")
    if kind.about_cheap_path and any(form.type != "noul" for form in forms):
        raise ValueError(f"A {log.calls[0].path} path's log measures only a yes/no question.")
    rows, log = recorded.rows_of(log, encoder, options, subject)
    if not any(row.label for row in rows):
        raise ValueError(
            f"No recorded reply names an option of {forms[0].name}, which are: "
            f"{', '.join(options)}. Check --question and --label-column."
        )
    fair, escalated = ([row for row in rows if row.fair is each] for each in (True, False))
    if not fair:
        fair, escalated, warnings = escalated, [], [*warnings, _BIASED]
    log = log.noting(
        len(escalated)
        and f"Calls recorded because the gate escalated, and so shown apart: {len(escalated):,}."
    )
    return Sample(fair, kind, log.notes, " ".join(warnings), escalated)
