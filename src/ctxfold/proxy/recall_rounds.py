"""Putting back into a client's history the recall rounds that it never saw, and the old results that it has cleared.

The model should keep what it looked up, and both the cache and signed thinking need the prefix that it really read.
These rounds are in the conversation's log like any others, so they last exactly as long as it does.

Chats without an id share a log as far as their histories agree, though their system prompts may differ, and the model
may quote its prompt in a lookup. So their answers end with a *stamp* of the prompt, and only go back under that one.

Agents clear old results to save room. Taken for an edit, that would undo every fold and put the originals out of reach.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ctxfold.core import quick_digest
from ctxfold.formats import Api, digest, is_system
from ctxfold.formats.markers import unmarked
from ctxfold.history import Json, Role
from ctxfold.history.log import Log
from ctxfold.proxy.callers import short_hash
from ctxfold.reading.profiles import is_marked, profile_of
from ctxfold.settings import OWN_TOOLS


def stamp_for(system: object, history: Sequence[Json]) -> str:
    prompts = [{"content": system}, *takewhile(is_system, history)]
    return f"\n\n(lookup {short_hash(*(digest(prompt).encode() for prompt in prompts))[:12]})"


@dataclass(frozen=True, slots=True)
class _HiddenRound:
    reply: list[Json]
    results: list[Json]
    last: int  # the entry with which it ends
    calls_client: bool  # the same reply also called the client's tools, whose results follow ours
    answer: str  # the text of its last result, with any stamp


@dataclass(frozen=True, slots=True)
class _Reading:
    """One reading of a client's reply: the messages that it stands for."""

    last: int
    hidden: list[Json]
    rest: list[Json]


class _RecallRounds:
    """Finds the hidden rounds in one log."""

    def __init__(self, log: Log) -> None:
        self._log: Log = weakref.proxy(log)  # `_by_log` must not keep the log alive
        self._after: dict[int, list[_HiddenRound]] = {}  # by the entry that they follow
        self._scanned = 0

    def restore(self, api: Api, history: Sequence[Json], stamp: str, agent: str) -> tuple[list[Json], int]:
        self._scan()
        if not (self._after or profile_of(agent).cleared_results):
            return list(history), 0
        log, cleared = self._log, 0
        restored = list(takewhile(is_system, history))
        at: int | None = log.line[log.dropped - 1] if log.dropped else 0
        while at is not None and (index := len(restored)) < len(history):
            if at in self._after and (shown := list(takewhile(api.is_reply, history[index:]))):
                following = history[index + len(shown) :]
                reading = max(
                    self._readings(api, _Reading(at, [], shown), stamp),
                    key=lambda reading: self._preference(reading, following),
                )
                restored += reading.hidden
                history, at = [*restored, *reading.rest, *following], reading.last
            if len(restored) < len(history):
                restored.append(history[len(restored)])
                if not self._child(at, restored[-1]):
                    restored[-1], tokens = self._before_clearing(at, restored[-1], agent)
                    cleared += tokens
                at = self._child(at, restored[-1])
        return [*restored, *history[len(restored) :]], cleared

    def _before_clearing(self, parent: int, raw: Json, agent: str) -> tuple[Json, int]:
        """The stored message that follows `parent`, if this one differs from it only in results that were cleared."""
        log, depth = self._log, self._log.depth(parent) + 1
        if depth >= len(log.line) or not (stored := log.entry(log.line[depth]).message).results:
            return raw, 0
        given = log.reader.read(raw, log.record(log.line[depth]).format)
        kept = [result for result in given.results if not is_marked(result.text, "cleared_results", agent)]
        has_same_calls = [result.call_id for result in given.results] == [result.call_id for result in stored.results]
        is_cleared = len(kept) < len(given.results) and all(result in stored.results for result in kept)
        is_intact = self._child(parent, stored.raw)  # nothing of it was masked or erased
        if is_cleared and has_same_calls and is_intact and given.text == stored.text:
            # It was stored when it was the last, with a marker that has since moved on.
            return unmarked(stored.raw), max(stored.tokens - given.tokens, 0)
        return raw, 0

    def _readings(self, api: Api, reading: _Reading, stamp: str) -> Iterator[_Reading]:
        """This reading and all that continue it. Each try of a request may have had rounds of its own."""
        yield reading
        for hidden_round in self._after.get(reading.last, ()) if reading.rest else ():
            rest = api.after(reading.rest, hidden_round.reply)
            if hidden_round.calls_client is not bool(rest) and hidden_round.answer.endswith(stamp):
                hidden = [*reading.hidden, *hidden_round.reply, *hidden_round.results]
                yield from self._readings(api, _Reading(hidden_round.last, hidden, rest), stamp)

    def _preference(self, reading: _Reading, following: Sequence[Json]) -> tuple[int, bool, int]:
        """Ranks first the reading that this history had before, and for a new reply that of the latest try."""
        known: int | None = reading.last
        for message in (*reading.rest, *following[:1]):
            known = known and self._child(known, message)
        return known or 0, reading.last == self._log.last_before_reply, reading.last

    def _child(self, parent: int, message: Json) -> int | None:
        children = self._log.children
        return children.get((parent, quick_digest(message).decode())) or children.get((parent, digest(message)))

    def _scan(self) -> None:
        log = self._log
        for number in range(self._scanned + 1, log.count + 1):
            if log.depth(number) > 0 and log.record(number).role == Role.TOOL:
                self._note_if_hidden(number)
        self._scanned = log.count

    def _note_if_hidden(self, last: int) -> None:
        """Notes the round if this is the last of its recall results."""
        log, number = self._log, last
        runs: dict[Role, list[int]] = {Role.TOOL: [], Role.ASSISTANT: []}
        for role, run in runs.items():
            while number and (record := log.record(number)).role == role:
                run.insert(0, number)
                number = record.parent
        results, reply = ([log.entry(n).message for n in run] for run in runs.values())
        calls = [call for message in reply for call in message.calls]
        ours = [call.id for call in calls if call.name in OWN_TOOLS]
        if ours and ours == [result.call_id for message in results for result in message.results]:
            answer = results[-1].results[-1].text
            hidden_round = _HiddenRound(
                [m.raw for m in reply], [m.raw for m in results], last, len(ours) < len(calls), answer
            )
            self._after.setdefault(number, []).append(hidden_round)


_by_log: weakref.WeakKeyDictionary[Log, _RecallRounds] = weakref.WeakKeyDictionary()  # so a log is scanned once


def restored_history(log: Log, api: Api, history: Sequence[Json], stamp: str, agent: str) -> tuple[list[Json], int]:
    """The history with the log's rounds under this stamp and what this agent cleared, and the tokens of the latter."""
    return _by_log.setdefault(log, _RecallRounds(log)).restore(api, history, stamp, agent)
