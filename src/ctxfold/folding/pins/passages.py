"""Separating what the user wrote in a message from what they pasted or quoted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ctxfold.folding.pins.grammar import any_of
from ctxfold.text.patterns import lazy

# People write at the start and the end of a huge message; its middle is pasted.
_HEAD_CHARACTERS = 24_000
_TAIL_CHARACTERS = 4_000

_MOST_UNCLOSED = 50  # tags; each costs a search to the end of the text
_LONGEST_QUOTED_NAME = 30
_LONGEST_LEAD_IN = 600

_ENCLOSURE = lazy(
    r"(?=[`~\"'<“「])(?:"
    r"(`{3,}|~{3,}|\"{3}|'{3})"  # a fence
    r"|<([A-Za-z][\w-]{0,40})(?: [^<>\n]{0,200})?>"  # a tag
    r"|(?:^|(?<=[:：] )|(?<=[:：]))([\"“「]))",  # a quotation that opens a line or follows a colon
    re.MULTILINE,
)
_CLOSING_QUOTE = {'"': '"', "“": "”", "「": "」"}
_OWN_TAG = lazy(r"instruction|rule|constraint|preference|requirement|guideline|task|user|important", re.I)

_MATERIAL = any_of("""
    e-?mails?, messages?, letter, text, article, page, post, review, comment, ticket, issue, report, logs?, output,
    errors?, exception, warning, traceback, transcript, document, docs?, readme, file, passage, paragraph, sentences?,
    essay, story, poem, lyrics, excerpt, snippet, code, quote, tweet, thread, contract, policy, description, draft,
    reply, response, question, prompt
""")
_TREATMENT = any_of("""
    translate, summari[sz]e, rewrite, rephrase, paraphrase, proofread, correct, edit, improve, classify, analy[sz]e,
    review, fix, check, explain, shorten, polish, reply to, respond to, read, look at, think of, make of, convert,
    extract
""")
_MATERIAL_ZH = any_of("""
    邮件, 短信, 消息, 通知, 公告, 文章, 网页, 新闻, 帖子, 评论, 日志, 报错, 错误, 警告, 输出, 原文, 内容, 文本, 文档,
    合同, 条款, 记录, 笔记, 日程, 照片, 截图, 代码, 段话, 句话, 句子, 文字, 歌词, 题目, 来信, 留言, 工单, 摘要, 纪要
""")
_LEAD_IN_SIGN = lazy(r"[:：这下]|following|below|this", re.IGNORECASE)  # spares most lines the long pattern
_LEAD_IN = lazy(
    "|".join(
        (
            rf"(?:^|(?<=[.!?] ))\W*(?:(?!for |in |about |re |on |each |every )[\w']+ ){{0,2}}{_MATERIAL}"
            rf"(?: below| \d+)?\s?:",
            r"(?<!\bI )\b(?:says|said|wrote|reads|sent(?: me)?(?: this)?|got this|found this"
            r"|(?:forwarded|pasted|copied)[^:]{0,40})\s?:",
            rf"\b(?:here(?:['’]?s| is| are)|below is|this is|this|the following|got an?"
            rf"|received an?)\b[^:.]{{0,30}}\b{_MATERIAL}\b[^:]{{0,60}}:",
            rf"\b{_TREATMENT}\b(?: (?:this|these|the following|it|the|my|into|to)\b[^:]{{0,80}})?:",
            rf"\b(?:{_TREATMENT}\b[^:.]{{0,30}}\b(?:the following|below)"
            rf"|(?:translate|summari[sz]e|rewrite|rephrase|paraphrase|proofread|reply to) this)\b[^:.]{{0,40}}[.?]?$",
            rf"(?:(?<!关于)(?<!对于){_MATERIAL_ZH}(?:如下|是)?|写道|写着|(?<![我来])说|发来的?.{{0,6}}"
            rf"|(?:翻译|总结|润色|改写|概括|校对)[^：:]{{0,20}})[：:]",
            rf"\b{_TREATMENT} this (?:e-?mail|article|page|post|letter|review|essay|text|passage)[.?]?$",
            r"(?:翻译|总结|润色|改写|概括|校对)(?:一下)?(?:这|下面|以下)[^，。]{0,12}。?$",
            rf"(?:以下|下面)是?[^：:。]{{0,16}}{_MATERIAL_ZH}[^：:。]{{0,16}}[：:。]?$",
        )
    ),
    re.IGNORECASE,
)
_LETTER_OPENING = lazy(
    r"(?:from|to|subject|sent|cc|发件人|收件人|主题) ?[:：]|-+ ?(?:forwarded|original) message|on .{5,80} wrote:"
    r"|dear \w|(?:hi|hello|hey) (?:team|all|everyone|folks)\b|尊敬的|亲爱的|各位"
    r"|【[^】]{1,20}】(?<!【重要】)(?<!【注意】)(?<!【要求】)(?<!【规则】)"
    r"|this session is being continued|#+ (?:describe the bug|steps to reproduce|expected behaviou?r)",
    re.IGNORECASE,
)
_MACHINE_LINE = lazy(
    r"\s*(?:[>|$➜{}]|//|/\*|#!|@@|\+ |\d+[:|→]|at \S+\(|File \"|Traceback|npm |\w*(?:Error|Exception|Warning):"
    r"|(?:def|class|import|const|let|var|return) \w+.*[(=:;])"
    r"|.{0,40}\b(?:INFO|WARN|WARNING|ERROR|DEBUG|FATAL|TRACE)\b(?! (?:logs|level|lines|messages))"
    r"|.*(?:[{}]|\);|\t.*\t.*)$"
)
_MACHINE_OUTPUT = lazy(r"error|exception|warning|\blog|output|traceback|code|报错|错误|日志|输出|代码", re.I)
_STOP = lazy(r"[\n。！？]|[.!?] ")
_DIVIDER = lazy(r"\s*(?:-{3,}|={3,}|\*{3,})\s*$")
_BACK_TO_THE_USER = lazy(r"anyway|by the way|btw|also,|oh,? and|separately|unrelated|另外|对了|顺便|话说", re.I)
_TIMESTAMP = lazy(r"\s*\[[^\]\n]{0,40}\d[^\]\n]{0,40}\]")
_BULLET = lazy(
    r"\s*(?:[-*•·] |\d{1,2}[.)] |\d{1,2}[、）]|\d{1,2}\.(?=[^\x00-\x7f])|[（(]\d{1,2}[)）]|[一二三四五六七八九十]、)\s*"
)


@dataclass(frozen=True)
class Line:
    start: int  # after any bullet or timestamp
    end: int
    is_item: bool
    opens_paragraph: bool


def own_lines(text: str) -> list[Line]:
    """The lines, or parts of lines, that the user wrote."""
    return [line for start, end in _unenclosed(text) for line in _written(text, start, end)]


def _unenclosed(text: str) -> Iterator[tuple[int, int]]:
    """The stretches outside code fences, tagged blocks and long quotations."""
    start = position = 0
    never_closed: set[str] = set()
    while opening := _ENCLOSURE.search(text, position):
        fence, tag, quote = opening.groups()
        position = opening.end()
        closing = fence or (f"</{tag}>" if tag else _CLOSING_QUOTE[quote])
        if closing in never_closed or (tag and (_OWN_TAG.search(tag) or len(never_closed) > _MOST_UNCLOSED)):
            continue
        if (end := text.find(closing, position)) < 0 and not fence:
            never_closed.add(closing)
        elif not quote or end - position > _LONGEST_QUOTED_NAME:
            yield start, opening.start()
            start = position = len(text) if end < 0 else end + len(closing)
    yield start, len(text)


def _written(text: str, start: int, end: int) -> Iterator[Line]:
    """Pasted prose has no closing mark, so it runs on until the user plainly takes over again."""
    pasted = False
    announced = False  # the line before said that material follows
    divided = False  # the material began at a divider, so the next one ends it
    one_paragraph = False  # it is a program's output, which a blank line ends
    blank = True
    for first, last in _line_spans(text, start, end):
        line = text[first:last]
        if not line.strip():
            blank = True
            continue
        opens, blank = blank, False
        if _DIVIDER.match(line):
            pasted, divided, announced, blank = announced or (pasted and not divided), announced, False, True
            continue
        if _is_machine_made(line):
            announced = False  # what was announced is this log or code, and prose after it is the user's
            continue
        is_last = not text[last : min(end, last + 99)].strip()
        if pasted and opens and (one_paragraph or (is_last and _BACK_TO_THE_USER.match(line))):
            pasted = False
        stamp = _TIMESTAMP.match(line)
        lead = stamp or _BULLET.match(line)
        first += lead.end() if lead else 0
        line = text[first:last].lstrip()
        first = last - len(line)
        pasted, announced = pasted or announced or bool(_LETTER_OPENING.match(line)), False
        if pasted:
            continue
        if _LEAD_IN_SIGN.search(line) and (lead_in := _LEAD_IN.search(line[:_LONGEST_LEAD_IN])):
            pasted = bool(line[lead_in.end() :].strip())
            announced, last = not pasted, first + lead_in.end()
            one_paragraph = _MACHINE_OUTPUT.search(lead_in[0]) is not None
        yield Line(first, last, bool(lead and not stamp), opens)


def _is_machine_made(line: str) -> bool:
    stamp = _TIMESTAMP.match(line)
    return _MACHINE_LINE.match(line[stamp.end() if stamp else 0 : _LONGEST_LEAD_IN]) is not None


def _line_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The lines of a stretch of text, without those in the middle of a huge message."""
    parts = [(start, end)]
    if (tail := len(text) - _TAIL_CHARACTERS) > _HEAD_CHARACTERS:
        parts = [(start, min(end, _HEAD_CHARACTERS)), (max(start, tail), end)]
    for first, last in parts:
        if first >= last:
            continue
        # A cut may fall inside a sentence, and half of one could say the opposite.
        if first != start:
            first = found.end() if (found := _STOP.search(text, first, last)) else last
        if last != end:
            last = max((found.end() for found in _STOP.finditer(text, first, last)), default=first)
        for line in text[first:last].split("\n"):
            yield first, first + len(line.rstrip())
            first += len(line) + 1
