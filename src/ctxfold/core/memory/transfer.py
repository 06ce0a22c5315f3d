"""Conversations as JSON Lines, out of one store and into another. docs/memory.md describes the file."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import starmap
from typing import Annotated, NamedTuple

import msgspec

from ctxfold.core.memory.erasing import erase_quotations, spread
from ctxfold.errors import InputError
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.reader import reader_for
from ctxfold.history import records
from ctxfold.history.log import Log
from ctxfold.stores import deadline
from ctxfold.stores.base import OWN_NAMESPACE, Listing, Record, Store, user_named_in
from ctxfold.stores.encoding import dump_record, load_records

FORMAT = 2  # that of the store whose records these are

# JSON allows these in a string, but some readers end a line at them, and a terminal obeys others.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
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
    records: Annotated[int, msgspec.Meta(ge=1)]


class _End(msgspec.Struct, tag="end", tag_field="kind"):
    conversations: _Count


class Exported(NamedTuple):
    line: int
    listing: Listing
    records: list[Record]


class Imported(NamedTuple):
    added: list[Listing]  # new to the store, or longer than it had them
    unchanged: list[Listing]


def export_lines(store: Store, listings: Iterable[Listing]) -> Iterator[str]:
    """Each conversation as it stands at one moment, the oldest first. One that was deleted meanwhile is left out."""
    yield _line(msgspec.to_builtins(_Start(FORMAT)))
    count = 0
    for it in sorted(listings, key=lambda listing: (listing.created, listing.namespace, listing.id)):
        stored = store.conversation(it.namespace, it.id).read(0)
        if stored and (user := user_named_in(stored)) == it.user:
            heading = _Heading(it.namespace, it.id, user, it.number, it.created, it.updated, len(stored))
            yield from map(_line, (msgspec.to_builtins(heading), *stored))
            count += 1
    yield _line(msgspec.to_builtins(_End(count)))


def read_export(lines: Iterable[str], *, check: bool) -> Iterator[Exported]:
    """The conversations of one or more exports in a row. `check` also makes sure that each would open."""
    texts = (line.removeprefix("\ufeff") for line in lines)  # each export may begin with a byte order mark
    rows = ((number, _object(text, number)) for number, text in enumerate(texts, 1) if text.strip())
    number, count, has_begun = 0, None, False
    for number, row in rows:
        if count is None:
            _check_start(row, number)
            count, has_begun = 0, True
        elif isinstance(found := _frame(row, number), _Heading):
            count += 1
            yield _conversation(found, number, rows, check)
        elif found.conversations == count:
            count = None
        else:
            raise InputError(f"line {number}: the export had {found.conversations} conversations, and {count} are here")
    if not has_begun:
        raise InputError("line 1: the file is empty")
    if count is not None:
        raise InputError(f"line {number}: the file is cut short after this conversation: its last line is missing")


def import_conversations(store: Store, conversations: Iterable[Exported]) -> Imported:
    """All of them or none. A conversation that the store has already, as far as the file has it, is left as it is."""
    result = Imported([], [])
    moved: defaultdict[tuple[str, str | None], list[int]] = defaultdict(list)
    forgotten: list[tuple[Listing, list[int]]] = []
    with store.editing() as editor:
        for exported in conversations:
            deadline.renew()
            listing = target = exported.listing
            existing = editor.lock(listing.namespace, listing.id)
            stored = editor.read(existing) if existing else []
            if existing and (erased := _erased_since(stored, exported.records)):
                editor.delete(existing)  # the file's takes its place, and is indexed anew
                stored, target = [], replace(listing, number=existing.number or listing.number)
                forgotten.append((target, [it["number"] for it in erased if it["kind"] in ("message", "document")]))
            new = _missing_records(stored, exported)
            if new and editor.restore(target, new) != listing.number:
                moved[listing.namespace, listing.user].append(listing.number)
            (result.added if new else result.unchanged).append(listing)
        for listing in result.added:  # refs to a chat that had to take another number would name the wrong one
            if (numbers := moved.get((listing.namespace, listing.user))) and listing.user:
                deadline.renew()
                erase_quotations(editor, editor.lock(listing.namespace, listing.id) or listing, numbers)
        for listing, numbers in forgotten:  # chats that are not in the file may quote them
            deadline.renew()
            spread(editor, editor.lock(listing.namespace, listing.id) or listing, numbers)
    if forgotten:
        store.scrub()
    _index(store, result.added)
    return result


def _index(store: Store, listings: Sequence[Listing]) -> None:
    from ctxfold.core.memory.other_chats import share_all  # needs numpy

    for listing in listings:
        if listing.user and (user := store.user(listing.namespace, listing.user)):
            share_all(store, listing.namespace, user, [listing.id])


def _erased_since(stored: Sequence[Record], given: Sequence[Record]) -> list[Record]:
    """The records that the file has erased, if in all else it continues the stored ones."""
    changed = [(old, new) for old, new in zip(stored, given, strict=False) if old != new]
    is_later = len(given) > len(stored) and _said(stored) == _said(given[: len(stored)])
    return [new for _, new in changed] if is_later and all(starmap(_is_erasure, changed)) else []


def _is_erasure(old: Record, new: Record) -> bool:
    is_blank = new["kind"] == "erased" or new.get("erased") or new.get("is_due") or new.get("text") == FORGOTTEN
    return bool(is_blank) and old["kind"] not in ("forgotten", "user")


def _missing_records(stored: list[Record], exported: Exported) -> list[Record]:
    line, listing, given = exported
    if stored == given[: len(stored)]:
        return given[len(stored) :]
    said, known = _said(given), _said(stored)  # which forgetting leaves as they were
    if listing.user in (None, user_named_in(stored)) and said == known[: len(said)]:
        return []
    raise InputError(
        f"line {line}: the store has a different conversation {listing.id!r} in namespace {listing.namespace!r}; "
        "delete that one, or import into another store"
    )


def _said(stored: Sequence[Record]) -> list[tuple[object, ...]]:
    kept = (record for record in stored if record["kind"] in ("message", "document", "copies"))
    return [(record.get("parent"), record.get("digest"), record.get("last")) for record in kept]


def _conversation(heading: _Heading, line: int, rows: Iterator[tuple[int, Record]], check: bool) -> Exported:
    log, found = Log(reader_for(None)), []
    for number, row in rows:
        if row["kind"] in ("conversation", "end"):
            break
        if check and not heading.namespace.startswith(OWN_NAMESPACE):
            _check_record(log, row, number)
        found.append(row)
        if len(found) == heading.records:
            break
    if len(found) < heading.records:
        raise InputError(f"line {line}: this conversation had {heading.records} records, and {len(found)} are here")
    if check and (log.user != heading.user or user_named_in(found) != heading.user):
        raise InputError(f"line {line}: this conversation's records do not name the same user as this line")
    number = heading.number if heading.user else 0
    listing = Listing(heading.namespace, heading.id, log.count, heading.created, heading.updated, heading.user, number)
    return Exported(line, listing, found)


def _check_record(log: Log, row: Record, line: int) -> None:
    try:
        record = msgspec.convert(row, records.Record)
        count, user = log.count, log.user
        log.apply([record])
        if isinstance(record, records.Logged | records.Attached | records.Copied):
            if record.number != count + 1:
                raise ValueError(f"its number should be {count + 1}")
            log.entry(record.number)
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


def _check_start(row: Record, line: int) -> None:
    if row["kind"] != "export":
        raise InputError(f"line {line}: this is not how a file from 'ctxfold export' begins")
    if row.get("format") != FORMAT:
        raise InputError(f"line {line}: this ctxfold reads exports of format {FORMAT}; upgrade it to read a newer one")


def _frame(row: Record, line: int) -> _Heading | _End:
    try:
        found: _Heading | _End = msgspec.convert(row, _Heading | _End)
    except msgspec.ValidationError as error:
        raise InputError(f"line {line}: a conversation or the export's end should stand here: {error}") from None
    return found


def _object(text: str, line: int) -> Record:
    try:
        [row] = load_records([text])
    except (ValueError, RecursionError) as error:
        cause = f": {error.msg}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"line {line}: not one JSON object{cause}") from None
    if not isinstance(row, dict) or not isinstance(row.get("kind"), str):
        raise InputError(f"line {line}: not a line from 'ctxfold export', each of which is an object with a 'kind'")
    return row


def _line(record: Record) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", dump_record(record)) + "\n"
