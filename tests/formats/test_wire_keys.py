"""Only `formats` may spell a wire format's keys, so that a new format or field is a change in one folder."""

import ast
from pathlib import Path
from typing import get_args

import ctxfold
from ctxfold.formats import FORMATS
from ctxfold.settings import FormatName

SOURCE = Path(ctxfold.__file__).parent
# Those that are no ordinary words.
WIRE_KEYS = set(
    """
    tool_calls tool_call_id function_call image_url input_audio reasoning_content reasoning_details thinking_blocks
    tool_choice response_format choices finish_reason prompt_tokens completion_tokens max_completion_tokens
    tool_use tool_use_id tool_result redacted_thinking input_schema cache_control stop_reason cache_read_input_tokens
    call_id function_call_output input_text output_text compaction_trigger additional_tools previous_response_id
    parts candidates functionCall functionResponse functionDeclarations thoughtSignature inlineData usageMetadata
    systemInstruction generationConfig toolUse toolUseId toolSpec toolConfig cachePoint reasoningContent inferenceConfig
    """.split()  # noqa: SIM905
)
_LANGCHAINS = {"tool_use", "function_call", "redacted_thinking", "call_id"}  # its content holds any provider's blocks
# Where another tool's own shape uses the same word.
SAME_WORDS = {
    "inputs/exports/chatgpt.py": {"parts"},
    "inputs/exports/opencode.py": {"parts"},
    "inputs/exports/vercel.py": {"parts"},
    "inputs/exports/sharegpt.py": {"function_call"},
    "inputs/exports/langchain.py": {*_LANGCHAINS, "tool_calls", "tool_call_id", "image_url", "input_audio"},
    "integrations/_langchain_messages.py": {*_LANGCHAINS, "reasoning_content", "tool_calls"},
    "integrations/langchain.py": {"cache_control"},
    "integrations/litellm.py": {"choices"},
    "integrations/pydantic_ai.py": {"tool_choice"},
}


def spelled_in(source):
    return {node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)} & WIRE_KEYS


def test_no_other_module_spells_a_wire_key():
    files = {file.relative_to(SOURCE).as_posix(): file for file in SOURCE.rglob("*.py")}
    found = {name: spelled_in(file.read_text("utf-8")) - SAME_WORDS.get(name, set()) for name, file in files.items()}
    assert {name: keys for name, keys in found.items() if keys and not name.startswith("formats/")} == {}
    assert "toolSpec" in found["formats/bedrock/format.py"]


def test_the_settings_name_every_format():
    assert set(get_args(FormatName)) == set(FORMATS)
