"""The stored vectors of one conversation's passages, kept up to date and mirrored as a matrix."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic

import numpy as np

from ctxfold.core.search.index import Progress
from ctxfold.errors import CtxfoldError, ModelError, StoreError
from ctxfold.formats.erasing import FORGOTTEN
from ctxfold.models.embedder import Embedder
from ctxfold.recall.scope import Floats
from ctxfold.stores.base import DeletedError, StoredConversation

TEXTS_PER_CALL = 64
PAUSE_SECONDS = 60.0  # after a failure, so that not every request waits for a server that is down
LONGEST_QUERY_CHARACTERS = 1000
SPARE_ROWS = 1.25  # the matrix grows by this factor, so that a new passage seldom copies it


class Vectors:
    def __init__(
        self,
        stored: StoredConversation,
        count: Callable[[], int],
        texts: Callable[[range], list[str]],
        embedder: Embedder,
        *,
        writes: bool = True,
    ) -> None:
        """`count` says how many passages there are, and `texts` gives some. Unless it `writes`, nothing is stored."""
        self._stored, self._count, self._texts, self._embedder, self._writes = stored, count, texts, embedder, writes
        self._matrix: Floats = np.empty((0, 0), np.float32)
        self._rows = 0
        self._known: dict[int, int] = {}  # a text's hash, to the row that holds its vector
        self._paused_until = 0.0
        self._warning = ""

    def update(self, warn: Callable[[str], None], progress: Progress | None = None) -> bool:
        """Whether every passage now has its vector."""
        if monotonic() < self._paused_until:
            warn(self._warning)
            return False
        total = self._count()
        try:
            while self._rows < total:
                self._extend(self._stored.vectors(self._embedder.key, self._rows))
                if self._rows < total:
                    self._embed_next(min(self._rows + TEXTS_PER_CALL, total))
                if progress:
                    progress(min(self._rows, total), total)
        except DeletedError:
            raise
        except (ModelError, StoreError) as error:  # such as a PostgreSQL without pgvector
            self._pause(error, warn)
        return self._rows >= total

    def similarities(self, text: str, warn: Callable[[str], None]) -> Floats | None:
        """The cosine of the text with each passage; None while the embedder fails."""
        if not self.update(warn) or not self._rows:
            return None
        try:
            (vector,) = self._vectors_of([text[:LONGEST_QUERY_CHARACTERS]])
        except ModelError as error:
            self._pause(error, warn)
            return None
        # Not the @ operator: BLAS keeps every core spinning, for a product that memory speed limits anyway.
        cosines: Floats = np.einsum("ij,j->i", self._matrix[: self._rows], vector)
        return cosines

    def _embed_next(self, end: int) -> None:
        start = self._rows
        texts = [text or FORGOTTEN for text in self._texts(range(start, end))]
        vectors = self._vectors_of(texts)
        if not self._writes or self._stored.add_vectors(self._embedder.key, start, vectors):
            self._extend(vectors)
            self._known.update((hash(text), row) for row, text in enumerate(texts, start))
        elif not len(self._stored.vectors(self._embedder.key, start)):
            raise ModelError("the store did not take the vectors")

    def _vectors_of(self, texts: list[str]) -> Floats:
        """A request is also a passage, and tool output repeats, so many texts need no call."""
        vectors = {text: self._matrix[self._known[hash(text)]] for text in texts if hash(text) in self._known}
        if new := [text for text in dict.fromkeys(texts) if text not in vectors]:
            embedded = self._embedder.embed(new)
            if self._rows and embedded.shape[1] != self._matrix.shape[1]:
                raise ModelError(f"its vectors changed from {self._matrix.shape[1]} numbers to {embedded.shape[1]}")
            vectors.update(zip(new, embedded, strict=True))
        return np.array([vectors[text] for text in texts], np.float32)

    def _extend(self, vectors: Floats) -> None:
        if not len(vectors):
            return
        rows = self._rows + len(vectors)
        if rows > len(self._matrix):
            grown = np.empty((int(rows * SPARE_ROWS), vectors.shape[1]), np.float32)
            if self._rows:
                grown[: self._rows] = self._matrix[: self._rows]
            self._matrix = grown
        self._matrix[self._rows : rows] = vectors
        self._rows = rows

    def _pause(self, error: CtxfoldError, warn: Callable[[str], None]) -> None:
        self._paused_until = monotonic() + max(PAUSE_SECONDS, getattr(error, "retry_after", None) or 0)
        self._warning = f"The embedder {self._embedder.name} failed, so recall goes by words alone for now: {error}"
        warn(self._warning)
