"""Reads from a user's index the entries and messages that may cross, each with those that it needs beside it."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from ctxfold.core.memory.echoes import Said
from ctxfold.core.memory.entries import Key, key_of
from ctxfold.core.memory.other_chats import OtherChats
from ctxfold.core.memory.sharing import ANSWERS, CORRECTS, FRAME, WORTH, crossing
from ctxfold.folding import about_user
from ctxfold.folding.about_user import FRAMED, LATEST, POSSIBLE, RECENCY_WEIGHT, SIGNAL, Remark, spans_of
from ctxfold.formats.reader import reader_for
from ctxfold.history import Entry, Voice, in_order_of_time
from ctxfold.history.records import Noted, Remembered
from ctxfold.reading.typed import spoken_spans
from ctxfold.selection.picker import Picker
from ctxfold.selection.quotations import clipped, quoted

CANDIDATES = 90  # the messages, and the entries, that are read to choose among. More finds more, and slows a new chat.
FRAME_TURNS = 30  # a frame holds for so many messages, and for good if it opened the chat
BRIEF = 8  # words of the index, in a message that may be news of an earlier one
NEWS_EFFORT = 2_000_000  # words sought, times passages. More finds news in a longer past, and slows a new chat.
MOST_CORRECTIONS = 3  # in a row
LATEST_PASSAGES, LONGEST_REPLY = 16, 900  # of the chat to go on from; letters


class Remarks:
    """Of one moment. Each of the user's messages is known by its index in the columns here."""

    def __init__(self, others: OtherChats, but: int) -> None:
        self._others, self._but, self._passages = others, but, others.passages(but)
        self.noted, self.withheld = self._passages.noted, self._passages.withheld
        found, nothing = others.postings(self._passages, [WORTH, FRAME, ANSWERS, CORRECTS]), np.empty(0, np.int32)
        self._places, worths = found.get(WORTH, (nothing, nothing))
        self._answers = set(found.get(ANSWERS, [nothing])[0].tolist())
        self._chats, indexes = self._passages.chats[self._places], np.arange(len(self._places))
        marked, scores = found.get(FRAME, (nothing, nothing))
        is_frame = np.isin(self._places, marked[scores > SIGNAL * 1000])
        frames = np.append(-1, np.maximum.accumulate(np.where(is_frame, indexes, -1)))[:-1]
        starts = self._chats.searchsorted(self._chats)
        holds = (frames == starts) | ((frames > starts) & (indexes - frames <= FRAME_TURNS))
        may_be_framed = np.roll(np.isin(self._places, marked), 1) & (indexes > starts)
        self._frames = np.where(holds, frames, np.where(may_be_framed, indexes - 1, -1))
        self._worths = np.where(holds, np.minimum(worths / 1000, FRAMED), worths / 1000)
        self._goes_on = np.roll(starts, -1) == starts
        self._goes_on[-1:] = False
        self._is_corrected = self._goes_on & np.roll(np.isin(self._places, found.get(CORRECTS, [nothing])[0]), -1)
        self._read: dict[int, Remark] = {}

    def ranked(self, *, wants_all: bool, most: int = CANDIDATES) -> list[Remark]:
        """Entries stand for the messages that a model has studied, but for one that the next may yet correct."""
        kept = {(chat, number): it for chat, shown in self._passages.shown.items() for number, it in shown.kept.items()}
        kept = dict.fromkeys(self.noted.orphans(), (0, 0)) | kept
        is_open = ~self._is_studied | self._is_last_studied
        scores = self._worths + RECENCY_WEIGHT * np.arange(len(is_open)) / (len(is_open) or 1)
        best = np.flatnonzero(is_open & (self._worths > (0 if wants_all else POSSIBLE)))
        order = best[np.argsort(-scores[best], kind="stable")].tolist()
        order = [*np.flatnonzero(is_open & (self._worths > SIGNAL))[-LATEST:].tolist(), *order]
        most *= 4 if wants_all else 1
        picker = Picker[int](most, lambda at: 1 + len(self._corrected_from(at)))
        picker.fill(order, patience=1)
        entries = self.entries(most)
        cited = {key: entry for entry in entries for key in self.noted.cited_by(entry.entry.number)}
        uncertain = [at for at in self._indexes(cited) if is_open[at] and self._is_corrected[at]]
        said: dict[str, Remark] = {}  # what was said again stands where it was last said
        indexes = sorted({*picker.picked, *self._indexes(kept), *uncertain})
        for remark in self._with_needs(indexes, with_sequels=len(picker.picked) == len(best)):
            if words := kept.get(key := (remark.entry.chat, remark.entry.number)):
                remark.is_given, remark.spans = True, [*remark.spans, words] if words[1] else remark.spans
            if key in cited and remark.sequel in remark.needs:
                cited[key].needs.append(remark)
            twin = said.get(text := "".join(filter(str.isalnum, remark.entry.message.text[:1000].casefold())), remark)
            said[text] = max((twin, remark), key=lambda it: (it.is_given, it.entry is _last(twin, remark)))
        self._add_news(indexes, is_open)
        return about_user.ranked([*said.values(), *entries], wants_all=wants_all)

    def all_that_may_cross(self) -> list[Remark]:
        """What a chat would open with if there were room for all."""
        picker = Picker[Remark](0, lambda _: 0, lambda remark: remark.needs)
        picker.fill(self.ranked(wants_all=False, most=sys.maxsize))
        picker.fill([remark.sequel for remark in picker.picked if remark.sequel])
        return [remark for remark in picker.picked if remark.spans]

    def entries(self, most: int = sys.maxsize, *, replaced: bool = False) -> list[Remark]:
        """Those that hold, or those that were replaced. Of too many, a model's oldest are left out."""
        noted = self.noted
        notes = [
            note
            for number, note in noted.all.items()
            if note.text and number not in noted.voided and (noted.chat, number) not in self.withheld
            if (number in noted.replaced) == replaced
        ]
        notes = sorted(notes, key=lambda note: note.source != "model")[-most:]
        entries = (crossing(note, noted.chat, note.number, reader_for(None)) for note in notes)
        return [Remark(entry, is_given=True, spans=[(0, len(entry.message.text))]) for entry in entries]

    def framed_by(self, frames: Iterable[Key]) -> list[Key]:
        is_framed = np.isin(self._frames, self._indexes(frames)) & (self._worths <= FRAMED)
        return [self._passages.key(place) for place in self._places[is_framed]]

    def note_of(self, entry: Entry) -> Noted | None:
        return self.noted.all[entry.number] if entry.chat == self.noted.chat else None

    def unstudied(self, most: int) -> tuple[list[Remark], list[Remark]]:
        """The first messages that no model has studied, and the studied ones that they follow."""
        waiting, before = (np.flatnonzero(it)[:most].tolist() for it in (~self._is_studied, self._is_last_studied))
        return self._with_needs(waiting), self._with_needs(before)

    def of_latest_chat(self) -> list[Remark]:
        """Its opening, and then its end, the last first."""
        passages = self._others.passages(self._but, latest_only=True)
        places = [0, *reversed(range(len(passages))[-LATEST_PASSAGES:])] if passages else []
        entries = [it for it in dict.fromkeys(self._others.entries(passages, places)) if it.depth >= 0]
        spoken = {entry: spoken_spans(entry) for entry in entries if entry.voice is Voice.ASSISTANT}
        replies = {it: [clipped(it.message.text, at, LONGEST_REPLY) for at in spans] for it, spans in spoken.items()}
        own = self._with_needs(self._indexes((entry.chat, entry.number) for entry in entries))
        remarks = {it.entry: it for it in (*own, *(Remark(entry, spans=spans) for entry, spans in replies.items()))}
        return [remarks[entry] for entry in entries if entry in remarks and remarks[entry].spans]

    def was_taken_back(self, told: Remembered) -> bool:
        """Whether it has something that has since been withheld, edited away or unpinned."""
        unpinned = {text for ref in told.sources for text in self._passages.unpinned_at(key_of(ref))}
        return any(text in told.text for text in unpinned) or self.lacks_any(told.sources)

    def lacks_any(self, refs: Iterable[str]) -> bool:
        """An entry that was replaced may stay, since the news of it follows."""
        keys = {key_of(ref) for ref in refs if ref.startswith("c")}
        outdated = {old for note in self.noted.all.values() if note.text for old in note.replaces}
        keys -= {(self.noted.chat, number) for number in outdated - self.noted.voided}
        return any(self._passages.place_of(key) is None for key in keys)

    def restates(self, remark: Remark, seen: Collection[str]) -> bool:
        """Whether it is a model's entry, and the chat has all that it cites."""
        cited = note.sources[: note.cites] if (note := self.note_of(remark.entry)) else ()
        return bool(cited) and all(ref in seen or key_of(ref)[0] == self._but for ref in cited)

    @cached_property
    def _is_studied(self) -> NDArray[np.bool_]:
        through = np.zeros(max([int(self._chats.max(initial=0)), *self.noted.studied]) + 1, np.int32)
        through[list(self.noted.studied)] = list(self.noted.studied.values())
        return np.less_equal(self._passages.entries[self._places], through[self._chats])

    @cached_property
    def _is_last_studied(self) -> NDArray[np.bool_]:
        is_last: NDArray[np.bool_] = self._is_studied & self._goes_on & ~np.roll(self._is_studied, -1)
        return is_last

    def _indexes(self, keys: Iterable[Key]) -> list[int]:
        places = [place for key in keys if (place := self._passages.place_of(key)) is not None]
        found = zip(places, self._places.searchsorted(places).tolist(), strict=True)
        return [at for place, at in found if at < len(self._places) and self._is_of(int(self._places[at]), place)]

    def _is_of(self, place: int, first: int) -> bool:
        return self._passages.key(place) == self._passages.key(first)

    def _corrected_from(self, at: int) -> list[int]:
        """This message and those that follow it, for as long as the next may correct each."""
        return list(takewhile(self._is_corrected.__getitem__, range(at, at + MOST_CORRECTIONS)))

    def _with_needs(self, indexes: Sequence[int], *, with_sequels: bool = False) -> list[Remark]:
        pairs = {each for at in indexes for each in self._corrected_from(at)}
        pairs.update(at for at in indexes if with_sequels and self._goes_on[at])
        self._load({*indexes, *(at + 1 for at in pairs)})
        for at in pairs:
            remark, sequel = self._read[at], self._read[at + 1]
            if self._is_corrected[at] and not remark.sequel:
                remark.needs.append(sequel)
            remark.sequel = sequel
        return [self._read[at] for at in indexes]

    def _add_news(self, indexes: Sequence[int], is_open: NDArray[np.bool_]) -> None:
        """A message comes with the last brief statement that has a rare word of it, as "Sold the Skoda" has."""
        words = {at: Said(quoted(self._read[at].entry.message.text, self._read[at].spans)).rare for at in indexes}
        is_brief = is_open & (self._worths > POSSIBLE) & (self._passages.lengths[self._places] <= BRIEF)
        brief = np.full(len(self._passages), -1)  # by place, its index here
        brief[self._places[is_brief]] = np.flatnonzero(is_brief)
        best_first = sorted(indexes, key=self._worths.__getitem__, reverse=True)
        sought = dict.fromkeys(word for at in best_first for word in sorted(words[at]))
        found = self._others.postings(self._passages, [*sought][: NEWS_EFFORT // (len(brief) or 1)])
        last = {word: int(brief[places].max()) for word, (places, _) in found.items()}
        news = {at: sorted({last[word] for word in words[at] if last.get(word, -1) > at}) for at in indexes}
        self._with_needs([later for at in indexes for later in news[at]])
        for at in indexes:
            self._read[at].needs += (self._read[later] for later in news[at])

    def _load(self, indexes: Collection[int]) -> None:
        """Each with its frame, and with the question that it answers."""
        new = sorted({*indexes, *self._frames[list(indexes)].tolist()} - self._read.keys() - {-1})
        places = self._places[new].tolist()
        asking = [place - 1 for place in places if place and place in self._answers]
        wanted = [*places, *asking]
        entries = dict(zip(wanted, self._others.entries(self._passages, wanted), strict=True))
        about_user.score([entries[place] for place in places])
        for at, place in zip(new, places, strict=True):
            entry, previous = entries[place], entries[place - 1] if place - 1 in asking else None
            without = self._passages.unpinned_at((entry.chat, entry.number))
            remark = self._read[at] = Remark(entry, float(self._worths[at]), spans=spans_of(entry, without))
            if previous and previous.chat == entry.chat and (question := about_user.question_before(entry, previous)):
                remark.needs.append(Remark(previous, spans=[question]))
            if (frame := int(self._frames[at])) in self._read:
                remark.needs.append(self._read[frame])


def _last(*remarks: Remark) -> Entry:
    return in_order_of_time({remark.entry for remark in remarks})[-1]
