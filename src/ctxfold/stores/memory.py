"""A store that lasts as long as the process. It keeps the objects that it is given, so it costs next to nothing."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING

from ctxfold.stores.base import DeletedError, Listing, Passage, Postings, Record, check_vectors, count_messages
from ctxfold.stores.pool import process_lock

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(slots=True)
class _Kept:
    serial: int  # tells a conversation from a deleted one of the same name
    created: datetime
    updated: datetime
    records: list[Record] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    postings: dict[str, tuple[array[int], array[int]]] = field(default_factory=dict)
    vectors: dict[str, list[NDArray[np.float32]]] = field(default_factory=dict)


class MemoryStore:
    def __init__(self) -> None:
        self.kept: dict[tuple[str, str], _Kept] = {}
        self.serials = count(1)

    def conversation(self, namespace: str, conversation: str) -> MemoryConversation:
        return MemoryConversation(self, (namespace, conversation))

    def conversations(self, namespace: str | None = None) -> list[Listing]:
        with process_lock:
            found = [
                Listing(*name, count_messages(kept.records), kept.created, kept.updated)
                for name, kept in reversed(self.kept.items())
                if namespace in (None, name[0])
            ]
        return sorted(found, key=lambda listing: listing.updated, reverse=True)

    def prune(self, before: datetime) -> int:
        before = before.astimezone(UTC)
        with process_lock:
            old = [name for name, kept in self.kept.items() if kept.updated < before]
            for name in old:
                del self.kept[name]
        return len(old)

    def ping(self) -> None:
        """Memory always answers."""

    def close(self) -> None:
        """There is nothing to release."""


class MemoryConversation:
    def __init__(self, store: MemoryStore, name: tuple[str, str]) -> None:
        self._store = store
        self._name = name
        self._seen: int | None = None

    def read(self, after: int) -> list[Record]:
        with process_lock:
            kept = self._find()
            return kept.records[after:] if kept else []

    def append(self, after: int, records: Sequence[Record]) -> bool:
        with process_lock:
            kept = self._find()
            if after != (len(kept.records) if kept else 0):
                return False
            if records:
                now = datetime.now(UTC)
                if kept is None:
                    kept = self._store.kept[self._name] = _Kept(next(self._store.serials), now, now)
                    self._seen = kept.serial
                kept.records += records
                kept.updated = now
            return True

    def passages(self, after: int) -> list[Passage]:
        with process_lock:
            kept = self._find()
            return kept.passages[after:] if kept else []

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        with process_lock:
            kept = self._find()
            if kept is None or after != len(kept.passages):
                return False
            for position, (passage, counts) in enumerate(passages, after):
                kept.passages.append(passage)
                for term, times in counts.items():
                    if (lists := kept.postings.get(term)) is None:
                        lists = kept.postings[term] = (array("i"), array("i"))
                    lists[0].append(position)
                    lists[1].append(times)
            return True

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        import numpy as np

        found = {}
        with process_lock:
            kept = self._find()
            for term in sorted(terms):
                if kept and (lists := kept.postings.get(term)) and lists[0][-1] >= after:
                    start = bisect_left(lists[0], after)
                    found[term] = Postings(*(np.frombuffer(numbers[start:], np.int32) for numbers in lists))
        return found

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        import numpy as np

        with process_lock:
            kept = self._find()
            rows = kept.vectors.get(model, []) if kept else []
            width = len(rows[0]) if rows else 0
            wanted = rows[after:]
        return np.array(wanted, np.float32).reshape(len(wanted), width)

    def add_vectors(self, model: str, after: int, vectors: NDArray[np.float32]) -> bool:
        with process_lock:
            kept = self._find()
            if kept is None or after != len(rows := kept.vectors.setdefault(model, [])):
                return False
            check_vectors(model, vectors, len(rows[0]) if rows else 0)
            rows.extend(vectors.astype("float32"))
            return True

    def delete(self) -> bool:
        with process_lock:
            self._seen = None
            return self._store.kept.pop(self._name, None) is not None

    def _find(self) -> _Kept | None:
        kept = self._store.kept.get(self._name)
        seen, self._seen = self._seen, kept.serial if kept else None
        if seen not in (None, self._seen):
            raise DeletedError(f"The conversation {self._name[1]!r} was deleted.")
        return kept
