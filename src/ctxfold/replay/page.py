"""A comparison as one HTML page that needs no network. The scripts in `assets` draw it from the data gathered here."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Hashable
from dataclasses import asdict
from importlib.resources import files
from string import Template
from typing import Any

from ctxfold.history import Json
from ctxfold.replay.advice import misses_much
from ctxfold.replay.comparison import Comparison
from ctxfold.replay.figures import as_code, recommended_settings, totals
from ctxfold.replay.pieces import Piece
from ctxfold.replay.play import Request, Run
from ctxfold.replay.script import Script
from ctxfold.replay.warnings import alike

_SCRIPTS = ("labels.js", "phrases.js", "dom.js", "charts.js", "inspector.js", "search.js", "overview.js", "main.js")
_COST_PLACES = 10


def render(comparison: Comparison) -> bytes:
    """The comparison must have been made `with_views`."""
    style, script = _asset("page.css"), '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    library = _asset("vendor/chart.umd.min.js").partition("//# sourceMappingURL")[0]
    chart = f"/*\n{_asset('vendor/LICENSE.md')}*/\n{library}"
    # Without a "<", nothing in a log can end the element that holds the data.
    data = json.dumps(_data(comparison), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    # A second guard: the browser runs only these two scripts, and fetches nothing.
    policy = f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(chart)} {_hash(script)}"
    page = Template(_asset("page.html")).substitute(policy=policy, style=style, data=data, chart=chart, script=script)
    return page.encode("utf-8", "backslashreplace")  # which writes a lone surrogate as JSON does


def _asset(name: str) -> str:
    return files("ctxfold.replay").joinpath("assets", *name.split("/")).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


class _Table:
    """Holds each distinct value once. Everything else names it by its position."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._positions: dict[Hashable, int] = {}

    def position(self, key: Hashable, value: Any) -> int:
        if key not in self._positions:
            self._positions[key] = len(self.values)
            self.values.append(value)
        return self._positions[key]


def _data(comparison: Comparison) -> Json:
    writer, runs = _Writer(), _Table()  # `full` has the same runs at every budget
    outcomes = [totals(one) | {"run": runs.position(id(one.runs), one.runs)} for one in comparison.outcomes]
    logs = [writer.log(script, [of[index] for of in runs.values]) for index, script in enumerate(comparison.scripts)]
    advice = comparison.advice and {
        "outcome": comparison.outcomes.index(comparison.advice.outcome),
        "basis": comparison.advice.basis,
        "code": as_code(recommended_settings(comparison, comparison.advice.outcome)),
        "missesMuch": misses_much(comparison.advice.outcome),
    }
    larger = comparison.larger
    return {
        "requests": comparison.requests,
        "models": sorted({script.model for script in comparison.scripts if script.model}),
        "priced": comparison.priced,
        "prices": asdict(comparison.prices[0].tiers[0]) if len(set(comparison.prices)) == 1 else None,
        "lacksFrame": comparison.lacks_frame,
        "warnings": alike(comparison.warnings),
        "advice": advice,
        "larger": larger and totals(larger) | {"code": as_code(recommended_settings(comparison, larger))},
        "outcomes": outcomes,
        "logs": logs,
        "pieces": writer.pieces.values,
        "lines": writer.lines.values,
        "fates": writer.fates.values,
    }


class _Writer:
    """Summaries, excerpts and reduced copies repeat the history's lines, so texts are kept as lists of lines."""

    def __init__(self) -> None:
        self.pieces, self.lines, self.fates = _Table(), _Table(), _Table()
        self._written: dict[Piece, int] = {}

    def log(self, script: Script, runs: list[Run]) -> Json:
        return {
            "name": script.name,
            "refs": script.refs,
            "frame": {name: self._piece(piece) for name, piece in script.frame._asdict().items() if piece.text},
            "pieces": [self._piece(piece) for piece in script.history],
            "ends": [step.end for step in script.steps],
            "replyEnds": [step.reply_end for step in script.steps],
            "runs": [self._run(run) for run in runs],
        }

    def _run(self, run: Run) -> Json:
        requests = run.requests
        layers = dict.fromkeys(name for request in requests for name, tokens in request.layers.items() if tokens)
        return {
            "tokens": [request.tokens for request in requests],
            "history": [request.history_tokens for request in requests],
            "cached": [request.cached for request in requests],
            "costs": [round(request.cost, _COST_PLACES) for request in requests],
            "layers": {name: [request.layers.get(name, 0) for request in requests] for name in layers},
            "folds": [index for index, request in enumerate(requests) if request.folded],
            "refusals": {index: request.refusal for index, request in enumerate(requests) if request.refusal},
            "misses": [
                [index, [[self._line(need.text), need.source] for need in request.missed]]
                for index, request in enumerate(requests)
                if request.missed
            ],
            "userMisses": [[self._line(need.text), need.source] for need in run.user_misses],
            "views": [self._view(request) for request in requests],
        }

    def _view(self, request: Request) -> list[Any]:
        view = request.view
        fates = [[index, self.fates.position(fate, fate)] for index, fate in view.fates]
        return [view.shared, [self._piece(piece) for piece in view.added], fates]

    def _piece(self, piece: Piece) -> int:
        """Messages that read the same are one, so a message that only lost its thinking is still found."""
        if piece not in self._written:
            lines = [self._line(line) for line in piece.text.split("\n")]
            value = {"role": piece.role, "tokens": round(piece.tokens), "call": piece.call, "lines": lines}
            key = (piece.role, piece.call, piece.text or piece.tokens)
            self._written[piece] = self.pieces.position(key, value)
        return self._written[piece]

    def _line(self, line: str) -> int:
        return self.lines.position(line, line)
