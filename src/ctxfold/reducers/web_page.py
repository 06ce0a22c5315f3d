"""HTML: the title, the date and the main text, with its tables and code."""

from __future__ import annotations

import html
import re
from collections import Counter
from functools import partial

from ctxfold.reducers import prose
from ctxfold.reducers.reduction import LINE, SAMPLE, Reduction
from ctxfold.text.chunks import chunks
from ctxfold.text.tokens import encodable

# Past either of these, tags are simply removed. Extraction holds the GIL, and takes time by the square of the depth.
DEEPEST = 250
LARGEST_EXTRACTED = 1_500_000  # characters, without scripts and styles
# A main text this short is a wrong guess at where the content is.
SHORTEST_MAIN_TEXT = 200
# In a small file from disk, or a snippet that was pasted or printed, the markup itself is the subject.
LARGEST_SOURCE_FILE = 40_000
# Not "the main text": the extractor may have missed some.
REMARK = "text extracted from HTML"

_PAGE_TAG = re.compile(r"<(?:!doctype html|html|head|body|meta|title)[\s>]", re.IGNORECASE)
_OTHER_XML = re.compile(r"<(?:rss|feed|svg)\b|<\?xml(?!.*<html)", re.DOTALL)
_CONTENT_TAG = re.compile(r"</(?:div|p|span|a|td|li|h[1-6]|script|section)>", re.IGNORECASE)
_TAG_NAME = re.compile(r"<(/?[a-zA-Z][a-zA-Z0-9-]*+)")
_FLAT_TAGS = (
    "a area base br col dd dt embed hr img input li link meta option p param path source td th tr track use wbr"
)
_NEVER_NESTED = frozenset(_FLAT_TAGS.split())
_INVISIBLE = re.compile(
    r"<!--(?:[^-]++|-(?!->))*+(?:-->)?|<(script|style)[\s>](?:[^<]++|<(?!/\1))*+(?:</\1\s*+>)?", re.IGNORECASE
)
_HEADING = re.compile(r"<h([1-4])\b[^<>]*+>(?=\s*+(?:<(?:a|span|b|strong|code)\b[^<>]*+>\s*+)*+[^<\s])", re.IGNORECASE)
_INNERMOST_TABLE = re.compile(r"<table\b([^<>]*+)>((?:[^<]++|<(?!/?table\b))*+)(?:</table>|\Z)", re.IGNORECASE)
_ROW = re.compile(r"<tr\b[^<>]*+>", re.IGNORECASE)
_CELL = re.compile(r"<t[dh]\b[^<>]*+>", re.IGNORECASE)
_LINK_TEXT = re.compile(r"<a [^<>]*+>([^<]*+)")
_PARAGRAPHS = re.compile(r"(?:<p\b[^<>]*+>(?:[^<]++|<(?!/?(?:p|div)\b))*+</p>\s*+){3,}+")
_BLANK_RUN = re.compile(r"\n{3,}")
_LINE_TAG = re.compile(r"</?(?:p|div|br|li|tr|h[1-6]|pre|title)\b[^<>]*+>", re.IGNORECASE)
_TAG = re.compile(r"<[a-zA-Z/!][^<>]*+>")
_META = re.compile(r"<meta\b[^<>]{0,400}+>", re.IGNORECASE)
_DATE_NAME = re.compile(
    r"""(?:name|property|itemprop)=["']?([\w:.-]*?(?:publish|pubdate|\bdate\b|created)[\w:.-]*)""", re.IGNORECASE
)
_DATE_VALUE = re.compile(r"""content=["']([^"']{0,16}\d{4}[^"']{0,30})["']""", re.IGNORECASE)
_OTHER_DATE = re.compile(r"""(datePublished|datetime)(?:"\s*:\s*|=)["']([^"']{8,40})["']""")


def reduce(reduction: Reduction) -> str | None:
    start = reduction.text[: 2 * SAMPLE].lstrip("\ufeff \t\n")
    is_markup = start.startswith("<") and (_PAGE_TAG.search(start) or len(_CONTENT_TAG.findall(start)) > 2)
    if not is_markup or _OTHER_XML.match(start):
        return None
    is_local = reduction.query.paths and "://" not in reduction.query.argument_text
    is_snippet = reduction.depth and not reduction.query.call and not _PAGE_TAG.search(start)
    if (is_local or is_snippet) and len(reduction.text) <= LARGEST_SOURCE_FILE:
        return None
    visible = _INVISIBLE.sub("", reduction.text)
    is_too_much = len(visible) > LARGEST_EXTRACTED or _is_too_deep(visible)
    heading, body = ([], _without_tags(visible)) if is_too_much else _read(visible, _date(reduction.text))
    text = "\n".join([*heading, body]).strip()
    if not text:
        return None
    note = reduction.note(len(reduction.text) - len(text), len(reduction.text), remark=REMARK)
    return reduction.fitting(note + text) or prose.sentences_of(reduction, text, len(heading), "of the extracted text")


def _read(visible: str, date: str) -> tuple[list[str], str]:
    """The lines that head the page, and its main text."""
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    # Structure is marked in the markup, because listing a large tree's nodes from Python takes quadratic time.
    visible = _HEADING.sub(lambda tag: f"{tag[0]}{'#' * int(tag[1])} ", encodable(visible))
    visible = _INNERMOST_TABLE.sub(_as_rows, visible)
    tree = HTMLTree.parse(visible)
    read = partial(extract_plain_text, alt_texts=False, list_bullets=False)
    main: str = read(tree, main_content=True)
    if missed := _missed_article(visible, main):
        main = f"{missed}\n\n{main}"
    if len(main) < SHORTEST_MAIN_TEXT:
        main = read(tree, skip_elements=["nav", "footer", "aside"])
    heading = (tree.title and f"Title: {tree.title}", date)
    return [" ".join(line.split()) for line in heading if line], _BLANK_RUN.sub("\n\n", main)


def _as_rows(table: re.Match[str]) -> str:
    """A table of data as in Markdown. Plain extraction loses empty cells, which shifts the columns."""
    caption, *written = _ROW.split(table[2])
    rows = [[" ".join(_TAG.sub(" ", cell).split()) for cell in _CELL.split(row)[1:]] for row in written]
    cells = [cell for row in rows for cell in row]
    lays_out = len(rows) < 2 or len(cells) <= len(rows) or max(map(len, cells)) > LINE or "<pre" in table[2]
    is_menu = 2 * sum(map(len, _LINK_TEXT.findall(table[2]))) > sum(map(len, cells))
    if lays_out or is_menu:
        return table[0]
    lines = [_TAG.sub("", caption).strip(), *(f"| {' | '.join(row)} |" for row in rows if any(row))]
    return f"<div{table[1]}><pre>" + "\n".join(lines) + "</pre></div>"


def _missed_article(markup: str, main: str) -> str:
    """The page's longest run of paragraphs, if the extractor took it for a sidebar."""
    runs = (run for run in _PARAGRAPHS.findall(markup) if 2 * run.count("<a ") < run.count("<p"))
    article = _without_tags(max(runs, key=lambda run: len(_TAG.sub("", run)), default=""))
    if len(article) <= max(len(main) // 2, SHORTEST_MAIN_TEXT):
        return ""
    found = "".join(main.split())
    lines = ["".join(line.split()) for line in article[:SAMPLE].split("\n")]
    return article if 2 * sum(line not in found for line in lines) > len(lines) else ""


def _date(markup: str) -> str:
    """The date under the name that the page gives it, since it may be that of a change or of a comment."""
    head = markup[:LARGEST_EXTRACTED]
    for meta in _META.findall(head):
        if (name := _DATE_NAME.search(meta)) and (value := _DATE_VALUE.search(meta)):
            return f"{name[1]}: {value[1]}"
    dates = _OTHER_DATE.findall(head)
    return ": ".join(min(dates, key=lambda date: date[0])) if dates else ""  # that of publishing, if there is one


def _is_too_deep(markup: str) -> bool:
    """Whether too many tags are ever open at once. One that is never closed counts as open."""
    opened: Counter[str] = Counter()
    depth = 0
    for tag in _TAG_NAME.findall(markup.lower()):
        step = -bool(opened[tag[1:]]) if tag[0] == "/" else tag not in _NEVER_NESTED
        opened[tag.lstrip("/")] += step
        if (depth := depth + step) > DEEPEST:
            return True
    return False


def _without_tags(markup: str) -> str:
    texts = (html.unescape(_TAG.sub(" ", _LINE_TAG.sub("\n", chunk))) for chunk in chunks(markup, after="> "))
    lines = ("\n".join(" ".join(line.split()) for line in text.split("\n") if line.strip()) for text in texts)
    return "\n".join(filter(None, lines))
