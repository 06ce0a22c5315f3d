"""Turning what a caller hands in into records: new messages with their times and pins, and any change of branch."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import dropwhile
from operator import ne
from typing import Any

from ctxfold.core.alignment import align, differences
from ctxfold.errors import InputError
from ctxfold.folding.pins import instructions_in
from ctxfold.formats import FORMATS, detect, digest, is_system, plain
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Entry, Json, Message, Role, Voice
from ctxfold.history.log import Log
from ctxfold.history.records import Attached, Compacting, Logged, Moved, Opened, Pinned, Record
from ctxfold.reading.rounds import own_words, voice_of
from ctxfold.text.dates import leading_time

# More new requests than this in one call are an imported history, whose times are unknown.
MOST_LIVE_REQUESTS = 2


class Mirror:
    """A copy of the history last passed, so that only new and changed messages are copied and hashed again."""

    def __init__(self) -> None:
        self.opening: list[Json] = []
        self.raws: list[Json] = []
        self.digests: list[str] = []

    def reflect(self, messages: Sequence[Any]) -> None:
        if not isinstance(messages, list | tuple):
            raise InputError(f"messages must be a list of messages, not {type(messages).__name__}")
        opening: list[Json] = []
        for index, message in enumerate(messages):
            if not is_system(raw := _plain(message, index)):
                break
            opening.append(raw)
        body = messages[len(opening) :]
        changed = [*differences(body, self.raws), *range(len(self.raws), len(body))]
        copies = [_plain(body[index], len(opening) + index) for index in changed]
        self.opening = opening
        del self.raws[len(body) :], self.digests[len(body) :]
        for index, raw in zip(changed, copies, strict=True):
            if index == len(self.raws) or raw != self.raws[index]:
                self.raws[index : index + 1] = [raw]
                self.digests[index : index + 1] = [digest(raw)]

    def after(self, sent: Sequence[Json], log: Log) -> Mirror | None:
        """The whole history, if this one is the last request with new messages added."""
        sent = list(dropwhile(is_system, sent))
        if not sent or len(sent) > len(self.raws) or any(map(ne, map(digest, sent), self.digests)):
            return None
        whole = Mirror()
        whole.opening = self.opening
        whole.raws = [*(log.record(number).raw for number in log.line[log.dropped :]), *self.raws[len(sent) :]]
        whole.digests = [*log.digests[log.dropped :], *self.digests[len(sent) :]]
        return whole


def _plain(message: Any, index: int) -> Json:
    try:
        return plain(message)
    except InputError as error:
        raise InputError(f"messages[{index}]: {error}") from None


@dataclass
class Intake:
    """The records that one call adds to a log, gathered without changing it."""

    log: Log
    format: str | None  # the setting
    now: datetime
    records: list[Record] = field(default_factory=list)
    readings: dict[int, Message] = field(default_factory=dict)
    _numbered: int = 0
    _pinned: int = 0

    @property
    def leaves_the_line(self) -> bool:
        return any(isinstance(record, Moved) for record in self.records)

    def history(self, mirror: Mirror, *, compacted: bool, from_root: bool = False) -> None:
        """With `from_root`, the history is never taken for the end of a longer one."""
        log = self.log
        if mirror.opening != log.opening:
            self._open(mirror.opening)
        start, shared = align(mirror.digests, log.digests, log.dropped, marked=False)
        if start + shared < len(log.line) and self._marks_compaction(mirror, shared, compacted):
            start, shared = align(mirror.digests, log.digests, log.dropped, marked=True)
        if from_root and start:
            start, shared = 0, next(differences(mirror.digests, log.digests), min(len(mirror.digests), len(log.line)))
        depth = start + shared
        parent = log.line[depth - 1] if depth else 0
        revisited: list[int] = []  # an abandoned branch that the client has gone back to
        while shared < len(mirror.digests) and (child := log.children.get((parent, mirror.digests[shared]))):
            revisited.append(parent := child)
            shared += 1
        if (parent, start) != (log.last, log.dropped):
            self.records.append(Moved(last=parent, dropped=start))
        if shared < len(mirror.raws):
            standing = log.detected_after(depth) if parent != log.last else log.detected
            if revisited:
                standing = self._with_pins_of(revisited, standing)
            first = len(mirror.opening) + shared
            self._add(mirror.raws[shared:], mirror.digests[shared:], parent, standing, first)
        if compacted and start == log.dropped:
            self.records.append(Compacting())

    def message(self, message: Any, at: datetime | None) -> None:
        raw = plain(message)
        if not self.log.line and is_system(raw):
            self._open([*self.log.opening, raw])
        else:
            self._add([raw], [digest(raw)], self.log.last, self.log.detected, None, at)

    def documents(self, texts: Sequence[str]) -> list[int]:
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise InputError("documents must be a list of strings")
        numbers: dict[str, int] = {}
        for text in texts:
            key = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]
            if key in self.log.document_numbers:
                numbers[key] = self.log.document_numbers[key]
            elif key not in numbers:
                numbers[key] = self._number()
                self.records.append(Attached(number=numbers[key], digest=key, text=text))
        return list(numbers.values())

    def _open(self, opening: list[Json]) -> None:
        for index, raw in enumerate(opening):
            self._read(raw, self.format or detect([raw]), index)
        self.records.append(Opened(messages=opening))

    def _marks_compaction(self, mirror: Mirror, shared: int, compacted: bool) -> bool:
        if compacted:
            return True
        if self.log.compacting:  # a retry of the request for the summary changes only the tail
            return 2 * shared < len(self.log.line) - self.log.dropped
        new = mirror.raws[shared:]
        wire = FORMATS[self.format or detect(new) or PLAIN_FORMAT]
        return not shared and any(map(wire.marks_compaction, new))

    def _with_pins_of(self, numbers: Sequence[int], standing: dict[int, str]) -> dict[int, str]:
        standing = dict(standing)
        for pin in (pin for number in numbers for pin in self.log.pins_of(number)):
            _enforce(pin, standing)
        return standing

    def _add(
        self,
        raws: Sequence[Json],
        digests: Sequence[str],
        parent: int,
        standing: dict[int, str],
        first_index: int | None,
        at: datetime | None = None,
    ) -> None:
        before = self.log.record(parent) if parent else None
        format_name = self.format or self._format_after(before, detect(raws))
        previous = self.log.entry(parent) if parent else None
        entries = []
        for offset, raw in enumerate(raws):
            message = self._read(raw, format_name, None if first_index is None else first_index + offset)
            entries.append(previous := Entry(self._number(), 0, message, voice_of(message, previous)))
        requests = sum(entry.voice is Voice.USER for entry in entries)
        arrival = self.now if requests <= (MOST_LIVE_REQUESTS if before else 1) else None
        stamp = datetime.fromisoformat(before.at) if before and before.stamped and before.at else None
        for entry, key in zip(entries, digests, strict=True):
            # A time at the start of a tool's output is that of a log line, not of the conversation.
            stamp = (entry.voice is not Voice.TOOL and leading_time(entry.message.text)) or stamp
            time = at or stamp or arrival
            self.readings[entry.number] = entry.message
            self.records.append(
                Logged(
                    number=entry.number,
                    parent=parent,
                    digest=key,
                    role=entry.message.role.value,
                    voice=entry.voice.value,
                    raw=entry.message.raw,
                    format=format_name,
                    at=time.isoformat() if time else None,
                    stamped=stamp is not None and at is None,
                )
            )
            standing = self._pin(entry, standing)
            parent = entry.number

    def _format_after(self, before: Logged | None, detected: str | None) -> str | None:
        """The first sign on a branch decides, as it does when the whole history comes at once."""
        settled = before.format if before else None
        if not (before and settled and detected and detected != settled):
            return detected or settled
        raws = [before.raw]
        while before.parent:
            raws.append((before := self.log.record(before.parent)).raw)
        return settled if detect(raws[::-1]) == settled else detected

    def _pin(self, entry: Entry, standing: dict[int, str]) -> dict[int, str]:
        """Records the entry's pins, and returns those in force after it."""
        notice = entry.message.role is Role.SYSTEM
        if not notice and entry.voice is not Voice.USER:
            return standing
        found = instructions_in(own_words(entry.message.text), standing, notice=notice)
        if found and standing is self.log.detected:
            standing = dict(standing)
        for instruction in found:
            self._pinned += 1
            number = len(self.log.pins) + self._pinned
            pin = Pinned(number=number, text=instruction.text, entry=entry.number, replaces=instruction.replaces)
            self.records.append(pin)
            _enforce(pin, standing)
        return standing

    def _read(self, raw: Json, format_name: str | None, index: int | None) -> Message:
        try:
            return self.log.reader.read(raw, format_name)
        except InputError as error:
            raise InputError(str(error) if index is None else f"messages[{index}]: {error}") from None

    def _number(self) -> int:
        self._numbered += 1
        return self.log.count + self._numbered


def _enforce(pin: Pinned, standing: dict[int, str]) -> None:
    for replaced in pin.replaces:
        standing.pop(replaced, None)
    standing[pin.number] = pin.text
