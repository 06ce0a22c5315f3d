"""Whether a logged message is the agent's own, by the marks in its profile."""

from __future__ import annotations

from ctxfold.history import Json, Message, Role, Voice
from ctxfold.inputs.entries import listed, string
from ctxfold.reading.voices import is_summary, voice_of


def is_agents_own(raw: Json) -> bool:
    """For a message in the user's role: whether the person said nothing in it."""
    return voice_of(_texts_of(raw), None) is not Voice.USER


def holds_summary(raw: Json) -> bool:
    return is_summary(_texts_of(raw))


def _texts_of(raw: Json) -> Message:
    """Its text alone. A format's own reading would count tokens, and refuse a damaged message."""
    blocks = listed(raw.get("content"))
    texts = tuple(
        block if isinstance(block, str) else string(block, "text") for block in blocks if isinstance(block, str | dict)
    )
    return Message(raw, Role.USER, 0, "\n".join(texts), blocks=texts)
