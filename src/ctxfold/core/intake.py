"""Turns what a caller hands in into records: new messages with their voices and times, and any change of branch."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import MAXYEAR, MINYEAR, datetime
from functools import partial
from itertools import dropwhile
from operator import ne
from typing import Any

from ctxfold.core.alignment import MOST_INSERTED, Alignment, align, differences, runs_of
from ctxfold.core.memory.blurring import blurred_digest, known_digest
from ctxfold.core.memory.forgotten import Sieve, block_pieces, text_piece
from ctxfold.core.memory.redaction import Redaction
from ctxfold.errors import InputError
from ctxfold.formats import FORMATS, detect, digest, is_system, plain
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Entry, Json, Message, Role, Voice
from ctxfold.history.log import Log
from ctxfold.history.prompts import opening_record
from ctxfold.history.records import Attached, Compacting, Copied, Forgotten, Logged, Moved, Record, Supplied
from ctxfold.reading.marks import marks_of
from ctxfold.reading.profiles import agent_by_text
from ctxfold.reading.voices import is_summary, voice_of
from ctxfold.text.dates import leading_time

# More new requests than this in one call are an imported history, whose times are unknown.
MOST_LIVE_REQUESTS = 2
LEAST_SHARED_TOKENS = 8  # a shorter message is no longer than a reference to its twin


class Mirror:
    """A copy of the history last passed, so that only new and changed messages are copied and hashed again."""

    def __init__(self) -> None:
        self.opening: list[Json] = []
        self.raws: list[Json] = []
        self.digests: list[str] = []
        self._is_restored = False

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
        if self._is_restored or not sent or len(sent) > len(self.raws) or any(map(ne, map(digest, sent), self.digests)):
            return None
        whole = Mirror()
        whole.opening, whole._is_restored = self.opening, True
        whole.raws = [*(log.record(number).raw for number in log.line[log.dropped :]), *self.raws[len(sent) :]]
        whole.digests = [*log.digests[log.dropped :], *self.digests[len(sent) :]]
        return whole if whole.digests != self.digests else None


def _plain(message: Any, index: int) -> Json:
    try:
        return plain(message)
    except InputError as error:
        raise InputError(f"messages[{index}]: {error}") from None


@dataclass
class _Tip:
    """The end of the branch that is being added to."""

    entry: Entry | None
    stamp: datetime | None  # the last timestamp that led a message
    format: str | None
    agent: str


@dataclass
class Intake:
    """The records that one call adds to a log, gathered without changing it."""

    log: Log
    redaction: Redaction
    sieve: Sieve
    format: str | None  # the setting
    now: datetime
    agent: str = ""  # its profile, where the caller knows it
    system: Any = None  # a system prompt that stands outside the messages
    at: datetime | None = None  # of the new messages, where the caller knows it
    times: Sequence[datetime | None] = ()  # of the messages of a history, where the caller knows them
    records: list[Record] = field(default_factory=list)
    readings: dict[int, Message] = field(default_factory=dict)
    _numbered: int = 0
    _firsts: dict[str, Logged] = field(default_factory=dict)  # by digest, among the new messages

    @property
    def leaves_the_line(self) -> bool:
        return any(isinstance(record, Moved) for record in self.records)

    @property
    def ends_in_reply(self) -> bool:
        """Whether the last new message is the assistant's or a tool's."""
        voices = (record.voice for record in reversed(self.records) if isinstance(record, Logged))
        return next(voices, None) in (Voice.ASSISTANT, Voice.TOOL)

    def history(self, mirror: Mirror, *, compacted: bool, from_root: bool = False) -> None:
        """With `from_root`, the history is never taken for the end of a longer one."""
        log = self.log
        if log.forgotten or self.redaction.mask:
            mirror.digests[:] = map(partial(known_digest, log), mirror.raws, mirror.digests)
        if self.redaction.opening(mirror.opening) != log.opening:
            self._open(mirror.opening)
        start, shared = align(mirror.digests, log.digests, log.dropped, marked=False)
        is_whole = start + shared == len(log.line)
        if not is_whole and (found := self._align_before_reply(mirror)):
            (start, shared), is_whole = found, True
        marked = not is_whole and self._marks_compaction(mirror, shared, compacted)
        if marked or (log.line and not shared and self._opens_with_our_fold(mirror)):
            start, shared = align(mirror.digests, log.digests, log.dropped, marked=True)
        if from_root and start:
            start, shared = 0, next(differences(mirror.digests, log.digests), min(len(mirror.digests), len(log.line)))
        depth = start + shared
        parent = log.line[depth - 1] if depth else 0
        while shared < len(mirror.digests) and (child := log.children.get((parent, mirror.digests[shared]))):
            parent, shared = child, shared + 1  # the client has gone back to a branch that it had left
        if (parent, start) != (log.last, log.dropped):
            summarized = (
                marked
                and bool(mirror.raws)
                and self._read(mirror.raws[0], None, len(mirror.opening)).role is not Role.ASSISTANT
            )
            self.records.append(Moved(last=parent, dropped=start, summarized=summarized))
        if shared < len(mirror.raws):
            self._add_new(mirror, shared, parent, depth)
        if compacted and start == log.dropped:
            self.records.append(Compacting())

    def message(self, message: Any, at: datetime | None) -> None:
        raw, log = plain(message), self.log
        if not log.line and is_system(raw):
            self._open([*self.redaction.opening_to_send(log), raw])
        else:
            self.at = at
            key = known_digest(log, raw, digest(raw)) if log.forgotten else digest(raw)
            self._add([raw], [key], self._tip(log.last, [raw], log.opening), None, ends=True)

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
                text = self.redaction.text(text)
                text = FORGOTTEN if self.sieve.knows(text_piece(text)) else text
                self.records.append(Attached(number=numbers[key], digest=key, text=text))
        return list(numbers.values())

    def _open(self, opening: list[Json]) -> None:
        for index, raw in enumerate(opening):
            self._read(raw, None, index)
        self.records.append(opening_record(self.redaction.opening(opening), self.log.whole_opening))

    def _align_before_reply(self, mirror: Mirror) -> Alignment | None:
        """Where the history lies if it goes on from the last request, with its own form of the stored reply."""
        log = self.log
        if (end := log.depth(log.last_before_reply) + 1) == len(log.line):
            return None
        found = align(mirror.digests, log.digests[:end], log.dropped, marked=False)
        return found if found.shared and found.start + found.shared == end else None

    def _opens_with_our_fold(self, mirror: Mirror) -> bool:
        """Then it goes on from one of our requests, and what that folded has not been edited away."""
        texts = (self._read(raw, None, len(mirror.opening)).text for raw in mirror.raws[:1])
        return any(self.sieve.replaces_the_past(block) for text in texts for block in block_pieces(text))

    def _marks_compaction(self, mirror: Mirror, shared: int, compacted: bool) -> bool:
        # A retry of the request for the summary changes only the tail.
        if compacted or (self.log.compacting and 2 * shared < len(self.log.line) - self.log.dropped):
            return True
        new = [*zip(mirror.raws[shared:], mirror.digests[shared:], strict=True)]
        wire = FORMATS[self.format or detect(mirror.raws[shared:]) or PLAIN_FORMAT]
        places = list(enumerate(new, len(mirror.opening) + shared))
        likely = (*places[:MOST_INSERTED], *places[-2:]) if shared else places
        unseen = ((at, raw) for at, (raw, key) in likely if key not in self.log.firsts)
        if any(is_summary(self._read(raw, wire.name, at)) for at, raw in unseen if raw.get("role") == "user"):
            return True
        return not shared and any(wire.marks_compaction(raw) for raw, _ in new)

    def _tip(self, parent: int, new: Sequence[Json], opening: Sequence[Json]) -> _Tip:
        log = self.log
        before = log.record(parent) if parent else None
        format_name = self.format or self._format_after(before, detect(new))
        agent = self.agent or (before.agent if before else "")
        if not agent and log.depth(parent) < 1:
            front = (
                self._read(raw, format_name, index).text
                for index, raw in (*enumerate(opening), (len(opening) + log.depth(parent) + 1, new[0]))
            )
            agent = agent_by_text((str(self.system or ""), *front))
        stamp = datetime.fromisoformat(before.at) if before and before.stamped and before.at else None
        return _Tip(log.entry(parent) if parent else None, stamp, format_name, agent)

    def _add_new(self, mirror: Mirror, shared: int, parent: int, left_at: int) -> None:
        """What comes again from the branch that was left at `left_at` is stored as a reference to it."""
        log, position = self.log, shared
        tip = self._tip(parent, mirror.raws[shared:], mirror.opening)
        if parent and not log.on_line(parent):  # on a branch that was taken up again, which may have copies already
            left_at = len(log.line) if log.originals else left_at
        for index, place, count in (*runs_of(mirror.digests, shared, log.digests, left_at), (len(mirror.raws), 0, 0)):
            last = log.record(log.line[place + count - 1]) if count else None
            if last and last.format not in (None, tip.format):
                continue
            span = slice(position, index)
            self._add(mirror.raws[span], mirror.digests[span], tip, len(mirror.opening) + position, ends=not last)
            if last:
                previous = tip.entry
                first, depth = self._number(count), previous.depth if previous else -1
                self.records.append(
                    Copied(number=first, parent=previous.number if previous else 0, last=last.number, count=count)
                )
                tip.entry = replace(log.entry(last.number), number=first + count - 1, depth=depth + count)
                tip.stamp = tip.entry.at if last.stamped else tip.stamp
            position = index + count

    def _add(self, raws: Sequence[Json], digests: Sequence[str], tip: _Tip, index: int | None, *, ends: bool) -> None:
        stored = list(map(self.redaction.message, raws))
        read = [self._read(raw, tip.format, None if index is None else index + at) for at, raw in enumerate(stored)]
        sifted, hashes = self.sieve.sift(read, digests, tip.entry, tip.format, ends=ends)
        if hashes:
            self.records.append(Forgotten(last=0, texts=tuple(sorted(hashes))))
        hidden = {key for key, raw, it in zip(digests, raws, sifted, strict=True) if it.raw is not raw}
        digests = [blurred_digest(raw, key) if key in hidden else key for key, raw in zip(digests, raws, strict=True)]
        entries = [tip.entry] if tip.entry else []
        for message in sifted:
            previous = entries[-1] if entries else None
            depth = previous.depth + 1 if previous else 0
            entries.append(Entry(self._number(), depth, message, voice_of(message, previous), agent=tip.agent))
        entries = entries[bool(tip.entry) :]
        requests = sum(entry.voice is Voice.USER for entry in entries)
        arrival = self.now if requests <= (MOST_LIVE_REQUESTS if tip.entry else 1) else None
        given = self.times[index : index + len(raws)] if index is not None and self.times else []
        times = [*given, *[self.at] * len(raws)]
        for entry, key, known, raw, whole in zip(entries, digests, times, raws, read, strict=False):
            # A time at the start of a tool's output is that of a log line, not of the conversation.
            tip.stamp = (entry.voice is not Voice.TOOL and leading_time(entry.message.text)) or tip.stamp
            # The least and the greatest time are what some databases give for none.
            time, twin = known or tip.stamp or arrival, self._twin(entry.message, key)
            self.readings[entry.number] = entry.message
            record = Logged(
                number=entry.number,
                parent=tip.entry.number if tip.entry else 0,
                digest=key,
                role=entry.message.role.value,
                voice=entry.voice.value,
                raw={} if twin else entry.message.raw,
                format=tip.format,
                at=time.isoformat() if time and MINYEAR < time.year < MAXYEAR else None,
                stamped=tip.stamp is not None and known is None,
                agent=tip.agent,
                holds=marks_of(entry, tip.entry),
                same_as=twin,
                erased=entry.message is not whole,
                masked=whole.raw is not raw,
            )
            self.records.append(record)
            self._firsts.setdefault(key, record)
            if record.masked:
                self.redaction.given[entry.number, key] = raw
            tip.entry = entry

    def _twin(self, message: Message, key: str) -> int:
        """The number of an earlier message with the very same content, or 0."""
        first = self.log.record(self.log.firsts[key]) if key in self.log.firsts else self._firsts.get(key)
        return first.number if first and message.tokens > LEAST_SHARED_TOKENS and first.raw == message.raw else 0

    def _format_after(self, before: Logged | None, detected: str | None) -> str | None:
        """The first sign on a branch decides, as it does when the whole history comes at once."""
        settled = before.format if before else None
        if not (before and settled and detected and detected != settled):
            return detected or settled
        raws = [before.raw]
        while before.parent:
            raws.append((before := self.log.record(before.parent)).raw)
        return settled if detect(raws[::-1]) == settled else detected

    def _read(self, raw: Json, format_name: str | None, index: int | None = None) -> Message:
        try:
            return self.log.reader.read(raw, format_name or self.format or detect([raw]))
        except InputError as error:
            raise InputError(str(error) if index is None else f"messages[{index}]: {error}") from None

    def _number(self, count: int = 1) -> int:
        """The first of so many new numbers."""
        self._numbered += count
        return self.log.count + self._numbered - count + 1


def checked_context(context: object) -> tuple[str, ...] | None:
    """Without the texts that are blank."""
    if context is None:
        return None
    if not isinstance(context, list | tuple):
        raise InputError(f"context must be a list of texts, not {type(context).__name__}")
    for place, text in enumerate(context):
        if not isinstance(text, str):
            raise InputError(f"context[{place}] must be text, not {type(text).__name__}")
    return tuple(filter(str.strip, context))


def context_records(log: Log, texts: tuple[str, ...] | None, redaction: Redaction) -> list[Supplied]:
    """What changes the context of the user's latest message to these texts. With None it stays as it is."""
    if texts is None or (request := log.request_at(log.last)) is None:
        return []
    stored = tuple(text for text in redaction.context(texts) if text_piece(text).anywhere not in log.forgotten)
    record = Supplied(entry=request.number, texts=stored)
    return [] if record == log.contexts.get(request.number, Supplied(entry=request.number)) else [record]
