"""Widens a search to the user's other chats. Their passages go in front of this chat's, and all are ranked as one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ctxfold.core.memory.sharing import SAME
from ctxfold.core.search.vectors import Vectors
from ctxfold.models.embedder import Embedder
from ctxfold.recall.excerpts import Excerpt
from ctxfold.recall.passages import ASKS, OPENS_CHAT
from ctxfold.recall.query import Query
from ctxfold.recall.ranking import Ranking
from ctxfold.recall.scope import Floats, Places, Scope

if TYPE_CHECKING:
    from ctxfold.core.memory.other_chats import Numbers, OtherChats, Passages
    from ctxfold.core.memory.user_memory import UserMemory

# Each excerpt costs a read of the store, so no more are read than could fill the room. These are the fewest tokens
# that one takes; lower values read more in vain, and higher ones may leave room empty.
TOKENS_OF_A_WORD, TOKENS_OF_A_LINE = 1.3, 8
COPY_WEIGHT = 0.3  # of a passage that a better or later one repeats word for word


class AcrossChats:
    """In its scopes, the other chats' passages come first, and their entries are below 0 and so count as folded."""

    def __init__(self, memory: UserMemory, others: OtherChats, embedder: Embedder | None) -> None:
        self._memory, self._others = memory, others
        self._passages: Passages
        self._vectors = embedder and Vectors(
            others.user.index, lambda: len(self._passages.places), self._texts, embedder, writes=others.writes
        )
        self._postings: dict[str, tuple[Numbers, Numbers]] = {}  # those that this search has read
        self.count = 0  # of the other chats' passages

    def begin(self, query: Query, *, has_past: bool) -> None:
        """Fixes the passages for one search, whatever the other chats add meanwhile.

        A question about "the conversation" that names no subject or time means this one, or in a new one the last.
        """
        is_about_one = (query.wants_overview or query.asks_for_start) and not (query.topic or query.periods)
        self._passages = self._others.passages(self._memory.number, latest_only=is_about_one)
        self._postings = {}
        self.count = 0 if is_about_one and has_past else len(self._passages)

    def widened(self, own: Scope, terms: Collection[str]) -> Scope:
        if not self.count:
            return own
        passages = self._passages
        self._postings |= self._others.postings(passages, set(terms) - self._postings.keys())
        postings = {term: self._postings[term] for term in terms if term in self._postings}
        opens_chat = np.diff(passages.chats, prepend=0) != 0
        entries = np.cumsum(opens_chat | (np.diff(passages.entries, prepend=0) != 0), dtype=np.int32)
        joined: dict[str, tuple[Places, Places]] = dict(postings)
        if ASKS in joined:  # a question that ends a chat is not answered by the start of the next
            is_answered = ~np.append(opens_chat[1:], True)[joined[ASKS][0]]
            joined[ASKS] = joined[ASKS][0][is_answered], joined[ASKS][1][is_answered]
        for term, (places, counts) in own.postings.items():
            before = joined.get(term, (places[:0], counts[:0]))
            joined[term] = np.concatenate([before[0], places + self.count]), np.concatenate([before[1], counts])
        starts = np.flatnonzero(np.append(opens_chat, len(own) > 0))
        joined[OPENS_CHAT] = starts, np.ones_like(starts)
        return Scope(
            np.concatenate([passages.ids, own.ids]),
            np.concatenate([entries - entries[-1] - 2, own.entries]),
            np.concatenate([passages.lengths, own.lengths]),
            joined,
        )

    def cosines(self, text: str, warn: Callable[[str], None]) -> Floats | None:
        """Those of the other chats' passages; None while the embedder fails."""
        if not self.count:
            return np.empty(0, np.float32)
        found = self._vectors.similarities(text, warn) if self._vectors else None
        return None if found is None else found[self._passages.ids]

    def with_copies_last(self, ranking: Ranking) -> Ranking:
        """A message that the user sends in every chat would otherwise fill a search."""
        if not self.count:
            return ranking
        chats, strength = self._passages.chats, ranking.strength.copy()
        self._postings |= self._others.postings(self._passages, {SAME} - self._postings.keys())
        places, sums = self._postings.get(SAME, (chats[:0], chats[:0]))
        matching = np.flatnonzero(ranking.matches[places])[::-1]
        order = matching[np.lexsort((-strength[places[matching]], sums[matching]))]
        strength[places[order[1:][sums[order[1:]] == sums[order[:-1]]]]] *= COPY_WEIGHT
        return replace(ranking, strength=strength)

    def told_by_a_model(self) -> Places:
        """The passages of a model's entries that the chat opens with, and of the messages that those stand for."""
        noted = self._passages.noted
        told = [key for key in self._memory.told() if self.count and key[0] == noted.chat and noted.cited_by(key[1])]
        return self._passages.places_of([*told, *(key for _, number in told for key in noted.cited_by(number))])

    def within(self, places: Sequence[int], tokens: int) -> list[int]:
        """The places, without those of other chats that come after so many tokens of them."""
        at = np.array(places, np.intp)
        is_other = at < self.count
        sizes = np.zeros(len(at))
        sizes[is_other] = self._passages.lengths[at[is_other]] * TOKENS_OF_A_WORD + TOKENS_OF_A_LINE
        kept: list[int] = at[~is_other | (np.cumsum(sizes) - sizes < tokens)].tolist()
        return kept

    def excerpts(self, places: Sequence[int]) -> dict[int, Excerpt]:
        """For those of the places that are in other chats."""
        wanted = [place for place in places if place < self.count]
        return dict(zip(wanted, self._others.excerpts(self._passages, wanted), strict=True))

    def _texts(self, ids: range) -> list[str]:
        return self._others.texts(self._passages, ids)
