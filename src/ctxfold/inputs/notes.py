"""What a reader passed over, counted for its warnings. Content that is not understood is never dropped in silence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from ctxfold.formats.blocks import text_block
from ctxfold.history import Json
from ctxfold.inputs.entries import Entry, blocks_of, holds_content, listed, string
from ctxfold.text.files import UnreadableError

SHAPES = (
    "ctxfold reads OpenAI, Anthropic and Gemini messages, ChatGPT and Claude.ai exports, ShareGPT, LangChain and"
    " Vercel AI SDK messages, logs of Claude Code, Codex, Gemini CLI, opencode and pi/OpenClaw, and typed transcripts"
)
_MOST_KINDS_NAMED = 5
_LONGEST_KIND = 40


def not_understood(cause: str) -> UnreadableError:
    return UnreadableError(f"{cause}; {SHAPES}")


def quoted(kind: object) -> str:
    """A type, a role or a field's name from the file, for a message."""
    return repr(kind[:_LONGEST_KIND]) if isinstance(kind, str) and kind else "no type"


@dataclass(slots=True)
class Notes:
    cut_off: bool = False
    unreadable: list[int] = field(default_factory=list)  # line numbers
    unknown: Counter[str] = field(default_factory=Counter)  # by kind
    first_unknown: str = ""  # its place
    absent_files: int = 0
    side_chain: int = 0
    abandoned: int = 0
    compactions: int = 0

    def skip(self, kind: object, place: str) -> None:
        self.unknown[quoted(kind)] += 1
        self.first_unknown = self.first_unknown or place

    def numbered(self, messages: Any) -> Iterator[Entry]:
        """The messages of a list, each with its place."""
        for number, message in enumerate(listed(messages), 1):
            if isinstance(message, dict):
                yield message if isinstance(message, Entry) else Entry(message, f"message {number}")
            else:
                self.skip(None, f"message {number}")

    def blocks(self, content: Any, place: str) -> list[Json]:
        """`blocks_of`, with a count of what is no block."""
        for item in listed(content):
            kind = "text" if isinstance(item, str) else string(item, "type") if isinstance(item, dict) else ""
            if not kind or (kind == "text" and isinstance(item, dict) and not isinstance(item.get("text"), str)):
                self.skip(kind, place)
        return blocks_of(content)

    def fields(self, message: Json, known: Collection[str], place: str) -> None:
        """Counts the message's other fields, if they hold content."""
        for key, value in message.items():
            if key not in known and holds_content(value):
                self.skip(key, place)

    def absent(self, name: str) -> Json:
        """A text block in place of an attachment that the file names and does not hold."""
        self.absent_files += 1
        return text_block(f"[attachment: {name}]" if name else "[attachment]")

    def warnings(self) -> tuple[str, ...]:
        return tuple(self._warnings())

    def _warnings(self) -> Iterator[str]:
        if self.cut_off:
            yield "Skipped 1 cut-off last line."
        if self.unreadable:
            yield f"Skipped {_count(len(self.unreadable), 'unreadable line')}, starting at line {self.unreadable[0]}."
        if self.unknown:
            kinds = ", ".join(f"{kind} ({count})" for kind, count in self.unknown.most_common(_MOST_KINDS_NAMED))
            yield f"Skipped {_count(self.unknown.total(), 'unknown part')}, starting at {self.first_unknown}: {kinds}."
        if self.absent_files:
            yield f"Left out {_count(self.absent_files, 'attachment')} that the file only names."
        if self.side_chain:
            yield f"Left out {_count(self.side_chain, 'side-chain message')}: subagents have their own context."
        if self.abandoned:
            yield f"Left out {_count(self.abandoned, 'message')} on abandoned branches."
        if self.compactions:
            yield f"Undid {_count(self.compactions, 'compaction')} by the agent: the original messages are used."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
