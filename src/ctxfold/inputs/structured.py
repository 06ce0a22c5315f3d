"""Histories in JSON: a list of messages, a request body, JSON Lines, or an agent's log."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from ctxfold.formats import FORMATS, format_of_body, system_key
from ctxfold.history import Json
from ctxfold.inputs.source import Input
from ctxfold.text.files import UnreadableError, place

_HISTORY_KEYS = tuple(dict.fromkeys(wire.history_key for wire in FORMATS.values()))
_BODY_KEYS = (*_HISTORY_KEYS, "system", "instructions", "tools", "model")
_MESSAGE_KEYS = ("role", "content", "parts", "type", "name", "tool_calls", "tool_call_id")
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")  # files that were joined keep their byte order marks
_DEEPEST = 100  # levels of nesting; whatever handles a message later must be able to recurse through it
_TOO_DEEP = f"nested more than {_DEEPEST} levels deep"


def read_structured(text: str, start: int) -> Input:
    """Reads from `start` on. Places in errors count from the top of the text."""
    if log := _agent_log(text, start):
        return log
    values = _values(text, start)
    first = values[0][1]
    if len(values) == 1 and isinstance(first, list):
        return Input(messages=_messages(first))
    if len(values) == 1 and not _is_message(first):
        return _request(first)
    messages = []
    for offset, value in values:
        if problem := _problem(value):
            several = isinstance(value, list) or _is_request(value)
            cause = "a whole history, in a file that holds more; give one at a time" if several else problem
            raise UnreadableError(f"{place(text, offset)}: {cause}")
        messages.append(_tidied(value))
    return Input(messages=messages, is_lines=True)


def _agent_log(text: str, start: int) -> Input | None:
    from ctxfold.inputs.agents import read_agent_log

    if not text.startswith("{", start):
        return None
    # Blank lines stand in for a title, so that lines keep their numbers.
    log = read_agent_log([""] * text.count("\n", 0, start) + text[start:].split("\n"))
    if log is None:
        return None
    return Input(
        messages=list(log.messages), system=log.system, model=log.model, format=log.format, warnings=tuple(log.warnings)
    )


def _values(text: str, start: int) -> list[tuple[int, Any]]:
    """Each JSON value in the text, with its offset."""
    try:
        values = list(_strict_values(text, start))
    except json.JSONDecodeError as error:
        values = [(start, _as_json5(text[start:], error))]
    except RecursionError:
        raise UnreadableError(_TOO_DEEP) from None
    except ValueError:
        raise UnreadableError("holds a number with too many digits") from None
    level = [value for _, value in values]
    for _ in range(_DEEPEST):
        level = [inner for value in level for inner in _children(value) if isinstance(inner, dict | list)]
    if level:
        raise UnreadableError(_TOO_DEEP)
    return values


def _children(value: Any) -> Collection[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _strict_values(text: str, offset: int) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    while offset < len(text):
        value, end = decoder.raw_decode(text, offset)
        yield offset, value
        gap = _BETWEEN_VALUES.match(text, end)
        offset = gap.end() if gap else end


def _as_json5(text: str, error: json.JSONDecodeError) -> Any:
    """People who type JSON leave comments, single quotes and trailing commas in it."""
    import pyjson5

    try:
        return pyjson5.decode(text, maxdepth=_DEEPEST)
    except pyjson5.Json5NestingTooDeep:
        raise UnreadableError(_TOO_DEEP) from None
    except (pyjson5.Json5Exception, ValueError, OverflowError):  # the last two for an escape that names no character
        cut_short = not error.doc[error.pos :].strip() or error.msg.startswith("Unterminated")
        cause = "the file ends in the middle of a value" if cut_short else error.msg.removesuffix(" at")
        raise UnreadableError(f"{place(error.doc, error.pos)}: not valid JSON: {cause}") from None


def _request(value: Any) -> Input:
    if not _is_request(value):
        raise UnreadableError(
            'no history here: expected a list of messages, or a request with "messages", "input" or "contents"'
        )
    body = _with_lower_keys(value, _BODY_KEYS)
    wire = format_of_body(body)
    assert wire
    history, prompt_key = body[wire.history_key], system_key(body, wire)
    named = None if wire.history_key == "messages" else wire.name  # two formats have "messages"
    if named and isinstance(history, str | dict):
        history = [wire.user(history) if isinstance(history, str) else history]
    if not isinstance(history, list):
        raise UnreadableError(f'"{wire.history_key}" must be a list of messages')
    expected = {prompt_key: (str | list | dict, "text or a list"), "tools": (list, "a list"), "model": (str, "text")}
    for key, (kinds, words) in expected.items():
        if body.get(key) is not None and not isinstance(body[key], kinds):
            raise UnreadableError(f'"{key}" must be {words}')
    held_elsewhere = any(other.is_continued(body) for other in FORMATS.values())
    return Input(
        messages=_messages(history),
        system=body.get(prompt_key),
        tools=body.get("tools"),
        model=(body.get("model") or "").strip() or None,
        format=named,
        warnings=("the provider holds the earlier part of this history, which is not counted",)
        if held_elsewhere
        else (),
        body=body,
    )


def _messages(values: list[Any]) -> list[Json]:
    for number, value in enumerate(values, 1):
        if problem := _problem(value):
            raise UnreadableError(f"message {number}: {problem}")
    return [_tidied(value) for value in values]


def _has(value: Any, keys: Collection[str]) -> bool:
    return isinstance(value, dict) and any(key.strip().lower() in keys for key in value)


def _is_request(value: Any) -> bool:
    return _has(value, _HISTORY_KEYS)


def _is_message(value: Any) -> bool:
    """An item of the Responses API has a type in place of a role, and some have an "input" of their own."""
    return _has(value, ("role", "parts")) or (_has(value, ("type",)) and not _has(value, ("messages",)))


def _problem(value: Any) -> str | None:
    if not isinstance(value, dict):
        return 'a message must be an object, such as {"role": "user", "content": "Hello"}'
    return None if _is_message(value) else 'a message needs a "role"'


def _tidied(message: Json) -> Json:
    message = _with_lower_keys(message, _MESSAGE_KEYS)
    if isinstance(message.get("role"), str):
        message["role"] = message["role"].strip().lower()
    return message


def _with_lower_keys(value: Json, known: Collection[str]) -> Json:
    """Known keys in lower case. Those that are not ours pass through as they are."""
    tidied = {}
    for key, inner in value.items():
        lower = key.strip().lower()
        tidied[lower if lower in known and lower not in value and lower not in tidied else key] = inner
    return tidied
