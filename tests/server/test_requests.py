import math

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clingate.v1 import gate_pb2 as pb

SECRET = "Zebulon Quarrington"
NOTE = "A 30-year-old man has an itchy rash. It is on both elbows. He takes no medications."
DRAFT = {"question": "answer_ok", "subject": SECRET}


def request(text=NOTE, **fields):
    return pb.DecideRequest(**{"state": {"text": text}, **fields})


def refusal(call, *arguments):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments)
    assert SECRET not in raised.value.details()
    return raised.value.code(), raised.value.details()


def test_a_decision_is_complete(stub):
    first, second = (stub.Decide(request(include_facts=True)) for _ in range(2))
    assert [answer.key for answer in first.answers] == ["specialty", "sufficient"]
    assert first.facts[1] == "It is on both elbows."
    assert first.fact_count == 3
    assert first.max_error == 0.10
    assert first.bundle_hash == stub.Info(pb.InfoRequest()).bundle_hash
    assert first.timings.total_ms > 0
    assert first.id != second.id
    assert not stub.Decide(request()).facts


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"max_error": math.nan}, "max_error"),
        ({"max_error": -0.1}, "max_error"),
        ({"max_error": 10}, "max_error"),
        ({"asks": [{"question": SECRET}]}, "asks[0].question"),
        ({"asks": [{}]}, "asks[0].question"),
        ({"asks": [{"question": "answer_ok"}]}, "asks[0].subject"),
        ({"asks": [{"question": "answer_ok", "subject": " \0?"}]}, "asks[0].subject"),
        ({"asks": [DRAFT, {"question": "specialty", "subject": SECRET}]}, "asks[1].subject"),
        ({"asks": [{"question": "specialty", "claimed_confidence": 0}]}, "claimed_confidence"),
        ({"asks": [{**DRAFT, "claimed_confidence": math.nan}]}, "asks[0].claimed_confidence"),
        ({"asks": [{**DRAFT, "claimed_confidence": 80}]}, "asks[0].claimed_confidence"),
        ({"asks": [DRAFT, DRAFT]}, "asks[1].key"),
        ({"asks": [{**DRAFT, "key": SECRET}, {"question": "specialty", "key": SECRET}]}, ".key"),
        ({"state": {"messages": [{"role": "user"}, {"role": SECRET}]}}, "messages[1].role"),
    ],
)
def test_a_mistake_is_named_and_not_quoted(stub, fields, named):
    code, details = refusal(stub.Decide, request(**fields))
    assert code is StatusCode.INVALID_ARGUMENT
    assert named in details


@pytest.mark.parametrize(
    "data",
    [b"\x0a\x04\x0a\x02\xff\xfe", request().SerializeToString() + b"\xf8\x01\x01"],
    ids=["text that is not UTF-8", "a field from a newer client"],
)
def test_what_is_not_understood_is_refused(address, connect, data):
    decide = connect(address).unary_unary("/clingate.v1.GateService/Decide")
    assert refusal(decide, data)[0] is StatusCode.INVALID_ARGUMENT


def test_limits_are_reported_and_hold_with_or_without_the_cache(serve):
    limits = {"request_bytes": 2000, "facts": 6, "fact_tokens": 30, "tokens": 60, "questions": 2}
    stub = serve(**{f"CLINGATE_MAX_{name.upper()}": str(n) for name, n in limits.items()}).stub
    reported = {f"max_{name}": n for name, n in limits.items()}
    assert stub.Info(pb.InfoRequest()).limits == pb.Limits(**reported, max_options=255)
    parts = [f"{'cough ' * 20}{n}." for n in range(3)]
    too_large = [
        (request("x" * 2001), "--max-request-bytes"),
        (request("\n".join("bcdefgh")), "--max-facts"),
        (request(f"Well. {SECRET} {'cough ' * 31}"), "Fact 2 of state"),
        (request(asks=[{**DRAFT, "subject": "cough " * 31}]), "asks[0].subject"),
        (request(" ".join(parts)), "--max-tokens"),
        (request(asks=[{**DRAFT, "key": key} for key in "abc"]), "--max-questions"),
    ]
    for _ in ("cold", "with the parts cached"):
        for large, named in too_large:
            code, details = refusal(stub.Decide, large)
            assert (code, named in details) == (StatusCode.OUT_OF_RANGE, True), details
        for part in parts:
            stub.Decide(request(part))
    assert refusal(stub.Decide, request("x" * 20_000))[0] is StatusCode.RESOURCE_EXHAUSTED


def test_a_fifty_page_record_is_read_whole(stub, unseen):
    record = unseen(50 * 60)
    assert record.ByteSize() > 50 * 4000
    assert stub.Decide(record).fact_count == 3000


@pytest.mark.parametrize(
    "text",
    ["", " \n", "\0\x1b\x7f\u200b", "[MASK] [SEP] [CLS] [PAD]", "x" * 900_000, "\u0301"],
    ids=lambda text: ascii(text[:12]),
)
def test_text_without_evidence_escalates(stub, text):
    decision = stub.Decide(request(text, max_error=0.3))
    assert decision.verdict == pb.VERDICT_ESCALATE
    assert all(answer.verdict == pb.VERDICT_ESCALATE for answer in decision.answers)


def test_control_characters_do_not_change_the_answer(stub, substance):
    noisy = "\ufeff" + NOTE.replace(" itchy", "\0it\u200bchy").replace(". ", ".\r\n")
    assert substance(stub.Decide(request(noisy))) == substance(stub.Decide(request()))


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text()), st.text(), st.floats())
def test_any_input_gets_a_sound_answer_or_a_named_refusal(stub, facts, subject, max_error):
    asks = [{"question": "specialty"}, {**DRAFT, "subject": subject}]
    call = stub.Decide.future(request(state={"facts": facts}, asks=asks, max_error=max_error))
    if call.code() is StatusCode.INVALID_ARGUMENT:
        assert call.details().startswith(("max_error", "asks[1].subject"))
        return
    for answer in call.result().answers:
        assert sum(answer.probabilities) == pytest.approx(1, abs=1e-4)
        assert 0 <= answer.p_act <= 1


def test_the_cache_changes_the_work_and_not_the_result(stub, unseen, substance):
    case = unseen(8)
    cold, warm = stub.Decide(case), stub.Decide(case)
    assert cold.timings.encode_ms > 0
    assert warm.timings.encode_ms == 0
    assert substance(cold) == substance(warm)


def test_a_reply_is_cached_with_its_question(stub):
    def reply_to(question):
        turns = [{"role": "assistant", "content": question}, {"role": "user", "content": "Yes."}]
        return stub.Decide(request(state={"messages": turns})).answers[0].probabilities

    assert reply_to("Is your skin itchy?") != reply_to("Do you get palpitations?")


def test_a_question_is_answered_alike_alone_and_among_others(stub):
    asks = [
        {"question": "answer_ok", "subject": "Psoriasis", "key": "a", "claimed_confidence": 0.9},
        {"question": "specialty"},
        {"question": "answer_ok", "subject": "Appendicitis", "key": "b"},
        {"question": "answer_ok", "subject": "Psoriasis", "key": "c"},
    ]
    together = stub.Decide(request(asks=asks)).answers
    assert [answer.key for answer in together] == ["a", "specialty", "b", "c"]
    assert list(together) == [stub.Decide(request(asks=[ask])).answers[0] for ask in asks]


def test_a_bad_item_does_not_end_a_stream(stub, address, connect, substance):
    items = [request(), request(max_error=2), request("x" * 2**21), request("A cough.")]
    sent = [pb.DecideStreamRequest(request=item).SerializeToString() for item in items]
    stream = connect(address).stream_stream(
        "/clingate.v1.GateService/DecideStream", None, pb.DecideStreamResponse.FromString
    )
    replies = list(stream(iter([b"\xff", *sent])))
    invalid, too_large = StatusCode.INVALID_ARGUMENT.value[0], StatusCode.OUT_OF_RANGE.value[0]
    assert [reply.error.code for reply in replies] == [invalid, 0, invalid, too_large, 0]
    assert substance(replies[4].decision) == substance(stub.Decide(items[3]))


def test_info_gives_the_thresholds_that_decisions_use(stub):
    info = stub.Info(pb.InfoRequest())
    questions = {question.name: question for question in info.questions}
    assert questions["answer_ok"].takes_subject
    assert "Other" in questions["specialty"].never_acts
    note = f"{NOTE} Examination shows red plaques with silvery scale on the extensor surfaces."
    tried = " In {} he was treated with a topical corticosteroid, with partial relief."
    longer = note + "".join(map(tried.format, range(2010, 2022)))
    short, answer = (stub.Decide(request(t, max_error=0.3)).answers[0] for t in (note, longer))
    assert answer.options == questions["specialty"].options
    listed = [
        threshold.p_act
        for certificate in questions["specialty"].certificates
        for threshold in certificate.thresholds
        if (certificate.population, threshold.max_error) == (answer.population, 0.3)
    ]
    assert listed == [answer.threshold]
    assert short.threshold > answer.threshold


def test_health_and_reflection(address, connect):
    channel = connect(address)
    for service in ("", "clingate.v1.GateService"):
        check = health_pb2.HealthCheckRequest(service=service)
        assert health_pb2_grpc.HealthStub(channel).Check(check).status == 1
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert "clingate.v1.GateService" in reflected.get_services()
    assert reflected.FindFileContainingSymbol("clingate.v1.GateService").package == "clingate.v1"
