"""Lists of paths, trees and grep's output: grouped by folder or by file, with counts."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ctxfold.reducers.folders import BRANCH, FOLDER_TITLE, Entry, titled_entries, tree_entries
from ctxfold.reducers.query import NAME_WEIGHT, Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import GAP, PATIENCE, clip

# Telling a listing, as shares of the lines.
LISTING_SHARE = 0.85  # are entries
PATH_SHARE = 0.3  # have a slash or an extension, which a list of words has not
HIT_SHARE = 0.8  # are led by a file's name
TITLE_SHARE = 0.6  # if more end in a colon, the text is YAML and not `ls -R`

# Spending the room.
MATCH_SHARE = 0.4
GOOD_MATCH = 0.6
LONGEST_HIT = 60
MOST_DEFINITIONS = 3
# A folder that holds everything is named only once, if it has this many characters.
SHORTEST_ROOT = 12
# Groups that get no line of their own are counted by the folders above them, in this much room.
REST_SHARE = 0.15

_PATH = re.compile(r"[^\s:\"'<>=,;()，。！？；：]+$|[\w.~-]*/[^\t:\"<>=,;]+\.\w{1,8}$|[A-Z]:\\[^:]+$")
_HIT = re.compile(r"((?:[A-Z]:)?[^\s:]*[./][^\s:]*[^\s:\d]\d?)::?(?!//)|([^\s:]+?\.[A-Za-z]\w{0,7})-(?=\d+-)")
_DEFINED = re.compile(r"\b(?:defp?|class|function|func|fn|interface|struct|enum|type|const) (\w++)")
_SIGN_OF_A_PATH = re.compile(r"[/\\]|\.[A-Za-z]\w{0,7}$")
_CONTEXT_LINE = re.compile(r"[^\s:]+-\d+-")  # what `grep -C` adds to a hit
_LONG_FORM = re.compile(r"[-dl][-rwxsStT]{9}|total \d")
_VENDORED = re.compile(
    r"node_modules|site-packages|__pycache__|(?:^|/)(?:\.git|\.venv|vendor|dist|_?build|deps|target)/"
)


def reduce_tree(reduction: Reduction) -> str | None:
    # A list with dashes is a tree only if some of its items are marked as folders.
    if reduction.mostly(BRANCH.match, LISTING_SHARE) and any(
        s[-1] == "/" or "── " in s or "-- " in s for s in reduction.sample
    ):
        return _Listing(reduction, tree_entries(reduction.lines), are_hits=False).reduce()
    if reduction.sample and FOLDER_TITLE.match(reduction.sample[0]) and _is_ls(reduction):
        return _Listing(reduction, titled_entries(reduction.lines), are_hits=False).reduce()
    return None


def _is_ls(reduction: Reduction) -> bool:
    names = reduction.share(lambda line: _PATH.match(line) or _LONG_FORM.match(line))
    titles = reduction.share(FOLDER_TITLE.match)
    is_nested = reduction.share(lambda line: "/" in line and FOLDER_TITLE.match(line))
    return names + titles > LISTING_SHARE and titles < TITLE_SHARE and is_nested > 0


def reduce_paths(reduction: Reduction) -> str | None:
    if not (reduction.mostly(_PATH.match, LISTING_SHARE) and reduction.mostly(_SIGN_OF_A_PATH.search, PATH_SHARE)):
        return None
    entries = []
    for line in reduction.lines:
        cut = max(line.rfind("/", 0, -2), line.rfind("\\", 0, -2)) + 1
        is_remark = " " in line and not _PATH.match(line, 0, 300)
        entries.append(("", line[:-1]) if is_remark else (line[:cut] or "./", line[cut:-1]))
    return _Listing(reduction, entries, are_hits=False).reduce()


def reduce_hits(reduction: Reduction) -> str | None:
    if not reduction.mostly(_is_hit, HIT_SHARE):
        return None
    entries = [
        (hit[1] or hit[2], line[hit.end() : -1]) if (hit := _HIT.match(line, 0, 300)) else ("", line[:-1])
        for line in reduction.lines
        if line != "--\n"
    ]
    return _Listing(reduction, entries, are_hits=True).reduce()


def _is_hit(line: str) -> bool:
    return line == "--" or bool((hit := _HIT.match(line)) and line[hit.end() :])


def _definitions(hits: list[Entry], terms: dict[str, float]) -> Iterator[int]:
    """Every hit has the name that was searched for, so no score finds the one that defines it."""
    for index, (_, line) in enumerate(hits):
        if (defined := _DEFINED.search(line, 0, 200)) and terms.get(defined[1].lower(), 0) >= NAME_WEIGHT:
            yield index


class _Listing:
    def __init__(self, reduction: Reduction, entries: list[Entry], *, are_hits: bool) -> None:
        self._reduction, self._unit = reduction, "lines" if are_hits else "entries"
        self._entries = entries = [entry for entry in entries if entry[1]]
        self._groups: defaultdict[str, list[int]] = defaultdict(list)
        for index, (group, _) in enumerate(entries):
            self._groups[group].append(index)
        if any(map(_CONTEXT_LINE.match, reduction.sample)):
            for indexes in self._groups.values():
                indexes.sort(key=lambda index: entries[index][1].lstrip("0123456789").startswith("-"))
        root = _common_folder([group for group in self._groups if group])
        self._root = root if len(root) >= SHORTEST_ROOT else ""
        scores = Index(f"{group[len(self._root) :]} {name}\n" for group, name in entries).scores(reduction.query.terms)
        self._matches = best_first(scores, GOOD_MATCH)
        if are_hits:
            self._matches[:0] = islice(_definitions(entries, reduction.query.terms), MOST_DEFINITIONS)
        self._ranked = self._spread()
        self._separator = ", " if not (are_hits or any(map(_LONG_FORM.match, reduction.sample))) else "\n "
        self._remark = f"in {named:,} groups" if (named := sum(map(bool, self._groups))) > 1 else ""

    def reduce(self) -> str | None:
        total = len(self._entries)
        return self._reduction.within(
            self._write, f"{self._reduction.note(total, total, self._unit, self._remark)}\nUnder {self._root}"
        )

    def _write(self, room: int) -> str | None:
        kept: dict[str, dict[int, str]] = {}
        count = self._reduction.tokenizer.count
        left = room

        def fill(indexes: Iterable[int], floor: float) -> None:
            nonlocal left
            refused = 0
            for index in indexes:
                group, name = self._entries[index]
                if index in kept.get(group, ()):
                    continue
                name = clip(name, LONGEST_HIT, self._reduction.tokenizer)
                cost = count(self._separator + name) + (0 if group in kept else count(self._title(group)) + 2)
                if cost <= left - floor:
                    kept.setdefault(group, {})[index], left = name, left - cost
                elif (refused := refused + 1) >= PATIENCE:
                    return

        fill(self._matches[:1], 0)
        fill(self._matches, room * (1 - MATCH_SHARE))
        fill((self._groups[group][0] for group in self._ranked), room * REST_SHARE)
        rest = self._rest([group for group in self._groups if group and group not in kept], left)
        left -= count(rest)
        fill(chain(self._matches, self._in_turns(list(kept))) if not rest else self._in_turns(list(kept)), 0)
        if not kept:
            return None
        total = len(self._entries)
        note = self._reduction.note(total - sum(map(len, kept.values())), total, self._unit, self._remark)
        groups = (self._group(group, kept[group]) for group in self._groups if group in kept)
        return "\n".join(filter(None, (note, self._root and f"Under {self._root}", *groups, rest)))

    def _spread(self) -> list[str]:
        """The project's own groups first, and one from every top folder before a second from any."""
        seen: Counter[str] = Counter()
        keys = {}
        for group in sorted(self._groups, key=lambda group: group.count("/")):
            top = group[: group.find("/", len(self._root) + 2) + 1]
            keys[group] = (bool(_VENDORED.search(group)), seen[top])
            seen[top] += 1
        return sorted(keys, key=keys.__getitem__)

    def _title(self, group: str) -> str:
        return f"{group[len(self._root) :] or './'} ({len(self._groups[group]):,}):" if group else ""

    def _group(self, group: str, kept: dict[int, str]) -> str:
        names = [kept[index] for index in sorted(kept)] + [GAP] * (len(kept) < len(self._groups[group]))
        if not group:  # lines that name no place, such as the tool's own remarks
            return "\n".join(names)
        return self._title(group) + self._separator.lstrip(",") + self._separator.join(names)

    def _in_turns(self, groups: list[str]) -> Iterator[int]:
        """The first entry of each group, then the second of each, and so on."""
        turn = 0
        while groups := [group for group in groups if turn < len(self._groups[group])]:
            yield from (self._groups[group][turn] for group in groups)
            turn += 1

    def _rest(self, groups: list[str], room: int) -> str:
        """The groups that are not shown, counted by their top folder."""
        tops: Counter[str] = Counter()
        shared = max(len(_common_folder(groups)), len(self._root))
        for group in groups:
            top = group[len(self._root) : group.find("/", shared) + 1 or None]
            tops[top or "./"] += len(self._groups[group])
        counts = ", ".join(f"{top} ({count:,})" for top, count in islice(tops.most_common(), room))
        rest = clip(f"More under: {counts}", room, self._reduction.tokenizer) if tops and room > 8 else ""
        # Half a name or half a count would be a wrong one.
        if rest.endswith(GAP):
            whole = rest.rpartition("), ")[0]
            return f"{whole}), {GAP}" if whole else ""
        return rest


def _common_folder(groups: list[str]) -> str:
    """The folder that they all lie in, with its closing slash."""
    if len(groups) < 2:
        return ""
    first, last = min(groups), max(groups)
    shared = next((i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
    return first[: max(first.rfind("/", 0, shared), first.rfind("\\", 0, shared)) + 1]
