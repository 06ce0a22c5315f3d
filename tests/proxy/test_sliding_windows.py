import pytest

from ctxfold.core import history_links
from ctxfold.settings import RECALL_TOOL
from tests.chats import assistant, small_talk, system, tool_rounds, user
from tests.proxy.clients import post
from tests.proxy.provider import Say

TALK = small_talk(24)


def conversations(url, requests):
    return [post(url, request).headers["x-ctxfold-id"] for request in requests]


@pytest.mark.parametrize(
    "requests",
    [
        [[system(), *TALK[:end][-13:]] for end in range(1, len(TALK), 2)],
        [TALK[:end][-12:] for end in range(1, len(TALK), 2)],
        [TALK[max(end - 14, 0) // 6 * 6 : end] for end in range(1, len(TALK), 2)],
        [[user("Read the pages."), *tool_rounds(rounds, 3)[-10:]] for rounds in range(20)],
    ],
    ids=["turn by turn", "from a reply", "three turns at once", "behind its task"],
)
def test_a_window_without_an_id_stays_in_one_conversation_once_it_slides(proxy, provider, requests):
    assert len(set(conversations(proxy(budget=3000), requests))) <= 2
    assert provider.seen[-1].messages[-5:] == requests[-1][-5:]


def test_a_conversation_ends_after_many_slides(proxy, monkeypatch):
    monkeypatch.setattr(history_links, "MOST_SLIDES", 4)
    names = conversations(proxy(budget=3000), [TALK[start : start + 9] for start in range(0, 24, 2)])
    assert [names.count(name) for name in dict.fromkeys(names)] == [4, 4, 4]


@pytest.mark.parametrize("strategy", ["hybrid", "window"])
def test_a_chat_that_looks_like_the_next_window_of_another_gets_none_of_its_text(proxy, provider, strategy):
    def looks_everywhere(seen):
        lookups = [(RECALL_TOOL, {"query": "safe"}), *((RECALL_TOOL, {"ref": f"m{n}"}) for n in range(1, 30))]
        return Say(calls=lookups) if "What was" in seen.last else Say("Noted.")

    url, provider.script = proxy(budget=20_000, recall_tool=True, strategy=strategy), looks_everywhere
    private = [user("Always remember that the safe opens with Quillon."), assistant("Noted.")]
    (first,) = conversations(url, [[*private, *TALK[:19]]])
    start = len(provider.seen)
    shown = [message for message in provider.seen[0].messages if message in TALK]  # also the very request it sent
    (second,) = conversations(url, [[*shown, TALK[19], user("What was said earlier about the safe?")]])

    assert first == second
    assert len(provider.seen) == start + 2
    assert not any(b"Quillon" in seen.content for seen in provider.seen[start:])
