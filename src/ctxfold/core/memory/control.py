"""Listing, adding to, withholding from and erasing a user's memory, for the application and for the memory tool."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Literal

from ctxfold.core.journal import read_log
from ctxfold.core.memory import erasing
from ctxfold.core.memory.entries import Entries, Key, entries_id, key_of, new_entry, write_to
from ctxfold.core.memory.links import links_of
from ctxfold.core.memory.redaction import Redaction
from ctxfold.core.memory.rewriting import ErasedText
from ctxfold.core.memory.sharing import crossing
from ctxfold.errors import ConfigError, InputError
from ctxfold.folding.refs import readable
from ctxfold.formats.reader import reader_for
from ctxfold.history import Entry, Voice, in_order_of_time
from ctxfold.history.log import Log
from ctxfold.history.records import Flagged, Noted, Record
from ctxfold.selection.quotations import quoted
from ctxfold.settings import SAME_MODEL, Settings
from ctxfold.stores.base import Store
from ctxfold.text.secrets import MASK
from ctxfold.text.words import character_terms, is_chinese, search_terms, simplified

if TYPE_CHECKING:
    from ctxfold.core.memory.other_chats import OtherChats

LONGEST_ENTRY = 1000  # characters. A longer one would crowd the others out of every chat.

State = Literal["current", "replaced", "withheld"]


@dataclass(frozen=True, slots=True)
class MemoryEntry:
    ref: str
    text: str  # with secrets masked, as a chat gets it
    at: datetime | None
    source: str  # "user", "application" or "model"
    state: State = "current"
    sources: tuple[str, ...] = ()  # the refs of the messages that a model's entry cites


class MemoryControl:
    """For one operation on the memory of `settings.user`. After an erasure elsewhere it raises DeletedError."""

    def __init__(self, store: Store, settings: Settings) -> None:
        from ctxfold.core.memory.other_chats import OtherChats  # needs numpy

        self._store, self._settings, self._user = store, settings, settings.user or ""
        self._chats: OtherChats = OtherChats(store, settings.namespace, self._user, reader_for(None), writes=True)

    def entries(self) -> list[MemoryEntry]:
        """All that a chat with room enough would open with, and the entries that were replaced."""
        from ctxfold.core.memory.remarks import Remarks  # needs numpy

        remarks, listed = Remarks(self._chats, 0), dict[Entry, MemoryEntry]()
        for remark in (*remarks.all_that_may_cross(), *remarks.entries(replaced=True)):
            if note := remarks.note_of(entry := remark.entry):
                state: State = "replaced" if note.number in remarks.noted.replaced else "current"
                cited = note.sources[: note.cites]
                listed[entry] = MemoryEntry(entry.ref, entry.message.text, entry.at, note.source, state, cited)
            elif entry.voice is Voice.USER:
                question = [it for it in remark.needs if it.entry.voice is Voice.ASSISTANT]
                text = "\n".join(quoted(it.entry.message.text, it.spans) for it in (*question, remark))
                listed[entry] = MemoryEntry(entry.ref, text, entry.at, "user")
        return [listed[entry] for entry in in_order_of_time(listed)]

    def withheld(self) -> list[MemoryEntry]:
        """The user's messages and the entries that were withheld. The replies that went with them are left out."""
        everything = self._chats.everything()
        entries = self._chats.entries_at(everything, self._chats.passages(0).withheld)
        return [
            MemoryEntry(it.ref, it.message.text, it.at, it.message.speaker if it.depth < 0 else "user", "withheld")
            for it in in_order_of_time(entries)
            if it.voice is Voice.USER or it.chat == everything.noted.chat
        ]

    def add(self, text: str, at: datetime) -> MemoryEntry:
        if not isinstance(text, str) or not search_terms(text) or len(text) > LONGEST_ENTRY:
            raise InputError(f"an entry must be text with a word in it, of at most {LONGEST_ENTRY:,} characters")
        text, id = Redaction(self._settings).text(text.strip()), entries_id(self._user)

        def given(log: Log) -> list[Noted]:
            notes = (note for note in Entries(0, log).all.values() if note.number not in log.withheld)
            return [note for note in notes if (note.source, note.text) == ("application", text)]

        def unless_given(log: Log) -> list[Record]:
            return [] if given(log) else [new_entry(log.count + 1, text, at)]

        [note, *_] = given(write_to(self._store, self._settings, id, unless_given))
        chat, _ = self._chats.user.place_of(self._store.conversation(self._settings.namespace, id))
        entry = crossing(note, chat, note.number, reader_for(None))
        return MemoryEntry(entry.ref, entry.message.text, entry.at, note.source)

    def about(self, subject: str) -> list[str]:
        """The refs of all that has each of these words: also what is withheld, private or edited away.

        The index only says where to look, since it has no secret, and may have a Chinese word as a part of another.
        """
        if not isinstance(subject, str) or not (terms := set(search_terms(subject))):
            raise InputError(f"{str(subject)[:40]!r} has no word to look for; give a word that was used")
        passages, wanted = self._chats.everything(), set[int]()
        for sought in ({it for term in terms for it in character_terms([term]) or [term]}, search_terms(MASK)):
            places = [found.tolist() for found, _ in self._chats.postings(passages, sought).values()]
            counts = Counter(key for found in places for key in set(map(passages.key, found)))
            wanted |= {at for found in places for at in found if counts[passages.key(at)] == len(sought)}
        refs = dict.fromkeys(excerpt.ref for excerpt in self._chats.excerpts(passages, sorted(wanted)))
        return [ref for ref, text in self._as_stored(refs) if _has_all(text, terms)]

    def _as_stored(self, refs: Iterable[str]) -> Iterator[tuple[str, str]]:
        for chat, of_chat in groupby(refs, lambda ref: key_of(ref)[0]):
            log = read_log(self._store.conversation(self._settings.namespace, self._chats.user.ids([chat])[chat]))
            for ref in of_chat:
                [link] = links_of([ref])
                message = log.entry(link.number).message
                yield ref, message.results[link.part - 1].text if link.part else readable(message)

    def latest_chat(self) -> str:
        """The id of the one that was last added to."""
        if not (latest := self._chats.passages(0, latest_only=True)):
            raise InputError("this user has no stored chat, so what they asked for cannot be checked")
        [id] = self._chats.user.ids([latest.key(0)[0]]).values()
        return id

    def forget(self, refs: Sequence[str], *, dry_run: bool) -> list[ErasedText]:
        if not dry_run:
            self._flag("withheld", self._framed_by(refs))
        namespace = self._settings.namespace
        return erasing.forget(self._store, namespace, "", refs, self._user, dry_run=dry_run) if refs else []

    def flag(self, state: Literal["withheld", "restored"], refs: Sequence[str]) -> None:
        self._flag(state, [*map(key_of, refs), *(self._framed_by(refs) if state == "withheld" else ())])

    def _framed_by(self, refs: Sequence[str]) -> list[Key]:
        """What follows "Let's play a game" is withheld when that goes, or it would cross as the user's own words."""
        from ctxfold.core.memory.remarks import Remarks  # needs numpy

        return Remarks(self._chats, 0).framed_by((link.chat, link.number) for link in links_of(map(str, refs)))

    def _flag(self, state: Literal["withheld", "restored"], keys: Iterable[Key]) -> None:
        numbers = defaultdict(set)
        for chat, number in keys:
            numbers[chat].add(number)
        for chat, id in self._chats.user.ids(sorted(numbers)).items():
            write_to(self._store, self._settings, id, partial(_flags, state, numbers[chat]))

    def study(self) -> int:
        from ctxfold.core.memory.studying import study_now  # needs numpy and asyncio

        if self._settings.summarizer in (None, SAME_MODEL):
            raise ConfigError("entries are written by a summarizer: 'openai:MODEL', 'anthropic:MODEL' or a function")
        return study_now(self._settings)


def _has_all(text: str, terms: set[str]) -> bool:
    return all(is_chinese(term) and term in simplified(text) for term in terms.difference(search_terms(text)))


def _flags(state: Literal["withheld", "restored"], numbers: set[int], log: Log) -> list[Record]:
    """None for a chat that was deleted meanwhile."""
    named = {log.originals.get(number, number) for number in numbers if number <= log.count}
    changed = named - log.withheld if state == "withheld" else named & log.withheld
    return [Flagged(state=state, entries=tuple(sorted(changed)))] if changed else []
