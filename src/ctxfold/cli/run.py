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
from ctxfold.cli.terminal import counted, note, warn
from ctxfold.errors import missing_extra
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings

if TYPE_CHECKING:
    from ctxfold.proxy.run.totals import Totals

MAX_BODY = 1 << 30  # an agent that is never told to compact sends an ever longer history
TIMEOUT = 3600  # seconds; the agent has its own


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("agent", nargs=-1, required=True, metavar="-- AGENT [ARGUMENTS]...")
@click.option("--upstream", metavar="URL", help="The provider's base URL. By default, the one in the agent's settings.")
@click.option("--recall-tool", is_flag=True, help="Offer the model the recall tool, and answer its calls here.")
@click.option("--retention", type=DURATION, help="Delete every conversation in the store that is unused this long.")
@click.option("--log", type=Path, metavar="FILE", help="Where the proxy logs. By default, in your data folder.")
@options_for(*(name for name in all_settings() if name not in ("format", "user")))
def command(
    agent: tuple[str, ...],
    upstream: str | None,
    recall_tool: bool,
    retention: int | None,
    log: Path | None,
    settings: dict[str, Any],
) -> None:
    """Run an agent with its requests fitted to a budget: ctxfold run -- claude

    The agent is claude, codex, opencode, aider, gemini, qwen, or any command that reads OPENAI_BASE_URL,
    ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL. Without --store, conversations are kept in your data folder.
    """
    try:
        from ctxfold.proxy.options import Options
        from ctxfold.proxy.run import in_data_folder, run
        from ctxfold.proxy.run.child import end_as
        from ctxfold.proxy.run.totals import Totals
    except ImportError as error:
        raise missing_extra("proxy", "ctxfold run") from error

    loaded, totals = load_settings(**settings), Totals()
    warn(loaded.warnings)
    options = Options(
        upstream=upstream or "",
        settings=replace(loaded, store=loaded.store or str(in_data_folder("memory.db"))),
        recall_tool=recall_tool,
        retention=timedelta(seconds=retention) if retention else None,
        max_body=MAX_BODY,
        timeout=TIMEOUT,
        is_personal=True,
        on_request=totals.add,
    )
    log = log or in_data_folder("run.log")
    status = run(agent, options, log)
    with suppress(OSError):  # the terminal may be gone
        for line in _summary(totals, log):
            note(f"ctxfold: {line}")
    end_as(status)


def _summary(totals: Totals, log: Path) -> Iterator[str]:
    if not totals.requests:
        yield "no request for a model came through the proxy"
        return
    before, after = totals.tokens_before, totals.tokens_after
    yield f"{counted(totals.requests, 'request')}, {counted(totals.folds, 'fold')}"
    if before:
        less = f" ({1 - after / before:.0%} less)" if after < before else ""
        yield f"{before:,} tokens before, {after:,} after{less}"
    if totals.cache_reads is None:
        yield "the provider reported no cache reads"
    else:
        yield f"the provider reported {totals.input_tokens:,} input tokens, {totals.cache_reads:,} of them cache reads"
    troubles = [f"{count:,} not fitted ({reason})" for reason, count in totals.unfitted.items()]
    troubles += [f"{totals.errors:,} answered with an error"] * bool(totals.errors)
    if troubles:
        yield f"{', '.join(troubles)}; see {log}"
