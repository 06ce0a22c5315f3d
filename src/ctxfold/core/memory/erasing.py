"""Forgetting messages and deleting conversations, each in one transaction, with all that drew on them.

Whatever ctxfold writes names its sources, and goes when one of them goes. What is forgotten also takes its twins in the
user's chats and the replies that repeat it, and leaves hashes by which `forgotten` keeps it out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from ctxfold.core.memory.echoes import Said
from ctxfold.core.memory.forgotten import SHARED, hashed
from ctxfold.core.memory.links import Link, cited_by, is_erased
from ctxfold.core.memory.rewriting import ErasedText, Rewriting
from ctxfold.errors import RefError
from ctxfold.folding import refs
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.stores.base import OWN_NAMESPACE, Editor, Listing, Store
from ctxfold.stores.deadline import shared_deadline

ENTRIES_PREFIX = "ctxfold-memory:"  # of the conversation that holds a user's entries

_FORKS = f"{OWN_NAMESPACE}/forks/"  # before a namespace. Under each id stand the forks of that conversation.
_DAY = timedelta(days=1)  # no reply is under way for longer
_SOUGHT_WORD = re.compile(r"\w{1,24}")


def forget(
    store: Store, namespace: str, id: str, named: Sequence[str], user: str | None, *, dry_run: bool = False
) -> list[ErasedText]:
    """Erases what the refs name in the conversation `id`, or like c3.m12 in another chat of `user`."""
    with shared_deadline():
        with store.editing() as editor:
            erasure, texts, due = Erasure(editor), [], list(named)
            for ref in due:
                listing, local = _locate(editor, namespace, id, user, ref)
                texts.append((chat := erasure.open(listing)).erase(local))
                due += cited_by(chat.log, local) if texts[-1] else ()
            said = [Said(text) for text in texts if text not in ("", FORGOTTEN)]
            erasure.spread(said, with_twins=True)
            erasures = [erasure, *_in_forks(editor, erasure, said)]
            for each in () if dry_run else erasures:
                each.store(keeps_out=True)
        if not dry_run:
            store.scrub()
    return [text for each in erasures for text in each.erased(id)]


def note_fork(store: Store, namespace: str, id: str, others: Iterable[str]) -> None:
    """Notes, for both sides, that a conversation began with a part of the history of these others."""
    now = datetime.now(UTC)
    with store.editing() as editor:
        for other in sorted({*others} - _forks(editor, namespace, id)):
            for one, fork in sorted([(id, other), (other, id)]):
                notes = Listing(_FORKS + namespace, one, 0, now, now)
                editor.restore(notes, [{"kind": "fork", "conversation": fork}])


def delete_conversation(store: Store, namespace: str, id: str) -> bool:
    """False if there was none."""
    with shared_deadline():
        existed = _delete(store, namespace, id, None)
        store.scrub()  # even if nothing was there: an earlier deletion may have been cut short
    return existed


def delete_user(store: Store, namespace: str, user: str) -> list[Listing]:
    now = datetime.now(UTC)
    with shared_deadline():
        with store.editing() as editor:
            chats = editor.delete_user(namespace, user)
            in_use = [_closed(user, chat.id, now) for chat in chats if chat.updated > now - _DAY]
            editor.keep_out(namespace, None, in_use)
        store.scrub()
    return chats


def was_just_deleted(store: Store, namespace: str, user: str, id: str) -> bool:
    """Whether the conversation went with its user so recently that a reply to it may still come."""
    now = datetime.now(UTC)
    return not store.forgotten(namespace, None).isdisjoint(_closed(user, id, day) for day in (now, now - _DAY))


def prune(store: Store, before: datetime) -> int:
    """Deletes the conversations last written to before this time, and counts them."""
    deleted = 0
    old = store.conversations(before=before)
    for chat in sorted(old, key=lambda chat: chat.id.startswith(ENTRIES_PREFIX) or chat.namespace.startswith(_FORKS)):
        if not _serves_another(store, chat):
            deleted += _delete(store, chat.namespace, chat.id, before)  # one at a time, so that other writers get turns
    if deleted:
        store.scrub()
    return deleted


class Erasure:
    """Follows what is erased through the chats of one user, or through one conversation that has none."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.chats: dict[str, Rewriting] = {}
        self._sought: set[str] = set()

    def open(self, listing: Listing) -> Rewriting:
        if listing.id not in self.chats:
            self.chats[listing.id] = Rewriting(self._editor, listing)
        return self.chats[listing.id]

    def erase_quotations(self, listing: Listing, is_gone: Callable[[Link], bool]) -> None:
        chat = self.open(listing)
        chat.erase_quotations([link for link in chat.links if is_gone(link)])

    def follow_erased(self, listing: Listing) -> None:
        """Erases what the user's other chats quote of what is erased in this one already."""
        log = self.open(listing).log
        for other in self._editor.holding(listing, f"c{listing.number}.m"):
            self.erase_quotations(other, lambda link: link.chat == listing.number and is_erased(log, link))

    def spread(self, texts: Sequence[Said] = (), *, with_twins: bool = False) -> None:
        """An erased answer or reply may have been quoted in turn, so this goes on until nothing more is found."""
        links: list[Link] = []
        hashes: set[str] = set()
        while any(chat.gone or chat.pieces for chat in self.chats.values()):
            known = len(self.chats)
            new_links, new_hashes = self._take_news(with_twins)
            links, hashes = links + new_links, hashes | new_hashes
            for place, chat in enumerate(self.chats.values()):
                chat.erase_quotations(new_links if place < known else links)
                chat.erase_twins(new_hashes if place < known else hashes)
            if not any(chat.gone for chat in self.chats.values()):
                for chat in self.chats.values():
                    chat.erase_echoes(texts)
        for chat in self.chats.values():
            chat.drop_what_came_after()
        blocks = {found for chat in self.chats.values() for found in chat.hashes if found.startswith(SHARED)}
        for chat in self.chats.values() if with_twins else ():  # copies of a request that held what has now gone
            chat.erase_twins(blocks)
        if any(chat.gone for chat in self.chats.values()):
            self.spread()

    def store(self, *, keeps_out: bool = False) -> None:
        for chat in self.chats.values():
            chat.store()
        for chat in self.chats.values() if keeps_out else ():
            keep_out(self._editor, chat.listing.namespace, chat.listing.user, chat.hashes - chat.log.forgotten)

    def erased(self, id: str) -> list[ErasedText]:
        """With refs as the conversation `id` names them, or for one with no user, as that does."""
        return [
            ErasedText(ref if other == id or not chat.listing.user else f"c{chat.listing.number}.{ref}", text, other)
            for other, chat in self.chats.items()
            for ref, text in chat.erased.items()
        ]

    def _take_news(self, with_twins: bool) -> tuple[list[Link], set[str]]:
        """What has gone since the last call. Opens the other chats that may hold it."""
        links, hashes = [], set[str]()
        for chat in list(self.chats.values()):
            pieces = [piece for piece in chat.pieces if with_twins and not piece.tag and piece.is_telling]
            sought = {max(_SOUGHT_WORD.findall(piece.words), key=len) for piece in pieces}
            sought |= {f"c{link.chat}.m" for link in chat.gone}
            for text in sought - self._sought:
                for listing in self._editor.holding(chat.listing, text):
                    self.open(listing)
            self._sought |= sought
            links += chat.gone
            hashes.update(piece.exactly for piece in pieces)
            chat.gone, chat.pieces = [], []
        return links, hashes


def keep_out(editor: Editor, namespace: str, user: str | None, hashes: Iterable[str]) -> None:
    """Keeps what was forgotten in one conversation out of others, also after that one is deleted."""
    editor.keep_out(namespace, user, [found for found in hashes if user or found.startswith(SHARED)])


def _in_forks(editor: Editor, first: Erasure, texts: Sequence[Said]) -> Iterator[Erasure]:
    """Erases the same messages from conversations with no user that forked earlier. A user's chats need no note."""
    due = [chat for chat in first.chats.values() if not chat.listing.user]
    seen = {chat.listing.id for chat in due}
    for chat in due:
        namespace = chat.listing.namespace
        for id in sorted(_forks(editor, namespace, chat.listing.id) - seen) if chat.erased else ():
            seen.add(id)
            if (listing := editor.lock(namespace, id)) and not listing.user:
                due.append(fork := (erasure := Erasure(editor)).open(listing))
                fork.erase_copies(chat.hashes)
                erasure.spread(texts, with_twins=True)
                yield erasure


def _forks(editor: Editor, namespace: str, id: str) -> set[str]:
    notes = editor.lock(_FORKS + namespace, id)
    return {note["conversation"] for note in editor.read(notes)} if notes else set()


def _serves_another(store: Store, chat: Listing) -> bool:
    """A user's entries last as long as any of their chats, and the note of its forks as long as a conversation."""
    if chat.namespace.startswith(_FORKS):
        return store.listing(chat.namespace.removeprefix(_FORKS), chat.id) is not None
    holds_entries = chat.user is not None and chat.id.startswith(ENTRIES_PREFIX)
    return holds_entries and len(store.conversations(chat.namespace, chat.user)) > 1


def _locate(editor: Editor, namespace: str, id: str, user: str | None, ref: str) -> tuple[Listing, str]:
    """The locked conversation that a ref points into, and the ref that it has there."""
    number, local = refs.located(ref)
    if number is not None:
        if not user:
            raise RefError(f"{ref.strip()} names another chat, which only a conversation with a user can reach")
        if (chat := editor.chat(namespace, user, number)) is None:
            raise RefError(f"{ref.strip()} names nothing in this user's chats")
        id = chat.id
    if (listing := editor.lock(namespace, id)) is None or (user and listing.user not in (None, user)):
        raise RefError(f"{ref.strip()} names nothing in this conversation")
    return listing, local


def _delete(store: Store, namespace: str, id: str, before: datetime | None) -> bool:
    with store.editing() as editor:
        if (listing := editor.lock(namespace, id)) is None or (before and listing.updated >= before):
            return False
        erasure = Erasure(editor)
        for other in editor.holding(listing, f"c{listing.number}.m"):
            if other.id != id:
                erasure.erase_quotations(other, lambda link: link.chat == listing.number)
        erasure.spread()
        erasure.store()
        editor.delete(listing)
    return True


def _closed(user: str, id: str, day: datetime) -> str:
    return hashed(user, id, f"{day:%Y-%m-%d}")
