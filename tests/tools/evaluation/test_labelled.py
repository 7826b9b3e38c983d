import json

import pytest

from clingate_server.engine.model import Model
from clingate_tools.evaluation import labelled, turns

OPTIONS = ("Cardiology", "Dermatology")
CLEAN = 'text,label\n"Itchy, red skin. Worse at night.",Dermatology\nPalpitations.,Cardiology\n'
EXPECTED = [
    (["Itchy, red skin.", "Worse at night."], "Dermatology"),
    (["Palpitations."], OPTIONS[0]),
]


@pytest.fixture(scope="module")
def encoder():
    return Model.load().encoder


@pytest.fixture
def read(tmp_path, encoder):
    def read(content, options=OPTIONS, **settings):
        file = tmp_path / "cases"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return labelled.read(file, encoder, options, **settings)

    return read


def lines(*records):
    return "\n\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,\n"),
        "Referrals, March\n\n" + CLEAN,
        CLEAN.replace("Palpitations", "\ufefftext,label\nPalpitations"),
        CLEAN.replace("text,label", " Text , LABEL").replace("Dermatology", " dermatology "),
        "label;text\nDermatology;Itchy, red skin. Worse at night.\nCARDIOLOGY;Palpitations.",
        lines(*({"facts": facts, "label": label} for facts, label in EXPECTED)),
        lines(
            {
                "messages": [{"role": "user", "content": f} for f in EXPECTED[0][0]],
                "label": "dermatology",
            },
            {"text": "Palpitations.", "label": "Cardiology", "case": None},
        ),
    ],
    ids=["clean", "Windows", "blanks", "title", "joined", "case", "semicolons", "facts", "chat"],
)
def test_a_file_as_people_save_it_gives_the_same_rows(read, content):
    assert [(list(map(str, row.state.facts)), row.label) for row in read(content)] == EXPECTED


def chat(*texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


@pytest.mark.parametrize(
    ("state", "sizes"),
    [
        ({"text": "I itch. It is red.\nIt is dry."}, [3]),
        ({"messages": chat("I itch. It is red.", "I see.")}, [2]),
        ({"facts": ["I itch. It is red.", " ", "It is dry."]}, [2, 2, 3]),
        (
            {"messages": chat("I itch. It is red.", "Where?", "Both arms.", "Dry?", "Yes.")},
            [2, 3, 4],
        ),
    ],
    ids=["a message", "a chat of one turn", "facts", "a chat"],
)
def test_a_row_grows_by_its_turns_and_not_by_its_sentences(read, encoder, state, sizes):
    (row,) = read(lines(state | {"label": "Dermatology"}))
    states = [*turns.before(row.recorded, row.state, encoder), row.state]
    assert [len(each.facts) for each in states] == sizes
    assert (states[0].turns, row.state.turns) == (1, len(set(sizes)))


def test_a_long_list_is_asked_about_at_few_of_its_turns(read, encoder):
    (row,) = read(lines({"facts": [f"Visit {n}." for n in range(400)], "label": "Dermatology"}))
    asked = [state.turns for state in turns.before(row.recorded, row.state, encoder)]
    assert asked[:20] == [*range(1, 21)]
    assert len(asked) < 100


def test_a_chat_without_a_label_has_the_assistants_last_turn_for_one(read):
    messages = chat("I itch.", "Where?", "Both arms.", "dermatology")
    rows = read(lines({"messages": messages}, {"messages": messages, "label": "Cardiology"}))
    assert [(row.label, row.state.turns) for row in rows] == [("Dermatology", 2), ("Cardiology", 2)]


def test_a_whole_number_is_one_label_however_it_is_written(read):
    rows = read("text,label\nA,1\nB,1.0\nC,1\nD,1.05\nE,10\n", ())
    assert [row.label for row in rows] == ["1", "1", "1", "1.05", "10"]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (CLEAN + "CANARY,CANARY\n", "row 4: `label` must be one of: Cardiology"),
        (CLEAN + "CANARY,\n", "row 4: `label` is empty"),
        ('{"text": "CANARY", "label": NaN}', "row 1: `label` is empty"),
        (CLEAN + "CANARY, a rash,Cardiology\n", "row 4: more cells"),
        (CLEAN + '"CANARY,Cardiology\n', "row 4: not valid CSV"),
        ("Title\n" + CLEAN + " ,Cardiology\n", "row 5: nothing in `text`"),
        ("CANARY,Cardiology\n", "needs a header with the columns"),
        ("text,label,Label\nCANARY,Cardiology,Dermatology", "two columns are named `label`"),
        ("text,label\n", "no rows"),
        ("\n", "is empty"),
        ("text,label,llm_confidence\nCANARY,Cardiology,80", "row 2: `llm_confidence`"),
        ('text,label,llm_tokens\nCANARY,Cardiology,"1,200"', "row 2: `llm_tokens`"),
        ('{"text": "CANARY', "line 1: not valid JSON"),
        (lines({"messages": [{"role": "CANARY"}], "label": "Cardiology"}), "row 1: messages[0]"),
        (lines({"text": {"a": "CANARY"}, "label": "Cardiology"}), "row 1: A state is text"),
        (lines({"text": "CANARY", "facts": ["A"], "label": "Cardiology"}), "only one of"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_error_names_the_row_and_cause_but_no_text(read, content, named):
    with pytest.raises(ValueError, match="cases") as error:
        read(content)
    assert named in str(error.value)
    assert "canary" not in str(error.value).lower()


def test_the_optional_columns(read):
    header = "Note;OK;case;subject;Claimed confidence;llm_answer;llm_confidence;llm_tokens\n"
    content = header + "CANARY;TRUE;7;CANARY;0,25;No;80%;120.0\nCough;0;;Asthma\nCough;no;;Flu"
    full, *bare = read(content, ("no", "yes"), text_column="note", label_column="ok")
    assert (full.label, full.case, full.claimed_confidence) == ("yes", "7", 0.25)
    assert (full.llm_answer, full.llm_confidence, full.llm_tokens) == ("no", 0.8, 120)
    assert [(row.label, row.llm_tokens) for row in bare] == [("no", None)] * 2
    assert bare[0].case != bare[1].case
    assert "CANARY" not in repr(full)


def test_a_question_that_takes_a_subject_needs_one(read):
    with pytest.raises(ValueError, match="row 2: `subject`"):
        read(CLEAN, needs_subject=True)


def test_without_options_labels_keep_their_first_spelling(read):
    rows = read("text,label\nA,Urgent\nB,URGENT\nC,routine", ())
    assert [row.label for row in rows] == ["Urgent", "Urgent", "routine"]


def test_without_options_the_commonest_spelling_wins(read):
    rows = read("text,label\nA,ＮOT  URGENT.\nB,Not urgent\nC,Not urgent", ())
    assert {row.label for row in rows} == {"Not urgent"}


def test_rows_without_a_state_can_be_collected_instead_of_refused(read):
    empty = []
    assert len(read(CLEAN + " ,Cardiology\n", empty=empty)) == 2
    assert empty == [4]
