"""Putting logged pieces together as the Anthropic messages that were sent."""

from __future__ import annotations

from collections import Counter
from datetime import datetime

from ctxfold.formats.anthropic.build import ANSWERS, RESULT
from ctxfold.history import Json
from ctxfold.inputs.entries import most_used, string
from ctxfold.inputs.notes import Notes
from ctxfold.inputs.source import Input


class AnthropicWriter:
    """Agents log a reply block by block and results one by one. Here each reply is followed by all its results."""

    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.models: Counter[str] = Counter()
        self._times: list[datetime | None] = []
        self._reply: list[Json] = []
        self._reply_id: object = None
        self._results: list[Json] = []

    def add_reply(self, blocks: list[Json], at: datetime | None, reply_id: object = None) -> None:
        """Blocks with the id of the latest reply join that reply."""
        if not blocks:
            return
        if not reply_id or reply_id != self._reply_id:
            self._reply, self._reply_id, self._results = [], reply_id, []
            self._add("assistant", self._reply, at)
        self._reply.extend(blocks)

    def add_user(self, blocks: list[Json], at: datetime | None) -> None:
        results = [block for block in blocks if block["type"] == RESULT and string(block, ANSWERS)]
        if results and not self._results:
            self._add("user", self._results, at)
        self._results.extend(results)
        if others := [block for block in blocks if block not in results]:
            self._add("user", [_without_call(block) for block in others], at)

    def written(self, notes: Notes, agent: str = "") -> Input:
        model, warnings = most_used(self.models), notes.warnings()
        return Input(
            messages=self.messages, times=self._times, model=model, format="anthropic", agent=agent, warnings=warnings
        )

    def _add(self, role: str, content: list[Json], at: datetime | None) -> None:
        self.messages.append({"role": role, "content": content})
        self._times.append(at)


def _without_call(block: Json) -> Json:
    """A result that names no call gets an id that none has, so that it is quoted when the history is mended."""
    return block | {ANSWERS: "unnamed"} if block["type"] == RESULT else block
