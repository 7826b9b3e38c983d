"""Lets many wrappers, each with one question and one max_error, share their calls to a gate."""

import copy
from collections.abc import Sequence

from clingate import Gate
from clingate._rpc.transport import Transport
from clingate.v1 import gate_pb2 as pb

# These stop an answer at every max_error.
VETOES = (pb.REASON_EMERGENCY, pb.REASON_OUT_OF_DOMAIN)


class Together(Transport):
    """Wrap with `gate`. Asked one of `questions`, it asks them all, and keeps the other answers."""

    def __init__(self, gate: Gate, questions: Sequence[str]) -> None:
        self._inner = gate._transport
        super().__init__(self._inner.address, self._inner.telemetry)
        # One question that is not retrospective would bring the emergency check to the others.
        kinds = {each.name: each.retrospective for each in gate.info().questions}
        self._beside = {q: [r for r in questions if kinds[r] == kinds[q]] for q in questions}
        # By state, question and max_error, which for a veto is None.
        self._kept: dict[tuple[bytes, str, float | None], tuple[pb.DecideResponse, pb.Answer]] = {}
        self.gate = copy.copy(gate)
        self.gate._transport = self

    def forget(self) -> None:
        self._kept.clear()

    def decide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse:
        [ask], state, level = request.asks, request.state.SerializeToString(), request.max_error
        keys = [(state, ask.question, each) for each in (None, level)]
        if not any(key in self._kept for key in keys):
            asks = [pb.Ask(question=name) for name in self._beside[ask.question]]
            joint = pb.DecideRequest(
                state=request.state, asks=asks, max_error=level, include_facts=True
            )
            whole = self._inner.decide(joint, timeout)
            for each in whole.answers:
                self._kept[state, each.key, None if each.reason in VETOES else level] = whole, each
        whole, answer = next(self._kept[key] for key in keys if key in self._kept)
        alone = copy.copy(whole)
        alone.verdict, alone.reason = answer.verdict, answer.reason
        del alone.answers[:]
        alone.answers.append(answer)
        return alone

    async def adecide(self, request: pb.DecideRequest, timeout: float) -> pb.DecideResponse:
        return self.decide(request, timeout)

    def info(
        self, timeout: float, asks: Sequence[pb.Ask] = (), *, wait: bool = False
    ) -> pb.InfoResponse:
        return self._inner.info(timeout, asks, wait=wait)

    def close(self) -> None:
        """The gate that it was given stays open."""
