"""Reading a unified diff, or a patch with `*** Update File:` headings, as edits."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctxfold.folding.working.events import Changed, Edited, Event, Removed, Seen

_FILE = re.compile(
    r"^\*\*\* (Update|Add|Delete) File: (.+)\n|^--- (?:a/)?(\S+).*\n\+\+\+ (?:b/)?(\S+).*\n(?=@@)", re.MULTILINE
)
_HUNK = re.compile(r"^@@.*\n", re.MULTILINE)


def patch_events(patch: str) -> Iterator[Event]:
    headings = list(_FILE.finditer(patch))
    for index, heading in enumerate(headings):
        body = patch[heading.end() : headings[index + 1].start() if index + 1 < len(headings) else len(patch)]
        action, path, before, after = heading.groups()
        if action == "Delete" or after == "/dev/null" or body.startswith("*** Move to:"):
            yield Removed(path or before)
        elif action == "Add" or before == "/dev/null":
            yield Seen(path or after, 1, tuple(_side(body, "+")), whole=True, written=True)
        else:
            for hunk in filter(str.strip, _HUNK.split(body)):
                old, new = ("\n".join(_side(hunk, marks)) for marks in (" -", " +"))
                yield Edited(path or after, old, new) if old else Changed((path or after,))


def _side(hunk: str, marks: str) -> list[str]:
    return [line[1:] for line in hunk.rstrip("\n").split("\n") if line[:1] in marks]
