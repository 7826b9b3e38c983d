"""Fitting on decision logs."""

import json
import random
import re

import pytest

from clingate import Ask, Choice, Noul, Score

DESKS = ["skin", "gut", "joints", "ears"]
CHOICE = {"type": "choice", "instructions": "Desk?", "options": dict.fromkeys(DESKS, "")}
NOUL = {"type": "noul", "instructions": "Will it do?", "options": {"no": "", "yes": ""}}
RASH = "I have an itchy rash on my arms. It is dry and flaky."


def calls(messages, **fields):
    shared = {"version": 1, "kind": "call", "sampling": "shadow", "path": "answer"}
    return [
        shared
        | {"id": text, "case": text, "question": CHOICE, "state": {"text": text}, "label": label}
        | {name: value(label) if callable(value) else value for name, value in fields.items()}
        for text, label in messages
    ]


def test_a_log_certifies_disagreement_on_unbiased_records_only(fit, messages):
    records = calls(messages[:60]) + calls(messages[60:100], sampling="random")
    records += calls(messages[100:], sampling="escalated") + calls([("My eye.", "I cannot say")])
    lines = [json.dumps(record) for record in records]
    found = fit(
        "\n".join([lines[0][:50], *lines, "", lines[1][:9]]), "--retrospective", more=[records]
    )
    assert (found.report["cases"], found.report["bound_on"]) == (101, "disagreement with the LLM")
    assert [note.rpartition(" ")[2] for note in found.report["notes"][:3]] == ["2.", "1.", "80."]
    assert found.reason(RASH, Choice("Desk?", DESKS[::-1])) == "CERTIFIED"


def test_an_unlisted_answer_becomes_an_option_only_if_several_cases_got_it(fit, messages):
    named = {"question": {"name": "mine"}}
    records = calls(messages, unlisted=lambda label: label == "ears", **named)
    records += calls([("My eye.", "Ask Ann Canary")], unlisted=True, **named)
    found = fit(records, "--retrospective")
    assert sorted(found.decide(RASH).answers[0].options) == sorted(DESKS)
    assert "count against every answer: 1." in found.report["notes"][0]


def test_outcomes_replace_the_llms_labels_and_never_mix_with_them(fit, messages):
    outcomes = [{"version": 1, "kind": "outcome", "id": t, "label": x.upper()} for t, x in messages]
    records = calls(messages, label="ears", question=CHOICE | {"type": "score"})
    found = fit(records, "--outcomes", "--retrospective", more=[outcomes[:100]])
    assert (found.report["cases"], found.report["bound_on"]) == (100, "error")
    answer = found.decide(RASH, Score("Desk?", DESKS)).answers[0]
    assert (answer.question, answer.choice, list(answer.options)) == ("mine", "skin", DESKS)


def test_the_turns_of_a_case_count_once_and_a_fast_path_acts_where_it_agrees(fit, messages):
    records = []
    for call in calls(messages, path="fast", question=NOUL, cheap=lambda x: x * (x in DESKS[:2])):
        said = [{"role": "user", "content": text} for text in ("Hello.", call["id"])]
        records += [
            call | {"id": f"{call['id']}2", "time": "2", "state": {"messages": said}},
            call | {"time": "1", "state": {"messages": said[:1]}, "cheap": ""},
        ]
    found = fit(records, "--retrospective")
    assert found.report["cases"] == 180
    assert "Only the share of 'yes' skips" in found.report["notes"][0]
    states = (["Hello."], ["Hello.", RASH], ["Hello.", "My knee aches when I walk."])
    answers = [found.decide(state, Noul("Will it do?")).answers[0] for state in states]
    assert [answer.choice for answer in answers] == ["no", "yes", "no"]
    assert found.reason(states[1], Noul("Will it do?")) == "CERTIFIED"


def test_a_draft_is_judged_by_its_numbers_and_escalates_without_them(fit, messages):
    rng, records = random.Random(0), calls(messages, path="draft", question=NOUL, subject="A draft")
    for record in records:
        record["numbers"] = {"logprob": (logprob := -2 * rng.random())}
        record["cheap"] = record["label"] if logprob > -1 else "other"
    found = fit(records, "--retrospective")

    def reason(**numbers):
        return found.reason(messages[0][0], Ask(Noul("Will it do?"), "A draft", numbers=numbers))

    assert (reason(logprob=-0.2), reason(logprob=-1.8)) == ("CERTIFIED", "DRAFT_REJECTED")
    unknown = reason(), reason(logprob=-0.2, other=1), reason(logprob=7), reason(logprob=1e300)
    assert set(unknown) == {"OUT_OF_DOMAIN"}


def test_calls_about_one_question_do_not_certify_another(fit, messages):
    records = calls(messages, question={"name": "emergency"}, label="no")
    with pytest.raises(ValueError, match="about emergency, so they cannot certify sufficient"):
        fit(records, "--calibrate-only", name="sufficient")


def test_a_log_of_several_questions_needs_one_picked(fit, messages):
    records = calls(messages[:40]) + calls(messages[40:100], question={"name": "desk"})
    with pytest.raises(ValueError, match=r"--question:\n  \w{8}: 40 calls.*\n  desk: 60 calls"):
        fit(records)
    assert fit(records, "--question", "desk").report["cases"] == 60


@pytest.mark.parametrize(
    ("fields", "flags", "named"),
    [
        ({"version": 2}, (), "line 1 has version 2"),
        ({"sampling": "itchy"}, (), "line 1: `sampling`"),
        ({"numbers": {"itchy": "itchy"}}, (), "line 1: `numbers`"),
        ({"state": {"itchy": "itchy"}}, (), "line 1: `state`"),
        ({"sampling": "escalated"}, (), "Only 0 cases can certify"),
        ({}, ("--outcomes",), "No call in the logs has an outcome"),
        ({"path": "fast"}, ("--calibrate-only", "--name", "specialty"), "only a yes/no"),
    ],
)
def test_an_error_names_the_cause_and_quotes_no_text(fit, messages, fields, flags, named):
    with pytest.raises(ValueError, match=named) as error:
        fit(calls(messages, **fields), *flags)
    assert "itchy" not in str(error.value)


def dated(messages, day, **fields):
    return calls(messages, time=f"2026-03-{day:02}T09:00:00+00:00", **fields)


def test_a_replaced_prompt_is_named_and_only_trains(fit, messages):
    records = dated(messages[:100], 1, llm="old", prompt="a" * 16)
    records += dated(messages[100:], 9, llm="new", prompt="b" * 16)
    found = fit(records)
    assert "prompt aaaaaaaa, old: 100 calls, from 2026-03-01" in found.report["notes"][0]
    assert (found.report["cases"], found.question.certificates[0].llms) == (80, ("new",))
    for flags, cases in {"--since=2026-03-05": 80, "--until=2026-03-05": 100}.items():
        report = fit(records, flags).report
        assert (report["cases"], "mix" in str(report["notes"])) == (cases, False)


def test_prompts_that_change_with_the_patient_all_certify(fit, messages):
    records = [each | {"prompt": f"{n:016x}"} for n, each in enumerate(dated(messages[:40], 1))]
    report = fit(records).report
    assert (report["cases"], "mix 40 prompts" in report["notes"][0]) == (40, True)


@pytest.mark.parametrize(
    "before", [CHOICE | {"options": dict.fromkeys(DESKS[:3], "")}, {"name": "desk"}]
)
def test_calls_from_before_an_option_was_added_train_and_never_certify(fit, messages, before):
    old = [(text, label.replace("ears", "skin")) for text, label in messages[:120]]
    found = fit(dated(old, 1, question=before) + dated(messages[120:], 9), "--retrospective")
    assert (found.report["cases"], sorted(found.question.options)) == (60, sorted(DESKS))
    assert "option was added, which train but never certify: 120." in found.report["notes"][0]
    ears = [text for text, label in messages[:120] if label == "ears"]
    answers = [found.decide(text, Choice("Desk?", DESKS)).answers[0].choice for text in ears]
    assert answers.count("ears") >= 0.8 * len(ears)


def exported(messages, reply, prompt="Name the desk."):
    return [
        {"id": prompt + text, "type": "GENERATION", "startTime": "2026-03-01T09:00:00Z"}
        | {"input": [{"role": "system", "content": prompt}, {"role": "user", "content": text}]}
        | {"model": "m", "output": {"role": "assistant", "content": reply(label)}}
        for text, label in messages
    ]


def test_an_export_teaches_the_field_that_is_named_and_keeps_no_odd_reply(fit, messages):
    lines = exported(messages[:60], lambda label: json.dumps({"desk": label, "why": "Zebulon"}))
    with pytest.raises(ValueError, match="--label-column one of their fields: desk, why"):
        fit(lines)
    found = fit(lines + exported(messages[60:61], lambda _: "Ask Zebulon."), "--label-column=desk")
    assert (found.question.options, found.report["cases"]) == (tuple(sorted(DESKS)), 61)
    assert found.question.certificates[0].llms == ("m",)


def test_an_export_of_two_call_sites_needs_one_picked(fit, messages):
    lines = exported(messages[:30], str) + exported(messages[:40], "Go to {}".format, "Advise.")
    with pytest.raises(ValueError, match="several questions") as error:
        fit(lines)
    prompt = re.search(r"prompt (\w+), m: 30 calls", str(error.value))[1]
    assert fit(lines, "--prompt", prompt).report["cases"] == 30
