"""Grouping the lines of a log by the statement that wrote them."""

from __future__ import annotations

import re
import string
from collections import defaultdict

from ctxfold.reducers.reduction import LINE
from ctxfold.text.chunks import batches

# Finer grouping costs more for each group, and is spent on this many.
MOST_PATTERNS = 6000
HEADER_CHARACTERS = 100  # in which a line's time stands

TIME = re.compile(
    r"\d\d?:\d\d:\d\d?(?:[.,:]\d+)?|\d\d\.\d\d\.\d\d\.\d+|\b1\d{9}(?:\d{3})?\b|^\[ *\d+\.\d{3,}\]|\d\d-\d\d \d\d:\d\d"
)
_TIME_HINT = re.compile(r"[0-9][:.0-9][0-9]")
_AFTER_TIME = re.compile(
    r"""[^\s|]*+ [\s|]*+                          # the rest of the time: its zone, a bracket
        (?: [^\s|]++\ (?=[^\s\[]++\[\d+\]) )?     # the host, before syslog's program[pid]
        (?: (?![^\s\[]++\[\d+\]) [^\s|\d=]{0,12}+ \d [^\s|=]*+ [\s|]++ | -\ ){0,4}  # process and thread ids, nodes
    """,
    re.VERBOSE,
)
_VALUE = re.compile(
    r"""(?<![\w/.-]) (?: [\w.-]*+ (?:[/\\][\w.@%~-]++){2,}+   # a path
                       | (?:[a-z0-9-]++\.){2,}+ [a-z]{2,3}\b  # a host
                       | (?:[0-9a-fA-F]{2,}+[-:]){2,}+ [0-9a-fA-F]++ )  # a UUID or a MAC address
       | \b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b""",
    re.VERBOSE | re.ASCII,
)
_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]++(?![0-9])|[^\W\x00-\x7f]++")
_PUNCTUATION_TO_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
# The one number that makes a different event.
BAD_STATUS = re.compile(r'(?:HTTP/[\d.]{1,3}"? |status(?:_code)?"?[=:] ?)([45]\d\d)\b')


def has_time(line: str) -> bool:
    """Most lines fail the first test, which is much faster."""
    return bool(_TIME_HINT.search(line, 0, HEADER_CHARACTERS) and TIME.search(line, 0, HEADER_CHARACTERS))


def message_start(line: str) -> int:
    """Where the line goes on after its time, host and process ids."""
    time = TIME.search(line, 0, HEADER_CHARACTERS)
    header = time and _AFTER_TIME.match(line, time.end())
    return header.end() if header and line[header.end() :].strip() else 0


def wording(line: str) -> bytes:
    """The line's words, but for those with a digit. This runs on every line, so it is cheap."""
    if line.isascii():
        return b" ".join([w for w in line[:LINE].encode().translate(_PUNCTUATION_TO_SPACE).split() if w.isalpha()])
    return " ".join(_WORD.findall(line, 0, LINE)).encode("utf-8", "replace")


def wordings_of(lines: list[str]) -> list[bytes]:
    """The same for many. Lines that differ only in their digits are read once, which in a long text most do."""
    found: list[bytes] = []
    for batch in batches(lines):
        alike = "\0".join(batch).encode("utf-8", "replace").translate(_DIGITS_TO_ZERO).split(b"\0")
        known = {key: wording(key.decode()) for key in set(alike)}
        found += map(known.__getitem__, alike) if len(alike) == len(batch) else map(wording, batch)
    return found


def patterns_of(lines: list[str]) -> list[list[int]]:
    """The lines of each pattern, in order of first appearance."""
    by_wording: defaultdict[bytes, list[int]] = defaultdict(list)
    for index, (line, words) in enumerate(zip(lines, wordings_of(lines), strict=True)):
        status = BAD_STATUS.search(line) if "HTTP/" in line or "status" in line else None
        by_wording[words + status[1].encode() if status else words].append(index)
    rough = list(by_wording.values())
    refined: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
    for pattern in rough[:MOST_PATTERNS]:
        line = lines[pattern[0]][:LINE]
        refined[*message_words(line), *BAD_STATUS.findall(line)] += pattern
    return sorted(map(sorted, [*refined.values(), *rough[MOST_PATTERNS:]]))


def message_words(line: str) -> list[bytes]:
    return wording(_VALUE.sub(" ", line[message_start(line) : LINE])).split()
