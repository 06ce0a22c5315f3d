"""Reads histories from a file, in whichever shape it was saved.

`structured` finds the conversations in JSON and hands each to a reader: `wire` for the providers' own formats,
`exports` for those of chat products and frameworks, `agents` for coding agents' logs. The last two build their messages
with `writer`. `transcript` reads typed text.
"""

from __future__ import annotations

import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctxfold.errors import InputError
from ctxfold.inputs.notes import not_understood
from ctxfold.inputs.source import Candidate, Input, label, matching, only_one
from ctxfold.inputs.structured import conversations_in
from ctxfold.inputs.transcript import read_transcript, starts_a_message
from ctxfold.text.files import MEGABYTE, UnreadableError, read_file, read_text

__all__ = ["Input", "read_input", "read_inputs"]

SIZE_LIMIT = 200 * MEGABYTE
_LONGEST_TITLE = 50  # lines, with blank ones left uncounted
_FILLED_LINE = re.compile(r"\S.*")
_STARTS_JSON = re.compile(r"""\{|\[\s*(?:[{\[\]"'/]|\Z)""")  # and not a title such as [Chat export]
_EXPORTED = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json")  # in the archive of ChatGPT or Claude.ai


def read_input(path: str | os.PathLike[str], wanted: str | None = None) -> Input:
    """The file's one conversation, or the one whose number, id or title is `wanted`. "-" is standard input."""
    problems: list[str] = []
    for history in _read(path, lambda candidates: [only_one(candidates, wanted)], problems.append):
        return history
    raise InputError(problems[0])


def read_inputs(path: str | os.PathLike[str], wanted: Sequence[str], skip: Callable[[str], None]) -> Iterator[Input]:
    """All its conversations, or the wanted ones. Why the file or one of them cannot be read is told to `skip`."""
    return _read(path, lambda found: sorted({index for one in wanted for index in matching(found, one)}), skip)


def _read(
    path: str | os.PathLike[str], choose: Callable[[list[Candidate]], list[int]], skip: Callable[[str], None]
) -> Iterator[Input]:
    file = "standard input" if path == "-" else os.fspath(path)
    try:
        candidates = _candidates(path)
        chosen = choose(candidates) or range(len(candidates))
    except (UnreadableError, OSError) as error:
        return skip(f"{file}: {getattr(error, 'strerror', None) or error}")
    for index in chosen:
        name = f"{file} {label(candidates, index)}" if len(candidates) > 1 else file
        try:
            history = candidates[index].read()
            warnings = (*candidates[index].warnings, *history.warnings)
            if not history.messages:
                cause = " ".join(["holds no messages.", *warnings]).rstrip(".")
                raise not_understood(cause) if warnings else UnreadableError(cause)
        except UnreadableError as error:
            skip(f"{name}: {error}")
        else:
            yield replace(history, name=name, warnings=tuple(f"{name}: {warning}" for warning in warnings))


def _candidates(path: str | os.PathLike[str]) -> list[Candidate]:
    if path == "-":
        if sys.stdin is None:
            raise UnreadableError("is closed")
        return _parse(read_text(sys.stdin.buffer, SIZE_LIMIT))
    file = Path(path)
    return _in_archive(file) if file.is_file() and zipfile.is_zipfile(file) else _parse(read_file(file, SIZE_LIMIT))


def _in_archive(file: Path) -> list[Candidate]:
    """An export as it is downloaded. Its other files, such as images, are not opened."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = sorted(filter(_EXPORTED.fullmatch, set(archive.namelist())))
            if not members:
                raise UnreadableError("is an archive with no conversations.json; unpack it, and give a file from it")
            if sum(archive.getinfo(member).file_size for member in members) > SIZE_LIMIT:
                raise UnreadableError(f"its conversations are larger than the limit of {SIZE_LIMIT / MEGABYTE:g} MB")
            return [candidate for member in members for candidate in _in_member(archive, member)]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last if it is encrypted
        raise UnreadableError(f"cannot be unpacked: {error}") from None


def _in_member(archive: zipfile.ZipFile, member: str) -> list[Candidate]:
    with archive.open(member) as stream:
        try:
            return _parse(read_text(stream, SIZE_LIMIT))  # type: ignore[arg-type]
        except UnreadableError as error:
            raise UnreadableError(f"{member}: {error}") from None


def _parse(text: str) -> list[Candidate]:
    start, is_json = _beginning(text)
    title = text[:start].strip().split("\n") if text[:start].strip() else []
    if title and title[-1].lstrip().startswith("```"):  # copied from Markdown, fence and all
        title.pop()
        text = text.rstrip().removesuffix("```")
    line = text.count("\n", 0, start) + 1
    found = conversations_in(text, start) if is_json else [Candidate(partial(read_transcript, text[start:], line))]
    skipped = (f"what stands before line {line} was skipped as a title",) if title else ()
    return [replace(candidate, warnings=skipped + candidate.warnings) for candidate in found]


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
    raise not_understood(
        "line 1: expected messages in JSON or JSON Lines, or a transcript whose lines start with"
        " User:, Assistant:, Agent:, 用户： or 助手："
    )
