"""A recording as a series of requests, each with what its reply went on to use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, takewhile

from ctxfold.errors import InputError
from ctxfold.formats import detect, is_system, plain
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Role
from ctxfold.history.records import Moved
from ctxfold.reading.profiles import agent_by_text
from ctxfold.replay.needs import Need, Seen
from ctxfold.replay.pieces import Frame, Piece, Pieces
from ctxfold.replay.recording import Recording
from ctxfold.settings import Settings


@dataclass(frozen=True, slots=True)
class Step:
    end: int  # the request is made of the messages before this index
    reply_end: int
    at: datetime | None
    needs: tuple[Need, ...]


@dataclass(frozen=True, slots=True)
class Script:
    recording: Recording
    model: str | None
    format: str
    agent: str  # its profile, if one is known
    history: Sequence[Piece]
    refs: Sequence[str]  # one for each message; empty for a system message at the front
    frame: Frame
    steps: Sequence[Step]
    warnings: Sequence[str]

    @property
    def name(self) -> str:
        return self.recording.name


def script_of(recording: Recording, settings: Settings) -> Script:
    messages = recording.messages
    model = settings.model or recording.model
    format = settings.format or recording.format or detect(messages, recording.system, recording.tools) or PLAIN_FORMAT
    pieces = Pieces(format, model)
    history = []
    for index, message in enumerate(messages):
        try:
            history.append(pieces.of(plain(message)))
        except InputError as error:
            raise InputError(f"{recording.name}: messages[{index}]: {error}") from None
    opening = len(list(takewhile(is_system, messages)))
    seen = Seen(history)
    steps = [
        Step(end, reply_end, _sent_at(recording, end), seen.needs(end, reply_end))
        for end, reply_end in _replies(history, ends_in_request=not recording.agent)  # such a log may end in /exit
        if end > opening
    ]
    if not steps:
        raise InputError(f"{recording.name}: holds no request to replay")
    try:
        frame = pieces.frame(recording.system, recording.tools)
    except InputError as error:
        raise InputError(f"{recording.name}: {error}") from None
    faults = pieces.faults(messages[: steps[-1].end])
    warnings = [*recording.warnings, *(f"{recording.name}: the history is mended: {fault}" for fault in faults)]
    agent = recording.agent or agent_by_text([frame.system.text])
    return Script(recording, model, format, agent, history, _refs(recording, opening), frame, steps, warnings)


def _replies(history: Sequence[Piece], ends_in_request: bool) -> Iterator[tuple[int, int]]:
    """Where each reply starts and ends. In the Responses format it is several messages."""
    start = 0
    for is_reply, run in groupby(piece.role is Role.ASSISTANT for piece in history):
        end = start + len(list(run))
        if is_reply:
            yield start, end
        elif end == len(history) and ends_in_request:
            yield end, end
        start = end


def _sent_at(recording: Recording, end: int) -> datetime | None:
    at = recording.time(end - 1)
    return at.replace(tzinfo=UTC) if at and not at.tzinfo else at


def _refs(recording: Recording, opening: int) -> list[str]:
    stored = [record.last for records in recording.records.values() for record in records if isinstance(record, Moved)]
    numbers = stored or range(1, len(recording.messages) - opening + 1)
    return [""] * opening + [f"m{number}" for number in numbers]
