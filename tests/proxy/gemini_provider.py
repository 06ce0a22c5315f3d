"""Gemini's API on loopback. It is strict about requests, signs its calls, and follows a script."""

import base64
import hashlib
import json
import re

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from tests.provider_rules import refusals
from tests.proxy.provider import BYTES_A_TOKEN, Say, Seen

UNSIGNED = "skip_thought_signature_validator"  # what Google has a client send for a call that has no signature
_ROUTE = re.compile(r"/models/([^/:]+):(\w+)$")


def signature_of(call):
    signed = call and [call["name"], call["args"]]  # a client may add an id
    return base64.b64encode(hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).digest()).decode()


def tokens_of(body):
    parts = [body.get(key) for key in ("systemInstruction", "tools", "contents")]
    return int(len(json.dumps(parts, ensure_ascii=False)) / BYTES_A_TOKEN)


def error(message, code=400):
    return {"error": {"code": code, "message": message, "status": "INVALID_ARGUMENT"}}


class GeminiProvider:
    """`script(body)` gives a Say, or any response."""

    def __init__(self):
        self.window = 1_000_000
        self.script = lambda body: Say("Noted.")
        self.seen, self.refused = [], []

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        content = await request.body()
        seen = Seen("POST", f"{scope['path']}?{request.url.query}", dict(request.headers), content, "gemini")
        seen.body = json.loads(content)
        self.seen.append(seen)
        model, method = _ROUTE.search(scope["path"]).groups()
        await self._answer(seen.body, model, method, request.query_params.get("alt") == "sse")(scope, receive, send)

    def _answer(self, body, model, method, as_events):
        if method == "countTokens":
            return JSONResponse({"totalTokens": tokens_of(body.get("generateContentRequest", body))})
        streams, tokens = method == "streamGenerateContent", tokens_of(body)
        reasons = [] if body.get("cachedContent") else _refusals(body, model)
        if tokens > self.window:
            reasons = [
                f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({self.window})."
            ]
        if reasons:
            self.refused.append(reasons[0])
            return JSONResponse([error(reasons[0])] if streams and not as_events else error(reasons[0]), 400)
        if isinstance(said := self.script(body), Response):
            return said
        parts, usage = _parts(said), {"promptTokenCount": said.input_tokens or tokens, "candidatesTokenCount": 7}
        if not streams:
            return JSONResponse(_reply(parts, usage, finishReason="STOP"))
        pieces = [piece for part in parts for piece in _pieces(part)]
        events = [*(_reply([piece], usage) for piece in pieces), _reply([{"text": ""}], usage, finishReason="STOP")]
        if as_events:
            return Response("".join(f"data: {json.dumps(e)}\r\n\r\n" for e in events), media_type="text/event-stream")
        text = json.dumps(events, indent=2)
        return StreamingResponse((text[at : at + 97] for at in range(0, len(text), 97)), media_type="application/json")


def _refusals(body, model):
    contents = body["contents"]
    reasons = refusals("gemini", contents, model=model)
    if contents[-1].get("role") == "model":
        reasons.append("the last content is the model's")
    for part in (part for content in contents for part in content["parts"] if "thoughtSignature" in part):
        signature = part["thoughtSignature"]
        if signature != UNSIGNED and signature.replace("-", "+").replace("_", "/") != signature_of(
            part.get("functionCall")
        ):
            reasons.append("Corrupted thought signature.")
    if sum("functionDeclarations" in tool for tool in body.get("tools") or []) > 1:
        reasons.append("functions are declared in more than one tool")
    return reasons


def _parts(said):
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in said.calls]
    for first in calls[:1]:
        first["thoughtSignature"] = signature_of(first["functionCall"])
    thought = [{"text": said.thinking, "thought": True}] if said.thinking else []
    return thought + ([{"text": said.text}] if said.text else []) + calls


def _pieces(part):
    text = part.get("text", "")
    return [part | {"text": piece} for piece in (text[:4], text[4:]) if piece] or [part]


def _reply(parts, usage, **ending):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}], "usageMetadata": usage}
