"""The MCP server: search and expand, over one conversation or one namespace of a store."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Any

from ctxfold.errors import CtxfoldError, StoreError, missing_extra

try:
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations
    from pydantic import Field
except ImportError as error:
    raise missing_extra("mcp", "ctxfold mcp") from error

from ctxfold.core.recall_tool import ANSWER_SHARE, MOST_ANSWER_TOKENS
from ctxfold.integrations._conversations import OpenConversation
from ctxfold.models.embedder import embedder_for
from ctxfold.settings import Settings
from ctxfold.stores.base import DeletedError, Record, Store, StoredConversation
from ctxfold.stores.memory import MemoryConversation, MemoryStore

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MOST_OPEN = 16
LISTED_PER_PAGE = 50
LONGEST_PIN = 1000  # characters. A pin is never shortened, so one past the budget would fail every later request.
_ERROR = "Error: "  # how the recall tool begins an answer that failed

Query = Annotated[str, Field(description="Words to search for.", pattern=r"\S")]
Ref = Annotated[str, Field(description="A ref from a search or a folded request, such as m12.", pattern=r"\S")]
Page = Annotated[int, Field(description="Which page, from 1.", ge=1)]
Rule = Annotated[str, Field(description="The instruction, in the user's words.", max_length=LONGEST_PIN)]
Id = Annotated[str, Field(description="An id from list_conversations.")]

logger = logging.getLogger("ctxfold")


class _ReadOnlyConversation(MemoryConversation):
    """A copy in memory that follows a stored conversation. Searching writes an index, and that stays in the copy."""

    def __init__(self, stored: StoredConversation) -> None:
        super().__init__(MemoryStore(), ("", ""))
        self._stored, self._copied = stored, 0

    def read(self, after: int) -> list[Record]:
        try:
            records = self._stored.read(self._copied)
        except DeletedError:
            self.delete()
            self._copied = 0
            raise
        super().append(self._copied, records)
        self._copied += len(records)
        return super().read(after)

    def append(self, after: int, records: Sequence[Record]) -> bool:
        raise StoreError("The conversation is open for reading only.")

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        """Those that are stored already need not be paid for again."""
        if not len(super().vectors(model, after)):
            self.add_vectors(model, after, self._stored.vectors(model, after)[: len(self.passages(after))])
        return super().vectors(model, after)


class _Memory:
    """The tools, for the conversations of one namespace."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = replace(settings, budget=settings.budget or int(MOST_ANSWER_TOKENS / ANSWER_SHARE))
        self._reader = lru_cache(MOST_OPEN)(partial(self._open, writable=False))

    def list_conversations(self, page: Page = 1) -> str:
        with _as_tool_error():
            listings = self._store.conversations(self._settings.namespace)
        end = page * LISTED_PER_PAGE
        lines = [
            f"{listing.id!r}: {listing.messages} messages, updated {listing.updated:%Y-%m-%d %H:%M} UTC"
            for listing in listings[end - LISTED_PER_PAGE : end]
        ]
        if len(listings) > end:
            lines.append(f"Ask for page {page + 1} to see more.")
        return "\n".join(lines) or "There are no conversations on this page."

    def search(self, conversation: Id, query: Query) -> str:
        return self._recall(conversation, query=query)

    def expand(self, conversation: Id, ref: Ref, page: Page = 1) -> str:
        return self._recall(conversation, ref=ref, page=page)

    def pin(self, conversation: Id, text: Rule) -> str:
        with _as_tool_error():
            self._require(conversation)
            return f"Pinned as {self._open(conversation, writable=True).pin(text).ref}."

    def _recall(self, id: str, **arguments: Any) -> str:
        with _as_tool_error():
            self._require(id)
            answer = self._reader(id).recall_tool(arguments)
        if answer.startswith(_ERROR):
            raise ToolError(answer.removeprefix(_ERROR))
        return answer.encode(errors="backslashreplace").decode()  # the SDK cannot write a lone surrogate

    def _require(self, id: str) -> None:
        if not any(listing.id == id for listing in self._store.conversations(self._settings.namespace)):
            raise StoreError(f"there is no conversation {id[:100]!r}")

    def _open(self, id: str, *, writable: bool) -> OpenConversation:
        stored = self._store.conversation(self._settings.namespace, id)
        warn = partial(logger.warning, "%s")
        return OpenConversation(id, stored if writable else _ReadOnlyConversation(stored), self._settings, warn)


class _OneConversation:
    """The same tools, with no way to name another conversation."""

    def __init__(self, memory: _Memory, id: str) -> None:
        self._memory, self._id = memory, id

    def search(self, query: Query) -> str:
        return self._memory.search(self._id, query)

    def expand(self, ref: Ref, page: Page = 1) -> str:
        return self._memory.expand(self._id, ref, page)

    def pin(self, text: Rule) -> str:
        return self._memory.pin(self._id, text)


def build_server(store: Store, settings: Settings, id: str | None, *, allow_pin: bool) -> MCPServer[Any]:
    """With no `id`, it serves every conversation of the namespace."""
    embedder_for(settings)  # names a missing extra to the user now, and not to the model later
    server: MCPServer[Any] = MCPServer("ctxfold", version=version("ctxfold"), log_level="WARNING")
    memory = _Memory(store, settings)
    tools = memory if id is None else _OneConversation(memory, id)

    def offer(tool: Any, description: str, *, reads: bool = True) -> None:
        hints = ToolAnnotations(
            read_only_hint=reads, destructive_hint=False, idempotent_hint=True, open_world_hint=False
        )
        server.add_tool(tool, description=description, annotations=hints, structured_output=False)

    if id is None:
        offer(memory.list_conversations, "List the conversations that can be searched, the latest first.")
    offer(tools.search, "Search all that was said in a stored conversation, tool results too. Each hit has a ref.")
    offer(tools.expand, "Read the original message or tool result that a ref names.")
    if allow_pin:
        offer(tools.pin, "Add a standing instruction, which every later request carries word for word.", reads=False)
    return server


@contextmanager
def _as_tool_error() -> Iterator[None]:
    """The SDK hides the message of any other error from the client."""
    try:
        yield
    except CtxfoldError as error:
        raise ToolError(str(error)) from None
