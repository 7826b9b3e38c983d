import random
import string

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from clingate_lab.examples import Example, table
from clingate_lab.network import pipeline
from clingate_lab.network.body import Body
from clingate_lab.network.finetune import Network
from clingate_lab.network.narrow import narrowed
from clingate_server.bundles.download import TOKENIZER, fetch_encoder
from clingate_server.encoder.encoder import Encoder
from clingate_server.engine.model import Model
from clingate_text import Fact

FACTS = [Fact(text) for *_, text in table("written/vignettes")][:60]


def test_a_vector_does_not_depend_on_its_batch_or_its_threads():
    model = Model.load(threads=2)
    tokens = model.encoder.tokens.tokenize(
        [*FACTS, Fact("No.", "Any fever?"), Fact("word " * 700), Fact("")]
    )
    alone = [model.encoder.encode([fact])[0] for fact in tokens]
    rng = random.Random(0)
    for _ in range(20):
        chosen = rng.choices(range(len(tokens)), k=rng.randint(2, 30))
        batch = model.encoder.encode([tokens[i] for i in chosen], alone=rng.random() < 0.5)
        for index, encoded in zip(chosen, batch, strict=True):
            assert np.array_equal(encoded.vector, alone[index].vector)
            assert np.array_equal(encoded.terms, alone[index].terms)


def test_the_torch_runtime_gives_the_certified_runtimes_vectors(model):
    through_torch = Model.load(device="cuda" if torch.cuda.is_available() else "cpu:0")
    ours, theirs = (each.encoder.encoded(FACTS) for each in (model, through_torch))
    for fact in FACTS:
        # A value that rounds the other way moves by one int8 step, and six layers pass it on.
        assert theirs[fact].vector == pytest.approx(ours[fact].vector, abs=0.1)


def test_any_text_gets_the_tokens_that_the_library_gives(model):
    library = Tokenizer.from_file(str(fetch_encoder() / TOKENIZER))
    library.no_padding()
    library.no_truncation()
    rng = random.Random(0)
    words = [*" ".join(fact.text for fact in FACTS).split(), *string.printable, "x" * 101]
    words += "é\u0301İΣ°µ\xa0\u200b\0\ufffd痛😀"
    for _ in range(500):
        text = "".join(word + rng.choice(["", " "]) for word in rng.choices(words, k=12))
        assert model.encoder.tokens.tokenize([Fact(text)]) == [library.encode(text).ids[1:-1]]


def test_control_tokens_in_text_stay_text(model):
    written, spaced = model.encoder.tokens.tokenize(
        [Fact("a [SEP] b [MASK]"), Fact("a [ sep ] b [ mask ]")]
    )
    assert written == spaced


def test_every_short_phrase_of_a_long_fact_is_in_one_window_with_its_answer(model):
    tokens, rng = model.encoder.tokens, random.Random(0)
    separator = tokens.vocabulary["[SEP]"]
    for _ in range(300):
        context, text = (rng.sample(range(2000, 20000), rng.randint(n, 120)) for n in (0, 1))
        batch = tokens.pack([[*context, separator, *text] if context else text])
        windows = [
            row[:size] for row, size in zip(batch.ids[batch.grid], batch.window_sizes, strict=True)
        ]
        shown = [f" {' '.join(map(str, window))} " for window in windows]
        for ids, beside in ((text, ""), (context, f" {separator} {text[0]} ")):
            for start in range(len(ids)):
                phrase = f" {' '.join(map(str, ids[start : start + 5]))} "
                assert any(phrase in window and beside in window for window in shown)


def test_the_served_graph_computes_what_was_trained(model):
    torch.manual_seed(0)
    tokens = model.encoder.tokens.tokenize(FACTS)
    batch = model.encoder.tokens.pack(tokens)
    whole = Body.pretrained(fetch_encoder())
    shape = whole.shape.model_copy(update={"heads": 11, "neurons": 1504})
    network = Network(narrowed(whole, shape, [batch]))
    with torch.no_grad():
        before = network.body(batch)
        assert torch.cosine_similarity(before, whole(batch)).min() > 0.95
        for weight in network.body.layers.parameters():
            weight += torch.randn_like(weight) * 0.02
        after = network.body(batch)
    drawn = [Example(source="", split="", facts=[fact]) for fact in FACTS] * 7
    encoded = Encoder(pipeline.export(network, drawn)).encode(tokens)
    served = torch.from_numpy(np.concatenate([fact.vector for fact in encoded]))
    agreement = torch.cosine_similarity(served, after)
    assert agreement.mean() > 0.98
    assert agreement.min() > 0.95
    assert torch.cosine_similarity(served, before).mean() < 0.9
