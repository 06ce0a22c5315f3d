"""ctxfold explain"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store, find, or_store_of_run
from ctxfold.cli.terminal import as_json, counted, note, one_line, printable, say, warn
from ctxfold.core import LastRequest, last_request, read_log
from ctxfold.errors import StoreError
from ctxfold.explain import OtherChat, explain
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.stores.base import Listing, Store


@click.command("explain")
@click.argument("text", required=False)
@click.option("--id", "conversation_id", metavar="ID", help="The conversation; the latest if left out.")
@json_option
@options_for("store", "namespace", "user")
def command(text: str | None, conversation_id: str | None, wants_json: bool, settings: dict[str, Any]) -> None:
    """Say where TEXT stands in a conversation's last request, or why it is not there and what would have kept it.

    Without TEXT, print that request by layer. It is built from the store, so no other settings are needed.
    """
    loaded = or_store_of_run(load_settings(**settings))
    with existing_store(loaded) as store:
        chat = _chosen(store, loaded, conversation_id)
        last = last_request(store.conversation(chat.namespace, chat.id))
        if last is None:
            raise StoreError(f"conversation {chat.id!r} has no request to explain: it was stored, and never fitted")
        others = _other_chats(store, chat, last.fitted.inputs.settings.user)
        explanation = None if text is None else explain(last.fitted, text, others)
    if wants_json:
        say(as_json({**(explanation.to_dict() if explanation else _whole(last)), "request": _facts(chat, last)}))
    else:
        say(printable(f"{_heading(chat, last)}\n\n{explanation or _by_layer(last)}"))
        if explanation and explanation.original:
            say(printable(f"  {_expand_command(explanation.original, chat, loaded)}"))
    warn(last.warnings)


def _chosen(store: Store, settings: Settings, conversation_id: str | None) -> Listing:
    """The latest that matches, in the namespace or in those that the proxy makes under it."""
    namespace, user = settings.namespace, settings.user
    if conversation_id is not None and store.listing(namespace, conversation_id):
        return find(store, namespace, conversation_id, user)
    chats = [
        chat
        for chat in store.conversations(None, user)
        if f"{chat.namespace}/".startswith(f"{namespace}/") and conversation_id in (None, chat.id)
    ]
    if len(chats) > 1:
        note(f"This is the latest of {len(chats):,} conversations that match; 'ctxfold list' shows the others.")
    return chats[0] if chats else find(store, namespace, conversation_id, user)


def _other_chats(store: Store, chat: Listing, user: str | None) -> Iterator[OtherChat]:
    for other in store.conversations(chat.namespace, user) if user else ():
        if other.id != chat.id:
            yield OtherChat(other.number, other.id, read_log(store.conversation(other.namespace, other.id)))


def _expand_command(ref: str, chat: Listing, settings: Settings) -> str:
    store = "URL" if "://" in str(settings.store) else str(settings.store)  # it may hold a password
    namespace = () if chat.namespace == Settings.namespace else ("--namespace", chat.namespace)
    return shlex.join(("ctxfold", "expand", ref, "--store", store, *namespace, "--id", chat.id))


def _facts(chat: Listing, last: LastRequest) -> dict[str, Any]:
    inputs, known = last.fitted.inputs, last.fitted.knows_settings
    return {
        "namespace": chat.namespace,
        "id": chat.id,
        "last": f"m{last.fitted.line[-1]}",
        "at": last.at,
        "tokens": last.tokens,
        "budget": last.report.budget if known and inputs.settings.enabled else None,
        "model": inputs.settings.model,
        "strategy": inputs.settings.strategy if known and inputs.settings.enabled else None,
        "stored_since": inputs.log.count - last.fitted.count,
        "not_stored": list(last.fitted.unstored),
        "warnings": last.warnings,
    }


def _heading(chat: Listing, last: LastRequest) -> str:
    facts = _facts(chat, last)
    parts = (
        f"up to {facts['last']}",
        f"{last.at.astimezone():%Y-%m-%d %H:%M}" if last.at else "",
        facts["model"],
        f"about {last.tokens:,} tokens" + (f" of {facts['budget']:,}" if facts["budget"] else ""),
        "" if last.fitted.inputs.settings.enabled else "folding off",
    )
    name = chat.id if chat.namespace == Settings.namespace else f"{chat.id} in namespace {chat.namespace}"
    since = f" Stored since then, and in no fitted request: {counted(facts['stored_since'], 'message')}."
    return one_line(
        f"The last request of {name}: {', '.join(filter(None, parts))}.{since * bool(facts['stored_since'])}"
    )


def _whole(last: LastRequest) -> dict[str, Any]:
    return {
        "layers": last.report.layers,
        "folded_tools": last.report.folded_tools,
        "sections": [asdict(section) for section in last.fitted.sections],
        "messages": [message.raw for message in last.fitted.request.messages],
    }


def _by_layer(last: LastRequest) -> str:
    """A text is indented, so that it cannot pass for one of these headings."""
    sizes = ", ".join(f"{layer} {tokens:,}" for layer, tokens in last.report.layers.items() if tokens)
    lines = [f"Tokens by layer: {sizes}."]
    if (tools := last.fitted.inputs.tools_folded).names:
        lines.append(f"Tool definitions: {tools.kept:,} whole, and {len(tools.names):,} folded to their names.")
    if last.fitted.unstored:
        lines.append(f"Not shown, since a store does not keep them: {', '.join(last.fitted.unstored)}.")
    for layer, sections in groupby(last.fitted.sections, key=lambda section: section.layer):
        lines.append(f"\n== {layer} ==")
        for section in sections:
            lines.append(one_line(f"{section.ref} ({section.part})" if section.ref else section.part) + ":")
            lines += (f"    {line}".rstrip() for line in section.text.split("\n"))
    return "\n".join(lines)
