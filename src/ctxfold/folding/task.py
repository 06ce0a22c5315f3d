"""What the agent is working on. The last user message is not always all of it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ctxfold.folding.plan import PlanInput
from ctxfold.history import Entry, Voice
from ctxfold.history.log import Log
from ctxfold.history.records import Fold
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.once import once
from ctxfold.reading.voices import words_of

SHORT_REQUEST = 40  # bytes; "go on" or "继续" means nothing without the request before it
MOST_EARLIER_REQUESTS, MOST_STEPS_BACK = 2, 20
# So many answers in a row to written commands are a tool loop; fewer may be a person who was shown some code.
LEAST_COMMAND_LOOP = 3
QUESTION_CHARACTERS = 2000
RECENT_ENTRIES, WORKING_SHARE = 24, 0.15

_COMMAND_ENDING = re.compile(r"(?:```|</(?:function|execute\w*|tool_call|command)>)\s*$")


class Task(NamedTuple):
    open: list[Entry]  # the live request, then earlier ones that have had no reply; they are sent as they are
    carried_on: list[Entry]  # those that had a reply, and that a short request may mean; the record quotes them first

    @property
    def question(self) -> str:
        return question_of(*self.open, *self.carried_on)


def task_of(inputs: PlanInput, fold: Fold) -> Task:
    log, request = inputs.log, inputs.request
    if request is None:
        return Task([], [])
    if first := _task_of_command_loop(log, request, fold):
        return Task([request, first], [])
    task = Task([request], [])
    for _ in range(MOST_STEPS_BACK):
        interrupts, earlier = _interrupts(log, request), _request_before(log, request)
        if not earlier or not (interrupts or (is_short(request) and is_at_work(inputs))):
            break
        if interrupts and len(task.open) <= MOST_EARLIER_REQUESTS and request is task.open[-1]:
            task.open.append(earlier)
        elif not carries_nothing(words_of(earlier), ""):
            task.carried_on.append(earlier)
            if not is_short(earlier) or len(task.carried_on) == MOST_EARLIER_REQUESTS:
                break
        request = earlier
    return task


def is_at_work(inputs: PlanInput) -> bool:
    """Whether tools have had a large part in the latest messages."""
    recent = inputs.log.entries(-RECENT_ENTRIES)
    return sum(entry.voice is Voice.TOOL for entry in recent) >= len(recent) * WORKING_SHARE > 0


def question_of(*requests: Entry | None) -> str:
    """The words by which text is judged relevant. In a long message they stand at the start or the end."""
    texts = [words_of(request) for request in requests if request]
    half = QUESTION_CHARACTERS // 2
    return "\n".join(text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}" for text in texts)


@once
def is_short(request: Entry) -> bool:
    return len(words_of(request)[: SHORT_REQUEST + 1].encode(errors="replace")) <= SHORT_REQUEST


def _request_before(log: Log, request: Entry) -> Entry | None:
    earlier = log.request_at(log.record(request.number).parent)
    return earlier if earlier and earlier.depth >= log.dropped else None


def _interrupts(log: Log, request: Entry) -> bool:
    """Whether it came before the agent had answered the request before it."""
    if request.message.results:
        return True
    before = log.entries(max(request.depth - 4, 0), request.depth)
    last = next((entry for entry in reversed(before) if entry.voice is not Voice.NOTICE), None)
    return last is not None and (last.voice is Voice.TOOL or bool(last.message.calls))


def _task_of_command_loop(log: Log, request: Entry, fold: Fold) -> Entry | None:
    """Where commands are written as text, output and the harness's complaints come back as user messages.

    The task is the message before the first of them.
    """
    evidence, earlier = 0, request
    while (signs := _signs_of_loop(log, earlier)) and (before := _request_before(log, earlier)):
        evidence, earlier = evidence + signs, before
        if earlier.depth < fold.cut and evidence >= LEAST_COMMAND_LOOP:  # the last fold walked the rest
            kept = [entry for entry in map(log.entry, fold.kept) if entry.voice is Voice.USER]
            if kept and kept[0].depth < earlier.depth:
                return kept[0]
    return earlier if evidence >= LEAST_COMMAND_LOOP else None


def _signs_of_loop(log: Log, request: Entry) -> int:
    around = log.entries(max(request.depth - 2, 0), request.depth + 3)
    if any(entry.voice is Voice.TOOL and not entry.message.results for entry in around):
        return LEAST_COMMAND_LOOP
    reply = log.entry(log.line[request.depth - 1]) if request.depth else None
    return bool(reply and reply.voice is Voice.ASSISTANT and _COMMAND_ENDING.search(reply.message.text[-40:]))
