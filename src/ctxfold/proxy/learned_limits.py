"""What a provider's errors have shown about a model, and the budget that follows."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from ctxfold.core import stated_budget
from ctxfold.formats.catalog import model_facts
from ctxfold.settings import Settings
from ctxfold.stores.base import StoredConversation

# A server may be restarted with a larger window, and no error would ever say so.
VALID_SECONDS = 24 * 3600
# A client that asks for more of the window than this for its reply has named a ceiling, or made a mistake.
MOST_OUTPUT_SHARE = 0.75


@dataclass(frozen=True, slots=True)
class LearnedLimits:
    window: int | None = None  # as an error stated it
    most_input: int | None = None  # found by trying, where errors state nothing or our count is too low
    bound_thinking: bool | None = None
    takes_tools: bool = True
    gives_usage: bool = True  # of a stream, when asked; some servers refuse the question

    def budget(self, settings: Settings, output_tokens: int | None) -> int | None:
        """The smallest of the limits that apply to a request. None if none is known."""
        facts = model_facts(settings.model, settings.format)
        limits = [settings.budget, self.most_input]
        if window := self.window or (None if settings.budget else facts.window):
            if output_tokens and not is_excessive(output_tokens, window):
                limits.append(window - output_tokens)
            else:
                limits.append(stated_budget(Settings(), replace(facts, window=window)))
        return min(filter(None, limits), default=None)


def is_excessive(output_tokens: int | None, window: int | None) -> bool:
    return bool(output_tokens and window and output_tokens > window * MOST_OUTPUT_SHARE)


def read_limits(stored: StoredConversation) -> LearnedLimits:
    limits, oldest = LearnedLimits(), time.time() - VALID_SECONDS
    for record in stored.read(0):
        if record["at"] > oldest:
            limits = replace(limits, **record["learned"])
    return limits


def store_limit(stored: StoredConversation, **learned: int) -> None:
    record = {"kind": "lesson", "at": int(time.time()), "learned": learned}
    while not stored.append(len(stored.read(0)), [record]):
        pass  # someone else appended first, so read again
