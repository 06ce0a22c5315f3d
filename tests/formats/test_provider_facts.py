"""What single providers demand or report, where they differ from the rest of their format."""

import json
import uuid

import pytest

import ctxfold
from ctxfold.formats import APIS, FORMATS
from ctxfold.formats.catalog import model_facts
from ctxfold.formats.usage import reported, reported_by_model, request_tokens
from tests.chats import prose, small_talk
from tests.formats.wire import METER, assistant, content, mend, text, tool_result, tool_use, user

LOADING = {"role": "system", "tools": [{"type": "function", "function": {"name": "weigh", "parameters": {}}}]}
REFERENCE = {"type": "tool_reference", "tool_name": "weigh"}


@pytest.mark.parametrize(
    ("model", "signature", "stays"),
    [
        ("claude-opus-5-5", "RXVVQg==", False),
        ("claude-opus-5-5", str(uuid.UUID(int=7)), True),  # DeepSeek under that name
        ("MiniMax-M3", "RXVVQg==", True),
        ("k3", "RXVVQg==", True),
        ("kimi-for-coding", "RXVVQg==", True),
    ],
)
def test_a_fold_takes_out_only_claudes_thinking(model, signature, stays):
    history = [user("Weigh every crate.")]
    for n in range(25):
        thought = {"type": "thinking", "thinking": f"Crate {n}.", "signature": signature}
        history += [assistant([thought, tool_use(f"c{n}")]), user([tool_result(f"c{n}", prose(n, 20))])]
    fitted = ctxfold.fit(history, model=model, budget=4000)
    replies = [message for message in fitted.messages if message["role"] == "assistant"]
    assert fitted.report.folded and {reply["content"][0]["type"] == "thinking" for reply in replies} == {stays}


def test_a_message_that_loads_tools_outlasts_a_fold_as_it_is():
    history = [user("Weigh it."), LOADING, assistant("Ready."), *small_talk(80), user("Now weigh it.")]
    fitted = ctxfold.fit(history, model="kimi-k3", budget=2000)
    assert fitted.report.folded and LOADING in fitted.messages and fitted.messages[-1]["role"] == "user"


def test_a_result_that_loads_tools_holds_nothing_else():
    loading = user([tool_result("a", [REFERENCE])])
    assert FORMATS["anthropic"].with_results(loading, {0: "[shortened]"}) == loading
    *_, answer = mend(
        "anthropic", [user(), assistant([tool_use("a")]), user([tool_result("a", [text("1 hit"), REFERENCE])])]
    )
    assert answer["content"][0] == loading["content"][0] and "1 hit" in answer["content"][1]["text"]


def streamed(name, events):
    splice = APIS[name].splice(hides=True)
    for event in events:
        splice.take(event)
    return APIS[name].messages(splice.reply())[0]


@pytest.mark.parametrize(("field", "key"), [("thinking_blocks", "thinking"), ("reasoning_details", "text")])
def test_the_pieces_of_streamed_thinking_are_joined_block_by_block(field, key):
    pieces = [{key: "One "}, {key: "way."}, {key: "", "signature": "AA"}, {key: "Another."}, {"signature": "BB"}]
    pieces = [{"type": "t", **piece} for piece in pieces] + [{"type": "sealed", "data": data} for data in "XY"]
    reply = streamed("openai", [{"choices": [{"delta": {field: [piece]}}]} for piece in pieces])
    whole = [{"type": "t", key: "One way.", "signature": "AA"}, {"type": "t", key: "Another.", "signature": "BB"}]
    assert reply[field] == [*whole, *pieces[-2:]]


def test_a_streamed_compaction_keeps_its_encrypted_content():
    said = {"content": "So far.", "encrypted_content": "gAAA"}
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "compaction", "content": None}}
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "compaction_delta", **said}}
    assert streamed("anthropic", [start, delta])["content"] == [{"type": "compaction", **said}]


@pytest.mark.parametrize(
    ("fields", "frame"), [({}, 70), ({"mediaResolution": {"level": "MEDIA_RESOLUTION_HIGH"}}, 280)]
)
def test_each_frame_of_a_video_is_counted(fields, frame):
    clip = {
        "fileData": {"mimeType": "video/mp4", "fileUri": "gs://a/b"},
        "videoMetadata": {"endOffset": "20s", "fps": 5},
    }
    assert FORMATS["gemini"].read(content("user", clip | fields), METER).tokens == pytest.approx(
        20 * (5 * frame + 32), abs=9
    )


def test_an_advisors_tokens_are_its_own_models():
    passes = [
        {"type": "message", "input_tokens": 900, "output_tokens": 10},
        {"type": "advisor_message", "model": "claude-opus-5-5", "input_tokens": 950, "output_tokens": 400},
        {"type": "message", "input_tokens": 1400, "output_tokens": 20},
    ]
    records = reported_by_model({"iterations": passes}, "claude-haiku-5-5", "")
    assert [(r.model, r.input, r.output) for r in records] == [
        ("claude-haiku-5-5", 2300, 30),
        ("claude-opus-5-5", 950, 400),
    ]


def test_what_is_billed_is_not_always_the_size_of_the_request():
    compacted = {"iterations": [{"type": "compaction", "input_tokens": 9000}, {"type": "message", "input_tokens": 800}]}
    searched = {"promptTokenCount": 100, "toolUsePromptTokenCount": 5000}
    assert [(request_tokens(u), reported(u, "", "").input) for u in (compacted, searched)] == [
        (None, 9800),
        (100, 5100),
    ]


def test_dashscopes_cache_writes_are_read():
    usage = {"prompt_tokens": 3000, "prompt_tokens_details": {"cache_creation_input_tokens": 2048}}
    assert reported(usage, "qwen3-max", "").cache_write == 2048


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("kimi-k2.6", 262_144),
        ("kimi-k2-instruct", 131_072),
        ("doubao-seed-2-0-pro-260215", 256_000),
        ("doubao-1-5-pro-32k-250115", 32_000),
        ("qwen3.5-122b-a10b", 256_000),
        ("qwen2.5-72b-instruct", 32_768),
        ("ernie-4.5-turbo-128k", 128_000),
        ("ernie-5.1", 119_000),
        ("hunyuan-turbos-latest", 28_000),
        ("hy3", 192_000),
        ("us.amazon.nova-pro-v1:0", 300_000),
        ("house-model", None),
    ],
)
def test_windows(model, window):
    assert model_facts(model, None).window == (window and pytest.approx(window, rel=0.03))


@pytest.mark.parametrize("name", FORMATS)
def test_a_request_can_be_followed_by_a_question_that_is_answered_in_plain_text(name):
    api = APIS[name]
    demands = {
        "openai": {"tool_choice": "required", "response_format": {"type": "json_object"}, "max_tokens": 5},
        "anthropic": {"tool_choice": {"type": "any"}, "max_tokens": 5},
        "responses": {"tool_choice": "required", "max_output_tokens": 5},
        "gemini": {
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
            "generationConfig": {"maxOutputTokens": 5},
        },
        "bedrock": {"toolConfig": {"toolChoice": {"any": {}}}, "inferenceConfig": {"maxTokens": 5}},
    }
    body = api.with_history(demands[name], [api.wire.user("Weigh it.")])
    asked = api.followed_by(body, "Now take notes.", 3000)
    assert api.demands_call(body) and not api.demands_call(asked) and "3000" in json.dumps(asked)
    assert "json_object" not in json.dumps(asked)
    assert "\n".join(api.wire.read(raw, METER).text for raw in api.history(asked)) == "Weigh it.\nNow take notes."


@pytest.mark.parametrize(
    ("name", "remote", "choice"),
    [("responses", {"tools": [{"type": "mcp"}]}, "none"), ("anthropic", {"mcp_servers": [{}]}, {"type": "none"})],
)
def test_that_question_cannot_make_the_provider_run_a_remote_tool(name, remote, choice):
    api = APIS[name]
    body = api.with_history(remote, [api.wire.user("Weigh it.")])
    assert api.followed_by(body, "Now take notes.", 3000)["tool_choice"] == choice


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("openai", {"stop": "END", "n": 17}),
        ("anthropic", {"stop_sequences": ["END"]}),
        ("gemini", {"generationConfig": {"stopSequences": ["END"]}}),
        ("bedrock", {"inferenceConfig": {"stopSequences": ["END"]}}),
    ],
)
def test_that_question_gets_one_reply_which_no_stop_sequence_cuts(name, fields):
    api = APIS[name]
    asked = json.dumps(api.followed_by(api.with_history(fields, [api.wire.user("Weigh it.")]), "Take notes.", 3000))
    assert "END" not in asked and "17" not in asked


@pytest.mark.parametrize(("budget", "limit", "raised"), [(2000, 2100, 5000), (63_999, 64_000, 64_000), (-1, 5, 3000)])
def test_that_question_has_room_after_thinking_but_asks_for_no_more_than_a_model_allows(budget, limit, raised):
    claude = {"max_tokens": limit, "thinking": {"type": "enabled", "budget_tokens": budget}}
    gemini = {"generationConfig": {"maxOutputTokens": limit, "thinkingConfig": {"thinkingBudget": budget}}}
    for api, fields in (APIS["anthropic"], claude), (APIS["gemini"], gemini):
        body = api.with_history(fields, [api.wire.user("Weigh it.")])
        assert f'": {raised},' in json.dumps(api.followed_by(body, "Take notes.", 3000))


def test_that_question_keeps_the_spelling_of_a_gemini_request_and_its_other_fields():
    api = APIS["gemini"]
    config = {"max_output_tokens": 5, "response_schema": {"type": "OBJECT"}, "candidate_count": 2, "temperature": 0}
    calling = {"function_calling_config": {"mode": "ANY"}, "retrieval_config": {"language_code": "zh"}}
    body = {"contents": [api.wire.user("Weigh it.")], "generation_config": config, "tool_config": calling}
    asked = api.followed_by(body, "Now take notes.", 3000)
    assert asked.keys() == body.keys()
    assert asked["generation_config"] == {"max_output_tokens": 3000, "temperature": 0}
    assert asked["tool_config"] == {"retrieval_config": {"language_code": "zh"}}
    assert config["max_output_tokens"] == 5
