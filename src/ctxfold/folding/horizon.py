"""How far back a fold reads the agent's work. This bounds its time; the user's own words have no such bound."""

from __future__ import annotations

from ctxfold.history import Voice
from ctxfold.history.log import Log


def start_of_last(log: Log, end: int, tokens: int) -> int:
    """The depth at which the last `tokens` before `end` begin, moved on to the start of a round."""
    start = end
    while start and tokens > 0:
        start -= 1
        tokens -= log.entry(log.line[start]).message.tokens
    while start and log.entry(log.line[start]).voice is Voice.TOOL:
        start -= 1
    return start
