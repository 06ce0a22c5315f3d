"""Reading a unified diff, or a patch with `*** Update File:` headings, as edits."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctxfold.reading.actions.events import Changed, Edited, Event, Removed, Seen
from ctxfold.reading.actions.paths import path_in

_FILE = re.compile(
    r"^\*\*\* (Update|Add|Delete) File: (.+)\n(?:\*\*\* Move to: (.+)\n)?"
    r"|^--- (?:a/)?([^\t\n]++).*\n\+\+\+ (?:b/)?([^\t\n]++).*\n(?=@@)",
    re.MULTILINE,
)
_HUNK = re.compile(r"^@@.*\n", re.MULTILINE)


def patch_events(patch: str, folder: str = "") -> Iterator[Event]:
    patch = patch.replace("\r\n", "\n")
    headings = list(_FILE.finditer(patch))
    for index, heading in enumerate(headings):
        body = patch[heading.end() : headings[index + 1].start() if index + 1 < len(headings) else len(patch)]
        action, name, moved_to, before, after = heading.groups()
        path = path_in(folder, name or (before if after == "/dev/null" else after))
        if action == "Delete" or after == "/dev/null" or moved_to:
            yield Removed(path)
            if moved_to:
                yield Changed((path_in(folder, moved_to),))
        elif action == "Add" or before == "/dev/null":
            yield Seen(path, 1, tuple(_side(body, "+")), whole=True, written=True)
        else:
            yield from hunk_events(path, body)


def hunk_events(path: str, hunks: str) -> Iterator[Event]:
    for hunk in filter(str.strip, _HUNK.split(hunks)):
        # The line feeds around it make a hunk match whole lines only.
        old, new = ("\n".join(("", *_side(hunk, marks), "")) for marks in (" -", " +"))
        yield Edited(path, old, new) if old.strip() else Changed((path,))


def _side(hunk: str, marks: str) -> list[str]:
    """An empty line is context that lost its space."""
    return [line[1:] for line in hunk.rstrip("\n").split("\n") if (line[:1] or " ") in marks]
