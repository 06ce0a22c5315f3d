"""One request of a client, and what is sent for it in each round. All of this blocks, and runs in a thread."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ctxfold.core.recall_tool import RecallTool
from ctxfold.errors import InputError
from ctxfold.formats import FORMATS
from ctxfold.history import Call, Json
from ctxfold.proxy import markers
from ctxfold.proxy.apis import Route
from ctxfold.proxy.callers import Caller, short_hash
from ctxfold.proxy.chats import Chat, Measure
from ctxfold.proxy.detours import stamp_for
from ctxfold.proxy.lessons import Lessons, is_excessive, read_lessons, store_lesson
from ctxfold.proxy.options import NAMESPACE, Options
from ctxfold.proxy.overflow import Overflow
from ctxfold.proxy.prefixes import Trail
from ctxfold.proxy.wire import as_object, dump, load_object, objects_in
from ctxfold.report import Result
from ctxfold.settings import RECALL_TOOL, Settings
from ctxfold.stores.base import Store

# The model is warned with its last answer but one, and may call no tool after the last.
MOST_RECALL_ROUNDS = 4
# Of a request that was too long for no stated reason. A fold then goes well below it.
GUESSED_SHARE = 0.75
NO_LIMIT = 10**9
LONGEST_MODEL_NAME = 200
_LOOKUP_ATTEMPTS = 5
_ENOUGH = "\n\nThat was the last lookup for now. Go on with what you have."


class Turn:
    def __init__(self, route: Route, original: bytes, body: Json, caller: Caller, options: Options) -> None:
        self.api, self.caller, self.counts = route.api, caller, route.counts
        self.original = self.content = original  # `content` is what to send next
        self.streams = body.get("stream") is True
        self.conversation = ""
        self.rounds = 0  # of recall
        self.folded = False
        self.result: Result | None = None
        self.measure: Measure | None = None
        self._body, self._options = body, options
        self._history = self._given = route.api.history(body)
        self._output_tokens = route.api.output_tokens(body)
        self._system = body.get(route.api.system_key) if route.api.system_key else None
        self._stamp = ""
        self._tools = body.get("tools")
        self.hides = options.recall_tool and route.api.takes_recall_tool(body) and _has_room_for_ours(self._tools)
        if self.hides:
            self._tools = [*objects_in(self._tools), RecallTool.definition(route.api.format)]
        named = body.get("model")
        model = options.settings.model or (named[:LONGEST_MODEL_NAME] if isinstance(named, str) else None)
        self.settings = replace(options.settings, format=route.api.format, model=model or None, warnings=())
        if route.counts:  # a count should cost nothing
            self.settings = replace(self.settings, summarizer=None)
        self._lessons = Lessons()
        self._trail: Trail | None = None
        self.guess: int | None = None  # a limit that is worth remembering if the upstream takes the request

    def locate(self, store: Store, upstream: str, betas: str) -> None:
        """Finds the conversation, and what is known of the model."""
        if not isinstance(self._given, list) or not all(isinstance(message, dict) for message in self._given):
            raise InputError(f"'{self.api.history_key}' must be a list of objects")
        # A limit may depend on the account, and one caller's errors must not shorten the requests of another.
        subject = short_hash(upstream, self.caller.account, self._body.get("model"), "context-1m" in betas)
        self._stored_lessons = store.conversation(NAMESPACE, f"limit:{subject}")
        self._lessons = read_lessons(self._stored_lessons)
        if self.caller.conversation:
            self.conversation = self.caller.conversation
            return
        trail = Trail(store, self.caller.namespace, self.api, self._given)
        self.conversation = (trail.peek() or "") if self.counts else trail.follow()
        self._trail = trail

    def prepare(self, chat: Chat) -> None:
        if self.hides:
            chat.settings = self._settings()
            self._stamp = "" if self.caller.conversation else stamp_for(self._system, self._given)
            self._history = chat.with_detours(self.api, self._given, self._stamp)
        self._refit(chat)

    def deepen(self, chat: Chat, overflow: Overflow) -> None:
        """Answers an overflow with a shorter request, if a shorter history is the remedy."""
        assert self.result
        if overflow.window and overflow.window != self._lessons.window:
            self._learn(window=overflow.window)
        if overflow.input_tokens and self.measure:
            chat.calibrate(self.measure, overflow.input_tokens)
        if is_excessive(overflow.output_tokens, overflow.window):
            return
        refused, report = self.content, self.result.report
        if overflow.window or overflow.input_tokens:
            self._refit(chat)
        if self.content == refused:
            guess = max(int(report.tokens_after * GUESSED_SHARE), 1)
            self._lessons = replace(self._lessons, most_input=guess)
            # Our count of a file may be far off, and must not become the limit of every other conversation.
            self.guess = None if overflow.in_bytes or chat.has_attachments(report) else guess
            self._refit(chat, forced=True)  # or the next request, under its usual budget, would undo the fold

    def unsign(self, chat: Chat) -> None:
        """Answers a rejected signature with a request that has no thinking."""
        if not self._lessons.bound_thinking:
            self._learn(bound_thinking=True)
        chat.unsign(self._fit(chat).report)
        self._refit(chat)

    def confirm_guess(self) -> None:
        if self.guess:
            store_lesson(self._stored_lessons, most_input=self.guess)
            self.guess = None

    def answer(self, chat: Chat, reply: Json) -> None:
        """Adds the reply and the answers to its recall calls to the history."""
        calls = self.api.recall_calls(reply)
        added = self._round(reply, calls, self._look_up(chat, calls))
        self._history = [*self._history, *added]
        self._refit(chat)

    def answer_with_failure(self, reply: Json) -> None:
        """For when the conversation cannot be read: the request that was last sent, and a round that says so."""
        calls, sent = self.api.recall_calls(reply), load_object(self.content) or {}
        added = self._round(reply, calls, ["Error: the earlier conversation cannot be read just now."] * len(calls))
        self.content = dump({**sent, self.api.history_key: [*self.api.history(sent), *added], **self._offer()})
        self.measure = None

    def _look_up(self, chat: Chat, calls: Sequence[Call]) -> list[str]:
        for _ in range(_LOOKUP_ATTEMPTS):
            report = self._fit(chat).report  # other requests may have moved the conversation to their branch
            tool = chat.recall_tool()
            answers = [(tool(call.arguments), chat.is_at(report)) for call in calls]
            if all(in_place for _, in_place in answers):
                return [text for text, _ in answers]
        return ["Error: the conversation is busy. Try again."] * len(calls)

    def _round(self, reply: Json, calls: Sequence[Call], texts: Sequence[str]) -> list[Json]:
        note = _ENOUGH if self.rounds >= MOST_RECALL_ROUNDS - 1 else ""
        results = [(call.id, text + note + self._stamp) for call, text in zip(calls, texts, strict=True)]
        return [*self.api.messages(reply), *FORMATS[self.api.format].answer(results)]

    def _learn(self, **learned: int) -> None:
        store_lesson(self._stored_lessons, **learned)
        self._lessons = replace(read_lessons(self._stored_lessons), most_input=self._lessons.most_input)

    def _settings(self) -> Settings:
        lessons = self._lessons
        budget = lessons.budget(self.settings, self._output_tokens)
        return replace(
            self.settings,
            budget=budget or NO_LIMIT,
            enabled=bool(budget or lessons.bound_thinking),
            bound_thinking=lessons.bound_thinking or self.settings.bound_thinking,
        )

    def _fit(self, chat: Chat, *, forced: bool = False) -> Result:
        chat.settings = self._settings()
        if forced:
            chat.fold()
        schema = self.api.reply_schema(self._body)  # it costs as much as a tool
        tools = [*(self._tools or ()), schema] if schema else self._tools
        while True:
            result = chat.fit(self._history, system=self._system, tools=tools, compacted=self.caller.compacts)
            # Without an id, what the client did not send may be another chat's.
            if self.caller.conversation or not chat.undo_graft(result.report):
                return result

    def _refit(self, chat: Chat, *, forced: bool = False) -> None:
        result = self._fit(chat, forced=forced)
        body = {**self._body, **self._offer()}
        if result.messages != self._given:
            body[self.api.history_key] = result.messages
        if self._options.cache_markers and self.api.format == "anthropic" and not markers.has_markers(self.original):
            body = markers.with_markers(body)
        if result.report.tokens_after < result.report.tokens_before and self._trail:
            self._trail.folded()
        self.content = self.original if body == self._body else dump(body)
        self.result, self.measure = result, chat.measure(result.report)
        self.folded |= result.report.folded

    def _offer(self) -> Json:
        """The fields by which the model may look things up, or may no longer."""
        if not self.hides:
            return {}
        if self.rounds < MOST_RECALL_ROUNDS:
            return {"tools": self._tools}
        choice, own = self._body.get("tool_choice"), self._body.get("tools")
        if own and (choice == "required" or as_object(choice).get("type") == "any"):  # the client counts on a call
            return {"tools": own}
        return {"tools": self._tools, "tool_choice": self.api.no_tool}  # signed thinking needs the same tools


def _has_room_for_ours(tools: object) -> bool:
    """A client that brings a tool of this name answers it too. What is no list of tools is the upstream's to judge."""
    listed = objects_in(tools)
    taken = any(RECALL_TOOL in (tool.get("name"), as_object(tool.get("function")).get("name")) for tool in listed)
    return tools in (None, listed) and not taken
