"""How much room recalled excerpts get, and the text that carries them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

from ctxfold.folding import wording
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.history import Entry
from ctxfold.history.records import Recalled

# The share of the budget that a request with excerpts may fill. An agent needs room for the tool loop that follows.
CHAT_SHARE, AGENT_SHARE = 1.0, 0.75
# A fold breaks the cache, so one is made for excerpts only when they would otherwise get less than this of their due.
ENOUGH_SHARE = 0.75
FRAME_TOKENS = 32
RECENT_ENTRIES = 40


class Recollection(Protocol):
    @property
    def tokens(self) -> int:
        """The room that is worth a fold."""

    def render(self, room: int, cut: int, shown: str) -> tuple[str, tuple[str, ...]]: ...


class Recall(Protocol):
    def __call__(self, request: Entry, cut: int, hidden: Collection[int]) -> Recollection | None: ...


def largest_request(inputs: PlanInput) -> int:
    uses_tools = inputs.tool_tokens or any(entry.message.calls for entry in inputs.log.entries(-RECENT_ENTRIES))
    return int(inputs.limits.budget * (AGENT_SHARE if uses_tools else CHAT_SHARE))


def hidden_entries(inputs: PlanInput, plan: Plan, request: Entry) -> list[int]:
    """Those before the request that are sent, but not whole."""
    return [number for number in plan.shortened if inputs.log.depth(number) < request.depth]


def excerpts(plan: Plan, request: Entry, found: Recollection | None, room: int) -> Recalled:
    words = wording.wording_for([request.message.text])
    text, refs = (
        found.render(room - FRAME_TOKENS, plan.fold.cut, plan.fold.warm) if found and room > FRAME_TOKENS else ("", ())
    )
    return Recalled(entry=request.number, text=text and wording.block("recalled", words.recalled, text), refs=refs)
