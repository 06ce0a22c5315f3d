"""The passages of a user's other chats, each on its current branch, read from the index that the chats share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from ctxfold.core.journal import read_log
from ctxfold.core.memory.entries import Entries, Key, entries_id
from ctxfold.core.memory.sharing import LENGTH, Sharing, Shown, crossing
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
    shown: dict[int, Shown]  # by chat, where there is anything to say
    noted: Entries
    unpinned: Sequence[tuple[Key, str]] = ()  # sentences that were taken back, each with where

    def __len__(self) -> int:
        return len(self.ids)

    def key(self, place: int) -> Key:
        return int(self.chats[place]), int(self.entries[place])

    def place_of(self, key: Key) -> int | None:
        """That of a message's first passage, if it is here."""
        place = int(self._keys.searchsorted(key[0] << 32 | key[1]))
        return place if place < len(self) and self.key(place) == key else None

    def places_of(self, keys: Iterable[Key]) -> NDArray[np.intp]:
        return np.flatnonzero(np.isin(self._keys, wanted) if (wanted := [c << 32 | n for c, n in keys]) else [])

    @property
    def withheld(self) -> set[Key]:
        return {(chat, number) for chat, shown in self.shown.items() for number in shown.withheld}

    def unpinned_at(self, key: Key) -> list[str]:
        """A sentence is taken back where it was unpinned, and wherever it was said before."""
        return [text for where, text in self.unpinned if key <= where]

    @cached_property
    def _keys(self) -> NDArray[np.int64]:
        return self.chats.astype(np.int64) << 32 | self.entries


class OtherChats:
    """Not safe to share between threads. After an erasure in any of the chats, it raises DeletedError."""

    def __init__(self, store: Store, namespace: str, name: str, reader: MessageReader, *, writes: bool) -> None:
        user = store.user(namespace, name)
        assert user
        self._store, self._namespace, self._name, self._reader = store, namespace, name, reader
        self.user, self.writes = user, writes
        self._last: tuple[list[Chat], Passages] | None = None
        self._entries: dict[Key, Entry] = {}

    @property
    def passages_held(self) -> int:
        return len(self._last[1]) if self._last else 0

    def chats(self, but: int) -> list[Chat]:
        """All but the one with this number. One is behind only if its writer was stopped, or is about to share."""
        chats = self.user.chats()
        behind = [chat.number for chat in chats if chat.shared < chat.records and chat.number != but]
        if behind and self.writes:
            share_all(self._store, self._namespace, self.user, self.user.ids(behind).values())
            chats = self.user.chats()
        return [chat for chat in chats if chat.number != but]

    def passages(self, but: int, *, latest_only: bool = False) -> Passages:
        """Those that cross from all chats but the one with this number, or from the one that was last added to."""
        chats = self.chats(but)
        if self._last is None or self._last[0] != chats:
            self._last = chats, self._crossing(chats, but)
        passages = self._last[1]
        if not latest_only:
            return passages
        latest = passages.chats[np.argmax(passages.ids * (passages.chats != passages.noted.chat))] if passages else 0
        return _only(passages, passages.chats == latest)

    def everything(self) -> Passages:
        """Also what is withheld, replaced or edited away, each message under its first number."""
        return self._read([chat._replace(branch="") for chat in self.chats(0)])

    def entries(self, passages: Passages, places: Sequence[int]) -> list[Entry]:
        return [excerpt.entry for excerpt in self.excerpts(passages, places)]

    def entries_at(self, passages: Passages, keys: Iterable[Key]) -> list[Entry]:
        """Those of the messages that are among the passages."""
        return self.entries(passages, [place for key in keys if (place := passages.place_of(key)) is not None])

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

    def _crossing(self, chats: Sequence[Chat], but: int) -> Passages:
        """A model's entry holds while all that it cites does."""
        passages = self._read(chats)
        unpinned = [
            ((chat, number), entry.message.text[start:end])
            for chat, shown in passages.shown.items()
            for number, start, end in shown.unpinned
            for entry in self.entries_at(passages, [(chat, number)])
        ]
        passages, noted = replace(passages, unpinned=unpinned), passages.noted

        def is_gone(key: Key) -> bool:
            if texts := passages.unpinned_at(key):
                said = self.entries_at(passages, [key])
                if any(text in entry.message.text for entry in said for text in texts):
                    return True
            return key[0] != but and passages.place_of(key) is None

        noted.void(is_gone)
        if not (hidden := noted.voided | noted.replaced):
            return passages
        return _only(passages, (passages.chats != noted.chat) | ~np.isin(passages.entries, list(hidden)))

    def _read(self, chats: Sequence[Chat]) -> Passages:
        columns = self.user.index.postings({CHAT, ENTRY, LENGTH}, 0) if chats else {}
        nothing = Postings(np.empty(0, np.int32), np.empty(0, np.int32))
        (ids, numbers), (_, entries), (_, lengths) = (columns.get(term, nothing) for term in (CHAT, ENTRY, LENGTH))
        shown = {chat.number: msgspec.json.decode(chat.branch, type=Shown) for chat in chats if chat.branch}
        order, renumbered = _on_branches(shown, numbers, entries * np.isin(numbers, [chat.number for chat in chats]))
        places = np.full(ids[-1] + 1 if len(ids) else 0, -1, np.int32)
        all_chats = np.zeros_like(places)
        places[ids[order]], all_chats[ids] = np.arange(len(order)), numbers
        listing = self._store.listing(self._namespace, entries_id(self._name)) if chats else None
        noted = Entries()
        if listing and listing.user == self._name:
            noted = Entries(listing.number, read_log(self._store.conversation(self._namespace, listing.id)))
        return Passages(ids[order], numbers[order], renumbered, lengths[order] - 1, places, all_chats, shown, noted)


def share_all(store: Store, namespace: str, user: StoredUser, ids: Iterable[str]) -> None:
    """Brings the index up to date with these chats. One that cannot be read must not keep the others from recall."""
    for id in ids:
        with suppress(StoreError):
            stored = store.conversation(namespace, id)
            Sharing(user, stored, read_log(stored)).update()


def _only(passages: Passages, wanted: NDArray[np.bool_]) -> Passages:
    ids, chats, entries = passages.ids[wanted], passages.chats[wanted], passages.entries[wanted]
    places = np.full_like(passages.places, -1)
    places[ids] = np.arange(len(ids))
    return replace(passages, ids=ids, chats=chats, entries=entries, lengths=passages.lengths[wanted], places=places)


def _on_branches(chats: dict[int, Shown], numbers: Numbers, entries: Numbers) -> tuple[NDArray[np.intp], Numbers]:
    """The indexes of the passages that cross, in order, and the numbers of their messages."""
    shown = entries.copy()
    if branches := {number: chat.runs for number, chat in chats.items() if chat.runs is not None}:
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
