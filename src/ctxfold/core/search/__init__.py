"""The cold layer: everything that a conversation has seen, searched by words and, with an embedder, by meaning."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Hit:
    """A passage that a search found. `expand(ref)` gives its whole message."""

    ref: str
    text: str
    score: float  # from 0 to 1
    speaker: str = ""
    at: datetime | None = None
    conversation: str = ""  # the id of the one that it is from
