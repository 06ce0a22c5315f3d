"""Why a provider would refuse a list of messages. It imports nothing of ctxfold, so that it can judge ctxfold."""

import re
from collections import Counter


def refusals(format_name, messages, system=None, model=""):
    """Each reason for a refusal; empty if the request would be taken. `system` is the top-level system prompt."""
    if format_name == "gemini":
        unsigned = _unsigned_steps(messages) if re.search(r"gemini-[3-9]", model) else ()
        return list(_contents(messages)) or [*_gemini_pairs(messages), *unsigned]
    if format_name == "anthropic":
        checks = (_turns, _anthropic_content, _tool_pairs, _server_pairs)
        return [reason for check in checks for reason in check(messages)] + list(_markers(messages, system))
    checks = {"openai": (_chat_content, _chat_pairs), "responses": (_items, _item_pairs)}[format_name]
    return [reason for check in checks for reason in check(messages)]


def _blocks(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _says_something(message):
    return any(block.get("text") != "" for block in _blocks(message))


# OpenAI Chat Completions


def _chat_content(messages):
    for index, message in enumerate(messages):
        role, content = message.get("role"), message.get("content")
        if role not in ("system", "developer", "user", "assistant", "tool", "function"):
            yield f"{index}: unknown role {role!r}"
        if message.get("tool_calls") == []:
            yield f"{index}: empty tool_calls"
        for call in message.get("tool_calls") or []:
            if "function" in call and not isinstance(call["function"].get("arguments"), str):
                yield f"{index}: arguments are not a string"
        if role == "tool":
            if content in (None, []) or any(
                b["type"] in ("image_url", "file", "input_audio") for b in _blocks(message)
            ):
                yield f"{index}: a tool message needs text content"
        elif role in ("user", "assistant") and not _says_something(message) and not _is_blank_request(messages, index):
            if role == "user" or not any(message.get(k) for k in ("tool_calls", "function_call", "refusal", "audio")):
                yield f"{index}: empty message"
        elif role in ("system", "developer") and content in (None, []):
            yield f"{index}: no content"


def _chat_pairs(messages):
    waiting = []
    for index, message in enumerate(messages):
        if message.get("role") == "tool":
            if message.get("tool_call_id") in waiting:
                waiting.remove(message.get("tool_call_id"))
            else:
                yield f"{index}: result without a call"
            continue
        if waiting:
            yield f"{index}: calls {waiting} are unanswered"
        waiting = [call.get("id") for call in message.get("tool_calls") or []]
        if not all(waiting) or len(set(waiting)) < len(waiting):
            yield f"{index}: missing or repeated call id"
    if waiting:
        yield f"end: calls {waiting} are unanswered"


# Anthropic Messages


def _typed(message, kind):
    return [block for block in _blocks(message) if block["type"] == kind]


def _is_server_block(block):
    return block["type"] in ("server_tool_use", "mcp_tool_use") or block["type"].endswith("_tool_result")


def _turns(messages):
    if messages and messages[0]["role"] != "user" and not _typed(messages[0], "compaction"):
        yield "0: the first message is not the user's"
    before = None
    for index, message in enumerate(messages):
        if message["role"] not in ("user", "assistant", "system"):
            yield f"{index}: unknown role {message['role']!r}"
        if message["role"] != "system":
            before = message
            continue
        if before and before["role"] == "assistant" and not any(map(_is_server_block, _blocks(before)[-1:])):
            yield f"{index}: system message after a reply"
        if index + 1 < len(messages) and messages[index + 1]["role"] == "user":
            yield f"{index}: system message before a user message"
    if messages and messages[-1]["role"] == "assistant":
        for block in _blocks(messages[-1])[-1:]:
            if block["type"] == "text" and block["text"] != block["text"].rstrip():
                yield "end: prefill ends in white space"


def _anthropic_content(messages):
    for index, message in enumerate(messages):
        if not message.get("content") and message.get("output_config"):
            continue
        results = _typed(message, "tool_result")
        inner = [block for result in results if isinstance(result.get("content"), list) for block in result["content"]]
        if not _blocks(message) or any(b["type"] == "text" and not b["text"].strip() for b in _blocks(message) + inner):
            yield f"{index}: empty content or text"
        if any(result.get("status") is not None and result.get("is_error") is not None for result in results):
            yield f"{index}: both status and is_error"
        if any(not isinstance(call.get("input"), dict) for call in _typed(message, "tool_use")):
            yield f"{index}: input is not an object"
        if _blocks(message)[: len(results)] != results:
            yield f"{index}: results are not first"


def _tool_pairs(messages):
    seen, due, running = set(), set(), set()
    for index, message in enumerate(messages):
        for result in _typed(message, "tool_result"):
            call_id = result.get("tool_use_id")
            if message["role"] != "user" or call_id not in due | running:
                yield f"{index}: result {call_id!r} without a call"
            due.discard(call_id)
            (running.add if result.get("status") == "running" else running.discard)(call_id)
        if due:
            yield f"{index}: calls {sorted(due, key=str)} are unanswered"
        due = set()
        for call in _typed(message, "tool_use"):
            if call.get("id") in seen or not re.fullmatch(r"[A-Za-z0-9_-]+", call.get("id") or ""):
                yield f"{index}: bad or repeated id {call.get('id')!r}"
            seen.add(call.get("id"))
            due.add(call.get("id"))
    if due:
        yield f"end: calls {sorted(due, key=str)} are unanswered"


def _server_pairs(messages):
    waiting = []
    for index, message in enumerate(messages):
        if message["role"] == "user" and waiting and not _typed(message, "tool_result"):
            yield f"{index}: server calls {waiting} have no result"
            waiting = []
        for block in filter(_is_server_block, _blocks(message) if message["role"] == "assistant" else []):
            if block["type"].endswith("_use"):
                waiting.append(block.get("id"))
            elif block.get("tool_use_id") in waiting:
                waiting.remove(block.get("tool_use_id"))
            else:
                yield f"{index}: server result without a call"


def _markers(messages, system):
    marked = []
    for message in [{"content": system}, *messages]:
        for block in _blocks(message):
            inner = (
                block["content"] if block["type"] == "tool_result" and isinstance(block.get("content"), list) else []
            )
            marked += [part for part in [*inner, block] if part.get("cache_control")]
    if len(marked) > 4:
        yield f"{len(marked)} cache markers"
    if any("thinking" in block["type"] for block in marked):
        yield "a cache marker on thinking"
    hours = [block["cache_control"].get("ttl") == "1h" for block in marked]
    if hours != sorted(hours, reverse=True):
        yield "a 1h cache marker after a 5m one"


# OpenAI Responses

_CLIENT_CALLS = ("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch")


def _from_the_model(item):
    kind = item.get("type") or "message"
    if kind == "message":
        return item.get("role", "assistant") == "assistant"
    return not kind.endswith(("_output", "_response")) and not kind.startswith(("compaction", "additional_tools"))


def _is_blank_request(messages, index):
    return index == len(messages) - 1 and (messages[index].get("role"), messages[index].get("content")) == ("user", "")


def _items(items):
    for index, item in enumerate(items):
        kind, following = item.get("type"), items[index + 1 : index + 2]
        blank = _is_blank_request(items, index)
        led_to = index and items[index - 1].get("type") == "reasoning" and item.get("id")
        if item.get("role") in ("user", "assistant") and not (_says_something(item) or led_to or blank):
            yield f"{index}: empty message"
        if "role" in item and item["role"] not in ("system", "developer", "user", "assistant"):
            yield f"{index}: unknown role {item['role']!r}"
        refused = ("text", "input_text") if item.get("role") == "assistant" else ("text", "output_text")
        if (
            "role" in item
            and isinstance(item.get("content"), list)
            and any(b["type"] in refused for b in _blocks(item))
        ):
            yield f"{index}: a text part of the wrong type for its role"
        if kind == "reasoning" and not isinstance(item.get("summary"), list):
            yield f"{index}: reasoning without summary"
        if kind == "reasoning" and not any(map(_from_the_model, following)):
            yield f"{index}: reasoning without its following item"
        if kind == "function_call" and not isinstance(item.get("arguments"), str):
            yield f"{index}: arguments are not a string"
        if kind == "function_call_output" and not isinstance(item.get("output"), str | list):
            yield f"{index}: no output"
        if kind == "compaction_trigger" and following:
            yield f"{index}: compaction_trigger is not last"


def _item_pairs(items):
    open_calls, optional, referenced = Counter(), set(), False
    for index, item in enumerate(items):
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        referenced |= kind == "item_reference"
        family, _, suffix = kind.partition("_call")
        if family not in _CLIENT_CALLS:
            continue
        key = (family, item.get("call_id") or (item.get("id") if family == "local_shell" else None))
        if not suffix:
            open_calls[key] += 1
            optional |= {key} if item.get("async") else set()
        elif open_calls[key]:
            open_calls[key] -= 1
        elif not referenced and (key[1] or not item.get("name")):
            yield f"{index}: output {key[1]!r} without a call"
    yield from (f"call {key[1]!r} is unanswered" for key, count in open_calls.items() if count and key not in optional)


# Gemini


def _held(content, camel, snake):
    return [part.get(camel) or part[snake] for part in content["parts"] if part.get(camel) or part.get(snake)]


def _function_calls(content):
    return _held(content, "functionCall", "function_call")


def _function_responses(content):
    return _held(content, "functionResponse", "function_response")


def _contents(contents):
    for index, content in enumerate(contents):
        parts = content.get("parts")
        if "content" in content or (content.get("role") or "user") not in ("user", "model", "tool", "function"):
            yield f"{index}: unknown field or role"
        elif not parts or not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
            yield f"{index}: parts must be a list of objects that is not empty"
        elif any(all(value in (None, False, "") for value in part.values()) for part in parts):
            yield f"{index}: a part has no data"
        elif any(not isinstance(call.get("args"), dict | None) for call in _function_calls(content)):
            yield f"{index}: args is not an object"
        elif any(not isinstance(answer.get("response"), dict) for answer in _function_responses(content)):
            yield f"{index}: response is not an object"


def _gemini_pairs(contents):
    before = {"role": "model", "parts": []}
    for index, content in enumerate([*contents, {"parts": []}]):
        calls, answers = _function_calls(before), _function_responses(content)
        if Counter(call["name"] for call in calls) != Counter(answer.get("name") for answer in answers):
            yield f"{index}: the function responses are not those of the function calls before them"
        ids = [[each.get("id") for each in side] for side in (calls, answers)]
        if all(ids[0] + ids[1]) and Counter(ids[0]) != Counter(ids[1]):
            yield f"{index}: the ids of the responses are not those of the calls"
        if _function_calls(content) and before.get("role") == "model":
            yield f"{index}: a function call must come after a user turn or a function response"
        before = content


def _unsigned_steps(contents):
    for index, content in reversed(list(enumerate(contents))):
        if content.get("role") != "model" and not _function_responses(content):
            return
        calls = [part for part in content["parts"] if _function_calls({"parts": [part]})]
        if calls and not _held({"parts": calls[:1]}, "thoughtSignature", "thought_signature"):
            yield f"{index}: function call is missing a thought_signature"
