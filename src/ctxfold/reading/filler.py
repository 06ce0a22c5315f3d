"""Telling a bare acknowledgement from a short message that answers or approves something."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from ctxfold.text.patterns import lazy

_LONGEST = 120  # characters; anything longer says something
# How far from the end of a message, in characters, these still wait for an answer. A list may follow a question.
_QUESTION_REACH = 4000
_PROPOSAL_REACH = 400

_ASSENTS = """
ok, okay, okey, k, kk, alright, all right, right, sure, fine, good, great, cool, nice, perfect, awesome, excellent,
wonderful, sounds good, looks good, makes sense, that makes sense, got it, gotcha, i see, understood, i understand,
noted, roger, roger that, will do, no problem, yes, yeah, yep, yup, mhm, uh huh, 👍, 👌, ✅,
好, 好的, 好滴, 好嘞, 行, 可以, 嗯, 恩, 对, 是的, 没问题, 收到, 明白, 了解, 懂, 知道, 清楚, 不错, 很好, 太好了, 太棒了
"""
_COURTESIES = """
thanks, thank you, thx, ty, tks, cheers, many thanks, appreciated, appreciate it, i appreciate it, good to know,
helpful, that helps, that's helpful, you're welcome, my pleasure, no worries, glad to help, happy to help,
hi, hello, hey, good morning, 你好, 您好, oh, ah, hm,
wow, lol, ha, 🙏, 😊, 🙂, 😀, 😄, ❤,
谢谢, 谢, 多谢, 感谢, 辛苦, 不客气, 不用谢, 哦, 噢, 哈, 原来如此
"""
# These go with an acknowledgement and are none by themselves.
_TRIMMINGS = """
so much, very much, a lot, again, much, very, really, then, for that, for the help, for your help, for the info,
我, 你, 您, 已经, 已, 非常, 十分, 了, 啦, 啊, 呀, 哒, 的, 吧, 的帮助
"""

_REPEATS = re.compile(r"(\D)\1+")
_QUESTION = lazy(r"\?(?!\w)|？|[吗么呢][。！!]?$", re.MULTILINE)
_PROPOSAL = lazy(
    r"\b(?:confirm|approv(?:e|al)|permission|go-ahead|shall i|should i|y/n|yes/no|say the word"
    r"|(?:want|like) me to|if you(?:'d| would)? (?:like|want|agree|prefer|wish)|unless you"
    r"|let me know (?:whether|which)"
    r"|i(?:'d| would)? (?:can|could|suggest|propose|recommend|plan to|intend to|am going to|am about to)"
    r"|i(?:'ll| will|'m going to|'m about to)|we (?:can|could|should)|let's|(?:my|the) plan|proceed)\b"
    r"|确认|是否|要不要|同意|批准|建议|我(?:将|会|可以|打算|准备|计划)|接下来|如果(?:你|您)?(?:需要|愿意)|的话",
    re.IGNORECASE,
)
_CLOSING_OFFER = lazy(
    r"(?:let me know if you (?:have|need) any"
    r"|how (?:can|may) i (?:help|assist)|hope (?:this|that) helps|is there anything else|anything else)"
    r"[^.?!\n]{0,80}[.?!]?"
    r"|(?:还有(?:什么|其他|别的)|有什么可以帮)[^。？！\n]{0,30}[。？！]?",
    re.IGNORECASE,
)


def carries_nothing(text: str, before: str, acknowledgements: Sequence[str] | None = None) -> bool:
    """Whether a message is empty, or a bare acknowledgement of the message `before` it.

    `acknowledgements` takes the place of the built-in list.
    """
    if not text.strip():
        return True
    if len(text) > _LONGEST or "?" in text or "？" in text:
        return False
    said = _squeezed(text)
    ending = before[-_QUESTION_REACH:].replace("’", "'")
    if acknowledgements is not None:
        bare = _made_of(said, _phrases(tuple(acknowledgements)))
    else:
        bare = _made_of(said, _EVERYTHING) and not _made_of(said, _ONLY_TRIMMINGS)
        # "Thanks" declines an offer of more help, where "yes" takes it up.
        if bare and _made_of(said, _ONLY_COURTESIES):
            ending = _CLOSING_OFFER.sub("", ending)
    return bare and not (_QUESTION.search(ending) or _PROPOSAL.search(ending[-_PROPOSAL_REACH:]))


def offers_more_help(sentence: str) -> bool:
    return _CLOSING_OFFER.search(sentence) is not None


def _squeezed(text: str) -> str:
    """The text without case, spaces, punctuation or drawn-out letters, so that "Okkk, THANKS!" is "okthanks"."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return _REPEATS.sub(r"\1", "".join(filter(_is_sign, plain)))


@lru_cache(maxsize=4096)
def _is_sign(char: str) -> bool:
    return char.isalnum() or unicodedata.category(char) == "So"


@lru_cache(maxsize=16)
def _phrases(phrases: tuple[str, ...]) -> frozenset[str]:
    return frozenset(filter(None, map(_squeezed, phrases)))


@lru_cache(maxsize=16)
def _longest(phrases: frozenset[str]) -> int:
    return max(map(len, phrases), default=0)


def _made_of(said: str, phrases: frozenset[str]) -> bool:
    """Whether `said` is one or more of the phrases in a row."""
    ends, longest = {0}, _longest(phrases)
    for start in range(len(said)):
        if start > max(ends):
            return False
        if start in ends:
            # Squeezing merges the last letter of one phrase with the same letter opening the next.
            for first in (start, start - 1) if start else (0,):
                ends.update(end for end in range(start + 1, first + longest + 1) if said[first:end] in phrases)
    return bool(said) and len(said) in ends


_ONLY_TRIMMINGS = _phrases(tuple(_TRIMMINGS.split(",")))
_ONLY_COURTESIES = _ONLY_TRIMMINGS | _phrases(tuple(_COURTESIES.split(",")))
_EVERYTHING = _ONLY_COURTESIES | _phrases(tuple(_ASSENTS.split(",")))
