from itertools import pairwise

import pytest

from tests.proxy.clients import APIS, Agent, reader
from tests.proxy.provider import Say

TURNS, BUDGET = 200, 4000


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_long_tool_conversation_is_never_refused_and_keeps_its_prefix(proxy, provider, lines, api, stream):
    provider.window = BUDGET + 100
    provider.script = lambda seen: Say("Good.") if "Thanks" in seen.last else reader(seen)
    headers = {"x-ctxfold-id": "long"} if stream else None
    agent = Agent(proxy(budget=BUDGET), api, stream=stream, headers=headers)
    agent.ask("Thanks for helping. Never delete the ledger files.")
    for turn in range(1, TURNS):
        if turn % 4:
            assert agent.ask(f"Thanks, that was step {turn}.") == "Good."
        else:
            assert agent.ask(f"Question {turn + turn // 8}: what does the page say?").startswith("It says")

    assert provider.refused == []
    assert len(provider.seen) == len(agent.replies) > TURNS
    assert b"Never delete the ledger files." in provider.seen[-1].content
    assert len(provider.seen[-1].messages) < len(agent.history) / 3
    appended = sum(new.messages[: len(old.messages)] == old.messages for old, new in pairwise(provider.seen))
    assert appended > 0.7 * len(provider.seen)
    assert {line["action"] for line in lines()} == {"kept", "folded"}
    assert {line["status"] for line in lines()} == {200}
    assert len({line["conversation"] for line in lines()}) == 1
