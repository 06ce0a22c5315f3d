"""Making one fold: drop what carries nothing, reduce what is long, fold the oldest rounds, and stop at the target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from msgspec import structs

from ctxfold.folding import needless, standing, wording, written
from ctxfold.folding.essentials import Essentials
from ctxfold.folding.layout import Layout, text_in_view
from ctxfold.folding.limits import RESULT_TOKENS
from ctxfold.folding.scene import Plan, Scene
from ctxfold.folding.shorten import LEAST_TOKENS, Piece, is_exempt, shorten
from ctxfold.folding.view import View
from ctxfold.folding.warm import Notes
from ctxfold.folding.working import WorkingSet
from ctxfold.history import Round, Voice
from ctxfold.history.log import TextKey
from ctxfold.history.records import Fold, Shortened
from ctxfold.reading.rounds import rounds_of

# Of the room that the target leaves: more keeps more exact values, less keeps more rounds.
WARM_SHARE, MOST_WARM_TOKENS = 0.5, 8000
HEADER_TOKENS = 40
LEAST_NOTES_REACH = 0.85  # the share of the budget up to which notes may pass the target
FEW_ROUNDS = 100
# Of the same room, for an agent that has files and commands in use. They say most of what its old rounds would, so
# the notes keep a share of their own.
WORKING_SHARE, LEAST_WARM_SHARE = 0.6, 0.4
NOTES_TOKENS = 1500  # under a cap on the warm layer, the notes are served this much first
# Of the room for rounds, when the recent turns do not fit whole: this much stays word for word, the rest is reduced.
VERBATIM_SHARE = 0.6


@dataclass(frozen=True, slots=True)
class Goal:
    tokens: int  # the size to come down to
    ceiling: int  # the recent turns stay whole if the request is then no larger than this
    sweeps: bool = False  # fold all but the recent turns, even if more would fit
    least_share: float = 0.0  # of the room below the ceiling, for when the fixed parts alone are near the target
    least_notes: int = 0  # the notes get this much even if it passes the target


@dataclass(frozen=True, slots=True)
class _Step:
    saving: int
    piece: Piece
    cap: int = LEAST_TOKENS
    superseded_by: str | None = None


class Folder:
    def __init__(
        self, scene: Scene, plan: Plan, layout: Layout, notes: Notes, working: WorkingSet, budget: int
    ) -> None:
        self._scene, self._layout, self._notes, self._working = scene, layout, notes, working
        # Sizes are taken as they will be after the fold, which strips thinking that is bound to its prefix.
        self._plan = plan = replace(plan, fold=structs.replace(plan.fold, last=scene.log.last))
        self._start = max(plan.fold.cut, scene.log.dropped)
        self._rounds = rounds = rounds_of(scene.log.entries(self._start))
        # A harness may put a notice after the message that matters.
        spoken = (index for index in reversed(range(len(rounds))) if rounds[index].voice is not Voice.NOTICE)
        self._newest = next(spoken, 0)
        self._essentials = Essentials(scene, plan, layout, budget)
        self._essentials.serve(rounds, self._newest)
        self._fixed = budget - self._essentials.spare
        if not self._essentials.newest_fits:
            self._newest = len(rounds)
        self._dropped = set(plan.fold.dropped)
        self._sizes = [self._size(round_) for round_ in rounds[: self._newest]]
        self._shortened: dict[TextKey, Shortened] = {}

    def fold(self, goal: Goal) -> Fold:
        essentials = self._essentials
        spare = essentials.spare - essentials.newest_tokens
        ceiling = min(goal.ceiling - self._fixed, essentials.spare)
        least = int(ceiling * goal.least_share * min(1, self._fixed / max(goal.tokens, 1)))
        room = min(max(goal.tokens - self._fixed, least, 0), essentials.spare)
        working = self._working_room(room)
        notes = max(int((room - working) * WARM_SHARE), int(room * LEAST_WARM_SHARE), HEADER_TOKENS)
        warm = min(self._warm_cap(), notes) + working
        recent = self._recent(ceiling - warm - essentials.newest_tokens, room - warm - essentials.newest_tokens)
        room -= essentials.newest_tokens
        first = recent if goal.sweeps else self._thin_out(recent, room, warm)
        hot = sum(self._sizes[first:])
        unused = spare - hot - int(self._scene.limits.budget * (1 - LEAST_NOTES_REACH))
        warm = max(warm, min(goal.least_notes, unused))
        warm_room = min(max(room - hot, warm), self._warm_cap() + working, spare - hot)
        if self._scene.settings.warm_tokens is not None:
            warm_room = min(warm_room, self._warm_cap())
        return self._write(first, warm_room, warm_room * working // max(warm, 1))

    def drop_filler(self) -> Fold:
        """The first step alone, for a history that has not been folded and is shorter than its notes would be."""
        self._dropped |= needless.filler(self._scene, self._rounds[: self._newest]) - self._essentials.held.keys()
        return self._write(0, 0, 0)

    def _working_room(self, room: int) -> int:
        scene = self._scene
        if not scene.limits.preset.notes or scene.settings.summary_only:
            return 0
        if scene.settings.warm_tokens is not None:
            room = min(room, max(self._warm_cap() - NOTES_TOKENS, 0))
        return min(self._working.wanted(scene.log), int(room * WORKING_SHARE))

    def _size(self, round_: Round) -> int:
        return 0 if round_.entries[0].number in self._dropped else self._essentials.round_size(round_)

    def _warm_cap(self) -> int:
        if not self._scene.limits.preset.notes:
            return HEADER_TOKENS
        if (cap := self._scene.settings.warm_tokens) is None:
            return MOST_WARM_TOKENS
        return max(cap - self._essentials.pin_room - standing.given_tokens(self._scene), 0)

    def _earliest(self) -> int:
        """The first round that `max_hot_messages` lets stay."""
        most, end = self._scene.settings.max_hot_messages, len(self._scene.log.line)
        if most is None:
            return 0
        return next(
            (i for i, round_ in enumerate(self._rounds[: self._newest]) if end - round_.start <= most), self._newest
        )

    def _recent(self, most: int, room: int) -> int:
        """The first round that stays word for word."""
        rounds, turns = self._rounds, self._scene.limits.keep_recent
        starts = [i for i, round_ in enumerate(rounds) if any(entry.voice is Voice.USER for entry in round_.entries)]
        first = self._newest if not turns else starts[-turns] if len(starts) >= turns else 0
        first = min(max(first, self._earliest()), self._newest)
        if sum(self._sizes[first:]) <= most:
            return first
        room = most if self._scene.limits.preset.slides else int(room * VERBATIM_SHARE)
        if self._newest > first and self._sizes[self._newest - 1] <= most:  # what the newest round answers
            room = max(room, self._sizes[self._newest - 1])
        index = self._newest
        while index > first and (room := room - self._sizes[index - 1]) >= 0:
            index -= 1
        return index

    def _thin_out(self, recent: int, room: int, warm: int) -> int:
        """Drops and reduces among the rounds before the recent ones, and returns the first that is not folded."""
        sizes = self._sizes
        least_sizes = accumulate(min(size, LEAST_TOKENS) for size in reversed(sizes[:recent]))
        within_reach = sum(total <= 3 * room for total in least_sizes)  # even if most of them carry nothing
        earliest = max(self._earliest(), min(recent - within_reach, max(recent - FEW_ROUNDS, 0)))
        filler = needless.filler(self._scene, self._rounds[earliest:recent]) - self._essentials.held.keys()
        superseded = needless.superseded(self._rounds[earliest:])
        steps: dict[int, list[_Step]] = {}
        first, least = recent, sum(sizes[recent:])
        nothing_folded = not self._start and not earliest
        while first > earliest:
            round_ = self._rounds[first - 1]
            steps[first - 1] = self._steps(round_, superseded)
            size = 0 if round_.entries[0].number in filler else sizes[first - 1]
            size -= sum(step.saving for step in steps[first - 1])
            if least + size > room - (warm // 3 if nothing_folded else warm):
                break
            first, least = first - 1, least + size
        if first or not nothing_folded:  # the warm layer needs its whole share after all
            while first < recent and least > room - warm:
                size = 0 if self._rounds[first].entries[0].number in filler else sizes[first]
                least -= size - sum(step.saving for step in steps[first])
                first += 1
        for index in range(first, recent):
            if (number := self._rounds[index].entries[0].number) in filler:
                self._dropped.add(number)
                sizes[index], steps[index] = 0, []
        pending = [(index, step) for index in range(first, recent) for step in steps[index]]
        size = sum(sizes[first:])
        for index, step in sorted(pending, key=lambda found: found[1].superseded_by is None):
            needs_notes = first or not nothing_folded or self._shortened
            if size <= room - (warm if needs_notes else 0) and not step.superseded_by:
                break
            saved = self._take(step)
            sizes[index] -= saved
            size -= saved
        return first

    def _steps(self, round_: Round, superseded: dict[TextKey, str]) -> list[_Step]:
        settings, steps = self._scene.settings, []
        for piece in self._essentials.pieces(round_) if round_.entries[0].number not in self._dropped else ():
            if is_exempt(self._scene, piece):
                continue
            later = superseded.get((piece.entry.number, piece.result)) if piece.is_output else None
            long = (settings.tool_result_tokens or RESULT_TOKENS) if piece.is_output else settings.long_message_tokens
            cap = max(long if piece.is_output else long // 2, LEAST_TOKENS)
            if later and piece.tokens > LEAST_TOKENS:
                steps.append(_Step(piece.tokens - LEAST_TOKENS, piece, superseded_by=later))
            elif piece.tokens > max(long, cap) + LEAST_TOKENS and not settings.summary_only:
                steps.append(_Step(piece.tokens - cap, piece, cap))
        return steps

    def _take(self, step: _Step) -> int:
        piece = step.piece
        if step.superseded_by:
            text, reason = wording.superseded(piece.ref, step.superseded_by), f"superseded by {step.superseded_by}"
            short = Shortened(entry=piece.entry.number, result=piece.result, text=text, reason=reason)
        else:
            reason = "older tool result" if piece.is_output else "long message"
            digest = written.shortened(self._scene, piece, step.cap, reason)
            short = digest or shorten(self._scene, piece, step.cap, self._essentials.question, reason)
        self._shortened[short.entry, short.result] = short
        return piece.tokens - self._scene.tokenizer.count(short.text)

    def _write(self, first: int, warm_room: int, working_room: int) -> Fold:
        scene, log, essentials = self._scene, self._scene.log, self._essentials
        hot = self._rounds[first:]
        cut = hot[0].start if hot else len(log.line)
        kept = tuple(sorted(number for number, entry in essentials.held.items() if entry.depth < cut))
        carried = (short for short in self._plan.fold.shortened if log.on_line(short.entry))
        shortened = {(s.entry, s.result): s for s in (*carried, *self._shortened.values(), *essentials.shortened)}
        fold = Fold(
            cut=cut,
            kept=kept,
            dropped=tuple(sorted(number for number in self._dropped if log.depth(number) >= cut)),
            shortened=tuple(s for s in shortened.values() if not 0 <= log.depth(s.entry) < cut or s.entry in kept),
            last=log.last,
            strategy=scene.settings.strategy,
            budget=scene.limits.stated_budget,
        )
        plan = replace(self._plan, fold=fold)
        pins = self._pins(plan)
        noted = self._noted(plan, hot)
        words = wording.wording_for(essentials.question)
        pins_text = wording.pins_block(words, [log.pins[number].text for number in pins])
        view = View(essentials.question, cut, hot, self._shown(plan, pins_text), scene.tokenizer)
        working = self._working.write(scene, view, noted, working_room, words) if noted else ""
        view = replace(view, shown=f"{view.shown}\n{working}")
        notes = (
            self._notes.write(scene, view, noted, warm_room - scene.tokenizer.count(working), words) if noted else ""
        )
        # An edit that takes a revocation back must bring the revoked pin back.
        revokers = (pin.entry for pin in log.pins.values() if pin.replaces and log.on_line(pin.entry))
        anchor = max([log.line[noted - 1] if noted else 0, *revokers])
        warm = "\n".join(filter(None, (pins_text, notes, working)))
        return structs.replace(fold, anchor=anchor, noted=noted, warm=warm, pins=tuple(pins))

    def _pins(self, plan: Plan) -> list[int]:
        log, fold = self._scene.log, plan.fold

        def is_out_of_view(number: int) -> bool:
            entry = log.pins[number].entry
            if short := plan.shortened.get(entry, {}).get(None):
                return log.pins[number].text not in short.text
            return log.depth(entry) < fold.cut and entry not in fold.kept

        detected, _ = standing.chosen(self._scene, filter(is_out_of_view, log.detected), self._essentials.pin_room)
        return sorted((*log.given, *detected))

    def _noted(self, plan: Plan, hot: Sequence[Round]) -> int:
        """How far the ledger reads: through the last round that lost something, but never the newest, which a retry
        may replace."""
        older = hot[: max(len(hot) - (len(self._rounds) - self._newest), 0)]
        touched = {*plan.shortened, *plan.fold.dropped}
        ends = (round_.end for round_ in older if any(entry.number in touched for entry in round_.entries))
        return max(plan.fold.cut, self._plan.fold.noted, *ends)

    def _shown(self, plan: Plan, pins_text: str) -> str:
        scene, log = self._scene, self._scene.log
        entries = (*map(log.entry, plan.fold.kept), *log.entries(plan.fold.cut))
        shaped = (self._layout.shape(scene, plan, entry) for entry in entries)
        documents = (self._layout.document_text(plan, entry) for entry in scene.documents)
        return "\n".join((pins_text, *documents, text_in_view([*scene.opening, *filter(None, shaped)])))
