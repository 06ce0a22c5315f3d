"""Hashes that do not give away a PIN or a card number.

Whoever has the store can try every PIN against the hash of "My PIN is 4417". So in the hashes that are kept of an
erased or masked text, such a number counts only by a remainder. That tells it from most others, but 164 PINs share it.
"""

from __future__ import annotations

import re

from ctxfold.formats import digest
from ctxfold.formats.masking import masked
from ctxfold.history import Json
from ctxfold.history.log import Log
from ctxfold.text.secrets import secret_spans

# A prime, so that one wrong digit or a swap always shows. More mistakes fewer numbers for each other, and hides less.
_DIVISOR = 61
_MOST_CHARACTERS = 2000  # the words of a longer text cannot be guessed
_NUMBER = re.compile(r"\d[\d -]{1,30}\d")


def blurred(text: str) -> str:
    """The text with a remainder in place of each secret that is a number."""
    if len(text) <= _MOST_CHARACTERS and _NUMBER.search(text):
        for start, end in reversed(secret_spans(text)):
            if _NUMBER.fullmatch(text, start, end):
                text = f"{text[:start]}\0{int(re.sub('[ -]', '', text[start:end])) % _DIVISOR}{text[end:]}"
    return text


def blurred_digest(raw: Json, exact: str = "") -> str:
    """That of a message with no such secret is the exact one."""
    changed = masked(raw, blurred)
    return exact if exact and changed is raw else digest(changed)


def known_digest(log: Log, raw: Json, exact: str) -> str:
    """The one by which the log knows a message."""
    return exact if exact in log.firsts or (other := blurred_digest(raw, exact)) not in log.firsts else other
