"""Leaves out thinking whose prefix has changed, by the comparison that the provider makes.

A newer Claude takes a thinking block only after the very request that it answered with it. Each request is stored
with a hash, so one rule covers every cause of a change: documents, pins, tools, an edit, another strategy.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from ctxfold.folding.plan import PlanInput
from ctxfold.formats import digest
from ctxfold.history import Json, Message, Role

HASH_LENGTH = 16


class _Reading(NamedTuple):
    raw: Json  # held so that its id is not used again
    digest: str
    bare: Message | None  # without its thinking; None if it holds nothing else
    bare_digest: str


class ThinkingCheck:
    """Remembers the hashes of the last request's messages."""

    def __init__(self) -> None:
        self._readings: dict[int, _Reading] = {}

    def apply(self, inputs: PlanInput, messages: Sequence[Message]) -> tuple[list[Message], str]:
        """The messages with only the thinking that is still valid, and the hash of this request."""
        readings = [self._readings.get(id(message.raw)) or _read(inputs, message) for message in messages]
        self._readings = {id(reading.raw): reading for reading in readings}
        if not any(message.signed for message in messages):
            digests = "".join([inputs.frame_digest, *(reading.digest for reading in readings)])
            return list(messages), hashlib.sha256(digests.encode()).hexdigest()[:HASH_LENGTH]
        given = [message.raw for message in inputs.opening]
        given += map(inputs.raw, inputs.log.entries(inputs.log.dropped, inputs.log.dropped + len(messages)))
        untouched = next((i for i, (m, raw) in enumerate(zip(messages, given, strict=False)) if m.raw is not raw), None)
        prefix, kept, is_valid = hashlib.sha256(inputs.frame_digest.encode()), list[Message](), True
        for index, (message, reading) in enumerate(zip(messages, readings, strict=True)):
            if message.role is Role.ASSISTANT and not (index and messages[index - 1].role is Role.ASSISTANT):
                answered, now = _request_answered_by(inputs, reading.digest), prefix.hexdigest()[:HASH_LENGTH]
                if answered is None:  # it was not fitted here, or it came together with an edit
                    is_valid = untouched is None or index <= untouched or now in inputs.log.request_hashes.values()
                else:  # a request of store format 1 has no hash
                    is_valid = answered in ("", now)
            if sent := message if is_valid or not message.signed else reading.bare:
                kept.append(sent)
            prefix.update(reading.bare_digest.encode())  # earlier thinking may go, and is no part of a prefix
        return kept, prefix.hexdigest()[:HASH_LENGTH]


def _read(inputs: PlanInput, message: Message) -> _Reading:
    whole = digest(message.raw)
    if not message.signed:
        return _Reading(message.raw, whole, message, whole)
    raw = inputs.format.without_thinking(message.raw)
    if raw is None:
        return _Reading(message.raw, whole, None, "")
    return _Reading(message.raw, whole, inputs.format.read(raw, inputs.meter), digest(raw))


def _request_answered_by(inputs: PlanInput, reply_digest: str) -> str | None:
    """After an edit the reply stands on a new branch, but it was made where it first came."""
    log = inputs.log
    return log.request_hashes.get(log.record(log.firsts[reply_digest]).parent) if reply_digest in log.firsts else None
