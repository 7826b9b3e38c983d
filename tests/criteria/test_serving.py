"""Support, verdicts and odd input."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

from clingate import Ask
from clingate._rpc.request import build
from clingate.v1 import gate_pb2 as pb
from clingate_server.bundles import folder as bundle
from clingate_server.engine.engine import Engine
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_server.heads.criteria import vocabulary
from clingate_text import rules

NOTE = [
    "A 58-year-old woman comes to the clinic with two weeks of worsening breathlessness.",
    "She has hypertension and takes lisinopril.",
    "On examination there are crackles at both lung bases and pitting ankle edema.",
    "Echocardiography shows an LVEF of 35%.",
    "Her mother had breast cancer.",
]
ADULT = {"adult": Ask("inclusion", "Age 18 years or older")}


def test_one_criterion_gets_the_answer_that_it_gets_among_others(gate):
    criteria = ["LVEF <= 40%", "Signs of fluid overload", "Prior organ transplant", "Pregnant"]
    asks = {
        f"{q}{i}": Ask(q, c) for q in ("inclusion", "exclusion") for i, c in enumerate(criteria)
    }
    together = gate.decide(NOTE, ask=asks).answers
    assert {
        key: gate.decide(NOTE, ask={key: ask}).answers[key] for key, ask in asks.items()
    } == together


@pytest.mark.parametrize(
    ("criterion", "first"),
    [("LVEF <= 40%", 3), ("Female", 0), ("Use of an ACE inhibitor", 1), ("Peripheral edema", 2)],
)
def test_an_answer_points_to_its_sentence(gate, criterion, first):
    answer = gate.decide(NOTE, ask={"c": Ask("inclusion", criterion)}).answers["c"]
    assert answer.supporting_facts[0] == first


def test_a_certified_answer_acts_only_at_a_certified_error(gate):
    assert gate.decide(NOTE, ask=ADULT, max_error=0.20).act
    assert gate.decide(NOTE, ask=ADULT, max_error=0.02).reason.name == "UNCERTIFIED"


def test_conflicting_values_escalate_and_show_both(gate):
    note, ask = (
        [*NOTE, "Cardiac MRI gave an ejection fraction of 55%."],
        Ask("inclusion", "EF < 40%"),
    )
    answer = gate.decide(note, ask={"c": ask}, max_error=0.3).answers["c"]
    assert (answer.act, answer.reason.name) == (False, "OUT_OF_DOMAIN")
    assert set(answer.supporting_facts) == {3, 5}


@pytest.mark.parametrize(
    "note",
    [
        ["A 58-year-old woman."],
        [*NOTE, *(f"At visit {n} she felt much the same as before." for n in range(300))],
        [*NOTE, "患者には心不全の既往があります。"],
        [*NOTE, "La paciente tiene antecedentes de cáncer y vive con su hija."],
        [
            "My 58-year-old car needs new tires, so book me a slot at the garage on Friday.",
            "Also set an alarm for seven, move fifty dollars to my savings account, and tell me "
            "what the weather will be like in Boston this weekend.",
        ],
    ],
    ids=["short", "long", "japanese", "spanish", "not clinical"],
)
def test_a_record_unlike_the_certified_ones_escalates(gate, note):
    assert gate.decide(note, ask=ADULT, max_error=0.3).reason.name == "OUT_OF_DOMAIN"


@pytest.mark.parametrize(
    "criterion",
    ["年齢18歳以上", "Edad mayor de 18 años", "Severe asthma or hypertension", "Female. " * 500],
    ids=["japanese", "spanish", "ambiguous", "long"],
)
def test_a_criterion_that_cannot_be_vouched_for_escalates(gate, criterion):
    decision = gate.decide(NOTE, ask={"c": Ask("inclusion", criterion)}, max_error=0.3)
    assert decision.reason.name == "OUT_OF_DOMAIN"


@pytest.mark.parametrize(
    ("plain", "odd", "criterion"),
    [
        ("She has diabetes.", "Her dog has diabetes.", "Diabetes"),
        ("The transplant was in 2019.", "The transplant was abandoned.", "Prior transplant"),
        ("She has gout.", "He says that he himself has gout.", "Gout"),
        ("BMI is 24.", "BMI was 24 at age 20.", "BMI < 25"),
        ("LDL was 90 on 2026-05-01.", "LDL was 90 in 2019.", "LDL < 100 mg/dL"),
        ("She takes warfarin.", "Note date: 2026-01-05.\nShe takes warfarin.", "On warfarin"),
    ],
)
def test_only_a_plain_and_current_statement_acts(gate, plain, odd, criterion):
    options = {"ask": {"c": Ask("inclusion", criterion)}, "max_error": 0.3, "as_of": "2026-06-01"}
    assert gate.decide([*NOTE[:-1], plain], **options).act
    assert gate.decide([*NOTE[:-1], odd], **options).reason.name == "OUT_OF_DOMAIN"


def test_an_empty_record_is_insufficient(gate):
    answer = gate.decide("", ask=ADULT).answers["adult"]
    assert (answer.choice, answer.act) == ("insufficient", False)


def test_any_jumble_of_known_words_gets_an_answer(gate):
    rng = random.Random(0)
    cues = [" ".join(words) for words, (kind, _) in vocabulary.PHRASES.items() if kind != "concept"]
    marks = [*"(),;:/<>\n", "and", "or", "not", "stroke", "warfarin", "pregnant", "LVEF", "age"]
    numbers = ["0", "18", "40%", "2 x ULN", "3 months ago", "2026-02-30", "1/2026", "5-9", "140/90"]

    def jumble():
        pools = rng.choices([cues, marks, numbers], [3, 5, 2], k=rng.randint(1, 20))
        return f"{' '.join(map(rng.choice, pools))} x"

    for _ in range(15):
        asks = {f"c{n}": Ask(rng.choice(["inclusion", "exclusion"]), jumble()) for n in range(20)}
        decision = gate.decide([jumble() for _ in range(15)], ask=asks, as_of="2026-06-01")
        assert len(decision.answers) == len(asks)
        for answer in decision.answers.values():
            assert sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-5)


def test_no_phrase_has_two_meanings():
    entries = set(vocabulary.entries())
    assert len(entries) == len({words for words, _ in entries})


def test_every_kind_is_a_concept():
    kinds = {kind for kinds in vocabulary.PARENTS.values() for kind in kinds if kind[0] != "@"}
    assert kinds <= vocabulary.PARENTS.keys()


def edited(tmp_path, **settings):
    folder = shutil.copytree(bundle.SHIPPED.with_name("criteria"), tmp_path / "edited")
    manifest = json.loads((folder / bundle.MANIFEST).read_text())
    manifest["settings"] |= settings
    (folder / bundle.MANIFEST).write_text(json.dumps(manifest))
    return str(folder)


def test_a_bundle_for_other_features_is_refused(tmp_path):
    with pytest.raises(bundle.BundleError, match="train --criteria"):
        Model.load([edited(tmp_path, version=0)])


def assert_lapsed(model, caplog):
    engine = Engine(model, limits=Limits(), lanes=1, max_queue=0, cache_mb=1)
    (answer,) = engine.decide(build(NOTE, ADULT, 0.3)).answers
    assert (answer.choice, answer.reason) == ("met", pb.REASON_UNCERTIFIED)
    assert "train --criteria" in caplog.text


@pytest.mark.parametrize("name", ["grammar", "plain", "cues", "status", "measures"])
def test_an_edit_to_a_word_list_ends_the_certificates(name, monkeypatch, caplog):
    listed = vocabulary.table(name) if name in ("grammar", "plain") else rules.data(name)
    monkeypatch.setitem(listed, "added", {})
    assert_lapsed(Model.load(), caplog)


def test_answers_unlike_the_reference_outputs_end_the_certificates(tmp_path, caplog):
    first, *rest = bundle.read(bundle.SHIPPED.with_name("criteria")).manifest.settings["reference"]
    assert_lapsed(Model.load([edited(tmp_path, reference=[first - 0.2, *rest])]), caplog)


def test_the_shipped_bundle_was_certified_with_these_rules(caplog):
    Model.load()
    assert "train --criteria" not in caplog.text


def test_the_manuals_example_gives_the_choices_that_it_states(address, monkeypatch, capsys):
    monkeypatch.setenv("CLINGATE_ADDRESS", address)
    page = (Path(__file__).parents[2] / "docs/concepts/criteria.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
    printed = [line.split()[1] for line in capsys.readouterr().out.splitlines()]
    assert "The choices are `{}`, `{}`, `{}` and `{}`".format(*printed) in page
