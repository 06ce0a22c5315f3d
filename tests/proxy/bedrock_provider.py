"""Bedrock on loopback. It verifies signatures, is strict about requests, and its model follows a script."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import quote

from starlette.responses import JSONResponse, Response, StreamingResponse

from tests.provider_rules import refusals
from tests.proxy.provider import BYTES_A_TOKEN, Provider

KEY_ID, SECRET, API_KEY, REGION = "AKIDDUMMYPROXY", "dummy-secret-of-the-proxy", "dummy-api-key", "eu-west-1"
_ROUTE = re.compile(r"/model/.+/(converse|invoke)(-stream|-with-response-stream)?$")
_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")


class BedrockProvider(Provider):
    """InvokeModel is answered as Anthropic's API would. An overflow of a stream comes as a frame, after the 200."""

    def _answer(self, seen, path):
        if not _is_authentic(seen):
            self.refused.append("signature")
            return error("The request signature we calculated does not match.", "InvalidSignatureException", 403)
        if not (route := _ROUTE.search(path)):
            return error("Unknown operation", "UnknownOperationException", 404)
        if route[1] == "converse":
            return self._converse(seen, bool(route[2]))
        given, body = seen.content, json.loads(seen.content)
        if "anthropic_version" not in body or {"model", "stream"} & body.keys():
            self.refused.append("malformed")
            return error("Malformed input request")
        seen.content = json.dumps(body | {"model": "claude", "stream": bool(route[2])})
        response, seen.content = super()._answer(seen, "/v1/messages"), given
        if response.status_code != 200:
            return error(json.loads(response.body)["error"]["message"])
        if not route[2]:
            return response
        events = re.findall(rb"^data: (.*)$", response.body, re.MULTILINE)
        return framed([frame("chunk", {"bytes": base64.b64encode(event).decode(), "p": "abc"}) for event in events])

    def _converse(self, seen, streams):
        seen.format, seen.body = "bedrock", (body := json.loads(seen.content))
        prompt = [body.get(key) for key in ("system", "toolConfig", "messages")]
        seen.tokens = int(len(json.dumps(prompt, ensure_ascii=False)) / BYTES_A_TOKEN)
        if reasons := _refusals(body):
            self.refused.append(reasons[0])
            return error(reasons[0])
        if seen.tokens > self.window:
            self.refused.append("overflow")
            said = "Input is too long for requested model."
            return framed([frame("validationException", {"message": said}, "exception")]) if streams else error(said)
        if isinstance(said := self.script(seen), Response):
            return said
        thought = {"reasoningText": {"text": said.thinking, "signature": _signatures(body)[-1]}}
        content = [{"reasoningContent": thought}] * bool(said.thinking) + [{"text": said.text}] * bool(said.text)
        for name, arguments in said.calls:
            content.append(
                {"toolUse": {"toolUseId": f"tooluse.{next(self._serials)}", "name": name, "input": arguments}}
            )
        usage = {"inputTokens": 3, "cacheReadInputTokens": seen.tokens - 3, "outputTokens": 9}
        about = {"usage": usage | {"totalTokens": seen.tokens + 9}, "metrics": {"latencyMs": 1}}
        stop = {"stopReason": "tool_use" if said.calls else "end_turn"}
        if not streams:
            return JSONResponse({"output": {"message": {"role": "assistant", "content": content}}, **stop, **about})
        events = [
            ("messageStart", {"role": "assistant"}),
            *_events(content),
            ("messageStop", stop),
            ("metadata", about),
        ]
        return framed([frame(kind, fields | {"p": "abcd"}) for kind, fields in events])


def error(message, kind="ValidationException", status=400):
    return JSONResponse({"message": message}, status, {"x-amzn-errortype": kind})


def frame(kind, payload, message_type="event"):
    headers = b"\x05:flag\x00\x04:age\x04\x00\x00\x00\x07"  # two that are no strings
    for name, value in ((f":{message_type}-type", kind), (":message-type", message_type)):
        headers += struct.pack(">B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    data = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


def framed(frames):
    """In pieces that end in the middle of frames."""
    data = b"".join(frames)

    async def pieces():
        for start in range(0, len(data), 700):
            yield data[start : start + 700]

    return StreamingResponse(pieces(), media_type="application/vnd.amazon.eventstream")


def _events(content):
    for index, block in enumerate(content):
        at = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            yield "contentBlockStart", at | {"start": {"toolUse": {key: call[key] for key in ("toolUseId", "name")}}}
            deltas = [{"toolUse": {"input": half}} for half in _halves(json.dumps(call["input"]))]
        elif thought := block.get("reasoningContent", {}).get("reasoningText"):
            deltas = [{"reasoningContent": {"text": half}} for half in _halves(thought["text"])]
            deltas.append({"reasoningContent": {"signature": thought["signature"]}})
        else:
            deltas = [{"text": half} for half in _halves(block["text"])]
        yield from (("contentBlockDelta", at | {"delta": delta}) for delta in deltas)
        yield "contentBlockStop", at


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _refusals(body):
    messages = body["messages"]
    if reasons := refusals("bedrock", messages, body.get("system")):
        return reasons
    if "toolConfig" not in body and any("toolUse" in block for message in messages for block in message["content"]):
        return ["The toolConfig field must be defined when using toolUse and toolResult content blocks."]
    return [
        "Invalid `signature` in `thinking` block: it is bound to a different conversation."
        for message, signature in zip(messages, _signatures(body), strict=False)
        for block in message["content"]
        if "reasoningContent" in block and block["reasoningContent"]["reasoningText"]["signature"] != signature
    ]


def _signatures(body):
    """What thinking must be signed with at each place, the end included: a hash of all that comes before."""
    prefix, found = hashlib.sha256(), []
    tools = body.get("toolConfig", {}).get("tools", [])
    for blocks in ([*tools, *body.get("system", [])], *(message["content"] for message in body["messages"])):
        read = [block for block in blocks if not {"cachePoint", "reasoningContent"} & block.keys()]
        prefix.update(json.dumps(read, sort_keys=True).encode())
        found.append(prefix.hexdigest()[:16])
    return found


def _is_authentic(seen):
    """SigV4, worked out here without botocore."""
    given = seen.headers.get("authorization", "")
    if not (signed := _SIGNED.fullmatch(given)):
        return given == f"Bearer {API_KEY}"
    key_id, scope, names, signature = signed.groups()
    path, _, query = seen.target.partition("?")
    headers = "".join(f"{name}:{seen.headers.get(name)}\n" for name in names.split(";"))
    body = hashlib.sha256(seen.content).hexdigest()
    canonical = "\n".join(
        [seen.method, quote(path, safe="/~"), "&".join(sorted(query.split("&"))), headers, names, body]
    )
    text = f"AWS4-HMAC-SHA256\n{seen.headers['x-amz-date']}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    key = f"AWS4{SECRET}".encode()
    for part in (seen.headers["x-amz-date"][:8], REGION, "bedrock", "aws4_request", text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key_id == KEY_ID and "host" in names.split(";") and key.hex() == signature
