"""Safe access to the entries of a file, whose JSON may have any shape."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from ctxfold.formats.blocks import as_text, text_block
from ctxfold.history import Json, Message, Role

_FIRST_MILLISECONDS = 10**11  # as seconds, the year 5138; as milliseconds, 1973
_PROSE = re.compile(r"[^\W\d_] [^\W\d_]{1,40} [^\W\d_]|[\u3040-\u9fff]{4}")


class Entry(dict[str, Any]):
    """An object of the file that knows where it stands, such as "line 7" or "message 2"."""

    def __init__(self, value: Json, place: str) -> None:
        super().__init__(value)
        self.place = place


def string(source: Json, *keys: str) -> str:
    """The first text that one of these keys has."""
    return next((value for key in keys if (value := source.get(key)) and isinstance(value, str)), "")


def keyword(source: Json, key: str) -> str:
    """A role or a type, however it was capitalized."""
    return string(source, key).strip().lower()


def mapping(source: Json, *keys: str) -> Json:
    return next((value for key in keys if (value := source.get(key)) and isinstance(value, dict)), {})


def first(source: Json, *keys: str) -> Any:
    return next((source[key] for key in keys if key in source), None)


def has_key(value: Any, keys: Collection[str]) -> bool:
    return isinstance(value, dict) and any(key.strip().lower() in keys for key in value)


def listed(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty list, and anything else as a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def objects(value: Any) -> list[Json]:
    return [item for item in listed(value) if isinstance(item, dict)]


def text_blocks(value: Any) -> list[Json]:
    """Text as it is, and any other value as JSON. Providers refuse a block that is blank."""
    return [text_block(text)] if value is not None and (text := as_text(value)).strip() else []


def text_of(raw: Json) -> Message:
    """A user's message as its text alone. A format's own reading would count tokens, and refuse a damaged one."""
    parts = (part for part in listed(raw.get("content")) if isinstance(part, str | dict))
    texts = tuple(part if isinstance(part, str) else string(part, "text") for part in parts)
    return Message(raw, Role.USER, 0, "\n".join(texts), blocks=texts)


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


def last_branch(entries: Sequence[Json], leaf: int, id_key: str, *parent_keys: str, root: str = "") -> set[int]:
    """The positions of the entry at `leaf` and of its ancestors, up to one whose parent is empty or `root`.

    An entry that names no parent at all, or one that is not above it in the file, follows the entry before it. So a
    damaged line costs one message and not all that came before, and there can be no cycle.
    """
    positions = {string(entry, id_key): position for position, entry in reversed([*enumerate(entries)])}
    branch = set()
    while leaf >= 0:
        branch.add(leaf)
        parent = string(entries[leaf], *parent_keys)
        if parent == root and parent_keys[0] in entries[leaf]:
            break
        leaf = min(positions.get(parent, leaf), leaf - 1) if parent else leaf - 1
    return branch
