"""ctxfold fit"""

from __future__ import annotations

import logging
import shlex
import uuid
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from ctxfold.cli.options import check_output_file, options_for
from ctxfold.cli.terminal import Progress, as_json, note, one_line, say, table, warn
from ctxfold.conversation import checked_id
from ctxfold.core import FitRequest, OpenConversation
from ctxfold.errors import BudgetError, InputError
from ctxfold.inputs import read_input
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings
from ctxfold.settings.syntax import EXAMPLES
from ctxfold.stores import open_store
from ctxfold.text.files import private_file

_MOST_MISSING_SHOWN = 3
_MOST_CHARACTERS_SHOWN = 30


@click.command("fit")
@click.argument("file", required=False)
@click.option("--example", type=click.Choice(["en", "zh"], case_sensitive=False), help="A bundled history, for FILE.")
@click.option("--conversation", "wanted", metavar="WHICH", help="Of several in FILE: its number, id or title.")
@click.option("--force", is_flag=True, help="Fold now, whatever the trigger says.")
@click.option("--report", "report_file", metavar="FILE", help="Write the whole report here, as JSON.")
@click.option("--id", "conversation_id", metavar="ID", help="The conversation in the store; a new one if left out.")
@click.option("-q", "--quiet", is_flag=True, help="Leave out the table and progress. Warnings are still shown.")
@options_for(*all_settings())
def command(
    file: str | None,
    example: str | None,
    wanted: str | None,
    force: bool,
    report_file: str | None,
    conversation_id: str | None,
    quiet: bool,
    settings: dict[str, Any],
) -> None:
    """Fit the history in FILE, or in standard input if FILE is -, to a token budget.

    FILE holds messages or a request body in JSON, a ChatGPT or Claude.ai export, a dump of a framework, a coding
    agent's log, or a transcript with lines that start with User: and Assistant:. The request goes to standard output
    as JSON, and a table of what was saved and kept goes to standard error.
    """
    if (file is None) == (example is None):
        raise click.UsageError("Give one history: a FILE, - for standard input, or --example en.")
    loaded = load_settings(**settings)
    source = str(EXAMPLES / f"{example}.json") if file is None else file
    if report_file is not None:
        check_output_file("--report", report_file, [source, settings.get("config"), loaded.store])
    history = read_input(source, wanted)
    inferred = {"model": loaded.model or history.model, "format": loaded.format or history.format}
    id = uuid.uuid4().hex if conversation_id is None else checked_id(conversation_id)
    request = FitRequest(
        history.messages,
        history.system,
        history.tools,
        agent=history.agent,
        times=history.times,
        progress=None if quiet else Progress("Indexing"),
    )
    logging.lastResort = logging.NullHandler()  # the warnings are shown afterwards, from the report
    with (
        closing(open_store(loaded.store)) as store,
        closing(OpenConversation(store, id, load_settings(**settings | inferred))) as chat,
    ):
        try:
            result = (chat.fold_deeper if force else chat.fit)(request).result
        except (InputError, BudgetError) as error:
            raise InputError(f"{history.name if example is None else f'example {example}'}: {error}") from None
        warnings = [*history.warnings, *result.report.warnings]
        if conversation_id is not None and loaded.store is None:
            warnings.append("--id has no effect without --store: nothing was kept.")
        if report_file is not None:
            report = as_json({**result.report.to_dict(), "warnings": warnings})
            with private_file(Path(report_file)) as stream:
                print(report, file=stream)
        fitted = history.reshape(result.messages, system=result.system, tools=result.tools)
        say("\n".join(as_json(line, indent=None) for line in fitted) if history.is_lines else as_json(fitted))
        if not quiet:
            note(table(_rows(result.report, id, loaded)))
    warn(warnings)


def _rows(report: Report, conversation_id: str, settings: Settings) -> list[tuple[str, str]]:
    sizes = f"{report.tokens_before:,} -> {report.tokens_after:,}"
    actions = Counter(message.action for message in report.messages)
    rows = [
        ("Tokens", f"{sizes} ({report.compression_ratio:.1%} saved; budget {report.budget:,})"),
        ("Layers", ", ".join(f"{name} {tokens:,}" for name, tokens in report.layers.items() if tokens)),
        ("Messages", ", ".join(f"{count:,} {action}" for action, count in actions.most_common())),
        ("Retention", f"{report.information_retention:.1%} of exact values and standing instructions are in view"),
    ]
    if report.missing:
        shown = [f"{_clipped(item.text)} ({item.ref})" for item in report.missing[:_MOST_MISSING_SHOWN]]
        more = len(report.missing) - len(shown)
        rows.append(("Out of view", ", ".join(shown) + (f" and {more:,} more" if more else "")))
    if settings.store is not None:
        namespace = () if settings.namespace == Settings.namespace else ("--namespace", settings.namespace)
        rows.append(("Stored as", shlex.join(("--id", conversation_id, *namespace))))
    return rows


def _clipped(text: str) -> str:
    return one_line(text if len(text) <= _MOST_CHARACTERS_SHOWN else text[:_MOST_CHARACTERS_SHOWN] + "...")
