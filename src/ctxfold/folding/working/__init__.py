"""The working set: files as they stand and the agent's plan, for making the next edit without reading again."""

from __future__ import annotations

from bisect import bisect_left
from functools import partial
from itertools import dropwhile

from ctxfold.folding import wording
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.working.choice import files_text
from ctxfold.folding.working.state import State
from ctxfold.history import Voice
from ctxfold.history.log import Log
from ctxfold.reading.rounds import rounds_of
from ctxfold.reducers import reduce

PLAN_SHARE = 0.2
LEAST_TOKENS = 100
FEWEST_CHARACTERS_PER_TOKEN = 2  # asking for too much is harmless: the record gets what is left
# Only the last stretch of a long line is followed. Its start moves in steps, so that it is seldom followed anew.
LEAST_READ, STEP = 80_000, 120_000  # tokens


class WorkingSet:
    """A cache: after a restart or an edit it is made again from the log."""

    def __init__(self) -> None:
        self._settled = State()  # after the rounds that no retry can replace
        self._start = self._depth = self._last = 0  # what it has followed: two depths, and the last entry
        self._latest: tuple[object, State] = (None, State())

    def full_size(self, log: Log) -> int:
        """About how many tokens all of it would take."""
        state = self._current(log)
        characters = sum(len(part.text) for file in state.files.values() for part in file.fragments)
        characters += len(state.plan.text) if state.plan else 0
        return characters and characters // FEWEST_CHARACTERS_PER_TOKEN + LEAST_TOKENS

    def write(self, inputs: PlanInput, cut: int, noted: int, shown: str, room: int, words: wording.Wording) -> str:
        """Shows only what the messages before depth `noted` brought, and of that only what later ones left true."""
        if room < LEAST_TOKENS:
            return ""
        state, tokenizer, plan = self._current(inputs.log), inputs.tokenizer, ""
        if state.plan and state.plan.depth < cut:
            text, ref = state.plan.text, state.plan.ref
            cap = int(room * PLAN_SHARE)
            plan = f"{words.plan.format(ref)}\n{reduce(text, cap, ref=ref, tokenizer=tokenizer)}"
        block = partial(wording.block, "working_set", words.working, wording.as_data(plan))
        files = files_text(state, noted, shown, room - tokenizer.count(block(" ")), tokenizer, words)
        return block(files) if plan or files else ""

    def _current(self, log: Log) -> State:
        if self._latest[0] != (log.last, log.summarized):
            start = max(_start_of_reading(log), log.summarized)
            settled = max(_start_of_last_reply(log), start)
            if start != self._start or self._depth > settled or (self._last and not log.on_line(self._last)):
                self._settled, self._start, self._depth, self._last = State(), start, start, 0
            for round_ in rounds_of(log.entries(self._depth, settled)):
                self._settled.absorb(round_)
                self._depth, self._last = round_.end, round_.entries[-1].number
            state = self._settled.copy()
            for round_ in rounds_of(log.entries(settled)):
                state.absorb(round_)
            self._latest = ((log.last, log.summarized), state)
        return self._latest[1]


def _start_of_reading(log: Log) -> int:
    skipped = max(log.tokens_through(log.last) - LEAST_READ, 0) // STEP * STEP
    return bisect_left(log.line, skipped, key=log.tokens_through)


def _start_of_last_reply(log: Log) -> int:
    """From there on, results may still come and a retry may replace what has."""
    voices = ((depth, log.entry(log.line[depth]).voice) for depth in reversed(range(len(log.line))))
    replies = dropwhile(lambda found: found[1] is not Voice.ASSISTANT, voices)
    return next((depth + 1 for depth, voice in replies if voice is not Voice.ASSISTANT), 0)
