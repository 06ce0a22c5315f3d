"""What a shell command does to files, as far as its text shows.

It errs toward a change: a view wrongly doubted costs only a second read.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctxfold.reading.actions.events import Changed, Event, Removed, Seen
from ctxfold.reading.actions.listing import found_views, views
from ctxfold.reading.actions.patches import patch_events
from ctxfold.reading.actions.paths import path_in
from ctxfold.reading.actions.steps import MOST_STEPS, Step

# The shapes of commands that print a file, with its path taken out.
_PRINT = r"(?:cat(?: -n)?|nl -b ?a|type|Get-Content(?: -Raw| -Path| -LiteralPath)*)"
_RANGE = r"sed -n (?P<first>\d{1,7})(?:,(?:\d+|\$))?p"
_END = r"(?:(?P<head>head)|tail)(?: -n ?\+?\d+| -\d+)?"
_WHOLE = re.compile(_PRINT)
_PART = re.compile(rf"(?:{_PRINT} \| )?(?:{_RANGE}(?P<renumbered> \| (?:cat -n|nl -b ?a))?|{_END})")
_SEARCH = re.compile(r"(?:grep|rg)(?: -[nEFiw]+| -n?[ABC] ?\d+)+")

_LOOKS = re.compile(
    r"(?:cat|nl|sed(?! -i)|head|tail|grep|rg|ls|dir|find|wc|which|tree|pwd|cd|echo|sort|uniq|cut|diff|true|type"
    r"|Get-\w+|Select-\w+|git (?:status|diff|log|show|grep|ls-files))(?: |$)"
)
_REMOVERS, _MOVERS = ("rm", "unlink", "del", "Remove-Item"), ("mv", "Move-Item")
_WRITERS = ("tee", "truncate", "ed", "ex", "dos2unix", "Set-Content", "Add-Content", "Out-File")
_CHORES = (*_REMOVERS, *_MOVERS, *_WRITERS, "cp", "sed", "mkdir", "chmod", "touch", "export", "sleep", "apply_patch")
_MANIFESTS = {
    "package.json": re.compile(r"(?:npm|pnpm|yarn|bun) (?:i|install|add|remove|uninstall) "),
    "pyproject.toml": re.compile(r"(?:uv|poetry|pdm) (?:add|remove) "),
    "Cargo.toml": re.compile(r"cargo (?:add|remove) "),
    "go.mod": re.compile(r"go (?:get|mod) "),
}
_IN_PLACE = re.compile(r"\b(?:g?sed|perl|g?awk)\b[^\n]{0,200}? -(?:[A-Za-z0]{0,4}i|-in-place)")
_REWRITES = re.compile(
    r"\bgit (?:-C \S+ )?(?:checkout(?! -b)|switch(?! -c)|restore(?! --staged)|reset --hard|stash(?! list| show)|pull"
    r"|merge|rebase|apply|am|revert|cherry-pick)(?![\w-])|\b(?:ruff|mix|cargo|go|deno|dotnet|terraform|make|npm run"
    r"|pnpm|yarn) (?:format|fmt|lint:fix)\b|^(?:black|isort|rustfmt|patch|pre-commit) |^(?:gofmt -w|clang-format -i)"
    r"| --(?:fix|write)\b",
    re.MULTILINE,
)
_TRIAL = re.compile(r" --(?:check|diff|dry-run|stat)\b")
_INTERPRETER = re.compile(r"(?:python[\d.]*|py|node|tsx|bun|deno|ruby|perl|php|(?:ba|z)?sh)(?:\.exe)?")
_CODE_WRITES = re.compile(
    r"\.write\w*\(|\b(?:write|append)File|\bjson\.dump\(|\binplace=True|\bshutil\.|\bos\.(?:re(?:name|move|place))\("
    r"|\b(?:mv|cp|tee) |\*\*\* \w+ File: "
)
_CODE_WALKS = re.compile(r"\b(?:r?glob|walk|listdir|readdir\w*)\(")
_FILE_NAME = re.compile(r"(?<![\w./@+~-])[\w./@+~-]*\w\.[A-Za-z]\w{0,7}(?![\w/(])")
_NOT_WRITTEN = re.compile(r": (?:no such file or directory|permission denied|read-only file system)", re.IGNORECASE)
MOST_PATH_CHARACTERS = 400


def only_looks(steps: Sequence[Step]) -> bool:
    lines = [" ".join(step.call) for step in steps]
    writes = any(step.overwrites or step.appends for step in steps) or any(map(_IN_PLACE.match, lines))
    return not writes and all(map(_LOOKS.match, lines))


def gists(steps: Sequence[Step]) -> frozenset[tuple[str, ...]]:
    """Each program with its first argument, so that `pytest -q` after a fix clears the failure of `pytest -x`."""
    found = set()
    for step in steps:
        if not (step.piped or step.overwrites or step.call[0] in _CHORES or _LOOKS.match(" ".join(step.call))):
            words = [word.rpartition("/")[2] for word in (step.call[0], *step.operands) if word != "run"]
            found.add(tuple(words[bool(_INTERPRETER.fullmatch(step.call[0])) :][:2]))
    return frozenset(filter(None, found))


def scripts(steps: Sequence[Step]) -> tuple[str, ...]:
    """The files that it may run."""
    run = (step.operands[:1] if _INTERPRETER.fullmatch(step.call[0]) else step.call[:1] for step in steps)
    return tuple(path_in("", name) for names in run for name in names if 0 < len(name) < MOST_PATH_CHARACTERS)


def shell_events(
    steps: Sequence[Step], folder: str, output: str, *, failed: bool
) -> tuple[list[Event], tuple[tuple[int, int], ...]]:
    """The events, and where in the command stand the bodies of the files that it writes."""
    if len(steps) >= MOST_STEPS:
        return [Changed()], ()
    events: list[Event] = []
    bodies, leading = [], True
    for index, step in enumerate(steps):
        if step.call[0] == "cd":
            folder = path_in(folder, step.operands[0])[-MOST_PATH_CHARACTERS:] if step.operands else ""
            continue
        if leading and (seen := _read(steps[index:], folder, output)) is not None:
            return [] if failed else list(seen), ()
        leading = False
        refused = failed and (index == len(steps) - 1 or _was_refused(step, output))
        if written := [] if refused else list(_written(step, folder, failed=failed)):
            bodies.append(step.body_span)
        events += written or _changes(step, folder, failed=failed)
    return events, tuple(bodies)


def changes_by(code: str, arguments: str = "") -> Iterator[Changed]:
    """What a program's text says that it changes."""
    if _REWRITES.search(code):
        yield Changed()
    elif _CODE_WRITES.search(code) or _IN_PLACE.search(code):
        if _CODE_WALKS.search(code):
            yield Changed()
        elif named := _FILE_NAME.findall(f"{code} {arguments}".replace("\\n", " ").replace("\\", "/")):
            yield Changed(tuple(dict.fromkeys(named)))


def _read(steps: Sequence[Step], folder: str, output: str) -> list[Seen] | None:
    first, *filters = steps
    *words, name = first.words or [""]
    if not all(step.piped for step in filters) or any(step.overwrites or step.appends for step in steps):
        return None
    if not name or name.startswith("-") or re.search(r"[*?$`{\n]", name):
        return None
    path, rest = path_in(folder, name), [" ".join(step.words) for step in filters]
    if _SEARCH.fullmatch(options := " ".join(words[:-1])) and re.search(r"[ABC] ?\d", options):
        is_plain = posixpath.splitext(path)[1] and all(line.startswith("head") for line in rest)
        return found_views(path, output, numbered="n" in options) if is_plain else None
    shape = " | ".join((" ".join(words), *rest))
    if _WHOLE.fullmatch(shape):
        seen = views(path, output, 1, whole=True)
    elif match := _PART.fullmatch(shape):
        start = int(match["first"] or bool(match["head"])) or None
        seen = views(path, output, start, whole=False)
        if match["renumbered"]:
            return [Seen(path, start, view.lines) for view in seen[:1]]
    else:
        return None
    return [replace(view, by_number=shape.startswith(("nl ", "cat -n"))) for view in seen]


def _was_refused(step: Step, output: str) -> bool:
    lines = (line for line in output[:1000].split("\n") if _NOT_WRITTEN.search(line))
    names = ("cd:", *step.overwrites, *step.operands)
    return any(name in line for line in lines if re.search(r"\b(?:\w*sh|tee|cd):", line) for name in names)


def _written(step: Step, folder: str, *, failed: bool) -> Iterator[Event]:
    """What a here-document is known to have put into files."""
    if step.body is None or not (step.is_literal or not re.search(r"[$`\\]", step.body)):
        return
    line = " ".join(step.call)
    targets = step.overwrites if line == "cat" else step.operands if re.fullmatch(r"tee [^-].*", line) else ()
    for target in targets[:1]:
        yield Seen(path_in(folder, target), 1, tuple(step.body.removesuffix("\n").split("\n")), True, written=True)
    if not failed and re.fullmatch(r"apply_?patch|(?:git apply|patch)(?: -p\d| -v?| --whitespace=\w+)*", line):
        yield from patch_events(step.body, folder)


def _changes(step: Step, folder: str, *, failed: bool) -> Iterator[Event]:
    program, names, line = step.call[0], step.operands, " ".join(step.call)
    if program == "git" and names[:1] in (["rm"], ["mv"]) and "--cached" not in step.words:
        program, *names = names
    names = [name for name in names if len(name) < MOST_PATH_CHARACTERS]
    changed, removed = [*step.overwrites, *step.appends], []
    if program in _REMOVERS:
        removed = names
    elif program in (*_MOVERS, "cp", "Copy-Item") and names:
        *sources, target = names
        changed += (target, *(f"{target}/{posixpath.basename(source)}" for source in sources))
        removed = sources if program in _MOVERS else []
    elif program in _WRITERS or (_IN_PLACE.search(line) and program in ("sed", "gsed", "perl", "awk", "gawk", "find")):
        files = names[1:] if program == "sed" and names[1:] and names[0].startswith("$") else names  # $d is its script
        changed += ["*"] if "xargs" in step.words or program == "find" else files
    elif manifests := [name for name, adds in _MANIFESTS.items() if adds.match(" ".join(step.words))]:
        changed += manifests
    elif _INTERPRETER.fullmatch(program) or program == "apply_patch":
        yield from changes_by("\n".join((line, step.body or "")))
    elif _REWRITES.search(" ".join(word for word in step.call if " " not in word) + " ") and not _TRIAL.search(line):
        has_files = "apply" not in names and program != "patch" and any(map(_FILE_NAME.fullmatch, names))
        changed += [*names, *(f"{name}/*" for name in names)] if has_files else ["*"]
    removed = [*removed, *(f"{name}/*" for name in removed)]
    if failed:
        changed, removed = [*changed, *removed], []
    if any(re.fullmatch(r"\*|\$(?:\{?\w*\}?|\(.*\))", name) for name in changed):
        yield Changed()
    elif changed:
        yield Changed(tuple(path_in(folder, name) for name in changed if len(name) < MOST_PATH_CHARACTERS))
    yield from (Removed(path_in(folder, name)) for name in removed)
