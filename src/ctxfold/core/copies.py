"""Copies in memory of a stored conversation, for callers who must leave it unchanged."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from ctxfold.errors import StoreError
from ctxfold.stores.base import DeletedError, Passage, Postings, Record, StoredConversation
from ctxfold.stores.memory import MemoryConversation, MemoryStore

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class TrialCopy(MemoryConversation):
    """Starts as the stored conversation is now, and keeps what is written to it.

    The stored index is large and seldom needed, so it is read through and not copied.
    """

    def __init__(self, stored: StoredConversation) -> None:
        super().__init__(MemoryStore(), ("", ""))
        self._stored = stored
        self._passages = stored.passages(0)  # first, so that none is of a message that we lack
        self._base = len(self._passages)
        self.append(0, stored.read(0))
        self._copied_models: set[str] = set()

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


class ReadOnlyCopy(MemoryConversation):
    """Follows the stored conversation as it grows. Searching writes an index, and that stays in the copy."""

    def __init__(self, stored: StoredConversation) -> None:
        super().__init__(MemoryStore(), ("", ""))
        self._stored, self._copied = stored, 0

    def read(self, after: int) -> list[Record]:
        try:
            records = self._stored.read(self._copied)
        except DeletedError:
            self._store.kept.clear()
            self._seen, self._copied = None, 0
            raise
        super().append(self._copied, records)
        self._copied += len(records)
        return super().read(after)

    def append(self, after: int, records: Sequence[Record]) -> bool:
        raise StoreError("The conversation is open for reading only.")

    def vectors(self, model: str, after: int) -> NDArray[np.float32]:
        """Takes over the vectors that are stored already, so that they are not paid for again."""
        if not len(super().vectors(model, after)):
            self.add_vectors(model, after, self._stored.vectors(model, after)[: len(self.passages(after))])
        return super().vectors(model, after)
