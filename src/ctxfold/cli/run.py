"""ctxfold run"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctxfold.cli.options import options_for
from ctxfold.cli.serve import DURATION
from ctxfold.cli.stats import cost_lines, dollars
from ctxfold.cli.terminal import counted, note, warn
from ctxfold.errors import missing_extra
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings

if TYPE_CHECKING:
    from ctxfold.proxy.run.totals import SessionTotals

MAX_BODY = 1 << 30  # an agent that is never told to compact sends an ever longer history
TIMEOUT = 3600  # seconds; the agent has its own


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("agent", nargs=-1, required=True, metavar="-- AGENT [ARGUMENTS]...")
@click.option("--upstream", metavar="URL", help="The provider's base URL. By default, the one in the agent's settings.")
@click.option(
    "--recall-tool/--no-recall-tool",
    default=None,
    help="Offer the model the recall tool, and answer its calls here. By default, if it has other tools.",
)
@click.option("--no-notes", is_flag=True, help="Ask the model for no notes. By default it is asked, with an API key.")
@click.option("--shadow", is_flag=True, help="Change no request and make no call, but count what would be saved.")
@click.option("--retention", type=DURATION, help="Delete every conversation in the store that is unused this long.")
@click.option("--log", type=Path, metavar="FILE", help="Where the proxy logs. By default, in your data folder.")
@options_for(*(name for name in all_settings() if name not in ("format", "user")))
def command(
    agent: tuple[str, ...],
    upstream: str | None,
    recall_tool: bool | None,
    no_notes: bool,
    shadow: bool,
    retention: int | None,
    log: Path | None,
    settings: dict[str, Any],
) -> None:
    """Run an agent with its requests fitted to a budget: ctxfold run -- claude

    The agent is claude, codex, opencode, aider, gemini, qwen, or any command that reads OPENAI_BASE_URL,
    ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL. Without --budget, --fold-on is 'cost': it folds when that is likely
    to lower the bill. Without --store, conversations are kept in your data folder.
    """
    try:
        from ctxfold.proxy.options import Options
        from ctxfold.proxy.run import in_data_folder, run
        from ctxfold.proxy.run.child import end_as
        from ctxfold.proxy.run.totals import SessionTotals
    except ImportError as error:
        raise missing_extra("proxy", "ctxfold run") from error

    loaded, totals = load_settings(**settings), SessionTotals()
    if not loaded.budget:
        loaded = load_settings(None, {"fold_on": "cost"}, **settings)
    warn(loaded.warnings)
    options = Options(
        upstream=upstream or "",
        settings=replace(loaded, store=loaded.store or str(in_data_folder("memory.db"))),
        recall_tool=recall_tool,
        shadow=shadow,
        retention=timedelta(seconds=retention) if retention else None,
        max_body=MAX_BODY,
        timeout=TIMEOUT,
        is_personal=True,
        on_request=totals.add,
        on_stop=totals.read,
    )
    log = log or in_data_folder("run.log")
    status = run(agent, options, log, may_take_notes=not no_notes)
    with suppress(OSError):  # the terminal may be gone
        for line in _summary(totals, log, shadow):
            note(f"ctxfold: {line}")
    end_as(status)


def _summary(totals: SessionTotals, log: Path, in_shadow: bool) -> Iterator[str]:
    if not totals.requests:
        yield "no request for a model came through the proxy"
        return
    stored, reported = totals.stored, totals.stored.reported
    before, after = stored.estimated.tokens_before, stored.estimated.tokens_after
    counts = [counted(totals.requests, "request"), counted(stored.folds, "fold")]
    counts += [counted(stored.recall_tool_calls, "lookup")] if stored.recall_tool_calls else []
    counts += [f"{counted(stored.notes_calls, 'call')} for notes"] if stored.notes_calls else []
    yield ", ".join(counts) + (" in shadow mode: every request went as it came" if in_shadow else "")
    if before:
        less = f" ({1 - after / before:.0%} less)" if after < before else ""
        yield f"{before:,} tokens before, {after:,} after{less}"
    if reported.replies:
        reads = "" if reported.cache_read_tokens is None else f" ({reported.cache_read_tokens:,} of them cache reads)"
        cost = "" if reported.cost is None else f", for {dollars(reported.cost)}"
        tokens = f"{reported.input_tokens:,} input tokens{reads} and {reported.output_tokens:,} output tokens"
        yield f"the provider reported {tokens}{cost}"
        yield from cost_lines(stored)
    else:
        yield "no usage was recorded, so the cost is not known"
    troubles = [f"{count:,} not fitted ({reason})" for reason, count in totals.unfitted.items()]
    troubles += [f"{totals.errors:,} answered with an error"] * bool(totals.errors)
    if troubles:
        yield f"{', '.join(troubles)}; see {log}"
