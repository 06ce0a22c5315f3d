"""The turns of phrase, English and Chinese, that tell what a message wants of the past."""

from __future__ import annotations

from functools import cache

from ctxfold.history import Voice
from ctxfold.text.dates import pattern
from ctxfold.text.sentences import sentences
from ctxfold.text.words import search_terms

SHORT_SENTENCES = 3

# The words of asking, as against the words of what is asked about.
_FRAMING = """
remember recall remind say tell mention talk discuss ask earlier before previously ago again back last first other one
ones else kind type sort thing something anything many much often long please exactly ever likely know think get go
more sure continue ok okay thanks yes no not now let give explain describe
记得 之前 以前 先前 刚才 上次 前面 说 说过 提到 提过 提及 告诉 聊 聊过 讨论 具体 进行 事情 时候 一共 几次 哪家 哪种 哪天
来着 另 另一个 还有 其他 时 中 后 是否 有没有 请问 主要 涉及 关于 相关 发生 分别 为止 目前 一次 是不是
继续 谢谢 好 好的 帮 帮我
"""
_SAID = (
    r"(?:said|told|mentioned|discussed|talked|spoke|agreed|decided|settled|chose|picked|suggested|recommended"
    r"|promised|gave|shared|sent|pasted|showed|asked|wrote|listed|described|proposed|came up with)"
)
_SAY = (
    r"(?:say|tell|mention|discuss|talk|agree|decide|settle|choose|pick|suggest|recommend|promise|give|share|send"
    r"|paste|show|ask|write|list|describe|propose|call|name)"
)
_HAN_SAID = r"(?:说|提|聊|讲|问|写|发|给|定|选|告诉|讨论|推荐|建议|商量|决定)"
_BETWEEN = r"(?:['’](?:ve|d))?(?: (?:have|had|already|just|once|ever|first|originally|both))?"
_HAN_EARLIER = r"(?:之前|以前|先前|此前|前面|早先|当时|当初|最初|一开始|最开始|上次|上回|那次|那天)"

_START = "|".join(
    (
        r"\b(?:my|our|your) (?:very )?first (?:question|message|answer|request)",
        r"\bfirst (?:thing|question) (?:i|we|you)\b",
        r"\b(?:start|beginning) of (?:this|our|the) (?:chat|conversation)",
        rf"(?:一开始|最开始|最初)我?{_HAN_SAID}|[我你][^，。]{{0,3}}第一(?:个问题|句话|条消息)",
    )
)
_LOOKS_BACK = "|".join(
    (
        r"\b(?:you|u) (?:still )?(?:remember|recall)\b|(?<!t )\bremember (?:when|what|how|the|that time|my|our)\b",
        r"\bremind me (?!to\b|in\b|at\b|tomorrow\b)|\bi (?:forg[eo]t|can['’]?t remember|don['’]?t remember) (?:wh|how)",
        rf"\bdid(?:n['’]t)? (?:i|we|you) (?:ever |already |first )?{_SAY}\b",
        rf"\b(?:have|had) (?:i|we) (?:ever |already )?{_SAID}\b|\b(?:i|we|you){_BETWEEN} {_SAID}\b",
        r"\bfrom (?:earlier|before)\b|\b(?:last time|the other day|a while (?:ago|back))\b",
        r"\b(?:go|going|get|getting|come|coming) back to (?:the|my|our|that)\b",
        r"\b(?:earlier|previously)(?:\?| (?:i|we|you)\b)|\bwhat (?:was|were) .{1,60} again\b",
        r"\b(?:my|our|your) (?:earlier|original) (?:question|message|answer|request|plan|idea)",
        _START,
        rf"还记得|记不记得|记得吗|来着|回到(?:之前|刚才|前面)|[我你咱][^，。]{{0,4}}{_HAN_SAID}过",
        rf"{_HAN_EARLIER}[^，。,]{{0,6}}(?:{_HAN_SAID}[^，。,]?[的过]|那[个家份本段条次])",
        rf"[我你咱]们?{_HAN_EARLIER}[^，。,]{{0,4}}{_HAN_SAID}",
    )
)
_ASKS = "|".join(
    (
        r"[?？][!！]?$|[吗呢]$",
        r"(?:什么|啥|哪|谁|多少|多久|几[个次点号天月岁位家]|是否|有没有|怎么样)[^，。！]{0,16}$",
        r"^\W*(?:wh(?:at|en|ere|ich|o|om|ose|y)|how|did|does|was|were|has|is|are|(?:do|have) (?:i|we|you))\b[^!]*$",
        r"^\W*(?:please )?(?:tell me|list|name|summari[sz]e|recap|find|look up|show me)\b",
        r"^(?:请|帮我)*(?:告诉我|列出|总结|回顾|[查找]一下)",
    )
)
_ASKS_WHEN = (
    r"\bwhen\b|\b(?:what|which) (?:day|date|month|year|time)\b|\bhow long\b|什么时候|何时|哪一?天|几[月号点]|多久"
)
_ADVICE = "|".join(
    (
        r"\b(?:should|can|could|shall) (?:i|we)\b|\bhow (?:to|do (?:i|we|you))\b",
        r"\b(?:would|do|can) you (?:suggest|recommend)",
        r"\b(?:can|could|would|will) you (?!tell|remind|check|confirm|list|find|look|summari)",
        r"\bwhat if\b|\bi(?:['’]d| would) like\b|怎么办|该怎么|应该|我要怎么|[请你]推荐(?![了的过])",
    )
)
_PERSONAL = "|".join(
    (
        r"\b(?:did|was|were|have|had|am) (?:i|we)\b|\b(?:my|our)\b",
        r"\b(?:wh(?:at|en|ere|ich|o)|how (?:many|much|often|long))\b[^.?]{0,30}\b(?:do|are) (?:i|we)\b",
        r"\b(?:wh(?:at|ere|ich|o)|how (?:many|much))(?:['’]d)?(?: \w+){0,2} (?:i|we) (?!should|can|could|need|want)",
        r"(?<![帮给请教诉替让])(?:我|咱)(?!想|要|该|应该|需要|可以|能|怎么|如何)",
    )
)
_BY_USER = rf"\b(?:did|have|had) i\b|\bi{_BETWEEN} {_SAID}\b|\bmy\b|我[^你您，。]{{0,4}}{_HAN_SAID}|我的"
_BY_ASSISTANT = (
    rf"\b(?:did|had) you\b|\byou{_BETWEEN} {_SAID}\b|\byour\b|[你您][^我，。]{{0,4}}{_HAN_SAID}[^，。]?[的过了]"
)
_FOLLOWS_UP = "|".join(
    (
        r"^\W*(?:(?:ok(?:ay)?|thanks|right)\W+)?(?:and|but|also|(?:what|how) about|what else|anything else)\b",
        r"\b(?:it|that|those|them|they|he|she|him|her|his|there|then|ones?|other)\b[^.]*\?",
        r"^\W*(?:那|还有|另)|呢\W*$|(?:[他她它]|[那这][个些家次])[^。]*(?:[?？吗]|什么|哪|多少)",
    )
)


@cache
def framing_terms() -> frozenset[str]:
    """Chinese words are listed as the segmenter gives them, so that reading English does not load it."""
    words = _FRAMING.split()
    return frozenset((*words, *search_terms(" ".join(filter(str.isascii, words)))))


def looks_back(text: str) -> bool:
    return _has(_LOOKS_BACK, text)


def question_in(text: str) -> str:
    """The sentences that ask. One in the middle of a long text is part of what was pasted."""
    parts = sentences(text)
    edges = parts if len(parts) <= SHORT_SENTENCES else (parts[0], *parts[-2:])
    return " ".join(sentence for sentence in edges if _has(_ASKS, sentence))


def asks_when(text: str) -> bool:
    return _has(_ASKS_WHEN, text)


def asks_for_start(text: str) -> bool:
    return _has(_START, text)


def wants_advice(text: str) -> bool:
    return _has(_ADVICE, text)


def is_personal(text: str) -> bool:
    return _has(_PERSONAL, text)


def voice_asked_for(text: str) -> Voice | None:
    if _has(_BY_ASSISTANT, text):
        return Voice.ASSISTANT
    return Voice.USER if _has(_BY_USER, text) else None


def follows_up(text: str, *, has_words: bool) -> bool:
    """Whether a short message leans on the turn before it. One with no words of its own must, if it asks at all."""
    return _has(_FOLLOWS_UP, text) or (not has_words and _has(_ASKS, text))


def _has(form: str, text: str) -> bool:
    return bool(pattern(form).search(text))
