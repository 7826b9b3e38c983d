"""Fitting on a labelled file, and serving the result."""

import random
import shutil
from pathlib import Path

import pytest
from typer import BadParameter

from clingate import Ask, Choice, Score
from clingate_server.bundles import folder as bundle
from clingate_server.bundles.errors import BundleError
from clingate_server.engine.model import Model
from clingate_text import split
from clingate_tools.evaluation import cases
from clingate_tools.fitting import pipeline
from clingate_tools.fitting.examples import from_file

DESKS = ["skin", "gut", "joints", "ears"]
OPENING = (
    "A 41-year-old woman comes to the physician for a follow-up examination. She has no history of "
    "serious illness and takes no medications. Vital signs are within normal limits."
)
TOPICS = ["invoice", "password", "parcel"]
FORMAT_1 = Path(__file__).parents[2] / "format1/bundles/desk"
RASH = "I have an itchy rash on my arms. It is dry and flaky."


@pytest.fixture(scope="module")
def desk(fit, messages):
    return fit(messages[:140], "--retrospective", "--instructions", "Which desk?")


def test_it_acts_on_most_new_cases_inside_the_bound(desk, messages):
    answers = [(desk.decide(text).answers[0], label) for text, label in messages[140:]]
    wrong = [a.choice != label for a, label in answers if a.threshold <= a.p_act and a.population]
    assert len(wrong) >= 30
    assert sum(wrong) <= 0.1 * len(wrong)
    assert len(wrong) / 40 == pytest.approx(desk.coverage(), abs=0.2)
    (certificate,) = desk.question.certificates
    assert (certificate.approximate, certificate.cases) == (True, 140)
    assert desk.report["bound_on"] == "error"


def test_the_ad_hoc_question_is_recognised_only_word_for_word(desk):
    text = "I have an itchy rash on my arms. It is dry and flaky."
    assert desk.reason(text, Choice("Which desk?", DESKS)) == "CERTIFIED"
    assert desk.reason(text, Choice("Which desk now?", DESKS)) == "UNCERTIFIED"
    assert desk.reason(text, Choice("Which desk?", DESKS[:3])) == "UNCERTIFIED"


@pytest.mark.parametrize(
    "state",
    [
        "What time does the bank close?",
        "asdf qwer zxcv",
        "Tengo un sarpullido en los brazos y me pica mucho.",
        "Set an alarm for seven, and add milk to my shopping list.",
        "qwe zxcv lkjh poiuy mnbv rash asdfg hjklp",
        "Ich habe einen juckenden Ausschlag an beiden Ellenbogen.",
        "I have an itchy rash on my arms. У меня болит грудь.",
        "I do not have an itchy rash. No dry or flaky skin. I have never had eczema or acne.",
        "Rash.",
        " ".join(["I have an itchy rash.", *(f"I saw a nurse on day {n}." for n in range(200))]),
    ],
    ids=[
        "bank",
        "keys",
        "Spanish",
        "off topic",
        "gibberish",
        "German",
        "Russian",
        "denied",
        "short",
        "diluted",
    ],
)
def test_a_state_unlike_the_cases_is_out_of_domain(desk, state):
    assert desk.reason(state, None, 0.30) == "OUT_OF_DOMAIN"


def test_a_label_that_the_data_lacked_mostly_escalates(fit, messages):
    acts = []
    for left_out in DESKS:
        found = fit([row for row in messages if row[1] != left_out], "--retrospective")
        acts += [found.reason(text) == "CERTIFIED" for text, x in messages if x == left_out]
        assert found.coverage() > 0.8
    assert sum(acts) < 0.3 * len(acts)


def test_all_labels_gives_up_that_check_for_coverage(fit, desk, messages):
    found = fit(messages[:140], "--retrospective", "--all-labels")
    assert found.coverage() > desk.coverage()
    assert found.reason("What time does the bank close?") == "OUT_OF_DOMAIN"


@pytest.mark.parametrize(
    "text",
    [
        "My mother has an itchy rash. I have a sore knee.",
        "I used to get heartburn after meals. Now my knee aches.",
        "My ear is blocked with wax. I am also bloated and constipated.",
    ],
)
def test_a_state_that_is_torn_between_two_options_escalates_if_no_case_was(desk, text):
    assert desk.reason(text) == "OUT_OF_DOMAIN"


def test_off_topic_text_acts_only_under_a_label_whose_cases_were_off_topic(fit, messages):
    errands = ["Play some {} music", "Find me a {} restaurant", "Recommend a {} film"]
    kinds = [
        "French",
        "Greek",
        "Indian",
        "Irish",
        "Italian",
        "Korean",
        "Mexican",
        "Polish",
        "Spanish",
        "Thai",
        "Turkish",
    ]
    rows = [
        (f"{errand.format(kind)} for tonight.", "other") for kind in kinds for errand in errands
    ]
    found = fit(messages + rows[:-3], "--retrospective")
    assert found.bundle.manifest.settings["allowed"]["off_topic"] == ["other"]
    assert "CERTIFIED" in {found.reason(text) for text, _ in rows[-3:]}
    assert found.reason("asdf qwer zxcv") == "OUT_OF_DOMAIN"


def test_a_score_keeps_the_order_of_its_levels(fit, messages):
    named = dict(zip(DESKS, ["low", "HIGH", "medium", "low"], strict=True))
    rows, levels = [(text, named[x]) for text, x in messages], ["low", "medium", "high", "top"]
    found = fit(rows, "--levels", "low, medium,high,top", "--instructions", "How bad?")
    question = found.question
    assert (question.type, [*question.options], question.never_acts) == ("score", levels, ("top",))
    answer = found.decide(RASH, Score("How bad?", levels)).answers[0]
    assert (answer.question, answer.choice) == ("mine", "low")
    assert found.coverage() > 0.5


@pytest.mark.parametrize("levels", ["", "low", "low,,high", "low,LOW"])
def test_levels_must_be_distinct_names(fit, messages, levels):
    with pytest.raises(BadParameter, match="--levels"):
        fit(messages, "--levels", levels)


def test_it_says_how_many_more_cases_a_stricter_bound_needs(fit, messages):
    (strictest,) = fit(messages[:80]).report["levels"][0]["certificates"]
    assert strictest["threshold"] is None
    assert 20 <= strictest["more_cases_needed"] <= 1000


def test_a_file_as_people_save_it_gives_the_same_bundle(fit, desk, messages):
    def row(number, text, label):
        return f"{f' {label.upper()} ' if number % 5 == 0 else label};{text}\r\n;\r\n"

    rows = "".join(row(number, *each) for number, each in enumerate(messages[:140]))
    saved = fit(
        f"\ufeffMessages, March\r\n\r\nLabel;Text\r\n{rows}skin;\r\n",
        *("--retrospective", "--instructions", "Which desk?"),
    )
    assert saved.bundle.hash == desk.bundle.hash
    assert saved.report["notes"][0] == "Rows with no text, which were skipped: 1, from row 284."


def test_shuffled_labels_certify_nothing_even_on_copies_or_with_a_common_label(fit, messages):
    rng = random.Random(0)
    rows = [(text, rng.choices("ab", [9, 1])[0]) for text, _ in messages]
    found = fit([*rows, *((f"{t.upper()}  ", label) for t, label in rows)], "--retrospective")
    assert (found.report["cases"], found.report["certified"]) == (180, False)
    assert "no better than guessing" in found.report["notes"][0]
    assert found.reason(messages[0][0], None, 0.30) == "UNCERTIFIED"


def test_each_side_of_a_yes_no_question_is_certified_alone(fit, messages):
    found = fit([(text, "YES" if label == "ears" else "No") for text, label in messages])
    no, yes = found.question.certificates
    assert (found.question.type, no.option, yes.option) == ("noul", "no", "yes")
    assert min(no.thresholds) < min(yes.thresholds)
    assert found.reason("I have crushing chest pain and cannot breathe.") == "EMERGENCY"


def test_the_emergency_checks_cost_is_reported(fit, messages):
    grave = [(f"{text} I have crushing chest pain.", label) for text, label in messages[120:]]
    report = fit(messages[:120] + grave).report
    assert report["vetoed"]["emergency"] >= 0.3
    assert (
        report["levels"][-1]["coverage_if_retrospective"] > report["levels"][-1]["coverage"] + 0.2
    )
    assert "--retrospective" in report["notes"][-1]


def test_certification_sees_the_vetoes_that_are_served(model, messages, tmp_path):
    added = ["I cannot breathe.", "Me duele mucho el pecho.", "Sorry, that was about my dog."]
    texts = [(f"{text} {added[n % 3] * (n < 30)}", x) for n, (text, x) in enumerate(messages)]
    (file := tmp_path / "cases.csv").write_text(
        "text|label\n" + "".join(f"{text}|{label}\n" for text, label in texts)
    )
    result = pipeline.fit(model, from_file(file, model.encoder, "mine"))
    (held, certified), question = result.held_out, result.findings.question
    states = [case.states[0] for case in held.cases]
    served = cases.read(Model(model.full, beside=[result.bundle]), question, states)
    flags = [reading.emergency.flagged for reading in served]
    assert flags == [reading.emergency.flagged for reading in certified]
    assert set(flags) == {True, False, None}
    # The served head has seen these cases, so its own checks let a few more through.
    stopped = [[r.estimates[0].population is None for r in each] for each in (served, certified)]
    assert sum(now and not then for now, then in zip(*stopped, strict=True)) <= 2


@pytest.fixture(scope="module")
def tickets(fit):
    """Templated one-liners with serial numbers, of which no held-out one is answered wrongly."""
    rows = [(f"Ticket {n}: please help with the {TOPICS[n % 3]}.", n % 3) for n in range(270)]
    return fit(rows, "--retrospective")


def test_serial_numbers_may_grow_past_those_fitted(tickets):
    numbers = [*range(400, 430), *range(10_000, 10_030)]
    texts = [f"Ticket {n}: please help with the {TOPICS[n % 3]}." for n in numbers]
    assert [tickets.decide(text).answers[0].choice for text in texts] == [
        str(n % 3) for n in numbers
    ]
    assert sum(tickets.reason(text) == "CERTIFIED" for text in texts) >= 54


@pytest.mark.parametrize("topic", ["invoice parcel", "printer"])
def test_a_close_call_is_doubtful_even_if_no_fitted_case_was_wrong(tickets, topic):
    text = f"Ticket 7: please help with the {topic}."
    clear = "Ticket 7: please help with the invoice."
    assert tickets.decide(text).answers[0].p_act < tickets.decide(clear).answers[0].p_act
    assert tickets.reason(text) != "CERTIFIED"


def test_a_few_cases_of_denials_do_not_vouch_for_a_yes_no_answer_on_denials(fit, messages):
    def denied(text):
        return "\n".join(f"No {fact.text.lower()}" for fact in split(text))

    rows = [(text, "yes" if label == "ears" else "no") for text, label in messages]
    found = fit(rows[:150] + [(denied(text), "no") for text, _ in rows[:5]], "--retrospective")
    assert sum(found.reason(text) == "CERTIFIED" for text, _ in rows[150:]) > 15
    assert {found.reason(denied(text)) for text, _ in rows[:5]} == {"OUT_OF_DOMAIN"}


@pytest.mark.parametrize("old_format", [False, True])
@pytest.mark.parametrize("flags", [("--name", "other"), ("--name", "intent", "--calibrate-only")])
def test_out_keeps_a_bundle_of_another_name_or_kind(fit, desk, tmp_path, old_format, flags):
    out = shutil.copytree(FORMAT_1 if old_format else desk.folder, tmp_path / "out")
    before = (out / bundle.MANIFEST).read_bytes()
    # The file is of no use, so the refusal has to come before the work.
    with pytest.raises(ValueError, match=r"holds the fitted bundle \w+, which would be lost"):
        fit("nothing", "--out", out, *flags)
    assert (out / bundle.MANIFEST).read_bytes() == before


def test_fitting_again_replaces_the_bundle_of_that_name(fit, desk, messages, tmp_path):
    out = shutil.copytree(desk.folder, tmp_path / "out")
    assert fit(messages, out=out).bundle.hash == bundle.read(out).hash != desk.bundle.hash


@pytest.mark.parametrize("name", ["ad_hoc", "a b", "a/b", ".."])
def test_a_name_that_could_not_be_served_is_refused(fit, messages, name):
    with pytest.raises(BadParameter, match="--name"):
        fit(messages, name=name)


def test_no_text_reaches_the_output_or_the_bundle_and_rare_labels_never_act(fit, messages):
    rows = [(f"{text} Zebulon Canary.", label) for text, label in messages[:60]]
    found = fit([*rows, ("My tooth is chipped.", "teeth")], as_json=False)
    assert found.question.never_acts == ("teeth",)
    assert f"clingate serve --model {found.folder}" in found.output
    kept = found.output.encode() + b"".join(file.read_bytes() for file in found.folder.iterdir())
    assert not any(word in kept.lower() for word in (b"zebulon", b"canary", b"itchy"))


@pytest.mark.parametrize(
    ("change", "flags", "named"),
    [
        (lambda rows: rows[:10] * 9, (), "Only 10 cases"),
        (lambda rows: [(text, "skin") for text, _ in rows], (), "there are 1"),
        (lambda rows: [(label + str(n), text) for n, (text, label) in enumerate(rows)], (), "3 c"),
        (lambda rows: [*rows, ("A rash.", "itchy " * 50)], (), "row 182: the label is too long"),
        (lambda rows: [*rows, ("An itchy rash.", "")], (), "row 182: `label` is empty"),
        (list, ("--name", "specialty"), "already served.*--name my_specialty"),
        (list, ("--name", "sufficient"), "--calibrate-only; its labels are: no, yes"),
        (list, ("--levels", "skin,gut"), "row 4: `label` must be one of: skin, gut"),
        (list, ("--calibrate-only",), "mine is not served"),
        (list, ("--takes-subject",), "row 2: `subject`"),
        (list, ("--out", Path(__file__).parent), "not a bundle's"),
        (list, ("--out", "."), "a folder inside it"),
        (list, ("--out", Path(__file__, "out")), "Cannot write"),
    ],
)
def test_an_error_names_the_cause_and_quotes_no_text(fit, messages, change, flags, named):
    with pytest.raises(ValueError, match=named) as error:
        fit(change(messages), *flags)
    assert "itchy" not in str(error.value)


@pytest.mark.parametrize("name", ["intent", "urgency"])
def test_a_question_takes_the_place_of_one_shipped_since_the_first_release(
    fit, messages, model, caplog, name
):
    own = fit(messages[:80], name=name)
    assert caplog.text.count(f"answers {name}, in place of the shipped") == 1
    assert own.decide(messages[0][0]).answers[0].choice == "skin"
    again = fit(messages[80:], "--calibrate-only", name=name, beside=own)
    assert again.bundle.manifest.built_on == own.bundle.manifest.weights_sha256
    assert again.model.questions[name].certificates == again.question.certificates
    rows = [(text, model.questions[name].options[0]) for text, _ in messages[:30]]
    shipped = fit(rows, "--calibrate-only", name=name)
    assert shipped.bundle.manifest.built_on == model.catalogue.weights_of[name]
    with pytest.raises(ValueError, match="already served"):
        fit(messages, name=name, beside=own)
    with pytest.raises(BundleError, match="already served"):
        Model(model.full, beside=[own.bundle, own.bundle])


def test_a_question_can_read_a_subject(fit, messages):
    rows = [
        {"text": text, "subject": f"Send to {to}", "label": "yes" if to == "skin" else "no"}
        for (text, _), to in zip(messages, random.Random(0).choices(DESKS[:2], k=180), strict=True)
    ]
    found = fit(rows, "--takes-subject", "--retrospective")
    answers = (found.decide(messages[1][0], Ask("mine", f"Send to {to}")) for to in DESKS[:2])
    assert [decision.answers[0].choice for decision in answers] == ["yes", "no"]


@pytest.mark.parametrize("right", [True, False])
def test_calibrate_only_certifies_a_shipped_question_as_far_as_it_is_right(fit, messages, right):
    names = {"skin": "Dermatology", "gut": "Gastroenterology"}
    rows = [(t, names[label] if right else "Neurology") for t, label in messages if label in names]
    found = fit(rows, "--calibrate-only", name="specialty")
    assert (found.bundle.manifest.kind, found.bundle.tensors) == ("recertified", {})
    assert {each.cases for each in found.question.certificates} == {90}
    assert (found.coverage(0.20) > 0.3) == right
    assert found.reason(messages[0][0], None, 0.20) == ("CERTIFIED" if right else "UNCERTIFIED")


@pytest.mark.parametrize(
    ("name", "label", "opening"),
    [
        ("sufficient", "no", OPENING),
        ("emergency", "no", OPENING),
        ("answer_ok", "no", "Hello."),
        ("inclusion", "not_met", OPENING),
    ],
)
def test_calibrate_only_counts_a_case_once_whatever_its_subjects(
    fit, messages, name, label, opening
):
    rows = [
        {"text": f"{opening} {text}", "subject": subject, "label": label}
        for text, _ in messages[:30]
        for subject in ("Type 1 diabetes", "Aged 65 years or older")
    ]
    found = fit(rows, "--calibrate-only", "--labelled-by", "a model", name=name)
    assert (found.report["cases"], found.question.name) == (30, name)
    assert {each.labelled_by for each in found.question.certificates} == {"a model"}
    assert {each.option for each in found.question.certificates} == {*found.question.options}
    assert "fit on turns" in found.report["notes"][0]


@pytest.mark.parametrize(("name", "label"), [("intent", "symptom"), ("urgency", "routine")])
def test_calibrate_only_covers_the_populations_that_the_file_has(fit, messages, name, label):
    found = fit([(text, label) for text, _ in messages], "--calibrate-only", name=name)
    assert "short_message" in {each.population for each in found.question.certificates}
    assert (
        found.reason(["I have an itchy rash on my arms.", "It is dry."], None, 0.3) != "CERTIFIED"
    )
    acts = [found.reason(text, None, 0.30) == "CERTIFIED" for text, _ in messages]
    assert sum(acts) / len(acts) == pytest.approx(found.coverage(0.30), abs=0.01)
    assert name == "urgency" or sum(acts) > 60
