"""The requests, replies and streams of Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from ctxfold.formats.anthropic.build import cache_marker
from ctxfold.formats.anthropic.format import Anthropic
from ctxfold.formats.api import FINISHED, Api, Route, Splice, UsageFields, call_of, changed, without_leading
from ctxfold.formats.base import CallPiece
from ctxfold.formats.blocks import as_blocks, without
from ctxfold.formats.markers import with_marker
from ctxfold.formats.streams import as_object, load_object
from ctxfold.history import Call, Json

_ON_VERTEX = "/publishers/anthropic/models/"
_MARKER = re.compile(rb'"cache_control"\s*:\s*\{')  # in a text, the quotes would be escaped
_EPHEMERAL = cache_marker()


def _call_in(block: Json) -> Call | None:
    return call_of(block.get("id"), block.get("name"), block.get("input")) if block.get("type") == "tool_use" else None


class MessagesSplice(Splice):
    def take(self, event: Json) -> Json | None:
        kind, index = event.get("type"), event.get("index")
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
        if self.hides and kind == "content_block_start":
            self._start_block(index, block := as_object(event.get("content_block")), _call_in(block))
        if index not in self._blocks:
            return event
        self._blocks[index].append(as_object(event.get("delta")))
        return None if self._places[index] is None else changed(event, index=self._places[index])

    def reply(self) -> Json:
        return {"content": [_whole(*block) for block in self._blocks.values()], "usage": self.usage}

    def _ending(self, event: Json) -> Json | None:
        self.usage |= {key: value for key, value in as_object(event.get("usage")).items() if value is not None}
        delta = as_object(event.get("delta"))
        self.cut_short = delta.get("stop_reason") not in FINISHED
        if self.goes_on:
            return None
        if self.only_recalls:
            event = {**event, "delta": {**delta, "stop_reason": "end_turn"}}
        return {**event, "usage": self.usage} if self._continues else event


def _whole(start: Json, *deltas: Json) -> Json:
    """Each text of a delta goes on with the block's field of that name."""
    block = dict(start)
    for key in dict.fromkeys(key for delta in deltas for key in without(delta, "type")):
        if pieces := [delta[key] for delta in deltas if delta.get(key)]:
            if key == "citation":
                block["citations"] = pieces
            elif key == "partial_json":
                block["input"] = load_object("".join(pieces)) or {}
            elif isinstance(pieces[0], str):
                block[key] = (block.get(key) or "") + "".join(pieces)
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
    output_paths = ("max_tokens",)
    schema_paths, form_paths = ("output_config.format.schema",), ("output_config.format", "stop_sequences")
    no_tool: ClassVar[Json] = {"type": "none"}
    splice = MessagesSplice
    call_in = staticmethod(_call_in)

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

    def with_markers(self, body: Json, original: bytes, model: str) -> Json:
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

    def call_pieces(self, event: Json) -> Iterator[CallPiece]:
        block, delta = as_object(event.get("content_block")), as_object(event.get("delta"))
        if block.get("type") == "tool_use":  # some gateways give the whole input here
            yield CallPiece(block, "input" if block.get("input") else "", event.get("index"))
        elif delta.get("type") == "input_json_delta":
            yield CallPiece(delta, "partial_json", event.get("index"), is_part=True)

    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        content = without_leading(as_blocks(shown[0].get("content")), as_blocks(first[0].get("content")))
        return [{**shown[0], "content": content}, *shown[1:]] if content else list(shown[1:])
