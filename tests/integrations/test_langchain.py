import base64

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

import ctxfold
from ctxfold.formats import FORMATS
from ctxfold.integrations._langchain_messages import restore, transcribe
from ctxfold.integrations.langchain import FoldMiddleware
from tests.integrations.frameworks import PIXEL, RULE, LangChain, breaks, chat_model, lookup, question, talk

IMAGE = {"type": "image", "base64": base64.b64encode(PIXEL).decode(), "mime_type": "image/png"}
MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
THREAD = {"configurable": {"thread_id": "desk"}}


def passed_on(fold, messages, api="anthropic", **fields):
    sent = []
    request = ModelRequest(model=chat_model(api), messages=messages, **fields)
    fold.wrap_model_call(request, lambda fitted: sent.extend(fitted.messages) or ModelResponse([]))
    return sent


def rounds(orders):
    for order in orders:
        yield HumanMessage(f"Look up order {order}")
        yield AIMessage("", tool_calls=[{"id": f"c{order}", "name": "lookup", "args": {"order": order}}])
        yield ToolMessage(lookup(order), tool_call_id=f"c{order}")
        yield AIMessage("Done.", id=f"reply {order}")


def with_picture():
    return [
        HumanMessage([{"type": "text", "text": "What is this?", **MARKER}, IMAGE], name="bea"),
        AIMessage("", tool_calls=[{"id": "shot", "name": "screenshot", "args": {}}]),
        ToolMessage(["The screen:", IMAGE], tool_call_id="shot", artifact=object(), status="error"),
    ]


def test_what_is_left_alone_is_the_same_object(server):
    small = [SystemMessage("Be brief."), *rounds([1]), *with_picture()]
    assert [*map(id, passed_on(FoldMiddleware(budget=4000), small))] == [*map(id, small)]
    large = [*rounds(range(30)), *with_picture()]
    first, *rest = passed_on(FoldMiddleware(budget=4000), large)
    assert "<folded_history>" in first.text and 2 <= len(rest) < 20
    assert [*map(id, rest)] == [*map(id, large[-len(rest) :])]


def test_images_and_cache_markers_reach_the_provider_beside_the_folded_history(server):
    history = [HumanMessage([{"type": "text", "text": RULE, **MARKER}]), AIMessage("Noted."), *rounds(range(12))]
    agent = create_agent(chat_model("anthropic"), middleware=[FoldMiddleware(budget=3000, keep_recent=0)])
    agent.invoke({"messages": history + with_picture()})
    first, *_, last = server.received[0].messages
    preface, words, image = first["content"][0], *server.received[0].messages[-3]["content"][-2:]
    assert RULE in preface["text"] and preface["cache_control"] == words["cache_control"] == MARKER["cache_control"]
    assert image["source"]["data"] == IMAGE["base64"]
    assert last["content"][0]["content"][1] == image and last["content"][0]["is_error"]


def test_a_reduced_result_keeps_its_other_fields(server):
    log = "\n".join(map(lookup, range(60)))
    result = ToolMessage([{"type": "text", "text": log, **MARKER}], tool_call_id="shot", status="error", name="shot")
    sent = passed_on(FoldMiddleware(budget=3000), [*with_picture()[:2], result])[-1]
    assert len(sent.text) < len(log) / 4 and result.text == log
    assert (sent.status, sent.name, sent.content[0]["cache_control"]) == ("error", "shot", MARKER["cache_control"])


@pytest.mark.parametrize(("provider", "stays"), [("anthropic", False), ("deepseek", True)])
def test_only_thinking_that_is_bound_to_its_prefix_is_stripped(server, provider, stays):
    call = {"id": "last", "name": "lookup", "args": {}}
    blocks = [
        {"type": "reasoning", "reasoning": "Hm."},
        {"type": "text", "text": "Wait."},
        {"type": "tool_call", **call},
    ]
    about = {"response_metadata": {"model_provider": provider}, "additional_kwargs": {"reasoning_content": "Hm."}}
    reply = AIMessage(blocks, tool_calls=[call], **about)
    history = [*rounds(range(20)), HumanMessage("Again"), reply, ToolMessage("Nothing", tool_call_id="last")]
    sent = passed_on(FoldMiddleware(budget=3000), history)[-2]
    assert sent.content == (blocks if stays else blocks[1:]) and sent.tool_calls == reply.tool_calls
    assert bool(sent.additional_kwargs) == stays and reply.content == blocks


@pytest.mark.anyio
async def test_standard_content_blocks_keep_their_signatures(server):
    await talk(LangChain("anthropic", output_version="v1", budget=2500), 11)
    assert breaks(server.received) and "Thought" in server.received[3].text


def test_odd_content_passes_through(server):
    odd = "a\udc80\0<|endoftext|>"
    messages = [
        HumanMessage(
            [{"type": "new", "text": odd, "bytes": b"\xff", "n": float("nan")}, {"type": "file", "file_id": "f"}]
        ),
        AIMessage([{"type": "thinking", "thinking": odd}], tool_calls=[{"id": "c", "name": "f", "args": {"a": odd}}]),
        ToolMessage("", tool_call_id="c"),
    ]
    assert [*map(id, passed_on(FoldMiddleware(budget=9000), messages))] == [*map(id, messages)]


def test_a_reduced_reply_keeps_its_id_and_reasoning_and_loses_its_citations():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    block = {"type": "text", "text": "Long", "id": "msg_1", "annotations": [{"type": "url_citation"}]}
    transcript = transcribe([AIMessage([reasoning, block])])
    (sent,) = restore(transcript, [FORMATS["openai"].with_text(transcript.messages[0], "Short")])
    assert sent.content == [reasoning, {"type": "text", "text": "Short", "id": "msg_1"}]


def test_a_call_without_a_result_gets_one(server):
    *_, stub, _ = passed_on(FoldMiddleware(budget=3000), [*with_picture()[:2], HumanMessage("Never mind")])
    assert isinstance(stub, ToolMessage) and stub.tool_call_id == "shot"


def test_the_schema_of_a_structured_reply_counts(server):
    class Reply(BaseModel):
        __doc__ = "A wordy reply. " * 400

    agent = create_agent(chat_model("openai"), response_format=Reply, middleware=[FoldMiddleware(budget=1000)])
    with pytest.raises(ctxfold.BudgetError):
        agent.invoke({"messages": ["Hello"]})


def test_without_a_thread_the_prefix_is_stable_and_recall_works(server):
    agent = create_agent(chat_model("anthropic"), [lookup], middleware=[FoldMiddleware(budget=4000)])
    messages = list(rounds(range(100, 130)))
    for text in (*map(question, (1, 2, 3)), "Recall: zebra101quartz"):
        messages = agent.invoke({"messages": [*messages, HumanMessage(text)]})["messages"]
    assert not breaks(server.received[:5])
    assert "courier is zebra101quartz" in messages[-1].text


def test_an_agent_inside_a_tool_has_a_conversation_of_its_own(server):
    fold = FoldMiddleware(budget=3000)
    inner = create_agent(chat_model("openai"), middleware=[fold])

    def lookup(order: int) -> str:
        """Ask a clerk."""
        return inner.invoke({"messages": ["Recall: Rotterdam ship"]})["messages"][-1].text

    outer = create_agent(chat_model("openai"), [lookup], middleware=[fold], checkpointer=InMemorySaver())
    answer = outer.invoke({"messages": [f"{RULE}\nLook up order 1"]}, THREAD)["messages"][2].text
    assert "Found" in answer and RULE not in answer
    assert [pin.text for pin in fold.conversation("desk").pins] == [RULE]


def test_recall_works_when_another_process_resumes_the_run(server):
    saver = InMemorySaver()

    def start(**options):
        fold = FoldMiddleware(budget=3000)
        return create_agent(chat_model("openai"), middleware=[fold], checkpointer=saver, **options)

    start(interrupt_before=["tools"]).invoke({"messages": [*rounds(range(30)), "Expand: m7"]}, THREAD)
    assert lookup(1) in start().invoke(None, THREAD)["messages"][-1].text
