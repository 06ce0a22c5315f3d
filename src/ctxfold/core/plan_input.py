"""Gathering what the planner plans one request from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ctxfold.core.tool_folding import OfferedTools
from ctxfold.errors import InputError
from ctxfold.folding.limits import DEFAULT_BUDGET, limits_of, stated_budget
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.turn_context import written_context
from ctxfold.formats import FORMATS, detect, digest, plain_value
from ctxfold.formats.base import Format
from ctxfold.formats.catalog import budget_warning, model_facts
from ctxfold.formats.meter import Meter
from ctxfold.formats.reader import PLAIN_FORMAT, reader_for
from ctxfold.formats.values import is_sdk_object
from ctxfold.history import Json, Message
from ctxfold.history.log import Log
from ctxfold.settings import Settings


class SystemAndTools:
    """What stands around a history. It caches a copy and the counts of both, which are large and seldom change."""

    def __init__(self) -> None:
        self.system: Any = None
        self.tools: list[Json] | None = None
        self.deferred_tokens: dict[str, int] = {}  # as last measured
        self.digest = ""  # likewise
        self.offered: OfferedTools | None = None  # likewise
        self._offered_for: object = None
        self._measured_for: object = None
        self._measures: tuple[list[Message], int, int] = ([], 0, 0)

    def update(self, system: Any, tools: Sequence[Any] | None) -> None:
        if not isinstance(system, str | list | tuple | dict | None) and not is_sdk_object(system):
            raise InputError(f"system must be text or a list of text blocks, not {type(system).__name__}")
        if not isinstance(tools, list | tuple | None):
            raise InputError(f"tools must be a list of tool definitions, not {type(tools).__name__}")
        if system != self.system:
            self.system = plain_value(system)
        if tools != self.tools:
            self.tools = plain_value(tools)

    def measure(self, opening: list[Json], wire: Format, meter: Meter) -> tuple[list[Message], int, int]:
        """The opening messages, the tokens of all that is system prompt, and those of the tools."""
        subject = (opening, self.system, self.tools, wire, meter)
        if subject != self._measured_for:
            messages = [wire.read(raw, meter) for raw in opening]
            system_tokens, tool_tokens = wire.count_frame(self.system, self.tools, meter)
            self._measures = (messages, system_tokens + sum(message.tokens for message in messages), tool_tokens)
            self.deferred_tokens = wire.deferred_tokens(self.tools, meter)
            self.digest = digest(wire.frame(self.system, self.tools))
            self._measured_for = subject
            if self._offered_for != (offered_for := (self.tools, wire, meter)):
                self.offered = OfferedTools(self.tools, wire, meter) if self.tools else None
                self._offered_for = offered_for
        return self._measures


def measure_for(log: Log, model: str | None) -> Meter:
    """Has the log count for this model, and with all that is known by now of its linked files."""
    if log.reader is not (reader := reader_for(model, log.file_tokens)):
        log.measure_with(reader)
    return reader.meter


def plan_input(
    log: Log,
    settings: Settings,
    prompt: SystemAndTools,
    *,
    documents: Sequence[int],
    opening: list[Json] | None = None,
    wire: Sequence[Json] = (),
    unmask: Callable[[tuple[str, ...]], tuple[str, ...]] = tuple,
    warn: Callable[[str], None] = lambda warning: None,
    awaits_notes: bool = False,
) -> PlanInput:
    """`documents` are numbers in the log. `opening` and `wire` are the caller's own form of the messages.

    `unmask` gives the caller's own form of a stored context.
    """
    logged = log.record(log.last).format if log.line else None
    name = settings.format or logged or detect(log.opening, prompt.system, prompt.tools, settings.model)
    name = name or PLAIN_FORMAT
    facts = model_facts(settings.model, name)
    if stated_budget(settings, facts) is None:
        known = f"the window of {settings.model} is not known" if settings.model else "no model is named"
        warn(f"no budget is set and {known}, so the budget is {DEFAULT_BUDGET:,} tokens")
        settings = replace(settings, is_budget_guessed=True)
    elif warning := budget_warning(settings.model, settings.budget):
        warn(warning)
    meter = measure_for(log, settings.model)
    measured, system_tokens, tool_tokens = prompt.measure(opening or log.opening, FORMATS[name], meter)
    inputs = PlanInput(
        log=log,
        settings=settings,
        limits=limits_of(settings, facts, log.ratios.get(settings.model or "")),
        format=FORMATS[name],
        meter=meter,
        opening=measured,
        documents=[log.entry(number) for number in documents],
        system_tokens=system_tokens,
        tool_tokens=tool_tokens,
        frame_digest=prompt.digest,
        deferred_tokens=prompt.deferred_tokens,
        wire=wire,
        warn=warn,
        awaits_notes=awaits_notes,
    )
    supplied = log.contexts.get(inputs.request.number) if inputs.request else None
    return replace(inputs, context=written_context(inputs, unmask(supplied.texts))) if supplied else inputs
