"""What a store must be able to do.

A conversation is a journal of records that only grows, and an index that is derived from it. The store does not read
either: ranking and planning are the same over every back end.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ctxfold.errors import StoreError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Record = dict[str, Any]  # JSON, with its kind under "kind"


class DeletedError(StoreError):
    """The conversation was deleted after this object first saw it. From here on it shows the new one, if any."""


class Passage(NamedTuple):
    """A slice of one message. Its id is its position among the conversation's passages, from 0."""

    entry: int
    part: int  # which of the message's texts
    start: int
    end: int
    length: int  # in terms


class Postings(NamedTuple):
    passages: NDArray[np.int32]  # ascending
    counts: NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class Listing:
    namespace: str
    id: str
    messages: int
    created: datetime
    updated: datetime


class StoredConversation(Protocol):
    """One conversation. It comes to exist with its first record.

    Each write says how much its writer has seen, and is all or nothing. If someone else has written since, it returns
    False and stores nothing: the first to store a decision wins, and the other reads it.
    """

    def read(self, after: int) -> list[Record]:
        """The records that follow the first `after`."""

    def append(self, after: int, records: Sequence[Record]) -> bool: ...

    def passages(self, after: int) -> list[Passage]: ...

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        """Index passages, each with the counts of its terms."""

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        """Where each term occurs, among the passages that follow the first `after`. Absent terms are left out."""

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        """One row for each passage that follows the first `after`, as far as this model has embedded them."""

    def add_vectors(self, model: str, after: int, vectors: NDArray[np.float32]) -> bool: ...

    def delete(self) -> bool:
        """Remove all of it. False if there was nothing."""


class Store(Protocol):
    """Safe to share between threads. Every failure is a StoreError, and so is a wait past the limit in deadline.py."""

    def conversation(self, namespace: str, conversation: str) -> StoredConversation: ...

    def conversations(self, namespace: str | None = None) -> list[Listing]:
        """Those of one namespace, or of all; the latest updated first."""

    def listing(self, namespace: str, conversation: str) -> Listing | None:
        """That of one conversation, if it exists."""

    def prune(self, before: datetime) -> int:
        """Delete the conversations last written to before this time, and count them."""

    def ping(self) -> None:
        """Raise StoreError unless the store could take a write within PING_SECONDS. Nothing is written."""

    def close(self) -> None: ...


def count_messages(records: Sequence[Record]) -> int:
    return sum(record["count"] if record["kind"] == "copies" else record["kind"] == "message" for record in records)


def check_vectors(model: str, vectors: NDArray[np.float32], width: int) -> None:
    """Refuse vectors that cannot stand beside the stored ones, whose `width` is 0 if there are none yet."""
    import numpy as np

    if not len(vectors):
        return
    if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
        raise StoreError(f"The embedder {model!r} gave vectors that are not rows of finite numbers.")
    if width not in (0, vectors.shape[1]):
        raise StoreError(
            f"The embedder {model!r} now gives vectors of {vectors.shape[1]} numbers, "
            f"but those stored under its name have {width}."
        )
