"""The conversations of a framework's adapter, and how a request finds its own."""

from __future__ import annotations

import weakref
from asyncio import AbstractEventLoop
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any, cast

from ctxfold.conversation import BorrowedConversation, Conversation, checked_id
from ctxfold.core import (
    ConversationCache,
    ConversationFinder,
    ErasedText,
    FitRequest,
    Fitted,
    OpenConversation,
    Pin,
    log_once,
    prune,
)
from ctxfold.errors import ConfigError, StoreError
from ctxfold.formats import APIS, FORMATS, digest
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.markers import marked_at
from ctxfold.formats.responses.format import claude_of
from ctxfold.formats.tools import unwrapped, wrapped
from ctxfold.history import Json
from ctxfold.settings import RECALL_TOOL, SAME_MODEL, FormatName, Settings
from ctxfold.settings.loading import USER_NEEDS_A_STORE
from ctxfold.settings.schema import all_settings, checked
from ctxfold.stores import open_store
from ctxfold.stores.base import Store

MAX_OPEN = 256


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
    context: Sequence[str] | None = None
    automatic_marker: Json | None = None  # the `cache_control` that the framework will put at the end
    tool_choice: Any = None
    may_fold_tools: bool = True


class FoldedTools:
    """What a framework must change in a request whose tool definitions are folded, and in its reply."""

    def __init__(self, fitted: Fitted, format: FormatName) -> None:
        self.names, self.callable = frozenset(fitted.result.report.folded_tools), fitted.callable_tools
        functions = map(FORMATS[format].function_in, fitted.result.tools or ())
        recall = next(function for function in functions if function.get("name") == RECALL_TOOL)
        self.description, self.parameters = recall["description"], recall["parameters"]  # of the recall tool

    def wrap(self, name: str, arguments: Any) -> tuple[str, Json] | None:
        """A call as the model is to read it. None if that is as it stands."""
        return (RECALL_TOOL, wrapped(name, arguments)) if name in self.names else None

    def unwrap(self, name: str, arguments: Any) -> tuple[str, Json] | None:
        return unwrapped(arguments, self.callable) if name == RECALL_TOOL else None


class AgentConversation:
    """An open conversation, with the last request that a framework made of it."""

    def __init__(self, store: Store, id: str, settings: Settings, warn: Callable[[str], None]) -> None:
        self.core = OpenConversation(store, id, settings, warn=warn)
        self._settings = settings
        self._last: tuple[Request, Fitted] | None = None
        self.before_close: Callable[[AgentConversation], object] | None = None

    @property
    def last_request(self) -> Request | None:
        return self._last[0] if self._last else None

    def send(self, request: Request) -> tuple[list[Json], FoldedTools | None]:
        self._last = request, (fitted := self._fit(request))
        folded = FoldedTools(fitted, request.format) if fitted.result.report.folded_tools else None
        if not request.automatic_marker:
            return fitted.result.messages, folded
        # One marker is all that is sure to be free, and only a user's message takes it in every framework.
        messages, points = fitted.result.messages, fitted.cache_points
        users = (place for end in points.ends[:1] for place in range(end, -1, -1) if messages[place]["role"] == "user")
        points = points._replace(ends=tuple(islice(users, 1)))
        return marked_at(messages, points, 1, {"cache_control": request.automatic_marker}), folded

    def learn(self, request: Request, input_tokens: int) -> None:
        if (last := self._last) and last[0] is request:
            self.core.learn(input_tokens, last[1])

    def store_reply(self, request: Request, reply: Callable[[], Sequence[Json]]) -> None:
        """Stores the reply for the user's other chats. It is made only if there is a user."""
        if self._settings.user and request.id is not None and (last := self._last) and last[0] is request:
            with suppress(StoreError):  # the reply is paid for, and the next request stores it too
                self.core.store_reply(self._fit_request(request), last[1], reply())

    def take_notes(self, request: Request, ask: Callable[[str], Any]) -> None:
        """`ask` sends the request again with a prompt, and gives a `Reply`."""
        if (last := self._last) and last[0] is request:
            self.core.take_notes(last[1], ask, request.loop)

    def record_usage(self, request: Request, usage: Any, cost: Any = None) -> None:
        self.core.record_usage(usage, model=self._settings.model or request.model, cost=cost)

    def recall(self, request: Request, arguments: str | Mapping[str, Any], *, resend: bool) -> str:
        if resend and self.last_request is not request:  # it was reopened, or another run moved it to its branch
            self.send(request)
        return self.core.recall_tool(self._settings_for(self.last_request or request))(arguments)

    def close(self) -> None:
        if self.before_close:
            with suppress(StoreError):
                self.before_close(self)
        self.core.close()

    def _fit(self, request: Request) -> Fitted:
        return self.core.fit(self._fit_request(request))

    def _fit_request(self, request: Request) -> FitRequest:
        settings = self._settings_for(request)
        return FitRequest(
            request.messages,
            request.system,
            request.tools,
            context=request.context,
            tool_choice=request.tool_choice,
            settings=settings,
            loop=request.loop,
            has_client=True,
            self_contained=request.id is None,
        )

    def _settings_for(self, request: Request) -> Settings:
        model, bound = self._settings.model or request.model, self._settings.bound_thinking
        if bound is None and (claude := next(filter(None, map(claude_of, reversed(request.messages))), None)):
            bound = model_facts(claude, None).bound_thinking  # a filter is not told of a model set in the run's config
        settings = replace(self._settings, model=model, format=request.format, bound_thinking=bound)
        return replace(settings, fold_tools=settings.fold_tools and request.may_fold_tools, defer_tools=False)


class _Unnamed(AgentConversation):
    """The conversation of runs that have no id. It is in memory only, and may hold several runs that opened alike."""

    def __init__(self, id: str, settings: Settings, warn: Callable[[str], None], links: Store) -> None:
        super().__init__(open_store(None), id, settings, warn)
        self._links, self._sent_at = links, datetime.now(UTC)
        self.finder: ConversationFinder  # of the request that is using it

    def record_usage(self, request: Request, usage: Any, cost: Any = None) -> None:
        """Does nothing, since no store keeps this conversation."""

    def close(self) -> None:
        """The least recently used is closed first, so a link that is older than its last request can go."""
        super().close()
        prune(self._links, self._sent_at)

    def _fit(self, request: Request) -> Fitted:
        self._sent_at, fitted = datetime.now(UTC), super()._fit(request)
        self.finder.share_if_folded(fitted.result.report)
        return fitted


class _Handle(BorrowedConversation):
    """What `adapter.conversation(id)` returns. While it exists, its conversation stays open."""

    def __init__(self, id: str, core: OpenConversation, keep: Callable[[Conversation, bool], None]) -> None:
        super().__init__(id, core)
        self._keep = keep

    def pin(self, text: str) -> Pin:
        pin = super().pin(text)
        self._keep(self, True)
        return pin

    def unpin(self, ref: str) -> None:
        self._keep(self, True)
        super().unpin(ref)

    def forget(self, ref: str, *, dry_run: bool = False) -> list[ErasedText]:
        self._keep(self, True)
        return super().forget(ref, dry_run=dry_run)

    def delete(self) -> bool:
        self._keep(self, False)
        return super().delete()


class Conversations:
    """Past `max_open`, the least recently used is closed. Its next request brings the history that restores it."""

    def __init__(
        self, settings: Settings, max_open: int = MAX_OPEN, user_of: Callable[[str], str | None] | None = None
    ) -> None:
        if type(max_open) is not int or max_open < 1:
            raise ConfigError(f"max_open must be a whole number, 1 or more, not {max_open!r}")
        if user_of and settings.store in (None, ":memory:"):
            raise ConfigError(USER_NEEDS_A_STORE)
        self._settings, self.warn, self._user_of = settings, log_once(), user_of
        self._store = None if settings.store in (None, ":memory:") else open_store(settings.store)
        self.asks_own_model = settings.summarizer == SAME_MODEL
        self._cache = ConversationCache[AgentConversation](max_open)
        self._links = open_store(None)  # by which a run with no id finds its conversation
        self._close_cache = weakref.finalize(self, self._cache.close)
        self._handles: weakref.WeakValueDictionary[str, Conversation] = weakref.WeakValueDictionary()
        self._edited: dict[str, Conversation] = {}

    def named(self, id: str) -> Conversation:
        with self._use(id) as conversation:
            if (handle := self._handles.get(id)) is None:
                handle = self._handles[id] = _Handle(id, conversation.core, self._keep_edited)
                self._cache.hold(id, handle)
            return handle

    def send(
        self, request: Request, prepare: Callable[[AgentConversation], None] | None = None
    ) -> tuple[AgentConversation, list[Json], FoldedTools | None]:
        with self._use_for(request) as conversation:
            if prepare:
                prepare(conversation)
            return conversation, *conversation.send(request)

    def recall(self, request: Request, arguments: str | Mapping[str, Any], *, as_sent: bool = True) -> str:
        """Unless `as_sent`, the request is a reconstruction, and is used only where nothing better is known."""
        with self._use_for(request) as conversation:
            last = conversation.last_request
            if request.id is None:
                unknown = last is None or [*map(digest, last.messages)] != [*map(digest, request.messages)]
            else:
                unknown = last is None and self._store is None
            return conversation.recall(request, arguments, resend=as_sent or unknown)

    def close(self) -> None:
        self._close_cache()
        self._edited.clear()
        if self._store:
            self._store.close()

    def _keep_edited(self, handle: Conversation, is_edited: bool) -> None:
        """Without a store, one stays open after `pin`, `unpin` or `forget`, which its history would undo."""
        if is_edited and self._store is None:
            self._edited[handle.id] = handle
        else:
            self._edited.pop(handle.id, None)

    def _use_for(self, request: Request) -> AbstractContextManager[AgentConversation]:
        return self._use_unnamed(request) if request.id is None else self._use(request.id)

    def _use(self, id: str) -> AbstractContextManager[AgentConversation]:
        def open() -> AgentConversation:
            settings = self._settings
            if self._user_of:
                user = self._user_of(id)
                settings = replace(
                    settings,
                    user=user if user is None else checked(all_settings()["user"].kind, user, "user", typed=False),
                )
            return AgentConversation(self._store or open_store(None), id, settings, self.warn)

        return self._cache.use(checked_id(id), open)

    @contextmanager
    def _use_unnamed(self, request: Request) -> Iterator[AgentConversation]:
        if self._settings.user or self._user_of:
            self.warn("A run with no conversation id is not stored, and has no memory of the user's other chats.")
        finder = ConversationFinder(self._links, self._settings.namespace, APIS[request.format], request.messages)
        id = finder.find_or_start()
        with self._cache.use((id,), lambda: _Unnamed(id, self._settings, self.warn, self._links)) as conversation:
            cast(_Unnamed, conversation).finder = finder
            yield conversation
