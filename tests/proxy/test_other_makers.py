"""Providers that speak a common format and have demands of their own."""

import json

import pytest
from starlette.responses import JSONResponse

from ctxfold.proxy.overflow import Overflow, read_overflow
from tests.chats import assistant, prose, user
from tests.formats.wire import THINKING, tool_result, tool_use
from tests.proxy.clients import http, post
from tests.proxy.provider import Say

WANTED = JSONResponse({"error": {"message": "The thinking in the thinking mode must be passed back to the API."}}, 400)


def test_thinking_is_put_back_for_a_model_that_only_bears_claudes_name(proxy, provider):
    def model(seen):
        replies = [message["content"] for message in json.loads(seen.content)["messages"][1::2]]
        return JSONResponse({"content": []}) if all(THINKING in reply for reply in replies) else WANTED

    provider.other, history = model, [user("Weigh every crate.")]
    url = proxy(budget=3000)
    for number in range(20):
        history += [assistant([THINKING, tool_use(f"c{number}")]), user([tool_result(f"c{number}", prose(number, 20))])]
        assert post(f"{url}/anthropic", history, "anthropic", model="claude-opus-5-5", max_tokens=9).status_code == 200
    assert len(provider.seen) == 21  # it is refused once, and remembers
    assert len(provider.seen[-1].messages) < len(history)


@pytest.mark.parametrize(("model", "tries"), [("deepseek-v4-pro", 1), ("house-alias", 2)])
def test_the_recall_tool_is_withheld_from_a_chat_that_would_then_need_its_thinking(proxy, provider, model, tries):
    provider.script = lambda seen: WANTED if "tools" in seen.body else Say("Fine.")
    history = [user("Hello."), assistant("Hi."), user("How are you?")]
    assert post(proxy(budget=3000, recall_tool=True), history, model=model).status_code == 200
    assert len(provider.seen) == tries


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("Input too long: 9100 input tokens, limit is 8192 for this model", Overflow(8192, 9100)),
        ("Please reduce the length. Current length is 9100 while limit is 8192", Overflow(8192, 9100)),
        ("total message size 5000000 exceeds limit 4194304", Overflow(in_bytes=True)),
        ("Exceeded limit on max bytes to request body : 4194304", Overflow(in_bytes=True)),
        ("Too many tokens, please wait before trying again.", None),
    ],
)
def test_their_overflow_errors(error, expected):
    assert read_overflow(400, error.encode()) == expected


@pytest.mark.parametrize(("given", "said"), [([{"type": "user_input"}], "unknown-route"), (["a text to embed"], None)])
def test_a_history_on_an_unknown_route_is_said_not_to_be_fitted(proxy, given, said):
    response = http.post(f"{proxy(budget=3000)}/v1beta/interactions", json={"input": given})
    assert response.headers.get("x-ctxfold-unfitted") == said
