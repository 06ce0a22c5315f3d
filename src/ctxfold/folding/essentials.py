"""What a fold sends whatever its target: the request, the pins, the documents and the newest round.

They are served from the budget in that order, and shortened only where the budget leaves no choice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ctxfold.errors import BudgetError
from ctxfold.folding import standing, wording
from ctxfold.folding.layout import Layout
from ctxfold.folding.scene import Plan, Scene
from ctxfold.folding.shorten import LEAST_TOKENS, Piece, fair_cap, own_text, pieces_of, shorten
from ctxfold.folding.task import open_requests, question_of
from ctxfold.history import Entry, Role, Round, Voice, entries_of
from ctxfold.history.records import Shortened
from ctxfold.reading.rounds import rounds_of

TOO_LARGE = "too large for the budget"
# Shares of the room that is left when each is served.
REDUCED_REQUEST_SHARE = 0.7
EARLIER_REQUEST_SHARE = 0.4
WHOLE_DOCUMENTS_SHARE, REDUCED_DOCUMENTS_SHARE = 0.8, 0.5
LEAST_WARM_SHARE = 0.12  # even a huge result leaves some room for the past
OPENING_ROUND_ENTRIES = 64


@dataclass
class Essentials:
    scene: Scene
    plan: Plan
    layout: Layout
    spare: int  # what is left of the budget
    question: str = ""
    held: dict[int, Entry] = field(default_factory=dict)  # sent even if they come before the cut
    shortened: list[Shortened] = field(default_factory=list)
    pin_room: int = 0
    newest_tokens: int = 0
    newest_fits: bool = True

    def serve(self, rounds: Sequence[Round], newest: int) -> None:
        """`rounds` are those not yet folded; from index `newest` on, the model has not answered them."""
        scene, fold = self.scene, self.plan.fold
        requests = open_requests(scene, fold)
        self.question = question_of(*requests)
        known = (*map(scene.log.entry, fold.kept), *entries_of(rounds))
        state = [entry for entry in known if entry.message.role is Role.STATE and entry.depth >= scene.log.dropped]
        self._take_untouchable(state, requests[:1])
        for request in requests[:1]:
            self._hold_request(request)
        last_depth = rounds[newest].start if newest < len(rounds) else len(scene.log.line)
        earlier = (pin for pin in scene.log.detected if scene.log.depth(scene.log.pins[pin].entry) < last_depth)
        self.pin_room = standing.chosen(scene, earlier, min(scene.limits.pins, self.spare))[1]
        self.spare -= self.pin_room
        for entries in (*([request] for request in requests[1:]), self._opening_thought()):
            if (tokens := self.size(entries)) <= self.spare * EARLIER_REQUEST_SHARE:
                self._hold(entries, tokens)
        self._take_documents()
        self._fit_newest(rounds[newest:], has_past=last_depth > len(self.held))

    def size(self, entries: Sequence[Entry]) -> int:
        """As they are sent now, without those that are held and so paid for."""
        shaped = (self.layout.shape(self.scene, self.plan, entry) for entry in entries if entry.number not in self.held)
        return sum(message.tokens for message in shaped if message)

    def pieces(self, round_: Round) -> list[Piece]:
        pieces = pieces_of(self.scene, self.plan, round_)
        return [piece for piece in pieces if piece.result is not None or piece.entry.number not in self.held]

    def _hold(self, entries: Sequence[Entry], tokens: int) -> None:
        self.held.update((entry.number, entry) for entry in entries)
        self.spare -= tokens

    def _take_untouchable(self, state: Sequence[Entry], request: Sequence[Entry]) -> None:
        parts = {
            "system prompt": self.scene.system_tokens,
            "tool definitions": self.scene.tool_tokens,
            "pins": standing.given_tokens(self.scene),
            "provider state": self.size(state),
            "request": min(self.size(request), 2 * LEAST_TOKENS),
        }
        if sum(parts.values()) > self.spare:
            raise over_budget(self.scene, parts)
        self._hold(state, sum(parts.values()) - parts["request"])

    def _hold_request(self, request: Entry) -> None:
        piece = own_text(self.scene, self.plan, request)
        if piece.tokens > self.spare:
            short = shorten(self.scene, piece, int(self.spare * REDUCED_REQUEST_SHARE), self.question, TOO_LARGE)
            self.shortened.append(short)
            self.spare -= self.scene.tokenizer.count(short.text) - piece.tokens
        self._hold([request], piece.tokens if request.message.results else self.size([request]))

    def _opening_thought(self) -> Sequence[Entry]:
        """Where thinking is not bound to its prefix, Claude wants the turn under way to open with it."""
        scene, request = self.scene, self.scene.request
        if request is None or scene.limits.bound_thinking:
            return ()
        rounds = rounds_of(scene.log.entries(request.depth + 1, request.depth + OPENING_ROUND_ENTRIES))
        return rounds[0].entries if len(rounds) > 1 and rounds[0].entries[0].message.signed else ()

    def _take_documents(self) -> None:
        scene = self.scene
        framing = scene.tokenizer.count(wording.document("m0000", "")) + 2
        sizes = [entry.message.tokens for entry in scene.documents]
        self.spare -= framing * len(sizes)
        cap = max(sizes, default=0)
        if sum(sizes) > self.spare * WHOLE_DOCUMENTS_SHARE:
            cap = max(fair_cap(sizes, int(self.spare * REDUCED_DOCUMENTS_SHARE)), LEAST_TOKENS)
        for entry in scene.documents:
            if entry.message.tokens > cap:
                piece = Piece(entry, None, entry.message.text, entry.message.tokens)
                self.shortened.append(shorten(scene, piece, cap, self.question, TOO_LARGE))
            self.spare -= min(entry.message.tokens, cap)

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
        self.shortened += (shorten(self.scene, p, cap, self.question, TOO_LARGE) for p in pieces if p.tokens > cap)

    def round_size(self, round_: Round) -> int:
        """What sending this round adds. A held request pays for its words, not for the results beside them."""
        mixed = [e for e in round_.entries if e.number in self.held and e.voice is Voice.USER and e.message.results]
        shaped = ((entry, self.layout.shape(self.scene, self.plan, entry)) for entry in mixed)
        results = sum(result.tokens for _, message in shaped if message for result in message.results)
        return self.size(round_.entries) + results


def over_budget(scene: Scene, parts: dict[str, int]) -> BudgetError:
    """In the model's tokens, as the budget was given."""
    limits = scene.limits
    sizes = {name: math.ceil(tokens * limits.ratio) for name, tokens in parts.items() if tokens}
    largest = max(sizes, key=sizes.__getitem__)
    excess = max(math.ceil(sum(parts.values()) * limits.ratio) - limits.stated_budget, 1)
    listed = ", ".join(f"{name} {sizes[name]:,}" for name in sorted(sizes, key=sizes.__getitem__, reverse=True))
    message = f"{excess:,} tokens over the budget of {limits.stated_budget:,} in what cannot be shortened: {listed}"
    return BudgetError(message, largest, excess)
