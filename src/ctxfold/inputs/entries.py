"""Safe access to the entries of a file, whose JSON may have any shape."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from ctxfold.formats.blocks import text_block
from ctxfold.history import Json

_FIRST_MILLISECONDS = 10**11  # as seconds, the year 5138; as milliseconds, 1973
_PROSE = re.compile(r"[^\W\d_] [^\W\d_]{1,40} [^\W\d_]|[\u3040-\u9fff]{4}")


class Entry(dict[str, Any]):
    """An object of the file that knows where it stands, such as "line 7" or "message 2"."""

    def __init__(self, value: Json, place: str) -> None:
        super().__init__(value)
        self.place = place


def string(source: Json, key: str) -> str:
    value = source.get(key)
    return value if isinstance(value, str) else ""


def keyword(source: Json, key: str) -> str:
    """A role or a type, however it was capitalized."""
    return string(source, key).strip().lower()


def mapping(source: Json, key: str) -> Json:
    value = source.get(key)
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty list, and anything else as a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def objects(value: Any) -> list[Json]:
    return [item for item in listed(value) if isinstance(item, dict)]


def blocks_of(content: Any) -> list[Json]:
    """Content as a list of typed blocks, without the empty texts that providers refuse."""
    blocks = (text_block(item) if isinstance(item, str) else item for item in listed(content))
    typed = (block for block in blocks if isinstance(block, dict) and string(block, "type"))
    return [block for block in typed if block["type"] != "text" or string(block, "text").strip()]


def holds_content(value: Any) -> bool:
    """Whether it looks like more than an id, a time or a count: prose, or a list of objects."""
    if isinstance(value, str):
        return _PROSE.search(value) is not None
    if isinstance(value, list):
        return any(isinstance(item, dict) or holds_content(item) for item in value)
    return isinstance(value, dict) and any(map(holds_content, value.values()))


def time_of(value: Any) -> datetime | None:
    """From ISO text, or from seconds or milliseconds since 1970."""
    try:
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            return time if time.tzinfo else time.replace(tzinfo=UTC)
        return datetime.fromtimestamp(value / (1000 if value > _FIRST_MILLISECONDS else 1), UTC) if value else None
    except (ValueError, TypeError, OverflowError, OSError):
        return None


def most_used(models: Counter[str]) -> str | None:
    return next((model for model, _ in models.most_common() if model), None)


def last_branch(entries: Sequence[Json], leaf: int, id_key: str, *parent_keys: str) -> set[int]:
    """The positions of the entry at `leaf` and of its ancestors.

    An entry that names no parent at all, or one that is not above it in the file, follows the entry before it. So a
    damaged line costs one message and not all that came before, and there can be no cycle.
    """
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries):
        positions.setdefault(string(entry, id_key), position)
    branch = set()
    while leaf >= 0:
        branch.add(leaf)
        entry = entries[leaf]
        parent = next(filter(None, (string(entry, key) for key in parent_keys)), "")
        if not parent and parent_keys[0] in entry:
            break
        leaf = min(positions.get(parent, leaf), leaf) if parent else leaf
        if leaf in branch:
            leaf -= 1
    return branch
