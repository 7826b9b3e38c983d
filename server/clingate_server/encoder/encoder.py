"""The served encoder, in int8 on ONNX Runtime."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import EncoderBundle
from clingate_server.encoder import graph, runtime, sharing
from clingate_server.encoder.tokens import Ids, Tokens
from clingate_server.reading import Encoded, Floats, Ints
from clingate_text import Fact, Splitter

# Work is done in runs of about this many tokens, which bounds memory and stays in cache.
# It is enough that a run's fixed cost is small, and few enough that nobody waits long for a core.
_RUN_TOKENS, _GPU_RUN_TOKENS = 1024, 8192
# A run is too little work to share among more.
_MAX_THREADS = 4
# What a caller has to do meanwhile takes about this share of the time to encode the same text.
_MEANWHILE = 0.25
# Processors round floats differently, which can move an int8 activation by a step.
_REFERENCE_TOLERANCE = 0.02
_REFERENCE_VALUES = 16


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors) + 1e-12)
    return vectors / lengths[..., None]  # type: ignore[no-any-return]


class Encoder:
    """All that a fitted head may read comes from here, and `hash` covers all of it."""

    def __init__(self, bundle: EncoderBundle, threads: int = 1, device: str = "cpu") -> None:
        manifest, tensors = bundle
        shape = manifest.shape
        self.hash, self.width = bundle.hash, shape.width
        self.split = Splitter(manifest.splitter).split
        pieces = tensors["vocabulary"].tobytes().decode().split("\n")
        self.tokens = Tokens(pieces, shape.window, shape.overlap)
        self._words = tensors["words.weight"], tensors["words.step"]
        self._meaning = runtime.Linear(tensors["meaning.weight"], tensors["meaning.bias"])
        model = graph.build(shape, tensors)
        self.run_tokens = _RUN_TOKENS if device == "cpu" else _GPU_RUN_TOKENS
        self._threads = min(threads, _MAX_THREADS) if device == "cpu" else 1
        if device == "cpu":
            self._session = runtime.session(model)
        else:
            from clingate_server.encoder.torch_runtime import TorchSession

            self._session = TorchSession(model, device)
        for text, expected in manifest.references.items():
            found = self.reference(text)
            if len(found) != len(expected) or not np.allclose(
                found, expected, 0, _REFERENCE_TOLERANCE
            ):
                raise BundleError(
                    "The encoder does not reproduce its reference outputs on this runtime, so "
                    "no certificate would hold."
                )

    def reference(self, text: str) -> list[float]:
        """Numbers that change if the text is split, tokenized or encoded in another way."""
        encoded = self.encode(self.tokens.tokenize(self.split(text)))
        meanings = self.meanings(np.concatenate([each.vector for each in encoded]))
        return [*(each.tokens for each in encoded), *meanings.mean(0)[:_REFERENCE_VALUES].tolist()]

    def words(self, ids: Ints) -> Floats:
        """Each token's vector, before any context."""
        integers, steps = self._words
        return integers.take(ids, 0) * steps.take(ids, 0)

    def meanings(self, vectors: Floats) -> Floats:
        """Unit vectors whose dot product is a likeness of meaning."""
        return unit(self._meaning(vectors))

    def encoded(self, texts: Iterable[Fact]) -> dict[Fact, Encoded]:
        """For work outside the engine, which has a cache and a queue of its own."""
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, self.encode(self.tokens.tokenize(distinct)), strict=True))

    def encode(
        self,
        tokens: Sequence[Ids],
        alone: bool = True,
        meanwhile: Callable[[], object] | None = None,
    ) -> list[Encoded]:
        """Each fact's vectors and terms, identical to the bit whatever else is in the batch.

        A call that is `alone` spreads over the cores. That is quicker, but takes more CPU. If it
        does spread, it may run `meanwhile`, which is other work on these facts, as it waits.
        """
        threads = self._threads if alone else 1
        encoded, start, total = [], 0, 0
        for end, fact in enumerate(tokens, 1):
            total += len(fact)
            if total >= self.run_tokens or end == len(tokens):
                encoded += self._run(tokens[start:end], threads, None if start else meanwhile)
                start, total = end, 0
        return encoded

    def _run(
        self, tokens: Sequence[Ids], threads: int, meanwhile: Callable[[], object] | None
    ) -> list[Encoded]:
        by_fact = [*map(self.tokens.windows, tokens)]
        windows = [*chain(*by_fact)]
        sizes = [len(window) + 1 for window in windows]
        own, *others = sharing.shares(sizes, threads, sum(sizes) * _MEANWHILE if meanwhile else 0)
        results = [
            sharing.start(partial(self._vectors, [windows[at] for at in share]), threads - 1)
            for share in others
        ]
        vectors = mine = self._vectors([windows[at] for at in own])
        terms = self.tokens.terms(tokens)
        if others:
            vectors = np.empty((len(windows), self.width), np.float32)
            vectors[own] = mine
            if meanwhile:
                meanwhile()
            for share, result in zip(others, results, strict=True):
                vectors[share] = result()
        spans = pairwise(accumulate(map(len, by_fact), initial=0))
        # Copied, so that a cached fact does not keep its whole batch in memory.
        return [
            Encoded(vectors[start:end].copy(), its, len(fact))
            for (start, end), its, fact in zip(spans, terms, tokens, strict=True)
        ]

    def _vectors(self, windows: Sequence[Ids]) -> Floats:
        layout = self.tokens.lay_out(windows)
        (vectors,) = self._session.run([graph.OUTPUT], graph.inputs(layout, self.words(layout.ids)))
        return vectors[:, 0]  # type: ignore[no-any-return]
