"""Building every request of one script under one set of settings, as a Conversation would."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ctxfold.core import FitRequest, Fitted, OpenConversation
from ctxfold.errors import BudgetError, InputError
from ctxfold.formats.catalog import claude_version
from ctxfold.history import Json
from ctxfold.reading.profiles import agent_by_text
from ctxfold.replay.billing import MarkerCache, Tariff
from ctxfold.replay.needs import Need, out_of_view
from ctxfold.replay.pieces import Piece, Pieces
from ctxfold.replay.script import Script, Step, whole
from ctxfold.report import Report
from ctxfold.settings import FormatName, Settings
from ctxfold.stores import open_store

Fate = tuple[str, str]  # an action and its reason
_KEPT: Fate = ("kept", "fits")


@dataclass(frozen=True, slots=True)
class Request:
    tokens: int
    cached: int
    cost: float
    # How it differs from the one before it:
    shared: int  # the messages at its start that are the same
    added: Sequence[Piece] = ()
    fates: Sequence[tuple[int, Fate]] = ()  # by index in the history
    layers: dict[str, int] = field(default_factory=dict)
    folded: bool = False
    missed: tuple[Need, ...] = ()
    refusal: str = ""  # why it could not be built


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
    tariff: Tariff
    with_views: bool  # keep the messages of each request and their fates, for the page and the quiz


def play(job: ReplayJob, advance: Callable[[], None]) -> Run:
    """Fits each step, offline. A `Conversation` would take a store or a summarizer from CTXFOLD_* variables."""
    script, log = job.script, job.script.log
    settings = replace(job.settings, summarizer=None, embedder=None, store=None, user=None, redact=None, warnings=())
    settings = replace(settings, model=log.model, format=cast(FormatName, log.format), cache_ttl=job.tariff.lifetime)
    if log.is_subagent and settings.fold_on == "cost":  # as in the proxy: it ends too soon for a fold to pay
        settings = replace(settings, fold_on="trigger")
    agent, comparer = log.agent or agent_by_text([script.frame.system.text]), _RequestComparer(job)
    requests, report, added = [], None, 0
    with closing(OpenConversation(open_store(None), "replay", settings, warn=lambda warning: None)) as chat:
        for step in script.steps:
            try:
                for index in range(added, step.end):
                    if records := script.records.get(script.refs[index]):
                        chat.append_records(records)
                    else:
                        chat.append(log.messages[index], log.times[index], agent)
                fitted = chat.fit(FitRequest(None, log.system, log.tools, copy_messages=False))
            except BudgetError as error:
                requests.append(comparer.refused(step, (settings.budget or 0) + error.excess, str(error)))
            except InputError as error:
                raise InputError(f"{log.name}: {error}") from None
            else:
                requests.append(comparer.sent(step, fitted))
                report = fitted.result.report
            added = step.end
            advance()
        if report is None:
            return Run(requests, None, None)
        lost = [comparer.lost_words(script.refs.index(ref)) for ref in report.missing_user_messages]
        return Run(requests, report.information_retention, report.user_retention, lost)


def play_in_full(script: Script, tariff: Tariff) -> Run:
    """The reference, with no budget. Each request is the one before it and more, so it is added up and not built."""
    system = sum(piece.tokens for piece in (script.frame.system, *script.history[: script.refs.count("")]))
    fixed = {"system": whole(system), "tools": whole(script.frame.tools.tokens)}
    requests, start, before = [], 0, 0
    for step in script.steps:
        charge, layers = tariff.charge(step.tokens, before, step.idle), {"hot": step.tokens - sum(fixed.values())}
        fates = [(index, _KEPT) for index in range(start, step.end)]
        requests.append(Request(step.tokens, *charge, start, script.history[start : step.end], fates, fixed | layers))
        start, before = step.end, step.tokens
    return Run(requests, retention=1.0)


class _RequestComparer:
    """Compares each request with the one before it, for its cost, and with its reply, for what it missed."""

    def __init__(self, job: ReplayJob) -> None:
        self._script, self._tariff, self._with_views, log = job.script, job.tariff, job.with_views, job.script.log
        goes_by_markers = claude_version(log.model.lower()) is not None if log.model else log.format == "anthropic"
        self._markers = MarkerCache() if goes_by_markers else None
        self._reader = Pieces(log.format, log.model, job.script.history)
        self._messages: list[Json] = []
        self._pieces: list[Piece] = []
        self._tokens = 0
        self._fates: list[Fate] = []

    def sent(self, step: Step, fitted: Fitted) -> Request:
        script, messages, report = self._script, fitted.result.messages, fitted.result.report
        equal = _shared(self._messages, messages)  # far cheaper than looking each one up
        pieces = self._pieces[:equal] + [self._reader.of(message) for message in messages[equal:]]
        shared = _shared(self._pieces, pieces)
        cached, cost = self._bill(step, fitted, pieces, shared)
        added, fates = (pieces[shared:], self._new_fates(step, report, pieces)) if self._with_views else ([], [])
        self._messages, self._pieces, self._tokens = messages, pieces, report.tokens_after
        missed = out_of_view(step.needs, script.history, [*script.frame, *pieces])
        return Request(self._tokens, cached, cost, shared, added, fates, report.layers, report.folded, missed)

    def _bill(self, step: Step, fitted: Fitted, pieces: Sequence[Piece], shared: int) -> tuple[int, float]:
        """Where caching goes by markers, the client is taken to mark its system prompt and its last message."""
        tokens, points, unmarked = fitted.result.report.tokens_after, fitted.cache_points, 0
        read: int | None = shared
        if self._markers:
            marks = [self._script.refs.count(""), *(end + 1 for end in points.ends)]
            marks += [len(pieces)] * (points.reuses_all or not points.ends)
            read = self._markers.read(shared, marks)
            unmarked = round(sum(piece.tokens for piece in pieces[max(marks) :]))
        unchanged = 0 if read is None else self._tokens - round(sum(piece.tokens for piece in self._pieces[read:]))
        return self._tariff.charge(tokens, max(0, min(unchanged, tokens)), step.idle, unmarked)

    def refused(self, step: Step, tokens: int, reason: str) -> Request:
        """A request that could not be built. It is billed at its least size, so that failing does not look cheap."""
        return Request(tokens, *self._tariff.charge(tokens, 0, step.idle), len(self._pieces), refusal=reason)

    def lost_words(self, source: int) -> Need:
        """Of the lines that the user said in one message, the first that the latest request does not show."""
        said = self._reader.said(self._script.log.messages[source])
        lost = (line for line in said if not any(line in piece.text for piece in self._pieces))
        return Need(next(lost, said[0]), "user", source)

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
