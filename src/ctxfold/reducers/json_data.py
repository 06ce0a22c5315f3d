"""JSON and JSON Lines: the short fields, then whole rows, first those that match or stand out. The result is JSON."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice
from typing import Any

from ctxfold.reducers import plain
from ctxfold.reducers.columns import MOST_COLUMNS, standing_out
from ctxfold.reducers.excerpt import GAP, Ranking, clip, offer
from ctxfold.reducers.json_rows import columns_of_records, tabulated, terse
from ctxfold.reducers.json_text import dump, dump_each, load, load_each, load_python, with_note
from ctxfold.reducers.query import Index, best_first, good_matches
from ctxfold.reducers.reduction import MOST, SOME, Reduction
from ctxfold.selection.picker import Picker
from ctxfold.text.chunks import batches, chunks
from ctxfold.text.tokens import MOST_CHARACTERS_PER_TOKEN, fair_cap

MOST_FIELDS = 60  # an object with more members is a collection of records, keyed by their ids
LEADING_FIELDS = 3  # of a row that is too large to be whole: they say whose it is
WHOLE_VALUE = 50  # tokens; a value of up to this size is whole or left out
TEXTS_SHOWN = 5  # so many rows with long texts, such as search results, share the room
DEEPEST = 24
# An agent that quoted this text in an edit of the file would miss.
REMARK = "reformatted"

_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})++")


def reduce(reduction: Reduction) -> str | None:
    if (value := load(reduction.text)) is None and (value := load_python(reduction.text)) is None:
        return None
    if isinstance(value, str):
        return reduction.fitting(dump(_text(reduction, value, reduction.tokens)))
    return _Document(reduction, value, with_note).reduce()


def quoted_whole(text: str) -> str:
    """All of a JSON object or array in the form for quotations. Any other text as it is."""
    return terse(value) if isinstance(value := load(text), dict | list) else text


def reduce_lines(reduction: Reduction) -> str | None:
    records = load_each(reduction.text)
    if not records and reduction.has(MOST, lambda line: line.startswith('{"')) and not reduction.has_too_many_lines:
        # A line that is not JSON, such as a last one that was cut off, is kept as a string.
        records = [load(line) or line[:-1] for line in reduction.lines if line.strip()]
    if len(records) < 2 or 2 * sum(isinstance(record, dict) for record in records) < len(records):
        return None
    return _Document(reduction, records, lambda rows, note: "\n".join([with_note({}, note), *dump_each(rows)])).reduce()


def reduce_broken(reduction: Reduction) -> str | None:
    """JSON that its tool cut off has no shape to keep, but its escapes must not hide the words in it."""
    if not _START.match(reduction.text):
        return None
    text = "".join(_ESCAPES.sub(_unescaped, chunk) for chunk in chunks(reduction.text, after='"'))
    return None if text == reduction.text else plain.reduce(replace(reduction, text=text))


def _unescaped(match: re.Match[str]) -> str:
    return dump(load(f'"{match[0]}"'))[1:-1]


@dataclass(eq=False, slots=True)
class _Member:
    """A unit: a value that is shown whole, or an open array or object, of which only the picked members are shown."""

    value: Any
    parent: _Member | None = None
    place: int = 0
    key: str | None = None
    is_open: bool = False
    needs: list[_Member] = field(default_factory=list)
    like: Any = None  # an earlier row, which has paid for the names of the fields


class _Document:
    def __init__(self, reduction: Reduction, value: Any, write: Callable[[Any, str], str]) -> None:
        self._reduction, self._write = reduction, write
        self._root = _Member(value, is_open=True)
        self._total = len(dump(value))
        self._room = reduction.tokens - reduction.tokenizer.count(self._written(type(value)()))
        self._picker = Picker(self._room, self._cost, lambda member: filter(None, (member.parent, *member.needs)))
        self._first: list[Ranking[_Member]] = []
        self._then: list[Ranking[_Member]] = []
        self._opened: list[_Member] = []

    def reduce(self) -> str | None:
        reduction, value = self._reduction, self._root.value
        if self._size(value) <= reduction.tokens and (whole := reduction.fitting(self._written(value))):
            return whole
        self._open(self._root, self._room, 0)
        offer(self._picker, [self._first, self._then, [self._opened if reduction.ref else []]])
        shown = self._picker.written(self._picked, reduction.tokenizer.count, reduction.tokens)
        return shown or reduction.fitting(self._written(type(value)()))

    def _open(self, member: _Member, room: int, depth: int) -> None:
        """Offers the members of an array or object that is too large to be whole."""
        member.is_open = True
        self._opened.append(member)
        if depth < DEEPEST:
            (self._offer_rows if _is_collection(member.value) else self._offer_fields)(member, room, depth + 1)

    def _offer_fields(self, record: _Member, room: int, depth: int) -> None:
        fields = [_Member(value, record, place, key) for place, (key, value) in enumerate(record.value.items())]
        sizes = [self._size(each.value) for each in fields]
        cap = max(fair_cap(sizes, room - self._size({**dict.fromkeys(record.value, ""), GAP: ""})), WHOLE_VALUE)
        if record.parent and _is_collection(record.parent.value):
            leading = [each for each in fields if not isinstance(each.value, dict | list)][:LEADING_FIELDS]
            for each in fields:
                each.needs = leading
        whole: list[_Member] = []
        for each, size in zip(fields, sizes, strict=True):
            if size > cap and isinstance(each.value, dict | list):
                self._open(each, cap, depth)
            else:
                each.value = self._with_short_texts(each.value, cap)
                whole.append(each)
        scores = Index(dump([each.key, each.value]) for each in whole).scores(self._reduction.query.terms)
        short = [each for each in whole if not isinstance(each.value, dict | list)]
        self._first.append([*(whole[n] for n in good_matches(scores)), *short])
        self._then.append(whole)

    def _offer_rows(self, table: _Member, room: int, depth: int) -> None:
        keys = list(table.value) if isinstance(table.value, dict) else None
        values = list(table.value.values()) if keys else table.value
        texts = chain.from_iterable(map(dump_each, batches(table.value.items() if keys else values)))
        matches = good_matches(scores := Index(texts).scores(self._reduction.query.terms))
        columns = islice(columns_of_records(values), MOST_COLUMNS) if len(values) * SOME > 1 else ()
        odd, extremes = standing_out(columns, matches)
        text_room = max(room // min(len(values), TEXTS_SHOWN) - WHOLE_VALUE, WHOLE_VALUE)

        @cache
        def row(place: int) -> _Member:
            key = keys[place] if keys else None
            return _Member(self._with_short_texts(values[place], text_room), table, place, key)

        def rows(places: Iterable[int]) -> Iterator[_Member]:
            for member in map(row, places):
                member.like = shown[0] if shown else None
                yield member
                if member in self._picker.picked and not member.is_open:
                    shown.append(member.value)

        shown: list[Any] = []
        best = row(next(chain(matches, odd, [0])))
        if isinstance(best.value, dict | list) and self._size(best.value) > max(room, self._room - WHOLE_VALUE // 2):
            best.value = values[best.place]
            self._open(best, room, depth)
        self._first += [rows(matches), rows(odd), rows(extremes)]
        self._then.append(rows(chain(best_first(scores), range(len(values)))))

    def _with_short_texts(self, value: Any, room: int) -> Any:
        if isinstance(value, dict):
            return {key: self._with_short_texts(member, room) for key, member in value.items()}
        is_long = isinstance(value, str) and len(value) > room and self._size(value) > room
        return (_text(self._reduction, value, room) or GAP) if is_long else value

    def _size(self, value: Any) -> int:
        """As it would be written. What is far too large is not put into that form to find out."""
        tokenizer, most = self._reduction.tokenizer, self._reduction.tokens
        if len(dump(value)) > most * MOST_CHARACTERS_PER_TOKEN:
            return most + 1
        return tokenizer.count_up_to(dump(tabulated(value)) if self._reduction.ref else terse(value), most)

    def _cost(self, member: _Member) -> int:
        name = 0 if member.key is None else self._size(member.key)
        if member.is_open:
            return name + self._size(self._counted(type(member.value)(), len(member.value)))
        if isinstance(member.like, dict) and len(pair := tabulated([member.like, member.value])) > 2:
            return name + self._size(pair[-1]) - 1
        return name + self._size(member.value) - bool(self._reduction.ref)

    def _counted(self, kept: Any, left_out: int) -> Any:
        """With a mark for the members that are left out."""
        if not left_out:
            return kept
        more = f"{left_out:,} more" if self._reduction.ref else ""
        return kept | {GAP: more} if isinstance(kept, dict) else [*kept, f"{GAP} {more}".rstrip()]

    def _picked(self) -> str:
        shown: defaultdict[_Member | None, list[_Member]] = defaultdict(list)
        for member in sorted(self._picker.picked, key=lambda member: member.place):
            shown[member.parent].append(member)

        def part(member: _Member) -> Any:
            if not member.is_open:
                return member.value
            members = shown[member]
            kept = {m.key: part(m) for m in members} if isinstance(member.value, dict) else list(map(part, members))
            return self._counted(kept, len(member.value) - len(members))

        has_content = self._reduction.ref or any(not member.is_open for member in self._picker.picked)
        return self._written(part(self._root)) if has_content else ""

    def _written(self, kept: Any) -> str:
        if not self._reduction.ref:
            return terse(kept) if kept else ""
        left_out = 0 if kept is self._root.value else max(self._total - len(dump(kept)), 1)
        return self._write(tabulated(kept), self._reduction.note(left_out, self._total, remark=REMARK))


def _is_collection(value: Any) -> bool:
    if isinstance(value, list) or len(value) > MOST_FIELDS:
        return True
    shapes = [member.keys() if isinstance(member, dict) else None for key, member in value.items() if key != GAP]
    return len(shapes) > 1 and bool(shapes[0]) and shapes.count(shapes[0]) == len(shapes)


def _text(reduction: Reduction, text: str, room: int) -> str:
    """A long string, reduced by its own kind. Escapes make it dearer inside JSON than it is alone."""
    tokenizer, allowed = reduction.tokenizer, room - 2
    while allowed >= WHOLE_VALUE // 2:
        kept = reduction.part(text, allowed)
        if (cost := tokenizer.count(dump(kept))) <= room:
            return kept
        allowed = min(allowed, tokenizer.count(kept)) * room // cost - 2
    return clip(text, room // 2, tokenizer) if reduction.ref else ""
