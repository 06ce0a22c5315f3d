"""HTML: the title, the date and the main text, with its tables and code."""

from __future__ import annotations

import html
import re
from collections import Counter
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from ctxfold.reducers import prose
from ctxfold.reducers.job import Job
from ctxfold.text.tokens import encodable

if TYPE_CHECKING:
    from resiliparse.parse.html import DOMNode, HTMLTree

# Extraction takes time by the square of the depth. Past this, tags are simply removed.
DEEPEST = 120
# A main text this short beside the whole page's is a wrong guess at where the content is.
SHORTEST_MAIN_TEXT = 200
LONGEST_CELL = 400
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
    _mark_structure(tree)
    read = partial(extract_plain_text, alt_texts=False, list_bullets=False)
    main: str = read(tree, main_content=True)
    if missed := _missed_article(tree, main):
        main = f"{read(missed)}\n\n{main}"
    if len(main) < SHORTEST_MAIN_TEXT:
        main = read(tree, skip_elements=["nav", "footer", "aside"])
    return heading, re.sub(r"\n{3,}", "\n\n", main)


def _mark_structure(tree: HTMLTree) -> None:
    """Writes headings and tables as in Markdown. Plain extraction loses empty cells, which shifts the columns."""
    for heading in tree.document.query_selector_all("h1, h2, h3, h4"):
        if heading.text.strip() and heading.first_child and heading.query_selector("div, p") is None:
            heading.insert_before(tree.create_text_node("#" * int(heading.tag[1]) + " "), heading.first_child)
    # A table that holds another, a block of code or a long text lays out the page.
    for table in [
        t for t in tree.document.query_selector_all("table") if t.query_selector("table, pre, script, style") is None
    ]:
        rows = [
            [" ".join(cell.text.split()) for cell in row.child_nodes if cell.tag in ("td", "th")]
            for row in table.query_selector_all("tr")
        ]
        if len(rows) > 1 and max(map(len, rows)) > 1 and all(len(cell) <= LONGEST_CELL for row in rows for cell in row):
            caption = [caption.text.strip() for caption in table.query_selector_all("caption")]
            block = tree.create_element("pre")
            lines = [*caption, *(f"| {' | '.join(row)} |" for row in rows if any(row))]
            block.append_child(tree.create_text_node("\n".join(lines)))
            if 2 * sum(len(link.text) for link in table.query_selector_all("a")) < len(table.text):
                table.parent.replace_child(block, table)


def _missed_article(tree: HTMLTree, main: str) -> str:
    """The markup of the page's longest run of paragraphs, if the extractor took that for a sidebar."""
    best: list[DOMNode] = []
    most = max(len(main) // 3, SHORTEST_MAIN_TEXT)
    for _, group in groupby(tree.document.query_selector_all("p"), key=lambda paragraph: paragraph.parent):
        paragraphs = [paragraph for paragraph in group if paragraph.query_selector("a, script, style") is None]
        if len(paragraphs) > 2 and (length := sum(len(paragraph.text.strip()) for paragraph in paragraphs)) > most:
            best, most = paragraphs, length
    found = "".join(main.split())
    starts = ["".join(paragraph.text.split())[:30] for paragraph in best[:20]]
    missed = sum(len(start) for start in starts if start not in found)
    return best[0].parent.html if 2 * missed > sum(map(len, starts)) else ""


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
