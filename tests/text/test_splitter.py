import copy
import json
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clingate_text import SPLITTER_RULES, Fact, Splitter, find_sentences, split

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def facts(*arguments, **named):
    return [str(fact) for fact in split(*arguments, **named)]


@pytest.mark.parametrize(
    "marked",
    [
        "She coughs. ¦No fever! ¦Is it bad?",
        "He has hepatitis B. ¦He is yellow.",
        "Dr. Rao grew E. coli and c. diff, e.g. in urine. ¦T 37.5.",
        "Take 2.5 mg b.i.d. with food, or 5 mg p.o. q.4h. p.r.n. pain.",
        "Take it b.i.d. ¦He fainted.",
        "See www.x.com or write to jo.ann@x.org about scan.pdf today.",
        "it hurts.¦I fell .¦he came,,,¦no luck...¦what now?¦help!!¦please",
        "my dr. said so. ¦I saw my Dr. ¦Crushing pain.",
        "It was 140.¦Now it is 60.",
        "A 3 y.o. girl with temp. 104 took .5 mg (really!) twice.",
        "Chest pain ?PE",
        "10. ¦It began today.",
        "At 10:30 he fell. ¦It hurt.",
        "???",
    ],
)
def test_sentences(marked):
    assert facts(marked.replace("¦", "")) == [part.strip() for part in marked.split("¦")]


def test_a_run_on_message_is_cut_between_clauses():
    clauses = [
        "i have had a sore knee for about three weeks now after a long walk in the hills above us",
        "and i tried ice and rest and some tablets from the shop and nothing helps when i walk",
        "she told me to write to the clinic about the swelling on the inner side of the knee too",
        "please tell me what to do",
    ]
    assert facts(" ".join(clauses)) == clauses


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- cough\r\n1) rash\r\n2) itch\r\n\r\n", ["cough", "rash", "itch"]),
        ("It is red. - It hurts.", ["It is red.", "It hurts."]),
        ("Temperature:\n> 40 C", ["Temperature: > 40 C"]),
        ("Denies:\n- fever\n\n- chest pain", ["Denies: fever", "Denies: chest pain"]),
        ("Denies:\n- fever\nChest pain", ["Denies: fever", "Chest pain"]),
        ("Rash\n## Family\nMelanoma", ["Rash", "Family: Melanoma"]),
        ("Family History\nStroke\n\nGout", ["Family History: Stroke", "Gout"]),
        ("Family: stroke. Gout.\nChest pain", ["Family: stroke.", "Family: Gout.", "Chest pain"]),
        ("FH: stroke\n- gout", ["FH: stroke", "FH: gout"]),
        (
            "Family history:\nGout. He limps. Fever.",
            ["Family history: Gout.", "He limps.", "Fever."],
        ),
        ("Family history:\nHe collapsed.", ["Family history:", "He collapsed."]),
        ("FH: gout. BP 60/30.", ["FH: gout.", "BP 60/30."]),
        ("FH: gout. Fainted this morning.", ["FH: gout.", "Fainted this morning."]),
        ("FH: gout. His aunt too. She died.", ["FH: gout.", "FH: His aunt too.", "FH: She died."]),
        (
            "FH:\nMother:\n- stroke\nFather:\n- gout\nVitals:\nHR 80",
            ["FH: Mother: stroke", "FH: Father: gout", "Vitals: HR 80"],
        ),
        ("Chest pain:", ["Chest pain:"]),
        ("fever no\nchest pain yes", ["fever no", "chest pain yes"]),
        ("He has a cough, but no\nchest pain.", ["He has a cough, but no chest pain."]),
        (
            "He has had a dry cough on most nights, and was seen by Dr.\nRao last week.",
            ["He has had a dry cough on most nights, and was seen by Dr. Rao last week."],
        ),
        (
            "No fever or cough or sore throat at any time in the week\nCrushing chest pain",
            ["No fever or cough or sore throat at any time in the week", "Crushing chest pain"],
        ),
    ],
)
def test_lists_headings_and_wrapped_lines(text, expected):
    assert facts(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("| BP | 60/30 |", ["BP: 60/30"]),
        ("| BP | 60/30 |\n|---|---|\n| K | 7.5 | mmol/L |", ["BP: 60/30", "K: 7.5 mmol/L"]),
        ("| BP | HR |\n|---|---|\n| 60/30 | 140 |", ["BP: 60/30", "HR: 140"]),
        ("BP\tHR\n60/30\t140", ["BP: 60/30", "HR: 140"]),
        (
            "Labs:\n| Test | Unit | Value | Range |\n|-|-|-|-|\n| K | mmol/L | 7.5 | 3.5-5 |",
            ["Labs: K: 7.5 mmol/L (Range: 3.5-5)"],
        ),
        ("| Test | 1 May | 2 May |\n|-|-|-|\n| K | 4 | 4 |", ["K: 4 (1 May)", "K: 4 (2 May)"]),
        ("| Day | HR |\n| 1 | 70 |\n| 2 | 70 |", ["HR: 70 (Day 1)", "HR: 70 (Day 2)"]),
        ("| Event | Occurred |\n| Stroke | No |", ["Stroke: No"]),
        ("| Drug | Dose |\n|-|-|\n| aspirin | 81 mg |", ["Drug: aspirin; Dose: 81 mg"]),
        ('{"unit": "mmol/L", "name": "K", "value": 7.40} He fell.', ["K: 7.40 mmol/L", "He fell."]),
        ('{"k": {"value": 7.4, "unit": "mmol/L"}}', ["k: 7.4 mmol/L"]),
        ('{"age": 40, "temp": 39.5, "unit": "C"}', ["age: 40", "temp: 39.5 C"]),
        ('{"heart_rate": 80, "heart_rate": 210}', ["heart rate: 80", "heart rate: 210"]),
        ('{"awake": false, "allergy": null}', ["awake: no", "allergy: unknown"]),
        ('[{"drug": "aspirin", "dose": 81, "unit": "mg"}]', ["drug: aspirin; dose: 81 mg"]),
        (
            '{"code": {"text": "K"}, "valueQuantity": {"value": 7.4, "unit": "mmol/L"}}',
            ["K: 7.4 mmol/L", "code text: K"],
        ),
        ('{"pulse": 210, "cut off', ['{"pulse": 210, "cut off']),
    ],
)
def test_tables_and_json(text, expected):
    assert facts(text) == expected


@pytest.mark.parametrize(
    "reply", ["No.", "Uh, no", "no he isn't", "Well, not really.", "yes a bit"]
)
def test_a_yes_or_no_keeps_its_question(reply):
    expected = [Fact(reply, "Is he awake?")]
    assert split(f"Is he awake? {reply}") == expected
    assert split(f"Is he awake?\n{reply}") == expected
    assert split(messages=[("assistant", "Is he awake?"), ("user", reply)]) == expected


@pytest.mark.parametrize(
    "after", ["No idea.", "No pulse.", "No one knows.", "I do not know.", "No?"]
)
def test_a_question_that_is_not_answered_is_a_fact(after):
    assert split(f"Is it a heart attack? {after}") == [Fact("Is it a heart attack?"), Fact(after)]


def test_a_reply_may_follow_a_pause_or_a_speaker():
    assert Fact("no", "Is he awake?") in split("Is he awake? Uh... no")
    assert split("Doctor: Fever?\nPatient: No.") == [Fact("Patient: No.", "Doctor: Fever?")]


def test_only_the_patient_and_tools_give_evidence():
    chat = [
        ("system", "You are a cardiologist."),
        ("assistant", "Thank you. Where is it?"),
        ("user", "My knee. It is red."),
        ("tool", "ESR 40"),
        ("assistant", "Thanks. Tell me if it is hot."),
        ("user", "Um, yes."),
    ]
    assert facts(messages=chat) == [
        "Where is it? My knee.",
        "It is red.",
        "ESR 40",
        "Tell me if it is hot. Um, yes.",
    ]


def test_a_repeat_is_dropped_unless_it_is_a_new_measurement():
    assert facts("\ufeffCough.\u00a0 HR 70. COUGH", ["HR 70"]) == ["Cough.", "HR 70."]
    assert facts("Day 1:\nHR 70\nDay 2:\nHR 70") == ["Day 1: HR 70", "Day 2: HR 70"]
    assert facts("2024-01-02\nHR 70\n2024-01-03\nHR 70").count("HR 70") == 2


def test_a_stored_copy_of_the_rules_decides_the_split():
    assert json.loads(json.dumps(SPLITTER_RULES)) == SPLITTER_RULES
    rules = copy.deepcopy(SPLITTER_RULES)
    rules["stops"]["titles"] += "; Sgt"
    assert len(Splitter(rules).split("Sgt. Rao fell.")) == 1
    assert len(split("Sgt. Rao fell.")) == 2


PIECES = [
    *["fever", "no", "No", "He", "she", "is", "and", "with", "rash", "Gout", "mother", "today"],
    *["Dr.", "B.", "b.i.d.", "2.5", "60/30", "1.", "e.g.", "www.x.com", "Family history", "Denies"],
    *[".", "?", "!", "...", ",,", ",", ":", "-", "#", "**", "|", "(", ")", '"', "\n", "\n\n", "\t"],
    *["a long stretch of words that may fill a wrapped line", '{"pulse": 80}', "|---|", "\n- "],
]
texts = st.lists(
    st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", " ", ""])), max_size=25
).map(lambda parts: "".join(map("".join, parts)))


@seeded
@given(
    texts,
    st.sampled_from([".", "?", "!", "...", " vitamin D.", " type A.", " 5 mg b.i.d.", " etc."]),
    st.sampled_from([" ", "\n", "\n\n"]),
    st.sampled_from(
        ["He cannot breathe.", "i took them all", "No pulse.", "She has E. coli sepsis."]
    ),
)
def test_an_appended_sentence_comes_out_as_it_does_alone(text, ending, space, sentence):
    assert split(f"{text} it{ending}{space}{sentence}")[-1].text == sentence


@seeded
@given(texts)
def test_no_word_is_dropped(text):
    kept = " ".join(facts(text)).lower()
    assert all(word in kept for word in re.findall("[a-z]+", text.lower()))


@seeded
@given(texts | st.text())
def test_sentences_keep_their_place(text):
    end = 0
    for sentence in find_sentences(text):
        assert end <= sentence.start < sentence.end
        assert text[sentence.start : sentence.end] == sentence.text
        end = sentence.end


@pytest.mark.parametrize(
    "unit",
    ["a.", ".", " ", "a ", "a:\n", '{"a":', '["', "|a", "|a|1|\n", "um? ", "a,\n", "\u0301", "1"],
)
def test_cost_is_linear(unit):
    def seconds(size):
        start = time.process_time()
        split(unit * (size // len(unit)) + "x")
        return time.process_time() - start

    assert seconds(80_000) < 30 * seconds(8_000) + 0.05
