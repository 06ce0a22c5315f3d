"""One stored conversation, and one user: their chats, and the index that those share."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ctxfold.errors import StoreError
from ctxfold.stores.base import index, rows
from ctxfold.stores.base.database import Database, Transaction
from ctxfold.stores.base.rows import Head
from ctxfold.stores.base.values import Chat, DeletedError, Passage, Postings, Record
from ctxfold.stores.encoding import digest, index_key, load_records, unescape

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_UNSEEN = (0, 0)


class _OvertakenError(Exception):
    """Rolls back a write that another came before."""


class StoredConversation:
    """It comes to exist with its first record.

    Each write says how much its writer has seen, and is all or nothing. If someone else has written since, it returns
    False and stores nothing: the first to store a decision wins, and the other reads it.
    """

    def __init__(self, store: Database, namespace: str, conversation: str, key: str | None = None) -> None:
        self._store, self._namespace, self._id = store, namespace, conversation
        self.key = key or digest(namespace, conversation)
        self._seen = _UNSEEN  # the serial and the revision that this object last saw

    def read(self, after: int) -> list[Record]:
        """The records that follow the first `after`."""
        with self.opened(write=False) as (db, head):
            return rows.records(db, head, after)

    def read_kinds(self, kinds: Sequence[str]) -> list[Record]:
        """All the records of these kinds, in order, without the cost of reading the others."""
        among = f"conversation = ? AND kind IN ({', '.join('?' * len(kinds))})"
        with self.opened(write=False) as (db, head):
            found = db.run(f"SELECT body FROM records WHERE {among} ORDER BY position", head.serial, *kinds)
            return load_records(body for (body,) in found)

    def append(self, after: int, records: Sequence[Record]) -> bool:
        """A record of the kind "user" makes the conversation one of that user's chats."""
        seen = self._seen
        try:
            with self._store.transaction(write=True) as db:
                user = rows.joined_user(db, self._namespace, records)
                head = self._checked(rows.head_of(db, self.key, lock=True), seen)
                if records and not (head.serial or after):
                    head = rows.made_head(db, self.key, self._namespace, self._id)
                if after != head.records:
                    raise _OvertakenError
                if records:
                    rows.add_records(db, head, records)
                if user:
                    rows.enrol(db, head.serial, user)
        except _OvertakenError:
            return False
        self._seen = head.serial, head.revision  # only now is it committed
        return True

    def passages(self, after: int) -> list[Passage]:
        with self.opened(write=False) as (db, head):
            found = rows.select(db, "entry, part, start, stop, length", "passages", head, range(after, head.passages))
        return list(map(Passage._make, found))

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        """Index passages, each with the counts of its terms."""
        with self.opened(write=True) as (db, head):
            if not head.serial or after != head.passages:
                return False
            index.add_passages(db, head, passages)
        return True

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        """Where each term occurs, among the passages that follow the first `after`. Absent terms are left out."""
        with self.opened(write=False) as (db, head):
            return index.postings(db, head, terms, after) if terms else {}

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        """One row for each passage that follows the first `after`, as far as this model has embedded them."""
        import numpy as np

        with self.opened(write=False) as (db, head):
            count, width = _vector_shape(db, head.serial, index_key(model))
            if after >= count:
                return np.empty((0, width), np.float32)
            return db.select_vectors(head.serial, index_key(model), after).reshape(count - after, width)

    def add_vectors(self, model: str, after: int, vectors: NDArray[np.float32]) -> bool:
        key = index_key(model)
        with self.opened(write=True) as (db, head):
            count, width = _vector_shape(db, head.serial, key)
            if not head.serial or after != count:
                return False
            if len(vectors):
                _check_vectors(model, vectors, width)
                db.insert_vectors(head.serial, key, after, vectors)
                db.run(
                    "INSERT INTO embedders VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (conversation, model) DO UPDATE SET vectors = excluded.vectors",
                    *(head.serial, key, after + len(vectors), vectors.shape[1]),
                )
        return True

    @contextmanager
    def opened(self, *, write: bool, with_owner: bool = False) -> Iterator[tuple[Transaction, Head]]:
        """A transaction, and the conversation's row in it. A writer has that locked, and on request its user's."""
        seen = self._seen  # read first, or another thread might see a conversation that is newer than our snapshot
        with self._store.transaction(write=write) as db, self._store.decoding():
            head = rows.head_with_owner_locked(db, self.key) if with_owner else rows.head_of(db, self.key, lock=write)
            yield db, self._checked(head, seen)

    def _checked(self, head: Head, seen: tuple[int, int]) -> Head:
        if (head.serial, head.revision) != seen:
            self._seen = head.serial, head.revision
            if seen != _UNSEEN:
                raise DeletedError(f"The conversation {self._id!r} was deleted, in whole or in part.")
        return head


class StoredUser:
    """The chats of one user in one namespace. They share an index, so that a search need not visit each of them."""

    def __init__(self, store: Database, namespace: str, user: str) -> None:
        self.index = StoredConversation(store, namespace, user, rows.user_key(namespace, user))  # it has no messages

    def chats(self) -> list[Chat]:
        """By number."""
        with self.index.opened(write=False) as (db, user):
            select = f"SELECT number, records, shared, branch FROM {db.conversation_table}"
            return list(map(Chat._make, db.run(f"{select} WHERE owner = ? ORDER BY number", user.serial)))

    def ids(self, numbers: Sequence[int]) -> dict[int, str]:
        """Those of the chats with these numbers."""
        with self.index.opened(write=False) as (db, user):
            select = f"SELECT number, id FROM conversations WHERE owner = ? AND number IN ({_listed(numbers)})"
            return {number: unescape(id) for number, id in db.run(select, user.serial)}

    def place_of(self, chat: StoredConversation) -> tuple[int, int]:
        """A chat's number, and with how many of its records the index is up to date."""
        with chat.opened(write=False) as (_, head):
            return head.number, head.shared

    def share(
        self,
        chat: StoredConversation,
        records: range,
        branch: str,
        passages: Sequence[tuple[Passage, Mapping[str, int]]],
    ) -> bool:
        """Index the passages of these records of a chat. False if the index does not stand at the first of them."""
        with chat.opened(write=True, with_owner=True) as (db, head):
            user = rows.head_of(db, self.index.key)
            if (head.owner, head.shared) != (user.serial, records.start):
                return False
            if passages:
                index.add_passages(db, user, passages)
            update = f"UPDATE {db.conversation_table} SET shared = ?, branch = ? WHERE serial = ?"
            db.run(update, records.stop, branch, head.serial)
        return True

    def sources(self, passages: Mapping[int, int]) -> dict[int, tuple[Passage, Record]]:
        """Passages of the index, given by position with the numbers of their chats, and the record behind each."""
        with self.index.opened(write=False) as (db, user):
            select = "SELECT position, entry, part, start, stop, length FROM passages WHERE conversation = ?"
            found = db.run(f"{select} AND position IN ({_listed(list(passages))})", user.serial)
            wanted = {(passages[position], entry) for position, entry, *_ in found}
            bodies = db.run(
                f"WITH wanted (number, position) AS (VALUES {', '.join(map(str, wanted or [(0, 0)]))}) "
                f"SELECT wanted.number, wanted.position, (SELECT body FROM records WHERE position = wanted.position "
                f"AND conversation = (SELECT serial FROM {db.conversation_table} WHERE owner = ? "
                "AND number = wanted.number)) FROM wanted",
                user.serial,
            )
            records = {(number, at): load_records([body])[0] for number, at, body in bodies}
        return {at: (Passage(entry, *rest), records[passages[at], entry]) for at, entry, *rest in found}


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(f"{number:d}" for number in numbers) or "NULL"


def _check_vectors(model: str, vectors: NDArray[np.float32], width: int) -> None:
    """Refuse vectors that cannot stand beside the stored ones, whose `width` is 0 if there are none yet."""
    import numpy as np

    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise StoreError(f"The embedder {model!r} gave vectors that are not rows of finite numbers.")
    if width not in (0, vectors.shape[1]):
        raise StoreError(
            f"The embedder {model!r} now gives vectors of {vectors.shape[1]} numbers, "
            f"but those stored under its name have {width}."
        )


def _vector_shape(db: Transaction, serial: int, model: str) -> tuple[int, int]:
    db.require_vectors()
    found = db.run("SELECT vectors, width FROM embedders WHERE conversation = ? AND model = ?", serial, model)
    return found[0] if found else (0, 0)
