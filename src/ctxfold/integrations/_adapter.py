"""What the adapters of all frameworks offer alike."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self

from ctxfold.conversation import Config, Conversation
from ctxfold.errors import ConfigError
from ctxfold.history import Json
from ctxfold.integrations._conversations import MAX_OPEN, Conversations
from ctxfold.settings.loading import load_settings

# Texts for one turn, or a function that makes them from the framework's own object for the call.
Context = Sequence[str] | Callable[[Any], Sequence[str] | Awaitable[Sequence[str]]]


class Adapter:
    def __init__(
        self, *, context: Context | None = None, max_open: int = MAX_OPEN, config: Config | None = None, **settings: Any
    ) -> None:
        """Where one adapter serves many people, `user` may be a function from a conversation's id to its user."""
        if not (isinstance(context, list | tuple | None) or callable(context)):
            raise ConfigError(f"context must be a list of texts or a function, not {type(context).__name__}")
        self._context = context
        user_of = settings.pop("user") if callable(settings.get("user")) else None
        self._conversations = Conversations(load_settings(config, **settings), max_open, user_of)

    def conversation(self, id: str) -> Conversation:
        """The conversation with this id, to pin, search, expand or delete."""
        return self._conversations.named(id)

    def close(self) -> None:
        """Close the store, and forget the conversations that were only in memory."""
        self._conversations.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _context_for(
        self, messages: Sequence[Json], call: object, loop: asyncio.AbstractEventLoop | None
    ) -> Sequence[str] | None:
        """None within a tool loop, which keeps what its turn began with. Not for the thread of `loop` itself."""
        roles = (message.get("role") for message in reversed(messages))
        if next((role for role in roles if role not in ("system", "developer")), None) != "user":
            return None
        texts = self._context(call) if callable(self._context) else self._context
        if not inspect.isawaitable(texts):
            return texts

        async def awaited() -> Sequence[str]:
            return await texts

        return asyncio.run_coroutine_threadsafe(awaited(), loop).result() if loop else asyncio.run(awaited())
