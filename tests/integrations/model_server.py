"""A scripted model on loopback that speaks three APIs, and refuses what their providers would.

It obeys the last line of the user's message: "Look up order 7" calls `lookup`, "Recall: words" and "Expand: m3" call
the recall tool, and "Call NAME {...}" any other. After a tool's result it repeats the start of that result.
"""

import hashlib
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from ctxfold.text.tokens import DEFAULT_VOCABULARY, tokenizer
from tests.provider_rules import refusals

FORMATS = {"completions": "openai", "messages": "anthropic", "responses": "responses"}
_READ = ("text", "content", "output", "arguments", "thinking", "system", "instructions")


@dataclass
class Received:
    body: dict
    format: str
    tokens: int

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def text(self):
        return "\n".join(texts(self.body))


def texts(value, key=None):
    if isinstance(value, dict):
        return [text for name, inner in value.items() if name != "tools" for text in texts(inner, name)]
    if isinstance(value, list):
        return [text for inner in value for text in texts(inner, key)]
    return [value] if isinstance(value, str) and key in _READ else []


def signature(prefix):
    return hashlib.sha256(json.dumps(texts(prefix)).encode()).hexdigest()[:16]


def _signature_faults(messages):
    for index, message in enumerate(messages):
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "thinking" and block["signature"] != signature(messages[:index]):
                yield f"{index}: thinking was signed for another prefix"


def _reasoning_faults(items):
    for before, item in zip([{}, *items], items, strict=False):
        if item.get("type") == "function_call" and before.get("encrypted_content") != f"sealed {item['call_id']}":
            yield f"call {item['call_id']} has lost its reasoning"


def _decide(messages, notes):
    """The text of the reply, or the name and arguments of its call."""
    last = next(message for message in reversed(messages) if message.get("role") not in ("system", "developer"))
    said = "\n".join(texts(last))
    if "<refs>" in said:
        return notes
    if "call_id" in last or last["role"] == "tool" or '"tool_use_id"' in json.dumps(last):
        return f"Found: {said if 'recalled>' in said else said[:30]}".strip()
    line = said.splitlines()[-1] if said else ""
    if order := re.search(r"Look up order (\d+)", line):
        return "lookup", {"order": int(order[1])}
    if asked := re.match(r"(Recall|Expand): (.*)", line):
        return "recall_history", {"query" if asked[1] == "Recall" else "ref": asked[2]}
    if asked := re.match(r"(Remember|Forget): (.*)", line):
        return "remember_or_forget", {"action": asked[1].lower(), "text": asked[2]}
    if call := re.match(r"Call (\w+) (\{.*)", line):
        return call[1], json.loads(call[2])
    return "I will see to it."


def _chat(reply, number, request, tokens):
    message = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    usage = {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9}
    head = {"id": f"chat_{number}", "created": 1, "model": request.body["model"], "usage": usage}
    choice = {"index": 0, "finish_reason": "stop" if isinstance(reply, str) else "tool_calls"}
    chunk = {**head, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
    return {**head, "object": "chat.completion", "choices": [{**choice, "message": message}]}, [chunk]


def _anthropic(reply, number, request, tokens):
    thinking = {"type": "thinking", "thinking": f"Thought {number}.", "signature": signature(request.messages)}
    deltas = [[{"type": f"{key}_delta", key: thinking[key]} for key in ("thinking", "signature")]]
    if isinstance(reply, str):
        block, empty = {"type": "text", "text": reply}, {"text": ""}
        deltas.append([{"type": "text_delta", "text": reply}])
    else:
        block, empty = {"type": "tool_use", "id": f"toolu_{number}", "name": reply[0], "input": reply[1]}, {"input": {}}
        deltas.append([{"type": "input_json_delta", "partial_json": json.dumps(reply[1])}])
    usage = {"input_tokens": 10, "cache_read_input_tokens": tokens - 10, "output_tokens": 9}
    end = {"stop_reason": "end_turn" if isinstance(reply, str) else "tool_use", "stop_sequence": None}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body["model"]}
    events = [{"type": "message_start", "message": {**head, "content": [], "usage": usage}}]
    for index, start in enumerate((thinking | {"thinking": "", "signature": ""}, block | empty)):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas[index])
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return {**head, **end, "content": [thinking, block], "usage": usage}, events


def _responses(reply, number, request, tokens):
    if isinstance(reply, str):
        part = {"type": "output_text", "text": reply, "annotations": []}
        items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}]
    else:
        call = {"id": f"fc_{number}", "call_id": f"call_{number}", "name": reply[0], "arguments": json.dumps(reply[1])}
        reasoning = {"id": f"rs_{number}", "summary": [], "encrypted_content": f"sealed call_{number}"}
        items = [{"type": "reasoning", **reasoning}, {"type": "function_call", **call}]
    items[-1]["status"] = "completed"
    usage = {"input_tokens": tokens, "output_tokens": 9, "total_tokens": tokens + 9}
    usage |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": request.body["model"]}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    done = [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)]
    created = {"type": "response.created", "response": {**head, "output": []}}
    return whole, [created, *done, {"type": "response.completed", "response": whole}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, kind, text = self.server.answer(FORMATS[self.path.partition("?")[0].rpartition("/")[2]], body)
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        self.ratio = 1  # its tokens for each of o200k's
        self.notes = "Found:\n- I saw that the crates were weighed and sealed (m3)."  # its reply when asked for notes
        self._numbers = count(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, format_name, body):
        read = "\n".join([*texts(body), json.dumps(body.get("tools", []), separators=(",", ":"))])
        request = Received(body, format_name, int(tokenizer(DEFAULT_VOCABULARY).count(read) * self.ratio) + 11)
        self.received.append(request)
        faults = refusals(format_name, request.messages, body.get("system"))
        more = {"anthropic": _signature_faults, "responses": _reasoning_faults}.get(format_name)
        if faults := [*faults, *(more(request.messages) if more else ())]:
            return 400, "application/json", json.dumps({"error": {"type": "invalid", "message": str(faults)}})
        write = {"openai": _chat, "anthropic": _anthropic, "responses": _responses}[format_name]
        whole, events = write(_decide(request.messages, self.notes), next(self._numbers), request, request.tokens)
        if not body.get("stream"):
            return 200, "application/json", json.dumps(whole)
        lines = (f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)
        return 200, "text/event-stream", "".join(lines)
