"""One request of a client, and what is sent for it in each round. All of this blocks, and runs in a thread."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

from ctxfold.core import FitRequest, Fitted, OpenConversation, RecallTool
from ctxfold.errors import InputError
from ctxfold.formats import FORMATS, is_system
from ctxfold.history import Call, Json
from ctxfold.proxy import markers
from ctxfold.proxy.apis import Route
from ctxfold.proxy.callers import Caller, short_hash
from ctxfold.proxy.history_links import ConversationFinder
from ctxfold.proxy.learned_limits import LearnedLimits, is_excessive, read_limits, store_limit
from ctxfold.proxy.options import NAMESPACE, Options
from ctxfold.proxy.overflow import Overflow
from ctxfold.proxy.owners import Namespaces
from ctxfold.proxy.recall_rounds import stamp_for, with_recall_rounds
from ctxfold.proxy.senders import Sender, Side, without_compaction_prompt
from ctxfold.proxy.wire import dump, load_object, objects_in
from ctxfold.settings import RECALL_TOOL, Settings
from ctxfold.stores import open_store
from ctxfold.stores.base import Store

# The model is warned with its last answer but one, and may call no tool after the last.
MOST_RECALL_ROUNDS = 4
# The share of a refused request's size to try next, if the error states no limit. Less loses room; more risks a retry.
GUESSED_SHARE = 0.75
NO_LIMIT = 10**9
LONGEST_MODEL_NAME = 200
SIDE_CONVERSATION = "side"  # the id of a side request that belongs to no stored conversation
_LAST_LOOKUP_NOTE = "\n\nThat was the last lookup for now. Go on with what you have."

Envelope = Callable[[Json], Json]


@dataclass
class LatestRequest:
    """Where a proxy serves one agent, a summary that follows a side request is of the conversation before that."""

    conversation: str = ""
    was_side: bool = False


class Turn:
    def __init__(
        self,
        route: Route,
        original: bytes,
        body: Json,
        caller: Caller,
        sender: Sender,
        options: Options,
        envelope: Envelope,
    ) -> None:
        """`body` is the request, and `envelope` makes of it what is sent."""
        self.api, self.caller, self.counts = route.api, caller, route.counts
        self.original = self.content = original  # `content` is what to send next
        self.streams = route.streams or body.get("stream") is True
        self.conversation = ""
        self.scratch: OpenConversation | None = None  # a side request works on this, and nothing of it is stored
        self._sender = sender
        self._is_self_contained = False
        self._forgotten: Collection[str] = ()
        self.rounds = 0  # of recall
        self.folded = False
        self.fitted: Fitted | None = None
        self.is_as_fitted = False  # nothing was added to `content` since, so its usage can be compared with our count
        self._body, self._options, self._envelope = body, options, envelope
        self._history = self._given = route.api.history(body)
        self._output_tokens = route.api.output_tokens(body)
        self._system = route.api.system(body)
        self._stamp = ""
        self._tools = body.get("tools")
        # Whether we offer the recall tool, and hide its calls from the client.
        offers = options.recall_tool and sender.side is not Side.APART and not route.compacts
        self.hides = offers and route.api.takes_recall_tool(body) and self._can_add_recall_tool()
        if self.hides:
            self._tools = route.api.with_tool(objects_in(self._tools), RecallTool.definition(route.api.format))
        named = self._named_model = route.model or body.get("model")
        model = options.settings.model or (named[:LONGEST_MODEL_NAME] if isinstance(named, str) else None)
        self.settings = replace(options.settings, format=route.api.format, model=model or None, warnings=())
        self._limits = LearnedLimits()
        self._finder: ConversationFinder | None = None
        self.guess: int | None = None  # a limit that is worth remembering if the upstream takes the request

    def locate(self, store: Store, namespaces: Namespaces, upstream: str, betas: str) -> None:
        """Finds the owner's namespace, and what is known of the model."""
        if not isinstance(self._given, list) or set(map(type, self._given)) != {dict}:
            raise InputError(f"'{self.api.history_key}' must be a list of objects")
        is_personal = self._options.is_personal and self._sender.agent
        namespace = self.settings.namespace if is_personal else namespaces.of(self.caller, may_write=not self.counts)
        self.settings = replace(
            self.settings, namespace=namespace, user=self.caller.user if self._options.memory else None
        )
        # A limit may depend on the account, and one caller's errors must not shorten the requests of another.
        subject = short_hash(upstream, self.caller.account, self._named_model, "context-1m" in betas)
        self._stored_limits = store.conversation(NAMESPACE, f"limit:{subject}")
        self._limits = read_limits(self._stored_limits)
        self._store = store

    def find_conversation(self, latest: LatestRequest) -> None:
        side, self.conversation = self._sender.side, self.caller.conversation or ""
        self._is_self_contained = side is Side.APART
        if not self.conversation:
            namespace, has_user = self.settings.namespace, bool(self.settings.user)
            finder = ConversationFinder(
                self._store, namespace, self.api, self._given, self._sender.agent, has_user=has_user
            )
            self._is_self_contained |= not finder.has_compacted  # stored messages may be another chat's
            if self.counts or side:
                self.conversation = finder.peek(any_branch=side is Side.APART) or ""
            else:
                compacted = latest.conversation if latest.was_side and finder.has_compacted else None
                self.conversation, self._finder = finder.find_or_start(compacted), finder
            self._forgotten = finder.forgotten_elsewhere(self.conversation)
        if not self.counts:
            latest.was_side = bool(side)
            latest.conversation = latest.conversation if side else self.conversation
        if side and not self.conversation:
            self.conversation = SIDE_CONVERSATION
            settings = replace(self.settings, summarizer=None, embedder=None, user=None)
            self.scratch = OpenConversation(open_store(None), self.conversation, settings)

    @property
    def has_budget(self) -> bool:
        return self._budget() is not None

    def prepare(self, chat: OpenConversation) -> None:
        if self.hides:
            self._stamp = "" if self.caller.conversation else stamp_for(self._system, self._given)
            self._history = chat.inspect(lambda log: with_recall_rounds(log, self.api, self._given, self._stamp))
        if self._sender.side:
            self._prepare_side_request(chat)
        else:
            self._fit_with(chat.trial_fit if self.counts else chat.fit)

    def _prepare_side_request(self, chat: OpenConversation) -> None:
        """It goes as it is if it fits. Otherwise it is fitted on a copy of the conversation, with the folds of that."""
        if self.scratch is None:
            if self._sender.side is Side.COMPACTION and not self.counts:
                self._store_history(chat)
            settings = replace(self.settings, summarizer=None)
            self.scratch = chat = OpenConversation(self._store, self.conversation, settings, access="trial")
        limited = self._limited_settings()
        self._fit_with(lambda request: chat.fit(replace(request, settings=replace(limited, enabled=False))))
        if self.fitted and self.fitted.result.report.tokens_after > (limited.budget or NO_LIMIT):
            self.fitted = None
            self._fit_with(chat.fit)

    def _store_history(self, chat: OpenConversation) -> None:
        """Stores what is about to be compacted, without the prompts. Its latest results come in no other request."""
        said = dropwhile(is_system, without_compaction_prompt(self._history, self._sender.agent))
        history = [*chat.inspect(lambda log: log.opening), *said]
        chat.store(replace(self._request(), messages=history, compacted=True))

    def shorten(self, chat: OpenConversation, overflow: Overflow) -> None:
        """Answers an overflow with a shorter request, if a shorter history is the remedy."""
        assert self.fitted
        if overflow.window and overflow.window != self._limits.window:
            self._learn(window=overflow.window)
        if overflow.input_tokens and self.is_as_fitted:
            chat.learn(overflow.input_tokens, self.fitted)
        if is_excessive(overflow.output_tokens, overflow.window):
            return
        refused_content, refused = self.content, self.fitted
        if overflow.window or overflow.input_tokens:
            self._fit_with(chat.fit)
        if self.content == refused_content:
            guess = max(int(refused.result.report.tokens_after * GUESSED_SHARE), 1)
            self._limits = replace(self._limits, most_input=guess)
            # Our count of a file may be far off, and must not become the limit of every other conversation.
            self.guess = None if overflow.in_bytes or refused.has_attachments else guess
            self._fit_with(chat.fold_deeper)

    def drop_thinking(self, chat: OpenConversation) -> None:
        """Answers a rejected signature with a request that has no thinking."""
        if not self._limits.bound_thinking:
            self._learn(bound_thinking=True)
        self._fit_with(chat.drop_thinking)

    def confirm_guess(self) -> None:
        if self.guess:
            store_limit(self._stored_limits, most_input=self.guess)
            self.guess = None

    def answer(self, chat: OpenConversation, reply: Json) -> None:
        """Adds the reply and the answers to its recall calls to the history."""
        calls = self.api.recall_calls(reply)
        answers = chat.answer_recall(self._request(), [call.arguments for call in calls])
        self._history = [*self._history, *self._round(reply, calls, answers)]
        self._fit_with(chat.fit)

    @property
    def keeps_reply(self) -> bool:
        """Whether the reply is to be stored as it comes, for the user's other chats."""
        return bool(self.settings.user) and not self._sender.side and self.api.wants_one_reply(self._body)

    def store_reply(self, chat: OpenConversation, reply: Json) -> None:
        assert self.fitted
        chat.store_reply(self._request(), self.fitted, self.api.messages(reply))

    def answer_with_failure(self, reply: Json) -> None:
        """Adds a round to the request that was last sent, which tells the model that the lookup failed."""
        calls, sent = self.api.recall_calls(reply), load_object(self.content) or {}
        added = self._round(reply, calls, ["Error: the earlier conversation cannot be read just now."] * len(calls))
        self.content = dump({**sent, self.api.history_key: [*self.api.history(sent), *added], **self._tool_fields()})
        self.is_as_fitted = False

    def _round(self, reply: Json, calls: Sequence[Call], texts: Sequence[str]) -> list[Json]:
        note = _LAST_LOOKUP_NOTE if self.rounds >= MOST_RECALL_ROUNDS - 1 else ""
        results = [(call, text + note + self._stamp) for call, text in zip(calls, texts, strict=True)]
        return [*self.api.messages(reply), *FORMATS[self.api.format].answer(results)]

    def _learn(self, **learned: int) -> None:
        store_limit(self._stored_limits, **learned)
        self._limits = replace(read_limits(self._stored_limits), most_input=self._limits.most_input)

    def _budget(self) -> int | None:
        budget = self._limits.budget(self.settings, self._output_tokens)
        if self.settings.budget or not self._options.is_personal:
            return budget
        return min(budget or NO_LIMIT, self._limits.agent_budget(self.settings))

    def _limited_settings(self) -> Settings:
        limits, budget = self._limits, self._budget()
        return replace(
            self.settings,
            budget=budget or NO_LIMIT,
            enabled=bool(budget or limits.bound_thinking),
            bound_thinking=limits.bound_thinking or self.settings.bound_thinking,
        )

    def _request(self) -> FitRequest:
        schema = self.api.reply_schema(self._body)  # it costs as much as a tool
        return FitRequest(
            self._history,
            self._system,
            [*(self._tools or ()), schema] if schema else self._tools,
            agent=self._sender.agent,
            settings=self._limited_settings(),
            self_contained=self._is_self_contained,
            forgotten=self._forgotten,
            copy_messages=False,
        )

    def _fit_with(self, operation: Callable[[FitRequest], Fitted]) -> None:
        """Fits the history with one of the conversation's operations, and makes that the body to send next."""
        fitted = operation(self._request())
        result = fitted.result
        body = {**self._body, **self._tool_fields()}
        if result.messages != self._given:
            body[self.api.history_key] = result.messages
        if self._options.cache_markers and self.api.takes_cache_markers and not markers.has_markers(self.original):
            body = markers.with_markers(body)
        if self.api.takes_cache_markers and fitted.cache_points.ends:
            body = markers.at_cache_points(body, fitted.cache_points)
        if result.report.tokens_after < result.report.tokens_before and self._finder:
            self._finder.share()
        self.content = self.original if body == self._body else dump(self._envelope(body))
        self.fitted, self.is_as_fitted = fitted, True
        self.folded |= result.report.folded

    def _tool_fields(self) -> Json:
        """The body's fields that offer the recall tool, or that forbid it after the last round."""
        if not self.hides:
            return {}
        if self.rounds < MOST_RECALL_ROUNDS:
            return {"tools": self._tools}
        if (own := self._body.get("tools")) and self.api.demands_call(self._body):
            return {"tools": own}
        return {"tools": self._tools, **self.api.forbidding_calls(self._body)}  # signed thinking needs the same tools

    def _can_add_recall_tool(self) -> bool:
        """False if the client has a tool of that name, or if `tools` is malformed and must reach the upstream so."""
        listed = objects_in(self._tools)
        return self._tools in (None, listed) and RECALL_TOOL not in self.api.tool_names(listed)
