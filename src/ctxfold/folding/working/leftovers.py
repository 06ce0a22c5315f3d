"""The tool results that the working set does not stand for."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator

from ctxfold.folding.working.calls import events_of
from ctxfold.folding.working.events import Changed, Edited, Ran, Seen
from ctxfold.folding.working.listing import unwrapped
from ctxfold.history import Output


def leftovers(newest_first: Iterable[Output]) -> Iterator[Output]:
    """Without reads, edits and plans, looks at files that changed since, and failures that a later run mended."""
    changed: set[str] = set()
    passed: set[frozenset[tuple[str, ...]]] = set()
    for output in newest_first:
        events = events_of(output)
        run = next((event for event in events if isinstance(event, Ran)), None)
        if run and run.only_looks:
            is_stale = any(name in run.command or name in output.text for name in changed)
        else:
            is_stale = run is not None and run.failed and run.gists in passed
        if run and run.gists and not run.failed:
            passed.add(run.gists)
        for event in events:
            if isinstance(event, Changed):
                changed.update(map(posixpath.basename, event.paths))
            elif isinstance(event, Edited) or (isinstance(event, Seen) and event.written):
                changed.add(posixpath.basename(event.path))
        changed.discard("")
        is_covered = any(not isinstance(event, Ran | Changed) for event in events)
        if not is_stale and not is_covered and unwrapped(output.text).strip():
            yield output
