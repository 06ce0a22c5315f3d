"""With `previous_response_id` the provider puts all that it holds before a request, whatever was folded."""

import asyncio

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from ctxfold.integrations.langchain import FoldMiddleware
from ctxfold.integrations.pydantic_ai import FoldCapability
from tests.chats import prose
from tests.integrations.frameworks import GPT, RULE, OpenAIAgents, chat_model, talk

pytestmark = pytest.mark.anyio
BUDGET, TEXTS = 2500, [RULE, *(prose(turn, 40) for turn in range(12))]


def assert_the_provider_never_reads_more_than_the_budget(received):
    read = {}  # by the id of each response
    for number, request in enumerate(received, 1):
        read[f"resp_{number}"] = read.get(request.body.get("previous_response_id"), []) + request.messages
    assert max(len(str(messages)) for messages in read.values()) < BUDGET * 6 < len(str(TEXTS))
    assert "<folded_history>" in str(read[f"resp_{len(received)}"])
    assert received[1].body["previous_response_id"] == "resp_1"


def test_langchain_breaks_the_chain_once_it_has_folded(server):
    model = chat_model("responses", use_previous_response_id=True)
    agent = create_agent(model, [], middleware=[FoldMiddleware(budget=BUDGET)], checkpointer=InMemorySaver())
    for text in TEXTS:
        agent.invoke({"messages": [text]}, {"configurable": {"thread_id": "desk"}})
    assert_the_provider_never_reads_more_than_the_budget(server.received)


async def test_pydantic_ai_breaks_it_too(server):
    options = {
        "capabilities": [FoldCapability(budget=BUDGET)],
        "model_settings": {"openai_previous_response_id": "auto"},
    }
    agent, history = pydantic_ai.Agent(f"openai-responses:{GPT['responses']}", **options), []
    for text in TEXTS:
        history = (await agent.run(text, message_history=history)).all_messages()
    assert_the_provider_never_reads_more_than_the_budget(server.received)


async def test_pydantic_ai_keeps_a_chain_that_began_elsewhere(server, caplog):
    agent = pydantic_ai.Agent(f"openai-responses:{GPT['responses']}", capabilities=[FoldCapability(context=["Rain."])])
    await agent.run("Thanks.", model_settings={"openai_previous_response_id": "resp_0"})
    assert server.received[0].body["previous_response_id"] == "resp_0" and "provider holds" in caplog.text


async def test_the_agents_sdk_leaves_alone_what_it_cannot_see(server, caplog):
    desk = OpenAIAgents("responses", budget=BUDGET)
    desk.fold.conversation("desk").pin("Always sign as Bea.")
    await talk(desk, 2)
    config = agents.RunConfig(call_model_input_filter=desk.fold.for_conversation("desk"))
    await agents.Runner.run(desk.agent, "Thanks.", run_config=config, previous_response_id="resp_3")
    assert server.received[-1].messages == [{"role": "user", "content": "Thanks."}]
    assert "provider holds" in caplog.text and desk.fold.conversation("desk").search("zebra1quartz")


async def test_a_filter_that_runs_in_a_task_of_its_own_still_folds(server):
    desk = OpenAIAgents("responses", budget=BUDGET)
    config = agents.RunConfig(call_model_input_filter=lambda data: asyncio.create_task(desk.fold(data)))
    history = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(TEXTS)]
    await agents.Runner.run(desk.agent, history, run_config=config)
    assert server.received[0].tokens <= BUDGET and RULE in server.received[0].text
