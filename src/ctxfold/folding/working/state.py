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
from ctxfold.folding.working.shell import changes_by
from ctxfold.history import Entry, Output, Round, Voice

MOST_FILES, MOST_COMMANDS, MOST_DRAFTS, MOST_TOUCHES = 48, 120, 40, 16
# How strongly each says that the same lines will be needed again.
READ, WRITTEN, EDITED, QUOTED, NAMED = 1.0, 1.0, 0.7, 0.7, 0.3
LEAST_CHECKLIST = 2
MOST_SPEECH = 40_000  # characters

_CHECKBOX = re.compile(r"^ *(?:[-*]|\d+\.) \[[ xX~-]\] .+", re.MULTILINE)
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
    failure: Command | None = None  # until a command like it succeeds
    plan: tuple[str, str, int] | None = None  # text, ref and depth

    def copy(self) -> State:
        return replace(self, **{name: copy.copy(getattr(self, name)) for name in ("files", "touches", "commands")})

    def absorb(self, round_: Round, events: Sequence[tuple[Output, Event]]) -> None:
        self.now += 1
        for entry in round_.entries:
            if entry.voice in (Voice.USER, Voice.ASSISTANT) and (text := entry.message.text[:MOST_SPEECH]):
                self._hear(text)
                if entry.voice is Voice.ASSISTANT:
                    self._take_reply(entry, text, ends_in_command=bool(round_.calls) and not round_.calls[-1].id)
        for output, event in events:
            self._apply(event, output.ref, output.entry.depth)

    def _take_reply(self, entry: Entry, text: str, *, ends_in_command: bool) -> None:
        if "] " in text and len(steps := _CHECKBOX.findall(text)) >= LEAST_CHECKLIST:
            self.plan = ("\n".join(steps), entry.ref, entry.depth)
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
                if event.written:
                    self._doubt_other_names(event.path, ref)
                self.files[event.path] = self.files.get(event.path, File()).seen(event, ref, depth)
                lines = frozenset() if event.whole else telling(event.lines)
                self._touch(event.path, WRITTEN if event.written else READ, lines)
            case Edited():
                self._doubt_other_names(event.path, ref)
                file = self.files[event.path] = self.files.get(event.path, File()).edited(event, ref, depth)
                new = [line.text for fragment in file.fragments for line in fragment.lines if line.depth == depth]
                self._touch(event.path, EDITED, telling([*new, *event.new.split("\n")]))
            case Changed():
                for path in self._named(event.paths) if event.paths else list(self.files):
                    self.files[path] = self.files[path].doubted(ref)
            case Removed():
                for path in self._named((event.path,)):
                    file = self.files[path]
                    self.files[path] = replace(file, removed_by=ref) if file.written else File()
            case Ran():
                self._ran(event, ref, depth)
            case Planned():
                self.plan = (event.text, ref, depth)

    def _ran(self, run: Ran, ref: str, depth: int) -> None:
        earlier = self.commands.pop(run.command, None)
        times = (*earlier.times[-MOST_TOUCHES:], self.now) if earlier else (self.now,)
        self.commands[run.command] = command = Command(run, times, depth)
        if len(self.commands) > MOST_COMMANDS:
            del self.commands[next(iter(self.commands))]
        if run.only_looks:
            return
        if run.failed:
            self.failure = command
        elif self.failure and _gist(self.failure.run.command) == _gist(run.command):
            self.failure = None
        for path in [path for path in self.files if posixpath.basename(path) in run.command]:
            self._touch(path, NAMED)
            if re.search(
                rf"(?:python[\d.]*|node|bash|sh|ruby|\./) ?\S*{re.escape(posixpath.basename(path))}", run.command
            ):
                script = "\n".join(fragment.text for fragment in self.files[path].fragments)
                for event in changes_by(script):
                    if isinstance(event, Changed):
                        self._apply(event, ref, depth)

    def _named(self, names: Sequence[str]) -> list[str]:
        """One file goes by a relative and an absolute path."""
        ends = [f"/{posixpath.normpath(name).lstrip('./')}" for name in names]
        rooted = {path: f"/{path.lstrip('./')}" for path in self.files}
        return [path for path, own in rooted.items() if any(own.endswith(end) or end.endswith(own) for end in ends)]

    def _doubt_other_names(self, path: str, ref: str) -> None:
        for other in self._named((path,)):
            if other.startswith("/") != path.startswith("/"):
                self.files[other] = self.files[other].doubted(ref)

    def _touch(self, path: str, weight: float, lines: frozenset[str] = frozenset()) -> None:
        self.files[path] = self.files.pop(path)
        self.touches[path] = (*self.touches.get(path, ())[-MOST_TOUCHES:], Touch(self.now, weight, lines))
        if len(self.files) > MOST_FILES:
            oldest = next(iter(self.files))
            del self.files[oldest], self.touches[oldest]


def _gist(command: str) -> list[str]:
    """The program and its first argument, so that `pytest -q` after a fix clears the failure of `pytest -x`."""
    last = command.split("|")[0].split("&&")[-1]
    return [word for word in last.split() if not word.startswith(("-", "2>"))][:2]
