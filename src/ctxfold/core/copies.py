"""A copy in memory of a stored conversation, for callers who must leave it unchanged."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from ctxfold.errors import StoreError
from ctxfold.stores.base import Passage, Postings, Record, StoredConversation
from ctxfold.stores.memory import MemoryConversation, MemoryStore

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class LocalCopy(MemoryConversation):
    """Keeps what is written to it. The stored index is large and seldom needed, so it is read through and not copied.

    One that `follows` the stored records as they grow takes none of its own, but only the index that a search writes.
    """

    def __init__(self, stored: StoredConversation, *, follows: bool) -> None:
        self._stored, self._follows = stored, follows
        if not follows:
            self._copy()

    def _copy(self) -> None:
        super().__init__(MemoryStore(), ("", ""))
        self._passages = self._stored.passages(0)  # first, so that none is of a message that we lack
        self._base = len(self._passages)
        super().append(0, self._stored.read(0))
        self._copied_models: set[str] = set()

    def read(self, after: int) -> list[Record]:
        if self._follows and after:
            return self._stored.read(after)
        if self._follows:  # a reader starts again after an erasure
            self._copy()
        return super().read(after)

    def append(self, after: int, records: Sequence[Record]) -> bool:
        if self._follows:
            raise StoreError("The conversation is open for reading only.")
        return super().append(after, records)

    def passages(self, after: int) -> list[Passage]:
        return self._passages[after:] + super().passages(max(after - self._base, 0))

    def add_passages(self, after: int, passages: Sequence[tuple[Passage, Mapping[str, int]]]) -> bool:
        return super().add_passages(after - self._base, passages)

    def postings(self, terms: Collection[str], after: int) -> dict[str, Postings]:
        import numpy as np

        found = {}
        for term, (passages, counts) in self._stored.postings(terms, after).items():
            if (known := passages < self._base).any():
                found[term] = Postings(passages[known], counts[known])
        for term, (passages, counts) in super().postings(terms, max(after - self._base, 0)).items():
            pieces = (*([found[term]] if term in found else []), Postings(passages + self._base, counts))
            found[term] = Postings(*(np.concatenate(column) for column in zip(*pieces, strict=True)))
        return found

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        if model not in self._copied_models:
            self._copied_models.add(model)
            self.add_vectors(model, 0, self._stored.vectors(model, 0)[: self._base])
        return super().vectors(model, after)
