"""Putting a chat's messages into its user's index, which is how the user's other chats come to find them.

This follows each write, so that a search need not visit every chat. What crosses is masked first, and a passage's
offsets are into the masked text.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import takewhile

import msgspec

from ctxfold.folding.about_user import framing_of, may_correct, question_before, worth_of
from ctxfold.formats.masking import masked
from ctxfold.history import Entry, Message, Role, Voice
from ctxfold.history.log import Log, MessageReader
from ctxfold.history.records import Attached, Logged, Noted
from ctxfold.recall.passages import OWN_TEXT, cuttings, text_of
from ctxfold.stores.base import CHAT, ENTRY, Passage, StoredConversation, StoredUser
from ctxfold.text.secrets import mask_secrets

# Terms whose counts hold a number about each passage. A few look-ups then give these for all of a user's passages.
LENGTH = "#length"  # in words, plus 1
SAME = "#same"  # a checksum of its text
# These are on the first passage of each message that the user typed.
WORTH = "#worth"  # how likely it is to tell something lasting, in thousandths
FRAME = "#frame"  # how likely what follows it is make-believe, or another's words, in thousandths
ANSWERS = "#answers"  # if it is a short answer to a question
CORRECTS = "#corrects"  # if the user's message before it must not cross alone

PASSAGES_PER_WRITE = 2000

Indexed = tuple[Passage, Mapping[str, int]]


class Shown(msgspec.Struct, omit_defaults=True):
    """What a chat lets its user's other chats have. It is stored, as JSON, where they all are read in one look-up."""

    # The indexed messages that cross: runs of the first indexed number, the number that it goes by, and the run's
    # length. None if all do, under their own numbers.
    runs: list[list[int]] | None = None
    withheld: list[int] = []
    kept: dict[int, tuple[int, int]] = {}  # the words that the user asked to have remembered, by message
    unpinned: list[tuple[int, int, int]] = []  # a message, and where the sentence starts and ends


class Sharing:
    """Keeps the user's index up to date with one chat. Others may do so at the same time."""

    def __init__(self, user: StoredUser, stored: StoredConversation, log: Log) -> None:
        self._user, self._stored, self._log = user, stored, log
        self.number, self._shared = user.place_of(stored)

    def update(self) -> None:
        log = self._log
        while self.number and self._shared < log.length:
            passages, stop = self._next_batch()
            shown = "" if (shown_now := shown_of(log)) == Shown() else msgspec.json.encode(shown_now).decode()
            if self._user.share(self._stored, range(self._shared, stop), shown, passages):
                self._shared = stop
            else:
                self.number, self._shared = self._user.place_of(self._stored)

    def _next_batch(self) -> tuple[list[Indexed], int]:
        """The passages of some whole messages, and the position of the first record that they leave."""
        log = self._log
        new = list(takewhile(lambda number: log.positions[number] >= self._shared, reversed(log.positions)))
        batch: list[Indexed] = []
        for number in reversed(new):
            if len(batch) >= PASSAGES_PER_WRITE:
                return batch, log.positions[number]
            batch += self._passages(number)
        return batch, log.length

    def _passages(self, number: int) -> Iterator[Indexed]:
        """An agent's instruction files and notices are the same in every chat, and say nothing of the user."""
        log = self._log
        record, entry = log.stored_form(number), log.entry(number)
        is_message = isinstance(record, Logged)
        if (is_message and log.record(number).same_as) or entry.voice in (Voice.STANDING, Voice.NOTICE):
            return
        parent = log.record(number).parent if is_message else 0
        entry = crossing(record, self.number, number, log.reader, entry.message)
        previous = log.entry(parent) if parent else None
        marks = _marks(entry, previous) if entry.voice is Voice.USER else {}
        as_ranked = replace(entry, voice=Voice.USER) if isinstance(record, Noted) else entry
        for part, start, end, length, terms in cuttings(as_ranked, previous):
            same = zlib.crc32(text_of(entry, part)[start:end].encode(errors="replace")) >> 1 or 1
            columns = {CHAT: self.number, ENTRY: number, LENGTH: length + 1, SAME: same}
            columns |= marks if part == OWN_TEXT else {}
            yield Passage(log.positions[number], part, start, end, length), {**terms, **columns}
            marks = {} if part == OWN_TEXT else marks


def _marks(entry: Entry, previous: Entry | None) -> dict[str, int]:
    marks = {WORTH: int(worth_of(entry, previous) * 1000) or 1, FRAME: int(framing_of(entry) * 1000)}
    marks |= {ANSWERS: int(bool(question_before(entry, previous))), CORRECTS: int(may_correct(entry))}
    return {term: count for term, count in marks.items() if count}


def crossing(
    record: Logged | Attached, chat: int, number: int, reader: MessageReader, read: Message | None = None
) -> Entry:
    """A message, document or entry as the user's other chats may see it. `read` spares reading one with no secret."""
    at = datetime.fromisoformat(record.at) if isinstance(record, Logged | Noted) and record.at else None
    if isinstance(record, Attached):
        text, source = mask_secrets(record.text), record.source if isinstance(record, Noted) else ""
        message = Message({"role": "user", "content": text}, Role.USER, 0, text, speaker=source)
        return Entry(number, -1, message, Voice.TOOL, at, chat=chat)
    raw = masked(record.raw, mask_secrets)
    message = read if read and raw is record.raw else reader.read(raw, record.format)
    return Entry(number, number - 1, message, Voice(record.voice), at, record.agent, chat=chat)


def is_withheld(log: Log, number: int) -> bool:
    """Whether a message is kept from the other chats. The replies to it go with it, since they repeat it."""
    if 0 < log.private_from <= number:
        return True
    request = log.request_at(number) if log.withheld else None
    return any(log.originals.get(it, it) in log.withheld for it in (number, request.number if request else 0))


def shown_of(log: Log) -> Shown:
    if len(log.line) + len(log.documents) == log.count and not (log.withheld or log.private_from):
        runs = None
    else:
        shown = {number: number for number in log.documents}
        for number in log.line:
            original = log.originals.get(number, number)
            shown.setdefault(log.record(original).same_as or original, number)
        runs = list[list[int]]()
        for source, number in sorted(item for item in shown.items() if not is_withheld(log, item[1])):
            if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (source, number):
                runs[-1][2] += 1
            else:
                runs.append([source, number, 1])
    starts = ((pin, mask_secrets(log.entry(pin.entry).message.text).find(pin.text)) for pin in log.withdrawn)
    unpinned = [(pin.entry, start, start + len(pin.text)) for pin, start in starts if start >= 0]
    return Shown(runs, sorted(log.withheld), log.kept, unpinned)
