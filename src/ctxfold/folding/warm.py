"""Writing the warm layer: pins, then a summary, digests of the last tool results, and the ledger."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctxfold.folding import wording, written
from ctxfold.folding.ledger import Ledger
from ctxfold.folding.scene import Scene, WantedDigest
from ctxfold.folding.summary import Summary
from ctxfold.folding.view import View
from ctxfold.history import Output, Round
from ctxfold.log import Log
from ctxfold.reducers import reduce
from ctxfold.rounds import rounds_of

# Shares of the room left after the pins. The ledger takes all that the others leave.
SUMMARY_SHARE, DIGEST_SHARE = 0.25, 0.15
CHOSEN_SUMMARY_SHARE = 0.6  # when `summary_tokens` asks for more
MOST_SUMMARY_TOKENS = 2000
WRITTEN_SHARE = 0.75  # of the summary, when the summarizer has yet to read the last of what is folded
LEAST_SECTION_TOKENS = 30
ROOM_FOR_A_DIGEST = 220  # a shorter one is scraps, and the ledger says more in the same room
HEADING_TOKENS = 6
CALL_CHARACTERS = 100
REMEMBERED_OUTPUTS = 64


class Progress:
    """How far along the line something has been read."""

    def __init__(self, start: int = 0, number: int = 0) -> None:
        """`number` is the entry before the depth `start`."""
        self.start = self.depth = start
        self._number = number

    def leads_to(self, log: Log, depth: int) -> bool:
        return self.depth <= depth and (not self.depth or log.line[self.depth - 1] == self._number)

    def advance(self, log: Log, depth: int) -> Iterator[tuple[Round, list[str]]]:
        """Each new round with the sentences of it that are, or were, pins."""
        for round_ in rounds_of(log.entries(self.depth, depth)):
            yield round_, [pin.text for entry in round_.entries for pin in log.pins_of(entry.number)]
            self.depth, self._number = round_.end, round_.entries[-1].number


class Notes:
    """What has been taken down from the line so far. It is a cache: after a restart or an edit it is made again."""

    def __init__(self) -> None:
        self._start_folded()
        self._start_ledger()
        self._summarized, self._summary = Progress(), Summary()

    def write(self, scene: Scene, view: View, noted: int, room: int, words: wording.Wording) -> str:
        """The record of the messages before `view.cut`, and of the exact values in those before `noted`."""
        header = wording.block("folded_history", words.folded)
        room -= view.tokenizer.count(header)
        if room < 0:
            return ""
        if not scene.limits.preset.notes:
            return header if view.cut else ""
        self._read(scene.log, view.cut, noted)
        summary = _section(words.summary, self._write_summary(scene, view, room))
        digests = _section(words.digests, self._write_digests(scene, view, int(room * DIGEST_SHARE)))
        room -= view.tokenizer.count(summary + digests) + HEADING_TOKENS
        view = replace(view, shown="\n".join((view.shown, summary, digests)))
        ledger = _section(words.ledger, self._ledger.render(room, view) if room >= LEAST_SECTION_TOKENS else "")
        if not (view.cut or ledger):
            return ""
        return wording.block("folded_history", words.folded, summary, digests, ledger)

    def _start_folded(self) -> None:
        self._folded = Progress()
        self._outputs: deque[Output] = deque(maxlen=REMEMBERED_OUTPUTS)

    def _start_ledger(self) -> None:
        self._noted, self._ledger = Progress(), Ledger()

    def _read(self, log: Log, cut: int, noted: int) -> None:
        if not self._folded.leads_to(log, cut):
            self._start_folded()
        if not self._noted.leads_to(log, noted):
            self._start_ledger()
        for round_, _ in self._folded.advance(log, cut):
            self._outputs.extend(round_.outputs)
        for round_, pinned in self._noted.advance(log, noted):
            self._ledger.absorb(round_, pinned)

    def _write_summary(self, scene: Scene, view: View, room: int) -> str:
        if (cap := scene.settings.summary_tokens) is None:
            cap = min(int(room * SUMMARY_SHARE), MOST_SUMMARY_TOKENS)
        cap = min(cap, int(room * CHOSEN_SUMMARY_SHARE))
        if not view.cut or cap < LEAST_SECTION_TOKENS:
            return ""
        text, covered = written.summary(scene, view.cut, cap)
        text = written.whole_sentences(text, cap if covered == view.cut else int(cap * WRITTEN_SHARE), view.tokenizer)
        if not text:
            return self._extract(scene.log, 0, cap, view)
        rest = self._extract(scene.log, covered, cap - view.tokenizer.count(text) - 1, view)
        return f"{text}\n{rest}".rstrip()

    def _extract(self, log: Log, start: int, room: int, view: View) -> str:
        """The extractive summary of the folded messages from `start` on."""
        if self._summarized.start != start or not self._summarized.leads_to(log, view.cut):
            self._summarized, self._summary = Progress(start, log.line[start - 1] if start else 0), Summary()
        for round_, pinned in self._summarized.advance(log, view.cut):
            self._summary.absorb(round_, pinned)
        return self._summary.render(room, view)

    def _write_digests(self, scene: Scene, view: View, room: int) -> str:
        settings = scene.settings
        most = 0 if settings.summary_only else min(settings.max_tool_results, room // ROOM_FOR_A_DIGEST)
        outputs = _latest_distinct(self._outputs, view.hot)[:most]
        digests = []
        for output in reversed(outputs):
            label = f"[{output.ref}] {_call_label(output)}:"
            tokens = min(settings.tool_result_tokens, room // len(outputs) - view.tokenizer.count(label))
            if tokens >= LEAST_SECTION_TOKENS:
                wanted = WantedDigest(output.entry, output.index, output.text, output.call, tokens)
                text = written.digest(scene, wanted) or reduce(
                    output.text,
                    tokens,
                    ref=output.ref,
                    tokenizer=view.tokenizer,
                    question=view.question,
                    call=output.call,
                    custom=settings.reducers,
                    warn=scene.warn,
                )
                digests.append(f"{label}\n{text}")
        return "\n".join(digests)


def _latest_distinct(folded: Sequence[Output], hot: Sequence[Round]) -> list[Output]:
    """Newest first, without those whose call was made again since."""
    seen = {(call.name, call.arguments) for round_ in hot for call in round_.calls}
    outputs = []
    for output in reversed(folded):
        key = (output.call.name, output.call.arguments) if output.call else ("", output.text)
        if key not in seen and output.text.strip():
            outputs.append(output)
        seen.add(key)
    return outputs


def _call_label(output: Output) -> str:
    if output.call is None:
        return "tool"
    arguments = " ".join(output.call.arguments[: CALL_CHARACTERS + 1].split())
    return f"{output.call.name} {arguments[:CALL_CHARACTERS]}{'…' * (len(arguments) > CALL_CHARACTERS)}"


def _section(heading: str, text: str) -> str:
    return f"{heading}\n{text}" if text else ""
