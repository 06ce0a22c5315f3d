"""Messages that are in one of the providers' formats already. They are checked, and pass through.

A format lets unknown items, fields and blocks pass unread, as a provider may add some any day. In a file they are more
likely another tool's shape, so each is refused or gets a warning.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ctxfold.formats import FORMATS
from ctxfold.formats.blocks import ATTACHMENT_TYPES, TEXT_TYPES, has_block
from ctxfold.formats.openai.format import THINKING_FIELDS
from ctxfold.formats.responses.calls import FAMILIES, OUTPUTS
from ctxfold.history import Json
from ctxfold.inputs.entries import Entry, holds_content, listed, objects, string
from ctxfold.inputs.notes import not_understood, quoted
from ctxfold.inputs.source import Input

_KEYS_IN_ANY_CASE = ("role", "content", "parts", "type", "name", "tool_calls", "tool_call_id")
_SUBSTANCE = ("content", "parts", "tool_calls", "function_call", "refusal", "audio", "tools", *THINKING_FIELDS)
_FIELDS = {*_KEYS_IN_ANY_CASE, *_SUBSTANCE, "id", "status", "phase", "annotations", "provider_data"}
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_HOSTED_CALLS = (
    f"{tool}_call" for tool in ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
)
_ITEMS = {*FAMILIES, *OUTPUTS, *_HOSTED_CALLS, "reasoning", "item_reference", "compaction", "mcp_list_tools"}
_BLOCK = re.compile(
    "|".join((*TEXT_TYPES, *ATTACHMENT_TYPES, r"refusal|compaction|(?:redacted_)?thinking|\w*tool_(?:use|result)"))
)
_PART = re.compile(r"text|thought.*|function.*|(?:inline|file)_?data|executable.*|code.*", re.IGNORECASE)  # Gemini's


def read_messages(values: Sequence[Any], format: str | None = None) -> Input:
    """`format` is that of the request body that holds them."""
    entries = [_tidied(value, f"message {number}") for number, value in enumerate(values, 1)]
    is_items = format == "responses" or any(map(_is_of_responses, entries))
    unread: dict[str, str] = {}  # what, and its first place
    for entry in entries:
        for what in _unread_in_message(entry) if _is_message(entry) else _unread_item(entry, is_items):
            unread.setdefault(what, entry.place)
    warnings = tuple(f"{place}: {what} is not understood, and passes through unread" for what, place in unread.items())
    return Input(messages=[dict(entry) for entry in entries], format=format, warnings=warnings)


def has_key(value: Any, keys: Collection[str]) -> bool:
    return isinstance(value, dict) and any(key.strip().lower() in keys for key in value)


def with_lower_keys(value: Json, known: Collection[str]) -> Json:
    """Known keys in lower case. Those that are not ours pass through as they are."""
    tidied = {}
    for key, inner in value.items():
        lower = key.strip().lower()
        tidied[lower if lower in known and lower not in value and lower not in tidied else key] = inner
    return tidied


def _tidied(value: Any, place: str) -> Entry:
    place = value.place if isinstance(value, Entry) else place
    if not isinstance(value, dict):
        raise not_understood(f'{place}: a message must be an object, such as {{"role": "user", "content": "Hello"}}')
    message = Entry(with_lower_keys(value, _KEYS_IN_ANY_CASE), place)
    if isinstance(message.get("role"), str):
        message["role"] = message["role"].strip().lower()
    return message


def _type(value: Json) -> str:
    return string(value, "type")


def _is_message(entry: Json) -> bool:
    return "role" in entry or "parts" in entry or _type(entry) in ("", "message")


def _is_of_responses(entry: Json) -> bool:
    """Many logs have entries of the type "message" or "reasoning", so those alone are no sign."""
    if _type(entry) == "reasoning":
        return "summary" in entry or "encrypted_content" in entry
    return _type(entry) in _ITEMS or has_block(entry, ("input_text", "output_text"))


def _unread_item(item: Entry, is_among_items: bool) -> Iterator[str]:
    if not is_among_items:
        raise not_understood(f'{item.place}: an entry of type {quoted(_type(item))} is no message: it has no "role"')
    if _type(item) not in _ITEMS:
        yield f"an item of type {quoted(_type(item))}"


def _unread_in_message(message: Entry) -> Iterator[str]:
    if "role" not in message and "parts" not in message:
        if list(message) == ["id"]:  # a reference to an item that the provider has stored
            return
        raise not_understood(f'{message.place}: a message needs a "role"')
    if message.get("role", "user") not in _ROLES:
        raise not_understood(f"{message.place}: the role {quoted(message['role'])} is not known")
    yield from _unread_fields(message)
    if "content" in message and message.get("parts"):
        yield "the field 'parts'"
    elif "parts" in message:
        yield from _unread_parts(message)
    for block in listed(message.get("content")):
        if not isinstance(block, str) and not (isinstance(block, dict) and _type(block)):
            raise not_understood(f'{message.place}: "content" must be text, or a list of blocks that have a "type"')
        if isinstance(block, dict) and _type(block) in TEXT_TYPES and not isinstance(block.get("text"), str):
            raise not_understood(f'{message.place}: a text block needs text under "text"')
        if isinstance(block, dict) and not _BLOCK.fullmatch(_type(block)):
            yield f"a block of type {quoted(_type(block))}"


def _unread_fields(message: Entry) -> Iterator[str]:
    others = {key: value for key, value in message.items() if key not in _FIELDS}
    with_content = [key for key, value in others.items() if holds_content(value)]
    if not any(map(message.get, _SUBSTANCE)):  # as an empty message, it would be dropped
        with_text = [key for key, value in others.items() if value and "content" not in message]
        if key := next(iter(with_content + with_text), None):
            raise not_understood(f'{message.place}: the message has {quoted(key)} in place of "content"')
    yield from (f"the field {quoted(key)}" for key in with_content)


def _unread_parts(message: Entry) -> Iterator[str]:
    parts = objects(message["parts"])
    if not FORMATS["gemini"].owns(message) and parts:
        raise not_understood(f'{message.place}: its "parts" are not known')
    yield from (
        f"a part with {quoted(next(iter(part)))}" for part in parts if part and not any(map(_PART.fullmatch, part))
    )
