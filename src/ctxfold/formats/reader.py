"""Reads messages of any format, counted for one model."""

from __future__ import annotations

from functools import lru_cache

from ctxfold.formats import FORMATS
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.meter import Meter
from ctxfold.history import Json, Message
from ctxfold.text.tokens import tokenizer

PLAIN_FORMAT = "openai"  # reads the messages that are the same in every format


class Reader:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.tokenizer = meter.tokenizer

    def read(self, raw: Json, format_name: str | None) -> Message:
        return FORMATS[format_name or PLAIN_FORMAT].read(raw, self.meter)


def reader_for(model: str | None, files: tuple[tuple[str, int], ...] = ()) -> Reader:
    """The same object for the same values, however they are passed, so that a log keeps its counts."""
    return _reader(model, files)


@lru_cache(maxsize=1024)
def _reader(model: str | None, files: tuple[tuple[str, int], ...]) -> Reader:
    return Reader(Meter(tokenizer(model_facts(model, None).vocabulary), model, files))
