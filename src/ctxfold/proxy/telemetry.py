"""One log line and some metrics for each request. Neither holds any of its content."""

from __future__ import annotations

import logging
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ctxfold.errors import BudgetError, StoreError
from ctxfold.text.json_codec import dump_json

HUNG_UP = 499  # as nginx has it
_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

logger = logging.getLogger("ctxfold.proxy")


@dataclass(slots=True)
class LogLine:
    """What the log says about one request."""

    method: str
    route: str  # our name for it, since a path or a query may hold anything
    status: int = HUNG_UP
    action: str = "passed"  # or refused, kept, folded, failed
    unfitted: str | None = None  # why a request for a model was sent without being fitted
    agent: str | None = None
    side: bool = False
    namespace: str | None = None
    conversation: str | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    input_tokens: int = 0  # both as the provider reported them, over all rounds
    cache_reads: int | None = None
    retries: int = 0
    recall_rounds: int = 0
    error: str | None = None
    fit_seconds: float = 0
    usage_stored_at: tuple[str, str] | None = None  # if not with its conversation
    started: float = field(default_factory=time.monotonic)


def describe(error: Exception) -> str:
    """An error for the log. Most errors may quote a message, so only their type and place are given."""
    if isinstance(error, BudgetError | StoreError):
        return f"{type(error).__name__}: {error}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name} ({Path(frame.filename).name}:{frame.lineno})"


class Telemetry:
    def __init__(self, count_open: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"ctxfold_{name}", about, labels, registry=registry)

        def histogram(name: str, about: str) -> Histogram:
            return Histogram(f"ctxfold_{name}", about, ["route"], buckets=_BUCKETS, registry=registry)

        self.in_flight = Gauge("ctxfold_requests_in_flight", "Requests being answered.", registry=registry)
        Gauge("ctxfold_open_conversations", "Conversations in memory.", registry=registry).set_function(count_open)
        self._requests = counter("requests", "Requests answered.", "route", "status", "action")
        self._before = counter("tokens_before", "Input tokens as clients sent them.")
        self._after = counter("tokens_after", "Input tokens as they were sent on.")
        self._retries = counter("retries", "Requests sent again after an overflow or a rejected signature.")
        self._rounds = counter("recall_rounds", "Rounds in which the proxy answered the recall tool.")
        self._fit_seconds = histogram("fit_seconds", "Time that the proxy spent on a request's history.")
        self._seconds = histogram("request_seconds", "Time to a response's last byte.")

    def record(self, line: LogLine) -> None:
        seconds = time.monotonic() - line.started
        self._requests.labels(line.route, line.status, line.action).inc()
        self._seconds.labels(line.route).observe(seconds)
        self._retries.inc(line.retries)
        self._rounds.inc(line.recall_rounds)
        if line.tokens_before and line.tokens_after:
            self._before.inc(line.tokens_before)
            self._after.inc(line.tokens_after)
            self._fit_seconds.labels(line.route).observe(line.fit_seconds)
        fields = asdict(line) | {
            "started": None,
            "usage_stored_at": None,
            "fit_seconds": round(line.fit_seconds, 4),
            "seconds": round(seconds, 4),
        }
        text = dump_json({name: value for name, value in fields.items() if value}, spaced=True, ascii=True)
        logger.log(logging.WARNING if line.error else logging.INFO, "%s", text)
