"""Reading the listings that show a folder by position: indented trees and `ls -R`."""

from __future__ import annotations

import re

Entry = tuple[str, str]  # a folder with its closing slash, and a name in it; no folder for a remark of the tool's

BRANCH = re.compile(r"((?:[│|][ \xa0]{3}|[ \xa0]{4})*+(?:[├└]──|[|`]--) | *+- (?=\S+$))(\S.*)")
FOLDER_TITLE = re.compile(r"[^\s:]++:$")
DEEPEST = 50


def tree_entries(lines: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    # The first line names the folder that is listed, unless it is one entry among others.
    root = lines[0].removeprefix("- ").strip()
    has_root = " " not in root and not any(line.startswith("- ") for line in lines[1:])
    parents = [(-1, root.rstrip("/") + "/" if has_root else "./")]
    for line in lines[has_root:]:
        if not (branch := BRANCH.match(line)):
            entries.append(("", line.strip()))
            continue
        indent, name = len(branch[1]), branch[2]
        while parents[-1][0] >= indent:
            parents.pop()
        folder = parents[-1][1]
        entries.append((folder, name))
        if len(parents) < DEEPEST:
            parents.append((indent, f"{folder.removeprefix('./')}{name.rstrip('/')}/"))
    return entries


def titled_entries(lines: list[str]) -> list[Entry]:
    """The names under each `folder:` line."""
    entries: list[Entry] = []
    folder = "./"
    for line in lines:
        if line.endswith(":\n"):
            folder = line[:-2].rstrip("/") + "/"
        elif not line.startswith("total "):
            entries.append((folder, line[:-1]))
    return entries
