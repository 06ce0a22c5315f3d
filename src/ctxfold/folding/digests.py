"""Digests of the last tool results that were folded."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ctxfold.folding import written
from ctxfold.folding.limits import RESULT_TOKENS
from ctxfold.folding.progress import horizon
from ctxfold.folding.scene import Scene, WantedDigest
from ctxfold.folding.view import View
from ctxfold.folding.working import leftovers, shows_failure
from ctxfold.history import Output, Voice
from ctxfold.reading.rounds import rounds_of
from ctxfold.reducers import reduce

DIGESTS = 3
SHARE, CHOSEN_SHARE = 0.15, 0.5  # of the room; the second when the settings ask for a number or a size
LEAST_TOKENS = 30
LABEL_TOKENS = 20
CALL_CHARACTERS = 100
RECENT_ENTRIES = 160


def digests_text(scene: Scene, view: View, room: int) -> str:
    settings = scene.settings
    cap = settings.tool_result_tokens or RESULT_TOKENS
    most = DIGESTS if settings.max_tool_results is None else settings.max_tool_results
    if settings.max_tool_results or settings.tool_result_tokens:
        room = int(room * CHOSEN_SHARE)
        most = min(most, room // (LEAST_TOKENS + LABEL_TOKENS))
    else:  # a shorter one is scraps, and the ledger says more in the same room
        room = int(room * SHARE)
        most = min(most, room // (cap + LABEL_TOKENS))
    outputs = [] if settings.summary_only else list(islice(_latest(scene, view), most))
    digests = []
    for output in reversed(outputs):
        label = f"[{output.ref}] {_call_label(output)}:"
        if (tokens := min(cap, room // len(outputs) - view.tokenizer.count(label))) >= LEAST_TOKENS:
            digests.append(f"{label}\n{_digest(scene, view, output, tokens)}")
    return "\n".join(digests)


def _latest(scene: Scene, view: View) -> Iterator[Output]:
    """Newest first, without those whose call was made again. Files are left to the working set, which knows edits."""
    seen = {(call.name, call.arguments) for round_ in view.hot for call in round_.calls}
    folded = scene.log.entries(horizon(scene.log, view.cut), view.cut)
    while folded and folded[-1].voice is not Voice.TOOL and not folded[-1].message.results:
        folded.pop()
    rounds = (*rounds_of(folded[-RECENT_ENTRIES:]), *view.hot)
    for output in leftovers(output for round_ in reversed(rounds) for output in reversed(round_.outputs)):
        key = (output.call.name, output.call.arguments) if output.call else ("", output.text)
        if output.entry.depth < view.cut and key not in seen and not shows_failure(view.shown, output.ref):
            yield output
        seen.add(key)


def _digest(scene: Scene, view: View, output: Output, tokens: int) -> str:
    return written.digest(scene, WantedDigest(output.entry, output.index, output.text, output.call, tokens)) or reduce(
        output.text,
        tokens,
        ref=output.ref,
        tokenizer=view.tokenizer,
        question=view.question,
        call=output.call,
        custom=scene.settings.reducers,
        warn=scene.warn,
    )


def _call_label(output: Output) -> str:
    if output.call is None:
        return "tool"
    arguments = " ".join(output.call.arguments[: CALL_CHARACTERS + 1].split())
    return f"{output.call.name} {arguments[:CALL_CHARACTERS]}{'…' * (len(arguments) > CALL_CHARACTERS)}"
