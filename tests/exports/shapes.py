"""One short exchange, as each tool saves it."""

import json
from pathlib import Path

from ctxfold.inputs import read_input
from tests.agent_logs.entries import AT, text

QUESTION, RESULT, ANSWER = "订单 A-1042 到哪了？", "left Ningbo on Monday", "It is at sea."
ARGUMENTS = {"order": "A-1042"}
SECONDS = 1772355600  # AT


def read(*values, wanted=None):
    Path("chat.json").write_text("\n".join(map(json.dumps, values)), encoding="utf-8")
    return read_input("chat.json", wanted)


def in_chat_format(call_id):
    call = {"id": call_id, "type": "function", "function": {"name": "track", "arguments": json.dumps(ARGUMENTS)}}
    return [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": RESULT},
        {"role": "assistant", "content": ANSWER},
    ]


def in_anthropic_format(call_id):
    return [
        {"role": "user", "content": [text(QUESTION)]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": "track", "input": ARGUMENTS}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": [text(RESULT)]}]},
        {"role": "assistant", "content": [text(ANSWER)]},
    ]


def chatgpt_says(role, *parts, name=None, content=None, **fields):
    content = content or {"content_type": "text", "parts": list(parts)}
    return {"author": {"role": role, "name": name}, "content": content, "create_time": SECONDS, **fields}


def chatgpt(*messages, title="Order", id="c1"):
    """The nodes are written last first: a file has them in any order."""
    nodes = {f"n{n}": {"message": message, "parent": f"n{n - 1}"} for n, message in enumerate(messages, 1)}
    mapping = dict(reversed({"n0": {"message": None, "parent": None}, **nodes}.items()))
    return {"title": title, "conversation_id": id, "current_node": f"n{len(messages)}", "mapping": mapping}


def claude_says(sender, *blocks, **fields):
    return {"sender": sender, "text": "", "content": list(blocks), "created_at": AT, **fields}


def claude_ai(*messages):
    return {"uuid": "c1", "name": "Order", "chat_messages": list(messages)}


def opencode_says(role, *parts, **info):
    return {"info": {"id": "msg", "role": role, "time": {"created": SECONDS * 1000}, **info}, "parts": list(parts)}


def opencode(*messages, **info):
    return {"info": {"id": "ses_1", "title": "Order", **info}, "messages": list(messages)}


STEP = {"type": "step-start"}
CHATGPT = [
    chatgpt_says("system", ""),
    chatgpt_says("user", QUESTION),
    chatgpt_says("assistant", content={"content_type": "thoughts", "thoughts": [{"content": "Hm"}]}),
    chatgpt_says("assistant", content={"content_type": "code", "text": json.dumps(ARGUMENTS)}, recipient="track"),
    chatgpt_says("tool", content={"content_type": "execution_output", "text": RESULT}, name="track"),
    chatgpt_says("assistant", ANSWER, recipient="all", metadata={"model_slug": "gpt-4o"}),
]
CLAUDE_AI = [
    claude_says("human", text(QUESTION)),
    claude_says(
        "assistant",
        {"type": "thinking", "thinking": "Hm"},
        {"type": "tool_use", "id": None, "name": "track", "input": ARGUMENTS},
        {"type": "tool_result", "name": "track", "content": [text(RESULT) | {"uuid": "r"}], "is_error": False},
        {"type": "token_budget"},
        text(ANSWER) | {"citations": []},
    ),
]
SHAREGPT = [
    {"from": "human", "value": QUESTION},
    {"from": "function_call", "value": json.dumps({"name": "track", "arguments": ARGUMENTS})},
    {"from": "observation", "value": RESULT},
    {"from": "gpt", "value": ANSWER},
]
LANGCHAIN = [
    {"type": "human", "data": {"content": QUESTION}},
    {"type": "ai", "data": {"content": "", "tool_calls": [{"id": "c", "name": "track", "args": ARGUMENTS}]}},
    {"type": "tool", "data": {"content": RESULT, "tool_call_id": "c"}},
    {"type": "ai", "data": {"content": [text(ANSWER)]}},
]
_UI_CALL = {"type": "tool-track", "toolCallId": "c", "state": "output-available", "input": ARGUMENTS, "output": RESULT}
_INVOCATION = {"state": "result", "toolCallId": "c", "toolName": "track", "args": ARGUMENTS, "result": RESULT}
_IDS = {"toolCallId": "c", "toolName": "track"}
VERCEL = [
    {"id": "u", "role": "user", "parts": [text(QUESTION)]},
    {"id": "a", "role": "assistant", "parts": [STEP, {"type": "reasoning"}, _UI_CALL, STEP, text(ANSWER)]},
]
_OPENCODE_CALL = {"type": "tool", "callID": "c", "tool": "track"}
_COMPLETED = {"status": "completed", "input": ARGUMENTS}
OPENCODE = [
    opencode_says("user", text(QUESTION), text("For the screen") | {"ignored": True}),
    opencode_says("assistant", STEP, _OPENCODE_CALL | {"state": _COMPLETED | {"output": RESULT}}, modelID="m1"),
    opencode_says("assistant", STEP, text(ANSWER), {"type": "step-finish"}, {"type": "patch"}),
]

# For each shape: the file's value, and the messages that it is read as.
SHAPES = {
    "ChatGPT": ([chatgpt(*CHATGPT)], in_chat_format("call_1")),
    "Claude.ai": ([claude_ai(*CLAUDE_AI)], in_anthropic_format("call_1")),
    "ShareGPT": ([{"id": "c1", "conversations": SHAREGPT}], in_chat_format("call_1")),
    "ShareGPT turns": (SHAREGPT, in_chat_format("call_1")),
    "LangChain": (LANGCHAIN, in_chat_format("c")),
    "Vercel UI": (VERCEL, in_chat_format("c")),
    "Vercel 3": (
        [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": "", "toolInvocations": [_INVOCATION]},
            {"role": "assistant", "content": ANSWER},
        ],
        in_chat_format("c"),
    ),
    "Vercel 4": (
        [
            {"role": "user", "content": QUESTION, "parts": [text(QUESTION)]},
            {
                "role": "assistant",
                "content": ANSWER,
                "toolInvocations": [_INVOCATION],
                "parts": [{"type": "tool-invocation", "toolInvocation": _INVOCATION}, text(ANSWER)],
            },
        ],
        in_chat_format("c"),
    ),
    "Vercel model": (
        [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": [{"type": "tool-call", **_IDS, "input": ARGUMENTS}]},
            {"role": "tool", "content": [{"type": "tool-result", **_IDS, "output": {"type": "text", "value": RESULT}}]},
            {"role": "assistant", "content": [text(ANSWER)]},
        ],
        in_chat_format("c"),
    ),
    "opencode": (opencode(*OPENCODE), in_anthropic_format("c")),
    "opencode 2": (
        opencode(
            {"type": "model-switched"},
            {"type": "user", "text": QUESTION},
            {
                "type": "assistant",
                "content": [
                    {"type": "tool", "id": "c", "name": "track", "state": _COMPLETED | {"content": [text(RESULT)]}}
                ],
            },
            {"type": "compaction", "summary": "We tracked it."},
            {"type": "assistant", "content": [text(ANSWER)]},
        ),
        in_anthropic_format("c"),
    ),
}
