"""Describing a call in a few words: what it was about, whether it changed anything, and whether it failed."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from ctxfold.folding.ledger.records import field_text, is_wordy, parsed
from ctxfold.folding.working import outcome
from ctxfold.history import Call, Output
from ctxfold.text.patterns import lazy
from ctxfold.text.values import Kind, find_values

LONGEST_COMMAND = 80  # characters
LONGEST_PATH = 300
MOST_ARGUMENTS = 4

_PATH_KEYS = ("file_path", "path", "filePath", "filename", "file", "target_file", "notebook_path")
_COMMAND_KEYS = ("command", "cmd")
_REMARK_KEYS = ("description", "explanation", "thought")
_OPTION_KEYS = ("timeout", "limit", "offset", "output_mode")
_ACTION = lazy(
    r"(?:^|[_.-])(?:add|apply|book|cancel|close|create|delete|deploy|edit|exchange|issue|merge|modify|move|pay|place"
    r"|post|publish|refund|remove|replace|reserve|return|save|schedule|send|set|submit|transfer|update|upload|write)"
    r"(?![a-z])"
)
_LOOKUP = lazy(r"(?:^|[_.-])(?:get|list|search|find|read|fetch|query|check|view|show)(?![a-z])")
_HUMP = lazy("(?<=[a-z])(?=[A-Z])")
_VIEWER = lazy(r"(?:cat|nl|head|tail|sed -n|grep|rg) [^\n>&;]*$")
_REFUSAL = lazy(
    r"\s*(?:error\b|<tool_use_error>|traceback\b|错误|失败"
    r'|\{\s*"error"\s*:\s*["{]|\{\s*"(?:status|state|状态)"\s*:\s*"(?:error|failed|失败)"|\{\s*"(?:ok|success)"\s*:\s*false)',
    re.IGNORECASE,
)


class Description(NamedTuple):
    label: str  # get_order(A-1042)
    arguments: str  # the part of the label between the brackets
    file: str | None  # the file that it reads or changes, which is then not in the label
    rest: dict[str, Any]  # the arguments that the label does not show whole
    acts: bool  # it changes something, to judge by its name


def describe(call: Call) -> Description:
    name = field_text(call.name) or "…"
    document = parsed(call.arguments)
    rest = dict(document) if isinstance(document, dict) else {"command": call.arguments}
    words = _HUMP.sub("_", name).lower()
    acts = _ACTION.search(words) is not None and not _LOOKUP.search(words)
    for key in _REMARK_KEYS:
        rest.pop(key, None)
    file = next((rest.pop(key) for key in _PATH_KEYS if _is_path(rest.get(key))), None)
    command = next((rest[key].strip() for key in _COMMAND_KEYS if isinstance(rest.get(key), str)), None)
    if command is None:
        shown = "" if file and acts else _take_short_arguments(rest)
    elif not file and (file := _viewed_file(command)):
        shown = command.partition(" ")[0]
    else:
        shown = _opening(command)
    if command is not None and (shown == command or (file and _VIEWER.match(command))):
        rest = {key: value for key, value in rest.items() if key not in _COMMAND_KEYS}
    return Description(f"{name}({shown})" if shown else name, shown, file, rest, acts)


def has_failed(output: Output, *, acts: bool) -> bool:
    """An action is doubted more readily: to call it done when it was not is the worse mistake."""
    if output.is_error or _REFUSAL.match(output.text) or outcome.was_declined(output):
        return True
    is_record = output.text.startswith(("{", "["))  # a record may have any word among its values
    return acts and (outcome.has_failed(output, only_looks=True) or outcome.was_refused(output, only_reads=is_record))


def _is_path(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) < LONGEST_PATH and value.isprintable() and "<" not in value


def _viewed_file(command: str) -> str | None:
    """The one file that a command such as `cat` shows."""
    if not _VIEWER.match(command):
        return None
    paths = [value.text for value in find_values(command) if value.kind is Kind.PATH]
    return paths[0] if len(paths) == 1 else None


def _opening(command: str) -> str:
    lines = (line for line in command[:2000].splitlines() if line.strip() and not line.startswith("#"))
    line = next(lines, "").replace("</", "< /")  # so that it cannot close a tag around the ledger
    if len(line) > LONGEST_COMMAND:
        return line[:LONGEST_COMMAND].rpartition(" ")[0] + " …"
    return line if line == command else line + " …"


def _take_short_arguments(arguments: dict[str, Any]) -> str:
    """Takes out the few arguments by which a reader can tell this call from others."""
    shown: list[str] = []
    for key, value in list(arguments.items()):
        if len(shown) == MOST_ARGUMENTS:
            break
        text = field_text(value)
        if text and key not in _OPTION_KEYS and field_text(key) and not (shown and is_wordy(text)):
            says_nothing_alone = isinstance(value, bool) or text.lstrip("-").replace(".", "").isdigit()
            shown.append(f"{key}={text}" if says_nothing_alone else text)
            del arguments[key]
    return ", ".join(shown)
