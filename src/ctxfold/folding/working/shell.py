"""What a shell command does to files, as far as its text shows."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from ctxfold.folding.working.events import Changed, Event, Removed, Seen
from ctxfold.folding.working.listing import views
from ctxfold.folding.working.patches import patch_events

_PATH = r"""["']?(?P<path>(?!-)[\w./@+~-]+)["']?"""
_FOLDER = re.compile(r"""\s*cd ["']?([\w./@+~-]+)["']? *(?:&&|;|\n)\s*""")
_RANGE = r"""sed -n ["']?(?P<first>\d{1,7})(?:,\d+)?p["']?"""
_WHOLE = re.compile(rf"(?:cat(?: -n)?|nl(?: -ba)?) {_PATH}")
_PARTS = [
    re.compile(pattern)
    for pattern in (
        rf"{_RANGE} {_PATH}(?: \| (?:cat -n|nl.*)(?P<renumbered>))?",
        rf"(?:cat(?: -n)?|nl(?: -ba)?) {_PATH} \| (?:{_RANGE}|(?P<head>head)[ n\d-]*|tail[ n\d+-]*)",
        rf"(?:(?P<head>head)|tail) (?:-n ?\+?\d+ |-\d+ )?{_PATH}",
    )
]
_HEREDOC = re.compile(r"""(?<!<)<<-? *(?P<quote>["']?)(?P<end>\w+)(?P=quote)[^\n]*\n""")
_WRITES = re.compile(rf"\b(?:cat\b[^>|\n]*>(?!>)|tee) *{_PATH}")
_REMOVES = re.compile(r"(?:^|&&|;)\s*(?:git )?rm ((?:[\w./@+~-]+ ?)+)", re.MULTILINE)
_REDIRECT = re.compile(rf"(?<![\d=<-])>>? *{_PATH}")
_CHANGES_NAMED = re.compile(
    r"\b(?:sed|perl)\b[^|;&\n]{0,200}? -\w{0,4}i|\b(?:mv|cp|tee|truncate|patch|ed)\s|\.write\w*\(|\bwriteFile"
)
_CHANGES_ALL = re.compile(
    r"\bgit (?:checkout(?! -b)|switch(?! -c)|restore|reset --hard|stash(?! list)|pull|merge|rebase|apply|revert"
    r"|cherry-pick)\b|\b(?:ruff|mix|cargo|go|deno|terraform) (?:format|fmt)\b(?! --(?:check|diff))"
    r"|\b(?:black|isort|rustfmt) (?!--check)| --(?:fix|write)\b|\bpatch -p\d"
)
_FILE_NAME = re.compile(r"(?<![\w./@+~-])[\w./@+~-]*\w\.[A-Za-z]\w{0,7}(?![\w/(])")
_LOOKS = re.compile(r"(?:cat|nl|sed -n|head|tail|grep|rg|ls|find|wc|which|tree|git (?:status|diff|log|show|grep))\b")


def only_looks(command: str) -> bool:
    rest = _in_folder(command)[1]
    return _LOOKS.match(rest) is not None and "<<" not in rest and not _REDIRECT.search(rest)


def shell_events(command: str, output: str, *, failed: bool) -> tuple[list[Event], str]:
    """The events, and the command without the bodies of the files that it writes."""
    folder, rest = _in_folder(command)
    if (seen := _read(rest, folder, output)) is not None:
        by_number = rest.startswith(("nl ", "cat -n"))
        return [] if failed else [replace(view, by_number=by_number) for view in seen], command
    events: list[Event] = []
    shown, unread, position = [], [], 0
    while opening := _HEREDOC.search(rest, position):
        closing = re.compile(rf"^\t*{opening['end']}$", re.MULTILINE).search(rest, opening.end())
        if not closing:
            break
        line_start = max(rest.rfind("\n", position, opening.start()) + 1, position)
        line, body = rest[line_start : opening.end()], rest[opening.end() : closing.start()]
        if written := list(_heredoc_events(line, body, folder, is_literal=bool(opening["quote"]), failed=failed)):
            events += written
        shown.append(rest[position : opening.end() - 1 if written else closing.end()])
        unread.append(rest[position : line_start if written else closing.end()])
        position = closing.end()
    changes = changes_by("".join(unread) + rest[position:], folder)
    return [*events, *changes], "".join(shown) + rest[position:] if events else command


def changes_by(code: str, folder: str = "") -> Iterator[Event]:
    """Also for the text of a script. It errs toward a change: a view wrongly doubted costs only a second read."""
    named = tuple(dict.fromkeys(_FILE_NAME.findall(code)))
    if _CHANGES_ALL.search(code) or (named and _CHANGES_NAMED.search(code)):
        yield Changed(named)
    elif targets := tuple(match["path"] for match in _REDIRECT.finditer(code) if match["path"] in named):
        yield Changed(targets)
    for match in _REMOVES.finditer(code):
        yield from (Removed(_joined(folder, word)) for word in match[1].split() if not word.startswith("-"))


def _in_folder(command: str) -> tuple[str, str]:
    match = _FOLDER.match(command)
    return (match[1], command[match.end() :].strip()) if match else ("", command.strip())


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def _read(command: str, folder: str, output: str) -> list[Seen] | None:
    if match := _WHOLE.fullmatch(command):
        return views(_joined(folder, match["path"]), output, 1, whole=True)
    for pattern in _PARTS:
        if match := pattern.fullmatch(command):
            found = match.groupdict()
            first = int(found.get("first") or bool(found.get("head"))) or None
            seen = views(_joined(folder, match["path"]), output, first, whole=False)
            renumbered = found.get("renumbered") is not None
            return [Seen(view.path, first, view.lines) for view in seen[:1]] if renumbered else seen
    return None


def _heredoc_events(line: str, body: str, folder: str, *, is_literal: bool, failed: bool) -> Iterator[Event]:
    target = _WRITES.search(line)
    if not target and not failed and ("patch" in line.partition("<<")[0] or "git apply" in line):
        yield from patch_events(body)
    if target and (is_literal or not re.search(r"[$`\\]", body)):
        lines = tuple(body.removesuffix("\n").split("\n"))
        yield Seen(_joined(folder, target["path"]), 1, lines, whole=True, written=True)
