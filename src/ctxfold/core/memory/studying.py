"""Having the summarizer write a user's entries, in batches and in a thread of its own.

A service closes its conversation after each turn, so the work belongs to the user and not to a conversation. It only
ever adds: until a batch is stored, its messages are quoted as they are without a model.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from itertools import groupby

from msgspec import structs

from ctxfold.core.memory.echoes import Said
from ctxfold.core.memory.entries import entries_id, journal_of, key_of, new_entry, share
from ctxfold.core.memory.other_chats import OtherChats
from ctxfold.core.memory.remarks import Remarks
from ctxfold.errors import ModelError
from ctxfold.folding.about_user import Remark, dated_lines, with_all_that_was_typed
from ctxfold.history import Entry, Voice, in_order_of_time
from ctxfold.history.records import Joined, Noted, Record, Studied
from ctxfold.models.summarizer.clients import Client, client_for
from ctxfold.models.summarizer.entries import Draft, drafts_of
from ctxfold.models.summarizer.health import Health
from ctxfold.models.threads import start_call
from ctxfold.settings import Settings
from ctxfold.stores import open_store
from ctxfold.stores.base import DeletedError, Store
from ctxfold.text.tokens import tokenizer
from ctxfold.text.words import search_terms

# A batch is written once so many messages wait, or so long after the one before. Less costs more calls.
LEAST_MESSAGES, PAUSE = 10, timedelta(hours=1)
MOST_MESSAGES = 100
WINDOW_SHARE = 0.25  # of the summarizer's, for the messages, and again for the entries so far
MOST_CONFLICTS = 3  # each throws a call away

_running: dict[object, object] = {}


def study_soon(settings: Settings, warn: Callable[[str], None], loop: asyncio.AbstractEventLoop | None) -> None:
    """Returns at once. A process that ends waits up to `summarizer_wait` for the batch."""
    key = os.getpid(), settings.store, settings.namespace, settings.user
    health = _health(settings.store, repr(settings.summarizer))
    if health.paused or _running.setdefault(key, mine := object()) is not mine:
        return

    def finish(job: Future[int]) -> None:
        atexit.unregister(wait)
        del _running[key]
        if error := job.exception():
            if not threading.main_thread().is_alive():  # an ending process can start no call; a later chat will
                return
            health.failed(str(error), getattr(error, "retry_after", None))
            warn(f"the summarizer wrote no entries of the user's memory, so quotations stand in: {error}")
        elif job.result():
            health.succeeded()

    thread, job = start_call(lambda: asyncio.run(_study(settings, LEAST_MESSAGES, loop)))
    atexit.register(wait := partial(thread.join, settings.summarizer_wait))
    job.add_done_callback(finish)


def study_now(settings: Settings) -> int:
    """Reads all that waits, and counts the messages. The caller's thread may be running a loop of its own."""
    return int(start_call(lambda: asyncio.run(_study(settings, 1, None)))[1].result())


@lru_cache(64)
def _health(store: str | None, summarizer: str) -> Health:
    return Health()


async def _study(settings: Settings, least: int, loop: asyncio.AbstractEventLoop | None) -> int:
    client, read, conflicts = client_for(settings), 0, 0
    client.loop = loop
    with closing(open_store(settings.store, create=False)) as store:
        while conflicts < MOST_CONFLICTS:
            try:
                if not (count := await _write_batch(store, settings, client, least)):
                    return read
                read += count
            except DeletedError:
                conflicts += 1
    raise ModelError("the user's memory changed under every attempt")


async def _write_batch(store: Store, settings: Settings, client: Client, least: int) -> int:
    """The journal is read before the messages, so an erasure at any time after that makes the write fail."""
    namespace, user = settings.namespace, settings.user or ""
    journal, listing = journal_of(store, settings, entries_id(user)), store.listing(namespace, entries_id(user))
    remarks = Remarks(OtherChats(store, namespace, user, journal.log.reader, writes=True), 0)
    (waiting, before), room = remarks.unstudied(MOST_MESSAGES), int(settings.summarizer_window * WINDOW_SHARE)
    is_recent = listing and journal.log.studied and listing.updated > datetime.now(UTC) - PAUSE
    if len(waiting) < (least if is_recent else 1):
        return 0
    if not listing:
        journal.try_write([Joined(user=user)])
        return await _write_batch(store, settings, client, least)
    messages = _within(room, [with_all_that_was_typed(it) for it in waiting])
    chats = {it.entry.chat for it in messages}
    beside = [*(it for it in before if it.entry.chat in chats), *(need for it in messages for need in it.needs)]
    shown = [it for it in (*beside, *messages) if it.spans]
    earlier = _within(room, [it for it in reversed(remarks.entries()) if it.entry.message.speaker == "model"])
    drafts = await drafts_of(client, settings, dated_lines(earlier), dated_lines(shown))
    entries = _checked(drafts, [it.entry for it in shown], [it.entry for it in earlier], journal.log.count + 1)
    cited = {key_of(ref) for draft in drafts for ref in draft.cites} | remarks.withheld
    records: list[Record] = [*entries]
    for chat, read in groupby((it.entry for it in messages), lambda entry: entry.chat):
        numbers = tuple(sorted(number for of, number in cited if of == chat))
        records.append(Studied(sources=([*read][-1].ref,), cited=numbers))
    if not journal.try_write(records):
        raise DeletedError("something was erased or added while the model wrote")
    share(store, settings, journal)
    return len(messages)


def _within(room: int, remarks: Sequence[Remark]) -> list[Remark]:
    """The first of them, and at least one."""
    for count, remark in enumerate(remarks):
        if (room := room - tokenizer().count(dated_lines([remark, *remark.needs]))) < 0:
            return list(remarks[: count or 1])
    return list(remarks)


def _checked(drafts: Sequence[Draft], said: Sequence[Entry], earlier: Sequence[Entry], number: int) -> Iterator[Noted]:
    """A draft that fails is left out, and the messages that it cites are quoted in its place.

    An entry also goes with whatever it took a rare word from without citing it, as in "moved from Leeds".
    """
    by_ref = {entry.ref: entry for entry in said}
    words = {entry.ref: set(search_terms(entry.message.text)) for entry in (*earlier, *said)}
    for draft in drafts:
        cited = [by_ref[ref] for ref in dict.fromkeys(draft.cites) if ref in by_ref]
        if not any(it.voice is Voice.USER for it in cited):
            continue
        latest = in_order_of_time(cited)[-1]
        replaced = [it for it in earlier if it.ref in draft.replaces and not _is_later(it, latest)]
        years = (str(it.at.year + step) for it in cited if it.at for step in (-1, 0, 1))  # as for "next year"
        known = [*(it.message.text for it in replaced), *years]
        if draft.rests_on("\n".join(it.message.text for it in cited), "\n".join(known)) if draft.text else replaced:
            borrowed = Said(draft.text).rare.difference(*(words[it.ref] for it in cited))
            lenders = {next((ref for ref in words if word in words[ref]), "") for word in borrowed} - {""}
            sources, replaces = (*(it.ref for it in cited), *sorted(lenders)), tuple(it.number for it in replaced)
            entry = new_entry(number, draft.text, latest.at)
            yield structs.replace(entry, source="model", sources=sources, cites=len(cited), replaces=replaces)
            number += 1


def _is_later(entry: Entry, other: Entry) -> bool:
    return bool(entry.at and other.at and entry.at.timestamp() > other.at.timestamp())
