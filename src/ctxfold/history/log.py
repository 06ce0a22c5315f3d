"""A conversation as its records describe it: a tree of messages, the branch in use, the pins and the decisions.

Only `apply` changes what a log says, so two logs that have seen the same records agree.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from msgspec import structs

from ctxfold.history import Entry, Json, Message, Role, Voice, records
from ctxfold.history.prompts import edited
from ctxfold.history.records import Attached, Fold, Logged, Pinned, Placed, Recalled, Record, Sent, Shortened
from ctxfold.text.tokens import Tokenizer

TextKey = tuple[int, int | None]  # an entry, and one of its results or None for its own text
_CHANGES_NO_REQUEST = records.Configured | records.Reported | records.Calibrated | records.Summarized | records.Digested


class MessageReader(Protocol):
    tokenizer: Tokenizer

    def read(self, raw: Json, format_name: str | None) -> Message: ...


@dataclass(slots=True)
class _Node:
    record: Logged
    depth: int
    request: int  # the latest message in the user's own voice, up to and including this one
    entry: Entry | None = None  # read when first needed: after a restart most never are
    total: int | None = None  # tokens of the branch up to here


class Log:
    def __init__(self, reader: MessageReader) -> None:
        self.reader = reader
        self.length = 0  # in records
        self.positions: dict[int, int] = {}  # of the record of each message and document, but for copies
        self.user: str | None = None
        self.remembered: records.Remembered | None = None
        self.reminders: dict[int, records.Remembered] = {}  # added since, by the user message that each goes with
        self.withheld: set[int] = set()  # from the user's other chats
        self.private_from = 0  # if set, so is every message from this number on
        self.kept: dict[int, tuple[int, int]] = {}  # see `Flagged.words`
        self.studied: list[records.Studied] = []
        self.forgotten: set[str] = set()  # see `Forgotten.texts`
        self.rewritten_at = 0  # the newest entry when erasing, or new opening quotations, last changed the prefix
        self.count = 0  # the highest number in use. None is used twice.
        self.line: list[int] = []  # the current branch. The same list, grown in place, until the branch changes.
        self.digests: list[str] = []  # of the line
        self.dropped = 0  # messages at the start of the line that the client no longer sends
        self.summarized = 0  # of those, the ones that its own summary stands for
        self.compacting = False
        self.opening: list[Json] = []
        self.whole_opening: list[Json] = []  # the last that was not stored as edits
        self.documents: list[int] = []
        self.document_numbers: dict[str, int] = {}  # by digest
        self.children: dict[tuple[int, str], int] = {}  # by parent and digest
        self.firsts: dict[str, int] = {}  # the first message with each digest
        self.pins: dict[int, Pinned] = {}  # all there ever were
        self.unpinned: list[int] = []
        self.given: dict[int, Pinned] = {}  # in force
        self.placed: dict[int, Placed] = {}
        self.folds: list[Fold] = []
        self.tools_folded = records.ToolsFolded()  # in the latest request
        self.tool_folds: dict[str, records.ToolsFolded] = {}  # by digest
        self.fresh: dict[TextKey, Shortened] = {}
        self.recalled: dict[int, Recalled] = {}
        self.contexts: dict[int, records.Supplied] = {}  # by the user message that they go with
        self.summaries: dict[int, records.Summarized] = {}  # by the last entry that each covers
        self.digested: dict[TextKey, records.Digested] = {}
        self.configured: records.Configured | None = None
        self.sent: Sent | None = None
        self.request_hashes: dict[int, str] = {}  # by the entry that each request ended at
        self.count_when_sent = 0
        self.has_changed_since_sent = False  # in anything that a request is built from
        self.fold_requests: list[tuple[Sent, records.Configured | None]] = []  # the one that each fold was made for
        self.reported: records.Reported | None = None
        self.ratios: dict[str, float] = {}
        self.file_tokens: tuple[tuple[str, int], ...] = ()  # see `Calibrated`
        self._nodes: dict[int, _Node] = {}
        self._attached: dict[int, Attached] = {}
        self._read_documents: dict[int, Entry] = {}
        self._marked: dict[str, list[int]] = {}
        self.originals: dict[int, int] = {}  # for each copy, the message that it is a copy of, which alone is indexed

    def apply(self, new: Iterable[Record]) -> None:
        for record in new:
            if isinstance(record, Logged | Attached):
                self.positions[record.number] = self.length
            self.length += 1
            self.has_changed_since_sent |= not isinstance(record, _CHANGES_NO_REQUEST)
            self._apply(record)

    def measure_with(self, reader: MessageReader) -> None:
        """Count for another model from here on."""
        self.reader = reader
        self._read_documents = {}
        for node in self._nodes.values():
            node.entry = node.total = None

    def entry(self, number: int) -> Entry:
        node = self._nodes.get(number)
        if node is None:
            return self._document(number)
        if node.entry is None:
            self.remember(number, self.reader.read(node.record.raw, node.record.format))
        assert node.entry
        return node.entry

    def remember(self, number: int, message: Message) -> None:
        """Take the reading of a message that was made for it on arrival, so that it is counted once."""
        node = self._nodes[number]
        at = datetime.fromisoformat(node.record.at) if node.record.at else None
        node.entry = Entry(number, node.depth, message, Voice(node.record.voice), at, node.record.agent)

    def entries(self, start: int, end: int | None = None) -> list[Entry]:
        nodes = self._nodes
        return [nodes[number].entry or self.entry(number) for number in self.line[start:end]]

    def record(self, number: int) -> Logged:
        return self._nodes[number].record

    def stored_form(self, number: int) -> Logged | Attached:
        return self._attached.get(number) or self.record(number)

    def depth(self, number: int) -> int:
        """-1 for what is no message."""
        return node.depth if (node := self._nodes.get(number)) else -1

    def on_line(self, number: int) -> bool:
        depth = self.depth(number)
        return 0 <= depth < len(self.line) and self.line[depth] == number

    @property
    def last(self) -> int:
        return self.line[-1] if self.line else 0

    @property
    def last_before_reply(self) -> int:
        """The line's last message that is not the assistant's."""
        return next((number for number in reversed(self.line) if self.record(number).role != Role.ASSISTANT), 0)

    def request_at(self, number: int) -> Entry | None:
        """The user's latest message, as of this one."""
        request = self._nodes[number].request if number in self._nodes else 0
        return self.entry(request) if request else None

    def tokens_through(self, number: int) -> int:
        """The size of the branch that ends here."""
        uncounted = []
        while number and self._nodes[number].total is None:
            uncounted.append(number)
            number = self._nodes[number].record.parent
        total = (self._nodes[number].total or 0) if number else 0
        for number in reversed(uncounted):
            total = self._nodes[number].total = total + self.entry(number).message.tokens
        return total

    def requests(self, end: int) -> list[int]:
        """The messages in the user's own voice before this depth, oldest first."""
        found, number = [], self.line[end - 1] if end else 0
        while number and (number := self._nodes[number].request):
            found.append(number)
            number = self._nodes[number].record.parent
        return found[::-1]

    def marked(self, mark: str, end: int) -> list[int]:
        """The messages before this depth that hold a kind of text. See `Logged.holds`."""
        return [number for number in self._marked.get(mark, ()) if self.on_line(number) and self.depth(number) < end]

    @property
    def withdrawn(self) -> list[Pinned]:
        """The detected pins that the caller has unpinned."""
        return [pin for number in self.unpinned if (pin := self.pins[number]).entry]

    def _document(self, number: int) -> Entry:
        if number not in self._read_documents:
            text = self._attached[number].text
            message = Message({"role": "user", "content": text}, Role.USER, self.reader.tokenizer.count(text), text)
            self._read_documents[number] = Entry(number, -1, message, Voice.TOOL)
        return self._read_documents[number]

    def _add_message(self, record: Logged) -> None:
        if record.parent != self.last:
            self._move(record.parent)
        if record.same_as:
            record = structs.replace(record, raw=self.record(record.same_as).raw)
        self.firsts.setdefault(record.digest, record.number)
        for mark in record.holds:
            self._marked.setdefault(mark, []).append(record.number)
        inherited = self._nodes[record.parent].request if record.parent else 0
        request = record.number if record.voice == Voice.USER else inherited
        self._nodes[record.number] = _Node(record, len(self.line), request)
        self.children[record.parent, record.digest] = self.count = record.number
        self.line.append(record.number)
        self.digests.append(record.digest)
        self.compacting = False

    def _add_copies(self, copied: records.Copied) -> None:
        run = [self.record(copied.last)]
        while len(run) < copied.count:
            run.append(self.record(run[-1].parent))
        parent = copied.parent
        for number, record in enumerate(reversed(run), copied.number):
            self._add_message(structs.replace(record, number=number, parent=parent, same_as=0))
            self.originals[parent := number] = self.originals.get(record.number, record.number)

    def _move(self, last: int) -> None:
        path = []
        while last and not self.on_line(last):
            path.append(last)
            last = self._nodes[last].record.parent
        path.reverse()
        shared = self.depth(last) + 1
        # New lists: results that were handed out still hold the old ones.
        self.line = self.line[:shared] + path
        self.digests = self.digests[:shared] + [self._nodes[number].record.digest for number in path]

    def _apply(self, record: Record) -> None:  # noqa: C901  one case for each kind of record
        match record:
            case Logged():
                self._add_message(record)
            case records.Copied():
                self._add_copies(record)
            case records.Flagged():
                self._apply_flag(record)
            case Attached():
                self._attached[record.number] = record
                self.documents.append(record.number)
                self.document_numbers[record.digest] = self.count = record.number
            case records.Moved():
                if record.last != self.last:
                    self._move(record.last)
                self.summarized = record.dropped if record.summarized else min(self.summarized, record.dropped)
                self.dropped, self.compacting = record.dropped, False
            case records.Compacting():
                self.compacting = True
            case records.Opened(edits=()):
                self.opening = self.whole_opening = record.messages
            case records.Opened():
                self.opening = edited(self.whole_opening, record)
            case Pinned(entry=0):
                self.pins[record.number] = self.given[record.number] = record
            case Pinned():
                self.pins[record.number] = record
            case records.Unpinned():
                self.unpinned.append(record.pin)
                self.given.pop(record.pin, None)
            case Placed():
                self.placed[record.pin] = record
            case records.Joined():
                self.user = record.user
            case records.Remembered() if record.entry:
                self.reminders[record.entry] = record
            case records.Remembered():
                self.reminders = {}
                self.remembered, self.rewritten_at = record, max(self.rewritten_at, record.last)
            case records.Forgotten():
                self.forgotten.update(record.texts)
                self.rewritten_at = max(self.rewritten_at, record.last)
            case Fold():
                self.folds.append(record)
            case records.ToolsFolded():
                self.tools_folded = self.tool_folds[record.digest] = record
            case Shortened():
                self.fresh[record.entry, record.result] = record
            case records.Supplied():
                self.contexts[record.entry] = record
            case Recalled():
                self.recalled[record.entry] = record
            case records.Studied():
                self.studied.append(record)
            case records.Summarized():
                self.summaries.setdefault(record.through, record)
            case records.Digested():
                self.digested.setdefault((record.entry, record.result), record)
            case records.Configured():
                self.configured = record
            case Sent():
                self.sent, self.count_when_sent, self.has_changed_since_sent = record, self.count, False
                self.request_hashes[record.last] = record.hash
                self.fold_requests += [(record, self.configured)] * (len(self.folds) - len(self.fold_requests))
            case records.Reported():
                self.reported = record
            case records.Calibrated():
                self.ratios |= {record.model: record.ratio} if record.ratio else {}
                self.file_tokens += record.files

    def _apply_flag(self, flag: records.Flagged) -> None:
        if flag.state == "private":
            self.private_from = self.private_from or (self.count + 1 if self.user else 1)
        elif flag.state == "withheld":
            self.withheld.update(flag.entries)
        else:
            self.withheld.difference_update(flag.entries)
            self.kept |= dict.fromkeys(flag.entries if flag.state == "kept" else (), flag.words)
