"""Cutting a value out of running text together with the few words that say what it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ctxfold.text.patterns import lazy
from ctxfold.text.values import Value
from ctxfold.text.words import HAN, STOP_WORDS

# In characters, of which a Chinese one counts as three. More makes a surer label and leaves room for fewer values.
REACH_BEFORE = 36
REACH_AFTER = 22
LONGEST_PHRASE = 140
LONGEST_ROW = 90  # up to a value in a table
_HAN_WIDTH = 3

# A phrase never crosses one of these. Angle brackets are among them so that quoted text cannot open or close a tag.
_BREAK = lazy(r"[\n\r<>{};。！？；]|[.!?](?=\s|$)")
_PAUSE = lazy(r",\s|[，、—(（)）|]|\s-\s")
_GAP = lazy(r"\s\s|[\t\u3000]")  # between the columns of a table
_CELL_END = lazy(r"(?<=\S)(?: {2,}|\t| ?\| )\s*(?=\S)")
_HAN = lazy(f"[{HAN}]")
_NEGATION = lazy(r"\b(?:not|never|no|without|if|unless)\b|n['’]t\b|[不没未别]|如果", re.IGNORECASE)
_TRIMMED = " \t*_#>-–—•,:，、：|=([（"
_JOINTS = ("(", "（", ")", "）", "，")
_TWO_LETTERS = lazy(r"[^\W\d_][\W\d_]*[^\W\d_]")
_SPACE = lazy(r"\s+")


class Phrase(NamedTuple):
    text: str
    values: tuple[Value, ...]


def phrases(text: str, values: Iterable[Value]) -> Iterator[Phrase]:
    """The values with their surroundings. Values that stand close together share a phrase."""
    held: list[Value] = []
    start = end = 0
    for value in values:
        left = _start(text, value.start)
        adjoins = left <= end or (left <= end + 2 and text[end:left].strip() in _JOINTS)
        if held and (value.start < held[-1].end or (adjoins and value.end - start <= LONGEST_PHRASE)):
            held.append(value)
            end = max(end, _end(text, value.end, labelled=True))
            continue
        if held:
            end = min(end, value.start)
            yield _phrase(text, start, end, held)
            left = max(left, held[-1].end)
        held, start, end = [value], left, _end(text, value.end, _has_word(text[left : value.start]))
    if held:
        yield _phrase(text, start, end, held)


def lead_in(sentence: str) -> str:
    """The last words of a sentence that introduces a list, which label its items. Nothing for any other sentence."""
    sentence = sentence.rstrip("* ")
    if not sentence.endswith((":", "：")):
        return ""
    end = len(sentence) - 1
    return sentence[_start(sentence, end, 2 * REACH_BEFORE) : end].strip(_TRIMMED)


def _phrase(text: str, start: int, end: int, values: list[Value]) -> Phrase:
    first, last = values[0].start, max(value.end for value in values)
    before, after = text[start:first].lstrip(_TRIMMED + ")）"), text[last:end].rstrip(_TRIMMED)
    whole = before + text[first:last] + after
    for opening, closing in ("()", "（）"):
        if whole.count(opening) > whole.count(closing) and text.startswith(closing, last + len(after)):
            whole += closing
    whole = _CELL_END.sub(" | ", whole)
    return Phrase(_SPACE.sub(" ", whole.replace("**", "").replace("`", "")).strip(), tuple(values))


def _start(text: str, value_start: int, width: int = REACH_BEFORE) -> int:
    """Where the label begins: at its clause, or at the one before if its own has no word, and within reach."""
    if row := _row_before(text, value_start):
        return value_start - len(row)
    far = text[max(value_start - 2 * REACH_BEFORE, 0) : value_start]
    far = _BREAK.split(far + "x")[-1][:-1]
    clause = _PAUSE.split(far)[-1]
    lead = clause if _has_word(clause) else far
    reach = _reach(lead, width)
    if len(lead) > reach:
        negation = _NEGATION.search(clause, 0, max(len(clause) - reach + 8, 0))
        if negation:  # without it the phrase would say the opposite
            return value_start - len(clause) + clause.rfind(" ", 0, negation.start()) + 1
        lead = _whole_words(lead, len(lead) - reach)[1]
    while (word := lead.lstrip().partition(" "))[1] and word[0].lower() in STOP_WORDS:
        lead = word[2]
    return value_start - len(lead)


def _row_before(text: str, value_start: int) -> str:
    """The earlier cells of a table's row. The first says what the row is about, and its last words alone mislead."""
    start = max(value_start - LONGEST_ROW, 0)
    _, newline, row = text[start:value_start].rpartition("\n")
    is_row = (newline or not start) and len(_CELL_END.findall(row + "x")) >= 2
    return row if is_row and not _BREAK.search(row) else ""


def _end(text: str, value_end: int, labelled: bool) -> int:
    """Where the clause ends, if that is near. Half a clause is worth its tokens only when nothing leads the value."""
    rest = _BREAK.split(text[value_end : value_end + 2 * REACH_AFTER], maxsplit=1)[0]
    rest = _GAP.split(_PAUSE.split(rest, maxsplit=1)[0], maxsplit=1)[0]
    if len(rest) <= (reach := _reach(rest, REACH_AFTER)):
        return value_end + len(rest)
    if labelled:
        return value_end
    rest = _whole_words(rest, reach)[0]
    while (word := rest.rstrip().rpartition(" "))[1] and word[2].lower() in STOP_WORDS:
        rest = word[0]
    return value_end + len(rest)


def _has_word(text: str) -> bool:
    return _TWO_LETTERS.search(text) is not None


def _reach(text: str, width: int) -> int:
    return width // _HAN_WIDTH + 2 if _HAN.search(text) else width


def _whole_words(text: str, cut: int) -> tuple[str, str]:
    """What stands before and after the cut, without the word that it falls in."""
    if _HAN.search(text):
        import rjieba

        position = 0
        for word in rjieba.cut(text.encode("utf-8", "replace").decode()):
            if position + len(word) > cut:
                return text[:position], text[position:]
            position += len(word)
    after = text.find(" ", cut - 1)
    return text[: max(text.rfind(" ", 0, cut + 1), 0)], text[after + 1 :] if after >= 0 else ""
