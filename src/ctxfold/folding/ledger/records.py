"""Reading JSON into notes that keep its shape: fields under their record, records under their list."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ctxfold.folding.ledger.notes import RECORD, Note
from ctxfold.text.patterns import lazy
from ctxfold.text.values import Kind, exact_values, find_values

LONGEST_FIELD = 80  # characters; a longer string is read as text
MOST_WORDS = 5  # in a field that is worth showing for its own sake
MOST_NOTES = 600  # from one document
DEEPEST = 8
FIELD_WORTH = 0.1  # of a field with no exact value in it, such as "status shipped"
IDENTITY_WORTH = 0.3
STATE_WORTH = 0.35  # of a field that says where a record stands, on which the next step depends

_IDENTIFYING = lazy(r"(?:^|[_ -])(?:id|number|no|code|key|sku|uuid)$|[a-z]I[dD]$|编号|单号|^ID$")
_NAMING = lazy(r"^(?:name|title|path|url)$|名称|姓名|标题")
_PERSON = lazy(r"^(?:first|full|last)_?[Nn]ame$")
_STATE = lazy(r"^(?:status|state|balance|reason|error)$|状态|余额|原因")
_PLAIN = lazy(r"[^\n\r<>]*")


def parsed(text: str) -> dict[str, Any] | list[Any] | None:
    """The text as a JSON object or array, with its numbers as they were written."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        document: dict[str, Any] | list[Any] = json.loads(text, parse_float=str, parse_int=str, strict=False)
    except (ValueError, RecursionError):
        return None
    return document


def field_text(value: Any) -> str | None:
    """A value that is short enough to show whole, as text."""
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) and 0 < len(value) <= LONGEST_FIELD and _PLAIN.fullmatch(value) else None


def is_wordy(text: str) -> bool:
    """Whether a short string is a remark, as against a name or a status."""
    return text.count(" ") > MOST_WORDS or (not text.isascii() and len(text) > 3 * MOST_WORDS and " " not in text)


class RecordReader:
    def __init__(self, read_text: Callable[[str, Note], None], notes: list[Note]) -> None:
        self._read_text = read_text
        self._notes = notes
        self._limit = len(notes) + MOST_NOTES
        self.values: list[tuple[str, Kind]] = []
        self.identities: list[str] = []  # the values by which a later call could ask for a record
        self.fields: list[tuple[tuple[str, str], Note]] = []  # the document's own, by its id and their key

    def read(self, document: dict[str, Any] | list[Any], source: Note) -> None:
        if isinstance(document, list):
            self._list("", document, source, 0)
            return
        identity = _identity(document)
        for key, value in document.items():
            if isinstance(value, str) and value in source.values:  # the call has said it
                continue
            first = len(self._notes)
            self._field(key, value, source, 0)
            if identity and _IDENTIFYING.search(identity) and key != identity and len(self._notes) > first:
                self.fields.append(((f"{identity} {document[identity]}", key), self._notes[first]))

    def _field(self, key: str, value: Any, parent: Note, depth: int) -> None:
        if len(self._notes) >= self._limit or depth > DEEPEST or (not value and value is not False):
            return
        key = field_text(key) or "…"
        if (text := field_text(value)) is not None and not is_wordy(text):
            leaf = self._leaf(f"{key} {text}", text, parent, bool(_IDENTIFYING.search(key)))
            if not depth and _STATE.search(key):
                leaf.worth = STATE_WORTH
        elif isinstance(value, str):
            self._read_text(value, self._branch(key, parent))
        elif isinstance(value, list):
            self._list(key, value, parent, depth)
        elif isinstance(value, dict):
            self._mapping(key, value, parent, depth)

    def _mapping(self, key: str, mapping: dict[str, Any], parent: Note, depth: int) -> None:
        branch = self._branch(key, parent)
        if key in mapping.values():  # a record filed under its own id
            self._identify(branch, key)
            parent.items += depth > 0
        for name, value in mapping.items():
            if value != key:
                self._field(name, value, branch, depth + 1)

    def _list(self, key: str, items: list[Any], parent: Note, depth: int) -> None:
        branch = self._branch(key, parent) if key else parent
        branch.items = len(items)
        for position, item in enumerate(items, 1):
            if len(self._notes) >= self._limit:
                return
            if (text := field_text(item)) is not None:
                self._leaf(text, text, branch, identifies=True)
            elif isinstance(item, dict) and (identity := _identity(item)):
                labelled = not key and position == 1
                record = self._branch(f"{identity} {item[identity]}" if labelled else item[identity], branch)
                self._identify(record, item[identity])
                for name, value in item.items():
                    if name != identity:
                        self._field(name, value, record, depth + 1)
            elif isinstance(item, dict) and (names := _person(item)):
                rest = {name: value for name, value in item.items() if name not in names}
                self._mapping(" ".join(names.values()), rest, branch, depth + 1)
            else:
                self._field(f"#{position}", item, branch, depth + 1)

    def _branch(self, text: str, parent: Note) -> Note:
        self._notes.append(note := Note(text, parent, style=RECORD))
        return note

    def _leaf(self, text: str, value: str, parent: Note, identifies: bool) -> Note:
        found = [(each.text, each.kind) for each in find_values(value)]
        self.values += found
        self._notes.append(note := Note(text, parent, tuple(text for text, _ in found), 0.0 if found else FIELD_WORTH))
        if identifies:
            self._identify(note, value)
        return note

    def _identify(self, note: Note, value: str) -> None:
        note.values = tuple(exact_values(value)) or ((value,) if len(value) > 3 else ())
        note.worth = 0.0 if note.values else IDENTITY_WORTH
        self.identities += note.values


def _person(record: dict[str, Any]) -> dict[str, str]:
    return {key: text for key, value in record.items() if _PERSON.search(key) and (text := field_text(value))}


def _identity(record: dict[str, Any]) -> str | None:
    """The key of the field that tells this record from others."""
    keys = [key for key, value in record.items() if isinstance(value, str) and field_text(value) and field_text(key)]
    return next((key for pattern in (_IDENTIFYING, _NAMING) for key in keys if pattern.search(key)), None)
