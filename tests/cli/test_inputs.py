"""Every shape of history, as people save and type it."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxfold import InputError
from ctxfold.inputs import read_input
from tests.chats import assistant, system, user
from tests.cli.running import refusal

MESSAGES = [user("Call it Phoenix."), assistant("好的。\nCafé\u2028next."), user("Go on.")]
SHAPES = {
    "list": json.dumps(MESSAGES, indent=1, ensure_ascii=False),
    "body": json.dumps({"messages": MESSAGES}, indent=1, ensure_ascii=False),
    "lines": "\n".join(json.dumps(message, ensure_ascii=False) for message in MESSAGES),
    "transcript": "User: Call it Phoenix.\nAssistant: 好的。\nCafé\u2028next.\nUser: Go on.",
}
SAVINGS = {
    "plain": str.encode,
    "bom-crlf": lambda text: f"{text}\n".replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank-lines": lambda text: f"\n \n{text}\n\n".replace("\nUser", "\n\nUser").replace("}\n", "}\n\n").encode(),
    "title": lambda text: f"[Chat export] 三月\n\n{text}".encode(),
    "markdown": lambda text: f"```json\n{text}\n```\n".encode(),
    "capitals": lambda text: text.replace('"role": "user"', '"Role": "USER"').replace("User:", "USER:").encode(),
}


def read(content):
    Path("chat").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_input("chat")


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("shape", SHAPES)
def test_how_a_file_was_saved_changes_nothing(shape, saving):
    history = read(SAVINGS[saving](SHAPES[shape]))
    assert history.messages == MESSAGES
    assert history.warnings == (("chat: what stands before line 3 was skipped as a title",) * (saving == "title"))


@pytest.mark.parametrize(
    "text",
    [
        "用户：Hi\n助手：Hello",
        "user : Hi\n\n---\n\nAgent:Hello",
        "**User:** Hi\n**Assistant**: Hello",
        "## User\n\nHi\n\n## Assistant\n\nHello",
        "> User: Hi\n> Assistant:\n> Hello",
        "You said:\nHi\nChatGPT said:\nHello",
        "您说：\nHi\n\nChatGPT 说：\nHello",
        "1. Human: Hi\n2. AI: Hello",
        "【用户】：Hi\n【客服】：Hello",
        "\x1b[1;32mUser:\x1b[0m Hi\n\x1b[34mAssistant\x1b[0m: Hello",
        "[{role: 'user', content: 'Hi'}, // typed\n{role: 'assistant', content: 'Hello'},]",
        '{"role": "user", "content": "Hi"},\n\ufeff{"role": "assistant", "content": "Hello"},',
    ],
)
def test_the_ways_that_people_type_a_history(text):
    assert read(text).messages == [user("Hi"), assistant("Hello")]


@pytest.mark.parametrize(
    "said",
    ["See:\n  user: root", "Details\nCustomer: Acme Ltd", "Details\nSystem: Ubuntu 24.04", "Log\n```\nUser: bob\n```"],
)
def test_a_line_that_only_looks_like_a_speaker_is_text(said):
    history = read(f"System: Be brief.\nUser: {said}\nAssistant: Hello")
    assert history.messages == [system("Be brief."), user(said), assistant("Hello")]


def test_what_chatgpts_page_calls_the_user_is_text_inside_a_line():
    assert read("Human: Hi\nAI: Well.\nYou said: hi").messages == [user("Hi"), assistant("Well.\nYou said: hi")]


def test_a_time_beside_a_speaker_leads_the_message():
    history = read("[2025-03-01 10:00] User: Hi\nAssistant (2025-03-01 10:01): Hello")
    assert history.messages == [user("[2025-03-01 10:00] Hi"), assistant("[2025-03-01 10:01] Hello")]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("User: a\nAlice: b\nUser: c\nAlice: d\nUser: e", "only one side speaks"),
        ("User: a\n```\nAssistant: b\n```", "line 3: a speaker inside a ``` block"),
        ('{"input": "Hi", "previous_response_id": "resp_1"}', "the provider holds the earlier part"),
    ],
)
def test_a_doubtful_reading_comes_with_a_warning(text, warning):
    [given_warning] = read(text).warnings
    assert warning in given_warning


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"[]", "holds no messages"),
        (b"Dear diary", "line 1: expected messages in JSON"),
        (b"\x89PNG\r\n\x1a\n\xff", "not UTF-8"),
        ("User: Hi\n助手：你好".encode("gbk"), "line 2: not UTF-8 text; save the file as UTF-8"),
        (b'Title\n[{"role": "user"\n "content": 1}]', "line 3, column 2: not valid JSON"),
        (b'[{"role": "user", "content": "cut sh', "the file ends in the middle of a value"),
        (b'{"role": "user", "content": "a"}\n{"content": "b"}', 'line 2: a message needs a "role"'),
        (b'{"messages": []}\n{"messages": []}', "holds 2 conversations; choose one with --conversation"),
        (b'[{"role": "user", "content": "a"}, "b"]', "message 2: a message must be an object"),
        (b'[{"role": "wizard", "content": "a"}]', "wizard"),
        (b'{"messages": "Hi"}', '"messages" must be a list'),
        (b'{"messages": [], "tools": 1}', '"tools" must be a list'),
        (b'{"prompt": "Hi"}', "no history here"),
        (b'[{"role": "user", "n": ' + b"9" * 5000 + b"}]", "too many digits"),
        (b"[" * 101 + b"]" * 101, "nested more than 100 levels deep"),
        (b"[{role:" + b"[" * 5000, "nested more than 100 levels deep"),
        (b"{\\U99999999: 1}", "line 1, column 2: not valid JSON"),
        (b"[" * 1_000_000, "nested more than 100 levels deep"),
        (b'{"a":' * 200_000, "nested more than 100 levels deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_that_names_the_file_and_the_cause(content, cause):
    Path("聊天 1.json").write_bytes(content)
    line = refusal("fit", "聊天 1.json")
    assert line.startswith("Error: 聊天 1.json: ")
    assert cause in line


def test_a_file_that_cannot_be_opened_is_named():
    assert refusal("fit", "absent\x1b[2J.json") == "Error: absent\\x1b[2J.json: No such file or directory"
    assert refusal("fit", ".") == "Error: .: Is a directory"
    assert refusal("fit", "-", input="") == "Error: standard input: is empty"


def test_a_file_past_the_limit_is_refused_unread():
    Path("huge.json").touch()
    os.truncate("huge.json", 10**11)
    assert refusal("fit", "huge.json") == "Error: huge.json: larger than the limit of 200 MB"


PIECES = [
    *"{}[]:,'\"#>*\n\r\t \\：\0İ",
    *['"role"', '"user"', '"content"', '"messages"', '"input"', '"type"', '"model"', "1e999", "null", "\\ud800", "//"],
    *["User:", "\nAssistant: ", "\n助手：", "System:", "\n```\n", "**", "[2025-03-01]", "## ", "---", "\x1b[0m"],
    *['{"role":"user","content":"a"}', '{"messages":[', "]}", "[{role:'user',content:'", "'}]"],
]


@pytest.mark.fuzz
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join) | st.binary(max_size=20))
def test_any_file_gives_messages_or_an_input_error(content):
    try:
        messages = read(content).messages
    except InputError as error:
        assert str(error).startswith("chat: ")
    else:
        assert messages
        assert all(isinstance(message, dict) for message in messages)


@pytest.mark.fuzz
@given(st.lists(st.text(st.characters(), min_size=1), min_size=1, max_size=4), st.sampled_from([None, 2]))
def test_any_text_in_json_is_read_exactly(texts, indent):
    messages = [user(text) for text in texts]
    assert read(json.dumps(messages, indent=indent)).messages == json.loads(json.dumps(messages))


def test_a_closed_standard_input_is_named(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="standard input: is closed"):
        read_input("-")
