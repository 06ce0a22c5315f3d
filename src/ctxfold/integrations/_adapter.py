"""What the adapters of all frameworks offer alike."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from ctxfold.conversation import Config, Conversation
from ctxfold.core import MemoryTool, RecallTool, Tool
from ctxfold.errors import ConfigError
from ctxfold.formats import FORMATS, is_system
from ctxfold.formats.reader import reader_for
from ctxfold.history import Role
from ctxfold.integrations._calls import Call, Request
from ctxfold.integrations._conversations import MAX_OPEN, Conversations
from ctxfold.settings.loading import load_settings

# Texts for one turn, or a function that makes them from the framework's own object for the call.
Context = Sequence[str] | Callable[[Any], Sequence[str] | Awaitable[Sequence[str]]]
HELD_BY_PROVIDER = "The provider holds this conversation's history, so ctxfold cannot fold it."


class Adapter:
    def __init__(
        self,
        *,
        recall_tool: bool = True,
        memory_tool: bool = True,
        context: Context | None = None,
        max_open: int = MAX_OPEN,
        config: Config | None = None,
        **settings: Any,
    ) -> None:
        """Where one adapter serves many people, `user` may be a function from a conversation's id to its user."""
        if not (isinstance(context, list | tuple | None) or callable(context)):
            raise ConfigError(f"context must be a list of texts or a function, not {type(context).__name__}")
        self._context = context
        user_of = settings.pop("user") if callable(settings.get("user")) else None
        self._conversations = Conversations(load_settings(config, **settings), max_open, user_of)
        wanted: dict[type[Tool], bool] = {
            RecallTool: recall_tool,
            MemoryTool: memory_tool and self._conversations.has_users,
        }
        self._own_tools = [tool for tool, is_wanted in wanted.items() if is_wanted]

    def conversation(self, id: str) -> Conversation:
        """The conversation with this id, to pin, search, expand or delete."""
        return self._conversations.named(id)

    def close(self) -> None:
        """Close the store, and forget the conversations that were only in memory."""
        self._conversations.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._conversations.close()

    def _call(self, request: Request, subject: object) -> Call:
        """`subject` is the framework's object for the call. This blocks, so it is not for the thread of the loop."""
        if self._context is None or not _opens_a_turn(request):  # a tool loop keeps what its turn began with
            return self._conversations.fit(request)
        texts = self._context(subject) if callable(self._context) else self._context
        if inspect.isawaitable(texts):
            made, loop = _awaited(texts), request.loop
            texts = asyncio.run_coroutine_threadsafe(made, loop).result() if loop else asyncio.run(made)
        return self._conversations.fit(replace(request, context=texts))


async def _awaited(texts: Awaitable[Sequence[str]]) -> Sequence[str]:
    return await texts


def _opens_a_turn(request: Request) -> bool:
    last = next((raw for raw in reversed(request.messages) if not is_system(raw)), None)
    return last is not None and FORMATS[request.format].read(last, reader_for(request.model).meter).role is Role.USER
