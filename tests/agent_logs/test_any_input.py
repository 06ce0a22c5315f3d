import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent_logs.entries import (
    GEMINI_HEADER,
    PI_HEADER,
    claude,
    codex,
    codex_says,
    gemini,
    gemini_call,
    gemini_response,
    pi,
    pi_call,
    read,
    read_agent_log,
    text,
    tool_result,
    tool_use,
)

LOGS = [
    [
        claude("1", None, "user", "改一下"),
        claude("2", "1", "assistant", [text("Reading"), tool_use("c")]),
        claude("3", "2", "user", [tool_result("c")], isSidechain=False),
        claude("4", "3", "user", "Summary", isCompactSummary=True),
    ],
    [
        codex("session_meta", instructions="Be brief."),
        codex("turn_context", model="gpt-5"),
        codex_says("user", "改一下"),
        codex("compacted", message="Summary", replacement_history=[codex_says("user", "Hi")["payload"]]),
        codex("event_msg", type="thread_rolled_back", num_turns=1),
    ],
    [
        PI_HEADER,
        pi("user", [text("改一下")], ("1", None)),
        pi("assistant", [pi_call("c")], ("2", "1"), stopReason="toolUse", model="m"),
        pi("toolResult", [text("ok")], ("3", "2"), toolCallId="c"),
    ],
    [
        GEMINI_HEADER,
        gemini("1", "user", [{"text": "改一下"}]),
        gemini("2", "gemini", "Reading", toolCalls=[gemini_call("c")], model="m"),
        gemini("3", "user", [gemini_response("c")]),
        {"$set": {"messages": [gemini("4", "user", "<state_snapshot>")]}},
        {"$rewindTo": "4"},
    ],
]
WORDS = st.sampled_from(["", "1", "2", "c", "user", "assistant", "message", "text", "tool_result", "\ud800", "\0"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner),
    max_leaves=4,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.fuzz
@given(st.sampled_from(LOGS), st.data())
def test_any_value_in_any_place_gives_a_log_or_none(entries, data):
    entries = copy.deepcopy(entries)
    for _ in range(data.draw(st.integers(1, 4))):
        spots = list(places(entries))
        holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        holder[key] = data.draw(VALUES)
    if log := read(*data.draw(st.permutations(entries))):
        assert len(log.times) == len(log.messages)
        assert all(message.get("type") or message.get("content") or message["parts"] for message in log.messages)


@pytest.mark.fuzz
@given(st.sampled_from(LOGS), st.data())
def test_a_log_cut_anywhere_in_its_last_line_reads_as_its_whole_lines(entries, data):
    *whole, last = (json.dumps(entry, ensure_ascii=False) for entry in entries)
    log = read_agent_log([*whole, last[: data.draw(st.integers(1, len(last) - 1))]])
    assert log.messages == read_agent_log(whole).messages
    assert "Skipped 1 cut-off last line." in log.warnings


@pytest.mark.parametrize("entries", LOGS)
def test_a_byte_order_mark_and_windows_line_ends_change_nothing(entries):
    saved = "\ufeff" + "\r\n\r\n".join(map(json.dumps, entries)) + "\r\n"
    assert read_agent_log(saved.split("\n")) == read(*entries)


@pytest.mark.parametrize(
    "line",
    ["", "Hello", "[1]", '{"a":' * 100_000, {"role": "user", "content": "Hi"}, codex_says("user", "Hi")["payload"]],
    ids=["empty", "prose", "list", "deep", "chat message", "responses item"],
)
def test_other_input_is_no_agent_log(line):
    assert read(line) is None
