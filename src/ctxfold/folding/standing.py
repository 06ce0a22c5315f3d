"""The agent's standing text, such as its instruction files. The latest version of each stays whole through a fold."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ctxfold.history import Entry, Voice
from ctxfold.history.log import Log
from ctxfold.reading.rounds import round_at
from ctxfold.reading.voices import SUMMARY_KEY, Part, standing_in, standing_in_result

UNMARKED_OPENING = 2  # messages; a store of format 1 has no marks, and most standing text is here


class StandingText(NamedTuple):
    entry: Entry
    ref: str
    text: str


def standing_texts(log: Log) -> list[StandingText]:
    """Oldest first. What a client has compacted away it sends again, if it still wants it."""
    numbers = sorted({*log.line[:UNMARKED_OPENING], *log.marked("standing", len(log.line))})
    entries = (entry for entry in map(log.entry, numbers) if entry.depth >= log.summarized)
    found = [(entry, *stretch) for entry in entries for stretch in _stretches(log, entry)]
    latest = {part.key: entry for entry, _, _, part in found}
    texts: list[StandingText] = []
    end = 0
    for entry, ref, source, part in found:
        if latest[part.key] is not entry:
            continue
        if texts and texts[-1].ref == ref and source[end : part.start] == "\n\n" and not texts[-1].text.endswith(">"):
            texts[-1] = StandingText(entry, ref, texts[-1].text + source[end : part.end])  # paragraphs of one block
        else:
            texts.append(StandingText(entry, ref, source[part.start : part.end]))
        end = part.end
    return texts


def _stretches(log: Log, entry: Entry) -> Iterator[tuple[str, str, Part]]:
    """Each with the ref and the text of its message or result."""
    text = entry.message.text
    yield from ((entry.ref, text, part) for part in standing_in(entry))
    if entry.voice is Voice.ASSISTANT and "standing" in log.record(entry.number).holds:
        yield entry.ref, text, Part(Voice.STANDING, 0, len(text), SUMMARY_KEY)
    for output in round_at(log, entry).outputs if entry.message.results else ():
        if output.entry is entry:
            yield from ((output.ref, output.text, part) for part in standing_in_result(output))
