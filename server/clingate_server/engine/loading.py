"""Opens what `--model` names: bundles of either format, and checkpoints."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from clingate_server.bundles import folder as bundle
from clingate_server.bundles.download import fetch_encoder
from clingate_server.bundles.errors import BundleError
from clingate_server.bundles.manifests import Bundle, HeadBundle
from clingate_server.engine.catalogue import Frozen
from clingate_server.engine.sources import locate
from clingate_server.heads.checkpoint import published
from clingate_server.heads.checkpoint.served import Checkpoint, header_in
from clingate_server.heads.full import Full, answerable
from clingate_server.question import Question

FROZEN_CACHE_MB = 4
# How many options each has, and whether it takes a subject.
_FORMAT_1_ANSWERS = {
    "specialty": (16, False),
    "sufficient": (2, False),
    "answer_ok": (2, True),
    "emergency": (2, False),
}


def parts_of(
    bundles: Sequence[str],
    encoder: Path | None,
    threads: int,
    device: str,
    cache_mb: int,
    calibrated: bool,
) -> tuple[Full, Checkpoint | None, list[HeadBundle], Frozen | None]:
    """What a `Model` is made of. `Model.load` explains the arguments."""
    folders = [locate(source) for source in bundles]
    theirs = [folder for folder in folders if not (folder / bundle.MANIFEST).exists()]
    older = [folder for folder in folders if _has_format_1(folder)]
    ours = {folder: bundle.read(folder) for folder in folders if folder not in theirs + older}
    fulls = {folder: each for folder, each in ours.items() if isinstance(each, Bundle)}
    for kind, found in (("full bundles", list(fulls)), ("checkpoints", theirs)):
        if len(found) > 1:
            raise BundleError(
                f"{found[0]} and {found[1]} are both {kind}, so they answer the same "
                "questions. Give one of them, or run a sidecar for each."
            )
    stored = next(iter(fulls.values()), None) or bundle.read(bundle.SHIPPED)
    assert isinstance(stored, Bundle)
    _refuse_unanswerable(stored.manifest.name, stored.manifest.questions, answerable(stored))
    full = Full(stored, threads, device)
    beside = [each for each in ours.values() if isinstance(each, HeadBundle)]
    # A shipped head bundle is left out only for the operator's own version, or their encoder.
    shipped = [
        each
        for each in map(bundle.read, bundle.SHIPPED_HEADS)
        if isinstance(each, HeadBundle)
        and each.manifest.built_on == full.encoder.hash
        and not any(_replaces(given, each) for given in beside)
    ]
    header = header_in(theirs[0]) if theirs and calibrated else None
    network = None
    if theirs:
        tier = header.tier if header else None
        network = published.Published(theirs[0], threads, device, tier)
    calibration = theirs[0] / published.CALIBRATION if header and header.format == 1 else None
    frozen = checkpoint = None
    if older or calibration:
        from clingate_server import format1

        frozen = format1.Served(
            older,
            lambda: encoder or fetch_encoder(),
            min(cache_mb, FROZEN_CACHE_MB) << 20,
            network,
            calibration,
            moved_on=not calibrated or bool(header and not calibration),
        )
        for folder in older:
            _check_format_1(folder)
    if network and not (frozen and frozen.slow):
        checkpoint = Checkpoint(network, full, calibrated=bool(header))
    return full, checkpoint, [*shipped, *beside], frozen


def _refuse_unanswerable(
    bundle: str, questions: Iterable[Question], answerable: Mapping[str, tuple[int, bool]]
) -> None:
    """`answerable` has each question's number of options, and whether it takes a subject."""
    for question in questions:
        if answerable.get(question.name) != (len(question.options), question.takes_subject):
            raise BundleError(
                f"Bundle {bundle} has a question, {question.name}, that this release cannot "
                "answer with its weights. Upgrade clingate, or copy the bundle again."
            )


def _replaces(given: HeadBundle, shipped: HeadBundle) -> bool:
    names = {question.name for question in shipped.manifest.questions}
    same_kind = given.manifest.kind == shipped.manifest.kind
    return same_kind and any(question.name in names for question in given.manifest.questions)


def _check_format_1(folder: Path) -> None:
    """The frozen code gives any question that it does not know the answer to `sufficient`."""
    fields = json.loads((folder / bundle.MANIFEST).read_bytes())
    if "kind" not in fields:
        questions = map(Question.model_validate, fields["questions"])
        _refuse_unanswerable(fields["name"], questions, _FORMAT_1_ANSWERS)


def _has_format_1(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / bundle.MANIFEST).read_bytes())["format"] == 1)
    except (OSError, ValueError, LookupError, TypeError):
        return False  # reading it as the current format says what is wrong
