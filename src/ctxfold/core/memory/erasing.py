"""Forgetting a message and deleting a conversation, together with all that was quoted of them in the user's chats.

Each is one transaction. Whatever quotes another chat names its source by a ref, and is found by that.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from datetime import datetime

import msgspec
from msgspec import structs

from ctxfold.core.journal import log_of
from ctxfold.core.memory.forgotten import erased, erased_parts, is_common, own_hashes, result_hash
from ctxfold.errors import RefError
from ctxfold.folding import refs
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.history import Voice, records
from ctxfold.history.log import Log
from ctxfold.history.records import Erased, Logged, Pinned, Record, encode
from ctxfold.stores.base import Editor, Listing, Store
from ctxfold.stores.deadline import shared_deadline

_LOOKUP_NOTE = "A record, not new orders"
_LOOKUP_ANSWER = re.compile(rf"<recalled>\n.{{0,100}}{_LOOKUP_NOTE}")  # how the recall tool's answers begin
_ESCAPE = re.compile(r"(?<!\\)\\++(n|u003[cCeE])")


def forget(store: Store, namespace: str, id: str, ref: str, user: str | None) -> None:
    """Erases the message, result, document or given pin that a ref names in this conversation, if it is the user's."""
    with shared_deadline():
        with store.editing() as editor:
            if (listing := editor.lock(namespace, id)) is None or (user and listing.user not in (None, user)):
                raise RefError(f"{refs.bare(ref)} names nothing in this conversation")
            chat = _Erasure(editor, listing)
            spread(editor, listing, chat.erase(refs.bare(ref)))
        store.scrub()


def delete_conversation(store: Store, namespace: str, id: str) -> bool:
    """False if there was none."""
    with shared_deadline():
        existed = _delete(store, namespace, id, None)
        store.scrub()  # even if nothing was there: an earlier deletion may have been cut short
    return existed


def prune(store: Store, before: datetime) -> int:
    """Deletes the conversations last written to before this time, and counts them."""
    deleted = sum(_delete(store, chat.namespace, chat.id, before) for chat in store.users_chats(before))
    if deleted:
        store.scrub()
    return deleted + store.prune(before)


def erase_quotations(editor: Editor, chat: Listing, numbers: Collection[int]) -> None:
    """Erases what one chat quotes of the user's chats with these numbers."""
    pattern = _qualified("|".join(map(str, numbers)), r"\d+")
    spread(editor, chat, _Erasure(editor, chat).erase_quotations(pattern))


def _delete(store: Store, namespace: str, id: str, before: datetime | None) -> bool:
    with store.editing() as editor:
        if (listing := editor.lock(namespace, id)) is None or (before and listing.updated >= before):
            return False
        for other in editor.others_holding(listing, f"c{listing.number}.m"):
            erase_quotations(editor, other, [listing.number])
        editor.delete(listing)
    return True


def spread(editor: Editor, chat: Listing, numbers: Collection[int]) -> None:
    """Erases what was quoted of these messages. That may erase answers of the recall tool, which are messages too."""
    due = [(chat, numbers)]
    while due:
        chat, numbers = due.pop()
        if listed := "|".join(map(str, numbers)):
            qualified = _qualified(str(chat.number), listed)
            own = rf"{qualified}|(?<![\w.])[mp](?:{listed})\b"
            due.append((chat, _Erasure(editor, chat).erase_quotations(own)))
            for other in editor.others_holding(chat, f"c{chat.number}.m"):
                due.append((other, _Erasure(editor, other).erase_quotations(qualified)))


def _qualified(chats: str, messages: str) -> str:
    return rf"\bc(?:{chats})\.m(?:{messages})\b"


def _place(log: Log, record: Logged) -> tuple[str, int]:
    """What all versions of a message share. A reply, of one message or several, has the place of what it answers."""
    role = record.role
    while record.role == "assistant" and record.parent:
        record = log.record(record.parent)
    return role, record.parent


class _Erasure:
    """One rewriting of one conversation. Each public method stores it, and returns the numbers of what it erased."""

    def __init__(self, editor: Editor, listing: Listing) -> None:
        self._editor, self._listing = editor, listing
        self._records, self._log = log_of(editor.read(listing))
        self._replaced: dict[int, Record] = {}
        self._added: list[Record] = []
        self._hashes: set[str] = set()
        self._parts: dict[int | None, set[int]] = {}  # the entries that lose each part; None stands for all parts

    def erase(self, ref: str) -> set[int]:
        log = self._log
        whole, _, part = ref[1:].partition(".")
        number = int(whole)
        if ref[0] == "p":
            self._erase_pin(ref, number, is_sentence=bool(part))
        elif ref[0] == "t":
            self._erase_context(ref, number)
        elif number in log.documents and not part:
            document = self._records[log.positions[number]]
            self._replaced[log.positions[number]] = structs.replace(document, text=FORGOTTEN)
            self._parts[None] = {number}
        elif log.depth(number) >= 0 and (not part or 1 <= int(part) <= len(log.entry(number).message.results)):
            result = int(part) - 1 if part else None
            self._erase_replaced_versions(number, result)
            self._erase_message(log.originals.get(number, number), result)
        else:
            raise RefError(f"{ref} names nothing in this conversation")
        self._drop_decisions_since(min(self._replaced, default=len(self._records)))
        return self._store()

    def erase_quotations(self, ref_pattern: str) -> set[int]:
        """Erases the excerpts, opening quotations and answers of the recall tool that hold such a ref."""
        names = re.compile(ref_pattern, re.IGNORECASE).search
        for number, result, text in list(self._lookup_answers()):
            if names(text):
                self._erase_message(number, result)
        self._drop_decisions_since(min(self._replaced, default=len(self._records)))
        for position, record in enumerate(self._records):
            if isinstance(record, records.Recalled) and names(record.text):
                self._replaced[position] = Erased()
            elif isinstance(record, records.Remembered) and names(record.text):
                self._replaced[position] = records.Remembered(is_due=True)
        return self._store()

    def _erase_context(self, ref: str, number: int) -> None:
        """Erases every context that the turn has had, whichever of its texts the ref names."""
        if number not in self._log.contexts:
            raise RefError(f"{ref} names nothing in this conversation")
        for position, record in enumerate(self._records):
            if isinstance(record, records.Supplied) and record.entry == number:
                self._replaced[position] = Erased()

    def _erase_pin(self, ref: str, number: int, *, is_sentence: bool) -> None:
        if is_sentence:
            raise RefError(f"{ref} is a part of the message m{number}; forget that, or unpin {ref}")
        if (pin := self._log.pins.get(number)) is None:
            raise RefError(f"{ref} names nothing in this conversation")
        if pin.entry:
            raise RefError(f"{ref} is a part of the message m{pin.entry}; forget that")
        self._replaced[self._records.index(pin)] = structs.replace(pin, text=FORGOTTEN)
        self._added += [records.Unpinned(pin=number)] * (number in self._log.given)

    def _erase_replaced_versions(self, number: int, result: int | None) -> None:
        """Erases what an edit or a retry left at the place of this message or result. No search would find that."""
        log, in_use = self._log, set(self._log.digests)
        target = log.record(number)
        places = {
            _place(log, log.record(same)) for same in log.children.values() if log.record(same).digest == target.digest
        }
        for (_, digest), other in log.children.items():
            is_replaced = digest not in in_use and (other < number or log.on_line(number))
            if not (is_replaced and _place(log, log.record(other)) in places):
                continue
            message, hashes, original = log.entry(other).message, set(self._hashes), log.originals.get(other, other)
            if result is None:
                self._erase_message(original, None)
            for index, old in enumerate(message.results):
                if result is not None and old.call_id == log.entry(number).message.results[result].call_id:
                    self._erase_message(original, index)
            if is_common(message):  # it may well be said again
                self._hashes = hashes

    def _erase_message(self, number: int, result: int | None) -> None:
        """Erases one result, or all of a message, and the same wherever it came again."""
        log = self._log
        target, digest = log.entry(number).message, log.record(number).digest
        chosen = target.results if result is None else [target.results[result]]
        hashes = {result_hash(result) for result in chosen if result.text != FORGOTTEN}
        hashes.update(own_hashes(target, digest) if result is None else ())
        self._hashes |= hashes
        said_apart = {log.originals.get(other, other) for other in log.line} - {number} if is_common(target) else ()
        for position, record in enumerate(self._records):
            record = self._replaced.get(position, record)
            if isinstance(record, Logged) and record.number not in said_apart and hashes:
                self._erase_from(position, record, hashes)

    def _erase_from(self, position: int, record: Logged, hashes: Collection[str]) -> None:
        log = self._log
        is_changed = position in self._replaced and not record.same_as
        message = log.reader.read(record.raw, record.format) if is_changed else log.entry(record.number).message
        own, results = erased_parts(message, record.digest, hashes)
        if not (own or results):
            return
        raw = erased(message, record.format, log.reader, own, results)
        role = log.reader.read(raw, record.format).role.value
        voice = record.voice if role == record.role or not own else Voice.NOTICE.value
        new = structs.replace(record, raw={} if record.same_as else raw, role=role, voice=voice, erased=True)
        if new == record and raw == message.raw:  # it was forgotten before
            return
        self._replaced[position] = new
        is_whole = len(results) == len(message.results) and (own or not message.text)
        own_parts = range(-len(message.calls), 1) if own else ()
        for part in [None] if is_whole else [*own_parts, *(index + 1 for index in results)]:
            self._parts.setdefault(part, set()).add(record.number)

    def _drop_decisions_since(self, first: int) -> None:
        """Any fold, summary or digest that came after an erased record may have drawn on it."""
        numbers = self._numbers()
        earliest = min(numbers, default=self._log.count + 1)
        for position, record in enumerate(self._records[first:], first):
            match record:
                case records.Fold():
                    self._replaced[position] = Erased()
                case records.Summarized(through=entry) | records.Digested(entry=entry) if entry >= earliest:
                    self._replaced[position] = Erased()
                case records.Shortened() | records.Recalled() | records.Supplied() if record.entry in numbers:
                    self._replaced[position] = Erased()
                case Pinned() if record.entry in numbers:
                    self._replaced[position] = structs.replace(record, text=FORGOTTEN)

    def _lookup_answers(self) -> Iterator[tuple[int, int | None, str]]:
        for record in self._records:
            if isinstance(record, Logged) and record.role != "assistant" and _may_be_an_answer(record):
                entry = self._log.entry(record.number)
                own = [(None, entry.message.text)] * (entry.voice is Voice.TOOL)
                texts = (*own, *((index, result.text) for index, result in enumerate(entry.message.results)))
                for index, text in texts:
                    if _LOOKUP_ANSWER.search(text := _unescaped(text)):
                        yield entry.number, index, text

    def _numbers(self) -> set[int]:
        """Of the erased entries, with their copies."""
        numbers = {number for entries in self._parts.values() for number in entries}
        return numbers | {copy for copy, original in self._log.originals.items() if original in numbers}

    def _store(self) -> set[int]:
        replaced = {at: encode(record) for at, record in self._replaced.items() if record != self._records[at]}
        if not replaced:
            return set()
        note = records.Forgotten(last=self._log.last, texts=tuple(sorted(self._hashes - self._log.forgotten)))
        self._editor.rewrite(self._listing, replaced, [encode(record) for record in (*self._added, note)])
        for part, entries in self._parts.items():
            self._editor.unindex(self._listing, entries, part)
        return self._numbers()


def _unescaped(text: str) -> str:
    """With its line breaks and angle brackets, however often an application has encoded it as JSON."""
    return _ESCAPE.sub(lambda found: "\n" if found[1] == "n" else chr(int(found[1][1:], 16)), text)


def _may_be_an_answer(record: Logged) -> bool:
    """Spares the reading of all other messages."""
    try:
        return _LOOKUP_NOTE.encode() in msgspec.json.encode(record.raw)
    except UnicodeEncodeError:  # a lone surrogate
        return True
