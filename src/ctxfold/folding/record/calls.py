"""What can be quoted of a call and its result."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from ctxfold.folding.record import speech
from ctxfold.folding.record.quotes import Kind, Quote, Source, Span, clipped, lines_in, quote_of
from ctxfold.folding.record.rows import Row, Rows, rows_in
from ctxfold.history import Entry, Output, Round
from ctxfold.reading.actions.calls import Action, action_of
from ctxfold.reading.actions.events import Edited
from ctxfold.reading.actions.listing import definitions_in
from ctxfold.reading.outcome import may_have_failed, outcome_of
from ctxfold.reading.voices import answer_in
from ctxfold.reducers.trouble import reported_severity
from ctxfold.text import values
from ctxfold.text.sentences import FULL_STOP, is_prose, sentence_spans
from ctxfold.text.words import terms

# In characters.
ARGUMENT, ARGUMENTS, COMMAND, LONGEST_COMMAND = 120, 260, 200, 3000
WHOLE_RESULT, LINE, END_LINE, FIELD = 160, 180, 110, 140
READ_OF_A_RESULT, READ_OF_ITS_END = 6000, 2000
SHORTEST_CHANGE, CHANGE = 12, 70
WHOLE_ROW = WHOLE_REPORT = 120
STATE = 24
LEADING_FIELDS = 3  # of a row: they say whose it is
MOST_ROWS, MOST_DEFINITIONS, MOST_TROUBLES = 60, 60, 4

# Against the worth of an exact value that came up again, which is about 1.
CHANGE_WORTH, LOOK_WORTH, COMMAND_WORTH = 2.5, 0.3, 3.5
FIELDS_WORTH, DEFINITION_WORTH, FAILURE_WORTH = 0.1, 0.05, 0.5
FOUND_WORTH = 1.5  # of a command that looked for something, and whose answer is short enough to show whole
STATE_WORTH = 0.15
TROUBLE_WORTH = 0.2  # of a warning; an error is worth twice that

_PLACES = (values.Kind.PATH, values.Kind.NAME)  # all that a read tells without its result
_DIGITS = re.compile(r"\d+")


class CallQuotes(NamedTuple):
    action: Action
    head: Quote  # the least that shows the call and how it ended
    rest: list[Quote]
    shape: Literal["prose", "rows", "code"]  # of the result; what a command printed counts as code
    is_report: bool  # the result is prose, such as a sub-agent's
    answer: Quote | None  # the user's own words in the result


def quotes_of_call(round_: Round, index: int) -> CallQuotes:
    """Of the call that has this output of the round."""
    output = round_.outputs[index]
    key = (quotes_of_call, output.index, output.call is None)
    if key not in output.entry.readings:
        caller = next((entry for entry in round_.entries if output.call in entry.message.calls), round_.entries[0])
        output.entry.readings[key] = _quotes(output, caller if output.call else output.entry, index + 1)
    found: CallQuotes = output.entry.readings[key]
    return found


def all_lines(head: Quote) -> Iterator[Quote]:
    text = head.source.text
    spans = lines_in(text, 0, READ_OF_ITS_END) if head.source.kind is Kind.RESULT else ()
    return (Quote(head.source, [clipped(text, span, LINE)], needs=[head]) for span in spans)


def _quotes(output: Output, caller: Entry, order: int) -> CallQuotes:
    action, outcome = action_of(output), outcome_of(output)
    call, whole_command = _call(action, caller, order) if output.call else (None, None)
    attachments = () if output.index is None else output.entry.message.results[output.index].attachments
    source = Source(Kind.RESULT, output.entry, output.ref, outcome.body, order=-1, attachments=attachments)
    source.call, source.outcome = call.source if call else None, outcome
    needs, worth = [call] if call else [], CHANGE_WORTH if action.changes else LOOK_WORTH
    worth += FAILURE_WORTH * (len(outcome.body) <= WHOLE_RESULT and may_have_failed(output))
    worth += FOUND_WORTH * (bool(action.command) and not action.changes and 0 < len(outcome.body) <= WHOLE_RESULT)
    if answer := answer_in(output):
        source.text, opening = output.text, clipped(output.text, (0, answer.start), END_LINE)
        words = clipped(output.text, (answer.start, answer.end), speech.WHOLE_MESSAGE)
        head = Quote(source, [opening, words] if answer.start else [words], needs=needs)
        return CallQuotes(action, head, [], "prose", False, head)
    shape: Literal["prose", "rows", "code"] = "code" if action.command or action.path else "prose"
    is_report = False
    if call and action.only_reads and not may_have_failed(output):
        head = Quote(call.source, call.spans, 0, [value for value in call.values if value.kind in _PLACES])
        rest = list(_definitions(source, head))
        if not rest and is_prose(source.text):
            rest, shape = list(speech.sentences_of(source, 0, [head])), "prose"
    elif rows := rows_in(outcome.body):
        head, *rest = _row_quotes(source, rows, action.arguments, worth, needs)
        shape = "rows"
    elif shape == "prose" and len(outcome.body) > WHOLE_REPORT and is_prose(outcome.body):
        head, *rest = _report(source, action.arguments, worth, needs)
        is_report = not _is_page(outcome.body)
    else:
        # Part of a listing or of a file is worth only its values, and an error that it names is none of this run.
        is_listing = (
            bool(action.command) and not (action.changes or outcome.failed) and len(outcome.body) > WHOLE_RESULT
        )
        spans = _ends(source, action.path)
        if is_listing:
            spans = [clipped(source.text, span, END_LINE) for span in islice(lines_in(source.text), 1)]
        head = quote_of(source, spans, 0 if is_listing else worth, needs)
        rest = (
            [] if action.path and not outcome.failed else list(_lines(source, head, 0 if is_listing else MOST_TROUBLES))
        )
    if whole_command:
        rest.append(Quote(whole_command.source, whole_command.spans, whole_command.worth, whole_command.values, [head]))
    return CallQuotes(action, head, rest, shape, is_report, None)


def _call(action: Action, caller: Entry, order: int) -> tuple[Quote, Quote | None]:
    """The call by what it acted on, and a long command in full."""
    if action.path:
        text, spans = _path_and_change(action)
        return quote_of(Source(Kind.CALL, caller, caller.ref, text, action.name, order), spans), None
    if not action.command:
        source = Source(Kind.CALL, caller, caller.ref, action.arguments, action.name, order)
        spans, left = [], ARGUMENTS
        for start, end in (clipped(source.text, span, ARGUMENT) for span in action.argument_spans):
            if (left := left - (end - start)) >= 0 or not spans:
                spans.append((start, end))
        return quote_of(source, spans), None
    text = f"{action.command} # {action.arguments}" if action.arguments else action.command
    source = Source(Kind.CALL, caller, caller.ref, text, action.name, order)
    edges = [0, *(edge for body in action.bodies for edge in body), len(text)]
    spans = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if text[start:end].strip()]
    whole = Quote(source, spans, COMMAND_WORTH if action.changes else 0)
    if whole.length <= COMMAND * 1.2:
        return quote_of(source, spans), None
    brief = quote_of(source, [clipped(text, spans[0], COMMAND // 2)])
    if whole.length > LONGEST_COMMAND:
        return brief, None
    return brief, quote_of(source, spans, whole.worth * whole.length / COMMAND)


def _path_and_change(action: Action) -> tuple[str, list[Span]]:
    """The path, and of an edit the first line that it brings, which says more than an editor's receipt does."""
    edit = next((event for event in action.events if isinstance(event, Edited)), None)
    if edit is None:
        return action.path, [(0, len(action.path))]
    text, old = f"{action.path} + {edit.new[:READ_OF_ITS_END]}", {line.strip(" \t\r,") for line in edit.old.split("\n")}
    lines = (span for span in lines_in(text, len(action.path) + 3) if span[1] - span[0] >= SHORTEST_CHANGE)
    new = (clipped(text, span, CHANGE) for span in lines if text[slice(*span)].rstrip(",") not in old)
    spans = [(0, len(action.path)), *islice(new, 1)]
    return text if spans[1:] else action.path, spans


def _ends(source: Source, path: str) -> list[Span]:
    """A short result whole, else its last line and, if no exit code tells how it ended, its first. No path twice."""
    text = source.text
    first = list(islice(lines_in(text, 0, READ_OF_ITS_END), 1))
    last = list(lines_in(text, max(len(text) - READ_OF_ITS_END, 0)))
    if len(path) > 20 and first and (at := text.find(path, *first[0])) >= 0:
        rest = next(sentence_spans(text[at + len(path) : first[0][1]]), (0, 0))
        after = clipped(text, (at + len(path) + rest[0], at + len(path) + rest[1]), END_LINE)
        return [span for span in ((first[0][0], len(text[:at].rstrip())), after) if _has_words(text, span)]
    if len(text) <= WHOLE_RESULT:
        return [(first[0][0], last[-1][1])] if first else []
    if len(text) > READ_OF_ITS_END:
        last = last[1:]  # it may have been cut
    worded = [span for span in last if _has_words(text, span)][-1:]
    is_known = bool(worded and source.outcome and source.outcome.exit_code is not None)
    return [clipped(text, span, END_LINE) for span in dict.fromkeys(worded if is_known else (*first, *worded))]


def _has_words(text: str, span: Span) -> bool:
    return any(map(str.isalnum, text[slice(*span)]))


def _lines(source: Source, head: Quote, troubles: int) -> Iterator[Quote]:
    """The lines with exact values, a few of each shape, the first that name trouble, and the last of a failed call."""
    text = source.text
    spans = list(lines_in(text, 0, READ_OF_A_RESULT))
    if len(text) > READ_OF_A_RESULT:
        spans[-1:] = list(lines_in(text, max(len(text) - READ_OF_ITS_END, READ_OF_A_RESULT)))[1:]
    failed = source.outcome is not None and source.outcome.failed
    shapes: dict[str, int] = {}
    for index, span in enumerate(spans):
        shape = _DIGITS.sub("", text[span[0] : min(span[1], span[0] + LINE)])
        if (repeats := shapes.get(shape, 0)) > 2:
            continue
        shapes[shape] = repeats + 1
        worth = FAILURE_WORTH if failed and len(spans) - index <= 4 and len(shape) > 12 else 0.0
        quote = quote_of(source, [clipped(text, span, LINE)], worth, [head])
        if not (worth or repeats) and troubles and (level := reported_severity(text[slice(*span)])):
            quote.worth, troubles = TROUBLE_WORTH * level, troubles - 1
        if quote.values or quote.worth:
            yield quote


def _definitions(source: Source, head: Quote) -> Iterator[Quote]:
    for span in islice(definitions_in(source.text), MOST_DEFINITIONS):
        yield quote_of(source, [clipped(source.text, span, LINE)], DEFINITION_WORTH, [head])


def _report(source: Source, arguments: str, worth: float, needs: list[Quote]) -> list[Quote]:
    """A report by its first sentences. A page opens with menus and notices, so by those nearest to the call."""
    text, quotes = source.text, list(speech.sentences_of(source, speech.SENTENCE_WORTH))
    full = [quote for quote in quotes if FULL_STOP.search(text, quote.spans[0][1] - 3, quote.spans[0][1])]
    if full and _is_page(text):
        asked = set(terms(f"{arguments[:ARGUMENTS]} {text[:LINE].strip().partition(chr(10))[0]}"))
        shared = {q: len(asked.intersection(terms(text[slice(*q.spans[0])]))) + len(q.values) for q in full}
        full = sorted(filter(shared.__getitem__, full), key=shared.__getitem__, reverse=True)[:1]
    head = quote_of(
        source, full[0].spans if full else _ends(source, ""), worth + speech.SENTENCE_WORTH * bool(full), needs
    )
    for quote in quotes:
        quote.worth, quote.needs = quote.worth if quote in full else 0, [head]
    return [head, *(quote for quote in quotes if quote.worth or quote.values)]


def _is_page(text: str) -> bool:
    first = text[:READ_OF_ITS_END].strip().partition("\n")[0]
    return not (FULL_STOP.search(first) or first.startswith(("#", "**")) or first.endswith((":", "：")))


def _row_quotes(source: Source, rows: Rows, arguments: str, worth: float, needs: list[Quote]) -> list[Quote]:
    """Each row by its leading fields, then the others one by one. The first quote is the head."""
    text = source.text = rows.text
    given = set(re.split(r"=|, ", arguments[:ARGUMENTS]))
    quotes: list[Quote] = []
    cores: dict[Row | None, list[Quote]] = {None: needs}
    for row in rows.rows[:MOST_ROWS]:
        # What the line shows already, as an argument or as the row's name, is not repeated.
        new = (span for span, value in row.fields if len(value) < 3 or (value not in given and value != row.key))
        fields = [clipped(text, span, FIELD) for span in new]
        is_short = sum(end - start for start, end in fields) <= WHOLE_ROW or len(text) <= WHOLE_RESULT
        core = fields if is_short else fields[:LEADING_FIELDS]
        if not row.parent and arguments and len(core) < len(fields):  # the call says whose it is
            core = [span for span in core if not values.exact_values(text[slice(*span)].partition(":")[2])]
            core += fields[-1:] * (worth == CHANGE_WORTH or not core)  # where a new status often stands
        cores[row] = [quote := quote_of(source, [*row.brackets, *core], FIELDS_WORTH * bool(core), cores[row.parent])]
        # A short field of the record itself, such as its class or status, decides much and costs little.
        states = [span for span in fields if span not in core and not row.parent and span[1] - span[0] <= STATE]
        others = [quote_of(source, states, STATE_WORTH * len(states), [quote])] if states else []
        others += (
            quote_of(source, [s], FIELDS_WORTH / 4, [quote]) for s in fields if s not in core and s not in states
        )
        for each in (quote, *others):  # a field's name is no value
            each.values = [value for value in each.values if value.text not in rows.names]
        quotes += (quote, *others) if core else ()
    head = quotes[0] if quotes else quote_of(source, [clipped(text, (0, len(text)), WHOLE_RESULT)], needs=needs)
    head.worth += worth
    return [head, *quotes[1:]]
