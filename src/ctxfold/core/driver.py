"""The driver: the only place where store, models and planner meet.

Every change takes the same course: catch up with the store, decide, and write unless someone else wrote first.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ctxfold.core.calibration import learned_ratio
from ctxfold.core.frame import Frame
from ctxfold.core.intake import Intake, Mirror
from ctxfold.core.journal import Journal
from ctxfold.core.recall_tool import RecallTool
from ctxfold.core.search import ColdLayer, Hit
from ctxfold.errors import InputError, RefError, StoreError
from ctxfold.folding.limits import DEFAULT_BUDGET, limits_of, stated_budget
from ctxfold.folding.planner import Outcome, Planner, new_decisions
from ctxfold.folding.recollect import Recollection
from ctxfold.folding.scene import Scene, Wanted
from ctxfold.formats import FORMATS, detect, plain, plain_value
from ctxfold.formats.catalog import input_tokens, model_facts
from ctxfold.formats.reader import PLAIN_FORMAT, reader_for
from ctxfold.history import Entry, Json, refs
from ctxfold.history.log import Log
from ctxfold.history.records import Calibrated, Fold, Pinned, Unpinned
from ctxfold.report import Report, Result
from ctxfold.settings import Settings
from ctxfold.stores.base import DeletedError, StoredConversation

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ctxfold.models.summarizer import Summarizer

# Each lost race means that another writer has finished, so only a store that is broken gets this far.
MOST_ATTEMPTS = 1000
SPARE_HITS, IN_VIEW_WEIGHT = 8, 0.8


@dataclass(frozen=True, slots=True)
class Pin:
    ref: str
    text: str
    given: bool  # with `pin()`; otherwise it was detected in a message


def _summarizer_for(settings: Settings) -> Summarizer | None:
    if settings.summarizer is None or not settings.enabled:
        return None
    from ctxfold.models.summarizer import Summarizer  # it imports asyncio, which is slow to load

    return Summarizer(settings)


def _about_usage(usage: Any) -> list[str]:
    if usage is None or input_tokens(usage) is not None:
        return []
    return ["usage was ignored: it has no count in prompt_tokens or input_tokens; pass the reply's usage field"]


def _about_forced_fold(scene: Scene, outcome: Outcome) -> list[str]:
    """An answer to the caller, and nothing for the log."""
    if outcome.folded:
        return []
    may_fold = scene.settings.enabled and scene.limits.preset.folds
    return [f"nothing was folded: {'it would save nothing' if may_fold else 'folding is off'}"]


class Driver:
    """One conversation in a store. Safe to share between threads."""

    def __init__(self, stored: StoredConversation, settings: Settings, warn: Callable[[str], None]) -> None:
        self.settings = settings
        self.progress: Callable[[int, int], None] | None = None  # follows the indexing that a fit needs
        self.copies = True  # a caller that changes no message of a result may spare the copying
        self._warn = warn
        self._lock = threading.RLock()
        self._journal = Journal(stored, reader_for(settings.model))
        self._mirror, self._frame = Mirror(), Frame()
        self._forced = False
        self._summarizer = _summarizer_for(settings)
        self._start_caches()

    def fit(
        self,
        messages: Sequence[Any] | None,
        *,
        system: Any = None,
        tools: Sequence[Any] | None = None,
        documents: Sequence[str] | None = None,
        usage: Any = None,
        compacted: bool = False,
        loop: AbstractEventLoop | None = None,
    ) -> Result:
        """`loop` is that of a caller who awaits this in another thread. An async summarizer runs on it."""
        with self._lock:
            summarizer = self._summarizer
            if summarizer:
                summarizer.begin(loop)
            mirror = None if messages is None else self._mirror
            if messages is not None:
                self._mirror.reflect(messages)
            self._frame.take(system, tools)
            if usage is not None:
                self.learn(usage)
            for log in self._attempts():
                intake = Intake(log, self.settings.format, datetime.now(UTC))
                if mirror:
                    intake.history(mirror, compacted=compacted)
                attached = intake.documents(documents) if documents is not None else []
                if mirror and intake.leaves_the_line and (whole := self._whole_history(log, mirror, attached)):
                    mirror = whole
                    continue
                if not self._store(intake) or (summarizer and not summarizer.store(self._journal.write)):
                    continue
                warnings = [*self.settings.warnings, *_about_usage(usage)]
                scene = self._scene(log, attached, mirror.raws if mirror else (), warnings.append)
                try:
                    outcome = self._plan(scene)
                except DeletedError:  # by another writer, while recall read the index
                    self._journal.forget()
                    continue
                if summarizer and summarizer.wait_for(scene, outcome):
                    continue
                if not self.settings.enabled or self._journal.write(new_decisions(scene, outcome)):
                    break
            forced, self._forced = self._forced, False
            spent = summarizer.end(scene, outcome, self._try_fold) if summarizer else None
            for warning in warnings:
                self._warn(warning)
            warnings += _about_forced_fold(scene, outcome) if forced else ()
            frame = self._frame
            sent = [plain(message.raw) if self.copies else message.raw for message in outcome.request.messages]
            report = Report(scene, outcome, frame.system, warnings, spent)
            return Result(sent, plain_value(frame.system), plain_value(frame.tools), report)

    def append(self, message: Any, at: datetime | None) -> None:
        with self._lock:
            for log in self._attempts():
                intake = Intake(log, self.settings.format, datetime.now(UTC))
                intake.message(message, at)
                if self._store(intake):
                    return

    def fold(self) -> None:
        with self._lock:
            self._forced = True

    def learn(self, usage: Any) -> None:
        """Correct the token estimate by what the provider reported for the last request."""
        if (reported := input_tokens(usage)) is None:
            return
        with self._lock:
            model = self.settings.model or ""
            for log in self._attempts():
                ratio = learned_ratio(log.ratios.get(model), reported, log.sent.tokens) if log.sent else None
                if ratio is None or self._journal.write([Calibrated(model=model, ratio=ratio)]):
                    return

    def search(self, query: str, limit: int, progress: Callable[[int, int], None] | None = None) -> list[Hit]:
        with self._lock:
            self._catch_up()
            try:
                self._cold.index(self._warn, progress)
                return self._cold.search(query, limit, self._warn)
            except DeletedError:
                self._journal.forget()
                return []

    def recall_tool(self) -> RecallTool:
        return RecallTool(self._search_past, self.expand, self.settings)

    def _search_past(self, query: str, limit: int) -> list[Hit]:
        """What the model sees already counts for less. The question that it is answering would often come first."""
        with self._lock:
            hits, log = self.search(query, limit + SPARE_HITS), self._journal.log
            fold = next((fold for fold in reversed(log.folds) if not fold.anchor or log.on_line(fold.anchor)), Fold())
            reduced = {short.entry for short in (*log.fresh.values(), *fold.shortened)}
            whole = {log.entry(number).ref for number in {*fold.kept, *log.line[fold.cut :]} - reduced}
            weights = dict.fromkeys(whole, IN_VIEW_WEIGHT)
            if request := log.request_at(log.last):
                weights[request.ref] = 0
            return sorted(hits, key=lambda hit: -hit.score * weights.get(hit.ref.partition(".")[0], 1))[:limit]

    def expand(self, ref: str) -> str:
        with self._lock:
            log = self._catch_up()
            return refs.expand(ref, log, log.line)

    def pin(self, text: str) -> Pin:
        if not isinstance(text, str) or not text.strip():
            raise InputError("a pin must be text that is not empty")
        with self._lock:
            for log in self._attempts():
                same = next((pin for pin in log.given.values() if pin.text == text), None)
                pin = same or Pinned(number=len(log.pins) + 1, text=text)
                if same or self._journal.write([pin]):
                    break
            return Pin(refs.pin_ref(pin.number), text, given=True)

    def pins(self) -> list[Pin]:
        with self._lock:
            log = self._catch_up()
            numbers = sorted((*log.given, *log.detected))
            return [Pin(refs.pin_ref(number), log.pins[number].text, number in log.given) for number in numbers]

    def unpin(self, ref: str) -> None:
        with self._lock:
            number = refs.pin_number(ref)
            for log in self._attempts():
                if number is None or (number not in log.given and number not in log.detected):
                    raise RefError(f"{str(ref)[:40]!r} names no pin in force; `pins` lists them")
                if self._journal.write([Unpinned(pin=number)]):
                    return

    def delete(self) -> bool:
        with self._lock:
            existed = self._journal.stored.delete()
            self._journal.forget()
            self._mirror = Mirror()
            self._catch_up()
            return existed

    def close(self) -> None:
        if summarizer := self._summarizer:
            summarizer.interrupt()  # before the lock, which a request holds while it waits
        with self._lock:
            if summarizer:
                summarizer.close()
                with suppress(StoreError):  # it only saves a call later
                    any(summarizer.store(self._journal.write) for _ in self._attempts())
                self._summarizer = None

    def _start_caches(self) -> None:
        """All of these derive from one log, counted by one meter."""
        log = self._cached_log = self._journal.log
        self._planner = Planner()
        self._cold = ColdLayer(self._journal.stored, log, self.settings, log.reader.tokenizer)

    def _catch_up(self) -> Log:
        log = self._journal.catch_up()
        reader = reader_for(self.settings.model)
        if log is not self._cached_log and self._summarizer:
            self._summarizer.forget()
        if log is not self._cached_log or log.reader is not reader:
            log.measure_with(reader)
            self._start_caches()
        return log

    def _attempts(self) -> Iterator[Log]:
        for _ in range(MOST_ATTEMPTS):
            yield self._catch_up()
        raise StoreError("the conversation changed under every attempt to write to it")

    def _store(self, intake: Intake) -> bool:
        if not self._journal.write(intake.records):
            return False
        for number, message in intake.readings.items():
            intake.log.remember(number, message)
        return True

    def _whole_history(self, log: Log, mirror: Mirror, attached: Sequence[int]) -> Mirror | None:
        """A caller may keep the last request as its history. Taken for an edit, that would lose what was folded."""
        known = [number for number in attached if number <= log.count]
        request = self._planner.last_request(self._scene(log, known, (), lambda warning: None))
        return mirror.after([message.raw for message in request.messages], log)

    def _scene(self, log: Log, attached: Sequence[int], wire: Sequence[Json], warn: Callable[[str], None]) -> Scene:
        settings, frame = self.settings, self._frame
        logged = log.record(log.last).format if log.line else None
        name = settings.format or logged or detect(log.opening, frame.system, frame.tools, settings.model)
        name = name or PLAIN_FORMAT
        facts = model_facts(settings.model, name)
        if stated_budget(settings, facts) is None:
            known = f"the window of {settings.model} is not known" if settings.model else "no model is named"
            warn(f"no budget is set and {known}, so the budget is {DEFAULT_BUDGET:,} tokens")
        meter = reader_for(settings.model).meter
        opening, system_tokens, tool_tokens = frame.measure(log.opening, FORMATS[name], meter)
        return Scene(
            log=log,
            settings=settings,
            limits=limits_of(settings, facts, name, log.ratios.get(settings.model or "")),
            format=FORMATS[name],
            meter=meter,
            opening=opening,
            documents=[log.entry(number) for number in attached],
            system_tokens=system_tokens,
            tool_tokens=tool_tokens,
            wire=wire,
            warn=warn,
            wanted=Wanted() if self._summarizer else None,
        )

    def _try_fold(self, scene: Scene) -> Outcome:
        """The fold that would be made now. It is not stored."""
        return self._planner.plan(scene, lambda *_: None, forced=True)

    def _plan(self, scene: Scene) -> Outcome:
        if not self.settings.enabled:
            return self._planner.pass_through(scene)

        def recall(request: Entry, cut: int, hidden: Collection[int]) -> Recollection | None:
            if self.progress:
                self._cold.index(scene.warn, self.progress)
            always = self.settings.strategy == "retrieval"
            return self._cold.recall(request, cut, hidden, scene.limits.budget, scene.warn, always=always)

        return self._planner.plan(scene, recall, forced=self._forced)
