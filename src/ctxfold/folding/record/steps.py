"""A call with its result, as one line of the record. What a result shows at each size is the reducers' choice."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from ctxfold.folding.wording import Wording
from ctxfold.history import Entry, Output, Round
from ctxfold.reading.actions.calls import Action, action_of
from ctxfold.reading.actions.events import Edited
from ctxfold.reading.outcome import may_have_failed, outcome_of
from ctxfold.reading.voices import answer_in
from ctxfold.reducers import quote
from ctxfold.selection.quotations import CUT, Quotation, Span, clipped, lines_in, one_line, quoted, with_attachments
from ctxfold.text.sentences import sentence_spans
from ctxfold.text.tokens import Tokenizer

CALL_ONLY = 0  # the size at which a result is not shown
LEAST_RESULT = 40  # tokens
LINE = 120  # characters of an argument, a changed line or a receipt, at the least size
LONGEST_ANSWER = 2000  # characters, at the least size
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    caller: Entry
    order: int  # among the lines of its caller, from 1
    output: Output
    action: Action
    failed: bool  # a guess, which only ranks it

    @property
    def reads_file(self) -> bool:
        return self.action.only_reads and not self.failed

    @property
    def writes_file(self) -> bool:
        return bool(self.action.path) and self.action.changes and not self.failed

    @property
    def only_gives_plan(self) -> bool:
        """Whether a plan stands in the call alone. An approval may repeat it, with the user's edits."""
        return len(self.action.plan) > len(self.output.text)


def steps_in(round_: Round) -> Iterator[Step]:
    for order, output in enumerate(round_.outputs, 1):
        key, known = (Step, output.index, output.call is None), output.entry.readings
        if key not in known:
            callers = (entry for entry in round_.entries if output.call in entry.message.calls)
            caller = next(callers, round_.entries[0]) if output.call else output.entry
            known[key] = Step(caller, order, output, action_of(output), may_have_failed(output))
        yield known[key]


def step_line(
    step: Step, tokens: int, result: str, tokenizer: Tokenizer, words: Wording, *, is_digest: bool
) -> Quotation:
    """`m6 bash(pytest -q) → m7 exit 1: …`, with a result of at most `tokens`."""
    output, outcome = step.output, outcome_of(step.output)
    call = (
        f"{step.caller.ref} {one_line(step.action.name)}({_arguments(step, tokens, tokenizer)})" if output.call else ""
    )
    if tokens == CALL_ONLY and call:
        return Quotation(step.caller, call, (output.entry,))
    label = output.ref
    if outcome.exit_code is not None:
        label += f" {words.exit_code.format(outcome.exit_code)}"
    elif outcome.is_error:
        label += f" {words.error_flag}"
    if is_digest:
        label += f" ({words.digest})"
    text = result or _result(step, tokens, tokenizer)
    attachments = () if output.index is None else output.entry.message.results[output.index].attachments
    line = f"{call} → {label}: {with_attachments(attachments, text) or words.no_output}"
    return Quotation(step.caller, line.lstrip(), (output.entry,))


def _arguments(step: Step, tokens: int, tokenizer: Tokenizer) -> str:
    action, length = step.action, LINE if step.action.delegates else max(tokens * CHARACTERS_PER_TOKEN, LINE)
    if action.plan:
        return quoted(quote(action.plan, tokens, tokenizer=tokenizer) if step.only_gives_plan else "") or CUT
    if action.path:
        return quoted(action.path) + _first_change(action)
    text, spans, left = action.command or action.arguments, [], 2 * length
    for span in action.argument_spans:
        if left > 0:
            spans.append(span := clipped(text, span, 2 * length if action.command else length))
            left -= span[1] - span[0]
    remark = f" # {one_line(action.arguments)}" if action.command and action.arguments else ""
    return quoted(text, spans) + remark


def _first_change(action: Action) -> str:
    """The first line that an edit brings says more than an editor's receipt does."""
    for edit in islice((event for event in action.events if isinstance(event, Edited)), 1):
        for start, end in lines_in(edit.new):
            if " " in (line := edit.new[start:end]) and line.rstrip(",") not in edit.old:
                return f" {CUT} {quoted(line, [clipped(line, (0, len(line)), LINE // 2)])}"
    return ""


def _result(step: Step, tokens: int, tokenizer: Tokenizer) -> str:
    output, body = step.output, outcome_of(step.output).body
    if answer := answer_in(output):
        opening = clipped(output.text, (0, answer.start), LINE)
        length = max(tokens * CHARACTERS_PER_TOKEN, LONGEST_ANSWER)
        return quoted(output.text, [opening, clipped(output.text, (answer.start, answer.end), length)])
    if not body.strip():
        return ""
    if step.writes_file and tokens <= LEAST_RESULT:
        return quoted(body, _receipt(body, step.action.path))
    return quoted(quote(body, tokens, tokenizer=tokenizer, call=output.call).rstrip()) or CUT


def _receipt(body: str, path: str) -> list[Span]:
    """Its first sentence, without a long path, which the call has just given."""
    line = next(lines_in(body))
    start, end = line[0], line[0] + next(sentence_spans(body[slice(*line)][: len(path) + LINE]))[1]
    at = body.find(path, start, end) if "/" in path else -1
    spans = [(start, end)] if at < 0 else [(start, len(body[:at].rstrip())), (at + len(path) + 1, end)]
    return [(first, last) for first, last in spans if first < last]
