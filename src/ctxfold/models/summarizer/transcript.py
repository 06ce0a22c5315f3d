"""Rounds as text for the summarizer to read, in chunks that fit its window."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from ctxfold.history import Call, Entry, Round, Voice
from ctxfold.reading.rounds import rounds_of
from ctxfold.reading.voices import words_of
from ctxfold.reducers import reduce
from ctxfold.text.json_codec import dump_json, json_or
from ctxfold.text.secrets import mask_secrets
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.tokens import tokenizer

# The most that is read of one text. What is longer goes through its reducer first.
SPEECH_TOKENS, OUTPUT_TOKENS, CALL_TOKENS = 8000, 1500, 400
# A list of refs is paid for in full, so it names only the largest rounds, by as little as tells them apart.
MOST_LISTED_ROUNDS, LISTED_CHARACTERS = 120, 60

Reducers = Sequence[Callable[..., str | None]]

_KEYS = re.compile(r'"\w+": |\\[n"]|[{}"]')
_SPEAKERS = re.compile(r"<(?=/?(?:user|assistant|notice|call|result)\b)", re.IGNORECASE)


class Transcript:
    def __init__(self, question: str, reducers: Reducers) -> None:
        """Long texts are reduced for the request that was being worked on: at first, `question`."""
        self._question, self._reducers = question, reducers

    def chunks(self, entries: Sequence[Entry], room: int) -> Iterator[tuple[str, int]]:
        """Whole rounds that fit the room, with their last entry, which is 0 for the start of a round that does not.

        Rounds are reduced only as they are reached, so a job that is stopped early has cost little.
        """
        chunk, size, through = "", 0, 0
        for round_ in rounds_of(entries):
            text = "\n".join(self._lines(round_))
            if through and size + tokenizer().count(text) >= room:
                yield chunk.strip(), through
                chunk, size = "", 0
            while (head := tokenizer().head(text, room)) != text:
                end = max((start for start, _ in sentence_spans(head) if start > len(head) // 2), default=len(head))
                yield text[:end], 0
                text = text[end:]
            chunk, size, through = f"{chunk}\n{text}", size + tokenizer().count(text) + 1, round_.entries[-1].number
        yield chunk.strip(), through

    def _lines(self, round_: Round) -> Iterator[str]:
        for entry in round_.entries:
            message = entry.message
            for output in round_.outputs:
                if output.entry is entry:
                    text = self.reduced(output.text, OUTPUT_TOKENS, output.ref, output.call)
                    yield _tagged(output.ref, "result", f"(failed) {text}" if output.is_error else text)
            text = words_of(entry) if entry.voice in (Voice.USER, Voice.ASSISTANT) else message.text
            if entry.voice is Voice.USER:
                self._question = text[:2000]
            if entry.voice not in (Voice.TOOL, Voice.STANDING) and (text or message.attachments):
                most = OUTPUT_TOKENS if entry.voice is Voice.NOTICE else SPEECH_TOKENS
                said = (self.reduced(text, most, entry.ref), *(f"[{name}]" for name in message.attachments))
                yield _tagged(entry.ref, entry.voice.value, " ".join(said))
            for call in message.calls:
                yield _tagged(entry.ref, "call", self.reduced(call_text(call), CALL_TOKENS, entry.ref))

    def reduced(self, text: str, tokens: int, ref: str, call: Call | None = None) -> str:
        """Secrets are masked first, since a part of one that a reducer left would not be known for one."""
        text, custom = mask_secrets(text), self._reducers if call else ()
        return reduce(text, tokens, ref=ref, tokenizer=tokenizer(), question=self._question, call=call, custom=custom)


def listed_refs(entries: Sequence[Entry]) -> str:
    """Tells a model which ref each message has that it sees whole. It shows no tool's output, only the calls."""
    rounds = [round_ for round_ in rounds_of(entries) if round_.voice in (Voice.USER, Voice.ASSISTANT)]
    rounds.sort(key=lambda round_: (round_.voice is Voice.USER, size_of(round_.entries)))
    lines = []
    for round_ in sorted(rounds[-MOST_LISTED_ROUNDS:], key=lambda round_: round_.start):
        speaker = round_.entries[-1]
        if not round_.calls:
            lines.append(f"{speaker.ref} {round_.voice.value}: {_ends(words_of(speaker))}")
        for call in round_.calls:
            caller = next((entry for entry in round_.entries if call in entry.message.calls), round_.entries[0])
            arguments = _KEYS.sub(" ", call_text(call).removeprefix(call.name))
            results = "".join(f" → {output.ref}" for output in round_.outputs if output.call == call)
            lines.append(f"{caller.ref} {call.name} {_ends(arguments)}{results}")
    return "\n".join(lines)


def _ends(text: str) -> str:
    """Commands and paths often open alike."""
    text, half = " ".join(text.split()), LISTED_CHARACTERS // 2
    return text if len(text) <= LISTED_CHARACTERS else f"{text[:half]}…{text[-half:]}"


def size_of(entries: Sequence[Entry]) -> int:
    """About as many tokens as the summarizer would read of them."""
    return sum(min(e.message.tokens, OUTPUT_TOKENS if e.voice is Voice.TOOL else SPEECH_TOKENS) for e in entries)


def call_text(call: Call) -> str:
    """Without escapes for Chinese, which a small model cannot read."""
    arguments = json_or(call.arguments)
    return f"{call.name} {call.arguments if arguments is None else dump_json(arguments, spaced=True)}"


def _tagged(ref: str, speaker: str, text: str) -> str:
    """A tool's output cannot pass for the user's words."""
    return f"{ref} <{speaker}>{_SPEAKERS.sub('&lt;', text)}</{speaker}>"
