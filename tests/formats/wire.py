"""Short ways to write wire messages and to put them through a format."""

import copy

from ctxfold.formats import FORMATS
from ctxfold.formats.meter import Meter
from ctxfold.history import Call
from ctxfold.text.tokens import tokenizer
from tests.histories import converse
from tests.provider_rules import refusals

METER = Meter(tokenizer())
MARKER = {"type": "ephemeral"}
HOUR_MARKER = {"type": "ephemeral", "ttl": "1h"}
THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"}


def user(content="Go on."):
    return {"role": "user", "content": content}


def assistant(content="Done."):
    return {"role": "assistant", "content": content}


def system(content="Be brief."):
    return {"role": "system", "content": content}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def tool_use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "read", "input": {"path": "a.py"}}


def tool_result(call_id, content="found", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def content(role, *parts):
    """A message in Gemini's format."""
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def function_call(name="read", **fields):
    return {"functionCall": {"name": name, "args": {"path": "a.py"}, **fields}}


def function_response(output="found", name="read", **fields):
    return {"functionResponse": {"name": name, "response": {"output": output}, **fields}}


def calls(name, *ids):
    """The messages of one reply that makes these calls."""
    function = {"name": "read", "arguments": '{"path": "a.py"}'}
    if name == "responses":
        return [{"type": "function_call", "call_id": call_id, **function} for call_id in ids]
    if name == "gemini":
        return [content("model", *(function_call(id=call_id) for call_id in ids))]
    if name == "bedrock":
        return [converse(*calls("anthropic", *ids))]
    if name == "anthropic":
        return [assistant([tool_use(call_id) for call_id in ids])]
    return [{**assistant(None), "tool_calls": [{"id": id_, "type": "function", "function": function} for id_ in ids]}]


def results(name, *ids, content="found"):
    return FORMATS[name].answer([(Call(call_id, "read", ""), content) for call_id in ids])


def read(name, raws):
    return [FORMATS[name].read(raw, METER) for raw in raws]


def mend(name, raws):
    """Mends, and holds the result to all that mending promises."""
    format_, before = FORMATS[name], copy.deepcopy(raws)
    messages = read(name, raws)
    mended = format_.mend(messages, METER)
    sent = [message.raw for message in mended]
    assert raws == before
    assert format_.check(mended) == []
    assert (sent == raws) == (format_.check(messages) == [])
    assert list(map(id, format_.mend(mended, METER))) == list(map(id, mended))
    # A leading system message is the caller's prompt, which they give to Anthropic apart from the messages.
    prompt = next((i for i, raw in enumerate(sent) if raw.get("role") != "system"), len(sent))
    assert not any(raw.get("clear_at") or raw.get("output_config") for raw in sent[:prompt])
    assert refusals(name, sent[prompt:] if name in ("anthropic", "bedrock") else sent) == []
    return sent
