"""LangChain's messages, to and from a transcript."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import default_tool_parser

from ctxfold.formats import blocks
from ctxfold.formats.catalog import claude_version
from ctxfold.formats.openai.build import ANSWERS, CALLS, CLAUDES_THINKING, THINKING_FIELDS, attachment_block
from ctxfold.history import Json
from ctxfold.integrations._transcript import NewText, Piece, Sent, Transcript, as_json, call_piece, thought_piece
from ctxfold.text.json_codec import dump_json

_ROLES = {"ai": "assistant", "AIMessageChunk": "assistant", "assistant": "assistant", "system": "system"}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "invalid_tool_call")
_DATA = ("image", "audio", "video", "file")


class _Field(NamedTuple):
    """A piece that a message holds outside its content."""

    name: str


def transcribe(messages: Sequence[AnyMessage]) -> Transcript:
    transcript = Transcript()
    for message in messages:
        if isinstance(message, ToolMessage):
            transcript.add(message, "tool", content_pieces(message), **{ANSWERS: message.tool_call_id})
            continue
        role = _ROLES.get(getattr(message, "role", message.type), "user")
        pieces = list(_reply_pieces(message)) if isinstance(message, AIMessage) else content_pieces(message)
        transcript.add(message, role, pieces, **({"name": message.name} if message.name else {}))
    return transcript


def content_pieces(message: AnyMessage) -> list[Piece]:
    return [_piece(block) for block in _blocks(message)]


def restore(transcript: Transcript, request: Sequence[Json]) -> list[AnyMessage]:
    return [_message(sent) for sent in transcript.trace(request)]


def with_calls(messages: Sequence[Any], change: Callable[[str, Any], tuple[str, Json] | None]) -> list[Any]:
    """With the name and arguments that `change` gives for each call, if any. Some providers repeat calls as blocks."""
    changed: dict[Any, tuple[str, Json] | None] = {}

    def call_in(holder: Any) -> Any:
        if isinstance(holder, str) or not (new := changed.get(holder.get("call_id") or holder.get("id"))):
            return holder
        forms = {"name": new[0], "args": new[1], "input": new[1], "arguments": dump_json(new[1], spaced=True)}
        return {key: forms.get(key, value) for key, value in holder.items() if key != "partial_json"}

    def message_with(message: Any) -> Any:
        if isinstance(message, ToolMessage) and (new := changed.get(message.tool_call_id)):
            return message.model_copy(update={"name": new[0]})
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        changed.update((call["id"], change(call["name"], call["args"])) for call in calls if call["id"])
        if not any(changed.get(call["id"]) for call in calls):
            return message
        content = message.content if isinstance(message.content, str) else list(map(call_in, message.content))
        extras = blocks.without(message.additional_kwargs, CALLS)
        return message.model_copy(
            update={"content": content, "tool_calls": list(map(call_in, calls)), "additional_kwargs": extras}
        )

    return list(map(message_with, messages))


def _blocks(message: AnyMessage) -> Sequence[Any]:
    if isinstance(message.content, str):
        return [message.content] if message.content else []
    return message.content


def _piece(block: Any) -> Piece:
    if isinstance(block, str):
        return Piece(block, blocks.text_block(block))
    kind, marker = block.get("type"), {key: block[key] for key in blocks.MARKER_KEYS if block.get(key)}
    if kind in blocks.TEXT_TYPES:
        return Piece(block, blocks.text_block(block.get("text") or "") | marker)
    if kind in _DATA and not (block.get("source") or isinstance(block.get("file"), dict) or block.get("text")):
        location = next((block[key] for key in ("base64", "data", "url") if block.get(key)), "")
        return Piece(block, attachment_block(kind, as_json(location)) | marker)
    if kind in blocks.ATTACHMENT_TYPES:
        return Piece(block, as_json(block))
    return Piece(block, {"type": "provider", "block": as_json(block)})


def _reply_pieces(message: AIMessage) -> Iterator[Piece]:
    about = message.response_metadata
    provider, model = about.get("model_provider"), str(about.get("model_name") or about.get("model_id") or "")
    by_claude = provider == "anthropic" or claude_version(model.lower()) is not None
    calls = [*message.tool_calls, *message.invalid_tool_calls]
    for name in THINKING_FIELDS:
        if thought := message.additional_kwargs.get(name):
            yield thought_piece(_Field(name), as_json(thought), by_claude=by_claude or name == CLAUDES_THINKING)
    unplaced = {call["id"]: call for call in calls}
    for block in _blocks(message):
        inner = {} if isinstance(block, str) else block["value"] if block.get("type") == "non_standard" else block
        kind, call_id = inner.get("type"), inner.get("call_id") or inner.get("id")
        if kind in _THOUGHTS:
            thought = as_json(blocks.without(inner, "type", "index", "id"))
            yield thought_piece(block, thought, by_claude=by_claude or (not provider and "thinking" in str(kind)))
        elif kind in _CALLS and (call := unplaced.pop(call_id, None)):  # some providers repeat calls as blocks
            yield call_piece(block, call["id"], call["name"], call["args"])
        else:
            yield _piece(block)
    for call in calls:
        if call["id"] in unplaced:
            yield call_piece(_Field(CALLS), call["id"], call["name"], call["args"])


def _message(sent: Sent) -> AnyMessage:
    source: AnyMessage = sent.source
    if sent.parts is None:
        return source
    content = _content([part for part in sent.parts if not isinstance(part, _Field)], source)
    if source is not None:
        gone = set(THINKING_FIELDS) - {part.name for part in sent.parts if isinstance(part, _Field)}
        extras = blocks.without(source.additional_kwargs, *gone)
        return source.model_copy(update={"content": content, "additional_kwargs": extras})
    match sent.wire["role"]:
        case "tool":
            return ToolMessage(content, tool_call_id=sent.wire[ANSWERS])
        case "assistant":
            calls, invalid = default_tool_parser(sent.wire.get(CALLS, []))
            return AIMessage(content, tool_calls=calls, invalid_tool_calls=invalid)
        case "system":
            return SystemMessage(content)
    return HumanMessage(content)


def _content(parts: list[Any], source: AnyMessage | None) -> str | list[Any]:
    match parts:
        case [] if source is None or isinstance(source.content, str):
            return ""
        case [str() as text]:
            return text
        case [NewText(text, marker, None | str())] if not marker:
            return text
    return [_text_block(part) if isinstance(part, NewText) else part for part in parts]


def _text_block(new: NewText) -> Json:
    """The new text without the old one's citations, which point into what was replaced."""
    old = blocks.without(new.replaces, "citations", "annotations") if isinstance(new.replaces, dict) else {}
    return old | blocks.text_block(new.text) | new.marker
