"""The requests, replies and streams of Converse and of InvokeModel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ctxfold.formats import api
from ctxfold.formats.anthropic.api import Messages, marked_body
from ctxfold.formats.api import Api, Route, Splice, UsageFields
from ctxfold.formats.base import CallPiece
from ctxfold.formats.bedrock.format import Converse
from ctxfold.formats.bedrock.frames import CONTENT_TYPE, ChunkFrames, ConverseFrames
from ctxfold.formats.bedrock.translation import CALL, REASONING, as_anthropic, as_converse, text_in
from ctxfold.formats.blocks import as_text
from ctxfold.formats.catalog import claude_version
from ctxfold.formats.markers import CACHE_POINT
from ctxfold.formats.streams import EventStream, as_object, load_object
from ctxfold.history import Call, Json

_MODEL = "/model/(?P<model>.{1,2048})"  # an ARN has slashes
_MAY_BE_CLAUDE = r"/model/(?P<model>arn:.{1,2048}|[^/]{0,50}anthropic[^/]{0,200})"
_MARKER = re.compile(rb'"cachePoint"\s*:\s*\{')
_INDEX = "contentBlockIndex"
_ERRORS = {
    "authentication_error": "UnrecognizedClientException",
    "permission_error": "AccessDeniedException",
    "api_error": "InternalServerException",
}


def _call_in(block: Json) -> Call | None:
    call = as_object(block.get(CALL))
    waits = call and call.get("type") != "server_tool_use"
    return api.call_of(call.get("toolUseId"), call.get("name"), call.get("input")) if waits else None


class ConverseSplice(Splice):
    """Only a call has an event that starts its block. The usage comes last, after the reason for the stop."""

    def take(self, event: Json) -> Json | None:
        kind, fields = next(iter(event.items()))
        if kind == "messageStart":
            first, self.opened = not self.opened, True
            return event if first else None
        if kind == "messageStop":
            self.cut_short = fields.get("stopReason") not in api.FINISHED
            event = {kind: {**fields, "stopReason": "end_turn"}} if self.only_recalls else event
        elif kind == "metadata":
            self.ended, self.usage = True, as_object(fields.get("usage"))
        elif _INDEX in fields:
            self.began = True
            return self._of_block(event, kind, fields) if self.hides else event
        return None if self.goes_on and kind != "error" else event

    def reply(self) -> Json:
        content = [whole for block in self._blocks.values() if (whole := _whole(*block))]
        return {"usage": self.usage, "output": {"message": {"role": "assistant", "content": content}}}

    def _of_block(self, event: Json, kind: str, fields: Json) -> Json | None:
        if (index := fields[_INDEX]) not in self._blocks:
            self._start_block(index, start := as_object(fields.get("start")), _call_in(start))
        self._blocks[index].append(as_object(fields.get("delta")))
        place = self._places[index]
        return None if place is None else api.changed(event, **{kind: {**fields, _INDEX: place}})


def _whole(start: Json, *deltas: Json) -> Json:
    """Empty for a block that held nothing."""

    def pieces(kind: str) -> list[Any]:
        return [delta[kind] for delta in deltas if delta.get(kind)]

    def joined(kind: str, field: str) -> str:
        return "".join(as_object(piece).get(field) or "" for piece in pieces(kind))

    if CALL in start:
        return {CALL: {**start[CALL], "input": load_object(joined(CALL, "input")) or {}}}
    if "toolResult" in start:
        return {"toolResult": {**start["toolResult"], "content": [b for piece in pieces("toolResult") for b in piece]}}
    if redacted := joined(REASONING, "redactedContent"):
        return {REASONING: {"redactedContent": redacted}}
    if pieces(REASONING):
        signature = {"signature": signed} if (signed := joined(REASONING, "signature")) else {}
        return {REASONING: {"reasoningText": {"text": joined(REASONING, "text"), **signature}}}
    if not (text := "".join(pieces("text"))):
        return {}
    citations = pieces("citation")
    return {"citationsContent": {"content": [{"text": text}], "citations": citations}} if citations else {"text": text}


class _OnBedrock(Api):
    """What the two APIs share. The model is in the path."""

    frames: type[EventStream]

    def stream(self, content_type: str, is_asked_for: bool) -> EventStream | None:
        return self.frames() if content_type == CONTENT_TYPE else None

    def error(self, kind: str, message: str) -> Json:
        return {"__type": _ERRORS.get(kind, "ValidationException"), "message": message}

    def error_event(self, body: Json) -> Json:
        return {"error": {"type": "internalServerException", "message": body.get("message") or as_text(body)}}


class InvokeModel(_OnBedrock, Messages):
    frames = ChunkFrames

    def history(self, body: Json) -> Any:
        """An ARN does not tell whose model it is, and other models have other bodies."""
        return super().history(body) if "anthropic_version" in body else None


class ConverseApi(_OnBedrock):
    wire = Converse()
    splice = ConverseSplice
    frames = ConverseFrames
    tools_path, choice_path, no_tool = "toolConfig.tools", "toolConfig.toolChoice", None
    thinking_path = "additionalModelRequestFields.thinking.budget_tokens"
    output_paths = ("inferenceConfig.maxTokens",)
    schema_paths = ("outputConfig.textFormat",)
    form_paths = (*schema_paths, "inferenceConfig.stopSequences")
    parts_path, stop_path = "output.message.content", "stopReason"
    call_in = staticmethod(_call_in)
    usage_fields = UsageFields(
        input_parts=("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
        cache_read=("cacheReadInputTokens",),
        cache_write=("cacheWriteInputTokens",),
        cache_write_1h=("cacheDetails.1h.inputTokens",),
        output=("outputTokens",),
    )

    def routes(self) -> dict[str, Route | None]:
        return {
            _MODEL + "/converse": Route("converse", self),
            _MODEL + "/converse-stream": Route("converse", self, streams=True),
            _MAY_BE_CLAUDE + "/invoke": Route("invoke", InvokeModel()),
            _MAY_BE_CLAUDE + "/invoke-with-response-stream": Route("invoke", InvokeModel(), streams=True),
        }

    def takes_recall_tool(self, body: Json) -> bool:
        """A stored prompt brings its own tools, and takes no others."""
        return "promptVariables" not in body

    def demands_call(self, body: Json) -> bool:
        return not {"any", "tool"}.isdisjoint(as_object(self.tool_choice(body)))

    def with_markers(self, body: Json, original: bytes, model: str) -> Json:
        """Most other models refuse a request that has one."""
        if _MARKER.search(original) or not claude_version(model.lower()):
            return body
        system = as_anthropic({"content": body.get("system")})["content"]
        marked = marked_body({"system": system, "messages": list(map(as_anthropic, body["messages"]))})
        body = self.with_history(body, list(map(as_converse, marked["messages"])))
        return {**body, "system": [*body["system"], {CACHE_POINT: {"type": "default"}}]} if system else body

    def text(self, reply: Json) -> str:
        return "".join(str(text_in(block) or "") for block in self.parts(reply))

    def call_pieces(self, event: Json) -> Iterator[CallPiece]:
        for fields in map(as_object, event.values()):
            if _call_in(start := as_object(fields.get("start"))):
                yield CallPiece(start[CALL], place=fields.get(_INDEX))
            elif _call_in(delta := as_object(fields.get("delta"))):
                yield CallPiece(delta[CALL], "input", fields.get(_INDEX), is_part=True)

    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        content = api.without_leading(as_anthropic(shown[0])["content"], as_anthropic(first[0])["content"])
        return [as_converse({**shown[0], "content": content}), *shown[1:]] if content else list(shown[1:])
