"""The changes that one erasure makes to one conversation. `erasing` decides which those are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from msgspec import structs

from ctxfold.core.journal import log_of
from ctxfold.core.memory.blurring import blurred_digest
from ctxfold.core.memory.echoes import Said, echoes
from ctxfold.core.memory.forgotten import OWN, Piece, block_pieces, hashes_of, pieces_of, text_piece, without
from ctxfold.core.memory.links import Link, links_of, lookups_in
from ctxfold.errors import RefError
from ctxfold.folding import refs
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.history import Message, Role, Voice, records
from ctxfold.history.records import Attached, Erased, Logged, Pinned, Record, encode
from ctxfold.settings import MEMORY_TOOL
from ctxfold.stores.base import Editor, Listing


@dataclass(frozen=True, slots=True)
class ErasedText:
    ref: str
    text: str  # as it was
    conversation: str


class Rewriting:
    """Nothing is written before `store`. `log` stays as it was."""

    def __init__(self, editor: Editor, listing: Listing) -> None:
        self._editor, self.listing = editor, listing
        self._records, self.log = log_of(editor.read(listing))
        self._replaced: dict[int, Record] = {}
        self._added: list[Record] = []
        self._cuts: defaultdict[int, set[Piece]] = defaultdict(set)  # by message
        self.hashes: set[str] = set()
        self.erased: dict[str, str] = {}  # the texts, by ref
        # What has gone, and is yet to be followed into the user's chats.
        self.gone: list[Link] = []
        self.pieces: list[Piece] = []

    def erase(self, ref: str) -> str:
        """Erases what a ref names. Returns its text, unless the assistant wrote that."""
        log, [link] = self.log, links_of([ref])
        number, is_message = link.number, link.kind == "m" and log.depth(link.number) >= 0
        pin = log.pins.get(number) if link.kind == "p" else None
        if ref[0] == "p" and (entry := pin.entry if pin else number * (link.kind == "m")):
            raise RefError(f"{ref} is a part of the message m{entry}; forget that, or unpin {ref}")
        if is_message and link.part <= len((message := log.entry(number).message).results):
            self._erase_replaced_versions(number, link.part)
            self._erase_message(number, link.part or None)
            if link.part:
                return message.results[link.part - 1].text
            return "" if message.role is Role.ASSISTANT else refs.readable(message)
        if pin:
            self._added += [records.Unpinned(pin=number)] * (number in log.given)
            self._erase_text(self._records.index(pin), ref)
        elif link.kind == "t" and number in log.contexts:  # every context that the turn has had
            for position, record in enumerate(self._records):
                if isinstance(record, records.Supplied) and record.entry == number:
                    self._erase_text(position, f"t{number}")
        elif link.kind == "m" and number in log.documents and not link.part:
            self._erase_text(log.positions[number], ref)
        else:
            raise RefError(f"{ref} names nothing in this conversation")
        return self.erased.get(ref.partition(".")[0], "")

    @cached_property
    def links(self) -> dict[Link, list[tuple[int, Piece | None]]]:
        """For each message that is quoted here, the positions of the records that quote it, and which piece does."""
        found = defaultdict(list)
        for position, record in enumerate(self._records):
            for link, piece in self._links_in(record):
                found[link._replace(chat=link.chat or self.listing.number)].append((position, piece))
        return found

    def erase_quotations(self, links: Iterable[Link]) -> None:
        for position, piece in (place for link in links for place in self.links.pop(link, ())):
            match record := self._records[position]:
                case Logged() if piece:
                    self._cut(record.number, [piece])
                case Attached():
                    self._erase_text(position, f"m{record.number}")
                case records.Remembered():
                    self._replaced[position] = structs.replace(record, text="", sources=(), is_due=True)
                case _:
                    self._replaced[position] = Erased()

    def erase_twins(self, hashes: Iterable[str]) -> None:
        """Erases the pieces with these hashes, wherever they stand."""
        for number, piece in (place for found in hashes for place in self._places.pop(found, ())):
            if self.log.depth(number) < 0:
                self._erase_text(self.log.positions[number], f"m{number}")
            elif piece.is_telling:
                self._cut(number, [piece])

    def erase_copies(self, hashes: set[str]) -> None:
        """Erases what stands at the same place, or beside the same message, as what was erased in another copy."""
        for number in self.log.positions if hashes else ():
            if (depth := self.log.depth(number)) >= 0:
                neighbours = [*self._neighbours(number), *[None] * (depth == 0)]
                for piece in self._pieces(number, with_sentences=True):
                    is_beside = not hashes.isdisjoint(map(piece.beside, neighbours))
                    if is_beside or (piece.at(depth) in hashes and piece.is_telling):
                        self._cut(number, [piece])

    def erase_echoes(self, texts: Collection[Said]) -> None:
        """Erases the replies that repeat these texts, from where the model could first see one of them."""
        if self._replaced and texts:
            erased = {number for number, position in self.log.positions.items() if position in self._replaced}
            erased |= {copy for copy, original in self.log.originals.items() if original in erased}
            for number in list(echoes(self.log, erased, min(self._replaced), texts)):
                self._erase_message(number, None)

    def drop_what_came_after(self) -> None:
        """Folds and what a model wrote draw on all that was stored before them."""
        numbers = {*self._cuts, *(copy for copy, original in self.log.originals.items() if original in self._cuts)}
        numbers |= {record.number for record in self._replaced.values() if isinstance(record, Attached)}
        for position in range(min(self._replaced, default=len(self._records)), len(self._records)):
            match record := self._records[position]:
                case records.Fold() | records.Summarized() | records.Digested():
                    self._replaced[position] = Erased()
                case records.Shortened() | records.Recalled() | records.Supplied() if record.entry in numbers:
                    self._replaced[position] = Erased()
                case Pinned() if record.entry in numbers:
                    self._replaced[position] = structs.replace(record, text=FORGOTTEN)
            if position in self._replaced and not isinstance(record, Logged):
                written = "\n".join(getattr(record, name, "") for name in ("standing", "warm", "text"))
                self.hashes.update(block.anywhere for block in block_pieces(written))

    def store(self) -> None:
        log, editor = self.log, self._editor
        for position, record in enumerate(self._records):
            if isinstance(record, Logged) and (record.number in self._cuts or record.same_as in self._cuts):
                self._replaced[position] = self._rewritten(log.record(record.number))
        self._blur_digests()
        if replaced := {at: encode(record) for at, record in self._replaced.items() if record != self._records[at]}:
            note = records.Forgotten(last=log.last, texts=tuple(sorted(self.hashes - log.forgotten)))
            editor.rewrite(self.listing, replaced, [encode(record) for record in (*self._added, note)])
        unindexed: defaultdict[int | None, set[int]] = defaultdict(set)
        for number, position in log.positions.items():
            if position in replaced and (number in self._cuts or log.depth(number) < 0):
                for part in self._indexed_parts(number):
                    unindexed[part].add(number)
        for part, numbers in unindexed.items():
            editor.unindex(self.listing, numbers, part)

    def _blur_digests(self) -> None:
        """Of the erased messages, and of the requests that held them."""
        cut = [record for record in map(self.log.record, self._cuts) if not record.masked]  # those are blurred already
        changed = {it.digest: new for it in cut if (new := blurred_digest(it.raw, it.digest)) != it.digest}
        was_sent = False
        for position, old in enumerate(self._records) if changed else ():
            match record := self._replaced.get(position, old):
                case Logged() if record.digest in changed:
                    self._replaced[position], was_sent = structs.replace(record, digest=changed[record.digest]), True
                case records.Sent() if was_sent and record.hash:
                    self._replaced[position] = structs.replace(record, hash=FORGOTTEN)

    def _pieces(self, number: int, *, with_sentences: bool) -> list[Piece]:
        digest = self.log.stored_form(number).digest
        return list(pieces_of(self.log.entry(number).message, digest, with_sentences=with_sentences))

    @cached_property
    def _places(self) -> dict[str, list[tuple[int, Piece]]]:
        found = defaultdict(list)
        for number in self.log.positions:
            for piece in self._pieces(number, with_sentences=self.log.depth(number) >= 0):
                for key in {piece.anywhere, piece.exactly, piece._replace(tag="").exactly}:
                    found[key].append((number, piece))
        return found

    def _links_in(self, record: Record) -> Iterator[tuple[Link, Piece | None]]:
        named = record.refs if isinstance(record, records.Recalled) else getattr(record, "sources", ())
        yield from ((link, None) for link in links_of(named))
        if not isinstance(record, Logged):
            return
        message = self.log.entry(record.number).message
        if any(call.name.endswith(MEMORY_TOOL) for call in message.calls):  # it quotes the message that it answers
            request = self.log.request_at(record.number)
            links = [Link(0, "m", request.number)] if request else []
            yield from product(links, self._pieces(record.number, with_sentences=False))
        elif record.role != Role.ASSISTANT:
            for part, links in lookups_in(message):
                pieces = [piece for piece in self._pieces(record.number, with_sentences=False) if piece.part == part]
                yield from product(links, pieces)
            for block in block_pieces(message.text):  # that came back before the chat had a user
                yield from ((link, block) for link in links_of(block.words.split()) if link.chat)

    def _erase_text(self, position: int, ref: str) -> None:
        """Of a document, a given pin or a turn's context."""
        record = self._records[position]
        assert isinstance(record, Attached | Pinned | records.Supplied)
        texts = record.texts if isinstance(record, records.Supplied) else (record.text,)
        if position in self._replaced or texts == (FORGOTTEN,):
            return
        self._replaced[position] = (
            Erased() if isinstance(record, records.Supplied) else structs.replace(record, text=FORGOTTEN)
        )
        pieces = list(map(text_piece, texts))
        self.hashes.update(piece.anywhere for piece in pieces)
        self.pieces += pieces
        self.gone += (link._replace(chat=self.listing.number) for link in links_of([ref]))
        self.erased[ref] = "\n\n".join(texts)

    def _erase_message(self, number: int, part: int | None, *, keeps_out: bool = True) -> None:
        """Erases one result, or all of a message. Of several stretches, the longest is kept out of other messages."""
        pieces = [piece for piece in self._pieces(number, with_sentences=False) if part in (None, piece.part)]
        stretches = [piece for piece in pieces if piece.span]
        longest = max(stretches, key=lambda piece: (not piece.tag, len(piece.words)), default=None)
        pieces = [piece._replace(source=None) if piece.span and piece is not longest else piece for piece in pieces]
        message = self.log.entry(number).message
        if pieces and part is None and (message.text or not message.results):
            pieces.append(Piece("", OWN, None))  # with its thinking, and whatever else has no text
        self._cut(number, pieces, keeps_out=keeps_out)

    def _erase_replaced_versions(self, number: int, part: int) -> None:
        """Erases what an edit or a retry left at the place of this message or result. No search would find that."""
        log, in_use = self.log, set(self.log.digests)
        digest, results = log.record(number).digest, log.entry(number).message.results
        places = {self._place(same) for (_, found), same in log.children.items() if found == digest}
        for (_, found), other in log.children.items():
            if found in in_use or not (other < number or log.on_line(number)) or self._place(other) not in places:
                continue
            if not part:
                self._erase_message(
                    other, None, keeps_out=text_piece(refs.readable(log.entry(other).message)).is_telling
                )
            for old_part, old in enumerate(log.entry(other).message.results if part else (), 1):
                if old.call_id == results[part - 1].call_id:
                    self._erase_message(other, old_part)

    def _place(self, number: int) -> tuple[str, int]:
        """What all versions of a message share. A reply, even of several messages, has the place of what it answers."""
        record = self.log.record(number)
        role = record.role
        while record.role == Role.ASSISTANT and record.parent:
            record = self.log.record(record.parent)
        return role, record.parent

    def _cut(self, number: int, pieces: Iterable[Piece], *, keeps_out: bool = True) -> None:
        log, original = self.log, self.log.originals.get(number, number)
        if not (new := [piece for piece in pieces if piece not in self._cuts.get(original, ())]):
            return
        self._cuts[original].update(new)
        self._replaced[log.positions[original]] = Erased()  # until `store`
        self.pieces += new
        entry = log.entry(number)
        is_whole = any(piece.part == OWN and not piece.span for piece in new)
        for piece in new:
            ref = entry.result_ref(piece.part - 1) if piece.part and not is_whole else entry.ref
            text = entry.message.results[piece.part - 1].text if ref != entry.ref else refs.readable(entry.message)
            if is_whole or not piece.span:
                self.erased[ref] = text
            elif not piece.tag:
                self.erased.setdefault(ref, entry.message.text[slice(*piece.span)])
        for same in self._copies[original]:
            self.gone += (Link(self.listing.number, "m", same, part) for part in {OWN, *(it.part for it in new)})
            if keeps_out:
                self.hashes.update(hashes_of(new, log.depth(same), self._neighbours(same)))

    @cached_property
    def _copies(self) -> dict[int, list[int]]:
        """For each stored message, its number and those of its copies."""
        copies = {number: [number] for number in self.log.positions}
        for copy, original in self.log.originals.items():
            copies[original].append(copy)
        return copies

    def _neighbours(self, number: int) -> list[Message]:
        log, after = self.log, self.log.depth(number) + 1
        numbers = (log.record(number).parent, *(log.line[after : after + 1] if log.on_line(number) else ()))
        return [log.entry(other).message for other in numbers if other]

    def _rewritten(self, record: Logged) -> Logged:
        """It gets a `raw` of its own, since the message whose `raw` it shared may be erased in another way."""
        if not (pieces := self._cuts.get(record.number)):
            return structs.replace(record, same_as=0)
        message = without(pieces, self.log.entry(record.number).message, record.format, self.log.reader)
        voice = record.voice if message.role == record.role else Voice.NOTICE.value
        return structs.replace(record, raw=message.raw, role=message.role.value, voice=voice, erased=True, same_as=0)

    def _indexed_parts(self, number: int) -> list[int | None]:
        """As the index numbers them: calls below 0. None stands for all."""
        message, parts = self.log.entry(number).message, {piece.part for piece in self._cuts.get(number, ())}
        if not message.results or parts >= set(range(not message.text, len(message.results) + 1)):
            return [None]
        return [*parts]
