"""Telling what a call did from the shape of its arguments and its result, whatever the tool is named."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ctxfold.folding.working import shell
from ctxfold.folding.working.events import Changed, Edited, Event, Planned, Ran, Removed, Seen
from ctxfold.folding.working.listing import MOST_CHARACTERS, numbered_views, views
from ctxfold.folding.working.patches import patch_events
from ctxfold.history import Output

_PATH_KEY = re.compile(r"(?:\w*path|\w*file|file_?name)", re.IGNORECASE)
_OLD_KEY = re.compile(r"old|(?:search|find|before|original|from)(?![a-z])")
_NEW_KEY = re.compile(r"new|(?:replace|replacement|after|updated|to)(?![a-z])")
_CONTENT_KEYS = ("content", "contents", "file_text", "text", "code", "data", "body")
_COMMAND_KEYS = ("command", "cmd", "script")
_REMARK_KEYS = ("description", "explanation", "justification")
_START_KEY = re.compile(r"offset|start|from_?line|range", re.IGNORECASE)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_REMOVING = {"delete", "remove", "rm", "unlink", "move", "rename"}
_CHANGING = {"append", "insert", "undo", "format", "edit", "patch", "replace", "update", "modify"}
_NOT_READING = {"run", "test", "tests", "lint", "check", "exec", "execute", "list", "ls", "stat", "diff", "upload"}
_REFUSED = re.compile(
    r"\s*(?:<tool_use_error>|error\b|failed\b|could not\b|cannot\b|no replacement|错误|失败|\{\s*\"error\""
    r"|[^\n]{0,100}(?:verification failed|tool use was rejected|permission denied|no such file))",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(r"(?:<returncode>|exit[ _]?code\"?:? *|exited with (?:code|status) )(-?\d+)", re.IGNORECASE)
_FAILURE = re.compile(
    r"^(?:Traceback \(most recent|FAILED |FAIL\b|npm (?:ERR!|error)|error(?:\[\w+\])?:|\*\* \(\w*Error\)|panic:)"
    r"|\b[1-9]\d* (?:failed|failures?)\b|: error\b|\berror TS\d",
    re.MULTILINE,
)
_STATUS_KEYS = ("status", "state", "done", "completed")
_STEP_KEYS = ("content", "step", "title", "task", "text", "subject", "description", "name")


def events_of(output: Output) -> list[Event]:
    if output.call is None or len(output.call.arguments) > MOST_CHARACTERS:
        return []
    arguments = _arguments(output.call.arguments)
    refused = output.is_error or _REFUSED.match(output.text) is not None
    path = next((value for key, value in arguments.items() if _PATH_KEY.fullmatch(key) and _is_path(value)), None)
    if path is None and (command := _command(arguments)):
        return _command_events(command, arguments, output, refused)
    if refused:
        return []
    if path is not None:
        rest = {key: value for key, value in arguments.items() if value != path and value not in (None, "")}
        return list(_file_events(posixpath.normpath(path), rest, output.call.name, output.text))
    patches = (event for value in arguments.values() if isinstance(value, str) for event in patch_events(value))
    return list(patches) or list(_plan(arguments))


def concerns_a_file(output: Output) -> bool:
    return any(isinstance(event, Seen | Edited) for event in events_of(output))


def _arguments(text: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": text}


def _is_path(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) < 400 and value.isprintable() and "://" not in value


def _command(arguments: Mapping[str, Any]) -> str:
    value = next((arguments[key] for key in _COMMAND_KEYS if key in arguments), None)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = value[2] if len(value) == 3 and value[1] in ("-c", "-lc") else " ".join(value)
    return value.strip() if isinstance(value, str) else ""


def _command_events(command: str, arguments: Mapping[str, Any], output: Output, refused: bool) -> list[Event]:
    ends = f"{output.text[:300]}\n{output.text[-1500:]}"
    looks, code = shell.only_looks(command), _EXIT_CODE.search(f"{ends[:300]}\n{ends[-100:]}")
    # A pipe into tail hides the exit code of what failed.
    failed = refused or bool(code and code[1] != "0") or bool(not looks and _FAILURE.search(ends))
    if command.startswith("apply_patch *** "):
        return [] if failed else list(patch_events(command))
    events, shown = shell.shell_events(command, output.text, failed=failed)
    remark = next((arguments[key] for key in _REMARK_KEYS if isinstance(arguments.get(key), str)), "")
    return [*events, Ran(shown, " ".join(remark.split()), output, failed, looks, shown != command)]


def _file_events(path: str, rest: Mapping[str, Any], name: str, output: str) -> Iterator[Event]:
    texts = {key: value for key, value in rest.items() if isinstance(value, str) and key not in _REMARK_KEYS}
    verbs = {word.lower() for word in _HUMP.split(f"{name} {texts.pop('command', '')} {texts.pop('mode', '')}")}
    listed = (item for value in rest.values() if isinstance(value, list) for item in value if isinstance(item, dict))
    edits = [edit for fields in (rest, *listed) if (edit := _edit(path, fields))]
    content = next((texts[key] for key in _CONTENT_KEYS if key in texts), None)
    has_place = any(type(value) is int for value in rest.values())
    if edits:
        yield from edits
        yield from numbered_views(path, output[:MOST_CHARACTERS].split("\n"))
    elif verbs & _REMOVING:
        yield Removed(path)
    elif content is not None and not has_place and not verbs & _CHANGING and not rest.get("append"):
        yield Seen(path, 1, tuple(content.removesuffix("\n").split("\n")), whole=True, written=True)
    elif content is not None or verbs & _CHANGING:
        yield Changed((path,))
    elif not verbs & _NOT_READING and not texts.keys() - {"encoding"} and not output.startswith(('{"', "[{")):
        yield from _read(path, rest, output)


def _edit(path: str, fields: Mapping[str, Any]) -> Edited | None:
    texts = {key: value for key, value in fields.items() if isinstance(value, str)}
    old = next((value for key, value in texts.items() if _OLD_KEY.match(key)), "")
    new = next((value for key, value in texts.items() if _NEW_KEY.match(key)), None)
    everywhere = any(value is True and "all" in key.lower() for key, value in fields.items())
    # An empty replacement is a deletion, and only a key that says "old" makes that certain.
    is_edit = old and (new is not None or any(key.startswith("old") for key in texts))
    return Edited(path, old, new or "", everywhere) if is_edit else None


def _read(path: str, rest: Mapping[str, Any], output: str) -> Iterator[Event]:
    places = {key: value for key, value in rest.items() if type(value) in (int, list)}
    # Whether an offset counts from 0 or from 1 differs between tools, so only numbered lines are given numbers.
    first = None if any(map(_START_KEY.search, places)) else 1
    if "." in posixpath.basename(path) or numbered_views(path, output[:2000].split("\n")):
        yield from views(path, output, first, whole=not places)


def _plan(arguments: Mapping[str, Any]) -> Iterator[Planned]:
    for key, value in arguments.items():
        if isinstance(value, list) and value and all(steps := [_step(item) for item in value]):
            yield Planned("\n".join(steps))
        elif key in ("plan", "todos", "todo") and isinstance(value, str) and "\n" in value:
            yield Planned(value)


def _step(item: object) -> str:
    if not isinstance(item, dict):
        return ""
    status = next((item[key] for key in _STATUS_KEYS if isinstance(item.get(key), str | bool)), None)
    text = next((item[key] for key in _STEP_KEYS if isinstance(item.get(key), str)), "")
    status = {True: "done", False: "open"}[status] if isinstance(status, bool) else status
    return f"[{status}] {text}" if status and text else ""
