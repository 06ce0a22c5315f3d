import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

import ctxfold
from ctxfold.proxy import owners
from ctxfold.stores import open_store
from tests.chats import assistant, prose, small_talk, user
from tests.proxy.clients import post
from tests.proxy.servers import eventually, served

HISTORY = [user("Tell me of the otter."), assistant(f"{prose(1, 5)} The otter sleeps in Weirside."), *small_talk(10)]
# As version 0.1 computed them.
ANONYMOUS = "default/3e426e943c32cd5d6727cac1abd27736"
ANN = "default/743760a20b217c667f3188592c4a8322"
ANNS_KEY = {"authorization": "Bearer sk-ann"}
RELEASED = [
    (ANNS_KEY, ANN),
    ({"x-api-key": "gw", "x-auth-token": "ann"}, "default/6e6e5fbc6cf30e090e8987ea42a90626"),
    ({"x-api-key": "sk-ann", "x-ctxfold-user": "bo"}, "default/b57e3a255978bfe8af6303b16c233746"),
    ({"x-ctxfold-user": "bo"}, "default/2dc7dd1a646b2d271226798ba96501ff"),
    ({"x-tenant": "acme"}, "default/88f4ee74bddf18c50a306eba45037317"),
]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "memory.db"


def stored_before(store, namespace):
    with ctxfold.Conversation("one", store=store, namespace=namespace, budget=2000) as chat:
        chat.fit(HISTORY[:-1])


def tell(url, headers):
    post(url, HISTORY[:-1], headers={"x-ctxfold-id": "one", **headers})


def recalls(url, provider, headers):
    """As a client that drops old turns, so that only the store can supply the answer."""
    question = user("Earlier we talked about the otter. Where did it sleep?")
    post(url, [*HISTORY[-6:], question], headers={"x-ctxfold-id": "one", **headers})
    return b"Weirside" in provider.seen[-1].content


@pytest.mark.parametrize("shared", [{}, {"authorization": "Bearer placeholder"}], ids=["alone", "beside a shared key"])
@pytest.mark.parametrize("header", ["x-litellm-key", "x-bf-vk", "x-token", "helicone-auth", "x-client-secret"])
def test_a_gateways_key_separates_owners(proxy, provider, header, shared):
    url = proxy(budget=2000)
    tell(url, shared | {header: "ann"})
    assert not recalls(url, provider, shared | {header: "bob"})
    assert not recalls(url, provider, shared)
    assert recalls(url, provider, shared | {header: "ann"})


def test_a_gateways_key_does_not_open_the_conversations_of_callers_without_one(proxy, provider):
    url = proxy(budget=2000)
    tell(url, ANNS_KEY)
    assert not recalls(url, provider, ANNS_KEY | {"x-bf-vk": "bob"})
    assert recalls(url, provider, ANNS_KEY)


@pytest.mark.parametrize("header", ["x-idempotency-key", "x-csrf-token", "cf-aig-cache-key", "x-session-key", "x-pass"])
def test_a_header_that_is_no_key_may_change(proxy, provider, header):
    url = proxy(budget=2000)
    tell(url, ANNS_KEY | {header: "1"})
    assert recalls(url, provider, ANNS_KEY | {header: "2"})


def test_a_flag_names_further_headers_and_they_reach_the_upstream(provider):
    with served(provider.url, "--budget", 2000, "--key-header", "X-Pass", "--key-header", "x-team") as proxy:
        tell(proxy.url, {"x-pass": "ann"})
        assert provider.seen[0].headers["x-pass"] == "ann"
        assert not recalls(proxy.url, provider, {"x-pass": "bob"})
        assert recalls(proxy.url, provider, {"x-pass": "ann"})


@pytest.mark.parametrize("gateway", [{}, {"x-bf-vk": "vk-1"}], ids=["alone", "with a gateway's key"])
@pytest.mark.parametrize(("headers", "namespace"), RELEASED)
def test_an_owner_of_the_first_release_keeps_its_conversations(proxy, provider, store, headers, namespace, gateway):
    stored_before(store, namespace)
    assert recalls(proxy(budget=2000, store=store, owner_header="x-tenant"), provider, headers | gateway)


def test_what_all_keyless_callers_shared_goes_to_none_with_a_gateways_key(proxy, provider, store):
    stored_before(store, ANONYMOUS)
    url = proxy(budget=2000, store=store)
    assert not recalls(url, provider, {"x-bf-vk": "vk-1"})
    assert recalls(url, provider, {})


def test_an_old_namespace_goes_to_one_gateway_key_on_every_replica_and_past_a_pruning(proxy, provider, store):
    stored_before(store, ANN)
    first, second = (proxy(budget=2000, store=store) for _ in range(2))
    mine = ANNS_KEY | {"x-bf-vk": "vk-1"}
    post(first, [user("Hi")], headers=mine)
    after_the_claim = datetime.now(UTC)
    tell(first, mine)
    with ctxfold.Conversation("one", store=store, namespace=ANN) as chat:
        chat.pin("Be brief.")
    with closing(open_store(store)) as opened:
        owners.prune(opened, after_the_claim)

    assert not recalls(second, provider, ANNS_KEY | {"x-bf-vk": "vk-2"})
    assert not recalls(second, provider, ANNS_KEY)
    assert recalls(second, provider, mine)


def test_a_claim_expires_with_its_namespace_and_no_key_is_kept(proxy, store, lines):
    post(proxy(budget=2000, store=store), [user("Hi")], headers=ANNS_KEY | {"x-bf-vk": "vk-hidden"})
    assert "vk-hidden" not in json.dumps(eventually(lines))
    assert not any(b"vk-hidden" in path.read_bytes() for path in store.parent.iterdir())
    with closing(open_store(store)) as opened:
        owners.prune(opened, datetime.now(UTC))
        assert opened.conversations() == []
