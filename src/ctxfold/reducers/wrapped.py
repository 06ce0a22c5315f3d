"""Output inside a frame: a harness's tags or status lines, a fence, or a line that announces a page or data.

The frame is kept word for word, and what it holds is reduced by its own kind.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from ctxfold.reading.outcome import unframed
from ctxfold.reducers.excerpt import GAP
from ctxfold.reducers.reduction import LINE, SAMPLE, Reduction

DEEPEST = 3
MOST_BLOCKS = 20

_OPENING = re.compile(
    r"<([a-z_-]*(?:output|result|response|stdout|stderr|content|observation|error)[a-z_-]*)(?: [^<>\n]{0,200})?>\n?"
)
# A harness's advice on the output is the same every time.
_ADVICE = re.compile(r"(?<=<warning>)[^<]++|(?<=<system-reminder>)[^<]++")
# What a tool puts before a page or data: a label, the headers of a response, or a sentence.
_PREAMBLE = re.compile(
    r"(?:output|observation|stdout|result|response):\s|\[[^\n]{1,200}\] Result:\s"
    r"|HTTP/[\d.]+ \d{3}.*\n(?:[\w-]+: .*\n)*\r?\n|[^\W\d_].*[.:。：]\n++(?=<[!a-z]|[{\[]\s*+[{\"])",
    re.IGNORECASE,
)
_FENCE = re.compile(r"(```(?<![^\n]```)`*+)[\w+-]*[ \t]*\n")  # led by its backticks, which are found much faster than ^


def reduce(reduction: Reduction) -> str | None:
    text, tokenizer = reduction.text, reduction.tokenizer
    for start, end in _contents(text) if reduction.depth < DEEPEST else ():
        if len(text) - (end - start) > min(end - start, 2 * SAMPLE):
            continue
        before, after = text[:start], "\n" * text.endswith("\n", start, end) + text[end:]
        if not tokenizer.fits(before + after, reduction.tokens // 2):
            before, after = _ADVICE.sub(GAP, before), _ADVICE.sub(GAP, after)
        # Joining the parts can cost a token at each seam.
        room = reduction.tokens - tokenizer.count(before) - tokenizer.count(after) - 2
        if 2 * room > reduction.tokens and (inner := reduction.part(text[start:end], room)):
            reduced = reduction.fitting(before + inner + (after if text[end:] else ""))
            if reduced and reduction.ref in inner:
                return reduced
    return None


def _contents(text: str) -> Iterator[tuple[int, int]]:
    """The places where the content may be, the narrowest first."""
    if tagged := list(islice(_tagged(text), MOST_BLOCKS)):
        yield max(tagged, key=lambda span: span[1] - span[0])
        yield tagged[0][0], tagged[-1][1]
    if len(body := unframed(text).body) < len(text.strip()) and (start := text.find(body)) >= 0:
        yield start, start + len(body)
    if preamble := _PREAMBLE.match(text, 0, SAMPLE):
        yield preamble.end(), len(text)
    if fenced := list(islice(_fenced(text), MOST_BLOCKS)):
        yield max(fenced, key=lambda span: span[1] - span[0])


def _tagged(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while text[:LINE].lstrip().startswith("<") and (tag := _OPENING.search(text, end, end + SAMPLE)):
        if "<html" in text[end : tag.start()].lower() or (end := text.find(f"</{tag[1]}>", tag.end())) < 0:
            return
        yield tag.end(), end


def _fenced(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while (fence := _FENCE.search(text, position)) and (end := text.find(f"\n{fence[1]}", fence.end() - 1) + 1):
        yield fence.end(), end
        position = end + len(fence[1])
