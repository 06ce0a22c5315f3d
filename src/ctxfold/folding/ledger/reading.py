"""Turning one round into notes, and into sightings of their values."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from itertools import islice

from ctxfold.folding.ledger import interest
from ctxfold.folding.ledger.notes import CALLS, CLAUSES, RECORD, RETURNED, Note
from ctxfold.folding.ledger.phrases import phrases
from ctxfold.folding.ledger.records import RecordReader, field_text, parsed
from ctxfold.folding.ledger.wording import Wording
from ctxfold.history import Call, Output
from ctxfold.text.values import Kind, Value, exact_values, find_values

MOST_CHARACTERS = 60_000  # read from one text: its start and its end. Search finds the rest.
MOST_NAMES = 500  # from one text
MOST_PHRASES = 40
SHORT_OUTPUT = 600  # characters; in so little, every figure is likely to be the answer to the call
LONGEST_COMMAND = 100
MOST_ARGUMENTS = 4
ACTION_WORTH = 3.0  # of knowing that something was done, so that it is not done twice

_SELF_EXPLAINING = (Kind.NAME, Kind.PATH, Kind.COMMAND)
_PATH_KEYS = ("file_path", "path", "filePath", "filename", "file", "target_file", "notebook_path")
_COMMAND_KEYS = ("command", "cmd")
_REMARK_KEYS = ("description", "explanation", "thought", "timeout", "limit", "offset")
_ACTION = re.compile(
    r"(?:^|[_.-])(?:add|apply|book|cancel|close|create|delete|deploy|edit|exchange|issue|merge|modify|move|pay|place"
    r"|post|publish|refund|remove|reserve|return|save|schedule|send|set|submit|transfer|update|upload|write)(?![a-z])"
)
_REFUSAL = re.compile(
    r"\s*(?:error\b|<tool_use_error>|traceback\b|\{\s*\"error\"\s*:\s*[\"{]|错误|失败)", re.IGNORECASE
)


class Reading:
    """The notes of one round, parents first."""

    def __init__(self, wording: Wording) -> None:
        self.wording = wording
        self.notes: list[Note] = []
        self.names: list[Note] = []  # those that are one self-explaining value and nothing more
        self.sightings: dict[str, float] = {}
        self.latest: list[tuple[tuple[str, str], Note]] = []  # each supersedes the last note with the same key

    def add(self, note: Note, weight: float = 0.0) -> Note:
        self.notes.append(note)
        self.sight(note.values, weight)
        return note

    def sight(self, values: Iterable[str], weight: float) -> None:
        sightings = self.sightings
        for value in values:
            if weight > sightings.get(value, 0.0):
                sightings[value] = weight

    def prose(self, sentence: str, values: list[Value], source: Note, weight: float, banned: Collection[str]) -> None:
        for phrase in phrases(sentence, values):
            texts = tuple(dict.fromkeys(value.text for value in phrase.values))
            if not any(text in banned for text in texts):
                self.add(Note(phrase.text, source, texts), weight)

    def text(self, text: str, source: Note, weight: float = interest.RETURNED) -> None:
        """Code, a log or a page: names stand by themselves, and other values with the words around them."""
        text = clipped(text)
        names: dict[str, None] = {}
        others: dict[str, Value] = {}
        short = len(text) <= SHORT_OUTPUT
        for value in find_values(text):
            if value.kind in _SELF_EXPLAINING:
                names[value.text] = None
            elif value.text not in others:
                others[value.text] = value
        labelled = list(others.values())
        if len(labelled) > MOST_PHRASES:
            ids_first = sorted(labelled, key=lambda value: value.kind is not Kind.ID)
            labelled = sorted(ids_first[:MOST_PHRASES], key=lambda value: value.start)
        for phrase in phrases(text, labelled):
            self.add(Note(phrase.text, source, tuple(value.text for value in phrase.values)))
        for value in others.values():
            self.sight((value.text,), weight if short or value.kind is Kind.ID else weight * interest.NOISE)
        if names:
            group = self.add(Note(self.wording.mentions, source, style=RECORD))
            self.names += (Note(name, group, (name,)) for name in islice(names, MOST_NAMES))
            self.sight(names, weight)

    def call(self, call: Call | None, ref: str, output: Output | None) -> None:
        """A call on a file is noted under the file's path, which is then written once for all such calls."""
        name = (call and field_text(call.name)) or self.wording.tool
        document = parsed(call.arguments) if call else None
        arguments = dict(document) if isinstance(document, dict) else {"command": call.arguments if call else ""}
        path = next((key for key in _PATH_KEYS if _is_path(arguments.get(key))), None)
        file = self._file(arguments.pop(path)) if path else None
        shown = _shown_arguments(arguments)
        failed = output is not None and (output.is_error or _REFUSAL.match(output.text) is not None)
        acts = _ACTION.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()) is not None
        if file and acts:
            shown = {}
        state = self.wording.failed if failed else self.wording.done if acts and output else ""
        listed = ", ".join(shown.values())
        heading = f"{ref} {name}" + (f"({listed})" if listed else "") + (f" {state}" if state else "")
        source = Note(heading, file, tuple(exact_values(listed)), ACTION_WORTH * (acts and not file), RETURNED)
        self.add(source, interest.USED)
        rest = {key: value for key, value in arguments.items() if shown.get(key) != value and key not in _REMARK_KEYS}
        self._given({key: value for key, value in rest.items() if key not in shown or key in _COMMAND_KEYS}, source)
        if output:
            self._output(output.text, source)
        if call and output and not acts and not failed and len(call.arguments) < MOST_CHARACTERS:
            self.latest.append(((call.name, repr(document or call.arguments)), source))

    def _file(self, path: str) -> Note:
        return self.add(Note(path, None, (path,), style=CALLS), interest.USED)

    def _given(self, arguments: dict[str, object], source: Note) -> None:
        if arguments:
            given = self.add(Note(self.wording.given, source, style=RECORD))
            first = len(self.notes)
            if all(isinstance(value, str) for value in arguments.values()):
                self.text("\n".join(map(str, arguments.values())), given, interest.WRITTEN)
                return
            RecordReader(lambda text, note: self.text(text, note, interest.WRITTEN), self.notes).read(arguments, given)
            self.sight((value for note in self.notes[first:] for value in note.values), interest.WRITTEN)

    def _output(self, text: str, source: Note) -> None:
        if (document := parsed(text)) is None:
            self.text(text, source)
            return
        first, reader = len(self.notes), RecordReader(self.text, self.notes)
        reader.read(document, source)
        self.sight((value for note in self.notes[first:] for value in note.values), interest.RETURNED)
        self.sight(reader.identities, interest.OFFERED)
        self.latest += reader.fields

    def speaker(self, ref: str, who: str) -> Note:
        return self.add(Note(f"{ref} {who}", style=CLAUSES))


def clipped(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    head, tail = text[: MOST_CHARACTERS * 3 // 4], text[-MOST_CHARACTERS // 4 :]
    return head.rpartition(" ")[0] + "\n" + tail.partition(" ")[2]  # half a value would be a wrong one


def _is_path(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) < 300 and value.isprintable() and "<" not in value


def _shown_arguments(arguments: dict[str, object]) -> dict[str, str]:
    """The few arguments by which a reader can tell this call from others."""
    shown = {}
    for key, value in arguments.items():
        if key in _COMMAND_KEYS and isinstance(value, str) and value.strip():
            line = value.strip().partition("\n")[0].replace("</", "< /")
            whole = line == value.strip() and len(line) <= LONGEST_COMMAND
            shown[key] = line if whole else line[:LONGEST_COMMAND].rpartition(" ")[0] + " …"
        elif key not in _REMARK_KEYS and field_text(key) and (text := field_text(value)):
            shown[key] = f"{key}={text}" if text.replace(".", "").isdigit() or isinstance(value, bool) else text
    return dict(islice(shown.items(), MOST_ARGUMENTS))
