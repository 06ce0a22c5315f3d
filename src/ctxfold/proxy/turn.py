"""What is sent for one request of a client. Each step returns the next `Attempt`. They block, and run in a thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile
from typing import Any

from ctxfold.core import LEAST_AGENT_BUDGET, FitRequest, Fitted, MemoryTool, OpenConversation, agent_budget
from ctxfold.errors import BudgetError
from ctxfold.formats import is_system
from ctxfold.formats.streams import load_object
from ctxfold.history import Json
from ctxfold.proxy.client_request import ClientRequest
from ctxfold.proxy.learned_limits import LearnedLimits, is_excessive, read_limits, store_limit
from ctxfold.proxy.options import Options
from ctxfold.proxy.overflow import Complaint, Overflow, complaints_in, read_overflow
from ctxfold.proxy.placing import Place
from ctxfold.proxy.recall_rounds import restored_history, stamp_for
from ctxfold.proxy.senders import Side, without_compaction_prompt
from ctxfold.settings import SAME_MODEL
from ctxfold.stores.base import StoredConversation
from ctxfold.text.json_codec import encode_json

# Enough to page through a long file. The last answer says that it is the last, and the next call is refused. Only
# after that is the tool taken away, which costs the cache.
MOST_LOOKUPS = 12
MOST_RECALL_ROUNDS = MOST_LOOKUPS + 1
MOST_OVERFLOWS = 2  # that are answered with a shorter request
# The share of a refused request's size to try next, if the error states no limit. Less loses room; more risks a retry.
GUESSED_SHARE = 0.75
NO_LIMIT = 10**9
_LAST_LOOKUP_NOTE = "\n\nThat was the last lookup for now. Go on with your work, and look again after your next step."
_NO_MORE_LOOKUPS = "Error: too many lookups in a row. Go on with what you have."


@dataclass(frozen=True, slots=True)
class Draft:
    """What an attempt is fitted from."""

    history: Sequence[Json]  # the client's, with the recall rounds that it never saw
    limits: LearnedLimits
    cleared_tokens: int = 0  # that the client has cleared from old results, and we have put back
    rounds: int = 0  # of recall, for this request
    overflows: int = 0
    mended_thinking: bool = False
    least_budget: int = 0  # if what may not be cut has outgrown the budget that we chose
    withholds_tool: bool = False  # the upstream has refused the history with the recall tool


@dataclass(frozen=True, slots=True)
class Attempt:
    """One request to the upstream."""

    content: bytes
    draft: Draft
    fitted: Fitted
    is_as_fitted: bool = True  # nothing was added to `content`, so its usage can be compared with our count
    asks_for_usage: bool = False  # which the client did not, and so must not get
    guess: int | None = None  # a limit that is worth remembering if the upstream takes the request


@dataclass(frozen=True, slots=True)
class Turn:
    request: ClientRequest
    place: Place
    options: Options
    lessons: StoredConversation  # what the upstream's errors have shown about this model

    def first(self, chat: OpenConversation) -> Attempt:
        draft = self._first_draft(chat)
        side = self.request.sender.side
        if not side:
            return self._fit(chat.trial_fit if self.request.route.counts else chat.fit, draft)
        if side is not Side.APART and self.place.is_stored:  # with the conversation's folds, it is read from the cache
            return self._fit(chat.fit, draft)
        # Any other side request goes as it is if it fits.
        as_it_is = self._fit(chat.fit, draft, may_change=False)
        fits = as_it_is.fitted.result.report.tokens_after <= (self.budget(draft) or NO_LIMIT)
        return as_it_is if fits else self._fit(chat.fit, draft)

    def after_error(self, chat: OpenConversation, refused: Attempt, status: int, error: bytes) -> Attempt:
        """A request that may not get this error again, or else the same one."""
        draft, complaints = replace(refused.draft, mended_thinking=True), complaints_in(status, error)
        if Complaint.STALE_THINKING in complaints and not refused.draft.mended_thinking:
            return replace(self._fit(chat.drop_thinking, self._learn(draft, bound_thinking=True)), guess=refused.guess)
        if Complaint.MISSING_THINKING in complaints and not refused.draft.mended_thinking:
            # Ours is put back. A plain chat has none, and needs none without our tool.
            draft = replace(draft, withholds_tool=not self.request.api.tools(self.request.body))
            return self._fit(chat.fit, self._learn(draft, bound_thinking=False))
        if refused.asks_for_usage and Complaint.USAGE_OPTION in complaints:
            return self._fit(chat.fit, self._learn(refused.draft, gives_usage=False))
        if self._added_tools_unasked and Complaint.TOOLS in complaints:
            return self._fit(chat.fit, self._learn(refused.draft, takes_tools=False))
        overflow = read_overflow(status, error)
        return self._shorter(chat, refused, overflow) if overflow and draft.overflows < MOST_OVERFLOWS else refused

    def _shorter(self, chat: OpenConversation, refused: Attempt, overflow: Overflow) -> Attempt:
        """The answer to an overflow: a shorter request, if a shorter history is the remedy."""
        draft = replace(refused.draft, overflows=refused.draft.overflows + 1)
        if overflow.window:
            draft = self._learn(draft, window=overflow.window)
        if overflow.input_tokens and refused.is_as_fitted:
            chat.learn(overflow.input_tokens, refused.fitted)
        if is_excessive(overflow.output_tokens, overflow.window):
            return refused
        again = self._fit(chat.fit, draft) if overflow.window or overflow.input_tokens else refused
        if again.content != refused.content:
            return again
        guess = max(int(refused.fitted.result.report.tokens_after * GUESSED_SHARE), 1)
        deeper = self._fit(chat.fold_deeper, replace(draft, limits=replace(draft.limits, most_input=guess)))
        # Our count of a file may be far off, and must not become the limit of every other conversation.
        return deeper if overflow.in_bytes or refused.fitted.has_attachments else replace(deeper, guess=guess)

    def with_answers(self, chat: OpenConversation, sent: Attempt, reply: Json) -> Attempt:
        """The request that goes on after a reply that calls our tools."""
        draft = replace(sent.draft, rounds=sent.draft.rounds + 1)
        calls = self.request.api.recall_calls(reply)
        if draft.rounds > MOST_LOOKUPS:
            answers = [_NO_MORE_LOOKUPS] * len(calls)
        else:
            answers = chat.answer_recall(self._fit_request(draft), calls)
        return self._fit(chat.fit, replace(draft, history=[*draft.history, *self._round(draft, reply, answers)]))

    def with_failed_lookup(self, sent: Attempt, reply: Json) -> Attempt:
        """The same without the store: it tells the model that the lookup failed."""
        api, body = self.request.api, load_object(sent.content) or {}
        draft = replace(sent.draft, rounds=sent.draft.rounds + 1)
        failures = ["Error: the earlier conversation cannot be read just now."] * len(api.recall_calls(reply))
        history = [*api.history(body), *self._round(draft, reply, failures)]
        content = encode_json(self._with_our_tool(api.with_history(body, history), draft, sent.fitted))
        return replace(sent, content=content, draft=draft, is_as_fitted=False, guess=None)

    def store_compacted(self, chat: OpenConversation) -> None:
        """Stores what is about to be compacted, without the prompts. Its latest results come in no other request."""
        draft = self._first_draft(chat)
        said = dropwhile(is_system, without_compaction_prompt(draft.history, self.request.sender.agent))
        history = [*chat.inspect(lambda log: log.opening), *said]
        chat.store(replace(self._fit_request(draft), messages=history, compacted=True))

    @property
    def keeps_reply(self) -> bool:
        """Whether the reply is to be stored as it comes, for the user's other chats."""
        request = self.request
        return bool(self.place.settings.user) and not request.sender.side and request.api.wants_one_reply(request.body)

    def store_reply(self, chat: OpenConversation, sent: Attempt, reply: Json) -> None:
        chat.store_reply(self._fit_request(sent.draft), sent.fitted, self.request.api.messages(reply))

    def record_usage(self, chat: OpenConversation, usages: Sequence[tuple[object, Attempt]]) -> None:
        for usage, sent in usages:
            fitted, model, purpose = sent.fitted, self.place.settings.model or "", self.options.purpose
            cleared = sent.draft.cleared_tokens * fitted.result.report.tokens_after // max(fitted.counted_tokens, 1)
            chat.record_usage(usage, model=model, request=fitted.last, purpose=purpose, cleared=cleared)
            if self.options.shadow and fitted.result.messages == self.request.history:  # it went as we counted it
                chat.learn(usage, fitted)

    def budget(self, draft: Draft) -> int | None:
        settings, ceiling = self.place.settings, self._ceiling(draft)
        if settings.budget or not self.options.is_personal:
            return ceiling
        return min(ceiling or NO_LIMIT, max(agent_budget(settings.model, draft.limits.window), draft.least_budget))

    @property
    def _added_tools_unasked(self) -> bool:
        """Whether a plain chat has the memory tool, which its model may not take."""
        return MemoryTool in self.request.offered and not self.request.api.tools(self.request.body)

    def _ceiling(self, draft: Draft) -> int | None:
        """What the user or the model allows."""
        return draft.limits.budget(self.place.settings, self.request.api.output_tokens(self.request.body))

    def _first_draft(self, chat: OpenConversation) -> Draft:
        request, history, cleared = self.request, self.request.history, 0
        # With only the model's window for a budget, an agent's own way of saving room stands.
        agent = request.sender.agent if self.options.is_personal or self.place.settings.budget else ""
        if request.sender.side is not Side.APART and (request.hides or request.sender.side or agent):
            restore = partial(restored_history, api=request.api, history=history, stamp=self._stamp(), agent=agent)
            history, cleared = chat.inspect(restore)
        return Draft(history, read_limits(self.lessons), cleared)

    def _stamp(self) -> str:
        request = self.request
        return "" if request.caller.conversation else stamp_for(request.api.system(request.body), request.history)

    def _round(self, draft: Draft, reply: Json, answers: Sequence[str]) -> list[Json]:
        api = self.request.api
        ending = (_LAST_LOOKUP_NOTE if draft.rounds == MOST_LOOKUPS else "") + self._stamp()
        results = [(call, text + ending) for call, text in zip(api.recall_calls(reply), answers, strict=True)]
        return [*api.messages(reply), *api.wire.answer(results)]

    def _learn(self, draft: Draft, **learned: Any) -> Draft:
        if (limits := replace(draft.limits, **learned)) != draft.limits:
            store_limit(self.lessons, **learned)
        return replace(draft, limits=limits)

    def _fit_request(self, draft: Draft, *, may_change: bool = True) -> FitRequest:
        request, place, budget = self.request, self.place, self.budget(draft)
        schema = request.api.reply_schema(request.body)  # it costs as much as a tool
        is_bound = draft.limits.bound_thinking
        settings = replace(
            place.settings,
            budget=budget or NO_LIMIT,
            is_budget_guessed=budget != self._ceiling(draft),
            most_budget=self._ceiling(draft),
            fold_tools=place.settings.fold_tools and request.hides,  # a client's own recall tool knows nothing of ours
            enabled=may_change and bool(budget or is_bound or place.settings.user),
            bound_thinking=place.settings.bound_thinking if is_bound is None else is_bound,
        )
        return FitRequest(
            draft.history,
            request.api.system(request.body),
            [*(request.tools or ()), schema] if schema else request.tools,
            agent=request.sender.agent,
            tool_choice=request.api.tool_choice(request.body),
            settings=settings,
            self_contained=place.is_self_contained,
            forgotten=place.forgotten,
            has_client=True,
            copy_messages=False,
        )

    def _fit(self, operation: Callable[[FitRequest], Fitted], draft: Draft, *, may_change: bool = True) -> Attempt:
        """Fits the draft with one of the conversation's operations, and writes the body."""
        request = self.request
        try:
            fitted = operation(self._fit_request(draft, may_change=may_change))
        except BudgetError as error:
            if (budget := self.budget(draft)) is None or budget == self._ceiling(draft):
                raise
            return self._fit(operation, replace(draft, least_budget=budget + error.excess + LEAST_AGENT_BUDGET))
        body = self._with_our_tool(request.body, draft, fitted)
        if fitted.result.messages != request.history:
            body = request.api.with_history(body, fitted.result.messages)
        if self.options.cache_markers:
            body = request.api.with_markers(body, request.content, str(request.model))
        if fitted.cache_points.ends:
            body = request.api.at_cache_points(body, fitted.cache_points)
        if self.place.finder:
            self.place.finder.share_if_folded(fitted.result.report)
        # `serve` leaves a request byte for byte as it came, unless it makes calls of its own for it.
        may_ask = self.options.is_personal or request.hides or self.place.settings.summarizer == SAME_MODEL
        asking = request.api.asking_for_usage(body) if may_ask and draft.limits.gives_usage else body
        return Attempt(request.encode(asking), draft, fitted, asks_for_usage=asking is not body)

    def _with_our_tool(self, body: Json, draft: Draft, fitted: Fitted) -> Json:
        """The body with our tools, which are gone or forbidden after the last round."""
        request, api = self.request, self.request.api
        if not request.hides or draft.withholds_tool or (self._added_tools_unasked and not draft.limits.takes_tools):
            return body
        tools, own = request.tools, api.tools(request.body)
        if folded := fitted.result.report.folded_tools:
            schema = api.reply_schema(request.body)
            tools = [tool for tool in fitted.result.tools or () if tool != schema]
        if draft.rounds < MOST_RECALL_ROUNDS:
            return api.with_tools(body, tools)
        if own and not folded:
            return api.with_tools(body, own)
        return api.forbidding_calls(api.with_tools(body, tools))  # signed thinking needs the same tools
