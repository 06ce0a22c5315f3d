"""JSON records as a table: written with their field names once, and read by column."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ctxfold.reducers.columns import MOST_COLUMNS, Column
from ctxfold.reducers.json_text import dump, dump_each, load
from ctxfold.text.chunks import BATCH_ITEMS, batches

COLUMNS, KEY = "_columns", "_key"
NESTED_LEVELS = 3  # the fields of objects so deep inside a record count as its columns


def compact(text: str) -> str:
    """All of a JSON object or array in its short form. Any other text as it is."""
    try:
        return dump(tabulated(value)) if isinstance(value := load(text), dict | list) else text
    except RecursionError:
        return text


def tabulated(value: Any) -> Any:
    """The same data, in which records with the same fields are arrays of their values, under the fields' names.

    Records that an object holds by their id do not repeat it: `_key` says which field it is.
    """
    if not isinstance(value, dict | list):
        return value
    members = list(value.values()) if isinstance(value, dict) else value
    rows = _alike(members)
    if not rows or (isinstance(value, dict) and not value.keys().isdisjoint((COLUMNS, KEY))):
        written = list(map(tabulated, members))
        return dict(zip(value, written, strict=True)) if isinstance(value, dict) else written
    columns = dict(_flat_columns([members[place] for place in rows]))
    header: dict[str, Any] = {}
    if isinstance(value, dict):
        keys = list(value)
        ids = [keys[place] for place in rows]
        if len(columns) > 1 and (name := next((name for name, cells in columns.items() if cells == ids), None)):
            header[KEY] = name
            del columns[name]
    header[COLUMNS] = list(columns)
    cells = dict(zip(rows, zip(*columns.values(), strict=True), strict=True))
    written = [list(map(tabulated, cells[n])) if n in cells else tabulated(member) for n, member in enumerate(members)]
    return header | dict(zip(value, written, strict=True)) if isinstance(value, dict) else [header, *written]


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


def columns_of_records(records: list[Any]) -> list[Column]:
    """A record may be an object, an array or a single value."""
    return list(islice(_columns(records, "", 0), MOST_COLUMNS))


def _columns(values: list[Any], name: str, level: int) -> Iterator[Column]:
    """A column for each usual member of the values, and one for which members each has."""
    first = values[:BATCH_ITEMS]
    usual = Counter(map(type, first)).most_common(1)[0][0]
    if usual is dict and level < NESTED_LEVELS:
        keys = Counter(key for value in first if type(value) is dict for key in value)
        yield _column("", [sys.intern(" ".join(value)) if type(value) is dict else None for value in values])
        for key, _ in keys.most_common(MOST_COLUMNS):
            yield from _columns([v.get(key) if type(v) is dict else None for v in values], key, level + 1)
    elif usual is list and level == 0:
        yield _column("", [f"{len(value)} cells" if type(value) is list else None for value in values])
        for place in range(max(len(value) for value in first if type(value) is list)):
            yield _column("", [v[place] if type(v) is list and place < len(v) else None for v in values])
    else:
        yield _column(name, values)


def _column(name: str, values: list[Any]) -> Column:
    """The cells are JSON, so that 7 differs from "7"."""
    column = Column(name)
    for batch in batches(values):
        column.add(dump_each(batch))
    return column
