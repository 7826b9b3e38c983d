"""From the pretrained model to the served encoder: tune it whole, narrow it, and tune it again."""

import json
import random
from collections.abc import Iterable, Sequence

import numpy as np
import torch

from clingate_lab import augment
from clingate_lab.examples import DATA, Example
from clingate_lab.network.body import PRETRAINED, Body, vocabulary
from clingate_lab.network.finetune import BATCH, Network, finetune
from clingate_lab.network.narrow import narrowed
from clingate_server.bundles import download
from clingate_server.bundles.folder import weights_hash
from clingate_server.bundles.manifests import EncoderBundle, EncoderManifest
from clingate_server.encoder.encoder import Encoder
from clingate_server.encoder.tokens import Batch, Tokens
from clingate_server.reading import Floats, Tensors
from clingate_text import SPLITTER_RULES, Fact

SHAPE = PRETRAINED.model_copy(update={"heads": 4, "neurons": 384})
REFERENCES: list[str] = json.loads((DATA / "references.json").read_bytes())
_WHOLE_RATE, _NARROW_RATE = 1.5e-4, 2.5e-4


def train(
    examples: Sequence[Example], *, epochs: int, seed: int, device: str
) -> tuple[EncoderBundle, Tensors]:
    """The encoder, and its pool's weights."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    folder = download.fetch_encoder()
    tokens = Tokens(vocabulary(folder), SHAPE.window, SHAPE.overlap)
    network, drawn = Network(Body.pretrained(folder)), draw(examples, epochs, rng)
    taught = lessons(network, drawn, (fact for example in examples for fact in example.facts))
    network.body.to(device)
    finetune(network, draw(examples, 1, rng), tokens, {}, _WHOLE_RATE, rng)
    network.body = narrowed(network.body.cpu(), SHAPE, sample(drawn, tokens, 16)).to(device)
    finetune(network, drawn, tokens, taught, _NARROW_RATE, rng)
    return export(network.cpu(), draw(examples, 1, rng)), network.pool.export()


def draw(examples: Sequence[Example], epochs: int, rng: random.Random) -> list[Example]:
    passes = [list(augment.epoch(examples, rng)) for _ in range(epochs)]
    return [example for each in passes for example in rng.sample(each, len(each))]


def sample(drawn: Sequence[Example], tokens: Tokens, batches: int) -> list[Batch]:
    groups = (drawn[start : start + BATCH] for start in range(0, batches * BATCH, BATCH))
    return [tokens.pack(tokens.tokenize([f for e in group for f in e.facts])) for group in groups]


def lessons(
    teacher: Network, drawn: Sequence[Example], facts: Iterable[Fact]
) -> dict[Fact, Floats]:
    """The teacher's vector, less their mean, for each of these facts that was drawn."""
    wanted = {fact for example in drawn for fact in example.facts}
    encoder = Encoder(export(teacher, drawn), torch.get_num_threads())
    encoded = encoder.encoded(fact for fact in facts if fact in wanted)
    vectors = np.array([each.vector.mean(0) for each in encoded.values()])
    return dict(zip(encoded, vectors - vectors.mean(0), strict=True))


def export(network: Network, drawn: Sequence[Example]) -> EncoderBundle:
    """The encoder as it is served, with its activations' ranges taken from the first examples."""
    pieces, shape = vocabulary(download.fetch_encoder()), network.body.shape
    tensors = network.body.export(sample(drawn, Tokens(pieces, shape.window, shape.overlap), 8))
    tensors["vocabulary"] = np.frombuffer("\n".join(pieces).encode(), np.uint8)
    tensors |= {f"meaning.{n}": v.numpy().T.copy() for n, v in network.meaning.state_dict().items()}
    manifest = EncoderManifest(
        origin=f"{download.REPOSITORY} at {download.REVISION}",
        shape=shape,
        splitter=SPLITTER_RULES,
        weights_sha256=weights_hash(tensors),
    )
    encoder = Encoder(EncoderBundle(manifest, tensors))
    references = {text: encoder.reference(text) for text in REFERENCES}
    return EncoderBundle(manifest.model_copy(update={"references": references}), tensors)
