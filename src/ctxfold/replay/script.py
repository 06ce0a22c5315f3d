"""A history as a series of requests, each with what its reply went on to use."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, takewhile

from ctxfold.errors import InputError
from ctxfold.formats import detect, is_system, plain
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Role
from ctxfold.history.records import Record
from ctxfold.inputs import Input
from ctxfold.replay.needs import Need, Seen
from ctxfold.replay.pieces import Frame, Piece, Pieces
from ctxfold.settings import Settings


@dataclass(frozen=True, slots=True)
class Step:
    end: int  # the request is made of the messages before this index
    reply_end: int
    tokens: int  # of the request as it was recorded
    idle: float  # seconds since the request before; 0 if the log does not tell
    needs: tuple[Need, ...]


@dataclass(frozen=True, slots=True)
class Script:
    log: Input  # with the model and the format that it is replayed with
    history: Sequence[Piece]
    refs: Sequence[str]  # one for each message; empty for a system message at the front
    frame: Frame
    steps: Sequence[Step]
    records: Mapping[str, Sequence[Record]]  # from a store, by ref: those that bring the message and its time's pins


def script_of(log: Input, settings: Settings, records: Mapping[str, Sequence[Record]] | None = None) -> Script:
    format = settings.format or log.format or detect(log.messages, log.system, log.tools) or PLAIN_FORMAT
    log = replace(log, model=settings.model or log.model, format=format, times=log.times or [None] * len(log.messages))
    pieces, history = Pieces(log.format, log.model), list[Piece]()
    try:
        for message in log.messages:
            history.append(pieces.of(plain(message)))
        frame = pieces.frame(log.system, log.tools)
    except InputError as error:
        place = f"messages[{len(history)}]: " if len(history) < len(log.messages) else ""
        raise InputError(f"{log.name}: {place}{error}") from None
    opening = len(list(takewhile(is_system, log.messages)))
    if not (steps := list(_steps(log, history, frame, opening))):
        raise InputError(f"{log.name}: holds no request to replay")
    faults = [f"{log.name}: the history is mended: {fault}" for fault in pieces.faults(log.messages[: steps[-1].end])]
    refs = [""] * opening + [*(records or (f"m{number + 1}" for number in range(len(history) - opening)))]
    return Script(replace(log, warnings=(*log.warnings, *faults)), history, refs, frame, steps, records or {})


def whole(tokens: float) -> int:
    """Rounds up, as a report does."""
    return math.ceil(tokens - 1e-6)


def _steps(log: Input, history: Sequence[Piece], frame: Frame, opening: int) -> Iterator[Step]:
    """One before each reply, which in the Responses format is several messages. An agent's log may end in /exit."""
    sizes = [*accumulate((piece.tokens for piece in history), initial=frame.system.tokens + frame.tools.tokens)]
    seen, end, before = Seen(history), 0, None
    for is_reply, run in groupby(piece.role is Role.ASSISTANT for piece in history):
        start, end = end, end + len(list(run))
        is_unanswered = not is_reply and end == len(history) and not log.agent
        if (is_reply or is_unanswered) and (cut := start if is_reply else end) > opening:
            at = log.times[cut - 1]
            idle = at.timestamp() - before.timestamp() if at and before else 0
            yield Step(cut, end, whole(sizes[cut]), idle, seen.needs(cut, end))
            before = at
