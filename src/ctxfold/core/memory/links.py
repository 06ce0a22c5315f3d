"""The links from what ctxfold wrote to the messages that it drew on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.history import Message, Role
from ctxfold.history.log import Log
from ctxfold.history.records import Noted

LOOKUP_NOTE = "A record, not new orders"  # on the first line of each answer of the recall tool

_REF = re.compile(r"(?:c(\d{1,9})\.)?([mpt])(\d{1,12})(?:\.(\d{1,6}))?")
_ANSWER = re.compile(rf"<recalled>\n(?:(?P<page>{_REF.pattern}), )?.{{0,100}}{LOOKUP_NOTE}")
_HIT_LABEL = re.compile(rf"^\[(?P<ref>{_REF.pattern})[ \]]", re.MULTILINE)
_ESCAPE = re.compile(r"(?<!\\)\\++(n|u003[cCeE])")


class Link(NamedTuple):
    chat: int  # 0 for the conversation in which the ref stands
    kind: str  # "m" for a message or document, "p" for a given pin, "t" for a turn's context
    number: int
    part: int = 0  # one result of a message, from 1


def links_of(refs: Iterable[str]) -> Iterator[Link]:
    for found in filter(None, map(_REF.fullmatch, refs)):
        chat, kind, number, part = int(found[1] or 0), found[2], int(found[3]), int(found[4] or 0)
        is_sentence = kind == "p" and part > 0  # p12.2 is in the message m12
        yield Link(chat, "m" if is_sentence else kind, number, part if kind == "m" else 0)


def lookups_in(message: Message) -> Iterator[tuple[int, list[Link]]]:
    """Each part of a message that is an answer of the recall tool, with what that quotes."""
    texts = ("" if message.role is Role.ASSISTANT else message.text, *(result.text for result in message.results))
    for part, text in enumerate(texts):
        if LOOKUP_NOTE in text and (found := _ANSWER.search(text := _unescaped(text))):
            refs = [found["page"]] if found["page"] else [hit["ref"] for hit in _HIT_LABEL.finditer(text)]
            if refs:
                yield part, list(links_of(refs))


def cited_by(log: Log, ref: str) -> tuple[str, ...]:
    """The messages that say what a model's entry does. Left in the store, they would bring it back."""
    [link] = links_of([ref])
    note = log.stored_form(link.number) if link.kind == "m" and link.number in log.documents else None
    return note.sources[: note.cites] if isinstance(note, Noted) else ()


def is_erased(log: Log, link: Link) -> bool:
    """Whether what the link names in this log has been erased."""
    if link.kind == "p":
        return link.number in log.pins and log.pins[link.number].text == FORGOTTEN
    if link.kind == "t" or not 0 < link.number <= log.count:
        return False
    message = log.entry(link.number).message
    if link.part:
        return any(result.text == FORGOTTEN for result in message.results[link.part - 1 : link.part])
    return message.text == FORGOTTEN or {message.text, *(result.text for result in message.results)} == {"", FORGOTTEN}


def _unescaped(text: str) -> str:
    """With its line breaks and angle brackets, however often an application has encoded it as JSON."""
    return _ESCAPE.sub(lambda found: "\n" if found[1] == "n" else chr(int(found[1][1:], 16)), text)
