"""The several names that one file goes by."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache

_DRIVE = re.compile(r"[A-Za-z]:/")


def path_in(folder: str, path: str) -> str:
    """With forward slashes, which Windows takes too."""
    path = path.strip().replace("\\", "/")
    path = posixpath.normpath(path if is_absolute(path) else posixpath.join(folder, path))
    return path[0].upper() + path[1:] if _DRIVE.match(path) else path


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "~/")) or _DRIVE.match(path) is not None


def may_name(name: str, path: str) -> bool:
    """The folder that a relative name starts from is not known. `name` may hold stars."""
    name, path = _rooted(name), _rooted(path)
    if path.endswith(name) or name.endswith(path):
        return True
    if "*" not in name:
        return False
    parts = name.split("/")
    star = next(index for index, part in enumerate(parts) if "*" in part)
    pattern = "/".join(parts[max(star - 1, 1) :]).replace("**/", "*").replace("[", "[[]")
    return fnmatchcase(path, f"*/{pattern}")


def is_alias(name: str, path: str) -> bool:
    """Whether one is most likely the other in full."""
    return is_absolute(name) != is_absolute(path) and "*" not in name and may_name(name, path)


@lru_cache(maxsize=4096)
def _rooted(path: str) -> str:
    return "/" + "/".join(part for part in path.split("/") if part not in ("", ".", "..", "~"))
