"""The stored word index of one conversation, kept up to date and mirrored as columns."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ctxfold.errors import StoreError
from ctxfold.history.log import Log
from ctxfold.recall.excerpts import Excerpt
from ctxfold.recall.passages import MARKS, cuttings, text_of
from ctxfold.recall.scope import Scope
from ctxfold.stores.base import Passage, Postings, StoredConversation
from ctxfold.text.secrets import mask_secrets

Progress = Callable[[int, int], None]
PASSAGES_PER_WRITE = 2000


class Index:
    def __init__(self, stored: StoredConversation, past: Log) -> None:
        self._stored, self._past = stored, past
        self._rows: NDArray[np.int32] = np.empty((0, len(Passage._fields)), np.int32)  # with room to grow
        self._table = self._rows  # a row for each passage
        self._read_to = 0  # the last entry that needs no more indexing
        self._copies: dict[int, int] = {}  # the copies on the line, by their originals
        self._marks: dict[str, Postings] = {}  # among the first `_marked_to` passages
        self._marked_to = 0
        self._line: Sequence[int] | None = None
        self._numbers: NDArray[np.int32] = np.empty(0, np.int32)

    def __len__(self) -> int:
        """How many passages belong to entries that this process has seen. Another may have indexed further."""
        return int(np.searchsorted(self._table[:, 0], self._past.count, side="right"))

    @property
    def is_begun(self) -> bool:
        return bool(len(self._table) or self._catch_up())

    def update(self, progress: Progress | None = None) -> None:
        count = self._past.count
        if self._read_to < count:
            self._catch_up()
        while self._read_to < count:
            batch, number = self._next_batch(count)
            if not batch or self._stored.add_passages(len(self._table), batch):
                self._extend([passage for passage, _ in batch])
                self._read_to = number
            elif not self._catch_up():
                raise StoreError("the store neither takes new passages for its index nor shows those of others")
            if progress:
                progress(min(self._read_to, count), count)

    def excerpt(self, passage: int) -> Excerpt:
        number, part, start, end, _ = self._table[passage].tolist()
        return Excerpt(self._past.entry(self._copies.get(number, number)), part, start, end)

    def masked_texts(self, passages: range) -> list[str]:
        """For an embedder. A secret is masked also where a passage has only a part of it."""
        return [mask_secrets(text_of(it.entry, it.part), it.start, it.end) for it in map(self.excerpt, passages)]

    def scope(self, terms: Collection[str], before: int | None = None, since: int = 0) -> Scope:
        """The documents and the current branch between two depths, with the places of these terms in them."""
        numbers = self._line_numbers()[since:before]
        first = int(numbers.min()) if since and len(numbers) else 0
        skipped = bisect_left(self._table[:, 0], first)
        entries, _, _, ends, lengths = self._table[skipped:].T
        kinds = np.zeros(max(self._read_to, self._past.count) + 1 - first, np.int8)
        kinds[[number - first for number in self._past.documents if number >= first]] = 1
        kinds[numbers - first] = 2
        kind = kinds.take(entries - first) * (ends > 0)  # an erased passage has no extent
        on_line, shown = np.flatnonzero(kind == 2), entries
        if self._copies:  # a copy has its original's passages, at its own place and under its own number
            renumbered = np.arange(first, first + len(kinds), dtype=np.int32)
            renumbered[numbers - first] = self._past.line[since:before]
            shown = renumbered[entries - first]
            on_line = on_line[np.argsort(shown[on_line], kind="stable")]
        ids = np.concatenate([np.flatnonzero(kind == 1), on_line])
        position = np.full(len(entries), -1, np.int32)
        position[ids] = np.arange(len(ids))
        postings, is_everything = {}, len(ids) == len(self._table) and not (self._copies or self._past.documents)
        for term, (passages, counts) in self._postings(terms, skipped).items():
            known = np.searchsorted(passages, len(self._table))
            places = passages[:known] if is_everything else position.take(passages[:known] - skipped)
            inside = slice(None) if is_everything else places >= 0
            if len(places := places[inside]):
                postings[term] = places, counts[:known][inside]
        return Scope(ids + skipped, shown[ids], lengths[ids], postings)

    def most_together(self, terms: Collection[str], before: int) -> int:
        """The most of these terms that any one of the first passages has, on whatever branch."""
        found = [passages[passages < before] for passages, _ in self._postings(terms, 0).values()]
        return int(np.unique(np.concatenate(found), return_counts=True)[1].max(initial=0)) if found else 0

    def out_of_view(self, scope: Scope, cut: int, hidden: Collection[int]) -> NDArray[np.bool_]:
        last_folded = self._past.line[cut - 1] if cut else 0
        folded = (scope.entries <= last_folded) & ~np.isin(scope.entries, self._past.documents)
        return folded | np.isin(scope.entries, list(hidden))

    def _postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        marks = set() if after else set(MARKS).intersection(terms)
        return self._stored.postings(set(terms) - marks, after) | self._postings_of_marks(marks)

    def _postings_of_marks(self, marks: Collection[str]) -> dict[str, Postings]:
        """Every search needs these, and they are long, so only what is new is read."""
        if marks and self._marked_to < (size := len(self._table)):
            for mark, new in self._stored.postings(MARKS, self._marked_to).items():
                passages, counts = (column[: np.searchsorted(new.passages, size)] for column in new)
                old = self._marks.get(mark, Postings(passages[:0], counts[:0]))
                self._marks[mark] = Postings(np.append(old.passages, passages), np.append(old.counts, counts))
            self._marked_to = size
        return {mark: found for mark, found in self._marks.items() if mark in marks}

    def _line_numbers(self) -> NDArray[np.int32]:
        line = self._past.line
        kept = self._numbers if line is self._line else self._numbers[:0]
        if len(kept) != len(line) or line is not self._line:
            new, originals = line[len(kept) :], self._past.originals
            self._copies = self._copies if len(kept) else {}
            if originals:
                self._copies.update((originals[number], number) for number in new if number in originals)
                new = [originals.get(number, number) for number in new]
            self._line, self._numbers = line, np.concatenate([kept, np.array(new, np.int32)])
        return self._numbers

    def _next_batch(self, count: int) -> tuple[list[tuple[Passage, Mapping[str, int]]], int]:
        """Whole entries only, so that the last stored passage tells any process how far the index goes."""
        batch: list[tuple[Passage, Mapping[str, int]]] = []
        number = self._read_to
        previous = self._past.entry(number) if number else None
        while number < count and len(batch) < PASSAGES_PER_WRITE:
            number += 1
            if number in self._past.originals:
                continue
            entry = self._past.entry(number)
            for part, start, end, length, terms in cuttings(entry, previous):
                batch.append((Passage(number, part, start, end, length), terms))
            previous = entry
        return batch, number

    def _catch_up(self) -> bool:
        self._extend(added := self._stored.passages(len(self._table)))
        return bool(added)

    def _extend(self, passages: list[Passage]) -> None:
        if passages:
            start, end = len(self._table), len(self._table) + len(passages)
            if end > len(self._rows):
                self._rows = np.resize(self._rows, (2 * end, len(Passage._fields)))
            self._rows[start:end] = passages
            self._table = self._rows[:end]
            self._read_to = max(self._read_to, passages[-1].entry)
