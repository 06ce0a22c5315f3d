"""Finds the assignment: a ticket or spec that the user pointed to, a plan that was put to them, a skill's file.

It stays a tool's result, and gains no authority. So a wrong guess costs only tokens.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ctxfold.folding.record.steps import Step, steps_in
from ctxfold.history import Entry, Output
from ctxfold.history.log import Log
from ctxfold.reading.actions.calls import action_of
from ctxfold.reading.actions.events import Seen
from ctxfold.reading.actions.listing import SOURCE_FILE
from ctxfold.reading.marks import SKILL_FILE
from ctxfold.reading.once import once
from ctxfold.reading.outcome import may_not_have_run, outcome_of
from ctxfold.reading.rounds import rounds_of
from ctxfold.reading.typed import typed_lines

LATEST_REQUESTS = 8  # what an earlier one pointed to counts as done with
LATEST_DOCUMENTS = 2  # beside the first. Those between are taken for parts of the task that are done.
REACH = 400  # messages after a request in which what it names is looked for
LONGEST_LOOKUP = 300  # characters; a longer call does more than fetch
DOCUMENT_OPENING, LONGEST_SENTENCE = 4000, 300  # characters

# A word with a digit or an inner mark: SHIP-412, docs/spec.md, #1234, a link.
_NAME = re.compile(r"(?<![\w./-])(?:\w++(?:(?:[./-]|://)\w++)++|[A-Z]++\d++\b|(?<=#)\d++|(?<=issue )\d++)", re.ASCII)
_SENTENCE_OR_HEADING = re.compile(r"[a-z`)]\.(?:\s|\\n)|。|## \w|[-*] \[[ x]\] ")


def assignment_of(log: Log) -> list[Step]:
    """Newest first, and each document where it was last read."""
    requests = [log.entry(number) for number in log.requests(len(log.line))[-LATEST_REQUESTS:]]
    documents = list({step.action.subject: step for step in _pointed_to(log, requests)}.values())
    found = [*documents[:1], *sorted(documents[1:], key=lambda step: step.caller.depth)[-LATEST_DOCUMENTS:]]
    for caller in map(log.entry, log.marked("assignment", len(log.line))):
        steps = steps_in(rounds_of(log.entries(caller.depth, caller.depth + 20))[0])
        is_recent = not requests or caller.depth > requests[0].depth
        found += (step for step in steps if _is_skill(step) or (is_recent and step.action.plan))
    latest: dict[str, Step] = {}
    for step in sorted(found, key=lambda step: (step.caller.depth, step.order), reverse=True):
        if step.caller.depth >= log.summarized and not (step.failed or may_not_have_run(step.output)):
            latest.setdefault(step.action.name if step.action.plan else step.action.subject, step)
    return list(latest.values())


def _is_skill(step: Step) -> bool:
    return step.reads_file and step.action.subject.endswith(SKILL_FILE)


def _pointed_to(log: Log, requests: Sequence[Entry]) -> Iterator[Step]:
    names = list(dict.fromkeys(name for request in reversed(requests) for name in _names_in(request)))[:50]
    if not names:
        return
    named = re.compile(rf"(?<![\w-])(?<!cd )(?:{'|'.join(map(re.escape, names))})(?:\.\d+)*(?![\w/-])")
    position = 0
    for request in requests:
        start, position = max(position, request.depth), request.depth + REACH
        for round_ in rounds_of(log.entries(start, position)):
            fetches = (call for call in round_.calls if "search" not in call.name.lower())
            if any(named.search(call.arguments, 0, LONGEST_LOOKUP) for call in fetches):
                for step in steps_in(round_):
                    subject = step.action.subject
                    is_named = len(subject) <= LONGEST_LOOKUP and named.search(subject)
                    if is_named and not step.writes_file and _is_document(step.output):
                        yield step


@once
def _names_in(request: Entry) -> list[str]:
    return [name for span in typed_lines(request) for name in _NAME.findall(request.message.text, *span)]


@once
def _is_document(output: Output) -> bool:
    """Whether it is written in sentences or under headings, and is no source code."""
    opening = outcome_of(output).body[:DOCUMENT_OPENING]
    events = action_of(output).events
    is_code = any(isinstance(event, Seen) and SOURCE_FILE.search(event.path) for event in events)
    return not is_code and len(_SENTENCE_OR_HEADING.findall(opening)) > max(len(opening) // LONGEST_SENTENCE, 3)
