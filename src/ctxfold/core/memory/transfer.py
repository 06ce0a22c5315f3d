"""Conversations as JSON Lines, out of one store and into another.

The first line is a `_Start`. Each conversation is a `_Heading` and its records, and the last line is an `_End`. Exports
may be joined end to end.
"""

from __future__ import annotations

import pickle
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, datetime
from functools import partial
from itertools import islice, starmap, takewhile
from json import JSONDecodeError
from tempfile import SpooledTemporaryFile
from typing import Annotated, NamedTuple

import msgspec

from ctxfold.core.memory.erasing import Erasure, keep_out
from ctxfold.core.memory.links import Link, is_erased
from ctxfold.core.memory.redaction import Redaction
from ctxfold.errors import InputError
from ctxfold.formats import plain_value
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.reader import reader_for
from ctxfold.history import records
from ctxfold.history.log import Log
from ctxfold.settings import Settings
from ctxfold.stores import deadline
from ctxfold.stores.base import FORMAT, OWN_NAMESPACE, Editor, Listing, Record, Store, user_named_in
from ctxfold.stores.encoding import dump_record, load_records
from ctxfold.stores.sql.migration import upgraded
from ctxfold.text.json_codec import TooDeepError

OLDEST_FORMAT = 2  # an export has the format of the store whose records it holds

# A line holds one message, and no provider takes a request of half this size.
MOST_LINE_CHARACTERS = 128 << 20
MOST_RECORDS = 1_000_000  # in one conversation, and so many messages with their copies
MOST_CONVERSATION_BYTES = 2 << 30  # it is held in memory, here and whenever it is open
_MOST_HELD_BYTES = 32 << 20  # more of an export is set aside in a temporary file

# JSON allows these in a string, but some readers end a line at them, and a terminal obeys others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_OTHER_CHAT = re.compile(r"\bc(\d{1,8})\.m\d")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_ChatNumber = Annotated[int, msgspec.Meta(ge=0, le=10**8)]  # leaves numbers for the user's later chats
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class _Start(msgspec.Struct, tag="export", tag_field="kind"):
    format: int


class _Heading(msgspec.Struct, tag="conversation", tag_field="kind"):
    namespace: str
    id: Annotated[str, msgspec.Meta(min_length=1)]
    user: str | None
    number: _ChatNumber
    created: _Time
    updated: _Time
    records: Annotated[int, msgspec.Meta(ge=1, le=MOST_RECORDS)]
    quotes: dict[int, _Time] = {}  # when each chat that its refs name was created, which tells it in another store


class _End(msgspec.Struct, tag="end", tag_field="kind"):
    conversations: _Count


class Exported(NamedTuple):
    line: int
    listing: Listing
    records: list[Record]
    quotes: dict[int, datetime]


class Imported(NamedTuple):
    added: list[Listing]  # new to the store, or longer than it had them
    unchanged: list[Listing]


def export_lines(store: Store, listings: Iterable[Listing]) -> Iterator[str]:
    """Each conversation as it stands at one moment, the oldest first. One that was deleted meanwhile is left out."""
    yield _line(msgspec.to_builtins(_Start(FORMAT)))
    count, created = 0, {}
    for it in sorted(listings, key=lambda listing: (listing.created, listing.namespace, listing.id)):
        stored = store.conversation(it.namespace, it.id).read(0)
        if not stored or user_named_in(stored) != it.user:
            continue
        if (owner := (it.namespace, it.user)) not in created:
            created[owner] = {chat.number: chat.created for chat in store.conversations(*owner)} if it.user else {}
        lines = list(map(_line, stored))
        named = {int(number) for line in lines for number in _OTHER_CHAT.findall(line)} if it.user else set()
        quotes = {number: created[owner][number] for number in sorted(named) if number in created[owner]}
        heading = _Heading(it.namespace, it.id, it.user, it.number, it.created, it.updated, len(stored), quotes)
        yield from (_line(msgspec.to_builtins(heading)), *lines)
        count += 1
    yield _line(msgspec.to_builtins(_End(count)))


@contextmanager
def checked_export(lines: Iterable[str], settings: Settings) -> Iterator[Iterator[Exported]]:
    """The conversations of an export, once all of it has been checked, so that a bad one locks and creates nothing."""
    with SpooledTemporaryFile(_MOST_HELD_BYTES) as aside:
        sizes = [aside.write(pickle.dumps(_redacted(it, settings))) for it in _read_export(_rows(lines))]
        aside.seek(0)
        yield (pickle.loads(aside.read(size)) for size in sizes)


def _rows(lines: Iterable[str]) -> Iterator[tuple[int, Record]]:
    """Each after the number of its line."""
    number = size = 0
    try:
        for number, line in enumerate(lines, 1):
            if len(line) > MOST_LINE_CHARACTERS:
                raise InputError(f"line {number}: longer than {MOST_LINE_CHARACTERS:,} characters")
            if (size := size + len(line.encode())) > MOST_CONVERSATION_BYTES:
                raise InputError(f"line {number}: a conversation may have {MOST_CONVERSATION_BYTES:,} bytes")
            if text := line.removeprefix("\ufeff").strip():  # each export may begin with a byte order mark
                yield number, (row := _object(text, number))
                size = 0 if row["kind"] == "conversation" else size
    except UnicodeError:
        raise InputError(f"line {max(number, 1)}: not UTF-8 text") from None


def _redacted(exported: Exported, settings: Settings) -> Exported:
    if not settings.redact or exported.listing.namespace.startswith(OWN_NAMESPACE):
        return exported
    journal = Redaction(settings).journal(records.decode(exported.records))
    return exported._replace(records=load_records(dump_record(records.encode(it)).decode() for it in journal))


def _read_export(rows: Iterator[tuple[int, Record]]) -> Iterator[Exported]:
    """The conversations of one or more exports in a row. Each is sure to open."""
    number, count, version = 0, None, 0
    for number, row in rows:
        if count is None:
            count, version = 0, _format_of(row, number)
        elif isinstance(found := _frame(row, number), _Heading):
            count += 1
            yield _conversation(found, number, rows, version)
        elif found.conversations == count:
            count = None
        else:
            raise InputError(f"line {number}: the export had {found.conversations} conversations, and {count} are here")
    if not version:
        raise InputError("line 1: the file is empty")
    if count is not None:
        raise InputError(f"line {number}: the file is cut short after this conversation: its last line is missing")


def import_conversations(store: Store, conversations: Iterable[Exported]) -> Imported:
    """All of them or none. A conversation that the store has already, as far as the file has it, is left as it is."""
    result = Imported([], [])
    owners: defaultdict[tuple[str, str | None, str], _Owner] = defaultdict(_Owner)
    with store.editing() as editor:
        for exported in conversations:
            deadline.renew()
            listing = target = exported.listing
            owner = owners[listing.namespace, listing.user, "" if listing.user else listing.id]
            owner.created[listing.number] = listing.created
            existing = editor.lock(listing.namespace, listing.id)
            stored = editor.read(existing) if existing else []
            if existing and _is_erased_since(stored, exported.records):
                editor.delete(existing)  # the file's takes its place, and is indexed anew
                stored, target = [], replace(listing, number=existing.number or listing.number)
            if new := _missing_records(stored, exported):
                editor.restore(target, new)
                owner.added.append((listing, exported.quotes, _hashes_in(new)))
            owner.hashes |= _hashes_in(exported.records)
            (result.added if new else result.unchanged).append(listing)
        for (namespace, _, _), owner in owners.items():
            deadline.renew()
            if not namespace.startswith(OWN_NAMESPACE):
                owner.erase_what_is_gone(editor)
    store.scrub()
    _index(store, result.added)
    return result


class _Owner:
    """The imported chats of one user, or one conversation that has none."""

    def __init__(self) -> None:
        self.added: list[tuple[Listing, dict[int, datetime], set[str]]] = []  # with what each quotes and has forgotten
        self.created: dict[int, datetime] = {}  # by the number that each has in the file
        self.hashes: set[str] = set()  # what the file has of these texts was said anew

    def erase_what_is_gone(self, editor: Editor) -> None:
        """What the store has forgotten goes from the file's chats, and what the file has forgotten from the store's."""
        erasure = Erasure(editor)
        for listing, quotes, hashes in self.added:
            chat = editor.lock(listing.namespace, listing.id) or listing
            forgotten = editor.forgotten(chat.namespace, chat.user) - self.hashes
            erasure.open(chat).erase_copies(forgotten)
            erasure.open(chat).erase_twins(forgotten)
            erasure.erase_quotations(chat, partial(self._is_gone, editor, erasure, chat, self.created | quotes))
            if hashes:
                erasure.follow_erased(chat)
        for listing, _, hashes in self.added:
            keep_out(
                editor, listing.namespace, listing.user, hashes - editor.forgotten(listing.namespace, listing.user)
            )
        erasure.spread()
        erasure.store()

    @staticmethod
    def _is_gone(editor: Editor, erasure: Erasure, chat: Listing, created: dict[int, datetime], link: Link) -> bool:
        """Also if the link's number is another chat's in this store."""
        source = editor.chat(chat.namespace, chat.user, link.chat) if chat.user and link.chat else chat
        if source is None or (link.chat and source.created != created.get(link.chat)):
            return True
        return is_erased(erasure.open(source).log, link)


def _hashes_in(stored: Iterable[Record]) -> set[str]:
    return {text for record in stored if record["kind"] == "forgotten" for text in record.get("texts", ())}


def _index(store: Store, listings: Sequence[Listing]) -> None:
    from ctxfold.core.memory.other_chats import share_all  # needs numpy

    for listing in listings:
        if listing.user and (user := store.user(listing.namespace, listing.user)):
            share_all(store, listing.namespace, user, [listing.id])


def _is_erased_since(stored: Sequence[Record], given: Sequence[Record]) -> bool:
    """Whether the file has erased some of the stored records, and in all else continues them."""
    changed = [(old, new) for old, new in zip(stored, given, strict=False) if old != new]
    is_later = len(given) > len(stored) and _says_no_more(stored, given) and _says_no_more(given[: len(stored)], stored)
    return is_later and bool(changed) and all(starmap(_is_erasure, changed))


def _is_erasure(old: Record, new: Record) -> bool:
    is_blank = new["kind"] == "erased" or new.get("erased") or new.get("is_due") or FORGOTTEN in new.values()
    return bool(is_blank or old.get("same_as")) and old["kind"] not in ("forgotten", "user")


def _missing_records(stored: list[Record], exported: Exported) -> list[Record]:
    line, listing, given, _ = exported
    if stored == given[: len(stored)]:
        return given[len(stored) :]
    if listing.user in (None, user_named_in(stored)) and _says_no_more(given, stored):
        return []
    raise InputError(
        f"line {line}: the store has a different conversation {listing.id!r} in namespace {listing.namespace!r}; "
        "delete that one, or import into another store"
    )


def _says_no_more(first: Sequence[Record], second: Sequence[Record]) -> bool:
    """Whether the messages of one journal are the beginning of the other's, but for what either has erased."""
    said, known = ([it for it in each if it["kind"] in ("message", "document", "copies")] for each in (first, second))
    return len(said) <= len(known) and all(map(_is_same, said, known))


def _is_same(one: Record, other: Record) -> bool:
    may_be_blurred = any(it.get("erased") or it.get("masked") for it in (one, other))
    fields = ("parent", "last") if may_be_blurred else ("parent", "last", "digest")
    return all(one.get(field) == other.get(field) for field in fields)


def _conversation(heading: _Heading, line: int, rows: Iterator[tuple[int, Record]], version: int) -> Exported:
    own = list(islice(takewhile(lambda row: row[1]["kind"] not in ("conversation", "end"), rows), heading.records))
    if len(own) < heading.records:
        raise InputError(f"line {line}: this conversation had {heading.records} records, and {len(own)} are here")
    log, found = Log(reader_for(None)), [row for _, row in own]
    found = found if version == FORMAT else list(upgraded(found))
    if not heading.namespace.startswith(OWN_NAMESPACE):
        for (number, _), row in zip(own, found, strict=True):
            _check_record(log, row, number)
    if log.user != heading.user or user_named_in(found) != heading.user:
        raise InputError(f"line {line}: this conversation's records do not name the same user as this line")
    number = heading.number if heading.user else 0
    listing = Listing(heading.namespace, heading.id, log.count, heading.created, heading.updated, heading.user, number)
    return Exported(line, listing, found, heading.quotes)


def _check_record(log: Log, row: Record, line: int) -> None:
    try:
        record = msgspec.convert(row, records.Record)
        count, user = log.count, log.user
        if count + (record.count if isinstance(record, records.Copied) else 0) > MOST_RECORDS:
            raise ValueError(f"a conversation may have {MOST_RECORDS:,} messages")
        log.apply([record])
        if isinstance(record, records.Logged | records.Attached | records.Copied):
            if record.number != count + 1:
                raise ValueError(f"its number should be {count + 1}")
            entry = log.entry(record.number)
            plain_value(entry.message.raw)  # refuses what `fit` would
            if entry.at and not MINYEAR < entry.at.year < MAXYEAR:
                raise ValueError(f"{entry.at} is no time of a message")
        elif isinstance(record, records.Opened):
            for raw in plain_value(log.opening):
                log.reader.read(raw, None)
        elif isinstance(record, records.Joined) and (user or not record.user):
            raise ValueError("a conversation has one user")
        elif any(not 0 <= number <= count for number in _entries_named(record)) or not _pins_exist(record, log):
            raise KeyError
    except (KeyError, IndexError):
        raise InputError(f"line {line}: this record refers to something that the file does not have") from None
    except ValueError as error:
        raise InputError(f"line {line}: this record cannot be read: {error}") from None


def _entries_named(record: records.Record) -> Iterator[int]:
    if isinstance(record, records.Fold):
        yield from (record.anchor, record.cut, record.noted, *record.kept, *record.dropped)
        yield from (short.entry for short in record.shortened)
    yield from (getattr(record, field, 0) for field in ("entry", "last", "through"))


def _pins_exist(record: records.Record, log: Log) -> bool:
    return not isinstance(record, records.Unpinned | records.Placed) or record.pin in log.pins


def _format_of(row: Record, line: int) -> int:
    if row["kind"] != "export":
        raise InputError(f"line {line}: this is not how a file from 'ctxfold export' begins")
    if row.get("format") not in range(OLDEST_FORMAT, FORMAT + 1):
        raise InputError(f"line {line}: this ctxfold reads exports up to format {FORMAT}; upgrade it for a newer one")
    return int(row["format"])


def _frame(row: Record, line: int) -> _Heading | _End:
    try:
        found: _Heading | _End = msgspec.convert(row, _Heading | _End, str_keys=True)
    except msgspec.ValidationError as error:
        raise InputError(f"line {line}: a conversation or the export's end should stand here: {error}") from None
    return found


def _object(text: str, line: int) -> Record:
    try:
        [row] = load_records([text])
    except TooDeepError as error:
        raise InputError(f"line {line}: {error}") from None
    except ValueError as error:
        cause = f": {error.msg}" if isinstance(error, JSONDecodeError) else ""
        raise InputError(f"line {line}: not one JSON object{cause}") from None
    if not isinstance(row, dict) or not isinstance(row.get("kind"), str):
        raise InputError(f"line {line}: not a line from 'ctxfold export', each of which is an object with a 'kind'")
    return row


def _line(record: Record) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", dump_record(record).decode()) + "\n"
