"""Choosing the slices of a message that state something lasting."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from ctxfold.folding.pins.clauses import Reading, read
from ctxfold.folding.pins.grammar import FIRM, Kind, any_of
from ctxfold.folding.pins.passages import Line, own_lines
from ctxfold.text.patterns import lazy
from ctxfold.text.sentences import sentence_spans

_LONGEST_SENTENCE = 600  # characters; longer runs without a stop are data
_LONGEST_LIST = 1500
_LONGEST_ADDITION = 160  # a neighbouring sentence that is taken along
_LONGEST_HEADING = 80
# A long message is taken for a pasted article, of which only the edges are the user's, unless it is thick with
# instructions or, up to the length of a brief, written in the first person.
_LONGEST_BRIEF_SENTENCES = 60
_LONG_MESSAGE_SENTENCES = 16
_INSTRUCTION_DENSITY = 0.2
_EDGE_SENTENCES = 3

_RULES = any_of("""
    rules?, constraints?, guidelines?, conventions?, preferences?, restrictions?, ground rules, standing instructions,
    boundaries, requirements, style guide, keep in mind, to remember, from now on, going forward
""")
_RULES_ZH = any_of("规则, 规矩, 要求, 约束, 规范, 约定, 偏好, 限制, 原则, 注意事项, 记住, 注意")
_RULES_HEADING = lazy(
    rf"(?:\b{_RULES}\b(?: (?:for|of|on|in|to) [^:]{{1,40}})?|{_RULES_ZH}(?:如下|以下几点|几点|条件)?)[\s*:：]*$", re.I
)
# Its items mean nothing without it.
_GOVERNING_HEADING = lazy(
    r"(?:\b(?:never|always|avoid|don['’]?ts?|do not|allerg\w+|dislikes?|off.limits)\b|禁止|不要|忌口|过敏"
    r"|必须)[^.。]{0,30}[:：]\**$",
    re.I,
)
_SCOPE_HEADING = lazy(r"\W*(?:when|while|for|in) |.{1,20}(?:时|的时候)[:：]", re.I)
_SOFT_HEADING = lazy(r"preference|requirements|like|偏好|要求", re.I)  # "requirements" are often for one task
_SPEAKER = lazy(
    r"(?!(?:Note|Important|Also|Reminder|Rule|Me|User|Context|Update|Btw|Remember|Preference)\b)[A-Z][a-z]+: "
)
_LABELLED = lazy(
    r"\W*(?:(?:new |one |house |ground |hard |standing )?"
    r"(?:rule|constraint|preference|restriction|allerg(?:y|ies)|budget|deadline|project name|codename)s?(?: #?\d+)?"
    r"|规则|规矩|约束|偏好|忌口|预算|截止日期|项目名称?|硬性要求|记住)\**\s?[:：]\**\s?[^\s*]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Statement:
    start: int
    end: int
    kinds: tuple[Kind, ...]

    @property
    def is_firm(self) -> bool:
        return any(kind in FIRM for kind in self.kinds)


@dataclass(frozen=True)
class _Sentence:
    start: int
    end: int
    line: Line
    reading: Reading


def statements_in(text: str, *, notice: bool = False) -> list[Statement]:
    lines = own_lines(text)
    found: list[Statement] = []
    prose: list[_Sentence] = []
    index = 0
    while index < len(lines):
        line = lines[index]
        items = _items_after(lines, index)
        if listed := _listed(text, line, items):
            found += listed
            index += len(items)
        prose += [s for s in _sentences(text, line) if not listed or s.end < line.end]
        index += 1
    return sorted(found + _stated(text, prose, notice), key=lambda statement: statement.start)


def _sentences(text: str, line: Line) -> Iterator[_Sentence]:
    for start, end in sentence_spans(text[line.start : line.end]):
        if end - start <= _LONGEST_SENTENCE:
            first, last = line.start + start, line.start + end
            yield _Sentence(first, last, line, read(text[first:last]))


def _items_after(lines: Sequence[Line], index: int) -> Sequence[Line]:
    """The list under a line: the bullets that follow it or, with none, the rest of its paragraph."""
    if lines[index].is_item or index + 1 == len(lines):
        return []
    end, bulleted = index + 1, lines[index + 1].is_item
    while end < min(len(lines), index + 50) and (lines[end].is_item if bulleted else not lines[end].opens_paragraph):
        end += 1
    return lines[index + 1 : end]


def _listed(text: str, line: Line, items: Sequence[Line]) -> list[Statement]:
    """A list of rules, item by item where each makes sense alone, so that each can be replaced alone."""
    if not items or not (spans := list(sentence_spans(text[line.start : line.end]))):
        return []
    start = line.start + spans[-1][0]
    heading = text[start : line.end]
    announces = heading.rstrip("*").endswith((":", "："))
    if len(heading) > _LONGEST_HEADING or not (announces or items[0].is_item):
        return []
    governs = announces and bool(_GOVERNING_HEADING.search(heading) or _SCOPE_HEADING.match(heading))
    if not governs and not _RULES_HEADING.search(heading):
        governs = announces and Kind.RULE in read(heading).kinds
        if not governs:
            return []
    kinds = (Kind.PREFERENCE if _SOFT_HEADING.search(heading) else Kind.RULE,)
    items = [item for item in items if item.end - item.start <= _LONGEST_SENTENCE]
    item_kinds = [[kind for sentence in _sentences(text, item) for kind in sentence.reading.kinds] for item in items]
    if _SCOPE_HEADING.match(heading) and not any(item_kinds):
        return []
    if items and items[-1].end - start <= _LONGEST_LIST and (governs or not all(item_kinds)):
        return [Statement(start, items[-1].end, (*kinds, *chain.from_iterable(item_kinds)))]
    return [Statement(item.start, item.end, kinds) for item in items]


def _stated(text: str, prose: Sequence[_Sentence], notice: bool) -> list[Statement]:
    kinds = [_kinds(text, sentence, prose[index - 1] if index else None) for index, sentence in enumerate(prose)]
    if notice:
        kinds = [own or _as_notice(sentence) for own, sentence in zip(kinds, prose, strict=True)]
    is_article = not notice and _is_article(prose)
    found: list[Statement] = []
    for index, sentence in enumerate(prose):
        if is_article and _EDGE_SENTENCES <= index < len(prose) - _EDGE_SENTENCES:
            continue
        before = prose[index - 1] if index and prose[index - 1].line == sentence.line else None
        joins = bool(before and found and found[-1].end == before.end)
        if not kinds[index]:
            if joins and _explains(sentence):
                found[-1] = replace(found[-1], end=sentence.end)
            continue
        start, end = _without_asking(text, sentence)
        if before and _points_back(sentence) and before.end - before.start <= _LONGEST_ADDITION:
            start = found.pop().start if joins else before.start
        found.append(Statement(start, end, kinds[index]))
    return found


def _is_article(prose: Sequence[_Sentence]) -> bool:
    if len(prose) <= _LONG_MESSAGE_SENTENCES:
        return False
    may_be_brief = len(prose) <= _LONGEST_BRIEF_SENTENCES
    own = [
        sentence for sentence in prose if sentence.reading.kinds or (may_be_brief and _is_personal(sentence.reading))
    ]
    return len(own) < _INSTRUCTION_DENSITY * len(prose)


def _is_personal(reading: Reading) -> bool:
    return any(reading.grammar.personal.search(clause.whole) for clause in reading.clauses)


def _kinds(text: str, sentence: _Sentence, before: _Sentence | None) -> tuple[Kind, ...]:
    if _LABELLED.match(text, sentence.start, sentence.end) and text[sentence.end - 1] not in "?？":
        return (Kind.RULE,)
    kinds = sentence.reading.kinds
    if kinds and _SPEAKER.match(text, sentence.line.start):  # chat between people, or a topic's label
        kinds = [kind for kind in kinds if kind is not Kind.LIKING]
    if _points_back(sentence) and (not before or any(clause.asks for clause in before.reading.clauses)):
        kinds = [kind for kind in kinds if kind is not Kind.DIRECTION]  # about the piece of work in hand
    return tuple(kinds)


def _as_notice(sentence: _Sentence) -> tuple[Kind, ...]:
    grammar, cores = sentence.reading.grammar, [clause.core for clause in sentence.reading.clauses]
    is_rule = any(map(grammar.notice_rule.match, cores)) and not any(map(grammar.momentary.search, cores))
    return (Kind.DIRECTION,) if is_rule else ()


def _points_back(sentence: _Sentence) -> bool:
    clauses = sentence.reading.clauses
    return bool(clauses and sentence.reading.grammar.points_back.match(clauses[0].core))


def _explains(sentence: _Sentence) -> bool:
    clauses = sentence.reading.clauses
    if not clauses or sentence.end - sentence.start > _LONGEST_ADDITION or any(clause.asks for clause in clauses):
        return False
    return sentence.reading.grammar.follows_on.match(clauses[0].whole) is not None


def _without_asking(text: str, sentence: _Sentence) -> tuple[int, int]:
    """The sentence up to a question or request that follows its instruction, lest that be taken as standing too."""
    clauses = sentence.reading.clauses
    stating = [index for index, clause in enumerate(clauses) if clause.kind]
    # After "whenever I paste code" or "from now on", a request is the rule itself.
    if stating and clauses[stating[-1]].kind is not Kind.RULE:
        for index in range(stating[-1] + 1, len(clauses)):
            clause, previous = clauses[index], clauses[index - 1]
            is_joined = (
                clause.whole != clause.core
                and clause.start - previous.end == 1
                and text[sentence.start + previous.end] == " "
            )
            if clause.asks and not is_joined:  # as "and find them dull" is
                return sentence.start, sentence.start + clauses[index - 1].end
    return sentence.start, sentence.end
