"""Chooses what the record shows of reports and calls: the quotes that add the most for their tokens."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ctxfold.folding.record import replies, speech
from ctxfold.folding.record.calls import CallQuotes, quotes_of_call
from ctxfold.folding.record.quotes import Kind, Quote, Source
from ctxfold.folding.record.selection import Selection
from ctxfold.history import Entry, Round, Voice, entries_of
from ctxfold.reading.once import once
from ctxfold.reading.values import spoken_values
from ctxfold.text import values
from ctxfold.text.words import terms

# What an exact value is worth: by its kind where only a tool printed it, and more for each time that it came up again.
IN_PROSE = dict.fromkeys(values.Kind, 0.9) | {values.Kind.TIME: 0.3}
IN_ROWS = dict.fromkeys(values.Kind, 0.1) | {values.Kind.ID: 1.0, values.Kind.DATE: 1.0, values.Kind.NAME: 0.4}
IN_CODE = {values.Kind.PATH: 0.2, values.Kind.NAME: 0.05, values.Kind.ID: 0.05}  # and in what a command printed
# A result with more quotable lines than this is long. Its names all look alike, so picking a few would be arbitrary.
LONG_CODE_LINES = 12
IN_LONG_CODE = {values.Kind.PATH: IN_CODE[values.Kind.PATH]}
SPOKEN, MOST_SPOKEN = 0.7, 2.5
NEAR_THE_REQUEST = 1.5  # for a value that shares a word with it
HALF_LIFE = 30  # rounds after which a quote or a value is worth half
SUPERSEDED = 0.3  # of its worth is left to a call that was made again, or to an edit of a file that was edited again
LOOKED_AGAIN = 2.0  # on top of its worth, for a command that only looks and that the agent has needed twice
TALKED_OF = 1.4  # times as much is a lookup worth if what it looked up is spoken of later
FADING = 0.3  # a printed id ages more slowly, by this power: an order number is as good an hour later
BREADTH = 300  # tokens of one text after which more of it is worth half, so that many results get a line
LEAST_WORTH = 0.004  # for each token; what is worth less is left out, even where there is room
REPORTS_SHARE = 0.35  # of the room, for the openings of reports, before anything competes with them
# What an agent says between its calls is often a guess that it takes back, so only the latest is quoted.
LATEST_THOUGHTS = 3
MISSES_BEFORE_FULL = 40
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class WorkLimits:
    reports: int  # tokens for the assistant's words
    result: int  # tokens of any one result
    results: int | None  # how many results may be quoted
    calls: bool = True


@dataclass
class _Offers:
    """All that could be quoted, each with how recent it is, from 0 to 1."""

    recency: dict[Quote, float] = field(default_factory=dict)
    openings: list[Quote] = field(default_factory=list)  # of reports, newest first
    printed: dict[Quote, Mapping[values.Kind, float]] = field(default_factory=dict)
    needs: dict[Quote, list[Quote]] = field(default_factory=dict)
    looked_again: set[Quote] = field(default_factory=set)

    def worth(self, quote: Quote) -> float:
        """Apart from its values."""
        return (quote.worth + LOOKED_AGAIN * (quote in self.looked_again)) * self.recency.get(quote, 0)


def choose_work(
    selection: Selection, rounds: Sequence[Round], hot: Sequence[Round], shown: str, question: str, limits: WorkLimits
) -> None:
    """`rounds` are folded. The `hot` ones only tell what is in use, and `shown` is all that the request has already."""
    offers = _offers(rounds, hot, limits)
    worths = _value_worths(offers, [*rounds, *hot], len(hot), question)
    said = (source.text[start:end] for source, spans in selection.spans.items() for start, end in spans)
    for value in values.exact_values("\n".join((shown, *said))):
        worths.pop(value, None)
    start = selection.used
    spoken = 0
    talked_of = _lookups_talked_of(offers, [*rounds, *hot])
    digested = {source.call for source in selection.spans if source.kind is Kind.DIGEST} - {None}

    def take(quote: Quote, within: float | None = None) -> bool:
        nonlocal spoken
        source, used = quote.source, selection.used
        if source.call in digested:
            return True
        if source.kind is Kind.SPEECH:
            within = min(within or selection.room, used + limits.reports - spoken)
        elif source.kind is Kind.RESULT and selection.tokens.get(source, 0) + quote.length // 4 > limits.result:
            return source not in selection.tokens and selection.take(quote, within=within)
        new = selection.missing([*offers.needs.get(quote, ()), quote])
        new = selection.missing([*(need for other in new for need in offers.needs.get(other, ())), *new])
        if not selection.take(*new, within=within):
            return False
        spoken += (selection.used - used) * (source.kind is Kind.SPEECH)
        for value in (value for taken in new for value in taken.values):
            worths.pop(value.text, None)
        return True

    def worth(quote: Quote) -> float:
        gain, size = _gain_and_size(quote, selection, offers, worths)
        weight = (TALKED_OF if quote.source in talked_of else 1) / (1 + selection.tokens.get(quote.source, 0) / BREADTH)
        return gain * weight / size if size else 0

    for opening in offers.openings:
        if not take(opening, start + (selection.room - start) * REPORTS_SHARE):
            break
    _take_the_best(offers, worth, take)


def _gain_and_size(
    quote: Quote, selection: Selection, offers: _Offers, worths: dict[str, float]
) -> tuple[float, float]:
    """Of the quote with all that it still needs. `worths` are those of the values that are not yet in view."""
    gain, size, counted = 0.0, 0.0, set()
    for other in selection.missing((quote,)):
        gain += offers.worth(other)
        size += other.length / CHARACTERS_PER_TOKEN + 2 + 6 * (other.source not in selection.spans)
        for value in other.values:
            if value.text not in counted:
                counted.add(value.text)
                gain += worths.get(value.text, 0)
    return gain, size


def _take_the_best(offers: _Offers, worth: Callable[[Quote], float], take: Callable[[Quote], bool]) -> None:
    """A quote's worth falls as others show its values, so it is worked out again when its turn comes."""
    quotes = list(offers.recency)
    places = {quote: place for place, quote in enumerate(quotes)}
    dependents = defaultdict(list)
    for quote in quotes:
        for need in quote.needs:
            dependents[need].append(quote)
    heap = [(-worth(quote), place) for place, quote in enumerate(quotes)]
    heapq.heapify(heap)
    misses = 0
    while heap and -heap[0][0] >= LEAST_WORTH and misses < MISSES_BEFORE_FULL:
        quote = quotes[place := heapq.heappop(heap)[1]]
        now = worth(quote)
        if now < LEAST_WORTH:
            continue
        if heap and now < -heap[0][0] * 0.95:
            heapq.heappush(heap, (-now, place))
        elif take(quote):
            misses = 0
            for cheaper in (other for need in (quote, *quote.needs) for other in dependents.pop(need, ())):
                heapq.heappush(heap, (-worth(cheaper), places[cheaper]))
        else:
            misses += 1


def _offers(rounds: Sequence[Round], hot: Sequence[Round], limits: WorkLimits) -> _Offers:
    offers = _Offers()
    made: dict[tuple[str, str], set[str]] = defaultdict(set)  # the results of each call, so that none comes twice
    latest: dict[object, Quote] = {}  # the last run of each kind of command, and of the turn
    ends_turn, results = not hot or hot[0].voice is Voice.USER, 0
    thoughts = LATEST_THOUGHTS
    for age, round_ in enumerate(reversed(rounds)):
        recency = HALF_LIFE / (HALF_LIFE + age)
        quotes: list[Quote] = []
        following = rounds[-age] if age else None
        for index in reversed(range(len(round_.outputs))) if limits.calls else ():
            call = quotes_of_call(round_, index)
            earlier = made[call.action.name, call.action.subject]
            if earlier and call.action.command and not call.action.changes:
                offers.looked_again.add(latest[call.action.name, call.action.subject])
            said = "" if call.action.only_reads else call.head.source.text
            if said in earlier or call.answer:
                continue
            earlier.add(said)
            is_superseded = _follow_with_later_runs(offers, call, latest)
            offered = _within(call, limits.results is None or results < limits.results)
            offers.recency.update(dict.fromkeys(offered, recency * (SUPERSEDED if is_superseded else 1)))
            results += 1
            offers.printed.update(_printed_worths(call))
            if call.is_report and call.head in offered:
                offers.openings.append(call.head)
        for entry in reversed(round_.entries):
            if entry.voice is Voice.USER:
                ends_turn, thoughts = True, 0
                latest.pop("turn", None)
                quotes += _pasted(entry)
            elif entry.voice is Voice.ASSISTANT and entry.message.text:
                is_report = ends_turn and not round_.calls
                if is_report:
                    quotes += (*(report := replies.report_in(entry)), *replies.code_in(entry))
                    offers.openings += report[:1]
                    thoughts = 0
                elif round_.outputs and thoughts:
                    quotes += (finding := replies.finding_in(entry))
                    thoughts -= len(finding)
                elif following and following.voice is Voice.NOTICE:
                    quotes += replies.refused_code_in(entry, following.entries[0])
                ends_turn = False
        offers.recency.update(dict.fromkeys(quotes, recency))
    return offers


def _printed_worths(call: CallQuotes) -> dict[Quote, Mapping[values.Kind, float]]:
    """What each quote's values are worth if nobody speaks of them. Alone on a line of a list, a name tells nothing."""
    if call.shape != "code":
        return dict.fromkeys((call.head, *call.rest), IN_PROSE if call.shape == "prose" else IN_ROWS)
    printed = IN_LONG_CODE if len(call.rest) > LONG_CODE_LINES else IN_CODE
    return {call.head: IN_CODE} | {quote: {} if _is_one_word(quote) else printed for quote in call.rest}


def _is_one_word(quote: Quote) -> bool:
    return len(quote.source.text[slice(*quote.spans[0])].split(maxsplit=1)) == 1


def _follow_with_later_runs(offers: _Offers, call: CallQuotes, latest: dict[object, Quote]) -> bool:
    """An old run is shown only with the latest like it and the last of its turn, so that it never looks current.

    Returns whether there is a later one like it.
    """
    action = call.action
    keys: list[object] = [(action.name, action.subject)]
    if action.gists:
        keys += (*action.gists, "turn")
    offers.needs[call.head] = [latest[key] for key in keys if key in latest]
    is_superseded = any(key in latest for key in keys if key != "turn")
    for key in keys:
        latest.setdefault(key, call.head)
    return is_superseded


def _within(call: CallQuotes, with_result: bool) -> list[Quote]:
    if with_result:
        return [call.head, *call.rest]
    return [replace(need, worth=call.head.worth) for need in call.head.needs if need.source.kind is Kind.CALL]


def _lookups_talked_of(offers: _Offers, rounds: Sequence[Round]) -> set[Source]:
    """The results in rows whose call named a value that a later message speaks of."""
    heads = [quote for quote, printed in offers.printed.items() if printed is IN_ROWS and quote.needs]
    heads = [quote for quote in heads if quote.needs[0].source.kind is Kind.CALL]
    last_spoken = {text: entry.depth for entry in entries_of(rounds if heads else ()) for text in spoken_values(entry)}
    return {
        head.source
        for head in heads
        if any(last_spoken.get(value.text, 0) > head.source.entry.depth for value in head.needs[0].values)
    }


def _value_worths(offers: _Offers, rounds: Sequence[Round], hot: int, question: str) -> dict[str, float]:
    """The last `hot` of the rounds are not folded."""
    used: dict[str, float] = defaultdict(float)
    for age, round_ in enumerate(reversed(rounds)):
        weight = SPOKEN * HALF_LIFE / (HALF_LIFE + max(age - hot, 0))
        for entry in round_.entries:
            for text in spoken_values(entry):
                used[text] += weight
    asked = {word for word in terms(question) if len(word) > 3}
    worths: dict[str, float] = {}
    for quote, recency in offers.recency.items():
        source = quote.source
        printed = offers.printed.get(quote, IN_ROWS)
        for value in (*quote.values, *(quote.needs[0].values if source.call and quote.needs else ())):
            if value.text not in worths:
                worth = printed.get(value.kind, 0) * recency**FADING + min(used.get(value.text, 0), MOST_SPOKEN)
                is_near = worth and not asked.isdisjoint(terms(value.text))
                worths[value.text] = worth * (NEAR_THE_REQUEST if is_near else 1)
    return worths


@once
def _pasted(entry: Entry) -> list[Quote]:
    return list(speech.pasted_lines(entry))
