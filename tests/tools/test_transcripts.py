"""The one reader behind `replay`, `eval` and `fit`. Other libraries write their own formats."""

import csv
import io
import json
import os
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest

from clingate import UnreadableError
from clingate._rpc.request import Shown, build
from clingate_tools import transcripts
from clingate_tools.replay import chats_in
from clingate_tools.transcripts import Filter, replies

PROMPT, RASH = "Name the desk.", "My elbows itch."
CHAT = [{"role": "system", "content": PROMPT}, {"role": "user", "content": RASH}]
REPLY = {"role": "assistant", "content": "skin"}
HEARD = [("system", PROMPT), ("user", RASH)]
TIME = "2026-03-01T10:00:00Z"
MOMENT = datetime(2026, 3, 1, 10, tzinfo=UTC)


@pytest.fixture
def read(tmp_path):
    def read(*values, name="export.json", **options):
        text = values[0] if name.endswith(".csv") else "\n".join(map(json.dumps, values))
        (file := tmp_path / name).write_text(text, "utf-8")
        return transcripts.read([file], **options)

    return read


def heard(state):
    """As strictly as `wrap` reads it."""
    return [(turn.role, turn.content) for turn in build(Shown(state), {}, None).state.messages]


def parts(key):
    return [
        {"role": each["role"], "parts": [{"type": "text", key: each["content"]}]}
        for each in [*CHAT, REPLY]
    ]


def share(*turns):
    return [{"from": who, "value": said} for who, said in turns]


TABLES = {
    "fine-tuning": {"messages": [*CHAT, REPLY | {"weight": 1}], "tools": []},
    "a tool call": {
        "messages": [
            *CHAT,
            {"role": "assistant", "tool_calls": [{"function": {"arguments": '{"to": "skin"}'}}]},
        ]
    },
    "a handoff": {
        "messages": [
            *CHAT,
            {
                "role": "assistant",
                "tool_calls": [{"function": {"name": "skin", "arguments": "{}"}}],
            },
        ]
    },
    "ShareGPT": {"conversations": share(("system", PROMPT), ("human", RASH), ("gpt", "skin"))},
    "a prompt apart": {"system": PROMPT, "conversations": share(("human", RASH), ("gpt", "skin"))},
    "OpenTelemetry": {"messages": parts("content")},
    "the AI SDK": {"messages": parts("text")},
    "Gemini": {
        "systemInstruction": {"parts": [{"text": PROMPT}]},
        "contents": [
            {"role": "user", "parts": [{"text": RASH}]},
            {"role": "model", "parts": [{"text": "skin"}]},
        ],
    },
}


@pytest.mark.parametrize("form", TABLES)
def test_a_chat_is_the_same_in_every_form(read, form):
    (entry,) = read(TABLES[form])
    state, reply = replies.split(entry.state)
    assert (heard(state), replies.answer_in(reply, "label")) == (HEARD, "skin")


@pytest.mark.parametrize(
    "line",
    [
        {"input": {"messages": CHAT}, "preferred_output": [REPLY], "non_preferred_output": []},
        {"input": CHAT, "expectedOutput": "skin"},
        {"inputs": {"messages": CHAT}, "outputs": {"output": "skin"}},
    ],
    ids=["preferences", "Langfuse", "LangSmith"],
)
def test_a_data_sets_right_reply_is_its_label(read, line):
    ((row, state),) = read(line)
    assert (heard(state), row.text("label")) == (HEARD, "skin")


def test_the_frameworks_own_dumps_are_read(read):
    from langchain_core.load import dumpd
    from langchain_core.messages import convert_to_messages, messages_to_dict
    from pydantic_ai import messages as ai

    theirs = convert_to_messages([*CHAT, REPLY])
    history = [
        ai.ModelRequest([ai.SystemPromptPart(PROMPT), ai.UserPromptPart(RASH)]),
        ai.ModelResponse([ai.TextPart("skin")]),
    ]
    dumps = [dumpd(theirs), messages_to_dict(theirs), [each.model_dump() for each in theirs]]
    dumps.append(json.loads(ai.ModelMessagesTypeAdapter.dump_json(history)))
    found = [heard(entry.state) for entry in read(*({"messages": each} for each in dumps))]
    assert found == [[*HEARD, ("assistant", "skin")]] * 4


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "parts": [{"text": RASH}, {"inline_data": {"data": "AAAA"}}]},
        {"role": "user", "parts": [{"type": "uri", "content": "scan.png"}]},
        {"from": "nurse", "value": "He has collapsed."},
    ],
)
def test_what_is_not_understood_is_never_dropped(read, message):
    (entry,) = read({"messages": [*CHAT, message]})
    with pytest.raises(UnreadableError):
        heard(entry.state)


def test_text_beside_parts_is_kept_unless_it_is_their_copy(read):
    said = [{"role": "user", "content": text, "parts": [{"text": RASH}]} for text in (RASH, "Ow.")]
    (entry,) = read({"messages": said})
    assert [text for _, text in heard(entry.state)] == [RASH, "Ow.", RASH]


OFFERED = {"role": "tool", "content": {"type": "function", "function": {"parameters": {}}}}
GENERATION = {"id": "g", "traceId": "t", "type": "GENERATION", "startTime": TIME, "model": "m"}
GENERATION |= {"input": [*CHAT, OFFERED], "output": REPLY}
SPAN = GENERATION | {"id": "s", "type": "SPAN", "input": {"text": "Other"}, "output": "other"}
ENCODED = GENERATION | {"input": json.dumps(json.dumps(CHAT)), "output": json.dumps(REPLY)}
RUN = {"id": "g", "run_type": "llm", "start_time": TIME, "session_id": "the project"}
RUN |= {"inputs": {"messages": CHAT, "model": "m"}, "outputs": {"choices": [{"message": REPLY}]}}
ANSWERED = {"type": "message", "role": "assistant"}
EXPORTS = {
    "a downloaded trace": [
        {"trace": {"id": "t", "timestamp": TIME}, "observations": [SPAN, ENCODED]}
    ],
    "a page of observations": [{"data": [GENERATION, SPAN], "meta": {}}],
    "an array": [[SPAN, GENERATION]],
    "blob storage": [
        {"id": "g", "trace_id": "t", "type": "GENERATION", "provided_model_name": "m"}
        | {"start_time": "2026-03-01 10:00:00.000000", "input": json.dumps(CHAT), "output": "skin"}
    ],
    "the responses API": [
        GENERATION
        | {"input": CHAT[1:]}
        | {
            "output": {"object": "response", "instructions": PROMPT}
            | {"output": [ANSWERED | {"content": [{"type": "output_text", "text": "skin"}]}]}
        }
    ],
    "runs": [RUN | {"id": "c", "run_type": "chain"}, RUN, RUN | {"id": "x", "error": "Timeout"}],
    "a tree of runs": [RUN | {"id": "c", "run_type": "chain", "child_runs": [RUN]}],
    "a batch": [
        {"post": [RUN | {"outputs": {}}], "patch": [{"id": "g", "outputs": RUN["outputs"]}]}
    ],
    "Anthropic": [
        RUN
        | {"start_time": MOMENT.timestamp() * 1000}
        | {"inputs": {"system": PROMPT, "messages": CHAT[1:], "model": "m"}}
        | {"outputs": ANSWERED | {"content": [{"type": "text", "text": "skin"}]}}
    ],
}


def check(log):
    (call,) = log.calls
    assert (heard(call.state.given), call.label) == (HEARD, "skin")
    assert (call.id, call.llm, call.when, len(call.prompt)) == ("g", "m", MOMENT, 16)


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_gives_its_llm_calls_and_nothing_else(read, form):
    check(read(*EXPORTS[form]))


def test_an_export_as_csv(read):
    table = csv.DictWriter(text := io.StringIO(), [*ENCODED])
    table.writeheader()
    table.writerows([ENCODED, ENCODED | {"id": "s", "type": "SPAN"}])
    check(read(text.getvalue(), name="export.csv"))
    table.writerow(ENCODED | {"id": "cut", "input": ENCODED["input"][:50]})
    check(log := read(f"sep=,\nTraces, March\n{text.getvalue()}", name="export.csv"))
    assert [note.rpartition(" ")[2] for note in log.notes] == ["1.", "1."]
    (_, row, _) = read(text.getvalue(), name="export.csv", text_column="output")
    assert row.row.text("id") == "s"


def test_runs_as_langchain_traces_them(read):
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

    tracer = RunCollectorCallbackHandler(_schema_format="original+chat")
    FakeListChatModel(responses=["skin"]).invoke(CHAT, {"callbacks": [tracer]})
    (run,) = tracer.traced_runs
    fields = {"id", "run_type", "start_time", "inputs", "outputs", "extra", "error"}
    (call,) = read(json.loads(json.dumps(run.model_dump(include=fields), default=str))).calls
    assert (heard(call.state.given), call.label, bool(call.when)) == (HEARD, "skin", True)


def test_a_session_is_one_case_and_a_project_is_not(read):
    def said(text):
        return {"messages": [{"role": "user", "content": text}]}

    def cases(*lines):
        return len({call.case for call in read(*lines).calls})

    runs = [RUN | {"id": text, "inputs": said(text)} for text in ("A rash.", "A cough.")]
    assert cases(*runs) == 2
    assert cases(*(run | {"extra": {"metadata": {"thread_id": "1"}}} for run in runs)) == 1
    steps = [GENERATION | {"id": run["id"], "input": run["inputs"]} for run in runs]
    assert cases({"trace": {"timestamp": TIME, "sessionId": "1"}, "observations": steps}) == 1


def test_history_that_the_provider_holds_is_not_taken_for_the_whole_chat(read):
    later = RUN | {
        "id": "2",
        "inputs": {"model": "m", "input": "Yes.", "previous_response_id": "1"},
    }
    check(log := read(RUN, later))
    assert log.notes == ["Calls whose input is no whole chat, which were skipped: 1."]


def test_a_growing_chat_is_one_transcript_of_its_calls(read):
    longer = [*CHAT, REPLY, {"role": "user", "content": "And my knees."}]
    later = GENERATION | {"id": "2", "startTime": "2026-03-01T11:30:00+01:00", "input": longer}
    (chat,) = chats_in(read(later, GENERATION))
    assert [len(state) for state in chat.states] == [2, 4]


def record(day, **fields):
    call = {"version": 1, "kind": "call", "sampling": "shadow", "path": "answer", "label": "skin"}
    call |= {"id": str(day), "case": "1", "question": {"name": "desk"}, "state": {"text": RASH}}
    return call | {"time": f"2026-03-{day:02}T00:00:00+00:00"} | fields


def test_a_folder_of_rotated_logs_is_read_once_each_and_in_order(tmp_path):
    for name, days in {"a.jsonl": [3, 2], "a.jsonl.1": [1, 2], "b.jsonl": [], "c.md": [9]}.items():
        (tmp_path / name).write_text("".join(f"{json.dumps(record(day))}\n" for day in days))
    assert [call.id for call in transcripts.read([tmp_path]).calls] == ["1", "2", "3"]
    (tmp_path / "a.jsonl.2.gz").write_bytes(b"\x1f\x8b")
    with pytest.raises(ValueError, match="Unpack it"):
        transcripts.read([tmp_path])


def test_calls_are_chosen_by_time_and_by_prompt(read):
    records = [record(day, prompt="ab12" if day % 2 else "cd34") for day in range(1, 6)]

    def chosen(**how):
        return "".join(call.id for call in read(*records, wanted=Filter(**how)).calls)

    second, fourth = (datetime(2026, 3, day, tzinfo=UTC) for day in (2, 4))
    assert (chosen(since=second, until=fourth), chosen(prompts=["ab"])) == ("23", "135")
    with pytest.raises(ValueError, match="none of the 5 calls, from 2026-03-01 to 2026-03-05"):
        chosen(until=datetime(2020, 1, 1, tzinfo=UTC))
    with pytest.raises(ValueError, match="line 1: the time is missing, or is not written as"):
        read(record(1, time="1/3/2026"), wanted=Filter(since=second))
    with pytest.raises(ValueError, match="are for decision logs and exports"):
        read({"text": RASH}, wanted=Filter(since=second))


def test_a_damaged_file_is_read_or_refused_by_name_and_never_crashes(read):
    def damaged(value):
        if rng.random() < 0.08:
            return rng.choice([None, 7, "zebra", [], {}, [None], {"zebra": []}, [[]], True])
        if isinstance(value, dict):
            return {name: damaged(each) for name, each in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    rng, refusals = random.Random(0), []
    for lines in [*EXPORTS.values(), *([each] for each in TABLES.values()), [record(1)]] * 40:
        try:
            found = read(*map(damaged, lines))
            for entry in found if isinstance(found, list) else ():
                replies.split(entry.state)
        except ValueError as error:
            refusals.append(error)
    assert refusals
    assert [each for each in refusals if type(each) is not ValueError or "zebra" in str(each)] == []


@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("langfuse-langgraph", [["user", "user"], ["user", "user", "assistant", "tool"]]),
        ("langfuse-openai-agents", [["system", "user"], ["system", "user", "assistant", "tool"]]),
        ("langsmith-run", [["user"]]),
    ],
)
def test_public_exports(name, roles):
    file = Path(os.environ["CLINGATE_DATA"], f"evaluation-only/file-formats/{name}.json")
    log = transcripts.read([file])
    (chat,) = chats_in(log)
    assert [[role for role, text in heard(state) if text] for state in chat.states] == roles
    assert all(call.label and call.llm.startswith("gpt-") for call in log.calls)
