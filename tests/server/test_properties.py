from hypothesis import given, settings
from hypothesis import strategies as st

from clingate.v1 import gate_pb2 as pb
from clingate_server.engine.verdict import judge
from clingate_server.question import MAX_ERROR_GRID, Certificate, Question, Threshold
from clingate_server.reading import Emergency, Estimate, Reading
from clingate_text import split

seeded = settings(derandomize=True, deadline=None, max_examples=200)
unit = st.floats(0, 1)
WORDS = ["Fever", "cough", "No", "Dr.", "38.5", "rash.", "Why?", "History:", "-", "#", "\n", "\n\n"]
notes = st.lists(st.sampled_from(WORDS), max_size=40).map(" ".join)


@seeded
@given(notes)
def test_the_splitter_loses_no_word(note):
    kept = " ".join(map(str, split(note))).lower()
    assert all(word in kept for word in ("fever", "cough", "38.5", "rash") if word in note.lower())


@seeded
@given(notes | st.text())
def test_repeats_and_line_endings_change_no_fact(note):
    facts = split(note)
    assert all(fact.text.strip() for fact in facts)
    assert split(note, [note, note]) == facts
    assert split("\ufeff" + note.replace("\r", "\n").replace("\n", "\r\n")) == split(
        note.replace("\r", "\n")
    )


@st.composite
def asked(draw):
    thresholds = st.dictionaries(
        st.sampled_from(MAX_ERROR_GRID), st.builds(Threshold, p_act=unit, coverage=unit)
    )
    evidence = {"confidence_level": 0.9, "data": "", "cases": 1, "labelled_by": ""}
    question = Question(
        name="q",
        type="noul",
        description="",
        options=("no", "yes"),
        never_acts=draw(st.sampled_from([(), (), ("yes",)])),
        retrospective=draw(st.booleans()),
        objection=draw(st.sampled_from([None, "INSUFFICIENT_EVIDENCE"])),
        uncertified_threshold=draw(st.none() | unit),
        certificates=[
            Certificate(population="known", option=option, thresholds=draw(thresholds), **evidence)
            for option in ("no", "yes")
        ],
    )
    yes, population = draw(unit), draw(st.sampled_from(["known", "known", "other", None]))
    return question, Estimate([1 - yes, yes], draw(unit), population)


@seeded
@given(st.lists(asked(), max_size=3), st.sampled_from([False, False, True, None]), unit)
def test_an_answer_acts_exactly_when_a_certificate_covers_it(pairs, emergency, max_error):
    reading = Reading(Emergency(emergency), [estimate for _, estimate in pairs])
    decision = judge([question for question, _ in pairs], reading, max_error)
    assert decision.max_error <= max_error + 1e-6
    clear = []
    for (question, estimate), answer in zip(pairs, decision.answers, strict=True):
        certificate = question.certificates[answer.choice == "yes"]
        threshold = certificate.thresholds.get(decision.max_error)
        covered = (
            (question.retrospective or emergency is False)
            and estimate.population == "known"
            and answer.choice not in question.never_acts
            and threshold is not None
            and estimate.p_act >= threshold.p_act
        )
        assert (answer.verdict == pb.VERDICT_ACT) == covered
        clear.append(covered and not (question.objection and answer.choice == "no"))
    assert (decision.verdict == pb.VERDICT_ACT) == (bool(clear) and all(clear))
