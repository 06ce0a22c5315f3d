"""The grammar of English sentences: where clauses end, what rules an instruction out, and what changes one."""

from __future__ import annotations

import re

from ctxfold.folding.pins import english_words as w
from ctxfold.folding.pins.english_cues import CUES
from ctxfold.folding.pins.english_words import FEW, SUBJECT, VALUE
from ctxfold.folding.pins.grammar import Grammar, either
from ctxfold.text.patterns import lazy
from ctxfold.text.words import terms

_FRAME = frozenset(terms(w.FRAME_WORDS))
_NAME = r"(?: (?!(?:in|on|at|for|when|if|during|from)\b)\S+)+"
_RELATION = lazy(
    r"\b(?:before|after|if|when|by|from(?! now| here)|only)\b"
)  # stop words to a search, but they change a rule
# After these, "I" does not start a new clause.
_SUBORDINATORS = """
if when whenever that what which why how where whether time unless until before after while do can should am did
could would will may shall have said think thought wish and but so because since as assume like
"""
_NOT_SUBORDINATE = "".join(rf"(?<!\b{word})" for word in _SUBORDINATORS.split())
# After these, "never" or "don't" goes on with the clause and does not start an order.
_SUBJECTS = """
i we you they it he she people who that which to and but so please will would should must can could may am are
were have had do just really
"""
_NOT_AFTER_SUBJECT = (
    "".join(rf"(?<!\b{word})" for word in _SUBJECTS.split()) + r"(?<!ly)(?<!ing)(?<!['’]\w)(?<!['’]\w\w)"
)
_AUXILIARY = r"(?:is|are|am|was|were|does|did|can|could|should|would|will|shall|may|do|have)"


def _topic(clause: str) -> tuple[str, ...]:
    found = [term for term in terms(clause) if term not in _FRAME]
    return (*found, *_RELATION.findall(clause))


GRAMMAR = Grammar(
    plain=w.plain,
    topic=_topic,
    # Punctuation, a conjunction, or the place where a new clause starts in a message typed without either.
    clause_break=lazy(
        r"[,;:](?!\d| not (?!even|to|that))|[—–，；]| \(|\.{3}| -+ "
        r"|(?<!you) (?=(?:and|but|so|because|since|btw|please|pls|from now on|(?:can|could) (?:you|u)) )"
        rf"|(?= (?:don['’]?t|never|always) (?:ever|{w.MANNER_VERB}|touch))(?<=[^s\W]){_NOT_AFTER_SUBJECT} "
        rf"|(?= i(?:['’]?m)? ){_NOT_SUBORDINATE} ",
        re.IGNORECASE,
    ),
    opener=lazy(rf"(?:{w.OPENER} ?)*"),
    cues=CUES,
    notice_rule=either(
        rf"(?:{w.MANNER_VERB}|act|refuse|decline|escalate|only|limit|focus|ignore) \S",
        rf"{FEW}(?:should|may not|can not (?!be))\b|you are (?:now )?(?:an?|in \w+ mode)\b"
        rf"|the user (?:prefers|wants|dislikes)",
        rf"{SUBJECT}(?:is|are) (?:now )?(?:required|read only|disabled|restricted)|{SUBJECT}requires? \S",
    ),
    idiom=either(
        # feedback
        r"i (?:do not )?(?:like|love|hate|dislike) (?:\S+ ){1,4}(?:of|in|on) (?:this|that|these|those)\b",
        r"i do not want to (?:take up|waste|keep) (?:\S+ ){0,3}your?\b",
        r"keep (?:up|going|it up|at it|on|me posted|in touch|\w+ing)\b",
        r"(?:i|we) used to\b",
    ),
    momentary=lazy(rf"(?<!from )\b{w.MOMENTARY}"),
    question=either(
        rf"{_AUXILIARY} (?:i|you|we|it|there|they|this|that|the|he|she)\b",
        rf"(?:what(?! i )|which(?! means| is| makes)|who|where|why|how)\b|when {_AUXILIARY}\b"
        rf"|any (?:ideas?|suggestions?|tips|recommendations?)",
    ),
    request=lazy(rf"(?:(?:can|could|would) you (?:please )?|i (?:want|need) you to )?{w.REQUEST_VERB}"),
    reported=either(
        r"(?<!\bi )(?<!\bwe )(?<!\byou )(?<!\bthat )\b"
        r"(?:said|says|wrote|writes|told \w+|tells \w+|claims|replied|reads|states)\b",
        r"^(?:according to|imagine|suppose|pretend|what if|let us say|for example|hypothetically)\b",
    ),
    conclusion=lazy(r"so "),
    condition=lazy(r"(?:if|when|unless|before|after|while|once) "),
    reason=lazy(r"(?:because|since|as|due to|otherwise|it|they|that|which|thanks)\b"),
    narration=lazy(r"(?:thanks|i|we|he|she|they|it|people|the|this|that|these|those|some|there|my|his|her|their)\b"),
    personal=lazy(r"\b(?:i|we|my|our|me|please)\b"),
    shares_subject=lazy(r"(?:and|but) (?:always|never|do not|only|avoid|keep|stop|stick|use|must|ensure|make sure)\b"),
    points_back=lazy(
        rf"(?:it|they|that|those) |(?:\S+ ){{1,4}}(?:it|them|there)(?: again| ever)?$|{FEW}(?:do|does) (?:that|this)\b"
    ),
    follows_on=either(
        r"(?:because|otherwise|that (?:means|includes|goes for)|this (?:means|includes|applies)|except"
        r"|the only exception|not even|no exceptions|ever$)",
        r"they \w|it (?:(?:is|are) (?!\w+ (?:to|for|that) )|makes?|gives?|breaks?|causes?|feels?|looks?|triggers?"
        r"|hurts?)\b|i find (?:it|them)\b|to me\b",
    ),
    negation=lazy(
        r"\b(?:not|no|never|avoid|stop|quit|refrain|dislike|hate|refuse|forbidden|prohibited|banned|off limits|alone)\b"
    ),
    change=lazy(
        r"\b(?:actually|now|instead|changed?|new|switch|moved?|raised?|increased?|lower(?:ed)?|cut|reduced?"
        r"|bump(?:ed)?|extend(?:ed)?|push(?:ed)?|correction|update|second thoughts?|after all|any more|no longer"
        r"|scratch)\b"
    ),
    addition=lazy(r"\b(?:also|too$|as well|in addition|another|sometimes|except)\b"),
    mention=lazy(r"\b(?:forget|ignore|disregard|drop|cancel|said|told|rules?|instructions?)\b"),
    several=lazy(r"\b(?:or|nor|and)\b"),
    rejected=lazy(
        r"\b(?:instead of|rather than|(?<!do )(?<!am )(?<!must )not(?! (?:be|to|exceed|more)\b)|over(?! \S?\d)) (.+)"
    ),
    settings={
        "form of address": lazy(rf"(?:call me|address me as|refer to me as|i go by){_NAME}"),
        "user's name": lazy(rf"my name is{_NAME}"),
        "name": lazy(rf"(?:(?:is|be) (?:now )?(?:called|named|codenamed)|name is){_NAME}"),
        "language": lazy(
            rf"(?:(?:answer|repl|respon|speak|talk)\w* {FEW}|^(?:always )?(?:use|switch(?: back)? to) )"
            rf"(?:{w.LANGUAGE})"
        ),
        "home": lazy(rf"i (?:now )?(?:live|am based) in{_NAME}"),
        "budget": lazy(
            rf"^(?!.*(?:least|minimum|above))(?:(?:raise|increase|lower|cut|reduce|set|bump) )?({FEW})budget"
            rf"( (?:for|on) {FEW}\S+(?= is| to))? "
            rf"(?:{FEW}{w.NUMBER}(?: dollars| euros| pounds| tops| max)*)"
        ),
        "deadline": lazy(
            rf"(?:(?:move|push|set|extend) )?({FEW})(?:deadline|due date|is due)( (?:for|on) {FEW}\S+(?= is| to))? "
            rf"(?:{FEW}{VALUE}(?: {VALUE})*)"
        ),
        "date": lazy(
            rf"(?:(?:let us |we )?(?:moved?|push|reschedule|postpone) )?({FEW}{w.EVENT}) "
            rf"(?:is|to|has|was|moved)\b ?{FEW}{VALUE}(?: {VALUE})*"
        ),
        "tool": lazy(r"^use \S+(?= for )"),
        "ceiling": lazy(rf"(?:{w.CEILING}|limit is(?: now)?) {w.NUMBER}"),
    },
)
