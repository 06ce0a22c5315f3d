"""Sets out the chosen quotes as lines, oldest first, with their dates and with the gaps marked."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date

from ctxfold.folding.record.quotes import Kind, Source, Span
from ctxfold.folding.wording import Wording
from ctxfold.history import Entry, Role, Voice

CUT = "…"
QUOTED_LINE = "> "

_LINE_BREAK = re.compile(r"[ \t]*(?:\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029])")
_LIKE_OUR_LINE = re.compile(r"\W*(?:m\d+\b|\d{4}-\d\d-\d\d)|[…>]")
_WORD = re.compile(r"[^\s,;]")


def record_lines(
    chosen: Mapping[Source, Collection[Span]], below: Sequence[Entry], cut: int, words: Wording
) -> Iterator[str]:
    """`below` are the user's messages that are sent whole after the record. A line of its own marks each gap."""
    results = {s.call: s for s in sorted(chosen, key=lambda source: source.kind is Kind.DIGEST) if s.call}
    rows: list[tuple[Entry, Source | None]] = [(source.entry, source) for source in chosen if not source.call]
    rows += [(entry, None) for entry in below if entry.depth < cut - 1]
    shown = {source.entry.depth for source in chosen} | {entry.depth for entry, _ in rows}
    position, day = 0, None
    rows.sort(key=lambda row: (row[0].depth, row[1].order if row[1] else 0))
    last_of_day = {entry.at.date(): entry.depth for entry, _ in rows if entry.at}
    for entry, source in rows:
        if not all(map(shown.__contains__, range(position, entry.depth))):
            yield CUT
        position = entry.depth + 1
        is_within_day = day is not None and not entry.at and entry.depth < last_of_day[day]
        if not is_within_day and day != (day := entry.at.date() if entry.at else None):
            yield _day(day, words)
        if source is None:
            yield f"{entry.ref} {words.speakers['user']}: {words.below}"
        elif source.kind is Kind.SPEECH:
            yield _speech(source, chosen[source], words)
        elif source.kind is Kind.CALL:
            call = f"{source.ref} {one_line(source.name)}({quoted(source, chosen[source])})"
            yield f"{call} {_result(results[source], chosen, words)}" if source in results else call
        else:
            yield _result(source, chosen, words)
    if not all(map(shown.union(entry.depth for entry in below).__contains__, range(position, cut))):
        yield CUT


def _day(day: date | None, words: Wording) -> str:
    return f"[{day.isoformat()}]" if day else words.undated


def _speech(source: Source, spans: Collection[Span], words: Wording) -> str:
    role = source.entry.message.role
    speaker = "notice" if role is Role.USER and source.entry.voice is Voice.NOTICE else role
    name = f" ({one_line(source.name)})" if source.name else ""
    parts = (*(f"[{one_line(name)}]" for name in source.attachments), quoted(source, spans))
    return f"{source.ref} {words.speakers[speaker]}{name}: {' '.join(filter(None, parts))}"


def _result(source: Source, chosen: Mapping[Source, Collection[Span]], words: Wording) -> str:
    outcome, marks = source.outcome, [source.ref]
    if outcome and outcome.exit_code is not None:
        marks.append(words.exit_code.format(outcome.exit_code))
    elif outcome and outcome.is_error:
        marks.append(words.error_flag)
    if source.kind is Kind.DIGEST:
        marks.append(f"({words.digest})")
    parts = (*(f"[{one_line(name)}]" for name in source.attachments), quoted(source, chosen[source]))
    return f"→ {' '.join(marks)}: {' '.join(filter(None, parts)) or words.no_output}"


def quoted(source: Source, spans: Collection[Span]) -> str:
    """The slices in order, with a mark wherever words are left out."""
    text, pieces = source.text, list[str]()
    extent = source.extent or [(0, len(text))]
    position = extent[0][0]
    for start, end in _merged(spans):
        if _WORD.search(text, position, start):
            pieces.append(_cut(source, position, start) if pieces else f"{CUT} ")
        elif pieces:
            start = position
        pieces.append(_marked(source, start, end))
        position = end
    if _WORD.search(text, position, extent[-1][1]):
        pieces.append(f" {CUT}")
    return "".join(pieces).strip()


def _cut(source: Source, start: int, end: int) -> str:
    """Beside a bracket the mark needs no spaces."""
    return CUT if source.text[start - 1] in "[{" or source.text[end] in "]}" else f" {CUT} "


def _merged(spans: Collection[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _marked(source: Source, start: int, end: int) -> str:
    """Every further line is marked as part of the quotation, unless a person typed it and it is like none of ours."""
    text, pieces = source.text, []
    typed = {first for first, _ in source.unmarked}
    for found in _LINE_BREAK.finditer(text, start, end):
        pieces.append(text[start : found.start()])
        start = found.end()
        is_blank = _LINE_BREAK.match(text, start, end)
        if is_blank and not typed:
            continue
        is_plain = is_blank or (start in typed and not _LIKE_OUR_LINE.match(text, start))
        pieces.append("\n" if is_plain else f"\n{QUOTED_LINE}")
    return "".join(pieces) + text[start:end]


def one_line(name: str) -> str:
    return " ".join(name[:200].split())
