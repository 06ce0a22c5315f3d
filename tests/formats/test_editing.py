"""Reading a message, and the edits that a fold makes to it."""

import copy

import pytest

from ctxfold.errors import InputError
from ctxfold.formats import FORMATS
from ctxfold.history import Call, Role
from tests.formats import wire
from tests.formats.wire import METER, assistant, calls, read, results, system, text, tool_result, tool_use, user
from tests.histories import FORMAT_NAMES, png

every_format = pytest.mark.parametrize("name", FORMAT_NAMES)
CHAT, ANTHROPIC, RESPONSES = (FORMATS[name] for name in ("openai", "anthropic", "responses"))
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(280, 140)}}


@every_format
def test_a_round_reads_the_same_in_every_format(name):
    asked, called, answered = read(name, [user("你好"), *calls(name, "a"), *results(name, "a")])
    assert (asked.role, asked.text) == (Role.USER, "你好")
    assert (called.role, called.calls) == (Role.ASSISTANT, (Call("a", "read", '{"path": "a.py"}'),))
    assert (answered.role, answered.text) == (Role.TOOL, "")
    assert [(result.call_id, result.text) for result in answered.results] == [("a", "found")]


@pytest.mark.parametrize(
    ("name", "raw", "cause"),
    [
        ("openai", {"content": "hi"}, "'role' is missing"),
        ("openai", {"role": "human", "content": "hi"}, "'role' is 'human'"),
        ("openai", user(5), "'content' must be a string or a list of blocks, not a number"),
        ("openai", user(["hi"]), r"'content\[0\]' must be an object"),
        ("openai", user([text(None)]), r"'content\[0\].text' must be a string, not null"),
        ("openai", {**assistant(), "tool_calls": [{"function": {}}]}, r"'tool_calls\[0\].function.name' is missing"),
        ("openai", assistant([tool_use("a")]), "belongs to the anthropic format"),
        ("anthropic", calls("openai", "a")[0], "belongs to the openai format"),
        ("anthropic", user([tool_use("a")]), "needs the role 'assistant'"),
        ("responses", {"type": "function_call", "name": "f"}, "'call_id' is missing"),
        ("responses", text("hi"), "'type' is 'text'"),
    ],
)
def test_what_is_no_message_is_refused_with_the_field(name, raw, cause):
    with pytest.raises(InputError, match=cause):
        read(name, [raw])


def test_what_the_provider_reads_itself_is_state():
    items = [{"type": "compaction", "encrypted_content": "gAAA"}, {"type": "additional_tools", "role": "developer"}]
    messages = [assistant([{"type": "compaction", "content": "So far"}]), system([{"type": "tool_removal"}])]
    assert {message.role for message in read("responses", items) + read("anthropic", messages)} == {Role.STATE}


def test_results_tell_their_text_failure_and_attachments():
    page = {"type": "search_result", "title": "Prices", "source": "https://example.com", "content": [text("9 euros")]}
    (message,) = read("anthropic", [user([tool_result("a", [page, IMAGE], is_error=True), text("Why?")])])
    (result,) = message.results
    assert (message.role, message.text, result.is_error) == (Role.USER, "Why?", True)
    assert (result.text, result.attachments) == ("Prices\nhttps://example.com\n9 euros", ("image/png 280x140",))


def test_a_shortened_shell_output_keeps_its_failure():
    runs = [{"stdout": "out", "stderr": "err", "outcome": {"type": "exit", "exit_code": code}} for code in (0, 2)]
    raw = {"type": "shell_call_output", "call_id": "a", "output": runs}
    whole, short = (m.results[0] for m in read("responses", [raw, RESPONSES.with_results(raw, {0: "short"})]))
    assert (whole.text, whole.is_error, short.text, short.is_error) == ("out\nerr\nout\nerr", True, "short", True)


@pytest.mark.parametrize("name", ["openai", "anthropic", "responses"])
def test_joining_strings_leaves_a_blank_line(name):
    assert FORMATS[name].join(user("a"), user("b")) == user("a\n\nb")
    assert FORMATS[name].join(user("a"), assistant("b")) is None
    assert FORMATS[name].join({**user(), "name": "ann"}, {**user(), "name": "bo"}) is None


def test_joining_blocks_keeps_results_first_and_uses_the_formats_text_type():
    joined = ANTHROPIC.join(user("Recalled."), user([tool_result("a"), IMAGE, text("Why?")]))
    assert joined == user([tool_result("a"), text("Recalled."), IMAGE, text("Why?")])
    part = {"type": "input_text", "text": "a"}
    assert RESPONSES.join(user("a"), user([part])) == user([part, part])


def test_new_text_keeps_thinking_calls_unknown_blocks_and_the_marker():
    unknown = {"type": "x_widget"}
    raw = assistant([wire.THINKING, text("a", citations=[{}]), unknown, text("b", cache_control=wire.MARKER)])
    raw["content"].append(tool_use("a"))
    before = copy.deepcopy(raw)
    expected = [wire.THINKING, text("short", cache_control=wire.MARKER), unknown, tool_use("a")]
    assert ANTHROPIC.with_text(raw, "short") == assistant(expected)
    assert raw == before


def test_new_text_drops_attachments_unless_told_to_keep_them():
    raw = user([tool_result("a"), IMAGE, text("long")])
    assert ANTHROPIC.with_text(raw, "short") == user([tool_result("a"), text("short")])
    assert ANTHROPIC.with_text(raw, "short", keep_attachments=True) == user([tool_result("a"), IMAGE, text("short")])


def test_new_text_keeps_a_replys_other_fields():
    chat = {**calls("openai", "a")[0], "content": "long", "reasoning_content": "Hm."}
    assert CHAT.with_text(chat, "short") == {**chat, "content": "short"}
    item = {**assistant([{"type": "output_text", "text": "long", "annotations": [{}]}]), "id": "m", "phase": "final"}
    short = [{"type": "output_text", "text": "short", "annotations": []}]
    assert RESPONSES.with_text(item, "short") == {**item, "content": short}


@every_format
def test_a_result_is_replaced_by_its_index(name):
    assert [FORMATS[name].with_results(results(name, "a")[0], {0: "cut"})] == results(name, "a", content="cut")
    assert FORMATS[name].with_results(user(), {0: "cut"}) == user()


def test_a_replaced_result_keeps_its_flags_and_a_marker_from_inside_it():
    raw = user([tool_result("a"), tool_result("b", [text("long", cache_control=wire.HOUR_MARKER)], is_error=True)])
    expected = tool_result("b", "cut", is_error=True, cache_control=wire.HOUR_MARKER)
    assert ANTHROPIC.with_results(raw, {1: "cut"}) == user([tool_result("a"), expected])


def test_only_thinking_that_is_signed_for_its_prefix_is_removed():
    assert ANTHROPIC.without_thinking(assistant([wire.THINKING, text("a")])) == assistant([text("a")])
    assert ANTHROPIC.without_thinking(assistant([{"type": "redacted_thinking", "data": "x"}])) is None
    assert CHAT.without_thinking({**assistant(), "thinking_blocks": [wire.THINKING]}) == assistant()
    deepseek = {**assistant(), "reasoning_content": "Hm."}
    assert CHAT.without_thinking(deepseek) is deepseek
    assert RESPONSES.without_thinking(wire.REASONING) is wire.REASONING


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_a_summary_takes_over_the_longest_lived_marker(name):
    folded = [user([text("a", cache_control=marker)]) for marker in (wire.MARKER, wire.HOUR_MARKER, wire.MARKER)]
    carried = FORMATS[name].carry_cache_markers(folded, user("Summary"))
    assert carried == user([text("Summary", cache_control=wire.HOUR_MARKER)])
    assert FORMATS[name].carry_cache_markers([user()], user("Summary")) == user("Summary")


def test_compactions_are_told_from_failed_ones_and_from_talk():
    assert RESPONSES.marks_compaction({"type": "compaction", "encrypted_content": "gAAA"})
    assert ANTHROPIC.marks_compaction(assistant([{"type": "compaction", "content": "So far"}]))
    assert not ANTHROPIC.marks_compaction(assistant([{"type": "compaction", "content": None}]))
    assert not CHAT.marks_compaction(user("Please compact the previous conversation."))


@every_format
def test_the_frame_counts_the_system_prompt_and_the_tools(name):
    format_, prompt = FORMATS[name], "Answer in full sentences. " * 50
    tool = format_.tool("search", prompt, {"type": "object"})
    assert format_.count_frame(None, None, METER) == (0, 0)
    assert format_.count_frame(prompt, [tool], METER) == format_.count_frame([text(prompt)], [tool], METER)
    assert min(format_.count_frame(prompt, [tool], METER)) > METER.text(prompt)
    with pytest.raises(InputError, match=r"'tools\[0\]' must be an object"):
        format_.count_frame(None, ["search"], METER)
