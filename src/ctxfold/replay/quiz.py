"""Whether a model can still do the work from what a strategy sends.

Just after a few folds, a model writes questions from the whole history. In a call of its own for each strategy, it
answers them from that request alone. Then it marks the answers, without being told where any came from.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from ctxfold.replay.advice import STRATEGIES
from ctxfold.replay.asking import Ask, fingerprint
from ctxfold.replay.comparison import Comparison
from ctxfold.replay.pieces import Piece
from ctxfold.replay.play import Run
from ctxfold.replay.script import Script
from ctxfold.text.secrets import MASK, mask_secrets, secret_spans
from ctxfold.text.tokens import tokenizer

QUESTIONS = range(1, 13)  # three on each of the four subjects that the prompt names
EARLY_FOLDS = 2  # little is lost by them, so later ones are asked about where there are any
PLAIN_SUMMARY = "model summary"  # what an agent does by itself: it stands in for all but the latest messages
_SHORTEST_SECRET = 8  # characters; a shorter one is masked only where it is named as a secret

Reader = tuple[str, int | None]  # a strategy, and its budget if it has one


class Cut(NamedTuple):
    """One request, as the texts that the model reads."""

    log: int
    request: int  # both from 1
    texts: dict[Reader, str]
    latest: str  # the system prompt and the messages that follow the record


@dataclass(frozen=True, slots=True)
class Answer:
    log: int
    request: int
    question: str
    expected: str
    given: str
    mark: float


@dataclass(frozen=True, slots=True)
class Score:
    strategy: str
    budget: int | None
    tokens: int  # of the text that was read: the mean over the folds
    questions: int
    score: float
    error: float  # half of the 95% interval by Agresti and Coull, which is not 0 where all answers are right
    missed: list[Answer]


def cuts_of(comparison: Comparison, most: int, room: int) -> list[Cut]:
    """Spread over the folds of the default strategy, or the nearest, whose whole history is within `room` tokens."""
    scripts, folds = comparison.scripts, list[tuple[int, int]]()
    lead = min(comparison.outcomes, key=lambda one: (not one.folds, one.budget, -STRATEGIES.index(one.strategy)))
    for log, (script, run) in enumerate(zip(scripts, lead.runs, strict=True)):
        own = [
            (log, index) for index, one in enumerate(run.requests) if one.folded and script.steps[index].tokens <= room
        ]
        folds += own[min(EARLY_FOLDS, max(len(own) - most, 0)) :]
    cuts = []
    for log, index in dict.fromkeys(folds[(2 * n + 1) * len(folds) // (2 * most)] for n in range(most) if folds):
        text, sent = _transcriber(scripts[log]), _sent(lead.runs[log], index)
        texts: dict[Reader, str] = {
            (one.strategy, None if one.strategy == "full" else one.budget): text(_sent(one.runs[log], index))
            for one in comparison.outcomes
        }
        hot = lead.runs[log].requests[index].layers["hot"] + 1  # it was rounded
        latest = max(sum(size <= hot for size in accumulate(piece.tokens for piece in reversed(sent))), 1)
        cuts.append(Cut(log + 1, index + 1, texts, text([*sent[: scripts[log].refs.count("")], *sent[-latest:]])))
    return cuts


def take_quiz(cuts: Sequence[Cut], ask: Ask) -> list[Score]:
    answers, tokens = defaultdict[Reader, list[Answer]](list), defaultdict[Reader, int](int)
    for cut in cuts:
        summary = ask("summary", ["S1"], conversation=cut.texts["full", None])["S1"]
        texts = cut.texts | {(PLAIN_SUMMARY, None): f"[summary of the earlier messages]\n{summary}\n\n{cut.latest}"}
        for reader, answer in _marked_answers(cut, texts, ask):
            answers[reader].append(answer)
        for reader, text in texts.items():
            tokens[reader] += tokenizer().count(text)
    return [_score(reader, tokens[reader] // len(cuts), own) for reader, own in answers.items()]


def _marked_answers(cut: Cut, texts: dict[Reader, str], ask: Ask) -> Iterator[tuple[Reader, Answer]]:
    """Equal answers are marked once, and all are shown in an order that tells nothing."""
    key = ask("questions", [f"{kind}{n}" for n in QUESTIONS for kind in "QA"], conversation=texts["full", None])
    paper, wanted = "\n".join(f"Q{n}: {key[f'Q{n}']}" for n in QUESTIONS), [f"A{n}" for n in QUESTIONS]
    given = {reader: ask("answers", wanted, conversation=text, questions=paper) for reader, text in texts.items()}
    labels, sheet = dict[tuple[int, str], str](), []
    for n in QUESTIONS:
        sheet.append(f"\nQuestion: {key[f'Q{n}']}\nRight answer: {key[f'A{n}']}")
        for answer in sorted({answers[f"A{n}"] for answers in given.values()}, key=fingerprint):
            sheet.append(f"{labels.setdefault((n, answer), f'M{len(labels) + 1}')}: {answer}")
    marks = ask("marks", [*labels.values()], answers="\n".join(sheet))
    for reader, answers in given.items():
        for n in QUESTIONS:
            mark = float(marks[labels[n, answers[f"A{n}"]]])
            yield reader, Answer(cut.log, cut.request, key[f"Q{n}"], key[f"A{n}"], answers[f"A{n}"], mark)


def _score(reader: Reader, tokens: int, answers: list[Answer]) -> Score:
    right, count = sum(answer.mark for answer in answers), len(answers)
    centre = (right + 2) / (count + 4)
    error = 1.96 * math.sqrt(centre * (1 - centre) / (count + 4))
    return Score(*reader, tokens, count, right / count, error, [answer for answer in answers if answer.mark < 1])


def _sent(run: Run, index: int) -> list[Piece]:
    pieces: list[Piece] = []
    for request in run.requests[: index + 1]:
        pieces[request.shared :] = request.added
    return [] if run.requests[index].refusal else pieces


def _transcriber(script: Script) -> Callable[[Iterable[Piece]], str]:
    """A secret is also masked where a quotation has parted it from the words that show it to be one."""
    whole = "\n".join(piece.text for piece in (script.frame.system, *script.history))
    secrets = {part for span in secret_spans(whole) for part in whole[slice(*span)].split()}

    def transcript(pieces: Iterable[Piece]) -> str:
        text = mask_secrets(
            "\n\n".join(f"[{one.role}]\n{one.text}" for one in (script.frame.system, *pieces) if one.text)
        )
        for secret in sorted(secrets, key=lambda part: (-len(part), part)):
            text = text.replace(secret, MASK) if len(secret) >= _SHORTEST_SECRET else text
        return text

    return transcript
