"""Tool definitions fold in each framework, which still sees only calls of its own tools."""

import json

import agents
import pytest

import ctxfold
from ctxfold.settings import RECALL_TOOL
from tests.chats import prose
from tests.integrations.frameworks import LangChain, OpenAIAgents, PydanticAI, breaks
from tests.many_tools import WANTED, functions

pytestmark = pytest.mark.anyio
BUDGET = 8000


def many_tools(ran):
    def tool(name, about, _):
        def run(id: str) -> str:
            ran.append((name, id))
            return "Stamped."

        run.__name__, run.__doc__ = name, f"{about} {prose(1, 6)}"
        return run

    return [tool(*function) for function in functions(90)]


@pytest.mark.parametrize(
    ("framework", "api", "mode"),
    [
        (LangChain, "anthropic", "stream"),
        (LangChain, "responses", "async"),
        (LangChain, "openai", "sync"),
        (OpenAIAgents, "responses", "stream"),
        (OpenAIAgents, "openai", "stream"),
        (OpenAIAgents, "openai", "async"),
        (PydanticAI, "anthropic", "async"),
        (PydanticAI, "openai", "stream"),
    ],
)
async def test_a_folded_tool_is_found_and_run_and_the_prefix_holds(server, framework, api, mode):
    ran = []
    agent = framework(api, mode, tools=many_tools(ran), budget=BUDGET)
    await agent.say("Hello.")
    await agent.say(f"Call {RECALL_TOOL} {json.dumps({'tools': 'approve a harbour permit'})}")
    assert "Approve a permit of the harbour" in server.received[-1].text
    assert (
        await agent.say(f"Call {RECALL_TOOL} {json.dumps({'call': WANTED, 'arguments': {'id': 'P-7'}})}")
        == "Found: Stamped."
    )
    await agent.say('Call mcp__clinic__list_ledger {"id": "L-1"}')

    assert ran == [(WANTED, "P-7"), ("mcp__clinic__list_ledger", "L-1")]
    assert max(request.tokens for request in server.received) <= BUDGET and not breaks(server.received)
    assert all(request.body["tools"] == server.received[0].body["tools"] for request in server.received)


async def test_a_filter_alone_says_what_it_lacks(server):
    desk = OpenAIAgents("responses", tools=many_tools([]), budget=BUDGET)
    config = agents.RunConfig(model="gpt-4.1", call_model_input_filter=desk.fold)
    with pytest.raises(ctxfold.BudgetError, match=r"fold\.model"):
        await agents.Runner.run(desk.agent, "Hello.", run_config=config)
