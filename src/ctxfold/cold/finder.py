"""Searching and recalling."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from ctxfold.cold.index import Index, Progress
from ctxfold.history import Entry, Past
from ctxfold.recall.excerpts import Excerpt, Recollection
from ctxfold.recall.scope import Floats, Scope
from ctxfold.settings import Settings
from ctxfold.stores.base import Shelf
from ctxfold.text.tokens import Tokenizer
from ctxfold.text.words import search_terms


def bm25(scope: Scope) -> Floats:
    scores = np.zeros(len(scope), np.float32)
    for _, (places, counts) in sorted(scope.postings.items()):
        rarity = np.log(1 + (len(scope) - len(places) + 0.5) / (len(places) + 0.5))
        scores[places] += rarity * counts / (counts + 0.6 + 0.6 * scope.lengths[places] / scope.lengths.mean())
    return scores


class Finder:
    def __init__(self, shelf: Shelf, past: Past, settings: Settings, tokenizer: Tokenizer) -> None:
        self._index, self._settings, self._tokenizer = Index(shelf, past), settings, tokenizer

    def update(self, warn: Callable[[str], None], progress: Progress | None = None) -> None:
        self._index.update(progress)

    def search(self, query: str, limit: int, warn: Callable[[str], None]) -> list[tuple[Excerpt, float]]:
        self.update(warn)
        scope = self._index.scope(set(search_terms(query)))
        scores = bm25(scope)
        best = [place for place in np.argsort(-scores, kind="stable")[:limit] if scores[place] > 0]
        return [(self._index.excerpt(scope.ids[place]), float(scores[place] / scores.max())) for place in best]

    def recall(
        self, request: Entry, cut: int, hidden: Collection[int], budget: int, warn: Callable[[str], None], always: bool
    ) -> Recollection | None:
        if not always and not request.message.text.rstrip().endswith(("?", "？")):
            return None
        self.update(warn)
        scope = self._index.scope(set(search_terms(request.message.text)), request.depth)
        scores = bm25(scope)
        if not scores[self._index.out_of_view(scope, cut, hidden)].any():
            return None
        ids = scope.ids[np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]].tolist()
        return Recollection(
            budget * 3 // 4, lambda: map(self._index.excerpt, ids), hidden, self._settings.top_k, self._tokenizer
        )
