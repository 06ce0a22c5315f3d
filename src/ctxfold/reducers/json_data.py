"""JSON and JSON Lines: the shape, the true counts and the records that match, whole. The result is JSON too."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ctxfold.reducers import plain
from ctxfold.reducers.extremes import with_extremes
from ctxfold.reducers.job import Job
from ctxfold.reducers.json_text import dump, load, load_each, load_python, with_note
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.selection import GAP, PATIENCE, clip, shares, size

GOOD_MATCH = 0.6
# Of the room that the matches leave, this much names the other records, so that they can be asked for.
LABEL_SHARE = 0.5
# Records that are mostly text, such as search results, share the room instead of the first taking it all.
LONG_TEXT = 600
TEXTS_SHOWN = 5
# An object with more members than this is a collection of records, keyed by their ids.
MOST_FIELDS = 60
# The least room in which a part of a value says more than its size does.
SMALLEST_PART = 12
# The least room in which a string is reduced by its kind, with a note of its own.
SMALLEST_TEXT = 50
MARKER_TOKENS = 14
DEEPEST = 24
# An agent that quoted this text in an edit of the file would miss.
REMARK = "reformatted"
# A record with such a value stands out as if it had been asked for.
_TROUBLE = dict.fromkeys((':"error', ':"fail', ':"fatal', ':"critical', '"error":"', '"error":{', '失败"'), 0.7)
_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})++")
_LABEL = re.compile(r"name|title|subject|名|标题", re.IGNORECASE)


def reduce(job: Job) -> str | None:
    if (value := load(job.text)) is None and (value := load_python(job.text)) is None:
        return None
    if isinstance(value, str):
        return job.within(lambda room: dump(_Shrinker(job).text(value, room, least=0))) or _note_only(job)
    total = len(dump(value))
    shrinker = _Shrinker(job)

    def write(room: int) -> str:
        kept = shrinker.shrink(value, room)
        left_out = 0 if kept is value else max(total - len(dump(kept)), 1)
        if isinstance(kept, str):
            kept = {GAP: kept} if isinstance(value, dict) else [kept]
        return with_note(kept, job.note(left_out, total, "characters", REMARK))

    return job.within(write, with_note({}, job.note(total, total, "characters", REMARK))) or _note_only(job)


def reduce_lines(job: Job) -> str | None:
    records = load_each(job.text)
    if not records and job.share(lambda line: line.startswith('{"')) >= 0.7:
        # A line that is not JSON, such as a last one that was cut off, is kept as a string.
        records = [value if (value := load(line)) is not None else line[:-1] for line in job.lines if line.strip()]
    if len(records) < 2 or 2 * sum(isinstance(record, dict) for record in records) < len(records):
        return None
    shrinker = _Shrinker(job)

    def write(room: int) -> str:
        kept = shrinker.records(records, room, 0)
        note = job.note(len(records) - len(kept), len(records), "records")
        return "\n".join([with_note({}, note), *(dump(kept[index]) for index in sorted(kept))])

    return job.within(write, with_note({}, job.note(len(records), len(records), "records"))) or _note_only(job)


def reduce_broken(job: Job) -> str | None:
    """JSON that its tool cut off has no shape to keep, but its escapes must not hide the words in it."""
    if not _START.match(job.text) or (text := _ESCAPES.sub(_unescaped, job.text)) == job.text:
        return None
    return plain.reduce(replace(job, text=text))


def _unescaped(match: re.Match[str]) -> str:
    return dump(load(f'"{match[0]}"'))[1:-1]


def _note_only(job: Job) -> str | None:
    return job.within(lambda _: with_note({}, job.note(len(job.text), len(job.text), "characters")))


class _Shrinker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._terms = _TROUBLE | job.query.terms

    def shrink(self, value: Any, room: int, depth: int = 0) -> Any:
        """The value itself if it fits, else a part of it, else a string that says what it was."""
        if not isinstance(value, str | list | dict) or not value or self._size(value, room) <= room:
            return value
        if isinstance(value, str):
            return self.text(value, room)
        if room < SMALLEST_PART + MARKER_TOKENS or depth > DEEPEST:
            return f"{GAP} {len(value):,} {'items' if isinstance(value, list) else 'keys'}"
        if isinstance(value, list):
            return self._array(value, room, depth)
        return (len(value) <= MOST_FIELDS and self._fields(value, room, depth)) or self._keyed(value, room, depth)

    def text(self, value: str, room: int, least: int = SMALLEST_TEXT) -> str:
        if room < least:
            return clip(value, max(room - 2, 1), self._job.tokenizer)
        allowed = room - 2
        while True:
            kept = self._job.part(value, allowed)
            # Escapes make a string dearer inside JSON than it is alone.
            if (cost := self._job.tokenizer.count(dump(kept))) <= room or allowed < SMALLEST_PART:
                return kept
            allowed = min(allowed, self._job.tokenizer.count(kept)) * room // cost * 19 // 20

    def records(self, items: list[Any], room: int, depth: int, rest_share: float = 1.0) -> dict[int, Any]:
        """Some of the items, by index: those that match, then others in `rest_share` of the room that is left."""
        texts = [dump(item) for item in items]
        scores = Index(texts).scores(self._terms)
        matches = best_first(scores, GOOD_MATCH)
        matches = with_extremes(self._job.query.question, len(items), lambda i: _scalars(items[i]), matches)
        kept: dict[int, Any] = {}
        text_share = max(room // min(len(items), TEXTS_SHOWN), 2 * SMALLEST_TEXT)

        def fill(order: Iterable[int], room: int) -> int:
            refused = 0
            for index in (index for index in order if index not in kept):
                item, cost = items[index], size(texts[index], room, self._job.tokenizer) + 1
                limit = min(room, text_share * (1 if kept else 2)) if _is_mostly_text(item) else room
                if cost > limit and (not kept or (limit >= 2 * SMALLEST_TEXT and _is_mostly_text(item))):
                    item = self.shrink(item, limit - 1, depth + 1)
                    cost = self._size(item, room) + 1
                if cost <= room:
                    kept[index], room = item, room - cost
                elif (refused := refused + 1) >= PATIENCE:
                    break
            return room

        left = fill(matches or [0], room)
        fill(chain(best_first(scores), [0, len(items) - 1], range(len(items))), int(left * rest_share))
        return kept

    def _array(self, items: list[Any], room: int, depth: int) -> list[Any]:
        label = _label(items)
        kept = self.records(items, room - MARKER_TOKENS, depth, 1 - LABEL_SHARE if label else 1.0)
        shown = [kept[index] for index in sorted(kept)]
        if len(kept) == len(items):
            return shown
        marker = f"{GAP} {len(items) - len(kept):,} of {len(items):,} items left out"
        spare = room - self._size([*shown, marker], room)
        if label and spare >= 2 * SMALLEST_PART:
            others = (item for index, item in enumerate(items) if index not in kept and isinstance(item, dict))
            labels = " | ".join(
                str(item[label]) for item in islice(others, spare) if isinstance(item.get(label), str | int)
            )
            marker += clip(f"; their {label}: {labels}", spare - 2, self._job.tokenizer)
        return [*shown, marker]

    def _fields(self, record: dict[str, Any], room: int, depth: int) -> dict[str, Any] | None:
        """Every field, the large ones shrunk. None if there is no room for them all."""
        texts = [dump(value) for value in record.values()]
        needs = [size(text, room, self._job.tokenizer) for text in texts]
        scores = Index([key + text for key, text in zip(record, texts, strict=True)]).scores(self._job.query.terms)
        top = max(scores.values(), default=1.0)
        weights = [1 + 3 * scores.get(index, 0.0) / top for index in range(len(needs))]
        least = [min(need, SMALLEST_PART) for need in needs]
        spare = room - self._size(list(record), room) - sum(least)
        if spare < 0:
            return None
        extra = shares([need - floor for need, floor in zip(needs, least, strict=True)], spare, weights)
        return {key: self.shrink(record[key], least[i] + extra[i], depth + 1) for i, key in enumerate(record)}

    def _keyed(self, record: dict[str, Any], room: int, depth: int) -> dict[str, Any]:
        pairs = [{key: value} for key, value in record.items()]
        kept = self.records(pairs, room - MARKER_TOKENS, depth) if len(pairs) > 1 else {}
        shown = {key: value for i in sorted(kept) if isinstance(kept[i], dict) for key, value in kept[i].items()}
        shown.pop(GAP, None)
        return shown | {GAP: f"{len(record) - len(shown):,} of {len(record):,} keys left out"}

    def _size(self, value: Any, most: int) -> int:
        return size(dump(value), most, self._job.tokenizer)


def _scalars(item: Any) -> dict[str, str]:
    fields = item.items() if isinstance(item, dict) else [("", item)]
    return {key: dump(value).strip('"') for key, value in fields if not isinstance(value, list | dict)}


def _is_mostly_text(item: Any) -> bool:
    values = item.values() if isinstance(item, dict) else [item]
    return any(isinstance(value, str) and len(value) > LONG_TEXT for value in values)


def _label(items: list[Any]) -> str | None:
    """The field that tells the records apart, a name rather than an id."""
    records = [item for item in items[:20] if isinstance(item, dict)]
    if len(records) < 2:
        return None
    distinct = [
        key
        for key in islice(records[0], MOST_FIELDS)
        if all(isinstance(record.get(key), str | int) and len(str(record[key])) <= 100 for record in records)
        and len({record[key] for record in records}) >= 0.9 * len(records)
    ]
    return next(chain(filter(_LABEL.search, distinct), distinct), None)
