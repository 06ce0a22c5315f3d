"""The files and the plan of an agent's work, and how much attention each part of a file has had."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ctxfold.folding.working.files import File, telling
from ctxfold.history import Round, Voice
from ctxfold.reading.actions.calls import action_of
from ctxfold.reading.actions.events import Changed, Edited, Event, Planned, Ran, Removed, Seen
from ctxfold.reading.actions.paths import is_alias, may_name, path_in
from ctxfold.reading.actions.plans import checklist_in
from ctxfold.reading.actions.shell import changes_by

MOST_FILES, MOST_TOUCHES = 48, 16
# How strongly each says that the same lines will be needed again.
CHANGED, READ = 2.0, 1.0
PLAN_LIFE = 80  # rounds; a plan that is left alone for longer is done with
MOST_NAMES = 200  # in one change; more stand for every file


_CHANGED_BY_USER = re.compile(r"(?m)(?:<system-reminder>\s*|^)Note: ([^\n]{1,400}?) (?:was modified|changed on disk)")


class Touch(NamedTuple):
    time: int  # in rounds
    weight: float
    lines: frozenset[str] = frozenset()  # none for the file as a whole


class Plan(NamedTuple):
    text: str
    ref: str
    depth: int
    time: int


@dataclass
class State:
    now: int = 0
    files: dict[str, File] = field(default_factory=dict)  # the latest touched last
    touches: dict[str, tuple[Touch, ...]] = field(default_factory=dict)
    plan: Plan | None = None

    def copy(self) -> State:
        return replace(self, files=dict(self.files), touches=dict(self.touches))

    def absorb(self, round_: Round) -> None:
        self.now += 1
        if self.plan and self.now - self.plan.time > PLAN_LIFE:
            self.plan = None
        for entry in round_.entries:
            for planned in checklist_in(entry.message.text) if entry.voice is Voice.ASSISTANT else ():
                self._apply(planned, entry.ref, entry.depth)
        for output in round_.outputs:
            for event in action_of(output).events:
                self._apply(event, output.ref, output.entry.depth)
        for entry in round_.entries:
            for text in (entry.message.text, *(result.text for result in entry.message.results)):
                if "Note: " in text and (paths := _CHANGED_BY_USER.findall(text)):
                    self._apply(Changed(tuple(path_in("", path) for path in paths)), entry.ref, entry.depth)

    def _apply(self, event: Event, ref: str, depth: int) -> None:
        match event:
            case Seen():
                self._seen(event, ref, depth)
            case Edited(missed=True):
                self._doubt([path for path in self._names_of(event.path) if self.files[path].holds(event)], ref)
            case Edited():
                self._edited(event, ref, depth)
            case Changed():
                names = event.paths if 0 < len(event.paths) <= MOST_NAMES else ("*",)
                self._doubt([path for path in self.files if any(may_name(name, path) for name in names)], ref)
            case Removed():
                self._removed(event.path, ref)
            case Ran(only_looks=False):
                self._ran(event, ref, depth)
            case Planned():
                self.plan = Plan(event.text, ref, depth, self.now) if event.text else None

    def _seen(self, view: Seen, ref: str, depth: int) -> None:
        for other in self._names_of(view.path) if view.whole else ():
            if other != view.path:
                del self.files[other], self.touches[other]
        self.files[view.path] = self.files.get(view.path, File()).seen(view, ref, depth)
        self._touch(view.path, CHANGED if view.written else READ, frozenset() if view.whole else telling(view.lines))

    def _edited(self, edit: Edited, ref: str, depth: int) -> None:
        names = self._names_of(edit.path)
        holders = [path for path in names if self.files[path].holds(edit)]
        path = holders[0] if len(holders) == 1 and edit.path not in self.files else edit.path
        self._doubt([other for other in names if other != path], ref)
        file = self.files[path] = self.files.get(path, File()).edited(edit, ref, depth)
        new = [line.text for fragment in file.fragments for line in fragment.lines if line.depth == depth]
        self._touch(path, CHANGED, telling([*new, *edit.new.split("\n")]))

    def _removed(self, name: str, ref: str) -> None:
        named = [path for path in self.files if may_name(name, path)]
        for path in [name] if name in self.files else named:
            file = self.files[path]
            is_certain = path == name or (len(named) == 1 and is_alias(name, path))
            self.files[path] = replace(file.doubted(ref), removed_by=ref) if file.written and is_certain else File()
        self._doubt([path for path in named if name in self.files and is_alias(name, path)], ref)

    def _ran(self, run: Ran, ref: str, depth: int) -> None:
        """A script that the agent wrote may change other files."""
        for path in [path for path in self.files if any(may_name(script, path) for script in run.scripts)]:
            script = self.files[path]
            for event in changes_by("\n".join(fragment.text for fragment in script.fragments), run.command):
                self._apply(event, ref, depth)
            self.files[path] = script

    def _names_of(self, name: str) -> list[str]:
        return [path for path in self.files if path == name or is_alias(name, path)]

    def _doubt(self, paths: Sequence[str], ref: str) -> None:
        for path in paths:
            self.files[path] = self.files[path].doubted(ref)

    def _touch(self, path: str, weight: float, lines: frozenset[str] = frozenset()) -> None:
        self.files[path] = self.files.pop(path)
        self.touches[path] = (*self.touches.get(path, ())[-MOST_TOUCHES:], Touch(self.now, weight, lines))
        if len(self.files) > MOST_FILES:
            oldest = next(iter(self.files))
            del self.files[oldest], self.touches[oldest]
