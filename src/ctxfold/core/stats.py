"""Totals over stored requests and replies. What a provider reported is never added to what ctxfold estimated."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from ctxfold.core.comparison import Exchange, cost_of, list_price, other_way
from ctxfold.core.journal import decoded
from ctxfold.history.records import Configured, Reported, Sent
from ctxfold.prices import RELATIVE
from ctxfold.stores.base import StoredConversation


class Event(NamedTuple):
    """A request or a reply."""

    record: Sent | Reported
    at: datetime | None  # None for a request that store format 1 recorded, which has no time and no sizes
    model: str
    other_way: float = 1  # of a reply: its cost without ctxfold, or in shadow mode with it, as a multiple of its cost


@dataclass(slots=True)
class Comparison:
    with_ctxfold: float = 0
    without_ctxfold: float = 0


@dataclass(slots=True)
class EstimatedTotals:
    requests: int = 0  # that the token counts cover
    tokens_before: int = 0
    tokens_after: int = 0
    priced_replies: int = 0
    cost: float | None = None  # of the reported tokens, at the model's list prices
    dollars: Comparison = field(default_factory=Comparison)
    # For models with no listed prices: in millions of input tokens, at the usual prices of cache and output.
    unlisted: Comparison = field(default_factory=Comparison)


@dataclass(slots=True)
class ReportedTotals:
    """None stands for a figure that no reply had."""

    replies: int = 0
    input_tokens: int = 0
    cache_read_tokens: int | None = None
    cache_write_tokens: int = 0
    output_tokens: int = 0
    replies_with_cache_reads: int = 0  # that stated them, even as 0
    replies_with_cost: int = 0
    cost: float | None = None


@dataclass(slots=True)
class Totals:
    conversations: int = 0
    requests: int = 0
    folds: int = 0
    recalls: int = 0
    recall_tool_calls: int = 0
    requests_with_folded_tools: int = 0
    notes_calls: int = 0
    shadow_replies: int = 0
    estimated: EstimatedTotals = field(default_factory=EstimatedTotals)
    reported: ReportedTotals = field(default_factory=ReportedTotals)

    def add(self, events: Iterable[Event]) -> None:
        """Adds the events of one more conversation."""
        requests = self.requests
        for event in events:
            if isinstance(event.record, Sent):
                self._add_request(event.record)
            else:
                self._add_reply(event.record, event.other_way)
        self.conversations += self.requests > requests

    def _add_request(self, sent: Sent) -> None:
        self.requests += 1
        self.folds += sent.folded
        self.recalls += sent.recalled
        self.recall_tool_calls += sent.lookups
        self.requests_with_folded_tools += sent.tools_folded > 0
        self.estimated.requests += sent.at is not None
        self.estimated.tokens_before += sent.before
        self.estimated.tokens_after += sent.after

    def _add_reply(self, usage: Reported, other_way: float) -> None:
        reported, estimated, in_shadow = self.reported, self.estimated, usage.purpose.startswith("shadow")
        price = list_price(usage)
        both, paid = (estimated.unlisted, cost_of(usage, RELATIVE)) if price is None else (estimated.dollars, price)
        both.with_ctxfold += paid * (other_way if in_shadow else 1)
        both.without_ctxfold += paid * (1 if in_shadow else other_way)
        self.notes_calls += usage.purpose.startswith("notes")
        if usage.purpose == "notes cut off":  # nothing was reported of it
            return
        self.shadow_replies += in_shadow
        estimated.tokens_before -= usage.cleared
        reported.replies += 1
        reported.input_tokens += usage.input
        reported.cache_write_tokens += usage.cache_write
        reported.output_tokens += usage.output
        if usage.cache_read is not None:
            reported.replies_with_cache_reads += 1
            reported.cache_read_tokens = (reported.cache_read_tokens or 0) + usage.cache_read
        if usage.cost is not None:
            reported.replies_with_cost += 1
            reported.cost = (reported.cost or 0) + usage.cost
        if price is not None:
            estimated.priced_replies += 1
            estimated.cost = (estimated.cost or 0) + price


def read_events(stored: StoredConversation) -> list[Event]:
    """A conversation's requests and replies, oldest first. No message is read."""
    records = decoded(stored.read_kinds(["settings", "request", "usage"]))
    events: list[Event] = []
    model, fixed = "", 0
    unanswered: dict[int, Sent] = {}  # by their last entry; the latest also by 0
    exchanges: dict[int, Exchange] = {}  # by the place of the reply among the events
    for record in records:
        if isinstance(record, Configured):
            model, fixed = record.model or "", record.system_tokens + record.tool_tokens
        elif isinstance(record, Reported):
            is_ours = record.purpose.startswith("notes")
            if not is_ours and (sent := unanswered.pop(record.request, None)) and sent.after:
                exchanges[len(events)] = Exchange(replace(sent, before=sent.before - record.cleared), record, fixed)
            events.append(Event(record, datetime.fromisoformat(record.at), record.model, 0 if is_ours else 1))
        elif isinstance(record, Sent):
            if events and isinstance(before := events[-1].record, Sent) and before.last == record.last:
                events.pop()  # a history that was fitted again before any reply, as after an overflow, is one request
                folded, recalled = before.folded or record.folded, before.recalled or record.recalled
                record = replace(record, folded=folded, recalled=recalled, lookups=before.lookups + record.lookups)
            events.append(Event(record, datetime.fromisoformat(record.at) if record.at else None, model))
            unanswered[record.last] = unanswered[0] = record
    for place, multiple in zip(exchanges, other_way(list(exchanges.values())), strict=True):
        events[place] = events[place]._replace(other_way=multiple)
    return events
