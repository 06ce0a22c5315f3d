"""What one request is planned from, and the decisions that make up a plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ctxfold.folding import wording
from ctxfold.folding.limits import Limits
from ctxfold.formats.base import Format
from ctxfold.formats.meter import Meter
from ctxfold.history import Entry, Json, Message
from ctxfold.history.log import Log, TextKey
from ctxfold.history.records import Fold, Placed, Recalled, Shortened, ToolsFolded
from ctxfold.settings import Settings
from ctxfold.text.tokens import Tokenizer

NO_TOOLS_FOLDED = ToolsFolded()


@dataclass(frozen=True)
class PlanInput:
    log: Log
    settings: Settings
    limits: Limits
    format: Format
    meter: Meter
    opening: Sequence[Message]
    documents: Sequence[Entry]
    system_tokens: int  # the opening messages and a top-level system prompt
    tool_tokens: int
    frame_digest: str  # of the system prompt and the tools
    deferred_tokens: Mapping[str, int]  # of the tools that cost nothing until a message loads them
    # The history as the client passed it this time. It is sent in place of the stored one, whose cache markers are old.
    wire: Sequence[Json]
    warn: Callable[[str], None]
    awaits_notes: bool = False  # the conversation's own model is about to write them, so a fold that can wait does
    context: str = ""  # the application's text for the request's turn, as it is sent
    tools_folded: ToolsFolded = NO_TOOLS_FOLDED  # the three fields above that measure tools allow for it
    tools: list[Json] | None = None  # to send in place of the caller's, if any are folded

    @property
    def tokenizer(self) -> Tokenizer:
        return self.meter.tokenizer

    @property
    def frame_tokens(self) -> int:
        return self.system_tokens + self.tool_tokens

    @property
    def pins(self) -> str:
        """The block of those given with `pin()`."""
        lines = [f"- {pin.text}" for pin in self.log.given.values()]
        return wording.given_pin("\n".join(lines)) if lines else ""

    @cached_property
    def request(self) -> Entry | None:
        """The user's message that is being worked on."""
        request = self.log.request_at(self.log.last)
        return request if request and request.depth >= self.log.dropped else None

    @property
    def from_other_chats(self) -> dict[int, str]:
        """What the user's other chats have given, by the message that each text stands before; the opening by 0."""
        log = self.log
        told = (log.remembered, *log.reminders.values()) if self.settings.user and self.settings.enabled else ()
        return {it.entry: it.text for it in told if it and it.text and (not it.entry or log.on_line(it.entry))}

    @property
    def remembered(self) -> str:
        return "\n\n".join(self.from_other_chats.values())

    @cached_property
    def context_tokens(self) -> int:
        return self.tokenizer.count(f"{self.context}\n\n") if self.context else 0

    def raw(self, entry: Entry) -> Json:
        index = entry.depth - self.log.dropped
        return self.wire[index] if 0 <= index < len(self.wire) else entry.message.raw


@dataclass(frozen=True)
class Plan:
    """The stored decisions that hold, and over them those made for this request."""

    fold: Fold
    fresh: Mapping[TextKey, Shortened] = field(default_factory=dict)  # of the messages that are sent
    recalled: Mapping[int, Recalled] = field(default_factory=dict)  # by the user message that they go with
    placed: Sequence[Placed] = ()
    rewritten_at: int = 0  # see `Log.rewritten_at`

    @cached_property
    def shortened(self) -> dict[int, dict[int | None, Shortened]]:
        """By entry and result. A fold may shorten further what was shortened on arrival."""
        found: dict[int, dict[int | None, Shortened]] = {}
        for short in (*self.fresh.values(), *self.fold.shortened):
            found.setdefault(short.entry, {})[short.result] = short
        return found

    @cached_property
    def unsigned_through(self) -> int:
        """The last entry whose thinking was signed for a prefix that is no longer sent."""
        return max([self.fold.last, self.rewritten_at, *(short.last for short in self.fresh.values())])
