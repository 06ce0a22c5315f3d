"""Building every request of one script under one set of settings, as a Conversation would."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ctxfold.core import FitRequest, Fitted, OpenConversation
from ctxfold.errors import BudgetError, InputError
from ctxfold.history import Json
from ctxfold.prices import Prices
from ctxfold.replay.billing import CostMeter, MarkerCache, Terms, goes_by_markers
from ctxfold.replay.needs import Need, lost_words, out_of_view
from ctxfold.replay.pieces import Piece, Pieces
from ctxfold.replay.script import Script, Step
from ctxfold.report import Report
from ctxfold.settings import FormatName, Settings
from ctxfold.stores import open_store

Fate = tuple[str, str]  # an action and its reason
_KEPT: Fate = ("kept", "fits")


@dataclass(frozen=True, slots=True)
class View:
    """How a request differs from the one before it."""

    shared: int = 0  # the messages at its start that are the same
    added: Sequence[Piece] = ()
    fates: Sequence[tuple[int, Fate]] = ()  # by index in the history


@dataclass(frozen=True, slots=True)
class Request:
    tokens: int
    cached: int
    cost: float
    history_tokens: int = 0
    folded: bool = False
    layers: dict[str, int] = field(default_factory=dict)
    missed: tuple[Need, ...] = ()
    refusal: str = ""  # why it could not be built
    view: View = View()


@dataclass(frozen=True, slots=True)
class Run:
    requests: Sequence[Request]
    # At the last request that could be built:
    retention: float | None
    user_retention: float | None = 1.0  # the share of the user's own messages that it shows whole
    user_misses: Sequence[Need] = ()  # the others

    @property
    def cost(self) -> float:
        return sum(request.cost for request in self.requests)


@dataclass(frozen=True, slots=True)
class ReplayJob:
    script: Script
    settings: Settings
    prices: Prices
    terms: Terms
    with_views: bool  # keep what the page shows of each request


def play(job: ReplayJob, advance: Callable[[], None]) -> Run:
    """Fits each step, offline. A `Conversation` would take a store or a summarizer from CTXFOLD_* variables."""
    script = job.script
    offline = replace(job.settings, summarizer=None, embedder=None, store=None, user=None, redact=None, warnings=())
    settings = replace(offline, model=script.model, format=cast(FormatName, script.format))
    recording, comparer = script.recording, _RequestComparer(script, CostMeter(job.prices, job.terms), job.with_views)
    requests, report, added = [], None, 0
    request = FitRequest(None, recording.system, recording.tools, copy_messages=False)
    with closing(OpenConversation(open_store(None), "replay", settings, warn=lambda warning: None)) as chat:
        for step in script.steps:
            try:
                for index in range(added, step.end):
                    _add_message(chat, script, index)
                fitted = chat.fit(request)
            except BudgetError as error:
                requests.append(comparer.refused(step, (settings.budget or 0) + error.excess, str(error)))
            except InputError as error:
                raise InputError(f"{script.name}: {error}") from None
            else:
                requests.append(comparer.sent(step, fitted))
                report = fitted.result.report
            added = step.end
            advance()
        if report is None:
            return Run(requests, None, None)
        return Run(requests, report.information_retention, report.user_retention, comparer.user_misses(report))


def play_in_full(script: Script, prices: Prices, terms: Terms) -> Run:
    """The reference, with no budget. Each request is the one before it and more, so it is added up and not built."""
    meter, (system, tools) = CostMeter(prices, terms), script.frame
    opening = [piece for piece, ref in zip(script.history, script.refs, strict=True) if not ref]
    fixed = {"system": _whole(sum(piece.tokens for piece in (system, *opening))), "tools": _whole(tools.tokens)}
    requests, size, start, before = [], system.tokens + tools.tokens, 0, 0
    for step in script.steps:
        added = script.history[start : step.end]
        size += sum(piece.tokens for piece in added)
        tokens = _whole(size)
        cached, cost = meter.bill(tokens, before, step.at)
        view = View(start, added, [(index, _KEPT) for index in range(start, step.end)])
        layers = fixed | {"hot": tokens - sum(fixed.values())}
        requests.append(Request(tokens, cached, cost, history_tokens=tokens, layers=layers, view=view))
        start, before = step.end, tokens
    return Run(requests, retention=1.0)


def _whole(tokens: float) -> int:
    """Rounds up, as a report does."""
    return math.ceil(tokens - 1e-6)


def _add_message(chat: OpenConversation, script: Script, index: int) -> None:
    if records := script.recording.records.get(index):
        chat.append_records(records)
    else:
        chat.append(script.recording.messages[index], script.recording.time(index), script.agent)


class _RequestComparer:
    """Compares each request with the one before it, for its cost, and with its reply, for what it missed."""

    def __init__(self, script: Script, meter: CostMeter, with_views: bool) -> None:
        self._script = script
        self._meter = meter
        self._markers = MarkerCache() if goes_by_markers(script.model, script.format) else None
        self._reader = Pieces(script.format, script.model, script.history)
        self._with_views = with_views
        self._messages: list[Json] = []
        self._pieces: list[Piece] = []
        self._tokens = 0
        self._fates: list[Fate] = []

    def sent(self, step: Step, fitted: Fitted) -> Request:
        script, result, report = self._script, fitted.result, fitted.result.report
        equal = _shared(self._messages, result.messages)  # far cheaper than looking each one up
        pieces = self._pieces[:equal] + [self._reader.of(message) for message in result.messages[equal:]]
        shared = _shared(self._pieces, pieces)
        cached, cost = self._bill(step, fitted, pieces, shared)
        view = View(shared, pieces[shared:], self._new_fates(step, report, pieces)) if self._with_views else View()
        self._messages, self._pieces, self._tokens = result.messages, pieces, report.tokens_after
        return Request(
            tokens=report.tokens_after,
            cached=cached,
            cost=cost,
            history_tokens=report.tokens_before,
            folded=report.folded,
            layers=report.layers,
            missed=out_of_view(step.needs, script.history, [*script.frame, *pieces]),
            view=view,
        )

    def _bill(self, step: Step, fitted: Fitted, pieces: Sequence[Piece], shared: int) -> tuple[int, float]:
        """Where caching goes by markers, the client is taken to mark its system prompt and its last message."""
        tokens, points, unmarked = fitted.result.report.tokens_after, fitted.cache_points, 0
        read: int | None = shared
        if self._markers:
            opening = next((place for place, ref in enumerate(self._script.refs) if ref), 0)
            marks = [opening, *(end + 1 for end in points.ends)]
            marks += [len(pieces)] * (points.reuses_all or not points.ends)
            read = self._markers.read(shared, marks)
            unmarked = round(sum(piece.tokens for piece in pieces[max(marks) :]))
        unchanged = 0 if read is None else self._tokens - round(sum(piece.tokens for piece in self._pieces[read:]))
        return self._meter.bill(tokens, max(0, min(unchanged, tokens)), step.at, unmarked)

    def refused(self, step: Step, tokens: int, reason: str) -> Request:
        """A request that could not be built. It is billed at its least size, so that failing does not look cheap."""
        cached, cost = self._meter.bill(tokens, 0, step.at)
        return Request(tokens, cached, cost, refusal=reason, view=View(len(self._pieces)))

    def user_misses(self, report: Report) -> list[Need]:
        """`report` is that of the latest request that was sent."""
        indexes = {ref: index for index, ref in enumerate(self._script.refs)}
        sources = (indexes[ref] for ref in report.missing_user_messages)
        messages = self._script.recording.messages
        return [lost_words(index, self._reader.said(messages[index]), self._pieces) for index in sources]

    def _new_fates(self, step: Step, report: Report, pieces: list[Piece]) -> list[tuple[int, Fate]]:
        """The fates that changed. The report's list is long, so it is not read for a request that only grew."""
        known = len(self._fates)
        if not report.folded and pieces == [*self._pieces, *self._script.history[known : step.end]]:
            self._fates += [_KEPT] * (step.end - known)
            return [(index, _KEPT) for index in range(known, step.end)]
        fates: list[Fate] = [(fate.action, fate.reason) for fate in report.messages]
        changed = [(index, fate) for index, fate in enumerate(fates) if index >= known or fate != self._fates[index]]
        self._fates = fates
        return changed


def _shared(before: Sequence[Any], after: Sequence[Any]) -> int:
    """The length of the common start."""
    length = min(len(before), len(after))
    if before[:length] == after[:length]:
        return length
    return next(index for index in range(length) if before[index] != after[index])
