"""A history as it came from a file, and the way back to that file's shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ctxfold.formats import FORMATS, detect, format_of_body, system_key
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Json


@dataclass(frozen=True, kw_only=True)
class Input:
    """What the file does not say is None."""

    messages: list[Json]
    system: Any = None
    tools: list[Json] | None = None
    model: str | None = None
    format: str | None = None
    times: Sequence[datetime | None] = ()  # one for each message, or none at all
    agent: str = ""  # the profile of the agent whose log it is
    warnings: tuple[str, ...] = ()
    name: str = ""  # of the file, and of the conversation if the file holds several
    is_lines: bool = False  # one message on each line
    body: Json | None = field(default=None, repr=False)  # the whole request, if that is what came

    def reshape(self, messages: list[Json], *, system: Any = None, tools: list[Json] | None = None) -> Any:
        """A request in the shape that came in. A list becomes a body only if it must, to hold a system prompt."""
        if self.body is None and system is None and not tools:
            return messages
        body = dict(self.body or {})
        wire = format_of_body(body) or FORMATS[self.format or detect(messages) or PLAIN_FORMAT]
        given = body.get(wire.history_key)
        is_as_given = given is not None and not isinstance(given, list) and messages == self.messages
        parts = {system_key(body, wire): system, "tools": tools, wire.history_key: given if is_as_given else messages}
        return body | {key: part for key, part in parts.items() if part is not None}
