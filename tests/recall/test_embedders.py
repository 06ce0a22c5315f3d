import asyncio
import socket
import sys
import threading
from contextlib import suppress

import huggingface_hub
import pytest

import ctxfold
from ctxfold.core.search import vectors
from tests.chats import assistant, small_talk, user
from tests.recall.aids import BUDGET, Embedder, chat_of, excerpts, found, recalled, said, serving, vector

FACT = "The physician retired."
ASKED = [*said(FACT), user("What did I say about the physician?")]


async def cancelled(texts):
    raise asyncio.CancelledError


def embeddings(body, most=2048):
    if len(body["input"]) > most:
        return 400, {"error": {"message": "batch size is invalid"}}
    return 200, {"data": [{"index": n, "embedding": vector(text)} for n, text in enumerate(body["input"])][::-1]}


@pytest.mark.parametrize("question", ["How is my doctor?", "我的医生怎么样？"])
def test_meaning_recalls_what_words_miss(question):
    assert FACT not in recalled(said(FACT), question)
    assert FACT in recalled(said(FACT), question, embedder=Embedder())


def test_words_find_what_meaning_misses():
    chat = chat_of(*small_talk(5), user("Use X9-77."), *small_talk(5), embedder=Embedder())
    assert found(chat, "x9-77") == ["Use X9-77."]


def test_a_threshold_means_the_same_with_a_model_whose_cosines_are_all_high():
    def narrow(texts):
        return [[*(value / (sum(v * v for v in bag) ** 0.5 or 1) for value in bag), 2] for bag in map(vector, texts)]

    for embedder in (Embedder(), narrow):
        chat = chat_of(*small_talk(40), user(FACT), *small_talk(5), embedder=embedder, relevance_threshold=0.7)
        assert found(chat, "doctor") == [FACT]
        assert found(chat, "zeppelin") == []


def test_each_text_is_embedded_once_and_in_batches(tmp_path):
    embedder, history = Embedder(), ASKED
    settings = {"store": tmp_path / "memory.db", "budget": BUDGET, "embedder": embedder}
    with ctxfold.Conversation("a", **settings) as chat:
        chat.fit(history)
    assert len(embedder.texts) == len(set(embedder.texts)) > 100
    assert len(embedder.batches) <= 4
    embedder.batches.clear()
    with ctxfold.Conversation("a", **settings) as chat:
        assert FACT in excerpts(chat.fit([*history, assistant("He retired."), user("When did my doctor stop?")]))
    assert embedder.batches[-1] == ["He retired.", "When did my doctor stop?"]
    assert len(embedder.batches) <= 2  # one may take the model's fingerprint


def test_vectors_of_two_models_with_one_name_do_not_mix(tmp_path):
    def model(salt):
        return lambda texts: [vector(text, salt) for text in texts]

    settings = {"id": "a", "store": tmp_path / "memory.db"}
    chat_of(*small_talk(10), user(FACT), **settings).close()
    for salt in ("one", "two"):
        with chat_of(**settings, embedder=model(salt)) as chat:
            assert found(chat, "doctor")[0] == FACT


def test_an_async_embedder_serves_fit_and_afit():
    async def embed(texts):
        return [vector(text) for text in texts]

    history = [*said(FACT), user("How is my doctor?")]
    assert FACT in excerpts(ctxfold.fit(history, budget=BUDGET, embedder=embed))
    assert FACT in excerpts(asyncio.run(ctxfold.Conversation(budget=BUDGET, embedder=embed).afit(history)))


@pytest.mark.parametrize(
    "embedder",
    [
        lambda texts: 1 / 0,
        lambda texts: None,
        lambda texts: sys.exit(3),
        cancelled,
        lambda texts: cancelled(texts).send(None),
        lambda texts: [[1.0]],
        lambda texts: [[float("nan")]] * len(texts),
        lambda texts: [[1.0] * len(text) for text in texts],
        lambda texts: [[1.0] * len(texts)] * len(texts),
        "onnx:./no-such-folder",
    ],
)
def test_a_failing_embedder_leaves_recall_by_words_and_a_warning(embedder):
    result = ctxfold.fit(ASKED, budget=BUDGET, embedder=embedder)
    assert result.messages == ctxfold.fit(ASKED, budget=BUDGET).messages
    assert any("by words alone" in warning for warning in result.report.warnings)


def test_a_failed_embedder_is_left_alone_for_a_while_and_then_catches_up(monkeypatch):
    calls, clock = [], [0]

    def embed(texts):
        calls.append(texts)
        return None if len(calls) == 1 else [vector(text) for text in texts]

    monkeypatch.setattr(vectors, "monotonic", lambda: clock[0])
    chat = chat_of(*small_talk(5), user(FACT), embedder=embed)
    assert found(chat, "doctor") == found(chat, "doctor") == []
    assert len(calls) == 1
    clock[0] += vectors.PAUSE_SECONDS
    assert found(chat, "doctor")[0] == FACT


def assert_given_up(result):
    assert FACT in excerpts(result)
    assert "did not answer within 0.2 s" in result.report.warnings[0]


def test_a_function_that_hangs_is_given_up_and_not_called_again_until_it_returns(monkeypatch):
    calls, gate = [], threading.Event()

    def embed(texts):
        calls.append(threading.current_thread())
        gate.wait(60)
        return [vector(text) for text in texts]

    monkeypatch.setattr(vectors, "PAUSE_SECONDS", 0)
    chat = ctxfold.Conversation(budget=BUDGET, embedder=embed, embedder_timeout=0.2)
    assert_given_up(chat.fit(ASKED))
    assert found(chat, "doctor") == []
    [thread] = calls
    gate.set()
    thread.join()
    found(chat, "doctor")
    assert len(calls) > 1


def test_an_async_function_that_hangs_is_cancelled():
    ended = threading.Event()

    async def embed(texts):
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    assert_given_up(ctxfold.fit(ASKED, budget=BUDGET, embedder=embed, embedder_timeout=0.2))
    assert ended.wait(60)


@pytest.mark.parametrize("start", [b"x-slow: ", b"content-length: 99999\r\n\r\n"], ids=["headers", "body"])
def test_a_reply_that_drips_is_given_up(start):
    over = threading.Event()

    def drip():
        with suppress(OSError), server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\n" + start)
            while not over.wait(0.02):
                connection.sendall(b"1")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        result = ctxfold.fit(ASKED, budget=BUDGET, embedder="openai:tiny", embedder_base_url=url, embedder_timeout=0.2)
        over.set()
    assert_given_up(result)


def test_a_compatible_server_gets_batches_that_it_takes_and_its_own_key():
    with serving(lambda body: embeddings(body, most=10)) as (url, requests):
        settings = {"embedder": "openai:tiny", "embedder_base_url": url, "embedder_api_key": "sk-own"}
        assert FACT in recalled(said(FACT), "How is my doctor?", **settings)
    assert {(r["path"], r["model"], r["key"]) for r in requests} == {("/v1/embeddings", "tiny", "Bearer sk-own")}
    assert sum(len(request["input"]) > 10 for request in requests) <= 3


def test_the_key_in_the_environment_goes_only_to_the_server_in_the_environment(monkeypatch):
    with serving(embeddings) as (own, own_requests), serving(embeddings) as (other, other_requests):
        monkeypatch.setenv("OPENAI_API_KEY", "sk-env")
        monkeypatch.setenv("OPENAI_BASE_URL", own)
        for url in (None, other):
            assert found(chat_of(user(FACT), embedder="openai:tiny", embedder_base_url=url), "doctor") == [FACT]
    assert {request["key"] for request in own_requests} == {"Bearer sk-env"}
    assert {request["key"] for request in other_requests} == {None}


@pytest.mark.parametrize("reply", [(401, {"error": "bad key sk-own"}), (200, {"data": []}), (200, [])])
def test_a_refusing_server_fails_no_request_and_shows_no_key(reply):
    with serving(lambda body: reply) as (url, _):
        result = ctxfold.fit(
            ASKED, budget=BUDGET, embedder="openai:tiny", embedder_base_url=url, embedder_api_key="sk-own"
        )
    (warning,) = result.report.warnings
    assert FACT in excerpts(result)
    assert "openai:tiny failed" in warning
    assert "sk-own" not in warning


def test_a_real_model_finds_a_paraphrase():
    name = "Xenova/all-MiniLM-L6-v2"
    try:
        huggingface_hub.hf_hub_download(name, "tokenizer.json")
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    facts = ["I adopted a puppy from the shelter.", "The invoice is overdue.", "We fly to Lisbon on Friday."]
    chat = chat_of(*small_talk(4), *map(user, facts), embedder=f"onnx:{name}")
    assert [found(chat, query)[0] for query in ("new dog", "unpaid bill", "trip to Portugal")] == facts
