"""Keeps what a function reads off an entry with that entry, so that it is worked out once."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, TypeVarTuple

from ctxfold.history import Entry, Output

_Subject = TypeVar("_Subject", Entry, Output)
_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")


def once(read: Callable[[_Subject, *_Arguments], _Answer]) -> Callable[[_Subject, *_Arguments], _Answer]:
    @wraps(read)
    def remembered(subject: _Subject, *arguments: *_Arguments) -> _Answer:
        if isinstance(subject, Entry):
            known, key = subject.readings, (read, arguments) if arguments else read
        else:
            known, key = subject.entry.readings, (read, arguments, subject.index, subject.call is None)
        if key not in known:
            known[key] = read(subject, *arguments)
        answer: _Answer = known[key]
        return answer

    return remembered
