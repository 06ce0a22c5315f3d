"""Following the work along the line, and writing down the parts of it that are most likely to be needed."""

from __future__ import annotations

from itertools import dropwhile

from ctxfold.folding import wording
from ctxfold.folding.progress import Progress, horizon
from ctxfold.folding.scene import Scene
from ctxfold.folding.view import View
from ctxfold.folding.working.calls import events_of
from ctxfold.folding.working.choice import chosen_text
from ctxfold.folding.working.state import Failure, State
from ctxfold.history import Round, Voice
from ctxfold.history.log import Log
from ctxfold.reading.rounds import rounds_of
from ctxfold.reducers import reduce

PLAN_SHARE, MOST_PLAN_TOKENS = 0.2, 1000
FAILURE_SHARE, MOST_FAILURE_TOKENS = 0.2, 400
FRAME_TOKENS = 40
FEWEST_CHARACTERS_PER_TOKEN = 2  # asking for too much is harmless: the notes get what is left
LEAST_TOKENS = 100
FAILED_COMMAND_TOKENS = 60


class WorkingSet:
    """A cache, like the notes: after a restart or an edit it is made again from the log."""

    def __init__(self) -> None:
        self._settled, self._progress = State(), Progress()
        self._latest: tuple[int, State] = (0, State())

    def wanted(self, log: Log) -> int:
        """About how many tokens all of it would take."""
        state = self._current(log)
        lines = (line.text for file in state.files.values() for part in file.fragments for line in part.lines)
        characters = sum(map(len, (*lines, *state.commands, *(draft.code for draft in state.drafts)))) + (
            len(state.plan.text) if state.plan else 0
        )
        failure = MOST_FAILURE_TOKENS if state.failure else 0
        return characters and characters // FEWEST_CHARACTERS_PER_TOKEN + failure + LEAST_TOKENS

    def write(self, scene: Scene, view: View, noted: int, room: int, words: wording.Wording) -> str:
        """Shows only what the messages before depth `noted` brought, and of that only what later ones left true."""
        state, sections = self._latest[1], []
        if (room := room - FRAME_TOKENS) < LEAST_TOKENS - FRAME_TOKENS:
            return ""
        if state.plan and state.plan.depth < view.cut:
            text, ref = state.plan.text, state.plan.ref
            cap = min(int(room * PLAN_SHARE), MOST_PLAN_TOKENS)
            sections.append(f"{words.plan.format(ref)}\n{reduce(text, cap, ref=ref, tokenizer=view.tokenizer)}")
        failure = state.failure
        if failure and failure.command.depth < noted and failure.command.run.output.text not in view.shown:
            sections.append(_failure(scene, view, failure, room, words))
        room -= view.tokenizer.count("\n".join(sections))
        if not (text := "\n".join(filter(None, (*sections, chosen_text(state, view, noted, room, words))))):
            return ""
        return wording.block("working_set", words.working, text)

    def _current(self, log: Log) -> State:
        if self._latest[0] != log.last:
            start = horizon(log, len(log.line))
            settled = max(_start_of_last_reply(log), start)
            if not self._progress.leads_to(log, start, settled):
                self._settled, self._progress = State(), Progress(start)
            for round_, _ in self._progress.advance(log, settled):
                _absorb(self._settled, round_)
            state = self._settled.copy()
            for round_ in rounds_of(log.entries(settled)):
                _absorb(state, round_)
            self._latest = (log.last, state)
        return self._latest[1]


def _start_of_last_reply(log: Log) -> int:
    """From there on, results may still come and a retry may replace what has."""
    voices = ((depth, log.entry(log.line[depth]).voice) for depth in reversed(range(len(log.line))))
    replies = dropwhile(lambda found: found[1] is not Voice.ASSISTANT, voices)
    return next((depth + 1 for depth, voice in replies if voice is not Voice.ASSISTANT), 0)


def _absorb(state: State, round_: Round) -> None:
    state.absorb(round_, [(output, event) for output in round_.outputs for event in events_of(output)])


def shows_failure(text: str, ref: str) -> bool:
    headings = (words.failure.format(f"{ref}\0").split("\0") for words in (wording.ENGLISH, wording.CHINESE))
    return any(f"{start}{end}" in text or f"{start}, " in text for start, end in headings)


def _failure(scene: Scene, view: View, failure: Failure, room: int, words: wording.Wording) -> str:
    run = failure.command.run
    output, tokenizer = run.output, view.tokenizer
    command = tokenizer.head(run.command, FAILED_COMMAND_TOKENS)
    cap = max(min(int(room * FAILURE_SHARE), MOST_FAILURE_TOKENS), FAILED_COMMAND_TOKENS)
    error = reduce(
        output.text,
        cap,
        ref=output.ref,
        tokenizer=tokenizer,
        question=view.question,
        call=output.call,
        custom=scene.settings.reducers,
        warn=scene.warn,
    )
    refs = f"{output.ref}, {words.doubted.format(failure.changed_by)}" if failure.changed_by else output.ref
    return f"{words.failure.format(refs)}\n$ {command}{'…' * (command != run.command)}\n{error}"
