"""Why a provider would refuse a list of messages. It imports nothing of ctxfold, so that it can judge ctxfold."""

import base64
import json
import re
import struct
from collections import Counter
from itertools import pairwise


def refusals(format_name, messages, system=None, model=""):
    """Each reason for a refusal; empty if the request would be taken. `system` is the top-level system prompt."""
    if format_name == "gemini":
        unsigned = _unsigned_steps(messages) if re.search(r"gemini-[3-9]", model) else ()
        return list(_contents(messages)) or [*_gemini_pairs(messages), *unsigned]
    if format_name == "bedrock":
        return list(_converse_content(messages)) or [*_converse_turns(messages), *_cache_points(messages, system)]
    if format_name == "anthropic":
        checks = (_turns, _anthropic_content, _tool_pairs, _server_pairs, _callers)
        return [reason for check in checks for reason in check(messages)] + list(_markers(messages, system))
    checks = {"openai": (_chat_content, _chat_pairs), "responses": (_items, _item_pairs, _callers)}[format_name]
    return [reason for check in checks for reason in check(messages)]


def losses(history, sent):
    """Each way in which a request that was made of this history fails it, though no message is malformed."""
    checks = (_lost_programs, _unloaded_tools, _lost_compaction, _revived_notices, _too_many_images)
    return [reason for check in checks for reason in check(history, sent)]


class BoundThinking:
    """A Claude that takes a thinking block only after the very request that it answered with it."""

    def __init__(self):
        self._made_after = {}

    def replied(self, reply, messages, system=None, tools=None):
        for block in _found(reply, "thinking"):
            self._made_after[block["signature"]] = _as_read(messages, system, tools)

    def refusals(self, messages, system=None, tools=None):
        return [
            f"{index}: thinking is bound to a different conversation"
            for index, message in enumerate(messages)
            for block in _found(message, "thinking")
            if self._made_after.get(block["signature"]) != _as_read(messages[:index], system, tools)
        ]


def _as_read(messages, system, tools):
    """Cache markers, deferred tools and earlier thinking are no part of a prefix."""

    def bare(value):
        if isinstance(value, list):
            return [
                bare(inner) for inner in value if not (isinstance(inner, dict) and "thinking" in str(inner.get("type")))
            ]
        if not isinstance(value, dict):
            return value
        ignored = ("cache_control", "thinking_blocks", "reasoning_content")
        return {key: bare(inner) for key, inner in value.items() if key not in ignored}

    spoken = [message | {"content": _blocks(message)} for message in [{"content": system}, *messages]]
    return bare([[tool for tool in tools or () if not tool.get("defer_loading")], spoken])


def _found(value, *kinds):
    """Every object of these types, at any depth, in order."""
    if isinstance(value, dict):
        return [value] * (value.get("type") in kinds) + _found(list(value.values()), *kinds)
    return [hit for inner in value for hit in _found(inner, *kinds)] if isinstance(value, list) else []


def _caller(call):
    caller = call.get("caller") or {}
    return caller.get("tool_id") or caller.get("caller_id")


def _callers(messages):
    programs = set()
    for index, message in enumerate(messages):
        if _may_be_a_stored_call(message):
            return
        for part in (message, *_blocks(message)):
            if part.get("type") in ("server_tool_use", "program"):
                programs.add(part.get("call_id") or part.get("id"))
            elif _caller(part) and _caller(part) not in programs:
                yield f"{index}: its caller is not in the request"


def _calls_and_results(messages):
    calls = {call.get("call_id") or call["id"]: call for call in _found(messages, "tool_use", "function_call")}
    results = _found(messages, "tool_result", "function_call_output")
    return calls, {r.get("call_id") or r["tool_use_id"]: r.get("content", r.get("output")) for r in results}


def _lost_programs(history, sent):
    (calls, results), (sent_calls, sent_results) = _calls_and_results(history), _calls_and_results(sent)
    for call_id, call in sent_calls.items():
        if program := _caller(calls.get(call_id, {})):
            if _caller(call) != program:
                yield f"call {call_id} has lost its program"
            if call_id in results and sent_results.get(call_id) != results[call_id]:
                yield f"the result that code reads for {call_id} was changed"


def _in_view(messages):
    return messages[max((i for i, m in enumerate(messages) if _found(m, "compaction")), default=0) :]


def _calls_to_loaded_tools(messages):
    loaded, calls = set(), set()
    for part in _found(_in_view(messages), "tool_reference", "function", "tool_use", "function_call"):
        if part["type"] in ("tool_reference", "function"):
            loaded.add(part.get("tool_name") or part.get("name"))
        elif part["name"] in loaded:
            calls.add(part.get("call_id") or part["id"])
    return calls


def _unloaded_tools(history, sent):
    lost = _calls_to_loaded_tools(history) - _calls_to_loaded_tools(sent)
    yield from (
        f"the tool of call {call_id} is not loaded" for call_id in _calls_and_results(sent)[0] if call_id in lost
    )


def _lost_compaction(history, sent):
    for block in _found(history, "compaction")[-1:]:
        if _found(sent, "compaction")[-1:] != [block]:
            yield "the latest compaction block is not sent"
        elif block.get("signature") and _blocks(sent[0])[:1] != [block]:
            yield "a signed compaction block is not first"
        unseen, given = (json.dumps(part, ensure_ascii=False) for part in (sent[: -len(_in_view(sent))], history))
        tags = set(re.findall(r"<[a-z_]{4,}", unseen)) - {"<recalled"}  # excerpts were read with their message
        if any(tag not in given for tag in tags):
            yield "what was added stands before the compaction block, where the model does not see it"


def _revived_notices(history, sent):
    shown = json.dumps([message for message in sent if not message.get("clear_at")], ensure_ascii=False)
    for message in history:
        if message.get("clear_at") == "next_user_message" and any(b["text"] in shown for b in _typed(message, "text")):
            yield "a system message is shown past its clear_at"


def _too_many_images(history, sent):
    """Claude's limits, for PNG files in its own format."""
    headers = [base64.b64decode(image["source"].get("data", "")[:32]) for image in _found(sent, "image")]
    large = any(max(struct.unpack(">II", header[16:24])) > 2000 for header in headers if header.startswith(b"\x89PNG"))
    if len(headers) > (20 if large else 100):
        yield f"{len(headers)} images"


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


def _refers_to(item, *prefixes):
    is_reference = "role" not in item and item.get("type") in (None, "item_reference")
    return is_reference and item.get("id", "").startswith(prefixes)


def _may_be_a_stored_call(item):
    return _refers_to(item, "") and not _refers_to(item, "rs_", "msg_", "cmp_", "mcpl_", "fco_", "ctco_")


def _from_the_model(item):
    if _refers_to(item, "cmp_", "mcpl_", "fco_", "ctco_"):
        return False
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
        led_to = item.get("id") and any(
            i.get("type") == "reasoning" or _refers_to(i, "rs_") for i in items[:index][-1:]
        )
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
        if (kind == "reasoning" or _refers_to(item, "rs_")) and not any(map(_from_the_model, following)):
            yield f"{index}: reasoning without its following item"
        if kind == "function_call" and not isinstance(item.get("arguments"), str):
            yield f"{index}: arguments are not a string"
        if kind == "function_call_output" and not isinstance(item.get("output"), str | list):
            yield f"{index}: no output"
        if kind == "compaction_trigger" and following:
            yield f"{index}: compaction_trigger is not last"


def _item_pairs(items):
    open_calls, optional, referenced = Counter(), set(), 0
    for index, item in enumerate(items):
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        referenced += _may_be_a_stored_call(item)
        family, _, suffix = kind.partition("_call")
        if family not in _CLIENT_CALLS:
            continue
        key = (family, item.get("call_id") or (item.get("id") if family == "local_shell" else None))
        if not suffix:
            open_calls[key] += 1
            optional |= {key} if item.get("async") else set()
        elif open_calls[key]:
            open_calls[key] -= 1
        elif key[1] or not item.get("name"):
            if not referenced:
                yield f"{index}: output {key[1]!r} without a call"
            referenced = max(referenced - 1, 0)
    unanswered = [key for key in open_calls.elements() if key not in optional]
    for family, prefix in (("function", "fco_"), ("custom_tool", "ctco_")):  # a stored output may answer any
        for key in [key for key in unanswered if key[0] == family][: sum(_refers_to(item, prefix) for item in items)]:
            unanswered.remove(key)
    yield from (f"call {call_id!r} is unanswered" for _, call_id in unanswered)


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


# Bedrock's Converse


def _under(message, key):
    return [block[key] for block in message["content"] if key in block]


def _converse_content(messages):
    for index, message in enumerate(messages):
        content = message.get("content")
        if not isinstance(content, list) or any(len(block) != 1 or "type" in block for block in content):
            yield f"{index}: content must be a list of blocks that have one key"
            continue
        results = _under(message, "toolResult")
        texts = [text for holder in (message, *results) for text in _under(holder, "text")]
        if not content or not all(text.strip() for text in texts):
            yield f"{index}: empty content or blank text"
        if any(result.get("status") == "error" and not result["content"] for result in results):
            yield f"{index}: an error result is empty"
        if any(not isinstance(call["input"], dict) for call in _under(message, "toolUse")):
            yield f"{index}: input is not an object"
        if _under(message, "document") and not _under(message, "text"):
            yield f"{index}: a document needs a text block"


def _converse_turns(messages):
    roles = [message["role"] for message in messages]
    if roles[:1] not in ([], ["user"]) or any(one == other != "system" for one, other in pairwise(roles)):
        yield "the user comes first, and the roles alternate"
    seen, due = set(), []
    for index, message in enumerate([*messages, {"role": "user", "content": []}]):
        answered = [result["toolUseId"] for result in _under(message, "toolResult") if message["role"] == "user"]
        if sorted(answered) != sorted(due):
            yield f"{index}: the results {answered} are not those of the calls {due}"
        due = [call["toolUseId"] for call in _under(message, "toolUse") if "type" not in call]
        for call_id in due:
            if call_id in seen or not re.fullmatch(r"[A-Za-z0-9_.:-]{1,64}", call_id):
                yield f"{index}: bad or repeated id {call_id!r}"
            seen.add(call_id)


def _cache_points(messages, system):
    points = [point for message in [{"content": system or []}, *messages] for point in _under(message, "cachePoint")]
    hours = [point.get("ttl") == "1h" for point in points]
    if len(points) > 4 or hours != sorted(hours, reverse=True) or any(point["type"] != "default" for point in points):
        yield "over four cache points, one of an unknown type, or a 1h one after a 5m one"
