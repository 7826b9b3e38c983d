import random

import numpy as np
import pytest
import torch

from clingate_server.model.download import TOKENIZER, fetch_encoder
from clingate_server.model.encoder import Encoder
from clingate_server.model.facts import Fact
from clingate_server.model.tokens import Tokens
from clingate_server.training import labels
from clingate_server.training.student import Student

FACTS = [Fact(text) for *_, text in labels.table("written/vignettes")][:60]


def test_a_vector_does_not_depend_on_its_batch(model):
    tokens = model.tokenize([*FACTS, Fact("No.", "Any fever?"), Fact("word " * 700), Fact("")])
    alone = [model.encode([fact])[0] for fact in tokens]
    rng = random.Random(0)
    for _ in range(20):
        chosen = rng.choices(range(len(tokens)), k=rng.randint(2, 30))
        for index, encoded in zip(chosen, model.encode([tokens[i] for i in chosen]), strict=True):
            assert np.array_equal(encoded.vector, alone[index].vector)
            assert np.array_equal(encoded.terms, alone[index].terms)


def test_control_tokens_in_text_stay_text(model):
    written, spaced = model.tokenize([Fact("a [SEP] b [MASK]"), Fact("a [ sep ] b [ mask ]")])
    assert written.tolist() == spaced.tolist()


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
