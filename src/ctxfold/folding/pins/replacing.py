"""Deciding which standing pins a new instruction replaces.

Losing a rule that still holds is far worse than showing two, of which the model will follow the later. So a pin goes
only when everything that it says is overridden, and a vague correction that fits several pins replaces none.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from ctxfold.folding.pins.clauses import Clause, read
from ctxfold.folding.pins.grammar import DEPENDENT, REVOKING, Grammar, Kind
from ctxfold.text.sentences import sentences


class _Fit(IntEnum):
    NONE = 0
    LOOSE = 1  # enough only if no other pin fits
    EXACT = 2


@dataclass(frozen=True)
class _Claim:
    """One thing that a pin says."""

    kind: Kind | None
    wording: str
    terms: frozenset[str]  # of the whole clause
    topic: tuple[str, ...]  # in order, without a setting's value or a rejected alternative
    setting: str | None
    rejects: frozenset[str]
    forbids: bool
    mentions: bool
    lists: bool  # names several things, of which a correction may reach only one


@dataclass(frozen=True)
class _Pin:
    claims: tuple[_Claim, ...]
    scope: frozenset[str]  # the request or condition that it came with
    corrects: bool
    adds: bool
    keys: frozenset[str]  # two pins that share none have nothing to do with each other


def replaced_by(text: str, standing: Mapping[int, str]) -> tuple[int, ...]:
    new = _parsed(text)
    fits = {
        number: _Fit.EXACT if old_text == text else _fit(new, old)
        for number, old_text in standing.items()
        if not (old := _parsed(old_text)).keys.isdisjoint(new.keys) or old_text == text
    }
    exact = tuple(number for number, fit in fits.items() if fit is _Fit.EXACT)
    loose = tuple(number for number, fit in fits.items() if fit is _Fit.LOOSE)
    return exact or (loose if len(loose) == 1 else ())


def acts_on_a_pin(text: str, standing: Mapping[int, str]) -> bool:
    """Whether a waiver, a permission or a new value changes some pin, in whole or in part."""
    changes = [claim for claim in _parsed(text).claims if claim.kind in DEPENDENT]
    return any(
        _can_change(new, old) and 2 * len(new.terms & old.terms) >= min(len(new.terms), len(old.terms))
        for pin in map(_parsed, standing.values())
        for new in changes
        if not pin.keys.isdisjoint(new.terms)
        for old in pin.claims
        if old.terms
    ) or bool(replaced_by(text, standing))


def _fit(new: _Pin, old: _Pin) -> _Fit:
    if not old.claims or not new.claims or (new.scope and new.scope != old.scope):
        return _Fit.NONE
    fit = min(max(_claim_fit(claim, earlier, new) for claim in new.claims) for earlier in old.claims)
    if new.scope == old.scope:
        return fit
    return min(fit, _Fit.LOOSE) if new.corrects else _Fit.NONE


def _claim_fit(new: _Claim, old: _Claim, pin: _Pin) -> _Fit:
    if new.wording == old.wording:
        return _Fit.EXACT
    if new.kind in REVOKING:
        return _revocation_fit(new, old)
    if new.mentions or (pin.adds and new.kind is not Kind.UPDATE):
        return _Fit.NONE
    if new.setting or old.setting:
        return _setting_fit(new, old, pin)
    if new.topic and new.topic == old.topic and new.rejects >= old.rejects:
        is_as_firm = new.kind in (old.kind, Kind.RULE) or old.kind in REVOKING
        return _Fit.EXACT if new.forbids != old.forbids or is_as_firm else _Fit.NONE  # turned round, or said again
    chosen = set(old.topic)
    if new.rejects and not old.forbids and new.rejects <= chosen <= new.terms and old.rejects <= new.terms:
        return _Fit.EXACT  # "spaces instead of tabs"
    return _Fit.NONE


def _can_change(new: _Claim, old: _Claim) -> bool:
    if new.kind is Kind.UPDATE:
        return bool(old.setting) or old.kind in (Kind.LIMIT, Kind.FACT)
    if new.kind is Kind.PERMISSION:
        return old.forbids or old.kind in (Kind.LIMIT, Kind.RULE)
    return new.kind is Kind.RETRACTION or not old.forbids


def _revocation_fit(new: _Claim, old: _Claim) -> _Fit:
    if not new.terms or not new.terms <= old.terms or not _can_change(new, old):
        return _Fit.NONE
    if new.kind is Kind.PERMISSION and not old.forbids:
        return _Fit.NONE
    if new.terms == old.terms:
        return _Fit.EXACT
    # "What I said about tabs" names a pin by a part of it. "You can commit now" leaves "never commit secrets" standing.
    names_it = new.kind is Kind.RETRACTION or (old.setting and new.kind is Kind.WAIVER)
    return _Fit.LOOSE if names_it and not old.lists else _Fit.NONE


def _setting_fit(new: _Claim, old: _Claim, pin: _Pin) -> _Fit:
    if new.terms == old.terms and new.forbids != old.forbids and not (new.rejects or old.rejects):
        return _Fit.EXACT
    if new.setting != old.setting or new.forbids or old.forbids or old.lists:
        return _Fit.NONE
    if new.setting == "tool" and not pin.corrects:  # two tools may well serve one purpose
        return _Fit.NONE
    if set(new.topic) == set(old.topic):
        return _Fit.EXACT
    return _Fit.LOOSE if pin.corrects and set(new.topic) < set(old.topic) else _Fit.NONE


@lru_cache(maxsize=1 << 16)
def _parsed(text: str) -> _Pin:
    claims: list[_Claim] = []
    scope: set[str] = set()
    corrects = adds = False
    for reading in map(read, sentences(text)):
        grammar = reading.grammar
        for clause in reading.clauses:
            corrects = corrects or clause.kind in REVOKING or bool(grammar.change.search(clause.whole))
            adds = adds or bool(grammar.addition.search(clause.whole))
            claim = _claim(clause, grammar)
            if not claim.terms or (not clause.kind and grammar.reason.match(clause.whole)):
                continue
            if not clause.kind and (clause.asks or grammar.condition.match(clause.core)):
                scope |= claim.terms
            else:
                claims.append(claim)
    keys = frozenset(key for claim in claims for key in (*claim.terms, claim.setting) if key)
    return _Pin(tuple(claims), frozenset(scope), corrects, adds, keys)


def _claim(clause: Clause, grammar: Grammar) -> _Claim:
    said, setting, rejects = clause.core, None, frozenset[str]()
    if clause.kind not in REVOKING:
        setting, said = _without_setting(said, grammar)
        if (rejected := grammar.rejected.search(said)) and (setting or grammar.topic(said[: rejected.start()])):
            said, rejects = said[: rejected.start()], frozenset(grammar.topic(rejected[1]))
    return _Claim(
        kind=clause.kind,
        wording=clause.core,
        terms=frozenset(grammar.topic(clause.core)),
        topic=grammar.topic(said),
        setting=setting,
        rejects=rejects,
        forbids=bool(grammar.negation.search(said)),
        mentions=bool(grammar.mention.search(said)),
        lists=bool(grammar.several.search(said)),
    )


def _without_setting(said: str, grammar: Grammar) -> tuple[str | None, str]:
    """The setting that a clause gives a value to, and the words that say whose it is: "hotel", of a hotel budget."""
    for name, pattern in grammar.settings.items():
        if found := pattern.search(said):
            return name, " ".join([said[: found.start()], *found.groups(""), said[found.end() :]])
    return None, said
