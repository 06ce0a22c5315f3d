"""Writes quotations: slices of messages, with every cut marked, under their dates. Nothing else gets into one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ctxfold.history import Entry, Role
from ctxfold.reading.typed import spoken_spans, typed_lines

Span = tuple[int, int]

CUT = "…"
QUOTED_LINE = "> "
LONGEST_NAME = 200  # characters

_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029](?:(?<=\r)\n)?")
_BLANK_LINE = re.compile(rf"[ \t]*+{_LINE_BREAK.pattern}")
_LIKE_OUR_LINE = re.compile(r"\W*(?:(?:c\d+\.)?m\d+\b|\d{4}-\d\d-\d\d)|[…>]")
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_PAUSE = re.compile(r".*(?:[，；、。,;:]|\w(?=\s))", re.DOTALL)
_WORD = re.compile(r"[^\s,;]")


class Quotation(NamedTuple):
    entry: Entry  # it stands under this message's date
    text: str  # with its ref and its speaker
    others: tuple[Entry, ...] = ()  # the further messages that it draws on, such as the result of a call


def write_quotations(lines: Sequence[Quotation | str], undated: str, weekdays: Sequence[str] = ()) -> str:
    """The lines in the order given, and a date wherever it changes. A plain string is a mark, such as that of a gap.

    A message without a time is marked as `undated`, unless it stands between two of one day in its own chat.
    """
    entries = [line.entry for line in lines if isinstance(line, Quotation)]
    last_of_day = {(entry.chat, day_of(entry, undated, weekdays)): entry.depth for entry in entries if entry.at}
    day = "" if last_of_day and entries[0].chat else undated
    written: list[str] = []
    for line in lines:
        if isinstance(line, str):
            written.append(line)
            continue
        entry = line.entry
        is_within_day = not entry.at and entry.depth < last_of_day.get((entry.chat, day), -1)
        if not is_within_day and day != (day := day_of(entry, undated, weekdays)):
            written.append(day)
        written.append(line.text)
    return "\n".join(written)


def day_of(entry: Entry, undated: str, weekdays: Sequence[str] = ()) -> str:
    """The line that dates a message. Without the weekday, "last Friday" in a quotation cannot be worked out."""
    if not entry.at:
        return undated
    weekday = f" {weekdays[entry.at.weekday()]}" if weekdays else ""
    return f"[{entry.at.date().isoformat()}{weekday}]"


def speech(entry: Entry, spans: Collection[Span], speaker: str) -> Quotation:
    """`m7 user (Ann): [image] these slices … of the message`. `speaker` is the word for its role."""
    message = entry.message
    name = f" ({one_line(message.speaker)})" if message.speaker else ""
    typed = typed_lines(entry) if message.role is Role.USER and "\n" in message.text else ()
    words = quoted(message.text, spans, spoken_spans(entry), typed)
    return Quotation(entry, f"{entry.ref} {speaker}{name}: {with_attachments(message.attachments, words)}")


def with_attachments(attachments: Iterable[str], text: str) -> str:
    return " ".join([*(f"[{one_line(name)}]" for name in attachments), text]).rstrip()


def quoted(
    text: str, spans: Collection[Span] | None = None, extent: Sequence[Span] = (), typed: Sequence[Span] = ()
) -> str:
    """The slices in order, or else all of the text, with a mark wherever words of the `extent` are left out.

    Every further line is marked as quoted, so that none can pass for one of ours. Lines that a person `typed` are
    marked only if they look like ours.
    """
    extent = extent or [(0, len(text))]
    plain = {start for start, _ in typed}
    position, pieces = extent[0][0], list[str]()
    for start, end in _merged(extent if spans is None else spans):
        if _WORD.search(text, position, start):
            pieces.append(f" {CUT} ")
        elif pieces:
            start = position
        pieces.append(_marked(text, start, end, plain))
        position = end
    if _WORD.search(text, position, extent[-1][1]):
        pieces.append(f" {CUT}")
    return "".join(pieces).strip()


def lines_in(text: str, start: int = 0, end: int | None = None) -> Iterator[Span]:
    """The lines that are not blank, without the space around them."""
    return (line.span() for line in _LINE.finditer(text, start, len(text) if end is None else end))


def clipped(text: str, span: Span, length: int) -> Span:
    """The start of the span, to a pause within about `length` letters. A Chinese character counts as three."""
    start, end = span
    head = text[start : min(end, start + length)]
    if not head.isascii():
        length = length * len(head) // size_of(head)
    if end - start <= length * 1.2:
        return span
    pause = _PAUSE.match(text, start + length // 2, start + length + 1)
    return start, pause.end() if pause else start + length


def first_line(text: str, length: int, start: int = 0, end: int | None = None) -> Span:
    return clipped(text, next(lines_in(text, start, end), (start, start)), length)


def size_of(text: str) -> int:
    """In bytes of UTF-8, which are about as many to the token in English as in Chinese."""
    return len(text.encode(errors="replace"))


def one_line(name: str) -> str:
    return " ".join(name[:LONGEST_NAME].split())


def _merged(spans: Collection[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _marked(text: str, start: int, end: int, plain: Collection[int]) -> str:
    pieces = []
    for found in _LINE_BREAK.finditer(text, start, end):
        pieces.append(text[start : found.start()].rstrip(" \t"))
        start = found.end()
        is_blank = _BLANK_LINE.match(text, start, end)
        if is_blank and not plain:
            continue
        is_plain = is_blank or (start in plain and not _LIKE_OUR_LINE.match(text, start))
        pieces.append("\n" if is_plain else f"\n{QUOTED_LINE}")
    return "".join(pieces) + text[start:end]
