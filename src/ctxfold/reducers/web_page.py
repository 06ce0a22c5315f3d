"""HTML: the title, the date and the main text, with its tables and code."""

from __future__ import annotations

import html
import re
from collections import Counter
from typing import TYPE_CHECKING

from ctxfold.reducers import prose
from ctxfold.reducers.job import Job
from ctxfold.text.tokens import encodable

if TYPE_CHECKING:
    from resiliparse.parse.html import HTMLTree

# Extraction takes time by the square of the depth. Past this, tags are simply removed.
DEEPEST = 120
# A main text this short beside the whole page's is a wrong guess at where the content is.
SHORTEST_MAIN_TEXT = 200
# A small HTML file that is read from disk is being edited, not read.
LARGEST_SOURCE_FILE = 40_000

_PAGE_TAG = re.compile(r"<(?:!doctype html|html|head|body|meta|title)[\s>]", re.IGNORECASE)
_CONTENT_TAG = re.compile(r"</(?:div|p|span|a|td|li|h[1-6]|script|section)>", re.IGNORECASE)
_TAG_NAME = re.compile(r"<(/?[a-zA-Z][a-zA-Z0-9-]*+)")
_NEVER_NESTED = frozenset(
    [
        "a",
        "area",
        "base",
        "br",
        "col",
        "dd",
        "dt",
        "embed",
        "hr",
        "img",
        "input",
        "li",
        "link",
        "meta",
        "option",
        "p",
        "param",
        "path",
        "source",
        "td",
        "th",
        "tr",
        "track",
        "use",
        "wbr",
    ]
)
_BLOCKS = frozenset(
    [
        "article",
        "aside",
        "div",
        "dl",
        "footer",
        "header",
        "main",
        "nav",
        "ol",
        "script",
        "section",
        "svg",
        "table",
        "ul",
    ]
)
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|svg|nav|footer)\b.*?(?:</\1\s*>|\Z)", re.DOTALL | re.IGNORECASE)
_LINE_TAG = re.compile(r"</?(?:p|div|br|li|tr|h[1-6]|pre|title)\b[^<>]*+>", re.IGNORECASE)
_TAG = re.compile(r"<[a-zA-Z/!][^<>]*+>")
_DATE_NAME = re.compile(r"publish|pubdate|^(?:dc\.)?date$|created", re.IGNORECASE)
_LINKED_DATA_DATE = re.compile(r'"datePublished"\s*:\s*"([^"]{8,40})"')


def reduce(job: Job) -> str | None:
    start = job.text[:4000].lstrip("\ufeff \t\n")
    if not start.startswith("<") or not (_PAGE_TAG.search(start) or len(_CONTENT_TAG.findall(start)) >= 3):
        return None
    if job.query.paths and "://" not in job.query.argument_text and len(job.text) <= LARGEST_SOURCE_FILE:
        return None
    heading, body = ([], _without_tags(job.text)) if _is_too_deep(job.text) else _read(job)
    text = "\n".join([*heading, body]).strip()
    if not text:
        return None
    whole = f"{job.note(max(len(job.text) - len(text), 0), len(job.text), 'characters', 'main text in full')}\n{text}"
    if job.tokenizer.fits(whole, job.tokens):
        return whole
    return prose.sentences_of(job, text, heading_lines=len(heading), remark="from the page's main text")


def _read(job: Job) -> tuple[list[str], str]:
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    tree = HTMLTree.parse(encodable(job.text))
    heading = [
        f"{name}: {' '.join(value.split())}"
        for name, value in (("Title", tree.title), ("Date", _date(tree, job.text)))
        if value
    ]
    main: str = extract_plain_text(tree, main_content=True, alt_texts=False, list_bullets=False)
    if len(main) < SHORTEST_MAIN_TEXT:
        main = extract_plain_text(tree, alt_texts=False, list_bullets=False)
    return heading, re.sub(r"\n{3,}", "\n\n", main)


def _date(tree: HTMLTree, markup: str) -> str:
    for meta in tree.document.query_selector_all("meta[content]"):
        name = meta.getattr("property") or meta.getattr("name") or meta.getattr("itemprop") or ""
        if _DATE_NAME.search(name) and re.search(r"\d{4}", content := meta.getattr("content")[:40]):
            return str(content)
    if linked := _LINKED_DATA_DATE.search(markup):
        return linked[1]
    time = tree.document.query_selector("time[datetime]")
    return str(time.getattr("datetime"))[:40] if time else ""


def _is_too_deep(markup: str) -> bool:
    """Follows the nesting roughly as a browser would, without building a tree."""
    stack: list[str] = []
    opened: Counter[str] = Counter()
    for tag in _TAG_NAME.findall(markup.lower()):
        if tag[0] != "/":
            if tag not in _NEVER_NESTED:
                stack.append(tag)
                opened[tag] += 1
                if len(stack) > DEEPEST:
                    return True
        elif opened.get(name := tag[1:]):
            while name in _BLOCKS or stack[-1] not in _BLOCKS:
                opened[closed := stack.pop()] -= 1
                if closed == name:
                    break
    return False


def _without_tags(markup: str) -> str:
    text = html.unescape(_TAG.sub(" ", _LINE_TAG.sub("\n", _HIDDEN.sub("", markup))))
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
