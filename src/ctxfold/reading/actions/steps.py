"""Splitting a shell command into the simple commands in it. `shlex` knows no here-documents, and eats backslashes."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property

MOST_STEPS = 300  # the rest of a longer command is not read

_QUOTED = r"""'([^']*+)'?|"((?:[^"\\]|\\.)*+)"?"""
_TOKEN = re.compile(
    r"#[^\n]*|\\\n|(?P<sign><<<|<<-?|<|[\d&]?>>?&?)|(?P<end>&&|\|\||[;&|\n()])"
    rf"""|(?P<word>(?:\$\([^()\n]*+\)|[^\s'"\\;&|<>()$]++|\$|\\[^\n]|{_QUOTED})++)""",
    re.DOTALL,
)
_QUOTING = re.compile(rf"{_QUOTED}|\\( )", re.DOTALL)
_PRELUDE = re.compile(r"\w+=.*|-.*|\d+s?|sudo|env|time|timeout|xargs|npx|uvx?|poetry|run|exec|if|then|do|\{", re.DOTALL)


@dataclass
class Step:
    piped: bool = False  # it reads what the step before it printed
    words: list[str] = field(default_factory=list)
    overwrites: list[str] = field(default_factory=list)
    appends: list[str] = field(default_factory=list)
    body: str | None = None  # of its here-document
    body_span: tuple[int, int] = (0, 0)  # in the command, with the closing line
    is_literal: bool = False  # the shell expands nothing in the body

    @cached_property
    def call(self) -> list[str]:
        """The program, by its bare name, and its arguments, without what only starts it."""
        start = next((index for index, word in enumerate(self.words) if not _PRELUDE.fullmatch(word)), None)
        return [""] if start is None else [self.words[start].rpartition("/")[2], *self.words[start + 1 :]]

    @property
    def operands(self) -> list[str]:
        return [word for word in self.call[1:] if word and not word.startswith("-")]


def steps_of(command: str) -> list[Step]:
    steps, sign, position = [Step()], "", 0
    waiting: list[tuple[Step, str]] = []  # for their bodies, which start on the next line
    while len(steps) <= MOST_STEPS and (token := _TOKEN.search(command, position)):
        position, step = token.end(), steps[-1]
        if token["sign"]:
            sign = token["sign"]
        elif token["word"]:
            word = _QUOTING.sub(lambda quoted: quoted[1] or quoted[2] or quoted[3] or "", token["word"])
            if sign in ("<<", "<<-"):
                waiting.append((step, word))
                step.is_literal = word != token["word"]
            elif not sign:
                step.words.append(word)
            elif sign.endswith(">") and word != "/dev/null":
                (step.appends if sign.endswith(">>") else step.overwrites).append(word)
            sign = ""
        elif token["end"]:
            if token["end"] == "\n":
                for owner, closing in waiting:
                    position = _take_body(owner, command, position, closing)
                waiting = []
            if step.words or step.overwrites:
                steps.append(Step(piped=token["end"] == "|"))
    return [step for step in steps if step.words or step.overwrites]


def _take_body(step: Step, command: str, start: int, closing: str) -> int:
    line_start = start
    while line_start < len(command):
        line_end = found if (found := command.find("\n", line_start)) >= 0 else len(command)
        if command[line_start:line_end].strip("\t\r") == closing:
            step.body, step.body_span = command[start:line_start], (start - 1, line_end)
            return line_end
        line_start = line_end + 1
    step.body, step.body_span = command[start:], (start - 1, len(command))
    return len(command)
