"""Noticing in prose that a value has been replaced: "move the launch to May 9", "人数改成 46 人"."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ctxfold.text.patterns import lazy
from ctxfold.text.values import Kind, Value
from ctxfold.text.words import terms

REMEMBERED = 200  # statements that a change is compared with
LABEL_REACH = 40  # characters before a value that say what it is the value of

_CHANGE = lazy(
    r"\b(?:is now|are now|instead|actually|correction|no longer|make (?:that|it)"
    r"|(?:chang|mov|updat|rais|reschedul|postpon|revis|renam|increas|reduc)(?:e|ed)"
    r"|(?:push|switch|lower|bump|correct)(?:ed)?)\b"
    r"|改[为成到在]|[换变]成|变更|更正|调整?[为到成]|推迟|提前到|延期|挪到|[增加减降涨提]到",
    re.IGNORECASE,
)
_UNSETTLED = lazy(
    r"[?？]\s*$|\b(?:if|could|might|would|not|never|cannot)\b|n['’]t\b|如果|要是|是否|不[要能用]|别", re.I
)
_CLAUSE_END = lazy(r"[,;，；。]\s*(?!\d)")
_DIGITS = lazy(r"[\d,.\s]+")
_CHANGEABLE = (Kind.DATE, Kind.TIME, Kind.MONEY, Kind.MEASURE, Kind.NUMBER, Kind.ID)


class _Statement(NamedTuple):
    value: str
    sort: tuple[Kind, str]
    lead: str


class Changes:
    """Errs towards keeping: it takes a word of change, a value of the same sort, and the same label."""

    def __init__(self) -> None:
        self._statements: deque[_Statement] = deque(maxlen=REMEMBERED)

    def replaced_by(self, sentence: str, values: Sequence[Value]) -> list[str]:
        """Takes in a sentence, and returns the earlier values that it replaces."""
        stated = [_statement(sentence, value) for value in values if value.kind in _CHANGEABLE]
        replaced: list[str] = []
        if stated and _CHANGE.search(sentence) and not _UNSETTLED.search(sentence):
            replaced = self._replaced(stated)
        self._statements.extend(stated)
        return replaced

    def _replaced(self, stated: list[_Statement]) -> list[str]:
        replaced = []
        own = {statement.value for statement in stated}
        for new in stated[:4]:
            label = _label(new.lead)
            rivals = (old for old in reversed(self._statements) if old.sort == new.sort and old.value not in own)
            if old := next((old for old in rivals if _same_thing(_label(old.lead), label)), None):
                replaced.append(old.value)
        return replaced


def _statement(sentence: str, value: Value) -> _Statement:
    unit = _DIGITS.sub("", value.text) if value.kind in (Kind.MEASURE, Kind.ID) else ""
    lead = sentence[max(value.start - LABEL_REACH, 0) : value.start]
    return _Statement(value.text, (value.kind, unit), _CLAUSE_END.split(lead)[-1])


def _label(lead: str) -> set[str]:
    return set(terms(_CHANGE.sub(" ", lead)))


def _same_thing(old: set[str], new: set[str]) -> bool:
    """One label is part of the other: "the launch" and "the public launch", but not "hotel price" and "taxi price"."""
    return bool(old and new) and (old <= new or new <= old)
