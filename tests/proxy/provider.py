"""A provider on loopback that speaks all three APIs. It is strict about requests, and its model follows a script."""

import hashlib
import itertools
import json
from dataclasses import dataclass, field
from functools import cached_property

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from tests.provider_rules import refusals

FORMATS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic", "/v1/responses": "responses"}
COUNTING = {"/v1/messages/count_tokens": "anthropic", "/v1/responses/input_tokens": "responses"}
PATHS = {name: path for path, name in FORMATS.items()}
BYTES_A_TOKEN = 3.5  # more tokens than ctxfold counts, so that it has a ratio to learn


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    thinking: str = ""
    items: list = field(default_factory=list)  # further output items, for Responses
    input_tokens: int | None = None  # to report, in place of the true count
    cached_share: float | None = None  # of the input, for Anthropic's usage; by default nearly all


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    content: bytes
    format: str | None = None
    body: dict | None = None

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @cached_property
    def tokens(self):
        parts = [self.body.get(key) for key in ("system", "instructions", "tools", "messages", "input")]
        return int(len(json.dumps(parts, ensure_ascii=False)) / BYTES_A_TOKEN)

    @property
    def output_tokens(self):
        return self.body.get("max_tokens") or self.body.get("max_output_tokens") or 0

    @cached_property
    def last(self):
        return json.dumps(self.messages[-1], ensure_ascii=False)


class Provider:
    """`script(seen)` gives a Say, or any response. `other(seen)` answers the routes that are not a model's."""

    def __init__(self):
        self.window = 1_000_000
        self.script = lambda seen: Say("Noted.")
        self.other = lambda seen: JSONResponse({"route": seen.target})
        self.overflow = overflow_error
        self.seen, self.refused = [], []
        self._serials = itertools.count(1)

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        target = (scope["raw_path"] + b"?" + scope["query_string"]).decode().removesuffix("?")
        self.seen.append(seen := Seen(request.method, target, dict(request.headers), await request.body()))
        await self._answer(seen, scope["path"])(scope, receive, send)

    def _answer(self, seen, path):
        seen.format = (FORMATS | COUNTING).get(path)
        try:
            seen.body = json.loads(seen.content)
        except ValueError:
            return self.other(seen)
        if not seen.format or seen.body.get("previous_response_id"):
            return self.other(seen)
        if path in COUNTING:
            return JSONResponse({"input_tokens": seen.tokens})
        if reasons := _refusals(seen):
            self.refused.append(reasons[0])
            return JSONResponse(
                {"type": "error", "error": {"type": "invalid_request_error", "message": reasons[0]}}, 400
            )
        if seen.tokens + seen.output_tokens > self.window:
            self.refused.append("overflow")
            return self.overflow(seen, self.window)
        if isinstance(said := self.script(seen), Response):
            return said
        seen.tokens = said.input_tokens or seen.tokens
        reply = _REPLIES[seen.format](said, seen, f"{next(self._serials):05}")
        return stream(_EVENTS[seen.format](reply)) if seen.body.get("stream") else JSONResponse(reply)


def encode(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


def stream(events):
    return Response("".join(map(encode, events)), media_type="text/event-stream")


def slow_stream(chunks):
    return StreamingResponse(chunks, media_type="text/event-stream")


def overflow_error(seen, window):
    if seen.format == "anthropic":
        message = f"input length and `max_tokens` exceed context limit: {seen.tokens} + {seen.output_tokens} > {window}"
        return JSONResponse({"type": "error", "error": {"type": "invalid_request_error", "message": message}}, 400)
    error = {"type": "invalid_request_error", "code": "context_length_exceeded"}
    if seen.format == "openai":
        error["message"] = (
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{seen.tokens + seen.output_tokens} tokens ({seen.tokens} in the messages, "
            f"{seen.output_tokens} in the completion)."
        )
        return JSONResponse({"error": error}, 400)
    error["message"] = "Your input exceeds the context window of this model."
    if not seen.body.get("stream"):
        return JSONResponse({"error": error}, 400)
    response = {"id": "resp_failed", "object": "response", "output": []}
    failed = {"type": "response.failed", "response": {**response, "status": "failed", "error": error}}
    return stream(
        _numbered([{"type": "response.created", "response": response}, {"type": "error", "error": error}, failed])
    )


def _refusals(seen):
    messages = seen.messages
    if isinstance(messages, str):
        return []
    reasons = refusals(seen.format, messages, seen.body.get("system"))
    if seen.format == "anthropic":
        for message, signature in zip(messages, _signatures(seen.body), strict=False):
            signed = [block for block in _blocks(message["content"]) if block["type"] == "thinking"]
            if any(block["signature"] != signature for block in signed):
                reasons.append("Invalid `signature` in `thinking` block: it is bound to a different conversation.")
    for item, following in itertools.pairwise(messages):
        if item.get("type") == "reasoning" and item["encrypted_content"] != following.get(
            "id", item["encrypted_content"]
        ):
            reasons.append("A reasoning item was provided without its required following item.")
    return reasons


def _blocks(content):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    return [{k: v for k, v in block.items() if k != "cache_control" and v is not None} for block in blocks]


def _signatures(body):
    """What thinking must be signed with at each place, the end included: a hash of all that comes before."""
    prefix = hashlib.sha256(json.dumps([_blocks(body.get("system")), _blocks(body.get("tools"))]).encode())
    for message in body["messages"]:
        yield prefix.hexdigest()[:16]
        said = [block for block in _blocks(message["content"]) if block["type"] != "thinking"]
        prefix.update(json.dumps([message["role"], said], sort_keys=True).encode())
    yield prefix.hexdigest()[:16]


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _chat_reply(said, seen, serial):
    message = {"role": "assistant", "content": said.text or None}
    if said.thinking:
        message["reasoning_content"] = said.thinking
    if said.calls:
        message["tool_calls"] = [
            {"id": f"call_{serial}_{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for n, (name, given) in enumerate(said.calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if said.calls else "stop"}
    usage = {"prompt_tokens": seen.tokens, "completion_tokens": 7, "total_tokens": seen.tokens + 7}
    head = {"id": f"chat_{serial}", "object": "chat.completion", "created": 1, "model": seen.body["model"]}
    return {**head, "choices": [choice], "usage": usage}


def _chat_events(reply):
    head, choice = {**reply, "object": "chat.completion.chunk", "usage": None}, reply["choices"][0]
    message = choice["message"]
    deltas = [{"role": "assistant"}]
    for key in ("reasoning_content", "content"):
        deltas += [{key: half} for half in _halves(message.get(key) or "") if half]
    for index, call in enumerate(message.get("tool_calls", [])):
        deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        halves = _halves(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": half}}]} for half in halves]
    yield from ({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {**head, "choices": [], "usage": reply["usage"]}
    yield "[DONE]"


def _messages_reply(said, seen, serial):
    *_, signature = _signatures(seen.body)
    content = [{"type": "thinking", "thinking": said.thinking, "signature": signature}] if said.thinking else []
    content += [{"type": "text", "text": said.text}] if said.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{serial}_{n}", "name": name, "input": given}
        for n, (name, given) in enumerate(said.calls)
    ]
    usage = {"input_tokens": 5, "cache_read_input_tokens": seen.tokens - 5, "output_tokens": 7}
    if said.cached_share is not None:
        read = int((seen.tokens - 5) * said.cached_share)
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": seen.tokens - 5 - read}
    head = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": seen.body["model"]}
    return {**head, "content": content, "stop_reason": "tool_use" if said.calls else "end_turn", "usage": usage}


def _messages_events(reply):
    usage = {**reply["usage"], "output_tokens": 1}
    yield {"type": "message_start", "message": {**reply, "content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    for index, block in enumerate(reply["content"]):
        if (kind := block["type"]) == "tool_use":
            start = {**block, "input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": half} for half in _halves(json.dumps(block["input"]))
            ]
        else:
            start = {key: value if key == "type" else "" for key, value in block.items()}
            deltas = [{"type": f"{kind}_delta", kind: half} for half in _halves(block[kind])]
            deltas += [{"type": "signature_delta", "signature": block["signature"]}] if kind == "thinking" else []
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": {"output_tokens": 7}}
    yield {"type": "message_stop"}


def _responses_reply(said, seen, serial):
    part = {"type": "output_text", "text": said.text, "annotations": []}
    output = [{"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": [part]}] if said.text else []
    output += [
        {"type": "function_call", "id": f"fc_{serial}_{n}", "call_id": f"call_{serial}_{n}", "name": name}
        | {"arguments": json.dumps(given)}
        for n, (name, given) in enumerate(said.calls)
    ]
    output += [{"id": f"item_{serial}", **item} for item in said.items]
    if said.thinking:
        output.insert(
            0, {"type": "reasoning", "id": f"rs_{serial}", "summary": [], "encrypted_content": output[0]["id"]}
        )
    usage = {"input_tokens": seen.tokens, "output_tokens": 7, "total_tokens": seen.tokens + 7}
    head = {"id": f"resp_{serial}", "object": "response", "status": "completed", "model": seen.body["model"]}
    return {**head, "created_at": 1, "output": output, "usage": usage, "tools": seen.body.get("tools") or []}


def _responses_events(reply):
    events = [{"type": "response.created", "response": {**reply, "status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        if item["type"] == "message":
            part, at = item["content"][0], {**at, "content_index": 0}
            events.append({"type": "response.content_part.added", **at, "part": {**part, "text": ""}})
            events += [
                {"type": "response.output_text.delta", **at, "delta": h, "logprobs": []} for h in _halves(part["text"])
            ]
        elif item["type"] == "function_call":
            events += [
                {"type": "response.function_call_arguments.delta", **at, "delta": h} for h in _halves(item["arguments"])
            ]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return _numbered([*events, {"type": "response.completed", "response": reply}])


def _numbered(events):
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


_REPLIES = {"openai": _chat_reply, "anthropic": _messages_reply, "responses": _responses_reply}
_EVENTS = {"openai": _chat_events, "anthropic": _messages_events, "responses": _responses_events}
