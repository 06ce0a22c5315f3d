"""Telling what a call did from the shape of its arguments and its result, whatever the tool is named."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ctxfold.history import Call, Output
from ctxfold.reading import outcome
from ctxfold.reading.actions import shell
from ctxfold.reading.actions.events import Changed, Edited, Event, Planned, Ran, Removed, Seen
from ctxfold.reading.actions.listing import MOST_CHARACTERS, looks_like_code, numbered_views, views
from ctxfold.reading.actions.patches import hunk_events, patch_events
from ctxfold.reading.actions.paths import path_in
from ctxfold.reading.actions.plans import plan_in
from ctxfold.reading.actions.steps import steps_of
from ctxfold.reading.once import once
from ctxfold.text.json_codec import dump_json, json_or

MOST_EVENTS = 200  # from one call; each costs a pass over a file

# Keys and names are matched in snake case.
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_PATH_KEY = re.compile(r"(?:\w+_)?(?:(?:file)?path|file|file_?name)|(?:文件)?路径|文件名?")
_OLD_KEY = re.compile(r"old|(?:search|find|before|original|from)(?![a-z])|target_(?:content|text)|旧|原")
_NEW_KEY = re.compile(r"new|(?:replace|replacement|after|updated|to)(?![a-z])|新")
_CONTENT_KEY = re.compile(r"(?:(?:file|code|new)_)?(?:contents?|text|code|data|body)|(?:文件)?内容")
_START_KEY = re.compile(r"offset|start|from|range|begin|tail|line(?!s)|page")
_COMMAND_KEYS = ("command", "cmd", "script", "commands", "command_line", "命令")
_FOLDER_KEYS = ("workdir", "cwd", "working_directory", "working_dir", "directory")
_TASK_KEYS = ("prompt", "task", "instructions", "任务")
PLAN_KEY = "plan"
_REMARK_KEYS = ("description", "explanation", "justification")
_REMOVING = re.compile(r"\b(?:delete|remove|rm|unlink|move|rename)\b(?! (?:line|text))|删除文件")
_CHANGING = re.compile(
    r"\b(?:append|insert|undo|format|fix|edit|patch|apply|replace|modify|delete|remove|a)\b|修改|追加"
)
_WRITING = re.compile(r"\b(?:write|create|save|put|update|overwrite|set)\b|写|保存|创建")
_READING = re.compile(r"\b(?:read|view|cat|contents?|get file)\b|读|查看")
_LOOKING = re.compile(
    r"\b(?:get|list|ls|search|find|grep|glob|read|view|show|fetch|lookup|query|check|think|calculate)\b|查|搜|读"
)
_NOT_READING = re.compile(
    r"\b(?:run|tests?|lint\w*|check|exec|execute|build|compile|list|ls|stat|info|metadata|diff|blame|log|upload|send"
    r"|search|grep|outline|symbols|diagnostics|summar\w+|analy[sz]e|review|validate)\b"
)


@dataclass(frozen=True, slots=True)
class Action:
    """What a call acted on. Whether it `changes` anything is a guess, which only ranks it."""

    name: str = ""
    arguments: str = ""  # as name=value, without JSON's quotes and escapes. Of a command, only what it is for.
    argument_spans: Sequence[tuple[int, int]] = ()  # of a command, its stretches around the files that it writes
    events: Sequence[Event] = ()
    path: str = ""  # of the one file that it read or wrote, as it was given
    command: str = ""
    gists: frozenset[tuple[str, ...]] = frozenset()  # what it has in common with commands that do the same
    changes: bool = False
    delegates: bool = False  # it hands a task to a sub-agent
    plan: str = ""  # that it puts to the user

    @property
    def subject(self) -> str:
        return self.command or self.path or self.arguments

    @property
    def only_reads(self) -> bool:
        """Whether its result is a file's text."""
        return not self.changes and any(isinstance(event, Seen) for event in self.events)


@once
def action_of(output: Output) -> Action:
    if output.call is None:
        return Action()
    name, given = _snake(output.call.name), parsed_arguments(output.call)
    arguments = _fields(given)
    events = list(_events(output, name, arguments))
    run = next((event for event in events if isinstance(event, Ran)), None)
    on_files = any(isinstance(event, Seen | Edited) for event in events)
    is_refused, is_to_do_list = outcome.may_not_have_run(output), any(isinstance(e, Planned) for e in events)
    if is_refused or is_to_do_list:
        changes = False
    elif run or on_files:
        changes = not run.only_looks if run else any(not isinstance(e, Seen) or e.written for e in events)
    else:
        changes = not _LOOKING.search(name.replace("_", " "))
    if is_refused:
        events = []
    elif len(events) > MOST_EVENTS:
        events = [Changed()]
    elif len(output.call.arguments) > MOST_CHARACTERS:
        events = [Changed((event.path,)) if isinstance(event, Seen | Edited) else event for event in events]
    if run:
        edges = [0, *(edge for body in run.bodies for edge in body), len(run.command)]
        spans = list(zip(edges[::2], edges[1::2], strict=True))
        remark = next((value for key in _REMARK_KEYS if isinstance(value := arguments.get(key), str)), "")
        return Action(output.call.name, remark, spans, events, "", run.command, run.gists, changes)
    text, spans = _written_out({} if is_to_do_list else given)
    path = (on_files and _path(arguments)) or ""
    delegates = not arguments.keys().isdisjoint(_TASK_KEYS) and "url" not in arguments
    plan = plan if isinstance(plan := arguments.get(PLAN_KEY), str) and "\n" in plan else ""
    return Action(output.call.name, text, spans, events, path, changes=changes, delegates=delegates, plan=plan)


def parsed_arguments(call: Call) -> dict[str, Any]:
    parsed = json_or(call.arguments or "{}")
    return parsed if isinstance(parsed, dict) else {"input": call.arguments}


def _written_out(arguments: Mapping[str, Any]) -> tuple[str, list[tuple[int, int]]]:
    fields, spans, start = [], [], 0
    for key, value in arguments.items():
        text = value if isinstance(value, str) else dump_json(value)
        fields.append(field := text if len(arguments) == 1 else f"{key}={text}")
        spans.append((start, start + len(field)))
        start += len(field) + 2
    return ", ".join(fields), spans


def _path(arguments: Mapping[str, Any]) -> str | None:
    return next((value for key, value in arguments.items() if _PATH_KEY.fullmatch(key) and _is_path(value)), None)


def _events(output: Output, name: str, arguments: Mapping[str, Any]) -> Iterator[Event]:
    path = _path(arguments)
    # Beside a path, a command of one word is an editor's verb.
    if (command := _command(arguments)) and (path is None or " " in command):
        yield from _command_events(command, arguments, output)
        return
    if path is None:
        events = list(_pathless_events(name, arguments))
        events = events or [Changed()] * ("patch" in name.split("_"))
    else:
        rest = {key: value for key, value in arguments.items() if value != path and value is not None}
        events = list(_file_events(path_in("", path), rest, name, outcome.outcome_of(output).body))
    only_reads = all(isinstance(event, Seen) and not event.written for event in events)
    if not outcome.may_have_failed(output, edits=not only_reads) and not arguments.get("dry_run"):
        yield from events
    elif outcome.may_have_found_other_text(output):
        yield from (replace(event, missed=True) for event in events if isinstance(event, Edited))


@lru_cache(maxsize=4096)
def _snake(name: str) -> str:
    return "_".join(filter(None, _HUMP.split(name))).lower()


def _fields(value: Mapping[str, Any]) -> dict[str, Any]:
    return {_snake(key): field for key, field in value.items()}


def _is_path(value: object) -> bool:
    is_line = isinstance(value, str) and value.isprintable() and "://" not in value
    return is_line and 0 < len(str(value).strip()) < shell.MOST_PATH_CHARACTERS


def _command(arguments: Mapping[str, Any]) -> str:
    key = next((key for key in _COMMAND_KEYS if key in arguments), "")
    value = arguments.get(key)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        if len(value) > 2 and value[-2] in ("-c", "-lc", "-Command", "/c") and "python" not in value[0]:
            value = value[-1]
        else:
            value = ("\n" if key == "commands" else " ").join(value)
    return value.strip() if isinstance(value, str) else ""


def _command_events(command: str, arguments: Mapping[str, Any], output: Output) -> Iterator[Event]:
    folder = path_in("", next((arguments[key] for key in _FOLDER_KEYS if _is_path(arguments.get(key))), ""))
    if command.startswith("apply_patch *** "):
        if not outcome.may_have_failed(output, edits=True):
            yield from patch_events(command, folder)
        return
    steps = steps_of(command[:MOST_CHARACTERS])
    printed = outcome.outcome_of(output).body
    events, bodies = shell.shell_events(steps, folder, printed, failed=outcome.may_have_failed(output))
    yield from events
    yield Ran(command, bodies, shell.only_looks(steps), shell.gists(steps), shell.scripts(steps))


def _pathless_events(name: str, arguments: Mapping[str, Any]) -> Iterator[Event]:
    verbs = name.replace("_", " ")
    for key, value in arguments.items():
        if isinstance(value, str) and (value.startswith("*** Begin Patch\n") or _CHANGING.search(verbs)):
            yield from patch_events(value)
        elif isinstance(value, str) and key in ("code", "input", "source"):
            yield from shell.changes_by(value[:MOST_CHARACTERS])
        elif isinstance(value, list) and (_CHANGING.search(verbs) or _WRITING.search(verbs)):
            for item in (_fields(item) for item in value if isinstance(item, dict)):
                if path := _path(item):
                    yield from _file_events(path_in("", path), {k: v for k, v in item.items() if v != path}, name, "")
    yield from plan_in(arguments)


def _file_events(path: str, rest: Mapping[str, Any], name: str, output: str) -> Iterator[Event]:
    texts = {key: value for key, value in rest.items() if isinstance(value, str) and key not in _REMARK_KEYS}
    # A tool that does several things may be named for just one of them.
    action = " ".join(texts.pop(key, "") for key in ("command", "action", "operation")).strip()
    verbs = _snake(" ".join((action or name, texts.pop("mode", ""), texts.pop("type", "")))).replace("_", " ")
    listed = [item for value in rest.values() if isinstance(value, list) for item in value if isinstance(item, dict)]
    edits = [edit for fields in (rest, *map(_fields, listed)) if (edit := _edit(path, fields))]
    content = next((value for key, value in texts.items() if _CONTENT_KEY.fullmatch(key)), None)
    has_place = any(type(value) is int and "count" not in key for key, value in rest.items())
    changes = _CHANGING.search(verbs) or rest.get("append")
    if edits and not any(value is True and "regex" in key for key, value in rest.items()):
        yield from edits
        yield from numbered_views(path, output[:MOST_CHARACTERS].split("\n"))
    elif _REMOVING.search(verbs) and not has_place and content is None:
        yield Removed(path)
    elif texts.get("diff", "").startswith("@@") and changes:
        yield from hunk_events(path, texts["diff"])
    elif _NOT_READING.search(verbs) and not changes and not _WRITING.search(verbs):
        return
    elif content is not None and not has_place and not changes:
        yield Seen(path, 1, tuple(content.removesuffix("\n").split("\n")), whole=True, written=True)
    elif content is not None or changes or listed or _WRITING.search(verbs) or any("\n" in t for t in texts.values()):
        yield Changed((path,))
    elif not any(value for key, value in texts.items() if key != "encoding" and not value.isdigit()):
        yield from _read(path, rest, output, is_certain=_READING.search(verbs) is not None)


def _edit(path: str, fields: Mapping[str, Any]) -> Edited | None:
    texts = {key: value for key, value in fields.items() if isinstance(value, str) and "path" not in key}
    old = next((value for key, value in texts.items() if _OLD_KEY.match(key)), "")
    new = next((value for key, value in texts.items() if _NEW_KEY.match(key)), None)
    everywhere = any(value is True and re.search("all|multiple", key) for key, value in fields.items())
    # A missing replacement is a deletion, and only a key that says "old" makes that certain.
    is_edit = old and (new is not None or any(key.startswith("old") for key in texts))
    return Edited(path, old, new or "", everywhere) if is_edit else None


def _read(path: str, rest: Mapping[str, Any], output: str, *, is_certain: bool) -> Iterator[Event]:
    places = [key for key, value in rest.items() if type(value) in (int, list) or str(value).isdigit()]
    # Whether an offset counts from 0 or from 1 differs between tools, so only numbered lines are given numbers.
    first = None if any(map(_START_KEY.search, places)) else 1
    is_numbered = numbered_views(path, output[:2000].split("\n"))
    if is_numbered or ("." in posixpath.basename(path) and (is_certain or looks_like_code(output))):
        yield from views(path, output, first, whole=not places)
