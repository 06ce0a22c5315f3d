"""The public face: `Conversation` for a loop, `fit` for a single request."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextvars import ContextVar, copy_context
from datetime import datetime
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from ctxfold.core import ErasedText, FitRequest, Hit, MemoryTool, OpenConversation, OwnedConversation, Pin, RecallTool
from ctxfold.errors import ConfigError, InputError, StoreError
from ctxfold.formats.usage import input_tokens
from ctxfold.report import Result
from ctxfold.settings.loading import load_settings
from ctxfold.stores.deadline import shared_deadline

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Config = str | os.PathLike[str] | Mapping[str, Any]
P = ParamSpec("P")
T = TypeVar("T")

_awaiting_loop: ContextVar[AbstractEventLoop | None] = ContextVar("ctxfold_awaiting_loop", default=None)


async def _in_thread(work: Callable[[], T]) -> T:
    import asyncio  # a tenth of the time of importing ctxfold, and loaded already wherever this runs

    context = copy_context()
    context.run(_awaiting_loop.set, loop := asyncio.get_running_loop())
    return await loop.run_in_executor(None, context.run, work)


def awaitable(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The method, without blocking the event loop."""

    @wraps(method)
    async def run(self: Any, /, *args: P.args, **keywords: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self, method.__name__)  # a subclass may have its own
        return await _in_thread(partial(bound, *args, **keywords))

    return run


class Conversation:
    """A history that is fitted again and again, with a prefix that stays the same between folds.

    Without a `store` it lives in memory, and without an `id` it gets a new one. Safe to share between threads.
    """

    def __init__(self, id: str | None = None, *, config: Config | None = None, **settings: Any) -> None:
        self.id: str = uuid.uuid4().hex if id is None else checked_id(id)
        self._open: OpenConversation | None = OwnedConversation.open(self.id, load_settings(config, **settings))

    @classmethod
    async def aopen(cls, id: str | None = None, *, config: Config | None = None, **settings: Any) -> Self:
        """Opens one without blocking the event loop: `async with await Conversation.aopen(...) as chat`."""
        return await _in_thread(partial(cls, id, config=config, **settings))

    def fit(
        self,
        messages: Sequence[Any] | None = None,
        *,
        system: Any = None,
        tools: Sequence[Any] | None = None,
        tool_choice: Any = None,
        documents: Sequence[str] | None = None,
        context: Sequence[str] | None = None,
        usage: Any = None,
        compacted: bool = False,
        at: datetime | str | None = None,
    ) -> Result:
        """The request to send. Pass the whole history every time, or none if it was given with `append`.

        `tool_choice` is the request's: the tools that it names keep their definitions.
        `context` is text for this turn only. It stands before the user's latest message, through its tool loop.
        `usage` is that of the last reply, and corrects the token estimate. `compacted` says that the caller has
        replaced earlier messages by its own summary, so that they stay recallable and do not count as edited away.
        `at` is when the new messages were said, in the speaker's time zone.
        """
        request = FitRequest(
            messages,
            system,
            tools,
            documents,
            usage,
            compacted,
            context=context,
            tool_choice=tool_choice,
            at=checked_time(at),
            loop=_awaiting_loop.get(),
        )
        return self._core.fit(request).result

    def record_usage(self, usage: Any) -> None:
        """Take the `usage` of a reply at once, in place of passing it to the next fit, which may never come."""
        if input_tokens(usage) is None:
            raise InputError("usage has no count in prompt_tokens or input_tokens; pass the reply's usage field")
        self._core.learn(usage)
        self._core.record_usage(usage)

    def append(self, message: Any, *, at: datetime | str | None = None) -> None:
        """Add a message, for callers who keep no history of their own. `at` is when it was said."""
        self._core.append(message, checked_time(at))

    def fold(self) -> None:
        """Fold at the next fit, whatever the trigger says."""
        self._core.fold_at_next_fit()

    def search(
        self, query: str, limit: int = 5, *, abandoned: bool = False, progress: Callable[[int, int], None] | None = None
    ) -> list[Hit]:
        """The passages that best match, from all of the history. `progress(done, total)` follows long indexing.

        With `abandoned`, the hits are the messages that an edit or a retry replaced, so that they can be forgotten.
        """
        if not isinstance(query, str):
            raise InputError(f"a query must be text, not {type(query).__name__}")
        if not isinstance(limit, int) or limit < 0:
            raise InputError(f"limit must be a whole number, 0 or more, not {limit!r}")
        return self._core.search_abandoned(query, limit) if abandoned else self._core.search(query, limit, progress)

    def expand(self, ref: str) -> str:
        """The original that a ref names."""
        return self._core.expand(ref)

    @property
    def recall_tool(self) -> RecallTool:
        """A tool by which the model searches this conversation and reads originals."""
        return self._core.recall_tool()

    @property
    def memory_tool(self) -> MemoryTool:
        """A tool by which the model remembers the user's words, or withholds them from other chats, when they ask."""
        return self._core.memory_tool()

    def pin(self, text: str) -> Pin:
        """Add a standing instruction, which every request then carries word for word."""
        return self._core.pin(text)

    @property
    def pins(self) -> list[Pin]:
        """The standing instructions in force, given or detected, oldest first."""
        return self._core.pins()

    def unpin(self, ref: str) -> None:
        """Take back a standing instruction, given or detected."""
        self._core.unpin(ref)

    def forget(self, ref: str, *, dry_run: bool = False) -> list[ErasedText]:
        """Erase one message or result for good, with its twins, the replies that repeat it and all that quoted it.

        It is not sent or stored again, even if the history that is passed still holds it. Returns the texts that went.
        """
        return self._core.forget([ref], dry_run=dry_run)

    def delete(self) -> bool:
        """Remove the conversation from its store, with what other chats quoted of it. False if there was none."""
        return self._core.delete()

    def close(self) -> None:
        opened, self._open = self._open, None
        if opened:
            opened.close()

    afit, aappend, asearch, aexpand = awaitable(fit), awaitable(append), awaitable(search), awaitable(expand)
    aforget, adelete, aclose = awaitable(forget), awaitable(delete), awaitable(close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _core(self) -> OpenConversation:
        if self._open is None:
            raise StoreError(f"conversation {self.id!r} is closed")
        return self._open


class BorrowedConversation(Conversation):
    """The public interface to a conversation that something else has opened, and will close."""

    def __init__(self, id: str, core: OpenConversation) -> None:
        self.id, self._open = id, core

    def close(self) -> None:
        """Does nothing, since others may still be using the conversation."""


def fit(
    messages: Sequence[Any],
    *,
    system: Any = None,
    tools: Sequence[Any] | None = None,
    tool_choice: Any = None,
    documents: Sequence[str] | None = None,
    context: Sequence[str] | None = None,
    config: Config | None = None,
    **settings: Any,
) -> Result:
    """Fit one history to a budget. In a loop use a `Conversation`, which keeps the prompt cache working."""
    if messages is None:
        raise InputError("messages must be a list of messages, not None")
    with shared_deadline(), Conversation(config=config, **settings) as conversation:
        return conversation.fit(
            messages, system=system, tools=tools, tool_choice=tool_choice, documents=documents, context=context
        )


def checked_id(id: object) -> str:
    if not isinstance(id, str) or not id:
        raise ConfigError(f"a conversation's id must be text that is not empty, not {id!r}")
    return id


def checked_time(at: datetime | str | None) -> datetime | None:
    if at is None or isinstance(at, datetime):
        return at
    try:
        return datetime.fromisoformat(str(at))
    except ValueError:
        raise InputError(f"at must be a datetime or a time in ISO 8601, not {at!r}") from None
