"""Writing the warm layer: pins, then a summary, digests of the last tool results, and the ledger."""

from __future__ import annotations

from dataclasses import replace

from ctxfold.folding import wording, written
from ctxfold.folding.digests import digests_text
from ctxfold.folding.ledger import Ledger
from ctxfold.folding.progress import Progress, horizon
from ctxfold.folding.scene import Scene
from ctxfold.folding.summary import Summary
from ctxfold.folding.task import is_at_work
from ctxfold.folding.view import View
from ctxfold.history.log import Log
from ctxfold.text.sentences import whole_sentences

# Of the room left after the pins. The ledger takes all that the others leave.
SUMMARY_SHARE = 0.25
CHOSEN_SUMMARY_SHARE = 0.6  # when `summary_tokens` asks for more
MOST_SUMMARY_TOKENS = 2000
# A chat's values stand in its sentences, so in a small room these come before the ledger.
FEW_SENTENCES_TOKENS = 80
WRITTEN_SHARE = 0.75  # of the summary, when the summarizer has yet to read the last of what is folded
LEAST_SECTION_TOKENS = 30
HEADING_TOKENS = 6


class Notes:
    """What has been taken down from the line so far. It is a cache: after a restart or an edit it is made again."""

    def __init__(self) -> None:
        self._noted, self._ledger = Progress(), Ledger()
        self._summarized, self._summary = Progress(), Summary()
        self._covered = 0  # by the summarizer, when that summary was begun

    def write(self, scene: Scene, view: View, noted: int, room: int, words: wording.Wording) -> str:
        """The record of the messages before `view.cut`, and of the exact values in those before `noted`."""
        header = wording.block("folded_history", words.folded)
        room -= view.tokenizer.count(header)
        if room < 0:
            return ""
        if not scene.limits.preset.notes:
            return header if view.cut else ""
        summary = _section(words.summary, self._write_summary(scene, view, room))
        digests = _section(words.digests, digests_text(scene, view, room))
        room -= view.tokenizer.count(summary + digests) + HEADING_TOKENS
        view = replace(view, shown="\n".join((view.shown, summary, digests)))
        ledger = _section(words.ledger, self._write_ledger(scene.log, noted, room, view))
        if not (view.cut or ledger):
            return ""
        return wording.block("folded_history", words.folded, summary, digests, ledger)

    def _write_ledger(self, log: Log, noted: int, room: int, view: View) -> str:
        if not self._noted.leads_to(log, start := horizon(log, noted), noted):
            self._noted, self._ledger = Progress(start, with_opening=True), Ledger()
        for round_, pinned in self._noted.advance(log, noted):
            self._ledger.absorb(round_, pinned)
        return self._ledger.render(room, view) if room >= LEAST_SECTION_TOKENS else ""

    def _write_summary(self, scene: Scene, view: View, room: int) -> str:
        least = 0 if is_at_work(scene) else min(FEW_SENTENCES_TOKENS, room - HEADING_TOKENS)
        if (cap := scene.settings.summary_tokens) is None:
            cap = max(min(int(room * SUMMARY_SHARE), MOST_SUMMARY_TOKENS), least)
        cap = min(cap, max(int(room * CHOSEN_SUMMARY_SHARE), least))
        if not view.cut or cap < LEAST_SECTION_TOKENS:
            return ""
        text, covered = written.summary(scene, view.cut, cap)
        text = whole_sentences(text, cap if covered == view.cut else int(cap * WRITTEN_SHARE), view.tokenizer)
        if not text:
            return self._extract(scene.log, 0, cap, view)
        rest = self._extract(scene.log, covered, cap - view.tokenizer.count(text) - 1, view)
        return f"{text}\n{rest}".rstrip()

    def _extract(self, log: Log, start: int, room: int, view: View) -> str:
        """The extractive summary of the folded messages from `start` on."""
        first = max(start, horizon(log, view.cut))
        if start != self._covered or not self._summarized.leads_to(log, first, view.cut):
            self._summarized, self._summary = Progress(first, with_opening=not start), Summary()
            self._covered = start
        for round_, pinned in self._summarized.advance(log, view.cut):
            self._summary.absorb(round_, pinned)
        return self._summary.render(room, view)


def _section(heading: str, text: str) -> str:
    return f"{heading}\n{text}" if text else ""
