"""Prose and search results: the sentences that bear on the question, each under its source."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise

from ctxfold.reducers import table
from ctxfold.reducers.columns import columns_of, odd_rows
from ctxfold.reducers.plain import Sections, stretches
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import GAP, Selection, excerpt
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.words import HAN

# Telling a document that has fences or headings, as shares of its lines.
PROSE_SHARE = 0.15
COMMENT_SHARE = 0.2  # if more start with "# ", the text is a script

# Scoring. A sentence gets some of the score of its passage and its neighbours, which may name whom it calls "he".
PASSAGE_WEIGHT = 1.0
NEIGHBOUR_WEIGHT = 0.25
GOOD_MATCH = 0.3  # of the best match's score

# Spending the room.
MATCH_SHARE = 0.6
OUTLINE_SHARE = 0.25
LEAD_SHARE = 0.25
ODD_SHARE = 0.45
FEWEST_ROWS = 20  # in a smaller table of a document, a row that differs is seldom what the reader is after

# Splitting. Sentences are split only in the most promising stretches of a text larger than this.
MOST_CHARACTERS = 300_000
STRETCH = 3000
LONGEST_SENTENCE = 500
LONGEST_SOURCE_LINE = 300
MOST_SOURCE_LINES = 3

_SOURCE = re.compile(
    r"""\s{0,4}(?: \#{1,6}\s                               # a heading
                 | [\[【]\d{1,3}[\]】] | \d{1,3}\.\s+[\[*]    # a numbered result
                 | (?:-\s)?(?:title|url|link|source|date|published|标题|链接|来源|网址)\s?[:：]
                 | <?https?://\S+\s*$ )""",
    re.VERBOSE | re.IGNORECASE,
)
_RESULT = re.compile(r"\s{0,4}(?:[\[【]\d|(?:- )?(?i:title|url|link|source|标题|链接|来源|网址)\s?[:：])|.*https?://")
_FENCED = re.compile(r"^( {0,8}```[^`\n]*+\n(?:(?! {0,8}```).*+\n)*+ {0,8}```.*+\n*+)", re.MULTILINE)
_HEADING = re.compile(r"#{1,6} ")
_LINK = re.compile(r"\s{0,4}(?:\w{2,6}[:：]\s?)?<?https?://\S+\s*$")
_SENTENCE_END = re.compile(r"[\n。]|\. ")
_WORDS = re.compile(rf"(?:[^\W\d_]{{1,20}},? ){{5}}|[{HAN}]{{6}}")
_CLAUSE_END = re.compile(r"[，；;,] ?")


def reads_as_prose(line: str) -> bool:
    return bool(_WORDS.search(line[:200]))


def reduce_markdown(reduction: Reduction) -> str | None:
    """A document is prose, however much code it quotes."""
    is_named = any(path.endswith((".md", ".rst")) for path in reduction.query.paths) and any(
        map(_HEADING.match, reduction.sample)
    )
    has_fences = any(line.startswith("```") for line in reduction.sample)
    has_headings = any(line.startswith(("## ", "### ")) for line in reduction.sample)
    is_document = is_named or (has_fences and has_headings) or ((has_fences or has_headings) and _is_written(reduction))
    return sentences_of(reduction, reduction.text) if is_document else None


def _is_written(reduction: Reduction) -> bool:
    return reduction.mostly(reads_as_prose, PROSE_SHARE) and not reduction.mostly(
        lambda line: line[:2] == "# ", COMMENT_SHARE
    )


def reduce(reduction: Reduction) -> str | None:
    written = sum(len(line) for line in reduction.sample if reads_as_prose(line) or _SOURCE.match(line))
    return sentences_of(reduction, reduction.text) if 2 * written > sum(map(len, reduction.sample)) else None


@dataclass
class _Passage:
    sources: list[int] = field(default_factory=list)  # the sentences that say where it is from
    body: list[int] = field(default_factory=list)


def sentences_of(reduction: Reduction, text: str, *, heading_lines: int = 0, remark: str = "") -> str | None:
    """Reduces a text known to be prose. Its first `heading_lines` lines come before all else."""
    sentences, passages = _split(_promising(reduction, text))
    # A source is shared by the passages under it, and belongs to the first.
    passage_of = {i: passage for passage in reversed(passages) for i in (*passage.sources, *passage.body)}
    matches = best_first(_scores(reduction, sentences, passages), GOOD_MATCH)
    ends = accumulate(sentence.count("\n") for sentence in sentences)
    heading = next((i + 1 for i, lines in enumerate(ends) if lines >= heading_lines), 0) if heading_lines else 0
    sections = Sections(sentences)
    is_list = sum(bool(passage.sources) for passage in passages) > 2
    # Results that give their address or number are a search's. Headings alone are a document's outline.
    is_search = any(_RESULT.match(sentences[i]) for passage in passages[:10] for i in passage.sources)
    headings = [] if is_search else [i for i, s in enumerate(sentences) if _HEADING.match(s)]
    outline = sorted((i for i in headings if i in passage_of[i].sources), key=lambda i: sentences[i].index(" "))

    odd = list(_odd_rows(sentences, passages))

    def sourced(order: Iterable[int]) -> Iterator[list[int]]:
        return ([*sections.title(sentence), *passage_of[sentence].sources, sentence] for sentence in order)

    def choose(selection: Selection) -> None:
        selection.fill(range(heading), 0.4)
        selection.fill(sourced(matches[:1]))
        if matches and matches[0] not in selection.kept:
            selection.take_start_of(matches[0])
        selection.fill(sourced([] if is_search else [0]), LEAD_SHARE)
        selection.fill(outline, OUTLINE_SHARE)
        selection.fill(sourced(matches), 1.0 if is_search else MATCH_SHARE)
        selection.fill(sourced(odd), ODD_SHARE)
        if not heading:
            # A message says what it is about first, and what it wants last.
            selection.fill(sourced([0] if is_list else [0, len(sentences) - 1]), 0.5)
        if is_list:
            selection.fill(sourced([passage.body[0] for passage in passages if passage.body]), 0.5)
        selection.fill(sourced(range(len(sentences))), patience=3)
        if not selection.kept:
            selection.take_start_of(0)

    return excerpt(reduction, sentences, choose, unit="characters", remark=remark, short_remark=remark, total=len(text))


def _odd_rows(sentences: list[str], passages: list[_Passage]) -> Iterator[int]:
    for passage in passages:
        rows = [i for i in passage.body if sentences[i].startswith("|") and not table.is_rule(sentences[i])]
        if len(rows) >= FEWEST_ROWS:
            yield from (rows[odd] for odd in odd_rows(columns_of(sentences[i].split("|") for i in rows)))


def _promising(reduction: Reduction, text: str) -> str:
    """The text, or of a huge one the start, the end and the stretches that match best."""
    limit = max(MOST_CHARACTERS, 8 * reduction.tokens)
    if len(text) <= limit:
        return text
    parts = list(stretches(text, STRETCH, _SENTENCE_END))
    order = chain([0, len(parts) - 1], best_first(Index(parts).scores(reduction.query.terms)), range(len(parts)))
    chosen = list(dict.fromkeys(order))[: limit // STRETCH]
    # The stretch before may hold the source.
    kept = sorted({*chosen, *(index - 1 for index in chosen[:20] if index)})
    return "".join(parts[i] if i == before + 1 else f"{GAP}\n\n{parts[i]}" for before, i in pairwise([-1, *kept]))


def _split(text: str) -> tuple[list[str], list[_Passage]]:
    """The sentences, which joined are the text, and the paragraphs that they form."""
    sentences: list[str] = []
    passages = [_Passage()]
    for line, is_code in _lines_and_blocks(text.lstrip("\n")):
        if is_code:
            _add_code(line, sentences, passages)
            continue
        if not line.strip() and sentences:
            sentences[-1] += line
            if passages[-1].body:
                passages.append(_Passage(passages[-1].sources))
            continue
        first = len(sentences)
        is_row = line.startswith("|") and len(line) <= LONGEST_SENTENCE
        # A table's first row is the source of the others.
        is_source = _SOURCE.match(line) or (is_row and not (sentences and sentences[-1].startswith("|")))
        is_label = is_source and len(line) <= LONGEST_SOURCE_LINE and "。" not in line
        sentences += [line] if is_label or is_row else _sentences_in(line)
        if is_source:
            _open_passage(
                passages, first, is_link=bool(_LINK.match(line)) and not sentences[first - 1].endswith("\n\n")
            )
        passages[-1].body += range(first + bool(is_source), len(sentences))
    return sentences, passages


def _lines_and_blocks(text: str) -> Iterator[tuple[str, bool]]:
    """Each line of prose, and each fenced block whole, with whether it is a block."""
    for number, part in enumerate(_FENCED.split(text) if "```" in text else [text]):
        yield from [(part, True)] if number % 2 else ((line, False) for line in part.splitlines(keepends=True))


def _add_code(block: str, sentences: list[str], passages: list[_Passage]) -> None:
    """A short block is kept or left whole. No line of a long one is kept without both fences."""
    first, sources = len(sentences), passages[-1].sources
    if len(block) <= LONGEST_SENTENCE:
        sentences.append(block)
        passages[-1].body.append(first)
        return
    sentences += re.findall(r".++\n*+", block)
    last = len(sentences) - 1
    passages += [_Passage([*sources, first, last], list(range(first + 1, last))), _Passage([*sources])]


def _open_passage(passages: list[_Passage], source: int, *, is_link: bool) -> None:
    current = passages[-1]
    if not current.body and current.sources[-1:] == [source - 1] and len(current.sources) < MOST_SOURCE_LINES:
        current.sources.append(source)
    elif is_link and 0 < len(current.body) <= 2:
        passages.append(_Passage([*current.body, source]))  # a bare title stands above its link
        current.body = []
    else:
        passages.append(_Passage([source]))


def _sentences_in(line: str) -> Iterator[str]:
    starts = [start for start, _ in sentence_spans(line)][1:]
    for start, end in pairwise([0, *starts, len(line)]):
        yield from stretches(line[start:end], LONGEST_SENTENCE, _CLAUSE_END)


def _scores(reduction: Reduction, sentences: list[str], passages: list[_Passage]) -> dict[int, float]:
    own = Index(sentences).scores(reduction.query.terms)
    if not own:
        return own
    texts = ["".join(sentences[i] for i in (*passage.sources, *passage.body)) for passage in passages]
    scores = dict(own)
    for number, score in Index(texts).scores(reduction.query.terms).items() if len(passages) > 2 else ():
        for sentence in passages[number].body:
            scores[sentence] = scores.get(sentence, 0.0) + PASSAGE_WEIGHT * score
    for sentence, score in own.items():
        for neighbour in (sentence - 1, sentence + 1):
            if 0 <= neighbour < len(sentences):
                scores[neighbour] = scores.get(neighbour, 0.0) + NEIGHBOUR_WEIGHT * score
    return scores
