"""What an application can see and change of a user's memory."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from ctxfold.conversation import Config, awaitable, checked_time
from ctxfold.core import ErasedText, MemoryControl, MemoryEntry
from ctxfold.errors import ConfigError, InputError
from ctxfold.settings.loading import load_settings
from ctxfold.stores import open_store
from ctxfold.stores.base import DeletedError
from ctxfold.stores.namespaces import require_the_users_namespace

T = TypeVar("T")


class Memory:
    """What is remembered of `user` in `store`. It holds nothing open, and is safe to share between threads."""

    def __init__(self, *, config: Config | None = None, **settings: Any) -> None:
        self._settings, self._keywords = load_settings(config, **settings), settings
        if not self._settings.user:
            raise ConfigError("a memory is one user's; name them with user= or --user")

    def list(self, *, withheld: bool = False) -> builtins.list[MemoryEntry]:
        """All that may open a chat, and the entries that were replaced, oldest first. Or else what was `withheld`."""
        return self._run(MemoryControl.withheld if withheld else MemoryControl.entries)

    def add(self, text: str, *, at: datetime | str | None = None) -> MemoryEntry:
        """Add an entry, which gets room before all else. If it is there already, that one is returned."""
        return self._run(lambda memory: memory.add(text, checked_time(at) or datetime.now(UTC)))

    def forget(
        self, ref: str | None = None, *, about: str | None = None, dry_run: bool = False
    ) -> builtins.list[ErasedText]:
        """Erase for good one entry, or every entry and message that has all the words of `about`. Returns what went.

        A model's entry takes the messages that it cites with it, or they would bring the fact back.
        """
        if (ref is None) == (about is None):
            raise InputError("give either the ref of an entry, or the words that it is about")
        named = [] if ref is None else [ref]
        return self._run(lambda memory: memory.forget(named if about is None else memory.about(about), dry_run=dry_run))

    def restore(self, ref: str) -> None:
        """Undo the memory tool's withholding of an entry."""
        self._run(lambda memory: memory.flag("restored", [it.ref for it in memory.forget([ref], dry_run=True)]))

    def update(self) -> int:
        """Have the summarizer read all the messages that it has not, now, and count them. Chats do so in time."""
        return self._run(MemoryControl.study)

    alist, aadd, aforget = awaitable(list), awaitable(add), awaitable(forget)
    arestore, aupdate = awaitable(restore), awaitable(update)

    def _run(self, operation: Callable[[MemoryControl], T]) -> T:
        with closing(open_store(self._settings.store)) as store:
            require_the_users_namespace(store, self._settings, self._keywords)
            with suppress(DeletedError):  # something was erased meanwhile
                return operation(MemoryControl(store, self._settings))
            return operation(MemoryControl(store, self._settings))
