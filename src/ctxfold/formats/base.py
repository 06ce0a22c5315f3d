"""What a wire format must be able to do. No method changes its arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ctxfold.formats.meter import Meter
from ctxfold.history import Call, Json, Message, Role


@dataclass(frozen=True, slots=True)
class Problem:
    index: int  # of the message that breaks a rule
    reason: str


class Format(Protocol):
    name: str
    history_key: str  # where a request's body has its messages
    system_keys: tuple[str, ...]  # where it may have a system prompt beside them; the first is the usual spelling
    closing_roles: tuple[Role, ...]  # if a request ends in one of these, no user message may be added after it
    has_local_rules: bool  # none of them looks back past the start of a run of replies

    def is_continued(self, body: Json) -> bool:
        """Whether the provider holds the earlier part of this request's history."""

    def owns(self, raw: Json) -> bool:
        """Whether the message has something that only this format has."""

    def owns_tool(self, tool: Json) -> bool:
        """The same, for a tool definition."""

    def read(self, raw: Json, meter: Meter) -> Message:
        """Raises InputError, naming the field, if this is no message at all. `raw` is kept, not copied."""

    def read_system(self, system: Any, meter: Meter) -> Message:
        """A system prompt that is given beside the messages, for its text and its tokens."""

    def check(self, messages: Sequence[Message], meter: Meter | None = None) -> list[Problem]:
        """Each reason for which a provider would refuse this request. A meter adds the rules of its model."""

    def mend(self, messages: Sequence[Message], meter: Meter) -> list[Message]:
        """The request changed so that `check` finds nothing. Sound messages come back as the same objects.

        Appending to a mended history leaves the mending of its earlier rounds as it was.
        """

    def count_frame(self, system: Any, tools: Sequence[Json] | None, meter: Meter) -> tuple[int, int]:
        """The tokens of a top-level system prompt, and those of the tool definitions with their preamble.

        A deferred tool is not in the prompt, and is not counted here.
        """

    def deferred_tokens(self, tools: Sequence[Json] | None, meter: Meter) -> dict[str, int]:
        """What each deferred tool costs once it is loaded, by the key that the message which loads it defines."""

    def frame_digest(self, system: Any, tools: Sequence[Json] | None) -> str:
        """A hash of what the model reads before the messages. When it changes, no `signed` thinking is valid."""

    def user(self, text: str) -> Json:
        """A user message."""

    def join(self, first: Json, second: Json) -> Json | None:
        """Two user messages as one, both word for word, or None if they cannot be joined without loss."""

    def with_text(self, raw: Json, text: str, *, keep_attachments: bool = False) -> Json:
        """The message with its own text replaced. Calls, results, thinking and unknown blocks stay."""

    def with_results(self, raw: Json, texts: Mapping[int, str]) -> Json:
        """The message with the content of some results, by index, replaced by text."""

    def without_thinking(self, raw: Json) -> Json | None:
        """The message without thinking that is signed for its prefix, or None if nothing else is in it."""

    def carry_cache_markers(self, folded: Sequence[Json], raw: Json) -> Json:
        """The message with the longest-lived cache marker of the messages that it stands in for, if they had any."""

    def marks_compaction(self, raw: Json) -> bool:
        """Whether the message says that the provider has compacted all that came before it."""

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        """A tool definition."""

    def answer(self, results: Sequence[tuple[Call, str]]) -> list[Json]:
        """The messages that answer these calls, each with its text."""
