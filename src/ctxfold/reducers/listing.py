"""Lists of paths, trees and grep's output: grouped by folder or by file, with counts."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from ctxfold.reducers.excerpt import excerpt, one_of_each_first
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import LINE, NEARLY_ALL, SOME, Reduction

Entry = tuple[str, str]  # a folder with its closing slash or a file, and a name or line in it; "" for a tool's remark

_BRANCH = re.compile(r"((?:[│|][ \xa0]{3}|[ \xa0]{4})*+(?:[├└]──|[|`]--) | *+- (?=\S+$))(\S.*)")
_FOLDER_TITLE = re.compile(r"[^\s:]++:$")
_PATH = re.compile(r"[^\s:\"'<>=,;()，。！？；：]+$|[\w.~-]*/[^\t:\"<>=,;]+\.\w{1,8}$|[A-Z]:\\[^:]+$")
_HIT = re.compile(r"((?:[A-Z]:)?[^\s:]*[./][^\s:]*[^\s:\d]\d?)::?(?!//)|([^\s:]+?\.[A-Za-z]\w{0,7})-(?=\d+-)")
_DEFINED = re.compile(r"\b(?:defp?|class|function|func|fn|interface|struct|enum|type|const) (\w++)")
_SIGN_OF_A_PATH = re.compile(r"[/\\]|\.[A-Za-z]\w{0,7}$")
_LONG_FORM = re.compile(r"[-dl][-rwxsStT]{9}|total \d")


def reduce_tree(reduction: Reduction) -> str | None:
    sample = reduction.sample
    # A list with dashes is a tree only if some of its items are marked as folders.
    if reduction.has(NEARLY_ALL, _BRANCH.match) and any(s[-1] == "/" or "── " in s or "-- " in s for s in sample):
        return _reduce(reduction, _tree_entries(reduction.lines), ", ")
    is_ls = any("/" in line and _FOLDER_TITLE.match(line) for line in sample) and _FOLDER_TITLE.match(sample[0])
    if not (is_ls and reduction.has(NEARLY_ALL, lambda line: _PATH.match(line.rstrip(":")) or _LONG_FORM.match(line))):
        return None
    return _reduce(reduction, _titled_entries(reduction.lines), "\n" if any(map(_LONG_FORM.match, sample)) else ", ")


def reduce_paths(reduction: Reduction) -> str | None:
    if not (reduction.has(NEARLY_ALL, _PATH.match) and reduction.has(SOME, _SIGN_OF_A_PATH.search)):
        return None
    return _reduce(reduction, map(_path_entry, reduction.lines), ", ")


def reduce_hits(reduction: Reduction) -> str | None:
    if not reduction.has(NEARLY_ALL, lambda line: line == "--" or ((hit := _HIT.match(line)) and line[hit.end() :])):
        return None
    return _reduce(reduction, (_hit_entry(line) for line in reduction.lines if line != "--\n"), "\n")


def _hit_entry(line: str) -> Entry:
    return (hit[1] or hit[2], line[hit.end() : -1]) if (hit := _HIT.match(line, 0, LINE)) else ("", line[:-1])


def _path_entry(line: str) -> Entry:
    if " " in line and not _PATH.match(line, 0, LINE):
        return "", line[:-1]
    cut = max(line.rfind("/", 0, -2), line.rfind("\\", 0, -2)) + 1
    return line[:cut] or "./", line[cut:-1]


def _tree_entries(lines: list[str]) -> Iterator[Entry]:
    # The first line names the folder that is listed, unless it is one entry among others.
    root = lines[0].removeprefix("- ").strip()
    has_root = " " not in root and not any(line.startswith("- ") for line in lines[1:])
    parents = [(-1, root.rstrip("/") + "/" if has_root else "./")]
    for line in lines[has_root:]:
        if not (branch := _BRANCH.match(line, 0, LINE)):
            yield "", line.strip()
            continue
        indent, name = len(branch[1]), branch[2]
        while parents[-1][0] >= indent:
            parents.pop()
        yield (folder := parents[-1][1]), name
        parents.append((indent, f"{folder.removeprefix('./')}{name.rstrip('/')}/"))


def _titled_entries(lines: list[str]) -> Iterator[Entry]:
    """The names under each `folder:` line of `ls -R`."""
    folder = "./"
    for line in lines:
        if line.endswith(":\n"):
            folder = line[:-2].rstrip("/") + "/"
        elif not line.startswith("total "):
            yield folder, line[:-1]


def _reduce(reduction: Reduction, entries: Iterable[Entry], separator: str) -> str | None:
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for group, name in entries:
        if name:
            groups[group].append(name)
    remarks = groups.pop("", [])
    root = _common_folder(min(groups), max(groups)) if len(groups) > 1 else ""
    pieces, above = [f"Under {root}\n" if root else ""], [0]
    titles: dict[int, str] = {}
    for group, names in groups.items():
        titles[title := len(pieces)] = group = group[len(root) :] or "./"
        pieces.append(f"{group} ({len(names):,}):{separator[-1]}")
        pieces += [*(name + separator for name in names[:-1]), names[-1] + "\n"]
        above += [0, *[title] * len(names)]
    listed = [n for n in range(1, len(pieces)) if n not in titles]
    scores = Index(f"{titles[above[n]]} {pieces[n]}" for n in listed).scores(reduction.query.terms)
    # Every hit has the name that was searched for, so no score finds the one that defines it.
    searched = reduction.query.names
    defining = [n for n in listed if searched and (d := _DEFINED.search(pieces[n])) and d[1].lower() in searched]
    # What `grep -C` adds to a hit has a dash after its number.
    ranked = sorted(listed, key=lambda n: pieces[n].lstrip("0123456789").startswith("-"))
    # Groups take turns, and so do top folders, so that one such as node_modules hides no other.
    ranked = one_of_each_first(one_of_each_first(ranked, above.__getitem__), lambda n: titles[above[n]].split("/")[0])
    return excerpt(
        reduction,
        [*pieces, *(remark + "\n" for remark in remarks)],
        [defining, range(len(pieces), len(pieces) + len(remarks))[:2]],
        [(listed[n] for n in good_matches(scores)), ranked],
        needs=lambda n: above[n : n + 1],
        unit="entries" if separator == ", " else "lines",
        remark=f"in {len(groups):,} groups" if len(groups) > 1 else "",
        titles={0, *titles},
    )


def _common_folder(first: str, last: str) -> str:
    start = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False)))
    return start[: max(start.rfind("/"), start.rfind("\\")) + 1] if len(start) > len("Under ./") else ""
