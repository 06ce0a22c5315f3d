"""The files, commands, plan and last failure of an agent's work, and how much attention each has had."""

from __future__ import annotations

import copy
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ctxfold.folding.working.events import Changed, Edited, Event, Planned, Ran, Removed, Seen
from ctxfold.folding.working.files import File, telling
from ctxfold.folding.working.paths import is_alias, may_name, path_in
from ctxfold.folding.working.plans import checklist_in
from ctxfold.folding.working.shell import changes_by
from ctxfold.history import Entry, Output, Round, Voice

MOST_FILES, MOST_COMMANDS, MOST_DRAFTS, MOST_TOUCHES = 48, 120, 40, 16
# How strongly each says that the same lines will be needed again.
READ, WRITTEN, EDITED, QUOTED, NAMED = 1.0, 1.0, 0.7, 0.7, 0.3
# A failure is over when the work has gone on without it: after so many other commands went well.
MOVED_ON, MOVED_ON_AFTER_A_CHANGE = 5, 2
PLAN_LIFE = 80  # rounds; a plan that is left alone for longer is done with
MOST_NAMES = 200  # in one change; more stand for every file
MOST_SPEECH = 40_000  # characters

_CHANGED_BY_USER = re.compile(r"<system-reminder>\s*Note: ([^\n]{1,400}?) was modified")
_FENCED = re.compile(r"^```[^`\n]*\n((?:(?!```)[^\n]*\n)+)```", re.MULTILINE)
_NUMBER = re.compile(r"^\s*\d+[:\t] ?")


class Touch(NamedTuple):
    time: int  # in rounds
    weight: float
    lines: frozenset[str] = frozenset()  # none for the file as a whole


@dataclass(frozen=True, slots=True)
class Command:
    run: Ran  # the latest
    times: tuple[int, ...]
    depth: int


class Failure(NamedTuple):
    command: Command
    changed_by: str = ""  # the ref of the first change to a file since
    successes: int = 0  # of other commands since


class Plan(NamedTuple):
    text: str
    ref: str
    depth: int
    time: int


class Draft(NamedTuple):
    """Code in a reply, which was not run and may be in no file."""

    code: str
    ref: str
    depth: int
    time: int


@dataclass
class State:
    now: int = 0
    files: dict[str, File] = field(default_factory=dict)  # the latest touched last
    touches: dict[str, tuple[Touch, ...]] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=dict)
    drafts: tuple[Draft, ...] = ()
    failure: Failure | None = None
    plan: Plan | None = None

    def copy(self) -> State:
        return replace(self, **{name: copy.copy(getattr(self, name)) for name in ("files", "touches", "commands")})

    def absorb(self, round_: Round, events: Sequence[tuple[Output, Event]]) -> None:
        self.now += 1
        if self.plan and self.now - self.plan.time > PLAN_LIFE:
            self.plan = None
        for entry in round_.entries:
            if entry.voice in (Voice.USER, Voice.ASSISTANT) and (text := entry.message.text[:MOST_SPEECH]):
                self._hear(text)
                if entry.voice is Voice.ASSISTANT:
                    self._take_reply(entry, text, ends_in_command=bool(round_.calls) and not round_.calls[-1].id)
        for output, event in events:
            self._apply(event, output.ref, output.entry.depth)
        for entry in round_.entries:
            for text in (entry.message.text, *(result.text for result in entry.message.results)):
                if paths := _CHANGED_BY_USER.findall(text):
                    self._apply(Changed(tuple(path_in("", path) for path in paths)), entry.ref, entry.depth)

    def _take_reply(self, entry: Entry, text: str, *, ends_in_command: bool) -> None:
        for planned in checklist_in(text):
            self._apply(planned, entry.ref, entry.depth)
        if "```" in text:
            blocks = _FENCED.findall(text)[: -1 if ends_in_command else None]
            drafts = (Draft(code.rstrip(), entry.ref, entry.depth, self.now) for code in blocks)
            self.drafts = (*self.drafts, *drafts)[-MOST_DRAFTS:]

    def _hear(self, text: str) -> None:
        quoted = telling([_NUMBER.sub("", line) for line in text.split("\n")]) if "```" in text else frozenset()
        for path, file in list(self.files.items()):
            lines = (line.text.strip() for fragment in file.fragments for line in fragment.lines)
            if quoted and len(found := quoted.intersection(lines)) > 1:
                self._touch(path, QUOTED, found)
            elif posixpath.basename(path) in text:
                self._touch(path, NAMED)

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
            case Ran():
                self._ran(event, ref, depth)
            case Planned():
                self.plan = Plan(event.text, ref, depth, self.now) if event.text else None

    def _seen(self, view: Seen, ref: str, depth: int) -> None:
        for other in self._names_of(view.path) if view.whole else ():
            if other != view.path:
                del self.files[other], self.touches[other]
        if view.written:
            self._note_change(ref)
        self.files[view.path] = self.files.get(view.path, File()).seen(view, ref, depth)
        self._touch(view.path, WRITTEN if view.written else READ, frozenset() if view.whole else telling(view.lines))

    def _edited(self, edit: Edited, ref: str, depth: int) -> None:
        names = self._names_of(edit.path)
        holders = [path for path in names if self.files[path].holds(edit)]
        path = holders[0] if len(holders) == 1 and edit.path not in self.files else edit.path
        self._doubt([other for other in names if other != path], ref)
        self._note_change(ref)
        file = self.files[path] = self.files.get(path, File()).edited(edit, ref, depth)
        new = [line.text for fragment in file.fragments for line in fragment.lines if line.depth == depth]
        self._touch(path, EDITED, telling([*new, *edit.new.split("\n")]))

    def _removed(self, name: str, ref: str) -> None:
        named = [path for path in self.files if may_name(name, path)]
        for path in [name] if name in self.files else named:
            file = self.files[path]
            is_certain = path == name or (len(named) == 1 and is_alias(name, path))
            self.files[path] = (
                replace(file, removed_by=file.removed_by or ref) if file.written and is_certain else File()
            )
        self._doubt([path for path in named if name in self.files and is_alias(name, path)], ref)

    def _ran(self, run: Ran, ref: str, depth: int) -> None:
        earlier = self.commands.pop(run.command, None)
        times = (*earlier.times[-MOST_TOUCHES:], self.now) if earlier else (self.now,)
        self.commands[run.command] = command = Command(run, times, depth)
        if len(self.commands) > MOST_COMMANDS:
            del self.commands[next(iter(self.commands))]
        if run.only_looks:
            return
        changes = False
        for path in [path for path in self.files if posixpath.basename(path) in run.command]:
            self._touch(path, NAMED)
            if any(may_name(script, path) for script in run.scripts):
                script = self.files[path]
                for event in changes_by("\n".join(fragment.text for fragment in script.fragments), run.command):
                    self._apply(event, ref, depth)
                    changes = True
                self.files[path] = script
        if run.failed:
            self.failure = Failure(command)
        elif run.gists and not changes:
            self.failure = self.failure and _after_success(self.failure, run)
            # Listed without the run that went well, it would look like a failure that stands.
            for old in [old.run for old in self.commands.values() if old.run.failed and old.run.gists == run.gists]:
                del self.commands[old.command]

    def _names_of(self, name: str) -> list[str]:
        return [path for path in self.files if path == name or is_alias(name, path)]

    def _doubt(self, paths: Sequence[str], ref: str) -> None:
        for path in paths:
            self.files[path] = self.files[path].doubted(ref)
            self._note_change(ref)

    def _note_change(self, ref: str) -> None:
        if self.failure and not self.failure.changed_by:
            self.failure = self.failure._replace(changed_by=ref)

    def _touch(self, path: str, weight: float, lines: frozenset[str] = frozenset()) -> None:
        self.files[path] = self.files.pop(path)
        self.touches[path] = (*self.touches.get(path, ())[-MOST_TOUCHES:], Touch(self.now, weight, lines))
        if len(self.files) > MOST_FILES:
            oldest = next(iter(self.files))
            del self.files[oldest], self.touches[oldest]


def _after_success(failure: Failure, run: Ran) -> Failure | None:
    failed = failure.command.run.gists
    if failed and all(any(gist[: len(own)] == own for own in run.gists) for gist in failed):
        return None
    successes = failure.successes + 1
    is_over = successes >= (MOVED_ON_AFTER_A_CHANGE if failure.changed_by else MOVED_ON)
    return None if is_over else failure._replace(successes=successes)
