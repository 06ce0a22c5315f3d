"""The quotations that open a chat: what its user has said in other chats of themselves and how they like things done.

Scores only choose. Where a later sentence may change an earlier one, both are shown, in order of time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ctxfold.folding import wording
from ctxfold.folding.plan import PlanInput
from ctxfold.folding.record.writing import CUT
from ctxfold.history import Entry
from ctxfold.reading.instructions import PERSONAL
from ctxfold.reading.typed import instructions_in, spoken_spans, typed_sentences
from ctxfold.text.tokens import Tokenizer
from ctxfold.text.words import search_terms

BUDGET_SHARE = 0.1
MOST_TOKENS, MOST_QUOTES = 800, 20  # more keeps rarer facts in view, and every request of every chat pays for it
LONGEST_SENTENCE, FRAME_REACH = 400, 2000  # characters
RECENCY_WEIGHT = 0.05  # what the latest sentence gains over the oldest. More follows change, and loses old facts.
IMPERSONAL = 0.68  # the least score of a sentence that names neither its speaker nor a habit; most such are pasted
MOST_SHARING = 3  # a word that more sentences have does not show that two of them are about the same thing

_LINE_BREAK = re.compile(r"\s*[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]\s*")
_WORD = re.compile(r"\w")
_CODE = re.compile(r"[{}]|[=!<>]=")
_OF_ONESELF_OR_A_HABIT = re.compile(
    r"\b(?:i|im|me|my|we|our|always|never|from now on|in future|going forward)\b|我|本人|以后|今后|总是|永远|一律", re.I
)
# What the user says after one of these is not about them, for the rest of the chat.
_MAKE_BELIEVE = re.compile(
    r"\b(?:pretend|role-?play|let['’]?s play|in character\b|translate (?:\w+ ){1,3}I )|角色扮演|假装|我(?:来)?扮演"
    r"|我[发说输][^。，\n]{0,10}翻译",
    re.I,
)
# After one of these, the rest of the message is not meant to last.
_LIMITED = re.compile(
    r"\b(?:(?:in|for|of|during) this (?:chat|conversation|session|thread)|for (?:today|now))\b"
    r"|(?:本次?|这次|这个|当前)(?:对话|會話|会话|聊天|對話)|暂时|仅限今天",
    re.I,
)
# Such a sentence is quoted only after an earlier one on the same subject.
_TELLS_OF_A_CHANGE = re.compile(
    r"\b(?:no (?:more|longer)|any ?more|stop(?:ped)?|back to|turn(?:s|ed) out|died|passed away|left|quit|moved|sold"
    r"|switched|gave up|broke up)\b|[不别][再用]|[换改][回成]|离[职婚开]|辞职|去世|[死搬卖戒]了|搬[到家]|分手|误诊",
    re.I,
)


@dataclass(frozen=True, eq=False)
class _Sentence:
    entry: Entry
    start: int
    end: int
    score: float  # 0 if it only tells of a change

    @property
    def text(self) -> str:
        return self.entry.message.text[self.start : self.end]


def personal_score(entry: Entry) -> float:
    """That of the user's message's best sentence; 0 if it has none that might be quoted."""
    return max((sentence.score for sentence in _personal_in(entry)), default=0)


def tells_of_a_change(entry: Entry) -> bool:
    return any(_changes_in(entry))


def is_make_believe(entry: Entry) -> bool:
    return _MAKE_BELIEVE.search(entry.message.text, 0, FRAME_REACH) is not None


def room_for_quotations(inputs: PlanInput) -> int:
    """They never take room from what has to be sent whole."""
    limits, request = inputs.limits, inputs.request
    pins = inputs.tokenizer.count(wording.pins_block([pin.text for pin in inputs.log.given.values()]))
    needed = sum(entry.message.tokens for entry in (*inputs.documents, *([request] if request else ())))
    spare = limits.trigger - inputs.system_tokens - inputs.tool_tokens - pins - needed
    return min(int(limits.budget * BUDGET_SHARE), MOST_TOKENS, spare // 2)


def quotations(entries: Sequence[Entry], room: int, tokenizer: Tokenizer) -> str:
    """A block of at most `room` tokens, or nothing. `entries` are the user's messages, oldest first."""
    sentences = _sentences(entries)
    order = {sentence: place for place, sentence in enumerate(sentences)}
    later = _later_on_the_same(sentences)
    words = wording.wording_for(sentence.text for sentence in sentences)
    chosen: set[_Sentence] = set()
    text = ""
    personal = (sentence for sentence in sentences if sentence.score)
    for sentence in sorted(personal, key=lambda it: -it.score - RECENCY_WEIGHT * order[it] / len(order)):
        more = chosen | {sentence, *later[sentence]}
        if more != chosen and len(more) <= MOST_QUOTES:
            lines = _lines(sorted(more, key=order.__getitem__), words)
            if tokenizer.count(longer := wording.block("other_chats", words.other_chats, *lines)) <= room:
                chosen, text = more, longer
    return text


def _sentences(entries: Sequence[Entry]) -> list[_Sentence]:
    """In order of time. One that was said again stands where it was last said."""
    latest: dict[str, _Sentence] = {}
    instructions_in(entries)  # scoring them together is faster
    for entry in entries:
        found = {sentence.start: sentence for sentence in (*_changes_in(entry), *_personal_in(entry))}
        for _, sentence in sorted(found.items()):
            latest.pop(key := "".join(_WORD.findall(sentence.text.casefold())), None)
            latest[key] = sentence
    return list(latest.values())


def _personal_in(entry: Entry) -> Iterator[_Sentence]:
    for _, (start, end), _, personal in instructions_in([entry])[0]:
        sentence = _Sentence(entry, start, end, personal)
        least = PERSONAL if _OF_ONESELF_OR_A_HABIT.search(sentence.text) else IMPERSONAL
        if personal >= least and _may_last(sentence):
            yield sentence


def _changes_in(entry: Entry) -> Iterator[_Sentence]:
    for sentence in (_Sentence(entry, *span, 0) for span in typed_sentences(entry)):
        if _TELLS_OF_A_CHANGE.search(sentence.text) and not sentence.text.endswith(("?", "？")) and _may_last(sentence):
            yield sentence


def _may_last(sentence: _Sentence) -> bool:
    if len(sentence.text) > LONGEST_SENTENCE or _CODE.search(sentence.text):
        return False
    lead = sentence.entry.message.text[max(sentence.start - FRAME_REACH, 0) : sentence.end]
    return not (_LIMITED.search(lead) or _MAKE_BELIEVE.search(lead))


def _later_on_the_same(sentences: Sequence[_Sentence]) -> dict[_Sentence, list[_Sentence]]:
    """For each sentence, the later ones that share a rare word with it. Without them it might mislead."""
    having: dict[str, list[_Sentence]] = {}
    for sentence in sentences:
        for term in dict.fromkeys(search_terms(sentence.text)):
            having.setdefault(term, []).append(sentence)
    later: dict[_Sentence, list[_Sentence]] = {sentence: [] for sentence in sentences}
    for sharing in having.values():
        if len(sharing) <= MOST_SHARING:
            for place, sentence in enumerate(sharing):
                later[sentence] += sharing[place + 1 :]
    return later


def _lines(sentences: Sequence[_Sentence], words: wording.Wording) -> Iterator[str]:
    day = ""
    for entry, group in groupby(sentences, key=lambda sentence: sentence.entry):
        if day != (day := f"[{entry.at.date().isoformat()}]" if entry.at else words.undated):
            yield day
        text, spoken = entry.message.text, spoken_spans(entry)
        position, pieces = spoken[0][0], []
        for sentence in group:
            pieces += [CUT] * bool(_WORD.search(text, position, sentence.start)) + [sentence.text]
            position = sentence.end
        pieces += [CUT] * bool(_WORD.search(text, position, spoken[-1][1]))
        name = f" ({entry.message.speaker[:200]})" if entry.message.speaker else ""
        yield _LINE_BREAK.sub(" ", f"{entry.ref} {words.speakers['user']}{name}: {' '.join(pieces)}")
