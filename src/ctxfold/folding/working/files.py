"""What is known of one file, kept true through reads and edits. Values are frozen, so a state is cheap to copy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ctxfold.folding.working.events import Edited, Seen

TELLING_LINE = 12  # characters; shorter lines, such as a brace, occur everywhere
MOST_FRAGMENTS = 40


class Line(NamedTuple):
    text: str
    depth: int  # of the message that brought it


@dataclass(frozen=True, slots=True)
class Fragment:
    """Lines that follow one another in the file."""

    first: int | None
    lines: tuple[Line, ...]
    ref: str
    doubted_by: str = ""  # the ref of a command that may have changed them since
    by_number: bool = False

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def part(self, start: int, end: int | None = None) -> Fragment:
        return replace(self, first=self.first and self.first + start, lines=self.lines[start:end])


@dataclass(frozen=True, slots=True)
class File:
    fragments: tuple[Fragment, ...] = ()
    whole: bool = False
    written: bool = False  # by the agent, who may want it again after deleting it
    removed_by: str = ""

    def seen(self, view: Seen, ref: str, depth: int) -> File:
        new = Fragment(view.first, tuple(Line(text, depth) for text in view.lines), ref, by_number=view.by_number)
        if view.whole:
            return File((new,), whole=True, written=view.written)
        if self.removed_by:
            return File((new,))
        text = "\n".join(view.lines)
        if not view.by_number and any(
            not old.doubted_by and text.strip("\n") in old.text for old in self.fragments if old.first
        ):
            return self
        kept = [part for old in self.fragments for part in _outside(old, new) if part.lines]
        return File(_in_order([*kept[-MOST_FRAGMENTS:], new]))

    def edited(self, edit: Edited, ref: str, depth: int) -> File:
        holders = [fragment for fragment in self.fragments if edit.old in fragment.text]
        if not holders or (not edit.everywhere and sum(f.text.count(edit.old) for f in holders) > 1):
            return self._edited_unseen(edit, ref, depth)
        fragments, shift = [], 0
        for fragment in self.fragments:
            moved = replace(fragment, first=fragment.first and fragment.first + shift)
            if fragment in holders:
                fragments.append(_replaced(moved, edit, depth))
                shift += len(fragments[-1].lines) - len(fragment.lines)
            elif (rest := moved if fragment.first and holders[0].first else _trimmed(moved, edit)).lines:
                fragments.append(rest)
        # An edit in a place whose number is not known, or in places not seen, may have moved any other line.
        lost = shift and not self.whole and (edit.everywhere or not holders[0].first)
        return File(tuple(replace(f, first=None) if lost else f for f in fragments), self.whole, self.written)

    def doubted(self, ref: str) -> File:
        fragments = tuple(replace(f, doubted_by=f.doubted_by or ref) for f in self.fragments)
        return replace(self, fragments=fragments, whole=False)

    def _edited_unseen(self, edit: Edited, ref: str, depth: int) -> File:
        gone = telling(edit.old.split("\n"))
        moves = edit.old.count("\n") != edit.new.count("\n")
        parts = (
            _trimmed(part, edit)
            for old in (self.doubted(ref) if self.whole else self).fragments
            for part in _without(old, gone)
        )
        kept = [
            replace(part, first=None) if moves else part for part in parts if part.lines and edit.old not in part.text
        ]
        new = Fragment(None, tuple(Line(text, depth) for text in edit.new.split("\n")), ref)
        return File((*kept[-MOST_FRAGMENTS:], new) if telling(edit.new.split("\n")) else tuple(kept))


def telling(lines: list[str] | tuple[str, ...]) -> frozenset[str]:
    return frozenset(text for line in lines if len(text := line.strip()) >= TELLING_LINE)


def _in_order(fragments: list[Fragment]) -> tuple[Fragment, ...]:
    return tuple(sorted(fragments, key=lambda fragment: (fragment.first is None, fragment.first)))


def _outside(old: Fragment, new: Fragment) -> Iterator[Fragment]:
    """What a new view leaves standing of an old one."""
    if old.first and new.first:
        start, end = new.first - old.first, new.first + len(new.lines) - old.first
        shared = zip(old.lines[max(start, 0) : max(end, 0)], new.lines[max(-start, 0) :], strict=False)
        if any(before.text != after.text for before, after in shared):
            old = replace(old, doubted_by=old.doubted_by or new.ref)
        parts = [old.part(0, max(start, 0)), old.part(max(end, 0))]
        if not old.doubted_by:
            return iter(parts)
    else:
        parts = [old]
    shown = telling([line.text for line in new.lines])
    return (piece for part in parts for piece in _without(part, shown))


def _without(fragment: Fragment, texts: frozenset[str]) -> Iterator[Fragment]:
    """The fragment less the stretch in which these lines occur."""
    places = [index for index, line in enumerate(fragment.lines) if line.text.strip() in texts]
    if not places:
        yield fragment
        return
    start = 0
    for place in (*places, len(fragment.lines)):
        if len(telling([line.text for line in fragment.lines[start:place]])) > 1:
            yield fragment.part(start, place)
        start = place + 1


def _trimmed(fragment: Fragment, edit: Edited) -> Fragment:
    """Without the lines at its ends that may lie inside an edit which it does not hold whole."""
    old, start, end = {line.strip() for line in edit.old.split("\n")}, 0, len(fragment.lines)
    while start < end and fragment.lines[start].text.strip() in old:
        start += 1
    while start < end and fragment.lines[end - 1].text.strip() in old:
        end -= 1
    return fragment.part(start, end)


def _replaced(fragment: Fragment, edit: Edited, depth: int) -> Fragment:
    known = {line.text: line for line in fragment.lines}
    texts = fragment.text.replace(edit.old, edit.new).split("\n")
    return replace(fragment, lines=tuple(known.get(text) or Line(text, depth) for text in texts))
