"""The conversations of a framework's adapter, and how a request finds its own."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from ctxfold.conversation import BorrowedConversation, Conversation, checked_id
from ctxfold.core import ConversationCache, ConversationFinder, OpenConversation, RecallTool, log_once, prune
from ctxfold.errors import ConfigError
from ctxfold.formats import APIS, digest
from ctxfold.history.log import Log
from ctxfold.integrations._calls import Call, Request
from ctxfold.settings import Settings
from ctxfold.settings.loading import USER_NEEDS_A_STORE
from ctxfold.settings.schema import all_settings
from ctxfold.stores import open_store
from ctxfold.stores.base import Store, StoredConversation

MAX_OPEN = 256
# Of the closed conversations that are kept in memory. A token takes about 20 bytes, and an empty one as much as 1,000.
MOST_CLOSED_TOKENS, LEAST_TOKENS = 10_000_000, 1000


@dataclass
class _Open:
    chat: OpenConversation
    settings: Settings
    after_close: Callable[[_Open], object]
    stored: StoredConversation | None = None  # of a run with no id, from which another run may start
    counts: dict[str, int] = field(default_factory=dict)  # of those records after each request, by its hash
    last: Call | None = None
    used_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def fit(self, request: Request, finder: ConversationFinder | None) -> Call:
        before, self.last, self.used_at = self.last, None, datetime.now(UTC)
        if before:
            before.on_next(request)
        self.last = Call(self.chat, request, self.settings)
        if finder and self.stored:
            known = max(self.counts.values(), default=0)
            self.counts[finder.request] = known + len(self.stored.read(known))
        return self.last

    def close(self) -> None:
        if self.last:
            self.last.on_next(None)
        self.chat.close()
        self.after_close(self)


class _MemoryStores:
    """A store for each conversation, where the adapter has none. It outlasts closing, since histories get trimmed.

    Memory must not grow for ever, so past a bound the oldest go that hold nothing but their framework's history.
    """

    def __init__(self) -> None:
        self._stores: dict[str, Store] = {}
        self._closed: OrderedDict[str, int] = OrderedDict()  # those that may go, with their tokens
        self._tokens, self._lock = 0, threading.Lock()

    def open(self, id: str) -> Store:
        with self._lock:
            self._tokens -= self._closed.pop(id, 0)
            return self._stores.setdefault(id, open_store(None))

    def keep(self, id: str, store: Store, log: Log) -> None:
        with self._lock:
            self._stores[id] = store
            self._tokens -= self._closed.pop(id, 0)
            if not (log.given or log.unpinned or log.forgotten or log.dropped):
                self._closed[id] = LEAST_TOKENS + (log.sent.before if log.sent else 0)
                self._tokens += self._closed[id]
            while self._tokens > MOST_CLOSED_TOKENS:
                oldest, tokens = self._closed.popitem(last=False)
                self._tokens -= tokens
                del self._stores[oldest]


class Conversations:
    """Past `max_open`, the least recently used is closed. Its next request opens it again."""

    def __init__(
        self, settings: Settings, max_open: int = MAX_OPEN, user_of: Callable[[str], str | None] | None = None
    ) -> None:
        if type(max_open) is not int or max_open < 1:
            raise ConfigError(f"max_open must be a whole number, 1 or more, not {max_open!r}")
        if user_of and settings.store in (None, ":memory:"):
            raise ConfigError(USER_NEEDS_A_STORE)
        self.settings, self.warn, self._user_of = settings, log_once(), user_of
        self.has_users = bool(settings.user or user_of)
        self._store = None if settings.store in (None, ":memory:") else open_store(settings.store)
        self._in_memory = _MemoryStores()
        self._links = open_store(None)  # by which a run with no id finds its conversation
        self._cache = ConversationCache[_Open](max_open)
        self._close_cache = weakref.finalize(self, self._cache.close)

    def named(self, id: str) -> Conversation:
        """It stays open for as long as the caller holds it."""
        with self._use(id) as opened:
            handle = BorrowedConversation(id, opened.chat)
            self._cache.hold(id, handle)
            return handle

    def fit(self, request: Request) -> Call:
        using, finder = self._use_for(request)
        with using as opened:
            return opened.fit(request, finder)

    def answer(self, request: Request, tool: str, arguments: str | Mapping[str, Any], *, as_sent: bool = True) -> str:
        """Answers a call of one of our tools that the model made in reply to `request`.

        Unless `as_sent`, the request is a reconstruction, and is used only where nothing better is known.
        """
        using, finder = self._use_for(request)
        with using as opened:
            last = opened.last.request if opened.last else None
            if as_sent:
                is_known = last is request  # else it was reopened, or another run has moved it to its own branch
            elif finder:
                is_known = last is not None and [*map(digest, last.messages)] == [*map(digest, request.messages)]
            else:
                is_known = opened.chat.inspect(lambda log: bool(log.line))
            call = opened.last if is_known else opened.fit(request, finder)
            if tool == RecallTool.name:
                return opened.chat.recall_tool(call.settings if call else None)(arguments)
            return opened.chat.memory_tool()(arguments)

    def close(self) -> None:
        self._close_cache()
        self._in_memory = _MemoryStores()
        if self._store:
            self._store.close()

    def _use_for(self, request: Request) -> tuple[AbstractContextManager[_Open], ConversationFinder | None]:
        """A run with no id finds its conversation by its history. That is in memory only, and draws on no other run.

        One that forks off another starts as a copy of it at their last common request, so the cached prefix holds.
        """
        if request.id is not None:
            return self._use(request.id), None
        if self.has_users:
            self.warn("A run with no conversation id is not stored, and has no memory of the user's other chats.")
        links, settings = self._links, replace(self.settings, user=None)
        finder = ConversationFinder(links, request.owner, APIS[request.format], request.messages)
        id = finder.find_or_start()

        def open() -> _Open:
            stored = (store := open_store(None)).conversation(settings.namespace, id)
            for other in self._cache.conversations():
                if other.stored and (count := other.counts.get(finder.follows)):
                    stored.append(0, other.stored.read(0)[:count])
                    break
            chat = OpenConversation(store, id, settings, warn=self.warn)
            return _Open(chat, settings, lambda closed: prune(links, closed.used_at), stored)  # the oldest closes first

        return self._cache.use((id,), open), finder

    def _use(self, id: str) -> AbstractContextManager[_Open]:
        def open() -> _Open:
            settings, in_memory = self.settings, None if self._store else self._in_memory
            if self._user_of and (user := self._user_of(id)) is not None:
                settings = replace(settings, user=all_settings()["user"].checked(user, "user", typed=False))
            store = self._store or self._in_memory.open(id)
            chat = OpenConversation(store, id, settings, warn=self.warn)
            return _Open(
                chat, settings, lambda _: in_memory and chat.inspect(lambda log: in_memory.keep(id, store, log))
            )

        return self._cache.use(checked_id(id), open)
