"""What SQLite and PostgreSQL each do in their own way."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from ctxfold.errors import StoreError
from ctxfold.stores import blocks
from ctxfold.stores.base import FORMAT, Passage

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

UNREADABLE = (TypeError, ValueError, IndexError, struct.error, msgspec.DecodeError)  # what decoding damaged data raises


class Database(ABC):
    name: str  # for messages

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Transaction]:
        """Commits at the end, and turns every failure into a StoreError. A reader sees one snapshot."""

    def check_version(self, version: int) -> None:
        if version > FORMAT:
            raise StoreError(
                f"{self.name} was written by a newer ctxfold: its format is {version}, "
                f"and this version reads up to {FORMAT}. Upgrade ctxfold to open it."
            )

    def damaged(self, cause: object) -> StoreError:
        return StoreError(f"{self.name} is damaged ({cause}). Restore it from a backup, or start a new store.")

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Report a failure to decode stored data as damage."""
        try:
            yield
        except UNREADABLE as error:
            raise self.damaged("some of its rows are missing, or cannot be read") from error


class Transaction(ABC):
    conversation_table: str  # has a conversation's row. Its namespace and id are read from `conversations`.
    body_bytes: str  # selects a record without decoding it
    holds_text: str  # a condition on `chat`: its records have the parameter. It may hold of a few more.
    row_lock: str  # what a SELECT needs in order to keep other writers from the row

    @abstractmethod
    def run(self, statement: str, *parameters: object) -> list[Any]:
        """The rows that a statement gives. Its parameters are written as `?`."""

    @abstractmethod
    def insert_conversation(self, key: str, namespace: str, id: str, now: str, is_user: bool) -> None:
        """Add its row. If another writer has just done so, lock that row."""

    @abstractmethod
    def insert_records(self, serial: int, first: int, records: Iterable[tuple[str, bytes]]) -> None:
        """Add records, each given as its kind and its JSON."""

    @abstractmethod
    def insert_passages(self, serial: int, first: int, passages: Sequence[tuple[Passage, blocks.Counts]]) -> None: ...

    @abstractmethod
    def write_block(self, serial: int, block: range, postings: Mapping[str, bytes]) -> None:
        """Store the packed postings of a run of passages, in place of the blocks within it."""

    @abstractmethod
    def read_blocks(self, serial: int, starts: Sequence[int], terms: Sequence[str]) -> Iterable[tuple[str, bytes]]:
        """The terms' packed postings in the blocks that start at these passages, oldest first."""

    @abstractmethod
    def select_vectors(self, serial: int, model: str, first: int) -> NDArray[np.float32]:
        """The vectors from `first` on, of which there is at least one."""

    @abstractmethod
    def insert_vectors(self, serial: int, model: str, first: int, vectors: NDArray[np.float32]) -> None: ...

    @abstractmethod
    def require_vectors(self) -> None:
        """Raise if this database cannot keep vectors."""

    @abstractmethod
    def replace_record(self, serial: int, position: int, kind: str, body: bytes) -> None:
        """Put a record in the place of another, and leave nothing of that one."""

    @abstractmethod
    def clear_passages(self, serial: int, positions: Sequence[int]) -> None:
        """Empty their rows, and put zeros in place of their vectors."""
