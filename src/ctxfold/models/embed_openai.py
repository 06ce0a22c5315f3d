"""Embeddings from OpenAI, or from any server that speaks its API."""

from __future__ import annotations

import os
from typing import Any

from ctxfold.errors import ModelError
from ctxfold.models.http import Deadline, RefusedError, post_json
from ctxfold.settings import Settings

DEFAULT_BASE_URL = "https://api.openai.com/v1"
_TOO_MUCH_STATUSES = (400, 413, 422)


class OpenAIEmbeddings:
    def __init__(self, model: str, settings: Settings) -> None:
        own_url = (os.environ.get("OPENAI_BASE_URL") or DEFAULT_BASE_URL).rstrip("/")
        base_url = (settings.embedder_base_url or own_url).rstrip("/")
        # The key in the environment is for the server in the environment, and is not shown to another.
        key = settings.embedder_api_key or (os.environ.get("OPENAI_API_KEY") if base_url == own_url else None)
        self._url = base_url.removesuffix("/embeddings") + "/embeddings"
        self._headers = {"authorization": f"Bearer {key.strip()}"} if key else {}
        self._model, self._timeout = model, settings.embedder_timeout
        self._largest_batch: int | None = None

    async def __call__(self, texts: list[str]) -> list[Any]:
        """Servers allow from 10 to 2,048 texts a call and do not say how many, so a refused batch is halved."""
        if not self._headers and self._url.startswith(DEFAULT_BASE_URL):
            raise ModelError("there is no API key: set OPENAI_API_KEY or embedder_api_key")
        vectors: list[Any] = []
        deadline = Deadline(self._timeout)
        while batch := texts[len(vectors) :][: self._largest_batch]:
            try:
                vectors += await self._post(batch, deadline)
            except RefusedError as error:
                if error.status not in _TOO_MUCH_STATUSES or len(batch) == 1:
                    self._largest_batch = None
                    raise
                self._largest_batch = len(batch) // 2
        return vectors

    async def _post(self, texts: list[str], deadline: Deadline) -> list[Any]:
        body = {"model": self._model, "input": texts, "encoding_format": "float"}
        reply = await post_json(self._url, body, headers=self._headers, deadline=deadline)
        try:
            vectors = [item["embedding"] for item in sorted(reply["data"], key=lambda item: item.get("index") or 0)]
        except (KeyError, TypeError, AttributeError):
            raise ModelError("the server's reply holds no embeddings") from None
        if len(vectors) != len(texts):
            raise ModelError(f"the server returned {len(vectors)} embeddings for {len(texts)} texts")
        return vectors
