"""What a format's API has beyond its messages: routes, requests, replies and streams.

One request of a client may take several *rounds* with the upstream: after an overflow, or to answer the recall tool.
The client sees one reply, without the recall calls. Its usage is that of the last round, since agents take it for the
size of their context, and a sum would make them compact early.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

from ctxfold.formats.base import CallPiece, Format
from ctxfold.formats.blocks import as_blocks, as_text
from ctxfold.formats.fields import at, with_at
from ctxfold.formats.markers import CachePoints, markers_in
from ctxfold.formats.streams import EventStream, as_object, objects_in
from ctxfold.history import Call, Json, Role
from ctxfold.settings import OWN_TOOLS, FormatName
from ctxfold.text.json_codec import encode_json

BETWEEN_ROUNDS = "\n\n"  # where the texts of two rounds would run together
FINISHED = ("tool_use", "end_turn", None)  # the reasons for which Claude stops when it is not cut short
_THINKING_MODELS_OUTPUT = 32_000  # tokens; every model that takes a budget for thinking allows as many
_REMOTE_TOOLS = ("mcp", "mcp_toolset")
_FREE_CHOICES = (None, "auto", "none", "allowed_tools")
_LIFETIMES = {"1h": 3600, "12h": 12 * 3600, "24h": 24 * 3600}


class Route(NamedTuple):
    name: str
    api: Api
    counts: bool = False  # it only counts tokens
    streams: bool = False  # whatever the body says
    compacts: bool = False  # the reply will replace the history
    model: str | None = None  # as the path names it


class UsageFields(NamedTuple):
    """Where a usage may have each figure, as paths with dots."""

    input: tuple[str, ...] = ()  # cached tokens included
    input_parts: tuple[str, ...] = ()  # or else, what adds up to that
    other_input: tuple[str, ...] = ()  # billed, and no part of the request
    cache_read: tuple[str, ...] = ()
    cache_write: tuple[str, ...] = ()
    cache_write_1h: tuple[str, ...] = ()  # a part of the writes
    output: tuple[str, ...] = ()
    other_output: tuple[str, ...] = ()


def call_of(call_id: Any, name: Any, arguments: Any) -> Call:
    """From the fields of a reply, of which any may be null."""
    return Call(str(call_id or ""), name or "", as_text(arguments))


def is_ours(call: Call | None) -> bool:
    return call is not None and call.name in OWN_TOOLS


class Splice(ABC):
    """Makes one stream of the streams of several rounds."""

    def __init__(self, *, hides: bool) -> None:
        self.hides = hides  # calls of the recall tool are ours
        self.opened = False  # the client has had the events that open a stream
        self._id: Any = None  # of the reply, as the client has had it
        self._shown = 0  # blocks or items, over all rounds
        self._earlier: list[Json] = []  # the parts of earlier rounds
        self._parts: list[Json] = []
        self.next_round(may_go_on=False)

    def next_round(self, *, may_go_on: bool) -> None:
        self.usage: Json = {}
        self.may_go_on = may_go_on
        self.began = False  # the model has said something
        self.ended = False
        self.recalls = self.calls_client = False
        self.cut_short = True  # until the stream says that the model has finished
        self._continues = self.opened
        self._earlier, self._parts = self._earlier + self._parts, []
        self._blocks: dict[Any, list[Json]] = {}  # by its index in this round: a block's start, and its deltas
        self._places: dict[Any, int | None] = {}  # likewise: its index for the client, unless it is hidden

    @property
    def only_recalls(self) -> bool:
        """If the model also calls the client's tools, it is the client's turn."""
        return self.recalls and not self.calls_client and not self.cut_short

    @property
    def goes_on(self) -> bool:
        """Whether another round follows."""
        return self.may_go_on and self.only_recalls

    @abstractmethod
    def take(self, event: Json) -> Json | None:
        """The event as the client gets it, if at all. One that needs no change comes back as it is."""

    @abstractmethod
    def reply(self) -> Json:
        """This round, as the body that it would have had without streaming."""

    def _is_shown(self, call: Call | None) -> bool:
        """Takes note of a part of the reply, which is this call or none."""
        self.recalls |= is_ours(call)
        self.calls_client |= call is not None and not is_ours(call)
        return not is_ours(call)

    def _start_block(self, index: Any, start: Json, call: Call | None) -> None:
        self._blocks[index], self._places[index] = [start], self._shown if self._is_shown(call) else None
        self._shown += self._places[index] is not None


class Api(ABC):
    wire: ClassVar[Format]
    splice: ClassVar[type[Splice]]
    usage_fields: ClassVar[UsageFields]
    history_key: ClassVar[str] = "messages"
    system_keys: ClassVar[tuple[str, ...]] = ("system",)  # the first is the usual spelling
    previous_key: ClassVar[str] = ""  # where a request names the kept reply that it goes on from
    usage_key: ClassVar[str] = "usage"
    no_tool: ClassVar[Any] = "none"  # the tool choice that forbids calls, if there is one
    finished: ClassVar[tuple[str | None, ...]] = FINISHED

    # Paths in a request.
    tools_path: ClassVar[str] = "tools"
    choice_path: ClassVar[str] = "tool_choice"
    count_path: ClassVar[str] = "n"  # how many replies the client wants to choose from
    thinking_path: ClassVar[str] = "thinking.budget_tokens"
    output_paths: ClassVar[tuple[str, ...]]  # the limit on a reply's tokens
    schema_paths: ClassVar[tuple[str, ...]]  # the schema of a structured reply
    form_paths: ClassVar[tuple[str, ...]] = ()  # all that asks for other than one whole reply in plain text

    # Paths in a reply.
    parts_path: ClassVar[str] = "content"
    stop_path: ClassVar[str] = "stop_reason"

    @property
    def format(self) -> FormatName:
        return self.wire.name

    @abstractmethod
    def routes(self) -> dict[str, Route | None]:
        """By a pattern for the end of the path. The first match wins, and None is a path to leave alone."""

    def envelope_key(self, body: Json) -> str | None:
        """The field that holds the request, if the body only wraps it."""
        return None

    def is_continued(self, body: Json) -> bool:
        """Whether the provider holds the earlier part of this request's history."""
        return False

    def kept_id(self, body: Json, reply: Json) -> str | None:
        """The id under which the provider keeps this reply, if a later request may go on from there."""
        return None

    def history(self, body: Json) -> Any:
        """None if the request does not hold its own history."""
        return None if self.is_continued(body) else body.get(self.history_key)

    def with_history(self, body: Json, messages: list[Json]) -> Json:
        return {**body, self.history_key: messages}

    def system_key(self, body: Json) -> str:
        """Where this request has its system prompt, or would have it."""
        return next((key for key in self.system_keys if key in body), self.system_keys[0])

    def system(self, body: Json) -> Any:
        return body.get(self.system_key(body))

    def tools(self, body: Json) -> Any:
        return at(body, self.tools_path)

    def has_tools(self, body: Json) -> bool:
        return bool(self.tools(body))

    def cache_lifetime(self, body: Json) -> int | None:
        """The seconds that the request asks for outside its messages, if any."""
        fields = [body.get("cache_control"), body.get("prompt_cache_options")]
        markers = markers_in(self.system(body), self.tools(body))
        fields += (value for marker in markers for value in marker.values())
        asked = (body.get("prompt_cache_retention"), *(as_object(field).get("ttl") for field in fields))
        return max((_LIFETIMES[name] for name in asked if isinstance(name, str) and name in _LIFETIMES), default=None)

    def with_tools(self, body: Json, tools: Any) -> Json:
        return with_at(body, self.tools_path, tools)

    def with_markers(self, body: Json, original: bytes, model: str) -> Json:
        """With cache markers, if the provider needs them and the client's request has none."""
        return body

    def at_cache_points(self, body: Json, points: CachePoints) -> Json:
        """Also marks what stands before excerpts, whoever set the other markers: the client, we or the provider."""
        automatic = {"cache_control": body["cache_control"]} if body.get("cache_control") else None
        marked = self.wire.marked(self.history(body), points, self.system(body), self.tools(body), automatic)
        return self.with_history(body, marked)

    def asking_for_usage(self, body: Json) -> Json:
        """The same object, unless the reply would come without its usage."""
        return body

    def is_only_usage(self, event: Json) -> bool:
        """Whether a stream has this event only because of `asking_for_usage`."""
        return False

    def followed_by(self, body: Json, text: str, least_output: int) -> Json:
        """The request with one more user message, which the model is free to answer in plain text of this length."""
        history, asked = self.history(body), self.wire.user(text)
        end = len(history)
        while Role.SYSTEM in self.wire.closing_roles and end > 1 and history[end - 1].get("role") == "system":
            end -= 1
        # Some providers take no two user messages in a row. A string stays one, or the cached prefix would change.
        joined = isinstance(history[end - 1].get("content"), list) and self.wire.join(history[end - 1], asked)
        said = [*history[: end - 1], joined] if joined else [*history[:end], asked]
        return self._for_plain_text(self.with_history(body, [*said, *history[end:]]), least_output)

    def _for_plain_text(self, body: Json, least_output: int) -> Json:
        """Without a demand for a call, for JSON or for an early stop, and with room for the text after any thinking."""
        if body.get("mcp_servers") or any(tool.get("type") in _REMOTE_TOOLS for tool in objects_in(self.tools(body))):
            body = self.forbidding_calls(body)  # the provider would run such a call, and no client would approve it
        elif self.demands_call(body):
            body = with_at(body, self.choice_path, None)
        for path in ("response_format", *self.form_paths):
            body = with_at(body, path, None)
        if type(thinking := at(body, self.thinking_path)) is int:  # a budget may be all that the model can write
            least_output = min(least_output + max(thinking, 0), _THINKING_MODELS_OUTPUT)
        for path in self.output_paths:
            if type(limit := at(body, path)) is int:
                body = with_at(body, path, max(limit, least_output))
        return body

    def stream(self, content_type: str, is_asked_for: bool) -> EventStream | None:
        """What reads a successful response of this type and writes the client's. None if it is no stream of ours."""
        return EventStream() if content_type == "text/event-stream" or (is_asked_for and not content_type) else None

    def output_tokens(self, body: Json) -> int | None:
        asked = (at(body, path) for path in self.output_paths)
        return next((tokens for tokens in asked if type(tokens) is int and tokens > 0), None)

    def reply_schema(self, body: Json) -> Json:
        return next((as_object(schema) for path in self.schema_paths if (schema := at(body, path))), {})

    def wants_one_reply(self, body: Json) -> bool:
        return at(body, self.count_path) in (None, 1)

    def takes_recall_tool(self, body: Json) -> bool:
        return True

    def tool_names(self, tools: Sequence[Json]) -> list[Any]:
        return [tool.get("name") or self.wire.function_in(tool).get("name") for tool in tools]

    def with_tool(self, tools: Sequence[Json], definition: Json) -> list[Json]:
        return [*tools, definition]

    def tool_choice(self, body: Json) -> Any:
        """The field in which the request may name tools that the model has to call."""
        return at(body, self.choice_path)

    def demands_call(self, body: Json) -> bool:
        choice = self.tool_choice(body)
        return (choice.get("type") if isinstance(choice, dict) else choice) not in _FREE_CHOICES

    def forbidding_calls(self, body: Json) -> Json:
        """The request, changed to keep the model from calling any tool."""
        return with_at(body, self.choice_path, self.no_tool) if self.no_tool else body

    def is_reply(self, message: Json) -> bool:
        """Whether a message of a history is the model's."""
        return message.get("role") == "assistant"

    def usage(self, reply: Json) -> Any:
        return reply.get(self.usage_key)

    def usage_of_request(self, reply: Json) -> Any:
        """The usage, unless it also counts what the provider's own tools have added."""
        return self.usage(reply)

    def error_in(self, data: Json) -> bytes:
        """The error of a reply or an event, alone. A failed response repeats its prompt, which may read like one."""
        error = data.get("error") or as_object(data.get("response")).get("error")
        return encode_json(error or data) if error or data.get("type") == "error" else b""

    def error(self, kind: str, message: str) -> Json:
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, body: Json) -> Json:
        """An error's body as an event, for a stream that has begun."""
        return body

    def parts(self, reply: Json) -> list[Json]:
        """Its blocks, parts or items: the list in which its calls stand."""
        return as_blocks(at(reply, self.parts_path))

    @abstractmethod
    def call_in(self, part: Json, /) -> Call | None:
        """None unless it is a call that waits for an answer from the client, or from us."""

    def messages(self, reply: Json) -> list[Json]:
        """A reply as it stands in a history."""
        return [{"role": "assistant", "content": self.parts(reply)}]

    def text(self, reply: Json) -> str:
        """What the model said, without its thinking."""
        said = (message for message in self.messages(reply) if message.get("role"))
        found = (block for message in said for block in as_blocks(message.get("content") or message.get("parts")))
        return "".join(
            block["text"] for block in found if isinstance(block.get("text"), str) and not block.get("thought")
        )

    def calls(self, reply: Json) -> list[Call]:
        return [call for part in self.parts(reply) if (call := self.call_in(part))]

    @abstractmethod
    def call_pieces(self, event: Json) -> Iterable[CallPiece]:
        """The pieces of function calls in one event of a stream."""

    def recall_calls(self, reply: Json) -> list[Call]:
        return list(filter(is_ours, self.calls(reply)))

    def calls_client(self, reply: Json) -> bool:
        return not all(map(is_ours, self.calls(reply)))

    def is_refusal(self, reply: Json) -> bool:
        return bool(at(reply, self.stop_path) == "refusal")

    def is_cut_short(self, reply: Json) -> bool:
        """Whether the reply ended before the model did, so that its last call may be incomplete."""
        return at(reply, self.stop_path) not in self.finished

    def joined(self, replies: Sequence[Json]) -> Json:
        """The replies of all rounds as one, without recall calls."""
        return self._joined(replies) if any(map(self.recall_calls, replies)) else replies[-1]

    def _joined(self, replies: Sequence[Json]) -> Json:
        shown = [part for reply in replies for part in self.parts(reply) if not is_ours(self.call_in(part))]
        reply = with_at(replies[-1], self.parts_path, shown)
        is_over = at(reply, self.stop_path) == "tool_use" and not self.calls(reply)
        return with_at(reply, self.stop_path, "end_turn") if is_over else reply

    @abstractmethod
    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        """Undoes `joined`: the messages that a client sends back, less what came from those of the first round."""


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
