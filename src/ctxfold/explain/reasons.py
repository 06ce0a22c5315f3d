"""Why a request does not show a text that a stored message holds. Each sentence is read from a stored decision."""

from __future__ import annotations

import re
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import Literal, NamedTuple

from ctxfold.explain.request import FittedRequest, Piece
from ctxfold.folding.essentials import TOO_LARGE
from ctxfold.history.records import Configured, Fold, Sent, Shortened

Action = Literal["reduced", "dropped", "folded", "unsent", "replaced", "later", "elsewhere"]


class Reason(NamedTuple):
    action: Action
    text: str
    fold: int | None = None  # the number of the fold that left the text out
    on_arrival: bool = False  # it was cut from a large result before any request had it


class PastFold(NamedTuple):
    number: int  # from 1, over the whole conversation
    fold: Fold
    sent: Sent
    configured: Configured | None


class Reasons:
    def __init__(self, fitted: FittedRequest, pattern: re.Pattern[str]) -> None:
        self._fitted, self._pattern, self._log = fitted, pattern, fitted.inputs.log

    def of(self, piece: Piece) -> Reason:
        fitted, entry = self._fitted, piece.entry
        if entry.number > fitted.count:
            return Reason("later", "It was stored after this request.")
        if entry.depth < 0 and entry not in fitted.inputs.documents:
            if not fitted.knows_settings:
                return Reason("unsent", "The store does not say whether this request had the document.")
            return Reason("unsent", "The document was not passed with this request.")
        if entry.depth >= 0 and not fitted.is_on_line(entry.number):
            return Reason("replaced", "It is on another branch: the history was edited, retried or cut back before it.")
        if piece.is_context and entry is fitted.inputs.request:
            return Reason("reduced", f"The context was {TOO_LARGE}, and this part was cut.")
        if piece.is_context:
            return Reason("unsent", f"Context is sent for its own turn only, and this came with {entry.ref}.")
        if 0 <= entry.depth < fitted.dropped:
            gone = "The client no longer sends this message: it has compacted or cut its own history."
            return Reason("unsent", " ".join((gone, *self._about_the_rest(piece))))
        reason = self._by_the_plan(piece)
        if compaction := fitted.compaction_after(entry):
            hidden = f"The provider compacted the history at {compaction.ref}, and the model sees nothing before that."
            return reason._replace(text=f"{reason.text} {hidden}")
        return reason

    def in_other_chat(self, id: str) -> Reason:
        opening = "The quotations from other chats do not have it." if self._fitted.remembered else ""
        said = (f"It is in another of the user's chats, {id}.", opening, *self._about_recall())
        return Reason("elsewhere", " ".join(filter(None, said)))

    @cached_property
    def folds(self) -> list[PastFold]:
        """Those that led to this request's, oldest first."""
        log, fitted, current = self._log, self._fitted, self._fitted.plan.fold
        found, number = [], 0
        for fold, (sent, configured) in zip(log.folds, log.fold_requests, strict=False):
            number += sent.folded or sent.at is None
            if fold.strategy == current.strategy and (not fold.anchor or fitted.is_on_line(fold.anchor)):
                found.append(PastFold(max(number, 1), fold, sent, configured))
            if fold is current:
                return found
        return []

    def _by_the_plan(self, piece: Piece) -> Reason:
        now = self._effect(self._fitted.plan.fold, piece)
        fresh = None if piece.is_call else self._log.fresh.get((piece.entry.number, piece.result))
        rest = self._about_the_rest(piece) if now == "folded" else self._about_recall()
        if fresh and self._fitted.inputs.limits.preset.folds and not self._pattern.search(fresh.text):
            size = self._fitted.inputs.tokenizer.count(piece.text)
            said = [f"This part was cut when the output arrived: its {size:,} tokens were over fresh_result_tokens."]
            said += ["The message has since been folded."] if now == "folded" else []
            return Reason(now or "reduced", " ".join((*said, *rest)), on_arrival=True)
        if now is None or (past := self._first_to_leave_out(piece)) is None:
            return Reason(now or "dropped", self._outside_any_fold(piece))
        said = [f"Fold {past.number} {self._what_it_did(past, piece)}.", self._why_it_was_made(past)]
        said += [f"The message has since been {now}."] if now != self._effect(past.fold, piece) else []
        return Reason(now, " ".join((*said, *rest)), past.number)

    def _effect(self, fold: Fold, piece: Piece) -> Literal["folded", "dropped", "reduced"] | None:
        """None if this fold leaves the text in its message."""
        entry = piece.entry
        if 0 <= entry.depth < fold.cut and entry.number not in fold.kept:
            return "folded"
        if entry.number in fold.dropped:
            return "dropped"
        short = _shortened(fold, piece)
        return "reduced" if short and not self._pattern.search(short.text) else None

    def _first_to_leave_out(self, piece: Piece) -> PastFold | None:
        """The fold since which no fold has left the text in its message."""
        run = list(takewhile(lambda past: self._effect(past.fold, piece), reversed(self.folds)))
        return run[-1] if run else None

    def _what_it_did(self, past: PastFold, piece: Piece) -> str:
        effect = self._effect(past.fold, piece)
        if effect == "folded":
            return f"folded the oldest messages, up to m{self._fitted.line[past.fold.cut - 1]}"
        if effect == "dropped":
            return "dropped the message, taking it for a bare acknowledgement"
        short = _shortened(past.fold, piece)
        assert short
        if short.reason.startswith("superseded by "):
            later = short.reason.removeprefix("superseded by ")
            return f"left this output out, because {later} has the same output or is of the same call"
        return f"shortened it ({short.reason}), and cut this part"

    def _why_it_was_made(self, past: PastFold) -> str:
        fold, configured = past.fold, past.configured
        when = f"It was made at m{past.sent.last}"
        if past.sent.at:
            when += f", on {datetime.fromisoformat(past.sent.at).astimezone():%Y-%m-%d at %H:%M}"
        if self._fitted.inputs.limits.preset.slides:
            return f"{when}, because the strategy {fold.strategy} keeps only the latest turns."
        if fold.forced:
            return f"{when}, on demand: by fold(), --force, or a provider's refusal of the request's size."
        if configured and configured.fold_on == "message":
            return f"{when}, because fold_on is message."
        most = configured and configured.max_hot_messages
        limit = f" It kept at most {most:,} messages (max_hot_messages)." if most else ""
        if configured and configured.fold_on == "cost":
            return f"{when}, to lower the bill (fold_on is cost) or to keep within a budget of {fold.budget:,}.{limit}"
        if configured and past.sent.before > fold.budget * configured.trigger:
            return f"{when}, to fit a history of {past.sent.before:,} tokens to a budget of {fold.budget:,}.{limit}"
        return f"{when}, under a budget of {fold.budget:,}.{limit}"

    def _about_the_rest(self, piece: Piece) -> list[str]:
        """What the record and recall have of a message that is not sent."""
        fitted, warm = self._fitted, self._fitted.plan.fold.warm
        if not fitted.inputs.settings.enabled or self._pattern.search(warm):
            return []
        quoted = [index for index, past in enumerate(self.folds[:-1]) if self._pattern.search(past.fold.warm)]
        if quoted:
            record = f"The warm layer had the text until fold {self.folds[quoted[-1] + 1].number} wrote it anew."
        elif not fitted.inputs.limits.preset.keeps_record:
            record = f"The strategy {fitted.inputs.settings.strategy} keeps no record, but for likely instructions."
        elif re.search(rf"^{piece.entry.ref}[ .:]", warm, re.MULTILINE):
            record = f"The record quotes from {piece.entry.ref}, but not this part."
        else:
            record = "The record does not quote it."
        return [record, *self._about_recall()]

    def _about_recall(self) -> list[str]:
        fitted = self._fitted
        excerpts = "\n".join(recalled.text for recalled in fitted.plan.recalled.values()).strip()
        if not fitted.inputs.limits.preset.recalls or self._pattern.search(excerpts):
            return []
        return ["The recalled excerpts do not have it." if excerpts else "Nothing was recalled for this request."]

    def _outside_any_fold(self, piece: Piece) -> str:
        message, mended = piece.entry.message, self._fitted.request.mended
        if message.signed and self._fitted.inputs.limits.bound_thinking and not self._pattern.search(message.text):
            return "Thinking is left out once the request before it has changed, since the provider would refuse it."
        if mended:
            return f"The history had to be mended: {'; '.join(mended)}."
        return "The message is in the request without this part."


def _shortened(fold: Fold, piece: Piece) -> Shortened | None:
    key = (piece.entry.number, piece.result)
    return None if piece.is_call else next((s for s in fold.shortened if (s.entry, s.result) == key), None)
