"""The parts of a request that stand around its history: the system prompt and the tool definitions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ctxfold.core.tool_folding import OfferedTools
from ctxfold.errors import InputError
from ctxfold.formats import digest, plain_value
from ctxfold.formats.base import Format
from ctxfold.formats.meter import Meter
from ctxfold.formats.values import is_sdk_object
from ctxfold.history import Json, Message


class SystemAndTools:
    """Caches a copy and the counts of both, which are large and seldom change."""

    def __init__(self) -> None:
        self.system: Any = None
        self.tools: list[Json] | None = None
        self.deferred_tokens: dict[str, int] = {}  # as last measured
        self.digest = ""  # likewise
        self.offered: OfferedTools | None = None  # likewise
        self._offered_for: object = None
        self._measured_for: object = None
        self._measures: tuple[list[Message], int, int] = ([], 0, 0)

    def update(self, system: Any, tools: Sequence[Any] | None) -> None:
        if not isinstance(system, str | list | tuple | dict | None) and not is_sdk_object(system):
            raise InputError(f"system must be text or a list of text blocks, not {type(system).__name__}")
        if not isinstance(tools, list | tuple | None):
            raise InputError(f"tools must be a list of tool definitions, not {type(tools).__name__}")
        if system != self.system:
            self.system = plain_value(system)
        if tools != self.tools:
            self.tools = plain_value(tools)

    def measure(self, opening: list[Json], wire: Format, meter: Meter) -> tuple[list[Message], int, int]:
        """The opening messages, the tokens of all that is system prompt, and those of the tools."""
        subject = (opening, self.system, self.tools, wire, meter)
        if subject != self._measured_for:
            messages = [wire.read(raw, meter) for raw in opening]
            system_tokens, tool_tokens = wire.count_frame(self.system, self.tools, meter)
            self._measures = (messages, system_tokens + sum(message.tokens for message in messages), tool_tokens)
            self.deferred_tokens = wire.deferred_tokens(self.tools, meter)
            self.digest = digest(wire.frame(self.system, self.tools))
            self._measured_for = subject
            if self._offered_for != (offered_for := (self.tools, wire, meter)):
                self.offered = OfferedTools(self.tools, wire, meter) if self.tools else None
                self._offered_for = offered_for
        return self._measures
