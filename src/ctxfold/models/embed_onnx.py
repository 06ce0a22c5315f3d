"""Embeddings computed here, by a sentence encoder in ONNX form from a folder or the Hugging Face hub."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

from ctxfold.errors import ModelError
from ctxfold.text.json_codec import load_json

WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # the fastest first
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
LONGEST_TOKENS = 256

_locks: dict[int, threading.Lock] = {}  # by process: a thread that held one at a fork does not exist in the child


class OnnxModel:
    """Safe to share between threads."""

    def __init__(self, name: str) -> None:
        if not (weights := _weights(folder := _folder(name))):
            raise ModelError(f"{name} needs {TOKENIZER} and one of {', '.join(WEIGHTS)}")
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=LONGEST_TOKENS)
        self._tokenizer = tokenizer.compile()

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # leave idle cores to the agent
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

        family = Path(name).name.lower().split("-")
        pooling = load_json((folder / POOLING).read_bytes()) if (folder / POOLING).is_file() else {}
        self._first_token_only = pooling.get("pooling_mode_cls_token", "bge" in family)
        self._prefix = "query: " if "e5" in family else ""  # E5 is trained to expect one

    def embed(self, texts: list[str]) -> list[NDArray[np.float32]]:
        """One text at a time: a CPU gains little from padded batches, and quantized results would depend on them."""
        return [self._embed(text) for text in texts]

    def _embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(self._prefix + text).ids], np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run([self._output], {name: known[name] for name in self._inputs})[0][0]
        if states.ndim == 2:
            states = states[0] if self._first_token_only else states.mean(axis=0)
        return np.asarray(states, np.float32)


_loaded = cache(OnnxModel)


def shared_model(source: str) -> OnnxModel:
    """Each model is loaded once in a process."""
    with _locks.setdefault(os.getpid(), threading.Lock()):
        return _loaded(source)


def _weights(folder: Path) -> Path | None:
    present = (folder / name for name in WEIGHTS if (folder / name).is_file())
    return next(present, None) if (folder / TOKENIZER).is_file() else None


def _folder(source: str) -> Path:
    """Once a model is in the hub's cache, the network is not asked again."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if path.is_absolute() or source.startswith(".") or source.count("/") != 1:
        raise ModelError(f"{source} is neither a folder nor a repository's OWNER/NAME")
    cached = huggingface_hub.try_to_load_from_cache(source, TOKENIZER)
    if isinstance(cached, str) and _weights(Path(cached).parent):
        return Path(cached).parent
    folder = Path(huggingface_hub.hf_hub_download(source, TOKENIZER)).parent
    for name in (POOLING, *WEIGHTS):
        with suppress(huggingface_hub.errors.EntryNotFoundError):
            huggingface_hub.hf_hub_download(source, name)
        if _weights(folder):
            break
    return folder
