"""Content that is not understood is never dropped in silence."""

import pytest

from tests.agent_logs.entries import claude, outline, text
from tests.chats import assistant, user
from tests.cli.running import refusal
from tests.exports.shapes import read
from tests.replay.replaying import saved, saved_lines

HELLO = user("Hello")


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([{"type": "session.start"}, {"type": "user.message", "data": {}}], "line 1: an entry of type 'session.start'"),
        ([HELLO, {"type": "turn", "said": "Hi"}], "line 2: an entry of type 'turn'"),
        ([{"type": "tool_call", "name": "a"}, {"type": "tool_output"}], "line 1: an entry of type 'tool_call'"),
        ([HELLO | {"type": "message"}, {"type": "tool_call", "call_id": "c"}], "line 2: an entry of type 'tool_call'"),
        ([HELLO, {"type": "reasoning", "text": "Hm"}], "line 2: an entry of type 'reasoning'"),
        ([HELLO, assistant([text({"value": "Hi"})])], "line 2: a text block needs text"),
        ([HELLO, {"role": "_usage", "token_count": 4}], "line 2: the role '_usage'"),
        ([HELLO, {"role": "assistant", "reply": "Hi"}], "line 2: the message has 'reply' in place of"),
        ([HELLO, assistant("") | {"toolCalls": [{"name": "a"}]}], "line 2: the message has 'toolCalls' in place of"),
        ([HELLO, assistant([{"toolCall": {"name": "a"}}])], 'line 2: "content" must be text, or a list of blocks'),
        ([[{"kind": "request", "parts": [{"part_kind": "user-prompt"}]}]], 'message 1: its "parts" are not known'),
        ([[{"from": "alice", "value": "Hi"}]], "message 1: 'alice' is no speaker"),
        ([[{"speaker": "Ann", "text": "Hi"}]], 'message 1: a message needs a "role"'),
        ([{"instruction": "Add", "input": "1 and 2", "output": "3"}], '"input" holds no list of messages'),
        ([{"type": "message", "message": {"role": "user", "body": "Hi"}}], "unknown part, starting at line 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_shape_is_refused_with_its_place_and_the_shapes_that_are_read(entries, cause):
    for command in ("fit", "replay"):
        line = refusal(command, saved_lines(entries), "--budget", "4000")
        assert cause in line
        assert "ctxfold reads OpenAI, Anthropic and Gemini messages, ChatGPT and Claude.ai exports" in line


@pytest.mark.parametrize(
    ("second", "what"),
    [
        (assistant("Hi") | {"sources": [{"page": 1}]}, "the field 'sources'"),
        (assistant("Hi") | {"thought": "用户在打招呼"}, "the field 'thought'"),
        (assistant([text("Hi"), {"type": "toolCall"}]), "a block of type 'toolCall'"),
        ({"role": "model", "parts": [{"hologram": {}}]}, "a part with 'hologram'"),
    ],
)
def test_what_passes_through_unread_gets_one_warning(second, what):
    history = read([HELLO, second, HELLO, second])
    assert history.messages == [HELLO, second, HELLO, second]
    assert history.warnings == (f"chat.json: message 2: {what} is not understood, and passes through unread",)


def test_a_new_item_among_responses_items_passes_through():
    history = read([HELLO, {"type": "reasoning", "summary": []}, {"type": "hologram"}])
    assert history.warnings == (
        "chat.json: message 3: an item of type 'hologram' is not understood, and passes through unread",
    )


@pytest.mark.parametrize(
    "messages",
    [
        [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes", "steps": [{"tool": "a"}]}],
        [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Yes", "steps": [{"tool": "a"}]}],
        [{"role": "user", "parts": [text("Hi")]}, assistant("Yes") | {"steps": [{"tool": "a"}]}],
        [{"type": "message", "message": one} for one in (HELLO, assistant("Yes") | {"steps": [{"tool": "a"}]})],
    ],
    ids=["ShareGPT", "LangChain", "Vercel", "pi"],
)
def test_content_in_an_unknown_field_of_a_known_shape_is_counted(messages):
    assert read(messages).warnings == ("chat.json: Skipped 1 unknown part, starting at message 2: 'steps' (1).",)


def test_ids_times_and_counts_are_no_content():
    about = {"uuid": "9f2c", "timestamp": "Mar 4, 2026 10:00 AM", "model": "gpt-4o", "usage": {"total_tokens": 9}}
    assert read([HELLO | about, assistant("Hi") | about]).warnings == ()


def test_an_agents_log_that_was_made_a_list_is_still_its_log():
    entries = [claude("1", None, "user", "Hello"), claude("2", "1", "assistant", "Hi")]
    assert outline(read(entries)) == [("user", "Hello"), ("assistant", "Hi")]


def test_a_list_of_the_wrong_things_is_refused():
    assert "message 1: a message must be an object" in refusal("fit", saved(["Hello", "Hi"]))
