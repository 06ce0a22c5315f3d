"""What the proxy did for an agent: counted from the lines of its log, and billed from the store."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ctxfold.core import Totals, read_events
from ctxfold.errors import StoreError
from ctxfold.proxy.telemetry import HUNG_UP, LogLine
from ctxfold.proxy.unfitted import Unfitted
from ctxfold.stores.base import Store


@dataclass
class SessionTotals:
    requests: int = 0  # for a model
    errors: int = 0
    unfitted: Counter[str] = field(default_factory=Counter)  # by reason
    stored: Totals = field(default_factory=Totals)
    _started: datetime = field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    _conversations: set[tuple[str, str]] = field(default_factory=set)

    def add(self, line: LogLine) -> None:
        if not (line.tokens_before or line.unfitted):
            return
        self.requests += 1
        self.errors += line.status >= 400 and line.status != HUNG_UP
        if line.unfitted and line.unfitted != Unfitted.SHADOW:
            self.unfitted[line.unfitted] += 1
        if line.namespace and line.conversation and not line.side:
            self._conversations.add((line.namespace, line.conversation))
        if line.usage_stored_at:
            self._conversations.add(line.usage_stored_at)

    def read(self, store: Store) -> None:
        """A conversation that was resumed counts from the start of this session."""
        with suppress(StoreError):  # the log has the cause, from the requests that it kept from being fitted
            for key in self._conversations:
                events = read_events(store.conversation(*key))
                self.stored.add(event for event in events if event.at and event.at >= self._started)
