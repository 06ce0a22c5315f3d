"""The forms that an English instruction takes. The comment above each pattern is a clause that it matches.

Patterns read plain spelling (see `english_words.plain`), in which words are separated by single spaces.
"""

from __future__ import annotations

from ctxfold.folding.pins import english_facts
from ctxfold.folding.pins import english_words as w
from ctxfold.folding.pins.english_words import ANY, CHOICE, FEW, PRONOUN, SUBJECT, THING, VALUE
from ctxfold.folding.pins.grammar import Cue, Kind

_YOU = (
    r"(?:(?:can|could|would) you (?:please )?|i (?:want|need|would like|expect) you to |you (?:should|must|will) "
    r"|let us )?"
)
_ORDER = rf"(?!{w.NOT_AN_ORDER}|{w.PEP_TALK})\w"
_STATE = (
    r"(?:be|fit|stay|remain|keep|support|work|run|have|include|use|match|follow|pass|go through|comply|meet|allow)\b"
)
_MUST = (
    rf"(?:must|shall|(?:ha(?:s|ve)|needs?) to(?= {_STATE})|(?:is|are) (?:required to|to(?= be))|may (?:not|only)"
    rf"|can not (?:exceed|go over"
    rf"|be (?:more|longer|later|over|changed|altered|moved|modified|deleted|removed|shared|touched)))"
)
_EACH_TIME = r"(?:whenever|every time|each time|any ?time|next time)"
_CHATTER = r"(?:explain|apologi[sz]e|repeat|be polite)\b"
_NOW = r"(?:now|again|after all|from now on)"


_RETRACTION = Cue(
    # forget what I said about tabs
    (
        " i ",
        r"(?:you can )?(?:forget|ignore|disregard|scratch|never mind|i take back) (?:about )?(?:what|everything) i "
        r"(?:said|told you|asked|wrote)\b",
    ),
    # drop the rule about emojis
    (
        "rule|instruction|restriction|requirement|preference|ban",
        rf"(?:you can )?(?:forget|ignore|disregard|scratch|scrap|drop|lift|cancel|never mind) (?:about )?"
        rf"(?:the|my|that) {FEW}(?:rule|instruction|restriction|requirement|preference|ban)s?\b",
    ),
    # the word limit no longer applies
    ("no longer|any more", rf"{SUBJECT}(?:no longer (?:appl|hold|matter)|do(?:es)? not (?:apply|matter) any more)"),
)
_WAIVER = Cue(
    # no need to cite sources
    (
        " no | not ",
        rf"(?:there is )?no (?:more )?need (?:for|to(?! {_CHATTER})) \S"
        rf"|(?:you|we) (?:do not|no longer) (?:have|need) to \S",
    ),
    # I'm no longer vegetarian
    ("no longer|any more", rf"(?:i|we) (?:am|are) (?:no longer|not {FEW}any more)\b|(?:i|we) no longer \S"),
    # I don't need summaries any more
    ("any more|you can", rf"(?:i|we) do not (?:need|have|care about) {ANY}any more|you can (?:stop|skip) \S"),
    # forget the budget
    (
        "forget|mind|scra|is no ",
        rf"(?:forget(?: about)?|never mind|scrap|scratch) (?:the|my) \S|there is no (?:longer a )?{w.SETTING}",
    ),
)
_PERMISSION = Cue(
    # you may use emojis
    (
        "you |free| ok|fine",
        r"(?:you (?:can|may)|you are (?:now )?(?:allowed|free) to|feel free to|it is (?:now )?(?:ok|okay|fine) to) "
        r"(?!call me)\S",
    ),
    # emojis are fine now
    (" ok|fine|allowed", rf"{SUBJECT}(?:is|are) (?:now (?:ok|okay|fine|allowed)|(?:ok|okay|fine|allowed) {_NOW})"),
    # I can eat dairy again
    (" can ", rf"(?:i|we) can {w.CONSUME_VERB} {FEW}{_NOW}"),
)
_RULE = Cue(
    # never push to main
    ("always|ever", rf"{_YOU}(?:always|never|do not ever|never ever) (?:\w+ly )?{_ORDER}"),
    # reply in German from here on
    rf"(?:(?:{_YOU}(?:{w.MANNER_VERB}|do not|no|only|call|stop|avoid|skip|leave)|i (?:want|need|would)"
    rf"|{SUBJECT}(?:should|must|is|are|go|goes)) {ANY})?{w.LASTING}",
    # ids should never be reused
    ("always|never|only", rf"{SUBJECT}(?:should|must|shall|is to|are to) (?:always|never|only)\b"),
    # whenever I paste code, review it
    (
        "whenever|time",
        rf"{_EACH_TIME} (?:you(?! (?:need|want|feel|are|like))"
        rf"|i (?:say|ask|send|type|give|paste|write|share|mention)) \S",
    ),
    # run it after every change
    (
        "whenever|time|matter|default|always|before|after",
        rf"{w.MANNER_VERB} {ANY}(?:{_EACH_TIME}(?! you (?:need|want|can))|no matter what|by default|always$"
        rf"|(?:before|after) (?:every|each|any)\b)",
    ),
    # the vendor folder is off limits
    (
        " is | are ",
        rf"{SUBJECT}(?:is|are) (?:off limits|forbidden|prohibited|banned"
        rf"|not (?:allowed|permitted|acceptable|an option|to be)|mandatory|required$|non negotiable"
        rf"|a must(?: have)?(?: for (?:me|us))?$|a no go|a deal ?breaker|out of (?:scope|the question|bounds))",
    ),
    # it is essential that it stays small
    (
        "it is",
        r"it is (?:essential|critical|crucial|vital|imperative|mandatory|required"
        r"|important(?= (?:to me )?that (?:you|the|all|we))) (?:to me )?that\b",
    ),
    # ask before deleting anything
    (
        "before|first",
        rf"(?:you (?:need|have) to |you should )?(?:ask|check with|confirm with|consult|warn|tell|get my \w+) "
        rf"(?:me )?{FEW}(?:before|first$)",
    ),
    # you must not guess
    (
        "you ",
        r"you (?:must(?! (?:be|have|feel)\b)|shall|may not|may only"
        r"|are (?:not allowed|forbidden|not|required|only allowed) to) \S",
    ),
    # we never merge on Fridays
    (
        " we |possible",
        rf"we (?:always|never|only) {_ORDER}\w* {THING}|{_EACH_TIME} possible|(?:where|wherever) possible",
    ),
    # tabs, always
    ("always|never", r"always$|never (?:in|on|to|from|with) (?!my\b|a million)\S"),
)
_UPDATE = Cue(
    # move the demo to Friday
    (
        "move|change|push|set|raise|lower|update|make|reschedule|postpone",
        rf"(?:let us |we )?(?:move|change|push|set|raise|lower|update|make|reschedule|postpone)d? {FEW}{VALUE}",
    ),
    # the demo has moved to Friday
    (
        "now|moved|changed|postponed|pushed",
        rf"{SUBJECT}(?:is now|are now|(?:has |was |has been |got )?(?:moved|changed|postponed|pushed)) {FEW}{VALUE}",
    ),
)
_DIRECTION = Cue(
    # don't touch the tests
    (
        "not ",
        rf"{_YOU}(?:do not|try not to|(?<=you )not|(?<=please )not|(?<=us )not|(?<=should )not) "
        rf"(?!{w.NOT_A_BAN}|{w.PEP_TALK}|forget (?:to (?:take|have|enjoy)|the|about)"
        rf"|(?:do|say) (?:it|that|this|so)$)\w+ \S",
    ),
    # don't guess
    ("do not", r"do not (?:guess|apologi[sz]e|speculate|hallucinate|swear|commit|push|ramble|lie)$"),
    # stick to the standard library
    (
        "avoid|refrain|steer|stay away|stick|only",
        rf"{_YOU}(?:try to )?(?:avoid|refrain from|steer clear of|stay away from|stick (?:to|with)"
        rf"|only (?:{w.MANNER_VERB}|suggest|recommend|edit|modify|touch|change)) (?!is\b){THING}",
    ),
    # stop apologizing
    (
        "stop|quit|leave",
        rf"{_YOU}(?:stop|quit) \w+ing\b(?<!thing)|leave {THING}{FEW}\S* ?(?:alone|untouched|unchanged|as (?:it )?is)",
    ),
    # no emojis
    (
        " no ",
        rf"no (?:more )?(?!(?:problem|worr|thank|idea|clue|way|luck|change|error|issue|doubt|rush|pressure|prob|wonder"
        rf"|kidding|matter|one|need|such|question|result|biggie|sweat|dice|good|difference|effect|output|file|module|plan"
        rf"|regret|pain|i\b|it\b|th|you\b|not?\b|we\b))(?:\w+ )?"
        rf"(?:\w+[^s\W]s|jargon|markdown|meat|fluff|preamble|alcohol|pork|dairy|gluten|swearing|small talk)"
        rf"(?: (?:please|ever|allowed|(?:in|or|on) {FEW}\S+))?$",
    ),
    # keep answers short
    (
        "keep|limit|cap",
        rf"{_YOU}(?:keep|limit|cap) (?:(?:your|the|all|every|each|my) )*"
        rf"(?:{w.OUTPUT}|{ANY}(?:{w.CEILING} {w.NUMBER}|to {w.NUMBER}|{w.STYLE}|confidential|private"
        rf"|backwards? compatible))",
    ),
    # answer in French
    (
        "answer|reply|respond|speak|talk|write|communicate| be ",
        rf"{_YOU}(?:answer|reply|respond|speak|talk|write|communicate)(?: to| with)?(?: me| everything)?(?: only)?"
        rf"(?: in| using)? (?:{w.LANGUAGE}|(?<=in )(?:bullet|json|markdown|plain text))"
        rf"|be (?:more |less )?{w.STYLE}(?: with me)?$",
    ),
    # use pnpm instead of npm
    (
        " use |switch to",
        rf"{_YOU}(?:use|switch to) (?!{w.POINTER}|{CHOICE}){ANY}"
        rf"(?:not|instead|rather than|only|everywhere|throughout|for (?:all|every\w*|any|this project)"
        rf"|in (?:all|every|this (?:project|repo))|units|spelling|style|case|format|tone|quotes|tabs|spaces"
        rf"|{w.LANGUAGE})\b",
    ),
    # give all prices in euros
    (
        " in | as | to | with |every|all new",
        rf"{_YOU}{w.MANNER_VERB} (?:(?:(?:all|every|each) {FEW}|(?:the )?(?=\w+s ))(?:{w.OUTPUT}) (?:in|as|to|with)\b"
        rf"|{ANY}(?:in|for|on|to) (?:every|all new)\b(?!.* in th(?:is|e) ))",
    ),
    # make sure every page has a title
    (
        "sure|remember",
        rf"(?:(?:make sure|ensure) (?:that )?(?:all|every\w*|each|nothing)"
        rf"|(?:make sure|ensure|be sure|remember) {FEW}(?:always|never|not|before|after|when|only))\b",
    ),
    # the report has to fit on a page
    (
        "must|shall| to |may |can not",
        rf"{SUBJECT}{_MUST} (?!have (?:been|felt|had|\w+ed|\w+$)|visit|see"
        rf"|be (?:so|\w+ing|a|an|tough|hard|nice|great|fun|wrong|broken)\b|feel|go$)\S",
    ),
    # whatever you suggest needs to be free
    ("ever you|thing you", rf"(?:whatever|anything|everything) you {FEW}(?:{_MUST}|should) \S"),
    # it has to work offline
    (" it ", rf"it {_MUST} {FEW}(?:{w.CEILING}|work|run|support|fit|stay|remain)\b"),
    # commit messages should be short
    (
        "should",
        rf"(?:(?:all|every\w*|each|any\w*|no|nothing) {FEW}|{FEW}{w.OUTPUT} )should (?!(?:now|have been|work)\b)\S"
        rf"|{SUBJECT}should {FEW}{w.CEILING} {w.NUMBER}",
    ),
    # run tests with make, not pytest
    (
        " not |never|rather than",
        rf"{w.MANNER_VERB} {THING}{ANY}\S* (?:with|in|as|using) {FEW}(?:not|never|rather than) \S",
    ),
    # skip the pleasantries
    rf"(?:skip|omit|leave out|drop|cut|spare me|sign(?: off)?|format|end|start|prefix|round|cite|include) "
    rf"(?:the |all |your )?{w.OUTPUT}(?<!code)|assume (?:that )?(?:i|we) \S|target \w+ \d",
    # all PRs need two approvals
    (
        "need|require| go|belong",
        rf"(?:all|every|each|new|any) (?!time|i\b|we\b|{PRONOUN}){FEW}"
        rf"(?:needs?|requires?|go(?:es)? (?:in|into|under|through|to)|belongs? in) (?!to\b)\S",
    ),
    # dates in ISO format
    (" in| as|like|step", rf"{w.OUTPUT} (?:in|as) {FEW}\S+$|{w.MANNER_VERB} (?:things|everything) (?:in|as|like|step)"),
    # use Redis for caching
    (" use ", rf"use (?!{w.POINTER}|the\b|my\b|an?\b)\S+ (?:\S+ )?for (?!{w.POINTER}|now)\S"),
    # no need to explain
    ("no need", rf"no need to {_CHATTER}"),
    # nothing over $50
    (
        "nothing|more than|at most|max|tops|or less",
        rf"(?:nothing (?:over|above|longer than|more than)|no more than|at most|max|maximum) {w.NUMBER} ?\w*"
        rf"|{w.NUMBER} \w+ (?:max|tops|or less)$",
    ),
    # English only
    (
        "only|doubt|sure|uncertain|not know",
        rf"(?:{w.LANGUAGE}|\w+(?: \w+)?(?<=s)|metric|python \S+) only(?: please)?$"
        rf"|(?:when|if) (?:in doubt|unsure|you (?:are (?:unsure|not sure|uncertain)|do not know))",
    ),
)

CUES = {
    Kind.RETRACTION: _RETRACTION,
    Kind.WAIVER: _WAIVER,
    Kind.PERMISSION: _PERMISSION,
    Kind.RULE: _RULE,
    Kind.LIMIT: english_facts.LIMIT,
    Kind.PREFERENCE: english_facts.PREFERENCE,
    Kind.FACT: english_facts.FACT,
    Kind.UPDATE: _UPDATE,
    Kind.DIRECTION: _DIRECTION,
    Kind.LIKING: english_facts.LIKING,
}
