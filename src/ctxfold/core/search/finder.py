"""Searching and recalling: where the stored index, the embedder and the ranking meet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain, compress, islice
from math import fsum

import numpy as np

from ctxfold.core.memory.user_memory import UserMemory
from ctxfold.core.search import Hit
from ctxfold.core.search.across_chats import AcrossChats
from ctxfold.core.search.index import Index, Progress
from ctxfold.core.search.vectors import Vectors
from ctxfold.folding.refs import pin_ref, readable
from ctxfold.history.log import Log
from ctxfold.models.embedder import Embedder
from ctxfold.reading.filler import carries_nothing
from ctxfold.reading.voices import words_of
from ctxfold.recall.excerpts import Excerpt, Lookup, Recollection
from ctxfold.recall.need import FULL_NEED, Need, need_of
from ctxfold.recall.overview import new_subjects_first, turns_across
from ctxfold.recall.passages import BY_USER
from ctxfold.recall.query import MOST_TERMS, Query, query_of, read_query
from ctxfold.recall.ranking import (
    LEADS,
    Ranking,
    best_first,
    likeness,
    rank,
    relevance_of,
    with_related,
    with_users_first,
)
from ctxfold.recall.scope import Flags, Floats, Scope, rough_scope
from ctxfold.settings import Settings
from ctxfold.stores.base import StoredConversation
from ctxfold.text.words import search_terms

Warn = Callable[[str], None]

LATEST_MESSAGES, RARE_COUNT = 2000, 2
MANY_PASSAGES = 300  # fewer are indexed in no time
MARGIN = 0.7  # in log-odds, for the words that a rough look misses
FEW_WORDS = 4  # one word is enough of a message that has no more
LEAST_TOKENS_OF_A_LINE = 10
LEAD_UP_ENTRIES = 40  # how far back a follow-up looks for its question, through a tool loop


class Finder:
    """Not safe to share between threads."""

    def __init__(
        self, stored: StoredConversation, past: Log, settings: Settings, embedder: Embedder | None, memory: UserMemory
    ) -> None:
        self._past, self._settings, self._memory = past, settings, memory
        self._index = Index(stored, past)
        self._vectors = embedder and Vectors(stored, self._index.__len__, self._index.masked_texts, embedder)
        self._across = AcrossChats(memory, memory.others, embedder) if memory.others else None

    def update(self, warn: Warn, progress: Progress | None) -> None:
        """Brings the stored index up to date. `progress` is told how much is done, and of how much."""
        self._index.update(progress)
        if self._vectors:
            self._vectors.update(warn, progress)

    def search(self, query: str, limit: int, warn: Warn) -> list[Hit]:
        """The best passage of each of the best messages, here, in the given pins and in the user's other chats."""
        found, pins = self._passages(query, limit, warn), self._past.given.values()
        ids = self._memory.ids([excerpt.entry for excerpt, _ in found])
        hits = [
            Hit(it.ref, it.text, score, it.speaker, it.entry.at, id) for (it, score), id in zip(found, ids, strict=True)
        ]
        hits += self._scored(query, [Hit(pin_ref(pin.number), pin.text, 0, "pin") for pin in pins])
        return sorted(hits, key=lambda hit: -hit.score)[:limit]

    def search_abandoned(self, query: str, limit: int) -> list[Hit]:
        """Whole messages that an edit or a retry took off the line, by words. They are never recalled."""
        log, in_use = self._past, {*self._past.digests}
        left = [log.entry(n) for n in log.positions if log.depth(n) >= 0 and log.record(n).digest not in in_use]
        hits = self._scored(query, [Hit(it.ref, readable(it.message), 0, it.voice.value, it.at) for it in left])
        return sorted(hits, key=lambda hit: -hit.score)[:limit]

    def _passages(self, text: str, limit: int, warn: Warn) -> list[tuple[Excerpt, float]]:
        now = self._past.entry(self._past.line[-1]).at if self._past.line else None
        query = read_query(text, now.date() if now else None)
        if self._across:
            self._across.begin(query, has_past=len(self._past.line) > 1)
        scope = self._scope(query.terms, None)
        if not len(scope) or not query.text:
            return []
        ranking = self._rank(scope, query, self._meaning(scope, query.text, warn))
        wanted = ranking.matches_from(self._settings.relevance_threshold)
        strength = with_users_first(scope, query, ranking.strength, wanted)
        hits: dict[str, tuple[Excerpt, float]] = {}
        for place in best_first(strength, wanted):
            score = relevance_of(float(strength[place]))
            if len(hits) == limit or score < (self._settings.relevance_threshold or 0):
                break
            [excerpt] = self._excerpts(scope, [place])
            hits.setdefault(excerpt.ref, (excerpt, score))
        return list(hits.values())

    def _scored(self, text: str, others: Sequence[Hit]) -> list[Hit]:
        """Of a few texts of this chat that are not in the index, those that match by words, with their scores."""
        query = read_query(text, None)
        asked = {word: query.words[word] for word in query.topic or query.words}
        shared = [asked.keys() & search_terms(other.text) for other in others]
        if not any(shared):
            return []
        scope = self._scope(asked, None)
        worths = {word: weight * scope.rarity(word) for word, weight in asked.items()}
        scores = (relevance_of(fsum(worths[word] for word in words) / fsum(worths.values())) for words in shared)
        least, id = self._settings.relevance_threshold or 0, self._memory.id
        scored = zip(others, scores, strict=True)
        return [replace(hit, score=score, conversation=id) for hit, score in scored if score and score >= least]

    def recall(self, lookup: Lookup, warn: Warn, progress: Progress | None) -> Recollection | None:
        """The passages that the request needs; None if it does not reach into the past."""
        if progress:
            self.update(warn, progress)
        request = lookup.request
        lead_up = self._past.line[max(request.depth - LEAD_UP_ENTRIES, 0) : request.depth]
        query = query_of(request, [self._past.entry(number) for number in lead_up])
        if self._settings.top_k == 0 or not (query.reaches_back or (lookup.always and query.words)):
            return None
        if self._across:
            self._across.begin(query, has_past=request.depth > 1)
        if not self._may_reach(lookup, query):
            return None
        scope = self._scope(query.terms, request.depth)
        out_of_view = self._index.out_of_view(scope, lookup.cut, lookup.shortened)
        meaning = self._meaning(scope, query.text, warn) if out_of_view.any() else None
        need = self._need(lookup, query, scope, meaning)
        return self._found(lookup, query, scope, meaning, need) if need else None

    def _need(self, lookup: Lookup, query: Query, scope: Scope, meaning: Floats | None = None) -> Need | None:
        out_of_view = self._index.out_of_view(scope, lookup.cut, lookup.shortened)
        if self._across and len(told := self._across.told_by_a_model()):
            # Those entries answer what the user asks of themselves, so that alone is no longer a reason to look.
            out_of_view[told] = False
            query = replace(query, personal=False, sentences=[replace(it, personal=False) for it in query.sentences])
        if not out_of_view.any():
            return None
        in_view = ~out_of_view & (scope.entries < (query.follows or lookup.request.number))
        return FULL_NEED if lookup.always else need_of(query, scope, meaning, out_of_view, in_view, lookup.doubt)

    def _found(
        self, lookup: Lookup, query: Query, scope: Scope, meaning: Floats | None, need: Need
    ) -> Recollection | None:
        """Passages in view are among the ranked ones, since a fold may yet take them out of it."""
        ranking, tokens = self._rank(scope, query, meaning), need.tokens(lookup.budget)
        if need.sentences:
            of_sentences = np.max([self._rank(scope, sentence, None).strength for sentence in need.sentences], axis=0)
            ranking = replace(ranking, strength=(ranking.strength + of_sentences) / 2)
        out_of_view = self._index.out_of_view(scope, lookup.cut, lookup.shortened)
        matches, most = ranking.matches_from(self._settings.relevance_threshold), tokens // LEAST_TOKENS_OF_A_LINE
        strength = self._with_related(scope, query, ranking.strength, matches & out_of_view, lookup.request.depth)
        if self._settings.relevance_threshold:  # then mere neighbours stay out
            strength = strength * matches
        places, turns = list[int](), list[int]()
        best = strength.max(where=matches & out_of_view, initial=0)
        if best and (query.topic or not query.wants_overview):
            folded, shown = (with_users_first(scope, query, strength, side) for side in (out_of_view, ~out_of_view))
            is_strong = folded + shown >= need.floor * best
            places = list(islice(best_first(folded + shown, is_strong), most + (is_strong & ~out_of_view).sum()))
        if query.wants_overview and need.is_worth_a_fold:
            turns = turns_across(scope, query, strength, out_of_view, most)
        if self._across:
            is_filler = carries_nothing(words_of(lookup.request), "")
            places = self._across.within(places, 0 if is_filler else need.tokens_of_other_chats(lookup.budget))
        if not (places or turns):
            return None
        ranked, spread = self._excerpts(scope, places), new_subjects_first(self._excerpts(scope, turns))
        around = set(compress(ranked, ~(matches | np.append(False, matches[:-1]))[places]))
        return Recollection(ranked, tokens, need.is_worth_a_fold, need.is_worth_the_record, spread, around)

    def _may_reach(self, lookup: Lookup, query: Query) -> bool:
        """A quick look that spares most turns the indexing of a long past, or the ranking of a very long one.

        The latter is worth it if the latest part matches, or if an older passage has words that are rare in that part.
        """
        is_hinted = query.looks_back or query.wants_overview or query.periods or query.identifiers
        if lookup.always or is_hinted or self._vectors or self._across:
            return True
        if not self._index.is_begun and not self._past.documents:
            rough = rough_scope(map(self._past.entry, self._past.line[: lookup.request.depth]), query.all_words)
            if len(rough) > MANY_PASSAGES and not self._need(
                replace(lookup, doubt=lookup.doubt - MARGIN), query, rough
            ):
                return False
        if lookup.cut < 2 * LATEST_MESSAGES or query.personal:
            return True
        self._index.update()
        latest = self._index.scope(query.terms, lookup.request.depth, lookup.cut - LATEST_MESSAGES)
        if not len(latest) or self._need(lookup, query, latest):
            return True
        rare = [word for word in query.topic if latest.count(word) <= RARE_COUNT]
        together = self._index.most_together(rare, int(latest.ids.min()))
        return together > 1 or 0 < len(query.topic) <= together * FEW_WORDS

    def _rank(self, scope: Scope, query: Query, meaning: Floats | None) -> Ranking:
        ranking = rank(scope, query, meaning)
        return self._across.with_copies_last(ranking) if self._across else ranking

    def _with_related(self, scope: Scope, query: Query, strength: Floats, leading: Flags, before: int) -> Floats:
        """The strength of each passage, once the best matches have lent theirs."""
        places = list(islice(best_first(with_users_first(scope, query, strength, leading), leading), LEADS))
        if not (places and query.topic):
            return strength
        leads = {
            place: [word for word in search_terms(lead.text)[:MOST_TERMS] if word not in query.words]
            for place, lead in zip(places, self._excerpts(scope, places), strict=True)
        }
        return with_related(self._scope({BY_USER, *chain.from_iterable(leads.values())}, before), strength, leads)

    def _excerpts(self, scope: Scope, places: Sequence[int]) -> list[Excerpt]:
        others = self._across.excerpts(places) if self._across else {}
        return [others.get(place) or self._index.excerpt(scope.ids[place]) for place in places]

    def _scope(self, terms: Collection[str], before: int | None) -> Scope:
        self._index.update()
        own = self._index.scope(terms, before)
        return self._across.widened(own, terms) if self._across else own

    def _meaning(self, scope: Scope, text: str, warn: Warn) -> Floats | None:
        """How like the text each passage is. None without an embedder, and while it fails."""
        if not self._vectors:
            return None
        cosines = self._across.cosines(text, warn) if self._across else np.empty(0, np.float32)
        if cosines is not None and len(cosines) < len(scope):
            own = self._vectors.similarities(text, warn)
            cosines = None if own is None else np.concatenate([cosines, own[scope.ids[len(cosines) :]]])
        return None if cosines is None else likeness(cosines)
