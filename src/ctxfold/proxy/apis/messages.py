"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ctxfold.formats.blocks import as_blocks, as_text
from ctxfold.history import Call, Json
from ctxfold.proxy.apis.base import Api, Splice, changed, summed, total_usage, without_leading
from ctxfold.proxy.wire import as_object, load_object, objects_in
from ctxfold.settings import RECALL_TOOL

_FINISHED = ("tool_use", "end_turn", None)
_GROWN_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def _is_recall(block: Json) -> bool:
    return block.get("type") == "tool_use" and block.get("name") == RECALL_TOOL


class MessagesSplice(Splice):
    def __init__(self, *, hides: bool) -> None:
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
            first, self.opened = not self.opened, True
            return event if first else None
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
        return {**event, "usage": summed(self.spent, self.usage)} if self.spent else event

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
    for kind, field in (*_GROWN_FIELDS.items(), ("compaction_delta", "content")):
        if texts := pieces(kind, field):
            block[field] = (block.get(field) or "") + "".join(texts)
    if citations := pieces("citations_delta", "citation"):
        block["citations"] = citations
    if arguments := pieces("input_json_delta", "partial_json"):
        block["input"] = load_object("".join(arguments).encode(errors="surrogatepass")) or {}
    return block


class Messages(Api):
    format = "anthropic"
    output_keys = ("max_tokens",)
    schema_keys = ("output_config", "format")
    no_tool: ClassVar[Json] = {"type": "none"}
    takes_cache_markers = True
    splice = MessagesSplice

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

    def recall_calls(self, reply: Json) -> list[Call]:
        blocks = filter(_is_recall, objects_in(reply.get("content")))
        return [Call(block.get("id") or "", RECALL_TOOL, as_text(block.get("input"))) for block in blocks]

    def calls_client(self, reply: Json) -> bool:
        return any(b.get("type") == "tool_use" and not _is_recall(b) for b in objects_in(reply.get("content")))

    def is_cut_short(self, reply: Json) -> bool:
        return reply.get("stop_reason") not in _FINISHED

    def joined(self, replies: Sequence[Json]) -> Json:
        content = [block for reply in replies for block in objects_in(reply.get("content")) if not _is_recall(block)]
        reply = {**replies[-1], "content": content, **total_usage(replies)}
        if reply.get("stop_reason") == "tool_use" and not self.calls_client(reply):
            reply["stop_reason"] = "end_turn"
        return reply

    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        content = without_leading(as_blocks(shown[0].get("content")), as_blocks(first[0].get("content")))
        return [{**shown[0], "content": content}, *shown[1:]] if content else list(shown[1:])
