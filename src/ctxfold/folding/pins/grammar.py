"""What a language has to say about itself for its instructions to be found. Each language fills in one `Grammar`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from ctxfold.text.patterns import lazy


class Kind(Enum):
    """What a clause does. The first kind that fits wins."""

    RETRACTION = auto()  # "forget what I said about tabs"
    WAIVER = auto()  # "no need to run the tests any more": lifts a demand
    PERMISSION = auto()  # "you can use emojis now": lifts a ban
    RULE = auto()  # "always answer in French": says itself that it lasts
    LIMIT = auto()  # "I'm allergic to nuts", "the budget is 5000"
    PREFERENCE = auto()  # "I prefer trains"
    FACT = auto()  # "the project is called Phoenix"
    UPDATE = auto()  # "move the release to March 13": gives a new value
    DIRECTION = auto()  # "don't touch the tests": lasts unless something ties it to the moment
    LIKING = auto()  # "I love jazz": as often small talk as guidance


REVOKING = (Kind.RETRACTION, Kind.WAIVER, Kind.PERMISSION)
# These are instructions only where there is a pin for them to act on.
DEPENDENT = (Kind.WAIVER, Kind.PERMISSION, Kind.UPDATE)
FIRM = (Kind.RULE, Kind.LIMIT, Kind.DIRECTION)


class Cue:
    """The forms that one kind of clause takes, each matched at its start.

    A form may come with signs, "never|always": pieces of text of which a clause must hold one to have that form. It
    is then neither compiled nor tried for other clauses, so an ordinary message pays for few of the forms.
    """

    def __init__(self, *forms: str | tuple[str, str]) -> None:
        signed = (("", form) if isinstance(form, str) else form for form in forms)
        self._forms = [(signs.split("|"), lazy(form)) for signs, form in signed]

    def matches(self, clause: str) -> bool:
        holds = f" {clause} ".__contains__
        return any(any(map(holds, signs)) and form.match(clause) for signs, form in self._forms)


@dataclass(frozen=True)
class Grammar:
    """Patterns read a clause after `plain` has spelt it out, except `clause_break`, which reads it as typed."""

    plain: Callable[[str], str]
    topic: Callable[[str], tuple[str, ...]]  # what a clause is about, without the words that make it an instruction
    clause_break: re.Pattern[str]
    opener: re.Pattern[str]  # "ok so please", which is skipped
    cues: Mapping[Kind, Cue]
    notice_rule: re.Pattern[str]  # a rule if a system notice says it, though a user would mean it only once

    idiom: re.Pattern[str]  # has the form of an instruction and is none
    momentary: re.Pattern[str]  # "this time"
    question: re.Pattern[str]
    request: re.Pattern[str]  # asks for one piece of work
    reported: re.Pattern[str]  # what follows is somebody else's words, or is only supposed
    conclusion: re.Pattern[str]  # "so", with which the user's own words resume
    condition: re.Pattern[str]
    reason: re.Pattern[str]
    narration: re.Pattern[str]  # the subject of a clause, with which a clause that `shares_subject` is read
    personal: re.Pattern[str]  # "I", "our", "please": the user is speaking
    shares_subject: re.Pattern[str]
    points_back: re.Pattern[str]  # needs the sentence before it
    follows_on: re.Pattern[str]  # explains or qualifies the sentence before it

    negation: re.Pattern[str]
    change: re.Pattern[str]  # "actually", "now"
    addition: re.Pattern[str]  # "also"
    mention: re.Pattern[str]  # speaks of an instruction, as "what I said about tabs" does, without giving it
    several: re.Pattern[str]  # "or"
    rejected: re.Pattern[str]  # group 1 is the "tabs" of "spaces instead of tabs"
    settings: Mapping[str, re.Pattern[str]]  # what has one value at a time; any groups say whose it is


def any_of(words: str) -> str:
    """A pattern for any entry of a comma-separated list, the longest first."""
    entries = [entry.strip() for entry in re.split(r",(?![\d}])", words) if entry.strip()]
    return f"(?:{'|'.join(sorted(entries, key=len, reverse=True))})"


def either(*patterns: str) -> re.Pattern[str]:
    return lazy("|".join(f"(?:{pattern})" for pattern in patterns))
