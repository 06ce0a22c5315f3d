"""What a reader passed over, counted for its warnings. Content that is not understood is never dropped in silence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from ctxfold.formats.blocks import text_block
from ctxfold.history import Json
from ctxfold.inputs.entries import Entry, holds_content, listed, string
from ctxfold.text.files import UnreadableError

_MOST_KINDS_NAMED = 5
_LONGEST_KIND = 40


def not_understood(cause: str) -> UnreadableError:
    return UnreadableError(
        f"{cause}; ctxfold reads OpenAI, Anthropic and Gemini messages, ChatGPT and Claude.ai exports, ShareGPT,"
        " LangChain and Vercel AI SDK messages, logs of Claude Code, Codex, Gemini CLI, opencode and pi/OpenClaw, and"
        " typed transcripts"
    )


def quoted(kind: object) -> str:
    """A type, a role or a field's name from the file, for a message."""
    return repr(kind[:_LONGEST_KIND]) if isinstance(kind, str) and kind else "no type"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Notes:
    """Follows a reader through the file, so that whatever it skips is noted with its place."""

    def __init__(self) -> None:
        self.place = self._first_unknown = ""
        self.absent_files = self.side_chain = self.abandoned = self.compactions = 0
        self._unknown: Counter[str] = Counter()  # by kind

    def each(self, messages: Any) -> Iterator[Entry]:
        """The objects of a list. While one is read, it is the place."""
        for number, message in enumerate(listed(messages), 1):
            self.place = message.place if isinstance(message, Entry) else f"message {number}"
            if isinstance(message, dict):
                yield Entry(message, self.place)
            else:
                self.skip(None)

    def skip(self, kind: object) -> None:
        self._unknown[quoted(kind)] += 1
        self._first_unknown = self._first_unknown or self.place

    def skip_other_fields(self, message: Json, known: Collection[str]) -> None:
        for key, value in message.items():
            if key not in known and holds_content(value):
                self.skip(key)

    def typed(self, content: Any) -> list[Json]:
        """Content as a list of parts that have a type, without blank texts."""
        parts = []
        for item in listed(content):
            part = text_block(item) if isinstance(item, str) else item if isinstance(item, dict) else {}
            if not string(part, "type") or (part["type"] == "text" and not isinstance(part.get("text"), str)):
                self.skip(part.get("type"))
            elif part["type"] != "text" or part["text"].strip():
                parts.append(part)
        return parts

    def absent(self, name: str) -> Json:
        """A text block in place of an attachment that the file names and does not hold."""
        self.absent_files += 1
        return text_block(f"[attachment: {name}]" if name else "[attachment]")

    def warnings(self) -> Iterator[str]:
        if self._unknown:
            kinds = ", ".join(f"{kind} ({count})" for kind, count in self._unknown.most_common(_MOST_KINDS_NAMED))
            parts = counted(self._unknown.total(), "unknown part")
            yield f"Skipped {parts}, starting at {self._first_unknown}: {kinds}."
        if self.absent_files:
            yield f"Left out {counted(self.absent_files, 'attachment')} that the file only names."
        if self.side_chain:
            yield f"Left out {counted(self.side_chain, 'side-chain message')}: subagents have their own context."
        if self.abandoned:
            yield f"Left out {counted(self.abandoned, 'message')} on abandoned branches."
        if self.compactions:
            yield f"Undid {counted(self.compactions, 'compaction')} by the agent: the original messages are used."
