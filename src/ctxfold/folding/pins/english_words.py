"""English word lists, and the plain spelling in which they are written: lower case, with no contractions."""

from __future__ import annotations

from ctxfold.folding.pins.grammar import any_of
from ctxfold.text.patterns import lazy


def _words(words: str) -> str:
    return rf"{any_of(words)}\b"


OPENER = _words("""
    please, kindly, ok, okay, oh, ah, well, so, and, but, also, plus, then, now, hey, hi, hello, yes, yeah, no wait,
    wait, thanks, thank you, great, cool, alright, sorry, btw, by the way, fyi, ps, again, anyway, however, though,
    although, (?:one more|one|another|quick|last) (?:thing|note), do not forget that, for the record, for context,
    for reference, so you know, heads up, note that, note, important, remember that,
    remember(?= (?:i|we|my|our|the) ), keep in mind(?: that)?, bear in mind(?: that)?, be aware that, because, since,
    given that, as(?= (?:i|we) ), i think, i guess, to be clear, to be honest, tbh, on second thoughts?,
    i told you(?: to)?, i said, (?:like|as) i said, actually, instead, first, second, finally, lastly, dude, man,
    no(?= (?:do not|never|always|use|i) ), hmm+, ugh, nah, nope
""")
LASTING = _words("""
    from now on, from here on, from this point(?: on| forward)?, from today, going forward, moving forward,
    henceforth, from here on out, in (?:the )?future(?= (?:please|always|never|do|use|you)|$), for future reference,
    (?:for|in) (?:all |any )?future \\w+, whatever happens, at all times, until further notice, until i say,
    unless i (?:say|ask|tell), as a rule, without exception, no exceptions, under (?:no|any) circumstances?,
    on no account, at no (?:point|time), whatever you do,
    (?:for the rest of|throughout|for) (?:this|the|our) (?:whole |entire )?(?:conversation|chat|session),
    (?:in|for|with|to|of|end|start|begin) (?:all|every|each) (?:of )?(?:your |future
    )*(?:answers?|repl(?:y|ies)|responses?)
""")
MOMENTARY = _words("""
    (?<=\\w )yet, this time, this once, right now, at the moment, today, tonight, this morning, yesterday, last night,
    for this one, for a (?:sec|second|moment|minute), for this (?:question|message|answer|reply)
""")

# Verbs that say how work is to be done, as opposed to asking for a piece of it.
MANNER_VERB = _words("""
    use, keep, write, answer, reply, respond, speak, talk, format, put, include, add, cite, give, show, run, name,
    quote, indent, round, report, express, treat, follow, sign off, prefix, end, start, begin, wrap, sign, store,
    save, log, ask, check, tell, let, send, be, make, explain, list, mention, update, commit, confirm, convert,
    translate, mark, flag, stay, return, provide, display, print, address, refer, spell, assume, notify, warn, test,
    document, sort, book, prefer, cc
""")
REQUEST_VERB = _words("""
    write, rewrite, generate, create, make(?! sure), draft, compose, give, show, tell, list, find, search, look,
    recommend, suggest, explain, describe, summari[sz]e, translate, paraphrase, rephrase, proofread, fix, help, plan,
    book, convert, implement, build, calculate, solve, analy[sz]e, review, compare, design, continue, go ahead,
    correct, improve
""")
# What may follow "always" or "never" without being an order.
NOT_AN_ORDER = _words(r"""
    \w+[^e\W]ed, (?!bring|string|ping)\w+ing, \w+[^su\W]s, been, had, was, were, seen, heard, knew, known, thought,
    felt, met, got, did, done, gone, went, saw, made, came, took, gave, said, told, found, mind, a, an, the, so, too,
    in, on, at, there, here, nice, good, great, happy, glad, fun, lovely, up, have i, would, will, i, you, it, that,
    this, and, but, ever$, again$, love, ready, better, wanted, awesome, cool, such, true, false
""")
NOT_A_BAN = _words("""
    worry, know, think, understand, see, get(?! rid), have, remember, recall, care, mind, feel, want, need, like,
    believe, hesitate, be (?:afraid|shy|sorry|silly|sad|scared|so|too hard), give up, quit, panic, sweat, stress,
    bother$, you, i, we, they, pass go, seem, work, exist, matter, let (?:it|that|them|anything|anyone|the \\w+ get),
    lose (?:hope|heart|sight), miss
""")
PEP_TALK = _words("""
    give up, quit, stop (?:dreaming|believing|learning|trying), lose (?:hope|heart|sight|faith), believe in,
    say never, underestimate, doubt your, be yourself, follow your, be (?:there|here|proud), have fun,
    take (?:care|breaks), stay (?:safe|strong)
""")
# An object that only points at something in the conversation.
POINTER = _words("""
    it, that, this, these, those, them, you, your, yours, him, her, how, what, where, the way, the idea, both, so, such
""")

HABIT = _words(
    "always, never, only, usually, generally, typically, normally, mostly, rarely, seldom, exclusively, primarily"
)
TASTE_VERB = _words("""
    prefers?, favou?r, dislikes?, hates?, detest, despise, loathe, abhor, avoids?, refuses?, boycott, shun, insist on,
    object to, oppose, prioriti[sz]e, steer (?:clear|away), stay away, shy away, stick (?:to|with), gravitate,
    lean towards?, opt for, abstain, swear by, adhere to, subscribe to, distrust, dread, disapprove, resent, reject,
    eschew, fear(?! (?:that|i|it|we)), require, cut (?:out|down|back), care (?:a lot )?about, believe in(?! you),
    (?:place|put) (?:a )?(?:high|great) \\w+ on, make (?:it )?a point
""")
LIKE_VERB = _words("like, love, enjoy, adore, value, appreciate(?! (?:the|all|any|everything|my)), thrive")
CONSUME_VERB = _words("""
    eat, drink, consume, wear, use, buy, purchase, watch, read, listen, play, drive, fly, travel, smoke, cook, shop,
    own, support, ride, swim, speak, tolerate, digest, stay (?:in|at), work (?:on|with|weekends|nights), code, deploy,
    allow, consider, go (?:to|for|with), take (?:the|public|flights|taxis), accept, trust, rent, visit, date, invest,
    participate, attend, celebrate, ship, order, book, exercise, dine, choose, pay
""")
# After "I can't", these report a hitch of the moment. Any other verb states a constraint.
HITCH_VERB = _words("""
    find, see, get, wait, believe, remember, recall, seem, figure, log, login, sign, open, access, understand, tell,
    think, thank, decide, run, reproduce, connect, help, imagine, say, make, stop, even, locate, load, start, install,
    click, reach, hear, be, agree, resist, explain, compile, build, download, upload, import, read, save, come, put,
    stress, express, promise, fix, solve, print, send, view, select, type, let, keep, complain, deny, pick, choose,
    follow, enter, add, call, pass, create
""")
VERDICT = _words(r"""
    boring, annoying, distracting, tedious, dull, stressful, overwhelming, irritating, exhausting, confusing,
    off putting, intimidating, frustrating, disgusting, gross, offensive, tacky, ugly, pointless, useless, repetitive,
    draining, awful, un\w+(?:ing|able|ant|ful|ive|cal), too \w+, easier, better, best, more \w+, essential,
    a nightmare, torture, a waste, a problem
""")
TASTE_NOUN = _words("""
    preferences?, aversions?, dislike, distaste, disdain, hatred, fear, phobia, liking, fondness, passion for,
    affinity, soft spot, weakness for, objections?, (?:no|little|zero) (?:interest|patience|desire|tolerance|taste),
    interest in, rule, policy
""")
TASTE_ADJECTIVE = _words("""
    averse, opposed, against, partial to, fond of, keen on, (?:afraid|scared|terrified|wary) of, uncomfortable,
    uninterested, (?:sick|tired) of, (?:picky|particular) about, unwilling, committed to, adamant, strict about,
    loyal to, (?:intolerant|skeptical|suspicious) of, (?:annoyed|bothered) by, sensitive to, prone to, put off by,
    bored by, (?:a |an )?(?:\\w+ ){0,2}(?:fan|lover|enthusiast|believer|advocate|proponent|supporter) (?:of|in|for),
    turned off by
""")
CONDITION = _words(r"""
    allerg\w+, intoleran\w+, sensitivit\w+, vegan, vegetarian, pescatarian, kosher, halal,
    (?:gluten|dairy|nut|sugar) free, co?eliac, diabet\w+, asthma\w*, epilep\w+, arthritis, hypertension,
    blood pressure, migraines?, pregnant, breastfeeding, colou?r ?blind, blind, deaf, hard of hearing, dyslexi\w+,
    adhd, autis\w+, disabilit\w+, disabled, wheelchair, screen reader, (?:sea|car|air|motion) ?sick(?:ness)?, vertigo,
    \w+phobi[ac], teetotal\w*, sober, keto\w*, paleo, diet, dietary \w+, impair\w+,
    (?:bad|weak|injured) (?:knees?|back|hip|shoulder), (?:heart|medical|skin|health) condition, chronic \w+,
    (?:sensitive|dry|oily) (?:skin|stomach), disease, disorder, injury,
    (?:knee|back|joint|mobility|hearing|vision|health) (?:loss|pain|problems?|issues?), limited mobility, muslim,
    jewish, hindu
""")
HOUSEHOLD = _words("""
    wife, husband, partner, son, daughter, kids?, child, children, baby, mom, mum, mother, dad, father, parents, family,
    girlfriend, boyfriend, sister, brother, friend, guests?, dog, cat, boss, manager, client, team, company
""")
# Things that are asked of the assistant in general, so that "should" about them is a rule and not a guess.
OUTPUT = _words("""
    answers?, repl(?:y|ies), responses?, outputs?, summar(?:y|ies), explanations?, messages, comments, names, dates,
    times, timestamps, prices, amounts, figures, numbers, units, emails, reports, commits, examples, tone, style,
    suggestions, recommendations, pleasantries, disclaimers, preamble, caveats, apologies, sources, citations, titles,
    headings, docs, documentation, docstrings, code, functions, variables, lines, paragraphs, temperatures, distances,
    measurements
""")
STYLE = _words("""
    short(?:er)?, brief, concise, terse, succinct, formal, informal, casual, polite, direct, blunt, professional,
    friendly, simple, detailed, verbose, plain, honest, neutral
""")
LANGUAGE = _words("""
    (?:british |american |simplified |traditional |plain )?(?:english|chinese), mandarin, cantonese, spanish, french,
    german, italian, portuguese, japanese, korean, russian, arabic, hindi, dutch, polish, turkish, swedish,
    vietnamese, thai, ukrainian
""")
CEILING = _words("""
    under, below, within, at most, no more than, not more than, less than, fewer than, up to, max, maximum(?: of)?,
    capped at, limited to, (?:not|never) (?:exceed|go over|go above), no later than, no longer than, tops, or less,
    or fewer
""")
SETTING = _words("""
    budget, deadline, due date, (?:launch|release|delivery|go live|wedding|departure) date, time ?zone,
    (?:spending|price|word|page) (?:limit|cap)
""")
EVENT = _words(
    "demo, launch, release, meeting, wedding, exam, trip, event, party, presentation, interview, review, birthday"
)
NUMBER = (
    r"(?:[$€£¥]?\d[\w.,:%]*|(?:one|two|three|four|five|six|seven|eight|nine|ten|twenty|fifty|a hundred|a thousand)\b)"
)
DATE = _words("""
    (?:mon|tues|wednes|thurs|fri|satur|sun)day, tomorrow, (?:next|this|end of(?: the)?) \\w+, noon, midnight, eod,
    january, february, march, april, may, june, july, august, september, october, november, december
""")

# These make a clause an instruction and say nothing of its subject.
# Pieces of the forms in `english_cues`.
ANY = r"(?:\S+ )*?"  # any number of words
FEW = r"(?:\S+ ){0,4}?"  # up to four words
PRONOUN = r"(?:i|you|he|she|they|there|it|what|which|who|something|life|sometimes|that|this(?= is| was| must| has))\b"
SUBJECT = rf"(?:(?!{PRONOUN})\S+ ){{1,6}}?(?<!\ba )"
THING = rf"(?!{POINTER})\S"
VALUE = rf"(?:{NUMBER}|{DATE})"
CHOICE = r"the (?:first|second|third|last|other|former|latter)\b"  # among options just offered

FRAME_WORDS = """
actually always never ever not no now anymore longer more any please only just must need needs want wanted prefer
rather use using used keep make sure remember forget ignore disregard scratch drop cancel said say told earlier
previous rule instruction thing stop avoid instead go ahead feel free fine ok okay allowed again forward going future
here onwards let may mind also too switch change changed times time every each shall ought required longer apply
applies still back stick take
"""

_SPELLINGS = {
    **{
        f"{verb}nt": f"{verb} not"
        for verb in [
            "do",
            "does",
            "did",
            "is",
            "are",
            "was",
            "were",
            "have",
            "has",
            "should",
            "would",
            "could",
            "must",
            "need",
        ]
    },
    "cant": "can not",
    "cannot": "can not",
    "wont": "will not",
    "im": "i am",
    "ive": "i have",
    "i'd": "i would",
    "i'll": "i will",
    "we're": "we are",
    "we've": "we have",
    "we'd": "we would",
    "we'll": "we will",
    "youre": "you are",
    "tho": "though",
    "it's": "it is",
    "thats": "that is",
    "lets": "let us",
    "name's": "name is",
    "dnt": "do not",
    "budget's": "budget is",
    "deadline's": "deadline is",
    "pls": "please",
    "plz": "please",
    "u": "you",
    "ur": "your",
    "wanna": "want to",
    "nvr": "never",
    "nevr": "never",
    "nver": "never",
    "thx": "thanks",
    "anymore": "any more",
    "nevermind": "never mind",
    "favourite": "favorite",
    "fav": "favorite",
}
_OFTEN_MISTYPED = ("always", "prefer", "please", "allergic", "vegetarian", "remember", "budget", "deadline", "dislike")
_EMPHASIS = """
really just absolutely strongly simply truly definitely totally completely honestly personally genuinely
strictly severely
highly extremely very quite deeply particularly especially seriously kinda greatly firmly utterly entirely actively
vehemently intensely passionately thoroughly literally basically still somewhat super
"""
_WORD = lazy(r"[$€£¥]?\d+(?:[.,:]\d+)*[^\W_]*%?|\w+(?:'\w+)?")


def _slips(word: str) -> list[str]:
    """The word with one letter after the first dropped, doubled or swapped with the next, or with a stray "e"."""
    slips = [f"{word}e"]
    for at in range(1, len(word)):
        head, letter, tail = word[:at], word[at], word[at + 1 :]
        slips += [head + tail, head + 2 * letter + tail, head + tail[:1] + letter + tail[1:]]
    return slips


_PLAIN = (
    {slip: word for word in _OFTEN_MISTYPED for slip in _slips(word)}
    | _SPELLINGS
    | dict.fromkeys(_EMPHASIS.split(), "")
)


def plain(clause: str) -> str:
    words = _WORD.findall(clause.lower().replace("’", "'"))
    return " ".join(filter(None, (_PLAIN.get(word, _PLAIN.get(word.replace("'", ""), word)) for word in words)))
