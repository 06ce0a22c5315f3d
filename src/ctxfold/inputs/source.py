"""A history as it came from a file, and choosing it among the file's conversations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ctxfold.formats import APIS, api_of_body, detect
from ctxfold.formats.reader import PLAIN_FORMAT
from ctxfold.history import Json
from ctxfold.history.records import Reported
from ctxfold.text.files import UnreadableError

_MOST_LISTED = 8
_LONGEST_TITLE = 40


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


@dataclass(frozen=True, slots=True)
class Candidate:
    """A conversation that is read only when it is wanted, since an export holds thousands."""

    read: Callable[[], Input]
    id: str = ""
    title: str = ""
    warnings: tuple[str, ...] = ()  # about the file around it


def label(candidates: Sequence[Candidate], index: int) -> str:
    """Its number, and its title or else its id."""
    name = " ".join((candidates[index].title or candidates[index].id).split())
    return f"#{index + 1} {name[:_LONGEST_TITLE]}{'…' * (len(name) > _LONGEST_TITLE)}".rstrip()


def matching(candidates: Sequence[Candidate], wanted: str) -> list[int]:
    """The indexes of those that `wanted` names: by number, else by id, else by title, else by part of a title."""
    words = wanted.strip().casefold()
    tests: tuple[Callable[[int, Candidate], bool], ...] = (
        lambda index, _: words.removeprefix("#") == str(index + 1),
        lambda _, candidate: words == candidate.id.casefold(),
        lambda _, candidate: words == candidate.title.casefold(),
        lambda _, candidate: words in candidate.title.casefold(),
    )
    for test in tests if words else ():
        if found := [index for index, candidate in enumerate(candidates) if test(index, candidate)]:
            return found
    everything = _listed(candidates, range(len(candidates)))
    raise UnreadableError(f"no conversation has the number, id or title {wanted!r}; it holds {everything}")


def only_one(candidates: Sequence[Candidate], wanted: str | None) -> int:
    found = range(len(candidates)) if wanted is None else matching(candidates, wanted)
    if len(found) > 1:
        cause = f"holds {len(found):,} conversations" + ("" if wanted is None else f" that match {wanted!r}")
        advice = "choose one with --conversation and its number, id or part of its title"
        raise UnreadableError(f"{cause}; {advice}: {_listed(candidates, found)}")
    return found[0]


def _listed(candidates: Sequence[Candidate], indexes: Sequence[int]) -> str:
    more = len(indexes[_MOST_LISTED:])
    return ", ".join(label(candidates, index) for index in indexes[:_MOST_LISTED]) + f" and {more:,} more" * bool(more)
