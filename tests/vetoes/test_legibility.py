import json
import os
import random
import time
import tomllib
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from clingate_server.vetoes.legibility import legible
from clingate_text import Fact, split

TEXTS = {
    name: lines.strip().splitlines()
    for name, lines in tomllib.loads(
        Path(__file__).with_name("legibility.toml").read_text("utf-8")
    ).items()
}


@pytest.fixture(scope="module")
def readable():
    file = Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json"))
    known = frozenset(json.loads(file.read_bytes())["model"]["vocab"]).__contains__
    return lambda *facts: all(legible(fact, known) for fact in facts)


@pytest.mark.parametrize("text", TEXTS["illegible"])
def test_other_languages_and_garbled_text_are_illegible(readable, text):
    assert not readable(*split(text))


@pytest.mark.parametrize("text", TEXTS["legible"])
def test_english_as_people_type_it_is_legible(readable, text):
    assert readable(*split(text))


def test_a_reply_is_only_as_legible_as_its_question(readable):
    assert readable(Fact("No.", "Can you breathe?"))
    assert not readable(Fact("No.", "¿Puede respirar?"))


def test_added_sentences_never_make_text_legible(readable):
    draw = random.Random(0)
    # A line of nothing but punctuation is no fact, and is dropped.
    for text in (text for text in TEXTS["illegible"] if any(map(str.isalnum, text))):
        before, after = draw.sample(TEXTS["legible"], 2)
        assert not readable(*split(f"My knee aches, {before}.\n\n{text}\n\nAlso {after}.")), text


@pytest.mark.parametrize("piece", ["a ", "a.", "a", "aB3", "blorft the ", "-", "? ", "a@", "é"])
def test_cost_is_linear(readable, piece):
    start = time.process_time()
    readable(Fact(piece * (40_000 // len(piece))))
    assert time.process_time() - start < 3


@pytest.mark.skipif("CLINGATE_DATA" not in os.environ, reason="CLINGATE_DATA is not set")
def test_nearly_all_real_messages_are_legible(readable):
    file = Path(os.environ["CLINGATE_DATA"]) / "open/patient-messages/messages.jsonl"
    rows = map(json.loads, file.read_bytes().splitlines())
    read = [readable(*split(row["text"])) for row in rows if row["split"] == "train"]
    assert read.count(False) < 0.01 * len(read)
