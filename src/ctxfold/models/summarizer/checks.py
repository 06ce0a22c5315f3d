"""Judging a reply before it may stand in a request.

A reply that is no summary at all is rejected. Of any other, the sentences go that state a value which is not in the
source. That a sentence is true cannot be checked: the pins and the ledger are the safety net for that.
"""

from __future__ import annotations

import re
import unicodedata

from ctxfold.errors import ModelError
from ctxfold.models.summarizer import numbers
from ctxfold.models.summarizer.clients import Reply
from ctxfold.text.sentences import sentence_spans, sentences, whole_sentences, without_sentences
from ctxfold.text.tokens import MOST_CHARACTERS_PER_TOKEN, Tokenizer, encodable
from ctxfold.text.values import Kind, Value, find_values
from ctxfold.text.words import terms

LEAST_GROUNDED_ERROR = 0.8  # the share of an error's words that the source must have, for it to be the source's own
LEAST_ECHO_CHARACTERS = 12  # a shorter sentence may stand in the prompt by chance
READ_CAPS = 2  # how many times its cap is read of a reply that runs on

_THINKING_TAG = r"(?:think(?:ing)?|thought|reasoning|analysis)"
_THOUGHT = re.compile(rf"\A.*</{_THINKING_TAG}>", re.DOTALL | re.IGNORECASE)
_UNFINISHED_THOUGHT = re.compile(rf"<{_THINKING_TAG}>.*", re.DOTALL | re.IGNORECASE)
_WRAPPING = re.compile(r"^```\w*$|</?(?:(?:previous_|updated_)?summary|notes|digest)>|\*\*|\x00", re.MULTILINE)
_PREAMBLE = re.compile(
    r"\A(?:(?:sure|certainly|okay|ok|好的)[,.!，。！] ?)?(?:here(?: is|'s| are)|below is|以下是|下面是)"
    r"[^\n:：]{0,60}(?:summary|notes|digest|摘要|记录|总结)[^\n:：]{0,40}[:：]",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"(?:sorry|unfortunately|apologies), (?:but )?I\b|I(?:'m| am) (?:\w+ )?(?:sorry|afraid|unable|not able)|I apologi"
    r"|I (?:can ?not|can't|won't|will not|must decline|do not (?:see|have)|don't (?:see|have))|as an? (?:AI|language)"
    r"|(?:很|非常|十分)?(?:抱歉|对不起)|(?:你好，)?我(?:无法|不能|没有?办法)"
    r"|作为(?:一个|一名)? ?(?:AI|人工智能|语言模型)",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\W{0,3}(?:[\w.]{0,40}(?:error|exception)(?: code)?\W{0,2}[:：\]]|(?:API |HTTP )?error \d{3}\b|HTTP[ /]\d"
    r"|[45]\d\d:? (?-i:[A-Z])|traceback \(|!doctype|html\b|type\": ?\"error|an? (?:\w+ )?error (?:has )?occurred"
    r"|internal server error|bad gateway|service (?:temporarily )?unavailable|too many requests"
    r"|rate limit (?:exceeded|reached)"
    r"|request (?:failed|timed out)|(?:invalid|incorrect) api key|you exceeded|the (?:server|model) is \w* ?overloaded"
    r"|this model's maximum|(?:错误|异常)[:：]|(?:请求|调用)(?:失败|超时|过于频繁)"
    r"|(?:服务器?|系统)(?:繁忙|错误|异常)|余额不足)",
    re.IGNORECASE,
)
_TURN = re.compile(
    r"^\[?(?:user|human|assistant|ai|用户|助手)(?:\]|[:：])|</?(?:user|assistant|call|result|transcript)>"
    r"|<\|im_start\|>|<tool_call>|<function[_=]",
    re.IGNORECASE | re.MULTILINE,
)
_CHATTING = re.compile(
    r"(?:sure|certainly|of course|okay|ok|great|absolutely|yes|no problem|hello|hi|thanks)[,.!]|thank you|let me\b"
    r"|let's\b|(?:(?:now|next),? )?I(?:'ll| will|'d be| can help| need to)\b|you're (?:welcome|right)"
    r"|(?:好的|当然|没问题|收到|明白了?|你好|您好)[，。！]|让我|(?:接下来|现在)?，?我(?:来|将|会|先|这就)",
    re.IGNORECASE,
)
_OFFER = re.compile(
    r"let me know|would you like|do you want me|(?:can|may|shall) I help|I hope this"
    r"|如(?:果您?|有)?需要?.{0,20}请告诉我|需要我.{0,30}吗",
    re.IGNORECASE,
)
_LIST_MARK = re.compile(r"\A\s*(?:\d\d?(?:[.)](?=\s)|、)|[(（]\d\d?[)）])")
_QUANTITY = re.compile(r"\d[\d.,]*(?:-\d[\d.,]*)?-?[a-z]{0,7}")  # 250ms, 10-15
_ALTERNATIVES = re.compile(r"(?!(?:src|lib|tests?|docs|app|bin|etc|usr|var)/)([a-z]+/)[a-z/]+")  # read/write
_GOES_ON = re.compile(r"[a-z0-9_]|[./-][0-9]")


class RejectedError(ModelError):
    """The reply is no summary."""


def checked(reply: Reply, source: str, template: str, tokens: int, tokenizer: Tokenizer) -> tuple[str, bool]:
    """The part of the reply that may be used, and whether that is less than the model wrote."""
    written = _unwrapped(reply)
    text = written[: tokens * MOST_CHARACTERS_PER_TOKEN * READ_CAPS]
    grounds = _Source(source)
    _reject_if_no_summary(text, grounds)
    if (reply.cut_short or text != written) and text[-1] not in ".!?。！？":
        text = text[: max(start for start, _ in sentence_spans(text))]
    seen: set[str] = set()

    def goes(sentence: str) -> bool:
        said = _LIST_MARK.sub("", sentence).strip("-*• ")
        repeats = said in seen
        seen.add(said)
        echoes = len(said) >= LEAST_ECHO_CHARACTERS and said in template
        return repeats or echoes or bool(_OFFER.search(said)) or not grounds.supports(said)

    supported = without_sentences(text, goes)
    if text and not _says_something(supported):
        raise RejectedError("every sentence repeats the prompt or holds a value that is not in the source")
    kept = whole_sentences(supported, tokens, tokenizer)
    if not _says_something(kept):
        raise RejectedError(f"no sentence of it ends within {tokens} tokens")
    return kept, kept.split() != written.split()


def _unwrapped(reply: Reply) -> str:
    if reply.refused:
        raise RejectedError("it is a refusal")
    text = _UNFINISHED_THOUGHT.sub("", _THOUGHT.sub("", encodable(reply.text)))
    if not text.strip() and (reply.text.strip() or reply.cut_short):
        raise RejectedError("it holds only thinking")
    text = _PREAMBLE.sub("", _WRAPPING.sub("", text).strip()).strip()
    if not _says_something(text):
        raise RejectedError("it is empty")
    return text


def _says_something(text: str) -> bool:
    """More than headings and punctuation."""
    lines = (line.strip() for line in text.splitlines())
    return any(re.search(r"\w", line) and not line.startswith("#") and line[-1] not in ":：" for line in lines)


def _reject_if_no_summary(text: str, source: _Source) -> None:
    opening = text[:300].replace("’", "'")
    if _REFUSAL.match(opening):
        raise RejectedError("it is a refusal")
    if _ERROR.match(opening) and not source.has_words_of(sentences(opening)[0]):
        raise RejectedError("it is an error message")
    if _CHATTING.match(opening) or _TURN.search(text):
        raise RejectedError("it continues the transcript")


class _Source:
    def __init__(self, text: str) -> None:
        self._text = _plain(text)
        self._numbers = numbers.known(self._text)

    def has_words_of(self, sentence: str) -> bool:
        words = set(terms(sentence))
        return len(words & set(terms(self._text))) >= LEAST_GROUNDED_ERROR * len(words)

    def supports(self, sentence: str) -> bool:
        """Ids, paths and URLs must be there letter for letter, and numbers by their value."""
        sentence = unicodedata.normalize("NFKC", sentence)
        rest = _plain(sentence)
        for name in (_plain(value.text) for value in find_values(sentence) if _is_literal(value)):
            if self._has(name.removeprefix("./").rstrip("/")) or self._has(re.sub(r"\A[#v](?=\d)", "", name)):
                rest = rest.replace(name, " ")
            elif not self._is_prose(name):
                return False
        return all(not values.isdisjoint(self._numbers) for values in numbers.stated(rest))

    def _is_prose(self, name: str) -> bool:
        """Whether it only looks like an id or a path."""
        if words := _ALTERNATIVES.fullmatch(name):
            return words[1] not in self._text  # else the source knows its first word as a folder
        return _QUANTITY.fullmatch(name) is not None and name.count(".") < 2

    def _has(self, name: str) -> bool:
        """INC-229 is not in INC-2291."""
        start = -1
        while (start := self._text.find(name, start + 1)) >= 0:
            before = self._text[max(start - 2, 0) : start]
            is_inside = re.search(r"(?<!\\)[a-uw-z0-9_]\Z", before) and name[:1].isalnum()
            if not is_inside and not _GOES_ON.match(self._text, start + len(name)):
                return True
        return False


def _is_literal(value: Value) -> bool:
    """A name that is told by its capitals alone is more often a product than an identifier."""
    return value.kind in (Kind.PATH, Kind.ID) or (value.kind is Kind.NAME and not value.text.replace("-", "").isalpha())


def _plain(text: str) -> str:
    """JSON doubles the backslashes of a path."""
    return unicodedata.normalize("NFKC", text).lower().replace("\\\\", "\\")
