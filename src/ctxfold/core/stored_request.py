"""Builds the last request of a stored conversation again, from the records alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec

from ctxfold.core.journal import decoded
from ctxfold.core.plan_input import SystemAndTools, plan_input
from ctxfold.errors import StoreError
from ctxfold.explain import FittedRequest
from ctxfold.folding.limits import DEFAULT_BUDGET
from ctxfold.folding.plan import NO_TOOLS_FOLDED
from ctxfold.folding.planner import Planner
from ctxfold.folding.stored import stored_plan
from ctxfold.formats.reader import reader_for
from ctxfold.history.log import Log
from ctxfold.history.records import Configured, Forgotten, Sent
from ctxfold.report import Report, fitted_request
from ctxfold.settings import Settings
from ctxfold.settings.schema import all_settings
from ctxfold.stores.base import StoredConversation


@dataclass(frozen=True, slots=True)
class LastRequest:
    fitted: FittedRequest
    report: Report
    at: datetime | None
    tokens: int  # as it was counted when it was sent
    warnings: list[str]  # how it may differ from what was sent


def last_request(stored: StoredConversation) -> LastRequest | None:
    """None if no request was ever fitted. Nothing is written."""
    records = decoded(stored.read(0))
    end = max((place + 1 for place, record in enumerate(records) if isinstance(record, Sent)), default=0)
    log = Log(reader_for(None))
    log.apply(records[:end])
    if (sent := log.sent) is None:
        return None
    configured = log.configured if sent.at else None
    settings = _settings(configured, log) if configured else _settings_of_format_1(log)
    inputs = plan_input(log, settings, SystemAndTools(), documents=sent.documents)
    if configured:
        system_tokens, tool_tokens = inputs.system_tokens + configured.system_tokens, configured.tool_tokens
        inputs = replace(inputs, system_tokens=system_tokens, tool_tokens=tool_tokens, frame_digest=configured.frame)
    inputs = replace(inputs, tools_folded=log.tools_folded if settings.enabled else NO_TOOLS_FOLDED)
    planner = Planner()
    outcome = planner.build(inputs, stored_plan(inputs)) if settings.enabled else planner.pass_through(inputs)
    report = Report(inputs, outcome, None, ())
    if outcome.tokens != sent.tokens and any(isinstance(record, Forgotten) for record in records[end:]):
        raise StoreError("the last request cannot be shown, since part of it has been erased; try again after the next")
    fitted = replace(fitted_request(report), unstored=_unstored(log, configured), knows_settings=configured is not None)
    log.apply(records[end:])  # so that what came later can be told from what never came
    # Stored messages keep the cache markers that each had when it came, which no one request held together.
    warnings = [f"the history was mended: {why}" for why in outcome.request.mended if "cache marker" not in why]
    if configured is None:
        warnings.append(
            "ctxfold 0.1 stored this request without its settings or documents, so it is built from its last fold, "
            "and may differ from what was sent"
        )
    elif (outcome.tokens, outcome.request.hash) != (sent.tokens, sent.hash):
        warnings.append(
            f"this is not exactly what was sent, which had {sent.after:,} tokens: part of it was masked or erased, "
            "or is not kept in a store"
        )
    at = datetime.fromisoformat(sent.at) if sent.at else None
    return LastRequest(fitted, report, at, sent.after or report.tokens_after, warnings)


def _settings(configured: Configured, log: Log) -> Settings:
    stored: dict[str, Any] = msgspec.structs.asdict(configured) | {"user": log.user if configured.remembers else None}
    return Settings(**{name: value for name, value in stored.items() if name in all_settings()})


def _settings_of_format_1(log: Log) -> Settings:
    """Its folds say under which strategy and budget they were made. Nothing else was stored."""
    folds = (fold for fold in reversed(log.folds) if not fold.anchor or log.on_line(fold.anchor))
    known: dict[str, Any] = next(({"strategy": fold.strategy, "budget": fold.budget} for fold in folds), {})
    return Settings(**{"budget": DEFAULT_BUDGET, **known}, bound_thinking=False)


def _unstored(log: Log, configured: Configured | None) -> list[str]:
    if configured is None:
        return ["any tool definitions", "a system prompt outside the messages"]
    sizes = {"the system prompt": configured.system_tokens, "the tool definitions": configured.tool_tokens}
    sizes["what redact masked"] = sum(log.record(number).masked for number in log.line)
    return [name for name, size in sizes.items() if size]
