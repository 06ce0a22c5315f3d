from pathlib import Path
from unittest.mock import ANY

import pytest

import ctxfold
from tests.agent_logs.entries import (
    GEMINI_HEADER,
    PI_HEADER,
    claude,
    codex,
    codex_says,
    gemini,
    gemini_call,
    pi,
    pi_call,
    text,
    tool_result,
    tool_use,
)
from tests.chats import assistant, call, small_talk, user
from tests.cli.running import output, refusal, run
from tests.replay.replaying import TWO_TURNS, after_a_lookup, missed, outcome, replay, requests, saved, saved_lines

BUDGET = ("--budget", "4000")
AGENT_LOGS = {
    "anthropic by Claude Code": [
        claude("1", None, "user", "Fix a.py"),
        claude("2", "1", "assistant", [tool_use("c")]),
        claude("s", None, "user", "A subagent's task", isSidechain=True),
        claude("3", "2", "user", [tool_result("c")]),
        claude("4", "3", "assistant", [text("Fixed.")]),
        claude("5", "4", "user", "/exit"),
    ],
    "responses by Codex": [
        codex("session_meta", instructions="Be brief."),
        codex("turn_context", model="gpt-5"),
        codex_says("user", "Fix a.py"),
        codex("response_item", type="reasoning", summary=[], encrypted_content="abc"),
        codex("response_item", type="function_call", name="shell", arguments="{}", call_id="c"),
        codex("response_item", type="function_call_output", call_id="c", output="print(1)"),
        codex_says("assistant", "Fixed."),
    ],
    "gemini by Gemini CLI": [
        GEMINI_HEADER,
        gemini("1", "user", "Fix a.py"),
        gemini("2", "gemini", "", toolCalls=[gemini_call("c")], model="gemini-2.5-pro"),
        gemini("3", "gemini", "Fixed.", model="gemini-2.5-pro"),
    ],
    "anthropic by pi": [
        PI_HEADER,
        pi("user", [text("Fix a.py")]),
        pi("assistant", [pi_call("c")], stopReason="toolUse", model="claude-sonnet-4-5"),
        pi("toolResult", [text("print(1)")], toolCallId="c"),
        pi("assistant", [text("Fixed.")], stopReason="stop", model="claude-sonnet-4-5"),
    ],
}


def damaged(entries):
    log = saved_lines([*entries, {"type": "hologram"}])
    with Path(log).open("a") as stream:
        stream.write('{"type": "mess')
    return log


@pytest.mark.parametrize("kind", AGENT_LOGS)
def test_an_agents_log_is_replayed_at_its_models_prices(kind):
    figures = replay(damaged(AGENT_LOGS[kind]), *BUDGET)
    [log] = figures["logs"]
    assert (log["format"], log["requests"], figures["cost_unit"]) == (kind.split()[0], 2, "USD")
    last = len(AGENT_LOGS[kind]) + 1
    assert figures["warnings"][:2] == [
        "log.jsonl: Skipped 1 cut-off last line.",
        f"log.jsonl: Skipped 1 unknown part, starting at line {last}: 'hologram' (1).",
    ]
    assert requests(figures, "full") == requests(figures, "hybrid")


@pytest.mark.parametrize("kind", AGENT_LOGS)
def test_fit_reads_an_agents_log_too(kind):
    log = damaged(AGENT_LOGS[kind])
    sent = run("fit", log, *BUDGET).stdout
    assert sent.index("Fix a.py") < sent.index("print(1)") < sent.index("Fixed.")
    assert "subagent" not in sent
    assert "Skipped 1 cut-off last line." in run("fit", log, *BUDGET).stderr


def test_every_shape_that_fit_reads_gives_the_same_figures():
    chat = small_talk(3)
    Path("typed.txt").write_text("".join(f"{m['role'].title()}: {m['content']}\n" for m in chat), encoding="utf-16")
    expected = requests(replay(saved(chat), *BUDGET), "hybrid")
    assert len(expected) == 3
    for log in (saved({"messages": chat}, "body.json"), saved_lines(chat), "typed.txt"):
        assert requests(replay(log, *BUDGET), "hybrid") == expected


def test_a_gemini_request_is_fitted_and_replayed_in_its_own_format():
    chat = after_a_lookup("The order is ORD-48213.", assistant("Cancelling ORD-48213."))
    contents = [{"role": m["role"].replace("assistant", "model"), "parts": [{"text": m["content"]}]} for m in chat]
    contents[1]["parts"] = [{"functionCall": {"name": "lookup", "args": {}}, "thoughtSignature": "c2ln"}]
    answer = {"functionResponse": {"name": "lookup", "response": {"output": chat[2]["content"]}}}
    contents[2] = {"role": "user", "parts": [answer]}
    frame = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [{"name": "lookup"}]}],
    }
    fitted = output("fit", saved(frame | {"contents": contents[:-1]}), *TWO_TURNS)
    assert fitted == frame | {"contents": [ANY, *contents[-3:-1]]}
    figures = replay(saved(frame | {"contents": contents}), *TWO_TURNS, "--model", "gemini-2.5-pro")
    assert (figures["logs"][0]["format"], figures["warnings"]) == ("gemini", [])
    assert missed(figures) == [(6, "value", "ORD-48213", "m3")]


def test_a_log_line_quoted_in_a_transcript_is_just_text():
    quoted = Path(saved_lines(AGENT_LOGS["anthropic by pi"])).read_text()
    Path("typed.txt").write_text(f"User: What is this?\n{quoted}Assistant: A log.\n")
    [log] = replay("typed.txt", *BUDGET)["logs"]
    assert (log["messages"], log["model"]) == (2, None)


def test_a_last_question_without_a_reply_is_a_request():
    assert len(requests(replay(saved([*small_talk(2), user("And?")]), *BUDGET), "full")) == 3


def test_a_history_that_the_provider_would_refuse_is_said_to_be_mended():
    figures = replay(saved([user("Go."), call("c1"), user("Stop."), assistant("Stopped.")]), *BUDGET)
    assert figures["warnings"][0].startswith("chat.json: the history is mended: ")


def test_a_folder_is_added_up_and_what_is_no_log_is_skipped():
    logs = [saved(small_talk(2), "logs/a.json"), saved(small_talk(3, start=5), "logs/深/b.json")]
    saved(small_talk(1), "logs/.hidden/c.json")
    for number in range(7):
        saved({"theme": "dark"}, f"logs/settings{number}.json")
    figures = replay("logs", *BUDGET)
    assert [log["name"] for log in figures["logs"]] == logs
    alone = [outcome(replay(log, *BUDGET), "hybrid") for log in logs]
    assert outcome(figures, "hybrid")["total_tokens"] == sum(one["total_tokens"] for one in alone)
    assert outcome(figures, "hybrid")["peak_tokens"] == max(one["peak_tokens"] for one in alone)
    assert figures["warnings"][0].startswith("Skipped logs/settings0.json: no history here")
    [shown] = (line for line in run("replay", "logs", *BUDGET).stderr.splitlines() if "Skipped" in line)
    assert shown.endswith("(6 more like it)")


def test_a_stored_conversation_keeps_its_refs_and_pins_and_is_not_changed():
    history = after_a_lookup("ORD-48213 on db-07.internal", assistant("ORD-48213 on db-07.internal is cancelled."))
    with ctxfold.Conversation("c", store="memory.db", budget=400) as chat:
        chat.fit([user("A first try."), assistant("Edited away.")])
        chat.pin("Only touch db-07.internal.")
        for end in range(1, len(history) + 1, 2):
            chat.fit(history[:end])
        chat.fit(history)
    before = Path("memory.db").read_bytes()
    [(request, _, value, ref)] = missed(replay("--store", "memory.db", "--id", "c", *TWO_TURNS))
    assert Path("memory.db").read_bytes() == before
    assert (request, value, ref) == (6, "ORD-48213", "m5")
    assert "ORD-48213 on" in run("expand", ref, "--store", "memory.db", "--id", "c").stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([], "chat.json: holds no messages"),
        ([assistant("Hello.")], "chat.json: holds no request to replay"),
        ([user("Hi"), {"role": "wizard", "content": "Hi"}], "chat.json: message 2: the role 'wizard'"),
    ],
)
def test_a_bad_log_is_refused_with_the_cause(content, cause):
    assert cause in refusal("replay", saved(content), *BUDGET)


def test_what_is_not_there_is_refused():
    Path("empty").mkdir()
    assert "gone.json: No such file" in refusal("replay", "gone.json", *BUDGET)
    assert "empty holds no log to replay" in refusal("replay", "empty", *BUDGET)
    assert "gone.db" in refusal("replay", "--store", "gone.db", *BUDGET)
    assert not Path("gone.db").exists()
