"""Taking a huge text in chunks. A call into C holds the GIL, so one call on megabytes stalls every other thread."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

# Larger chunks have fewer seams, and smaller ones let other threads in sooner. A slow pattern takes 5 ms for one.
CHUNK_CHARACTERS = 50_000
BATCH_ITEMS = 2000

_Item = TypeVar("_Item")


def chunk_spans(text: str, size: int = CHUNK_CHARACTERS, after: str = "\n 。") -> Iterator[tuple[int, int]]:
    """The start and end of each chunk. It ends after the first of these characters that its second half has."""
    start = 0
    while len(text) - start > size:
        breaks = (text.rfind(character, start + size // 2, start + size) + 1 for character in after)
        end = next(filter(None, breaks), start + size)
        yield start, end
        start = end
    yield start, len(text)


def chunks(text: str, size: int = CHUNK_CHARACTERS, after: str = "\n 。") -> Iterator[str]:
    return (text[start:end] for start, end in chunk_spans(text, size, after))


def find(text: str, part: str, start: int) -> int:
    """Like `text.find(part, start)`."""
    while (found := text.find(part, start, start + CHUNK_CHARACTERS + len(part))) < 0 and start < len(text):
        start += CHUNK_CHARACTERS
    return found


def line_batches(text: str) -> Iterator[list[str]]:
    """The items of `text.split("\\n")`, some at a time."""
    start = 0
    while (end := text.find("\n", start + CHUNK_CHARACTERS)) >= 0:
        yield text[start:end].split("\n")
        start = end + 1
    yield text[start:].split("\n")


def batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ITEMS)):
        yield batch
