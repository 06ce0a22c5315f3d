"""The cold layer: everything that a conversation has seen, searched by words and, with an embedder, by meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from ctxfold.core.memory.user_memory import UserMemory
from ctxfold.folding.refs import pin_ref, readable
from ctxfold.history.log import Log
from ctxfold.models.embedder import embedder_for
from ctxfold.recall.excerpts import Lookup, Recollection
from ctxfold.settings import Settings
from ctxfold.stores.base import StoredConversation

if TYPE_CHECKING:
    from ctxfold.core.search.finder import Finder

__all__ = ["ColdLayer", "Hit"]
Warn = Callable[[str], None]


@dataclass(frozen=True)
class Hit:
    """A passage that a search found. `expand(ref)` gives its whole message."""

    ref: str
    text: str
    score: float  # from 0 to 1
    speaker: str = ""
    at: datetime | None = None
    conversation: str = ""  # the id of the one that it is from


class ColdLayer:
    """Not safe to share between threads. It does no work, and loads nothing, until it is first asked something."""

    def __init__(self, stored: StoredConversation, past: Log, settings: Settings, memory: UserMemory) -> None:
        self._stored, self._past, self._settings, self._memory = stored, past, settings, memory
        self._embedder = embedder_for(settings)  # here, so that a missing extra is named at once

    @cached_property
    def _finder(self) -> Finder:
        from ctxfold.core.search.finder import Finder  # needs numpy

        return Finder(self._stored, self._past, self._settings, self._embedder, self._memory)

    def search(self, query: str, limit: int, warn: Warn) -> list[Hit]:
        """The best passage of each of the best messages, here, in the given pins and in the user's other chats."""
        found = self._finder.search(query, limit, warn)
        ids = self._memory.ids([excerpt.entry for excerpt, _ in found])
        hits = [
            Hit(it.ref, it.text, score, it.speaker, it.entry.at, id) for (it, score), id in zip(found, ids, strict=True)
        ]
        pins = self._past.given.values()
        scores = zip(pins, self._finder.scores(query, [pin.text for pin in pins]), strict=True)
        hits += (
            Hit(pin_ref(pin.number), pin.text, score, "pin", None, self._memory.id) for pin, score in scores if score
        )
        return sorted(hits, key=lambda hit: -hit.score)[:limit]

    def search_abandoned(self, query: str, limit: int) -> list[Hit]:
        """Whole messages that an edit or a retry took off the line, by words. They are never recalled."""
        log = self._past
        in_use = {*log.digests}
        left = [log.entry(n) for n in log.positions if log.depth(n) >= 0 and log.record(n).digest not in in_use]
        texts = [readable(entry.message) for entry in left]
        hits = (
            Hit(entry.ref, text, score, entry.voice.value, entry.at, self._memory.id)
            for entry, text, score in zip(left, texts, self._finder.scores(query, texts), strict=True)
        )
        return sorted((hit for hit in hits if hit.score), key=lambda hit: -hit.score)[:limit]

    def recall(self, lookup: Lookup, warn: Warn, progress: Callable[[int, int], None] | None) -> Recollection | None:
        """The passages that the request needs; None if it does not reach into the past."""
        if progress:
            self.index(warn, progress)
        return self._finder.recall(lookup, warn)

    def index(self, warn: Warn, progress: Callable[[int, int], None] | None = None) -> None:
        """Bring the stored index up to date. `progress` is told how much is done, and of how much."""
        self._finder.update(warn, progress)
