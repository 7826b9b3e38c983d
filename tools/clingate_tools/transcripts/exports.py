"""Reads the LLM calls in what Langfuse and LangSmith export."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from clingate import InvalidRequestError
from clingate._recording.cases import Cases
from clingate._recording.contents import source_of
from clingate._rpc.fields import is_stored
from clingate._rpc.request import build, evidence_in
from clingate.v1 import gate_pb2 as pb
from clingate_text.rows import Row
from clingate_tools.transcripts import chats, replies
from clingate_tools.transcripts.calls import Asked, Call, Calls, Evidence
from clingate_tools.transcripts.chats import Json

# Case and underscores do not count, so these serve the API's names and the bulk exports' alike.
COLUMNS = {
    "id": ("id", "run_id"),
    "type": ("run_type", "type"),
    "input": ("inputs", "input"),
    "output": ("outputs", "output"),
    "time": ("start_time", "timestamp"),
    "trace": ("trace_id",),
    "parent": ("parent_run_id", "parent_observation_id"),
    "session": ("session_id",),
    "model": ("model", "provided_model_name"),
    "langsmith": ("run_type",),
    "extra": ("extra",),
    "error": ("error",),
    "level": ("level",),
}
REQUIRED = ("input", "output")

_LLM = ("generation", "llm", "chat_model")
_WRAPPERS = ("data", "runs", "traces", "observations", "child_runs")
_THREADS = ("thread_id", "session_id", "conversation_id")
_NUMBER = re.compile(r"\d{9,14}(\.\d+)?")


def is_export(names: Sequence[str]) -> bool:
    """Given a header's names, or an object's keys."""
    keys = {re.sub(r"[\W_]", "", name).lower() for name in names}
    timed = keys & {"starttime", "timestamp"}
    traced = "traceid" in keys or (
        timed and keys & {"projectid", "sessionid", "type", "observations"}
    )
    return "runtype" in keys or bool(keys & {"input", "inputs"} and traced)


def opened(value: Json) -> Iterator[Json]:
    """The runs in a downloaded trace, a page of an API or a batch, or else the object itself."""
    match value:
        case {"trace": dict(trace), **rest} if "observations" in rest or "observations" in trace:
            yield from opened({"input": None, "sessionId": None} | trace | rest)
        case {"post": list(posts), **rest} if _objects(posts):
            ends = {str(each.get("id")): each for each in _objects(rest.get("patch"))}
            for run in _objects(posts):
                end = ends.get(str(run.get("id")), {})
                yield run | {name: each for name, each in end.items() if each}
        case _:
            inner = [each for name in _WRAPPERS for each in _objects(value.get(name))]
            if not (is_export([*value]) or any(is_export([*each]) for each in inner)):
                yield value
                return
            if is_export([*value]):
                yield value
            # Only the trace says which session its steps are in.
            session = {"sessionId": value["sessionId"]} if value.get("sessionId") else {}
            for each in inner:
                yield from opened(each | session)


def calls_in(rows: Sequence[Row], text_key: str, label_key: str) -> Calls:
    """The LLM's own steps. Where an export has none, whole traces stand for them."""
    steps = [row for row in rows if row.text("type").lower() in _LLM]
    steps = steps or [row for row in rows if not row.text("parent")]
    cases, calls, failed, unread = Cases(), [], 0, 0
    for row in steps:
        request, response = (chats.decoded(row.cells.get(name)) for name in ("input", "output"))
        state = chats.state_in(request, text_key)
        if row.text("level") == "ERROR" or row.cells.get("error"):
            failed += 1
        elif not state or (isinstance(request, dict) and is_stored(_settings(request))):
            unread += 1
        else:
            # The responses API gives the system prompt back, and Langfuse keeps only that copy.
            if isinstance(response, dict) and response.get("object") == "response":
                state = state if _prompt(state) else chats.instructed(response, state)
            answer = replies.answer_in(replies.said_in(response), label_key)
            calls.append(_call(row, request, state, answer, cases))
    others = len(rows) - len(steps)
    if not calls:
        raise ValueError(
            f"{rows[0].path} has no LLM call whose input is a chat or one text. Export the LLM's "
            "own steps, or name the input's field with --text-column."
        )
    return (
        Calls(calls)
        .noting(others and f"Other steps than LLM calls, which were skipped: {others:,}.")
        .noting(failed and f"Calls that failed, which were skipped: {failed:,}.")
        .noting(unread and f"Calls whose input is no whole chat, which were skipped: {unread:,}.")
    )


def _call(row: Row, request: Any, state: str | list[Any], answer: str, cases: Cases) -> Call:
    extra = _object(row.cells.get("extra"))
    metadata = _object(extra.get("metadata"))
    models = (
        _object(request).get("model"),
        row.text("model"),
        metadata.get("ls_model_name"),
        _object(extra.get("invocation_params")).get("model"),
    )
    # In LangSmith, a run's own session is its project.
    thread = next(filter(None, map(metadata.get, _THREADS)), None)
    session = thread if "langsmith" in row.cells else row.text("session") or None
    evidence = pb.State(text=row.text("id") or str(row.number))
    with suppress(InvalidRequestError):  # each command reports an unreadable state in its own way
        evidence = evidence_in(build(state, {}, None).state)
    where = f"{row.path}, row {row.number}"
    return Call(
        id=row.text("id") or where,
        time=_time(row.text("time")),
        case=cases.of(evidence, session),
        sampling="shadow",
        question=Asked(),
        state=Evidence(text=state) if isinstance(state, str) else Evidence(messages=state),
        path="answer",
        label=answer or None,
        llm=next((each for each in models if each and isinstance(each, str)), ""),
        prompt=_prompt(state),
        where=where,
    )


def _prompt(state: str | list[Any]) -> str:
    return source_of({"messages": state}).get("prompt", "")


def _settings(request: Json) -> Json:
    """A chain's own input may be called `conversation` or `thread_id`."""
    return request if "model" in request else {}


def _time(text: str) -> str:
    """LangSmith's JavaScript client counts milliseconds."""
    if not _NUMBER.fullmatch(text):
        return text
    number = float(text)
    return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC).isoformat()


def _object(value: Any) -> Json:
    value = chats.decoded(value)
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
