"""Reading and writing the parts of a Gemini content.

Every field has two spellings, camelCase and snake_case, and a field that is null is absent. Names here are camelCase.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.fields import field, spelling
from ctxfold.formats.meter import Attachment, Meter
from ctxfold.history import Call, Json

PARTS, CALL, RESPONSE, SIGNATURE = "parts", "functionCall", "functionResponse", "thoughtSignature"
CONFIG = "generationConfig"
STAND_IN_SIGNATURE = "skip_thought_signature_validator"  # Google's own value for a call that no model signed
# A response that is one string under one of these keys says nothing but that string.
_TEXT_KEYS = ("output", "result", "content", "text", "error")
_OFFSET = re.compile(r"(\d{1,9})(?:\.\d*)?s")


def is_model(raw: Json) -> bool:
    return raw.get("role") in ("model", "assistant")


def parts_of(raw: Json) -> list[Json]:
    """The parts as a list of objects. Also reads one part by itself, bare strings, and a chat message's text."""
    given = raw.get("parts")
    if given is None:
        given = _chat_texts(raw.get("content"))
    listed = given if isinstance(given, list) else [given]
    for index, part in enumerate(listed):
        if not isinstance(part, dict | str):
            raise blocks.wrong(f"parts[{index}]", "an object", part)
    return [{"text": part} if isinstance(part, str) else part for part in listed]


def with_parts(raw: Json, parts: list[Json]) -> Json:
    role = {"role": "model"} if is_model(raw) else {}
    return {**blocks.without(raw, "content"), **role, "parts": parts}


def fields_in(parts: Iterable[Json], name: str) -> list[Json]:
    """The calls, or the responses, that the parts hold."""
    return [found for part in parts if (found := field(part, name)) is not None]


def is_text(part: Json) -> bool:
    return part.get("text") is not None and not part.get("thought")


def is_blank(part: Json) -> bool:
    """An empty text that bears a signature is not: a stream often ends in one."""
    return all(value is None or value is False or value == "" for value in part.values())


def is_media(part: Json) -> bool:
    return field(part, "inlineData") is not None or field(part, "fileData") is not None


def media_owners(parts: list[Json]) -> dict[int, int]:
    """For each image or file that directly follows a response, by place, the index of that response.

    Before responses could hold media, clients put a tool's images there, and many still do.
    """
    owners, count, follows = {}, 0, False
    for place, part in enumerate(parts):
        if field(part, RESPONSE) is not None:
            count, follows = count + 1, True
        elif follows := follows and is_media(part):
            owners[place] = count - 1
    return owners


def name_and_id(holder: Any, where: str) -> tuple[str, str]:
    """Of a call or a response. One that has no id goes by its name."""
    if not isinstance(holder, dict):
        raise blocks.wrong(where, "an object", holder)
    name = blocks.string(holder, "name", where, optional=where == RESPONSE)
    return name, blocks.string(holder, "id", where, optional=True) or name


def read_call(call: Any) -> Call:
    name, call_id = name_and_id(call, CALL)
    return Call(call_id, name, blocks.as_text(call.get("args") or {}))


def response_part(call: Call, response: Json) -> Json:
    call_id = {"id": call.id} if call.id != call.name else {}
    return {RESPONSE: {**call_id, "name": call.name, "response": response}}


def response_text(response: Any) -> str:
    key = _text_key(response)
    return response[key] if key else "" if response is None else blocks.as_text(response)


def has_failed(response: Any) -> bool:
    return isinstance(response, dict) and bool(response.get("error"))


def with_response_text(part: Json, text: str) -> Json:
    """The part with text in place of all that its response held. A response is always an object."""
    key = spelling(part, RESPONSE)
    response = part[key].get("response")
    replaced = {_text_key(response) or ("error" if has_failed(response) else "output"): text}
    return {**part, key: {**blocks.without(part[key], "parts"), "response": replaced}}


def attachment(part: Json, meter: Meter) -> Attachment:
    holder = field(part, "inlineData") or field(part, "fileData")
    source, media_type, name = (
        value if isinstance(value, str) else ""
        for value in (
            field(holder, "data") or field(holder, "fileUri"),
            field(holder, "mimeType"),
            field(holder, "displayName"),
        )
    )
    level = field(field(part, "mediaResolution"), "level")
    match media_type.partition("/")[0]:
        case "image":
            return meter.image(source, name, detail=level, format="gemini")
        case "audio":
            return meter.audio(source, name)
        case "video":
            clip = field(part, "videoMetadata")
            return meter.video(source, name, seconds=_clip_seconds(clip), fps=field(clip, "fps"), detail=level)
    return meter.file(source, name, format="gemini")


def _clip_seconds(metadata: Any) -> int | None:
    start, end = (_OFFSET.fullmatch(str(field(metadata, name))) for name in ("startOffset", "endOffset"))
    return max(int(end[1]) - (int(start[1]) if start else 0), 1) if end else None


def _text_key(response: Any) -> str | None:
    if not isinstance(response, dict) or len(response) != 1:
        return None
    return next((key for key in _TEXT_KEYS if isinstance(response.get(key), str)), None)


def _chat_texts(content: Any) -> list[Any]:
    if content is None:
        return []
    listed = content if isinstance(content, list) else [content]
    texts = [block.get("text") if isinstance(block, dict) else block for block in listed]
    if not all(isinstance(text, str) for text in texts):
        raise InputError("'content' holds more than text, and the gemini format has 'parts' in its place")
    return texts
