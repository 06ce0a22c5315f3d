"""What a call did to files, and the command or plan that it held."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Seen:
    """Lines of a file were read, or all of it was written."""

    path: str
    first: int | None  # the number of the first line, where that is certain
    lines: tuple[str, ...]
    whole: bool = False
    written: bool = False
    by_number: bool = False  # the agent asked for the numbers, so it will edit by them


@dataclass(frozen=True, slots=True)
class Edited:
    path: str
    old: str
    new: str
    everywhere: bool = False
    missed: bool = False  # it was refused, because the file did not hold the old text


@dataclass(frozen=True, slots=True)
class Changed:
    """Files may have changed in a way that cannot be followed. No paths means any file."""

    paths: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Removed:
    path: str


@dataclass(frozen=True, slots=True)
class Ran:
    command: str
    bodies: tuple[tuple[int, int], ...]  # where in it stand the files that it writes
    only_looks: bool  # such as grep or ls
    gists: frozenset[tuple[str, ...]]  # what it has in common with commands that do the same
    scripts: tuple[str, ...]  # the files that it may run


@dataclass(frozen=True, slots=True)
class Planned:
    text: str  # empty once no step is left to do


Event = Seen | Edited | Changed | Removed | Ran | Planned
