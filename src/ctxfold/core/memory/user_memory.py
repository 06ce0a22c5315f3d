"""What one open conversation has of its user's other chats, and what it gives to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import structs

from ctxfold.core.journal import Journal, read_log
from ctxfold.core.memory.entries import Key, entries_id, key_of
from ctxfold.core.memory.sharing import Sharing, is_withheld
from ctxfold.errors import ConfigError, RefError, StoreError
from ctxfold.folding import refs
from ctxfold.folding.about_user import NOTHING, SIGNAL, chosen, room_for, scores_of, written
from ctxfold.folding.plan import PlanInput
from ctxfold.history import Entry
from ctxfold.history.records import Recalled, Remembered
from ctxfold.settings import SAME_MODEL, Settings
from ctxfold.stores.base import DeletedError, Store
from ctxfold.text.secrets import mask_secrets

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ctxfold.core.memory.other_chats import OtherChats

OPENING_MESSAGES = 2  # after so many, "where were we?" means this chat
STUDY_EVERY = 10  # of the user's messages


class UserMemory:
    """It lasts as long as the log that it was made for. Without a user, it does nothing."""

    def __init__(self, store: Store, id: str, settings: Settings, journal: Journal, *, writes: bool) -> None:
        if id.startswith(entries_id("")):
            raise ConfigError(f"ids that start with {entries_id('')!r} are kept for the entries of ctxfold.Memory")
        self._store, self.id, self._settings, self._writes = store, id, settings, writes
        self._journal, self._log = journal, journal.log
        self._sharing: Sharing | None = None
        self._number = self._studied_at = 0

    @cached_property
    def others(self) -> OtherChats | None:
        namespace, name = self._settings.namespace, self._settings.user
        if not (name and self._store.user(namespace, name)):
            return None
        from ctxfold.core.memory.other_chats import OtherChats  # needs numpy

        return OtherChats(self._store, namespace, name, self._log.reader, writes=self._writes)

    @property
    def number(self) -> int:
        """This chat's among its user's; 0 while it is not stored."""
        if not self._number and self._log.user:
            listing = self._store.listing(self._settings.namespace, self.id)
            self._number = listing.number if listing else 0
        return self._number

    @property
    def passages_held(self) -> int:
        return self.others.passages_held if "others" in vars(self) and self.others else 0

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
        """Stores what the chat is to be told of its user. True if the opening changed.

        That is chosen for a new chat, at a fold, and when something in it is taken back. In between, what has changed
        is added before the user's next message, which leaves the prefix as it is.
        """
        log, old, request = self._log, self._log.remembered, inputs.request
        if self.others is None:
            return False
        added = [it for it in log.reminders.values() if log.on_line(it.entry) and log.depth(it.entry) >= log.dropped]
        told = [old or Remembered(), *added]
        stamp = sum(chat.shared for chat in self.others.chats(self.number))
        is_due = folds or (old.is_due if old else log.sent is None)
        is_new = request and request.number not in log.reminders and not (log.sent and log.sent.last >= request.number)
        asks = scores_of(request) if request and stamp and (is_new or is_due) else NOTHING
        is_asked = max(asks.asks_all, asks.resumes) > SIGNAL and not (old and not is_due and old.last == log.last)
        if not (is_due or is_asked or stamp != told[-1].stamp) or not (stamp or old):
            return False
        from ctxfold.core.memory.remarks import Remarks  # needs numpy

        remarks = Remarks(self.others, self.number)
        is_due = is_due or any(map(remarks.was_taken_back, told))
        if not (is_due or is_new):
            return False
        offered = remarks.ranked(wants_all=asks.asks_all > SIGNAL)
        if asks.resumes > SIGNAL and len(log.requests(len(log.line))) <= OPENING_MESSAGES:
            offered = [*remarks.of_latest_chat(), *offered]
        picked = chosen(offered, room_for(inputs, is_asked=is_asked), inputs.tokenizer)
        if not is_due:
            seen = {ref for it in told for ref in it.sources}
            picked = [it for it in picked if it.entry.ref not in seen and not remarks.restates(it, seen)]
        new = Remembered(text=written(picked), sources=tuple(it.entry.ref for it in picked), stamp=stamp)
        if is_due and (new.text != told[0].text or told[0].is_due or any(it.text for it in added)):
            dropped = [Recalled(entry=it.entry) for it in log.recalled.values() if remarks.lacks_any(it.refs)]
            self._journal.write([structs.replace(new, last=log.last), *dropped])
            return True
        if request and is_new and not is_due:
            self._journal.write([structs.replace(new, entry=request.number)])
        return False

    def told(self) -> list[Key]:
        """What the chat opens with."""
        return [key_of(ref) for ref in self._log.remembered.sources] if self._log.remembered else []

    def study_soon(self, warn: Callable[[str], None], loop: AbstractEventLoop | None) -> None:
        """Lets the summarizer write entries, as a chat begins and now and then in a long one."""
        log, settings = self._log, self._settings
        if not (settings.user and settings.summarizer not in (None, SAME_MODEL) and settings.enabled and self._writes):
            return
        requests = log.requests(len(log.line))
        if len(requests) % STUDY_EVERY == 1 and requests[-1] != self._studied_at and not log.private_from:
            from ctxfold.core.memory.studying import study_soon  # needs numpy and asyncio

            self._studied_at = requests[-1]
            study_soon(settings, warn, loop)

    def give_up(self) -> bool:
        """Drops the opening quotations until the next fold, for a request that has no room. False if it has none."""
        told = [it for it in (self._log.remembered, *self._log.reminders.values()) if it and it.text]
        if not (self._settings.user and told):
            return False
        self._journal.write([Remembered(last=self._log.last, stamp=told[-1].stamp)])
        return True

    def expand(self, ref: str) -> str:
        number, local = refs.located(ref)
        if number is not None and self.others is None:
            raise RefError(f"{ref.strip()} names another chat, which only a conversation with a user can reach")
        id = self.others.user.ids([number]).get(number) if self.others and number is not None else self.id
        if id == self.id:
            return refs.expand(local, self._log, self._log.line)
        log = read_log(self._store.conversation(self._settings.namespace, id)) if id else None
        # It may have been deleted just now, and someone else have taken its id.
        if log and log.user == self._settings.user and not is_withheld(log, key_of(f"c0.{local}")[1]):
            with suppress(RefError):
                return mask_secrets(refs.expand(local, log, log.line))
        raise RefError(f"{ref.strip()} names nothing in this user's chats")
