"""Answers a fitted question from its bundle."""

from collections.abc import Sequence

import numpy as np

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import HeadBundle
from clingate_server.encoder.encoder import Encoder
from clingate_server.heads.fitted import tally, vetoes
from clingate_server.heads.fitted.experts import Experts
from clingate_server.heads.fitted.features import Reader
from clingate_server.heads.fitted.settings import Settings
from clingate_server.heads.fitted.stored import checked
from clingate_server.heads.state import State
from clingate_server.reading import Encoded, Estimate, Query, Tensors
from clingate_text import Fact

_TOLERANCE = 2e-3


class Fitted:
    def __init__(self, bundle: HeadBundle, encoder: Encoder) -> None:
        self._encoder, self._weights = encoder, bundle.tensors
        self._settings = settings = checked(bundle, self._encoder.width)
        self._reader = Reader(self._encoder, settings.words)
        self._experts = Experts(bundle.tensors, settings.numbers)
        takes_subject = bundle.manifest.questions[0].takes_subject
        for text, expected in settings.references.items():
            found = reference(text, takes_subject, self._encoder, settings, bundle.tensors)
            if len(found) != len(expected) or not np.allclose(
                found, expected, _TOLERANCE, _TOLERANCE
            ):
                raise BundleError(
                    f"Bundle {bundle.manifest.name} does not reproduce its reference outputs, so "
                    "its certificates would not hold. Copy or fit it again."
                )

    def texts(self, query: Query) -> Sequence[Fact]:
        return [Fact(query.subject)] if query.subject else []

    def estimate(self, state: State, queries: Sequence[Query]) -> Sequence[Estimate]:
        reader, weights, settings = self._reader, self._weights, self._settings
        pieces, estimates = reader.pieces(state.facts, state.encoded), []
        for query, checks in zip(
            queries, vetoes.checks(state, queries, self._encoder), strict=True
        ):
            subject = reader.pieces(self.texts(query), query.encoded)
            votes = self._experts(reader.features(pieces, subject, query.numbers))
            shares = tally.probabilities(votes, weights)
            known = query.numbers.keys() == {*settings.numbers} and tally.known(
                votes, shares, weights
            )
            choice = query.question.options[shares.argmax()]
            estimates.append(
                Estimate(
                    shares.tolist(),
                    float(tally.p_act(votes, shares, weights)),
                    checks.population(choice, settings.allowed) if known else None,
                    float(tally.caution(votes.signs, weights)),
                )
            )
        return estimates


def reference(
    text: str, takes_subject: bool, encoder: Encoder, settings: Settings, weights: Tensors
) -> list[float]:
    """Numbers that change if the head, or a word list, reads the text in another way."""
    reader, facts = Reader(encoder, settings.words), encoder.split(text)
    tokens = encoder.tokens.tokenize(facts)
    batch = encoder.tokens.pack(tokens)
    # The encoder checks its own vectors, which differ a little between processors. Word vectors
    # stand in for them, so that the head can be held to a tight tolerance.
    encoded = [
        Encoded(encoder.words(np.array(ids[:windows])), terms, len(ids))
        for ids, windows, terms in zip(tokens, batch.windows_per_fact, batch.terms, strict=True)
    ]
    pieces = reader.pieces(facts, encoded)
    found = reader.features(pieces, pieces[:takes_subject], dict.fromkeys(settings.numbers, 0.5))
    votes = Experts(weights, settings.numbers)(found)
    shares = tally.probabilities(votes, weights)
    parts = (
        shares,
        tally.p_act(votes, shares, weights),
        tally.familiarity(votes.likeness, shares, weights),
        tally.caution(votes.signs, weights),
        votes.scores.std(-1),
        votes.likeness.max(-1),
        votes.signs,
    )
    return [round(value, 5) for value in np.hstack(parts).tolist()]
