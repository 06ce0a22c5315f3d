"""Prose and search results: the sentences that bear on the question, each under its headings and its source."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import accumulate, chain, groupby, pairwise

from ctxfold.reducers import table
from ctxfold.reducers.columns import columns_of, standing_out
from ctxfold.reducers.excerpt import GAP, ending, excerpt
from ctxfold.reducers.outline import Outline, depths
from ctxfold.reducers.plain import stretches
from ctxfold.reducers.query import Index, best_first, good_matches
from ctxfold.reducers.reduction import LINE, SAMPLE, SOME, Reduction
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.tokens import MOST_CHARACTERS_PER_TOKEN
from ctxfold.text.words import HAN

MOST_CHARACTERS = 300_000  # sentences are split only in the most promising stretches of a larger text
FEWEST_ROWS = 20  # in a smaller table of a document, a row that differs is seldom what the reader is after
SOURCE_LINES = 3  # so many in a row name one source, such as its title, its address and its date

_SOURCE = re.compile(
    r"""\s{0,4}(?: [\[【]\d{1,3}[\]】] | \d{1,3}\.\s+[\[*] | \*\*[^*\n]++\*\*:?\s*$  # a numbered result, a bold line
                 | (?:-\s)?(?:title|url|link|source|date|published|标题|链接|来源|网址)\s?[:：]
                 | <?https?://\S+\s*$ )""",
    re.VERBOSE | re.IGNORECASE,
)
_FENCED = re.compile(r"^( {0,8}```[^`\n]*+\n(?:(?! {0,8}```).*+\n)*+ {0,8}```.*+\n*+)", re.MULTILINE)
_HEADING = re.compile(r"#{1,6} ")
_SENTENCE_END = re.compile(r"[\n。]|\. ")
_WORDS = re.compile(rf"(?:[^\W\d_]{{1,20}},? ){{5}}|[{HAN}]{{6}}")
_CLAUSE_END = re.compile(r"[，；;,] ?")


def reduce_markdown(reduction: Reduction) -> str | None:
    """A document is prose, however much code it quotes. A script has comments that look like headings."""
    sample = reduction.sample
    is_named = any(path.endswith((".md", ".rst")) for path in reduction.query.paths)
    has_fences = any(line.startswith("```") for line in sample)
    has_headings = any(line.startswith(("## ", "### ")) for line in sample)
    if (is_named and any(map(_HEADING.match, sample))) or (has_fences and has_headings):
        return sentences_of(reduction, reduction.text)
    is_written = (has_fences or has_headings) and not reduction.has(SOME, lambda line: line.startswith("# "))
    is_document = is_written and reduction.has(SOME, lambda line: _WORDS.search(line) or _HEADING.match(line))
    return sentences_of(reduction, reduction.text) if is_document else None


def reduce(reduction: Reduction) -> str | None:
    written = sum(len(line) for line in reduction.sample if _WORDS.search(line) or _SOURCE.match(line))
    return sentences_of(reduction, reduction.text) if 2 * written > sum(map(len, reduction.sample)) else None


def sentences_of(reduction: Reduction, text: str, heading_lines: int = 0, remark: str = "") -> str | None:
    """Reduces a text known to be prose. Its first `heading_lines` lines come before all else."""
    sentences, fences = _split(_promising(reduction, text))
    levels = list(_depths(sentences, fences))
    outline = Outline(sentences, levels)
    scores = _scores(reduction, sentences, levels)
    matches = good_matches(scores)
    ends = accumulate(sentence.count("\n") for sentence in sentences)
    heading = next((i + 1 for i, lines in enumerate(ends) if lines >= heading_lines), 0) if heading_lines else 0
    # A heading or a source says little without the first words under it.
    leads = [i for i in range(1, len(sentences)) if levels[i - 1] < 0 <= levels[i]]
    is_search = sum(levels[lead - 1] >= -1 for lead in leads) > 2

    def needs(index: int) -> list[int]:
        # A bare title stands above its link.
        has_title = levels[index] == -1 and "://" in sentences[index] and index and sentences[index - 1][-2:] != "\n\n"
        return [*outline.needs(index), fences.get(index, index), index - 1 if has_title else index]

    return excerpt(
        reduction,
        sentences,
        [range(heading), matches[:1], ending(reduction, sentences)],
        # A message says what it is about first, and what it wants last.
        [matches, _odd_rows(sentences), [] if is_search else [0] if heading or leads else [0, len(sentences) - 1]],
        [best_first(scores)] if is_search else [],
        [leads, range(len(sentences))],
        needs=needs,
        unit="characters",
        remark=remark,
        total=len(text),
    )


def _promising(reduction: Reduction, text: str) -> str:
    """The text, or of a huge one the start, the end and the stretches that match best."""
    limit = max(MOST_CHARACTERS, MOST_CHARACTERS_PER_TOKEN * reduction.tokens)
    if len(text) <= limit:
        return text
    parts = list(stretches(text, SAMPLE, _SENTENCE_END))
    matches = best_first(Index(parts).scores(reduction.query.terms))
    # The stretch before a match may hold its source.
    order = chain([0, len(parts) - 1], (n for i in matches for n in (i, max(i - 1, 0))), range(len(parts)))
    kept = sorted(list(dict.fromkeys(order))[: limit // SAMPLE])
    return "".join(parts[i] if i == before + 1 else f"{GAP}\n\n{parts[i]}" for before, i in pairwise([-1, *kept]))


def _split(text: str) -> tuple[list[str], dict[int, int]]:
    """The sentences, which joined are the text, and for each fence that opens a long block of code, its closing one."""
    sentences: list[str] = []
    fences: dict[int, int] = {}
    for number, part in enumerate(_FENCED.split(text.lstrip("\n"))):
        if number % 2:  # a short block is kept or left whole
            first = len(sentences)
            sentences += [part] if len(part) <= LINE else re.findall(r".++\n*+", part)
            fences[first] = len(sentences) - 1
            continue
        for line in part.splitlines(keepends=True):
            if sentences and not line.strip():
                sentences[-1] += line
            elif len(line) <= LINE and "。" not in line and (line[0] in "|#" or _SOURCE.match(line)):
                sentences.append(line)
            else:
                for start, end in pairwise([0, *[start for start, _ in sentence_spans(line)][1:], len(line)]):
                    sentences += stretches(line[start:end], LINE, _CLAUSE_END)
    return sentences, fences


def _depths(sentences: list[str], fences: dict[int, int]) -> Iterator[float]:
    """Headings are above sources, and both are negative. A sentence is under the first of its paragraph."""
    sources, code, previous = 0, range(0), ""
    for index, (sentence, depth) in enumerate(zip(sentences, depths(sentences), strict=True)):
        is_source = index not in code and depth != math.inf and _SOURCE.match(sentence)
        sources = sources % SOURCE_LINES + 1 if is_source else 0
        if index in code:
            yield math.inf
        elif depth != math.inf and (heading := _HEADING.match(sentence)):
            yield -1 - 1 / len(heading[0])
        elif is_source:
            yield -1 / sources
        else:  # a row is under its table's header
            yield depth + (sentence.startswith("|") and previous.startswith("|"))
        code, previous = range(index + 1, fences[index] + 1) if index in fences else code, sentence


def _odd_rows(sentences: list[str]) -> Iterator[int]:
    for is_table, lines in groupby(range(len(sentences)), lambda i: sentences[i].startswith("|")):
        if is_table and len(rows := [i for i in lines if not table.is_rule(sentences[i])][1:]) >= FEWEST_ROWS:
            yield from (rows[odd] for odd in standing_out(columns_of(sentences[i].split("|") for i in rows))[0])


def _scores(reduction: Reduction, sentences: list[str], levels: list[float]) -> dict[int, float]:
    """A passage counts for more than the sentence itself, since it may name whom it calls "he"."""
    if not (scores := Index(sentences).scores(reduction.query.terms)):
        return scores
    after_body = (i for i in range(1, len(sentences)) if levels[i - 1] >= 0)
    starts = (i for i in after_body if levels[i] < 0 or sentences[i - 1].endswith("\n\n"))
    passages = list(pairwise([0, *starts, len(sentences)]))
    texts = ("".join(sentences[start:end]) for start, end in passages)
    for number, score in Index(texts).scores(reduction.query.terms).items() if len(passages) > 2 else ():
        for sentence in range(*passages[number]):
            scores[sentence] = scores.get(sentence, 0) + 2 * score
    return scores
