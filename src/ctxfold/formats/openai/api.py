"""The requests, replies and streams of Chat Completions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ctxfold.formats.api import BETWEEN_ROUNDS, Api, Route, Splice, UsageFields, call_of, changed, is_ours
from ctxfold.formats.base import CallPiece
from ctxfold.formats.blocks import without
from ctxfold.formats.fields import at
from ctxfold.formats.openai.format import OpenAIChat
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Call, Json

_TEXTS = ("content", "reasoning_content", "reasoning", "refusal")
_THOUGHT_TEXTS = ("thinking", "text", "summary")
_CUT_SHORT = ("length", "content_filter")


def _call_in(entry: Json) -> Call:
    function = as_object(entry.get("function"))
    return call_of(entry.get("id"), function.get("name"), function.get("arguments"))


def _is_ours(entry: Json) -> bool:
    return is_ours(_call_in(entry))


def _choice(reply: Json) -> Json:
    return next(iter(objects_in(reply.get("choices"))), {})


def _tools_would_break(body: Json) -> bool:
    """Once a request has tools, DeepSeek wants the thinking of every reply, which a plain chat does not keep."""
    thinks = "deepseek" in str(body.get("model")).lower() and as_object(body.get("thinking")).get("type") != "disabled"
    replies = (message for message in objects_in(body.get("messages")) if message.get("role") == "assistant")
    return thinks and not body.get("tools") and any("reasoning_content" not in reply for reply in replies)


def _add_thought(blocks: list[Json], piece: Json) -> None:
    """Gateways stream one block of thinking as pieces of text and then a signature, and take it back only whole."""
    last = blocks[-1] if blocks else {}
    key = next((key for key in _THOUGHT_TEXTS if key in last), None)
    if key and not last.get("signature") and all(last.get(name) == piece.get(name) for name in ("type", "index")):
        said = {key: (last[key] or "") + (piece.get(key) or "")}
        blocks[-1] = last | {name: value for name, value in piece.items() if value} | said
    else:
        blocks.append(piece)


def _grow(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        known = whole.get(key)
        if isinstance(value, dict):
            whole[key] = as_object(known)
            _grow(whole[key], value)
        elif key in ("thinking_blocks", "reasoning_details"):
            for piece in objects_in(value):
                _add_thought(whole.setdefault(key, []), piece)
        elif known and type(known) is type(value) and (key in (*_TEXTS, "arguments") or isinstance(value, list)):
            whole[key] = known + value
        elif value is not None and not known:
            whole[key] = value


class ChatSplice(Splice):
    """Its one part in each round is the message, as it has grown so far."""

    def next_round(self, *, may_go_on: bool) -> None:
        super().next_round(may_go_on=may_go_on)
        self._parts.append({})
        self._calls: list[Json] = []  # `_places` leads here from a call's index in the stream

    def take(self, event: Json) -> Json | None:
        self.opened, self._id = True, self._id or event.get("id")
        self.usage = as_object(event.get("usage")) or self.usage
        choice = _choice(event)
        delta = as_object(choice.get("delta"))
        self.began = self.began or any(value for key, value in delta.items() if key != "role")
        if not self.hides and not self._continues:
            return event
        if self._continues:
            event = changed(event, id=self._id)
        if choice:
            choice = self._with_ending(changed(choice, delta=self._shown_delta(delta)))
            event = changed(event, choices=[choice])
        if event.get("usage") and self.goes_on:
            return {**event, "usage": None} if choice else None
        return event

    def reply(self) -> Json:
        return {"choices": [{"message": {**self._parts[0], "tool_calls": self._calls}}], "usage": self.usage}

    def _with_ending(self, choice: Json) -> Json:
        if not (reason := choice.get("finish_reason")):
            return choice
        self.cut_short = reason in _CUT_SHORT
        return {**choice, "finish_reason": None if self.goes_on else "stop"} if self.only_recalls else choice

    def _shown_delta(self, delta: Json) -> Json:
        shown = without(delta, "role") if self._continues else dict(delta)  # clients join the roles of chunks too
        for key in _TEXTS:
            resumes = not self._parts[0].get(key) and any(message.get(key) for message in self._earlier)
            if resumes and isinstance(shown.get(key), str) and shown[key]:
                shown[key] = BETWEEN_ROUNDS + shown[key]
        if not self.hides:
            return shown
        _grow(self._parts[0], without(delta, "tool_calls"))
        calls = [call for piece in objects_in(shown.pop("tool_calls", None)) if (call := self._shown_call(piece))]
        return {**shown, "tool_calls": calls} if calls else shown

    def _shown_call(self, piece: Json) -> Json | None:
        place = self._places.get(index := piece.get("index"))
        # Some servers give every call the index 0, or none.
        if place is None or (piece.get("id") and piece["id"] != self._calls[place].get("id")):
            place = self._places[index] = len(self._calls)
            self._calls.append({"type": "function"} if "function" in piece else {})
        _grow(self._calls[place], without(piece, "index"))
        is_shown = self._is_shown(_call_in(self._calls[place]))
        return changed(piece, index=place - sum(map(_is_ours, self._calls[:place]))) if is_shown else None


class ChatCompletions(Api):
    wire = OpenAIChat()
    usage_fields = UsageFields(
        input=("prompt_tokens",),
        # The second is DeepSeek's, and the third Kimi's.
        cache_read=("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens"),
        cache_write=(
            "prompt_tokens_details.cache_write_tokens",
            "prompt_tokens_details.cache_creation_input_tokens",  # DashScope
            "prompt_tokens_details.cache_creation.cache_creation_input_tokens",
        ),
        cache_write_1h=("prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",),  # LiteLLM
        output=("completion_tokens",),
    )
    output_paths = ("max_completion_tokens", "max_tokens")
    schema_paths, form_paths = ("response_format.json_schema.schema",), ("stop", "n")
    parts_path = "choices.message.tool_calls"
    splice = ChatSplice
    call_in = staticmethod(_call_in)

    def routes(self) -> dict[str, Route | None]:
        return {"/chat/completions": Route("chat", self)}

    def system(self, body: Json) -> None:
        """Its system prompt is among its messages."""

    def asking_for_usage(self, body: Json) -> Json:
        options = as_object(body.get("stream_options"))
        is_silent = body.get("stream") is True and not options.get("include_usage")
        return {**body, "stream_options": options | {"include_usage": True}} if is_silent else body

    def is_only_usage(self, event: Json) -> bool:
        return bool(event.get("usage")) and not event.get("choices")

    def takes_recall_tool(self, body: Json) -> bool:
        return self.wants_one_reply(body) and not body.get("functions") and not _tools_would_break(body)

    def messages(self, reply: Json) -> list[Json]:
        message = as_object(at(reply, "choices.message"))
        kept = {key: value for key, value in message.items() if value not in (None, []) and key != "annotations"}
        return [{"role": "assistant", "content": None, **kept}]

    def call_pieces(self, event: Json) -> Iterator[CallPiece]:
        for call in objects_in(at(event, "choices.delta.tool_calls")):
            yield CallPiece(as_object(call.get("function")), "arguments", call.get("index") or 0, is_part=True)

    def is_refusal(self, reply: Json) -> bool:
        return bool(self.messages(reply)[0].get("refusal")) or _choice(reply).get("finish_reason") == "content_filter"

    def is_cut_short(self, reply: Json) -> bool:
        return _choice(reply).get("finish_reason") in _CUT_SHORT

    def _joined(self, replies: Sequence[Json]) -> Json:
        choice = _choice(replies[-1])
        rounds = [as_object(at(reply, "choices.message")) for reply in replies]
        message = without(rounds[-1], "tool_calls")
        for key in _TEXTS:
            if texts := [said[key] for said in rounds if said.get(key) and isinstance(said[key], str)]:
                message[key] = BETWEEN_ROUNDS.join(texts)
        if calls := [call for call in self.parts(replies[-1]) if not _is_ours(call)]:
            message["tool_calls"] = calls
        elif choice.get("finish_reason") == "tool_calls":
            choice = {**choice, "finish_reason": "stop"}
        return {**replies[-1], "choices": [{**choice, "message": message}]}

    def after(self, shown: Sequence[Json], first: Sequence[Json]) -> list[Json]:
        message, earlier = dict(shown[0]), first[0]
        for key in _TEXTS:
            if isinstance(text := message.get(key), str) and isinstance(said := earlier.get(key), str) and said:
                message[key] = text.removeprefix(said).removeprefix(BETWEEN_ROUNDS)
        made = [call.get("id") for call in objects_in(earlier.get("tool_calls"))]
        if any(call.get("id") in made for call in objects_in(message.get("tool_calls"))):
            return list(shown[1:])
        return [message, *shown[1:]]
