"""The forms that an English instruction takes. The comment above each pattern is a clause that it matches.

Patterns read plain spelling (see `english_words.plain`), in which words are separated by single spaces.
"""

from __future__ import annotations

from ctxfold.folding.pins import english_words as w
from ctxfold.folding.pins.grammar import Kind, either

_ANY = r"(?:\S+ )*?"  # any number of words
FEW = r"(?:\S+ ){0,4}?"  # up to four words
_PRONOUN = r"(?:i|you|he|she|they|there|it|what|which|who|something|life|sometimes|that|this(?= is| was| must| has))\b"
SUBJECT = rf"(?:(?!{_PRONOUN})\S+ ){{1,6}}?(?<!\ba )"
_I = rf"(?:i|we) (?:(?:{w.HABIT}|\w+ly|do|much|now|also|tend to|try to|like to|am trying to|choose to) ){{0,3}}"
_I_AM = rf"(?:i am|we are) (?:(?:{w.HABIT}|\w+ly|now|also|a bit|more) )?"
_MINE = rf"(?:(?:one of )?(?:my|our) (?:\S+ ){{0,3}}?{w.HOUSEHOLD})"
_THING = rf"(?!{w.POINTER})\S"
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
VALUE = rf"(?:{w.NUMBER}|{w.DATE})"
_CHOICE = r"the (?:first|second|third|last|other|former|latter)\b"  # among options just offered
_CHATTER = r"(?:explain|apologi[sz]e|repeat|be polite)\b"
_NOW = r"(?:now|again|after all|from now on)"

_RETRACTION = either(
    # forget what I said about tabs
    r"(?:you can )?(?:forget|ignore|disregard|scratch|never mind|i take back) (?:about )?(?:what|everything) i "
    r"(?:said|told you|asked|wrote)\b",
    # drop the rule about emojis
    rf"(?:you can )?(?:forget|ignore|disregard|scratch|scrap|drop|lift|cancel|never mind) (?:about )?"
    rf"(?:the|my|that) {FEW}(?:rule|instruction|restriction|requirement|preference|ban)s?\b",
    # the word limit no longer applies
    rf"{SUBJECT}(?:no longer (?:appl|hold|matter)|do(?:es)? not (?:apply|matter) any more)",
)
_WAIVER = either(
    # no need to cite sources
    rf"(?:there is )?no (?:more )?need (?:for|to(?! {_CHATTER})) \S"
    rf"|(?:you|we) (?:do not|no longer) (?:have|need) to \S",
    # I'm no longer vegetarian
    rf"(?:i|we) (?:am|are) (?:no longer|not {FEW}any more)\b|(?:i|we) no longer \S",
    # I don't need summaries any more
    rf"(?:i|we) do not (?:need|have|care about) {_ANY}any more|you can (?:stop|skip) \S",
    # forget the budget
    rf"(?:forget(?: about)?|never mind|scrap|scratch) (?:the|my) \S|there is no (?:longer a )?{w.SETTING}",
)
_PERMISSION = either(
    # you may use emojis
    r"(?:you (?:can|may)|you are (?:now )?(?:allowed|free) to|feel free to|it is (?:now )?(?:ok|okay|fine) to) "
    r"(?!call me)\S",
    # emojis are fine now
    rf"{SUBJECT}(?:is|are) (?:now (?:ok|okay|fine|allowed)|(?:ok|okay|fine|allowed) {_NOW})",
    # I can eat dairy again
    rf"(?:i|we) can {w.CONSUME_VERB} {FEW}{_NOW}",
)
_RULE = either(
    # never push to main
    rf"{_YOU}(?:always|never|do not ever|never ever) (?:\w+ly )?{_ORDER}",
    # reply in German from here on
    rf"(?:(?:{_YOU}(?:{w.MANNER_VERB}|do not|no|only|call|stop|avoid|skip|leave)|i (?:want|need|would)"
    rf"|{SUBJECT}(?:should|must|is|are|go|goes)) {_ANY})?{w.LASTING}",
    # ids should never be reused
    rf"{SUBJECT}(?:should|must|shall|is to|are to) (?:always|never|only)\b",
    # whenever I paste code, review it
    rf"{_EACH_TIME} (?:you(?! (?:need|want|feel|are|like))|i (?:say|ask|send|type|give|paste|write|share|mention)) \S",
    # run it after every change
    rf"{w.MANNER_VERB} {_ANY}(?:{_EACH_TIME}(?! you (?:need|want|can))|no matter what|by default|always$"
    rf"|(?:before|after) (?:every|each|any)\b)",
    # the vendor folder is off limits
    rf"{SUBJECT}(?:is|are) (?:off limits|forbidden|prohibited|banned"
    rf"|not (?:allowed|permitted|acceptable|an option|to be)|mandatory|required$|non negotiable"
    rf"|a must(?: have)?(?: for (?:me|us))?$|a no go|a deal ?breaker|out of (?:scope|the question|bounds))",
    # it is essential that it stays small
    r"it is (?:essential|critical|crucial|vital|imperative|mandatory|required"
    r"|important(?= (?:to me )?that (?:you|the|all|we))) (?:to me )?that\b",
    # ask before deleting anything
    rf"(?:you (?:need|have) to |you should )?(?:ask|check with|confirm with|consult|warn|tell|get my \w+) "
    rf"(?:me )?{FEW}(?:before|first$)",
    # you must not guess
    r"you (?:must(?! (?:be|have|feel)\b)|shall|may not|may only"
    r"|are (?:not allowed|forbidden|not|required|only allowed) to) \S",
    # we never merge on Fridays
    rf"we (?:always|never|only) {_ORDER}\w* {_THING}|{_EACH_TIME} possible|(?:where|wherever) possible",
    # tabs, always
    r"always$|never (?:in|on|to|from|with) (?!my\b|a million)\S",
)
_LIMIT = either(
    # my son has a nut allergy
    rf"(?:i|we|{_MINE}) (?:also )?"
    rf"(?:am|are|is|have|has|get|gets|suffers? from|follows?|keeps?|uses?|eats?|went|maintain) {FEW}{w.CONDITION}",
    # as a vegan
    rf"(?:as an? |being |due to |(?:because )?of my |with my |am ){FEW}{w.CONDITION}|(?:allergic|intolerant) to \S",
    # I can't eat gluten
    rf"(?:i|we|{_MINE}) (?:also )?(?:can not|can only|must not|(?:am|are|is) (?:unable|not able|not allowed) to) "
    rf"(?!{w.HITCH_VERB}|stand|bear)\w+ {_THING}",
    # our budget is $900
    rf"{FEW}{w.SETTING} (?:(?:for|of|on) {FEW})?"
    rf"(?:is|are|will be|of|has|was (?:raised|cut|moved)|went|moved|changed|now|remains|stays|should|must|can not"
    rf"|{w.CEILING})\b ?{FEW}{VALUE}",
    # budget 900
    rf"(?:(?:my|our|the|new|total|max) )*{w.SETTING} {VALUE}|(?:i|we) (?:have|am on|are on) an? {FEW}budget",
    # raise the budget to 900
    rf"(?:raise|increase|lower|cut|reduce|change|move|push|set|make|bump|extend) {FEW}{w.SETTING} {FEW}{VALUE}",
    # the draft is due on Friday
    rf"(?:(?:i|we) (?:need|have to|must) {FEW}(?:by|no later than)|\S+ {FEW}(?:is|are) due) {FEW}{VALUE}",
    # we only have $40
    rf"(?:i|we) (?:only have|have only|have at most) {FEW}"
    rf"(?:[$€£¥]\d|{w.NUMBER} (?:minutes|hours|days|weeks|gb|dollars|euros))",
)
_PREFERENCE = either(
    # I prefer trains
    rf"(?:{_I}|{_MINE} |{_I_AM}(?:someone|a person|the \w+ of person) who )(?:would (?:much )?)?{w.TASTE_VERB} "
    rf"(?!to (?:bother|say|ask|admit|break|believe)|(?:it|that|this|you|her|his)\b|{_CHOICE})\S",
    # I'd rather walk
    rf"(?:i|we) would (?:much )?(?:rather|sooner|never(?= {w.CONSUME_VERB})|like to avoid) \S"
    rf"|(?:i|we) (?:want|need|have|must) (?:to )?(?:avoid|stay away) \S",
    # I don't drink
    rf"(?:{_I}|{_MINE} )(?:do not|does not|never|will not|no longer) (?:ever )?"
    rf"(?:{w.LIKE_VERB}|{w.CONSUME_VERB}|care for|believe in|do well|feel comfortable|eats|drinks)(?: {_THING}|$)",
    # I can't stand horror
    rf"{_I}(?:can not|do not) (?:stand|bear|abide|stomach) (?!(?:it|that|this)$)\S",
    # I only wear cotton
    rf"(?:i|we) (?:will |would |can )?{w.HABIT} "
    rf"(?:{w.CONSUME_VERB}|{w.LIKE_VERB}|want(?! to (?:know|say|ask))) {_THING}",
    # can't stand cilantro
    rf"(?:will not|refuse to|would never) {w.CONSUME_VERB} {_THING}"
    rf"|(?:dislike|hate|can not stand|allergic to) {_THING}",
    # so I need a ground-floor room
    r"(?:so|therefore|which means) (?:i|we) (?:need|want|must have|can not|can only|look for) "
    r"(?!to\b|help|your?\b|some\b|it\b)\S",
    # privacy is my top priority
    rf"{SUBJECT}(?:(?:is|are) (?:my|our|a) {FEW}(?:priority|requirement)"
    rf"|(?:(?:is|are) (?:\w+ )?(?:important|essential|crucial)|matters? (?:most|more|a lot)) (?:to|for) me)",
    # I get anxious in crowds
    r"i (?:get|feel|become) (?:easily )?"
    r"(?:anxious|overwhelmed|uncomfortable|bored|dizzy|nauseous|distracted|headaches) "
    r"(?:in|on|by|with|around|from|when|at) \S",
    # I have no interest in sport
    rf"{_I}(?:have|have got|hold|have developed) (?:\S+ ){{0,3}}?{w.TASTE_NOUN} \S",
    # I'm not a fan of crowds
    rf"{_I_AM}(?:not (?:\w+ )?)?{w.TASTE_ADJECTIVE} {_THING}",
    # I'm not into jazz
    rf"(?:i am|we are) (?:not (?:\w+ )?|only )"
    rf"(?:interested in|into|comfortable|willing to|open to|one for|an? \w+ person) ?(?!{w.POINTER})",
    # I find podcasts boring
    rf"i find {_THING}{_ANY}\S* ?{w.VERDICT}|i find it {w.VERDICT} (?:to|when) \S",
    # I learn best by doing
    rf"i (?:learn|work|study|focus|sleep|concentrate) (?:best|better)\b"
    rf"|i (?:struggle with|have (?:trouble|difficulty) with) {_THING}",
    # cruises are not my thing
    rf"{SUBJECT}(?:works? (?:best|better) for me|(?:do|does) not (?:agree with|suit|appeal to|interest) me"
    rf"|(?:is|are) not (?:for me|my (?:thing|style|cup))"
    rf"|(?:gives?|makes?) me (?:a |feel )?(?:headache|migraine|sick|ill|nause|anxi|dizzy|uncomf|hives|rash)"
    rf"|(?:annoys?|bothers?|bores?|irritates?) me|drives? me (?:crazy|nuts|mad)|(?:is|are) preferred)",
    # mushrooms are a hard no
    rf"{SUBJECT}(?:is|are) (?:{w.VERDICT} (?:for|to) me|a (?:hard|definite|big) (?:no|pass)|a turn ?off)"
    rf"|my (?:skin|stomach|body|knees?|back|eyes) (?:reacts?|can not|do(?:es)? not|is sensitive)",
    # I gave up coffee
    rf"i (?:gave up|have given up|quit|have quit|have sworn off|stopped (?=eating|drinking|using|buying)) ?"
    rf"(?!on\b|after|my\b|trying|the\b){_THING}",
    # I want type hints everywhere
    rf"(?:i|we) (?:\w+ly|only) (?:buy|eat|wear|use|shop|drink) {_THING}"
    rf"|(?:i|we) (?:want|need|expect) {FEW}(?:everywhere|throughout|only$|(?:in|on|for|with) (?:all|every)\b)",
    # my preference is tea
    rf"my (?:\w+ )?(?:preference|preferred|priority|pet peeve) {FEW}(?:is|are)\b|prefer (?!it\b)\S"
    rf"|not a (?:\w+ )?fan of {_THING}",
    # I don't want any ads
    rf"(?:i|we) (?:do not|never) (?:want|wish) "
    rf"(?:any\w*\b|you to|to (?!{w.HITCH_VERB}|bother|sound|miss|lose|do (?:it|th))\w+ {_THING}"
    rf"|to (?:see|hear) {_THING}|(?!to\b|the\b){_THING})|i (?:like|want) (?:my|your|all) {FEW}{w.OUTPUT}",
    # I like it when you show the working
    r"i (?:like|love|hate) it when you\b|i would appreciate it if you (?:always|never|did not|kept|avoided|used)",
)
_FACT = either(
    # call me Sam
    r"(?:you can |you may )?(?:call me|address me as|refer to me as|i go by|my (?:\w+ )?name is|my pronouns are) "
    r"(?!(?:crazy|old|back|at|on|when|if|later|tomorrow|a|an|anytime|any)\b)\S",
    # the project is called Phoenix
    rf"(?:the|our|my|this) {FEW}(?:is|will be) (?:now )?(?:called|named|codenamed|code named|renamed(?: to)?) "
    rf"(?!(?:twice|once|by|from|with|in|on|at|when|before|after|every|for|as|multiple|again|first|only|inside|without"
    rf"|{w.NUMBER})\b)\S",
    # the codename is Heron
    rf"{FEW}(?:(?:project|product|app|company|team|brand|code) ?name|time ?zone) is \S"
    rf"|(?:let us|we will) (?:call|name) (?:it|the|this|our) \S",
    # we use Postgres
    rf"(?:we|our (?:team|company|project|stack|codebase)|this (?:project|repo|codebase)) (?:now )?"
    rf"(?:uses?|targets?|supports?|runs? on|deploys? (?:to|on)"
    rf"|(?:are|is) (?:stuck |standardi[sz]ed )?on(?= \w+ \d| windows| linux| mac| aws| azure| gcp)) {_THING}",
    # I live in Leeds
    r"(?:i live in|i am based in|we are based in|i only speak|i work (?:night|remote|from home|part time)"
    r"|i am (?:a (?:complete |total )?(?:beginner|novice)|left handed|not a (?:native|programmer|developer)))",
    # all times are in UTC
    rf"(?:all )?{w.OUTPUT} are (?:always )?in \w+$|(?:the )?(?:max|maximum|min|minimum) {FEW}is {w.NUMBER}",
    # the demo is on 14 May
    rf"(?:the|our|my) {w.EVENT} is (?:now )?(?:on|at|next|scheduled for) {FEW}{VALUE}",
    # I'm a light sleeper
    rf"i am an? \w+ (?:learner|eater|sleeper|person)\b|(?:i|we) (?:need|require) {FEW}{w.CONDITION}",
    # I don't have a car
    r"(?:i|we) do not (?:have|own) an? (?:car|oven|tv|kitchen|licen[sc]e|passport|credit card|smartphone|gpu)",
)
_UPDATE = either(
    # move the demo to Friday
    rf"(?:let us |we )?(?:move|change|push|set|raise|lower|update|make|reschedule|postpone)d? {FEW}{VALUE}",
    # the demo has moved to Friday
    rf"{SUBJECT}(?:is now|are now|(?:has |was |has been |got )?(?:moved|changed|postponed|pushed)) {FEW}{VALUE}",
)
_DIRECTION = either(
    # don't touch the tests
    rf"{_YOU}(?:do not|try not to|(?<=you )not|(?<=please )not|(?<=us )not|(?<=should )not) "
    rf"(?!{w.NOT_A_BAN}|{w.PEP_TALK}|forget (?:to (?:take|have|enjoy)|the|about)"
    rf"|(?:do|say) (?:it|that|this|so)$)\w+ \S",
    # don't guess
    r"do not (?:guess|apologi[sz]e|speculate|hallucinate|swear|commit|push|ramble|lie)$",
    # stick to the standard library
    rf"{_YOU}(?:try to )?(?:avoid|refrain from|steer clear of|stay away from|stick (?:to|with)"
    rf"|only (?:{w.MANNER_VERB}|suggest|recommend|edit|modify|touch|change)) (?!is\b){_THING}",
    # stop apologizing
    rf"{_YOU}(?:stop|quit) \w+ing\b(?<!thing)|leave {_THING}{FEW}\S* ?(?:alone|untouched|unchanged|as (?:it )?is)",
    # no emojis
    rf"no (?:more )?(?!(?:problem|worr|thank|idea|clue|way|luck|change|error|issue|doubt|rush|pressure|prob|wonder"
    rf"|kidding|matter|one|need|such|question|result|biggie|sweat|dice|good|difference|effect|output|file|module|plan"
    rf"|regret|pain|i\b|it\b|th|you\b|not?\b|we\b))(?:\w+ )?"
    rf"(?:\w+[^s\W]s|jargon|markdown|meat|fluff|preamble|alcohol|pork|dairy|gluten|swearing|small talk)"
    rf"(?: (?:please|ever|allowed|(?:in|or|on) {FEW}\S+))?$",
    # keep answers short
    rf"{_YOU}(?:keep|limit|cap) (?:(?:your|the|all|every|each|my) )*"
    rf"(?:{w.OUTPUT}|{_ANY}(?:{w.CEILING} {w.NUMBER}|to {w.NUMBER}|{w.STYLE}|confidential|private"
    rf"|backwards? compatible))",
    # answer in French
    rf"{_YOU}(?:answer|reply|respond|speak|talk|write|communicate)(?: to| with)?(?: me| everything)?(?: only)?"
    rf"(?: in| using)? (?:{w.LANGUAGE}|(?<=in )(?:bullet|json|markdown|plain text))"
    rf"|be (?:more |less )?{w.STYLE}(?: with me)?$",
    # use pnpm instead of npm
    rf"{_YOU}(?:use|switch to) (?!{w.POINTER}|{_CHOICE}){_ANY}"
    rf"(?:not|instead|rather than|only|everywhere|throughout|for (?:all|every\w*|any|this project)"
    rf"|in (?:all|every|this (?:project|repo))|units|spelling|style|case|format|tone|quotes|tabs|spaces"
    rf"|{w.LANGUAGE})\b",
    # give all prices in euros
    rf"{_YOU}{w.MANNER_VERB} (?:(?:(?:all|every|each) {FEW}|(?:the )?(?=\w+s ))(?:{w.OUTPUT}) (?:in|as|to|with)\b"
    rf"|{_ANY}(?:in|for|on|to) (?:every|all new)\b(?!.* in th(?:is|e) ))",
    # make sure every page has a title
    rf"(?:(?:make sure|ensure) (?:that )?(?:all|every\w*|each|nothing)"
    rf"|(?:make sure|ensure|be sure|remember) {FEW}(?:always|never|not|before|after|when|only))\b",
    # the report has to fit on a page
    rf"{SUBJECT}{_MUST} (?!have (?:been|felt|had|\w+ed|\w+$)|visit|see"
    rf"|be (?:so|\w+ing|a|an|tough|hard|nice|great|fun|wrong|broken)\b|feel|go$)\S",
    # whatever you suggest needs to be free
    rf"(?:whatever|anything|everything) you {FEW}(?:{_MUST}|should) \S",
    # it has to work offline
    rf"it {_MUST} {FEW}(?:{w.CEILING}|work|run|support|fit|stay|remain)\b",
    # commit messages should be short
    rf"(?:(?:all|every\w*|each|any\w*|no|nothing) {FEW}|{FEW}{w.OUTPUT} )should (?!(?:now|have been|work)\b)\S"
    rf"|{SUBJECT}should {FEW}{w.CEILING} {w.NUMBER}",
    # run tests with make, not pytest
    rf"{w.MANNER_VERB} {_THING}{_ANY}\S* (?:with|in|as|using) {FEW}(?:not|never|rather than) \S",
    # skip the pleasantries
    rf"(?:skip|omit|leave out|drop|cut|spare me|sign(?: off)?|format|end|start|prefix|round|cite|include) "
    rf"(?:the |all |your )?{w.OUTPUT}(?<!code)|assume (?:that )?(?:i|we) \S|target \w+ \d",
    # all PRs need two approvals
    rf"(?:all|every|each|new|any) (?!time|i\b|we\b|{_PRONOUN}){FEW}"
    rf"(?:needs?|requires?|go(?:es)? (?:in|into|under|through|to)|belongs? in) (?!to\b)\S",
    # dates in ISO format
    rf"{w.OUTPUT} (?:in|as) {FEW}\S+$|{w.MANNER_VERB} (?:things|everything) (?:in|as|like|step)",
    # use Redis for caching
    rf"use (?!{w.POINTER}|the\b|my\b|an?\b)\S+ (?:\S+ )?for (?!{w.POINTER}|now)\S",
    # no need to explain
    rf"no need to {_CHATTER}",
    # nothing over $50
    rf"(?:nothing (?:over|above|longer than|more than)|no more than|at most|max|maximum) {w.NUMBER} ?\w*"
    rf"|{w.NUMBER} \w+ (?:max|tops|or less)$",
    # English only
    rf"(?:{w.LANGUAGE}|\w+(?: \w+)?(?<=s)|metric|python \S+) only(?: please)?$"
    rf"|(?:when|if) (?:in doubt|unsure|you (?:are (?:unsure|not sure|uncertain)|do not know))",
)
_LIKING = either(
    # I love jazz
    rf"{_I}{w.LIKE_VERB} (?!{w.POINTER}|the\b|to (?:know|hear|see|think)|hearing|seeing|my\b|all\b|our\b)\S",
    # my favourite colour is green
    rf"my (?:least )?favorite {FEW}(?:is|are) \S|{_I_AM}(?:into|passionate about|drawn to|an avid) {_THING}",
)

CUES = {
    Kind.RETRACTION: _RETRACTION,
    Kind.WAIVER: _WAIVER,
    Kind.PERMISSION: _PERMISSION,
    Kind.RULE: _RULE,
    Kind.LIMIT: _LIMIT,
    Kind.PREFERENCE: _PREFERENCE,
    Kind.FACT: _FACT,
    Kind.UPDATE: _UPDATE,
    Kind.DIRECTION: _DIRECTION,
    Kind.LIKING: _LIKING,
}
