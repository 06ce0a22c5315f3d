"""The MCP server: search and expand, over one conversation, one user's chats or one namespace of a store."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any, Literal

from ctxfold.errors import CtxfoldError, InputError, StoreError, missing_extra

try:
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations
    from pydantic import Field
except ImportError as error:
    raise missing_extra("mcp", "ctxfold mcp") from error

from ctxfold.core import FULL_ANSWER_BUDGET, ConversationCache, MemoryControl, MemoryTool, OpenConversation
from ctxfold.history import Role
from ctxfold.models.embedder import embedder_for
from ctxfold.settings import Settings
from ctxfold.stores.base import Store

MOST_OPEN = 16
LISTED_PER_PAGE = 50
LONGEST_PIN = 1000  # characters. A pin is never shortened, so one past the budget would fail every later request.
_ERROR = "Error: "  # how the recall tool begins an answer that failed

Query = Annotated[str, Field(description="Words to search for.", pattern=r"\S")]
Ref = Annotated[str, Field(description="A ref from a search or a folded request, such as m12.", pattern=r"\S")]
Page = Annotated[int, Field(description="Which page, from 1.", ge=1)]
Rule = Annotated[str, Field(description="The instruction, in the user's words.", max_length=LONGEST_PIN)]
Action = Literal["remember", "forget", "undo_forget"]
Words = Annotated[str, Field(description=MemoryTool.parameters["properties"]["text"]["description"])]
Id = Annotated[str, Field(description="An id from list_conversations.")]


class _NamespaceTools:
    """The tools, for the conversations of one namespace."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self.all_chats = uuid.uuid4().hex  # the id of an empty conversation, from which all of a user's are in reach
        self._settings = replace(settings, budget=settings.budget or FULL_ANSWER_BUDGET)
        self._readers = ConversationCache[OpenConversation](MOST_OPEN)

    def list_conversations(self, page: Page = 1) -> str:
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
        with closing(self._open(conversation)) as writer:
            return f"Pinned as {writer.pin(text).ref}."

    def remember_or_forget(self, id: Id, action: Action, text: Words) -> str:
        """The tool has to see what the user typed, so without an id it takes their latest chat."""
        id = MemoryControl(self._store, self._settings).latest_chat() if id == self.all_chats else id
        with closing(self._open(id)) as writer:
            last = writer.inspect(lambda log: log.entries(-1))
            if any(entry.message.role is Role.ASSISTANT and not entry.message.calls for entry in last):
                raise InputError("no stored chat waits for a reply, so what the user asked for cannot be checked")
            return _unless_an_error(writer.memory_tool()({"action": action, "text": text}))

    def _recall(self, id: str, **arguments: Any) -> str:
        self._require(id)
        with self._readers.use(id, partial(OpenConversation, self._store, id, self._settings, access="read")) as reader:
            return _unless_an_error(reader.recall_tool()(arguments))

    def _open(self, id: str) -> OpenConversation:
        self._require(id)
        return OpenConversation(self._store, id, self._settings)

    def _require(self, id: str) -> None:
        listing = self._store.listing(self._settings.namespace, id)
        if id != self.all_chats and (listing is None or self._settings.user not in (None, listing.user)):
            raise StoreError(f"there is no conversation {id[:100]!r}")


def build_server(
    store: Store, settings: Settings, id: str | None, *, allow_pin: bool, allow_memory: bool = False
) -> MCPServer[Any]:
    """With no `id`, it serves every conversation of the user, or else of the namespace."""
    embedder_for(settings)  # names a missing extra to the user now, and not to the model later
    server: MCPServer[Any] = MCPServer("ctxfold", version=version("ctxfold"), log_level="WARNING")
    tools = _NamespaceTools(store, settings)
    id = tools.all_chats if id is None and settings.user else id

    def offer(method: Any, description: str, *, reads: bool = True) -> None:
        """With an id, the tool has no parameter by which to name another conversation."""
        tool: Any = _as_tool_error()(method) if id is None else partial(_as_tool_error()(method), id)
        tool.__name__ = method.__name__
        hints = ToolAnnotations(
            read_only_hint=reads, destructive_hint=False, idempotent_hint=True, open_world_hint=False
        )
        server.add_tool(tool, description=description, annotations=hints, structured_output=False)

    if id is None:
        offer(tools.list_conversations, "List the conversations that can be searched, the latest first.")
    where = "this user's chats" if settings.user else "a stored conversation"
    offer(tools.search, f"Search all that was said in {where}, tool results too. Each hit has a ref.")
    offer(tools.expand, "Read the original message or tool result that a ref names.")
    if allow_pin:
        offer(tools.pin, "Add a standing instruction, which every later request carries word for word.", reads=False)
    if allow_memory and id is not None:
        offer(tools.remember_or_forget, MemoryTool.description, reads=False)
    return server


def _unless_an_error(answer: str) -> str:
    if answer.startswith(_ERROR):
        raise ToolError(answer.removeprefix(_ERROR))
    return answer.encode(errors="backslashreplace").decode()  # the SDK cannot write a lone surrogate


@contextmanager
def _as_tool_error() -> Iterator[None]:
    """Raises our errors as ToolError, since the SDK hides the message of any other from the client."""
    try:
        yield
    except CtxfoldError as error:
        raise ToolError(str(error)) from None
