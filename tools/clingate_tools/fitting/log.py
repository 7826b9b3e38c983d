"""What there is to learn from in recorded calls."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from clingate._recording.labels import bare
from clingate_server.encoder.encoder import Encoder
from clingate_server.question import NO_YES, Question
from clingate_tools.evaluation import labelled, recorded
from clingate_tools.evaluation.labelled import Labelled
from clingate_tools.fitting.examples import (
    MAX_LABEL,
    RARE,
    UNWORDED,
    Examples,
    Wording,
    defined,
    question_for,
    question_of,
    run_of,
)
from clingate_tools.transcripts import Call, Calls, replies
from clingate_tools.transcripts.calls import period


def examples_of(
    log: Calls,
    encoder: Encoder,
    name: str,
    served: Question | None = None,
    wording: Wording = UNWORDED,
    *,
    on_outcomes: bool = False,
) -> Examples:
    """One question's calls, labelled by the LLM or by outcomes, for a `served` or a new one."""
    if on_outcomes:
        log = recorded.with_outcomes(log)
    current = [call for call in log.calls if call.id not in log.outdated] or log.calls
    first = current[0]
    cheap, question = first.path != "answer", served or _question(name, current, wording)
    if served and first.question.name not in ("", served.name):
        raise ValueError(
            f"The calls are about {first.question.name}, so they cannot certify {served.name}. "
            "Give that --name, or pick other calls with --question."
        )
    if cheap and question.type != "noul":
        raise ValueError(f"A {first.path} path's log can certify only a yes/no question.")
    rows, log = recorded.rows_of(log, encoder, question.options, question.takes_subject)

    runs: dict[tuple[str, str, bool], list[Labelled]] = defaultdict(list)
    for row in rows:
        # A draft changes from turn to turn, but another subject is another run.
        runs[row.case, "" if cheap else row.subject, row.fair].append(row)
    fair = list(filter(log.is_fair, log.calls))
    biased = sum(call.sampling == "escalated" for call in log.calls)
    log = log.noting(biased and f"Escalated calls, which may train but never certify: {biased:,}.")
    if log.outcomes:
        log = log.noting("The logs hold outcomes too. --outcomes fits on those instead.")
    kind = "exported calls" if first.is_exported else "recorded calls, shadow or random"
    llm = "the LLM in the export" if first.is_exported else "the wrapped LLM"
    return Examples(
        question=question,
        runs=[run_of(its, question, encoder, replay=not cheap) for its in runs.values()],
        about_cheap_path=cheap,
        llms=() if on_outcomes else sorted({call.llm for call in fair}),
        period=period(log.calls),
        data=f"{len(fair):,} {kind}",
        labelled_by="true outcomes" if on_outcomes else llm,
        notes=log.notes,
    )


def _question(name: str, calls: Sequence[Call], wording: Wording) -> Question:
    call = calls[0]
    definition = call.definition
    if call.is_exported:
        question = defined(name, wording.levels or _usual_replies(calls), wording)
    elif call.question.name or (call.path != "answer" and definition.type != "noul"):
        options = _named_options(calls) if call.path == "answer" else NO_YES
        question = question_of(name, options, definition.takes_subject)
    else:
        question = question_for(name, definition)
    objection = "DRAFT_REJECTED" if call.path == "draft" else None
    return question.model_copy(update={"objection": objection})


def _named_options(calls: Sequence[Call]) -> list[str]:
    listed = [call.label for call in calls if call.label and not call.unlisted]
    new = shared([(call.label or "", call.case) for call in calls if call.unlisted])
    return labelled.commonest(listed + new)


def shared(said: Sequence[tuple[str, str]]) -> list[str]:
    """Of replies and their cases, those fit to be options. A rare one may be about a patient."""
    cases = Counter(key for key, _ in {(labelled.key(text), case) for text, case in said})
    short = (text for text, _ in said if 0 < len(text) <= MAX_LABEL)
    return [text for text in short if cases[labelled.key(text)] >= RARE]


def _usual_replies(calls: Sequence[Call]) -> list[str]:
    replies.check_plain([call.label or "" for call in calls])
    said = [(bare(call.label or ""), call.case) for call in calls]
    usual = shared(said)
    if 2 * len(usual) <= len(said):
        raise ValueError(
            f"Of the {len(said):,} replies, most are given to under {RARE} cases, so they are not "
            "a short list of answers. Choose one call site with --prompt, collect more calls, or "
            "have the messages labelled with --ask-llm."
        )
    return labelled.commonest(usual)
