"""How instructions are put in English. The example beside each pattern is a clause that it matches."""

from __future__ import annotations

import re

from ctxfold.folding.pins import english_words as w
from ctxfold.folding.pins.grammar import Grammar, Kind, either
from ctxfold.text.words import terms

_ANY = r"(?:\S+ )*?"
_FEW = r"(?:\S+ ){0,4}?"
_PRONOUN = r"(?:i|you|he|she|they|there|it|what|which|who|something|life|sometimes|that|this(?= is| was| must| has))\b"
_SUBJECT = rf"(?:(?!{_PRONOUN})\S+ ){{1,6}}?(?<!\ba )"
_I = rf"(?:i|we) (?:(?:{w.HABIT}|\w+ly|do|much|now|tend to|try to|like to|am trying to|choose to) )*"
_I_AM = rf"(?:i am|we are) (?:(?:{w.HABIT}|\w+ly|now|a bit|more) )?"
_MINE = rf"(?:(?:one of )?(?:my|our) (?:\S+ ){{0,3}}?{w.HOUSEHOLD})"
_THING = rf"(?!{w.POINTER})\S"
_YOU = r"(?:(?:can|could|would|will) you (?:please )?|i (?:want|need|would like|expect) you to |you (?:should|must|will) |let us )?"
_ORDER = rf"(?!{w.NOT_AN_ORDER}|{w.PEP_TALK})\w"
_STATE = (
    r"(?:be|fit|stay|remain|keep|support|work|run|have|include|use|match|follow|pass|go through|comply|meet|allow)\b"
)
_MUST = rf"(?:must|shall|(?:ha(?:s|ve)|needs?) to(?= {_STATE})|(?:is|are) (?:required to|to(?= be))|may (?:not|only)|can not (?:exceed|go over|be (?:more|longer|later|over)))"
_EACH_TIME = r"(?:whenever|every time|each time|any ?time|next time)"
_VALUE = rf"(?:{w.NUMBER}|{w.DATE})"
_CHOICE = r"the (?:first|second|third|last|other|former|latter)\b"  # among options just offered
_NOW = r"(?:now|again|after all|from now on)"

_RETRACTION = either(
    rf"(?:you can )?(?:forget|ignore|disregard|scratch|never mind|i take back) (?:about )?(?:what|everything) i (?:said|told you|asked|wrote)\b",  # forget what I said about tabs
    rf"(?:you can )?(?:forget|ignore|disregard|scratch|scrap|drop|lift|cancel|never mind) (?:about )?(?:the|my|that) {_FEW}(?:rule|instruction|restriction|requirement|preference|ban)s?\b",  # drop the rule about emojis
    rf"{_SUBJECT}(?:no longer (?:appl|hold|matter)|do(?:es)? not (?:apply|matter) any more)",  # the word limit no longer applies
)
_WAIVER = either(
    rf"(?:there is )?no (?:more )?need (?:to|for) \S|(?:you|we) (?:do not|no longer) (?:have|need) to \S",  # no need to cite sources
    rf"(?:i|we) (?:am|are) (?:no longer|not {_FEW}any more)\b|(?:i|we) no longer \S",  # I'm no longer vegetarian
    rf"(?:i|we) do not (?:need|have|care about) {_ANY}any more|you can (?:stop|skip) \S",  # I don't need summaries any more
    rf"(?:forget(?: about)?|never mind|scrap|scratch) (?:the|my) \S|there is no (?:longer a )?{w.SETTING}",  # forget the budget
)
_PERMISSION = either(
    rf"(?:you (?:can|may)|you are (?:now )?(?:allowed|free) to|feel free to|it is (?:now )?(?:ok|okay|fine) to) (?!call me)\S",  # you may use emojis
    rf"{_SUBJECT}(?:is|are) (?:now (?:ok|okay|fine|allowed)|(?:ok|okay|fine|allowed) {_NOW})",  # emojis are fine now
    rf"(?:i|we) can {w.CONSUME_VERB} {_FEW}{_NOW}",  # I can eat dairy again
)
_RULE = either(
    rf"{_YOU}(?:always|never|do not ever|never ever) (?:\w+ly )?{_ORDER}",  # never push to main
    rf"(?:(?:{_YOU}(?:{w.MANNER_VERB}|do not|no|only|call|stop|avoid|skip|leave)|i (?:want|need|would)|{_SUBJECT}(?:should|must|is|are|go|goes)) {_ANY})?{w.LASTING}",  # reply in German from here on
    rf"{_SUBJECT}(?:should|must|shall|is to|are to) (?:always|never|only)\b",  # ids should never be reused
    rf"{_EACH_TIME} (?:you(?! (?:need|want|feel|are|like))|i (?:say|ask|send|type|give|paste|write|share|mention)) \S",  # whenever I paste code, review it
    rf"{w.MANNER_VERB} {_ANY}(?:{_EACH_TIME}(?! you (?:need|want|can))|no matter what|by default|always$|(?:before|after) (?:every|each|any)\b)",  # run it after every change
    rf"{_SUBJECT}(?:is|are) (?:off limits|forbidden|prohibited|banned|not (?:allowed|permitted|acceptable|an option|to be)|mandatory|non negotiable|a must(?: have)?(?: for (?:me|us))?$|a no go|a deal ?breaker|out of (?:scope|the question|bounds))",  # the vendor folder is off limits
    rf"it is (?:essential|critical|crucial|vital|imperative|mandatory|required|important(?= (?:to me )?that (?:you|the|all|we))) (?:to me )?that\b",  # it is essential that it stays small
    rf"(?:ask|check with|confirm with|consult|warn|tell|get my \w+) (?:me )?{_FEW}(?:before|first$)",  # ask before deleting anything
    rf"you (?:must(?! (?:be|have|feel)\b)|shall|may not|may only|are (?:not allowed|forbidden|not|required|only allowed) to) \S",  # you must not guess
    rf"always$|never (?:in|on|to|from|with) (?!my\b|a million)\S",  # tabs, always
)
_LIMIT = either(
    rf"(?:i|we|{_MINE}) (?:am|are|is|have|has|get|gets|suffers? from|follows?|keeps?|uses?|eats?|went|maintain) {_FEW}{w.CONDITION}",  # my son has a nut allergy
    rf"(?:as an? |being |due to |(?:because )?of my |with my |am ){_FEW}{w.CONDITION}|(?:allergic|intolerant) to \S",  # as a vegan
    rf"(?:i|we|{_MINE}) (?:can not|can only|must not|(?:am|are|is) (?:unable|not able|not allowed) to) (?!{w.HITCH_VERB}|stand|bear)\w+ {_THING}",  # I can't eat gluten
    rf"{_FEW}{w.SETTING} (?:(?:for|of|on) {_FEW})?(?:is|are|will be|of|has|was (?:raised|cut|moved)|went|moved|changed|now|remains|stays|should|must|can not|{w.CEILING})\b ?{_FEW}{_VALUE}",  # our budget is $900
    rf"(?:(?:my|our|the|new|total|max) )*{w.SETTING} {_VALUE}|(?:i|we) (?:have|am on|are on) an? {_FEW}budget",  # budget 900
    rf"(?:raise|increase|lower|cut|reduce|change|move|push|set|make|bump|extend) {_FEW}{w.SETTING} {_FEW}{_VALUE}",  # raise the budget to 900
    rf"(?:(?:i|we) (?:need|have to|must) {_FEW}(?:by|no later than)|\S+ {_FEW}(?:is|are) due) {_FEW}{_VALUE}",  # the draft is due on Friday
    rf"(?:i|we) (?:only have|have only|have at most) {_FEW}(?:[$€£¥]\d|{w.NUMBER} (?:minutes|hours|days|weeks|gb|dollars|euros))",  # we only have $40
)
_PREFERENCE = either(
    rf"(?:{_I}|{_MINE} |{_I_AM}(?:someone|a person|the \w+ of person) who )(?:would (?:much )?)?{w.TASTE_VERB} (?!to (?:bother|say|ask|admit|break|believe)|(?:it|that|this|you|her|his)\b|{_CHOICE})\S",  # I prefer trains
    rf"(?:i|we) would (?:much )?(?:rather|sooner|never(?= {w.CONSUME_VERB})|like to avoid) \S|(?:i|we) (?:want|need|have|must) (?:to )?(?:avoid|stay away) \S",  # I'd rather walk
    rf"(?:{_I}|{_MINE} )(?:do not|does not|never|will not|no longer) (?:ever )?(?:{w.LIKE_VERB}|{w.CONSUME_VERB}|care for|believe in|do well|feel comfortable|eats|drinks)(?: {_THING}|$)",  # I don't drink
    rf"{_I}(?:can not|do not) (?:stand|bear|abide|stomach) (?!(?:it|that|this)$)\S",  # I can't stand horror
    rf"(?:i|we) (?:will |would |can )?{w.HABIT} (?:{w.CONSUME_VERB}|{w.LIKE_VERB}|want(?! to (?:know|say|ask))) {_THING}",  # I only wear cotton
    rf"(?:will not|refuse to|would never) {w.CONSUME_VERB} {_THING}|(?:dislike|hate|can not stand|allergic to) {_THING}",  # can't stand cilantro
    rf"(?:so|therefore|which means) (?:i|we) (?:need|want|must have|can not|can only|look for) (?!to\b|help|your?\b|some\b|it\b)\S",  # so I need a ground-floor room
    rf"{_SUBJECT}(?:(?:is|are) (?:my|our|a) {_FEW}(?:priority|requirement)|(?:(?:is|are) (?:\w+ )?(?:important|essential|crucial)|matters? (?:most|more|a lot)) (?:to|for) me)",  # privacy is my top priority
    rf"i (?:get|feel|become) (?:easily )?(?:anxious|overwhelmed|uncomfortable|bored|dizzy|nauseous|distracted|headaches) (?:in|on|by|with|around|from|when|at) \S",  # I get anxious in crowds
    rf"{_I}(?:have|have got|hold|have developed) (?:\S+ ){{0,3}}?{w.TASTE_NOUN} \S",  # I have no interest in sport
    rf"{_I_AM}(?:not (?:\w+ )?)?{w.TASTE_ADJECTIVE} {_THING}",  # I'm not a fan of crowds
    rf"(?:i am|we are) (?:not (?:\w+ )?|only )(?:interested in|into|comfortable|willing to|open to|one for|an? \w+ person) ?(?!{w.POINTER})",  # I'm not into jazz
    rf"i find {_THING}{_ANY}\S* ?{w.VERDICT}|i find it {w.VERDICT} (?:to|when) \S",  # I find podcasts boring
    rf"i (?:learn|work|study|focus|sleep|concentrate) (?:best|better)\b|i (?:struggle with|have (?:trouble|difficulty) with) {_THING}",  # I learn best by doing
    rf"{_SUBJECT}(?:works? (?:best|better) for me|(?:do|does) not (?:agree with|suit|appeal to|interest) me|(?:is|are) not (?:for me|my (?:thing|style|cup))|(?:gives?|makes?) me (?:a |feel )?(?:headache|migraine|sick|ill|nause|anxi|dizzy|uncomf|hives|rash)|(?:annoys?|bothers?|bores?|irritates?) me|drives? me (?:crazy|nuts|mad)|(?:is|are) preferred)",  # cruises are not my thing
    rf"{_SUBJECT}(?:is|are) (?:{w.VERDICT} (?:for|to) me|a (?:hard|definite|big) (?:no|pass)|a turn ?off)|my (?:skin|stomach|body|knees?|back|eyes) (?:reacts?|can not|do(?:es)? not|is sensitive)",  # mushrooms are a hard no
    rf"i (?:gave up|have given up|quit|have quit|have sworn off|stopped (?=eating|drinking|using|buying)) ?(?!on\b|after|my\b|trying|the\b){_THING}",  # I gave up coffee
    rf"(?:i|we) (?:\w+ly|only) (?:buy|eat|wear|use|shop|drink) {_THING}|(?:i|we) (?:want|need|expect) {_FEW}(?:everywhere|throughout|only$|(?:in|on|for|with) (?:all|every)\b)",  # I want type hints everywhere
    rf"my (?:\w+ )?(?:preference|preferred|priority|pet peeve) {_FEW}(?:is|are)\b|prefer (?!it\b)\S|not a (?:\w+ )?fan of {_THING}",  # my preference is tea
    rf"(?:i|we) (?:do not|never) (?:want|wish) (?:any\w*\b|you to|to (?!{w.HITCH_VERB}|bother|sound|miss|lose|do (?:it|th))\w+ {_THING}|to (?:see|hear) {_THING}|(?!to\b|the\b){_THING})|i (?:like|want) (?:my|your|all) {_FEW}{w.OUTPUT}",  # I don't want any ads
    rf"i (?:like|love|hate) it when you\b|i would appreciate it if you (?:always|never|did not|kept|avoided|used)",  # I like it when you show the working
)
_FACT = either(
    rf"(?:you can |you may )?(?:call me|address me as|refer to me as|i go by|my (?:\w+ )?name is|my pronouns are) (?!(?:crazy|old|back|at|on|when|if|later|tomorrow|a|an|anytime|any)\b)\S",  # call me Sam
    rf"(?:the|our|my|this) {_FEW}(?:is|will be) (?:now )?(?:called|named|codenamed|code named|renamed(?: to)?) (?!(?:twice|once|by|from|with|in|on|at|when|before|after|every|for|as|multiple|again|first|only|inside|without|{w.NUMBER})\b)\S",  # the project is called Phoenix
    rf"{_FEW}(?:(?:project|product|app|company|team|brand|code) ?name|time ?zone) is \S|(?:let us|we will) (?:call|name) (?:it|the|this|our) \S",  # the codename is Heron
    rf"(?:we|our (?:team|company|project|stack|codebase)|this (?:project|repo|codebase)) (?:now )?(?:uses?|targets?|supports?|runs? on|deploys? (?:to|on)|(?:are|is) (?:stuck |standardi[sz]ed )?on(?= \w+ \d)) {_THING}",  # we use Postgres
    rf"(?:i live in|i am based in|we are based in|i only speak|i work (?:night|remote|from home|part time)|i am (?:a (?:complete |total )?(?:beginner|novice)|left handed|not a (?:native|programmer|developer)))",  # I live in Leeds
    rf"(?:i|we) do not (?:have|own) an? (?:car|oven|tv|kitchen|licen[sc]e|passport|credit card|smartphone|gpu)",  # I don't have a car
)
_DIRECTION = either(
    rf"{_YOU}(?:do not|try not to|(?<=you )not|(?<=please )not|(?<=us )not|(?<=should )not) (?!{w.NOT_A_BAN}|{w.PEP_TALK}|forget (?:to (?:take|have|enjoy)|the|about)|(?:do|say) (?:it|that|this|so)$)\w+ \S",  # don't touch the tests
    rf"do not (?:guess|apologi[sz]e|speculate|hallucinate|swear|commit|push|ramble|lie)$",  # don't guess
    rf"{_YOU}(?:try to )?(?:avoid|refrain from|steer clear of|stay away from|stick (?:to|with)|only (?:{w.MANNER_VERB}|suggest|recommend|edit|modify|touch|change)) (?!is\b){_THING}",  # stick to the standard library
    rf"{_YOU}(?:stop|quit) \w+ing\b(?<!thing)|leave {_THING}{_FEW}\S* ?(?:alone|untouched|unchanged|as (?:it )?is)",  # stop apologizing
    rf"no (?:more )?(?!(?:problem|worr|thank|idea|clue|way|luck|change|error|issue|doubt|rush|pressure|prob|wonder|kidding|matter|one|need|such|question|result|biggie|sweat|dice|good|difference|effect|output|file|module|plan|regret|pain|i\b|it\b|th|you\b|not?\b|we\b))(?:\w+ )?(?:\w+[^s\W]s|jargon|markdown|meat|fluff|preamble|alcohol|pork|dairy|gluten|swearing|small talk)(?: (?:please|ever|allowed|(?:in|or|on) {_FEW}\S+))?$",  # no emojis
    rf"{_YOU}(?:keep|limit|cap) (?:(?:your|the|all|every|each|my) )*(?:{w.OUTPUT}|{_ANY}(?:{w.CEILING} {w.NUMBER}|to {w.NUMBER}|{w.STYLE}|confidential|private|backwards? compatible))",  # keep answers short
    rf"{_YOU}(?:answer|reply|respond|speak|talk|write|communicate)(?: to| with)?(?: me| everything)?(?: only)?(?: in| using)? (?:{w.LANGUAGE}|bullet|json|markdown|plain text)|be (?:more |less )?{w.STYLE}(?: please)?$",  # answer in French
    rf"{_YOU}(?:use|switch to) (?!{w.POINTER}|{_CHOICE}){_ANY}(?:not|instead|rather than|only|everywhere|throughout|for (?:all|every\w*|any|indent\w*|this project)|in (?:all|every|this (?:project|repo))|units|spelling|style|case|format|tone|quotes|tabs|spaces|{w.LANGUAGE})\b",  # use pnpm instead of npm
    rf"{_YOU}{w.MANNER_VERB} (?:(?:(?:all|every|each) {_FEW}|(?:the )?(?=\w+s ))(?:{w.OUTPUT}) (?:in|as|to|with)\b|{_ANY}(?:in|for|on|to) (?:every|all (?:new|future))\b)",  # give all prices in euros
    rf"(?:(?:make sure|ensure) (?:that )?(?:all|every\w*|each|nothing)|(?:make sure|ensure|be sure|remember) {_FEW}(?:always|never|not|before|after|when|only))\b",  # make sure every page has a title
    rf"{_SUBJECT}{_MUST} (?!have (?:been|felt|had|\w+ed|\w+$)|visit|see|be (?:so|\w+ing|a|an|tough|hard|nice|great|fun|wrong|broken)\b|feel|go$)\S",  # the report has to fit on a page
    rf"it {_MUST} {_FEW}(?:{w.CEILING}|work|run|support|fit|stay|remain)\b",  # it has to work offline
    rf"(?:(?:all|every|each|any|no) {_FEW}|{_FEW}{w.OUTPUT} )should (?!(?:now|have been|work)\b)\S|{_SUBJECT}should {_FEW}{w.CEILING} {w.NUMBER}",  # commit messages should be short
    rf"{w.MANNER_VERB} {_THING}{_ANY}\S* (?:with|in|as|using) {_FEW}(?:not|never|rather than) \S",  # run tests with make, not pytest
    rf"(?:skip|omit|leave out|drop|cut|spare me|sign(?: off)?|format|end|start|prefix|round|cite|include) (?:the |all |your )?{w.OUTPUT}(?<!code)|assume (?:that )?(?:i|we) \S|target \w+ \d",  # skip the pleasantries
    rf"(?:all|every|each|new|any) {_FEW}(?:needs?|requires?|go(?:es)? (?:in|into|under|through|to)|belongs? in) (?!to\b)\S",  # all PRs need two approvals
    rf"{w.OUTPUT} (?:in|as) {_FEW}(?:please|only|format)$|{w.MANNER_VERB} (?:things|everything) (?:in|as|like|step)",  # dates in ISO format
    rf"(?:nothing (?:over|above|longer than|more than)|no more than|at most|max|maximum) {w.NUMBER} ?\w*|{w.NUMBER} \w+ (?:max|tops|or less)$",  # nothing over $50
    rf"(?:{w.LANGUAGE}|\w+(?: \w+)?(?<=s)|metric|python \S+) only(?: please)?$|(?:when|if) (?:in doubt|unsure|you (?:are (?:unsure|not sure|uncertain)|do not know))",  # English only
)
_LIKING = either(
    rf"{_I}{w.LIKE_VERB} (?!{w.POINTER}|the\b|to (?:know|hear|see|think)|hearing|seeing|my\b|all\b|our\b)\S",  # I love jazz
    rf"my (?:least )?favorite {_FEW}(?:is|are) \S|{_I_AM}(?:into|passionate about|drawn to|an avid) {_THING}",  # my favourite colour is green
)

_FRAME = frozenset(terms(w.FRAME_WORDS))
_SUBORDINATORS = "if when whenever that what which why how where whether time unless until before after while do can should am did could would will may shall have said think thought wish"  # fmt: skip
_NOT_SUBORDINATE = "".join(rf"(?<!\b{word})" for word in _SUBORDINATORS.split())
_SUBJECTS = "i we you they it he she people who that which to and but so please will would should must can could may am are were have had do just really"
_NOT_AFTER_SUBJECT = "".join(rf"(?<!\b{word})" for word in _SUBJECTS.split()) + r"(?<!ly)(?<!['’]\w)(?<!['’]\w\w)"
_AUXILIARY = r"(?:is|are|am|was|were|does|did|can|could|should|would|will|shall|may|do|have)"


def _topic(clause: str) -> frozenset[str]:
    return frozenset(terms(clause)) - _FRAME


GRAMMAR = Grammar(
    plain=w.plain,
    topic=_topic,
    # Punctuation, a conjunction, or the place where a new clause starts in a message typed without either.
    clause_break=re.compile(
        r"[,;:](?!\d| not (?!even|to|that))|[—–(，；]|\.{3}| -+ |(?<!you) (?=(?:and|but|so|because|since|btw|please|pls|from now on|(?:can|could) (?:you|u)) )"
        rf"|(?= (?:don['’]?t|never|always) (?:ever|{w.MANNER_VERB}|touch))(?<=[^s\W]){_NOT_AFTER_SUBJECT} "
        rf"|(?= i(?:['’]?m)? ){_NOT_SUBORDINATE}(?<!\band)(?<!\bbut)(?<!\bso)(?<!\bbecause)(?<!\bsince)(?<!\bas) ",
        re.IGNORECASE,
    ),
    opener=re.compile(rf"(?:{w.OPENER} ?)*"),
    cues={
        Kind.RETRACTION: _RETRACTION,
        Kind.WAIVER: _WAIVER,
        Kind.PERMISSION: _PERMISSION,
        Kind.RULE: _RULE,
        Kind.LIMIT: _LIMIT,
        Kind.PREFERENCE: _PREFERENCE,
        Kind.FACT: _FACT,
        Kind.DIRECTION: _DIRECTION,
        Kind.LIKING: _LIKING,
    },
    idiom=either(r"keep (?:up|going|it up|at it|on|me posted|in touch|\w+ing)\b", r"(?:i|we) used to\b"),
    momentary=re.compile(rf"(?<!from )\b{w.MOMENTARY}"),
    question=either(
        rf"{_AUXILIARY} (?:i|you|we|it|there|they|this|that|the|he|she)\b",
        rf"(?:what(?! i )|which(?! means| is| makes)|who|where|why|how)\b|when {_AUXILIARY}\b|any (?:ideas?|suggestions?|tips|recommendations?)",
    ),
    request=re.compile(rf"(?:(?:can|could|would) you (?:please )?|i (?:want|need) you to )?{w.REQUEST_VERB}"),
    reported=either(
        r"(?<!\bi )(?<!\bwe )(?<!\byou )(?<!\bthat )\b(?:said|says|wrote|writes|told \w+|tells \w+|claims|replied|reads|states)\b",
        r"^(?:according to|imagine|suppose|pretend|what if|let us say|for example|hypothetically)\b",
    ),
    condition=re.compile(r"(?:if|when|unless|before|after|while|once) "),
    reason=re.compile(r"(?:because|since|as|due to|otherwise|it|they|that|which|thanks)\b"),
    narration=re.compile(r"(?:thanks|i|he|she|they|it|people|the|this|that|these|those|some|there|my|his|her|their)\b"),
    shares_subject=re.compile(r"(?:and|but) (?:always|never|do not|only|avoid|keep|stop|stick|use|must)\b"),
    points_back=re.compile(
        rf"(?:it|they|that|those) |(?:\S+ ){{1,4}}(?:it|them|there)(?: again| ever)?$|{_FEW}(?:do|does) (?:that|this)\b"
    ),
    follows_on=either(
        r"(?:because|otherwise|that (?:means|includes|goes for)|this (?:means|includes|applies)|except|the only exception|not even|no exceptions|ever$)",
        r"(?:they|it) (?:(?:is|are) (?!\w+ (?:to|for|that) )|makes?|gives?|breaks?|causes?|feels?|looks?|triggers?|hurts?)\b|i find (?:it|them)\b|to me\b",
    ),
    negation=re.compile(
        r"\b(?:not|no|never|avoid|stop|quit|refrain|dislike|hate|refuse|forbidden|prohibited|banned|off limits|alone)\b"
    ),
    change=re.compile(
        r"\b(?:actually|now|instead|changed?|new|switch|moved?|raised?|increased?|lower(?:ed)?|cut|reduced?|bump(?:ed)?|extend(?:ed)?|push(?:ed)?|correction|update|second thoughts?|after all|any more|no longer|scratch)\b"
    ),
    addition=re.compile(r"\b(?:also|too|as well|in addition|another|sometimes|except)\b"),
    several=re.compile(r"\b(?:or|nor|and)\b"),
    rejected=re.compile(
        r"\b(?:instead of|rather than|(?<!do )(?<!am )(?<!must )not(?! (?:be|to|exceed|more)\b)|over(?! \S?\d)) (.+)"
    ),
    settings={
        "user's name": re.compile(r"(?:call me|address me as|refer to me as|i go by|my name is) (?P<value>.+)"),
        "name": re.compile(r"(?:(?:is|be) (?:now )?(?:called|named|codenamed)|name is) (?P<value>.+)"),
        "language": re.compile(
            rf"(?:(?:answer|repl|respon|speak|talk)\w* {_FEW}|^(?:always )?(?:use|switch(?: back)? to) )(?P<value>{w.LANGUAGE})"
        ),
        "home": re.compile(r"i (?:now )?(?:live|am based) in (?P<value>.+)"),
        "budget": re.compile(
            rf"(?:(?:raise|increase|lower|cut|reduce|set|bump) )?(?P<about>{_FEW})budget(?P<of> (?:for|on) {_FEW}\S+(?= is| to))? (?P<value>{_FEW}{w.NUMBER}(?: dollars| euros| pounds| tops| max)*)"
        ),
        "deadline": re.compile(
            rf"(?:(?:move|push|set|extend) )?(?P<about>{_FEW})(?:deadline|due date|is due)(?P<of> (?:for|on) {_FEW}\S+(?= is| to))? (?P<value>{_FEW}{_VALUE}.*)"
        ),
        "ceiling": re.compile(rf"(?:{w.CEILING}|limit is(?: now)?) (?P<value>{w.NUMBER})"),
    },
)
