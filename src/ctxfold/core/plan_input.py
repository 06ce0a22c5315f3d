"""Gathering what the planner plans one request from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ctxfold.core.system_and_tools import SystemAndTools
from ctxfold.folding.limits import DEFAULT_BUDGET, limits_of, stated_budget
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.turn_context import written_context
from ctxfold.formats import FORMATS, detect
from ctxfold.formats.catalog import budget_warning, model_facts
from ctxfold.formats.reader import PLAIN_FORMAT, reader_for
from ctxfold.history import Json
from ctxfold.history.log import Log
from ctxfold.settings import Settings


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
    meter = reader_for(settings.model).meter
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
