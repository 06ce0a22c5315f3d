import asyncio
import io
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langgraph.checkpoint.memory import InMemorySaver

import ctxfold
from tests.integrations.frameworks import (
    PROMPT,
    RULE,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    breaks,
    chat_model,
    lookup,
    question,
    talk,
)

pytestmark = pytest.mark.anyio
each_framework = pytest.mark.parametrize("framework", [LangChain, OpenAIAgents, PydanticAI])


@pytest.mark.parametrize(
    ("framework", "api", "mode", "turns"),
    [
        (LangChain, "anthropic", "sync", 60),
        (LangChain, "anthropic", "stream", 12),
        (LangChain, "responses", "async", 12),
        (LangChain, "openai", "stream", 12),
        (OpenAIAgents, "responses", "async", 60),
        (OpenAIAgents, "responses", "stream", 12),
        (OpenAIAgents, "openai", "async", 12),
        (PydanticAI, "anthropic", "async", 60),
        (PydanticAI, "responses", "async", 12),
        (PydanticAI, "openai", "stream", 12),
    ],
)
async def test_a_long_conversation_fits_and_loses_nothing(server, framework, api, mode, turns):
    budget = 4000 if turns == 60 else 2500
    agent = framework(api, mode, budget=budget)
    await talk(agent, turns)

    last = server.received[-1]
    assert max(request.tokens for request in server.received) <= budget
    assert RULE in last.text and PROMPT in last.text and lookup(1) not in last.text
    assert 0 < breaks(server.received) <= turns // 4
    assert api != "anthropic" or all("Thought" in request.text for request in server.received[1:4])
    assert api != "anthropic" or sum("Thought" in request.text for request in server.received) > turns

    history = await agent.history()
    assert len(history) == 4 * turns - 2
    assert all(question(turn) in history and lookup(turn) in history for turn in range(3, turns + 1))

    found = await agent.say("Recall: zebra1quartz")
    assert "courier is zebra1quartz" in found
    await agent.say(f"Expand: {re.search(r'(m[0-9]+) tool', found)[1]}")
    assert lookup(1) in server.received[-1].text


@each_framework
async def test_reported_usage_corrects_the_estimate(server, framework):
    server.ratio = 2
    await talk(framework("openai", budget=4000), 10)
    assert 2500 < max(request.tokens for request in server.received) <= 4000


@each_framework
async def test_an_async_summarizer_runs_on_the_loop_of_the_agent(server, framework):
    loops = set()

    async def summarizer(prompt):
        loops.add(asyncio.get_running_loop())
        return "Orders were looked up."

    agent = framework("openai", budget=2000, summarizer=summarizer)
    with agent.fold:
        await talk(agent, 10)
    assert loops == {asyncio.get_running_loop()}


@each_framework
async def test_prompt_and_tools_count_toward_the_budget(server, framework):
    def wordy() -> str:
        return ""

    wordy.__doc__ = "Does a thing. " * 400
    for part, options in (("system", {"prompt": wordy.__doc__}), ("tool", {"tools": [wordy]})):
        with pytest.raises(ctxfold.BudgetError, match=part):
            await framework("openai", budget=1000, fold_tools=False, **options).say("Hello")
    assert not server.received


@each_framework
async def test_each_of_many_runs_at_once_recalls_its_own_conversation(server, framework):
    agent = framework("openai", budget=2500, max_open=2)

    async def visit(order):
        await agent.say(f"Look up order {order}", f"user {order}")
        return await agent.say("Recall: courier", f"user {order}")

    answers = await asyncio.gather(*map(visit, range(5)))
    assert [re.findall(r"zebra(\d+)", answer) for answer in answers] == [[str(order)] for order in range(5)]


@each_framework
async def test_runs_without_an_id_share_no_text(server, framework):
    agent = framework("openai", budget=2500)
    await agent.say(f"{RULE}\nLook up order 1", None)
    del server.received[:]
    await asyncio.gather(agent.say("Recall: courier Rotterdam ship", None), agent.say("Expand: m3", None))
    assert len(server.received) == 4
    assert not any(RULE in request.text or "zebra" in request.text for request in server.received)


@each_framework
async def test_the_conversation_and_its_pins_are_in_the_store(server, framework, tmp_path):
    settings = {"budget": 2500, "store": tmp_path / "memory.db", "namespace": "acme"}
    agent = framework("openai", **settings)
    with agent.fold as fold:
        fold.conversation("desk").pin("Always sign as Bea.")
        await talk(agent, 1)
    assert "Always sign as Bea." in server.received[-1].text
    with pytest.raises(ctxfold.StoreError, match="closed"):
        await agent.say("Hello")
    with ctxfold.Conversation("desk", **settings) as chat:
        assert chat.expand(chat.search("zebra1quartz")[0].ref) == lookup(1)


@pytest.mark.parametrize("name", ["langchain", "openai_agents", "pydantic_ai"])
def test_the_example_runs(server, name, capsys, monkeypatch):
    monkeypatch.setattr("agents.models.openai_provider._http_client", None, raising=False)  # bound to an earlier loop
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}_agent.py"), run_name="__main__")
    assert "Found: Order 12" in capsys.readouterr().out
    assert "<folded_history>" in server.received[-1].text and RULE in server.received[-1].text


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("langchain", "langchain.agents.middleware", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("adk", "google.adk.agents.callback_context", "adk"),
        ("litellm", "litellm", "litellm"),
        ("_mcp_server", "mcp.server", "mcp"),
    ],
)
def test_a_missing_extra_names_its_install_command(monkeypatch, module, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"ctxfold.integrations.{module}", raising=False)
    with pytest.raises(ctxfold.ConfigError, match=re.escape(f"pip install '.[{extra}]'")):
        import_module(f"ctxfold.integrations.{module}")


@pytest.mark.parametrize(
    ("framework", "api", "is_async"),
    [
        (LangChain, "anthropic", False),
        (LangChain, "openai", True),
        (OpenAIAgents, "responses", True),
        (PydanticAI, "anthropic", True),
        (PydanticAI, "responses", False),
    ],
)
async def test_context_is_made_once_for_a_turn_and_is_not_kept(server, framework, api, is_async):
    minutes = iter(range(10))

    def clock(call):
        return [f"It is minute {next(minutes)}."]

    async def later(call):
        return clock(call)

    agent = framework(api, budget=4000, context=later if is_async else clock)
    await agent.say(question(1))
    await agent.say(question(3))
    assert [re.findall(r"minute (\d)", request.text) for request in server.received] == [["0"], ["0"], ["1"], ["1"]]
    assert "minute" not in str(await agent.history())


@each_framework
async def test_one_adapter_remembers_each_of_its_users_apart(server, framework, tmp_path):
    agent = framework("responses", budget=4000, store=tmp_path / "memory.db", user=lambda id: id.partition("/")[0])
    await agent.say("I'm allergic to peanuts.", "ann/1")
    await agent.say("Hello", "ann/2")
    await agent.say("Hello", "bo/1")
    assert ["peanuts" in request.text for request in server.received[-2:]] == [True, False]


@each_framework
async def test_the_model_remembers_and_forgets_when_the_user_asks(server, framework, tmp_path):
    agent = framework("responses", budget=4000, store=tmp_path / "memory.db", user="ann")
    await agent.say("I'm allergic to peanuts.", "1")
    assert "Remembered" in await agent.say("Remember: bay B2-117", "2")
    assert "Withheld" in await agent.say("Forget: peanuts", "3")
    await agent.say("Hello", "4")
    assert "B2-117" in server.received[-1].text and "peanuts" not in server.received[-1].text


@each_framework
@pytest.mark.parametrize(("api", "mode"), [("responses", "async"), ("openai", "stream")])
async def test_a_chats_last_reply_is_stored_for_its_user(server, framework, tmp_path, api, mode):
    agent = framework(api, mode, budget=4000, store=tmp_path / "memory.db", user={"mine": "ann"}.get)
    for id in ("nobody's", "mine"):
        reply = await agent.say("Hello", id)
    counts = {listing.id: listing.messages for listing in ctxfold.list_conversations(store=tmp_path / "memory.db")}
    assert counts["nobody's"] == 1 and agent.fold.conversation("mine").expand(f"m{counts['mine']}").startswith(reply)
    await agent.say("Look up order 1", "mine")
    assert breaks(server.received[1:]) == 0
    ctxfold.export_conversations(file := io.StringIO(), store=tmp_path / "memory.db", id="mine")
    assert '"kind":"head"' not in file.getvalue()  # no branch: the framework's copy of the reply is the stored one


@pytest.mark.parametrize("framework", [LangChain, PydanticAI])
async def test_a_frameworks_own_caching_also_covers_what_stands_before_the_context(server, framework):
    agent = framework("anthropic", budget=4000, context=["It is noon."])
    if framework is PydanticAI:
        agent.agent.model_settings = {"anthropic_cache": True}
    else:
        middleware = [AnthropicPromptCachingMiddleware(), agent.fold]
        agent.agent = create_agent(chat_model("anthropic"), middleware=middleware, checkpointer=InMemorySaver())
    for text in ("Hello.", "Good day."):
        await agent.say(text)
    first, _, last = server.received[-1].body["messages"]
    assert [(block["text"], "cache_control" in block) for block in first["content"]] == [("Hello.", True)]
    assert "It is noon." in str(last)


@pytest.mark.parametrize(
    ("framework", "api"), [(LangChain, "anthropic"), (OpenAIAgents, "responses"), (PydanticAI, "openai")]
)
async def test_what_was_forgotten_is_not_sent_though_the_framework_holds_it(server, framework, api):
    agent = framework(api, budget=8000)
    await agent.say("Look up order 4417")
    await agent.say(question(3))  # brings the first reply
    chat = agent.fold.conversation("desk")
    while hits := [hit for hit in chat.search("order 4417 zebra4417quartz", 20) if "4417" in hit.text]:
        chat.forget(hits[0].ref)
    await agent.say(question(1))
    assert "4417" not in str(server.received[-1].messages) and "4417" in str(await agent.history())
