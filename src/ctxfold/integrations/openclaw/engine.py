"""The context engine for one of OpenClaw's sessions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ctxfold.core import DEFAULT_BUDGET, FitRequest, Fitted, OpenConversation, log_once
from ctxfold.formats.blocks import without
from ctxfold.formats.catalog import claude_version, model_facts
from ctxfold.formats.usage import input_tokens
from ctxfold.history import Json
from ctxfold.integrations.openclaw.messages import Translation
from ctxfold.integrations.openclaw.turn import Turn
from ctxfold.report import Report, Result
from ctxfold.settings.loading import load_settings
from ctxfold.stores import open_store
from ctxfold.text.tokens import Tokenizer, tokenizer

DEFAULT_STORE = "conversations.db"
# Of the budget, for all that ctxfold cannot shorten. Past it the request goes over, rather than lose the user's rules.
MOST_FIXED_SHARE = 0.9
# Reported usage teaches the token ratio only if no more than this share of the request was an estimate.
MOST_ESTIMATED_SHARE = 0.1
# The share of messages kept whole once OpenClaw drops old ones: less makes folds rarer, more keeps more in view.
IN_VIEW_SHARE = 0.4
_FILLER = " x"  # one token
_RETRIED = ("overflow", "timeout_recovery")  # causes of a compaction after which OpenClaw runs the turn again


class Engine:
    """Answers OpenClaw's calls for one session. Each brings all that it needs, so another process can take over."""

    def __init__(self, conversation_id: str, given: Json, *, incognito: bool) -> None:
        # With a file named, the other keys are keywords that win over it.
        settings = load_settings(**given) if "config" in given else load_settings(given)
        store = None if incognito else settings.store or DEFAULT_STORE
        self._configured = replace(settings, store=store, format="anthropic")
        self._settings = self._configured  # with the model and the budget of the latest turn
        self._warn, self._store = log_once(), open_store(store)
        try:
            self._chat = OpenConversation(self._store, conversation_id, self._configured, warn=self._warn)
        except BaseException:
            self._store.close()
            raise
        self._prompt_tokens: int | None = None  # of the system prompt and the tools
        self._is_fold_due = False

    def assemble(self, turn: Turn) -> Json:
        is_early = turn.is_starting and turn.is_embedded
        is_measured = self._prompt_tokens is not None and self._settings.model == (self._configured.model or turn.model)
        if not self._configured.enabled or (is_early and not is_measured):
            # The prompt's size is not known yet, and a fold made on a guess would stay. A later call has the size.
            return {"messages": turn.places, "tokens": 0}
        if not is_early:
            self._measure(turn)
        translation = Translation(turn.messages, turn.prompt)
        # Thinking that is bound to its prefix forbids a fold in the middle of a turn.
        unseen = 0 if self._settings.bound_thinking else turn.unseen_tokens(self._tokenizer)
        result = self._fit(translation, unseen + self._tokenizer.count(translation.summary), turn.prompt)
        sent = [turn.places[item] if isinstance(item, int) else item for item in translation.back(result)]
        return {"messages": sent, "tokens": result.report.tokens_after - result.report.layers["system"]}

    def commit(self, turn: Turn, accepted: list[Json]) -> None:
        """Stores the turn now, whole: OpenClaw shows only the end of a long transcript, and may never show it."""
        if not self._configured.enabled or not accepted:
            return
        self._measure(turn)
        usages = [without(message.get("usage") or {}, "cost") for message in accepted]  # that is OpenClaw's estimate
        reported = input_tokens(usages[-1]) or 0
        self._chat.record_usage(*usages, model=self._settings.model, may_repeat=True)
        estimated = turn.unseen_tokens(self._tokenizer)
        was_counted = turn.shows_prompt_and_tools and (self._prompt_tokens or 0) + estimated <= self._most_fixed_tokens
        if was_counted and estimated <= reported * MOST_ESTIMATED_SHARE:
            self._chat.learn(reported, settings=self._settings)
        self._chat.store(FitRequest(Translation(turn.history_with(accepted)).raws, settings=self._settings))

    def compact(self, model: str | None, window: int | None, trigger: str | None) -> Json:
        if not self._configured.enabled or self._configured.strategy == "full":
            return {"ok": False, "compacted": False, "reason": "ctxfold's settings turn folding off"}
        if trigger not in _RETRIED:
            if self._prompt_tokens is None:
                self._set_model_and_budget(model, window)
            before = self._fit_with_filler(None).result.report
            if before.messages:
                self._fold(None)
                sizes = {
                    "tokensBefore": before.tokens_after,
                    "tokensAfter": self._fit_with_filler(None).result.report.tokens_after,
                }
                if sizes["tokensAfter"] < sizes["tokensBefore"]:
                    return {"ok": True, "compacted": True, "result": sizes}
                return {"ok": True, "compacted": False, "reason": "already compacted"}
        # The history to fold only arrives with the next call.
        self._is_fold_due = True
        return {"ok": True, "compacted": True}

    def recall(self, arguments: Any) -> str:
        return self._chat.recall_tool(self._settings)(arguments)

    def close(self) -> None:
        self._chat.close()
        self._store.close()

    @property
    def _tokenizer(self) -> Tokenizer:
        return tokenizer(model_facts(self._settings.model, None).vocabulary)

    @property
    def _most_fixed_tokens(self) -> int:
        """The most of our tokens that may go to what ctxfold cannot shorten."""
        settings = self._settings
        learned = self._chat.inspect(lambda log: log.ratios.get(settings.model or ""))
        ratio = learned or model_facts(settings.model, settings.format).margin
        return int((settings.budget or DEFAULT_BUDGET) / ratio * MOST_FIXED_SHARE)

    def _set_model_and_budget(self, named: str | None, ceiling: int | None) -> None:
        settings = self._configured
        model = settings.model or named
        budget = int(min(filter(None, (settings.budget, ceiling)), default=0)) or None
        # Every model's messages are translated to Anthropic's format, so only the name tells whether it is Claude.
        is_claude = claude_version((model or "").lower()) is not None
        bound = settings.bound_thinking
        if bound is None:
            bound = is_claude and model_facts(model, settings.format).bound_thinking
        self._settings = replace(settings, model=model, budget=budget, bound_thinking=bound)

    def _measure(self, turn: Turn) -> None:
        self._set_model_and_budget(turn.model, turn.ceiling)
        self._prompt_tokens = turn.prompt_and_tool_tokens(self._tokenizer) if turn.is_embedded else 0
        if self._prompt_tokens > self._most_fixed_tokens:
            self._warn(
                f"OpenClaw's system prompt and tools leave no room in a budget of {self._settings.budget:,}. "
                "Requests will be larger than that, with almost no history."
            )

    def _fit(self, translation: Translation, unseen: int, prompt: str) -> Result:
        raws = translation.raws
        # With no user message in it, the history is the end of one long turn, and does not replace the earlier ones.
        compacted = len(raws) > 1 and not translation.has_user_message
        fitted = self._fit_with_filler(raws, unseen, prompt, compacted=compacted)
        result = fitted.result
        # OpenClaw drops the start of a long transcript turn by turn. Unless a fold gets ahead, each turn needs one.
        if result.report.folded and fitted.dropped and _share_in_view(result.report) > 1 - IN_VIEW_SHARE:
            self._fold(raws, max(int(len(raws) * IN_VIEW_SHARE), 1))
        elif self._is_fold_due and not result.report.folded:
            self._fold(raws)
        else:
            self._is_fold_due = False
            return result
        return self._fit_with_filler(raws, unseen, prompt).result

    def _fit_with_filler(
        self, raws: list[Json] | None, unseen: int = 0, prompt: str = "", *, compacted: bool = False
    ) -> Fitted:
        """Fits with a system prompt of filler, as large as the parts of a request that only OpenClaw holds."""
        fixed = min((self._prompt_tokens or 0) + unseen, self._most_fixed_tokens - self._tokenizer.count(prompt))
        if unseen and fixed < (self._prompt_tokens or 0) + unseen and self._configured.budget:
            self._warn(
                "A turn is passing the budget. OpenClaw stops one to be folded only at the model's contextTokens."
            )
        return self._chat.fit(FitRequest(raws, _FILLER * fixed, compacted=compacted, settings=self._settings))

    def _fold(self, raws: list[Json] | None, most_messages: int | None = None) -> None:
        """Folds without filler, since a share of the whole request may be less than the system prompt."""
        most = min(filter(None, (most_messages, self._settings.max_hot_messages)), default=None)
        self._is_fold_due = False
        self._chat.fold_deeper(FitRequest(raws, settings=replace(self._settings, max_hot_messages=most)))


def _share_in_view(report: Report) -> float:
    return sum(fate.tokens_after > 0 for fate in report.messages) / max(len(report.messages), 1)
