"""What goes into a store and comes out of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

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


def user_named_in(records: Sequence[Record]) -> str | None:
    return next((record["user"] for record in records if record["kind"] == "user"), None)
