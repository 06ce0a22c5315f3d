"""The same agent in each framework, on its real provider classes. `say` runs a turn; `history` is what it has kept."""

import asyncio
import base64
from collections import defaultdict
from functools import partial
from itertools import pairwise

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from ctxfold.integrations.langchain import FoldMiddleware
from ctxfold.integrations.openai_agents import FoldFilter
from ctxfold.integrations.pydantic_ai import FoldCapability

CLAUDE, GPT = "claude-opus-5-5", {"openai": "gpt-4.1", "responses": "gpt-6.1-sol"}
PROMPT = "You run the order desk."
RULE = "Never ship anything to Rotterdam."
PIXEL = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


def lookup(order: int) -> str:
    """Look up an order."""
    lines = (
        f"Crate {1000 + order * 12 + n} was weighed, sealed and moved to bay {(order + n) % 9}." for n in range(12)
    )
    return "\n".join((f"Order {order} of the ledger.", *lines, f"Its courier is zebra{order}quartz."))


def chat_model(api, **options):
    if api == "anthropic":
        return ChatAnthropic(model=CLAUDE, max_tokens=2000, **options)
    return ChatOpenAI(model=GPT[api], use_responses_api=api == "responses", **options)


class LangChain:
    def __init__(self, api, mode="async", prompt=PROMPT, tools=(), output_version=None, **settings):
        self.fold, self.mode = FoldMiddleware(**settings), mode
        options = {"streaming": True, "stream_usage": True} if mode == "stream" else {}
        model = chat_model(api, output_version=output_version, **options)
        build = partial(create_agent, model, [lookup, *tools], system_prompt=prompt, middleware=[self.fold])
        self.agent, self.threadless = build(checkpointer=InMemorySaver()), build()

    async def say(self, text, id="desk"):
        agent, config = (self.agent, {"configurable": {"thread_id": id}}) if id else (self.threadless, {})
        turn = {"messages": [{"role": "user", "content": text}]}
        if self.mode == "sync":
            state = await asyncio.to_thread(agent.invoke, turn, config)
        elif self.mode == "stream":
            *_, state = [state async for state in agent.astream(turn, config, stream_mode="values")]
        else:
            state = await agent.ainvoke(turn, config)
        return state["messages"][-1].text

    async def history(self, id="desk"):
        return [
            message.text for message in self.agent.get_state({"configurable": {"thread_id": id}}).values["messages"]
        ]


class OpenAIAgents:
    def __init__(self, api, mode="async", prompt=PROMPT, tools=(), **settings):
        self.fold, self.mode = FoldFilter(**settings), mode
        kind = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
        tools = [*map(agents.function_tool, (lookup, *tools)), self.fold.recall_tool]
        tools += [self.fold.memory_tool] if "user" in settings else []
        model = self.fold.model(kind(GPT[api], openai.AsyncOpenAI()))
        self.agent = agents.Agent("desk", instructions=prompt, model=model, tools=tools)
        self.sessions = defaultdict(lambda: agents.SQLiteSession("any"))

    async def say(self, text, id="desk"):
        config = agents.RunConfig(call_model_input_filter=self.fold.for_conversation(id) if id else self.fold)
        options = {"session": self.sessions[id] if id else None, "run_config": config}
        if self.mode != "stream":
            return (await agents.Runner.run(self.agent, text, **options)).final_output
        result = agents.Runner.run_streamed(self.agent, text, **options)
        async for _ in result.stream_events():
            pass
        return result.final_output

    async def history(self, id="desk"):
        items = await self.sessions[id].get_items()
        return [item.get("output") or item.get("content") for item in items if item.get("type") != "reasoning"]


class PydanticAI:
    def __init__(self, api, mode="async", prompt=PROMPT, tools=(), **settings):
        self.fold, self.mode = FoldCapability(**settings), mode
        provider = {"openai": "openai-chat", "responses": "openai-responses"}.get(api, api)
        model = f"{provider}:{GPT.get(api, CLAUDE)}"
        self.agent = pydantic_ai.Agent(model, instructions=prompt, tools=[lookup, *tools], capabilities=[self.fold])
        self.messages = {}

    async def say(self, text, id="desk"):
        options = {"conversation_id": id, "message_history": self.messages.get(id) if id else None}
        if self.mode == "stream":
            async with self.agent.run_stream(text, **options) as result:
                output = await result.get_output()
        else:
            result = await self.agent.run(text, **options)
            output = result.output
        self.messages[id] = result.all_messages()
        return output

    async def history(self, id="desk"):
        return [getattr(message.parts[-1], "content", None) for message in self.messages[id]]


def question(turn):
    return RULE if turn == 2 else f"Look up order {turn}"


async def talk(agent, turns, id="desk"):
    for turn in range(1, turns + 1):
        await agent.say(question(turn), id)


def breaks(received):
    """How many requests do not begin with the one before."""
    histories = [request.messages for request in received]
    return sum(after[: len(before)] != before for before, after in pairwise(histories))
