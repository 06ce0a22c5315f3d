"""Grouping the lines of a log by the statement that wrote them."""

from __future__ import annotations

import re
import string
from collections import Counter, defaultdict
from dataclasses import dataclass

from ctxfold.reducers.trouble import severity

# Lines that agree but for one word are one pattern once that word has taken so many values.
VALUES_OF_A_VARIABLE = 5
# Finer grouping costs more for each group, and is spent on this many.
MOST_REFINED = 6000
MOST_WORDS = 24
CHARACTERS_READ = 400

TIME = re.compile(
    r"\d\d?:\d\d:\d\d?(?:[.,:]\d+)?|\d\d\.\d\d\.\d\d\.\d+|\b1\d{9}(?:\d{3})?\b|^\[ *\d+\.\d{3,}\]|\d\d-\d\d \d\d:\d\d"
)
_TIME_HINT = re.compile(r"[0-9][:.0-9][0-9]")
_HEADER_CHARACTERS = 110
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
_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]++(?![0-9])|[^\x00-\x7f]++")
_PUNCTUATION_TO_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
# The one number that makes a different event.
BAD_STATUS = re.compile(r'(?:HTTP/[\d.]{1,3}"? |status(?:_code)?"?[=:] ?)([45]\d\d)\b')


@dataclass(slots=True)
class Pattern:
    first: int  # the index of a line
    last: int
    count: int
    variants: list[int]  # the first line of each other wording

    def absorb(self, other: Pattern) -> None:
        self.variants += [max(self.first, other.first), *other.variants]
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.count += other.count


def has_time(line: str, within: int = 80) -> bool:
    """Whether a time stands in the first so many characters. Most lines fail the first test, which is much faster."""
    return bool(_TIME_HINT.search(line, 0, within) and TIME.search(line, 0, within))


def message_start(line: str) -> int:
    """Where the line goes on after its time, host and process ids."""
    times = list(TIME.finditer(line, 0, _HEADER_CHARACTERS))
    if not times:
        return 0
    end = times[0].end()
    for time in times[1:]:
        if " " not in re.sub(r"\S*\d\S* ?|^ |[A-Z]+ ", "", line[end : time.start()]):
            end = time.end()
    header = _AFTER_TIME.match(line, end)
    return header.end() if header and line[header.end() :].strip() else 0


def patterns_of(lines: list[str]) -> list[Pattern]:
    """In order of first appearance."""
    rough = _by_words(lines)
    refined: dict[tuple[str, ...], Pattern] = {}
    for pattern in rough[:MOST_REFINED]:
        line = lines[pattern.first][:CHARACTERS_READ]
        key = (*_WORD.findall(_VALUE.sub(" ", line[message_start(line) :]))[:MOST_WORDS], *BAD_STATUS.findall(line))
        if (known := refined.setdefault(key, pattern)) is not pattern:
            known.absorb(pattern)
    return sorted([*_merge_variables(refined), *rough[MOST_REFINED:]], key=lambda pattern: pattern.first)


def _by_words(lines: list[str]) -> list[Pattern]:
    """Groups lines that have the same words, leaving out any with a digit. This runs on every line, so it is cheap."""
    keys = [
        b" ".join([w for w in line[:CHARACTERS_READ].encode().translate(_PUNCTUATION_TO_SPACE).split() if w.isalpha()])
        if line.isascii()
        else " ".join(_WORD.findall(line, 0, CHARACTERS_READ)).encode("utf-8", "replace")
        for line in lines
    ]
    for index, line in enumerate(lines):
        if ("HTTP/" in line or "status" in line) and (status := BAD_STATUS.search(line)):
            keys[index] += status[1].encode()
    last = {key: index for index, key in enumerate(keys)}
    first = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
    return [Pattern(first[key], last[key], count, []) for key, count in Counter(keys).items()]


def _merge_variables(patterns: dict[tuple[str, ...], Pattern]) -> list[Pattern]:
    """Joins the patterns that differ only in a user's name or the like."""
    families: defaultdict[tuple[object, ...], list[tuple[str, ...]]] = defaultdict(list)
    for key in patterns:
        # A word near the start is the level or the logger, and a number is a status.
        for position in range(2, len(key) if len(key) > 3 else 0):
            if not key[position].isdigit():
                families[key[:position], key[position + 1 :]].append(key)
    for family in families.values():
        if len(family) < VALUES_OF_A_VARIABLE:
            continue
        level = severity(" ".join(family[0]))
        members = [key for key in family if key in patterns and severity(" ".join(key)) == level]
        if len(members) >= VALUES_OF_A_VARIABLE:
            for key in members[1:]:
                patterns[members[0]].absorb(patterns.pop(key))
    return list(patterns.values())
