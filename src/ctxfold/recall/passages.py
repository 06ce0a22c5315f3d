"""Cutting a message into passages, and the terms under which each is indexed.

What this module gives is stored. A change to it needs a new store format, whose migration drops the index.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.history import Call, Entry, Voice
from ctxfold.recall.periods import day_terms, periods
from ctxfold.settings import RECALL_TOOL
from ctxfold.text.dates import leading_stamp
from ctxfold.text.json_codec import dump_json, load_json
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.words import character_terms, is_chinese, search_terms, simplified

# A message's parts: its own text is 0, its results count up from 1, and its calls down from -1.
OWN_TEXT = 0

# Marks are terms that no word can give. They let ranking know a passage without reading its message.
BY_USER = "#user"
BY_TOOL = "#tool"
ASKS = "#asks"  # ends in a question, so what follows is the answer
OPENS_CHAT = "#opens"  # the first passage of a chat, where several are searched. It is not stored.
MARKS = (BY_USER, BY_TOOL, ASKS)
SPEAKER = "#by:"  # followed by a term of the speaker's name

# About 150 tokens: enough to stand alone, and little enough for a small embedding model to read.
PASSAGE_CHARACTERS = 640
CHINESE_PASSAGE_CHARACTERS = 240
DATED_REPLY_CHARACTERS = 400  # dates are slow to read, and those deeper in a reply are seldom the user's
LONGEST_MENTION_DAYS = 7

_CLAUSE_ENDS = ("}", "；", "，", ",", " ")
_BLOCK_ENDS = ("\n", "。", "}", ". ", *_CLAUSE_ENDS)
_NOT_SPACE = re.compile(r"\S")
_NAME = re.compile(r"\s*((?:[A-Z][\w.'-]{0,20} ?){1,3}(?=: )|[\u4e00-\u9fff]{1,4}(?=[：:]))")
_NOD = re.compile(
    r"(?:\W{0,4}(?:ok(?:ay)?|sure|thanks|thank you|got it|noted|understood"
    r"|好的?|嗯+|收到了?|明白了?|知道了|谢谢)){1,3}\W{0,4}",
    re.IGNORECASE,
)


class Cutting(NamedTuple):
    part: int
    start: int
    end: int
    length: int  # in words
    terms: Counter[str]


def parts_in_order(entry: Entry) -> list[int]:
    return [*range(1, len(entry.message.results) + 1), OWN_TEXT, *range(-1, -len(entry.message.calls) - 1, -1)]


def text_of(entry: Entry, part: int) -> str:
    if part == OWN_TEXT:
        return entry.message.text
    return entry.message.results[part - 1].text if part > 0 else _call_text(entry.message.calls[-part - 1])


def ref_of(entry: Entry, part: int) -> str:
    return entry.result_ref(part - 1) if part > 0 else entry.ref


def voice_of(entry: Entry, part: int) -> Voice:
    return Voice.TOOL if part > 0 else entry.voice


def body_start(text: str) -> int:
    """Where a message's words begin, after its timestamp."""
    stamp = leading_stamp(text)
    return stamp.length if stamp else 0


def speaker_name(text: str) -> str | None:
    """The name in "Ann: hello", as group chats and transcripts write it."""
    match = _NAME.match(text, body_start(text))
    return match[1] if match else None


def cuttings(entry: Entry, previous: Entry | None) -> Iterator[Cutting]:
    """The entry's passages in reading order. A bare "ok" has none, unless it answers a question."""
    message = entry.message
    if not (message.calls or message.results) and _NOD.fullmatch(message.text) and not _asked(previous):
        return
    for part in parts_in_order(entry):
        if _is_echo(entry, part) or text_of(entry, part) == FORGOTTEN:
            continue
        text = text_of(entry, part)
        is_speech = part == OWN_TEXT and entry.voice in (Voice.USER, Voice.ASSISTANT)
        marks = _marks(entry, part, speaker_name(text) if is_speech else None)
        for start, end in spans(text, body_start(text)) if is_speech else _blocks(text):
            piece = text[start:end]
            words = search_terms(piece)
            spoken = [ASKS] if is_speech and piece.endswith(("?", "？")) else []
            if is_speech and (entry.voice is Voice.USER or start < DATED_REPLY_CHARACTERS):
                spoken += _date_marks(piece, entry)
            once = dict.fromkeys(character_terms(words) + marks + spoken)
            yield Cutting(part, start, end, len(words), Counter([*words, *once]))


def spans(text: str, offset: int = 0) -> Iterator[tuple[int, int]]:
    """Runs of whole sentences or lines, of even length."""
    body = text[offset:]
    longest = CHINESE_PASSAGE_CHARACTERS if is_chinese(body) else PASSAGE_CHARACTERS
    if 0 < len(body) < longest and body == body.strip():
        yield offset, len(text)
        return
    even = len(body) // (len(body) // longest + 1)
    first, last = -1, 0
    for start, end in _pieces(body, longest):
        if first >= 0 and (end - first > longest or last - first >= even):
            yield offset + first, offset + last
            first = -1
        first, last = start if first < 0 else first, end
    if first >= 0:
        yield offset + first, offset + last


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    """Like `spans`, for a tool's text. There is far more of that, so each end is searched for and not read up to."""
    longest = CHINESE_PASSAGE_CHARACTERS if is_chinese(text) else PASSAGE_CHARACTERS
    start = 0
    while found := _NOT_SPACE.search(text, start):
        start = found.start()
        end = _cut(text, start, longest, _BLOCK_ENDS) if len(text) - start > longest else len(text)
        yield start, start + len(text[start:end].rstrip())
        start = end


def _cut(text: str, start: int, longest: int, marks: tuple[str, ...]) -> int:
    places = (text.rfind(mark, start + longest // 2, start + longest) for mark in marks)
    return next((place + 1 for place in places if place >= 0), start + longest)


def _pieces(text: str, longest: int) -> Iterator[tuple[int, int]]:
    """Sentences. One that is too long, such as a line of JSON, is cut where that harms least."""
    for start, end in sentence_spans(text):
        while end - start > longest:
            cut = _cut(text, start, longest, _CLAUSE_ENDS)
            yield start, cut
            start = cut
        yield start, end


def _is_echo(entry: Entry, part: int) -> bool:
    """The recall tool's calls and answers would be found in place of the originals that they quote."""
    if part < 0:
        return entry.message.calls[-part - 1].name.endswith(RECALL_TOOL)
    return voice_of(entry, part) is Voice.TOOL and text_of(entry, part).startswith("<recalled>\n")


def _marks(entry: Entry, part: int, name: str | None) -> list[str]:
    voice = voice_of(entry, part)
    marks = [BY_USER] if voice is Voice.USER else [BY_TOOL] if voice is Voice.TOOL or part < 0 else []
    marks += [SPEAKER + term for term in search_terms(name or "")]
    return marks + (day_terms(entry.at.date()) if entry.at else [])


def _date_marks(text: str, entry: Entry) -> list[str]:
    marks = []
    for period in periods(simplified(text), entry.at.date() if entry.at else None)[0]:
        if period.days <= LONGEST_MENTION_DAYS:
            marks += [term for day in period.each_day() for term in day_terms(day, period.has_year)]
        elif len(months := period.terms()) == 1:
            marks += months
    return marks


def _asked(entry: Entry | None) -> bool:
    return entry is not None and entry.message.text.rstrip().endswith(("?", "？"))


def _call_text(call: Call) -> str:
    """The call with its strings unescaped, so that their words can be found and their lines read."""
    try:
        arguments = load_json(call.arguments)
        values = (
            f"{key}={value if isinstance(value, str) else dump_json(value, spaced=True)}"
            for key, value in arguments.items()
        )
        return f"{call.name}({', '.join(values)})"
    except (ValueError, AttributeError):
        return f"{call.name}({call.arguments})"
