"""Messages and rounds, as frozen values that are the same in every wire format.

A `Message` is a reading of one wire message. It keeps the wire form in `raw`, which is what gets sent, so nothing that
the reading leaves out can be lost. An `Entry` is a message at its place in a conversation's log. A `Round` is the run
of entries that a fold keeps or takes as one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

Json = dict[str, Any]


class Role(StrEnum):
    SYSTEM = "system"  # developer too
    USER = "user"  # may hold results beside its text, as on Anthropic
    ASSISTANT = "assistant"  # also a bare call or reasoning item
    TOOL = "tool"  # results and nothing else
    STATE = "state"  # read by the provider, not the model: a compaction, added tools. Never folded.


class Voice(StrEnum):
    """Whose words a message's own text is. Only the user's can be a request or a pin."""

    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"  # tool output, also when an agent sends it as a user message
    STANDING = "standing"  # what an agent wants in view for good: its instruction files, a skill, its own summary
    NOTICE = "notice"  # what an agent says in passing: a reminder, a timeout, a hook's output


@dataclass(frozen=True, slots=True)
class Call:
    id: str  # its name, if it came without one. Pair calls and results with `answered_calls`.
    name: str
    arguments: str  # JSON text as a rule, but a model may have written anything
    # Made by code that the provider runs. That code waits for the result, and the model never reads it. So the result
    # costs no tokens and is never shortened, and while the code waits no text may be added to it or after it.
    from_code: bool = False


@dataclass(frozen=True, slots=True)
class Image:
    side: int  # the longer one, in pixels; 0 if it is not known
    price: int  # in the model's tokens
    tokens: int  # its part of a message's count: the price over the model's margin


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    text: str
    tokens: int  # of the text and the attachments
    is_error: bool = False
    attachments: tuple[str, ...] = ()  # a line for each: its kind, then its name or link. "file q3.pdf, PDF, 7 pages"
    name: str = ""  # of the tool, in a format that pairs by it where ids are missing
    images: tuple[Image, ...] = ()  # those of the attachments that are images
    unsized: tuple[str, ...] = ()  # keys of those that are behind a link or an id, until a usage has told their size


@dataclass(frozen=True, slots=True)
class Message:
    raw: Json
    role: Role
    tokens: int  # all of it, framing included
    text: str = ""  # its own text: no results, no thinking
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    attachments: tuple[str, ...] = ()
    thinking: bool = False  # holds reasoning that the provider wants back unaltered
    opaque: bool = False  # holds blocks or fields that are passed through unread
    speaker: str = ""  # the `name` of a chat message's author
    blocks: tuple[str, ...] = ()  # its own text blocks, if there are several. `text` is their join with "\n".
    images: tuple[Image, ...] = ()  # those of its own attachments that are images
    unsized: tuple[str, ...] = ()  # as in `Result`

    # The fields below are the provider's rules for what a fold may do. Keys are opaque.

    # Its thinking is Claude's. A newer model takes it only after the very system prompt, tools and messages that it
    # was made after. An older one wants the turn under way to open with it.
    signed: bool = False
    # If a message is sent, then for each key that it needs, so is the whole round of the latest earlier message that
    # defines the key. There may be none. Thus a call keeps the code that made it, and the search that loaded its tool.
    defines: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    # It holds the provider's own summary, and the model sees no message before it. It is always sent, and all that
    # ctxfold adds or keeps goes after it.
    restarts_context: bool = False
    # The model sees it only until the next user message or result, and must not see it again. So it has no `text`.
    expires: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    number: int  # from 1, in order of arrival, over all branches of the conversation
    depth: int  # its index on its branch
    message: Message
    voice: Voice
    at: datetime | None = None
    agent: str = ""  # the profile of the agent that sent it, if one was recognized
    chat: int = 0  # the number of its conversation, if that is another chat of the same user
    readings: dict[object, Any] = field(default_factory=dict, repr=False)  # a cache of what was read off it

    @property
    def ref(self) -> str:
        return f"c{self.chat}.m{self.number}" if self.chat else f"m{self.number}"

    def result_ref(self, index: int) -> str:
        """A message that is one result and nothing else shares its ref with it."""
        alone = len(self.message.results) == 1 and not self.message.text
        return self.ref if alone else f"{self.ref}.{index + 1}"


@dataclass(frozen=True, slots=True)
class Output:
    """One tool's output with the call that caused it, whether it came as a result or as a user message."""

    entry: Entry
    index: int | None  # into the message's results; None when it is the message's own text
    call: Call | None
    text: str
    is_error: bool = False

    @property
    def ref(self) -> str:
        return self.entry.ref if self.index is None else self.entry.result_ref(self.index)


@dataclass(frozen=True, slots=True, eq=False)
class Round:
    """An assistant's reply with all its calls and their output, or any other message by itself."""

    entries: tuple[Entry, ...]
    calls: tuple[Call, ...] = ()  # a command written in the reply's text counts, with an empty id
    outputs: tuple[Output, ...] = ()

    @property
    def start(self) -> int:
        return self.entries[0].depth

    @property
    def end(self) -> int:
        return self.entries[-1].depth + 1

    @property
    def voice(self) -> Voice:
        return self.entries[0].voice


def answered_calls(calls: Sequence[Call], results: Sequence[Result]) -> list[int | None]:
    """For each result, the index of the call that it answers, if any: paired by id, else by name, and in order."""
    found: list[int | None] = [None] * len(results)
    unanswered = dict(enumerate(calls))
    for matches in (_same_id, _same_name, _same_id_only):
        for place, result in enumerate(results):
            if found[place] is None:
                found[place] = index = next((i for i, call in unanswered.items() if matches(call, result)), None)
                if index is not None:
                    del unanswered[index]
    return found


def _same_id(call: Call, result: Result) -> bool:
    return call.id == result.call_id and result.name in ("", call.name)


def _same_name(call: Call, result: Result) -> bool:
    """Only where one of them has no id: two ids that differ are of two calls."""
    return call.name == result.name and call.name in (call.id, result.call_id)


def _same_id_only(call: Call, result: Result) -> bool:
    return call.id == result.call_id


def entries_of(rounds: Sequence[Round]) -> Iterator[Entry]:
    return (entry for round_ in rounds for entry in round_.entries)


def in_order_of_time(
    entries: Iterable[Entry], time_of: Callable[[datetime], float] = datetime.timestamp
) -> list[Entry]:
    """Of several chats. One with no time follows those that were stored before it, in its chat or an earlier one."""
    times, latest = {}, -math.inf
    for entry in sorted(entries, key=lambda entry: (not entry.chat, entry.chat, entry.number)):
        times[entry] = time_of(entry.at) if entry.at else latest
        latest = max(latest, times[entry])
    return sorted(times, key=times.__getitem__)
