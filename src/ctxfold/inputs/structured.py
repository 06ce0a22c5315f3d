"""Histories in JSON: finds the conversations in a file, and the reader for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from ctxfold.formats import APIS, api_of_body
from ctxfold.formats.gemini.parts import PARTS
from ctxfold.history import Json
from ctxfold.inputs.agents import claude_code, codex, gemini_cli, pi
from ctxfold.inputs.entries import has_key, holds_content, mapping, objects, string
from ctxfold.inputs.exports import chatgpt, claude_ai, langchain, opencode, sharegpt, vercel
from ctxfold.inputs.json_values import intact_lines, values_in
from ctxfold.inputs.notes import not_understood, quoted
from ctxfold.inputs.source import Candidate, Input
from ctxfold.inputs.wire import read_messages, with_lower_keys
from ctxfold.inputs.writer import Writer
from ctxfold.text.files import UnreadableError
from ctxfold.text.json_codec import json_or

_AGENTS = (claude_code, codex, gemini_cli, pi)  # these read a list of entries
_FRAMEWORKS = (sharegpt, langchain, vercel)  # a list of messages
_EXPORTS = (chatgpt, claude_ai, opencode)  # one object

_HISTORY_KEYS = tuple(dict.fromkeys(api.history_key for api in APIS.values()))
_BODY_KEYS = (*_HISTORY_KEYS, "system", "instructions", "tools", "model")
_ROW_KEYS = ("conversations", "conversation", "items", "chat_history", "history")  # where data sets have messages
_ID_KEYS = ("conversation_id", "uuid", "id")
_TITLE_KEYS = ("title", "name")


class Reader(Protocol):
    """A module that reads one tool's shape."""

    def recognizes(self, value: Json, /) -> bool: ...

    def read(self, value: Any, /) -> Writer: ...


def conversations_in(text: str, start: int) -> list[Candidate]:
    """Reads from `start` on. Only an agent's log may have damaged lines: the agent may be writing it."""
    try:
        values, damage = values_in(text, start), tuple[str, ...]()
    except UnreadableError:
        values, damage = intact_lines(text, start)
        if text[start] != "{" or not _reader(_AGENTS, values):
            raise
    entries = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if agent := _reader(_AGENTS, entries):
        return [Candidate(lambda: agent.read(entries).written(), warnings=damage)]
    if _is_whole(values[0]) or (len(values) == 1 and not _is_message(values[0])):
        return [_candidate(whole) for value in values for whole in _each_conversation(value)]
    return [Candidate(lambda: replace(_messages(values), is_lines=True))]


def _reader(readers: Sequence[Reader], values: Any) -> Reader | None:
    """The module that recognizes the value, or the first value of a list that any does."""
    return next((reader for value in objects(values) for reader in readers if reader.recognizes(value)), None)


def _is_message(value: Any) -> bool:
    """An item of the Responses API has a type in place of a role, and some have an "input" of their own."""
    is_item = has_key(value, ("type",)) and not has_key(value, ("messages",))
    return has_key(value, ("role", PARTS)) or is_item or bool(_reader(_FRAMEWORKS, [value]))


def _is_whole(value: Any) -> bool:
    """Whether it is a conversation or several, and not one message."""
    if not isinstance(value, dict):
        return isinstance(value, list)
    has_messages = has_key(value, _HISTORY_KEYS) or _row_key(value)
    return bool(_reader(_EXPORTS, value) or (has_messages and not _is_message(value)))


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
    return Candidate(partial(_conversation, value), id, string(about, *_TITLE_KEYS))


def _conversation(value: Any) -> Input:
    if isinstance(value, list):
        return _messages(value)
    if export := _reader(_EXPORTS, value):
        return export.read(value).written()
    if has_key(value, _HISTORY_KEYS):
        return _request(with_lower_keys(value, _BODY_KEYS))
    if isinstance(value, dict) and (key := _row_key(value)):
        return _row(value, key)
    raise not_understood(
        'no history here: expected a list of messages, or a request with "messages", "input" or "contents"'
    )


def _messages(values: list[Any], format: str | None = None) -> Input:
    framework = None if format else _reader(_FRAMEWORKS, values)
    return framework.read(values).written() if framework else read_messages(values, format)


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
    if isinstance(tools, str) and isinstance(tools := json_or(tools, tools) or None, str):
        raise UnreadableError('"tools" must be a list, or the JSON text of one')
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
