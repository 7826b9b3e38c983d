"""The gate that a command asks: the one at --address, or else one in its own process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from clingate import Gate, GateError
from clingate_tools.interrupts import abrupt


@contextmanager
def open_gate(
    address: str | None, models: Sequence[str] = (), *, timeout: float = 30
) -> Iterator[Gate]:
    """A gate that fails raises: a command has no LLM to fall back on."""
    if address and models:
        raise GateError("With --address, give --model to that gate's `clingate serve`.")
    with ExitStack() as stack:
        if address:
            gate = Gate(address, timeout=timeout, on_error="raise")
        else:
            with abrupt():
                if any(name.startswith("OTEL_") for name in os.environ):
                    from clingate_server.telemetry.export import exporting

                    stack.enter_context(exporting("clingate", beside_output=True))
                gate = Gate.in_process(
                    model=models, escalate_on_bad_model=False, timeout=timeout, on_error="raise"
                )
        yield stack.enter_context(gate)
