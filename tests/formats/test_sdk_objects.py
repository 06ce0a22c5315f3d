"""The official SDKs' own objects go in, and what comes out fits their request types."""

import anthropic.types
import anthropic.types.parsed_message
import openai.types
import pydantic
import pytest
from openai.types import chat, responses

from ctxfold.errors import InputError
from ctxfold.formats import FORMATS, detect, digest, plain
from ctxfold.formats.usage import input_tokens
from tests.formats import wire
from tests.formats.wire import assistant, calls, mend, text, tool_use, user


def test_a_chat_reply_loses_what_only_replies_have():
    (expected,) = calls("openai", "a")
    expected["reasoning_content"] = "Hm."
    reply = chat.ChatCompletionMessage.model_validate({**expected, "refusal": None, "annotations": []})
    assert plain(reply) == expected
    assert digest(plain(reply)) == digest(reply.model_dump())


def test_a_parsed_or_streamed_chat_reply_goes_back_as_a_plain_one():
    (expected,) = calls("openai", "a")
    call = expected["tool_calls"][0]
    streamed = {**call, "index": 0, "function": {**call["function"], "parsed_arguments": {"path": "a.py"}}}
    reply = chat.ParsedChatCompletionMessage.model_validate({**expected, "tool_calls": [streamed], "parsed": object()})
    assert plain(reply) == expected
    assert plain({**expected, "tool_calls": reply.tool_calls}) == expected


def test_a_spoken_reply_goes_back_as_its_id():
    audio = {"id": "audio_1", "data": "UklGRg==", "expires_at": 1, "transcript": "Hello"}
    reply = chat.ChatCompletionMessage.model_validate({"role": "assistant", "audio": audio})
    assert mend("openai", [user(), plain(reply)])[1] == {**assistant(None), "audio": {"id": "audio_1"}}


def test_a_whole_completion_is_refused_with_what_to_pass():
    completion = chat.ChatCompletion(id="c", choices=[], created=1, model="m", object="chat.completion")
    with pytest.raises(InputError, match=r"choices\[0\].message"):
        plain(completion)


def test_an_anthropic_reply_goes_in_whole_or_as_its_blocks():
    content = [wire.THINKING, text("Reading."), {**tool_use("a"), "input": {"limit": None}}]
    usage = {"input_tokens": 5, "output_tokens": 9, "cache_read_input_tokens": 800}
    reply = anthropic.types.Message.model_validate(
        {"id": "msg_1", "type": "message", "model": "claude-opus-5-5", "usage": usage, **assistant(content)}
    )
    assert plain(reply) == plain(assistant(reply.content)) == plain(reply.to_dict()) == assistant(content)
    assert detect([plain(reply)]) == "anthropic"
    assert input_tokens(reply.usage) == 805


def test_a_parsed_anthropic_block_loses_its_parsed_output():
    block = anthropic.types.parsed_message.ParsedTextBlock[object](type="text", text="{}", parsed_output=object())
    assert plain(assistant([block])) == assistant([text("{}")])


def test_responses_items_keep_empty_lists_aliases_and_required_nulls():
    part = {"type": "output_text", "text": "Hi", "annotations": []}
    run = {"id": "ci_1", "container_id": "c", "code": None, "outputs": None, "status": "failed"}
    items = [
        wire.REASONING,
        {"type": "message", "id": "msg_1", "status": "completed", "phase": "commentary", **assistant([part])},
        {**calls("responses", "a")[0], "async": True},
        {"type": "code_interpreter_call", **run},
    ]
    output = pydantic.TypeAdapter(list[responses.ResponseOutputItem]).validate_python(items)
    assert [plain(item) for item in output] == items
    assert mend("responses", items) == items


def test_openai_usage_objects_are_read():
    assert input_tokens(openai.types.CompletionUsage(prompt_tokens=900, completion_tokens=1, total_tokens=901)) == 900
    assert input_tokens(responses.ResponseUsage.construct(input_tokens=900, input_tokens_details={})) == 900


@pytest.mark.parametrize(
    ("kind", "output_type"),
    [
        ("function_call", responses.response_input_item.FunctionCallOutput),
        ("custom_tool_call", responses.ResponseCustomToolCallOutput),
        ("computer_call", responses.response_input_item.ComputerCallOutput),
        ("shell_call", responses.response_input_item.ShellCallOutput),
        ("local_shell_call", responses.response_input_item.LocalShellCallOutput),
        ("apply_patch_call", responses.response_input_item.ApplyPatchCallOutput),
        ("tool_search_call", responses.ResponseToolSearchOutputItemParam),
    ],
)
def test_each_kind_of_call_gets_a_stub_of_its_own_type(kind, output_type):
    call = {"type": kind, "call_id": "a", "name": "f", "arguments": "{}", "execution": "client"}
    stub = mend("responses", [user(), call])[-1]
    assert plain(output_type.model_validate(stub)) == stub


@pytest.mark.parametrize(
    ("name", "tool_type"),
    [
        ("openai", chat.ChatCompletionFunctionToolParam),
        ("anthropic", anthropic.types.ToolParam),
        ("responses", responses.FunctionToolParam),
    ],
)
def test_a_tool_definition_fits_the_sdks_type(name, tool_type):
    tool = FORMATS[name].tool("search", "Searches.", {"type": "object"})
    assert pydantic.TypeAdapter(tool_type).validate_python(tool) == tool
