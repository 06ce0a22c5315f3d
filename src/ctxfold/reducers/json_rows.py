"""JSON records as a table: written with their field names once, and read by column."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ctxfold.reducers.columns import MOST_COLUMNS, Column
from ctxfold.reducers.excerpt import GAP
from ctxfold.reducers.json_text import dump, dump_each
from ctxfold.text.chunks import BATCH_ITEMS, batches

COLUMNS, KEY = "_columns", "_key"
NESTED_LEVELS = 3  # the fields of objects so deep inside a record count as its columns

_NEEDS_NO_QUOTES = re.compile(r'(?!\s|(?:true|false|null)$)[^,;{}\[\]"\x00-\x1f\ud800-\udfff]++(?<!\s)')


class _Table(NamedTuple):
    columns: list[str]
    key: str  # the field whose value an object holds each record by, if there is one; it is no column
    rows: dict[int, tuple[Any, ...]]  # by their place among the members


def tabulated(value: Any) -> Any:
    """The same data, in which records with the same fields are arrays of their values, under the fields' names."""
    if not isinstance(value, dict | list):
        return value
    columns, key, rows = _table_in(value)
    header: dict[str, Any] = ({KEY: key} if key else {}) | ({COLUMNS: columns} if rows else {})
    written = [[*map(tabulated, rows[n])] if n in rows else tabulated(each) for n, each in enumerate(_members(value))]
    if isinstance(value, dict):
        return header | dict(zip(value, written, strict=True))
    return [header, *written] if header else written


def terse(value: Any) -> str:
    """For a quotation, which need not be JSON: `{status:paid,items:(sku,price)[A-1,19.5;B-2,4;…]}`.

    An item or a key that is only the mark of a gap stands for the members that are left out.
    """
    if not isinstance(value, dict | list):
        return value if isinstance(value, str) and _NEEDS_NO_QUOTES.fullmatch(value) else dump(value)
    columns, key, rows = _table_in(value)
    names = [f"{terse(name)}:" for name in value] if isinstance(value, dict) else [""] * len(value)
    written = [
        names[n] + (",".join(map(terse, rows[n])) if n in rows else terse(each))
        for n, each in enumerate(_members(value))
        if GAP not in (each, names[n][:-1])
    ]
    members = (";" if rows else ",").join(written if len(written) == len(value) else [*written, GAP])
    header = f"({key and terse(key) + ':'}{','.join(map(terse, columns))})" if rows else ""
    return f"{header}{{{members}}}" if isinstance(value, dict) else f"{header}[{members}]"


def _members(value: dict[str, Any] | list[Any]) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value


def _table_in(value: dict[str, Any] | list[Any]) -> _Table:
    members, keys = _members(value), list(value) if isinstance(value, dict) else []
    if COLUMNS in keys or KEY in keys or not (places := _alike(members)):
        return _Table([], "", {})
    columns = dict(_flat_columns([members[place] for place in places]))
    ids = [keys[place] for place in places if keys]
    if key := next((name for name, cells in columns.items() if cells == ids), ""):
        del columns[key]
    return _Table(list(columns), key, dict(zip(places, zip(*columns.values(), strict=True), strict=True)))


def _alike(members: list[Any]) -> list[int]:
    """The places of the records with the commonest fields, if there are several, and no array could pass for one."""
    shapes = Counter(tuple(member) for member in members if isinstance(member, dict) and len(member) > 1)
    if not shapes or any(isinstance(member, list) for member in members):
        return []
    shape, count = shapes.most_common(1)[0]
    places = [place for place, member in enumerate(members) if isinstance(member, dict) and tuple(member) == shape]
    return places if count > 1 and 2 * count >= len(members) else []


def _flat_columns(rows: Sequence[dict[str, Any]], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """An object that every row has in the same shape gives a column for each of its fields, as `size.width`."""
    has_dots = any("." in name for name in rows[0])
    for name in rows[0]:
        cells = [row[name] for row in rows]
        if not has_dots and all(isinstance(cell, dict) and cell and cell.keys() == cells[0].keys() for cell in cells):
            yield from _flat_columns(cells, f"{prefix}{name}.")
        else:
            yield prefix + name, cells


def columns_of_records(records: list[Any], level: int = 0) -> Iterator[Column]:
    """A column for which members each record has, and one for each usual member. Cells are JSON, so 7 is not "7"."""
    first = records[:BATCH_ITEMS]
    usual = Counter(map(type, first)).most_common(1)[0][0]
    if usual is list and level == 0:
        yield from columns_of_records([dict(enumerate(row)) if type(row) is list else row for row in records], 1)
    elif usual is dict and level < NESTED_LEVELS:
        yield ["\n".join([ascii([*r]) if type(r) is dict else "" for r in batch]) for batch in batches(records)]
        keys = Counter(key for record in first if type(record) is dict for key in record)
        for key, _ in keys.most_common(MOST_COLUMNS):
            yield from columns_of_records([r.get(key) if type(r) is dict else None for r in records], level + 1)
    else:
        yield ["\n".join(dump_each(batch)) for batch in batches(records)]
