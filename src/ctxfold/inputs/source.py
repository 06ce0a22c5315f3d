"""A history as it came from a file, and the way back to that file's shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ctxfold.formats import APIS, api_of_body, detect
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Json
from ctxfold.history.records import Reported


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
    is_subagent: bool = False
    usage: Sequence[Reported] = ()  # what the log says was billed for each reply, also for those outside the history
    warnings: tuple[str, ...] = ()
    name: str = ""  # of the file, and of the conversation if the file holds several
    is_lines: bool = False  # one message on each line
    body: Json | None = field(default=None, repr=False)  # the whole request, if that is what came

    def reshape(self, messages: list[Json], *, system: Any = None, tools: list[Json] | None = None) -> Any:
        """A request in the shape that came in. A list becomes a body only if it must, to hold a system prompt."""
        if self.body is None and system is None and not tools:
            return messages
        body = dict(self.body or {})
        api = api_of_body(body) or APIS[self.format or detect(messages) or PLAIN_FORMAT]
        given = body.get(api.history_key)
        is_as_given = given is not None and not isinstance(given, list) and messages == self.messages
        body |= {} if system is None else {api.system_key(body): system}
        body = body if tools is None else api.with_tools(body, tools)
        return body if is_as_given else api.with_history(body, messages)
