"""Where a text stands in a request, or which message holds it, why it was left out and what would have kept it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from ctxfold.explain.advice import Advice, advice_for
from ctxfold.explain.matching import patterns_for, quote
from ctxfold.explain.reasons import Action, Reason, Reasons
from ctxfold.explain.request import FittedRequest, Piece, Section, pieces_of, strings_of
from ctxfold.folding import refs
from ctxfold.history import Entry
from ctxfold.history.log import Log

__all__ = ["Explanation", "FittedRequest", "OtherChat", "Section", "explain"]

MOST_SHOWN = 5  # of each list, in the text
_UNREAD = "thinking or another field"


class OtherChat(NamedTuple):
    number: int  # among the user's chats
    id: str
    log: Log


@dataclass(frozen=True, slots=True)
class Place:
    """Where the request has the text."""

    layer: str
    part: str
    ref: str
    quote: str


@dataclass(frozen=True, slots=True)
class Omission:
    """A stored message that holds the text, and is not sent with it."""

    ref: str
    part: str
    quote: str
    action: Action
    fold: int | None
    reason: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """Print it for an account in words."""

    text: str
    whole_words: bool  # False if it was found only inside longer words
    places: list[Place]
    left_out: list[Omission]  # the latest first
    advice: list[Advice]  # each would have kept it, by itself
    notes: list[str]
    original: str | None = None  # a ref that expands to the text, if the request lacks it

    @property
    def in_request(self) -> bool:
        return bool(self.places)

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "in_request": self.in_request, **asdict(self)}

    def __repr__(self) -> str:
        name = f'"{" ".join(self.text.split())}"' + ("" if self.whole_words else ", found only inside a longer word,")
        if self.places:
            parts = [f"{name} is in the request:\n{_listed([*map(_place, self.places)])}"]
        else:
            parts = [f"{name} is not in the request." if self.left_out else f"{name} was not found."]
        if self.left_out:
            lead = "It is also in messages that are not sent with it" if self.places else "It is in the history"
            before = [None, *self.left_out]
            parts.append(f"{lead}:\n{_listed([*map(_omission, self.left_out, before)])}")
        if self.advice:
            lead = "Each of these would have kept it" if len(self.advice) > 1 else "This would have kept it"
            parts.append(f"{lead}:\n{_listed([advice.text for advice in self.advice])}")
        parts.append("\n".join(self.notes))
        if self.original:
            parts.append(f"The original is stored as {self.original}. You can expand it, and so can the recall tool.")
        return "\n\n".join(filter(None, parts))


def explain(fitted: FittedRequest, text: str, other_chats: Iterable[OtherChat] | None = None) -> Explanation:
    """It looks for whole words, failing that for part of a word, and last in the fields that are not read as text.

    `other_chats` are those of the conversation's user. They are read only if the request lacks the words.
    """
    words, anywhere = patterns_for(text)
    pattern, places = words, _places(fitted, words)
    held = list(_held(fitted, words, places, unread=False))
    elsewhere = [] if places else list(_in_other_chats(fitted, words, other_chats or ()))
    for wider, unread in ((anywhere, False), (words, True)):
        if not (places or held or elsewhere):
            pattern, places = wider, _places(fitted, wider, unread=unread)
            held = list(_held(fitted, pattern, places, unread=unread))
    reasons = Reasons(fitted, pattern)
    left_out = [_omitted(piece, match, reasons.of(piece)) for piece, match in held] + elsewhere
    notes = _about_folded_tools(fitted, anywhere)
    if places:
        return Explanation(text, pattern == words, places, left_out, [], notes)
    advice, original = [], elsewhere[0].ref if elsewhere else None
    if held:
        piece, forced = held[0][0], any(past.fold.forced for past in reasons.folds)
        advice = advice_for(fitted, piece, reasons.of(piece), text, was_forced=forced)
        original = piece.ref if _expands_to(fitted, piece, pattern) else original
    elif not elsewhere:
        notes.append("No message of the conversation has these exact words. Try fewer of them, or a search.")
    if longer := _places(fitted, anywhere):
        notes.append(f"The request has it inside a longer word: {_place(longer[0])}")
    if fitted.unstored:
        notes.append(f"Not searched, since a store does not keep them: {', '.join(fitted.unstored)}.")
    if fitted.inputs.settings.user and other_chats is None:
        notes.append("The user's other chats were not searched; 'ctxfold explain' does that.")
    return Explanation(text, pattern == words, [], left_out, advice, notes, original)


def _about_folded_tools(fitted: FittedRequest, pattern: re.Pattern[str]) -> list[str]:
    if not (names := list(filter(pattern.search, fitted.inputs.tools_folded.names))):
        return []
    lead = "These tools are folded: the model has their names, and looks up their definitions. keep_tools keeps them."
    return [f"{lead}\n{_listed(names)}"]


def _omitted(piece: Piece, match: re.Match[str], reason: Reason) -> Omission:
    return Omission(piece.ref, piece.part, quote(match), reason.action, reason.fold, reason.text)


def _in_other_chats(fitted: FittedRequest, pattern: re.Pattern[str], chats: Iterable[OtherChat]) -> Iterator[Omission]:
    reasons = Reasons(fitted, pattern)
    for chat in chats:
        # Reading a message counts its tokens, so only those that may match are read.
        numbers = (n for n in reversed(chat.log.line) if pattern.search(strings_of(chat.log.record(n).raw)))
        for entry in map(chat.log.entry, numbers):
            for piece in pieces_of(replace(entry, chat=chat.number), chat.log):
                if match := pattern.search(piece.text):
                    yield _omitted(piece, match, reasons.in_other_chat(chat.id))


def _places(fitted: FittedRequest, pattern: re.Pattern[str], *, unread: bool = False) -> list[Place]:
    def among(sections: Iterable[Section]) -> list[Place]:
        return [Place(s.layer, s.part, s.ref, quote(match)) for s in sections if (match := pattern.search(s.text))]

    messages = fitted.request.messages
    if unread:
        return among(Section("hot", _UNREAD, "", strings_of(message.raw)) for message in messages)
    # The messages also have what the plan does not account for, such as the stand-in for a missing result.
    return among(fitted.sections) or among(Section("hot", "a message", "", refs.readable(m)) for m in messages)


def _held(
    fitted: FittedRequest, pattern: re.Pattern[str], places: Sequence[Place], *, unread: bool
) -> Iterator[tuple[Piece, re.Match[str]]]:
    """The stored texts that hold it and are not among the places: of the branch first, and the latest first."""
    if unread and places:
        return
    shown = {place.ref for place in places}
    for entry in _stored(fitted):
        pieces = [Piece(entry, None, _UNREAD, strings_of(entry.message.raw))] if unread else fitted.pieces(entry)
        for piece in pieces:
            if piece.ref not in shown and (match := pattern.search(piece.text)):
                shown.add(piece.ref)
                yield piece, match


def _stored(fitted: FittedRequest) -> Iterator[Entry]:
    """A message that stands on several branches comes once."""
    log = fitted.inputs.log
    yield from map(log.entry, (*reversed(fitted.line), *reversed(log.documents)))
    seen = {log.record(number).digest for number in fitted.line}
    for number in range(log.count, 0, -1):
        if log.depth(number) >= 0 and (digest := log.record(number).digest) not in seen:
            seen.add(digest)
            yield log.entry(number)


def _expands_to(fitted: FittedRequest, piece: Piece, pattern: re.Pattern[str]) -> bool:
    if piece.entry.depth >= 0 and not fitted.is_on_line(piece.entry.number):
        return False
    return pattern.search(refs.expand(piece.ref, fitted.inputs.log, fitted.line)) is not None


def _listed(items: list[str]) -> str:
    lines = items[:MOST_SHOWN]
    lines += [f"and {len(items) - MOST_SHOWN:,} more"] * (len(items) > MOST_SHOWN)
    return "\n".join("  " + line.replace("\n", "\n    ") for line in lines)


def _place(place: Place) -> str:
    return f"{place.layer}, {f'{place.ref} ({place.part})' if place.ref else place.part}: {place.quote}"


def _omission(omission: Omission, before: Omission | None) -> str:
    is_repeat = before is not None and before.reason == omission.reason
    reason = "For the same reason." if is_repeat else re.sub(r"(?<=\.) (?=[A-Z])", "\n", omission.reason)
    return f"{omission.ref} ({omission.part}): {omission.quote}\n{reason}"
