import asyncio
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

import ctxfold
from ctxfold import Conversation
from tests.chats import TOPICS, small_talk, user
from tests.explain.talks import chat_with_detail, request_ends
from tests.proxy.clients import post
from tests.proxy.conftest import provider, proxy  # noqa: F401
from tests.summarizer.conftest import server  # noqa: F401
from tests.summarizer.server import GOOD, Raw

# ruff: noqa: F811  (fixtures)

LONG = [*small_talk(30), user("Go on.")]
GEN_AI_NAMES = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}


@pytest.fixture
def spans(monkeypatch):
    """Gives the finished spans of a name. After the test, no span may hold a word of a history."""
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    exporter, tracer_provider = InMemorySpanExporter(), TracerProvider()
    tracer_provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", tracer_provider)  # the public setter works once in a process
    yield lambda name: [span for span in exporter.get_finished_spans() if span.name == name]
    for span in exporter.get_finished_spans():
        told = str([dict(span.attributes), span.status.description, [dict(event.attributes) for event in span.events]])
        assert [word for word in (*TOPICS.split(), "heron", "scene") if word in told] == []
        assert {name for name in span.attributes if name.startswith("gen_ai.")} <= GEN_AI_NAMES


def is_under(child, parent):
    return child.parent.span_id == parent.context.span_id and child.context.trace_id == parent.context.trace_id


def test_each_fit_and_each_fold_is_one_span_under_the_callers(spans):
    chat = Conversation("c", budget=1500, model="gpt-4o")
    with trace.get_tracer("app").start_as_current_span("turn") as turn:
        reports = [chat.fit(LONG[:end]).report for end in request_ends(LONG)]
    fits, folds = spans("ctxfold.fit"), spans("ctxfold.fold")
    assert all(is_under(fit, turn) for fit in fits)
    assert [fit.attributes["ctxfold.tokens.after"] for fit in fits] == [report.tokens_after for report in reports]
    assert (fits[0].attributes["gen_ai.conversation.id"], fits[0].attributes["gen_ai.request.model"]) == ("c", "gpt-4o")
    assert not any(name.startswith("gen_ai.usage") for name in fits[-1].attributes)

    folding = [(fit, report) for fit, report in zip(fits, reports, strict=True) if report.folded]
    assert len(folding) > 1
    for fold, (fit, report) in zip(folds, folding, strict=True):
        assert is_under(fold, fit) and fit.start_time <= fold.start_time < fold.end_time <= fit.end_time
        folded = sum(fate.action in ("folded", "recalled") for fate in report.messages)
        assert fold.attributes["ctxfold.fold.folded_messages"] == folded


def test_an_awaited_fit_is_under_the_callers_span_too(spans):
    async def turn():
        with trace.get_tracer("app").start_as_current_span("turn") as span:
            await Conversation(budget=1500).afit(LONG)
        return span

    assert is_under(parent=asyncio.run(turn()), child=spans("ctxfold.fit")[0])


def test_excerpts_and_the_recall_tool_are_recalls(spans):
    chat = Conversation(budget=2000)
    chat.fit([*chat_with_detail(40, at=2)[:-1], user("What did you say earlier about the heron?")])
    with trace.get_tracer("app").start_as_current_span("tool") as tool:
        chat.recall_tool({"query": "heron"})
        chat.recall_tool({"ref": "m6"})
    excerpts, search, expand = spans("ctxfold.recall")
    assert is_under(excerpts, spans("ctxfold.fit")[0]) and is_under(search, tool) and is_under(expand, tool)
    assert [span.attributes["ctxfold.recall.kind"] for span in spans("ctxfold.recall")] == [
        "excerpts",
        "search",
        "expand",
    ]
    assert excerpts.attributes["ctxfold.recall.hits"] and search.attributes["ctxfold.recall.hits"]
    assert search.attributes["gen_ai.operation.name"] == "retrieval"


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_a_call_of_the_summarizer_has_its_model_and_its_reported_usage(spans, server, client):
    ctxfold.fit(LONG, budget=2000, **server.settings(client))
    [call], [fit] = spans("ctxfold.summarize"), spans("ctxfold.fit")
    assert is_under(call, fit) and call.kind is trace.SpanKind.CLIENT
    assert len(spans("ctxfold.fold")) == 1
    assert dict(call.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": client,
        "gen_ai.request.model": "small",
        "gen_ai.request.max_tokens": server.requests[0].body["max_tokens"],
        "gen_ai.usage.input_tokens": 700,
        "gen_ai.usage.output_tokens": 20,
    }


def test_the_spans_of_a_summarizing_function_are_under_its_call(spans):
    def summarize(prompt):
        with trace.get_tracer("app").start_as_current_span("own client"):
            return GOOD

    ctxfold.fit(LONG, budget=2000, summarizer=summarize)
    [call] = spans("ctxfold.summarize")
    assert is_under(spans("own client")[0], call)
    assert dict(call.attributes) == {"gen_ai.operation.name": "chat"}


def test_a_failure_is_given_by_its_type_alone(spans, server):
    server.answers = [Raw(400, '{"error": {"message": "no heron, please"}}')]
    ctxfold.fit(LONG, budget=2000, **server.settings())
    with pytest.raises(ctxfold.BudgetError):
        ctxfold.fit(LONG, budget=2)
    [call], [sound, failed] = spans("ctxfold.summarize"), spans("ctxfold.fit")
    assert [span.status.is_ok for span in (call, sound, failed)] == [False, True, False]
    assert (call.attributes["error.type"], failed.attributes["error.type"]) == ("RefusedError", "BudgetError")


def test_the_proxy_continues_the_trace_of_its_client(spans, proxy):
    url, trace_id, span_id = proxy(budget=1500), "ab" * 16, "cd" * 8
    post(url, LONG, headers={"traceparent": f"00-{trace_id}-{span_id}-01"})
    post(url, LONG, headers={"traceparent": "nonsense"})
    continued, new = spans("ctxfold.fit")
    assert (continued.context.trace_id, continued.parent.span_id) == (int(trace_id, 16), int(span_id, 16))
    assert new.parent is None


def test_a_program_that_does_not_trace_imports_nothing_of_it():
    program = """
import sys, ctxfold
chat = ctxfold.Conversation(budget=500, summarizer=lambda prompt: "They talked.")
assert chat.fit([{"role": ("user", "assistant")[n % 2], "content": "Talk. " * 50} for n in range(41)]).report.folded
chat.search("talk")
assert not [name for name in sys.modules if name.startswith("opentelemetry")]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
