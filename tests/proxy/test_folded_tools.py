"""Hundreds of tools through the proxy, in every format, streamed and not."""

import json
import re
from itertools import pairwise

import pytest
from botocore.eventstream import EventStreamBuffer
from click.testing import CliRunner
from google import genai

from ctxfold.cli import main
from ctxfold.formats import APIS
from ctxfold.proxy.turn import MOST_RECALL_ROUNDS
from ctxfold.settings import RECALL_TOOL
from tests.chats import prose, user
from tests.core.promises import METER
from tests.histories import said
from tests.many_tools import ARGUMENTS, WANTED, definitions, in_view
from tests.proxy.bedrock_provider import API_KEY, BedrockProvider
from tests.proxy.clients import Agent, http, post
from tests.proxy.gemini_provider import GeminiProvider
from tests.proxy.provider import Say
from tests.proxy.servers import eventually, running

BUDGET, ASK = 16_000, "Export a ledger of the garden."
LOOK, RUN = (
    (RECALL_TOOL, {"tools": "approve a harbour permit"}),
    (RECALL_TOOL, {"call": WANTED, "arguments": ARGUMENTS}),
)
OTHER = ("mcp__clinic__list_roster", {"id": "R-1"})


def converse(url, history, stream):
    """The model's message. A stream is put together as the SDK's documentation has it."""
    body = {"messages": history, "toolConfig": {"tools": definitions("bedrock", recall=False)}}
    route = f"{url}/model/eu.anthropic.claude-opus-5-5/converse{'-stream' if stream else ''}"
    response = http.post(route, json=body, headers={"authorization": f"Bearer {API_KEY}"})
    if not stream:
        return response.json()["output"]["message"]
    (frames := EventStreamBuffer()).add_data(response.content)
    blocks = {}
    for event in (json.loads(frame.payload) for frame in frames):
        if "start" in event:
            blocks[event["contentBlockIndex"]] = {"toolUse": event["start"]["toolUse"] | {"input": ""}}
        elif "toolUse" in (delta := event.get("delta", {})):
            blocks[event["contentBlockIndex"]]["toolUse"]["input"] += delta["toolUse"]["input"]
        elif "text" in delta:
            blocks.setdefault(event["contentBlockIndex"], {"text": ""})["text"] += delta["text"]
    for call in (block["toolUse"] for block in blocks.values() if "toolUse" in block):
        call["input"] = json.loads(call["input"])
    return {"role": "assistant", "content": list(blocks.values())}


def generate(url, history, stream):
    options = {"base_url": url, "extra_body": {"contents": history, "tools": definitions("gemini", recall=False)}}
    with genai.Client(api_key="dummy", vertexai=False, http_options=options) as client:
        asked = {"model": "gemini-3.5-flash", "contents": history}
        replies = (
            list(client.models.generate_content_stream(**asked))
            if stream
            else [client.models.generate_content(**asked)]
        )
    parts = (part for reply in replies for part in reply.candidates[0].content.parts if part.text != "")
    return {
        "role": "model",
        "parts": [part.model_dump(mode="json", by_alias=True, exclude_none=True) for part in parts],
    }


def replier(url, api, stream):
    """A function that sends a history with 300 tools, and adds the reply to it."""
    if api in ("bedrock", "gemini"):
        ask = converse if api == "bedrock" else generate
        return lambda history: history.append(ask(url, history, stream))
    agent = Agent(url, api, stream=stream, tools=definitions(api, recall=False))

    def reply(history):
        agent.history = history
        getattr(agent, f"_{api}")()
        assert RECALL_TOOL not in repr(agent.events)

    return reply


@pytest.fixture
def provider(provider, request):
    api = getattr(request.node, "callspec", None) and request.node.callspec.params.get("api")
    if api not in ("bedrock", "gemini"):
        yield provider
        return
    provider = BedrockProvider() if api == "bedrock" else GeminiProvider()
    with running(provider) as provider.url:
        yield provider


def in_turn(provider, *replies):
    remaining = iter(replies)
    provider.script = lambda seen: next(remaining, Say("Done."))


def calls_in(api, messages):
    read = (APIS[api].wire.read(raw, METER) for raw in messages)
    return [call for message in read for call in message.calls]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_model_finds_a_tool_and_the_client_gets_an_ordinary_call(proxy, provider, api, stream):
    in_turn(provider, Say(calls=[LOOK]), Say("I have it.", [RUN]), Say(calls=[OTHER]), Say(calls=[RUN, LOOK, RUN]))
    reply, history = replier(proxy(budget=BUDGET), api, stream), [said(api, "user", ASK)]
    for _ in range(4):
        known = len(history)
        reply(history)
        results = [(call, prose(known, 2)) for call in calls_in(api, history[known:])]
        history += APIS[api].wire.answer(results) if results else []

    made = [(call.name, json.loads(call.arguments)) for call in calls_in(api, history)]
    assert made == [(WANTED, ARGUMENTS), OTHER, (WANTED, ARGUMENTS), (WANTED, ARGUMENTS)]
    assert RECALL_TOOL not in json.dumps(history) and provider.refused == []
    sent = [(APIS[api].tools(seen.body), APIS[api].history(seen.body)) for seen in provider.seen]
    assert len(sent) == 5 and len(in_view(api, sent[0][0])) < 30
    assert "shown to auditors" in json.dumps(sent[1][1][-1])
    for (tools, messages), (later_tools, later_messages) in pairwise(sent):
        assert later_tools == tools and later_messages[: len(messages)] == messages
    assert [(call.name, json.loads(call.arguments)) for call in calls_in(api, sent[2][1])] == [LOOK, RUN]


@pytest.mark.parametrize(("api", "model"), [("anthropic", "claude-opus-5-5"), ("responses", "gpt-5.5")])
@pytest.mark.parametrize("defer_tools", [None, True])
def test_a_server_that_is_not_the_makers_loads_tools_only_if_the_operator_says_so(
    proxy, provider, api, model, defer_tools
):
    in_turn(provider, Say(calls=[LOOK], thinking="Which?"), Say(calls=[(WANTED, ARGUMENTS)], thinking="That one."))
    url = proxy(budget=24_000, defer_tools=defer_tools)
    assert Agent(url, api, model=model, stream=True, tools=definitions(api, recall=False)).ask(ASK) == "Done."
    is_loaded = [b"tool_reference" in seen.content or b"additional_tools" in seen.content for seen in provider.seen]
    assert is_loaded == [False, bool(defer_tools), bool(defer_tools)]
    assert provider.refused == []


def test_the_tool_that_a_request_demands_stays_and_its_reply_schema_is_no_tool(proxy, provider):
    schema = {"type": "json_schema", "json_schema": {"name": "done", "schema": {"type": "object"}}}
    fields = {"tool_choice": {"type": "function", "function": {"name": WANTED}}, "response_format": schema}
    post(proxy(budget=BUDGET), [user(ASK)], tools=definitions("openai", recall=False), **fields)
    names = in_view("openai", provider.seen[0].body["tools"])
    assert WANTED in names and names[-1] == RECALL_TOOL and len(names) < 30


@pytest.mark.parametrize(
    ("options", "own"),
    [
        ({"budget": 100_000}, []),
        ({"budget": 60_000, "fold_tools": False}, []),
        ({"budget": 60_000, "shadow": True}, []),
        ({"budget": 60_000}, [{"type": "function", "function": {"name": "tool_search"}}]),
        ({"budget": 60_000}, [{"type": "function", "function": {"name": RECALL_TOOL}}]),
    ],
)
def test_tools_that_need_not_or_may_not_fold_go_as_they_came(proxy, provider, options, own):
    tools = [*definitions("openai", recall=False), *own]
    post(proxy(**options), [user(ASK)], tools=tools)
    assert provider.seen[0].body["tools"] == tools


def test_a_model_that_never_stops_looking_is_not_sent_every_definition(proxy, provider):
    provider.script = lambda seen: Say("Enough.") if seen.body.get("tool_choice") == "none" else Say(calls=[LOOK])
    reply = post(proxy(budget=60_000), [user(ASK)], tools=definitions("openai", recall=False)).json()
    assert reply["choices"][0]["message"]["content"] == "Enough." and len(provider.seen) == MOST_RECALL_ROUNDS + 1
    assert max(len(seen.body["tools"]) for seen in provider.seen) < 150


def test_a_default_budget_grows_for_the_tools_that_stay(proxy, provider):
    tools = definitions("openai", 550, recall=False)
    history = [user(ASK), *(said("openai", ("assistant", "user")[n % 2], prose(n, 20)) for n in range(20))]
    post(proxy(is_personal=True, recall_tool=None, keep_tools=["*"]), history, tools=tools)
    assert provider.seen[0].body["tools"][:-1] == tools and provider.seen[0].messages == history


def test_stats_and_explain_show_it(proxy, tmp_path, lines):
    store = str(tmp_path / "memory.db")
    response = post(proxy(budget=BUDGET, store=store), [user(ASK)], tools=definitions("openai", recall=False))
    assert int(response.headers["x-ctxfold-tokens-after"]) < 5000 < int(response.headers["x-ctxfold-tokens-before"])
    eventually(lines)
    where = ["--store", store, "--namespace", lines()[0]["namespace"]]
    assert re.search(r"Requests with tools folded +1", CliRunner().invoke(main, ["stats", *where]).output)
    shown = CliRunner().invoke(main, ["explain", *where, "--id", response.headers["x-ctxfold-id"]]).output
    assert re.search(r"Tool definitions: \d+ whole, and 2\d\d folded", shown) and "not exactly" not in shown
