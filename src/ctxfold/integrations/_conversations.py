"""The conversations that an adapter keeps open, and how a request finds its own."""

from __future__ import annotations

import hashlib
import logging
import threading
import uuid
import weakref
from asyncio import AbstractEventLoop
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from ctxfold.conversation import Conversation
from ctxfold.core.driver import Driver, Pin
from ctxfold.errors import ConfigError, StoreError
from ctxfold.formats import digest
from ctxfold.formats.catalog import model_facts
from ctxfold.history import Json
from ctxfold.settings import FormatName, Settings
from ctxfold.stores import open_store
from ctxfold.stores.base import StoredConversation

MAX_OPEN = 256
_MOST_WARNINGS = 256  # that are remembered, so as not to be repeated

logger = logging.getLogger("ctxfold")


@dataclass(frozen=True, eq=False)
class Request:
    """One call of the model, as the framework would make it."""

    id: str | None
    messages: Sequence[Json]
    system: Any = None
    tools: Sequence[Json] = ()
    model: str | None = None
    format: FormatName = "openai"
    loop: AbstractEventLoop | None = None  # of an async run; an async summarizer runs on it

    @cached_property
    def points(self) -> list[bytes]:
        """A hash of each opening of the history, from the empty one to the whole."""
        points = [b""]
        for message in self.messages:
            points.append(hashlib.sha256(points[-1] + digest(message).encode()).digest())
        return points


class OpenConversation(Conversation):
    """A conversation in a store that it does not own. It closes once nothing refers to it."""

    def __init__(
        self,
        id: str,
        stored: StoredConversation,
        settings: Settings,
        warn: Callable[[str], None],
        pinned: set[Conversation] | None = None,
    ) -> None:
        self.id = id
        self._open = Driver(stored, settings, warn)
        self._settings = settings
        self._turn = threading.RLock()
        self.last_request: Request | None = None
        self._pinned = pinned  # holds on to it once it has a pin
        self.release = weakref.finalize(self, self._open.close)

    def pin(self, text: str) -> Pin:
        pin = super().pin(text)
        if self._pinned is not None:
            self._pinned.add(self)
        return pin

    def delete(self) -> bool:
        if self._pinned is not None:
            self._pinned.discard(self)
        return super().delete()

    def close(self) -> None:
        """Runs may still be using it."""

    def send(self, request: Request) -> list[Json]:
        model, bound = self._settings.model or request.model, self._settings.bound_thinking
        if bound is None and request.format == "openai":  # here that format also stands for Anthropic's
            bound = model_facts(model, "anthropic").bound_thinking
        with self._turn:
            self._driver.settings = replace(self._settings, model=model, format=request.format, bound_thinking=bound)
            result = self._driver.fit(request.messages, system=request.system, tools=request.tools, loop=request.loop)
            self.last_request = request
            return result.messages

    def learn(self, request: Request, input_tokens: int) -> None:
        with self._turn:
            if self.last_request is request:
                self._driver.learn(input_tokens)

    def recall(self, request: Request, arguments: str | Mapping[str, Any], *, resend: bool) -> str:
        with self._turn:
            if resend and self.last_request is not request:  # it was let go, or another run moved it to its branch
                self.send(request)
            return self.recall_tool(arguments)


@dataclass(eq=False)
class _Unnamed:
    conversation: OpenConversation
    stored: StoredConversation
    records: dict[bytes, int] = field(default_factory=dict)  # how many there were after each request
    idle_at: bytes | None = None


class Conversations:
    """Past `max_open`, the least recently used is let go. Its next request brings the history that restores it."""

    def __init__(self, settings: Settings, max_open: int = MAX_OPEN) -> None:
        if type(max_open) is not int or max_open < 1:
            raise ConfigError(f"max_open must be a whole number, 1 or more, not {max_open!r}")
        self._settings, self._max_open = settings, max_open
        self._store = None if settings.store in (None, ":memory:") else open_store(settings.store)
        self.warn = lru_cache(_MOST_WARNINGS)(lambda warning: logger.warning("%s", warning))
        self._lock = threading.Lock()
        self._closed = False
        self._named: weakref.WeakValueDictionary[str, OpenConversation] = weakref.WeakValueDictionary()
        self._recent: OrderedDict[OpenConversation | _Unnamed, None] = OrderedDict()
        self._pinned: set[Conversation] = set()  # in memory, with pins that no history would restore

    def named(self, id: str) -> OpenConversation:
        if not isinstance(id, str) or not id:
            raise ConfigError(f"a conversation's id must be text that is not empty, not {id!r}")
        with self._guard():
            if (conversation := self._named.get(id)) is None:
                stored = (self._store or open_store(None)).conversation(self._settings.namespace, id)
                pinned = None if self._store else self._pinned
                conversation = self._named[id] = OpenConversation(id, stored, self._settings, self.warn, pinned)
            self._touch(conversation)
            return conversation

    def send(
        self, request: Request, prepare: Callable[[OpenConversation], None] | None = None
    ) -> tuple[OpenConversation, list[Json]]:
        with self._conversation_of(request) as conversation:
            if prepare:
                prepare(conversation)
            return conversation, conversation.send(request)

    def recall(self, request: Request, arguments: str | Mapping[str, Any], *, as_sent: bool = True) -> str:
        """Unless `as_sent`, the request is a reconstruction, and is used only where nothing better is known."""
        with self._conversation_of(request) as conversation:
            last = conversation.last_request
            if request.id is None:
                unknown = last is None or last.points[-1] != request.points[-1]
            else:
                unknown = last is None and self._store is None
            return conversation.recall(request, arguments, resend=as_sent or unknown)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            named = list(self._named.values())
            self._recent.clear()
            self._pinned.clear()
        for conversation in named:
            conversation.release()
        if self._store:
            self._store.close()

    @contextmanager
    def _conversation_of(self, request: Request) -> Iterator[OpenConversation]:
        if request.id is not None:
            yield self.named(request.id)
            return
        unnamed = self._claim(request)
        yield unnamed.conversation
        records = len(unnamed.stored.read(0))
        with self._lock:
            unnamed.records[request.points[-1]] = records
            unnamed.idle_at = request.points[-1]

    def _claim(self, request: Request) -> _Unnamed:
        """With no id, a request gets a conversation that holds nothing but an opening of the request's own history.

        So no text can cross between runs. If that conversation is busy or has gone on, it is copied as it then was.
        """
        depths = {point: depth for depth, point in enumerate(request.points)}
        with self._guard():
            found = [
                (unnamed, point)
                for unnamed in self._recent
                if isinstance(unnamed, _Unnamed)
                for point in unnamed.records.keys() & depths.keys()
            ]
            best, point = max(found, key=lambda at: (depths[at[1]], at[0].idle_at == at[1]), default=(None, b""))
            if best is None or best.idle_at != point:
                id = uuid.uuid4().hex
                stored = open_store(None).conversation(self._settings.namespace, id)
                if best:
                    stored.append(0, best.stored.read(0)[: best.records[point]])
                best = _Unnamed(OpenConversation(id, stored, self._settings, self.warn), stored)
            best.idle_at = None
            self._touch(best)
            return best

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise StoreError("this adapter is closed")
            yield
            excess = [self._recent.popitem(last=False) for _ in range(len(self._recent) - self._max_open)]
        excess.clear()  # outside the lock, since closing may write to the store

    def _touch(self, used: OpenConversation | _Unnamed) -> None:
        self._recent[used] = None
        self._recent.move_to_end(used)
