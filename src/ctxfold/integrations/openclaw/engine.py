"""The context engine for one of OpenClaw's sessions."""

from __future__ import annotations

import logging
from typing import Any

from ctxfold.config import load_settings
from ctxfold.conversation import Conversation
from ctxfold.errors import BudgetError
from ctxfold.folding.limits import DEFAULT_BUDGET
from ctxfold.formats.catalog import claude_version, model_facts
from ctxfold.history import Json
from ctxfold.integrations.openclaw.messages import Translation
from ctxfold.integrations.openclaw.turn import Turn
from ctxfold.report import Report, Result
from ctxfold.text.tokens import Tokenizer, tokenizer

DEFAULT_STORE = "conversations.db"
# Of the budget, for all that ctxfold cannot shorten. Past it the request goes over, rather than lose the user's rules.
MOST_FIXED_SHARE = 0.9
# Reported usage teaches the token ratio only if no more than this share of the request was an estimate.
MOST_ESTIMATED_SHARE = 0.1
# Of the messages that OpenClaw shows, once it no longer shows all: less makes folds rarer, more keeps more in view.
AHEAD_SHARE = 0.4
LEAST_TOKENS_FOR_A_RATIO = 1000
_FILLER = " x"  # one token
_RETRIED = ("overflow", "timeout_recovery")  # causes of a compaction after which OpenClaw runs the turn again

logger = logging.getLogger("ctxfold")


class Engine:
    """What it remembers between calls only saves work: another process can take over at any call."""

    def __init__(self, conversation_id: str, given: Json, *, incognito: bool) -> None:
        self.given = given
        self._id = conversation_id
        # With a file named, the other keys are keywords that win over it.
        keywords = given if "config" in given else {"config": given}
        self._settings = load_settings(**keywords)
        store = ":memory:" if incognito else self._settings.store or DEFAULT_STORE
        self._keywords = {**keywords, "store": store, "format": "anthropic"}
        self._chat: Conversation | None = None
        self._model: str | None = None
        self._budget = 0
        self._frame: int | None = None
        self._ratio = 1.0
        self._is_fold_due = False

    def assemble(self, turn: Turn) -> Json:
        is_measured = self._frame is not None and self._model == self._model_for(turn.model)
        if not self._settings.enabled or (turn.is_starting and turn.is_embedded and not is_measured):
            # A fold made on a guess would stay. The call that comes before the request has the sizes.
            return {"messages": turn.places, "tokens": 0}
        if not (turn.is_starting and turn.is_embedded):
            self._measure(turn)
        translation = Translation(turn.messages, turn.prompt)
        # Thinking that is bound to its prefix forbids a fold in the middle of a turn.
        unseen = 0 if self._binds_thinking else turn.unseen_tokens(self._tokenizer)
        result = self._fit(translation, turn.prompt, unseen)
        sent = [turn.places[item] if isinstance(item, int) else item for item in translation.back(result)]
        return {"messages": sent, "tokens": result.report.tokens_after - result.report.layers["system"]}

    def commit(self, turn: Turn, accepted: list[Json]) -> None:
        """Stores the turn now, whole: OpenClaw shows only the end of a long transcript, and may never show it."""
        if not self._settings.enabled or not accepted:
            return
        self._measure(turn)
        usage = accepted[-1].get("usage") or {}
        reported = sum(usage.get(name) or 0 for name in ("input", "cacheRead", "cacheWrite"))
        estimated = turn.unseen_tokens(self._tokenizer)
        is_telling = turn.is_frame_exact and not self._is_crowded_out and estimated <= reported * MOST_ESTIMATED_SHARE
        self._fit(Translation(turn.history_with(accepted)), usage=int(reported) if is_telling else None)

    def compact(self, model: str | None, window: int | None, trigger: str | None) -> Json:
        if not self._settings.enabled or self._settings.strategy == "full":
            return {"ok": False, "compacted": False, "reason": "ctxfold's settings turn folding off"}
        if trigger not in _RETRIED:
            if self._chat is None:
                self._open(model, window)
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
        return (self._chat or self._open(None, None)).recall_tool(arguments)

    def close(self) -> None:
        if self._chat:
            self._chat.close()
            self._chat = None

    @property
    def _tokenizer(self) -> Tokenizer:
        return tokenizer(model_facts(self._model, None).vocabulary)

    @property
    def _is_crowded_out(self) -> bool:
        return (self._frame or 0) * self._ratio > self._budget * MOST_FIXED_SHARE

    @property
    def _binds_thinking(self) -> bool:
        if self._settings.bound_thinking is not None:
            return self._settings.bound_thinking
        is_claude = claude_version((self._model or "").lower()) is not None
        return is_claude and model_facts(self._model, "anthropic").bound_thinking

    def _model_for(self, named: str | None) -> str | None:
        return self._settings.model or named

    def _open(self, model: str | None, ceiling: int | None) -> Conversation:
        model = self._model_for(model)
        budget = int(min(filter(None, (self._settings.budget, ceiling)), default=DEFAULT_BUDGET))
        if self._chat is None or (model, budget) != (self._model, self._budget):
            self.close()
            self._model, self._budget, self._ratio = model, budget, model_facts(model, "anthropic").margin
            sizes: Json = {"model": model, "budget": budget, "bound_thinking": self._binds_thinking}
            self._keywords = {**self._keywords, **sizes}
            self._chat = Conversation(self._id, **self._keywords)
        return self._chat

    def _measure(self, turn: Turn) -> None:
        self._open(turn.model, turn.ceiling)
        is_first = self._frame is None
        self._frame = turn.frame_tokens(self._tokenizer) if turn.is_embedded else 0
        if is_first and self._is_crowded_out:
            logger.warning(
                "OpenClaw's system prompt and tools take about %s tokens, which leaves no room in a budget of %s. "
                "Requests will be larger than the budget, with almost no history.",
                f"{self._frame:,}",
                f"{self._budget:,}",
            )

    def _fit(self, translation: Translation, prompt: str = "", unseen: int = 0, usage: int | None = None) -> Result:
        unseen += self._tokenizer.count(translation.summary)
        # With no user message in it, the history is the end of one long turn, and does not replace the earlier ones.
        is_tail = len(translation.raws) > 1 and not translation.has_user_message
        result = self._fit_beside(translation.raws, unseen, prompt, usage=usage, compacted=is_tail)
        if _only_followed_the_start(result.report):
            self._keep_at_most(max(int(len(translation.raws) * AHEAD_SHARE), 1))
        elif result.report.folded or not self._is_fold_due:
            self._is_fold_due = False
            return result
        self._fold(translation.raws)
        return self._fit_beside(translation.raws, unseen, prompt)

    def _fit_beside(self, raws: list[Json] | None, unseen: int = 0, prompt: str = "", **keywords: Any) -> Result:
        """Filler stands for the parts of a request that only OpenClaw holds."""
        assert self._chat
        most = self._budget / self._ratio * MOST_FIXED_SHARE - self._tokenizer.count(prompt)
        fixed = max(min((self._frame or 0) + unseen, int(most)), 0)
        try:
            result = self._chat.fit(raws, system=_FILLER * fixed, **keywords)
        except BudgetError as error:
            if error.part != "system prompt":
                raise
            # The conversation has learned a higher ratio than this process knows of.
            fixed = max(int(fixed * MOST_FIXED_SHARE * self._budget / (self._budget + error.excess)), 0)
            result = self._chat.fit(raws, system=_FILLER * fixed)
        if fixed >= LEAST_TOKENS_FOR_A_RATIO:
            self._ratio = result.report.layers["system"] / fixed
        return result

    def _fold(self, raws: list[Json] | None) -> None:
        """To a share of the history alone. A share of the whole request may be less than the system prompt."""
        assert self._chat
        self._chat.fold()
        self._chat.fit(raws)
        self._is_fold_due = False

    def _keep_at_most(self, messages: int) -> None:
        self.close()
        most = min(messages, self._settings.max_hot_messages or messages)
        self._chat = Conversation(self._id, **{**self._keywords, "max_hot_messages": most})


def _only_followed_the_start(report: Report) -> bool:
    """OpenClaw drops the start of a long transcript turn by turn. Unless a fold gets ahead, each turn needs one."""
    if not (report.folded and report._start):
        return False
    return sum(fate.tokens_after > 0 for fate in report.messages) > len(report.messages) * (1 - AHEAD_SHARE)
