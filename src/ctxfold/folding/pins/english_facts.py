"""The forms in which users state their limits, tastes and circumstances in English. See `english_cues`."""

from __future__ import annotations

from ctxfold.folding.pins import english_words as w
from ctxfold.folding.pins.english_words import ANY, CHOICE, FEW, SUBJECT, THING, VALUE
from ctxfold.folding.pins.grammar import Cue

_I = rf"(?:i|we) (?:(?:{w.HABIT}|\w+ly|do|much|now|also|tend to|try to|like to|am trying to|choose to) ){{0,3}}"
_I_AM = rf"(?:i am|we are) (?:(?:{w.HABIT}|\w+ly|now|also|a bit|more) )?"
_MINE = rf"(?:(?:one of )?(?:my|our) (?:\S+ ){{0,3}}?{w.HOUSEHOLD})"

# Signs: see `Cue`.
_WE = " i | we "
_WE_OR_OURS = _WE + "|my |our "
_SETTING = "budget|deadline|date|zone|limit|cap"

LIMIT = Cue(
    # my son has a nut allergy
    (
        _WE_OR_OURS,
        rf"(?:i|we|{_MINE}) (?:also )?"
        rf"(?:am|are|is|have|has|get|gets|suffers? from|follows?|keeps?|uses?|eats?|went|maintain) {FEW}{w.CONDITION}",
    ),
    # as a vegan
    (
        "as a|being |due to|my |am |allergic|intolerant",
        rf"(?:as an? |being |due to |(?:because )?of my |with my |am ){FEW}{w.CONDITION}|(?:allergic|intolerant) to \S",
    ),
    # I can't eat gluten
    (
        " not |only|unable",
        rf"(?:i|we|{_MINE}) (?:also )?"
        rf"(?:can not|can only|must not|(?:am|are|is) (?:unable|not able|not allowed) to) "
        rf"(?!{w.HITCH_VERB}|stand|bear)\w+ {THING}",
    ),
    # our budget is $900
    (
        _SETTING,
        rf"{FEW}{w.SETTING} (?:(?:for|of|on) {FEW})?"
        rf"(?:is|are|will be|of|has|was (?:raised|cut|moved)|went|moved|changed|now|remains|stays|should|must|can not"
        rf"|{w.CEILING})\b ?{FEW}{VALUE}",
    ),
    # budget 900
    (
        _SETTING,
        rf"(?:(?:my|our|the|new|total|max) )*{w.SETTING} {VALUE}|(?:i|we) (?:have|am on|are on) an? {FEW}budget",
    ),
    # raise the budget to 900
    (
        _SETTING,
        rf"(?:raise|increase|lower|cut|reduce|change|move|push|set|make|bump|extend) {FEW}{w.SETTING} {FEW}{VALUE}",
    ),
    # the draft is due on Friday
    (
        "by|later than|due",
        rf"(?:(?:i|we) (?:need|have to|must) {FEW}(?:by|no later than)|\S+ {FEW}(?:is|are) due) {FEW}{VALUE}",
    ),
    # we only have $40
    (
        "only|at most",
        rf"(?:i|we) (?:only have|have only|have at most) {FEW}"
        rf"(?:[$€£¥]\d|{w.NUMBER} (?:minutes|hours|days|weeks|gb|dollars|euros))",
    ),
)
PREFERENCE = Cue(
    # I prefer trains
    (
        _WE_OR_OURS,
        rf"(?:{_I}|{_MINE} |{_I_AM}(?:someone|a person|the \w+ of person) who )(?:would (?:much )?)?{w.TASTE_VERB} "
        rf"(?!to (?:bother|say|ask|admit|break|believe)|(?:it|that|this|you|her|his)\b|{CHOICE})\S",
    ),
    # I'd rather walk
    (
        "would|avoid|stay away",
        rf"(?:i|we) would (?:much )?(?:rather|sooner|never(?= {w.CONSUME_VERB})|like to avoid) \S"
        rf"|(?:i|we) (?:want|need|have|must) (?:to )?(?:avoid|stay away) \S",
    ),
    # I don't drink
    (
        " not|never|no longer",
        rf"(?:{_I}|{_MINE} )(?:do not|does not|never|will not|no longer) (?:ever )?"
        rf"(?:{w.LIKE_VERB}|{w.CONSUME_VERB}|care for|believe in|do well|feel comfortable|eats|drinks)(?: {THING}|$)",
    ),
    # I can't stand horror
    ("stand|bear|abide|stomach", rf"{_I}(?:can not|do not) (?:stand|bear|abide|stomach) (?!(?:it|that|this)$)\S"),
    # I only wear cotton
    (
        _WE,
        rf"(?:i|we) (?:will |would |can )?{w.HABIT} "
        rf"(?:{w.CONSUME_VERB}|{w.LIKE_VERB}|want(?! to (?:know|say|ask))) {THING}",
    ),
    # can't stand cilantro
    (
        " not |refuse|never|dislike|hate|allergic",
        rf"(?:will not|refuse to|would never) {w.CONSUME_VERB} {THING}"
        rf"|(?:dislike|hate|can not stand|allergic to) {THING}",
    ),
    # so I need a ground-floor room
    (
        "so |therefore|which means",
        r"(?:so|therefore|which means) (?:i|we) (?:need|want|must have|can not|can only|look for) "
        r"(?!to\b|help|your?\b|some\b|it\b)\S",
    ),
    # privacy is my top priority
    (
        "priority|requirement| me",
        rf"{SUBJECT}(?:(?:is|are) (?:my|our|a) {FEW}(?:priority|requirement)"
        rf"|(?:(?:is|are) (?:\w+ )?(?:important|essential|crucial)|matters? (?:most|more|a lot)) (?:to|for) me)",
    ),
    # I get anxious in crowds
    (
        "i get|i feel|i become",
        r"i (?:get|feel|become) (?:easily )?"
        r"(?:anxious|overwhelmed|uncomfortable|bored|dizzy|nauseous|distracted|headaches) "
        r"(?:in|on|by|with|around|from|when|at) \S",
    ),
    # I have no interest in sport
    ("have|hold", rf"{_I}(?:have|have got|hold|have developed) (?:\S+ ){{0,3}}?{w.TASTE_NOUN} \S"),
    # I'm not a fan of crowds
    ("i am|we are", rf"{_I_AM}(?:not (?:\w+ )?)?{w.TASTE_ADJECTIVE} {THING}"),
    # I'm not into jazz
    (
        "i am|we are",
        rf"(?:i am|we are) (?:not (?:\w+ )?|only )"
        rf"(?:interested in|into|comfortable|willing to|open to|one for|an? \w+ person) ?(?!{w.POINTER})",
    ),
    # I find podcasts boring
    ("i find", rf"i find {THING}{ANY}\S* ?{w.VERDICT}|i find it {w.VERDICT} (?:to|when) \S"),
    # I learn best by doing
    (
        "best|better|struggle|trouble|difficulty",
        rf"i (?:learn|work|study|focus|sleep|concentrate) (?:best|better)\b"
        rf"|i (?:struggle with|have (?:trouble|difficulty) with) {THING}",
    ),
    # cruises are not my thing
    (
        " me|not my|preferred",
        rf"{SUBJECT}(?:works? (?:best|better) for me|(?:do|does) not (?:agree with|suit|appeal to|interest) me"
        rf"|(?:is|are) not (?:for me|my (?:thing|style|cup))"
        rf"|(?:gives?|makes?) me (?:a |feel )?(?:headache|migraine|sick|ill|nause|anxi|dizzy|uncomf|hives|rash)"
        rf"|(?:annoys?|bothers?|bores?|irritates?) me|drives? me (?:crazy|nuts|mad)|(?:is|are) preferred)",
    ),
    # mushrooms are a hard no
    (
        " me|hard|definite|big|turn|my ",
        rf"{SUBJECT}(?:is|are) (?:{w.VERDICT} (?:for|to) me|a (?:hard|definite|big) (?:no|pass)|a turn ?off)"
        rf"|my (?:skin|stomach|body|knees?|back|eyes) (?:reacts?|can not|do(?:es)? not|is sensitive)",
    ),
    # I gave up coffee
    (
        " up|quit|sworn|stopped",
        rf"i (?:gave up|have given up|quit|have quit|have sworn off|stopped (?=eating|drinking|using|buying)) ?"
        rf"(?!on\b|after|my\b|trying|the\b){THING}",
    ),
    # I want type hints everywhere
    (
        _WE,
        rf"(?:i|we) (?:\w+ly|only) (?:buy|eat|wear|use|shop|drink) {THING}"
        rf"|(?:i|we) (?:want|need|expect) {FEW}(?:everywhere|throughout|only$|(?:in|on|for|with) (?:all|every)\b)",
    ),
    # my preference is tea
    (
        "prefer|priority|peeve|fan of",
        rf"my (?:\w+ )?(?:preference|preferred|priority|pet peeve) {FEW}(?:is|are)\b|prefer (?!it\b)\S"
        rf"|not a (?:\w+ )?fan of {THING}",
    ),
    # I don't want any ads
    (
        "want|wish|like",
        rf"(?:i|we) (?:do not|never) (?:want|wish) "
        rf"(?:any\w*\b|you to|to (?!{w.HITCH_VERB}|bother|sound|miss|lose|do (?:it|th))\w+ {THING}"
        rf"|to (?:see|hear) {THING}|(?!to\b|the\b){THING})|i (?:like|want) (?:my|your|all) {FEW}{w.OUTPUT}",
    ),
    # I like it when you show the working
    (
        "when you|if you",
        r"i (?:like|love|hate) it when you\b|i would appreciate it if you (?:always|never|did not|kept|avoided|used)",
    ),
)
FACT = Cue(
    # call me Sam
    (
        " me |go by|name is|pronouns",
        r"(?:you can |you may )?(?:call me|address me as|refer to me as|i go by|my (?:\w+ )?name is|my pronouns are) "
        r"(?!(?:crazy|old|back|at|on|when|if|later|tomorrow|a|an|anytime|any)\b)\S",
    ),
    # the project is called Phoenix
    (
        "called|named",
        rf"(?:the|our|my|this) {FEW}(?:is|will be) (?:now )?(?:called|named|codenamed|code named|renamed(?: to)?) "
        rf"(?!(?:twice|once|by|from|with|in|on|at|when|before|after|every|for|as|multiple|again|first|only|inside|without"
        rf"|{w.NUMBER})\b)\S",
    ),
    # the codename is Heron
    (
        "name|zone|call",
        rf"{FEW}(?:(?:project|product|app|company|team|brand|code) ?name|time ?zone) is \S"
        rf"|(?:let us|we will) (?:call|name) (?:it|the|this|our) \S",
    ),
    # we use Postgres
    (
        "we |our |this ",
        rf"(?:we|our (?:team|company|project|stack|codebase)|this (?:project|repo|codebase)) (?:now )?"
        rf"(?:uses?|targets?|supports?|runs? on|deploys? (?:to|on)"
        rf"|(?:are|is) (?:stuck |standardi[sz]ed )?on(?= \w+ \d| windows| linux| mac| aws| azure| gcp)) {THING}",
    ),
    # I live in Leeds
    (
        _WE,
        r"(?:i live in|i am based in|we are based in|i only speak|i work (?:night|remote|from home|part time)"
        r"|i am (?:a (?:complete |total )?(?:beginner|novice)|left handed|not a (?:native|programmer|developer)))",
    ),
    # all times are in UTC
    (
        " are |max|min",
        rf"(?:all )?{w.OUTPUT} are (?:always )?in \w+$|(?:the )?(?:max|maximum|min|minimum) {FEW}is {w.NUMBER}",
    ),
    # the demo is on 14 May
    (" is ", rf"(?:the|our|my) {w.EVENT} is (?:now )?(?:on|at|next|scheduled for) {FEW}{VALUE}"),
    # I'm a light sleeper
    (
        "i am|need|require",
        rf"i am an? \w+ (?:learner|eater|sleeper|person)\b|(?:i|we) (?:need|require) {FEW}{w.CONDITION}",
    ),
    # I don't have a car
    (
        "do not",
        r"(?:i|we) do not (?:have|own) an? (?:car|oven|tv|kitchen|licen[sc]e|passport|credit card|smartphone|gpu)",
    ),
)
LIKING = Cue(
    # I love jazz
    (_WE, rf"{_I}{w.LIKE_VERB} (?!{w.POINTER}|the\b|to (?:know|hear|see|think)|hearing|seeing|my\b|all\b|our\b)\S"),
    # my favourite colour is green
    (
        "favorite|i am|we are",
        rf"my (?:least )?favorite {FEW}(?:is|are) \S|{_I_AM}(?:into|passionate about|drawn to|an avid) {THING}",
    ),
)
