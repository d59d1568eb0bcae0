"""Passes the trace context from a sender to a handler, if the program has imported OpenTelemetry."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def is_in_use() -> bool:
    return "opentelemetry.trace" in sys.modules


def headers() -> dict[str, str]:
    """`traceparent` and its kin for the current span. There are none outside a span."""
    if not is_in_use():
        return {}
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    # Not the program's own propagator. That would add baggage, which a sink would then post to outsiders.
    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier


@contextmanager
def continuing(message_headers: Mapping[str, str]) -> Iterator[None]:
    """Makes the sender's span the parent of those that begin within."""
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier = {name.lower(): value for name, value in message_headers.items()}
    token = context.attach(TraceContextTextMapPropagator().extract(carrier))
    try:
        yield
    finally:
        context.detach(token)
