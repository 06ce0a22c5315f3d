"""Regular expressions that cost nothing until they are used. Compiling them all would double the time to start."""

from __future__ import annotations

import re
from typing import Any, cast


class _Uncompiled:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, found)  # later calls go straight to the compiled pattern
        return found


def lazy(source: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, for use through the pattern's own methods."""
    return cast("re.Pattern[str]", _Uncompiled(source, flags))
