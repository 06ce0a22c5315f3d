"""ShareGPT, LangChain, the Vercel AI SDK and opencode."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)

from tests.agent_logs.entries import outline, text
from tests.chats import assistant, system, text_of, tool_rounds, user
from tests.cli.running import output
from tests.exports.shapes import (
    ANSWER,
    ARGUMENTS,
    OPENCODE,
    QUESTION,
    RESULT,
    SHAREGPT,
    STEP,
    VERCEL,
    in_chat_format,
    opencode,
    opencode_says,
    read,
)
from tests.replay.replaying import saved

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
DUMPS = {
    "dumpd": dumpd,
    "messages_to_dict": messages_to_dict,
    "model_dump": lambda messages: [message.model_dump() for message in messages],
    "graph state": lambda messages: {"messages": dumpd(messages)},
}


@pytest.mark.parametrize("dump", DUMPS)
def test_langchains_own_dumps(dump):
    native = [{"type": "thinking", "thinking": "Hm"}, {"type": "tool_use", "id": "c", "name": "track", "input": {}}]
    messages = [
        SystemMessage("Be brief."),
        HumanMessage(QUESTION),
        AIMessage(native, tool_calls=[{"id": "c", "name": "track", "args": ARGUMENTS}]),
        ToolMessage(RESULT, tool_call_id="c"),
        AIMessageChunk(ANSWER, response_metadata={"model_name": "gpt-4o"}),
        HumanMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}], name="ann"),
    ]
    history = read(DUMPS[dump](messages))
    assert history.messages == [system("Be brief."), *in_chat_format("c"), user([IMAGE]) | {"name": "ann"}]
    assert (history.model, history.warnings) == ("gpt-4o", ())


def test_langchains_names_for_roles():
    assert read([{"role": "Human", "content": "Hi"}, {"role": "ai", "content": "Yes"}]).messages == [
        user("Hi"),
        assistant("Yes"),
    ]


def test_a_sharegpt_row_brings_its_system_prompt_and_tools():
    tool = {"name": "track", "parameters": {}}
    row = {"conversations": SHAREGPT, "system": "Be brief.", "tools": json.dumps([tool])}
    assert output("fit", saved([row]), "--budget", "4000") == {
        "messages": [system("Be brief."), *in_chat_format("call_1")],
        "tools": [{"type": "function", "function": tool}],
    }
    [warning] = read(row | {"chosen": {"from": "gpt", "value": ANSWER}}).warnings
    assert "'chosen' is not understood" in warning


def test_sharegpts_parallel_calls_each_get_a_result():
    calls = {"from": "function_call", "value": json.dumps([{"name": "a"}, {"name": "b"}])}
    results = read([SHAREGPT[0], calls, {"from": "observation", "value": '["one", {"n": 2}]'}]).messages[2:]
    assert [(one["tool_call_id"], one["content"]) for one in results] == [("call_1", "one"), ("call_2", '{"n": 2}')]


def test_vercels_steps_failures_and_files():
    failed = {"type": "dynamic-tool", "toolName": "a", "toolCallId": "1", "state": "output-error", "errorText": "Down"}
    denied = {"type": "tool-b", "toolCallId": "2", "state": "output-denied", "approval": {"reason": "Not now"}}
    again = {"type": "tool-a", "toolCallId": "3", "state": "output-available", "output": {"ok": True}}
    steering = {"type": "steering-message", "parts": [{"type": "file", "mediaType": "image/png", **IMAGE["image_url"]}]}
    parts = [STEP, text("Trying"), failed, denied, STEP, again, {"type": "data-status"}, steering, {"type": "novel"}]
    history = read([VERCEL[0], {"role": "assistant", "parts": parts}])
    assert [(m["role"], m["content"], len(m.get("tool_calls", ()))) for m in history.messages[1:]] == [
        ("assistant", "Trying", 2),
        ("tool", "Down", 0),
        ("tool", "Not now", 0),
        ("assistant", None, 1),
        ("tool", '{"ok": true}', 0),
        ("user", [IMAGE], 0),
    ]
    assert history.warnings == ("chat.json: Skipped 1 unknown part, starting at message 2: 'novel' (1).",)


def test_opencodes_compaction_is_undone_and_so_is_what_the_user_undid():
    compaction = [opencode_says("user", {"type": "compaction"}), opencode_says("assistant", text("Sum"), summary=True)]
    undone = opencode_says("user", text("Delete it"), id="undone")
    history = read(opencode(*OPENCODE, *compaction, undone, revert={"messageID": "undone"}))
    assert outline(history) == outline(read(opencode(*OPENCODE)))
    assert (history.model, len(history.warnings)) == ("m1", 2)


def test_the_profile_of_a_logs_agent_keeps_its_instruction_files():
    rules = "<system-reminder>\nInstructions from: web/AGENTS.md\nIndent with tabs.\n</system-reminder>"
    outputs = [f"<content>\n1: x\n</content>\n{rules}", *(m["content"] for m in tool_rounds(14) if m["role"] == "tool")]
    steps = [
        opencode_says("assistant", {"type": "tool", "callID": f"c{n}", "tool": "read", "state": state})
        for n, state in enumerate({"status": "completed", "output": words} for words in outputs)
    ]
    sent = text_of(output("fit", saved(opencode(OPENCODE[0], *steps)), "--budget", "2000"))
    assert f'<agent_instructions ref="m3">\n{rules}' in sent


def test_a_null_error_beside_an_output_is_no_error():
    part = {"type": "tool-weigh", "toolCallId": "a", "state": "output-available", "output": "3 kg", "errorText": None}
    history = read([{"role": "user", "parts": [text("Weigh it.")]}, {"role": "assistant", "parts": [part]}])
    assert history.messages[-1]["content"] == "3 kg"


def test_langchains_server_tools_and_a_tools_bare_objects_are_read():
    searched = [
        {"type": "server_tool_call", "id": "s", "name": "web_search", "args": {"query": "tides"}},
        {"type": "server_tool_result", "tool_call_id": "s", "status": "success", "output": "High at 6."},
        text("At six."),
    ]
    reply = AIMessage(searched, tool_calls=[{"id": "a", "name": "moor", "args": {}}])
    history = read(dumpd([HumanMessage("When?"), reply, ToolMessage([{"berth": 4}], tool_call_id="a")]))
    assert [message["content"] for message in history.messages] == [
        "When?",
        None,
        "High at 6.",
        "At six.",
        '{"berth": 4}',
    ]
    assert history.warnings == ()


def test_a_converse_request_is_read_and_given_back_in_its_shape():
    tools = {"tools": [{"toolSpec": {"name": "weigh", "inputSchema": {"json": {}}}}]}
    body = {"system": [{"text": "Be brief."}], "toolConfig": tools, "messages": [user([{"text": "Weigh it."}])]}
    history = read(body)
    assert (history.tools, history.warnings) == (tools["tools"], ())
    assert history.reshape(history.messages, system=history.system, tools=history.tools) == body
