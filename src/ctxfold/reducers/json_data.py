"""JSON and JSON Lines: the shape, the true counts and the records that match or stand out. The result is JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from ctxfold.reducers import plain
from ctxfold.reducers.columns import asks_for_extremes, could_be_odd, odd_rows, with_extremes
from ctxfold.reducers.json_columns import columns_of_records
from ctxfold.reducers.json_text import dump, dump_each, load, load_each, load_python, with_note
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import GAP, PATIENCE, clip, shares, size
from ctxfold.text.chunks import batches, chunks

GOOD_MATCH = 0.6  # of the best match's score
MATCH_SHARE = 0.7  # of the room goes to matches before any goes to odd records
ODD_SHARE = 0.7  # of what is left; the rest shows ordinary records, without which no record looks odd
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

_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})++")


def reduce(reduction: Reduction) -> str | None:
    if (value := load(reduction.text)) is None and (value := load_python(reduction.text)) is None:
        return None
    if isinstance(value, str):
        return reduction.within(lambda room: dump(_Shrinker(reduction).text(value, room, least=0))) or _note_only(
            reduction
        )
    total = len(dump(value))
    shrinker = _Shrinker(reduction)

    def write(room: int) -> str:
        kept = shrinker.shrink(value, room)
        left_out = 0 if kept is value else max(total - len(dump(kept)), 1)
        if isinstance(kept, str):
            kept = {GAP: kept} if isinstance(value, dict) else [kept]
        return with_note(kept, reduction.note(left_out, total, "characters", REMARK))

    return reduction.within(write, with_note({}, reduction.note(total, total, "characters", REMARK))) or _note_only(
        reduction
    )


def reduce_lines(reduction: Reduction) -> str | None:
    records = load_each(reduction.text)
    if not records and reduction.mostly(lambda line: line.startswith('{"'), 0.7) and not reduction.has_too_many_lines:
        # A line that is not JSON, such as a last one that was cut off, is kept as a string.
        records = [
            value if (value := load(line)) is not None else line[:-1] for line in reduction.lines if line.strip()
        ]
    if len(records) < 2 or 2 * sum(isinstance(record, dict) for record in records) < len(records):
        return None
    shrinker = _Shrinker(reduction)

    def write(room: int) -> str:
        kept = shrinker.records(records, room, 0)
        note = reduction.note(len(records) - len(kept), len(records), "records")
        return "\n".join([with_note({}, note), *(dump(kept[index]) for index in sorted(kept))])

    return reduction.within(write, with_note({}, reduction.note(len(records), len(records), "records"))) or _note_only(
        reduction
    )


def reduce_broken(reduction: Reduction) -> str | None:
    """JSON that its tool cut off has no shape to keep, but its escapes must not hide the words in it."""
    if not _START.match(reduction.text):
        return None
    text = "".join(_ESCAPES.sub(_unescaped, chunk) for chunk in chunks(reduction.text, after='"'))
    return None if text == reduction.text else plain.reduce(replace(reduction, text=text))


def _unescaped(match: re.Match[str]) -> str:
    return dump(load(f'"{match[0]}"'))[1:-1]


def _note_only(reduction: Reduction) -> str | None:
    return reduction.within(
        lambda _: with_note({}, reduction.note(len(reduction.text), len(reduction.text), "characters"))
    )


class _Ranking(NamedTuple):
    matches: list[int]
    odd: list[int]
    weaker: list[int]  # every item that has some term of the question


class _Shrinker:
    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self._rankings: dict[int, tuple[object, _Ranking]] = {}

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
            return clip(value, max(room - 2, 1), self._reduction.tokenizer)
        allowed = room - 2
        while True:
            kept = self._reduction.part(value, allowed)
            # Escapes make a string dearer inside JSON than it is alone.
            if (cost := self._reduction.tokenizer.count(dump(kept))) <= room or allowed < SMALLEST_PART:
                return kept
            allowed = min(allowed, self._reduction.tokenizer.count(kept)) * room // cost * 19 // 20

    def records(self, items: list[Any], room: int, depth: int, keyed: dict[str, Any] | None = None) -> dict[int, Any]:
        """Some of the items, by index: those that match, those that stand out, then the first and the last.

        `keyed` is the object whose members the items are, if they are not an array's.
        """
        matches, odd, weaker = self._ranked(items, keyed)
        kept: dict[int, Any] = {}
        left = room
        text_share = max(room // min(len(items), TEXTS_SHOWN), 2 * SMALLEST_TEXT)

        def fill(order: Iterable[int], share: float = 1.0) -> None:
            nonlocal left
            room, refused = int(left * share), 0
            for index in (index for index in order if index not in kept):
                item, cost = items[index], self._size(items[index], room) + 1
                limit = min(room, text_share * (1 if kept else 2)) if _is_mostly_text(item) else room
                if cost > limit and (not kept or (limit >= 2 * SMALLEST_TEXT and _is_mostly_text(item))):
                    item = self.shrink(item, limit - 1, depth + 1)
                    cost = self._size(item, room) + 1
                is_only_a_count = isinstance(item, str) and not isinstance(items[index], str)
                if cost <= room and not is_only_a_count:
                    kept[index], room, left = item, room - cost, left - cost
                elif (refused := refused + 1) >= PATIENCE:
                    break

        fill((matches or odd or [0])[:1])
        fill(odd[:1], 1 - MATCH_SHARE)
        fill(matches, MATCH_SHARE if odd else 1.0)
        fill(odd, ODD_SHARE)
        fill(chain(matches, weaker, [0, len(items) - 1], range(len(items))))
        return kept

    def _ranked(self, items: list[Any], keyed: dict[str, Any] | None) -> _Ranking:
        """Kept by the identity of the parsed value, which is shrunk again if the first attempt is too long."""
        if (key := id(keyed or items)) not in self._rankings:
            texts = chain.from_iterable(map(dump_each, batches(items)))
            scores, question = Index(texts).scores(self._reduction.query.terms), self._reduction.query.short_question
            is_table = could_be_odd(len(items)) or asks_for_extremes(question)
            columns = columns_of_records(list(keyed.values()) if keyed else items) if is_table else []
            matches = with_extremes(question, columns, best_first(scores, GOOD_MATCH))
            # The value is kept with its ranking, so that its id is not given to another.
            self._rankings[key] = keyed or items, _Ranking(matches, odd_rows(columns), best_first(scores))
        return self._rankings[key][1]

    def _array(self, items: list[Any], room: int, depth: int) -> list[Any]:
        kept = self.records(items, room - MARKER_TOKENS, depth)
        shown, left_out = [kept[index] for index in sorted(kept)], len(items) - len(kept)
        return [*shown, f"{GAP} {left_out:,} of {len(items):,} items left out"] if left_out else shown

    def _fields(self, record: dict[str, Any], room: int, depth: int) -> dict[str, Any] | None:
        """Every field, the large ones shrunk. None if there is no room for them all."""
        texts = [dump(value) for value in record.values()]
        needs = [size(text, room, self._reduction.tokenizer) for text in texts]
        scores = Index(key + text for key, text in zip(record, texts, strict=True)).scores(self._reduction.query.terms)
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
        kept = self.records(pairs, room - MARKER_TOKENS, depth, record) if len(pairs) > 1 else {}
        shown = {key: value for i in sorted(kept) if isinstance(kept[i], dict) for key, value in kept[i].items()}
        shown.pop(GAP, None)
        return shown | {GAP: f"{len(record) - len(shown):,} of {len(record):,} keys left out"}

    def _size(self, value: Any, most: int) -> int:
        return size(dump(value), most, self._reduction.tokenizer)


def _is_mostly_text(item: Any) -> bool:
    values = item.values() if isinstance(item, dict) else [item]
    return any(isinstance(value, str) and len(value) > LONG_TEXT for value in values)
