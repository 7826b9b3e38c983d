"""Turns recorded calls into labelled rows, by the LLM's replies or by true outcomes."""

from collections.abc import Sequence
from typing import NamedTuple

from clingate import InvalidRequestError
from clingate._rpc.request import build
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.errors import Refusal
from clingate_server.question import NO_YES
from clingate_tools.evaluation.labelled import Labelled, Spelling, key
from clingate_tools.evaluation.turns import state_of
from clingate_tools.transcripts import Calls


class Rows(NamedTuple):
    rows: list[Labelled]
    # The calls that they are, in the same order, with a note of any that were left out.
    log: Calls


def with_outcomes(log: Calls) -> Calls:
    """The calls that have a true outcome, with that for their label."""
    known = [call for call in log.calls if call.id in log.outcomes]
    if not known:
        raise ValueError("No call in the logs has an outcome. Give the file of outcomes too.")
    calls = [
        call.model_copy(update={"label": log.outcomes[call.id], "unlisted": False})
        for call in known
    ]
    return Calls(calls, {}, log.notes, log.outdated).noting(
        len(calls) < len(log.calls)
        and f"{len(calls):,} of {len(log.calls):,} calls have an outcome. The figures are for "
        "calls like those, and do not hold if outcomes were sought for a special kind."
    )


def rows_of(log: Calls, encoder: Encoder, options: Sequence[str], takes_subject: bool) -> Rows:
    """A reply that names none of the options gets an empty label, so every answer is wrong."""
    spelling, rows = Spelling(options), {}
    for call in log.calls:
        if takes_subject and not any(map(str.isalnum, call.subject)):
            continue  # the gate refuses such a request
        try:
            recorded = build(call.state.given, {}, None).state
            state = state_of(recorded, encoder)
        except (InvalidRequestError, Refusal):
            continue  # and these, so it never acts on them
        said = call.label or ""
        if call.path == "answer":
            label = spelling.of_reply(said)
        else:
            label = NO_YES[bool(key(said)) and key(said) == key(call.cheap or "")]
        if state.facts:
            rows[id(call)] = Labelled(
                id=call.id,
                where=call.where,
                recorded=recorded,
                state=state._replace(
                    numbers=call.numbers if takes_subject else {}, outdated=call.id in log.outdated
                ),
                label=label,
                case=call.case,
                subject=call.subject if takes_subject else "",
                fair=log.is_fair(call),
            )
    if not rows:
        raise ValueError("No call in the logs has any facts. Check the wrapper's state=.")
    skipped = "Calls with an empty, unreadable or oversized state, which were skipped"
    kept = log.only(lambda call: id(call) in rows, skipped)
    strays = sum(not row.label for row in rows.values()) if options else 0
    note = f"Labels that are not options, and count against every answer: {strays:,}."
    return Rows(list(rows.values()), kept.noting(strays and note))
