"""OpenTelemetry spans, which hold counts and names, and no text of a conversation.

This never imports OpenTelemetry. A program that collects spans has done so, and any other pays nothing.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

Attributes = dict[str, str | int | float | bool | None]  # None is left out


@contextmanager
def span(name: str, attributes: Attributes, *, is_client: bool = False) -> Iterator[Attributes]:
    """A span under the current one. What the block adds to the attributes is set when it ends."""
    trace = _api()
    if trace is None:
        yield attributes
        return
    kind = trace.SpanKind.CLIENT if is_client else trace.SpanKind.INTERNAL
    # An error's message may quote the conversation, so only its type is recorded.
    with trace.get_tracer("ctxfold").start_as_current_span(
        name, kind=kind, attributes=_set(attributes), record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield attributes
        except Exception as error:
            attributes["error.type"] = type(error).__name__
            current.set_status(trace.StatusCode.ERROR)
            raise
        finally:
            current.set_attributes(_set(attributes))


def finished_span(name: str, started: int, attributes: Attributes) -> None:
    """A span from `started`, by `time.time_ns`, until now. For work that is known to count only once it is done."""
    if trace := _api():
        trace.get_tracer("ctxfold").start_span(name, attributes=_set(attributes), start_time=started).end(
            time.time_ns()
        )


@contextmanager
def under_caller(headers: Mapping[str, str]) -> Iterator[None]:
    """Puts the block's spans in the trace that a request's headers name, unless a span is current already."""
    trace = _api()
    if trace is None or trace.get_current_span().get_span_context().is_valid:
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)


def is_tracing() -> bool:
    """Whether the current span is being recorded, and so worth working out attributes for."""
    return bool((trace := _api()) and trace.get_current_span().is_recording())


def _api() -> Any:
    module = sys.modules.get("opentelemetry.trace")
    return module if hasattr(module, "get_tracer") else None  # another thread may be importing it


def _set(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
