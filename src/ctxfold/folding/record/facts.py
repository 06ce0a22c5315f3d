"""Narrows a text to the whole units that give an exact value: sentences under their headings, and rows of JSON.

A value that is reworded or forgotten is lost, so these get room before the rest of their text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import Any

from ctxfold.folding.record.replies import LEADS_UP, LONGEST_SENTENCE, sentences_in
from ctxfold.history import Entry, Output
from ctxfold.reading.once import once
from ctxfold.reading.outcome import outcome_of
from ctxfold.reading.typed import spoken_spans
from ctxfold.selection.quotations import CUT, Span, clipped, lines_in
from ctxfold.text.json_codec import dump_json, json_or
from ctxfold.text.values import exact_values

# In characters.
READ_OF_A_TEXT, LONGEST_JSON = 6000, 100_000
HEADING, LONGEST_FIELD = 80, 100
ROW_FIELDS = 5  # the first of a row, which say what it is

_ITEM = re.compile(r"(?P<indent>[ \t]*)(?:(?P<number>\d\d?)(?:[.)] |、)|[-*•] |(?P<row>\|))")
_IDENTIFIER = re.compile(r"(?=.*\d)[^\s:]{5,80}")
_FIELD_NAME = re.compile(r'"\w{1,60}" ?:|(?<![A-Za-z]:)\\[nrt]')
_STATE = re.compile(r"\D{1,24}")  # such as a status or a name: it decides much and costs little


Sentence = tuple[Span, list[str]]  # with its values


@once
def spoken_in(entry: Entry) -> list[Sentence]:
    return [found for span in spoken_spans(entry)[:1] for found in _with_values(entry.message.text, *span)]


@once
def printed_in(output: Output) -> list[Sentence]:
    body = outcome_of(output).body
    return _with_values(body, 0, len(body))


def without_field_names(text: str) -> str:
    """In JSON, a field's name is no value, and an escaped break is no part of one."""
    return _FIELD_NAME.sub(" ", text)


def _with_values(text: str, start: int, end: int) -> list[Sentence]:
    spans = sentences_in(text, start, min(end, start + READ_OF_A_TEXT), with_code=False)
    whole = (clipped(text, span, LONGEST_SENTENCE) for span in spans if not LEADS_UP.fullmatch(text, *span))
    return [(span, values) for span in whole if (values := exact_values(text[slice(*span)]))]


def with_headings(text: str, sentence: Span) -> tuple[Span, ...]:
    return sentence, *_headings_over(text, sentence[0])


def _headings_over(text: str, place: int) -> Iterator[Span]:
    """What a line of a list or a table stands under. Alone, it would seem to belong to an earlier heading."""
    end = text.rfind("\n", 0, place) + 1
    if not (own := _ITEM.match(text, end)):
        return
    level = _level(own)
    if end + len(own["indent"]) < place:  # the item's first sentence says what it is about
        yield clipped(text, next(sentences_in(text, end, place, with_code=False), (end, end)), HEADING)
    for line in reversed(list(lines_in(text, 0, end))):
        item = _ITEM.match(text, text.rfind("\n", 0, line[0]) + 1)
        if item and _level(item) >= level:
            continue
        if item or LEADS_UP.fullmatch(text, *line):
            yield clipped(text, line, HEADING)
        if not item:
            return
        level = _level(item)


def _level(item: re.Match[str]) -> tuple[int, int]:
    """Dashes under a number are often not indented. A table's first row stands over the others."""
    is_head = item["row"] and not item.string[: item.start()].rstrip(" \r\n").endswith("|")
    return len(item["indent"]), 0 if item["number"] or is_head else 1


@once
def json_in(output: Output) -> Any:
    """None for anything but a JSON object or list. Numbers stay as they were written: 19.50 is not 19.5."""
    text = outcome_of(output).body
    return (
        json_or(text, parse_float=str) if len(text) <= LONGEST_JSON and text.lstrip().startswith(("{", "[")) else None
    )


def identifiers_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(identifiers_in, value.values() if isinstance(value, dict) else value))
    return {value} if isinstance(value, str) and _IDENTIFIER.fullmatch(value) else set()


@once
def size_of_rows(output: Output) -> int:
    """About how many tokens the rows of all its identifiers take, with their field names given once."""
    return len(rows_with(json_in(output), identifiers_in(json_in(output)))) // 5


def rows_with(data: Any, wanted: Set[str]) -> str:
    """As JSON, the part of the data that holds these identifiers, with its gaps marked."""
    return dump_json(_narrowed(data, wanted, is_top=True))


def _narrowed(value: Any, wanted: Set[str], *, is_top: bool = False, is_row: bool = False) -> Any:
    if not isinstance(value, dict | list):
        return value
    members = value if isinstance(value, dict) else dict(enumerate(value))
    has_rows = all(isinstance(member, dict) for member in members.values())
    kept: dict[Any, Any] = {}
    for place, (key, member) in enumerate(members.items()):
        if is_row and place < ROW_FIELDS and len(str(member)) <= LONGEST_FIELD:
            kept[key] = member
        elif not wanted.isdisjoint(identifiers_in(member)):
            kept[key] = _narrowed(member, wanted, is_row=has_rows)
        elif is_top and isinstance(member, str) and _STATE.fullmatch(member):
            kept[key] = member
    is_cut = len(kept) < len(members)
    if isinstance(value, list):
        return [*kept.values(), CUT] if is_cut else list(kept.values())
    return {**kept, CUT: None} if is_cut else kept
