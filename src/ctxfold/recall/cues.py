"""The turns of phrase, English and Chinese, that hint at what a message wants of the past.

They add to the evidence of its words. None depends on case or on a question mark.
"""

from __future__ import annotations

from functools import cache

from ctxfold.history import Voice
from ctxfold.text.dates import pattern
from ctxfold.text.words import search_terms

# The words of asking, as against the words of what is asked about.
_FRAMING = """
remember recall remind say tell mention talk discuss ask earlier before previously ago again back last first other one
ones else kind type sort thing something anything many much often long please exactly ever know think get go
more sure continue ok okay thanks yes no not now let give explain describe wonder curious need want like
记得 之前 以前 先前 刚才 上次 前面 说 说过 提到 提过 提及 告诉 聊 聊过 讨论 事情 时候 一共 几次 哪家 哪种 哪天
哪里 哪儿 来着 另 另一个 还有 其他 时 中 后 是否 有没有 请问 关于 一次 是不是
继续 谢谢 好 好的 帮 帮我 知道 想 想知道
"""
# The same, in a message that asks for an overview.
_OVERVIEW_FRAMING = """
summary summarize summarise recap overview rundown timeline chronological chronologically sum up far over time catch
order sequence topic subject everything conversation chat session thread discussion cover bring raise come list main
key point brief short quick whole entire write make
总结 回顾 梳理 概括 归纳 汇总 复盘 顺序 先后 先后顺序 时间 时间线 按 按照 到
聊天 对话 谈 些 啥 话题 内容 所有 全部 整个 咱们 列出 问题 提出 问 这次 今天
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

START = "|".join(
    (
        r"\b(?:my|our|your) (?:very )?first (?:question|message|answer|request)",
        r"\bfirst (?:thing|question) (?:i|we|you)\b",
        r"\b(?:start|beginning) of (?:this|our|the) (?:chat|conversation)",
        rf"(?:一开始|最开始|最初)我?{_HAN_SAID}|[我你][^，。]{{0,3}}第一(?:个问题|句话|条消息)",
    )
)
LOOKS_BACK = "|".join(
    (
        r"\b(?:you|u) (?:still )?(?:remember|recall)\b|(?<!t )\bremember (?:when|what|how|the|that time|my|our)\b",
        r"\bremind me (?!to\b|in\b|at\b|tomorrow\b)|\bi (?:forg[eo]t|can['’]?t remember|don['’]?t remember) (?:wh|how)",
        rf"\bdid(?:n['’]t)? (?:i|we|you) (?:ever |already |first )?{_SAY}\b",
        rf"\b(?:have|had) (?:i|we) (?:ever |already )?{_SAID}\b|\b(?:i|we|you){_BETWEEN} {_SAID}\b",
        r"\bfrom (?:earlier|before)\b|\b(?:last time|the other day|a while (?:ago|back))\b",
        r"\b(?:go|going|get|getting|come|coming) back to (?:the|my|our|that)\b",
        r"\b(?:earlier|previously)(?:\W*$| (?:i|we|you)\b)|\bwhat (?:was|were) .{1,60} again\b",
        r"\b(?:my|our|your) (?:earlier|original) (?:question|message|answer|request|plan|idea)",
        START,
        rf"还记得|记不记得|记得吗|来着|回到(?:之前|刚才|前面)|[我你咱][^，。]{{0,4}}{_HAN_SAID}过",
        rf"{_HAN_EARLIER}[^，。,]{{0,6}}(?:{_HAN_SAID}[^，。,]?[的过]|那[个家份本段条次])",
        rf"[我你咱]们?{_HAN_EARLIER}[^，。,]{{0,4}}{_HAN_SAID}",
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
_HOW_TO = r"\bhow (?:to|(?:do|can|should) (?:i|we))\b|怎么办|该怎么"
_BY_USER = rf"\b(?:did|have|had) i\b|\bi{_BETWEEN} {_SAID}\b|\bmy\b|我[^你您，。]{{0,4}}{_HAN_SAID}|我的"
_BY_ASSISTANT = (
    rf"\b(?:did|had) you\b|\byou{_BETWEEN} {_SAID}\b|\byour\b|[你您][^我，。]{{0,4}}{_HAN_SAID}[^，。]?[的过了]"
)
# A short message that leans on the turn before it.
FOLLOWS_UP = "|".join(
    (
        r"^\W*(?:(?:ok(?:ay)?|thanks|right)\W+)?(?:and|but|also|(?:what|how) about|what else|anything else)\b",
        r"\bthat\b(?! (?:the|an?|my|i|we|you)\b)",
        r"\b(?:it|those|them|they|he|she|him|her|his|there|then|ones?|other)\b",
        r"^\W*(?:那|还有|另)|呢\W*$|[他她它]|[那这][个些家次]",
    )
)
_OVERVIEW = "|".join(
    (
        r"\b(?:summar(?:y|i[sz]e)|recap|overview|rundown|timeline|chronolog\w+|sum up|so far|over time|catch me up)\b",
        r"\b(?:(?:what|which) (?:order|sequence|topics|subjects)|in order\b(?! to))",
        r"\beverything (?:that )?(?:i|we|you)\b",
        r"\bwhat (?:have|did) we (?:been )?(?:talk|discuss|cover|do)",
        r"总结|回顾|梳理|概括|归纳|汇总|复盘一下|顺序|先后|时间线|(?:聊|讨论|谈)[了过]?些?(?:什么|啥|哪些)|哪些话题",
    )
)
_POINTS_AT_TEXT = (
    r"\b(?:it|this|that|these|above)\b(?! (?:whole |entire )?(?:chat|conversation|session|thread))|[这那上][篇段面个]"
)
_ADDRESSED = r"(?:\b(?:hey|hi|hello|thanks|thank you|bye)\b,? |, )([a-z]+)(?=[,.!])|^([a-z]+)(?=[,!] )"
US = r"\b(?:i|my|we|our|chat|conversations?)\b|(?<![帮给])我|咱|对话|聊"


@cache
def framing_terms(*, of_overview: bool = False) -> frozenset[str]:
    """Chinese words are listed as the segmenter gives them, so that reading English does not load it."""
    words = (_FRAMING + _OVERVIEW_FRAMING * of_overview).split()
    return frozenset((*words, *search_terms(" ".join(filter(str.isascii, words)))))


def called_out(text: str) -> str:
    """The words that stand apart as a name does in "Thanks, Ann!"."""
    return " ".join(name for names in pattern(_ADDRESSED).findall(text) for name in names)


def wants_overview(text: str, *, has_subject: bool) -> bool:
    """Whether it asks for a summary or an order of events, and not of a text that it points at."""
    return has(_OVERVIEW, text) and (has_subject or not has(_POINTS_AT_TEXT, text))


def is_personal(text: str) -> bool:
    return has(_PERSONAL, text) and not has(_HOW_TO, text)


def voice_asked_for(text: str) -> Voice | None:
    if has(_BY_ASSISTANT, text):
        return Voice.ASSISTANT
    return Voice.USER if has(_BY_USER, text) else None


def has(form: str, text: str) -> bool:
    return bool(pattern(form).search(text))
