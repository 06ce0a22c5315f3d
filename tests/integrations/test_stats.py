from decimal import Decimal

import pydantic_ai
import pytest
from pydantic_ai import messages as pai
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from ctxfold.integrations.pydantic_ai import FoldCapability
from tests.cli.running import output
from tests.integrations.frameworks import LangChain, OpenAIAgents, PydanticAI, talk
from tests.stores.conftest import path, postgres_url  # noqa: F401

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("framework", "api", "mode"),
    [
        (LangChain, "anthropic", "stream"),
        (LangChain, "responses", "sync"),
        (OpenAIAgents, "responses", "stream"),
        (OpenAIAgents, "openai", "async"),
        (PydanticAI, "anthropic", "stream"),
        (PydanticAI, "openai", "async"),
    ],
)
async def test_the_totals_are_what_the_provider_saw(server, request, framework, api, mode):
    store = str(request.getfixturevalue("postgres_url" if mode == "stream" else "path"))
    agent = framework(api, mode, budget=2500, store=store)
    await talk(agent, 3)
    agent.fold.close()
    total, received = output("stats", "--store", store, "--json"), server.received
    assert total["requests"] == total["reported"]["replies"] == total["estimated"]["priced_replies"] == len(received)
    assert total["reported"]["input_tokens"] == sum(request.tokens for request in received)
    assert total["reported"]["output_tokens"] == 9 * len(received)
    cached = sum(request.tokens - 10 for request in received) if api == "anthropic" else 0
    assert (total["reported"]["cache_read_tokens"], total["reported"]["cost"]) == (cached, None)


@pytest.mark.parametrize(("details", "cost"), [(None, None), ({"cost": 0.5}, 0.5)])
async def test_the_estimate_of_pydantic_ai_does_not_pass_for_a_reported_cost(tmp_path, details, cost):
    def model(messages, info):
        usage = RequestUsage(input_tokens=100, cost=Decimal(9))
        return pai.ModelResponse([pai.TextPart("Done.")], usage=usage, provider_details=details)

    fold = FoldCapability(budget=8000, store=tmp_path / "memory.db")
    await pydantic_ai.Agent(FunctionModel(model), capabilities=[fold]).run("Hello.", conversation_id="desk")
    fold.close()
    assert output("stats", "--store", str(tmp_path / "memory.db"), "--json")["reported"]["cost"] == cost
