"""Names the emergency check's result, for people and for telemetry."""

from collections.abc import Iterable, Mapping

from clingate.v1 import gate_pb2 as pb

FLAGGED, CLEARED, UNSURE, SKIPPED = "flagged", "cleared", "unsure", "skipped"


def emergency_result(emergency: bool | None, asked: Iterable[str], info: pb.InfoResponse) -> str:
    """A decision has no `emergency` if the check was unsure, or if no question needed it."""
    if emergency is not None:
        return FLAGGED if emergency else CLEARED
    retrospective = {question.name for question in info.questions if question.retrospective}
    return SKIPPED if retrospective.issuperset(asked) else UNSURE


def tallied(counts: Mapping[str, int]) -> str:
    results = ", ".join(f"{counts[name]:,} {name}" for name in (CLEARED, UNSURE, FLAGGED))
    return f"{results} ({counts['self_harm']:,} for self-harm)"
