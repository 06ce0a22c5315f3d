"""Messages that are in one of the providers' formats already. They are checked, and pass through.

A format lets unknown items, fields and blocks pass unread, as a provider may add some any day. In a file they are more
likely another tool's shape, so each is refused or gets a warning.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ctxfold.formats import FORMATS
from ctxfold.formats.blocks import ATTACHMENT_TYPES, TEXT_TYPES, text_block
from ctxfold.formats.gemini.parts import PARTS
from ctxfold.formats.openai.build import ANSWERS
from ctxfold.formats.responses.format import is_known_item, is_surely_item
from ctxfold.history import Json
from ctxfold.inputs.entries import Entry, holds_content, listed, objects, string
from ctxfold.inputs.notes import not_understood, quoted
from ctxfold.inputs.source import Input

_FIELDS = {key for wire in FORMATS.values() for key in wire.keys.fields}
_LABELS = ("role", "type", "name", "id", "status", "phase", "annotations", "provider_data")  # these say nothing
_ROLES = {role for wire in FORMATS.values() for role in wire.roles}
_KINDS = (*TEXT_TYPES, *ATTACHMENT_TYPES, *filter(None, (wire.keys.kinds for wire in FORMATS.values())))
_KNOWN = re.compile("|".join(_KINDS), re.IGNORECASE)


def read_messages(values: Sequence[Any], format: str | None = None) -> Input:
    """`format` is that of the request body that holds them."""
    entries = [_tidied(value, f"message {number}") for number, value in enumerate(values, 1)]
    is_items = format == "responses" or any(map(is_surely_item, entries))
    unread: dict[str, str] = {}  # what, and its first place
    for entry in entries:
        for what in _unread(entry, is_items):
            unread.setdefault(what, entry.place)
    warnings = tuple(f"{place}: {what} is not understood, and passes through unread" for what, place in unread.items())
    return Input(messages=[dict(entry) for entry in entries], format=format, warnings=warnings)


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
    message = Entry(with_lower_keys(value, _FIELDS), place)
    if isinstance(message.get("role"), str):
        message["role"] = message["role"].strip().lower()
    return message


def _unread(entry: Entry, is_among_items: bool) -> Iterator[str]:
    if "role" in entry or PARTS in entry:
        yield from _unread_in_message(entry)
    elif (kind := string(entry, "type")) in ("", "message"):
        if list(entry) != ["id"]:  # a reference to an item that the provider has stored
            raise not_understood(f'{entry.place}: a message needs a "role"')
    elif not is_among_items:
        raise not_understood(f'{entry.place}: an entry of type {quoted(kind)} is no message: it has no "role"')
    elif not is_known_item(entry):
        yield f"an item of type {quoted(kind)}"


def _unread_in_message(message: Entry) -> Iterator[str]:
    if str(message.get("role", "user")) not in _ROLES:
        raise not_understood(f"{message.place}: the role {quoted(message['role'])} is not known")
    yield from _unread_fields(message)
    if "content" in message and message.get(PARTS):
        yield "the field 'parts'"
    elif PARTS in message:
        if objects(message[PARTS]) and not FORMATS["gemini"].owns(message):
            raise not_understood(f'{message.place}: its "parts" are not known')
        yield from _unread_untyped(objects(message[PARTS]), "part")
    is_untyped = FORMATS["bedrock"].owns(message)
    yield from _unread_untyped(objects(message["content"]), "block") if is_untyped else ()
    for block in () if is_untyped else listed(message.get("content")):
        block = text_block(block) if isinstance(block, str) else block
        if not isinstance(block, dict) or not (kind := string(block, "type")):
            raise not_understood(f'{message.place}: "content" must be text, or a list of blocks that have a "type"')
        if kind in TEXT_TYPES and not isinstance(block.get("text"), str):
            raise not_understood(f'{message.place}: a text block needs text under "text"')
        if not _KNOWN.fullmatch(kind):
            yield f"a block of type {quoted(kind)}"


def _unread_fields(message: Entry) -> Iterator[str]:
    others = {key: value for key, value in message.items() if key not in _FIELDS}
    with_content = [key for key, value in others.items() if holds_content(value)]
    if not any(map(message.get, _FIELDS.difference(_LABELS, [ANSWERS]))):  # as an empty message, it would be dropped
        with_text = [key for key, value in others.items() if value and "content" not in message]
        if key := next(iter(with_content + with_text), None):
            raise not_understood(f'{message.place}: the message has {quoted(key)} in place of "content"')
    yield from (f"the field {quoted(key)}" for key in with_content)


def _unread_untyped(blocks: list[Json], noun: str) -> Iterator[str]:
    unknown = (block for block in blocks if block and not any(map(_KNOWN.fullmatch, block)))
    return (f"a {noun} with {quoted(next(iter(block)))}" for block in unknown)
