"""The agent's standing text, such as its instruction files. The latest version of each stays whole through a fold."""

from __future__ import annotations

from typing import NamedTuple

from ctxfold.history import Entry, Voice
from ctxfold.history.log import Log
from ctxfold.reading.rounds import round_at
from ctxfold.reading.voices import SUMMARY_KEY, standing_in, standing_in_result

UNMARKED_OPENING = 2  # messages; a store of format 1 has no marks, and most standing text is here


class StandingText(NamedTuple):
    entry: Entry
    ref: str
    text: str


def standing_texts(log: Log) -> list[StandingText]:
    """Oldest first. What a client has compacted away it sends again, if it still wants it."""
    latest: dict[str, StandingText] = {}
    numbers = sorted({*log.line[:UNMARKED_OPENING], *log.marked("standing", len(log.line))})
    for entry in map(log.entry, numbers):
        if entry.depth < log.summarized:
            continue
        text = entry.message.text
        found = [(part.key, entry.ref, text[part.start : part.end]) for part in standing_in(entry)]
        if entry.voice is Voice.ASSISTANT and "standing" in log.record(entry.number).holds:
            found.append((SUMMARY_KEY, entry.ref, text))
        for output in round_at(log, entry).outputs if entry.message.results else ():
            parts = standing_in_result(output) if output.entry is entry else ()
            found += ((part.key, output.ref, output.text[part.start : part.end]) for part in parts)
        for key, ref, words in found:
            earlier = latest.pop(key, None)
            joined = f"{earlier.text}\n\n{words}" if earlier and earlier.entry is entry else words
            latest[key] = StandingText(entry, ref, joined)
    return list(latest.values())
