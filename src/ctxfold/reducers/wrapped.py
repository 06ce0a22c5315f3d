"""Output inside something else: a harness's tags and status lines, or a message around a paste.

The frame is kept word for word where it can be, and what it holds is reduced by its own kind.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ctxfold.reducers import prose
from ctxfold.reducers.log_patterns import TIME
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import GAP, SMALLEST_CLIP, clip, shares, size

# A person's own words get this many times the room of what they pasted.
OWN_WORDS_WEIGHT = 4.0
# A harness's advice on the output is the same every time.
ADVICE_WEIGHT = 0.12
# In less room than this a part is only clipped, since a note of its own would fill it.
SMALLEST_PART = 30
USEFUL_PART = 200
MOST_PARTS = 41
DEEPEST = 3
FRAME_CHARACTERS = 3000
FRAME_LINES = 40

_OPENING = re.compile(
    r"<([a-z_-]*(?:output|result|response|stdout|stderr|content|observation|error)[a-z_-]*)(?: [^<>\n]{0,200})?>\n?"
)
_ADVICE = re.compile(r"(<(?:warning|system-reminder)>)([^<]*+)(</[\w-]++>)")
_STATUS = re.compile(
    r"(?:(?:exit[ _]?code|return[ _]?code|wall time|chunk id|process exited|total output lines|original token count)"
    r"\b.{0,60}\n"
    r"|(?:output|observation|stdout|result|response):\s|\[[^\n]{1,200}\] Result:\s"
    r"|<(?:returncode|exit_code)>-?\d+</\w+>\n|HTTP/[\d.]+ \d{3}.*\n(?:[\w-]+: .*\n)*\n)+",
    re.IGNORECASE,
)
_FENCE = re.compile(r"(```(?<![^\n]```)`*+)[\w+-]*[ \t]*\n")  # led by its backticks, which are found much faster than ^
_SENTENCE_END = re.compile(r"(?<!\.)[.?!:。？！：]\s*$")
_LIST_ITEM = re.compile(r"(?:[-*•] |\d\d?[.)] |\d\d?、)[^\W\d]")
_MACHINE_MADE = re.compile(
    r"[\s<{\[#/*+-]|Traceback|[\w.]*(?:Error|Exception|Warning)\b|[A-Z]{4,}\b|\S+:\d|(?:def|class|if|for) "
    r"|(?:[!-~]*[./][!-~]*|[a-z]\w*):$"
)


class _Part(NamedTuple):
    text: str
    weight: float = 0.0  # none for a tag or a fence, which is kept as it is


def reduce_tagged(reduction: Reduction) -> str | None:
    """Output between a harness's tags, or under its status lines."""
    if reduction.depth >= DEEPEST:
        return None
    if (parts := _tagged_parts(reduction.text)) and (
        reduced := _joined(reduction, parts) or _joined(reduction, _as_one(parts))
    ):
        return reduced
    if status := _STATUS.match(reduction.text, 0, FRAME_CHARACTERS):
        return _joined(reduction, [_Part(status[0], OWN_WORDS_WEIGHT), _Part(reduction.text[status.end() :], 1.0)])
    return None


def _tagged_parts(text: str) -> list[_Part]:
    parts: list[_Part] = []
    position = 0
    if not text[:100].lstrip().startswith("<"):
        return []
    while len(parts) < MOST_PARTS and (tag := _OPENING.search(text, position, position + FRAME_CHARACTERS)):
        if (end := text.find(f"</{tag[1]}>", tag.end())) < 0 or "<html" in text[position : tag.start()].lower():
            break
        parts += [*_frame(text[position : tag.start()]), _Part(tag[0]), _Part(text[tag.end() : end], 1.0)]
        parts.append(_Part(f"</{tag[1]}>"))
        position = end + len(parts[-1].text)
    return [*parts, *_frame(text[position:])] if parts and len(text) - position <= FRAME_CHARACTERS else []


def _frame(text: str) -> list[_Part]:
    if not (advice := _ADVICE.search(text)):
        return [_Part(text, 0.5)]
    tagged = _Part(advice[1]), _Part(advice[2], ADVICE_WEIGHT), _Part(advice[3])
    return [_Part(text[: advice.start()], 0.5), *tagged, _Part(text[advice.end() :], 0.5)]


def _as_one(parts: list[_Part]) -> list[_Part]:
    """Everything from the first output to the last as one part, for when there is no room to reduce each."""
    outputs = [index for index, part in enumerate(parts) if part.weight == 1.0]
    first, last = outputs[0], outputs[-1] + 1
    return [*parts[:first], _Part("".join(part.text for part in parts[first:last]), 1.0), *parts[last:]]


def reduce_fenced(reduction: Reduction) -> str | None:
    """A message with blocks of code or output in it."""
    text, position = reduction.text, 0
    parts: list[_Part] = []
    if reduction.depth >= DEEPEST or "```" not in text:
        return None
    while len(parts) < MOST_PARTS and (fence := _FENCE.search(text, position)):
        if (end := text.find(f"\n{fence[1]}", fence.end() - 1) + 1) == 0:
            break
        parts += [_Part(text[position : fence.start()], OWN_WORDS_WEIGHT), _Part(fence[0])]
        parts += [_Part(text[fence.end() : end], 1.0), _Part(fence[1])]
        position = end + len(fence[1])
    pasted = sum(len(part.text) for part in parts if part.weight == 1.0)
    if 2 * pasted < len(text):
        return None
    return _joined(reduction, [*parts, _Part(text[position:], OWN_WORDS_WEIGHT)])


def reduce_pasted(reduction: Reduction) -> str | None:
    """Sentences before or after a paste that has no fence."""
    text = reduction.text
    # A tool has no words of its own, but may announce the page or the data that it returns.
    if reduction.depth or (reduction.query.call and not re.search(r"\n[<{\[]", text[:500])):
        return None
    start = _own_words(text[:FRAME_CHARACTERS].splitlines(keepends=True)[:-1])
    end = len(text) - _own_words(text[-FRAME_CHARACTERS:].splitlines(keepends=True)[:0:-1])
    if reduction.query.call and not text[:end].rstrip().endswith((">", "}", "]")):
        end = len(text)  # the last of several passages is no remark on the others
    if end - start < len(text) // 2 or end - start == len(text):
        return None
    before, paste, after = text[:start], text[start:end], text[end:]
    if not (before + after).strip():
        return None
    return _joined(reduction, [_Part(before, OWN_WORDS_WEIGHT), _Part(paste, 1.0), _Part(after, OWN_WORDS_WEIGHT)])


def _own_words(lines: list[str]) -> int:
    """The length of the leading lines that read as someone's sentences."""
    length = 0
    for number, line in enumerate(lines[:FRAME_LINES]):
        if line.strip() and not (length and _LIST_ITEM.match(line) and not TIME.search(line)):
            stands_apart = number + 1 < len(lines) and not lines[number + 1].strip() and line[0].isalpha()
            is_sentence = _SENTENCE_END.search(line) or (prose.reads_as_prose(line) and (stands_apart or not length))
            if not is_sentence or _MACHINE_MADE.match(line) or TIME.search(re.split("[a-z]{2} [a-z]|[^ -~]", line)[0]):
                break
        length += len(line)
    return length


def _joined(reduction: Reduction, parts: list[_Part]) -> str | None:
    parts = [part for part in parts if part.text]
    frame = "".join(part.text for part in parts if not part.weight)
    flexible = [part for part in parts if part.weight]
    needs = [size(part.text, reduction.tokens, reduction.tokenizer) for part in flexible]
    large = sum(need > reduction.tokens // 2 and part.weight == 1.0 for need, part in zip(needs, flexible, strict=True))
    # Several parts that each get a scrap and a note say less than one reduction of them all.
    if not flexible or (large > 1 and reduction.tokens < large * USEFUL_PART):
        return None
    largest = max(range(len(flexible)), key=lambda index: len(flexible[index].text))
    is_whole = sum(part.weight == 1.0 for part in parts) == 1

    def write(room: int) -> str | None:
        if room < SMALLEST_PART:
            return None
        # The largest part always gets room for its note.
        wanted = [max(need - SMALLEST_PART, 0) if index == largest else need for index, need in enumerate(needs)]
        given = shares(wanted, room - SMALLEST_PART, [part.weight for part in flexible])
        given[largest] += SMALLEST_PART
        rooms = iter(given)
        written = "".join(_fitted(reduction, p.text, next(rooms), is_whole) if p.weight else p.text for p in parts)
        return written if reduction.ref in written else None

    return reduction.within(write, frame)


def _fitted(reduction: Reduction, text: str, room: int, is_whole: bool) -> str:
    if reduction.tokenizer.fits(text, room):
        return text
    before, after = "\n" * text.startswith("\n"), "\n" * text.endswith("\n")
    if room < SMALLEST_PART:
        return (
            before + (clip(text.strip("\n"), room - 1, reduction.tokenizer) if room >= SMALLEST_CLIP else GAP) + after
        )
    return reduction.part(text, room - len(after), is_whole=is_whole).join((before, after))
