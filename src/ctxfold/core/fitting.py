"""The steps of one fit: read, then store, plan, fetch and write, then finish."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec import to_builtins

from ctxfold.core.fit_request import FitRequest, Fitted
from ctxfold.core.intake import Intake, Mirror, checked_context, context_records
from ctxfold.core.memory.redaction import with_masks
from ctxfold.core.plan_input import measure_for, plan_input
from ctxfold.core.request_records import request_records
from ctxfold.core.spans import fold_span, recall_span
from ctxfold.core.state import ConversationState
from ctxfold.core.tool_folding import ToolFolding
from ctxfold.errors import BudgetError, ConfigError
from ctxfold.folding.cache_points import cache_points
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome, new_decisions
from ctxfold.folding.recollect import add_excerpts, plan_recall
from ctxfold.formats import with_bytes
from ctxfold.formats.context import unsized_in
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.usage import input_tokens
from ctxfold.history import Json
from ctxfold.recall.excerpts import Lookup
from ctxfold.report import Report, Result
from ctxfold.settings import SAME_MODEL


class _Stored(NamedTuple):
    """A request whose messages and documents are in the log."""

    wire: Sequence[Json]  # its history as the caller passed it
    documents: Sequence[int]


class Planned(NamedTuple):
    inputs: PlanInput
    outcome: Outcome
    warnings: list[str]
    lookup: Lookup | None = None  # what to search for, before the request is complete


class Fitting:
    def __init__(self, state: ConversationState, request: FitRequest) -> None:
        self._state, self._request = state, request
        self._settings = request.settings or state.settings

    def read(self) -> None:
        """Checks and copies what the caller passed. This happens once, however often the other steps are repeated."""
        state, request = self._state, self._request
        model = self._settings.model
        if state.summarizer and state.settings.summarizer == SAME_MODEL and not request.has_client:
            raise ConfigError(
                "summarizer 'same' works only where ctxfold sends the request itself: under `ctxfold run` and "
                "`ctxfold serve`, and in the adapters. Here, use 'openai:MODEL', 'anthropic:MODEL' or a function."
            )
        if request.messages is not None:
            state.mirror.reflect(request.messages)
        state.prompt.update(request.system, request.tools)
        checked_context(request.context)
        measure_for(state.journal.log, model)
        if state.summarizer:
            state.summarizer.begin(request.loop)

    def decide(self) -> Planned:
        """Runs within `update`, and again if another writer stored first."""
        stored = self.store_request()
        started = time.time_ns()
        planned = self._plan_with_memory(stored)
        planned = self._fetch_needs(stored, planned)
        self._write_decisions(planned)
        if planned.outcome.folded:
            fold_span(self._state.id, started, planned.inputs, planned.outcome)
        return planned

    def store_request(self) -> _Stored:
        """Adds the request's new messages and documents to the log, and any summaries that have been finished."""
        state, request = self._state, self._request
        mirror = None if request.messages is None else state.mirror
        intake, documents = self.intake(mirror)
        may_restore = intake.leaves_the_line and not request.self_contained
        if mirror and may_restore and (whole := self._whole_history(mirror, documents)):
            mirror = whole
            intake, documents = self.intake(mirror)
        state.write_intake(intake)
        state.journal.write(context_records(state.journal.log, checked_context(request.context), state.redaction))
        state.store_summaries()
        return _Stored(state.redaction.history_to_send(state.journal.log, mirror.raws if mirror else ()), documents)

    def _plan_with_memory(self, stored: _Stored) -> Planned:
        """Plans with the quotations from the user's other chats, which are chosen for a new chat and at each fold."""
        state = self._state
        if not (state.settings.user and self._settings.enabled):
            return self._plan(stored)
        inputs = self._tool_folding(self._plan_input(stored, [])).inputs()
        is_new = state.memory.renew(inputs, folds=False)
        planned = self._plan(stored)
        is_stale = planned.outcome.folded and not is_new and state.memory.renew(inputs, folds=True)
        return self._plan(stored) if is_stale else planned

    def _plan_input(self, stored: _Stored, warnings: list[str]) -> PlanInput:
        state = self._state
        return plan_input(
            state.journal.log,
            self._settings,
            state.prompt,
            documents=stored.documents,
            opening=state.redaction.opening_to_send(state.journal.log),
            wire=stored.wire,
            unmask=state.redaction.context_to_send,
            warn=warnings.append,
            awaits_notes=state.summarizer is not None and state.summarizer.awaits_notes,
        )

    def _tool_folding(self, inputs: PlanInput) -> ToolFolding:
        return ToolFolding(inputs, self._state.prompt.offered, self._state.prompt.system, self._request.tool_choice)

    def _plan(self, stored: _Stored) -> Planned:
        state = self._state
        settings = self._settings
        warnings = [*settings.warnings, *_about_usage(self._request.usage)]
        inputs = self._plan_input(stored, warnings)
        if inputs.request and inputs.request.message.text == FORGOTTEN:
            warnings.append(f"the message being answered, {inputs.request.ref}, was forgotten, and is not sent")
        if not settings.enabled:
            return Planned(inputs, state.planner.pass_through(inputs), warnings)
        try:
            inputs, outcome = self._tool_folding(inputs).plan(state.planner, forced=state.is_fold_due)
        except BudgetError:  # other chats' quotations, and then the secrets that `redact` masks, are left out first
            if state.memory.give_up():
                return self._plan(stored)
            if (wire := with_masks(inputs.log, stored.wire)) == list(stored.wire):
                raise
            planned = self._plan(stored._replace(wire=wire))
            planned.warnings.append("the request is too large with its secrets, so they were sent masked")
            return planned
        outcome, lookup = plan_recall(state.planner, inputs, outcome)
        return Planned(inputs, outcome, warnings, lookup)

    def _fetch_needs(self, stored: _Stored, planned: Planned) -> Planned:
        """Fetches the passages and the summaries that the plan lacks, and plans on with them."""
        state = self._state
        while True:
            if lookup := planned.lookup:
                with recall_span(state.id, "excerpts") as attributes:
                    found = state.cold.recall(lookup, planned.inputs.warn, self._request.progress)
                    outcome = add_excerpts(state.planner, planned.inputs, planned.outcome, lookup, found)
                    attributes["ctxfold.recall.hits"] = len(outcome.plan.recalled[lookup.request.number].refs)
                planned = planned._replace(outcome=outcome, lookup=None)
            if not (state.summarizer and state.summarizer.wait_for(planned.inputs, planned.outcome)):
                return planned
            state.store_summaries()
            planned = self._plan(stored)

    def _write_decisions(self, planned: Planned) -> None:
        inputs, outcome = planned.inputs, planned.outcome
        decisions = new_decisions(inputs, outcome) if inputs.settings.enabled else []
        self._state.journal.write([*decisions, *request_records(inputs, outcome, decisions)])

    def finish(self, planned: Planned, expand: Callable[[str], str]) -> Fitted:
        """Lets the summarizer start on the next fold, logs the warnings, and builds the result."""
        state = self._state
        inputs, outcome, warnings, _ = planned
        forced, state.is_fold_due = state.is_fold_due, False
        spent = state.summarizer.end(inputs, outcome) if state.summarizer else None
        if inputs.settings.enabled and unsized_in(outcome.request.messages):
            warnings.append(
                "the size of a file behind a link or an id is not known, so this request may exceed the budget; "
                "a conversation learns it from the reply's usage"
            )
        for warning in warnings:
            state.warn(warning)
        if forced:
            warnings += _about_forced_fold(inputs, outcome)
        messages, prompt, model = outcome.request.messages, state.prompt, inputs.settings.model or ""
        sent, points = [message.raw for message in messages], cache_points(inputs, outcome)
        tools = inputs.tools or prompt.tools
        if prompt.offered:
            prompt.offered.folded = inputs.tools_folded
        if points.ends:
            sent = inputs.format.marked(sent, points, prompt.system, tools)
        if self._request.copy_messages:
            sent = with_bytes(sent) if inputs.format.keys.binary else to_builtins(sent)  # a deep copy
        report = Report(inputs, outcome, prompt.system, warnings, spent, tools, expand if state.settings.user else None)
        return Fitted(
            Result(sent, with_bytes(prompt.system), to_builtins(tools), report),
            model=model,
            counted_tokens=outcome.tokens,
            ratio=inputs.log.ratios.get(model),
            last=inputs.log.last,
            dropped=inputs.log.dropped,
            sent=messages,
            cache_points=points,
            callable_tools=prompt.offered.catalogue.tools if prompt.offered and inputs.tools else (),
            wants_notes=state.summarizer is not None and state.summarizer.wants_own_model,
        )

    def intake(self, mirror: Mirror | None) -> tuple[Intake, list[int]]:
        """The records that the request would add, and the numbers of its documents."""
        state, request = self._state, self._request
        intake = Intake(
            state.journal.log,
            state.redaction,
            state.sieve(request.forgotten),
            self._settings.format,
            datetime.now(UTC),
            request.agent,
            state.prompt.system,
        )
        if mirror:
            intake.times, intake.at = request.times, request.at
            intake.history(mirror, compacted=request.compacted, from_root=request.self_contained)
        return intake, [] if request.documents is None else intake.documents(request.documents)

    def _whole_history(self, mirror: Mirror, documents: Sequence[int]) -> Mirror | None:
        """The whole history, if the caller passed our last request as its history. That is not an edit."""
        state = self._state
        log = state.journal.log
        known = [number for number in documents if number <= log.count]
        inputs = self._plan_input(_Stored(state.redaction.history_to_send(log, ()), known), [])
        last = state.planner.last_request(self._tool_folding(inputs).inputs())
        return mirror.after([message.raw for message in last.messages], log)


def _about_usage(usage: Any) -> list[str]:
    if usage is None or input_tokens(usage) is not None:
        return []
    return ["usage was ignored: it has no count in prompt_tokens or input_tokens; pass the reply's usage field"]


def _about_forced_fold(inputs: PlanInput, outcome: Outcome) -> list[str]:
    """Why a fold that the caller asked for did not happen. It goes in the report, and is not logged."""
    if outcome.folded:
        return []
    may_fold = inputs.settings.enabled and inputs.limits.preset.folds
    return [f"nothing was folded: {'it would save nothing' if may_fold else 'folding is off'}"]
