"""What a provider's errors have taught about a model, and the budget that follows."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from ctxfold.folding.limits import stated_budget
from ctxfold.formats.catalog import model_facts
from ctxfold.settings import Settings
from ctxfold.stores.base import StoredConversation

# A server may be restarted with a larger window, and no error would ever say so.
LESSON_SECONDS = 24 * 3600
# A client that asks for more of the window than this for its reply has named a ceiling, or made a mistake.
MOST_OUTPUT_SHARE = 0.75


@dataclass(frozen=True, slots=True)
class Lessons:
    window: int | None = None  # as an error stated it
    most_input: int | None = None  # found by trying, where errors state nothing or our count is too low
    bound_thinking: bool | None = None

    def budget(self, settings: Settings, output_tokens: int | None) -> int | None:
        """None if nothing is known."""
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


def read_lessons(stored: StoredConversation) -> Lessons:
    lessons, oldest = Lessons(), time.time() - LESSON_SECONDS
    for record in stored.read(0):
        if record["at"] > oldest:
            lessons = replace(lessons, **record["learned"])
    return lessons


def store_lesson(stored: StoredConversation, **learned: int) -> None:
    record = {"kind": "lesson", "at": int(time.time()), "learned": learned}
    while not stored.append(len(stored.read(0)), [record]):
        pass  # someone else has just learned something too
