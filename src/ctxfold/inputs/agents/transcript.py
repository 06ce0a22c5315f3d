"""Putting logged pieces together as the Anthropic messages that were sent."""

from __future__ import annotations

from datetime import datetime

from ctxfold.history import Json
from ctxfold.inputs.agents.log import string


class Transcript:
    """Agents log a reply block by block and results one by one. Here each reply is followed by all its results."""

    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.times: list[datetime | None] = []
        self._reply: list[Json] = []
        self._reply_id = ""
        self._results: list[Json] = []

    def add_reply(self, blocks: list[Json], at: datetime | None, reply_id: str = "") -> None:
        if not blocks:
            return
        if not reply_id or reply_id != self._reply_id:
            self._reply, self._reply_id, self._results = [], reply_id, []
            self._add("assistant", self._reply, at)
        self._reply.extend(blocks)

    def add_user(self, blocks: list[Json], at: datetime | None) -> None:
        results = [block for block in blocks if block["type"] == "tool_result" and string(block, "tool_use_id")]
        if results and not self._results:
            self._add("user", self._results, at)
        self._results.extend(results)
        if others := [block for block in blocks if block["type"] != "tool_result"]:
            self._add("user", others, at)

    def _add(self, role: str, content: list[Json], at: datetime | None) -> None:
        self.messages.append({"role": role, "content": content})
        self.times.append(at)
