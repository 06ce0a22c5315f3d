import asyncio

import pytest
from pydantic_ai import Agent, BinaryContent, CachePoint, ModelRetry
from pydantic_ai import messages as pai
from pydantic_ai.models.function import FunctionModel

import ctxfold
from ctxfold.formats import FORMATS
from ctxfold.integrations._pydantic_ai_messages import History
from ctxfold.integrations.pydantic_ai import FoldCapability
from tests.integrations.frameworks import CLAUDE, PIXEL, RULE, PydanticAI, lookup, talk

pytestmark = pytest.mark.anyio
IMAGE = BinaryContent(PIXEL, media_type="image/png")


def rounds(orders):
    for order in orders:
        yield pai.ModelRequest([pai.UserPromptPart(f"Look up order {order}")])
        yield pai.ModelResponse([pai.ToolCallPart("lookup", {"order": order}, f"c{order}")])
        yield pai.ModelRequest([pai.ToolReturnPart("lookup", lookup(order), f"c{order}")])
        yield pai.ModelResponse([pai.TextPart("Done.")])


async def passed_on(history, **settings):
    sent = []

    def model(messages, info):
        sent.extend(messages)
        return pai.ModelResponse([pai.TextPart("Yes.")])

    agent = Agent(FunctionModel(model), capabilities=[FoldCapability(**settings)])
    await agent.run("Go on", message_history=history)
    return sent


def test_what_is_left_alone_is_the_same_object():
    messages = [
        pai.ModelRequest([pai.SystemPromptPart("Be brief."), pai.UserPromptPart(["See", CachePoint(), IMAGE])]),
        pai.ModelResponse([pai.ThinkingPart("Hm", signature="x"), pai.ToolCallPart("shot", None, "c")]),
        pai.ModelRequest([pai.ToolReturnPart("shot", [{"a": b"\xff"}, IMAGE], "c"), pai.ToolAvailabilityDeltaPart()]),
        pai.ModelResponse([], state="suspended"),
    ]
    history = History(messages)
    request = ctxfold.fit(history.transcript.messages, budget=4000).messages
    assert [*map(id, history.restore(request))] == [*map(id, messages)]


async def test_images_cache_points_and_the_system_prompt_reach_the_provider(server):
    def lookup(order: int):
        return ["The label:", IMAGE]

    opening = pai.ModelRequest([pai.SystemPromptPart("Be brief."), pai.UserPromptPart([RULE, CachePoint(ttl="1h")])])
    agent = Agent(f"anthropic:{CLAUDE}", tools=[lookup], capabilities=[FoldCapability(budget=3000)])
    history = [opening, pai.ModelResponse([pai.TextPart("Noted.")]), *rounds(range(12))]
    await agent.run([IMAGE, "Look up order 1", CachePoint()], message_history=history)
    request = server.received[-1]
    preface, (*_, image, words), (result,) = (request.messages[place]["content"] for place in (0, -3, -1))
    assert "Be brief." in str(request.body["system"])
    assert RULE in preface[0]["text"] and preface[0]["cache_control"]["ttl"] == "1h"
    assert image["source"]["data"] == IMAGE.base64 and words["cache_control"] and image in result["content"]


async def test_a_change_of_setup_outlives_the_fold_of_its_message():
    history = list(rounds(range(30)))
    history[2].parts = [*history[2].parts, pai.ToolAvailabilityDeltaPart(tools_added=["refund"])]
    restored = History(history)
    request = restored.restore(ctxfold.fit(restored.transcript.messages, budget=2000).messages)
    assert len(request) < 20 and history[2].parts[1] in request[0].parts


async def test_a_reduced_result_is_still_a_failure():
    history = list(rounds([1]))
    history[2] = pai.ModelRequest([pai.ToolReturnPart("lookup", lookup(1) * 60, "c1", outcome="failed")])
    (result,) = (await passed_on(history, budget=2000))[2].parts
    assert (result.outcome, result.tool_call_id) == ("failed", "c1") and len(result.content) < len(lookup(1)) * 15


def test_a_reduced_reply_keeps_its_id_reasoning_and_calls():
    reasoning, call = pai.ThinkingPart("", signature="sealed", provider_name="openai"), pai.ToolCallPart("lookup")
    history = History([pai.ModelResponse([reasoning, pai.TextPart("Long", id="msg_1", provider_name="openai"), call])])
    (sent,) = history.restore([FORMATS["openai"].with_text(history.transcript.messages[0], "Short")])
    assert sent.parts == [reasoning, pai.TextPart("Short", id="msg_1", provider_name="openai"), call]


async def test_a_retry_reaches_the_model(server):
    def lookup(order: int):
        raise ModelRetry("No such order")

    agent = Agent(f"anthropic:{CLAUDE}", tools=[lookup], capabilities=[FoldCapability(budget=3000)])
    await agent.run("Look up order 1", message_history=list(rounds(range(20))))
    assert "No such order" in server.received[-1].text


async def test_forks_of_one_conversation_recall_their_own_branches(server):
    desk = PydanticAI("openai", budget=3000)
    await talk(desk, 1)

    def fork(secret):
        return desk.agent.run(f"The password is {secret}.\nRecall: password", message_history=desk.messages["desk"])

    one, two = await asyncio.gather(fork("walrus"), fork("heron"))
    assert "walrus" in one.output and "heron" not in one.output and "heron" in two.output and "walrus" not in two.output
