"""Turning one round into notes, and into sightings of their values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from ctxfold.folding.ledger import interest
from ctxfold.folding.ledger.calls import describe, has_failed
from ctxfold.folding.ledger.notes import CALLS, CLAUSES, NAMES, RECORD, RETURNED, Note
from ctxfold.folding.ledger.phrases import phrases
from ctxfold.folding.ledger.records import RecordReader, field_text, parsed
from ctxfold.folding.ledger.wording import Wording
from ctxfold.folding.working.listing import unwrapped
from ctxfold.folding.working.plans import plan_in
from ctxfold.history import Call, Output
from ctxfold.text.patterns import lazy
from ctxfold.text.values import Kind, Value, exact_values, find_values

MOST_CHARACTERS = 80_000  # read from one text: its start and its end. Search finds the rest.
MOST_NAMES = 600  # from one text
MOST_PHRASES = 40
ACTION_WORTH = 4.0  # of knowing that something was done, so that it is not done twice
UNLABELLED = 3.0  # factor on the cost of a phrase that is a value and nothing more, so that a better one wins

SELF_EXPLAINING = (Kind.NAME, Kind.PATH, Kind.COMMAND)
# A traceback's step through installed code, with its source line. An agent acts on its own frames and the error.
_LIBRARY_FRAME = lazy(r'File "[^"\n]{0,200}/(?:site-packages|dist-packages|lib/python[\d.]*)/.*(?:\n    .*)?')
_FAULT_ENDINGS = ("Error", "Exception", "_ERROR", "_FAILED", "_EXCEEDED", "_DENIED", "_NOT_FOUND")


class Reading:
    """The notes of one round, parents first."""

    def __init__(self, wording: Wording) -> None:
        self.wording = wording
        self.notes: list[Note] = []
        self.names: list[tuple[str, Note]] = []  # values that need no words around them, and the list each belongs in
        self.sightings: dict[str, float] = {}
        self.latest: list[tuple[tuple[str, str], Note]] = []  # each supersedes the last note with the same key
        self._lists: dict[Note, Note] = {}

    def speaker(self, ref: str, who: str) -> Note:
        return self.add(Note(f"{ref} {who}", style=CLAUSES))

    def add(self, note: Note, weight: float = 0.0) -> Note:
        self.notes.append(note)
        self._sight(note.values, weight)
        return note

    def phrases(
        self, text: str, values: list[Value], source: Note, weight: float, banned: Collection[str] = ()
    ) -> list[Note]:
        notes = []
        for phrase in phrases(text, values):
            texts = tuple(dict.fromkeys(value.text for value in phrase.values))
            if not any(text in banned for text in texts):
                notes.append(note := self.add(Note(phrase.text, source, texts), weight))
                if phrase.text == texts[0] and source.style is not RECORD:
                    note.cost *= UNLABELLED
        return notes

    def list_names(self, names: Iterable[str], source: Note, weight: float) -> None:
        if not (counts := Counter(names)):
            return
        if source not in self._lists:
            self._lists[source] = self.add(Note(self.wording.mentions, source, style=NAMES))
        for name, count in list(counts.items())[:MOST_NAMES]:
            self.names.append((name, self._lists[source]))
            self._sight((name,), weight * count**interest.REPETITION)

    def text(self, text: str, source: Note, weight: float = interest.RETURNED) -> None:
        """Code, a log or a page: names stand by themselves, and other values with the words around them."""
        text = clipped(text)
        if 'File "' in text:
            text = _LIBRARY_FRAME.sub("", text)
        names: list[str] = []
        others: dict[str, Value] = {}
        for value in find_values(text):
            if value.kind in SELF_EXPLAINING:
                names.append(value.text)
            elif value.text not in others and value.text not in source.values and not is_position(text, value):
                others[value.text] = value
        ids_first = sorted(others.values(), key=lambda value: value.kind is not Kind.ID)[:MOST_PHRASES]
        self.phrases(text, sorted(ids_first, key=lambda value: value.start), source, 0.0)
        share = min(1.0, interest.FEW_FIGURES / (len(others) or 1))
        for value in ids_first:
            self._sight((value.text,), weight if value.kind is Kind.ID else weight * share)
        self.list_names(names, source, weight)

    def call(self, call: Call | None, ref: str, output: Output | None) -> None:
        """A call on a file is noted under the file's path, which is then written once for all such calls."""
        about = describe(call or Call("", self.wording.tool, "{}"))
        failed = output is not None and has_failed(output, acts=about.acts)
        state = self.wording.failed if failed else self.wording.done if about.acts and output else ""
        file = self.add(Note(about.file, None, (about.file,), style=CALLS), interest.USED) if about.file else None
        values = (*exact_values(about.arguments), *(file.values if file else ()))
        source = Note(f"{ref} {about.label} {state}".rstrip(), file, values, style=RETURNED)
        source.worth = ACTION_WORTH if about.acts else 0.0
        self.add(source, interest.USED)
        if any(plan_in(about.rest)):  # the working set has the latest plan, and an older one would contradict it
            return
        self._arguments(about.rest, source)
        if output:
            self._output(output.text, source)
        if call and output and not about.acts and not failed:  # asked again, it has a newer answer
            self.latest.append(((call.name, call.arguments[:MOST_CHARACTERS]), source))

    def _arguments(self, arguments: dict[str, Any], source: Note) -> None:
        if not arguments:
            return
        given = self.add(Note(self.wording.given, source, style=RECORD))
        self._lists[given] = self.add(Note(self.wording.given, source, style=NAMES))
        if nested := {key: value for key, value in arguments.items() if isinstance(value, dict | list)}:
            self._record(nested, given, interest.WRITTEN)
        for key, value in arguments.items():
            if isinstance(value, str) and value.replace(".", "").isdigit() and field_text(label := f"{key}={value}"):
                self.add(Note(label, given, tuple(exact_values(value))), interest.WRITTEN)
            elif isinstance(value, str):
                self.text(value, given, interest.WRITTEN)

    def _output(self, text: str, source: Note) -> None:
        if (document := parsed(text)) is None:
            self.text(unwrapped(text), source)
        else:
            self.latest += self._record(document, source, interest.RETURNED).fields

    def _record(self, document: dict[str, Any] | list[Any], source: Note, weight: float) -> RecordReader:
        reader = RecordReader(lambda text, parent: self.text(text, parent, weight), self.notes)
        reader.read(document, source)
        for value, kind in reader.values:
            self._sight((value,), weight * interest.FIELD_FACTORS.get(kind, 1.0))
        self._sight(reader.identities, interest.OFFERED)
        return reader

    def _sight(self, values: Iterable[str], weight: float) -> None:
        sightings = self.sightings
        for value in values:
            if weight > sightings.get(value, 0.0):
                sightings[value] = max(weight, interest.FAULT) if value.endswith(_FAULT_ENDINGS) else weight


def is_position(text: str, value: Value) -> bool:
    """A line number in a traceback, a command or a remark, which the next edit makes wrong."""
    return value.kind is Kind.NUMBER and text.endswith(("line ", "Line ", "lines ", "-n '"), 0, value.start)


def clipped(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    head, tail = text[: MOST_CHARACTERS * 3 // 4], text[-MOST_CHARACTERS // 4 :]
    return (head.rpartition(" ")[0] or head) + "\n" + (tail.partition(" ")[2] or tail)  # half a value is a wrong one
