"""Leaving a summarizer alone that keeps failing."""

from __future__ import annotations

from time import monotonic

FAILURES_BEFORE_PAUSE = 3
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 60.0, 900.0


class Health:
    def __init__(self) -> None:
        self.failures = 0  # in a row
        self._reason, self._paused_until = "", 0.0

    def succeeded(self) -> None:
        self.failures = 0

    def failed(self, reason: str, retry_after: float | None = None) -> None:
        """Each failure that follows a pause doubles it."""
        self.failures += 1
        past = self.failures - FAILURES_BEFORE_PAUSE
        pause = FIRST_PAUSE_SECONDS * 2 ** min(past, 8) if past >= 0 else 0
        self._reason = reason
        pause = max(min(pause, LONGEST_PAUSE_SECONDS), retry_after or 0)
        self._paused_until = max(self._paused_until, monotonic() + pause)

    @property
    def paused(self) -> bool:
        return monotonic() < self._paused_until

    @property
    def notice(self) -> str:
        return f"the summarizer is paused, so quotations stand in. Its last failure: {self._reason}"
