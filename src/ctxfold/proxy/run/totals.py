"""What the proxy did for an agent, added up from the lines of its log."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ctxfold.proxy.telemetry import HUNG_UP, LogLine


@dataclass
class Totals:
    requests: int = 0  # for a model
    folds: int = 0
    errors: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    input_tokens: int = 0  # both as the provider reported them
    cache_reads: int | None = None
    unfitted: Counter[str] = field(default_factory=Counter)  # by reason

    def add(self, line: LogLine) -> None:
        if not (line.tokens_before or line.unfitted):
            return
        self.requests += 1
        self.folds += line.action == "folded" and not line.side
        self.errors += line.status >= 400 and line.status != HUNG_UP
        self.tokens_before += line.tokens_before or 0
        self.tokens_after += line.tokens_after or 0
        self.input_tokens += line.input_tokens
        if line.cache_reads is not None:
            self.cache_reads = (self.cache_reads or 0) + line.cache_reads
        if line.unfitted:
            self.unfitted[line.unfitted] += 1
