"""What a fold sends whatever its target.

That is the given pins, the provider's state, the request, standing text, documents, the newest round, and the rounds
that those depend on. They are served from the budget in that order, and shortened only where it leaves no choice.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from ctxfold.errors import BudgetError
from ctxfold.folding import links, wording
from ctxfold.folding.layout import Layout
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.record.assignment import assignment_of
from ctxfold.folding.record.steps import Step
from ctxfold.folding.shorten import LEAST_TOKENS, Piece, own_text, pieces_of, shorten
from ctxfold.folding.standing import StandingText, standing_texts
from ctxfold.folding.task import task_of
from ctxfold.formats.context import tokens_in_context
from ctxfold.history import Entry, Role, Round, Voice, entries_of
from ctxfold.history.records import Shortened
from ctxfold.reading.profiles import is_marked
from ctxfold.reading.rounds import rounds_of
from ctxfold.reducers import reduce
from ctxfold.text.tokens import fair_cap

TOO_LARGE, OLDER_RESULT = "too large for the budget", "older tool result"
# Shares of the room that is left when each is served.
WHOLE_SHARE, REDUCED_SHARE = 0.85, 0.6  # what is larger than the first is reduced to the second
EARLIER_REQUEST_SHARE = 0.4
LEAST_WARM_SHARE = 0.25  # even a huge result leaves some room for the past
TOOL_SEARCHES_SHARE = 0.1
RESULT_TOKENS = 200  # what is left of an older tool result
OPENING_ROUND_ENTRIES = 64


@dataclass
class Essentials:
    inputs: PlanInput
    plan: Plan
    layout: Layout
    spare: int  # what is left of the budget
    question: str = ""  # the words by which reducers judge what is relevant
    held: dict[int, Entry] = field(default_factory=dict)  # sent even if they come before the cut
    shortened: list[Shortened] = field(default_factory=list)
    carried_on: Sequence[Entry] = ()  # earlier requests that a short one, such as "go on", may mean
    assignment: Sequence[Step] = ()
    standing: list[StandingText] = field(default_factory=list)  # of messages that are neither held nor the newest
    pin_tokens: int = 0
    newest_tokens: int = 0
    newest_fits: bool = True
    _known: Sequence[Round] = ()  # the rounds that could be sent, from the provider's latest compaction on
    _paid: dict[int, int] = field(default_factory=dict)  # tokens of standing text, by entry

    def serve(self, rounds: Sequence[Round], newest: int) -> None:
        """`rounds` are those not yet folded; from index `newest` on, the model has not answered them."""
        inputs, fold = self.inputs, self.plan.fold
        task = task_of(inputs, fold)
        requests, self.carried_on, self.question = task.open, task.carried_on, task.question
        self.assignment = assignment_of(inputs.log) if inputs.limits.preset.keeps_record else ()
        last_depth = rounds[newest].start if newest < len(rounds) else len(inputs.log.line)
        kept = (entry for entry in map(inputs.log.entry, fold.kept) if entry.depth >= inputs.log.dropped)
        known = [*rounds_of(list(kept)), *rounds]
        restart = links.last_restart(known)
        self._known = known[restart or 0 :]
        state = [entry for entry in entries_of(self._known) if entry.message.role is Role.STATE]
        compaction = known[restart : restart + 1] if restart is not None else []
        self._take_untouchable(state, [round_ for round_ in compaction if round_.start < last_depth], requests[:1])
        for request in requests[:1]:
            self._hold_request(request)
        for entries in (*([request] for request in requests[1:]), self._opening_thought(), self._task_report()):
            if (tokens := self.size(entries)) <= self.spare * EARLIER_REQUEST_SHARE:
                self._hold(entries, tokens)
        self._take_standing(last_depth)
        self._take_documents()
        self._fit_newest(rounds[newest:], has_past=last_depth > len(self.held))
        if not self.newest_fits:
            self._hold_reduced(compaction, self.spare)
        self._take_tool_searches(last_depth)

    def hold_needed(self, start: int, room: int) -> bool:
        """Holds the rounds that those from this depth on depend on, if all of them fit the room."""

        def is_sent(round_: Round) -> bool:
            return round_.start >= start or round_.entries[0].number in self.held

        return self._hold_reduced(links.needed_rounds(self._known, is_sent), room)

    @property
    def first_seen(self) -> int:
        """The depth before which the model sees no message."""
        return self._known[0].start if self._known else 0

    def standing_before(self, cut: int) -> str:
        """The standing text of the messages that a fold at this depth takes out of view."""
        texts = (wording.standing_text(text.ref, text.text) for text in self.standing if text.entry.depth < cut)
        return "\n".join(texts)

    def size(self, entries: Sequence[Entry]) -> int:
        """As they are sent now, without those that are held and so paid for."""
        inputs = self.inputs
        shaped = (self.layout.shape(inputs, self.plan, entry) for entry in entries if entry.number not in self.held)
        tokens = sum(tokens_in_context(list(filter(None, shaped)), inputs.deferred_tokens, inputs.limits.ratio))
        return max(tokens - sum(self._paid.get(entry.number, 0) for entry in entries), 0)

    def pieces(self, round_: Round) -> list[Piece]:
        """Those not paid for. A held request pays for its words, not for the results beside them."""
        pieces = pieces_of(self.inputs, self.plan, round_) if round_.entries[0].number not in self.held else ()
        return [piece for piece in pieces if piece.result is not None or piece.entry.number not in self.held]

    def _hold(self, entries: Sequence[Entry], tokens: int) -> None:
        self.held.update((entry.number, entry) for entry in entries)
        self.spare -= tokens

    def _hold_reduced(self, rounds: Sequence[Round], room: int) -> bool:
        """All of the rounds, with their long results reduced, or none."""
        long = [p for round_ in rounds for p in self.pieces(round_) if p.output and p.tokens > RESULT_TOKENS]
        tokens = sum(self.size(round_.entries) for round_ in rounds) - sum(p.tokens - RESULT_TOKENS for p in long)
        if rounds and tokens > room:
            return False
        self.shortened += (shorten(self.inputs, p, RESULT_TOKENS, self.question, OLDER_RESULT) for p in long)
        self._hold(list(entries_of(rounds)), tokens)
        return True

    def _take_tool_searches(self, end: int) -> None:
        room = (self.spare - self.newest_tokens) * TOOL_SEARCHES_SHARE
        for round_ in links.tool_searches(self._known):
            if round_.start < end and (room := room - (tokens := self.size(round_.entries))) >= 0:
                self._hold(round_.entries, tokens)

    def _take_untouchable(self, state: Sequence[Entry], compaction: Sequence[Round], request: Sequence[Entry]) -> None:
        budget = self.spare
        self._hold(state, sum(self.size([entry]) for entry in state))
        self._hold_reduced(compaction, sys.maxsize)
        self.pin_tokens = self.inputs.tokenizer.count(self.inputs.pins)
        parts = {
            "system prompt": self.inputs.system_tokens,
            "tool definitions": self.inputs.tool_tokens,
            "pins": self.pin_tokens,
            "quotations from other chats": self.inputs.tokenizer.count(self.inputs.remembered),
            "context": self.inputs.context_tokens,
            "provider state": budget - self.spare,
            "request": min(self.size(request), 2 * LEAST_TOKENS),
        }
        if sum(parts.values()) > budget:
            raise over_budget(self.inputs, parts)
        self.spare = budget - sum(parts.values()) + parts["request"]

    def _hold_request(self, request: Entry) -> None:
        if request.number in self.held:
            return
        piece = own_text(self.inputs, self.plan, request)
        if piece.tokens > self.spare:
            short = shorten(self.inputs, piece, int(self.spare * REDUCED_SHARE), self.question, TOO_LARGE)
            self.shortened.append(short)
            self.spare -= self.inputs.tokenizer.count(short.text) - piece.tokens
        self._hold([request], piece.tokens if request.message.results else self.size([request]))

    def _opening_thought(self) -> Sequence[Entry]:
        """Where thinking is not bound to its prefix, Claude wants the turn under way to open with it."""
        inputs, request = self.inputs, self.inputs.request
        if request is None or inputs.limits.bound_thinking:
            return ()
        rounds = rounds_of(inputs.log.entries(request.depth + 1, request.depth + OPENING_ROUND_ENTRIES))
        return rounds[0].entries if len(rounds) > 1 and rounds[0].entries[0].message.signed else ()

    def _task_report(self) -> Sequence[Entry]:
        """The latest report of background work since the request. It is no order, but what follows may answer it."""
        start = self.inputs.request.depth if self.inputs.request else 0
        notices = (entry for entry in entries_of(self._known) if entry.depth > start and entry.voice is Voice.NOTICE)
        return [entry for entry in notices if is_marked(entry.message.text, "task_reports")][-1:]

    def _take_standing(self, end: int) -> None:
        """It is paid for here, whether it then stands in its own message or before the record."""
        tokenizer = self.inputs.tokenizer
        texts = [t for t in standing_texts(self.inputs.log) if t.entry.depth < end and t.entry.number not in self.held]
        sizes = [tokenizer.count(text.text) for text in texts]
        cap = self._cap(sizes, tokenizer.count(wording.standing_text("m0000", "")))
        for text, size in zip(texts, sizes, strict=True):
            if size > cap:
                self.inputs.warn(f"the agent's standing text in {text.ref} was reduced: it is {TOO_LARGE}")
                text = text._replace(
                    text=reduce(text.text, cap, ref=text.ref, tokenizer=tokenizer, question=self.question)
                )
            self.standing.append(text)
            self._paid[text.entry.number] = self._paid.get(text.entry.number, 0) + min(size, cap)
            self.spare -= min(size, cap)

    def _take_documents(self) -> None:
        inputs = self.inputs
        sizes = [entry.message.tokens for entry in inputs.documents]
        cap = self._cap(sizes, inputs.tokenizer.count(wording.document("m0000", "")) + 2)
        for entry in inputs.documents:
            if entry.message.tokens > cap:
                piece = Piece(entry, None, entry.message.text, entry.message.tokens)
                self.shortened.append(shorten(inputs, piece, cap, self.question, TOO_LARGE))
            self.spare -= min(entry.message.tokens, cap)

    def _cap(self, sizes: Sequence[int], frame: int) -> int:
        """Pays for a frame around each of these texts, and returns the most that any of them may take."""
        self.spare -= frame * len(sizes)
        if sum(sizes) <= self.spare * WHOLE_SHARE:
            return max(sizes, default=0)
        return max(fair_cap(sizes, int(self.spare * REDUCED_SHARE)), LEAST_TOKENS)

    def _fit_newest(self, rounds: Sequence[Round], *, has_past: bool) -> None:
        self.newest_tokens = sum(self.round_size(round_) for round_ in rounds)
        room = self.spare - (int(self.spare * LEAST_WARM_SHARE) if has_past else 0)
        if self.newest_tokens <= room:
            return
        pieces = [piece for round_ in rounds for piece in self.pieces(round_)]
        sizes = [piece.tokens for piece in pieces]
        rigid = self.newest_tokens - sum(sizes)  # calls, thinking and framing
        cap = max(fair_cap(sizes, room - rigid), LEAST_TOKENS)
        self.newest_tokens = rigid + sum(min(size, cap) for size in sizes)
        if self.newest_tokens > self.spare:
            self.newest_tokens, self.newest_fits = 0, False
            return
        self.shortened += (shorten(self.inputs, p, cap, self.question, TOO_LARGE) for p in pieces if p.tokens > cap)

    def round_size(self, round_: Round) -> int:
        """What sending this round adds."""
        if round_.entries[0].number in self.held:
            return self.size(round_.entries)
        mixed = [e for e in round_.entries if e.number in self.held and e.voice is Voice.USER and e.message.results]
        shaped = ((entry, self.layout.shape(self.inputs, self.plan, entry)) for entry in mixed)
        results = sum(result.tokens for _, message in shaped if message for result in message.results)
        return self.size(round_.entries) + results


def over_budget(inputs: PlanInput, parts: dict[str, int]) -> BudgetError:
    """In the model's tokens, as the budget was given."""
    limits = inputs.limits
    sizes = {name: math.ceil(tokens * limits.ratio) for name, tokens in parts.items() if tokens}
    largest = max(sizes, key=sizes.__getitem__)
    excess = max(math.ceil(sum(parts.values()) * limits.ratio) - limits.stated_budget, 1)
    listed = ", ".join(f"{name} {sizes[name]:,}" for name in sorted(sizes, key=sizes.__getitem__, reverse=True))
    message = f"{excess:,} tokens over the budget of {limits.stated_budget:,} in what cannot be shortened: {listed}"
    return BudgetError(message, largest, excess)
