"""What is stored of each request and reply, so that it can be counted and explained later. None of it is text."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from msgspec import structs

from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome
from ctxfold.formats.context import tokens_in_context, unsized_in
from ctxfold.formats.usage import reported_by_model
from ctxfold.history.log import Log
from ctxfold.history.records import Configured, Recalled, Record, Reported, Sent
from ctxfold.report import Report
from ctxfold.settings import RECALL_TOOL


def request_records(inputs: PlanInput, outcome: Outcome, decisions: Sequence[Record]) -> list[Record]:
    """The records that follow a request's new decisions. There are none for a repeat of the last request."""
    log, configured = inputs.log, _configuration(inputs, outcome)
    if not log.line:
        return []
    records: list[Record] = [] if configured == log.configured else [configured]
    documents = tuple(entry.number for entry in inputs.documents)
    now = (outcome.tokens, documents, outcome.request.hash)
    is_same = log.sent is not None and (log.sent.tokens, log.sent.documents, log.sent.hash) == now
    if is_same and not (records or decisions or log.has_changed_since_sent):
        return []
    report = Report(inputs, outcome, None, ())
    sent = Sent(
        last=log.last,
        tokens=outcome.tokens,
        at=_now(),
        before=report.tokens_before,
        after=report.tokens_after,
        documents=documents,
        folded=outcome.folded,
        recalled=any(isinstance(record, Recalled) and bool(record.text) for record in decisions),
        hash=outcome.request.hash,
        unsized=unsized_in(outcome.request.messages),
        lookups=_new_lookups(log),
        tools_folded=len(inputs.tools_folded.names),
    )
    return [*records, sent]


def _configuration(inputs: PlanInput, outcome: Outcome) -> Configured:
    settings = inputs.settings
    return Configured(
        budget=inputs.limits.stated_budget,
        format=inputs.format.name,
        bound_thinking=inputs.limits.bound_thinking,
        strategy=settings.strategy,
        trigger=settings.trigger,
        enabled=settings.enabled,
        remembers=bool(settings.user),
        model=settings.model,
        target=settings.target,
        fold_on=settings.fold_on,
        keep_recent=settings.keep_recent,
        max_hot_messages=settings.max_hot_messages,
        fresh_result_tokens=settings.fresh_result_tokens,
        system_tokens=inputs.system_tokens - sum(message.tokens for message in inputs.opening),
        tool_tokens=inputs.tool_tokens + _loaded_tool_tokens(inputs, outcome),
        frame=inputs.frame_digest if inputs.limits.bound_thinking else "",
    )


def usage_records(
    log: Log, usages: Sequence[Any], model: str | None, *, cost: Any, may_repeat: bool, **labels: Any
) -> list[Reported]:
    """With `may_repeat`, there are none if the last of them was stored last: a caller who retries passes it again."""
    if log.sent is None:
        return []
    model = model or (log.configured and log.configured.model) or ""
    records = [record for usage in usages for record in reported_by_model(usage, model, _now(), cost)]
    last = log.reported
    is_repeat = bool(records and last and structs.replace(records[-1], at=last.at, model=last.model) == last)
    return [] if may_repeat and is_repeat else [structs.replace(record, **labels) for record in records]


def _loaded_tool_tokens(inputs: PlanInput, outcome: Outcome) -> int:
    """Of the deferred tools that the request's messages have loaded."""
    if not inputs.deferred_tokens:
        return 0
    messages, ratio = outcome.request.messages, inputs.limits.ratio
    return sum(tokens_in_context(messages, inputs.deferred_tokens, ratio)) - sum(tokens_in_context(messages, {}, ratio))


def _new_lookups(log: Log) -> int:
    """The calls of the recall tool in the messages since the last request."""
    new = takewhile(lambda number: number > log.count_when_sent, reversed(log.line))
    calls = (call for number in new if number not in log.originals for call in log.entry(number).message.calls)
    return sum(call.name.endswith(RECALL_TOOL) for call in calls)


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
