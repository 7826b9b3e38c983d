import random
import string

import numpy as np
import pytest
import torch
from clingate_server.model.tokens import Tokens
from clingate_server.training.student import Student
from tokenizers import Tokenizer

from clingate_server.encoder.encoder import Encoder
from clingate_server.model.download import TOKENIZER, fetch_encoder
from clingate_server.model.model import Model
from clingate_server.training import labels
from clingate_text import Fact

FACTS = [Fact(text) for *_, text in labels.table("written/vignettes")][:60]


def test_a_vector_does_not_depend_on_its_batch_or_its_threads():
    model = Model.load(threads=2)
    tokens = model.tokenize([*FACTS, Fact("No.", "Any fever?"), Fact("word " * 700), Fact("")])
    alone = [model.encode([fact])[0] for fact in tokens]
    rng = random.Random(0)
    for _ in range(20):
        chosen = rng.choices(range(len(tokens)), k=rng.randint(2, 30))
        batch = model.encode([tokens[i] for i in chosen], alone=rng.random() < 0.5)
        for index, encoded in zip(chosen, batch, strict=True):
            assert np.array_equal(encoded.vector, alone[index].vector)
            assert np.array_equal(encoded.terms, alone[index].terms)


def test_the_torch_runtime_gives_the_certified_runtimes_vectors(model):
    through_torch = Model.load(device="cuda" if torch.cuda.is_available() else "cpu:0")
    ours, theirs = (each.encoded(FACTS) for each in (model, through_torch))
    for fact in FACTS:
        # A value that rounds the other way moves by one int8 step.
        assert theirs[fact].vector == pytest.approx(ours[fact].vector, abs=0.03)


def test_any_text_gets_the_tokens_that_the_library_gives(model):
    library = Tokenizer.from_file(str(fetch_encoder() / TOKENIZER))
    library.no_padding()
    rng = random.Random(0)
    words = [*" ".join(fact.text for fact in FACTS).split(), *string.printable, "é", "x" * 101]
    for _ in range(500):
        text = "".join(word + rng.choice(["", " "]) for word in rng.choices(words, k=12))
        assert model.tokenize([Fact(text)]) == [library.encode(text).ids[1:]]


def test_control_tokens_in_text_stay_text(model):
    written, spaced = model.tokenize([Fact("a [SEP] b [MASK]"), Fact("a [ sep ] b [ mask ]")])
    assert written == spaced


def test_the_served_graph_computes_what_was_trained():
    folder = fetch_encoder()
    tokenizer = Tokens(folder / TOKENIZER)
    tokens = tokenizer.tokenize(FACTS)
    batch = tokenizer.pack(tokens)
    torch.manual_seed(0)
    student = Student(folder).eval()
    with torch.no_grad():
        before = student(batch)
        for weight in student.parameters():
            weight += torch.randn_like(weight) * 0.03
        after = student(batch)
    encoded = Encoder(folder, student.export([batch])).encode(tokens)
    served = torch.from_numpy(np.concatenate([fact.vector for fact in encoded]))
    assert torch.cosine_similarity(served, after).min() == pytest.approx(1, abs=0.005)
    assert torch.cosine_similarity(served, before).max() < 0.95
