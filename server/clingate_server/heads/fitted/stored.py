"""What a fitted bundle must hold. One that holds anything else is refused before it is asked."""

import numpy as np
from pydantic import ValidationError

from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.folder import MANIFEST
from clingate_server.bundles.manifests import HeadBundle
from clingate_server.heads.fitted.experts import LIKENESSES, SUBJECT, UNSEEN
from clingate_server.heads.fitted.features import MATCH, SUBJECT_VIEWS, VIEWS
from clingate_server.heads.fitted.settings import VERSION, Settings
from clingate_server.question import Question
from clingate_server.reading import Tensors


def checked(bundle: HeadBundle, width: int) -> Settings:
    """The settings of a bundle whose tensors fit its question and vectors of this width."""
    manifest, tensors = bundle

    def damaged(cause: str) -> BundleError:
        return BundleError(f"Bundle {manifest.name} is damaged: {cause}. Copy or fit it again.")

    if manifest.settings.get("features", VERSION) != VERSION:
        raise BundleError(
            f"Bundle {manifest.name} was fitted by a later release. Upgrade clingate."
        )
    try:
        settings = Settings.model_validate(manifest.settings)
    except ValidationError:
        raise damaged(f"the settings in {MANIFEST} are not valid") from None
    if not settings.references:
        raise damaged(f"{MANIFEST} has no reference outputs")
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

    options, views = len(question.options), VIEWS + SUBJECT_VIEWS * question.takes_subject
    # Two read the lexicon, one the scalars, and one nothing at all.
    experts = views + 4
    measures = MATCH * question.takes_subject + len(settings.numbers)
    keys, knots, bands = last("lexicon.keys"), last("scalars.knots"), last("domain.bands")
    return {
        "lexicon.keys": (max(keys, 1),),
        "lexicon.idf": (keys,),
        "lexicon.weight": (keys, 3 * options),
        "views.weight": (views, width, options),
        "scalars.knots": (UNSEEN + measures, knots),
        "scalars.weight": ((UNSEEN + measures) * (knots - 1), options),
        "experts.bias": (experts, options),
        "mix.weight": (2, experts),
        "act.weight": (options, 2 + 2 * experts + SUBJECT),
        "act.bias": (options,),
        "caution": (2,),
        "likeness.centre": (LIKENESSES - 1, width),
        "likeness.weight": (LIKENESSES - 1, width, options),
        "unseen.weight": (1 + LIKENESSES,),
        "unseen.cut": (1,),
        "domain.axes": (width, last("domain.axes")),
        "domain.bands": (bands,),
        "domain.low": (SUBJECT + measures,),
        "domain.high": (bands + 1, SUBJECT + measures),
    }
