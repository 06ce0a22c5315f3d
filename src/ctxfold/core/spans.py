"""What the spans of a fit, a fold and a recall say: names and counts, and no text of the conversation."""

from __future__ import annotations

from contextlib import AbstractContextManager

from ctxfold.folding.plan import PlanInput
from ctxfold.folding.planner import Outcome
from ctxfold.report import Report
from ctxfold.settings import Settings
from ctxfold.tracing import Attributes, finished_span, is_tracing, span


def fit_span(conversation: str, settings: Settings) -> AbstractContextManager[Attributes]:
    known = {"gen_ai.request.model": settings.model, "ctxfold.strategy": settings.strategy}
    return span("ctxfold.fit", {"gen_ai.conversation.id": conversation, **known})


def fit_attributes(report: Report) -> Attributes:
    """The tokens are estimates, so they do not go under `gen_ai.usage`, which dashboards add up as billed."""
    if not is_tracing():
        return {}
    return {
        "ctxfold.budget": report.budget,
        "ctxfold.folded": report.folded,
        "ctxfold.tokens.before": report.tokens_before,
        "ctxfold.tokens.after": report.tokens_after,
        **{f"ctxfold.tokens.{layer}": tokens for layer, tokens in report.layers.items()},
    }


def fold_span(conversation: str, started: int, inputs: PlanInput, outcome: Outcome) -> None:
    """From the start of planning until now. The planner may try folds and discard them, so this comes afterwards."""
    fold = outcome.plan.fold
    attributes: Attributes = {
        "gen_ai.conversation.id": conversation,
        "ctxfold.fold.forced": fold.forced,
        "ctxfold.fold.folded_messages": fold.cut - len(fold.kept),
        "ctxfold.fold.shortened_texts": len(fold.shortened),
        "ctxfold.fold.hot_messages": len(inputs.log.line) - fold.cut + len(fold.kept) - len(fold.dropped),
    }
    finished_span("ctxfold.fold", started, attributes)


def recall_span(conversation: str, kind: str) -> AbstractContextManager[Attributes]:
    operation = {"gen_ai.operation.name": "retrieval", "ctxfold.recall.kind": kind}
    return span("ctxfold.recall", {"gen_ai.conversation.id": conversation, **operation})
