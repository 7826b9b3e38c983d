"""Reads the decision logs that `wrap(record=...)` writes. An error quotes nothing from them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from google.protobuf.json_format import ParseDict, ParseError
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from clingate.v1 import gate_pb2 as pb
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.errors import Refusal
from clingate_server.question import NO_YES, Definition, Question, QuestionType
from clingate_tools.evaluation import labelled, turns
from clingate_tools.evaluation.cases import State
from clingate_tools.fitting.examples import Examples, Run, question_for, question_of

VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Asked(_Record):
    name: str = ""
    type: QuestionType = "choice"
    instructions: str = ""
    options: dict[str, str] = {}


class _Outcome(_Record):
    kind: Literal["outcome"]
    id: str
    label: str


class _Call(_Record):
    kind: Literal["call"]
    id: str
    time: str = ""
    case: str
    sampling: Literal["shadow", "random", "escalated"]
    question: _Asked
    state: dict[str, Any]
    path: Literal["answer", "fast", "draft"]
    label: str | None = None
    cheap: str | None = None
    subject: str = ""
    numbers: dict[str, float] = {}

    @property
    def definition(self) -> Definition:
        asked = self.question
        takes_subject = bool(self.subject) or self.path == "draft"
        return Definition(asked.type, asked.instructions, asked.options, takes_subject)

    @property
    def topic(self) -> str:
        """What --question picks: a name or a short fingerprint, and the path."""
        name = self.question.name or self.definition.fingerprint[:8]
        return name if self.path == "answer" else f"{name}/{self.path}"


_RECORD: TypeAdapter[_Call | _Outcome] = TypeAdapter(
    Annotated[_Call | _Outcome, Field(discriminator="kind")]
)


class Log(NamedTuple):
    """The calls about one question, each with its state, as recorded and as read."""

    calls: list[tuple[_Call, pb.State, State]]
    outcomes: dict[str, str]
    notes: list[str]


def is_log(path: Path) -> bool:
    objects = (fields for _, fields in islice(_lines(path), 20) if fields)
    return any("version" in each and each.get("kind") in ("call", "outcome") for each in objects)


def read(paths: Sequence[Path], encoder: Encoder, pick: str | None = None) -> Log:
    topics: dict[str, dict[str, tuple[_Call, pb.State, State]]] = defaultdict(dict)
    first_seen: dict[str, str] = {}
    outcomes, torn = {}, 0
    for path in paths:
        for number, fields in _lines(path):
            if fields is None:
                torn += 1
            elif isinstance(record := _parse(fields, where := f"{path}, line {number}"), _Outcome):
                outcomes[record.id] = record.label
            else:
                # By id, so that a log given twice, or beside its own copy, counts once.
                topics[record.topic][record.id] = record, *_state(record, where, encoder)
                first_seen.setdefault(record.topic, where)
    if not topics:
        raise ValueError("The logs hold no calls. Give the file that wrap(record=...) writes too.")
    picked = [topic for topic in topics if pick in (None, topic)]
    picked = picked or [topic for topic in topics if topic.partition("/")[0] == pick]
    if len(picked) != 1:
        listed = (f"\n  {t}: {len(topics[t]):,} calls, from {first_seen[t]}" for t in topics)
        raise ValueError(f"Pick one of the logs' questions with --question:{''.join(listed)}")
    notes = [f"Torn lines, which were skipped: {torn:,}."] if torn else []
    calls = [each for each in topics[picked[0]].values() if each[2].facts]
    if not calls:
        raise ValueError("No call in the logs has any facts. Check the wrapper's state=.")
    if unread := len(topics[picked[0]]) - len(calls):
        notes.append(f"Calls with an empty or oversized state, which were skipped: {unread:,}.")
    # Writers append as replies arrive, which need not be the order of the turns.
    return Log(sorted(calls, key=lambda call: call[0].time), outcomes, notes)


def examples_of(
    log: Log,
    encoder: Encoder,
    name: str,
    served: Question | None = None,
    *,
    on_outcomes: bool = False,
) -> Examples:
    """The calls, labelled by the LLM or by outcomes, for a `served` question or for a new one."""
    truth: Mapping[str, str | None] = log.outcomes
    truth = truth if on_outcomes else {call.id: call.label for call, *_ in log.calls}
    calls = [each for each in log.calls if each[0].id in truth]
    if not calls:
        raise ValueError("No call in the logs has an outcome. Give the file of outcomes too.")
    first = calls[0][0]
    cheap, labels = first.path != "answer", [truth[call.id] for call, *_ in calls]
    question = served or _question(name, first, [label for label in labels if label])
    if served and first.question.name not in ("", served.name):
        raise ValueError(
            f"The calls are about {first.question.name}, so they cannot certify {served.name}. "
            "Give that --name, or pick other calls with --question."
        )
    if cheap and question.type != "noul":
        raise ValueError(f"A {first.path} path's log can certify only a yes/no question.")
    spelled, strays = labelled.spelling(question.options), 0

    runs: dict[tuple[str, str, bool], list[State]] = defaultdict(list)
    latest = {}
    for (call, recorded, state), label in zip(calls, labels, strict=True):
        key = labelled.key(label or "")
        if cheap:
            option = NO_YES[bool(key) and key == labelled.key(call.cheap or "")]
        elif not (option := label if label in question.options else spelled.get(key, "")):
            strays += 1
        subject, numbers = (call.subject, call.numbers) if question.takes_subject else ("", {})
        if question.takes_subject and not any(map(str.isalnum, subject)):
            continue  # the gate refuses such a request
        # A draft changes from turn to turn, but another subject is another run.
        run = call.case, "" if cheap else subject, call.sampling != "escalated"
        right, latest[run] = frozenset([option] if option else []), recorded
        runs[run].append(state._replace(right=right, subject=subject, numbers=numbers))

    def run_of(key: tuple[str, str, bool]) -> Run:
        (case, _, unbiased), states = key, runs[key]
        replay = unbiased and len(states) == 1 and not cheap and turns.carries(question)
        earlier = turns.before(latest[key], states[0], encoder) if replay else ()
        return Run(case, states, unbiased, earlier)

    notes, sampled = [*log.notes], Counter(call.sampling for call, *_ in calls)
    if strays:
        notes.append(f"Labels that are not options, and count against every answer: {strays:,}.")
    if biased := sampled["escalated"]:
        notes.append(f"Escalated calls, which may train but never certify: {biased:,}.")
    if on_outcomes and len(calls) < len(log.calls):
        notes.append(
            f"{len(calls):,} of {len(log.calls):,} calls have an outcome. The bound is for calls "
            "like those: it does not hold if outcomes were sought for a special kind."
        )
    elif log.outcomes and not on_outcomes:
        notes.append("The logs hold outcomes too. --outcomes fits on those instead.")
    return Examples(
        question=question,
        runs=list(map(run_of, runs)),
        about_cheap_path=cheap,
        from_llm=not on_outcomes,
        data=f"{len(calls) - biased:,} recorded calls, shadow or random",
        labelled_by="true outcomes" if on_outcomes else "the wrapped LLM",
        notes=notes,
    )


def _question(name: str, call: _Call, labels: Sequence[str]) -> Question:
    definition = call.definition
    if call.question.name or (call.path != "answer" and definition.type != "noul"):
        options = labelled.commonest(labels) if call.path == "answer" else NO_YES
        question = question_of(name, options, definition.takes_subject)
    else:
        question = question_for(name, definition)
    objection = "DRAFT_REJECTED" if call.path == "draft" else None
    return question.model_copy(update={"objection": objection})


def _lines(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each line's number and object, or None where a crash tore it."""
    with path.open("rb") as stream:
        for number, line in enumerate(stream, 1):
            try:
                fields = json.loads(line.decode("utf-8-sig"))
            except (ValueError, RecursionError):
                fields = None
            if line.strip():
                yield number, fields if isinstance(fields, dict) else None


def _parse(fields: dict[str, Any], where: str) -> _Call | _Outcome:
    if (version := fields.get("version")) != VERSION:
        if isinstance(version, int) and version > VERSION:
            raise ValueError(
                f"{where} has version {version}, and this release reads {VERSION}. "
                "Upgrade clingate."
            )
        raise ValueError(f"{where} is not a decision log's record. Remove it.")
    try:
        return _RECORD.validate_python(fields)
    except ValidationError as error:
        # Deeper parts of the location could be the user's own keys.
        field = (*error.errors()[0]["loc"][1:], "kind")[0]
    raise ValueError(f"{where}: `{field}` is missing or not valid. Mend the line, or remove it.")


def _state(call: _Call, where: str, encoder: Encoder) -> tuple[pb.State, State]:
    try:
        recorded = ParseDict(call.state, pb.State())
        return recorded, turns.state_of(recorded, encoder)
    except Refusal:
        return pb.State(), State([], frozenset())  # the gate refuses it too, so it never acts
    except ParseError:
        pass
    raise ValueError(f"{where}: `state` is not text, facts or messages. Remove the line.")
