"""Base64 and raw bytes, of which a model can read nothing: one line gives their size and stated type."""

from __future__ import annotations

import base64
import re
import string

from ctxfold.reducers.excerpt import GAP
from ctxfold.reducers.reduction import LINE, SAMPLE, Reduction

UNREADABLE_SHARE = 0.1  # of the characters of raw bytes that were decoded as text; no real text comes near it
QUOTED_CHARACTERS = 12  # enough to state a type; they are shown if they state none

_BASE64 = re.compile(
    r"""(?: [\w+/-]{256,}+                                        # in one line
          | (?:[A-Za-z0-9+/]{60,76}+\n){4,}+ (?:[A-Za-z0-9+/]++(?==|$))?  # or wrapped
        ) ={0,2}""",
    re.VERBOSE | re.ASCII | re.MULTILINE,
)
_ALPHABET = (string.ascii_letters + string.digits + "+/-_").encode()
_IN_ALPHABET = bytes(byte in _ALPHABET for byte in range(256))
_SHORTEST_LINE = b"\1" * 60
_UNREADABLE = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd\udc80-\udcff]")
_SIGNATURES = {
    b"\x89PNG": "PNG image",
    b"\xff\xd8\xff": "JPEG image",
    b"GIF8": "GIF image",
    b"RIFF": "RIFF file",
    b"%PDF": "PDF file",
    b"PK\x03\x04": "ZIP archive",
    b"\x1f\x8b": "gzip file",
    b"\x7fELF": "ELF program",
    b"SQLite": "SQLite database",
}


def reduce(reduction: Reduction) -> str | None:
    note = _note_on_bytes(reduction.text, reduction.ref)
    return reduction.fitting(note) if note else None


def without_binary(text: str, ref: str) -> str:
    """The text with a note in place of all that a model cannot read."""
    return _note_on_bytes(text, ref) or without_base64(text, ref)


def _note_on_bytes(text: str, ref: str) -> str:
    middle = len(text) // 2
    sample = text[:SAMPLE] + text[middle : middle + SAMPLE]
    # NUL alone is no sign: it separates the names that `find -print0` writes.
    if len(_UNREADABLE.findall(sample)) <= UNREADABLE_SHARE * len(sample):
        return ""
    start = text[:QUOTED_CHARACTERS].replace("\ufffdPNG", "\x89PNG").encode("latin-1", "replace")
    return f"[{_stated_type(start) or 'unprintable text'}, {len(text):,} characters, {_left_out(ref)}"


def without_base64(text: str, ref: str) -> str:
    """The text with a note in place of each run of base64."""
    # Searching a map of the alphabet's places is ten times as fast as searching the text with the pattern.
    places = text.encode("ascii", "replace").translate(_IN_ALPHABET) + b"\0"
    parts: list[str] = []
    copied = position = 0
    while (start := places.find(_SHORTEST_LINE, position)) >= 0:
        run = _BASE64.match(text, start)
        position = run.end() if run else places.find(b"\0", start)
        # Hex, DNA and rules of dashes use the same alphabet, but not all of it.
        if run and all(re.search(kind, text[start : start + LINE]) for kind in ("[G-Z]", "[g-z]", "[0-9]")):
            parts += [text[copied:start], _note(run[0], ref), "\n" * run[0].endswith("\n")]
            copied = position
    return "".join([*parts, text[copied:]]) if parts else text


def _note(run: str, ref: str) -> str:
    if what := _stated_type(base64.urlsafe_b64decode(run[:QUOTED_CHARACTERS])):
        size = (len(run.rstrip("=")) - run.count("\n")) * 3 // 4
        return f"[{what} in base64, {size:,} bytes, {_left_out(ref)}"
    return f"{run[:QUOTED_CHARACTERS]}{GAP}[{len(run.rstrip()) - QUOTED_CHARACTERS:,} characters {_left_out(ref)}"


def _stated_type(start: bytes) -> str:
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), "")


def _left_out(ref: str) -> str:
    return f"left out; ref {ref}]" if ref else "left out]"
