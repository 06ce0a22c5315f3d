"""The requests, replies and streams of Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ctxfold.formats.anthropic.format import Anthropic
from ctxfold.formats.api import Api, Route, Splice, UsageFields, changed, without_leading
from ctxfold.formats.base import CallPiece
from ctxfold.formats.blocks import as_blocks, as_text
from ctxfold.formats.markers import with_marker
from ctxfold.formats.streams import as_object, load_object, objects_in
from ctxfold.history import Call, Json
from ctxfold.settings import RECALL_TOOL

_FINISHED = ("tool_use", "end_turn", None)
_ON_VERTEX = "/publishers/anthropic/models/"
_MARKER = re.compile(rb'"cache_control"\s*:\s*\{')  # in a text, the quotes would be escaped
_EPHEMERAL = {"cache_control": {"type": "ephemeral"}}
_GROWN_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def _is_recall(block: Json) -> bool:
    return block.get("type") == "tool_use" and block.get("name") == RECALL_TOOL


class MessagesSplice(Splice):
    def __init__(self, *, hides: bool) -> None:
        self._continues = False  # the client has had the usage of an earlier round
        self._shown = 0  # blocks, over all rounds
        super().__init__(hides=hides)

    def _reset(self) -> None:
        self._blocks: dict[Any, Json] = {}  # all three by the block's index in this round
        self._deltas: dict[Any, list[Json]] = {}
        self._places: dict[Any, int] = {}

    def take(self, event: Json) -> Json | None:
        kind = event.get("type")
        if kind == "message_start":
            self.usage = dict(as_object(as_object(event.get("message")).get("usage")))
            self._continues, self.opened = self.opened, True
            return None if self._continues else event
        if kind == "message_delta":
            return self._ending(event)
        if kind == "message_stop":
            self.ended = True
            return None if self.goes_on else event
        if kind not in ("content_block_start", "content_block_delta", "content_block_stop"):
            return event
        self.began = True
        return self._of_block(event) if self.hides else event

    def reply(self) -> Json:
        content = [_whole(block, self._deltas[index]) for index, block in self._blocks.items()]
        return {"content": content, "usage": self.usage}

    def _ending(self, event: Json) -> Json | None:
        self.usage |= {key: value for key, value in as_object(event.get("usage")).items() if value is not None}
        delta = as_object(event.get("delta"))
        self.cut_short = delta.get("stop_reason") not in _FINISHED
        if self.goes_on:
            return None
        if self.recalls and not self.calls_client and not self.cut_short:
            event = {**event, "delta": {**delta, "stop_reason": "end_turn"}}
        return {**event, "usage": self.usage} if self._continues else event

    def _of_block(self, event: Json) -> Json | None:
        index = event.get("index")
        if event["type"] == "content_block_start":
            block = self._blocks[index] = as_object(event.get("content_block"))
            self._deltas[index] = []
            if _is_recall(block):
                self.recalls = True
            else:
                self.calls_client = self.calls_client or block.get("type") == "tool_use"
                self._places[index] = self._shown
                self._shown += 1
        elif index not in self._blocks:
            return event
        elif event["type"] == "content_block_delta":
            self._deltas[index].append(as_object(event.get("delta")))
        return changed(event, index=self._places[index]) if index in self._places else None


def _whole(start: Json, deltas: Sequence[Json]) -> Json:
    def pieces(kind: str, field: str) -> list[Any]:
        return [delta[field] for delta in deltas if delta.get("type") == kind and delta.get(field)]

    block = dict(start)
    for kind, field in (
        *_GROWN_FIELDS.items(),
        ("compaction_delta", "content"),
        ("compaction_delta", "encrypted_content"),
    ):
        if texts := pieces(kind, field):
            block[field] = (block.get(field) or "") + "".join(texts)
    if citations := pieces("citations_delta", "citation"):
        block["citations"] = citations
    if arguments := pieces("input_json_delta", "partial_json"):
        block["input"] = load_object("".join(arguments).encode(errors="surrogatepass")) or {}
    return block


def marked_body(body: Json) -> Json:
    """Marks what outlasts a fold, the end of this request, and the end of the last.

    The provider looks back only 20 blocks from a marker, and one round of parallel calls can have more.
    """
    body, messages = dict(body), list(body["messages"])
    if body.get("system"):
        body["system"] = with_marker(body["system"], _EPHEMERAL)
    elif (tools := body.get("tools")) and not tools[-1].get("defer_loading"):
        body["tools"] = [*tools[:-1], tools[-1] | _EPHEMERAL]
    ends = [
        index
        for index, message in enumerate(messages)
        if message["role"] == "user" and (index + 1 == len(messages) or messages[index + 1]["role"] != "user")
    ]
    for index in ends[-2:]:
        messages[index] = {**messages[index], "content": with_marker(messages[index]["content"], _EPHEMERAL)}
    return {**body, "messages": messages}


class Messages(Api):
    wire = Anthropic()
    usage_fields = UsageFields(
        input_parts=("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        cache_read=("cache_read_input_tokens",),
        cache_write=("cache_creation_input_tokens",),
        cache_write_1h=("cache_creation.ephemeral_1h_input_tokens",),
        output=("output_tokens",),
    )
    output_keys = ("max_tokens",)
    schema_keys = ("output_config", "format")
    no_tool: ClassVar[Json] = {"type": "none"}
    splice = MessagesSplice

    def routes(self) -> dict[str, Route | None]:
        return {
            "/(?:threads|conversations|sessions)/[^/]+/messages": None,  # these add one message to a stored history
            "/messages": Route("messages", self),
            "/messages/count_tokens": Route("count_tokens", self, counts=True),
            _ON_VERTEX + "count-tokens:rawPredict": Route("count_tokens", self, counts=True),
            _ON_VERTEX + "(?P<model>[^/:]+):(?:raw|streamRaw)Predict": Route("messages", self),
        }

    def is_continued(self, body: Json) -> bool:
        return as_object(body.get("thread")).get("type") == "continue"

    def with_markers(self, body: Json, original: bytes) -> Json:
        return body if _MARKER.search(original) else marked_body(body)

    def takes_recall_tool(self, body: Json) -> bool:
        """A thread's later requests pass through, and could not answer the tool."""
        return not body.get("thread")

    def usage_of_request(self, reply: Json) -> Any:
        usage = as_object(reply.get("usage"))
        several_passes = any(as_object(usage.get("server_tool_use")).values()) and not usage.get("iterations")
        return None if several_passes else usage

    def error(self, kind: str, message: str) -> Json:
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, body: Json) -> Json:
        return {**body, "type": "error"}

    def messages(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": objects_in(reply.get("content"))}]

    def calls(self, reply: Json) -> list[Call]:
        made = (block for block in objects_in(reply.get("content")) if block.get("type") == "tool_use")
        return [Call(call.get("id") or "", call.get("name") or "", as_text(call.get("input"))) for call in made]

    def call_pieces(self, event: Json) -> Iterator[CallPiece]:
        block, delta = as_object(event.get("content_block")), as_object(event.get("delta"))
        if block.get("type") == "tool_use":  # some gateways give the whole input here
            yield CallPiece(block, "input" if block.get("input") else "", event.get("index"))
        elif delta.get("type") == "input_json_delta":
            yield CallPiece(delta, "partial_json", event.get("index"), is_part=True)

    def is_cut_short(self, reply: Json) -> bool:
        return reply.get("stop_reason") not in _FINISHED

    def joined(self, replies: Sequence[Json]) -> Json:
        content = [block for reply in replies for block in objects_in(reply.get("content")) if not _is_recall(block)]
        reply = {**replies[-1], "content": content}
        if reply.get("stop_reason") == "tool_use" and not self.calls_client(reply):
            reply["stop_reason"] = "end_turn"
        return reply

    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        content = without_leading(as_blocks(shown[0].get("content")), as_blocks(first[0].get("content")))
        return [{**shown[0], "content": content}, *shown[1:]] if content else list(shown[1:])
