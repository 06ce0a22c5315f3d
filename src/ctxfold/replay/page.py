"""A comparison as one HTML page that needs no network. The scripts in `assets` draw it from its JSON and its texts."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Hashable, Sequence
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

from ctxfold.history import Json
from ctxfold.replay.advice import misses_much
from ctxfold.replay.comparison import Comparison
from ctxfold.replay.figures import alike, as_code, to_json
from ctxfold.replay.pieces import Piece
from ctxfold.replay.play import Request
from ctxfold.replay.quiz import Score
from ctxfold.text.json_codec import dump_json

_SCRIPTS = ("data", "labels", "phrases", "dom", "charts", "inspector", "search", "overview", "main")


def render(comparison: Comparison, quiz: Sequence[Score]) -> bytes:
    """The comparison must have been made `with_views`."""
    style, script = _asset("page.css"), '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    library = _asset("vendor/chart.umd.min.js").partition("//# sourceMappingURL")[0]
    chart = f"/*\n{_asset('vendor/LICENSE.md')}*/\n{library}"
    # Without a "<", nothing in a log can end the element that holds the data.
    data = dump_json(_data(comparison, quiz)).replace("<", "\\u003c")
    # A second guard: the browser runs only these two scripts, and fetches nothing.
    policy = f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(chart)} {_hash(script)}"
    page = Template(_asset("page.html")).substitute(policy=policy, style=style, data=data, chart=chart, script=script)
    return page.encode("utf-8", "backslashreplace")  # which writes a lone surrogate as JSON does


def _asset(name: str) -> str:
    return files("ctxfold.replay").joinpath("assets", *name.split("/")).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


class _Table(dict[Hashable, int]):
    """Holds each distinct value once, in order. Everything else names it by its position."""

    def __missing__(self, value: Hashable) -> int:
        return self.setdefault(value, len(self))


def _data(comparison: Comparison, quiz: Sequence[Score]) -> Json:
    """Records, excerpts and reduced copies repeat the history's lines, so texts are kept as lists of lines."""
    data, pieces, lines, fates, sizes = to_json(comparison, quiz), _Table(), _Table(), _Table(), dict[int, int]()

    @cache
    def place(piece: Piece) -> int:
        """Messages that read the same are one, so a message that only lost its thinking is still found."""
        position = pieces[piece.role, piece.calls, tuple(lines[line] for line in piece.text.split("\n"))]
        sizes.setdefault(position, round(piece.tokens))
        return position

    def view(request: Request) -> list[Any]:
        changes = [[index, fates[fate]] for index, fate in request.fates]
        layers = {name: tokens for name, tokens in request.layers.items() if tokens}
        return [request.shared, [*map(place, request.added)], changes, layers]

    for log, script in zip(data["logs"], comparison.scripts, strict=True):
        log["frame"] = {name: place(piece) for name, piece in script.frame._asdict().items() if piece.text}
        log["refs"], log["pieces"] = script.refs, [*map(place, script.history)]
        log["steps"] = [[step.end, step.reply_end, step.tokens] for step in script.steps]
    for result, outcome in zip(data["results"], comparison.outcomes, strict=True):
        result["views"] = [[*map(view, run.requests)] for run in outcome.runs]
        result["misses_much"] = misses_much(outcome)
    for advised in filter(None, (data["recommendation"], data["larger_budget"])):
        advised["code"] = as_code(advised["settings"])
    texts = {"pieces": [*pieces], "sizes": [*sizes.values()], "lines": [*lines], "fates": [*fates]}
    return data | texts | {"warnings": alike(comparison.warnings)}
