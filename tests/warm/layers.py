"""Writing the ledger or the summary of a whole history, as a fold would."""

from ctxfold.folding.ledger import Ledger
from ctxfold.folding.pins import instructions_in
from ctxfold.folding.summary import Summary
from ctxfold.folding.view import View
from ctxfold.history import Call, Entry, Message, Result, Role, Voice
from ctxfold.reading.rounds import rounds_of, voice_of
from ctxfold.text.tokens import tokenizer


def ledger(messages, room=600, question="", shown=""):
    return _written(Ledger(), messages, room, question, shown)


def summary(messages, room=300, question="", shown=""):
    return _written(Summary(), messages, room, question, shown)


def tokens(text):
    return tokenizer().count(text)


def line_with(text, piece):
    (line,) = (line for line in text.splitlines() if piece in line)
    return line


def _written(layer, messages, room, question, shown):
    entries = []
    for depth, message in enumerate(map(_read, messages)):
        entries.append(Entry(depth + 1, depth, message, voice_of(message, entries[-1] if entries else None)))
    for round_ in rounds_of(entries):
        said = round_.entries[0].message.text if round_.voice is Voice.USER else ""
        layer.absorb(round_, [instruction.text for instruction in instructions_in(said, {})])
    return layer.render(room, View(question, len(entries), (), shown, tokenizer()))


def _read(raw):
    if raw["role"] == "tool":
        return Message(raw, Role.TOOL, 0, results=(Result(raw["tool_call_id"], raw["content"], 0),))
    calls = tuple(Call(call["id"], **call["function"]) for call in raw.get("tool_calls", ()))
    return Message(raw, Role(raw["role"]), 0, raw["content"] or "", calls)
