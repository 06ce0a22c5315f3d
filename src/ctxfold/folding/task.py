"""What the agent is working on. The last user message is not always all of it."""

from __future__ import annotations

import re

from ctxfold.folding.scene import Scene
from ctxfold.history import Entry, Voice
from ctxfold.history.log import Log
from ctxfold.history.records import Fold
from ctxfold.reading.rounds import own_words

_GO_ON = re.compile(
    r"(?:\W|ok(?:ay)?|yes|yep|yeah|sure|please|now|and|continue|go (?:on|ahead)|keep going|carry on|proceed|resume"
    r"|do it|try again|retry|next|好的?|可以|行|是的?|对|嗯|请|继续|接着|开始|做|执行|重试|再试(?:一次|试)|确认|吧)+",
    re.IGNORECASE,
)
_LONGEST_GO_ON = 40
_COMMAND_ENDING = re.compile(r"(?:```|</(?:function|execute\w*|tool_call|command)>)\s*$")
# So many answers in a row to written commands are a tool loop; fewer may be a person who was shown some code.
LEAST_COMMAND_LOOP = 3
MOST_EARLIER_REQUESTS = 2
QUESTION_CHARACTERS = 2000
RECENT_ENTRIES, WORKING_SHARE = 24, 0.15


def open_requests(scene: Scene, fold: Fold) -> list[Entry]:
    """The live request, then the earlier ones that it carries on or steers."""
    log, found = scene.log, [scene.request] if scene.request else []
    if found and (task := _task_of_command_loop(log, found[0], fold)):
        return [*found, task]
    request = scene.request
    while request and len(found) <= MOST_EARLIER_REQUESTS and (_goes_on(request) or _interrupts(log, request)):
        request = _request_before(log, request)
        while request and _goes_on(request):
            request = _request_before(log, request)
        found += [request] if request else []
    return found


def is_at_work(scene: Scene) -> bool:
    """Whether tools have had a large part in the latest messages."""
    recent = scene.log.entries(-RECENT_ENTRIES)
    return sum(entry.voice is Voice.TOOL for entry in recent) >= len(recent) * WORKING_SHARE > 0


def question_of(*requests: Entry | None) -> str:
    """The words by which text is judged relevant. In a long message they stand at the start or the end."""
    texts = [own_words(request.message.text) for request in requests if request]
    half = QUESTION_CHARACTERS // 2
    return "\n".join(text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}" for text in texts)


def _request_before(log: Log, request: Entry) -> Entry | None:
    earlier = log.request_at(log.record(request.number).parent)
    return earlier if earlier and earlier.depth >= log.dropped else None


def _goes_on(request: Entry) -> bool:
    text = own_words(request.message.text)
    return len(text) <= _LONGEST_GO_ON and _GO_ON.fullmatch(text) is not None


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
