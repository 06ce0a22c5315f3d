"""Grouping warnings, since a thousand logs give the same few a thousand times."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

_NAME = re.compile(r"^.*: (?=Skipped |Left out |Undid )|^.*?: ")  # of the log
_PARTICULARS = re.compile(r"\w{0,40}\d[\w-]*|s\b")  # counts, places, ids and plurals


def alike(warnings: Iterable[str]) -> list[tuple[str, int]]:
    """The first warning of each kind, and how many more there are of it."""
    kinds = defaultdict(list)
    for warning in warnings:
        kinds[_PARTICULARS.sub("", _NAME.sub("", warning, count=1))].append(warning)
    return [(first, len(rest)) for first, *rest in kinds.values()]
