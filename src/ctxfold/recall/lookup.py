"""What planning needs from the cold layer, as a value."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ctxfold.history import Entry


@dataclass(frozen=True, slots=True)
class Lookup:
    """Asks for the passages that bear on a message and are not in view."""

    request: Entry
    cut: int  # the messages before this depth are folded
    shortened: Collection[int]  # entries that are sent, but not whole
    budget: int
    always: bool = False  # however well the past matches
    doubt: float = 0.0  # how much more evidence than usual it takes, in log-odds
