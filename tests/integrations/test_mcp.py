import sqlite3
import sys
from contextlib import asynccontextmanager, closing

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from ctxfold import Conversation
from ctxfold.cli import main
from ctxfold.integrations._mcp_server import build_server
from ctxfold.settings.loading import load_settings
from ctxfold.stores import open_store
from tests.integrations.mcp_process import mcp_command

pytestmark = pytest.mark.anyio
SAID = {
    ("acme", "desk"): "The courier is zebraquartz. 预算是五千元。\udc80",
    ("acme", "yard"): "The courier is walrus.",
    ("rival", "vault"): "The courier is heron.",
}


@pytest.fixture
def store(tmp_path):
    for (namespace, id), text in SAID.items():
        with Conversation(id, store=tmp_path / "memory.db", namespace=namespace) as chat:
            chat.append({"role": "user", "content": text})
    return tmp_path / "memory.db"


@asynccontextmanager
async def connected(store, id=None, allow_pin=False, **settings):
    with closing(open_store(store)) as opened:
        async with Client(
            build_server(opened, load_settings(namespace="acme", **settings), id, allow_pin=allow_pin)
        ) as client:
            yield client


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result
    return result.content[0].text


def dump(store):
    with closing(sqlite3.connect(store)) as connection:
        return list(connection.iterdump())


async def test_the_official_client_lists_and_calls_the_tools_and_nothing_changes(store):
    before = dump(store)
    async with Client(StdioServerParameters(**mcp_command(store, "--namespace", "acme", "--id", "desk"))) as client:
        tools = (await client.list_tools()).tools
        assert [(tool.name, tool.annotations.read_only_hint) for tool in tools] == [("search", True), ("expand", True)]
        assert "zebraquartz" in await call(client, "search", query="预算")
        assert "五千元。\\udc80" in await call(client, "expand", ref="m1")
        assert "walrus" not in await call(client, "search", query="courier walrus", conversation="yard")
        assert "m9 names nothing" in await call(client, "expand", ref="m9", fails=True)
        await call(client, "search", query=" ", fails=True)
        await call(client, "pin", text="Never ship.", fails=True)
    assert dump(store) == before


async def test_a_namespace_is_all_that_can_be_seen(store):
    before = dump(store)
    async with connected(store, allow_pin=True) as client:
        listing = await call(client, "list_conversations")
        assert "desk" in listing and "yard" in listing and "vault" not in listing
        assert "walrus" in await call(client, "search", conversation="yard", query="courier")
        for tool, arguments in (("search", {"query": "courier"}), ("expand", {"ref": "m1"}), ("pin", {"text": "No."})):
            assert "no conversation" in await call(client, tool, conversation="vault", fails=True, **arguments)
    assert dump(store) == before


async def test_a_pin_reaches_the_next_request(store):
    async with connected(store, "yard", allow_pin=True) as client:
        assert await call(client, "pin", text="Always sign as Bea.") == "Pinned as p1."
        assert "Bea" in await call(client, "expand", ref="p1")
    with Conversation("yard", store=store, namespace="acme", budget=1000) as chat:
        assert "Always sign as Bea." in str(chat.fit().messages)


async def test_it_follows_what_others_write_and_delete(store):
    async with connected(store, "yard") as client:
        with Conversation("yard", store=store, namespace="acme") as chat:
            assert "Nothing" in await call(client, "search", query="pelican")
            chat.append({"role": "assistant", "content": "Now it is pelican."})
            assert "Now it is" in await call(client, "search", query="pelican")
            chat.delete()
            await call(client, "search", query="walrus", fails=True)
            chat.append({"role": "user", "content": "The courier is otter."})
            found = await call(client, "search", query="courier")
            assert "otter" in found and "walrus" not in found


async def test_stored_vectors_are_not_made_again(store):
    asked = []

    def embedder(texts):
        asked.extend(texts)
        return [[1.0, len(text)] for text in texts]

    with Conversation("yard", store=store, namespace="acme", embedder=embedder) as chat:
        chat.search("courier")
    asked.clear()
    async with connected(store, "yard", embedder=embedder) as client:
        await call(client, "search", query="who delivers")
    assert asked and not any("walrus" in text for text in asked)


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("memory.db", [], "--id ID, or --namespace NAME"),
        ("memory.db", ["--id", "vault", "--namespace", "acme"], "no conversation 'vault'"),
        ("typo.db", ["--id", "desk"], "does not exist"),
    ],
)
def test_it_does_not_start_without_something_to_serve(store, name, flags, cause):
    result = CliRunner().invoke(main, ["mcp", "--store", str(store.with_name(name)), *flags])
    assert result.exit_code and cause in result.stderr
    assert not store.with_name("typo.db").exists()


@pytest.mark.parametrize(("package", "extra"), [("mcp.server", "mcp"), ("onnxruntime", "onnx")])
def test_a_missing_extra_stops_the_start_and_names_its_install_command(store, monkeypatch, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "ctxfold.integrations._mcp_server")
    result = CliRunner().invoke(
        main, ["mcp", "--store", str(store), "--namespace", "acme", "--embedder", "onnx:folder"]
    )
    assert f"pip install '.[{extra}]'" in result.stderr


async def test_a_pin_that_could_fail_every_later_request_is_refused(store):
    settings = load_settings(store=store, namespace="acme")
    with closing(open_store(store)) as opened:
        async with Client(build_server(opened, settings, "desk", allow_pin=True)) as client:
            answer = await client.call_tool("pin", {"text": "word " * 10_000})
    assert answer.is_error and "1000 characters" in answer.content[0].text
    with Conversation("desk", store=store, namespace="acme") as chat:
        assert not any(pin.given for pin in chat.pins)
