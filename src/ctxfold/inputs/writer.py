"""What every reader of another tool's shape writes into.

Whatever the tool, a history is things said, calls and their results. A reader names these in order, and the writer
puts them together as the messages that were sent: each reply whole, followed by all its results.
"""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from ctxfold.formats.anthropic import build as anthropic
from ctxfold.formats.openai import build as openai
from ctxfold.formats.usage import reported
from ctxfold.history import Json
from ctxfold.history.records import Reported
from ctxfold.inputs.entries import listed, mapping, string, text_blocks
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input

_ATTACHMENTS = ("file", "image", "media", "audio", "video", "document", "text-plain")  # by the start of their type
_MEDIA_TYPE_KEYS = ("mediaType", "mimeType", "contentType", "mime_type", "media_type", "mime")


class Writer(Notes):
    """Builds `anthropic` and `openai` messages. Those of another format are given whole, to `add`."""

    def __init__(self, format: str, agent: str = "", unsent: tuple[str, ...] = ()) -> None:
        """`unsent` is how the types of parts start that are only for the screen, or that no provider takes back."""
        super().__init__()
        self._format, self._agent, self._unsent = format, agent, unsent
        self.system, self.is_subagent = "", False
        self.messages: list[Json] = []
        self.times: list[datetime | None] = []
        self.at: datetime | None = None  # of what is added next
        self.open_calls: dict[str, str] = {}  # the latest reply's, with their names
        self._models: Counter[str] = Counter()
        self._usage: dict[object, Reported] = {}
        self._calls = 0
        self._reply: Json | None = None  # while more may join it
        self._reply_id: object = None
        self._results: list[Json] = []  # of the latest reply

    def add(self, message: Json) -> Json:
        self.messages.append(message)
        self.times.append(self.at)
        return message

    def end_reply(self, next_id: object = None) -> None:
        """What the assistant says next starts a message, unless it has the id of the reply under way."""
        if not next_id or next_id != self._reply_id:
            self._reply, self._reply_id = None, next_id

    def say(self, role: str, blocks: list[Json], name: str = "") -> None:
        """Among the blocks may be Anthropic's own calls and results."""
        for block in blocks:
            if role == "user" and block["type"] == anthropic.RESULT:
                self._add_result(block | {anthropic.ANSWERS: string(block, anthropic.ANSWERS) or "unnamed"})
        if said := [block for block in blocks if role != "user" or block["type"] != anthropic.RESULT]:
            joins = role == "assistant" and self._reply and openai.CALLS not in self._reply  # its text precedes those
            message = self._reply if joins and self._reply else self._start(role, name)
            message["content"] += said

    def call(self, call_id: str, name: str, arguments: Any) -> str:
        """Returns the call's id, which is made up if it has none."""
        self._calls += 1
        call_id, reply = call_id or f"call_{self._calls}", self._reply or self._start("assistant")
        if self._format == "openai":
            reply.setdefault(openai.CALLS, []).append(openai.call_entry(call_id, name, arguments))
        else:
            reply["content"].append(anthropic.call_block(anthropic.legal_id(call_id), name, arguments))
        self.open_calls[call_id] = name
        return call_id

    def result(self, call_id: str, blocks: list[Json], name: str = "", *, is_error: bool = False) -> None:
        """With no id it answers an open call, or goes on with the result before, or gets a bare call."""
        if not call_id and not self.open_calls and self._results:
            self._results[-1]["content"] = [*listed(self._results[-1].get("content")), *blocks]
            return
        named = (other for other, called in self.open_calls.items() if called == name)
        call_id = call_id or next(named, next(iter(self.open_calls), "")) or self.call("", name or "tool", None)
        self.open_calls.pop(call_id, None)
        if self._format == "openai":
            self._results.append(self.add(openai.result_message(call_id, blocks)))
        else:
            self._add_result(anthropic.result_block(anthropic.legal_id(call_id), blocks, is_error))

    def content(self, given: Any) -> list[Json]:
        """The texts and attachments among another tool's parts."""
        blocks = []
        for part in self.typed(given):
            if part["type"].startswith(self._unsent):
                continue
            if part["type"] in ("text", "text-plain") and "text" in part:
                blocks += text_blocks(part["text"])
            elif part["type"].startswith(_ATTACHMENTS):
                blocks += self._attachment(part)
            else:
                self.skip(part["type"])
        return blocks

    def replied(self, model: str, usage: Any = None, reply_id: object = None, *, is_aside: bool = False) -> None:
        """Which model gave a reply, and what was billed. One `is_aside` was paid for, and is not in the history."""
        self._models[model] += not is_aside
        if record := reported(usage, model, ""):
            self._usage[reply_id or len(self._usage)] = replace(record, purpose="aside" if is_aside else "")

    def written(self) -> Input:
        return Input(
            messages=[_with_plain_text(one) for one in self.messages] if self._format == "openai" else self.messages,
            times=self.times,
            model=next((model for model, count in self._models.most_common() if model and count), None),
            format=self._format,
            agent=self._agent,
            usage=[*self._usage.values()],
            warnings=tuple(self.warnings()),
            system=self.system or None,
            is_subagent=self.is_subagent,
        )

    def _start(self, role: str, name: str = "") -> Json:
        message = self.add({"role": role, "content": []} | ({"name": name} if name else {}))
        if role == "assistant" or not self._reply_id:  # someone may speak between the blocks of a reply that has an id
            self._reply, self.open_calls, self._results = message if role == "assistant" else None, {}, []
        return message

    def _add_result(self, block: Json) -> None:
        if not self._results:
            self.add({"role": "user", "content": self._results})
        self._results.append(block)

    def _attachment(self, part: Json) -> list[Json]:
        """Its source is a link, a data URL or bare base64. Only a link to an image can be sent, and only to OpenAI."""
        holder = mapping(part, "source", "data") or part
        source, name = string(holder, "url", "uri", "base64", "data", "image"), string(part, "filename", "name")
        media_type = string(part | holder, *_MEDIA_TYPE_KEYS) or part["type"]
        if holder.get("type") == "text":
            return text_blocks(source)
        if source and ":" not in source[:10]:
            source = f"data:{media_type};base64,{source}"
        if self._format == "anthropic":
            if (data := source.partition(";base64,")[2]) and media_type.startswith(("image/", "application/pdf")):
                return [anthropic.media_block(media_type, data)]
        elif media_type.startswith("image") and source.startswith(("data:", "http")):
            return [openai.attachment_block(media_type, source)]
        elif source.startswith("data:"):
            return [openai.attachment_block("", source, name or "file")]
        return [self.absent(name or ("" if source.startswith("data:") else source))]


def _with_plain_text(message: Json) -> Json:
    blocks = message["content"]
    if any(block["type"] != "text" for block in blocks):
        return message
    text = "\n\n".join(block["text"] for block in blocks)
    return message | {"content": text if blocks or message["role"] == "tool" else None}
