"""The context engine for one of OpenClaw's sessions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ctxfold.folding.limits import DEFAULT_BUDGET
from ctxfold.formats.catalog import claude_version, model_facts
from ctxfold.history import Json
from ctxfold.integrations.openclaw.chat import Chat
from ctxfold.integrations.openclaw.messages import Translation
from ctxfold.integrations.openclaw.turn import Turn
from ctxfold.report import Report, Result
from ctxfold.settings.loading import load_settings
from ctxfold.text.tokens import Tokenizer, tokenizer

DEFAULT_STORE = "conversations.db"
# Of the budget, for all that ctxfold cannot shorten. Past it the request goes over, rather than lose the user's rules.
MOST_FIXED_SHARE = 0.9
# Reported usage teaches the token ratio only if no more than this share of the request was an estimate.
MOST_ESTIMATED_SHARE = 0.1
# Of the messages that OpenClaw shows, once it no longer shows all: less makes folds rarer, more keeps more in view.
AHEAD_SHARE = 0.4
_FILLER = " x"  # one token
_RETRIED = ("overflow", "timeout_recovery")  # causes of a compaction after which OpenClaw runs the turn again


class Engine:
    """Each call brings all that its answer needs, so another process can take over at any time."""

    def __init__(self, conversation_id: str, given: Json, *, incognito: bool) -> None:
        self.given = given
        # With a file named, the other keys are keywords that win over it.
        settings = load_settings(**given) if "config" in given else load_settings(given)
        store = None if incognito else settings.store or DEFAULT_STORE
        self._settings = replace(settings, store=store, format="anthropic")
        self._chat = Chat(conversation_id, self._settings)
        self._frame: int | None = None  # tokens of the system prompt and the tools
        self._is_fold_due = False

    def assemble(self, turn: Turn) -> Json:
        is_early = turn.is_starting and turn.is_embedded
        is_measured = self._frame is not None and self._chat.settings.model == (self._settings.model or turn.model)
        if not self._settings.enabled or (is_early and not is_measured):
            # A fold made on a guess would stay. The call that comes before the request has the sizes.
            return {"messages": turn.places, "tokens": 0}
        if not is_early:
            self._measure(turn)
        translation = Translation(turn.messages, turn.prompt)
        # Thinking that is bound to its prefix forbids a fold in the middle of a turn.
        unseen = 0 if self._chat.settings.bound_thinking else turn.unseen_tokens(self._tokenizer)
        result = self._fit(translation, unseen + self._tokenizer.count(translation.summary), turn.prompt)
        sent = [turn.places[item] if isinstance(item, int) else item for item in translation.back(result)]
        return {"messages": sent, "tokens": result.report.tokens_after - result.report.layers["system"]}

    def commit(self, turn: Turn, accepted: list[Json]) -> None:
        """Stores the turn now, whole: OpenClaw shows only the end of a long transcript, and may never show it."""
        if not self._settings.enabled or not accepted:
            return
        self._measure(turn)
        usage = accepted[-1].get("usage") or {}
        reported = int(sum(usage.get(name) or 0 for name in ("input", "cacheRead", "cacheWrite")))
        estimated = turn.unseen_tokens(self._tokenizer)
        was_counted = turn.is_frame_exact and (self._frame or 0) + estimated <= self._most_fixed
        if was_counted and estimated <= reported * MOST_ESTIMATED_SHARE:
            self._chat.learn(reported)
        self._chat.keep(Translation(turn.history_with(accepted)).raws)

    def compact(self, model: str | None, window: int | None, trigger: str | None) -> Json:
        if not self._settings.enabled or self._settings.strategy == "full":
            return {"ok": False, "compacted": False, "reason": "ctxfold's settings turn folding off"}
        if trigger not in _RETRIED:
            if self._frame is None:
                self._aim(model, window)
            before = self._fit_beside(None).report
            if before.messages:
                self._fold(None)
                sizes = {"tokensBefore": before.tokens_after, "tokensAfter": self._fit_beside(None).report.tokens_after}
                if sizes["tokensAfter"] < sizes["tokensBefore"]:
                    return {"ok": True, "compacted": True, "result": sizes}
                return {"ok": True, "compacted": False, "reason": "already compacted"}
        # What has to be folded is not here yet: it comes with the next call.
        self._is_fold_due = True
        return {"ok": True, "compacted": True}

    def recall(self, arguments: Any) -> str:
        return self._chat.recall_tool()(arguments)

    def close(self) -> None:
        self._chat.close()

    @property
    def _tokenizer(self) -> Tokenizer:
        return tokenizer(model_facts(self._chat.settings.model, None).vocabulary)

    @property
    def _most_fixed(self) -> int:
        return int((self._chat.settings.budget or DEFAULT_BUDGET) / self._chat.ratio * MOST_FIXED_SHARE)

    def _aim(self, named: str | None, ceiling: int | None) -> None:
        settings = self._settings
        model = settings.model or named
        budget = int(min(filter(None, (settings.budget, ceiling)), default=DEFAULT_BUDGET))
        # The format is ours, and says nothing of the model.
        is_claude = claude_version((model or "").lower()) is not None
        bound = settings.bound_thinking
        if bound is None:
            bound = is_claude and model_facts(model, settings.format).bound_thinking
        self._chat.settings = replace(settings, model=model, budget=budget, bound_thinking=bound)

    def _measure(self, turn: Turn) -> None:
        self._aim(turn.model, turn.ceiling)
        self._frame = turn.frame_tokens(self._tokenizer) if turn.is_embedded else 0
        if self._frame > self._most_fixed:
            self._chat.warn_once(
                f"OpenClaw's system prompt and tools leave no room in a budget of {self._chat.settings.budget:,}. "
                "Requests will be larger than that, with almost no history."
            )

    def _fit(self, translation: Translation, unseen: int, prompt: str) -> Result:
        raws = translation.raws
        # With no user message in it, the history is the end of one long turn, and does not replace the earlier ones.
        result = self._fit_beside(raws, unseen, prompt, compacted=len(raws) > 1 and not translation.has_user_message)
        # OpenClaw drops the start of a long transcript turn by turn. Unless a fold gets ahead, each turn needs one.
        if result.report.folded and self._chat.has_lost_its_start and _share_in_view(result.report) > 1 - AHEAD_SHARE:
            self._fold(raws, max(int(len(raws) * AHEAD_SHARE), 1))
        elif self._is_fold_due and not result.report.folded:
            self._fold(raws)
        else:
            self._is_fold_due = False
            return result
        return self._fit_beside(raws, unseen, prompt)

    def _fit_beside(
        self, raws: list[Json] | None, unseen: int = 0, prompt: str = "", *, compacted: bool = False
    ) -> Result:
        """Filler stands for the parts of a request that only OpenClaw holds."""
        fixed = min((self._frame or 0) + unseen, self._most_fixed - self._tokenizer.count(prompt))
        return self._chat.fit(raws, system=_FILLER * fixed, compacted=compacted)

    def _fold(self, raws: list[Json] | None, most_messages: int | None = None) -> None:
        """To a share of the history alone. A share of the whole request may be less than the system prompt."""
        usual = self._chat.settings
        most = min(filter(None, (most_messages, usual.max_hot_messages)), default=None)
        self._chat.settings = replace(usual, max_hot_messages=most)
        try:
            self._chat.fold()
            self._chat.fit(raws)
        finally:
            self._chat.settings, self._is_fold_due = usual, False


def _share_in_view(report: Report) -> float:
    return sum(fate.tokens_after > 0 for fate in report.messages) / max(len(report.messages), 1)
