import base64
import copy
import json

import pytest
from botocore.session import Session
from botocore.validate import validate_parameters

import ctxfold
from ctxfold.formats import APIS, FORMATS, detect, digest
from ctxfold.formats.masking import masked
from ctxfold.formats.usage import reported
from tests.chats import prose
from tests.formats.wire import assistant, mend, read, user
from tests.histories import png
from tests.provider_rules import refusals

BEDROCK = FORMATS["bedrock"]
CLAUDE = "eu.anthropic.claude-opus-5-5"
POINT, HOUR_POINT = {"cachePoint": {"type": "default"}}, {"cachePoint": {"type": "default", "ttl": "1h"}}
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "The code is 7731.", "signature": "c2ln"}}}
TOOLS = [{"toolSpec": {"name": "read", "inputSchema": {"json": {"type": "object"}}}}]


def call(call_id, **arguments):
    return {"toolUse": {"toolUseId": call_id, "name": "read", "input": arguments}}


def result(call_id, *content, **fields):
    return {"toolResult": {"toolUseId": call_id, "content": list(content), **fields}}


def loop(rounds):
    history = [user([{"text": "Read the whole survey."}])]
    for n in range(rounds):
        history += [assistant([THOUGHT, call(f"t.{n}", page=n)]), user([result(f"t.{n}", {"text": prose(n, 20)})])]
    return history


def test_it_is_detected_by_its_blocks_or_its_tools():
    assert detect(loop(0)) == detect([user("Hello.")], tools=TOOLS) == "bedrock"


def test_the_bytes_that_boto3_takes_come_back_as_bytes_from_the_store(tmp_path):
    picture = {"image": {"format": "png", "source": {"bytes": base64.b64decode(png(280, 280))}}}
    sealed = {"reasoningContent": {"redactedContent": b"\xff\x00"}}
    history = [user([{"text": "What is this?"}, picture]), assistant([sealed, {"text": "A square."}]), loop(0)[0]]
    given, settings = copy.deepcopy(history), {"store": tmp_path / "memory.db", "id": "a", "bound_thinking": False}
    with ctxfold.Conversation(model=CLAUDE, **settings) as chat:
        assert chat.fit(history).messages == history == given
    with ctxfold.Conversation(model=CLAUDE, **settings) as chat:
        fitted = chat.fit()
    assert fitted.messages == history
    assert 100 < fitted.report.tokens_after < 200  # the image is 10 by 10 patches


def test_a_folded_request_is_one_that_botocore_takes():
    history = loop(30)
    history[8]["content"].append(HOUR_POINT)
    system = [{"text": "Be brief."}, HOUR_POINT]
    fitted = ctxfold.fit(history, system=system, tools=[*TOOLS, HOUR_POINT], model=CLAUDE, budget=4000)
    request = {"modelId": CLAUDE, "messages": fitted.messages, "system": fitted.system}
    shape = Session().get_service_model("bedrock-runtime").shape_for("ConverseRequest")
    validate_parameters(request | {"toolConfig": {"tools": fitted.tools}}, shape)
    assert fitted.report.folded and refusals("bedrock", fitted.messages, system) == []
    assert HOUR_POINT in fitted.messages[0]["content"]
    assert "reasoningContent" not in json.dumps(fitted.messages)


def test_a_model_that_is_not_claude_keeps_its_reasoning_through_a_fold():
    fitted = ctxfold.fit(loop(30), model="us.amazon.nova-2-lite-v1:0", budget=4000)
    assert fitted.report.folded and fitted.messages[-2]["content"][0] == THOUGHT


def test_a_cache_point_that_moves_changes_neither_a_message_nor_the_prompt():
    assert digest(user([{"text": "Hi."}, POINT])) == digest(user([{"text": "Hi."}]))
    marked = BEDROCK.frame([{"text": "Be brief."}, POINT], [*TOOLS, POINT])
    assert digest(marked) == digest(BEDROCK.frame([{"text": "Be brief."}], TOOLS))


def test_each_kind_of_block_is_read():
    cited = {"citationsContent": {"content": [{"text": "It rained."}], "citations": []}}
    report = {"document": {"name": "q3", "format": "txt", "source": {"text": "Sales rose."}}}
    clip = {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://clips/a.mp4"}}}}
    asked, reply, answer = read(
        "bedrock",
        [
            user([{"guardContent": {"text": {"text": "Was it wet?"}}}, clip]),
            assistant([THOUGHT, cited, call("a", day=3)]),
            user([result("a", {"json": {"mm": 4}}, report, status="error"), POINT]),
        ],
    )
    assert (asked.text, asked.attachments) == ("Was it wet?", ("video s3://clips/a.mp4",))
    assert (reply.text, reply.calls[0].arguments, reply.signed) == ("It rained.", '{"day": 3}', True)
    assert (answer.role, answer.results[0].text, answer.results[0].is_error) == (
        "tool",
        '{"mm": 4}\nq3\nSales rose.',
        True,
    )


def test_shortened_text_stays_under_its_guardrail():
    guarded = user([{"guardContent": {"text": {"text": "long", "qualifiers": ["query"]}}}])
    assert BEDROCK.with_text(guarded, "short") == user(
        [{"guardContent": {"text": {"text": "short", "qualifiers": ["query"]}}}]
    )


def test_what_only_converse_refuses_is_mended():
    document = {"document": {"name": "q3", "format": "txt", "source": {"bytes": "AAAA"}}}
    long_id = "id #" * 20
    history = [user([document]), assistant([call(long_id)]), user([result(long_id, status="error")]), user("And?")]
    first, _, last = mend("bedrock", history)
    assert first["content"][0] == document and last["content"][-1] == {"text": "And?"}


def test_a_block_of_another_format_is_named():
    with pytest.raises(ctxfold.InputError, match=r"content\[0\].* no block of the bedrock format"):
        ctxfold.fit([*loop(0), assistant([{"type": "tool_use", "id": "a", "name": "read", "input": {}}])])


def test_masking_and_erasing_leave_a_valid_message():
    reply, answer = (
        assistant([THOUGHT, call("7731", code="7731")]),
        user([result("7731", {"json": {"id": "7731"}}), POINT]),
    )
    hidden = [masked(raw, lambda text: text.replace("7731", "****")) for raw in (reply, answer)]
    assert hidden == [assistant([call("7731", code="****")]), user([result("7731", {"json": {"id": "****"}}), POINT])]
    assert BEDROCK.without_own_words(reply) == assistant([{"text": "[forgotten]"}, call("7731")])
    assert BEDROCK.without_results(answer, [0]) == user([result("7731", {"text": "[forgotten]"})])


def test_its_usage_counts_cached_tokens_apart():
    details = [{"ttl": "5m", "inputTokens": 100}, {"ttl": "1h", "inputTokens": 200}]
    usage = {"inputTokens": 5, "outputTokens": 7, "cacheReadInputTokens": 4000, "cacheWriteInputTokens": 300}
    record = reported(usage | {"cacheDetails": details}, CLAUDE, "")
    assert (record.input, record.cache_read, record.cache_write, record.cache_write_1h) == (4305, 4000, 300, 200)


def test_the_lifetime_of_a_cache_point_in_the_system_prompt_is_the_requests():
    system = [{"text": "Be brief."}, {"cachePoint": {"type": "default", "ttl": "1h"}}]
    assert APIS["bedrock"].cache_lifetime({"system": system, "messages": []}) == 3600
