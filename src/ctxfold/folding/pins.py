"""The standing instructions of a conversation: those given with `pin()`, and the sentences that look like one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ctxfold.history import Voice
from ctxfold.history.log import Log
from ctxfold.reading.typed import instructions_in, typed_sentences

LISTED = 0.7  # the record ranks by the score, and gains from doubtful ones; a list of them helps nobody


class DetectedPin(NamedTuple):
    ref: str  # p12.3 is the third typed sentence of m12
    text: str
    entry: int


def detected_pins(log: Log, line: Sequence[int]) -> list[DetectedPin]:
    """Oldest first, each where it was last said, and without those that were unpinned."""
    records = map(log.record, line)
    entries = [log.entry(record.number) for record in records if record.voice == Voice.USER or "system" in record.holds]
    found: dict[str, DetectedPin] = {}
    for entry, instructions in zip(entries, instructions_in(entries), strict=True):
        for instruction in (instruction for instruction in instructions if instruction.standing >= LISTED):
            text = entry.message.text[slice(*instruction.span)]
            found.pop(text, None)
            found[text] = DetectedPin(f"p{entry.number}.{instruction.place}", text, entry.number)
    withdrawn = {pin.text: pin.entry for pin in log.withdrawn}
    return [pin for pin in found.values() if withdrawn.get(pin.text, 0) < pin.entry]


def typed_sentence(log: Log, entry: int, index: int) -> str | None:
    spans = typed_sentences(log.entry(entry))
    return log.entry(entry).message.text[slice(*spans[index - 1])] if 1 <= index <= len(spans) else None
