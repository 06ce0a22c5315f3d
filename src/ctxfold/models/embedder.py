"""Turning texts into unit vectors, whoever computes them."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ctxfold.errors import ModelError, missing_extra
from ctxfold.settings import Settings
from ctxfold.text.secrets import mask_secrets
from ctxfold.text.tokens import encodable

if TYPE_CHECKING:
    from threading import Thread

    import numpy as np
    from numpy.typing import NDArray

_PROBE = "Which model is this? 这是哪个模型？"
_FINGERPRINT_BITS = 16


class Embedder:
    """Nothing is loaded or called until it is needed. Every failure is a ModelError."""

    def __init__(self, name: str, compute: Callable[[list[str]], Any], timeout: float) -> None:
        self.name = name
        self._compute, self._timeout = compute, timeout
        self._overdue: Thread | None = None  # of a call that was given up

    @cached_property
    def key(self) -> str:
        """What its vectors are stored under.

        A name is not enough to keep models apart: local servers ignore it, folders change, and lambdas have none. So
        the key also tells on which side of some fixed planes the vector for one text lies, which rounding seldom flips.
        """
        import numpy as np

        vector = self.embed([_PROBE])[0]
        planes = np.sin(np.outer(np.arange(1, _FINGERPRINT_BITS + 1), np.arange(1, len(vector) + 1) ** 2))
        signs = sum(1 << bit for bit, side in enumerate((planes * vector).sum(axis=1)) if side > 0)
        return f"{self.name}/{len(vector)}/{signs:04x}"

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        import numpy as np

        def compute() -> NDArray[np.float32]:
            answer = self._compute([encodable(mask_secrets(text)) for text in texts])
            if inspect.isawaitable(answer):
                import asyncio

                answer = asyncio.run(asyncio.wait_for(answer, self._timeout))
            return np.array(answer if hasattr(answer, "shape") else list(answer), np.float32)

        try:
            vectors: NDArray[np.float32] = self._within_timeout(compute)
        except ModelError:
            raise
        except Exception as error:  # a caller's function or a model's runtime may raise anything
            raise ModelError(f"{type(error).__name__}: {error}") from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise ModelError(f"expected {len(texts)} vectors of finite numbers, and got the shape {vectors.shape}")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        np.divide(vectors, lengths, out=vectors, where=lengths > 0)
        return vectors

    def _within_timeout(self, compute: Callable[[], Any]) -> Any:
        """A plain function cannot be stopped. It is left to end in its thread, and is not called again until then."""
        from ctxfold.models.threads import start_call

        if self._overdue and self._overdue.is_alive():
            raise ModelError("its last call has still not returned")
        began, (thread, answer) = time.monotonic(), start_call(compute)
        thread.join(self._timeout)
        if not answer.done() or time.monotonic() - began >= self._timeout:
            self._overdue = thread
            raise ModelError(f"it did not answer within {self._timeout:g} s (embedder_timeout)")
        return answer.result()


def embedder_for(settings: Settings) -> Embedder | None:
    given, timeout = settings.embedder, settings.embedder_timeout
    if given is None:
        return None
    if callable(given):
        return Embedder(f"callable:{getattr(given, '__qualname__', type(given).__qualname__)}", given, timeout)
    kind, _, model = given.partition(":")
    if kind == "openai":
        from ctxfold.models.embed_openai import OpenAIEmbeddings

        return Embedder(given, OpenAIEmbeddings(model, settings), timeout)
    if not all(find_spec(module) for module in ("onnxruntime", "tokenizers", "huggingface_hub")):
        raise missing_extra("onnx", f"embedder={given!r}")
    return Embedder(given, lambda texts: _onnx(model, texts), timeout)


def _onnx(source: str, texts: list[str]) -> Any:
    from ctxfold.models.embed_onnx import shared_model

    return shared_model(source).embed(texts)
