"""Knowing erased text when it comes again. The store keeps hashes of it, and no more.

A message is made of *pieces*: its own words, each call, each result, and stretches of its text, since clients change
one part of a message and resend the rest. An erased piece leaves up to three kinds of hash:

- *at its place*, for its own conversation. This is all that a text as common as "no" leaves.
- *anywhere*, for its conversation and its user's other chats.
- *beside its neighbour*, for the whole namespace, where the same words may be someone else's.

What follows the last reply was said anew, so only the first kind keeps it out.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ctxfold.core.journal import read_log
from ctxfold.core.memory.blurring import blurred
from ctxfold.core.memory.links import Link, is_erased, lookups_in
from ctxfold.folding.wording import blocks_in
from ctxfold.formats import FORMATS
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Entry, Message, Role, Voice
from ctxfold.history.log import Log, MessageReader
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.typed import spoken_spans
from ctxfold.stores.base import Store
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.tokens import EVERYDAY_WORDS, tokenizer
from ctxfold.text.words import search_terms

OWN = 0  # the part of a message that is not a result; those count from 1
SHARED = "~"  # marks a hash that holds in the whole namespace

_LEAST_TELLING_TOKENS = 3
_UNIQUE_CHARACTERS = 200  # a result as long as this is the same one, whichever call it answers
_MOST_SPLIT_CHARACTERS = 10_000  # a longer text is not searched for erased sentences
_CHOSEN_ANEW = ("other_chats", "recalled")
_WORD = re.compile(r"\w+")
_LINE_OR_PARAGRAPH = (re.compile(r"[^\n]+"), re.compile(r"[^\n]+(?:\n[^\n]+)*"))


class Piece(NamedTuple):
    words: str
    part: int = OWN
    # What tells it from the same words in another role or call. None if nothing does.
    source: str | None = Role.USER
    span: tuple[int, int] | None = None  # in the message's text, if it is only a stretch of that
    tag: str = ""  # if it is a block that ctxfold wrote

    @property
    def anywhere(self) -> str:
        return SHARED * bool(self.tag) + hashed(self.source or "", blurred(self.words))

    @property
    def exactly(self) -> str:
        """Like `anywhere`, for twins that are both at hand. Only format 2 stored it."""
        return SHARED * bool(self.tag) + hashed(self.source or "", self.words)

    @property
    def is_telling(self) -> bool:
        """Whether the same words in another place are the same statement."""
        words, counter = _WORD.findall(self.words[:_UNIQUE_CHARACTERS]), tokenizer()
        if self.source is None or not search_terms(text := " ".join(words)) or carries_nothing(self.words, ""):
            return False
        return counter.count(text) >= _LEAST_TELLING_TOKENS or max(map(counter.rank, words)) > EVERYDAY_WORDS

    def at(self, depth: int) -> str:
        return hashed(blurred(self.words), str(depth), str(self.part))

    def beside(self, neighbour: Message | None) -> str:
        return SHARED + hashed(blurred(self.words), blurred(_gist(neighbour)) if neighbour else "")


def hashed(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode("utf-8", "surrogatepass")).hexdigest()[:24]


def text_piece(text: str) -> Piece:
    """Of a document, a pin or a turn's context."""
    return Piece(_words(text))


def block_pieces(text: str) -> list[Piece]:
    return [Piece(_words(found["inside"]), span=found.span(), tag=found["tag"]) for found in blocks_in(text)]


def pieces_of(message: Message, digest: str, *, with_sentences: bool) -> Iterator[Piece]:
    text, role = message.text, message.role
    if text.strip() not in ("", FORGOTTEN):
        yield Piece(_words(text), OWN, role, (0, len(text)) if message.calls else None)
    if message.attachments or not (text or message.calls or message.results):
        yield Piece(digest, OWN, role)
    for call in message.calls:
        if call.arguments != "{}":
            yield Piece(f"{call.name} {''.join(call.arguments.split())}", OWN, call.id)
    for part, result in enumerate(message.results, 1):
        if result.text != FORGOTTEN:
            words = "\0".join((_words(result.text), *result.attachments))
            yield Piece(words, part, None if result.call_id == result.name else result.call_id)
            if len(words) >= _UNIQUE_CHARACTERS:
                yield Piece(words, part, Role.TOOL)
    if role is Role.USER and text:
        yield from block_pieces(text)
        spans = spoken_spans(Entry(0, 0, message, Voice.USER))
        for start, end in dict.fromkeys((*spans, *(_stretches(text, spans) if with_sentences else ()))):
            if text[start:end] != FORGOTTEN:
                yield Piece(_words(text[start:end]), OWN, role, (start, end))


def hashes_of(pieces: Iterable[Piece], depth: int, neighbours: Sequence[Message]) -> Iterator[str]:
    """What these pieces of one message leave when they are erased."""
    for piece in pieces:
        yield piece.at(depth)
        if piece.is_telling:
            yield piece.anywhere
        if piece._replace(source="").is_telling:
            yield from map(piece.beside, neighbours) if neighbours else [piece.beside(None)]


def without(pieces: Collection[Piece], message: Message, format_name: str | None, reader: MessageReader) -> Message:
    """The message without these pieces of it. It still holds its place in a valid request."""
    wire = FORMATS[format_name or PLAIN_FORMAT]
    if results := sorted({piece.part - 1 for piece in pieces if piece.part}):
        message = reader.read(wire.without_results(message.raw, results), format_name)
    if not (own := [piece for piece in pieces if piece.part == OWN]):
        return message
    if not all(piece.span for piece in own):
        return reader.read(wire.without_own_words(message.raw), format_name)
    kept, position = [], 0
    for (start, end), tag in sorted((piece.span, piece.tag) for piece in own if piece.span):
        if start >= position:
            kept += [message.text[position:start], "" if tag else FORGOTTEN]
        position = max(position, end)
    text = "".join([*kept, message.text[position:]]).strip() or FORGOTTEN
    return reader.read(wire.with_text(message.raw, text, keep_attachments=True), format_name)


@dataclass
class Sieve:
    """Takes erased text out of the messages that one call adds to a log."""

    store: Store
    namespace: str
    user: str | None
    log: Log
    inherited: Collection[str] = ()  # those of another conversation that this history has been in
    late: set[str] = field(default_factory=set)  # of what was under way during an erasure, so no other chat knows it
    _others: dict[int, Log | None] = field(default_factory=dict)  # the user's chats, by number

    @cached_property
    def _shared(self) -> set[str]:
        return self.store.forgotten(self.namespace, self.user)

    def _is_gone(self, link: Link) -> bool:
        """An answer of the recall tool comes with the next request, and its sources may have been erased meanwhile."""
        if not (link.chat and self.user and (user := self.store.user(self.namespace, self.user))):
            return not link.chat and is_erased(self.log, link)
        if link.chat not in self._others:
            id = user.ids([link.chat]).get(link.chat)
            self._others[link.chat] = read_log(self.store.conversation(self.namespace, id)) if id else None
        return (log := self._others[link.chat]) is None or is_erased(log, link)

    def knows(self, piece: Piece) -> bool:
        """Whether it was erased from this conversation, wherever it stood."""
        return self._is_own(piece.anywhere) or self._is_own(piece.exactly)

    def replaces_the_past(self, block: Piece) -> bool:
        """Whether one of this conversation's folds wrote the block. The messages that it stands for are in the log."""
        written = (piece for fold in self.log.folds[::-1] for piece in block_pieces(f"{fold.standing}\n{fold.warm}"))
        return block.tag not in _CHOSEN_ANEW and (self.knows(block) or any(it.words == block.words for it in written))

    def sift(
        self,
        new: Sequence[Message],
        digests: Sequence[str],
        parent: Entry | None,
        format_name: str | None,
        *,
        ends: bool,
    ) -> tuple[list[Message], set[str]]:
        """The messages to store after `parent`, and hashes for the log. With `ends`, no other message follows."""
        log, depth = self.log, parent.depth + 1 if parent else 0
        around = [parent.message if parent else None, *new, None]
        is_reply = [message is not None and message.role is Role.ASSISTANT for message in around]
        reply_ends = [place for place in range(len(new) + 1) if is_reply[place] and not is_reply[place + 1]]
        first_anew = max(reply_ends, default=0) if ends else len(new)
        continues = (parent.number if parent else 0) == log.last
        is_history = not continues or len(reply_ends) > bool(parent)  # and not merely the next turn
        may_know = bool(log.forgotten or self.inherited or (is_history and self._shared))
        late = self._late_reply(new, parent) if may_know else range(0)
        sifted, found = [], set[str]()
        for index, (message, digest) in enumerate(zip(new, digests, strict=True)):
            gone = {part for part, links in lookups_in(message) if any(map(self._is_gone, links))}
            is_anew = index == first_anew or (index > first_anew and continues)
            neighbours = [it for it in (around[index], around[index + 2]) if it]
            beside = [*neighbours, *[None] * (not depth + index and not is_anew)] if is_history else []
            pieces = [block for block in block_pieces(message.text) if self._is_stale(block, message)]
            for piece in pieces_of(message, digest, with_sentences=True) if may_know or gone else ():
                if index in late or piece.part in gone:
                    self.late.update(hashes_of([piece], depth + index, neighbours))
                elif not (self._is_own(piece.at(depth + index)) or self._came_back(piece, beside, is_anew)):
                    continue
                pieces.append(piece)
            found.update(hashes_of(pieces, depth + index, neighbours))
            sifted.append(without(pieces, message, format_name, log.reader) if pieces else message)
        return sifted, found - log.forgotten

    def _is_own(self, found: str) -> bool:
        return found in self.log.forgotten or found in self.inherited

    def _is_stale(self, block: Piece, message: Message) -> bool:
        """What a user's memory gave is chosen anew for each chat, so a copy of it is never needed."""
        return message.role is Role.USER and (
            (self.user is not None and block.tag in _CHOSEN_ANEW)
            or self.replaces_the_past(block)
            or self.knows(block)
            or self.knows(block._replace(tag=""))
            or block.anywhere in self._shared
        )

    def _came_back(self, piece: Piece, beside: Sequence[Message | None], is_anew: bool) -> bool:
        if any(piece.beside(neighbour) in self._shared for neighbour in beside):
            return True
        is_known = not is_anew and (self.knows(piece) or (bool(beside) and piece.anywhere in self._shared))
        return is_known and piece.is_telling

    def _late_reply(self, new: Sequence[Message], parent: Entry | None) -> range:
        """A reply that was under way when the message that it answers was erased. It nearly always repeats that."""
        log = self.log
        if not (parent and parent.number == log.last and log.has_changed_since_sent and _is_blank(parent.message)):
            return range(0)
        count = next((index for index, it in enumerate(new) if it.role is not Role.ASSISTANT), len(new))
        says_something = any(text_piece(it.text).is_telling for it in new[:count])
        acts_on_it = parent.voice is Voice.USER and any(it.calls for it in new[:count])
        return range(count if says_something or acts_on_it else 0)


def _is_blank(message: Message) -> bool:
    return FORGOTTEN in (message.text, *(result.text for result in message.results))


def _stretches(text: str, spans: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for start, end in spans:
        if end - start <= _MOST_SPLIT_CHARACTERS:
            yield from (found.span() for pattern in _LINE_OR_PARAGRAPH for found in pattern.finditer(text, start, end))
            yield from ((start + first, start + last) for first, last in sentence_spans(text[start:end]))


def _gist(message: Message) -> str:
    """What stays the same of a message in every wire format."""
    calls = ("".join(call.arguments.split()) for call in message.calls)
    return _words(" ".join((message.text, *calls, *(result.text for result in message.results))))[:_UNIQUE_CHARACTERS]


def _words(text: str) -> str:
    """The text without the differences in white space that clients introduce."""
    return " ".join(text.split())
