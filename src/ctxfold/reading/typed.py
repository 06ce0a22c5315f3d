"""Tells what a person typed in a message from what they pasted into it, and finds their likely instructions.

Both are guesses. They choose what to quote first, and the message's opening is always quoted before the rest.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctxfold.history import Entry, Role, Voice
from ctxfold.reading.instructions import STANDING, scores_of
from ctxfold.reading.once import once
from ctxfold.reading.profiles import profile_of
from ctxfold.reading.voices import parts_of
from ctxfold.text.dates import leading_stamp
from ctxfold.text.sentences import sentence_spans

Span = tuple[int, int]

HEAD_CHARACTERS, TAIL_CHARACTERS = 16_000, 2000  # people type at the start and the end of a huge message
LONGEST_SENTENCE = 600  # characters
LONGEST_CLOSE = 400
LONG_MESSAGE_DISCOUNT = 0.03  # for each doubling of its sentences: among many, one scores high by chance

_LINE = re.compile(r"[^\n]*\S[^\n]*")
_FENCE = re.compile(r"\s*(`{3,}|~{3,}|\"{3})")
_TAG = re.compile(r"\s*<([A-Za-z][\w-]{0,40})(?: [^<>\n]{0,200})?>\s*$")
_MACHINE_LINE = re.compile(
    r"\s*(?:[>|$➜{}│]|//|/\*|#!|@@|\+ |\d+(?:[|→\t]|: )|at \S+ ?\(|File \"|Traceback|\w*(?:Error|Exception|Warning):"
    r"|(?:def|class|import|const|let|var|return) \w+.*[(=:;])"
    r"|.{0,40}\b(?:INFO|WARN|ERROR|DEBUG|FATAL)\b[\]: ](?![a-z]+ )"
    r"|.*(?:[{}]|\);|\t.*\t.*)\s*$|(?:\t| {4})(?!\s*(?:[-*•]|\d+[.)]) )"
)
_LIST_ITEM = re.compile(r"\s*(?:[-*•·] |\d{1,2}[.)、）]|[（(]\d{1,2}[)）]|[一二三四五六七八九十]、)")
# What says that another's text follows: a letter's head, or a line that ends by pointing at it.
_LETTER = re.compile(
    r"\s*(?:(?:from|subject|发件人|主题) ?[:：]|-+ ?(?:forwarded|original) message|dear \w|尊敬的)", re.I
)
_POINTS_AT_TEXT = re.compile(
    r"(?:\b(?:this|these|following|below|here|says|said|wrote|got)\b|这|以下|下面|如下)[^.。\n]{0,80}[:：?？]\s*$", re.I
)


class Instruction(NamedTuple):
    place: int  # among the message's typed sentences, from 1
    span: Span
    standing: float  # how likely it is to hold after its turn
    personal: float  # and in the user's other chats


@once
def spoken_spans(entry: Entry) -> list[Span]:
    """The speaker's own stretches of the text, without the timestamp that leads them."""
    voices = (Voice.NOTICE,) if _is_operators(entry) else (Voice.USER, Voice.ASSISTANT)
    spans = [(part.start, part.end) for part in parts_of(entry) if part.voice in voices]
    if spans and (stamp := leading_stamp(entry.message.text[spans[0][0] : spans[0][0] + 200])) and stamp.length:
        start, end = spans[0]
        rest = entry.message.text[start + stamp.length : end].lstrip()
        spans[:1] = [(end - len(rest), end)] if rest else []
    return spans


@once
def typed_lines(entry: Entry) -> list[Span]:
    return [line for start, end in spoken_spans(entry) for line in _typed(entry.message.text, start, end)]


@once
def typed_sentences(entry: Entry) -> list[Span]:
    text = entry.message.text
    return [(start + a, start + b) for start, end in typed_lines(entry) for a, b in sentence_spans(text[start:end])]


def instructions_in(entries: Sequence[Entry]) -> list[list[Instruction]]:
    """For each entry, its sentences that may be standing instructions. They are scored together, which is faster."""
    new = [entry for entry in entries if instructions_in not in entry.readings]
    texts = [
        e.message.text[start : min(end, start + LONGEST_SENTENCE)] for e in new for start, end in typed_sentences(e)
    ]
    scores = iter(scores_of(texts) if texts else ())
    for entry in new:
        spans = typed_sentences(entry)
        discount = LONG_MESSAGE_DISCOUNT * math.log2(len(spans) or 1)
        scored = [(place, span, next(scores)) for place, span in enumerate(spans, 1)]
        entry.readings[instructions_in] = [
            Instruction(place, span, found.standing - discount, found.personal - discount)
            for place, span, found in scored
            if found.standing >= STANDING
        ]
    return [entry.readings[instructions_in] for entry in entries]


def _is_operators(entry: Entry) -> bool:
    """A system message in mid-history is a notice of most agents, and may be a rule of an application's."""
    is_system = entry.message.role is Role.SYSTEM and entry.voice is Voice.NOTICE
    return is_system and not profile_of(entry.agent).system_messages_are_notices


def _typed(text: str, start: int, end: int) -> Iterator[Span]:
    """Pasted prose has no closing mark, so it runs on to the last paragraph, where people take over again."""
    closing = ""  # of the open fence or tag
    announced = pasted = False
    lines = list(_lines(text, start, end))
    for first, last in lines:
        line = text[first : min(last, first + LONGEST_SENTENCE)]
        if closing:
            closing = "" if line.lstrip().startswith(closing) else closing
        elif (fence := _FENCE.match(line)) and fence[1] not in line[fence.end() :]:
            closing, announced = fence[1], False
        elif (tag := _TAG.match(line)) and first > start and f"</{tag[1]}>" in text[last:end]:
            closing, announced = f"</{tag[1]}>", False
        elif _MACHINE_LINE.match(line):
            announced = False
        else:
            begins = (announced and not _LIST_ITEM.match(line)) or bool(first > start and _LETTER.match(line))
            closes = pasted and last == lines[-1][1] and last - first < LONGEST_CLOSE and _follows_blank(text, first)
            pasted = (pasted or begins) and not closes
            announced = _POINTS_AT_TEXT.search(text, max(first, last - 100), last) is not None
            if not pasted:
                yield first, last


def _follows_blank(text: str, start: int) -> bool:
    return text[max(start - 4, 0) : start].count("\n") > 1


def _lines(text: str, start: int, end: int) -> Iterator[Span]:
    if end - start <= HEAD_CHARACTERS + TAIL_CHARACTERS:
        return (line.span() for line in _LINE.finditer(text, start, end))
    head = [line.span() for line in _LINE.finditer(text, start, start + HEAD_CHARACTERS)]
    tail = [line.span() for line in _LINE.finditer(text, end - TAIL_CHARACTERS, end)]
    return iter([*(head[:-1] or head), *tail[1:]])  # without the lines that were cut
