"""The passages of a user's other chats, each on its current branch, read from the index that the chats share."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctxfold.core.journal import read_log
from ctxfold.core.memory.sharing import LENGTH, Sharing, crossing
from ctxfold.errors import StoreError
from ctxfold.history import Entry
from ctxfold.history.log import MessageReader
from ctxfold.history.records import Attached, Logged, decode
from ctxfold.recall.excerpts import Excerpt
from ctxfold.stores.base import CHAT, ENTRY, Chat, Postings, Store, StoredUser

Numbers = NDArray[np.int32]

MOST_KEPT_ENTRIES = 2000  # more spares reading them again for the next question, and takes memory


@dataclass(frozen=True, eq=False)
class Passages:
    """Those of some chats at one moment, as columns: chat by chat, and within each in reading order."""

    ids: Numbers  # in the user's index
    chats: Numbers
    entries: Numbers  # the numbers that their messages go by
    lengths: Numbers
    places: Numbers  # by id: where a passage is in these columns, or -1
    all_chats: Numbers  # by id, also of those that are not here; 0 if it was erased

    def __len__(self) -> int:
        return len(self.ids)


class OtherChats:
    """Not safe to share between threads. After an erasure in any of the chats, it raises DeletedError."""

    def __init__(self, store: Store, namespace: str, user: StoredUser, reader: MessageReader, *, writes: bool) -> None:
        self._store, self._namespace, self._reader = store, namespace, reader
        self.user, self.writes = user, writes
        self._last: tuple[list[Chat], Passages] | None = None
        self._entries: dict[tuple[int, int], Entry] = {}  # by chat and number

    def passages(self, but: int, *, latest_only: bool = False) -> Passages:
        """Those of all chats but the one with this number, or of the latest of them."""
        chats = [chat for chat in self._up_to_date(but) if chat.number != but][-1 if latest_only else 0 :]
        if self._last is None or self._last[0] != chats:
            self._last = chats, _passages(chats, self.user.index.postings({CHAT, ENTRY, LENGTH}, 0) if chats else {})
        return self._last[1]

    def postings(self, passages: Passages, terms: Collection[str]) -> dict[str, tuple[Numbers, Numbers]]:
        """For each term that these passages have: where, ascending, and how often."""
        found = {}
        for term, (ids, counts) in self.user.index.postings(terms, 0).items() if len(passages) else ():
            places = passages.places[ids[: np.searchsorted(ids, len(passages.places))]]
            if len(inside := _in_order(places, places >= 0)):
                found[term] = places[inside], counts[inside]
        return found

    def excerpts(self, passages: Passages, places: Sequence[int]) -> list[Excerpt]:
        columns = (column[list(places)].tolist() for column in (passages.ids, passages.chats, passages.entries))
        return self._excerpts(list(zip(*columns, strict=True)))

    def texts(self, passages: Passages, ids: range) -> list[str]:
        """Of any passages in the index, on a branch or not. That of an erased one is empty."""
        wanted = [(id, chat, 0) for id in ids if (chat := int(passages.all_chats[id]))]
        texts = {id: excerpt.text for (id, _, _), excerpt in zip(wanted, self._excerpts(wanted), strict=True)}
        return [texts.get(id, "") for id in ids]

    def _excerpts(self, wanted: Sequence[tuple[int, int, int]]) -> list[Excerpt]:
        """Each is given by its id in the index, its chat, and the number that its message goes by, or 0 for its own."""
        if len(self._entries) > MOST_KEPT_ENTRIES:
            self._entries.clear()
        sources = self.user.sources({id: chat for id, chat, _ in wanted}) if wanted else {}
        excerpts = []
        for (id, chat, shown), record in zip(wanted, decode([sources[id][1] for id, _, _ in wanted]), strict=True):
            assert isinstance(record, Logged | Attached)
            if (key := (chat, shown or record.number)) not in self._entries:
                self._entries[key] = crossing(record, *key, self._reader)
            excerpts.append(Excerpt(self._entries[key], *sources[id][0][1:4]))
        return excerpts

    def _up_to_date(self, but: int) -> list[Chat]:
        """A chat is behind only if its writer was stopped, or is just about to share what it wrote."""
        chats = self.user.chats()
        behind = [chat.number for chat in chats if chat.shared < chat.records and chat.number != but]
        if not (behind and self.writes):
            return chats
        share_all(self._store, self._namespace, self.user, self.user.ids(behind).values())
        return self.user.chats()


def share_all(store: Store, namespace: str, user: StoredUser, ids: Iterable[str]) -> None:
    """Brings the index up to date with these chats. One that cannot be read must not keep the others from recall."""
    for id in ids:
        with suppress(StoreError):
            stored = store.conversation(namespace, id)
            Sharing(user, stored, read_log(stored)).update()


def _passages(chats: Sequence[Chat], columns: dict[str, Postings]) -> Passages:
    nothing = Postings(np.empty(0, np.int32), np.empty(0, np.int32))
    (ids, numbers), (_, entries), (_, lengths) = (columns.get(term, nothing) for term in (CHAT, ENTRY, LENGTH))
    order, shown = _on_branches(chats, numbers, entries)
    places = np.full(ids[-1] + 1 if len(ids) else 0, -1, np.int32)
    all_chats = np.zeros_like(places)
    places[ids[order]], all_chats[ids] = np.arange(len(order)), numbers
    return Passages(ids[order], numbers[order], shown, lengths[order] - 1, places, all_chats)


def _on_branches(chats: Sequence[Chat], numbers: Numbers, entries: Numbers) -> tuple[NDArray[np.intp], Numbers]:
    """The indexes of the passages that are on these chats' branches, in order, and the numbers of their messages."""
    shown = entries * np.isin(numbers, [chat.number for chat in chats])
    if branches := {chat.number: json.loads(chat.branch) for chat in chats if chat.branch}:
        runs = [(number << 32 | first, *rest) for number, branch in branches.items() for first, *rest in branch]
        branched = np.flatnonzero(np.isin(numbers, list(branches)))
        firsts, renumbered, lengths = np.array([(0, 0, 0), *runs], np.int64).T
        keys = numbers[branched].astype(np.int64) << 32 | entries[branched]
        run = np.searchsorted(firsts, keys, side="right") - 1
        offsets = keys - firsts[run]
        shown[branched] = np.where(offsets < lengths[run], renumbered[run] + offsets, 0)
    order = _in_order(numbers.astype(np.int64) << 32 | shown, shown > 0)
    return order, shown[order]


def _in_order(keys: NDArray[np.integer], among: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The indexes of the keys `among`, sorted by key."""
    indexes = np.flatnonzero(among)
    return indexes[np.argsort(keys[indexes], kind="stable")]
