"""Reading one sentence: its clauses, and what each of them does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from ctxfold.folding.pins.grammar import Grammar, Kind
from ctxfold.text.patterns import lazy
from ctxfold.text.words import HAN

_HAN = lazy(f"[{HAN}]")
_QUOTATION = lazy(r"""\"[^"]*"|“[^“”]*”|「[^「」]*」|『[^『』]*』|《[^《》]*》|`[^`]*`|(?<!\w)['‘][^'‘’]*['’](?!\w)""")
_LONGEST_CLAUSE = 300  # characters read of a clause; its cue stands near the start, and this bounds the matching time
_POLITE = lazy(r"(?:can|could|would) you |.{0,6}(?:能不能|可不可以|可以|能否)")
_ORDERS = (Kind.RULE, Kind.DIRECTION)  # these may be put as a polite question
_LASTING = (Kind.RULE, Kind.LIMIT, Kind.FACT, Kind.UPDATE)


@dataclass(frozen=True)
class Clause:
    start: int
    end: int
    whole: str  # in plain spelling, as is `core`
    core: str  # without its opener
    kind: Kind | None
    asks: bool  # a question or a request for one piece of work


@dataclass(frozen=True)
class Reading:
    grammar: Grammar
    clauses: tuple[Clause, ...]

    @property
    def kinds(self) -> list[Kind]:
        return [clause.kind for clause in self.clauses if clause.kind]


def read(sentence: str) -> Reading:
    # What stands in quotation marks is only a name to the grammar, whatever it says.
    masked = _QUOTATION.sub(lambda quotation: "q" * len(quotation[0]), sentence)
    grammar = _grammar("chinese" if _is_chinese(masked) else "english")
    spans = list(_clause_spans(masked, grammar))
    is_question = sentence.rstrip("!！*) ").endswith(("?", "？"))
    momentary = grammar.momentary.search(grammar.plain(masked)) is not None
    clauses: list[Clause] = []
    reported = False
    for start, end in spans:
        whole = grammar.plain(masked[start:end][:_LONGEST_CLAUSE])
        core = _without_opener(whole, grammar)
        reported = reported and not grammar.conclusion.match(whole)
        reporting = grammar.reported.search(core)
        asked = bool(grammar.question.match(core)) or (is_question and end == spans[-1][1])
        only_asks = asked and not _POLITE.match(core)
        kind = None if reported or only_asks else _kind(core, whole, clauses, grammar)
        if reporting and kind and not grammar.cues[kind].matches(core[: reporting.start()].strip()):
            kind = None
        reported = reported or (reporting is not None and kind is None)
        if (asked and kind not in _ORDERS) or (momentary and kind not in _LASTING):
            kind = None
        if masked[start:end] != sentence[start:end]:
            whole = grammar.plain(sentence[start:end][:_LONGEST_CLAUSE])
            core = _without_opener(whole, grammar)
        clauses.append(Clause(start, end, whole, core, kind, not kind and (asked or bool(grammar.request.match(core)))))
    return Reading(grammar, tuple(clauses))


def _is_chinese(sentence: str) -> bool:
    return not sentence.isascii() and 12 * len(_HAN.findall(sentence)) > len(sentence)


@cache
def _grammar(language: str) -> Grammar:
    """Compiling a language's patterns takes long enough to be left until a sentence in it turns up."""
    grammar: Grammar = import_module(f"{__package__}.{language}").GRAMMAR
    return grammar


def _clause_spans(sentence: str, grammar: Grammar) -> Iterator[tuple[int, int]]:
    start = 0
    for end, after in (*(found.span() for found in grammar.clause_break.finditer(sentence)), (len(sentence), 0)):
        if any(map(str.isalnum, sentence[start:end])):
            yield start, end
        start = after


def _without_opener(clause: str, grammar: Grammar) -> str:
    opener = grammar.opener.match(clause)
    return clause[opener.end() :] if opener else clause


def _kind(core: str, whole: str, earlier: list[Clause], grammar: Grammar) -> Kind | None:
    if grammar.idiom.match(core):
        return None
    # In "they come and never leave", the second clause only looks like an order.
    subject = earlier and not earlier[-1].kind and grammar.narration.match(earlier[-1].core)
    if subject and grammar.shares_subject.match(whole):
        core = grammar.plain(f"{subject[0]} {core}")
    kind = next((kind for kind, cue in grammar.cues.items() if cue.matches(core)), None)
    if not kind and whole != core and grammar.cues[Kind.PREFERENCE].matches(whole):
        return Kind.PREFERENCE  # one of its cues takes in the opener
    return kind
