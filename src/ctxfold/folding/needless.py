"""What carries nothing: bare acknowledgements, and tool results that a later one repeats."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from ctxfold.folding.plan import PlanInput
from ctxfold.history import Round, Voice
from ctxfold.history.log import TextKey
from ctxfold.reading.actions.calls import action_of
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.outcome import may_have_failed


def filler(inputs: PlanInput, rounds: Sequence[Round]) -> set[int]:
    """The entries that can go without leaving two replies in a row. Two user messages in a row are joined."""
    dropped: set[int] = set()
    for is_filler, group in groupby(rounds, key=lambda round_: _is_filler(inputs, round_)):
        run = list(group) if is_filler else []
        if run and run[0].voice is Voice.USER and run[-1].voice is Voice.USER:
            run.pop()
        dropped.update(round_.entries[0].number for round_ in run)
    return dropped


def _is_filler(inputs: PlanInput, round_: Round) -> bool:
    entry, log = round_.entries[0], inputs.log
    message = entry.message
    if len(round_.entries) > 1 or entry.voice not in (Voice.USER, Voice.ASSISTANT) or not entry.depth:
        return False
    if message.calls or message.results or message.attachments or message.opaque:
        return False
    before = log.entry(log.line[entry.depth - 1]).message.text
    return carries_nothing(message.text, before, inputs.settings.acknowledgements)


def superseded(rounds: Sequence[Round]) -> dict[TextKey, str]:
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
