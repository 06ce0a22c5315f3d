"""The requests, replies and streams of the Responses API."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ctxfold.formats.api import Api, Route, Splice, UsageFields, call_of, changed, is_ours, without_leading
from ctxfold.formats.base import CallPiece
from ctxfold.formats.responses.calls import is_for_client
from ctxfold.formats.responses.format import Responses
from ctxfold.formats.responses.rules import role_of, type_of
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Call, Json, Role
from ctxfold.settings import OWN_TOOLS

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete", "response.failed")


def _call_in(item: Json) -> Call | None:
    return call_of(item.get("call_id"), item.get("name"), item.get("arguments")) if is_for_client(item) else None


def _without_tool(response: Json) -> Json:
    """A response repeats the request's tools."""
    if not (tools := objects_in(response.get("tools"))):
        return response
    return {**response, "tools": [tool for tool in tools if tool.get("name") not in OWN_TOOLS]}


class ResponsesSplice(Splice):
    _sequence: int | None = None
    _round_id: Any = None

    def take(self, event: Json) -> Json | None:
        shown = self._shown_event(event)
        if shown is None or type(number := shown.get("sequence_number")) is not int:
            return shown
        renumbers = self._sequence is not None and (self._continues or self.recalls)
        self._sequence = (self._sequence or 0) + 1 if renumbers else number
        return changed(shown, sequence_number=self._sequence)

    def reply(self) -> Json:
        return {"id": self._round_id if self.ended else None, "output": self._parts, "usage": self.usage}

    def _shown_event(self, event: Json) -> Json | None:
        kind, response = event.get("type"), as_object(event.get("response"))
        if kind in _OPENING:
            if self._continues:
                return None
            self.opened, self._id = True, response.get("id")
            return changed(event, response=_without_tool(response)) if self.hides and response else event
        if kind in _CLOSING:
            return self._ending(event, response)
        item = as_object(event.get("item"))
        if kind == "response.output_item.done":
            self._parts.append(item)
        self.began = self.began or str(kind).startswith("response.")
        return self._of_item(event, item) if self.hides else event

    def _ending(self, event: Json, response: Json) -> Json | None:
        self.ended, self.cut_short = True, event["type"] != "response.completed"
        self.usage, self._round_id = as_object(response.get("usage")), response.get("id")
        self._parts = self._parts or objects_in(response.get("output"))
        if self.goes_on:
            return None
        if self._continues:  # the SDK refuses a stream whose id changes
            response = {**response, "id": self._id}
        if not self.hides:
            return changed(event, response=response) if response else event
        output = [*self._earlier, *(objects_in(response.get("output")) or self._parts)]
        shown = [item for item in output if not is_ours(_call_in(item))]
        return {**event, "response": _without_tool(response) | {"output": shown}}

    def _of_item(self, event: Json, item: Json) -> Json | None:
        index, call = event.get("output_index"), _call_in(item)
        if not self._is_shown(call):
            self._places[index] = None
            return None
        if index is None:
            return event
        if index not in self._places:
            self._start_block(index, item, call)
        return None if self._places[index] is None else changed(event, output_index=self._places[index])


class ResponsesApi(Api):
    wire = Responses()
    usage_fields = UsageFields(
        input_parts=("input_tokens",),
        cache_read=("input_tokens_details.cached_tokens",),
        cache_write=("input_tokens_details.cache_write_tokens",),
        output=("output_tokens",),
    )
    history_key, previous_key = "input", "previous_response_id"
    system_keys = ("instructions",)
    output_paths = ("max_output_tokens",)
    schema_paths, form_paths = ("text.format.schema",), ("text.format",)
    parts_path, stop_path, finished = "output", "status", ("completed", None)
    splice = ResponsesSplice
    messages = Api.parts
    call_in = staticmethod(_call_in)

    def routes(self) -> dict[str, Route | None]:
        return {
            "/responses": Route("responses", self),
            "/responses/compact": Route("compact", self, compacts=True),
            "/responses/input_tokens": Route("input_tokens", self, counts=True),
        }

    def is_continued(self, body: Json) -> bool:
        return bool(body.get(self.previous_key) or body.get("conversation"))

    def kept_id(self, body: Json, reply: Json) -> str | None:
        return None if body.get("store") is False else reply.get("id")

    def history(self, body: Json) -> Any:
        given = super().history(body)
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    def has_tools(self, body: Json) -> bool:
        items = objects_in(self.history(body))
        return super().has_tools(body) or any(item.get("type") == "additional_tools" for item in items)

    def takes_recall_tool(self, body: Json) -> bool:
        return not body.get("background")

    def is_reply(self, message: Json) -> bool:
        kind = str(message.get("type"))
        if type_of(message) == "item_reference":
            return role_of(message) is Role.ASSISTANT
        return super().is_reply(message) or kind in ("reasoning", "program") or kind.endswith("_call")

    def usage_of_request(self, reply: Json) -> Any:
        items = objects_in(reply.get("output"))
        hosted = any(str(item.get("type")).endswith("_call") and not is_for_client(item) for item in items)
        return None if hosted else reply.get("usage")

    def error_event(self, body: Json) -> Json:
        error = as_object(body.get("error")) or body
        return {"type": "error", **{key: error.get(key) for key in ("code", "message", "param")}, "error": error}

    def call_pieces(self, event: Json) -> Iterator[CallPiece]:
        place, kind = event.get("output_index"), event.get("type")
        if kind == "response.function_call_arguments.delta":
            yield CallPiece(event, "delta", place, is_part=True)
        elif kind == "response.function_call_arguments.done":
            yield CallPiece(event, "arguments", place)
        for piece in self.wire.call_pieces(as_object(event.get("item"))):
            yield piece._replace(place=place, is_part=kind == "response.output_item.added")  # deltas are added to it
        for item in self.messages(as_object(event.get("response"))):
            yield from self.wire.call_pieces(item)

    def joined(self, replies: Sequence[Json]) -> Json:
        return _without_tool(super().joined(replies))

    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        return without_leading(shown, first)
