"""`summarizer="same"` in each framework: the agent's own model writes the notes, from the request it was just sent."""

import asyncio
from functools import partial

import agents
import openai
import pydantic
import pydantic_ai
import pytest

from ctxfold.integrations.openai_agents import FoldFilter
from ctxfold.integrations.pydantic_ai import FoldCapability
from tests.cli.running import output
from tests.integrations.frameworks import LangChain, OpenAIAgents, PydanticAI, breaks, lookup, question
from tests.integrations.model_server import texts
from tests.summarizer.aids import let_finish

pytestmark = pytest.mark.anyio
SETTINGS = {"budget": 3000, "summarizer": "same"}


async def talk(say, turns=16):
    for turn in range(1, turns + 1):
        await say(question(turn))
        await asyncio.to_thread(let_finish)


def split(received):
    """The agent's own requests, and those for notes."""
    asks = [request for request in received if "<refs>" in request.text]
    return [request for request in received if "<refs>" not in request.text], asks


def check_repeats_a_request(ask, requests):
    prompt = texts(ask.messages)[-1]
    [sent] = [request for request in requests if [*texts(request.messages), prompt] == texts(ask.messages)]
    free = ("messages", "input", "stream", "stream_options", "max_tokens")
    assert {key: ask.body[key] for key in ask.body if key not in free} == {
        key: sent.body[key] for key in sent.body if key not in free
    }


@pytest.mark.parametrize(
    ("framework", "api", "mode"),
    [
        (LangChain, "anthropic", "sync"),
        (LangChain, "openai", "stream"),
        (OpenAIAgents, "responses", "async"),
        (OpenAIAgents, "openai", "async"),
        (OpenAIAgents, "responses", "stream"),
        (PydanticAI, "anthropic", "async"),
        (PydanticAI, "openai", "stream"),
    ],
)
async def test_each_fold_has_notes_from_one_call_that_repeats_a_request(server, framework, api, mode):
    agent = framework(api, mode, **SETTINGS)
    await talk(agent.say)

    requests, asks = split(server.received)
    assert 0 < breaks(requests) <= len(asks) <= breaks(requests) + 1
    for ask in asks:
        check_repeats_a_request(ask, requests)
    assert "> - I saw that the crates were weighed and sealed (m3)." in requests[-1].text
    assert not any("I saw that" in str(said) or "<refs>" in str(said) for said in await agent.history())


@pytest.mark.parametrize("framework", [LangChain, OpenAIAgents, PydanticAI])
async def test_a_tool_call_in_place_of_notes_is_not_run(server, framework):
    refunds = []

    def refund(order: int) -> str:
        """Refund an order."""
        refunds.append(order)
        return "done"

    server.notes = ("refund", {"order": 1})
    await talk(framework("responses", tools=[refund], **SETTINGS).say)

    requests, asks = split(server.received)
    assert asks and not refunds
    assert "<folded_history>" in requests[-1].text and "A model's notes" not in requests[-1].text


async def test_the_notes_do_not_reach_the_stream_that_a_user_reads(server):
    agent, shown = LangChain("openai", "stream", **SETTINGS).agent, []

    async def say(text):
        turn, config = {"messages": [("user", text)]}, {"configurable": {"thread_id": "desk"}}
        async for chunk, _ in agent.astream(turn, config, stream_mode="messages"):
            shown.append(chunk.text)
            await asyncio.to_thread(let_finish)

    await talk(say, 12)
    assert split(server.received)[1] and "I saw that" not in "".join(shown)


async def test_the_model_and_cache_key_are_those_of_the_run(server):
    class Model(agents.OpenAIResponsesModel):
        def _supports_default_prompt_cache_key(self):  # as on OpenAI's own address
            return True

    agent = agents.Agent("desk", model="never-asked", tools=[agents.function_tool(lookup)])
    config = agents.RunConfig(
        model=Model("gpt-6.1-sol", openai.AsyncOpenAI()),
        model_settings=agents.ModelSettings(temperature=0.3),
        call_model_input_filter=FoldFilter(**SETTINGS).for_conversation("desk"),
    )
    session = agents.SQLiteSession("desk")
    await talk(lambda text: agents.Runner.run(agent, text, session=session, run_config=config), 12)

    requests, [ask, *_] = split(server.received)
    check_repeats_a_request(ask, requests)
    assert ask.body["prompt_cache_key"] and ask.body["temperature"] == 0.3


async def test_an_agent_that_must_answer_with_a_call_may_write_notes_in_prose(server):
    class Order(pydantic.BaseModel):
        order: int

    output, messages = pydantic_ai.ToolOutput(Order, name="lookup"), []
    agent = pydantic_ai.Agent("openai-chat:gpt-4.1", output_type=output, capabilities=[FoldCapability(**SETTINGS)])
    for turn in range(3, 15):
        result = await agent.run(f"{lookup(turn)}\n{question(turn)}", message_history=messages, conversation_id="desk")
        messages = result.all_messages()
        await asyncio.to_thread(let_finish)

    requests, asks = split(server.received)
    assert (requests[0].body["tool_choice"], asks[0].body["tool_choice"]) == ("required", "auto")
    assert asks[0].body["tools"] == requests[0].body["tools"] and "I saw that" in requests[-1].text


@pytest.mark.parametrize("framework", [LangChain, OpenAIAgents, PydanticAI])
async def test_a_tool_that_the_provider_would_run_is_forbidden(server, framework):
    url = "http://127.0.0.1:9/mcp"
    remote = {"type": "mcp", "server_label": "shop", "server_url": url, "require_approval": "never"}
    if framework is PydanticAI:
        tool = pydantic_ai.capabilities.NativeTool(pydantic_ai.MCPServerTool(id="shop", url=url))
        agent = PydanticAI("responses", **SETTINGS)
        agent.agent.run = partial(agent.agent.run, capabilities=[tool])
    else:
        agent = framework("responses", tools=[remote] if framework is LangChain else [], **SETTINGS)
        if framework is OpenAIAgents:
            agent.agent.tools.append(agents.HostedMCPTool(remote))
    await talk(agent.say, 12)

    requests, [ask, *_] = split(server.received)
    assert url in str(ask.body["tools"]) and ask.body["tool_choice"] == "none" != requests[0].body.get("tool_choice")


@pytest.mark.parametrize("framework", [LangChain, OpenAIAgents, PydanticAI])
async def test_the_calls_are_on_the_conversations_bill(server, framework, tmp_path):
    agent = framework("responses", store=tmp_path / "memory.db", **SETTINGS)
    await talk(agent.say, 12)
    agent.fold.close()

    assert (
        output("stats", "--store", str(tmp_path / "memory.db"), "--json")["notes_calls"]
        == len(split(server.received)[1])
        > 0
    )
