"""Describes what is being served."""

from collections.abc import Collection
from dataclasses import asdict
from importlib.metadata import version

from clingate.v1 import gate_pb2 as pb
from clingate_server.bundles.manifests import HeadManifest, Manifest
from clingate_server.engine.limits import Limits
from clingate_server.engine.model import Model
from clingate_server.question import MAX_ERROR_GRID, MAX_OPTIONS, Certificate


def describe(model: Model, limits: Limits, uncertified: Collection[str]) -> pb.InfoResponse:
    info = pb.InfoResponse(
        version=version("clingate"),
        bundle_hash=model.hash,
        limits=pb.Limits(**asdict(limits), max_options=MAX_OPTIONS),
        max_error_grid=MAX_ERROR_GRID,
    )
    for name, question in model.questions.items():
        info.questions.add(
            name=name,
            type=pb.QuestionType.Value(f"QUESTION_TYPE_{question.type.upper()}"),
            description=question.description,
            options=question.options,
            never_acts=question.never_acts,
            takes_subject=question.takes_subject,
            retrospective=question.retrospective,
            certificates=[_certificate(certificate) for certificate in question.certificates],
            bundle=model.catalogue.bundle_of[name],
            operator_threshold=question.uncertified_threshold if name in uncertified else None,
        )
    dated: list[Manifest | HeadManifest] = [model.full.manifest]
    dated += [each.manifest for each in model.beside]
    for each in dated:
        info.bundles.add(name=each.name, created=each.created, source=each.source)
    for name in sorted({*model.catalogue.bundle_of.values()} - {each.name for each in dated}):
        info.bundles.add(name=name)
    return info


def _certificate(certificate: Certificate) -> pb.Certificate:
    return pb.Certificate(
        population=certificate.population,
        option=certificate.option,
        thresholds=[
            pb.Threshold(max_error=max_error, p_act=found.p_act, coverage=found.coverage)
            for max_error, found in sorted(certificate.thresholds.items())
        ],
        confidence_level=certificate.confidence_level,
        data=certificate.data,
        cases=certificate.cases,
        labelled_by=certificate.labelled_by,
        approximate=certificate.approximate,
        llms=certificate.llms,
    )
