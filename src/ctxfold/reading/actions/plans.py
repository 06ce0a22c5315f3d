"""Finding a plan or a to-do list, in a call's arguments or in a reply."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ctxfold.reading.actions.events import Planned

LEAST_CHECKLIST = 2

_PLAN_KEY = re.compile(r"plan|todo|to_do|steps|tasks|checklist|计划|待办")
_STATUS_KEYS = ("status", "state", "done", "completed", "状态")
_STEP_KEYS = ("content", "step", "title", "task", "text", "subject", "description", "name", "内容")
_STEP = re.compile(r"^ *(?:(?:[-*]|\d+\.) )?\[([^\]\n]{1,20})\] .", re.MULTILINE)
_CHECKBOX = re.compile(r"^ *(?:[-*]|\d+\.) \[[ xX~-]\] .+", re.MULTILINE)
_CLOSED = {"x", "done", "complete", "completed", "finished", "cancelled", "canceled", "skipped", "完成", "已完成"}


def plan_in(arguments: Mapping[str, Any]) -> Iterator[Planned]:
    for key, value in arguments.items():
        if isinstance(value, list) and all(steps := [_step(item) for item in value]):
            if _PLAN_KEY.search(key) or any(step.startswith("[in_progress]") for step in steps):
                yield _planned("\n".join(steps))
        elif key in ("todos", "todo") and isinstance(value, str) and "\n" in value:
            yield _planned(value)


def checklist_in(reply: str) -> Iterator[Planned]:
    if "] " in reply and len(steps := _CHECKBOX.findall(reply)) >= LEAST_CHECKLIST:
        yield _planned("\n".join(steps))


def _planned(text: str) -> Planned:
    statuses = {status.lower() for status in _STEP.findall(text)}
    return Planned("" if statuses and statuses <= _CLOSED else text)


def _step(item: object) -> str:
    if not isinstance(item, dict):
        return ""
    status = next((item[key] for key in _STATUS_KEYS if isinstance(item.get(key), str | bool)), None)
    text = next((item[key] for key in _STEP_KEYS if isinstance(item.get(key), str)), "")
    status = {True: "done", False: "open"}[status] if isinstance(status, bool) else status
    return f"[{status}] {text}" if status and text else ""
