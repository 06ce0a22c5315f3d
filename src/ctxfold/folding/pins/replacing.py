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
from ctxfold.folding.pins.grammar import REVOKING, Grammar, Kind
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
    topic: frozenset[str]  # without a setting's value or a rejected alternative
    setting: str | None
    rejects: frozenset[str]
    forbids: bool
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


def bears_on(text: str, standing: Mapping[int, str]) -> bool:
    """Whether a waiver or a permission makes an exception to some pin, even if it does not replace it."""
    lifted = [claim for claim in _parsed(text).claims if claim.kind in REVOKING and claim.topic]
    return any(
        2 * len(new.topic & old.topic) >= min(len(new.topic), len(old.topic)) > 0
        for pin in map(_parsed, standing.values())
        for new in lifted
        if not pin.keys.isdisjoint(new.topic)
        for old in pin.claims
    )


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
    if pin.adds and not pin.corrects:
        return _Fit.NONE
    if new.setting or old.setting:
        return _setting_fit(new, old, pin)
    if not new.topic:
        return _Fit.NONE
    if new.topic == old.topic and (new.rejects or not old.rejects or new.forbids != old.forbids):
        return _Fit.EXACT  # said again, or turned round
    if new.rejects and not old.forbids and new.rejects <= old.topic <= new.rejects | new.topic:
        return _Fit.EXACT if new.topic - old.rejects <= old.topic or not old.rejects else _Fit.NONE
    return _Fit.NONE


def _revocation_fit(new: _Claim, old: _Claim) -> _Fit:
    lifts_its_like = {Kind.WAIVER: not old.forbids or old.setting, Kind.PERMISSION: old.forbids}.get(new.kind, True)
    said = old.topic | old.rejects | _value_topic(old)
    if not new.topic or not new.topic <= said or not (lifts_its_like or old.kind in REVOKING):
        return _Fit.NONE
    if new.topic == said:
        return _Fit.EXACT
    return _Fit.NONE if old.lists else _Fit.LOOSE


def _value_topic(claim: _Claim) -> frozenset[str]:
    return read(claim.wording).grammar.topic(claim.wording) if claim.setting else frozenset()


def _setting_fit(new: _Claim, old: _Claim, pin: _Pin) -> _Fit:
    if new.setting != old.setting or new.forbids or old.forbids or old.lists:
        return _Fit.NONE
    if new.topic == old.topic:
        return _Fit.EXACT
    return _Fit.LOOSE if pin.corrects and new.topic < old.topic else _Fit.NONE


@lru_cache(maxsize=1 << 16)
def _parsed(text: str) -> _Pin:
    claims: list[_Claim] = []
    scope: set[str] = set()
    corrects = adds = False
    for sentence in sentences(text):
        reading = read(sentence)
        grammar = reading.grammar
        adds = adds or bool(grammar.addition.search(sentence.lower()))
        for clause in reading.clauses:
            corrects = corrects or clause.kind in REVOKING or bool(grammar.change.search(clause.whole))
            topic = grammar.topic(clause.core)
            if clause.kind and (topic or not reading.clauses[1:]):
                claims.append(_claim(clause, grammar))
            elif not topic or grammar.reason.match(clause.whole):
                continue
            elif claims and (rejected := grammar.rejected.match(clause.core)):
                claims[-1] = _with_rejection(claims[-1], grammar.topic(rejected[1]))
            elif clause.asks or grammar.condition.match(clause.core):
                scope |= topic
            else:
                claims.append(_claim(clause, grammar))
    keys = [
        key
        for claim in claims
        for key in (*claim.topic, *claim.rejects, *_value_topic(claim), claim.setting or claim.wording)
    ]
    return _Pin(tuple(claims), frozenset(scope), corrects, adds, frozenset(keys))


def _with_rejection(claim: _Claim, rejects: frozenset[str]) -> _Claim:
    from dataclasses import replace

    return replace(claim, rejects=rejects, wording=f"{claim.wording} / {' '.join(sorted(rejects))}")


def _claim(clause: Clause, grammar: Grammar) -> _Claim:
    said, setting, rejects = clause.core, None, frozenset[str]()
    if clause.kind not in REVOKING:
        for name, pattern in grammar.settings.items():
            if found := pattern.search(said):
                parts = found.groupdict()
                about = [said[: found.start()], parts.get("about") or "", parts.get("of") or "", said[found.end() :]]
                said, setting = " ".join(about), name
                break
        if (rejected := grammar.rejected.search(said)) and grammar.topic(said[: rejected.start()]):
            said, rejects = said[: rejected.start()], grammar.topic(rejected[1])
    forbids, lists = bool(grammar.negation.search(said)), bool(grammar.several.search(said))
    return _Claim(clause.kind, clause.core, grammar.topic(said), setting, rejects, forbids, lists)
