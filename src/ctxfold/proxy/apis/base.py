"""What the APIs have in common.

One request of a client may take several *rounds* with the upstream: after an overflow, or to answer the recall tool.
The client sees one reply, without the recall calls.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from ctxfold.formats import FORMATS, system_key
from ctxfold.history import Call, Json
from ctxfold.proxy.wire import as_object
from ctxfold.settings import FormatName

BETWEEN_ROUNDS = "\n\n"  # where the texts of two rounds would run together


class Splice(ABC):
    """Makes one stream of the streams of several rounds."""

    def __init__(self, *, hides: bool) -> None:
        self.hides = hides  # calls of the recall tool are ours
        self.spent: Json = {}  # the usage of the earlier rounds
        self.opened = False  # the client has had the events that open a stream
        self.usage: Json = {}
        self.next_round(may_go_on=False)

    def next_round(self, *, may_go_on: bool) -> None:
        self.spent, self.usage = summed(self.spent, self.usage), {}
        self.may_go_on = may_go_on
        self.began = False  # the model has said something
        self.ended = False
        self.recalls = self.calls_client = False
        self.cut_short = True  # until the stream says that the model has finished
        self._reset()

    @property
    def goes_on(self) -> bool:
        """Whether another round follows. If the model also calls the client's tools, it is the client's turn."""
        return self.may_go_on and self.recalls and not self.calls_client and not self.cut_short

    @abstractmethod
    def take(self, event: Json) -> Json | None:
        """The event as the client gets it, if at all. One that needs no change comes back as it is."""

    @abstractmethod
    def reply(self) -> Json:
        """This round, as the body that it would have had without streaming."""

    @abstractmethod
    def _reset(self) -> None: ...


class Api(ABC):
    format: ClassVar[FormatName]
    output_keys: ClassVar[tuple[str, ...]]
    schema_keys: ClassVar[tuple[str, str]]  # the way to the schema of a structured reply
    no_tool: ClassVar[Any] = "none"  # the tool_choice that forbids calls
    takes_cache_markers: ClassVar[bool] = False  # it caches only what a request marks
    streams_arrays: ClassVar[bool] = False  # a stream that comes as JSON is an array of events
    splice: ClassVar[type[Splice]]

    @property
    def history_key(self) -> str:
        return FORMATS[self.format].history_key

    def envelope_key(self, body: Json) -> str | None:
        """The field that holds the request, if the body only wraps it."""
        return None

    def history(self, body: Json) -> Any:
        """None if the request does not hold its own history."""
        return None if FORMATS[self.format].is_continued(body) else body.get(self.history_key)

    def system(self, body: Json) -> Any:
        return body.get(system_key(body, FORMATS[self.format]))

    def output_tokens(self, body: Json) -> int | None:
        asked = (body.get(key) for key in self.output_keys)
        return next((tokens for tokens in asked if type(tokens) is int and tokens > 0), None)

    def reply_schema(self, body: Json) -> Json:
        outer, inner = self.schema_keys
        return as_object(as_object(as_object(body.get(outer)).get(inner)).get("schema"))

    def wants_one_reply(self, body: Json) -> bool:
        """False if the client asks for several to choose from."""
        return True

    def takes_recall_tool(self, body: Json) -> bool:
        return True

    def tool_names(self, tools: Sequence[Json]) -> list[Any]:
        return [tool.get("name") or as_object(tool.get("function")).get("name") for tool in tools]

    def with_tool(self, tools: Sequence[Json], definition: Json) -> list[Json]:
        return [*tools, definition]

    def demands_call(self, body: Json) -> bool:
        """Whether the client counts on a call of some tool."""
        choice = body.get("tool_choice")
        return choice == "required" or as_object(choice).get("type") == "any"

    def forbidding_calls(self, body: Json) -> Json:
        """The fields that keep the model from calling any tool."""
        return {"tool_choice": self.no_tool}

    def is_reply(self, message: Json) -> bool:
        """Whether a message of a history is the model's."""
        return message.get("role") == "assistant"

    def usage_of_request(self, reply: Json) -> Any:
        """The usage, unless it also counts what the provider's own tools have added."""
        return reply.get("usage")

    def error(self, kind: str, message: str) -> Json:
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, body: Json) -> Json:
        """An error's body as an event, for a stream that has begun."""
        return body

    @abstractmethod
    def messages(self, reply: Json) -> list[Json]:
        """A reply as it stands in a history."""

    @abstractmethod
    def recall_calls(self, reply: Json) -> list[Call]: ...

    @abstractmethod
    def calls_client(self, reply: Json) -> bool: ...

    @abstractmethod
    def is_cut_short(self, reply: Json) -> bool:
        """Whether the reply ended before the model did, so that its last call may be incomplete."""

    @abstractmethod
    def joined(self, replies: Sequence[Json]) -> Json:
        """The replies of all rounds as one, without recall calls."""

    @abstractmethod
    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        """Undoes `joined`: the messages that a client sends back, less what came from those of the first round."""


def summed(first: Json, second: Json) -> Json:
    """Two usages as one."""
    total = {**first, **second}
    for key, earlier in first.items():
        later = second.get(key)
        if type(earlier) in (int, float) and type(later) in (int, float):
            total[key] = earlier + later
        elif isinstance(earlier, dict) and isinstance(later, dict):
            total[key] = summed(earlier, later)
        elif later is None:
            total[key] = earlier
    return total


def total_usage(replies: Sequence[Json], key: str = "usage") -> Json:
    """As the field that holds it. Empty if no reply has one."""
    total: Json = {}
    for reply in replies:
        if isinstance(usage := reply.get(key), dict):
            total = summed(total, usage)
    return {key: total} if total else {}


def changed(event: Json, **fields: Any) -> Json:
    """The same object if it has these values already."""
    return event if all(event.get(key) == value for key, value in fields.items()) else {**event, **fields}


def without_leading(parts: Sequence[Json], first: Sequence[Json]) -> list[Json]:
    """Blocks or items, less those at the front that are in `first`. Clients drop some, and drop fields of others."""
    keys = list(map(_part_key, first))
    for index, part in enumerate(parts):
        if (key := _part_key(part)) not in keys:
            return list(parts[index:])
        del keys[: keys.index(key) + 1]
    return []


def _part_key(part: Json) -> tuple[Any, Any]:
    kind, content = part.get("type") or "message", part.get("content")
    if kind == "message":
        texts = content if isinstance(content, list) else [{"text": content}]
        return kind, "".join(str(block.get("text")) for block in texts if isinstance(block, dict))
    names = ("call_id", "signature", "encrypted_content", "data", "text", "id", "tool_use_id", "summary")
    return kind, next((part[name] for name in names if part.get(name)), None)
