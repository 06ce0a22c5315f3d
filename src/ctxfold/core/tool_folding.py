"""Folding a conversation's tool definitions: when it is due, and the lookups that it makes necessary."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ctxfold.errors import BudgetError, ModelError
from ctxfold.folding.catalogue import Catalogue
from ctxfold.folding.folded_tools import answer, choose, tools_to_send
from ctxfold.folding.limits import limits_of
from ctxfold.folding.plan import NO_TOOLS_FOLDED, PlanInput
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

MOST_SHARE = 0.5  # of a budget, for the definitions that stay
LEAST_SAVED_TOKENS = 300  # the recall tool's own definition grows by half of this
TEXTS_PER_CALL, LONGEST_TEXT = 64, 2000


class OfferedTools:
    """One list of tools as a caller gave it, with all that is worked out from it. It lasts while the list does."""

    def __init__(self, tools: Sequence[Json], wire: Format, meter: Meter) -> None:
        self.given, self.catalogue = tools, Catalogue(tools, wire, meter)
        self.is_deferred = defers_tools(tools, self.catalogue.tools)
        self.folded = NO_TOOLS_FOLDED  # as last sent
        self._sent: tuple[object, list[Json], dict[str, Any]] = (None, [], {})
        self._vectors: Floats | None = None

    @cached_property
    def digest(self) -> str:
        return digest({"names": sorted(self.catalogue.tools)})

    def under(self, decision: ToolsFolded, inputs: PlanInput, system: Any) -> tuple[list[Json], dict[str, Any]]:
        """The tools to send, and the fields of the planner's input that depend on them."""
        if self._sent[0] != (key := (decision, inputs.frame_digest)):
            wire, tools = inputs.format, tools_to_send(self.given, self.catalogue, decision)
            fields = {
                "tool_tokens": wire.count_frame(None, tools, inputs.meter)[1],
                "deferred_tokens": wire.deferred_tokens(tools, inputs.meter),
                "frame_digest": digest(wire.frame(system, tools)),
            }
            self._sent = (key, tools, fields)
        return self._sent[1:]

    def look_up(self, text: str, room: int, settings: Settings) -> str:
        """A search leaves out the definitions that the model has, and only names the best of them."""
        if names := self.catalogue.named(text):
            return answer(self.catalogue, names, room)
        ranked, folded = self.ranked(text, settings, logging.getLogger("ctxfold").warning), set(self.folded.names)
        found = answer(self.catalogue, [name for name in ranked if name in folded] or ranked[:1], room)
        in_view = [name for name in ranked[:3] if name not in folded]
        return f"{found}\nAmong your tools already: {' '.join(in_view)}" if in_view else found

    def ranked(self, text: str, settings: Settings, warn: Callable[[str], None]) -> list[str]:
        text = text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT // 2]} {text[-LONGEST_TEXT // 2 :]}"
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
    """The decision on the tools of one request. It is made when first needed, and may then be made again."""

    def __init__(self, tool_choice: Any) -> None:
        self._chosen = set() if tool_choice is None else set(re.findall(r"[\w.-]+", as_text(plain_value(tool_choice))))
        self._decision: ToolsFolded | None = None
        self._failures = 0  # to fit the request: after one the tools fold, and after two only the required stay
        self._is_due = False
        self._offered: OfferedTools | None = None
        self.tools: list[Json] | None = None  # to send, if any are folded

    def apply(self, inputs: PlanInput, offered: OfferedTools | None, system: Any) -> PlanInput:
        """The input with the tools as they will be sent."""
        self._offered, self.tools, decision = offered, None, NO_TOOLS_FOLDED
        if offered and self._may_fold(inputs) and offered.catalogue.has_recall_tool:
            decision = self._decision = self._decision or self._decide(inputs, offered)
        if offered and decision.names:
            self.tools, fields = offered.under(decision, inputs, system)
            inputs = replace(inputs, tools_folded=decision, **fields)
        elif decision != inputs.tools_folded:
            inputs = replace(inputs, tools_folded=decision)
        return _with_room_for_tools(inputs)

    def renew(self) -> bool:
        """At a fold, which may take away the answers that held definitions. False if there is nothing to renew."""
        self._decision, self._is_due = None, bool(self._decision and self._decision.digest)
        return self._is_due

    def tighten(self, inputs: PlanInput) -> bool:
        """For a request that does not fit. False if the tools can give up no more room."""
        self._decision, self._failures = None, self._failures + 1
        return (
            self._failures <= 2
            and self._may_fold(inputs)
            and bool(self._offered and self._offered.catalogue.has_recall_tool)
        )

    def with_advice(self, error: BudgetError, inputs: PlanInput) -> BudgetError:
        lacks_tool = self._offered and not self._offered.catalogue.has_recall_tool
        if error.part == "tool definitions" and self._may_fold(inputs) and lacks_tool:
            advice = f"chat.recall_tool.definition({inputs.format.name!r})"
            error.args = (f"{error}. Definitions fold if the model has the recall tool: add {advice} to the tools",)
        return error

    def _may_fold(self, inputs: PlanInput) -> bool:
        settings = inputs.settings
        is_on = settings.enabled and settings.fold_tools and inputs.limits.preset.folds
        return is_on and self._offered is not None and not self._offered.is_deferred

    def _decide(self, inputs: PlanInput, offered: OfferedTools) -> ToolsFolded:
        settings, catalogue, stated = inputs.settings, offered.catalogue, inputs.limits.stated_budget
        budget = stated / model_facts(settings.model, inputs.format.name).margin  # a learned ratio would move it
        free = budget - inputs.system_tokens - (inputs.request.message.tokens if inputs.request else 0)
        is_large = self._failures or inputs.tool_tokens > min(budget * settings.tools_trigger, free)
        stored = inputs.log.tool_folds.get(offered.digest)
        if not is_large and not (stored and stored.budget >= stated):
            return NO_TOOLS_FOLDED
        required = self._required(inputs, catalogue)
        native = settings.defer_tools
        if native is None:
            native = inputs.format.loads_tools((settings.model or "").lower())
        native = native and inputs.format.loads_tools(None) and "." not in "".join(catalogue.tools)
        if (
            stored
            and not (self._is_due or self._failures)
            and stored.native == native
            and required.isdisjoint(stored.names)
        ):
            return stored
        spare = min(budget * min(settings.tools_trigger, MOST_SHARE), free * MOST_SHARE)
        names = inputs.meter.text(catalogue.listing(catalogue.tools)) + sum(map(catalogue.tokens, required))
        room = 0 if self._failures > 1 else int(max(spare - names, min(spare, (free - names) / 4)))
        likely = offered.ranked(inputs.request.message.text, settings, inputs.warn) if inputs.request else []
        kept = choose(inputs, catalogue, required, likely, room)
        folded = tuple(sorted(catalogue.tools.keys() - kept))
        if sum(map(catalogue.tokens, folded)) < inputs.meter.text(catalogue.listing(folded)) + LEAST_SAVED_TOKENS:
            folded = ()
        return ToolsFolded(
            digest=offered.digest, names=folded, kept=len(kept), native=native, tokens=inputs.tool_tokens, budget=stated
        )

    def _required(self, inputs: PlanInput, catalogue: Catalogue) -> set[str]:
        """Also a tool whose wrapped call the caller took for a lookup: the model was told to call it directly."""
        names = {*self._chosen, MEMORY_TOOL} & catalogue.tools.keys()
        for pattern in inputs.settings.keep_tools:
            names.update(name for name in catalogue.tools if fnmatchcase(name, pattern))
        unsent = inputs.log.entries(inputs.log.depth(inputs.log.sent.last) + 1 if inputs.log.sent else 0)
        calls = (call for entry in unsent for call in entry.message.calls if call.name == RECALL_TOOL)
        for name, _ in filter(None, (unwrapped(call.arguments, catalogue.tools) for call in calls)):
            inputs.warn("a folded tool was called through the recall tool: pass replies through recall_tool.unwrap()")
            names.add(name)
        return names


def _with_room_for_tools(inputs: PlanInput) -> PlanInput:
    """A budget that nobody chose grows until the tools leave half of it, or it meets the model's limit."""
    settings, stated = inputs.settings, inputs.limits.stated_budget
    if not settings.is_budget_guessed:
        return inputs
    facts = model_facts(settings.model, inputs.format.name)
    budget = int(stated * (1 - MOST_SHARE) + inputs.tool_tokens * facts.margin)
    if (budget := min(budget, settings.most_budget or budget)) <= stated:
        return inputs
    return replace(inputs, limits=limits_of(replace(settings, budget=budget), facts, inputs.limits.ratio))
