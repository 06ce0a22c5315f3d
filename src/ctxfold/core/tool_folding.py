"""Folding a conversation's tool definitions: when it is due, and the lookups that it makes necessary."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ctxfold.errors import BudgetError, ModelError
from ctxfold.folding.catalogue import Catalogue
from ctxfold.folding.folded_tools import MOST_SHARE, answer, decide, is_large, tools_to_send
from ctxfold.folding.limits import limits_of
from ctxfold.folding.plan import NO_TOOLS_FOLDED, PlanInput
from ctxfold.folding.planner import Outcome, Planner
from ctxfold.formats import digest, plain_value
from ctxfold.formats.base import Format, defers_tools
from ctxfold.formats.blocks import as_text
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.meter import Meter
from ctxfold.formats.tools import unwrapped
from ctxfold.history import Json
from ctxfold.history.records import ToolsFolded
from ctxfold.models.embedder import Embedder, embedder_for
from ctxfold.settings import MEMORY_TOOL, RECALL_TOOL, Settings

if TYPE_CHECKING:
    from ctxfold.recall.scope import Floats

TEXTS_PER_CALL, LONGEST_TEXT = 64, 2000  # for the embedder; the second in characters
BEST_MATCHES = 3  # of a search. Those of them that the model has already are pointed out.


class OfferedTools:
    """One list of tools as a caller gave it, with all that is worked out from it. It lasts while the list does."""

    def __init__(self, tools: Sequence[Json], wire: Format, meter: Meter) -> None:
        self.given, self.catalogue = tools, Catalogue(tools, wire, meter)
        self.is_deferred = defers_tools(tools, self.catalogue.tools)
        self.folded = NO_TOOLS_FOLDED  # as last sent
        self._measured_for: object = None
        self._measures: dict[str, Any] = {}
        self._vectors: Floats | None = None

    @cached_property
    def digest(self) -> str:
        return digest({"names": sorted(self.catalogue.tools)})

    def under(self, decision: ToolsFolded, inputs: PlanInput, system: Any) -> PlanInput:
        """The input with the tools as this decision sends them. They are counted only when it changes."""
        if not decision.names:
            return replace(inputs, tools_folded=decision)
        if self._measured_for != (decision, inputs.frame_digest):
            wire, tools = inputs.format, tools_to_send(self.given, self.catalogue, decision)
            self._measures = {
                "tools": tools,
                "tool_tokens": wire.count_frame(None, tools, inputs.meter)[1],
                "deferred_tokens": wire.deferred_tokens(tools, inputs.meter),
                "frame_digest": digest(wire.frame(system, tools)),
            }
            self._measured_for = (decision, inputs.frame_digest)
        return replace(inputs, tools_folded=decision, **self._measures)

    def look_up(self, text: str, room: int, settings: Settings) -> str:
        """A search leaves out the definitions that the model has, and only names the best of them."""
        if names := self.catalogue.named(text):
            return answer(self.catalogue, names, room)
        ranked, folded = self.ranked(text, settings, logging.getLogger("ctxfold").warning), set(self.folded.names)
        found = answer(self.catalogue, [name for name in ranked if name in folded] or ranked[:1], room)
        in_view = [name for name in ranked[:BEST_MATCHES] if name not in folded]
        return f"{found}\nAmong your tools already: {' '.join(in_view)}" if in_view else found

    def ranked(self, text: str, settings: Settings, warn: Callable[[str], None]) -> list[str]:
        if len(text) > LONGEST_TEXT:  # what is asked for stands at either end of a long paste
            text = f"{text[: LONGEST_TEXT // 2]} {text[-LONGEST_TEXT // 2 :]}"
        try:
            embedder = embedder_for(settings) if text.strip() and self.catalogue.tools else None
            return self.catalogue.ranked(text, self._cosines(embedder, text) if embedder else None)
        except ModelError as error:
            warn(f"The embedder failed, so tools are found by words alone: {error}")
            return self.catalogue.ranked(text)

    def _cosines(self, embedder: Embedder, text: str) -> list[float]:
        import numpy as np

        if self._vectors is None:
            texts = [self.catalogue.about(name)[:LONGEST_TEXT] for name in self.catalogue.tools]
            batches = (texts[start : start + TEXTS_PER_CALL] for start in range(0, len(texts), TEXTS_PER_CALL))
            self._vectors = np.concatenate(list(map(embedder.embed, batches)))
        return list(np.einsum("ij,j->i", self._vectors, embedder.embed([text])[0]))


class ToolFolding:
    """Plans one request with its tool definitions folded, if that is due. `whole` has them all."""

    def __init__(self, whole: PlanInput, offered: OfferedTools | None, system: Any, tool_choice: Any) -> None:
        self._whole, self._system, self._tool_choice = whole, system, tool_choice
        settings = whole.settings
        is_on = settings.enabled and settings.fold_tools and whole.limits.preset.folds
        may_fold = is_on and offered and offered.catalogue.tools and not offered.is_deferred
        self._offered = offered if may_fold else None

    def inputs(self) -> PlanInput:
        """With the tools as they are sent, unless the request turns out to need a fold."""
        return self._under(self._standing())

    def plan(self, planner: Planner, *, forced: bool) -> tuple[PlanInput, Outcome]:
        """The choice of tools holds between folds. It is made anew at a fold, and if the request does not fit."""
        standing = self._standing()
        try:
            inputs, outcome = self._first_that_fits(planner, self._tighter_from(standing), forced=forced)
        except BudgetError as error:
            raise self._with_advice(error) from None
        is_old = standing is self._whole.log.tool_folds.get(standing.digest)
        if not (outcome.folded and is_old and inputs.tools_folded is standing):
            return inputs, outcome
        # The fold has lost the cache anyway, and may have taken away the answers that held definitions.
        if (renewed := self._decide()) == standing:
            return inputs, outcome
        inputs, outcome = self._first_that_fits(planner, iter((renewed, standing)), forced=forced)
        return inputs, outcome if outcome.folded else planner.fold_again(inputs, outcome.plan)

    def _first_that_fits(
        self, planner: Planner, decisions: Iterator[ToolsFolded], *, forced: bool
    ) -> tuple[PlanInput, Outcome]:
        decision = next(decisions)
        while True:
            inputs = self._under(decision)
            try:
                return inputs, planner.plan(inputs, forced=forced)
            except BudgetError:
                other = next((other for other in decisions if other.names != decision.names), None)
                if other is None:
                    raise
                decision = other

    def _tighter_from(self, standing: ToolsFolded) -> Iterator[ToolsFolded]:
        yield standing
        yield self._decide()
        yield self._decide(only_required=True)

    def _standing(self) -> ToolsFolded:
        """The stored decision on this list of tools, while it holds. Tools unfold only under a larger budget."""
        whole, offered = self._whole, self._offered
        if not (offered and offered.catalogue.has_recall_tool):
            return NO_TOOLS_FOLDED
        stored = whole.log.tool_folds.get(offered.digest)
        if not is_large(whole) and not (stored and stored.budget >= whole.limits.stated_budget):
            return NO_TOOLS_FOLDED
        if stored and stored.native == self._is_native(offered) and self._required(offered).isdisjoint(stored.names):
            return stored
        return self._decide()

    def _decide(self, *, only_required: bool = False) -> ToolsFolded:
        whole, offered = self._whole, self._offered
        if not (offered and offered.catalogue.has_recall_tool):
            return NO_TOOLS_FOLDED
        likely = offered.ranked(whole.request.message.text, whole.settings, whole.warn) if whole.request else []
        names = decide(whole, offered.catalogue, self._required(offered), None if only_required else likely)
        return ToolsFolded(
            digest=offered.digest,
            names=names,
            kept=len(offered.catalogue.tools) - len(names),
            native=self._is_native(offered),
            tokens=whole.tool_tokens,
            budget=whole.limits.stated_budget,
        )

    def _under(self, decision: ToolsFolded) -> PlanInput:
        inputs = self._whole
        if self._offered and decision.digest:
            inputs = self._offered.under(decision, inputs, self._system)
        return _with_room_for_tools(inputs)

    def _is_native(self, offered: OfferedTools) -> bool:
        """Whether the provider is to load what is looked up. It cannot load a function into a namespace."""
        wire, settings = self._whole.format, self._whole.settings
        if settings.defer_tools is False or offered.catalogue.has_namespaces:
            return False
        return wire.loads_tools(None if settings.defer_tools else (settings.model or "").lower())

    def _required(self, offered: OfferedTools) -> set[str]:
        """Also a tool whose wrapped call the caller took for a lookup: the model was told to call it directly."""
        tools, log = offered.catalogue.tools, self._whole.log
        chosen = re.findall(r"[\w.-]+", as_text(plain_value(self._tool_choice))) if self._tool_choice else ()
        names = {name for name in (*chosen, MEMORY_TOOL) if name in tools}
        for pattern in self._whole.settings.keep_tools:
            names.update(name for name in tools if fnmatchcase(name, pattern))
        for entry in log.entries(log.depth(log.sent.last) + 1 if log.sent else 0):
            for call in entry.message.calls:
                if call.name == RECALL_TOOL and (meant := unwrapped(call.arguments, tools)):
                    self._whole.warn("a call of a folded tool was not run: pass replies through recall_tool.unwrap()")
                    names.add(meant[0])
        return names

    def _with_advice(self, error: BudgetError) -> BudgetError:
        if error.part != "tool definitions" or not self._offered or self._offered.catalogue.has_recall_tool:
            return error
        how = f"add chat.recall_tool.definition({self._whole.format.name!r}) to the tools"
        return BudgetError(
            f"{error}. Definitions fold if the model has the recall tool: {how}", error.part, error.excess
        )


def _with_room_for_tools(inputs: PlanInput) -> PlanInput:
    """A budget that nobody chose grows until the tools leave half of it, or it meets the model's limit."""
    settings, stated = inputs.settings, inputs.limits.stated_budget
    if not settings.is_budget_guessed:
        return inputs
    facts = model_facts(settings.model, inputs.format.name)
    wanted = int(stated * (1 - MOST_SHARE) + inputs.tool_tokens * facts.margin)
    budget = min(wanted, settings.most_budget or wanted)
    if budget <= stated:
        return inputs
    return replace(inputs, limits=limits_of(replace(settings, budget=budget), facts, inputs.limits.ratio))
