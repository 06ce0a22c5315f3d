"""Embeddings from OpenAI, or from any server that speaks its API."""

from __future__ import annotations

from typing import Any

from ctxfold.errors import ModelError
from ctxfold.models.http import Endpoint, Post, RefusedError
from ctxfold.settings import Settings

_TOO_MUCH_STATUSES = (400, 413, 422)


class OpenAIEmbeddings:
    def __init__(self, model: str, settings: Settings) -> None:
        url, key = settings.embedder_base_url, settings.embedder_api_key
        self._endpoint = Endpoint("OPENAI", "/embeddings", "embedder", url, key)
        self._model, self._timeout = model, settings.embedder_timeout
        self._largest_batch: int | None = None

    async def __call__(self, texts: list[str]) -> list[Any]:
        """Servers allow from 10 to 2,048 texts a call and do not say how many, so a refused batch is halved."""
        vectors: list[Any] = []
        async with self._endpoint.call(self._timeout) as post:
            while batch := texts[len(vectors) :][: self._largest_batch]:
                try:
                    vectors += await self._embed(post, batch)
                except RefusedError as error:
                    if error.status not in _TOO_MUCH_STATUSES or len(batch) == 1:
                        self._largest_batch = None
                        raise
                    self._largest_batch = len(batch) // 2
        return vectors

    async def _embed(self, post: Post, texts: list[str]) -> list[Any]:
        reply = await post({"model": self._model, "input": texts, "encoding_format": "float"})
        try:
            vectors = [item["embedding"] for item in sorted(reply["data"], key=lambda item: item.get("index") or 0)]
        except (KeyError, TypeError, AttributeError):
            raise ModelError("the server's reply holds no embeddings") from None
        if len(vectors) != len(texts):
            raise ModelError(f"the server returned {len(vectors)} embeddings for {len(texts)} texts")
        return vectors
