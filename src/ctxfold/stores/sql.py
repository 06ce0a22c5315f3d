"""The store over a SQL database. SQLite and PostgreSQL share all of this, and fill in the abstract methods.

A conversation's row says how many records and passages it has. Every write locks that row and compares.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from ctxfold.errors import StoreError
from ctxfold.stores import blocks, deadline
from ctxfold.stores.base import DeletedError, Listing, Passage, Postings, Record, check_vectors, count_messages
from ctxfold.stores.encoding import digest, dump_record, escape, index_key, load_records, unescape

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_TERMS_A_QUERY = 400  # databases limit the parameters of a statement

load_counts = msgspec.json.Decoder(dict[str, int]).decode


class DamageError(Exception):
    """The database answers, but not with what was stored."""


class Transaction(ABC):
    row_lock: str  # what a SELECT needs in order to keep other writers from the row
    block_sizes: tuple[int, ...]  # part of the format: see blocks.py

    @abstractmethod
    def run(self, statement: str, *parameters: object) -> list[Any]:
        """The rows that a statement gives. Its parameters are written as `?`."""

    @abstractmethod
    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None: ...

    @abstractmethod
    def insert_passages(self, serial: int, first: int, passages: Iterable[tuple[Passage, dict[str, int]]]) -> None: ...

    @abstractmethod
    def loose_postings(self, serial: int, first: int, terms: Sequence[str]) -> dict[str, bytes]:
        """Packed postings, from the counts of the passages from `first` on."""

    @abstractmethod
    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        """The vectors from `first` on, of which there is at least one."""

    @abstractmethod
    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None: ...

    @abstractmethod
    def require_vectors(self) -> None:
        """Raise if this database cannot keep vectors."""


class SqlStore(ABC):
    name: str  # for messages

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Transaction]:
        """Commits at the end, and turns every failure into a StoreError. A reader sees one snapshot."""

    @abstractmethod
    def scrub(self, *, routine: bool) -> None:
        """Clear away what deleted rows have left on the disk, as far as the database lets us."""

    @abstractmethod
    def close(self) -> None: ...

    def conversation(self, namespace: str, conversation: str) -> SqlConversation:
        return SqlConversation(self, namespace, conversation)

    def conversations(self, namespace: str | None = None) -> list[Listing]:
        select = "SELECT namespace, id, messages, created, updated FROM conversations"
        order = "ORDER BY updated DESC, serial DESC"
        with self.transaction(write=False) as db:
            if namespace is None:
                rows = db.run(f"{select} {order}")
            else:
                rows = db.run(f"{select} WHERE namespace = ? {order}", escape(namespace))
            return [
                Listing(unescape(space), unescape(name), messages, _load_time(created), _load_time(updated))
                for space, name, messages, created, updated in rows
            ]

    def prune(self, before: datetime) -> int:
        limit = _dump_time(before)
        with self.transaction(write=False) as db:
            old = db.run("SELECT key FROM conversations WHERE updated < ?", limit)
        # One transaction each, so that other writers get their turns.
        deleted = sum(self.remove("key = ? AND updated < ?", key, limit) for (key,) in old)
        if deleted:
            self.scrub(routine=True)
        return deleted

    def ping(self) -> None:
        with deadline.shared_deadline(deadline.PING_SECONDS), self.transaction(write=True) as db:
            db.run("SELECT 1 FROM conversations LIMIT 1")

    def remove(self, condition: str, *parameters: object) -> bool:
        with self.transaction(write=True) as db:
            found = db.run(f"SELECT serial FROM conversations WHERE {condition} {db.row_lock}", *parameters)
            for (serial,) in found:
                db.run("DELETE FROM conversations WHERE serial = ?", serial)  # its other rows go by cascade
        return bool(found)

    def check_version(self, version: int, known: int) -> None:
        if version > known:
            raise StoreError(
                f"{self.name} was written by a newer ctxfold: its format is {version}, "
                f"and this version reads up to {known}. Upgrade ctxfold to open it."
            )

    def damaged(self, cause: object) -> StoreError:
        return StoreError(f"{self.name} is damaged ({cause}). Restore it from a backup, or start a new store.")


class _Head(NamedTuple):
    serial: int = 0  # never used twice, so it tells a conversation from a deleted one of its name; 0 if there is none
    records: int = 0
    passages: int = 0


class SqlConversation:
    def __init__(self, store: SqlStore, namespace: str, conversation: str) -> None:
        self._store = store
        self._namespace = namespace
        self._id = conversation
        self._key = digest(namespace, conversation)
        self._seen = 0  # the serial that this object last saw

    def read(self, after: int) -> list[Record]:
        with self._open(write=False) as (db, head):
            rows = _rows(db, "body", "records", head.serial, range(after, head.records))
            try:
                return load_records(body for (body,) in rows)
            except (TypeError, ValueError) as error:
                raise DamageError("a record is not JSON") from error

    def append(self, after: int, records: Sequence[Record]) -> bool:
        bodies = [(record["kind"], dump_record(record)) for record in records]
        with self._open(write=True) as (db, head):
            if after != head.records or not records:
                return after == head.records
            now = _dump_time(datetime.now(UTC))
            if not head.serial and (head := self._create(db, now)).records:
                return False
            db.insert("records", [(head.serial, position, *body) for position, body in enumerate(bodies, after)])
            db.run(
                "UPDATE conversations SET records = ?, messages = messages + ?, updated = ? WHERE serial = ?",
                *(after + len(records), count_messages(records), now, head.serial),
            )
        self._seen = head.serial  # only now is it committed
        return True

    def passages(self, after: int) -> list[Passage]:
        with self._open(write=False) as (db, head):
            rows = _rows(db, "entry, part, start, stop, length", "passages", head.serial, range(after, head.passages))
        return list(map(Passage._make, rows))

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        keyed = [(passage, {index_key(term): n for term, n in counts.items()}) for passage, counts in passages]
        total = after + len(passages)
        with self._open(write=True) as (db, head):
            if not head.serial or after != head.passages:
                return False
            db.insert_passages(head.serial, after, keyed)
            db.run("UPDATE conversations SET passages = ? WHERE serial = ?", total, head.serial)
            for block in blocks.layout(total, db.block_sizes):
                if block.stop > after:
                    _write_block(db, head.serial, block)
        return True

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        by_key = {index_key(term): term for term in sorted(terms)}
        keys = list(by_key)
        pieces: dict[str, list[bytes]] = {key: [] for key in keys}
        with self._open(write=False) as (db, head):
            for start in range(0, len(keys), _TERMS_A_QUERY):
                for key, piece in _pieces(db, head, keys[start : start + _TERMS_A_QUERY], after):
                    pieces[key].append(piece)
            try:
                found = {term: blocks.unpack(pieces[key], after) for key, term in by_key.items() if pieces[key]}
            except (TypeError, ValueError) as error:
                raise DamageError("its word index cannot be read") from error
        return {term: postings for term, postings in found.items() if len(postings.passages)}

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        import numpy as np

        with self._open(write=False) as (db, head):
            count, width = _vector_shape(db, head.serial, index_key(model))
            if after >= count:
                return np.empty((0, width), np.float32)
            try:
                return db.select_vectors(head.serial, index_key(model), after).reshape(count - after, width)
            except (TypeError, ValueError) as error:
                raise DamageError("its vectors cannot be read") from error

    def add_vectors(self, model: str, after: int, vectors: NDArray[np.float32]) -> bool:
        key = index_key(model)
        with self._open(write=True) as (db, head):
            count, width = _vector_shape(db, head.serial, key)
            if not head.serial or after != count:
                return False
            check_vectors(model, vectors, width)
            if len(vectors):
                db.insert_vectors(head.serial, key, after, vectors)
                db.run(
                    "INSERT INTO embedders VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (conversation, model) DO UPDATE SET vectors = excluded.vectors",
                    *(head.serial, key, after + len(vectors), vectors.shape[1]),
                )
        return True

    def delete(self) -> bool:
        with deadline.shared_deadline():
            deleted = self._store.remove("key = ?", self._key)
            self._seen = 0
            if deleted:
                self._store.scrub(routine=False)
        return deleted

    @contextmanager
    def _open(self, *, write: bool) -> Iterator[tuple[Transaction, _Head]]:
        seen = self._seen  # read first, or another thread might see a conversation that is newer than our snapshot
        with self._store.transaction(write=write) as db:
            head = self._head(db, write=write)
            if head.serial != seen:
                self._seen = head.serial
                if seen:
                    raise DeletedError(f"The conversation {self._id!r} was deleted.")
            try:
                yield db, head
            except (DamageError, msgspec.DecodeError) as error:
                raise self._store.damaged(error) from error

    def _head(self, db: Transaction, *, write: bool) -> _Head:
        lock = db.row_lock if write else ""
        rows = db.run(f"SELECT serial, records, passages FROM conversations WHERE key = ? {lock}", self._key)
        return _Head(*rows[0]) if rows else _Head()

    def _create(self, db: Transaction, now: str) -> _Head:
        """The new conversation, or the one that another writer has just made."""
        db.run(
            "INSERT INTO conversations (key, namespace, id, created, updated) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (key) DO UPDATE SET key = excluded.key",  # unlike DO NOTHING, this locks the other's row
            *(self._key, escape(self._namespace), escape(self._id), now, now),
        )
        return self._head(db, write=True)


def _rows(db: Transaction, columns: str, table: str, serial: int, positions: range) -> list[Any]:
    if not positions:
        return []
    rows = db.run(
        f"SELECT {columns} FROM {table} WHERE conversation = ? AND position >= ? AND position < ? ORDER BY position",
        *(serial, positions.start, positions.stop),
    )
    if len(rows) != len(positions):
        raise DamageError(f"some of a conversation's {table} are missing")
    return rows


def _write_block(db: Transaction, serial: int, block: range) -> None:
    """Pack a run of passages, in place of the smaller blocks within it."""
    rows = _rows(db, "position, CAST(counts AS text)", "passages", serial, block)
    packed = blocks.pack((position, load_counts(counts)) for position, counts in rows)
    db.run("DELETE FROM postings WHERE conversation = ? AND block >= ?", serial, block.start)
    db.insert("postings", [(serial, block.start, term, pairs) for term, pairs in packed.items()])


def _pieces(db: Transaction, head: _Head, terms: Sequence[str], after: int) -> Iterator[tuple[str, bytes]]:
    """The terms' packed postings, oldest first."""
    layout = blocks.layout(head.passages, db.block_sizes)
    if starts := [str(block.start) for block in layout if block.stop > after]:
        yield from db.run(
            f"SELECT term, pairs FROM postings WHERE conversation = ? AND block IN ({','.join(starts)}) "
            f"AND term IN ({','.join('?' * len(terms))}) ORDER BY block",
            *(head.serial, *terms),
        )
    first_loose = max(after, layout[-1].stop if layout else 0)
    if first_loose < head.passages:
        yield from db.loose_postings(head.serial, first_loose, terms).items()


def _vector_shape(db: Transaction, serial: int, model: str) -> tuple[int, int]:
    db.require_vectors()
    rows = db.run("SELECT vectors, width FROM embedders WHERE conversation = ? AND model = ?", serial, model)
    return rows[0] if rows else (0, 0)


def _dump_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _load_time(stored: str | datetime) -> datetime:
    return (datetime.fromisoformat(stored) if isinstance(stored, str) else stored).astimezone(UTC)
