"""The agents' spans, through OpenTelemetry's global provider."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import trace

_TRACER = trace.get_tracer("clingate_agents")


@contextmanager
def span(name: str, attributes: Mapping[str, str] | None = None) -> Iterator[trace.Span]:
    """A failure is recorded by its type alone: its message can quote the patient."""
    with _TRACER.start_as_current_span(
        name, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            current.set_attribute("error.type", type(error).__name__)
            current.set_status(trace.StatusCode.ERROR)
            raise
