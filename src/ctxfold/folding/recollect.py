"""How much room recalled excerpts get, and the text that carries them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

from ctxfold.folding import standing, wording
from ctxfold.folding.scene import Plan, Scene
from ctxfold.history import Entry
from ctxfold.history.records import Recalled
from ctxfold.history.refs import pin_ref
from ctxfold.text.words import terms

# The share of the budget that a request with excerpts may fill. An agent needs room for the tool loop that follows.
CHAT_SHARE, AGENT_SHARE = 1.0, 0.75
# A fold breaks the cache, so one is made for excerpts only when they would otherwise get less than this of their due.
ENOUGH_SHARE = 0.75
FRAME_TOKENS = 32
COLD_PINS_SHARE = 0.06  # of the budget
RECENT_ENTRIES = 40


class Recollection(Protocol):
    @property
    def tokens(self) -> int:
        """The room that is worth a fold."""

    def render(self, room: int, cut: int) -> tuple[str, tuple[str, ...]]: ...


class Recall(Protocol):
    def __call__(self, request: Entry, cut: int, hidden: Collection[int]) -> Recollection | None: ...


def largest_request(scene: Scene) -> int:
    uses_tools = scene.tool_tokens or any(entry.message.calls for entry in scene.log.entries(-RECENT_ENTRIES))
    return int(scene.limits.budget * (AGENT_SHARE if uses_tools else CHAT_SHARE))


def hidden_entries(scene: Scene, plan: Plan, request: Entry) -> list[int]:
    """Those before the request that are sent, but not whole."""
    return [number for number in plan.shortened if scene.log.depth(number) < request.depth]


def cold_pins(scene: Scene, plan: Plan) -> list[int]:
    """Pins in force that found no room in the warm layer."""
    log, fold = scene.log, plan.fold
    shown = set(fold.pins)
    folded = (number for number in log.detected if log.depth(log.pins[number].entry) < fold.cut)
    return [number for number in folded if number not in shown and log.pins[number].entry not in fold.kept]


def excerpts(scene: Scene, plan: Plan, request: Entry, found: Recollection | None, room: int) -> Recalled:
    words = wording.wording_for(request.message.text)
    pins = _pins_that_bear(scene, plan, request, min(room, int(scene.limits.budget * COLD_PINS_SHARE)))
    pins_text = wording.pins_block(words, [scene.log.pins[number].text for number in pins])
    room -= scene.tokenizer.count(pins_text) + FRAME_TOKENS
    text, refs = found.render(room, plan.fold.cut) if found and room > 0 else ("", ())
    blocks = (pins_text, text and wording.block("recalled", words.recalled, text))
    return Recalled(entry=request.number, text="\n".join(filter(None, blocks)), refs=(*map(pin_ref, pins), *refs))


def _pins_that_bear(scene: Scene, plan: Plan, request: Entry, room: int) -> list[int]:
    cold = cold_pins(scene, plan)
    asked = set(terms(request.message.text[:4000])) if cold else set()
    shared = {number: asked & standing.pin_terms(scene.log.pins[number].text) for number in cold}
    holders = {term: sum(term in found for found in shared.values()) for term in asked}
    # A word that many pins share says little about any of them.
    scores = {number: sum(1 / holders[term] for term in sorted(found)) for number, found in shared.items() if found}
    chosen, room = [], room - standing.BLOCK_TOKENS
    for number in sorted(scores, key=lambda number: (scores[number], number), reverse=True):
        if (room := room - standing.pin_tokens(scene.tokenizer, scene.log.pins[number].text)) < 0:
            break
        chosen.append(number)
    return sorted(chosen)
