"""Any text, such as YAML or a page's snapshot: the records that match, report an error or are rare, and both ends."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from ctxfold.reducers import trouble
from ctxfold.reducers.excerpt import GAP, ending, excerpt, from_both_ends, one_of_each_first
from ctxfold.reducers.log_patterns import wordings_of
from ctxfold.reducers.outline import Outline
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import LINE, SOME, Reduction

_LINE_END = re.compile("\n")
_BREAK = re.compile(r"[\s,;>，。；]")


def reduce(reduction: Reduction) -> str:
    in_lines = not reduction.has_too_many_lines and max(map(len, reduction.lines)) <= LINE
    pieces = reduction.lines if in_lines else _stretches_of(reduction)
    index, outline = Index(pieces), Outline(pieces)
    wordings = wordings_of(pieces)
    matches = one_of_each_first(good_matches(index.scores(reduction.query.terms)), wordings.__getitem__)
    errors = one_of_each_first(trouble.errors(pieces, index), wordings.__getitem__)
    neighbours = (range(max(match - 1, 0), min(match + 2, len(pieces))) for match in matches)
    reduced = excerpt(
        reduction,
        pieces,
        [errors[:1], ending(reduction, pieces), matches[:1]],
        [matches, errors, rare_lines(wordings), [0, len(pieces) - 1]],
        [neighbours, *from_both_ends(pieces)],
        needs=lambda piece: (*outline.needs(piece), *outline.record(piece, 2 * reduction.tokens)),
        unit="lines" if in_lines else "characters",
    )
    return reduced or _start_only(reduction)


def rare_lines(wordings: Sequence[bytes]) -> list[int]:
    """In a text that mostly repeats itself, the first line of each wording, the rarest first."""
    counts = Counter(filter(None, wordings))
    if sum(count == 1 for count in counts.values()) > 2 * SOME * counts.total():
        return []
    first = dict(zip(reversed(wordings), range(len(wordings) - 1, -1, -1), strict=True))
    return [first[words] for words in sorted(counts, key=counts.__getitem__)]


def _stretches_of(reduction: Reduction) -> list[str]:
    """A long line is chosen from in stretches, so that a match deep inside it can be shown."""
    if reduction.has_too_many_lines:
        return list(stretches(reduction.text, LINE // 2, _LINE_END))
    width = int(min(max(reduction.tokens // 2, LINE * SOME), LINE // 2))
    return [part for line in reduction.lines for part in stretches(line, width if len(line) > LINE else LINE)]


def _start_only(reduction: Reduction) -> str:
    """The last resort, which fits any limit. A quotation has whole units or nothing."""
    text, tokenizer = reduction.text, reduction.tokenizer
    if not (note := reduction.note(len(text), len(text))):
        return ""
    start = tokenizer.head(text.lstrip(), reduction.tokens - tokenizer.count(note + GAP) - 1)
    reduced = reduction.fitting(reduction.note(len(text) - len(start), len(text)) + start + GAP)
    return reduced or tokenizer.head(note.rstrip(), reduction.tokens)


def stretches(line: str, width: int, ends: re.Pattern[str] = _BREAK) -> Iterator[str]:
    """The line in parts of about that width, each ending at a break where there is one."""
    start = 0
    while len(line) - start > width:
        found = ends.search(line, start + width // 2, start + width)
        end = found.end() if found else start + width
        while end < min(len(line) - 1, start + 2 * width) and _is_joined(line, end):
            end += 1
        yield line[start:end]
        start = end
    if start < len(line):
        yield line[start:]


def _is_joined(line: str, index: int) -> bool:
    """Whether a cut here could fall inside an emoji or before an accent."""
    character = line[index]
    return not character.isascii() and unicodedata.category(character) in ("Mn", "Me", "Cf", "Sk", "So")
