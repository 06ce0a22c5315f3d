"""What a store promises to a conversation, on each back end that lasts."""

import pytest

from ctxfold import Conversation, RefError
from tests.chats import assistant, small_talk, text_of, user

HISTORY = [
    user("The locker code is zebra-4417. 仓库的钥匙在前台。"),
    assistant("Noted."),
    *small_talk(20),
    user("What was the locker code?"),
]


def test_the_request_is_the_same_after_a_restart_and_in_memory(location):
    requests = []
    for store in (location, location, None):
        with Conversation("chat", store=store, budget=1000) as chat:
            requests.append((chat.fit(HISTORY).messages, [(hit.ref, hit.score) for hit in chat.search("钥匙 garden")]))
    assert requests[0] == requests[1] == requests[2]
    assert len(requests[0][0]) < len(HISTORY)


@pytest.mark.parametrize(("namespace", "name"), [("acme", "other"), ("other", "chat"), ("ACME", "chat")])
def test_no_other_conversation_or_namespace_reaches_its_text(location, namespace, name):
    with Conversation("chat", store=location, namespace="acme", budget=1000) as owner:
        owner.fit(HISTORY)
        pin = owner.pin("Never mention the zebra.")
        assert owner.search("zebra")
        with Conversation(name, store=location, namespace=namespace, budget=1000) as other:
            for ref in ("m1", pin.ref):
                with pytest.raises(RefError):
                    other.expand(ref)
            assert "zebra" not in text_of(other.fit(HISTORY[2:]).messages)
            assert other.search("zebra 钥匙") == []
            assert other.delete()
        assert "zebra-4417" in owner.expand("m1")
