"""The user's turns from across a conversation, a period or a subject, ordered so that the first few span it all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ctxfold.recall.excerpts import Excerpt
from ctxfold.recall.passages import BY_USER
from ctxfold.recall.query import Query
from ctxfold.recall.scope import Flags, Floats, Scope
from ctxfold.text.words import search_terms

BROAD = 0.4  # a subject of this share of the turns is the conversation's own, so the other turns belong to it too
NEW_SHARE = 0.3  # a turn with less than this that is new, by rarity, waits until the others have had room


def turns_across(scope: Scope, query: Query, strength: Floats, out_of_view: Flags, most: int) -> list[int]:
    """The places where the turns open. Each round halves the stretches, and takes the best of those that have none."""
    turns = out_of_view & scope.starts_message & scope.having([BY_USER])
    if query.periods and (of_the_days := turns & scope.having(query.days())).any():
        turns = of_the_days
    places = np.flatnonzero(turns)
    on_subject = scope.having(query.topic)[places]
    if query.topic and on_subject.sum() < BROAD * len(places):
        places = places[on_subject]
    worth = strength[places]
    best_first, taken, stretches = np.argsort(-worth, kind="stable"), np.empty(0, np.intp), 1
    while len(taken) < min(len(places), most):
        stretch_of, firsts = np.unique(best_first * stretches // len(places), return_index=True)
        new = firsts[~np.isin(stretch_of, taken * stretches // len(places))]
        taken, stretches = np.concatenate([taken, best_first[np.sort(new)]]), 2 * stretches
    found: list[int] = places[taken[:most]].tolist()
    return found


def new_subjects_first(turns: Sequence[Excerpt]) -> list[Excerpt]:
    """The same order, but for turns that mostly repeat the words of those before them, which go last."""
    words = [set(search_terms(turn.text)) for turn in turns]
    counts, seen = Counter(word for found in words for word in found), set[str]()
    new, repeated = list[Excerpt](), list[Excerpt]()
    for turn, found in zip(turns, words, strict=True):
        is_new = sum(1 / counts[w] for w in sorted(found - seen)) > NEW_SHARE * sum(
            1 / counts[w] for w in sorted(found)
        )
        (new if is_new else repeated).append(turn)
        seen.update(found if is_new else ())
    return new + repeated
