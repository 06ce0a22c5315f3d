"""Source code: an outline, and the parts in question, unaltered and with their line numbers."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise

from ctxfold.reducers import json_data, table
from ctxfold.reducers.log_patterns import has_time
from ctxfold.reducers.query import Index, best_first
from ctxfold.reducers.reduction import Reduction
from ctxfold.reducers.selection import Selection, around, excerpt

# Telling code, as shares of the lines. Lower ones take more logs and prose for code.
CODE_SHARE = 0.3  # look like statements or definitions
NUMBERED_SHARE = 0.6  # have the number after that of the line before
GREP_SHARE = 0.8  # have a number as grep writes it, which may skip
RECORD_SHARE = 0.7  # are JSON objects
LOG_SHARE = 0.5  # have a time

# Spending the room.
OUTLINE_SHARE = 0.4
BODY_SHARE = 0.55
GOOD_MATCH = 0.4
MOST_MATCHES = 200
# A term in a definition's own line makes it the subject, where one in its body is only a mention.
DEFINITION_WEIGHT = 2.0
LONGEST_BODY = 400
CONTEXT_LINES = 6

# What a file reader, `cat -n` or `grep -n` puts before a line.
LINE_NUMBER = re.compile(r" {0,8}L?(\d{1,8})(?:→|\t|: ?|-| ?\| ?|$)")
_GREP_NUMBER = re.compile(r"\d++[:-](?!\d)")
_RECORD = re.compile(LINE_NUMBER.pattern + r'\{"')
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
_SOURCE_FILE = re.compile(
    r"\.(?:py[ix]?|[cm]?[jt]sx?|go|rs|java|kt|scala|swift|c|h|cc|[ch]pp|cs|rb|php|exs?|heex|lua|sh|sql|s?css|vue|svelte"
    r"|html?|xml|ya?ml|toml|tf|proto)$"
)
_READ_COMMAND = re.compile(r"""^(?:bash -lc )?(?:cat|sed -n ['"]?(\d{1,8}),\d+p['"]?) [^\s|;&]+$""", re.MULTILINE)
_CUT_BY_THE_TOOL = re.compile(r"\n[\[<.…][^\n]{0,60}(?:truncated|omitted|elided)")


def reduce_file(reduction: Reduction) -> str | None:
    """Text that is known to be a file: a reader has numbered its lines, or the call asked for a source file."""
    if _is_numbered(reduction.sample):
        return _reduce_numbered(reduction)
    is_source = (
        _names_a_source_file(reduction) and _first_line(reduction) and not any(map(_is_traceback, reduction.sample))
    )
    is_code = is_source and reduction.mostly(lambda line: _is_indented(line) or _is_code(line), CODE_SHARE)
    return _reduce(reduction) if is_code else None


def _reduce_numbered(reduction: Reduction) -> str | None:
    """A reader numbers the lines of any file: of records, a table or a log too."""
    bare = [line[match.end() :] if (match := LINE_NUMBER.match(line)) else line for line in reduction.lines]
    are_records = reduction.mostly(_RECORD.match, RECORD_SHARE)
    if are_records and (records := json_data.reduce_lines(replace(reduction, text="".join(bare)))):
        return records
    if not _names_a_source_file(reduction) and (rows := table.reduce_lines(reduction, bare, has_header=True)):
        return rows
    return None if reduction.mostly(lambda line: has_time(line, 60), LOG_SHARE) else _reduce(reduction, bare)


def _names_a_source_file(reduction: Reduction) -> bool:
    return any(map(_SOURCE_FILE.search, reduction.query.paths))


def reduce(reduction: Reduction) -> str | None:
    return _reduce(reduction) if reduction.mostly(_is_code, CODE_SHARE) else None


def _is_code(line: str) -> bool:
    return bool(_STATEMENT.search(line) or _DEFINITION.match(line))


def _is_indented(line: str) -> bool:
    return line[0] in " \t"


def _is_traceback(line: str) -> bool:
    return line.startswith("Traceback")


def _is_numbered(sample: list[str]) -> bool:
    if sample and not LINE_NUMBER.match(sample[0]) and re.match(r"[\w ]++[\t|]", sample[0]):
        return False  # the header of a table whose ids count up
    numbers = [int(match[1]) for match in map(LINE_NUMBER.match, sample) if match]
    steps = [after - before for before, after in pairwise(numbers)]
    if steps.count(1) > NUMBERED_SHARE * len(sample):
        return True
    is_rising = sum(step > 0 for step in steps) > NUMBERED_SHARE * len(sample)
    return is_rising and sum(map(bool, map(_GREP_NUMBER.match, sample))) > GREP_SHARE * len(sample)


def _first_line(reduction: Reduction) -> int | None:
    """The number of the text's first line in its file, if the call makes that certain. A wrong one would mislead."""
    paths, arguments = reduction.query.paths, reduction.query.arguments
    if len(paths) != 1 or not reduction.is_whole or _CUT_BY_THE_TOOL.search(reduction.text):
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
    outline = _Outline(code)
    index = Index(code)
    scores = index.scores(reduction.query.terms)
    for number in scores.keys() & set(outline.definitions):
        scores[number] *= DEFINITION_WEIGHT
    matches = best_first(scores, GOOD_MATCH)[:MOST_MATCHES]
    # A common word in the middle of some body is too weak a sign to put that body before the outline.
    is_sure = bool(matches) and (matches[0] in outline.definitions or matches[0] in index.scores(reduction.query.names))

    def choose(selection: Selection) -> None:
        selection.fill(outline.outermost_first, 0 if is_sure else OUTLINE_SHARE)
        selection.fill(([*outline.parents(n), n] for n in matches[:1]), 0.7)
        selection.fill((outline.body(n) for n in matches[:1]), BODY_SHARE)
        selection.fill(outline.outermost_first, OUTLINE_SHARE)
        selection.fill(([*outline.parents(n), *outline.body(n)] for n in matches), BODY_SHARE)
        selection.fill(([*outline.parents(n), n] for n in matches), 0.2)
        selection.fill(outline.outermost_first, 0.3)
        kept = [n for n in matches if n in selection.kept]
        selection.fill((n for n in around(kept, CONTEXT_LINES) if selection.adjoins(n)), 0.3)
        selection.fill(outline.outermost_first)
        selection.fill(range(len(lines)), patience=1)
        if not selection.kept:
            selection.take_start_of(0)

    return excerpt(reduction, lines, choose, longest=max(reduction.tokens // 8, 80))


class _Outline:
    """Definitions and their extent, told from indentation, which serves for any language and for a file's fragment."""

    def __init__(self, code: list[str]) -> None:
        self._code = code
        self.definitions = [number for number, line in enumerate(code) if _DEFINITION.match(line, 0, 200)]
        self.outermost_first = sorted(self.definitions, key=self._indent)
        self._parents: dict[int, list[int]] = {}
        self._extents: dict[int, range] = {}

    def parents(self, number: int) -> list[int]:
        """The definitions that the line stands in, the innermost first."""
        if number in self._parents:
            return self._parents[number]
        found = self._parents[number] = []
        indent, position = self._indent(number), bisect_right(self.definitions, number)
        for definition in reversed(self.definitions[max(position - LONGEST_BODY, 0) : position]):
            if indent == 0:
                break
            if self._indent(definition) < indent:
                found.append(definition)
                indent = self._indent(definition)
        return found

    def body(self, number: int) -> range:
        """The definition that the line opens or stands in, with its decorators and its closing line."""
        start = number if _DEFINITION.match(self._code[number], 0, 200) else next(iter(self.parents(number)), number)
        if start not in self._extents:
            self._extents[start] = self._extent(start)
        return self._extents[start] if number in self._extents[start] else range(number, number + 1)

    def _extent(self, start: int) -> range:
        indent, end = self._indent(start), start + 1
        for later in range(start + 1, min(len(self._code), start + LONGEST_BODY)):
            if line := self._code[later].lstrip():
                is_inside = len(self._code[later]) - len(line) > indent
                if not (is_inside or line[0] in ")]{}" or line.rstrip() == "end"):
                    break
                end = later + 1
        while start and self._code[start - 1].lstrip().startswith("@"):
            start -= 1
        return range(start, end)

    def _indent(self, number: int) -> int:
        line = self._code[number]
        return len(line) - len(line.lstrip())
