"""Fitting on a labelled file, and serving the result."""

import json
import random
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from typer import BadParameter

from clingate import Ask, Choice
from clingate_server.engine.verdict import choice_of
from clingate_server.evaluation import cases
from clingate_server.model import bundle, facts, legibility
from clingate_server.model.model import Model

DESKS = ["skin", "gut", "joints", "ears"]
OPENING = (
    "A 41-year-old woman comes to the physician for a follow-up examination. She has no history of "
    "serious illness and takes no medications. Vital signs are within normal limits."
)
TOPICS = ["invoice", "password", "parcel"]
FIXTURE = Path(__file__).with_name("desk")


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
        "Set an alarm for seven, and add milk to my shopping list.",
        "qwe zxcv lkjh poiuy mnbv rash asdfg hjklp",
        "Ich habe einen juckenden Ausschlag an beiden Ellenbogen.",
        "I have an itchy rash on my arms. У меня болит грудь.",
        "I do not have an itchy rash. No dry or flaky skin. I have never had eczema or acne.",
        "Rash.",
        " ".join(["I have an itchy rash.", *(f"I saw a nurse on day {n}." for n in range(200))]),
    ],
    ids=["off topic", "gibberish", "German", "Russian", "denied", "short", "diluted"],
)
def test_a_state_unlike_the_cases_is_out_of_domain(desk, state):
    assert desk.reason(state, None, 0.30) == "OUT_OF_DOMAIN"


def test_it_says_how_many_more_cases_a_stricter_bound_needs(desk):
    (strictest,) = desk.report["levels"][0]["certificates"]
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
    assert saved.report["notes"] == ["Rows with no text, which were skipped: 1, from row 284."]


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
    assert found.report["vetoed"]["emergency_unknown"] > 0.05
    assert "--retrospective" in found.report["notes"][-1]


def test_first_acts_stay_inside_the_bound_when_openings_mislead(fit, messages):
    """A message alone is a whole case. But more often a nurse's word follows, and overrules it."""
    rng = random.Random(0)

    def overruled(count):
        texts, labels = rng.choices(messages, k=count), rng.choices(DESKS, k=count)
        return [(t, f"Nurse: send to {x}.", x) for (t, _), x in zip(texts, labels, strict=True)]

    rows = [(f"{text} {word}", label) for text, word, label in overruled(300)]
    found, wrong = fit([*messages, *rows], "--retrospective"), []
    for text, word, label in overruled(100):
        acts = (state for state in (text, f"{text} {word}") if found.reason(state) == "CERTIFIED")
        if first := next(acts, None):
            wrong.append(found.decide(first).answers[0].choice != label)
    assert len(wrong) > 50
    assert sum(wrong) <= 0.2 * len(wrong)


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
    assert tickets.decide(text).answers[0].p_act < 0.9
    assert tickets.reason(text) != "CERTIFIED"


def test_a_few_cases_of_denials_do_not_vouch_for_a_yes_no_answer_on_denials(fit, messages):
    def denied(text):
        return "\n".join(f"No {fact.text.lower()}" for fact in facts.split(text))

    rows = [(text, "yes" if label == "ears" else "no") for text, label in messages]
    found = fit(rows[:150] + [(denied(text), "no") for text, _ in rows[:5]], "--retrospective")
    assert sum(found.reason(text) == "CERTIFIED" for text, _ in rows[150:]) > 15
    assert {found.reason(denied(text)) for text, _ in rows[:5]} == {"OUT_OF_DOMAIN"}


def test_new_certificates_never_replace_the_weights(fit, messages, tmp_path):
    out = shutil.copytree(FIXTURE, tmp_path / "desk")
    with pytest.raises(ValueError, match="bundle desk, which is of another kind"):
        fit(messages, "--calibrate-only", "--out", out, name="specialty")
    assert bundle.read(out).hash == bundle.read(FIXTURE).hash


@pytest.mark.parametrize("name", ["ad_hoc", "a b", "a/b", ".."])
def test_a_name_that_could_not_be_served_is_refused(fit, messages, name):
    with pytest.raises(BadParameter, match="--name"):
        fit(messages, name=name)


def test_a_damaged_bundle_is_refused_by_name_before_it_is_asked(model):
    manifest, tensors = bundle.read(FIXTURE)
    (question,) = manifest.questions
    fewer = question.model_copy(update={"options": question.options[1:]})
    damaged = [
        (manifest.model_copy(update=update), tensors)
        for update in ({"questions": (fewer,)}, {"questions": ()}, {"settings": {}})
    ]
    for name, tensor in tensors.items():
        damaged += [(manifest, {n: t for n, t in tensors.items() if n != name})]
        changes = [tensor[None], *([np.full(tensor.shape, np.nan)] if tensor.size else [])]
        damaged += [(manifest, tensors | {name: changed}) for changed in changes]
    for each in damaged:
        with pytest.raises(bundle.BundleError, match="Bundle desk is damaged"):
            Model(model.unified, beside=[bundle.HeadBundle(*each)])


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
        (list, ("--name", "specialty"), "already served"),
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
    ("name", "label"),
    [("sufficient", "no"), ("emergency", "no"), ("answer_ok", "no"), ("inclusion", "not_met")],
)
def test_calibrate_only_counts_a_case_once_whatever_its_subjects(fit, messages, name, label):
    rows = [
        {"text": f"{OPENING} {text}", "subject": subject, "label": label}
        for text, _ in messages[:30]
        for subject in ("Type 1 diabetes", "Pregnant")
    ]
    found = fit(rows, "--calibrate-only", "--labelled-by", "a model", name=name)
    assert (found.report["cases"], found.question.name) == (30, name)
    assert {each.labelled_by for each in found.question.certificates} == {"a model"}
    assert {each.option for each in found.question.certificates} == {*found.question.options}
    assert "fit on turns" in found.report["notes"][0]


def test_what_fitted_bundles_read_but_do_not_pin_is_unchanged():
    """Each feeds users' answers. To change one, raise features.VERSION and keep the old way."""
    tensors = bundle.read(bundle.SHIPPED).tensors
    domain = {n: t for n, t in tensors.items() if n.startswith(("lexicon.", "lexical.", "domain."))}
    assert bundle.weights_hash(domain)[:16] == "06bdd9a4de337e61"
    words = json.loads(Path(legibility.__file__).with_name("polarity.json").read_bytes())
    assert sha256(json.dumps(words).encode()).hexdigest()[:16] == "1cb95f3e7b09fc16"
    texts = [chr(code) * 2 for code in range(0x2000)] + ["я", "a" * 100, "a" * 101, "1" * 101]
    legible = bytes(legibility.in_known_script([facts.Fact(text)]) for text in texts)
    # Letters that Unicode has had for long, so that Python's version does not matter.
    assert all(legible[:0x400] + legible[0x1E00:0x2000])
    assert not any(legible[0x410:0x450] + legible[0x5D0:0x5EB] + legible[0x905:0x93A])
    assert list(legible[-4:]) == [True, True, False, False]


def test_a_bundle_from_the_first_release_still_answers_the_same(model):
    """Users keep their bundles. If this fails, mend the code: do not fit the fixture again."""
    served = Model(model.unified, beside=[bundle.read(FIXTURE)])
    question = served.questions["desk"]
    for expected in json.loads(FIXTURE.with_suffix(".json").read_bytes()):
        state = cases.State(facts.split(expected["text"]), frozenset())
        (estimate,) = cases.read(served, question, [state])[0].estimates
        assert (choice_of(question, estimate), estimate.population) == tuple(expected["answer"])
        found = [*estimate.probabilities, estimate.score]
        assert found == pytest.approx(expected["probabilities_and_score"], abs=0.03)
