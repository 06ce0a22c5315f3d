"""Ranking lines by the words for something wrong. It only chooses lines, and no note says that a line is an error."""

from __future__ import annotations

import re

from ctxfold.reducers.query import Index
from ctxfold.reducers.reduction import LINE

_GRAVE = ("fatal", "panic", "critical", "severe", "emerg", "segfault", "segmentation fault", "out of memory", "崩溃")
_ERRORS = (
    *("error", "exception", "fail", "traceback", "denied", "refused", "timed out", "abort"),
    *("no such file", "command not found", "错误", "失败", "异常"),
)
_WARNINGS = ("warn", "警告")
WARNING, ERROR, GRAVE = 1, 2, 3

# "0 failed", "errors=0" and "error: null" are good news, and errors.py is only a file.
_ALL_CLEAR = re.compile(
    r"\b(?:0|no) (?:error|fail|warn)\w*|(?:error|fail)\w{0,6}\"? ?[=:] ?(?:0\b|null|none|false)"
    r"|(?:error|exception)s?\.[a-z]{1,4}\b"
)
_LEVELS = [
    (level, re.compile("|".join(words))) for level, words in ((GRAVE, _GRAVE), (ERROR, _ERRORS), (WARNING, _WARNINGS))
]
# Code that handles an error, and a list or a heading that speaks of one, report none.
_MENTION = re.compile(r"\s*(?:raise|throw|except|import|from|class|def|\}? ?catch|#+|//|[-*](?= [A-Z`*][a-z`*]))[ (]")


def severity(line: str) -> int:
    """`GRAVE`, `ERROR`, `WARNING` or 0."""
    lowered = _ALL_CLEAR.sub("", line[:LINE].lower())
    return next((level for level, words in _LEVELS if words.search(lowered)), 0)


def suspects(index: Index) -> list[int]:
    """The pieces, in order, that have one of the words for an error."""
    return sorted({piece for word in _GRAVE + _ERRORS for piece in index.containing(word, anywhere=True)})


def errors(pieces: list[str], index: Index) -> list[int]:
    """The pieces that report an error, the gravest first."""
    levels = {piece: severity(pieces[piece]) for piece in suspects(index) if not _MENTION.match(pieces[piece])}
    return sorted((piece for piece, level in levels.items() if level >= ERROR), key=lambda piece: -levels[piece])
