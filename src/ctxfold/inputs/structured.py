"""Histories in JSON: finds the conversations in a file, and the reader for each."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ctxfold.formats import APIS, api_of_body
from ctxfold.history import Json
from ctxfold.inputs.agents import read_agent_log, read_entries
from ctxfold.inputs.choice import Candidate
from ctxfold.inputs.entries import Entry, holds_content, mapping, string
from ctxfold.inputs.exports import is_export, is_foreign_message, read_export, read_foreign_messages
from ctxfold.inputs.json_values import values_in
from ctxfold.inputs.notes import Notes, not_understood, quoted
from ctxfold.inputs.source import Input
from ctxfold.inputs.wire import has_key, read_messages, with_lower_keys
from ctxfold.text.files import UnreadableError

_HISTORY_KEYS = tuple(dict.fromkeys(api.history_key for api in APIS.values()))
_BODY_KEYS = (*_HISTORY_KEYS, "system", "instructions", "tools", "model")
_ROW_KEYS = ("conversations", "conversation", "items", "chat_history", "history")  # where data sets have messages
_ID_KEYS = ("conversation_id", "uuid", "id")
_TITLE_KEYS = ("title", "name")


def conversations_in(text: str, start: int) -> list[Candidate]:
    """Reads from `start` on."""
    try:
        values = values_in(text, start)
    except UnreadableError:
        # Blank lines stand in for a title, so that lines keep their numbers.
        lines = [""] * text.count("\n", 0, start) + text[start:].split("\n")
        if text[start] == "{" and (log := read_agent_log(lines)):
            return [Candidate.of(log)]
        raise
    placed = [Entry(value, f"line {line}") if isinstance(value, dict) else value for line, value in values]
    first = placed[0]
    if log := _agent_log(first if isinstance(first, list) and len(placed) == 1 else placed):
        return [Candidate.of(log)]
    if _is_whole(first) or (len(placed) == 1 and not _is_message(first)):
        return [_candidate(whole) for value in placed for whole in _each_conversation(value)]
    return [Candidate.of(replace(_messages(placed), is_lines=True))]


def _agent_log(values: list[Any]) -> Input | None:
    notes = Notes()
    return read_entries(list(notes.numbered(values)), notes)


def _is_message(value: Any) -> bool:
    """An item of the Responses API has a type in place of a role, and some have an "input" of their own."""
    is_item = has_key(value, ("type",)) and not has_key(value, ("messages",))
    return has_key(value, ("role", "parts")) or is_item or is_foreign_message(value)


def _is_whole(value: Any) -> bool:
    """Whether it is a conversation or several, and not one message."""
    if not isinstance(value, dict):
        return isinstance(value, list)
    return is_export(value) or (not _is_message(value) and (has_key(value, _HISTORY_KEYS) or bool(_row_key(value))))


def _row_key(value: Json) -> str | None:
    return next((key for key in _ROW_KEYS if isinstance(value.get(key), list)), None)


def _each_conversation(value: Any) -> Iterator[Any]:
    inner = value.get("conversations") if isinstance(value, dict) else value
    if isinstance(inner, list) and inner and _is_whole(inner[0]):
        yield from (whole for item in inner for whole in _each_conversation(item))
    else:
        yield value


def _candidate(value: Any) -> Candidate:
    about = (mapping(value, "info") or value) if isinstance(value, dict) else {}
    id = next((str(about[key]) for key in _ID_KEYS if isinstance(about.get(key), str | int)), "")
    title = next(filter(None, (string(about, key) for key in _TITLE_KEYS)), "")
    return Candidate(partial(_conversation, value), id, title)


def _conversation(value: Any) -> Input:
    if isinstance(value, list):
        return _messages(value)
    if is_export(value):
        return read_export(value)
    if has_key(value, _HISTORY_KEYS):
        return _request(with_lower_keys(value, _BODY_KEYS))
    if isinstance(value, dict) and (key := _row_key(value)):
        return _row(value, key)
    raise not_understood(
        'no history here: expected a list of messages, or a request with "messages", "input" or "contents"'
    )


def _messages(values: list[Any], format: str | None = None) -> Input:
    return (None if format else read_foreign_messages(values)) or read_messages(values, format)


def _request(body: Json) -> Input:
    api = api_of_body(body)
    assert api
    messages, prompt_key = body[api.history_key], api.system_key(body)
    named = None if api.history_key == "messages" else api.format  # several formats have "messages"
    if named and isinstance(messages, str | dict):
        if any(has_key(body, (key,)) for key in ("output", "instruction", "response")):  # a row of a data set
            raise not_understood(f'"{api.history_key}" holds no list of messages')
        messages = [api.wire.user(messages) if isinstance(messages, str) else messages]
    if not isinstance(messages, list):
        raise UnreadableError(f'"{api.history_key}" must be a list of messages')
    expected = {prompt_key: (str | list | dict, "text or a list"), "tools": (list, "a list"), "model": (str, "text")}
    for key, (kinds, words) in expected.items():
        if body.get(key) is not None and not isinstance(body[key], kinds):
            raise UnreadableError(f'"{key}" must be {words}')
    history = _messages(messages, named)
    held_elsewhere = any(other.is_continued(body) for other in APIS.values())
    warnings = ("the provider holds the earlier part of this history, which is not counted",) * held_elsewhere
    return replace(
        history,
        system=body.get(prompt_key),
        tools=api.tools(body),
        model=string(body, "model").strip() or history.model,
        warnings=history.warnings + warnings,
        body=body,
    )


def _row(row: Json, key: str) -> Input:
    """A row of a data set. Its system prompt and tools stand beside its messages, the tools often as JSON text."""
    history, tools = _messages(row[key]), row.get("tools") or None
    try:
        tools = (json.loads(tools) or None) if isinstance(tools, str) else tools
    except (ValueError, RecursionError):
        raise UnreadableError('"tools" must be a list, or the JSON text of one') from None
    if isinstance(tools, list):
        tools = [{"type": "function", "function": tool} if has_key(tool, ("parameters",)) else tool for tool in tools]
    opening = [{"role": "system", "content": row["system"]}] if row.get("system") else []
    read = (key, "system", "tools", *_TITLE_KEYS)
    unread = [name for name, value in row.items() if name not in read and holds_content(value)]
    return replace(
        history,
        messages=opening + history.messages,
        times=[None] * len(opening) + list(history.times) if history.times else (),
        tools=tools,
        model=string(row, "model").strip() or history.model,
        warnings=history.warnings
        + tuple(f"the field {quoted(name)} is not understood, and is left out" for name in unread),
    )
