"""A store that lasts as long as the process. It keeps the objects that it is given, so it costs next to nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING

from ctxfold.stores import blocks
from ctxfold.stores.base import DeletedError, Listing, Passage, Postings, Record, check_vectors, count_messages
from ctxfold.stores.pool import process_lock

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# New passages stay loose until they are this many, or have been scanned this often. Higher values spare a first fit the
# packing, but loose passages take ten times the memory, and each query scans them.
_MOST_LOOSE = 2048
_MOST_SCANS = 3


@dataclass(slots=True)
class _Kept:
    serial: int  # tells a conversation from a deleted one of the same name, and from itself before an erasure
    created: datetime
    updated: datetime
    records: list[Record] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    loose: list[blocks.Counts] = field(default_factory=list)  # of the last passages
    scans: int = 0  # since the last packing
    packed: defaultdict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    erased: list[int] = field(default_factory=list)  # passages
    vectors: dict[str, list[NDArray[np.float32]]] = field(default_factory=dict)

    @property
    def first_loose(self) -> int:
        return len(self.passages) - len(self.loose)

    def pack_if_due(self) -> None:
        with process_lock:
            if len(self.loose) <= _MOST_LOOSE and self.scans < _MOST_SCANS:
                return
            first, loose = self.first_loose, self.loose[:]
        packed = blocks.pack(first, loose) if loose else {}  # outside the lock, which all stores share
        with process_lock:
            if first == self.first_loose:  # or another thread has done it
                for term, pairs in packed.items():
                    self.packed[term] += pairs
                del self.loose[: len(loose)]
                self.scans = 0

    def listing(self, name: tuple[str, str]) -> Listing:
        return Listing(*name, count_messages(self.records), self.created, self.updated)


class MemoryStore:
    """It is its own editor. It keeps no users: each conversation of the library has such a store to itself."""

    def __init__(self) -> None:
        self.kept: dict[tuple[str, str], _Kept] = {}
        self.serials = count(1)
        self._forgotten: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)

    def conversation(self, namespace: str, conversation: str) -> MemoryConversation:
        return MemoryConversation(self, (namespace, conversation))

    def conversations(
        self, namespace: str | None = None, user: str | None = None, before: datetime | None = None
    ) -> list[Listing]:
        with process_lock:
            found = [kept.listing(name) for name, kept in reversed(self.kept.items()) if namespace in (None, name[0])]
        found = [it for it in found if user is None and (before is None or it.updated < before.astimezone(UTC))]
        return sorted(found, key=lambda listing: listing.updated, reverse=True)

    def listing(self, namespace: str, conversation: str) -> Listing | None:
        kept = self.kept.get(name := (namespace, conversation))
        return kept.listing(name) if kept else None

    lock = listing

    @contextmanager
    def editing(self) -> Iterator[MemoryStore]:
        with process_lock:
            yield self

    def forgotten(self, namespace: str, user: str | None) -> set[str]:
        return set(self._forgotten.get((namespace, user), ()))

    def keep_out(self, namespace: str, user: str | None, hashes: Collection[str]) -> None:
        self._forgotten[namespace, user].update(hashes)

    def _nothing(self, *_: object) -> None:
        """There is no user, no disk and no connection."""

    def _no_chats(self, *_: object) -> list[Listing]:
        return []

    user = chat = scrub = ping = close = reopen = _nothing
    holding = delete_user = _no_chats

    def read(self, chat: Listing) -> list[Record]:
        return self._kept(chat).records[:]

    def rewrite(self, chat: Listing, replaced: Mapping[int, Record], added: Sequence[Record]) -> None:
        kept = self._kept(chat)
        kept.serial = next(self.serials)
        kept.records = [*(replaced.get(position, record) for position, record in enumerate(kept.records)), *added]

    def unindex(self, chat: Listing, entries: Collection[int], part: int | None) -> None:
        kept = self._kept(chat)
        erased = [at for at, it in enumerate(kept.passages) if it.entry in entries and part in (None, it.part)]
        for position in erased:
            kept.passages[position] = kept.passages[position]._replace(start=0, end=0, length=0)
            for rows in kept.vectors.values():
                rows[position : position + 1] = [row * 0 for row in rows[position : position + 1]]
        kept.erased += erased

    def delete(self, chat: Listing) -> None:
        del self.kept[chat.namespace, chat.id]

    def restore(self, chat: Listing, records: Sequence[Record]) -> None:
        new = _Kept(next(self.serials), chat.created, chat.updated)
        self.kept.setdefault((chat.namespace, chat.id), new).records += records

    def _kept(self, chat: Listing) -> _Kept:
        return self.kept[chat.namespace, chat.id]


class MemoryConversation:
    def __init__(self, store: MemoryStore, name: tuple[str, str]) -> None:
        self._store, self._name = store, name
        self._seen: int | None = None

    def read(self, after: int) -> list[Record]:
        with process_lock:
            kept = self._find()
            return kept.records[after:] if kept else []

    def read_kinds(self, kinds: Sequence[str]) -> list[Record]:
        return [record for record in self.read(0) if record["kind"] in kinds]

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
            kept.passages += (passage for passage, _ in passages)
            kept.loose += (counts for _, counts in passages)
        kept.pack_if_due()
        return True

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        with process_lock:
            if (kept := self._find()) is None:
                return {}
        kept.pack_if_due()
        with process_lock:
            kept.scans += bool(kept.loose)
            first = max(after, kept.first_loose)
            loose = kept.loose[first - kept.first_loose :]
            packed = [(term, bytes(kept.packed[term])) for term in set(terms) if term in kept.packed]
        return blocks.unpack([*packed, *blocks.scan(first, loose, terms).items()], after, kept.erased)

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

    def _find(self) -> _Kept | None:
        kept = self._store.kept.get(self._name)
        seen, self._seen = self._seen, kept.serial if kept else None
        if seen not in (None, self._seen):
            raise DeletedError(f"The conversation {self._name[1]!r} was deleted.")
        return kept
