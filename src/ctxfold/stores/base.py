"""What a store must be able to do.

A conversation is a journal of records that only grows, but for what is erased, and an index that is derived from it.
The store does not read either: ranking and planning are the same over every back end.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ctxfold.errors import StoreError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Record = dict[str, Any]  # JSON, with its kind under "kind"

FORMAT = 3  # of the records and tables. A change needs a step in each `migrate`, and tests/stores/make_fixture.
OWN_NAMESPACE = "ctxfold-proxy"  # this and those under it hold the proxy's own records, and no conversations

# In a user's index, every passage has these terms. Their counts are the numbers of its chat and of its message.
CHAT, ENTRY = "#chat", "#entry"


class DeletedError(StoreError):
    """The conversation was deleted or rewritten after this object saw it. From here on it shows what is there now."""


class Passage(NamedTuple):
    """A slice of one message. Its id is its position among the conversation's passages, from 0."""

    entry: int  # the message's number; in a user's index, the position of its record
    part: int  # which of the message's texts
    start: int
    end: int  # 0 once it has been erased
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
    user: str | None = None
    number: int = 0  # among the user's chats: 3 for the ref c3.m12


class Chat(NamedTuple):
    """One of a user's conversations."""

    number: int
    records: int
    shared: int  # the user's index is up to date with so many of them
    branch: str  # as it was given to `share`


class StoredConversation(Protocol):
    """One conversation. It comes to exist with its first record.

    Each write says how much its writer has seen, and is all or nothing. If someone else has written since, it returns
    False and stores nothing: the first to store a decision wins, and the other reads it.
    """

    def read(self, after: int) -> list[Record]:
        """The records that follow the first `after`."""

    def read_kinds(self, kinds: Sequence[str]) -> list[Record]:
        """All the records of these kinds, in order, without the cost of reading the others."""

    def append(self, after: int, records: Sequence[Record]) -> bool:
        """A record of the kind "user" makes the conversation one of that user's chats."""

    def passages(self, after: int) -> list[Passage]: ...

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        """Index passages, each with the counts of its terms."""

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        """Where each term occurs, among the passages that follow the first `after`. Absent terms are left out."""

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        """One row for each passage that follows the first `after`, as far as this model has embedded them."""

    def add_vectors(self, model: str, after: int, vectors: NDArray[np.float32]) -> bool: ...


class StoredUser(Protocol):
    """The chats of one user in one namespace. They share an index, so that a search need not visit each of them."""

    @property
    def index(self) -> StoredConversation:
        """It has passages and vectors, and no records."""

    def chats(self) -> list[Chat]:
        """By number."""

    def ids(self, numbers: Sequence[int]) -> dict[int, str]:
        """Those of the chats with these numbers."""

    def place_of(self, chat: StoredConversation) -> tuple[int, int]:
        """A chat's number, and with how many of its records the index is up to date."""

    def share(
        self,
        chat: StoredConversation,
        records: range,
        branch: str,
        passages: Sequence[tuple[Passage, Mapping[str, int]]],
    ) -> bool:
        """Index the passages of these records of a chat. False if the index does not stand at the first of them."""

    def sources(self, passages: Mapping[int, int]) -> dict[int, tuple[Passage, Record]]:
        """Passages of the index, given by position with the numbers of their chats, and the record behind each."""


class Editor(Protocol):
    """Changes to several conversations that are made together or not at all.

    Whoever holds a conversation that is rewritten or deleted, or another chat of its user, gets a DeletedError.
    """

    def lock(self, namespace: str, conversation: str) -> Listing | None:
        """Keep all other writers from a conversation and from its user's other chats. Do this first."""

    def read(self, chat: Listing) -> list[Record]: ...

    def holding(self, chat: Listing, text: str) -> list[Listing]:
        """The chats of this one's user whose records, as JSON, have the text, and perhaps a few more."""

    def chat(self, namespace: str, user: str, number: int) -> Listing | None: ...

    def rewrite(self, chat: Listing, replaced: Mapping[int, Record], added: Sequence[Record]) -> None:
        """Replace records by position, and append some."""

    def unindex(self, chat: Listing, entries: Collection[int], part: int | None) -> None:
        """Erase the passages and vectors of these entries, or of one part of each, also from the user's index."""

    def delete(self, chat: Listing) -> None: ...

    def delete_user(self, namespace: str, user: str) -> list[Listing]:
        """Delete a user with all of their chats, which are returned."""

    def keep_out(self, namespace: str, user: str | None, hashes: Collection[str]) -> None:
        """Add to `Store.forgotten`."""

    def forgotten(self, namespace: str, user: str | None) -> set[str]: ...

    def restore(self, chat: Listing, records: Sequence[Record]) -> None:
        """Append records under the listing's times. The chat gets the listing's number, unless that is taken."""


class Store(Protocol):
    """Safe to share between threads. Every failure is a StoreError, and so is a wait past the limit in deadline.py."""

    def conversation(self, namespace: str, conversation: str) -> StoredConversation: ...

    def user(self, namespace: str, user: str) -> StoredUser | None:
        """None from a store that keeps no users."""

    def conversations(
        self, namespace: str | None = None, user: str | None = None, before: datetime | None = None
    ) -> list[Listing]:
        """Those of a namespace, of a user, and last written to before a time; the latest updated first."""

    def listing(self, namespace: str, conversation: str) -> Listing | None:
        """That of one conversation, if it exists."""

    def forgotten(self, namespace: str, user: str | None) -> set[str]:
        """The hashes that are kept out of all of a user's chats, or with None, of the namespace's conversations."""

    def editing(self) -> AbstractContextManager[Editor]: ...

    def scrub(self) -> None:
        """Clear away what erased text has left on the disk, as far as the database lets us."""

    def ping(self) -> None:
        """Raise StoreError unless the store could take a write within PING_SECONDS. Nothing is written."""

    def close(self) -> None: ...

    def reopen(self) -> None:
        """Undo `close`. The location may hold another store by now."""


def count_messages(records: Sequence[Record]) -> int:
    return sum(record["count"] if record["kind"] == "copies" else record["kind"] == "message" for record in records)


def user_named_in(records: Sequence[Record]) -> str | None:
    return next((record["user"] for record in records if record["kind"] == "user"), None)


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
