"""Keeping text out of the store: what `redact` masks, and what was forgotten.

The log holds only the stored form of a message, so no fold, excerpt, summary or index can draw on more. The caller's
own form is put back when a request is written.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import structs

from ctxfold.core.memory.blurring import blurred_digest, known_digest
from ctxfold.errors import ConfigError
from ctxfold.formats import FORMATS, digest
from ctxfold.formats.masking import masked
from ctxfold.formats.reader import PLAIN_FORMAT, reader_for
from ctxfold.history import Json, records
from ctxfold.history.log import Log
from ctxfold.history.prompts import opening_record
from ctxfold.history.records import Logged, Record
from ctxfold.settings import Settings
from ctxfold.text.secrets import mask_secrets


class Redaction:
    def __init__(self, settings: Settings) -> None:
        self.mask = mask_secrets if isinstance(settings.redact, str) else settings.redact
        self.given: dict[tuple[int, str], Json] = {}  # the masked messages as they came, by number and digest
        self._opening: tuple[list[Json], list[Json]] = ([], [])  # as it came, and masked
        self._context: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())  # likewise

    def text(self, text: str) -> str:
        if self.mask is None:
            return text
        try:
            result = self.mask(text)
        except Exception as error:  # its message may quote the text
            raise ConfigError(f"redact raised {type(error).__name__}, so nothing was stored") from error
        if not isinstance(result, str):
            raise ConfigError(f"redact must return text, not {type(result).__name__}; nothing was stored")
        return result

    def message(self, raw: Json) -> Json:
        """The message as it may be stored; the same object if it needs no masking."""
        return raw if self.mask is None else masked(raw, self.text)

    def opening(self, messages: list[Json]) -> list[Json]:
        """The system messages as they may be stored."""
        if self.mask is None:
            return messages
        if messages != self._opening[0]:
            self._opening = messages, [masked(raw, self.text) for raw in messages]
        return self._opening[1]

    def opening_to_send(self, log: Log) -> list[Json]:
        given, stored = self._opening
        return given if stored == log.opening else log.opening

    def context(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        """A turn's context as it may be stored."""
        self._context = texts, tuple(map(self.text, texts))
        return self._context[1]

    def context_to_send(self, stored: tuple[str, ...]) -> tuple[str, ...]:
        return self._context[0] if stored == self._context[1] else stored

    def journal(self, given: Sequence[Record]) -> Iterator[Record]:
        """Imported records as they may be stored. What was made from a secret goes, since it may hold a part of it."""
        log, changed, opening = Log(reader_for(None)), False, list[Json]()
        for old in given:
            log.apply([old])
            new = old
            match old:
                case Logged() if (raw := masked(whole := log.record(old.number).raw, self.text)) is not whole:
                    new = structs.replace(
                        old, raw={} if old.same_as else raw, masked=True, digest=blurred_digest(whole, old.digest)
                    )
                case records.Opened():
                    new = opening_record(self.opening(log.opening), opening)
                    opening = opening if new.edits else new.messages
                case records.Supplied():
                    new = structs.replace(old, texts=self.context(old.texts))
                case records.Attached() | records.Pinned() | records.Remembered():
                    new = structs.replace(old, text=self.text(old.text))
                case records.Fold() | records.Shortened() | records.Summarized() | records.Digested() if changed:
                    new = records.Erased()
                case records.Recalled() if changed or self.text(old.text) != old.text:
                    new = records.Erased()
            changed |= new != old and not isinstance(old, records.Opened)
            yield new

    def history_to_send(self, log: Log, wire: Sequence[Json]) -> Sequence[Json]:
        """The line from `log.dropped` on, with its secrets and without what was forgotten.

        `wire` is the caller's own form of it. That and the result are empty where the log's form will do.
        """
        line = log.line[log.dropped :] if self.given or (wire and log.forgotten) else ()
        if not line:
            return wire
        raws = list(wire) or [log.record(number).raw for number in line]
        for index, number in enumerate(line[: len(raws)]):
            record = log.record(number)
            if record.erased:
                raws[index] = FORMATS[record.format or PLAIN_FORMAT].carry_cache_markers([raws[index]], record.raw)
            elif record.masked and raws[index] is record.raw:
                raws[index] = self.given.get((log.originals.get(number, number), record.digest), record.raw)
        return raws


def with_masks(log: Log, wire: Sequence[Json]) -> list[Json]:
    """The caller's form of the line from `log.dropped` on, but the stored form of each message that was masked."""
    records = map(log.record, log.line[log.dropped :])
    return [record.raw if record.masked else raw for raw, record in zip(wire, records, strict=False)]


def without_forgotten(log: Log, messages: Sequence[Json]) -> list[Json]:
    """Any history, with the stored form of each message that the line has only in erased form."""
    records = [log.record(number) for number in log.line] if log.forgotten else []
    said_anew = {record.digest for record in records if not record.erased}
    erased = {record.digest: record.raw for record in records if record.erased and record.digest not in said_anew}
    return [erased.get(known_digest(log, raw, digest(raw)), raw) for raw in messages] if erased else list(messages)
