"""Source code: an outline, and the parts in question, unaltered and with their line numbers."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise

from ctxfold.reading.actions.listing import CUT_BY_TOOL, SOURCE_FILE
from ctxfold.reducers import json_data, table
from ctxfold.reducers.excerpt import excerpt
from ctxfold.reducers.log_patterns import has_time, wordings_of
from ctxfold.reducers.outline import Outline
from ctxfold.reducers.plain import rare_lines
from ctxfold.reducers.query import Index, good_matches
from ctxfold.reducers.reduction import LINE, MOST, NEARLY_ALL, SAMPLE, SOME, Reduction

# What a file reader, `cat -n` or `grep -n` puts before a line.
_LINE_NUMBER = re.compile(r" {0,8}L?(\d{1,8})(?:→|\t|: ?|-| ?\| ?|$)")
_GREP_NUMBER = re.compile(r"\d++[:-](?!\d)")
_DEFINITION = re.compile(
    r"""[ \t]*+ (?: (?:(?:export|default|pub(?:\(\w+\))?|async|abstract|static|final|public|private|protected)\ )*+
                    (?: def(?:p|module|macro)? | class | function\*? | func | fn | fun | interface | struct | enum
                      | trait | impl | module | namespace )[ <]
                  | (?:public|private|protected)\ [^=;(\n]*+\(                        # a method in Java or C#
                  | (?:async\ )?(?!if|for|while|switch|catch)\w++\([^()\n]*+\)(?::[^{\n]*+|\ )\{$  # or in JavaScript
                  | (?:describe|test|it)[ (]["'] )
      | (?:export\ )?(?:const|type)\ \w | [A-Z][A-Z_0-9]++\ ?[=:] | \#{2,4}\ \w | \[[\w.-]++\]$ | CREATE\b
      | [A-Za-z_][\w:*&<>\ ]*+\([^;\n]*+$ | [.\#@][\w-][^{\n]*+\{$                    # a function in C, a CSS rule
    """,
    re.VERBOSE,
)
_STATEMENT = re.compile(
    r"[;{}(\[]\s*$|^\s*(?:return|import|from|if|elif|else|for|while|try|end|raise|self\.|let|const|var|#include|@\w+|//)\b"
    r"|^\s*[\w.\[\]]+ [+:]?= \S|^\s+[\w.]+\(.*\),?$| do$"
)
_READ_COMMAND = re.compile(r"""^(?:bash -lc )?(?:cat|sed -n ['"]?(\d{1,8}),\d+p['"]?) [^\s|;&]+$""", re.MULTILINE)


def reduce_file(reduction: Reduction) -> str | None:
    """Text that is known to be a file: a reader has numbered its lines, or the call asked for a source file."""
    if _is_numbered(reduction.sample):
        return _reduce_numbered(reduction)
    is_source = _names_a_source_file(reduction) and _first_line(reduction)
    is_code = is_source and reduction.has(2 * SOME, lambda line: line[0] in " \t" or _is_code(line))
    return _reduce(reduction) if is_code and not any(s.startswith("Traceback") for s in reduction.sample) else None


def _reduce_numbered(reduction: Reduction) -> str | None:
    """A reader numbers the lines of any file: of records, a table or a log too."""
    bare = [line[match.end() :] if (match := _LINE_NUMBER.match(line)) else line for line in reduction.lines]
    if bare[0].startswith('{"') and (records := json_data.reduce_lines(replace(reduction, text="".join(bare)))):
        return records
    if not _names_a_source_file(reduction) and (rows := table.reduce(reduction, bare)):
        return rows
    return None if reduction.has(MOST, has_time) else _reduce(reduction, bare)


def _names_a_source_file(reduction: Reduction) -> bool:
    return any(map(SOURCE_FILE.search, reduction.query.paths))


def reduce(reduction: Reduction) -> str | None:
    return _reduce(reduction) if reduction.has(2 * SOME, _is_code) else None


def _is_code(line: str) -> bool:
    return bool(_STATEMENT.search(line) or _DEFINITION.match(line))


def _is_numbered(sample: list[str]) -> bool:
    if sample and not _LINE_NUMBER.match(sample[0]) and re.match(r"[\w ]++[\t|]", sample[0]):
        return False  # the header of a table whose ids count up
    numbers = [int(match[1]) for match in map(_LINE_NUMBER.match, sample) if match]
    steps = [after - before for before, after in pairwise(numbers)]
    if steps.count(1) > MOST * len(sample):
        return True
    is_rising = sum(step > 0 for step in steps) > MOST * len(sample)
    return is_rising and sum(map(bool, map(_GREP_NUMBER.match, sample))) > NEARLY_ALL * len(sample)


def _first_line(reduction: Reduction) -> int | None:
    """The number of the text's first line in its file, if the call makes that certain. A wrong one would mislead."""
    paths, arguments = reduction.query.paths, reduction.query.arguments
    if len(paths) != 1 or reduction.removed_lines or CUT_BY_TOOL.search(reduction.text):
        return None
    if reduction.query.is_command:
        command = _READ_COMMAND.search(reduction.query.argument_text)
        return int(command[1] or 1) if command else None
    others = [name for name, value in arguments.items() if value != paths[0] and value is not None]
    return 1 if set(others) <= {"limit"} else None


def _reduce(reduction: Reduction, bare: list[str] | None = None) -> str | None:
    """`bare` holds the lines without their numbers, if they have any."""
    lines, code = reduction.lines, bare or reduction.lines
    if max(map(len, lines)) > len(reduction.text) // 2:  # minified
        return None
    if not bare and (first := _first_line(reduction)):
        lines = [f"{number}\t{line}" for number, line in enumerate(lines, first)]
    outline, index = Outline(code), Index(code)
    defining = (n for n, line in enumerate(code) if _DEFINITION.match(line, 0, LINE))
    definitions = {n: len(code[n]) - len(code[n].lstrip()) for n in defining}  # with their indentation
    # A term in a definition's own line makes it the subject, where one in its body is only a mention.
    scores = {n: score * (1 + (n in definitions)) for n, score in index.scores(reduction.query.terms).items()}
    matches = good_matches(scores)

    def above(number: int) -> list[int]:
        """The definition that the line stands in."""
        while (number := outline.parents[number]) >= 0 and number not in definitions:
            pass
        return [number] if number >= 0 else []

    def body(number: int) -> range:
        """The definition that the line opens or stands in, with its decorators."""
        if not (openings := [number] if number in definitions else above(number)):
            return outline.block(number)
        block = outline.block(start := openings[0])
        while start and code[start - 1].lstrip().startswith("@"):
            start -= 1
        # A signature may be closed on a line of its own, with the body under that.
        is_signature = code[block[-1]].lstrip().startswith(")")
        return range(start, (outline.block(block[-1]) if is_signature else block).stop)

    # A common word in the middle of some body is too weak a sign to put that body before the outline.
    sure = [n for n in matches[:1] if n in definitions or n in index.scores(reduction.query.names)]
    repeats = rare_lines(wordings_of(code[:SAMPLE]))  # most code does not, which its start shows
    rare = (outline.record(number, reduction.tokens) for number in repeats and rare_lines(wordings_of(code)))
    return excerpt(
        reduction,
        lines,
        [[unit for n in sure for unit in (n, body(n))]],
        [sorted(definitions, key=definitions.__getitem__), map(body, matches), rare],
        [matches, range(len(lines))],
        needs=above,
    )
