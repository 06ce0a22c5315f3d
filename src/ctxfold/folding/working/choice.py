"""Choosing the commands and the stretches of files that are worth the most for their size, and setting them out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ctxfold.folding.view import View
from ctxfold.folding.wording import Wording
from ctxfold.folding.working.events import Ran
from ctxfold.folding.working.files import File, Fragment, telling
from ctxfold.folding.working.listing import unwrapped
from ctxfold.folding.working.state import Command, Draft, State, Touch

HALF_LIFE = 8  # rounds until a touch counts half
# An edit or a narrow read says something of its own lines, and as much again of the rest of the file.
SPREAD = 0.5
COMMAND, LOOK, DRAFT = 0.5, 0.15, 0.5  # against a read of a file
ONCE = 0.6  # a command that was run twice is far more likely to be run a third time
DOUBTED = 0.7
LEAST_LINES, MOST_LINES = 8, 24  # in a stretch
MOST_COMMAND_CHARACTERS = 3000
SHORT_ANSWER = 240  # characters
SMALL_FILE = 80  # lines; it is shown whole or not at all
HEADING_TOKENS = 12
CONSIDERED = 12  # characters for each token of room


@dataclass(frozen=True, slots=True)
class _Stretch:
    path: str
    fragment: Fragment
    place: int  # of the fragment in its file
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class _Offer:
    worth: float  # for each character
    text: str
    what: Command | Draft | _Stretch


def chosen_text(state: State, view: View, noted: int, room: int, words: Wording) -> str:
    offers = [*_commands(state, view, noted, words)]
    shown = telling(view.shown.split("\n"))
    for draft in state.drafts:
        if draft.depth < noted and telling(draft.code.split("\n")) - shown:
            text = f"@@ {draft.ref} @@\n{draft.code}"
            offers.append(_Offer(DRAFT * _fading(state.now, draft.time) / (len(text) + 200), text, draft))
    for path, file in state.files.items():
        offers += _stretches(path, file, state.touches[path], state.now, noted, shown)
    chosen: list[_Offer] = []
    headed: set[object] = set()
    left, considered = room, room * CONSIDERED
    for offer in sorted(offers, key=lambda offer: -offer.worth):
        if (considered := considered - len(offer.text)) < 0 and chosen:
            break
        lines = telling(offer.text.split("\n")[1:])
        if isinstance(offer.what, Draft) and lines <= shown:
            continue
        group = (offer.what.path, offer.what.place) if isinstance(offer.what, _Stretch) else None
        cost = view.tokenizer.count(offer.text) + 2 + (0 if group in headed else HEADING_TOKENS * 2)
        if cost <= left:
            chosen.append(offer)
            headed.add(group)
            left -= cost
            shown |= lines
    while chosen and (excess := view.tokenizer.count(text := _set_out(chosen, state, words)) - room) > 0:
        while chosen and excess > 0:
            excess -= view.tokenizer.count(chosen.pop().text)
    return text if chosen else ""


def _fading(now: int, time: int) -> float:
    return HALF_LIFE / (HALF_LIFE + now - time)


def _commands(state: State, view: View, noted: int, words: Wording) -> Iterator[_Offer]:
    for command in state.commands.values():
        run = command.run
        if command.depth < min(noted, view.cut) and len(run.command) <= MOST_COMMAND_CHARACTERS:
            marks = (words.failed * (run.failed and not run.only_looks), words.abridged * run.abridged)
            text = f"# {', '.join(filter(None, (run.output.ref, *marks, run.remark)))}\n{run.command}{_answer(run)}"
            worth = (LOOK if run.only_looks else COMMAND) * sum(_fading(state.now, time) for time in command.times)
            worth *= ONCE if len(command.times) == 1 else 1
            yield _Offer(worth / (len(text) + 40), text, command)


def _answer(run: Ran) -> str:
    """A search that found a line or two is worth little without them."""
    found = unwrapped(run.output.text).strip() if run.only_looks and len(run.output.text) < SHORT_ANSWER else ""
    is_search = run.command.startswith(("grep", "rg", "find", "which"))
    return "".join(f"\n#> {line}" for line in found.splitlines()) if is_search else ""


def _stretches(
    path: str, file: File, touches: Sequence[Touch], now: int, noted: int, shown: frozenset[str]
) -> Iterator[_Offer]:
    size = sum(len(line.text) + 1 for fragment in file.fragments for line in fragment.lines) + 200
    weights = [(touch.weight * _fading(now, touch.time), touch.lines) for touch in touches]
    everywhere = sum(weight * (SPREAD if lines else 1) for weight, lines in weights) / size
    for place, fragment in enumerate(file.fragments):
        for start, end in _bounds(fragment, noted, splits=not file.written or len(fragment.lines) > SMALL_FILE):
            texts = [line.text for line in fragment.lines[start:end]]
            text, own = _numbered(fragment.part(start, end)), telling(texts)
            is_scrap = fragment.doubted_by and not fragment.first and len(fragment.lines) < LEAST_LINES
            if not any(texts) or is_scrap or (own and own <= shown):
                continue
            here = sum(weight * len(own & lines) / max(len(lines), LEAST_LINES) for weight, lines in weights if lines)
            worth = (everywhere + here / (len(text) + 200)) * (DOUBTED if fragment.doubted_by or file.removed_by else 1)
            yield _Offer(worth, text, _Stretch(path, fragment, place, start, end))


def _bounds(fragment: Fragment, noted: int, *, splits: bool) -> Iterator[tuple[int, int]]:
    """Stretches end at a blank line where they can. Lines that a later message brought are left to it."""
    start = 0
    for index, line in enumerate(fragment.lines):
        if line.depth >= noted:
            yield start, index
            start = index + 1
        elif splits and index + 1 - start >= (MOST_LINES if line.text.strip() else LEAST_LINES):
            yield start, index + 1
            start = index + 1
    yield start, len(fragment.lines)


def _set_out(chosen: Sequence[_Offer], state: State, words: Wording) -> str:
    ran = sorted((o.what.depth, o.text) for o in chosen if isinstance(o.what, Command))
    lines = [words.commands, *(text for _, text in ran)] if ran else []
    drafts = sorted((o.what.depth, state.drafts.index(o.what), o.text) for o in chosen if isinstance(o.what, Draft))
    lines += (words.drafts, *(text for *_, text in drafts)) if drafts else ()
    order = {path: index for index, path in enumerate(state.files)}
    stretches = [offer.what for offer in chosen if isinstance(offer.what, _Stretch)]
    stretches.sort(key=lambda stretch: (order[stretch.path], stretch.place, stretch.start))
    for path, group in groupby(stretches, key=lambda stretch: stretch.path):
        removed_by = state.files[path].removed_by
        lines.append((words.removed if removed_by else words.file).format(path, removed_by))
        for part, is_all in _joined(list(group)):
            lines += (_heading(part, is_all and state.files[path].whole, words), _numbered(part).rstrip("\n"))
    return "\n".join(lines)


def _joined(stretches: Sequence[_Stretch]) -> Iterator[tuple[Fragment, bool]]:
    start = stretches[0].start
    for stretch, following in zip(stretches, (*stretches[1:], None), strict=True):
        if following is None or (following.place, following.start) != (stretch.place, stretch.end):
            yield stretch.fragment.part(start, stretch.end), stretch.end - start == len(stretch.fragment.lines)
            start = following.start if following else 0


def _numbered(part: Fragment) -> str:
    if not part.by_number or not part.first:
        return part.text
    return "\n".join(f"{number}\t{line.text}" for number, line in enumerate(part.lines, part.first))


def _heading(part: Fragment, whole: bool, words: Wording) -> str:
    lines = words.lines.format(part.first, part.first + len(part.lines) - 1) if part.first else words.excerpt
    doubt = words.doubted.format(part.doubted_by) if part.doubted_by else ""
    return f"@@ {', '.join(filter(None, (words.whole if whole else lines, part.ref, doubt)))} @@"
