"""Pydantic AI's messages, to and from a transcript. Each response and each part of a request is a message."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from pydantic_ai import messages as pai

from ctxfold.formats.anthropic.build import MARKER, cache_marker
from ctxfold.formats.catalog import claude_version
from ctxfold.formats.openai.build import ANSWERS, attachment_block, calls_in
from ctxfold.history import Json
from ctxfold.integrations._transcript import NewText, Piece, Sent, Transcript, as_json, call_piece, thought_piece

# These change the instructions, tools or settings from their place onward, so no fold may take them away.
_SETUP = (
    pai.InstructionBaselinePart,
    pai.InstructionDeltaPart,
    pai.ToolAvailabilityDeltaPart,
    pai.CapabilityLoadDeltaPart,
    pai.ModelSettingsDeltaPart,
    pai.CompactionPart,
)


class _Place(NamedTuple):
    order: int
    message: Any  # None for a part that ctxfold wrote
    part: Any  # None for a response


class History:
    def __init__(self, messages: Sequence[pai.ModelMessage]) -> None:
        self.transcript = Transcript()
        self._setup: list[_Place] = []
        pairs = (
            (message, part)
            for message in messages
            for part in (message.parts if isinstance(message, pai.ModelRequest) else [None])
        )
        for order, (message, part) in enumerate(pairs):
            place = _Place(order, message, part)
            if isinstance(part, _SETUP) or (message.state == "suspended" and not message.parts):  # a job to resume
                self._setup.append(place)
            elif isinstance(message, pai.ModelResponse):
                self.transcript.add(place, "assistant", [_reply_piece(part, message) for part in message.parts])
            else:
                role, pieces = _read(part)
                fields = {ANSWERS: place.part.tool_call_id} if role == "tool" else {}
                self.transcript.add(place, role, pieces, **fields)

    @property
    def setup_texts(self) -> list[str]:
        """What the model reads of the parts that always stay."""
        return [text for place in self._setup if (text := getattr(place.part, "content", None))]

    def restore(self, request: Sequence[Json]) -> list[pai.ModelMessage]:
        messages: list[pai.ModelMessage] = []
        for is_reply, run in groupby(self._places(request), lambda place: place.part is None):
            places = list(run)
            messages += [place.message for place in places] if is_reply else _requests(places)
        return messages

    def _places(self, request: Sequence[Json]) -> Iterator[_Place]:
        setup, tool_names = deque(self._setup), {}
        for sent in self.transcript.trace(request):
            tool_names.update({call.id: call.name for call in calls_in(sent.wire)})
            place: _Place = sent.source or _Place(-1, None, None)
            while setup and setup[0].order < place.order:
                yield setup.popleft()
            if sent.parts is None:
                yield place
            elif sent.wire["role"] == "assistant":
                yield place._replace(message=_response(sent, sent.parts, place.message))
            else:
                yield place._replace(part=_request_part(sent, sent.parts, place.part, tool_names))
        yield from setup


def _read(part: Any) -> tuple[str, list[Piece]]:
    match part:
        case pai.UserPromptPart():
            return "user", _user_pieces([part.content] if isinstance(part.content, str) else part.content)
        case pai.ToolReturnPart():
            return "tool", _user_pieces([part.model_response_str(), *part.files])
        case pai.SystemPromptPart():
            return "system", _user_pieces([part.content])
        case pai.RetryPromptPart() | pai.RetryFeedbackPart():
            return "tool" if getattr(part, "tool_name", None) else "system", _user_pieces([part.model_response()])
        case pai.SpeechPart():
            return "user", _user_pieces([part.transcript or "[speech]"])
        case pai.CapabilityPart() if content := part.model_content():
            # Only the system's voice may set a rule, so data stays out of the text.
            if part.rendering.voice == "instruction":
                return "system", _user_pieces([content])
            return "system", [_unread(part, content)]
    return "system", [_unread(part, part)]


def _user_pieces(items: Sequence[Any]) -> list[Piece]:
    pieces: list[Piece] = []
    for item in items:
        if not isinstance(item, pai.CachePoint):
            pieces.append(Piece(item, _block(item)))
        elif pieces:
            marked = pieces.pop()
            pieces.append(Piece([marked.source, item], marked.value | cache_marker(item.ttl)))
    return pieces


def _block(item: Any) -> Json:
    match item:
        case str() | pai.TextContent():
            return {"type": "text", "text": item if isinstance(item, str) else item.content}
        case pai.BinaryContent():
            return attachment_block(item.media_type, item.data_uri)
        case pai.FileUrl():
            return attachment_block(getattr(item, "kind", ""), item.url)
    return attachment_block("", "")


def _unread(source: Any, value: Any) -> Piece:
    return Piece(source, {"type": "provider", "part": as_json(value)})


def _reply_piece(part: Any, response: pai.ModelResponse) -> Piece:
    match part:
        case pai.TextPart() | pai.FilePart():
            return Piece(part, _block(part.content))
        case pai.ToolCallPart():
            return call_piece(part, part.tool_call_id, part.tool_name, part.args)
        case pai.ThinkingPart():
            model = (response.model_name or "").lower()
            by_claude = part.provider_name == "anthropic" or claude_version(model) is not None
            return thought_piece(part, [part.content, part.signature], by_claude=by_claude)
    return _unread(part, part)


def _response(sent: Sent, parts: list[Any], source: pai.ModelResponse | None) -> pai.ModelResponse:
    parts = [_text_part(part) if isinstance(part, NewText) else part for part in parts]
    if source:
        return replace(source, parts=parts)
    return pai.ModelResponse([*parts, *(pai.ToolCallPart(c.name, c.arguments, c.id) for c in calls_in(sent.wire))])


def _text_part(new: NewText) -> pai.TextPart:
    """The new text without the old one's citations, which point into what was replaced."""
    return replace(new.replaces or pai.TextPart(""), content=new.text, citations=None)


def _request_part(sent: Sent, parts: list[Any], source: Any, tool_names: dict[str, str]) -> Any:
    items: list[Any] = []
    for part in parts:
        if not isinstance(part, NewText):
            items += part if isinstance(part, list) else [part]
        elif marker := part.marker.get(MARKER):
            items += [part.text, pai.CachePoint(ttl=marker["ttl"])]
        else:
            items.append(part.text)
    content: Any = items[0] if len(items) == 1 and isinstance(items[0], str) else items
    if sent.wire["role"] == "tool":
        # Not a copy of the source: its subclass may demand content of a certain shape.
        call_id = sent.wire[ANSWERS]
        outcome = source.outcome if isinstance(source, pai.ToolReturnPart) else "success"
        return pai.ToolReturnPart(tool_names[call_id], content, call_id, outcome=outcome)
    if isinstance(source, pai.UserPromptPart | pai.SystemPromptPart):
        return replace(source, content=content)
    return pai.UserPromptPart(content)


def _requests(places: list[_Place]) -> list[pai.ModelMessage]:
    """The requests that these parts came from, if they are all there and unchanged; or else one that holds them."""
    parts = [place.part for place in places]
    sources = list({id(place.message): place.message for place in places if place.message}.values())
    if [id(part) for source in sources for part in source.parts] == [*map(id, parts)]:
        return sources
    return [replace(sources[-1], parts=parts) if sources else pai.ModelRequest(parts)]
