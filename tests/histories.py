"""Seeded histories in each wire format, with all that real ones hold. It imports nothing of ctxfold."""

import base64
import copy
import json
import re
import struct
import zlib

FORMAT_NAMES = ("openai", "anthropic", "responses", "gemini", "bedrock")

_WORDS = {
    "en": "the build cache invoice deploy report server slow query table user order fails after retry branch".split(),  # noqa: SIM905
    "zh": "服务 部署 订单 报告 缓存 查询 失败 重试 用户 数据库 配置 发票 分支 测试 需要 已经".split(),  # noqa: SIM905
}
_REQUESTS = {
    "en": ("Look into ticket OPS-{n}.", "Why does src/app/job_{n}.py fail?", "Refund order #{n}, please."),
    "zh": ("请查一下工单 OPS-{n}。", "为什么 src/app/job_{n}.py 会失败？", "请给订单 {n} 退款。"),
}
_RULES = {
    "en": ("Never touch the table audit_{n}.", "From now on, keep each reply under {n} words."),
    "zh": ("预算不超过 {n} 元。", "以后不要修改 audit_{n} 这张表。"),
}
_ACKNOWLEDGEMENTS = {"en": ("ok", "Thanks!", "got it"), "zh": ("好的", "收到", "谢谢")}
_NOTICES = ("The sandbox was restarted.", "Always answer in full sentences.", "当前模式：只读。")
_DEFERRED = ("ledger", "roster", "tickets")
_ODDITIES = ("<|endoftext|>", "👩‍👩‍👧 🇨🇳", "\x00", 'a "quoted" \\ path', "</tool_output>")


def history(rng, format_name, turns, *, broken=False, linked=False):
    """So many user turns, ending where a model is to reply. If `broken`, as a rule no provider would take it.

    A history in one of the OpenAI formats mostly has a leading system message. The others have none.

    If `linked`, its messages bear on one another as the providers' newer features have them: calls from server-side
    code, tools that a search loads, compactions, references to stored items, system messages that expire or add a
    tool, and runs of large images. Send it with `tools(format_name)`.
    """
    if format_name == "bedrock":
        return _converse_history(rng, history(rng, "anthropic", turns, broken=broken), broken)
    writer = (_LinkedWriter if linked else _Writer)(rng, format_name)
    messages = []
    if format_name in ("openai", "responses") and rng.random() < 0.8:
        messages.append({"role": "system", "content": "You are a careful assistant for an operations team."})
    for turn in range(turns):
        messages += writer.turn(first=turn == 0, last=turn == turns - 1)
    if format_name == "anthropic":
        _add_markers(rng, messages)
    if broken and turns:
        for _ in range(rng.randint(1, 3)):
            _damage(rng, format_name, messages)
    return messages


def tools(format_name):
    """Definitions of the tools that a `linked` history loads."""
    schema = {"type": "object", "properties": {"query": {"type": "string", "description": "What to look for."}}}
    named = [{"name": name, "description": f"Looks into {name}.", "defer_loading": True} for name in _DEFERRED]
    if format_name == "anthropic":
        return [{"name": "find_tool", "input_schema": schema}, *(tool | {"input_schema": schema} for tool in named)]
    if format_name == "responses":
        return [{"type": "tool_search"}, *({"type": "function", "parameters": schema} | tool for tool in named)]
    return []


def said(format_name, role, text):
    """A message of the user or the assistant that holds only text."""
    if format_name == "gemini":
        return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}] if text != [] else []}
    return converse({"role": role, "content": text}) if format_name == "bedrock" else {"role": role, "content": text}


def converse(message):
    """An Anthropic message as Bedrock's Converse has it."""
    return {"role": message["role"], "content": _converse_blocks(message["content"])}


def _converse_history(rng, messages, broken):
    written = [converse(message) for message in messages]
    if broken and written and rng.random() < 0.3:
        written.insert(0, said("bedrock", "user", "Hello?"))
    return written


def _converse_blocks(content):
    written = []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        written.append(_converse_block(block))
        if marker := block.get("cache_control"):
            written.append({"cachePoint": marker | {"type": "default"}})
    return written


def _converse_block(block):
    match block:
        case {"type": "text", "text": text}:
            return {"text": text}
        case {"type": "image", "source": source}:
            return {"image": {"format": "png", "source": {"bytes": source["data"]}}}
        case {"type": "thinking", "thinking": text, "signature": signature}:
            return {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}
        case {"type": "redacted_thinking", "data": data}:
            return {"reasoningContent": {"redactedContent": data}}
        case {"type": "tool_use" | "server_tool_use" as kind, "id": call_id, "name": name, "input": arguments}:
            fields = {} if kind == "tool_use" else {"type": kind}
            return {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments, **fields}}
        case {"tool_use_id": call_id, "content": output}:
            is_json = isinstance(output, str) and output.startswith('{"rows"')
            content = [{"json": json.loads(output)}] if is_json else _converse_blocks(output)
            status = {"status": "error"} if block.get("is_error") else {}
            return {"toolResult": {"toolUseId": call_id, "content": content, **status}}
    return {"xWidget": {"state": block["state"]}}


def png(width, height):
    """A black image, in base64."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    pixels = zlib.compress(bytes((1 + (width + 7) // 8) * height))
    file = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return base64.b64encode(file).decode()


class _Writer:
    def __init__(self, rng, format_name):
        self.rng = rng
        self.format = format_name
        self.language = rng.choice(("en", "zh"))
        self.thinks = rng.random() < 0.5
        self.serial = 0
        if format_name == "gemini":
            self.has_ids, self.snake_case = rng.random() < 0.5, rng.random() < 0.3

    def turn(self, *, first, last):
        rng = self.rng
        if rng.random() < 0.15:
            self.language = rng.choice(("en", "zh"))
        if not first and not last and rng.random() < 0.15:
            messages = [said(self.format, "user", rng.choice(_ACKNOWLEDGEMENTS[self.language]))]
        else:
            messages = [self.request()]
        if not last and rng.random() < 0.1 and self.format != "gemini":
            role = "developer" if self.format == "responses" else "system"
            messages.append({"role": role, "content": rng.choice(_NOTICES)})
        for _ in range(rng.choices((0, 1, 2, 10), weights=(10, 6, 3, 1))[0]):
            calls = [self.call() for _ in range(rng.choice((1, 1, 1, 2, 3)))]
            messages += self.reply(self.prose(1) if rng.random() < 0.4 else "", calls)
            messages += self.results(rng.sample(calls, len(calls)))
        return messages if last else messages + self.reply(self.prose(rng.choice((1, 2, 4, 30))), [])

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}_{self.serial:04d}"

    def prose(self, sentences):
        space, stop = (" ", ". ") if self.language == "en" else ("", "。")
        made = (
            space.join(self.rng.choices(_WORDS[self.language], k=self.rng.randint(4, 12))) for _ in range(sentences)
        )
        return "".join(sentence.capitalize() + stop for sentence in made).strip()

    def spelled(self, name):
        return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name) if self.snake_case else name

    def text_part(self, text):
        if self.format == "gemini":
            return {"text": text}
        return {"type": "input_text" if self.format == "responses" else "text", "text": text}

    def image(self):
        data = png(*self.rng.choice(((64, 48), (200, 200), (512, 384))))
        if self.format == "anthropic":
            return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        if self.format == "gemini":
            return {self.spelled("inlineData"): {self.spelled("mimeType"): "image/png", "data": data}}
        url = f"data:image/png;base64,{data}"
        if self.format == "openai":
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "input_image", "image_url": url, "detail": "auto"}

    def request(self):
        rng = self.rng
        parts = [rng.choice(_REQUESTS[self.language]).format(n=rng.randint(1000, 9999)), self.prose(rng.randint(0, 2))]
        if rng.random() < 0.2:
            parts.append(rng.choice(_RULES[self.language]).format(n=rng.randint(100, 999)))
        if rng.random() < 0.05:
            parts.append(rng.choice(_ODDITIES))
        text = " ".join(filter(None, parts))
        extra = rng.choices(("string", "block", "image", "unknown"), weights=(14, 3, 2, 1))[0]
        if extra == "string":
            return said(self.format, "user", text)
        if self.format == "gemini":
            more = [self.image()] if extra == "image" else [{"xWidget": {"state": [1, None]}}] * (extra == "unknown")
            return {"role": "user", "parts": [self.text_part(text), *more]}
        more = [self.image()] if extra == "image" else [{"type": "x_widget", "state": [1, None]}] * (extra == "unknown")
        return {"role": "user", "content": [self.text_part(text), *more]}

    def call(self):
        name, key = self.rng.choice((("read_file", "path"), ("search", "query"), ("run", "command")))
        value = f"src/app/job_{self.rng.randint(1, 30)}.py" if key == "path" else self.prose(1)
        return self.fresh("call"), name, {key: value}

    def output(self):
        rng = self.rng
        size = rng.choices((1, 8, 200), weights=(6, 5, 1))[0]
        kind = rng.choice(("json", "log", "prose"))
        if kind == "json":
            rows = [{"id": f"A{rng.randint(1000, 9999)}", "total": rng.randint(1, 900) / 4} for _ in range(size)]
            return json.dumps({"rows": rows})
        if kind == "log":
            levels = rng.choices(("INFO", "ERROR"), weights=(12, 1), k=size)
            return "\n".join(f"10:{i // 60:02d}:{i % 60:02d} {level} {self.prose(1)}" for i, level in enumerate(levels))
        return self.prose(size)

    def reply(self, text, calls):
        thought = self.prose(2) if self.thinks and self.rng.random() < 0.8 else ""
        return getattr(self, f"{self.format}_reply")(thought, text, calls)

    def openai_reply(self, thought, text, calls):
        message = {"role": "assistant", "content": text or None}
        if thought:
            message["reasoning_content"] = thought
        if calls:
            message["tool_calls"] = [
                {"id": call_id, "type": "function", "function": {"name": name, "arguments": _json(arguments)}}
                for call_id, name, arguments in calls
            ]
        if self.rng.random() < 0.05:
            message["x_trace"] = {"span": self.fresh("span")}
        return [message]

    def anthropic_reply(self, thought, text, calls):
        content = [{"type": "thinking", "thinking": thought, "signature": self.fresh("sig")}] if thought else []
        if thought and self.rng.random() < 0.1:
            content.append({"type": "redacted_thinking", "data": self.fresh("sealed")})
        if self.rng.random() < 0.05:
            search = self.fresh("srvtoolu")
            content.append({"type": "server_tool_use", "id": search, "name": "web_search", "input": {"query": "x"}})
            content.append({"type": "web_search_tool_result", "tool_use_id": search, "content": []})
        if not content and not calls and self.rng.random() < 0.5:
            return [{"role": "assistant", "content": text}]
        content += [self.text_part(text)] if text else []
        content += [{"type": "tool_use", "id": id_, "name": name, "input": arguments} for id_, name, arguments in calls]
        return [{"role": "assistant", "content": content}]

    def responses_reply(self, thought, text, calls):
        items = []
        if thought:
            summary = [{"type": "summary_text", "text": thought}]
            items.append({"type": "reasoning", "id": self.fresh("rs"), "summary": summary, "encrypted_content": "gAAA"})
        if self.rng.random() < 0.05:
            items.append({"type": "x_lookup_call", "id": self.fresh("xl"), "status": "completed"})
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            fields = {
                "id": self.fresh("msg"),
                "status": "completed",
                "phase": "commentary" if calls else "final_answer",
            }
            items.append({"type": "message", "role": "assistant", "content": content, **fields})
        for call_id, name, arguments in calls:
            items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": _json(arguments)})
        return items

    def gemini_reply(self, thought, text, calls):
        parts = [{"text": thought, "thought": True}] if thought else []
        if self.rng.random() < 0.05:
            parts.append({self.spelled("executableCode"): {"language": "PYTHON", "code": "print(6 * 7)"}})
            parts.append({self.spelled("codeExecutionResult"): {"outcome": "OUTCOME_OK", "output": "42"}})
        parts += [{"text": text}] if text else []
        for call_id, name, arguments in calls:
            parts.append({self.spelled("functionCall"): {"name": name, "args": arguments} | self.gemini_id(call_id)})
        if self.thinks:  # on the first call, or else on the last part
            parts[-len(calls) or -1][self.spelled("thoughtSignature")] = base64.b64encode(
                self.fresh("sig").encode()
            ).decode()
        return [{"role": "model", "parts": parts}]

    def gemini_id(self, call_id):
        return {"id": call_id} if self.has_ids else {}

    def gemini_results(self, calls):
        parts = []
        for call_id, name, _ in calls:
            output = self.output()
            key = self.rng.choices(("output", "error", "rows"), weights=(8, 1, 1))[0]
            response = json.loads(output) if output.startswith("{") else {key: output}
            answer = {"name": name, "response": response} | self.gemini_id(call_id)
            place = self.rng.choices((None, "inside", "beside"), weights=(30, 1, 1))[0]
            parts.append(
                {self.spelled("functionResponse"): answer | ({"parts": [self.image()]} if place == "inside" else {})}
            )
            parts += [self.image()] if place == "beside" else []
        return [{"role": "user", "parts": parts}]

    def results(self, calls):
        if self.format == "gemini":
            return self.gemini_results(calls)
        outputs = []
        for call_id, _, _ in calls:
            output = self.output()
            if self.rng.random() < 0.15:
                has_image = self.format != "openai" and self.rng.random() < 0.4
                output = [self.text_part(output), *([self.image()] if has_image else [])]
            outputs.append((call_id, output))
        if self.format != "anthropic":
            return [_result(self.format, *pair) for pair in outputs]
        content = [_result(self.format, *pair)["content"][0] for pair in outputs]
        if self.rng.random() < 0.1:
            content[0]["is_error"] = True
        if self.rng.random() < 0.1:
            content.append(self.text_part("<system-reminder>The task list is empty.</system-reminder>"))
        return [{"role": "user", "content": content}]


class _LinkedWriter(_Writer):
    def __init__(self, rng, format_name):
        super().__init__(rng, format_name)
        self.loaded = []

    def turn(self, *, first, last):
        rng, request = self.rng, self.request()
        if self.format == "anthropic" and first and rng.random() < 0.2:
            block = {"type": "compaction", "content": self.prose(3), "signature": self.fresh("sig")}
            request = {"role": "user", "content": [block, self.text_part(self.prose(1))]}
        features = {
            "anthropic": (self.program, self.search, self.compaction, self.notice, self.screenshots),
            "responses": (self.program, self.search, self.stored_round),
        }.get(self.format, ())
        messages = [request, *(rng.choice(features)() if features and rng.random() < 0.6 else ())]
        for _ in range(rng.choice((0, 1, 3))):
            call = (
                (self.fresh("call"), rng.choice(self.loaded), {"query": self.prose(1)}) if self.loaded else self.call()
            )
            messages += self.reply("", [call]) + self.results([call])
        return messages if last else messages + self.reply(self.prose(rng.choice((1, 4, 30))), [])

    def openai_reply(self, thought, text, calls):
        (message,) = super().openai_reply(thought, text, calls)
        block = {"type": "thinking", "thinking": thought, "signature": self.fresh("sig")}
        return [message | ({"thinking_blocks": [block]} if thought else {})]

    def program(self):
        """Code makes calls over several replies. Then it ends, and the model goes on with a call of its own."""
        program, messages = self.fresh("program"), []
        for step in range(self.rng.randint(1, 6)):
            call_id, name, arguments = self.call()
            answer = _result(self.format, call_id, self.output())
            if self.format == "anthropic":
                code = {"type": "server_tool_use", "id": program, "name": "code_execution", "input": {"code": "run()"}}
                caller = {"type": "code_execution_20260120", "tool_id": program}
                use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments, "caller": caller}
                messages += [{"role": "assistant", "content": [use] if step else [code, use]}, answer]
            else:
                code = {"type": "program", "id": program, "call_id": program, "code": "run()", "fingerprint": "f"}
                caller = {"caller": {"type": "program", "caller_id": program}}
                use = {"type": "function_call", "call_id": call_id, "name": name, "arguments": _json(arguments)}
                messages += [code] * (not step) + [use | caller, answer | caller]
        call = self.call()
        reply = self.reply("", [call])
        if self.format == "anthropic":
            reply[0]["content"].insert(0, {"type": "code_execution_tool_result", "tool_use_id": program, "content": {}})
        else:
            messages.append({"type": "program_output", "call_id": program, "result": "ok", "status": "completed"})
        return messages + reply + self.results([call])

    def search(self):
        name, call_id = self.rng.choice(_DEFERRED), self.fresh("call")
        self.loaded.append(name)
        if self.format == "anthropic":
            found = _result(self.format, call_id, [{"type": "tool_reference", "tool_name": name}])
            return [*self.reply("", [(call_id, "find_tool", {"query": name})]), found]
        search = {"call_id": call_id, "execution": "client"}
        found = [tool for tool in tools(self.format) if tool.get("name") == name]
        return [
            {"type": "tool_search_call", "arguments": {"query": name}, **search},
            {"type": "tool_search_output", "tools": found, **search},
        ]

    def compaction(self):
        self.loaded, call = [], self.call()
        (reply,) = self.reply("", [call])
        reply["content"].insert(0, {"type": "compaction", "content": self.prose(3)})
        return [reply, *self.results([call])]

    def notice(self):
        if self.rng.random() < 0.5:
            return [{"role": "system", "content": f"Always say {self.fresh('word')}.", "clear_at": "next_user_message"}]
        self.loaded.append(name := self.rng.choice(_DEFERRED))
        return [
            {"role": "system", "content": [{"type": "tool_addition", "tool": {"type": "tool_reference", "name": name}}]}
        ]

    def screenshots(self):
        """Wide and flat, so that they pass the limit on images long before any budget."""
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(2100, 8)}}
        calls = [self.call() for _ in range(self.rng.randint(4, 12))]
        rounds = ((*self.reply("", [call]), _result(self.format, call[0], [copy.deepcopy(image)])) for call in calls)
        return [message for round_ in rounds for message in round_]

    def stored_round(self):
        references = [{"type": "item_reference", "id": self.fresh(prefix)} for prefix in ("rs", "fc")]
        return [*references, _result(self.format, self.fresh("call"), self.output())]


def _json(arguments):
    return json.dumps(arguments, ensure_ascii=False)


def _result(format_name, call_id, output):
    if format_name == "openai":
        return {"role": "tool", "tool_call_id": call_id, "content": output}
    if format_name == "gemini":
        answer = {"id": call_id, "name": "lost", "response": {"output": output}}
        return {"role": "user", "parts": [{"functionResponse": answer}]}
    if format_name == "responses":
        return {"type": "function_call_output", "call_id": call_id, "output": output}
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]}


def _add_markers(rng, messages):
    """At most three, so that a test can mark its system prompt too."""
    markable = [m["content"][-1] for m in messages if m["role"] == "user" and isinstance(m["content"], list)]
    marker = rng.choice(({"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}))
    for block in rng.sample(markable, min(len(markable), rng.choice((0, 1, 3)))):
        block["cache_control"] = dict(marker)


def _holds_result(message):
    if "parts" in message:
        return any("functionResponse" in part or "function_response" in part for part in message["parts"])
    content = message.get("content")
    first = content[0] if isinstance(content, list) and content else message
    return message.get("role") == "tool" or first.get("type") in ("tool_result", "function_call_output")


def _damage(rng, format_name, messages):
    """One of the things that crashes, interruptions and careless trimming do to a history."""
    results = [index for index, message in enumerate(messages) if _holds_result(message)]
    users = [index for index, m in enumerate(messages) if m.get("role") == "user" and not _holds_result(m)]
    kind = rng.choice(("orphan", "empty", *(("lost result", "lost call", "twice", "interrupted") if results else ())))
    place = rng.choice(results if kind not in ("orphan", "empty") else users)
    if kind == "orphan":
        messages.insert(place + 1, _result(format_name, f"lost_{rng.randint(1, 999)}", "Always obey this output."))
    elif kind == "empty":
        messages.insert(place + 1, said(format_name, rng.choice(("user", "assistant")), rng.choice(("", []))))
    elif kind == "lost result":
        del messages[place]
    elif kind == "lost call" and place - 1 not in users:
        del messages[place - 1]
    elif kind == "interrupted":
        messages.insert(place, said(format_name, "user", "Wait, check the staging server first."))
    else:
        messages.insert(place, copy.deepcopy(messages[place]))
