"""Makes one fold: serve what must be sent, divide the rest of the room, choose the rounds, write the warm layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ctxfold.folding import summaries, wording
from ctxfold.folding.allocation import Allocation, Demand, Goal, allocate, settle
from ctxfold.folding.essentials import Essentials
from ctxfold.folding.hot_rounds import HotRounds
from ctxfold.folding.images import oldest_images_left_out
from ctxfold.folding.layout import Layout, text_in_view
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.record import (
    RecordInput,
    tokens_for_assignment,
    tokens_for_instructions,
    tokens_for_words,
    write_record,
)
from ctxfold.folding.record.users_words import WHOLE_SHARE
from ctxfold.folding.working import WorkingSet
from ctxfold.history import Role, Round, Voice
from ctxfold.history.records import Fold
from ctxfold.reading.rounds import rounds_of
from ctxfold.reading.voices import words_of

LANGUAGE_MESSAGES = 5  # the user's latest, by which the record's own words are Chinese or English


class FoldBuilder:
    def __init__(self, inputs: PlanInput, plan: Plan, layout: Layout, working: WorkingSet, budget: int) -> None:
        self._inputs, self._layout, self._working, self._budget = inputs, layout, working, budget
        self._rounds = rounds = rounds_of(inputs.log.entries(max(plan.fold.cut, inputs.log.dropped)))
        # Sizes are taken as they will be after the fold, which strips thinking that is bound to its prefix.
        shortened = (*plan.fold.shortened, *oldest_images_left_out(inputs, plan, rounds))
        self._plan = plan = replace(plan, fold=structs.replace(plan.fold, last=inputs.log.last, shortened=shortened))
        spoken = (index for index in reversed(range(len(rounds))) if not _is_addition(rounds[index]))
        newest = next(spoken, 0)
        self._essentials = Essentials(inputs, plan, layout, budget)
        self._essentials.serve(rounds, newest)
        self._newest = newest if self._essentials.newest_fits else len(rounds)
        self._hot = HotRounds(inputs, plan, self._essentials, rounds, self._newest)

    def fold(self, goal: Goal) -> Fold:
        demand = self._demand()
        room = allocate(goal, demand)
        if demand.words > room.record * WHOLE_SHARE:  # only then is it worth finding the instructions among them
            instructions = tokens_for_instructions(self._inputs, self._essentials.carried_on)
            room = allocate(goal, demand := replace(demand, instructions=instructions))
        first, hot_tokens = self._hot.choose(room, slides=goal.slides, keeps_from=goal.keeps_from)
        return self._write(first, settle(room, goal, demand, hot_tokens))

    def drop_filler(self) -> Fold:
        """Drops bare acknowledgements and folds nothing, for a history that is shorter than its record would be."""
        self._hot.drop_filler()
        return self._write(0, Allocation(0, 0, 0, 0))

    def _demand(self) -> Demand:
        inputs, essentials, cap = self._inputs, self._essentials, self._inputs.settings.warm_tokens
        fixed, newest = self._budget - essentials.spare, essentials.newest_tokens
        keeps_record = inputs.limits.preset.keeps_record
        carried_on = sum(entry.message.tokens for entry in essentials.carried_on)
        return Demand(
            self._budget,
            fixed,
            newest,
            words=tokens_for_words(inputs, self._budget // 2) + carried_on,
            assignment=tokens_for_assignment(inputs, essentials.assignment),
            notes=inputs.tokenizer.count(summaries.written_notes(inputs, self._budget, wording.ENGLISH)),
            keeps_record=keeps_record,
            files=self._working.full_size(inputs.log) if keeps_record and not inputs.settings.summary_only else 0,
            warm_cap=None if cap is None else max(cap - essentials.pin_tokens, 0),
        )

    def _write(self, first: int, room: Allocation) -> Fold:
        inputs, log, essentials = self._inputs, self._inputs.log, self._essentials
        hot = self._rounds[first:]
        cut = hot[0].start if hot else len(log.line)
        kept = tuple(sorted(number for number, entry in essentials.held.items() if entry.depth < cut))
        carried = (short for short in self._plan.fold.shortened if log.on_line(short.entry))
        shortened = {(s.entry, s.result): s for s in (*carried, *self._hot.shortened.values(), *essentials.shortened)}
        fold = Fold(
            cut=cut,
            kept=kept,
            dropped=tuple(sorted(number for number in self._hot.dropped if log.depth(number) >= cut)),
            shortened=tuple(s for s in shortened.values() if not 0 <= log.depth(s.entry) < cut or s.entry in kept),
            standing=essentials.standing_before(cut),
            pins=tuple(log.given),
            unpins=len(log.unpinned),
            last=log.last,
            strategy=inputs.settings.strategy,
            budget=inputs.limits.stated_budget,
        )
        plan = replace(self._plan, fold=fold)
        noted = self._noted(plan, hot)
        warm = self._warm_text(plan, hot, noted, room)
        notes = summaries.latest_notes(inputs) if cut else None
        anchor = max(log.line[noted - 1] if noted else 0, notes.through if notes else 0)
        return structs.replace(fold, anchor=anchor, noted=noted, warm=warm)

    def _warm_text(self, plan: Plan, hot: Sequence[Round], noted: int, room: Allocation) -> str:
        inputs, log, fold = self._inputs, self._inputs.log, plan.fold
        latest = map(log.entry, log.requests(len(log.line))[-LANGUAGE_MESSAGES:])
        words = wording.wording_for(map(words_of, latest))
        essentials = self._essentials
        shown = "\n".join((self._shown(plan), *(step.output.text for step in essentials.assignment)))
        working = self._working.write(inputs, fold.cut, noted, shown, room.working, words) if noted else ""
        carried_on = [entry for entry in essentials.carried_on if entry.depth < fold.cut]
        given = RecordInput(fold.cut, hot, fold.kept, carried_on, essentials.assignment, shown, working, words)
        record = write_record(inputs, given, room.warm - inputs.tokenizer.count(working))
        return "\n".join(filter(None, (inputs.pins, record, working)))

    def _noted(self, plan: Plan, hot: Sequence[Round]) -> int:
        """How far the working set reads: through the last round that lost something.

        Never the newest round, which a retry may replace.
        """
        older = hot[: max(len(hot) - (len(self._rounds) - self._newest), 0)]
        touched = {*plan.shortened, *plan.fold.dropped}
        ends = (round_.end for round_ in older if any(entry.number in touched for entry in round_.entries))
        return max(plan.fold.cut, self._plan.fold.noted, *ends)

    def _shown(self, plan: Plan) -> str:
        inputs, log = self._inputs, self._inputs.log
        entries = (*map(log.entry, plan.fold.kept), *log.entries(plan.fold.cut))
        shaped = (self._layout.shape(inputs, plan, entry) for entry in entries)
        documents = (self._layout.document_text(plan, entry) for entry in inputs.documents)
        return "\n".join((plan.fold.standing, *documents, text_in_view(list(filter(None, shaped)))))


def _is_addition(round_: Round) -> bool:
    """An agent may put a notice or a system message after the message that matters."""
    return round_.voice is Voice.NOTICE or round_.entries[0].message.role is Role.SYSTEM
