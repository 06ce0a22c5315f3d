"""Cases that need a model class of our own, since the loopback server cannot make a framework produce them."""

import json

import agents
import pydantic_ai
import pytest
from agents.models.chatcmpl_converter import Converter
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage
from openai.types.chat import ChatCompletionMessage
from pydantic_ai import messages as pai
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from ctxfold.integrations.langchain import FoldMiddleware
from ctxfold.integrations.openai_agents import FoldFilter
from ctxfold.integrations.pydantic_ai import FoldCapability
from tests.chats import prose, user
from tests.integrations.frameworks import CLAUDE, chat_model, lookup
from tests.integrations.model_server import signature

pytestmark = pytest.mark.anyio
QUESTION = prose(1, 60)  # about 600 tokens


def was_corrected(fold):
    """Whether the conversation now counts this text as far larger than it is."""
    return fold.conversation("desk").fit([user(QUESTION)]).report.tokens_after > 1200


class ThinkingModel(agents.Model):
    """Converts with the SDK's own code, as its LiteLLM model does. It looks up 14 orders, and thinks before each."""

    def __init__(self, model):
        self.model, self.requests = model, []

    async def get_response(self, system_instructions, input, *_, **__):
        self.requests.append(input)
        sent = Converter.items_to_messages(input, model=self.model, preserve_thinking_blocks=True)
        for index, message in enumerate(sent):
            for block in message.get("thinking_blocks", ()):
                assert block["signature"] == signature(sent[:index]), "thinking was signed for another prefix"
        number = len(self.requests)
        function = {"name": "lookup", "arguments": json.dumps({"order": number})}
        calls = [{"id": f"call_{number}", "type": "function", "function": function}] if number < 15 else None
        thinking = [{"type": "thinking", "thinking": f"Thought {number}.", "signature": signature(sent)}]
        reply = ChatCompletionMessage(role="assistant", content="On it.", tool_calls=calls, thinking_blocks=thinking)
        items = Converter.message_to_output_items(reply, provider_data={"model": self.model})
        return agents.ModelResponse(items, agents.Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


@pytest.mark.parametrize(("name", "bound"), [(f"anthropic/{CLAUDE}", True), ("gemini/gemini-3-pro", False)])
@pytest.mark.parametrize("named_in", ["agent", "run config"])
async def test_the_agents_sdk_loses_claudes_thinking_at_a_fold_and_no_other_models(name, bound, named_in):
    model = ThinkingModel(name)
    agent = agents.Agent("desk", model=model if named_in == "agent" else None, tools=[agents.function_tool(lookup)])
    config = agents.RunConfig(model=model, call_model_input_filter=FoldFilter(budget=2500))
    await agents.Runner.run(agent, "Check the orders.", run_config=config, max_turns=20)

    kinds = [[item.get("type") for item in request] for request in model.requests]
    assert "<folded_history>" in str(model.requests[-1])
    assert any(request.count("reasoning") < request.count("function_call") for request in kinds) is bound
    assert sum("reasoning" in request for request in kinds) > 7


class BilledModel(ThinkingModel):
    def __init__(self, usage):
        super().__init__("m")
        self.usage = usage

    async def get_response(self, *_, **__):
        reply = ChatCompletionMessage(role="assistant", content="Done.")
        return agents.ModelResponse(Converter.message_to_output_items(reply), self.usage, None)


@pytest.mark.parametrize(("sizes", "learns"), [([1800], True), ([0, 1800], True), ([1800, 700], False)])
async def test_the_agents_sdk_learns_only_from_the_usage_of_a_single_request(sizes, learns):
    usage, fold = agents.Usage(), FoldFilter(budget=8000, model="m")
    for size in sizes:
        usage.add(agents.Usage(requests=1, input_tokens=size, output_tokens=1))
    agent = agents.Agent("desk", model=BilledModel(usage), tools=[fold.recall_tool])
    config = agents.RunConfig(call_model_input_filter=fold.for_conversation("desk"))
    first = await agents.Runner.run(agent, QUESTION, run_config=config)
    agent.model.usage = agents.Usage()
    await agents.Runner.run(agent, [*first.to_input_list(), user("Thanks.")], run_config=config)
    assert was_corrected(fold) is learns


@pytest.mark.parametrize(("details", "learns"), [({}, True), ({"compaction_iterations": 1}, False)])
async def test_pydantic_ai_learns_nothing_from_usage_that_sums_passes(details, learns):
    def model(messages, info):
        return pai.ModelResponse([pai.TextPart("Done.")], usage=RequestUsage(input_tokens=1800, details=details))

    fold = FoldCapability(budget=8000, model="m")
    await pydantic_ai.Agent(FunctionModel(model), capabilities=[fold]).run(QUESTION, conversation_id="desk")
    assert was_corrected(fold) is learns


def test_langchain_learns_only_from_the_reply_to_the_request_that_it_fitted(server):
    @wrap_model_call
    def reflects(request, handler):
        response = handler(request)
        usage = {"input_tokens": 1800, "output_tokens": 1, "total_tokens": 1801}
        response.result.append(AIMessage("On second thought.", usage_metadata=usage))
        return response

    fold = FoldMiddleware(budget=8000, model="m")
    agent = create_agent(chat_model("openai"), [], middleware=[fold, reflects])
    agent.invoke({"messages": [QUESTION]}, {"configurable": {"thread_id": "desk"}})
    assert not was_corrected(fold)
