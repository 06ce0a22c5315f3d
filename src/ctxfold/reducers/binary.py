"""Base64 and raw bytes, of which a model can read nothing: one line says what they are."""

from __future__ import annotations

import base64
import re

from ctxfold.reducers.job import Job

_BASE64 = re.compile(
    r"""(?<![\w+/-]) (?: [\w+/-]{256,}+                                        # in one line
                       | (?:[A-Za-z0-9+/]{60,76}+\n){4,}+ (?:[A-Za-z0-9+/]++(?==|$))?  # or wrapped
                     ) ={0,2}""",
    re.VERBOSE | re.ASCII | re.MULTILINE,
)
_UNREADABLE = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd\udc80-\udcff]")
UNREADABLE_SHARE = 0.1
SHORTEST_RUN = 240
_CHARACTERS_READ = 2000
_SIGNATURES = {
    b"\x89PNG": "PNG image",
    b"\xff\xd8\xff": "JPEG image",
    b"GIF8": "GIF image",
    b"RIFF": "WebP, WAV or AVI file",
    b"%PDF": "PDF file",
    b"PK\x03\x04": "ZIP archive",
    b"\x1f\x8b": "gzip file",
    b"\x7fELF": "ELF program",
    b"SQLite": "SQLite database",
}


def reduce(job: Job) -> str | None:
    middle = len(job.text) // 2
    sample = job.text[:_CHARACTERS_READ] + job.text[middle : middle + _CHARACTERS_READ]
    # NUL alone is no sign: it separates the names that `find -print0` writes.
    if len(_UNREADABLE.findall(sample)) <= UNREADABLE_SHARE * len(sample):
        return None
    start = job.text[:8].replace("\ufffdPNG", "\x89PNG").encode("latin-1", "replace")
    return job.within(lambda _: f"[{_kind(start)}, {len(job.text):,} characters, left out; ref {job.ref}]")


def without_base64(text: str, ref: str) -> str:
    """The text with a description in place of each run of base64."""

    def describe(match: re.Match[str]) -> str:
        run = match[0]
        start = run[:200]
        # Hex, DNA and rules of dashes use the same alphabet, but not all of it.
        if not all(re.search(kind, start) for kind in ("[G-Z]", "[g-z]", "[0-9]")):
            return run
        kind = _kind(base64.urlsafe_b64decode(start[:12]))
        size = (len(run.rstrip("=")) - run.count("\n")) * 3 // 4
        return f"[{kind} in base64, {size:,} bytes, left out; ref {ref}]" + ("\n" if run.endswith("\n") else "")

    return _BASE64.sub(describe, text) if max(map(len, text.split(" "))) >= SHORTEST_RUN else text


def _kind(start: bytes) -> str:
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), "binary data")
