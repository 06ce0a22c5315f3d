"""ctxfold stats"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from ctxfold.cli.options import json_option, options_for
from ctxfold.cli.stored import existing_store, or_store_of_run
from ctxfold.cli.terminal import as_json, note, say, table
from ctxfold.errors import StoreError
from ctxfold.proxy.options import CLAIMS_NAMESPACE, NAMESPACE, USAGE_PREFIX
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings

if TYPE_CHECKING:
    from ctxfold.core import Event, Totals
    from ctxfold.stores.base import Listing, Store, StoredConversation

Group = tuple[str | None, ...]

# For each choice of --by, the names of its columns and their values for an event.
_GROUPINGS: dict[str, tuple[tuple[str, ...], Callable[[Listing, Event], Group]]] = {
    "day": (("day",), lambda chat, event: (f"{event.at.astimezone():%Y-%m-%d}" if event.at else None,)),
    "model": (("model",), lambda chat, event: (event.model or None,)),
    "namespace": (("namespace",), lambda chat, event: (chat.namespace,)),
    "user": (("namespace", "user"), lambda chat, event: (chat.namespace, chat.user)),
    "conversation": (("namespace", "id"), lambda chat, event: (chat.namespace, chat.id)),
}
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_NOT_REPORTED = "not reported"


class _Moment(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A date, a date with a time, or an age. As the end of a period, a date includes its day."""

    name = "when"

    def __init__(self, *, is_end: bool) -> None:
        self._is_end = is_end

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        text = str(value).strip()
        try:
            if age := re.fullmatch(r"([0-9]+) *([mhdw])", text):
                return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
            whole_day = timedelta(days=1 if self._is_end and _is_date(text) else 0)
            return (datetime.fromisoformat(text) + whole_day).astimezone(UTC)
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a time such as 2026-03-04, 2026-03-04T09:30, 12h or 7d", param, ctx)


def _is_date(text: str) -> bool:
    try:
        date.fromisoformat(text)
    except ValueError:
        return False
    return True


@click.command("stats")
@click.option("--id", "conversation_id", metavar="ID", help="Only the conversations with this id.")
@click.option("--since", type=_Moment(is_end=False), help="From this local date or time, or an age such as 12h or 7d.")
@click.option("--until", type=_Moment(is_end=True), help="Up to this time. A date includes its day.")
@click.option("--by", type=click.Choice([*_GROUPINGS]), help="Show a row for each.")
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
    from ctxfold.core import Totals, read_events

    if since and until and since >= until:
        raise click.UsageError("--since must be before --until.")
    loaded = or_store_of_run(load_settings(**settings))
    named = "namespace" in settings or loaded.namespace != Settings.namespace
    total, groups, undated = Totals(), defaultdict[Group, Totals](Totals), 0
    with existing_store(loaded) as store:
        for chat, stored in _chosen(store, loaded.namespace if named else None, loaded.user, conversation_id):
            if since and chat.updated < since:
                continue
            events = read_events(stored)
            undated += sum(event.at is None for event in events)
            if events := [event for event in events if _is_within(event.at, since, until)]:
                total.add(events)
                for group, its_events in _grouped(chat, events, by).items():
                    groups[group].add(its_events)
    columns = _GROUPINGS[by][0] if by else ()
    rows = sorted(groups.items(), key=lambda row: [name or "" for name in row[0]])
    if wants_json:
        listed = [dict(zip(columns, group, strict=True)) | _plain(totals) for group, totals in rows]
        say(as_json(_plain(total) | ({"groups": listed} if by else {})))
    elif total.requests or total.reported.replies:
        say(_by_group(columns, rows, total) if by else _summary(total))
        for line in cost_lines(total):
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
        if chat.namespace not in (NAMESPACE, CLAIMS_NAMESPACE) and conversation_id in (None, chat.id)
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


def _grouped(chat: Listing, events: Sequence[Event], by: str | None) -> dict[Group, list[Event]]:
    groups = defaultdict(list)
    for event in events if by else ():
        groups[_GROUPINGS[by or ""][1](chat, event)].append(event)
    return groups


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
        ("Cache reads", _NOT_REPORTED if reads is None else f"{reads:,}", hits),
        *([("Cache writes", f"{reported.cache_write_tokens:,}", "")] if reported.cache_write_tokens else []),
        ("Output tokens", f"{reported.output_tokens:,}", ""),
        ("Cost", dollars(reported.cost, _NOT_REPORTED), _share(reported.replies_with_cost, reported.replies)),
    ]
    return table(rows, right={1})


def _by_group(columns: Sequence[str], rows: Sequence[tuple[Group, Totals]], total: Totals) -> str:
    heads = (
        "REQUESTS",
        "FOLDS",
        "RECALLS",
        "~BEFORE",
        "~AFTER",
        "~COST",
        "~SAVED",
        "REPLIES",
        "INPUT",
        "CACHE READS",
        "COST",
    )
    cells = [(*(name or "-" for name in group), *_figures(totals)) for group, totals in rows]
    last = ("Total", *[""] * (len(columns) - 1), *_figures(total))
    numbers = range(len(columns), len(columns) + len(heads))
    legend = "~ Estimated by ctxfold. The columns from REPLIES on are as the provider reported them."
    return f"{table([(*map(str.upper, columns), *heads), *cells, last], right=numbers)}\n\n{legend}"


def _figures(totals: Totals) -> list[str]:
    estimated, reported = totals.estimated, totals.reported

    def numbers(*values: int | None) -> list[str]:
        return ["-" if value is None else f"{value:,}" for value in values]

    return [
        *numbers(totals.requests, totals.folds, totals.recalls),
        *numbers(estimated.tokens_before or None, estimated.tokens_after or None),
        dollars(estimated.cost),
        dollars(estimated.cost and estimated.dollars.without_ctxfold - estimated.dollars.with_ctxfold),
        *numbers(reported.replies, reported.input_tokens or None, reported.cache_read_tokens),
        dollars(reported.cost),
    ]


def dollars(amount: float | None, missing: str = "-") -> str:
    return missing if amount is None else f"{'-' if amount < 0 else ''}${abs(amount):,.{2 if abs(amount) >= 1 else 4}f}"


def _share(replies: int, of: int, lead: str = "") -> str:
    """Says so if a figure covers only some of the replies."""
    return f"{lead}for {replies:,} of {of:,} replies" if 0 < replies < of else ""
