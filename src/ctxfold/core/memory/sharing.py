"""Putting a chat's messages into its user's index, which is how the user's other chats come to find them.

This follows each write, so that a search need not visit every chat. What crosses is masked first, and a passage's
offsets are into the masked text.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import takewhile

from ctxfold.folding.about_user import is_make_believe, personal_score, tells_of_a_change
from ctxfold.formats.masking import masked
from ctxfold.history import Entry, Message, Role, Voice
from ctxfold.history.log import Log, MessageReader
from ctxfold.history.records import Attached, Logged
from ctxfold.recall.passages import OWN_TEXT, cuttings
from ctxfold.stores.base import CHAT, ENTRY, Passage, StoredConversation, StoredUser
from ctxfold.text.secrets import mask_secrets

# Terms whose counts hold a number about each passage. A few look-ups then give these for all of a user's passages.
LENGTH = "#length"  # in words, plus 1
ABOUT_USER = "#personal"  # on a message's first passage: the best personal score among its sentences, in thousandths
CHANGE = "#change"  # there too, if it may take back something that was said before

PASSAGES_PER_WRITE = 2000
MAKE_BELIEVE_TURNS = 30  # for so long, and for good if it opened the chat

Indexed = tuple[Passage, Mapping[str, int]]


class Sharing:
    """Keeps the user's index up to date with one chat. Others may do so at the same time."""

    def __init__(self, user: StoredUser, stored: StoredConversation, log: Log) -> None:
        self._user, self._stored, self._log = user, stored, log
        self.number, self._shared = user.place_of(stored)

    def update(self) -> None:
        log = self._log
        while self.number and self._shared < log.length:
            passages, stop = self._next_batch()
            if self._user.share(self._stored, range(self._shared, stop), branch_of(log), passages):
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
        marks = self._marks(entry, parent) if entry.voice is Voice.USER else {}
        for part, start, end, length, terms in cuttings(entry, log.entry(parent) if parent else None):
            columns = {CHAT: self.number, ENTRY: number, LENGTH: length + 1, **(marks if part == OWN_TEXT else {})}
            yield Passage(log.positions[number], part, start, end, length), {**terms, **columns}
            marks = {} if part == OWN_TEXT else marks

    def _marks(self, entry: Entry, parent: int) -> dict[str, int]:
        found = {ABOUT_USER: int(personal_score(entry) * 1000), CHANGE: int(tells_of_a_change(entry))}
        if not any(found.values()) or any(map(is_make_believe, self._earlier_requests(parent))):
            return {}
        return {term: count for term, count in found.items() if count}

    def _earlier_requests(self, number: int) -> Iterator[Entry]:
        log = self._log
        yield from (entry for entry in log.entries(0, 1) if number and entry.voice is Voice.USER)
        for _ in range(MAKE_BELIEVE_TURNS):
            if not (request := log.request_at(number)):
                return
            yield request
            number = log.record(request.number).parent


def crossing(
    record: Logged | Attached, chat: int, number: int, reader: MessageReader, read: Message | None = None
) -> Entry:
    """A message or document as the user's other chats may see it. `read` spares reading one that has no secret."""
    if isinstance(record, Attached):
        text = mask_secrets(record.text)
        return Entry(number, -1, Message({"role": "user", "content": text}, Role.USER, 0, text), Voice.TOOL, chat=chat)
    raw = masked(record.raw, mask_secrets)
    message = read if read and raw is record.raw else reader.read(raw, record.format)
    at = datetime.fromisoformat(record.at) if record.at else None
    return Entry(number, number - 1, message, Voice(record.voice), at, record.agent, chat=chat)


def branch_of(log: Log) -> str:
    """Which indexed messages are on the current branch, and under which numbers. Empty if all are, under their own.

    Otherwise it is JSON: runs of the first indexed number, the number that it goes by, and the run's length.
    """
    if len(log.line) + len(log.documents) == log.count:
        return ""
    shown = {number: number for number in log.documents}
    for number in log.line:
        original = log.originals.get(number, number)
        shown.setdefault(log.record(original).same_as or original, number)
    runs: list[list[int]] = []
    for source, number in sorted(shown.items()):
        if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (source, number):
            runs[-1][2] += 1
        else:
            runs.append([source, number, 1])
    return json.dumps(runs, separators=(",", ":"))
