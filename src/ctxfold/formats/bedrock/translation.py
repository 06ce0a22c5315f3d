"""Converse messages as Anthropic's, and back.

The two have the same blocks under other names, and nearly the same rules, so the work is done on Anthropic's. A
translated block carries the one that it came from, so that nothing is lost on the way back. A `cachePoint` becomes the
marker of the block before it.
"""

from __future__ import annotations

from typing import Any

from ctxfold.errors import InputError
from ctxfold.formats import blocks
from ctxfold.formats.anthropic.build import MARKER, result_block
from ctxfold.formats.markers import CACHE_POINT
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Json

CALL, RESULT, REASONING = "toolUse", "toolResult", "reasoningContent"
SERVER_CALL = "server_tool_use"
_GIVEN = "converse"
_MEDIA = {"image": "image", "document": "document", "video": "video_url", "audio": "input_audio"}
KINDS = frozenset({"text", CACHE_POINT, CALL, RESULT, REASONING, "guardContent", "citationsContent", *_MEDIA})
_NO_OUTPUT = "[The call failed with no output.]"


def as_anthropic(raw: Json, *, may_go_back: bool = True) -> Json:
    """Raises InputError if the content is not that of a Converse message. Plain text is taken too."""
    return {**raw, "content": _blocks(raw.get("content"), "content", raw.get("role") == "assistant", may_go_back)}


def as_converse(raw: Json) -> Json:
    return {**raw, "content": converse_blocks(raw.get("content"))}


def converse_blocks(content: Any) -> list[Json]:
    written = []
    for block in blocks.as_blocks(content):
        written += [] if block["type"] == CACHE_POINT else [_converse_block(block)]
        written += [{CACHE_POINT: {**block[MARKER], "type": "default"}}] if block.get(MARKER) else []
    return written


def text_in(block: Json) -> Any:
    """What a block of plain, guarded or cited text says. None for any other."""
    match block:
        case {"text": text} | {"guardContent": {"text": {"text": text}}}:
            return text
        case {"citationsContent": {"content": list(cited)}}:
            return "".join(str(part.get("text", "")) for part in objects_in(cited))
        case {"json": value}:
            return blocks.as_text(value) or '""'
    return None


def _blocks(content: Any, where: str, is_reply: bool, may_go_back: bool) -> list[Json]:
    if not isinstance(content, list | str | None):
        raise blocks.wrong(where, "a list of blocks", content)
    read: list[Json] = []
    for index, given in enumerate(content if isinstance(content, list) else blocks.as_blocks(content)):
        if not isinstance(given, dict):
            raise blocks.wrong(f"{where}[{index}]", "an object", given)
        if type(given.get("text")) is str and len(given) == 1 + ("type" in given):
            read.append({"type": "text", "text": given["text"]})
        elif CACHE_POINT not in given:
            block = _anthropic_block(given, f"{where}[{index}]", is_reply, may_go_back)
            read.append({**block, _GIVEN: given} if may_go_back else block)
        else:
            if not read or MARKER in read[-1]:
                read.append({"type": CACHE_POINT})
            read[-1][MARKER] = {"type": "default", **as_object(given[CACHE_POINT])}
    return read


def _anthropic_block(given: Json, where: str, is_reply: bool, may_go_back: bool) -> Json:
    if (text := text_in(given)) is not None:
        return blocks.text_block(blocks.string({"text": text}, "text", where))
    if "type" in given or not given:
        raise InputError(f"'{where}' is no block of the bedrock format, which has one key, such as 'text', and no type")
    kind = next((key for key, value in given.items() if value is not None), "")
    inner, where = given.get(kind), f"{where}.{kind}"
    if kind in KINDS and not isinstance(inner, dict):
        raise blocks.wrong(where, "an object", inner)
    inner = as_object(inner)
    if kind == CALL:
        call = {"id": blocks.string(inner, "toolUseId", where, optional=True), "input": inner.get("input")}
        type_ = SERVER_CALL if inner.get("type") == SERVER_CALL else "tool_use"
        return {"type": type_, "name": blocks.string(inner, "name", where), **call}
    if kind == RESULT:
        result = result_block(blocks.string(inner, "toolUseId", where, optional=True), "")
        content = _blocks(inner.get("content"), f"{where}.content", False, may_go_back)
        result |= {"content": content, "is_error": inner.get("status") == "error"}
        return result | {"type": "server_tool_result"} if is_reply else result
    if kind == REASONING:
        said = as_object(inner.get("reasoningText"))
        sealed = said.get("signature") or _base64(inner.get("redactedContent"))
        return {"type": "thinking", "thinking": said.get("text"), "signature": sealed}
    if kind == "searchResult":
        return {**inner, "type": "search_result"}
    return _attachment(kind, inner) if kind in _MEDIA else {"type": f"converse {kind}", "value": given.get(kind)}


def _attachment(kind: str, inner: Json) -> Json:
    source = as_object(inner.get("source"))
    texts = [source.get("text"), *(part.get("text") for part in objects_in(source.get("content")))]
    if text := "\n".join(text for text in texts if isinstance(text, str)):
        held: Json = {"type": "text", "data": text}
    else:
        held = {"data": _base64(source.get("bytes")) or as_object(source.get("s3Location")).get("uri")}
    return {"type": _MEDIA[kind], "title": inner.get("name"), "source": held}


def _base64(value: Any) -> Any:
    return value.get(blocks.BYTES) if isinstance(value, dict) else value


def _converse_block(block: Json) -> Json:
    kind, given = block["type"], block.get(_GIVEN, {})
    if kind == "text":
        return given if given and text_in(given) == block["text"] else {"text": block["text"]}
    if kind in ("tool_use", SERVER_CALL):
        call = {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
        return {**given, CALL: {**given.get(CALL, {}), **call, **({"type": kind} if kind == SERVER_CALL else {})}}
    if kind != "tool_result":
        return dict(given)
    result = {**given.get(RESULT, {}), "toolUseId": block["tool_use_id"], "content": converse_blocks(block["content"])}
    if not result["content"] and result.get("status") == "error":
        result["content"] = [{"text": _NO_OUTPUT}]
    return {**given, RESULT: result}
