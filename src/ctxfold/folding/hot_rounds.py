"""Chooses the rounds that stay in a fold: the recent ones whole, and older ones as far as they fit once thinned out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from ctxfold.folding import summaries, wording
from ctxfold.folding.allocation import Allocation
from ctxfold.folding.essentials import OLDER_RESULT, RESULT_TOKENS, Essentials
from ctxfold.folding.plan import Plan, PlanInput
from ctxfold.folding.shorten import LEAST_TOKENS, Piece, is_exempt, protected_tokens, shorten
from ctxfold.folding.task import is_at_work
from ctxfold.history import Round, Voice
from ctxfold.history.log import TextKey
from ctxfold.history.records import Shortened
from ctxfold.reading.actions.calls import action_of
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.outcome import may_have_failed

FEW_ROUNDS = 100  # so many are always looked at for thinning


@dataclass(frozen=True, slots=True)
class _Reduction:
    saving: int
    piece: Piece
    cap: int = LEAST_TOKENS
    superseded_by: str | None = None


class HotRounds:
    """`rounds` are those not yet folded. From index `newest` on they are essential, and paid for already."""

    def __init__(
        self, inputs: PlanInput, plan: Plan, essentials: Essentials, rounds: Sequence[Round], newest: int
    ) -> None:
        self._inputs, self._essentials, self._rounds, self._newest = inputs, essentials, rounds, newest
        self._has_folded = bool(rounds and rounds[0].start) or bool(plan.fold.cut)
        self.dropped = set(plan.fold.dropped)
        self.shortened: dict[TextKey, Shortened] = {}
        self._sizes = [0 if self._is_dropped(round_) else essentials.round_size(round_) for round_ in rounds[:newest]]

    def choose(self, room: Allocation, *, slides: bool, keeps_from: int | None = None) -> tuple[int, int]:
        """The index of the first round that stays, and the tokens of all that it adds to the essentials."""
        recent = self._first_whole(room.most - room.warm, room.past - room.warm)
        if keeps_from is not None:
            recent = min(recent, max(sum(round_.start < keeps_from for round_ in self._rounds), self._earliest()))
        first = recent if slides else self._thin_out(recent, room.past, room.warm)
        return self._with_needed_rounds(first)

    def _with_needed_rounds(self, first: int) -> tuple[int, int]:
        """Folds on until the rounds that stay have room for those that they depend on."""
        essentials, spare = self._essentials, self._essentials.spare
        starts = [*(round_.start for round_ in self._rounds), len(self._inputs.log.line)]
        while True:
            room = spare - essentials.newest_tokens - sum(self._sizes[first:])
            if essentials.hold_needed(starts[first], room) or first >= self._newest:
                return first, sum(self._sizes[first:]) + spare - essentials.spare
            first += 1

    def drop_filler(self) -> None:
        self.dropped |= self._filler(0, self._newest)

    def _is_dropped(self, round_: Round) -> bool:
        return round_.entries[0].number in self.dropped

    def _filler(self, start: int, end: int) -> set[int]:
        """The entries that can go without leaving two replies in a row. Two user messages in a row are joined."""
        dropped: set[int] = set()
        for is_filler, group in groupby(self._rounds[start:end], key=lambda round_: _is_filler(self._inputs, round_)):
            run = list(group) if is_filler else []
            if run and run[0].voice is Voice.USER and run[-1].voice is Voice.USER:
                run.pop()
            dropped.update(round_.entries[0].number for round_ in run)
        return dropped - self._essentials.held.keys()

    def _earliest(self) -> int:
        """The first round that the model would see, and that `max_hot_messages` lets stay."""
        most, end = self._inputs.settings.max_hot_messages, len(self._inputs.log.line)
        start = max(self._essentials.first_seen, 0 if most is None else end - most)
        within = (index for index, round_ in enumerate(self._rounds[: self._newest]) if round_.start >= start)
        return next(within, self._newest)

    def _first_whole(self, most: int, room: int) -> int:
        """The recent turns if they are within `most`, else the last rounds that fit `room`."""
        rounds, turns = self._rounds, self._inputs.limits.keep_recent
        starts = [i for i, round_ in enumerate(rounds) if any(entry.voice is Voice.USER for entry in round_.entries)]
        first = self._newest if not turns else starts[-turns] if len(starts) >= turns else 0
        first = min(max(first, self._earliest()), self._newest)
        # An agent's turns are mostly tool output, which is not worth a shallower fold unless the caller says so.
        passes_target = not is_at_work(self._inputs) or self._inputs.settings.keep_recent or self._inputs.limits.slides
        if sum(self._sizes[first:]) <= (most if passes_target else room):
            return first
        room = most if self._inputs.limits.preset.slides else room
        before = self._newest - 1  # the reply that the newest round answers may pass the target too
        if before >= first and (passes_target or not rounds[before].calls) and self._sizes[before] <= most:
            room = max(room, self._sizes[before])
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
        filler, superseded = self._filler(earliest, recent), _superseded(self._rounds[earliest:])
        reductions = {index: self._reductions(self._rounds[index], superseded) for index in range(earliest, recent)}
        least = {
            index: 0 if self._rounds[index].entries[0].number in filler else sizes[index] - sum(r.saving for r in found)
            for index, found in reductions.items()
        }
        first, size = earliest, sum(least.values()) + sum(sizes[recent:])
        # If every round can stay, there is no record, and only the working set needs room.
        all_stay = not (self._has_folded or earliest) and size <= room - warm // 3
        while not all_stay and first < recent and size > room - warm:
            first, size = first + 1, size - least[first]
        for index in range(first, recent):
            if (number := self._rounds[index].entries[0].number) in filler:
                self.dropped.add(number)
                sizes[index], reductions[index] = 0, []
        pending = [(index, reduction) for index in range(first, recent) for reduction in reductions[index]]
        for index, reduction in sorted(pending, key=lambda found: found[1].superseded_by is None):
            if sum(sizes[first:]) <= room - (warm // 3 if all_stay else warm) and not reduction.superseded_by:
                break
            sizes[index] -= self._apply(reduction)
        return first

    def _reductions(self, round_: Round, superseded: dict[TextKey, str]) -> list[_Reduction]:
        settings, found = self._inputs.settings, []
        for piece in () if self._is_dropped(round_) else self._essentials.pieces(round_):
            later = superseded.get((piece.entry.number, piece.result)) if piece.output else None
            long = (settings.tool_result_tokens or RESULT_TOKENS) if piece.output else settings.long_message_tokens
            if piece.tokens <= (LEAST_TOKENS if later else long + LEAST_TOKENS) or is_exempt(self._inputs, piece):
                continue
            if any(step.output.ref == piece.ref for step in self._essentials.assignment):
                continue
            protected = protected_tokens(self._inputs, piece)
            cap = max(long if piece.output else long // 2, LEAST_TOKENS) + protected
            if later and not protected:
                found.append(_Reduction(piece.tokens - LEAST_TOKENS, piece, superseded_by=later))
            elif piece.tokens > cap + LEAST_TOKENS and not settings.summary_only:
                found.append(_Reduction(piece.tokens - cap, piece, cap))
        return found

    def _apply(self, reduction: _Reduction) -> int:
        """Returns the tokens saved."""
        piece, later = reduction.piece, reduction.superseded_by
        if later:
            text = wording.superseded(piece.ref, later)
            short = Shortened(entry=piece.entry.number, result=piece.result, text=text, reason=f"superseded by {later}")
        else:
            reason = OLDER_RESULT if piece.output else "long message"
            digest = None if piece.protected else summaries.shortened(self._inputs, piece, reduction.cap, reason)
            short = digest or shorten(self._inputs, piece, reduction.cap, self._essentials.question, reason)
        self.shortened[short.entry, short.result] = short
        return piece.tokens - self._inputs.tokenizer.count(short.text)


def _is_filler(inputs: PlanInput, round_: Round) -> bool:
    entry, log = round_.entries[0], inputs.log
    message = entry.message
    if len(round_.entries) > 1 or entry.voice not in (Voice.USER, Voice.ASSISTANT) or not entry.depth:
        return False
    if message.calls or message.results or message.attachments or message.opaque:
        return False
    before = log.entry(log.line[entry.depth - 1]).message.text
    return carries_nothing(message.text, before, inputs.settings.acknowledgements)


def _superseded(rounds: Sequence[Round]) -> dict[TextKey, str]:
    """For each output that a later one repeats, the ref of the latest.

    The same call is not enough, since "next page" gives something new each time. But a file that is read again tells
    how the same thing stands now.
    """
    found: dict[TextKey, str] = {}
    latest: dict[object, str] = {}
    for output in (output for round_ in reversed(rounds) for output in reversed(round_.outputs)):
        keys: list[object] = [output.text]
        if output.call and action_of(output).only_reads:
            keys.append((output.call.name, output.call.arguments))
        if later := next((latest[key] for key in keys if key in latest), None):
            found[output.entry.number, output.index] = later
        elif not may_have_failed(output):
            latest.update(dict.fromkeys(keys, output.ref))
    return found
