"""One call of a model: as a framework would make it, and as it has been fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ctxfold.core import FitRequest, OpenConversation
from ctxfold.errors import StoreError
from ctxfold.formats import FORMATS
from ctxfold.formats.anthropic.build import MARKER
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.markers import marked_at
from ctxfold.formats.responses.format import claude_of
from ctxfold.formats.tools import unwrapped, wrapped
from ctxfold.history import Json
from ctxfold.settings import RECALL_TOOL, FormatName, Settings


@dataclass(frozen=True, eq=False)
class Request(FitRequest):
    messages: Sequence[Json] = ()
    tools: Sequence[Json] = ()
    id: str | None = None
    model: str | None = None
    format: FormatName = "openai"
    may_fold_tools: bool = True
    owner: str = ""  # requests with no id share a conversation only if they have the same

    def settings_over(self, adapters: Settings) -> Settings:
        """The adapter's, with what this request tells."""
        bound = adapters.bound_thinking
        if bound is None and (claude := next(filter(None, map(claude_of, reversed(self.messages))), None)):
            bound = model_facts(claude, None).bound_thinking  # a filter is not told of a model set in the run's config
        settings = replace(adapters, model=adapters.model or self.model, format=self.format, bound_thinking=bound)
        return replace(settings, fold_tools=settings.fold_tools and self.may_fold_tools, defer_tools=False)


class Call:
    """Fits a request, and takes what its reply brings."""

    def __init__(self, chat: OpenConversation, request: Request, settings: Settings) -> None:
        self.request, self.settings, self._chat = request, request.settings_over(settings), chat
        self._asked = replace(request, settings=self.settings, has_client=True, self_contained=request.id is None)
        self._fitted = chat.fit(self._asked)
        self.result = self._fitted.result
        self.folded_tools = frozenset(self.result.report.folded_tools)
        self.callable_tools = self._fitted.callable_tools
        # For a framework that shows no reply: is given the conversation's next request, or None when it is closed.
        self.on_next: Callable[[Request | None], None] = lambda request: None

    @property
    def is_changed(self) -> bool:
        return bool(self.folded_tools) or self.result.messages != self.request.messages

    def messages(self, automatic_marker: Json | None = None) -> list[Json]:
        """Where the framework puts a `cache_control` at the end, what stands before excerpts gets one too."""
        messages, points = self.result.messages, self._fitted.cache_points
        if not automatic_marker:
            return messages
        # One marker is all that is sure to be free, and only a user's message takes it in every framework.
        users = (place for end in points.ends[:1] for place in range(end, -1, -1) if messages[place]["role"] == "user")
        return marked_at(messages, points._replace(ends=tuple(islice(users, 1))), 1, {MARKER: automatic_marker})

    @property
    def recall_function(self) -> Json:
        """The recall tool's description and parameters, which name the folded tools."""
        functions = map(FORMATS[self.request.format].function_in, self.result.tools or ())
        return next(function for function in functions if function.get("name") == RECALL_TOOL)

    def wrap(self, name: str, arguments: Any) -> tuple[str, Json] | None:
        """A call of a tool as the model is to read it. None if that is as it stands."""
        return (RECALL_TOOL, wrapped(name, arguments)) if name in self.folded_tools else None

    def unwrap(self, name: str, arguments: Any) -> tuple[str, Json] | None:
        return unwrapped(arguments, self.callable_tools) if name == RECALL_TOOL else None

    def take_usage(self, usage: Any, cost: Any = None, *, is_of_request: bool = True) -> None:
        """It corrects the token estimate, unless it also counts other requests, or the provider's own tools."""
        with suppress(StoreError):  # the reply is paid for, and must reach the agent
            if is_of_request:
                self._chat.learn(usage, self._fitted)
            self._chat.record_usage(usage, model=self.settings.model, cost=cost, request=self._fitted.last)

    def store_reply(self, reply: Callable[[], Sequence[Json]]) -> None:
        """Stores the reply for the user's other chats. It is made only if there is a user."""
        if self.settings.user:
            with suppress(StoreError):  # the next request stores it too
                self._chat.store_reply(self._asked, self._fitted, reply())

    def take_notes(self, ask: Callable[[str], Any]) -> None:
        """`ask` sends the request again with a prompt, and gives a `Reply`."""
        self._chat.take_notes(self._fitted, ask, self.request.loop)
