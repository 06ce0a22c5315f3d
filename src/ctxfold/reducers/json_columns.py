"""Reading JSON records as the columns of a table. A record may be an object, an array or a single value."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ctxfold.reducers.columns import MOST_COLUMNS, Column
from ctxfold.reducers.json_text import dump_each
from ctxfold.text.chunks import BATCH_ITEMS, batches

NESTED_LEVELS = 3  # the fields of objects so deep inside a record count as its columns


def columns_of_records(records: list[Any]) -> list[Column]:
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
