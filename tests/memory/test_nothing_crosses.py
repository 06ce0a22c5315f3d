"""Text reaches only the chats of the same user in the same namespace, by any way in."""

import io
import re
from contextlib import ExitStack, closing
from itertools import count, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client

import ctxfold
from ctxfold import ConfigError, Conversation, Memory
from ctxfold.integrations._mcp_server import build_server
from ctxfold.proxy.options import Options
from ctxfold.proxy.server import serve
from ctxfold.settings.loading import load_settings
from ctxfold.stores import open_store
from tests.chats import assistant, text_of, user
from tests.proxy.clients import post
from tests.proxy.conftest import provider, proxy  # noqa: F401

TOKEN = re.compile(r"zq\d+x")
ASK = user("What did I say that I am allergic to?")
# Names that a careless joining of namespace and user would confuse.
PEOPLE = [("a", "ann"), ("a", "Ann"), ("b", "ann"), ("a/ann", "x"), ("a", "ann/x"), ("a", None)]
serials = count()


def telling(token):
    return user(f"I'm allergic to {token}.")


def note_allergies(prompt):
    """A model that writes an entry for each allergy."""
    said = re.findall(r"^(c\d+\.m\d+) user: .*allergic to (zq\w+)\.$", prompt, re.MULTILINE)
    return "\n".join(f"{ref} | Must avoid {word}. |" for ref, word in said) or "NONE"


def seen_from(chat):
    sent = text_of(chat.fit([*(chat._core.inspect(_line)), ASK]).messages)
    answers = [chat.recall_tool({"ref": f"c{number}.m1"}) for number in range(1, 5)]
    return set(TOKEN.findall(repr([sent, chat.search("allergic", 99), answers])))


def _line(log):
    return [log.record(number).raw for number in log.line]


@settings(max_examples=settings().max_examples // 10)
@given(
    st.lists(
        st.tuples(st.sampled_from(PEOPLE), st.sampled_from([*["tell"] * 3, "add", "study", "forget", "delete"])),
        min_size=8,
        max_size=14,
    )
)
def test_each_chat_sees_all_that_its_user_has_said_and_nothing_else(location, steps):
    run, told = next(serials), {person: [] for person in PEOPLE}
    added = {person: set() for person in PEOPLE}
    with ExitStack() as stack:

        def opened(namespace, name):
            return stack.enter_context(
                Conversation(store=location, namespace=f"{run}{namespace}", user=name, budget=4000)
            )

        for person, step in steps:
            whose = {"store": location, "namespace": f"{run}{person[0]}", "user": person[1]}
            if step == "add" and person[1]:
                added[person].add(token := f"zq{next(serials)}x")
                Memory(**whose).add(f"Is allergic to {token}.")
            elif step == "study" and person[1]:
                Memory(**whose, summarizer=note_allergies).update()
            elif step == "tell":
                told[person].append((token := f"zq{next(serials)}x", chat := opened(*person)))
                chat.fit([telling(token)])
            elif told[person]:
                _, chat = told[person].pop(0)
                chat.forget("m1") if step == "forget" else chat.delete()
        for (namespace, name), own in told.items():
            tokens = {token for token, _ in own} | added[namespace, name]
            assert seen_from(opened(namespace, name)) == (tokens if name else set())
            for token, chat in own[:1]:
                assert seen_from(chat) == (tokens if name else {token})
            if name:
                listed = Memory(store=location, namespace=f"{run}{namespace}", user=name).list()
                assert set(TOKEN.findall(repr(listed))) == tokens
                ctxfold.export_conversations(
                    file := io.StringIO(), store=location, namespace=f"{run}{namespace}", user=name
                )
                assert set(TOKEN.findall(file.getvalue())) == tokens


CALLERS = [
    {name: value for name, value in headers if value}
    for headers in product(
        [("authorization", "Bearer sk-one"), ("authorization", "Bearer sk-two")],
        [("x-tenant", ""), ("x-tenant", "ann"), ("x-tenant", "acme")],
        [("x-ctxfold-user", ""), ("x-ctxfold-user", "ann"), ("x-ctxfold-user", "bo")],
    )
]


def _person(headers):
    """A gateway's owner counts in place of the key. Without any name, a caller is nobody."""
    names = headers.get("x-tenant"), headers.get("x-ctxfold-user")
    return any(names) and (*names, names[0] or headers["authorization"])


@settings(max_examples=settings().max_examples // 20)
@given(callers=st.lists(st.sampled_from(CALLERS), min_size=6, max_size=8), has_ids=st.booleans())
def test_behind_the_proxy_only_a_named_user_is_remembered(proxy, provider, location, callers, has_ids):  # noqa: F811
    url = proxy(store=location, namespace=f"n{next(serials)}", budget=4000, memory=True, owner_header="x-tenant")
    tokens = [f"zq{next(serials)}x" for _ in callers]
    for headers, token in zip(callers, tokens, strict=True):
        post(url, [telling(token)], headers=headers | ({"x-ctxfold-id": token} if has_ids else {}))
    for number, headers in enumerate(callers):
        post(url, [user(f"{ASK['content']} ({number})")], headers=headers)
        own = {token for other, token in zip(callers, tokens, strict=True) if _person(other) == _person(headers)}
        assert set(TOKEN.findall(provider.seen[-1].content.decode())) == (own if _person(headers) else set())


def test_the_proxy_remembers_nothing_unless_it_is_told_to(proxy, provider, path):  # noqa: F811
    url = proxy(store=path, budget=4000)
    for message in (telling("zq1x"), ASK):
        post(url, [message], headers={"x-ctxfold-user": "ann"})
    assert b"zq1x" not in provider.seen[-1].content


def test_the_proxy_refuses_one_user_for_all_and_memory_without_a_store(path):
    for options in ({"settings": load_settings(store=path, user="ann")}, {"settings": load_settings(), "memory": True}):
        with pytest.raises(ConfigError, match="--memory"):
            serve(Options(upstream="http://127.0.0.1:9", **options), "127.0.0.1", 0, 1)


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_mcp_server_serves_one_users_chats_and_writes_nothing(chat, path, anyio_backend):
    for id, name, token in (("a", "ann", "zq1x"), ("b", "ann", "zq2x"), ("c", "bo", "zq3x")):
        chat(id, user=name).fit([telling(token), assistant("Noted.")])
    with closing(open_store(path)) as store:
        before = store.conversations()
        async with Client(build_server(store, load_settings(store=path, user="ann"), None, allow_pin=False)) as client:
            found = await client.call_tool("search", {"query": "allergic"})
            expanded = await client.call_tool("expand", {"ref": "c2.m1"})
        assert set(TOKEN.findall(found.content[0].text)) == {"zq1x", "zq2x"} and "zq2x" in expanded.content[0].text
        assert store.conversations() == before
