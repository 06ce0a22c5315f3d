"""Searching and recalling: where the stored index, the embedder and the ranking meet."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from ctxfold.core.search.index import Index, Progress
from ctxfold.core.search.vectors import Vectors
from ctxfold.history import Past
from ctxfold.models.embedder import Embedder
from ctxfold.recall.excerpts import Excerpt, Recollection
from ctxfold.recall.lookup import Lookup
from ctxfold.recall.need import ANSWER, need_of, reach_of
from ctxfold.recall.query import Query, query_of, read_query
from ctxfold.recall.ranking import Ranking, rank
from ctxfold.recall.scope import Scope
from ctxfold.settings import Settings
from ctxfold.stores.base import StoredConversation
from ctxfold.text.tokens import Tokenizer

Warn = Callable[[str], None]

MOST_EXCERPTS = 1000
LEAD_UP_ENTRIES = 40  # how far back a follow-up looks for its question, through a tool loop


class Finder:
    def __init__(
        self,
        stored: StoredConversation,
        past: Past,
        settings: Settings,
        tokenizer: Tokenizer,
        embedder: Embedder | None,
    ) -> None:
        self._past, self._settings, self._tokenizer = past, settings, tokenizer
        self._index = Index(stored, past)
        self._vectors = Vectors(stored, self._index, embedder) if embedder else None

    def update(self, warn: Warn, progress: Progress | None) -> None:
        self._index.update(progress)
        if self._vectors:
            self._vectors.update(warn, progress)

    def search(self, text: str, limit: int, warn: Warn) -> list[tuple[Excerpt, float]]:
        now = self._past.entry(self._past.line[-1]).at if self._past.line else None
        query = read_query(text, now.date() if now else None)
        scope = self._scope(query, None)
        if not len(scope) or not query.text:
            return []
        ranking = self._rank(scope, query, warn)
        wanted = ranking.matches_from(self._settings.relevance_threshold)
        hits: dict[str, tuple[Excerpt, float]] = {}
        for place in ranking.best_first(wanted):
            if len(hits) == limit:
                break
            excerpt = self._index.excerpt(scope.ids[place])
            hits.setdefault(excerpt.ref, (excerpt, ranking.relevance(place)))
        return list(hits.values())

    def recall(self, lookup: Lookup, warn: Warn) -> Recollection | None:
        request, cut, hidden, always = lookup.request, lookup.cut, lookup.shortened, lookup.always
        lead_up = self._past.line[max(request.depth - LEAD_UP_ENTRIES, 0) : request.depth]
        query = query_of(request, [self._past.entry(number) for number in lead_up])
        if self._settings.top_k == 0 or not (query.words or query.looks_back):
            return None
        scope = self._scope(query, request.depth, 0 if always else reach_of(query, cut))
        out_of_view = self._index.out_of_view(scope, cut, hidden)
        if not out_of_view.any():
            return None
        ranking = self._rank(scope, query, warn)
        threshold = self._settings.relevance_threshold
        relevant = ranking.matches_from(threshold)
        best = ranking.strength.max(where=out_of_view & relevant, initial=0)
        need = ANSWER if always else need_of(query, scope, ranking, out_of_view)
        if not need or not best:
            return None
        wanted = ranking.strength >= need.floor * best
        if threshold:  # then mere neighbours stay out
            wanted &= relevant
        ranked = [self._index.excerpt(scope.ids[place]) for place in islice(ranking.best_first(wanted), MOST_EXCERPTS)]
        top_k = self._settings.top_k
        return Recollection(ranked, hidden, top_k, self._tokenizer, need.tokens(lookup.budget), need.worth_a_fold, cut)

    def _scope(self, query: Query, before: int | None, since: int = 0) -> Scope:
        self._index.update()
        return self._index.scope(query.terms, before, since)

    def _rank(self, scope: Scope, query: Query, warn: Warn) -> Ranking:
        cosines = self._vectors.similarities(query.text, warn) if self._vectors else None
        return rank(scope, query, None if cosines is None else cosines[scope.ids])
