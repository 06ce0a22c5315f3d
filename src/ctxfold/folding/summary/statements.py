"""Picking out the sentences of a message that say something, and telling what each does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum

from ctxfold.text.patterns import lazy
from ctxfold.text.sentences import sentences
from ctxfold.text.words import is_chinese

LONGEST_SENTENCE = 320  # characters, of which a Chinese one counts as three
MOST_SENTENCES = 60  # read from one message


class Act(Enum):
    ASKED = "asked"  # by the user: a question or a task
    TOLD = "told"  # by the user: anything else
    DECIDED = "decided"
    FOUND = "found"
    DONE = "done"
    OPEN = "open"  # still to do, or waiting for someone
    SAID = "said"  # by the assistant: anything else


def _any_of(english: str, chinese: str, start: str = r"\b") -> re.Pattern[str]:
    return lazy(rf"{start}(?:{english})\b|{chinese}", re.IGNORECASE)


# Courtesy that opens a sentence. What follows it may still say something.
_OPENER = lazy(
    r"(?:(?:thought|ok(?:ay)?|sure|great|perfect|good|excellent|thanks|thank you|hi|hello|hey|wow|oh|ah|alright|right"
    r"|got it|understood|noted|of course|certainly|absolutely|well|so|also|morning"
    r"|好的?|好嘞|收到|明白了?|嗯+|谢谢你?|[你您]好|没问题|当然|对了|另外)\s*[,!:，！：—]\s*)+",
    re.IGNORECASE,
)
_COURTESY = _any_of(
    r"thanks|thank you|you['’]re (?:very )?welcome|(?:happy|glad) to|let me know|feel free|anything else"
    r"|hope (?:this|that|you)|I (?:now )?have (?:an? |the )?(?:\w+ ){0,2}(?:understanding|picture|context)"
    r"|sorry|apologi[sz]e|good (?:question|morning|luck|point|catch)|great (?:question|to)|have a (?:great|good|nice)"
    r"|how are you|no problem|my pleasure|appreciate|(?:sounds?|that['’]s) (?:good|great|awesome|amazing)|makes sense"
    r"|I understand|(?:absolutely|you['’]re) right",
    "谢谢|感谢|不客气|辛苦|抱歉|不好意思|很高兴|随时(?:告诉|找|联系|问|叫)"
    "|希望.{0,8}帮|还有(?:什么|其他|别的)|祝[你您]|好问题|知道了",
)
_NARRATION = lazy(  # announces a step, whose outcome is what matters
    r"(?:(?:now|next|first|then|finally),? )?"
    r"(?:let me|let['’]s|I(?:['’]ll| will| need to| should| am going to|['’]m going to))\b"
    r"|now,? (?:add|update|run|check|fix|create|write|read|remove|build|test)\b|I can (?:help|assist)\b|wait,"
    r"|here(?: is|['’]s| are)\b|我(?:先|来|再|去|这就|马上)|让我|稍等|下面是|以下是",
    re.IGNORECASE,
)
_REQUEST = lazy(
    r"[?？]$|\b(?:please|can you|could you|I(?: want| need| would like|['’]d like)|help me)\b"
    r"|请|帮我|麻烦|我想|我要|能不能"
    r"|^(?:add|book|build|cancel|change|check|create|draft|explain|find|fix|give|implement|look|make|read|remove|run"
    r"|send|show|summari[sz]e|tell|update|work|write)\b",
    re.IGNORECASE,
)
_DECISION = _any_of(
    r"decided|agreed|go(?:ing)? with|go ahead|we(?:['’]ll| will)|let['’]s|settled on|chose|approved?|recommend|instead",
    "决定|就[选定用按]|定了|确定|同意|建议|推荐|采用|改[为成到]",
)
_OPEN = _any_of(
    r"still (?:needs?|to|open|have to|fail\w*|missing|waiting)|not yet|to-?do|remains? (?:to|open)|pending|outstanding"
    r"|(?:is|are|am|be) waiting (?:for|on)|next steps?|blocked|unresolved"
    r"|(?:has|have)(?:n['’]t| not) (?:been|yet)|left to do",
    "还没有?(?:[订发办付做写定改]|联系|确认|完成|收到|处理|解决|开始)|尚未|待办|待定|待确认|还需要?|还差|下一步|仍需|未完成",
)
_DONE = lazy(
    r"\b(?:(?:has|have) been|I(?:['’]ve| have)|successfully|(?:is|are) now) (?:\w+ly |now |also )?"
    r"(?!located|noticed|looked|checked|reviewed|identified)(?:\w+ed|sent|written|made|set|done)\b"
    r"|^(?:I )?(?:added|booked|cancell?ed|committed|created|deployed|done|fixed"
    r"|implemented|merged|removed|sent|updated)\b"
    r"|\b(?:is|are) (?:done|complete|finished|booked|fixed|merged|deployed)\b(?! by)"
    r"|\btests (?:now )?pass(?:ed)?\b"
    r"|已经?(?:为[你您]|帮[你您])?"
    r"(?:完成|提交|发[送出给]|预[订定]|取消|修[复改]|更新|创建|保存|部署|支付|下单|登记|锁定)|[订改写做发]好了",
    re.IGNORECASE,
)
_FINDING = _any_of(
    r"because|caused?|due to|driven by|turns? out|found|shows?|means|the (?:problem|issue|bug|reason|fix|answer|result)"
    r"|confirm(?:s|ed)|in short|overall",
    "因为|原因|由于|导致|发现|结果|结论|总的来说|主要|问题[在是出]",
)
_CONDITION = _any_of("if|once|when|until|unless", "如果|要是|一旦")
_ASIDE = lazy(r" (?:after|before|because|since|which|that|whether|who) ")  # "…after the tests have been run"
_DENIAL = _any_of("nothing|not|never|none", "没有|未能|失败")
_POINTING = lazy(
    r"(?:it|its|that|this|these|those|they|he|she|both|neither|but|and|or|then|otherwise|the (?:first|second|other))\b"
    r"|(?:yes|no|with that),|.{0,30}\b(?:both|it|them|that|those)\W*$|[是对不]的?，|.{0,6}同意了"
    r"|[它他她]|这[样也就是些个]|那[样也是些个]|但是?|不过|其中|其次|否则|而且",
    re.IGNORECASE,
)
_WANTS = lazy(r"[?？]|\bplease (?:provide|confirm|tell|send|let me know (?:which|what|how))|请(?:提供|确认|告诉)", re.I)
_OFFER = _any_of("anything else|any other|further", "还有(?:什么|其他|别的)")
_MARKUP = lazy(r"^(?:[-*•>]|\d{1,2}[.)、])\s+")
_NOT_PROSE = lazy(r"^[#|<{}\[$]|</|[{};:：]$|\t|^\W*$| ==? |^\*\*[^*]*\*\*$")


def statements(text: str) -> Iterator[str]:
    """The sentences of the text's prose, without list markers and opening courtesies, and otherwise unaltered."""
    prose = "\n".join(text.split("```")[::2])
    found = sentences(prose)
    if len(found) > MOST_SENTENCES:
        found = found[: MOST_SENTENCES * 2 // 3] + found[-MOST_SENTENCES // 3 :]
    for sentence in found:
        sentence = _MARKUP.sub("", sentence)
        if opener := _OPENER.match(sentence):
            sentence = sentence[opener.end() :]
        if len(sentence) * (3 if is_chinese(sentence) else 1) <= LONGEST_SENTENCE and not _NOT_PROSE.search(sentence):
            yield sentence


def act_of(sentence: str, by_user: bool, has_values: bool) -> Act | None:
    """None for a sentence that a summary is better without."""
    if not has_values and _COURTESY.search(sentence):
        return None
    if by_user:
        return Act.ASKED if _REQUEST.search(sentence) else Act.DECIDED if _DECISION.search(sentence) else Act.TOLD
    if sentence.endswith(("?", "？")) or _NARRATION.match(sentence):
        return None
    if _CONDITION.search(sentence):
        return Act.SAID
    main = _ASIDE.split(sentence, maxsplit=1)[0]
    if _OPEN.search(main):
        return Act.OPEN
    if _DONE.search(main) and not _DENIAL.search(main):
        return Act.DONE
    return Act.DECIDED if _DECISION.search(main) else Act.FOUND if _FINDING.search(sentence) else Act.SAID


def asks_back(reply: str) -> bool:
    """Whether a reply ends by asking for something, so that the request still stands."""
    last = reply.rstrip()[-LONGEST_SENTENCE:].rpartition("\n")[2]
    return _WANTS.search(last) is not None and not _OFFER.search(last)


def leans_on_another(sentence: str) -> bool:
    """Whether it opens by pointing back, and so says little once the sentence before it is gone."""
    return _POINTING.match(sentence) is not None
