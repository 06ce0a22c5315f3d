"""What SQLite and PostgreSQL each do in their own way."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from ctxfold.errors import StoreError
from ctxfold.stores import blocks
from ctxfold.stores.base import Passage

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

UNREADABLE = (TypeError, ValueError, IndexError, struct.error, msgspec.DecodeError)  # what decoding damaged data raises


class Database(ABC):
    name: str  # for messages

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Transaction]:
        """Commits at the end, and turns every failure into a StoreError. A reader sees one snapshot."""

    @abstractmethod
    def scrub(self) -> None:
        """Clear away what deleted rows have left on the disk, as far as the database lets us."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def reopen(self) -> None: ...

    def check_version(self, version: int, known: int) -> None:
        if version > known:
            raise StoreError(
                f"{self.name} was written by a newer ctxfold: its format is {version}, "
                f"and this version reads up to {known}. Upgrade ctxfold to open it."
            )

    def damaged(self, cause: object) -> StoreError:
        return StoreError(f"{self.name} is damaged ({cause}). Restore it from a backup, or start a new store.")

    @contextmanager
    def decoding(self, cause: str = "its word index cannot be read") -> Iterator[None]:
        """Report a failure to decode stored data as damage."""
        try:
            yield
        except UNREADABLE as error:
            raise self.damaged(cause) from error


class Transaction(ABC):
    conversation_table: str  # has a conversation's row. Its namespace and id are read from `conversations`.
    body_bytes: str  # selects a record without decoding it
    row_lock: str  # what a SELECT needs in order to keep other writers from the row

    @abstractmethod
    def run(self, statement: str, *parameters: object) -> list[Any]:
        """The rows that a statement gives. Its parameters are written as `?`."""

    @abstractmethod
    def insert_conversation(self, key: str, namespace: str, id: str, now: str) -> None:
        """Add its row. If another writer has just done so, lock that row."""

    @abstractmethod
    def insert_records(self, serial: int, first: int, records: Iterable[tuple[str, str]]) -> None:
        """Add records, each given as its kind and its JSON."""

    @abstractmethod
    def insert_passages(self, serial: int, first: int, passages: Sequence[tuple[Passage, blocks.Counts]]) -> None:
        """Add passages, and pack those that are due."""

    @abstractmethod
    def select_postings(self, serial: int, terms: Sequence[str], wanted: range) -> Iterable[tuple[str, bytes]]:
        """The terms' packed postings, oldest first. They may start before `wanted`, which runs to the last passage."""

    @abstractmethod
    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        """The vectors from `first` on, of which there is at least one."""

    @abstractmethod
    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None: ...

    @abstractmethod
    def require_vectors(self) -> None:
        """Raise if this database cannot keep vectors."""

    @abstractmethod
    def replace_record(self, serial: int, position: int, kind: str, body: str) -> None:
        """Put a record in the place of another, and leave nothing of that one."""

    @abstractmethod
    def clear_passages(self, serial: int, positions: Sequence[int]) -> None:
        """Leave these passages, which ascend, in their places with no extent, no terms, and vectors of zeros."""

    @abstractmethod
    def chats_holding(self, owner: int, text: str) -> list[int]:
        """The serials of this user's chats whose records have the text, and perhaps of a few more."""
