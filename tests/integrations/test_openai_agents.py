import asyncio

import pytest
from agents import Agent, RunConfig, Runner
from agents.mcp import MCPServerStdio

import ctxfold
from tests.integrations.frameworks import RULE, OpenAIAgents, breaks, lookup, talk
from tests.integrations.mcp_process import mcp_command

pytestmark = pytest.mark.anyio


def history(orders):
    turns = (({"role": "user", "content": lookup(n)}, {"role": "assistant", "content": "Filed."}) for n in orders)
    return [message for turn in turns for message in turn]


async def test_runs_that_open_alike_keep_their_prefixes_and_their_secrets(server):
    desk = OpenAIAgents("responses", budget=3000)
    config = RunConfig(call_model_input_filter=desk.fold)
    opening = await Runner.run(desk.agent, [*history(range(100, 120)), *history([0])[:1]], run_config=config)

    async def go_on(order):
        result = opening
        for text in (f"Look up order {order}", "Recall: zebra7quartz zebra8quartz"):
            items = [*result.to_input_list(), {"role": "user", "content": text}]
            result = await Runner.run(desk.agent, items, run_config=config)
        return result.final_output

    seven, eight = await asyncio.gather(go_on(7), go_on(8))
    assert "is zebra7" in seven and "is zebra8" not in seven and "is zebra8" in eight and "is zebra7" not in eight
    for order in (7, 8):
        own = [request for request in server.received if f"Look up order {order}" in request.text]
        assert not breaks([server.received[0], *own[:2]])


async def test_a_run_without_the_filter_cannot_recall_the_run_before_it(server):
    desk = OpenAIAgents("responses", budget=3000)
    await talk(desk, 1)
    result = await Runner.run(desk.agent, "Recall: zebra1quartz")
    assert "not kept by ctxfold" in server.received[-1].text and "courier" not in result.final_output


async def test_an_agent_used_as_a_tool_leaves_the_outer_prefix_alone(server):
    desk = OpenAIAgents("responses", budget=3000)
    await talk(desk, 14)
    clerk = Agent("clerk", model=desk.agent.model)
    config = RunConfig(call_model_input_filter=desk.fold.for_conversation("desk"))
    await Runner.run(clerk, "Hello", run_config=config)  # as_tool passes the outer run's config on
    await desk.say("Hello")
    before, inner, after = server.received[-3:]
    assert RULE not in inner.text and "<folded_history>" in after.text and not breaks([before, after])


async def test_handoffs_and_the_tools_of_mcp_servers_count(server, tmp_path):
    desk = OpenAIAgents("responses", budget=200)
    config = RunConfig(call_model_input_filter=desk.fold)
    bare = Agent("bare", model=desk.agent.model)
    await Runner.run(bare, "Hello", run_config=config)
    with pytest.raises(ctxfold.BudgetError):
        wordy = Agent("wordy", handoff_description="Does a thing. " * 100)
        await Runner.run(bare.clone(handoffs=[wordy]), "Hello", run_config=config)
    ctxfold.fit(history([1]), budget=1000, store=tmp_path / "memory.db")
    async with MCPServerStdio(
        mcp_command(tmp_path / "memory.db", "--namespace", "default"), client_session_timeout_seconds=60
    ) as memory:
        with pytest.raises(ctxfold.BudgetError):
            await Runner.run(bare.clone(mcp_servers=[memory]), "Hello", run_config=config)
