"""Finds out whether a wrapper's questions skip the emergency check."""

from collections.abc import Mapping
from dataclasses import replace

from clingate import _request
from clingate._questions import Ask
from clingate.v1 import gate_pb2 as pb

# A gate can always tell whether this is an emergency, so it says so unless it did not check.
PLAIN_STATE = "A 41-year-old woman has had dry, flaky skin on her shins since last winter."


def probe(asks: Mapping[str, Ask], key: str) -> pb.DecideRequest:
    """Only the gate knows what an ad hoc question was fitted as, so the question is put to it."""
    return _request.build(PLAIN_STATE, {**asks, key: replace(asks[key], subject="Psoriasis")}, None)
