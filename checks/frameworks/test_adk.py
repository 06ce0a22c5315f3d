"""A real ADK agent on its real Gemini client."""

import asyncio
import base64
import json
import re
from itertools import pairwise

import pytest
from google.adk import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import App
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool
from google.genai import types

import ctxfold
from ctxfold.integrations.adk import FoldPlugin
from ctxfold.settings import MEMORY_TOOL, RECALL_TOOL
from tests.chats import prose, text_of
from tests.many_tools import WANTED, functions
from tests.proxy.gemini_provider import GeminiProvider, tokens_of
from tests.proxy.provider import Say
from tests.proxy.servers import running

pytestmark = pytest.mark.anyio
RULE, NOTES = "Never ship anything to Rotterdam.", "I have looked up one order after another."


def lookup(order: int) -> str:
    """Look up an order."""
    return f"{prose(order, 12)} Its courier is zebra{order}quartz. {prose(-order, 12)}"


def model(body):
    """It makes the call that the user spells out, and then repeats the result if that is one of ctxfold's."""
    said = text_of(body["contents"][-2:])
    if "<refs>" in said:
        return Say(f"Found:\n- {NOTES}")
    for content in reversed(body["contents"]):
        last = content["parts"][-1]
        if result := last.get("functionResponse"):
            return Say(result["response"].get("output", "Done."))
        if call := re.search(r"Call (\w+) (\{.*\})$", last.get("text", "")):
            return Say(calls=[(call[1], json.loads(call[2]))])
        if "Today is" not in last.get("text", ""):
            return Say("Noted.")
    return Say("Noted.")


@pytest.fixture
def provider():
    provider = GeminiProvider()
    provider.script = model
    with running(provider) as provider.url:
        yield provider


class Desk:
    def __init__(self, provider, *, tools=(), streams=False, agent=None, **settings):
        self.fold, self.provider = FoldPlugin(**settings), provider
        self.model = Gemini(model="gemini-3.5-flash", base_url=provider.url)
        self.agent = Agent(name="desk", model=self.model, tools=[lookup, *tools], **agent or {"instruction": "Ship."})
        self.runner = InMemoryRunner(app=App(name="shop", root_agent=self.agent, plugins=[self.fold]))
        self.runner.auto_create_session = True
        self.config = RunConfig(streaming_mode=StreamingMode.SSE if streams else StreamingMode.NONE)

    async def say(self, text, user="ann", session="s1"):
        asked = {"user_id": user, "session_id": session, "new_message": types.UserContent(text)}
        *_, last = [event async for event in self.runner.run_async(**asked, run_config=self.config)]
        return "".join(part.text or "" for part in last.content.parts)

    async def call(self, name, arguments, **who):
        return await self.say(f"Call {name} {json.dumps(arguments)}", **who)

    async def talk(self, turns):
        await self.say(RULE)
        for order in range(1, turns):
            await self.call("lookup", {"order": order})

    async def kept(self):
        session = await self.runner.session_service.get_session(app_name="shop", user_id="ann", session_id="s1")
        return text_of([event.content.model_dump(mode="json") for event in session.events])


def breaks(histories):
    return sum(after[: len(before)] != before for before, after in pairwise(histories))


@pytest.mark.parametrize("streams", [False, True])
async def test_a_long_session_fits_across_folds_and_loses_nothing(provider, tmp_path, streams):
    desk = Desk(provider, streams=streams, budget=4000, store=tmp_path / "memory.db")
    with desk.fold:
        await desk.talk(30)
        sent = [seen.body for seen in provider.seen]
        assert provider.refused == [] and max(map(tokens_of, sent)) <= 4000
        assert 3 <= breaks([body["contents"] for body in sent]) <= 12
        assert RULE in text_of(sent[-1]) and lookup(1) not in text_of(sent[-1])
        assert lookup(1) in await desk.kept() and "<folded_history>" not in await desk.kept()
        assert "is zebra1quartz" in await desk.call(RECALL_TOOL, {"query": "zebra1quartz"})
        assert "is zebra1quartz" not in await desk.call(RECALL_TOOL, {"query": "zebra1quartz"}, user="bob")
    stored = {listing.id for listing in ctxfold.list_conversations(store=tmp_path / "memory.db")}
    assert stored == {"shop/ann/s1/desk", "shop/bob/s1/desk"}


async def test_instructions_among_the_contents_are_sent_once_and_never_folded(provider):
    days = iter(range(1000))
    agent = {"static_instruction": "Ship.", "instruction": lambda _: f"Today is day {next(days)}."}
    desk = Desk(provider, agent=agent, budget=3000)
    await desk.talk(14)
    for day, seen in enumerate(provider.seen):
        assert re.findall(r"Today is day (\d+)", text_of(seen.body)) == [str(day)]
    assert "<folded_history>" in text_of(provider.seen[-1].body) and provider.refused == []


@pytest.mark.parametrize("streams", [False, True])
async def test_one_of_300_tools_is_found_and_run(provider, streams):
    ran = []

    def tool(name, about, _):
        def run(id: str) -> str:
            ran.append((name, id))
            return "Stamped."

        run.__name__, run.__doc__ = name, f"{about} {prose(1, 4)}"
        return run

    desk = Desk(provider, tools=[tool(*function) for function in functions()], streams=streams, budget=16_000)
    await desk.say("Hello.")
    assert WANTED in await desk.call(RECALL_TOOL, {"tools": "approve a harbour permit"})
    await desk.call(RECALL_TOOL, {"call": WANTED, "arguments": {"id": "P-7"}})
    sent = [seen.body for seen in provider.seen]
    assert ran == [(WANTED, "P-7")] and provider.refused == [] and max(map(tokens_of, sent)) <= 16_000
    assert all(body["tools"] == sent[0]["tools"] for body in sent) and not breaks([body["contents"] for body in sent])


async def test_an_image_reaches_the_model_beside_the_folded_history(provider):
    desk, pixel = Desk(provider, budget=4000), b"\x89PNG\r\n\x1a\n\xff\xfe"
    await desk.talk(12)
    await desk.say([types.Part.from_bytes(data=pixel, mime_type="image/png"), "What is this?"])
    contents = provider.seen[-1].body["contents"]
    (image,) = (part["inlineData"] for part in contents[-1]["parts"] if "inlineData" in part)
    assert base64.urlsafe_b64decode(image["data"]) == pixel and "<folded_history>" in text_of(contents)


async def test_the_agents_own_model_writes_the_notes(provider):
    desk = Desk(provider, budget=6000, summarizer="same")
    await desk.say(RULE)
    for order in range(1, 16):
        await desk.call("lookup", {"order": order})
        await asyncio.sleep(0.05)
    assert any(NOTES in text_of(seen.body["contents"][0]) for seen in provider.seen)
    assert NOTES not in await desk.kept() and provider.refused == []


async def test_an_agent_that_runs_as_a_tool_has_a_conversation_of_its_own(provider):
    clerk = Agent(name="clerk", model=Gemini(model="gemini-3.5-flash", base_url=provider.url))
    desk = Desk(provider, tools=[AgentTool(clerk)], budget=4000)
    await desk.talk(9)
    await desk.call("clerk", {"request": "Hello."})
    before, inner, after = (seen.body["contents"] for seen in provider.seen[-3:])
    assert RULE not in text_of(inner) and "<folded_history>" in text_of(after) and not breaks([before, after])


async def test_a_users_sessions_share_a_memory_and_context_is_for_one_turn(provider, tmp_path):
    settings = {"store": tmp_path / "memory.db", "user": lambda id: id.split("/")[1], "context": ["Bay 4 is shut."]}
    desk = Desk(provider, budget=4000, **settings)
    await desk.say("I am allergic to penicillin.")
    await desk.say("Hello.", session="s2")
    await desk.say("Hello.", user="bob")
    await desk.say("Hello again.", user="bob")
    _, second, _, other = (text_of(seen.body) for seen in provider.seen)
    assert "penicillin" in second and "penicillin" not in other and other.count("Bay 4 is shut.") == 1
    assert MEMORY_TOOL in json.dumps(provider.seen[0].body["tools"])
