"""Offers what the agent said and did, in the order in which it deserves room.

One rule sets that order: the size that a message or a call can have is in proportion to its tier and its recency. So
the latest are whole, older ones are brief, and the oldest of the lowest tier are left out. Only `facts` and the last
change to each file do not age: an order number is as good an hour later.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ctxfold.folding.record import facts, replies
from ctxfold.folding.record.draft import Called, Draft, Said, Unit
from ctxfold.folding.record.steps import CALL_ONLY, CHARACTERS_PER_TOKEN, LEAST_RESULT, LINE, Step, steps_in
from ctxfold.history import Entry, Round, Voice
from ctxfold.reading.actions.events import Seen
from ctxfold.reading.outcome import outcome_of
from ctxfold.selection.quotations import Span, first_line, size_of
from ctxfold.settings import Settings
from ctxfold.text.values import exact_values

SIZES = (LEAST_RESULT, 120, 360, 1080)  # tokens
HALF_LIFE = 40  # rounds after which the room is half
FEW = 3  # values in a sentence, or such sentences in a text; more than these count for less
MANY = 40  # such sentences in all

# The tiers.
FACT = 8.0  # each exact value that is not in view
REPORT = 5.0  # the reply that ends a piece of work, and a sub-agent's report
CHANGE = 3.0  # a call that changed something or failed, and the agent's other words
LOOK = 1.5  # any other call, and a command that was run again
SPENT = 0.25  # a look-up whose find was read, an edit of a file that was edited again, the rest of a paste

_LINK = re.compile(r"https?://[^\s,]+")


class Offer(NamedTuple):
    worth: float
    sizes: Sequence[int]
    at_size: Callable[[int], Unit | None]
    is_sentence: bool = False  # that is offered for its exact values


def ranked(offers: Sequence[Offer]) -> Iterator[Unit]:
    """No text is cut before its turn. The more sentences there are with a value, the less each of them tells."""
    dilution = max(sum(offer.is_sentence for offer in offers) / MANY, 1)

    def price(offer: Offer, size: int) -> float:
        return size / offer.worth * (dilution if offer.is_sentence else 1)

    sized = sorted(((offer, size) for offer in offers for size in offer.sizes), key=lambda it: price(*it))
    return filter(None, (offer.at_size(size) for offer, size in sized))


class Work:
    """The folded `rounds`. `shown` is all that the request has beside the record."""

    def __init__(self, rounds: Sequence[Round], shown: str, draft: Draft, settings: Settings) -> None:
        self._rounds, self._shown, self._draft = rounds, shown, draft
        self._most_tokens = settings.tool_result_tokens or sys.maxsize
        self._most_results = sys.maxsize if settings.max_tool_results is None else settings.max_tool_results

    def words(self, has_its_request: Callable[[Entry], bool]) -> Iterator[Offer]:
        """A reply means little without the request that it answers."""
        rounds = [None, *reversed(self._rounds), None]
        for age, round_ in enumerate(reversed(self._rounds)):
            following, before = rounds[age], rounds[age + 2]
            for entry in (entry for entry in round_.entries if entry.message.text):
                sizes = _sizes(size_of(entry.message.text) // CHARACTERS_PER_TOKEN)
                is_reply = entry.voice is Voice.ASSISTANT
                if is_reply and round_.calls:
                    # A thought ends with its conclusion, so it is not offered by its first sentence.
                    sizes = _sizes(size_of(entry.message.text.partition("```")[0]) // CHARACTERS_PER_TOKEN)
                    yield Offer(_aged(CHANGE, age), sizes[1:] or sizes, partial(_opening, entry, (), beside_calls=True))
                elif not ((is_reply or entry.voice is Voice.USER) and has_its_request(entry)):
                    continue
                elif following and following.voice is Voice.NOTICE and "```" in entry.message.text:
                    notice = following.entries[0]  # without it, code that was refused would seem to have run
                    refusal = Said(notice, (first_line(notice.message.text, LINE),))
                    yield Offer(_aged(CHANGE, age), sizes, partial(_opening, entry, (refusal,)))
                else:
                    ends_work = is_reply and before and before.calls
                    tier = REPORT if ends_work else CHANGE if is_reply else SPENT
                    yield Offer(_aged(tier, age), sizes, partial(_opening, entry, ()))
                    # A report on code has a name in every sentence, so picking those would only tear it up.
                    if len(found := facts.spoken_in(entry)) <= 2 * FEW or not ends_work:
                        yield from self._sentences(found, partial(_spoken_fact, entry))

    def calls(self, hot: Sequence[Round], files: str) -> Iterator[Offer]:
        """`files` is the working set. The `hot` rounds only tell what has been read since."""
        opened = {target for round_ in hot for step in steps_in(round_) for target in _opened_by(step)}
        for place, (age, step, later, is_repeated) in enumerate(_latest_first(self._rounds)):
            action, tier = step.action, _tier(step, is_repeated, opened)
            opened.update(_opened_by(step))
            needs = tuple(Called(other, LEAST_RESULT) for other in later)
            most = min((len(step.output.text) + len(action.subject)) // 3, self._most_tokens)
            sizes = _sizes(0 if step.writes_file else most)
            if step.reads_file or place >= self._most_results:
                if action.subject not in files:
                    yield Offer(_aged(tier, age), [LEAST_RESULT], partial(_called, step, CALL_ONLY, ()))
                continue
            # The names in code and in what a command printed all look alike, and they can be printed again.
            is_data = not (action.command or step.writes_file or action.delegates or tier == SPENT)
            if is_data and (found := list(self._facts(step, most, needs, is_repeated))):
                yield from found
                sizes = [max(most, LEAST_RESULT)]  # any other size might lose a fact
            if is_data and action.changes and (values := exact_values(action.subject[: 2 * LINE])):
                # Without it, the agent might make the same change twice.
                yield Offer(2 * _worth(values), [LEAST_RESULT], partial(_called, step, LEAST_RESULT, needs))
            if action.delegates:  # the least size would hold only a report's greeting and title
                sizes = sizes[1:] or sizes
            yield Offer(
                tier if step.writes_file else _aged(tier, age), sizes, partial(_called, step, self._most_tokens, needs)
            )

    def _facts(self, step: Step, most: int, needs: tuple[Unit, ...], is_repeated: bool) -> Iterator[Offer]:
        output, subject, size = step.output, step.action.subject, LEAST_RESULT + 1
        body = outcome_of(output).body
        if most <= 2 * LEAST_RESULT:
            values = exact_values(f"{subject} {facts.without_field_names(body)}")
            yield from self._sentences([((0, 0), values)] if values else [], lambda _: Called(step, 2 * size, needs))
        elif (data := facts.json_in(output)) is None:
            title = [first_line(body, LINE)] if is_repeated else []  # the call does not say which page this is
            yield from self._sentences(
                facts.printed_in(output),
                lambda span: Called(step, size, needs, (*facts.with_headings(body, span), *title)),
            )
        elif identifiers := facts.identifiers_in(data):

            def rows(_: int) -> Called | None:
                new = set(self._not_in_view(value for value in identifiers if value not in subject))
                return Called(step, size, needs, rows=facts.rows_with(data, new)) if new else None

            if (tokens := facts.size_of_rows(output)) <= self._most_tokens:
                yield Offer(FACT * len(identifiers), [max(tokens, LEAST_RESULT)], rows)

    def _sentences(self, found: Sequence[facts.Sentence], unit: Callable[[Span], Unit]) -> Iterator[Offer]:
        """Each further one of a text is worth less, so that no page of figures takes all the room."""

        def if_new(span: Span, values: list[str], _: int) -> Unit | None:
            return unit(span) if self._not_in_view(values) else None

        for place, (span, values) in enumerate(found):
            yield Offer(_worth(values) / (1 + place / FEW), [LEAST_RESULT], partial(if_new, span, values), True)

    def _not_in_view(self, values: Iterable[str]) -> list[str]:
        return [value for value in values if value not in self._draft.said and value not in self._shown]


def _worth(values: Sequence[str]) -> float:
    return FACT * min(len(values), FEW)


def _aged(tier: float, age: int) -> float:
    return tier * HALF_LIFE / (HALF_LIFE + age)


def _sizes(whole: int) -> list[int]:
    """The sizes at which a text of about so many tokens is offered."""
    return [*(size for size in SIZES[:-1] if size < whole), min(max(whole, LEAST_RESULT), SIZES[-1])]


def _rounded_up(size: int) -> int:
    """The size of a whole text is only estimated, so it gets some slack."""
    return size if size in SIZES else 2 * size


def _spoken_fact(entry: Entry, span: Span) -> Said:
    opening = replies.opening_of(entry, LINE, False) if entry.voice is Voice.ASSISTANT else ()
    return Said(entry, (*opening, *facts.with_headings(entry.message.text, span)))


def _latest_first(rounds: Sequence[Round]) -> Iterator[tuple[int, Step, list[Step], bool]]:
    """Each call with its age, the later ones that it must not be shown without, and whether one is like it.

    An old run comes with the latest like it and the last of its turn, so that it never looks current.
    """
    made: set[tuple[str, str, str]] = set()
    latest: dict[object, Step] = {}
    for age, round_ in enumerate(reversed(rounds)):
        if round_.voice is Voice.USER:
            latest.pop("turn", None)
        for step in reversed(list(steps_in(round_))):
            action = step.action
            call = (action.name, action.subject, "" if step.reads_file else step.output.text)
            is_to_do_list = action.events and not action.subject  # the working set has it
            if is_to_do_list or (call in made and not step.writes_file):
                continue
            made.add(call)
            likes = [(action.name, action.subject), *sorted(action.gists)]
            keys = [*likes, "turn"] if action.gists else likes
            yield age, step, [latest[key] for key in keys if key in latest], not latest.keys().isdisjoint(likes)
            for key in keys:
                latest.setdefault(key, step)


def _tier(step: Step, is_repeated: bool, opened: set[str]) -> float:
    action = step.action
    if action.delegates:
        return REPORT
    if is_repeated and step.writes_file:
        return SPENT
    if action.changes or step.failed:
        return LOOK if is_repeated and action.command else CHANGE
    return SPENT if not step.reads_file and any(target in step.output.text for target in opened) else LOOK


def _opened_by(step: Step) -> list[str]:
    """The files and pages that it read."""
    if step.reads_file:
        return [event.path for event in step.action.events if isinstance(event, Seen)]
    return _LINK.findall(step.action.subject, 0, LINE * 2)


def _called(step: Step, most: int, needs: tuple[Unit, ...], size: int) -> Called:
    return Called(step, min(_rounded_up(size), most), needs)


def _opening(entry: Entry, notice: tuple[Unit, ...], size: int, *, beside_calls: bool = False) -> Said | None:
    spans = replies.opening_of(entry, _rounded_up(size) * CHARACTERS_PER_TOKEN, beside_calls)
    has_code = any(entry.message.text.find("```", *span) >= 0 for span in spans)
    return Said(entry, spans, notice if has_code else ()) if spans else None
