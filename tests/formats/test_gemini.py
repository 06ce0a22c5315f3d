"""Gemini's own format, from its SDK's objects to the command line."""

import base64
import json
import random
import struct

import pytest
from google.genai import types

import ctxfold
from ctxfold.errors import InputError
from ctxfold.formats import FORMATS, detect, digest, plain
from ctxfold.formats.meter import Meter
from ctxfold.formats.repair import MISSING_RESULT
from ctxfold.history import Role, answered_calls
from ctxfold.text.tokens import tokenizer
from tests.chats import prose, text_of
from tests.cli.running import output
from tests.formats.wire import assistant, content, function_call, function_response, mend, read, system, user
from tests.histories import history, png
from tests.provider_rules import refusals

GEMINI = FORMATS["gemini"]
ASK = content("user", "Go on.")
IMAGE = {"inlineData": {"mimeType": "image/png", "data": png(64, 48)}}
SIGNATURE = bytes(range(256))  # its base64 needs all of the alphabet


def loop(steps):
    contents = [content("user", "Survey the valley.")]
    for n in range(steps):
        contents.append(content("model", function_call(args={"page": n}) | {"thoughtSignature": "c2ln"}))
        contents.append(content("user", function_response(prose(n, 20))))
    return contents


@pytest.mark.parametrize(
    ("request_", "name"),
    [
        ({"messages": [{"parts": [{"text": "Hi"}]}]}, "gemini"),
        ({"messages": [content("tool", function_response())]}, "gemini"),
        ({"messages": [], "system": {"parts": [{"text": "Be brief."}]}}, "gemini"),
        ({"messages": [], "tools": [{"function_declarations": []}]}, "gemini"),
        ({"messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}, None),
    ],
)
def test_it_is_detected_by_its_parts_or_its_tools(request_, name):
    assert detect(**request_) == name


def test_sdk_objects_come_back_as_dicts_that_the_sdk_reads_as_the_same_objects():
    picture = types.Part.from_bytes(data=base64.b64decode(png(1000, 251)) + SIGNATURE, mime_type="image/png")
    call = types.Part(function_call=types.FunctionCall(name="read", args={"limit": None}), thought_signature=SIGNATURE)
    answer = types.Part.from_function_response(name="read", response={"output": "found"})
    objects = [
        types.Content(role="user", parts=[picture, types.Part(text="What is this?")]),
        types.Content(role="model", parts=[call]),
        types.Content(role="tool", parts=[answer]),
    ]
    prompt = types.Content(parts=[types.Part(text="Be brief.")])
    schema = types.Schema(type="OBJECT", properties={"limit": types.Schema(type="INTEGER")})
    tool = types.Tool(function_declarations=[types.FunctionDeclaration(name="read", parameters=schema)])
    fitted = ctxfold.fit(objects, system=prompt, tools=[tool], model="gemini-3.5-flash")
    assert [types.Content.model_validate(sent) for sent in json.loads(json.dumps(fitted.messages))] == objects
    assert (types.Content.model_validate(fitted.system), types.Tool.model_validate(fitted.tools[0])) == (prompt, tool)
    assert min(fitted.report.layers["system"], fitted.report.layers["tools"]) > 0
    dumped = read("gemini", [plain(each.model_dump()) for each in objects])  # snake_case, with nulls and bytes
    assert [m.tokens for m in dumped] == [m.tokens for m in read("gemini", fitted.messages)]
    assert dumped[0].attachments == ("image/png 1000x251",)


def test_a_whole_response_is_refused_with_what_to_pass():
    with pytest.raises(InputError, match=r"candidates\[0\].content"):
        plain(types.GenerateContentResponse(candidates=[]))


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (system(), "pass the system prompt as system="),
        (content("user", function_call()), "needs the role 'model'"),
        (content("model", function_response()), "needs the role 'user'"),
        (content("model", {"functionCall": {"args": {}}}), "'functionCall.name' is missing"),
        ({"role": "user", "text": "Hello"}, "no 'parts'"),
        ({**ASK, "content": "Hello"}, "both 'parts' and 'content'"),
        (user([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]), "more than text"),
        (content("user", 5), r"'parts\[0\]' must be an object"),
    ],
)
def test_what_is_no_content_is_refused_with_the_cause(raw, cause):
    with pytest.raises(InputError, match=cause):
        read("gemini", [raw])


def test_a_thought_is_not_the_replys_text_and_a_signature_costs_tokens():
    thought, signed = {"text": "Let me see.", "thought": True}, {"text": "Yes.", "thought_signature": "A" * 4000}
    (reply,) = read("gemini", [content("model", thought, signed)])
    assert (reply.text, reply.thinking, reply.opaque) == ("Yes.", True, False)
    assert 750 < reply.tokens < 800


@pytest.mark.parametrize(
    ("response", "text", "failed", "shortened"),
    [
        ({"result": "a\nb"}, "a\nb", False, {"result": "cut"}),
        ({"error": "No such file"}, "No such file", True, {"error": "cut"}),
        ({"error": {"code": 7}}, '{"error": {"code": 7}}', True, {"error": "cut"}),
        ({"city": "杭州", "error": None}, '{"city": "杭州", "error": null}', False, {"output": "cut"}),
    ],
)
def test_a_response_reads_as_text_and_stays_an_object_when_shortened(response, text, failed, shortened):
    raw = content("user", function_response(response=response, id="a"))
    ((result,),) = (message.results for message in read("gemini", [raw]))
    assert (result.text, result.is_error) == (text, failed)
    assert GEMINI.with_results(raw, {0: "cut"}) == content("user", function_response(response=shortened, id="a"))


def test_a_tools_images_are_its_result_whether_inside_the_response_or_beside_it():
    raw = content("user", function_response(parts=[IMAGE]), function_response(), IMAGE)
    (message,) = read("gemini", [raw])
    assert message.role is Role.TOOL and [r.attachments for r in message.results] == [("image/png 64x48",)] * 2
    assert GEMINI.with_results(raw, {1: "cut"})["parts"] == [raw["parts"][0], function_response("cut")]
    assert GEMINI.with_results(raw, {0: "cut"})["parts"] == [function_response("cut"), *raw["parts"][1:]]


def test_new_text_keeps_calls_signatures_and_unknown_parts():
    raw = content("model", {"xWidget": 1}, "long", IMAGE, {"text": "more", "thoughtSignature": "c2ln"}, function_call())
    expected = content("model", {"xWidget": 1}, "short", {"text": "", "thoughtSignature": "c2ln"}, function_call())
    assert GEMINI.with_text(raw, "short") == expected


def test_responses_pair_by_id_and_else_by_name_and_order():
    made = [function_call("read"), function_call("run"), function_call("read"), function_call("read", id="a")]
    answers = [function_response(id="a"), function_response(name="run", id="made-up"), *[function_response()] * 3]
    reply, answered = read("gemini", [content("model", *made), content("user", *answers)])
    assert answered_calls(reply.calls, answered.results) == [3, 1, 0, 2, None]


def test_each_result_is_reduced_as_the_output_of_its_own_call_though_calls_have_no_ids():
    made = content("model", function_call("read"), function_call("run"))
    answers = content("user", function_response(prose(1, 300), "run", id="x"), function_response(prose(2, 300)))
    sent = ctxfold.fit([ASK, made, answers], budget=20_000, fresh_result_tokens=500, exempt_tools=["run"]).messages
    assert sent[2]["parts"][0] == answers["parts"][0] and sent[2]["parts"][1] != answers["parts"][1]


def test_the_chunks_of_a_streamed_reply_are_joined_only_if_it_makes_calls():
    spoken = [ASK, content("model", "It is "), content("model", "done."), ASK]
    assert mend("gemini", spoken) == spoken
    chunks = [content("model", part) for part in ("Reading.", function_call(), function_call(), "")]
    answers = content("user", function_response("1"), function_response("2"))
    joined = content("model", "Reading.", function_call(), function_call())
    assert mend("gemini", [ASK, *chunks, answers]) == [ASK, joined, answers]


def test_responses_go_into_the_content_after_their_calls():
    made = content("model", function_call("read"), function_call("run"), function_call("read"))
    first, second = function_response("1"), function_response("2", "run")
    stub = function_response(response={"error": MISSING_RESULT})
    mended = mend("gemini", [ASK, made, content("user", first), content("user", "Wait.", second)])
    assert mended == [ASK, made, content("user", first, second, stub), content("user", "Wait.")]
    mended = mend("gemini", [ASK, made, content("user", second), content("user", first, IMAGE)])
    assert mended == [ASK, made, content("user", first, IMAGE, second, stub)]


def test_plain_chat_messages_and_bare_strings_become_contents():
    mended = mend("gemini", [user("a"), assistant("b"), {"role": "user", "parts": ["c"]}])
    assert mended == [content("user", "a"), content("model", "b"), content("user", "c")]


@pytest.mark.parametrize(("model", "signs"), [("gemini-3.5-flash", True), ("gemini-2.5-flash", False), (None, False)])
def test_an_unsigned_step_of_the_current_turn_gets_the_stand_in_where_the_model_demands_it(model, signs):
    step = [content("model", function_call(), function_call()), content("user", *[function_response()] * 2)]
    contents = [ASK, *step, content("model", "Done."), ASK, *step]
    fitted = ctxfold.fit(contents, model=model, budget=8000)
    assert refusals("gemini", fitted.messages, model=model or "") == []
    assert fitted.messages[:5] == contents[:5]
    assert (fitted.messages != contents) == signs == any("signature" in w for w in fitted.report.warnings)
    assert list(map(digest, fitted.messages)) == list(map(digest, contents))


MOVIE = base64.b64encode(bytes(40) + b"mvhd" + struct.pack(">12xII", 600, 600 * 9) + bytes(80)).decode()


@pytest.mark.parametrize(
    ("model", "part", "tokens"),
    [
        ("gemini-3.5-flash", IMAGE, 1120),
        (None, IMAGE | {"mediaResolution": {"level": "MEDIA_RESOLUTION_LOW"}}, 280),
        ("gemini-2.5-flash", IMAGE, 258),
        ("gemini-2.5-flash", {"inlineData": {"mimeType": "image/png", "data": png(960, 540)}}, 6 * 258),
        (None, {"inline_data": {"mime_type": "video/mp4", "data": MOVIE}}, 10 * 102),
        (
            None,
            {"fileData": {"mimeType": "video/mp4"}, "videoMetadata": {"startOffset": "5s", "endOffset": "65s"}},
            6120,
        ),
        (None, {"fileData": {"fileUri": "gs://reports/q3.pdf"}}, 3000),
    ],
)
def test_media_costs_what_gemini_charges(model, part, tokens):
    meter = Meter(tokenizer(), model)
    assert GEMINI.read(content("user", part), meter).tokens - GEMINI.read(content("user"), meter).tokens == tokens


def test_usage_metadata_corrects_the_count():
    chat, contents = ctxfold.Conversation(budget=50_000), loop(3)
    counted = chat.fit(contents).report.tokens_after
    usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=2 * counted, cached_content_token_count=50)
    assert chat.fit(contents, usage=usage).report.tokens_after == pytest.approx(2 * counted, rel=0.05)


def test_the_recall_tool_is_a_tool_of_the_sdk_and_reads_what_was_folded():
    chat = ctxfold.Conversation(budget=2000)
    tool = chat.recall_tool
    sent = chat.fit(loop(20), tools=[tool.definition("gemini")])
    (declared,) = types.Tool.model_validate(sent.tools[0]).function_declarations
    assert declared.name == tool.name and prose(0, 20) not in text_of(sent.messages)
    assert prose(0, 5) in tool(types.FunctionCall(name=tool.name, args={"ref": "m3"}).args)


@pytest.mark.parametrize("key", ["systemInstruction", "system_instruction"])
def test_the_command_line_fits_a_request_body(key):
    body = {key: {"parts": [{"text": prose(0, 30)}]}, "contents": loop(20), "generationConfig": {"seed": 1}}
    fitted = output("fit", "-", "--budget", "2000", input=json.dumps(body))
    expected = ctxfold.fit(body["contents"], system=body[key], budget=2000)
    assert expected.report.folded and fitted == {**body, "contents": expected.messages}


def test_replay_plays_each_request_of_a_gemini_history(tmp_path):
    contents = history(random.Random(1), "gemini", 12)
    body = {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": contents}
    (file := tmp_path / "request.json").write_text(json.dumps(body))
    (session,) = output("replay", str(file), "--budget", "4000", "--json")["logs"]
    assert (session["format"], session["requests"]) == ("gemini", 1 + sum(c["role"] == "model" for c in contents))
