"""Knowing a forgotten text when it comes again. The log keeps a hash of each, and no more.

A message is known by its digest, and also by its texts, since clients change one part of a message and resend the rest.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator

from ctxfold.formats import FORMATS
from ctxfold.formats.erasing import FORGOTTEN, without_own_words, without_results
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Json, Message, Result, Role
from ctxfold.history.log import MessageReader

# A longer message is taken for the forgotten one wherever it comes. One as short as "no" or "go on" is said many times.
MOST_COMMON_TOKENS = 8


def is_common(message: Message) -> bool:
    return message.tokens <= MOST_COMMON_TOKENS and not (message.calls or message.results)


def own_hashes(message: Message, digest: str) -> Iterator[str]:
    """Those of all that a message holds but its results."""
    if message.role is not Role.TOOL or not message.results:
        yield digest
        if message.text.strip() not in ("", FORGOTTEN) and not message.calls:
            yield _hash(message.role, _words(message.text))
        yield from (_hash(call.id, call.name, call.arguments) for call in message.calls if call.arguments != "{}")


def result_hash(result: Result) -> str:
    return _hash(result.call_id, _words(result.text), *result.attachments)


def all_hashes(message: Message, digest: str) -> set[str]:
    return {*own_hashes(message, digest), *map(result_hash, message.results)}


def erased_parts(message: Message, digest: str, hashes: Collection[str]) -> tuple[bool, list[int]]:
    """Whether the message's own words are among the forgotten, and which of its results are."""
    results = [index for index, result in enumerate(message.results) if result_hash(result) in hashes]
    return any(found in hashes for found in own_hashes(message, digest)), results


def erased(message: Message, format_name: str | None, reader: MessageReader, own: bool, results: list[int]) -> Json:
    wire = FORMATS[format_name or PLAIN_FORMAT]
    if results:
        message = reader.read(without_results(wire, message.raw, results), format_name)
    return without_own_words(wire, message) if own else message.raw


def _words(text: str) -> str:
    """The text without the differences in white space that clients introduce."""
    return " ".join(text.split())


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode("utf-8", "surrogatepass")).hexdigest()[:24]
