"""Serves a question that a user fitted: features, then the experts' votes, then the head."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from clingate_server.bundles.errors import BundleError
from clingate_server.format1.bundle import MANIFEST, HeadBundle
from clingate_server.format1.encoder import Encoded
from clingate_server.format1.evidence import Terms
from clingate_server.format1.features import MATCH, WORDS, Features, Piece, features
from clingate_server.format1.full import State
from clingate_server.question import Question, Stored
from clingate_server.reading import Estimate, Floats, Ints, Query, Tensors

# The places in `Votes.signs`. A subject's `Features.match` follows, and then the numbers.
TOKENS, FACTS, DENIED, OUTSIDE, ILLEGIBLE, UNSEEN, STRANGE, SUBJECT = range(8)


class Votes(NamedTuple):
    # A row for each expert, and a column for each option.
    scores: Floats
    # Measures of how like the fitted cases the state is.
    signs: Floats


def weighted(features: Features, keys: Ints, idf: Floats) -> Terms:
    """The state's TF-IDF vector over a lexicon of sorted keys, whose row 0 is for any other."""
    rows = keys.searchsorted(features.keys, "right") - 1
    rows[keys[rows] != features.keys] = 0
    values = (1 + np.log(features.counts, dtype=np.float32)) * idf[rows]
    return Terms(rows, values / np.sqrt(values @ values))


def scalars(features: Features, numbers: Sequence[str]) -> list[float]:
    given = (features.numbers.get(name, 0.0) for name in numbers)
    return [*features.signs[:ILLEGIBLE], *features.match, *given]


def hinges(values: Floats, knots: Floats) -> Floats:
    """How far each value is through each of its spans, so that a line in these can bend."""
    through = (values[..., None] - knots[:, :-1]) / np.maximum(np.diff(knots), 1e-9)
    return through.clip(0, 1).reshape(*values.shape[:-1], -1)  # type: ignore[no-any-return]


class Experts:
    def __init__(self, tensors: Tensors, numbers: Sequence[str]) -> None:
        # The lexicon's table is most of the bundle, so it stays in half precision.
        self._table = tensors["lexicon.weight"]
        self._keys = tensors["lexicon.keys"].astype(np.int64)
        self._weights = {
            name: tensor.astype(np.float32)
            for name, tensor in tensors.items()
            if name not in ("lexicon.weight", "lexicon.keys")
        }
        self._numbers = numbers

    def __call__(self, features: Features) -> Votes:
        weights, bias = self._weights, self._weights["experts.bias"]
        rows, values = weighted(features, self._keys, weights["lexicon.idf"])
        known = rows.nonzero()[0]
        lexical = values[known] @ self._table.take(rows[known], 0).astype(np.float32)
        views = (features.views[:, None] @ weights["views.weight"])[:, 0]
        measured = np.array(scalars(features, self._numbers)).clip(-1e30, 1e30).astype(np.float32)
        bent = hinges(measured, weights["scalars.knots"]) @ weights["scalars.weight"]
        # The last expert is a bias alone: how common each option is.
        scores = bias.copy()
        scores[:-1] += np.concatenate([lexical, views.ravel(), bent]).reshape(-1, bias.shape[1])

        words = rows[: features.keys.searchsorted(WORDS)]
        unseen = 1 - np.count_nonzero(words) / max(len(words), 1)
        offset = features.views[0] - weights["domain.centre"]
        explained = offset @ weights["domain.axes"]
        strange = offset @ offset - explained @ explained
        signs = np.array([*features.signs, unseen, strange, *measured[ILLEGIBLE:]], np.float32)
        return Votes(scores, signs)


def shortness(signs: Floats) -> Floats:
    """From 1 towards 0 as a state grows. An expert's weight slides between two ends with it."""
    return 1 / (1 + np.exp(signs[..., TOKENS, None] - 3.5))  # type: ignore[no-any-return]


def probabilities(votes: Votes, weights: Tensors) -> Floats:
    short, (if_short, if_long) = shortness(votes.signs), weights["mix.weight"]
    logits = ((short * if_short + (1 - short) * if_long)[..., None] * votes.scores).sum(-2)
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)  # type: ignore[no-any-return]


def act_features(votes: Votes, shares: Floats) -> Floats:
    """The odds of the two likeliest options, each expert's view of the choice, and the signs."""
    leading = np.sort(shares)[..., -2:]
    odds = np.log((leading + 1e-4) / (1 - leading + 1e-4))
    chosen = np.take_along_axis(votes.scores, shares.argmax(-1)[..., None, None], -1)[..., 0]
    behind = votes.scores.max(-1) - chosen
    return np.concatenate([odds, chosen, behind, votes.signs[..., :SUBJECT]], -1)


def p_act(votes: Votes, shares: Floats, weights: Tensors) -> NDArray[np.float64]:
    choice = shares.argmax(-1)
    logit = (act_features(votes, shares) * weights["act.weight"][choice]).sum(-1)
    logit = logit + weights["act.bias"][choice]
    return 0.5 + 0.5 * np.tanh(np.clip(logit, -30, 30, dtype=np.float64) / 2)  # type: ignore[no-any-return]


def in_range(signs: Floats, weights: Tensors) -> NDArray[np.bool_]:
    """Whether every sign has a value that fitted cases of about this length had."""
    high = weights["domain.high"][weights["domain.bands"].searchsorted(signs[..., TOKENS])]
    return ((weights["domain.low"] <= signs) & (signs <= high)).all(-1)  # type: ignore[return-value]


def caution(signs: Floats, weights: Tensors) -> NDArray[np.float64]:
    """A short state needs better odds, because its next fact may overturn the answer."""
    settled, power = weights["caution"]
    return np.exp(power * np.maximum(settled - signs[..., TOKENS], 0), dtype=np.float64)  # type: ignore[no-any-return]


class Fitted:
    def __init__(self, bundle: HeadBundle, width: int) -> None:
        self._numbers = checked(bundle, width).numbers
        self._experts = Experts(bundle.tensors, self._numbers)
        self._weights = bundle.tensors

    def estimate(
        self, state: State, pieces: Sequence[Piece], query: Query, about: Encoded | None
    ) -> Estimate:
        votes, weights = self._experts(features(state, pieces, query, about)), self._weights
        shares = probabilities(votes, weights)
        known = query.numbers.keys() == {*self._numbers} and in_range(votes.signs, weights)
        return Estimate(
            shares.tolist(),
            float(p_act(votes, shares, weights)),
            "fitted" if known else None,
            float(caution(votes.signs, weights)),
        )


class Settings(Stored):
    features: Literal[1]
    # The names that `Ask.numbers` must have: no more, and no fewer.
    numbers: tuple[str, ...]


def checked(bundle: HeadBundle, width: int) -> Settings:
    """The settings of a bundle whose tensors fit its question and vectors of this width."""
    manifest, tensors = bundle

    def damaged(cause: str) -> BundleError:
        return BundleError(f"Bundle {manifest.name} is damaged: {cause}. Copy or fit it again.")

    try:
        settings = Settings.model_validate(manifest.settings)
    except ValidationError:
        raise damaged(f"the settings in {MANIFEST} are not valid") from None
    if len(manifest.questions) != 1:
        raise damaged(f"{MANIFEST} must have one question")
    for name, shape in _shapes(tensors, manifest.questions[0], settings, width).items():
        if name not in tensors:
            raise damaged(f"{name} is missing")
        if tensors[name].shape != shape:
            raise damaged(f"{name} has shape {tensors[name].shape}, and its question needs {shape}")
        if not np.isfinite(tensors[name]).all():
            raise damaged(f"{name} holds a value that is not finite")
    return settings


def _shapes(
    tensors: Tensors, question: Question, settings: Settings, width: int
) -> dict[str, tuple[int, ...]]:
    def last(name: str) -> int:
        return (0, *np.shape(tensors.get(name, ())))[-1]

    options, views = len(question.options), 4 if question.takes_subject else 2
    # Two read the lexicon, one the scalars, and one nothing at all.
    experts = views + 4
    measures = MATCH * question.takes_subject + len(settings.numbers)
    keys, knots, bands = last("lexicon.keys"), last("scalars.knots"), last("domain.bands")
    return {
        "lexicon.keys": (max(keys, 1),),
        "lexicon.idf": (keys,),
        "lexicon.weight": (keys, 2 * options),
        "views.weight": (views, width, options),
        "scalars.knots": (ILLEGIBLE + measures, knots),
        "scalars.weight": ((ILLEGIBLE + measures) * (knots - 1), options),
        "experts.bias": (experts, options),
        "mix.weight": (2, experts),
        "act.weight": (options, 2 + 2 * experts + SUBJECT),
        "act.bias": (options,),
        "caution": (2,),
        "domain.centre": (width,),
        "domain.axes": (width, last("domain.axes")),
        "domain.bands": (bands,),
        "domain.low": (SUBJECT + measures,),
        "domain.high": (bands + 1, SUBJECT + measures),
    }
