"""ctxfold stats"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from typing import Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store, or_store_of_run
from ctxfold.cli.terminal import as_json, note, say, table
from ctxfold.core import Event, Totals, read_events
from ctxfold.errors import StoreError
from ctxfold.proxy.options import NAMESPACE, SHADOW_SUFFIX, USAGE_PREFIX
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.stores.base import Listing, Store, StoredConversation

Group = tuple[str, ...]

# For each choice of --by.
_COLUMNS: dict[str, Group] = {name: (name,) for name in ("day", "model", "namespace")}
_COLUMNS |= {"user": ("namespace", "user"), "conversation": ("namespace", "id")}
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_NOT_REPORTED = "not reported"


def _moment(_: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    """A date, a date with a time, or an age. As the end of a period, a date includes its day."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"([0-9]+) *([mhdw])", text := text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        whole_day = timedelta(days=option.name == "until" and len(text) <= len("2026-03-04"))
        return (datetime.fromisoformat(text) + whole_day).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is not a time such as 2026-03-04, 2026-03-04T09:30, 12h or 7d") from None


@click.command("stats")
@click.option("--id", "conversation_id", metavar="ID", help="Only the conversations with this id.")
@click.option(
    "--since", metavar="WHEN", callback=_moment, help="From this local date or time, or an age such as 12h or 7d."
)
@click.option("--until", metavar="WHEN", callback=_moment, help="Up to this time. A date includes its day.")
@click.option("--by", type=click.Choice([*_COLUMNS]), help="Show a row for each.")
@json_option
@options_for("store", "namespace", "user")
def command(
    conversation_id: str | None,
    since: datetime | None,
    until: datetime | None,
    by: str | None,
    wants_json: bool,
    settings: dict[str, Any],
) -> None:
    """Count the requests, folds, recalls, tokens and cost in a store: those of every namespace, unless one is named.

    What the provider reported is shown apart from what ctxfold estimated.
    """
    if since and until and since >= until:
        raise click.UsageError("--since must be before --until.")
    loaded = or_store_of_run(load_settings(**settings))
    named = "namespace" in settings or loaded.namespace != Settings.namespace
    columns = _COLUMNS.get(by or "", ())
    total, groups, undated = Totals(), defaultdict[Group, Totals](Totals), 0
    real, shadow = Totals(), Totals()  # what has been saved is told apart from what would have been
    with existing_store(loaded) as store:
        for chat, stored in _chosen(store, loaded.namespace if named else None, loaded.user, conversation_id):
            if since and chat.updated < since:
                continue
            events = read_events(stored)
            undated += sum(event.at is None for event in events)
            if events := [event for event in events if _is_within(event.at, since, until)]:
                total.add(events)
                (shadow if chat.namespace.partition("/")[0].endswith(SHADOW_SUFFIX) else real).add(events)
                name_of = partial(_group_of, columns, chat)
                for group, its_events in groupby(sorted(events, key=name_of), name_of):
                    groups[group].add(its_events)
    rows = sorted(groups.items())
    if wants_json:
        listed = [
            {key: name or None for key, name in zip(columns, group, strict=True)} | _plain(totals)
            for group, totals in rows
        ]
        say(as_json(_plain(total) | ({"groups": listed} if by else {})))
    elif total.requests or total.reported.replies:
        say(_by_group(columns, rows, total) if by else _summary(total))
        for line in (*cost_lines(real), *cost_lines(shadow)):
            say(f"\n{line[0].upper()}{line[1:]}.")
    else:
        note("No requests.")
    if undated:
        effect = "are left out of any period" if since or until else "are counted, but not in the tokens"
        note(f"Requests that ctxfold 0.1 stored have no time and no sizes. They {effect}: {undated:,}.")


def _chosen(
    store: Store, namespace: str | None, user: str | None, conversation_id: str | None
) -> list[tuple[Listing, StoredConversation]]:
    """Each with where it is stored. The proxy's side and unfitted requests are listed under their namespace alone."""
    chats = [
        (chat, store.conversation(chat.namespace, chat.id))
        for chat in store.conversations(namespace, user)
        if not chat.namespace.startswith(NAMESPACE) and conversation_id in (None, chat.id)
    ]
    for own in store.conversations(NAMESPACE) if user is conversation_id is None else ():
        if own.id.startswith(USAGE_PREFIX) and namespace in (None, owner := own.id.split(":", 2)[2]):
            chats.append((replace(own, namespace=owner, id=""), store.conversation(NAMESPACE, own.id)))
    asked = (("", conversation_id), ("of the user ", user), ("in namespace ", namespace))
    if not chats and (wanted := " ".join(f"{words}{name!r}" for words, name in asked if name is not None)):
        raise StoreError(f"no conversation {wanted}; 'ctxfold list' shows what the store holds")
    return chats


def _is_within(at: datetime | None, since: datetime | None, until: datetime | None) -> bool:
    if at is None:
        return not (since or until)
    return (since is None or since <= at) and (until is None or at < until)


def _group_of(columns: Sequence[str], chat: Listing, event: Event) -> Group:
    day = f"{event.at.astimezone():%Y-%m-%d}" if event.at else ""
    values = {"day": day, "model": event.model, "namespace": chat.namespace, "user": chat.user or "", "id": chat.id}
    return tuple(values[column] for column in columns)


def _plain(totals: Totals) -> dict[str, Any]:
    plain = asdict(totals)
    for part in (plain["estimated"], plain["reported"]):
        part["cost"] = part["cost"] and round(part["cost"], 8)
    return plain


def cost_lines(total: Totals) -> Iterator[str]:
    """What the replies cost, against the same without ctxfold."""
    listed, unlisted = total.estimated.dollars, total.estimated.unlisted
    verb = "would have" if total.shadow_replies else "has"

    def outcome(ours: float, theirs: float) -> str:
        change = round(100 * (ours / theirs - 1))
        return f"ctxfold {verb} {'cost' if change > 0 else 'saved'} {abs(change)}%{' more' if change > 0 else ''}"

    if listed.without_ctxfold:
        both = f"{dollars(listed.with_ctxfold)} with ctxfold, {dollars(listed.without_ctxfold)} without"
        yield f"estimated at list prices: {both}, so {outcome(listed.with_ctxfold, listed.without_ctxfold)}"
    if unlisted.without_ctxfold:
        result = outcome(unlisted.with_ctxfold, unlisted.without_ctxfold)
        yield f"estimated for models with no listed price, at the usual cache prices: {result}"


def _summary(total: Totals) -> str:
    estimated, reported = total.estimated, total.reported
    rows = [
        ("Conversations", f"{total.conversations:,}", ""),
        ("Requests", f"{total.requests:,}", ""),
        ("Folds", f"{total.folds:,}", ""),
        ("Recalls", f"{total.recalls:,}", ""),
        ("Recall tool calls", f"{total.recall_tool_calls:,}", ""),
    ]
    if_any = {"Requests with tools folded": total.requests_with_folded_tools, "Calls for notes": total.notes_calls}
    rows += [(name, f"{count:,}", "") for name, count in if_any.items() if count]
    if estimated.requests:
        saved = 1 - estimated.tokens_after / max(estimated.tokens_before, 1)
        rows += [
            ("", "", ""),
            ("ESTIMATED BY CTXFOLD", "", ""),
            ("Tokens before", f"{estimated.tokens_before:,}", ""),
            ("Tokens after", f"{estimated.tokens_after:,}", f"{abs(saved):.1%} {'more' if saved < 0 else 'fewer'}"),
        ]
    if estimated.cost is not None:
        basis = f"the reported tokens at list prices{_share(estimated.priced_replies, reported.replies, ', ')}"
        rows.append(("Cost", dollars(estimated.cost), basis))
    rows += [("", "", ""), ("REPORTED BY THE PROVIDER", "", "")]
    if not reported.replies:
        return table([*rows, ("Replies", "0", "no usage reached ctxfold; see docs/explain.md")], right={1})
    reads, hits = reported.cache_read_tokens, ""
    if reads is not None:
        stated = _share(reported.replies_with_cache_reads, reported.replies, ", ")
        hits = f"{reads / reported.input_tokens:.1%} of the input{stated}"
    rows += [
        ("Replies", f"{reported.replies:,}", ""),
        ("Input tokens", f"{reported.input_tokens:,}", ""),
        ("Cache reads", _count(reads, _NOT_REPORTED), hits),
        *([("Cache writes", f"{reported.cache_write_tokens:,}", "")] if reported.cache_write_tokens else []),
        ("Output tokens", f"{reported.output_tokens:,}", ""),
        ("Cost", dollars(reported.cost, _NOT_REPORTED), _share(reported.replies_with_cost, reported.replies)),
    ]
    return table(rows, right={1})


def _by_group(columns: Sequence[str], rows: Sequence[tuple[Group, Totals]], total: Totals) -> str:
    heads = [*map(str.upper, columns), *_figures(total)]
    named = (*rows, (("Total", *[" "] * (len(columns) - 1)), total))
    cells = [[*(name or "-" for name in group), *_figures(totals).values()] for group, totals in named]
    legend = "~ Estimated by ctxfold. The columns from REPLIES on are as the provider reported them."
    legend += " ~SAVED includes what shadow mode would have saved." if total.shadow_replies else ""
    return f"{table([heads, *cells], right=range(len(columns), len(heads)))}\n\n{legend}"


def _figures(totals: Totals) -> dict[str, str]:
    estimated, reported = totals.estimated, totals.reported
    return {
        "REQUESTS": _count(totals.requests),
        "FOLDS": _count(totals.folds),
        "RECALLS": _count(totals.recalls),
        "~BEFORE": _count(estimated.tokens_before or None),
        "~AFTER": _count(estimated.tokens_after or None),
        "~COST": dollars(estimated.cost),
        "~SAVED": dollars(estimated.cost and estimated.dollars.without_ctxfold - estimated.dollars.with_ctxfold),
        "REPLIES": _count(reported.replies),
        "INPUT": _count(reported.input_tokens or None),
        "CACHE READS": _count(reported.cache_read_tokens),
        "COST": dollars(reported.cost),
    }


def _count(number: int | None, missing: str = "-") -> str:
    return missing if number is None else f"{number:,}"


def dollars(amount: float | None, missing: str = "-") -> str:
    return missing if amount is None else f"{'-' if amount < 0 else ''}${abs(amount):,.{2 if abs(amount) >= 1 else 4}f}"


def _share(replies: int, of: int, lead: str = "") -> str:
    """Says so if a figure covers only some of the replies."""
    return f"{lead}for {replies:,} of {of:,} replies" if 0 < replies < of else ""
