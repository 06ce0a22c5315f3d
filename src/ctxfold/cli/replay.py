"""ctxfold replay"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ctxfold.cli.options import check_output_file, json_option, options_for
from ctxfold.cli.stats import dollars
from ctxfold.cli.stored import existing_store, find
from ctxfold.cli.terminal import Progress, as_json, counted, note, one_line, printable, say, table, warn
from ctxfold.inputs import read_input
from ctxfold.replay import figures, page, summary
from ctxfold.replay.advice import STRATEGIES
from ctxfold.replay.asking import Estimate, QuizModel
from ctxfold.replay.billing import Terms
from ctxfold.replay.comparison import Comparison, compare
from ctxfold.replay.quiz import Score, cuts_of, take_quiz
from ctxfold.replay.script import Script, script_of
from ctxfold.replay.sources import files_of, scripts_in, stored_script
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings
from ctxfold.settings.syntax import EXAMPLES
from ctxfold.text.files import private_file

_QUIET_SECONDS = 1.0  # a shorter run shows no progress
_USUAL_MOST_JOBS = 8  # each holds a tokenizer and a log in memory
_OWN_FLAGS = ("budget", "strategy", "enabled", "summarizer", "embedder")
_OF_THE_QUIZ = ("summarizer_base_url", "summarizer_timeout", "summarizer_window", "summarizer_extra_body")
_SETTINGS = [name for name in all_settings() if name in _OF_THE_QUIZ or not name.startswith(_OWN_FLAGS)]


class _Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


_AMOUNT = _Amount(min=0)


@click.command("replay")
@click.argument("logs", nargs=-1, metavar="[LOG]...")
@click.option("--example", type=click.Choice(["en", "zh"], case_sensitive=False), help="A bundled history, for LOG.")
@click.option(
    "--conversation",
    "wanted",
    metavar="WHICH",
    multiple=True,
    help="Only this one of those in a LOG: its number, id or title. May be repeated.",
)
@click.option("--id", "ids", metavar="ID", multiple=True, help="A conversation in the store. May be repeated.")
@click.option(
    "--budget",
    "budgets",
    metavar="N",
    multiple=True,
    help="Most input tokens. Repeat it to compare several. With none, shows what `ctxfold run` would do.",
)
@click.option(
    "--strategy",
    "strategies",
    type=click.Choice(STRATEGIES, case_sensitive=False),
    multiple=True,
    help="Compare only this one with full. May be repeated.",
)
@click.option("--html", "page_file", metavar="FILE", help="Write a page that shows every request. It works offline.")
@json_option
@click.option(
    "--quiz",
    metavar="MODEL",
    help="Test what a model can answer from each strategy: openai:MODEL or anthropic:MODEL, as for a summarizer.",
)
@click.option(
    "--quiz-folds",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    metavar="N",
    help="At how many folds to ask.",
)
@click.option(
    "--quiz-replies",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Where the model's replies are kept, so that none is paid for twice. By default, in your cache folder.",
)
@click.option("--yes", is_flag=True, help="Take the quiz without asking.")
@click.option("--input-price", type=_AMOUNT, metavar="USD", help="For a million input tokens; else that of --model.")
@click.option("--cache-read-price", type=_AMOUNT, metavar="USD", help="For a million tokens read from the cache.")
@click.option("--cache-write-price", type=_AMOUNT, metavar="USD", help="For a million tokens written to the cache.")
@click.option(
    "--cache-minutes",
    type=_AMOUNT,
    metavar="N",
    help="How long the cache lasts; by default as the log shows, or as is usual for the model. 0 turns it off.",
)
@click.option(
    "--cache-min-tokens",
    type=click.IntRange(min=0),
    metavar="N",
    default=Terms().cache_min_tokens,
    show_default=True,
    help="The shortest prefix that is cached.",
)
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    default=lambda: min(os.cpu_count() or 1, _USUAL_MOST_JOBS),
    help=f"Most processes for a long replay. By default one for each core, up to {_USUAL_MOST_JOBS}.",
)
@options_for(*_SETTINGS)
def command(
    logs: tuple[str, ...],
    example: str | None,
    wanted: tuple[str, ...],
    ids: tuple[str, ...],
    budgets: tuple[str, ...],
    strategies: tuple[Any, ...],
    page_file: str | None,
    wants_json: bool,
    quiz: str | None,
    quiz_folds: int,
    quiz_replies: Path | None,
    yes: bool,
    jobs: int,
    settings: dict[str, Any],
    **terms: Any,
) -> None:
    """Rebuild every request of a recorded run under each strategy, and compare what they keep, lose and cost.

    LOG is a file that `ctxfold fit` reads, such as a coding agent's log or a chat export, or a folder of them. With
    no LOG, a conversation in the store is replayed. No store is changed, and only --quiz calls a model.
    """
    loaded = load_settings(**settings)
    sizes = [all_settings()["budget"].checked(budget, "--budget") for budget in budgets]
    if not (sizes := sizes or [*filter(None, [loaded.budget])]):
        loaded = load_settings(None, {"fold_on": "cost"}, **settings)  # as under `ctxfold run`
    if not (logs or example or ids or loaded.store):
        raise click.UsageError("Give a LOG, a conversation with --store and --id, or --example en.")
    model = None if quiz is None else QuizModel(quiz, loaded, quiz_replies)
    warnings = list(loaded.warnings)
    if loaded.summarizer or loaded.embedder:
        warnings.append("A replay builds its requests with no model, so the summarizer and the embedder are not used.")
    scripts = _scripts(logs, wanted, example, ids, loaded, warnings.append)
    if page_file is not None:
        files = (file for log in logs for file in files_of(log))
        check_output_file("--html", page_file, [*files, settings.get("config"), loaded.store])
    comparison = compare(
        scripts,
        loaded,
        budgets=sizes,
        strategies=strategies,
        terms=Terms(**terms),
        with_views=page_file is not None or model is not None,
        processes=jobs,
        progress=Progress("Requests built", _QUIET_SECONDS),
    )
    comparison = replace(comparison, warnings=[*warnings, *comparison.warnings])
    warn(f"{first} ({more:,} more like it)" if more else first for first, more in figures.alike(comparison.warnings))
    scores = _quiz(comparison, model, quiz_folds, is_agreed=yes) if model else []
    if page_file is not None:
        with private_file(Path(page_file)) as stream:
            stream.buffer.write(page.render(comparison, scores))
        note(f"Wrote {one_line(page_file)}. It holds the text of the logs.")
    say(as_json(figures.to_json(comparison, scores)) if wants_json else _text(comparison, scores))


def _scripts(
    logs: Sequence[str],
    wanted: Sequence[str],
    example: str | None,
    ids: Sequence[str],
    settings: Settings,
    warn: Callable[[str], None],
) -> list[Script]:
    scripts = [script for log in dict.fromkeys(logs) for script in scripts_in(log, wanted, settings, warn)]
    if example:
        history = read_input(EXAMPLES / f"{example}.json")
        scripts.append(script_of(replace(history, name=f"example {example}"), settings))
    if ids or not scripts:
        with existing_store(settings) as store:
            named: Sequence[str | None] = [*dict.fromkeys(ids)]
            for one in named or [None]:
                found = find(store, settings.namespace, one).id
                scripts.append(stored_script(found, store.conversation(settings.namespace, found), settings))
    return scripts


def _quiz(comparison: Comparison, model: QuizModel, folds: int, *, is_agreed: bool) -> list[Score]:
    """Nothing is sent before the user has seen the price and agreed. Without the quiz, the replay is still shown."""
    if not (cuts := cuts_of(comparison, folds, model.room)):
        too_long = f"{model.name} can read {model.room:,} tokens, and each fold comes later; see --summarizer-window"
        warn([f"No quiz: {too_long if any(one.folds for one in comparison.outcomes) else 'nothing was folded'}."])
        return []
    take_quiz(cuts, (estimate := Estimate(model)).ask)
    calls, tokens, cost = estimate.totals()
    if calls:
        price = "Its prices are not known" if cost is None else f"That is about {dollars(cost)}, more if it thinks"
        note(f"The quiz needs {counted(calls, 'call')} to {model.name}, with about {tokens:,} input tokens. {price}.")
        note(f"It sends the text of the logs, with secrets masked. Replies are kept in {model.folder}.")
        if not (is_agreed or _agrees()):
            note("The quiz was left out. --yes takes it without asking.")
            return []
    show = Progress("Quiz calls")
    model.on_call = lambda done: show(done, max(done + 1, calls))
    scores = take_quiz(cuts, model.ask)
    show(model.calls, model.calls)
    return scores


def _agrees() -> bool:
    click.echo("Go on? [y/N] ", nl=False, err=True)
    return sys.stdin is not None and sys.stdin.readline().strip().lower() in ("y", "yes")


def _text(comparison: Comparison, scores: Sequence[Score]) -> str:
    scripts, rows = comparison.scripts, summary.rows(comparison)
    subject = scripts[0].log.name if len(scripts) == 1 else counted(len(scripts), "log")
    models = sorted({script.log.model for script in scripts if script.log.model})
    parts = [
        one_line(", ".join([f"{subject}: {counted(comparison.requests, 'request')}", *models])),
        table(rows, right=range(1, len(rows[0]))),
        "\n".join([*summary.legend(comparison), figures.CAVEAT]),
    ]
    if (advice := comparison.advice) and (misses := summary.first_misses(comparison, advice.outcome)):
        best = advice.outcome
        title = f"First misses of {best.strategy} at {best.budget:,} (--html and --json have all):"
        parts.append(f"{title}\n{table([('', *miss) for miss in misses])}")
    if advice and advice.outcome.strategy != "full":
        parts.append("\n".join(summary.whole_bill(comparison, advice.outcome)))
    if scores:
        title = f"Quiz: {scores[0].questions} questions, written, answered and marked by a model. ± is a 95% interval."
        parts.append(f"{title}\n{table([*summary.quiz_rows(scores)], right=(1, 2, 3))}")
    return "\n\n".join([*parts, printable("\n".join(summary.recommendation(comparison)))])
