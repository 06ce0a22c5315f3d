"""Putting the recall rounds that a client never saw back into its history.

The model should keep what it looked up, and both the cache and signed thinking need the prefix that it really read.
These rounds are in the conversation's log like any others, so they last exactly as long as it does.

Chats without an id share a log as far as their histories agree, though their system prompts may differ, and the model
may quote its prompt in a lookup. So their answers end with a *stamp* of the prompt, and only go back under that one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ctxfold.core.intake import is_system
from ctxfold.history import Json, Role
from ctxfold.history.log import Log
from ctxfold.proxy.apis.base import Api
from ctxfold.proxy.callers import short_hash
from ctxfold.proxy.prefixes import quick_digest
from ctxfold.settings import RECALL_TOOL


def stamp_for(system: object, history: Sequence[Json]) -> str:
    prompts = [{"content": system}, *takewhile(is_system, history)]
    return f"\n\n(lookup {short_hash(*map(quick_digest, prompts))[:12]})"


@dataclass(frozen=True, slots=True)
class _Detour:
    reply: list[Json]
    results: list[Json]
    last: int  # the entry with which it ends
    calls_client: bool  # the same reply also called the client's tools, whose results follow ours
    answer: str  # the last, with any stamp


@dataclass(frozen=True, slots=True)
class _Way:
    """One reading of a client's reply: the messages that it stands for."""

    last: int
    hidden: list[Json]
    rest: list[Json]


class Detours:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._after: dict[int, list[_Detour]] = {}  # by the entry that they follow
        self._scanned = 0

    def restore(self, api: Api, history: Sequence[Json], stamp: str) -> list[Json]:
        self._scan()
        if not self._after:
            return list(history)
        log = self.log
        restored = list(takewhile(is_system, history))
        at: int | None = log.line[log.dropped - 1] if log.dropped else 0
        while at is not None and (index := len(restored)) < len(history):
            if at in self._after and (shown := list(takewhile(api.is_reply, history[index:]))):
                following = history[index + len(shown) :]
                way = max(self._ways(api, _Way(at, [], shown), stamp), key=lambda way: self._merit(way, following))
                restored += way.hidden
                history, at = [*restored, *way.rest, *following], way.last
            if len(restored) < len(history):
                restored.append(history[len(restored)])
                at = self._child(at, restored[-1])
        return [*restored, *history[len(restored) :]]

    def _ways(self, api: Api, way: _Way, stamp: str) -> Iterator[_Way]:
        """Each try of a request may have had rounds of its own."""
        yield way
        for detour in self._after.get(way.last, ()) if way.rest else ():
            rest = api.after(way.rest, detour.reply)
            if detour.calls_client is not bool(rest) and detour.answer.endswith(stamp):
                hidden = [*way.hidden, *detour.reply, *detour.results]
                yield from self._ways(api, _Way(detour.last, hidden, rest), stamp)

    def _merit(self, way: _Way, following: Sequence[Json]) -> tuple[int, bool, int]:
        """The way that this history took before; for a new reply, that of the latest try."""
        known: int | None = way.last
        for message in (*way.rest, *following[:1]):
            known = known and self._child(known, message)
        return known or 0, way.last == self.log.last, way.last

    def _child(self, parent: int, message: Json) -> int | None:
        return self.log.children.get((parent, quick_digest(message).decode()))

    def _scan(self) -> None:
        log = self.log
        for number in range(self._scanned + 1, log.count + 1):
            if log.depth(number) > 0 and log.record(number).role == Role.TOOL:
                self._note_if_hidden(number)
        self._scanned = log.count

    def _note_if_hidden(self, last: int) -> None:
        """Notes the round if this is the last of its recall results."""
        log, number = self.log, last
        runs: dict[Role, list[int]] = {Role.TOOL: [], Role.ASSISTANT: []}
        for role, run in runs.items():
            while number and (record := log.record(number)).role == role:
                run.insert(0, number)
                number = record.parent
        results, reply = ([log.entry(n).message for n in run] for run in runs.values())
        calls = [call for message in reply for call in message.calls]
        ours = [call.id for call in calls if call.name == RECALL_TOOL]
        if ours and ours == [result.call_id for message in results for result in message.results]:
            answer = results[-1].results[-1].text
            detour = _Detour([m.raw for m in reply], [m.raw for m in results], last, len(ours) < len(calls), answer)
            self._after.setdefault(number, []).append(detour)
