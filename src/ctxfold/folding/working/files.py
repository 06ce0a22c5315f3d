"""What is known of one file, kept true through reads and edits. Values are frozen, so a state is cheap to copy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ctxfold.reading.actions.events import Edited, Seen

TELLING_LINE = 12  # characters; shorter lines, such as a brace, occur everywhere
MOST_FRAGMENTS = 40


class Line(NamedTuple):
    text: str
    depth: int  # of the message that brought it


@dataclass(frozen=True)
class Fragment:
    """Lines that follow one another in the file."""

    first: int | None
    lines: tuple[Line, ...]
    ref: str  # of the last read or edit that they come from
    doubted_by: str = ""  # the ref of a command that may have changed them since
    by_number: bool = False

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @property
    def framed(self) -> str:
        """With the line ends before and after it, which an edit may take in."""
        return f"\n{self.text}\n"

    def confirms(self, text: str, first: int | None) -> bool:
        if self.doubted_by or not self.first or (first and first < self.first):
            return False
        if text not in self.text:
            return False
        return not first or self.part(first - self.first).framed.startswith(f"\n{text}\n")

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
        if not view.lines:
            return File()
        if view.whole:
            return File((new,), whole=True, written=view.written)
        if self.removed_by:
            return File((new,))
        text = "\n".join(view.lines)
        if not view.by_number and any(old.confirms(text, view.first) for old in self.fragments):
            return self
        # Where the file has changed in one place unseen, it may have in others.
        known = self.doubted(ref) if any(_differ(old, new) for old in self.fragments if not old.doubted_by) else self
        kept = [part for old in known.fragments for part in _outside(old, new) if part.lines]
        return File(_in_order([*kept[-MOST_FRAGMENTS:], new]))

    def holds(self, edit: Edited) -> bool:
        return any(self._as_stored(edit).old in fragment.framed for fragment in self.fragments)

    def edited(self, edit: Edited, ref: str, depth: int) -> File:
        edit = self._as_stored(edit)
        holders = [fragment for fragment in self.fragments if edit.old in fragment.framed]
        if not holders or (not edit.everywhere and sum(f.framed.count(edit.old) for f in holders) > 1):
            return self._edited_unseen(edit, ref, depth)
        if not edit.new and not edit.everywhere and f"\n{edit.old}\n" in holders[0].framed and edit.old[-1] != "\n":
            return self._cut_out(holders[0], edit.old)
        fragments, shift = [], 0
        changed = telling(edit.old.split("\n")) - telling(edit.new.split("\n"))
        for fragment in self.fragments:
            moved = replace(fragment, first=fragment.first and fragment.first + shift)
            if fragment in holders:
                rest = _replaced(replace(moved, ref=ref), edit, depth, ends_file=self.whole)
                shift += (edit.new.count("\n") - edit.old.count("\n")) * fragment.framed.count(edit.old)
            else:
                rest = moved if fragment.first and holders[0].first else _trimmed(moved, edit)
                if edit.everywhere and any(line.text.strip() in changed for line in rest.lines):
                    rest = replace(rest, doubted_by=rest.doubted_by or ref)  # it holds a part of the old text
            if rest.lines:
                fragments.append(rest)
        # An edit in a place whose number is not known, or in places not seen, may have moved any other line.
        lost = shift and not self.whole and (edit.everywhere or not holders[0].first)
        return File(tuple(replace(f, first=None) if lost else f for f in fragments), self.whole, self.written)

    def doubted(self, ref: str) -> File:
        fragments = tuple(replace(f, doubted_by=f.doubted_by or ref) for f in self.fragments)
        return replace(self, fragments=fragments, whole=False)

    def _cut_out(self, holder: Fragment, lines: str) -> File:
        """Some editors leave an empty line where whole lines were deleted, and some do not."""
        start = holder.framed.partition(f"\n{lines}\n")[0].count("\n")
        place = self.fragments.index(holder)
        before = (*self.fragments[:place], holder.part(0, start))
        after = (holder.part(start + lines.count("\n") + 1), *self.fragments[place + 1 :])
        parts = (replace(f, first=f.first if holder.first and f in before else None) for f in (*before, *after))
        return File(tuple(part for part in parts if part.lines), written=self.written)

    def _as_stored(self, edit: Edited) -> Edited:
        """Editors take line feeds for the line ends of a Windows file."""
        if "\r" in edit.old or not any(fragment.lines[0].text.endswith("\r") for fragment in self.fragments):
            return edit
        old, new = (text[:1] + text[1:].replace("\n", "\r\n") for text in (edit.old, edit.new))
        return replace(edit, old=old, new=new)

    def _edited_unseen(self, edit: Edited, ref: str, depth: int) -> File:
        gone = telling(edit.old.split("\n"))
        moves = edit.old.count("\n") != edit.new.count("\n")
        parts = (
            _trimmed(part, edit)
            for old in (self.doubted(ref) if self.whole else self).fragments
            for part in _without(old, gone)
        )
        kept = [
            replace(part, first=None) if moves else part for part in parts if part.lines and edit.old not in part.framed
        ]
        new = Fragment(None, tuple(Line(text, depth) for text in edit.new.strip("\n").split("\n")), ref)
        return File((*kept[-MOST_FRAGMENTS:], new) if telling(edit.new.split("\n")) else tuple(kept))


def telling(lines: list[str] | tuple[str, ...]) -> frozenset[str]:
    return frozenset(text for line in lines if len(text := line.strip()) >= TELLING_LINE)


def _in_order(fragments: list[Fragment]) -> tuple[Fragment, ...]:
    return tuple(sorted(fragments, key=lambda fragment: (fragment.first is None, fragment.first)))


def _differ(old: Fragment, new: Fragment) -> bool:
    if not old.first or not new.first:
        return False
    shared = zip(old.lines[max(new.first - old.first, 0) :], new.lines[max(old.first - new.first, 0) :], strict=False)
    return any(before.text.rstrip() != after.text.rstrip() for before, after in shared)


def _outside(old: Fragment, new: Fragment) -> Iterator[Fragment]:
    """What a new view leaves standing of an old one."""
    if old.first and new.first:
        start, end = new.first - old.first, new.first + len(new.lines) - old.first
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


def _replaced(fragment: Fragment, edit: Edited, depth: int, *, ends_file: bool) -> Fragment:
    known = {line.text: line for line in fragment.lines}
    # What the edit leaves outside the frame is joined to lines that were not seen.
    *texts, last = fragment.framed.replace(edit.old, edit.new).split("\n")
    texts = [*texts[1:], last] if last and ends_file else texts[1:]
    return replace(fragment, lines=tuple(known.get(text) or Line(text, depth) for text in texts))
