"""Choosing among the conversations of one file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctxfold.inputs.source import Input
from ctxfold.text.files import UnreadableError

_MOST_LISTED = 8
_LONGEST_TITLE = 40


@dataclass(frozen=True, slots=True)
class Candidate:
    """A conversation that is read only when it is wanted, since an export holds thousands."""

    read: Callable[[], Input]
    id: str = ""
    title: str = ""
    warnings: tuple[str, ...] = ()  # about the file around it


def label(candidates: Sequence[Candidate], index: int) -> str:
    """Its number, and its title or else its id."""
    name = " ".join((candidates[index].title or candidates[index].id).split())
    return f"#{index + 1} {name[:_LONGEST_TITLE]}{'…' * (len(name) > _LONGEST_TITLE)}".rstrip()


def matching(candidates: Sequence[Candidate], wanted: str) -> list[int]:
    """The indexes of those that `wanted` names: by number, else by id, else by title, else by part of a title."""
    words = wanted.strip().casefold()
    tests: tuple[Callable[[int, Candidate], bool], ...] = (
        lambda index, _: words.removeprefix("#") == str(index + 1),
        lambda _, candidate: words == candidate.id.casefold(),
        lambda _, candidate: words == candidate.title.casefold(),
        lambda _, candidate: words in candidate.title.casefold(),
    )
    for test in tests if words else ():
        if found := [index for index, candidate in enumerate(candidates) if test(index, candidate)]:
            return found
    everything = _listed(candidates, range(len(candidates)))
    raise UnreadableError(f"no conversation has the number, id or title {wanted!r}; it holds {everything}")


def only_one(candidates: Sequence[Candidate], wanted: str | None) -> int:
    found = range(len(candidates)) if wanted is None else matching(candidates, wanted)
    if len(found) > 1:
        cause = f"holds {len(found):,} conversations" + ("" if wanted is None else f" that match {wanted!r}")
        advice = "choose one with --conversation and its number, id or part of its title"
        raise UnreadableError(f"{cause}; {advice}: {_listed(candidates, found)}")
    return found[0]


def _listed(candidates: Sequence[Candidate], indexes: Sequence[int]) -> str:
    more = len(indexes[_MOST_LISTED:])
    return ", ".join(label(candidates, index) for index in indexes[:_MOST_LISTED]) + f" and {more:,} more" * bool(more)
