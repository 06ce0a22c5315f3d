"""Reads a history from a file, in whichever shape it was saved."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from ctxfold.errors import InputError
from ctxfold.inputs.source import Input
from ctxfold.inputs.structured import read_structured
from ctxfold.inputs.transcript import read_transcript, starts_a_message
from ctxfold.text.files import MEGABYTE, UnreadableError, read_file, read_text

__all__ = ["Input", "read_input"]

SIZE_LIMIT = 200 * MEGABYTE
_LONGEST_TITLE = 50  # lines, with blank ones left uncounted
_FILLED_LINE = re.compile(r"\S.*")
_STARTS_JSON = re.compile(r"""\{|\[\s*(?:[{\[\]"'/]|\Z)""")  # and not a title such as [Chat export]


def read_input(path: str | os.PathLike[str]) -> Input:
    """A JSON list, a request body, JSON Lines, an agent's log or a typed transcript. "-" is standard input."""
    name = "standard input" if path == "-" else os.fspath(path)
    try:
        history = parse_input(_text(path))
    except UnreadableError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    return replace(history, name=name, warnings=tuple(f"{name}: {warning}" for warning in history.warnings))


def _text(path: str | os.PathLike[str]) -> str:
    if path == "-" and sys.stdin is None:
        raise UnreadableError("is closed")
    return read_text(sys.stdin.buffer, SIZE_LIMIT) if path == "-" else read_file(Path(path), SIZE_LIMIT)


def parse_input(text: str) -> Input:
    start, is_json = _beginning(text)
    title = text[:start].strip().split("\n") if text[:start].strip() else []
    if title and title[-1].lstrip().startswith("```"):  # copied from Markdown, fence and all
        title.pop()
        text = text.rstrip().removesuffix("```")
    line = text.count("\n", 0, start) + 1
    history = read_structured(text, start) if is_json else read_transcript(text[start:].split("\n"), line)
    if not history.messages:
        raise UnreadableError("holds no messages")
    if not title:
        return history
    return replace(history, warnings=(f"what stands before line {line} was skipped as a title", *history.warnings))


def _beginning(text: str) -> tuple[int, bool]:
    """The offset at which the history starts, after any title, and whether it is JSON."""
    if not text.strip():
        raise UnreadableError("is empty")
    for _, line in zip(range(_LONGEST_TITLE), _FILLED_LINE.finditer(text), strict=False):
        line_start = text.rfind("\n", 0, line.start()) + 1
        if starts_a_message(text[line_start : line.end()]):
            return line_start, False
        if _STARTS_JSON.match(text, line.start()):
            return line.start(), True
    raise UnreadableError(
        "line 1: expected messages in JSON or JSON Lines, or a transcript whose lines start with"
        " User:, Assistant:, Agent:, 用户： or 助手："
    )
