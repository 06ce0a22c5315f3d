"""Finding the replies that repeat an erased text. A model wrote them, so no link leads there."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ctxfold.folding.refs import readable
from ctxfold.formats.erasing import all_said_in
from ctxfold.history import Role
from ctxfold.history.log import Log
from ctxfold.text.tokens import EVERYDAY_WORDS, tokenizer
from ctxfold.text.words import search_terms

# Of a long text, one rare word turns up in a reply by chance. So one more is needed for each so many that it has.
_WORDS_FOR_EACH_NEEDED, _MOST_NEEDED = 10, 3
_RARE_SHARE = 0.3  # of the rank of its rarest word. Less erases more replies that share a word by chance.
_LEAST_VALUE_CHARACTERS = 3


class Said:
    """The words of one erased text."""

    def __init__(self, text: str) -> None:
        spelled = {
            term: word.strip(".,;:!?\"'()") if word.isascii() else term
            for word in set(text.split())
            for term in search_terms(word)
        }
        ranks = {term: tokenizer().rank(word) for term, word in spelled.items() if len(term) > 1}
        least = max(EVERYDAY_WORDS, max(ranks.values(), default=0) * _RARE_SHARE)
        self.terms = set(ranks)
        self.rare = {term for term, rank in ranks.items() if rank > least or _is_value(term)}

    def is_repeated_by(self, terms: set[str], known: set[str], *, answers_it: bool) -> bool:
        """`known` are the words that the model had from elsewhere. The answer to the text itself is judged strictly."""
        if answers_it and ((self.terms & terms) - known or self.rare & terms):
            return True
        shared = (self.rare & terms) - known
        needed = min(1 + len(self.rare) // _WORDS_FOR_EACH_NEEDED, _MOST_NEEDED)
        return len(shared) >= needed or any(map(_is_value, shared))


def echoes(log: Log, erased: Collection[int], position: int, texts: Collection[Said]) -> Iterator[int]:
    """The replies after a record's position that repeat one of the texts. `erased` are the messages that held them."""
    known: set[str] = set()
    wanted = {term for said in texts for term in said.terms}
    for number, at in log.positions.items():
        if number in erased:
            continue
        message = log.entry(number).message
        if message.role is not Role.ASSISTANT or at < position:
            known |= wanted.intersection(search_terms(readable(message)))
        elif terms := wanted.intersection(search_terms(" ".join(all_said_in(message.raw)))):
            request = log.request_at(number)
            answers_it = request is not None and request.number in erased and not message.calls
            if any(said.is_repeated_by(terms, known, answers_it=answers_it) for said in texts):
                yield number


def _is_value(term: str) -> bool:
    return len(term) >= _LEAST_VALUE_CHARACTERS and any(map(str.isdigit, term))
