"""What one open conversation has of its user's other chats, and what it gives to them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from ctxfold.core.journal import Journal, read_log
from ctxfold.core.memory.sharing import ABOUT_USER, CHANGE, Sharing
from ctxfold.errors import RefError, StoreError
from ctxfold.folding import refs
from ctxfold.folding.about_user import quotations, room_for_quotations
from ctxfold.folding.plan import PlanInput
from ctxfold.history import Entry, in_order_of_time
from ctxfold.history.records import Remembered
from ctxfold.settings import Settings
from ctxfold.stores.base import DeletedError, Store
from ctxfold.text.secrets import mask_secrets

if TYPE_CHECKING:
    from ctxfold.core.memory.other_chats import OtherChats

# The messages that are read to choose the opening quotations. More finds more, and slows a new chat.
BEST_CANDIDATES, LATEST_CANDIDATES, LATEST_CHANGES = 40, 20, 30

_OF_A_CHAT = re.compile(r"[\s\[(\"'`]*c(\d{1,9})\.(m[\d.]{1,20})[\s\])\"'`]*", re.IGNORECASE)


class UserMemory:
    """It lasts as long as the log that it was made for. Without a user, it does nothing."""

    def __init__(self, store: Store, id: str, settings: Settings, journal: Journal, *, writes: bool) -> None:
        self._store, self.id, self._settings, self._writes = store, id, settings, writes
        self._journal, self._log = journal, journal.log
        self._sharing: Sharing | None = None
        self._number = 0

    @cached_property
    def others(self) -> OtherChats | None:
        namespace, name = self._settings.namespace, self._settings.user
        if not (user := self._store.user(namespace, name) if name else None):
            return None
        from ctxfold.core.memory.other_chats import OtherChats  # needs numpy

        return OtherChats(self._store, namespace, user, self._log.reader, writes=self._writes)

    @property
    def number(self) -> int:
        """This chat's among its user's; 0 while it is not stored."""
        if not self._number and self._log.user:
            listing = self._store.listing(self._settings.namespace, self.id)
            self._number = listing.number if listing else 0
        return self._number

    def ids(self, entries: Sequence[Entry]) -> list[str]:
        """Of the conversation that each entry is from."""
        numbers = sorted({entry.chat for entry in entries} - {0})
        ids = self.others.user.ids(numbers) if numbers and self.others else {}
        return [ids[entry.chat] if entry.chat else self.id for entry in entries]

    def share(self) -> None:
        """Lets the other chats find what was written. If that fails, the next of them to search does it."""
        log = self._log
        if not (log.user and self._writes and log is self._journal.log):
            return
        try:
            if self._sharing is None and (user := self._store.user(self._settings.namespace, log.user)):
                self._sharing = Sharing(user, self._journal.stored, log)
            if self._sharing:
                self._sharing.update()
        except DeletedError:
            self._journal.forget()
        except StoreError:
            pass

    def renew(self, inputs: PlanInput, *, folds: bool) -> bool:
        """Chooses the opening quotations, if the chat is new or folds now. True if they changed, and were stored."""
        log, old = self._log, self._log.remembered
        is_due = folds or (old.is_due if old else log.sent is None)
        if not (self._settings.user and is_due):
            return False
        room = room_for_quotations(inputs)
        text = quotations(self._about_user(), room, inputs.tokenizer) if room > 0 else ""
        if Remembered(text=text, last=old.last if old else 0) == (old or Remembered()):
            return False
        self._journal.write([Remembered(text=text, last=log.last)])
        return True

    def give_up(self) -> bool:
        """Drops the opening quotations until the next fold, for a request that has no room. False if it has none."""
        if not (self._settings.user and self._log.remembered and self._log.remembered.text):
            return False
        self._journal.write([Remembered(last=self._log.last)])
        return True

    def locate(self, ref: str) -> tuple[str, str]:
        """The id of the conversation that a ref points into, and the ref that it has there."""
        if not (match := _OF_A_CHAT.fullmatch(ref) if isinstance(ref, str) else None):
            return self.id, ref
        if self.others is None:
            raise RefError(f"{ref.strip()} names another chat, which only a conversation with a user can reach")
        if (id := self.others.user.ids([int(match[1])]).get(int(match[1]))) is None:
            raise RefError(f"{ref.strip()} names nothing in this user's chats")
        return id, match[2]

    def expand(self, ref: str) -> str:
        id, local = self.locate(ref)
        log = self._log if id == self.id else read_log(self._store.conversation(self._settings.namespace, id))
        if log is self._log:
            return refs.expand(local, log, log.line)
        if log.user == self._settings.user:  # or it was deleted just now, and someone else has taken its id
            with suppress(RefError):
                return mask_secrets(refs.expand(local, log, log.line))
        raise RefError(f"{ref.strip()} names nothing in this user's chats")

    def _about_user(self) -> list[Entry]:
        """The messages that most likely say something lasting of the user, the latest such, and the latest changes."""
        if self.others is None:
            return []
        passages = self.others.passages(self.number)
        if ABOUT_USER not in (found := self.others.postings(passages, [ABOUT_USER, CHANGE])):
            return []
        places, scores = found[ABOUT_USER]
        best = places[scores.argsort(kind="stable")[-BEST_CANDIDATES:]]
        changes = found[CHANGE][0][-LATEST_CHANGES:].tolist() if CHANGE in found else []
        wanted = sorted({*best.tolist(), *places[-LATEST_CANDIDATES:].tolist(), *changes})
        return in_order_of_time(excerpt.entry for excerpt in self.others.excerpts(passages, wanted))
