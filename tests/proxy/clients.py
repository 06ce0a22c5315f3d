"""Agents on the official SDKs, and plain requests."""

import json

import anthropic
import httpx
import openai

from tests.chats import prose
from tests.proxy.provider import PATHS, Say

APIS = ("openai", "anthropic", "responses")
SYSTEM = "You are a careful assistant."
_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}

http = httpx.Client(trust_env=False, timeout=120)
_sdk_http = openai.DefaultHttpxClient(trust_env=False)


def post(url, messages, api="openai", headers=None, path="", **fields):
    body = {"model": "m", "input" if api == "responses" else "messages": messages, **fields}
    headers = {"content-type": "application/json", **(headers or {})}
    return http.post(url + PATHS[api] + path, content=json.dumps(body), headers=headers)


def reader(seen):
    """A model that reads one or two pages for each question, and then answers."""
    if "Question" not in seen.last:
        return Say(f"It says: {prose(seen.last, 1)}", thinking="That settles it.")
    number = int(seen.last.rpartition("Question ")[2].partition(":")[0])
    return Say(calls=[("read", {"page": number + n}) for n in range(1 + number % 2)], thinking="I should read.")


class Agent:
    """Keeps a history as the SDK's documentation does. It goes in `extra_body`, which the SDK need not walk."""

    def __init__(self, url, api, *, stream=False, model="m", key="sk-one", headers=None, tools=None):
        self.api, self.stream, self.model, self.tools = api, stream, model, tools
        self.history = [{"role": "system", "content": SYSTEM}] if api == "openai" else []
        self.replies, self.events = [], []
        make, base = (anthropic.Anthropic, url) if api == "anthropic" else (openai.OpenAI, f"{url}/v1")
        self.client = make(base_url=base, api_key=key, max_retries=0, default_headers=headers, http_client=_sdk_http)

    def ask(self, text):
        """The text of the last reply, after any calls."""
        self.history.append({"role": "user", "content": text})
        while True:
            said, calls = getattr(self, f"_{self.api}")()
            if not calls:
                return said
            self._answer([(call_id, prose(arguments, 6)) for call_id, arguments in calls])

    def _call(self, resource, final, **fields):
        if not self.stream:
            self.replies.append(resource.create(model=self.model, **fields))
            return self.replies[-1]
        with resource.stream(model=self.model, **fields) as stream:
            self.events = list(stream)
            self.replies.append(getattr(stream, final)())
        return self.replies[-1]

    def _openai(self):
        tools = self.tools or [{"type": "function", "function": {"name": "read", "parameters": _SCHEMA}}]
        extra = {"messages": self.history, "tools": tools}
        extra |= {"stream_options": {"include_usage": True}} if self.stream else {}
        reply = self._call(self.client.chat.completions, "get_final_completion", messages=[], extra_body=extra)
        message = reply.choices[0].message
        calls = [
            {"id": c.id, "type": c.type, "function": {"name": c.function.name, "arguments": c.function.arguments}}
            for c in message.tool_calls or []
        ]
        self.history.append({"role": message.role, "content": message.content, **message.model_extra})
        self.history[-1] |= {"tool_calls": calls} if calls else {}
        return message.content, [(call["id"], call["function"]["arguments"]) for call in calls]

    def _anthropic(self):
        tools = self.tools or [{"name": "read", "input_schema": _SCHEMA}]
        extra = {"messages": self.history, "system": SYSTEM, "tools": tools}
        reply = self._call(self.client.messages, "get_final_message", max_tokens=100, messages=[], extra_body=extra)
        content = [block.model_dump(exclude_none=True) for block in reply.content]
        self.history.append({"role": "assistant", "content": content})
        calls = [(block["id"], str(block["input"])) for block in content if block["type"] == "tool_use"]
        return "\n\n".join(block["text"] for block in content if block["type"] == "text"), calls

    def _responses(self):
        tools = self.tools or [{"type": "function", "name": "read", "parameters": _SCHEMA}]
        extra = {"input": self.history, "instructions": SYSTEM, "tools": tools}
        reply = self._call(self.client.responses, "get_final_response", input=[], extra_body=extra)
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
        calls = [(item.call_id, item.arguments) for item in reply.output if item.type == "function_call"]
        return "\n\n".join(item.content[0].text for item in reply.output if item.type == "message"), calls

    def _answer(self, results):
        if self.api == "anthropic":
            blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": text} for call_id, text in results]
            self.history.append({"role": "user", "content": blocks})
        elif self.api == "openai":
            self.history += [{"role": "tool", "tool_call_id": call_id, "content": text} for call_id, text in results]
        else:
            self.history += [{"type": "function_call_output", "call_id": c, "output": text} for c, text in results]
