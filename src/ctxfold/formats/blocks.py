"""Reading and editing content: a string, or a list of blocks. The formats that have it differ only in their names."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ctxfold.errors import InputError
from ctxfold.formats.meter import Attachment, Meter, label
from ctxfold.formats.streams import objects_in
from ctxfold.history import Json, Message, Result, Role
from ctxfold.text.json_codec import dump_json

MESSAGE_TOKENS = 4  # a start, the role, a separator and an end
TEXT_TYPES = ("text", "input_text", "output_text")
IMAGE_TYPES = ("image", "image_url", "input_image", "computer_screenshot")
AUDIO_TYPES = ("input_audio", "audio_url")
FILE_TYPES = ("document", "file", "input_file", "search_result", "video_url")
ATTACHMENT_TYPES = IMAGE_TYPES + AUDIO_TYPES + FILE_TYPES
BYTES = "$bytes"  # a caller's bytes are kept as an object with their base64 under this key, and go back as bytes
MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")

# Where the formats keep an attachment's link or data: in the block, or in an object under one of these keys.
_SOURCE_KEYS = ("data", "url", "image_url", "file_data", "file_url", "audio_url", "video_url")
_HOLDER_KEYS = ("source", "image_url", "file", "input_audio", "audio_url", "video_url")
_JSON_KINDS = {type(None): "null", bool: "true or false", str: "a string", list: "a list", dict: "an object"}


class Content(NamedTuple):
    texts: Sequence[str]
    attachments: Sequence[Attachment]
    others: Sequence[Json] = ()  # blocks that are neither, and are not counted here

    def message(self, raw: Json, role: Role, meter: Meter, tokens: int, **fields: Any) -> Message:
        """`tokens` are those of all else in it."""
        text, several = "\n".join(self.texts), tuple(self.texts) if len(self.texts) > 1 else ()
        tokens += MESSAGE_TOKENS + self._tokens(text, meter)
        return Message(raw, role, tokens, text, blocks=several, **self._attached(), **fields)

    def result(self, call_id: str, meter: Meter, **fields: Any) -> Result:
        text = "\n".join(self.texts)
        tokens = self._tokens(text, meter) + sum(map(meter.unknown, self.others))
        unread = (f"{block['type']} block" for block in self.others if block["type"] != "tool_reference")
        return Result(call_id, text, tokens, **self._attached(*unread), **fields)

    def _tokens(self, text: str, meter: Meter) -> int:
        return meter.text(text) + sum(item.tokens for item in self.attachments)

    def _attached(self, *unread: str) -> dict[str, Any]:
        if not (self.attachments or unread):
            return {}
        return {
            "attachments": (*(item.description for item in self.attachments), *unread),
            "images": tuple(item.image for item in self.attachments if item.image),
            "unsized": tuple(item.unsized for item in self.attachments if item.unsized),
        }


def wrong(where: str, wanted: str, value: Any) -> InputError:
    return InputError(f"'{where}' must be {wanted}, not {_JSON_KINDS.get(type(value), 'a number')}")


def string(holder: Json, key: str, where: str = "", *, optional: bool = False) -> str:
    value = holder.get(key)
    if isinstance(value, str):
        return value
    if value is None and optional:
        return ""
    path = f"{where}.{key}" if where else key
    raise wrong(path, "a string", value) if key in holder else InputError(f"'{path}' is missing")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dump_json(value, spaced=True)


def read_content(content: Any, meter: Meter, where: str = "content") -> Content:
    if content is None or isinstance(content, str):
        return Content([content or ""], ())
    if not isinstance(content, list):
        raise wrong(where, "a string or a list of blocks", content)
    texts, attachments, others = [], [], []
    for index, block in enumerate(content):
        if not isinstance(block, dict):
            raise wrong(f"{where}[{index}]", "an object with a 'type'", block)
        kind = string(block, "type", f"{where}[{index}]")
        if kind in TEXT_TYPES:
            texts.append(string(block, "text", f"{where}[{index}]"))
        elif kind in ATTACHMENT_TYPES:
            attachments.append(attachment(block, meter))
        else:
            others.append(block)
    return Content(texts, attachments, others)


def foreign(what: str, owner: str, format_name: str) -> InputError:
    return InputError(f"{what} belongs to the {owner} format, but this history is in the {format_name} format")


def read_result(call_id: str, content: Any, meter: Meter, where: str, *, is_error: bool = False) -> Result:
    """Documents and search results that a tool returns as text are its text, so that they can be reduced and found."""
    if isinstance(content, list):
        content = [{"type": "text", "text": text} if (text := _text_inside(block)) else block for block in content]
    return read_content(content, meter, where).result(call_id, meter, is_error=is_error)


def attachment(block: Json, meter: Meter) -> Attachment:
    holder = next((block[key] for key in _HOLDER_KEYS if isinstance(block.get(key), dict)), block)
    source = next((holder[key] for key in _SOURCE_KEYS if isinstance(holder.get(key), str)), "")
    kind = block["type"]
    name = str(block.get("title") or holder.get("filename") or holder.get("file_id") or "")
    if kind in IMAGE_TYPES:
        return meter.image(source, name, detail=holder.get("detail"), format="anthropic" if kind == "image" else None)
    if kind in AUDIO_TYPES:
        return meter.audio(source, name)
    if kind == "search_result" or holder.get("type") in ("text", "content"):
        link = block["source"] if isinstance(block.get("source"), str) else ""
        return Attachment(label("document", name, link), meter.unknown(block))
    return meter.video(source, name) if kind == "video_url" else meter.file(source, name)


def _text_inside(block: Any) -> str:
    if not isinstance(block, dict):
        return ""
    source = block.get("source")
    if block.get("type") == "search_result":
        parts = [source, *(inner.get("text") for inner in objects_in(block.get("content")))]
    elif block.get("type") == "document" and isinstance(source, dict) and source.get("type") == "text":
        parts = [block.get("context"), source.get("data")]
    else:
        return ""
    return "\n".join(part for part in (block.get("title"), *parts) if isinstance(part, str))


def blocks_of(holder: Json, kind: str) -> list[Json]:
    content = holder.get("content")
    return [b for b in content if isinstance(b, dict) and b.get("type") == kind] if isinstance(content, list) else []


def has_block(raw: Json, kinds: Collection[str]) -> bool:
    """Whether this is a message, and its content has a block of one of these types."""
    return "role" in raw and any(str(block.get("type")) in kinds for block in objects_in(raw.get("content")))


def as_blocks(content: Any, text_type: str = "text") -> list[Json]:
    if isinstance(content, str):
        return [text_block(content, text_type)] if content else []
    return objects_in(content)


def text_block(text: str, text_type: str = "text") -> Json:
    block: Json = {"type": text_type, "text": text}
    return {**block, "annotations": []} if text_type == "output_text" else block


def is_empty(content: Any) -> bool:
    if isinstance(content, list):
        return all(block["type"] in TEXT_TYPES and not block["text"] for block in content)
    return not content


def without(holder: Json, *keys: str) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}


def replace_text(content: Any, text: str, text_type: str, *, keep_attachments: bool) -> str | list[Json]:
    """The new text stands where the first text stood, or else in front of the calls, or else last."""
    if not isinstance(content, list):
        return text
    replaced = TEXT_TYPES if keep_attachments else TEXT_TYPES + ATTACHMENT_TYPES
    place = next((i for i, block in enumerate(content) if block["type"] in (*TEXT_TYPES, "tool_use")), len(content))
    text_type = next((block["type"] for block in content if block["type"] in TEXT_TYPES), text_type)
    marker = longest_marker(block for block in content if block["type"] in replaced)
    before, after = ([b for b in part if b["type"] not in replaced] for part in (content[:place], content[place:]))
    return [*before, *([text_block(text, text_type) | marker] if text else []), *after]


def replace_output(output: Any, text: str, text_type: str) -> str | list[Json]:
    """A result's content as text: a string, unless it has a cache marker to keep."""
    marker = longest_marker(objects_in(output))
    return [text_block(text, text_type) | marker] if marker and text else text


def nested(blocks: Iterable[Json]) -> Iterator[Json]:
    """Each block, after the blocks inside it: the order in which a provider meets their cache markers."""
    for block in blocks:
        if isinstance(inner := block.get("content") or block.get("output"), list):
            yield from nested(objects_in(inner))
        yield block


def lives_long(marker: Any) -> bool:
    return isinstance(marker, dict) and marker.get("ttl") == "1h"


def longest_marker(blocks: Iterable[Json]) -> Json:
    """The longest-lived cache marker in the blocks, as the field that sets it. Empty if there is none."""
    found = [(key, block[key]) for block in nested(blocks) for key in MARKER_KEYS if block.get(key)]
    return dict([max(found, key=lambda pair: lives_long(pair[1]))]) if found else {}


def texts_in(value: Any) -> Iterator[str]:
    """The own text blocks of messages or of a system prompt, in any format. Never a tool's result."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (text for each in value for text in texts_in(each))
    elif isinstance(value, dict) and value.get("role") != "tool":
        content = value.get("text") or value.get("parts") or ("role" in value and value.get("content"))
        yield from texts_in(content)


def without_texts(raw: Json, goes: Callable[[str], bool]) -> Json | None:
    """A message of any format without the text blocks that `goes` accepts. None if no block is left."""
    key = "parts" if "parts" in raw else "content"
    kept = [block for block in objects_in(raw.get(key)) if not goes(str(block.get("text", "")))]
    return {**raw, key: kept} if kept else None
