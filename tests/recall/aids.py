"""Conversations with a past, a small embedder, and a server that plays a model."""

import json
import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import ctxfold
from tests.chats import assistant, small_talk, system, text_of, user

BUDGET = 2000
SYNONYMS = {"physician": "doctor", "医生": "doctor", "automobile": "car"}


def chat_of(*messages, **settings):
    """Each message is a message, or a pair of a time and a message."""
    chat = ctxfold.Conversation(settings.pop("id", None), **{"budget": BUDGET, **settings})
    for message in messages:
        at, message = message if isinstance(message, tuple) else (None, message)
        chat.append(message, at=at)
    return chat


def found(chat, query, limit=5):
    return [hit.text for hit in chat.search(query, limit)]


def buried(*messages):
    """A history in which these messages are folded, and are too old for the summary."""
    return [system(), *small_talk(3), *messages, *small_talk(60, start=3)]


def said(*facts):
    return buried(*(message for fact in facts for message in (user(fact), assistant("I see."))))


def excerpts(result):
    block = re.search(r"<recalled>\n(.*)\n</recalled>", text_of(result.messages), re.DOTALL)
    return block[1] if block else ""


def recalled(history, question, **settings):
    return excerpts(ctxfold.fit([*history, user(question)], **{"budget": BUDGET, **settings}))


def vector(text, salt=""):
    """A bag of the longer words, in which synonyms are the same word."""
    bag = [0.0] * 256
    for word in re.findall(r"[a-z]{4,}|car|医生", text.lower()):
        code = zlib.crc32((salt + SYNONYMS.get(word, word)).encode())
        bag[code % len(bag)] += 1
    return bag


class Embedder:
    def __init__(self):
        self.batches = []

    def __call__(self, texts):
        self.batches.append(texts)
        return [vector(text) for text in texts]

    @property
    def texts(self):
        return [text for batch in self.batches for text in batch]


@contextmanager
def serving(answer):
    """Yields a base URL and the requests. `answer` takes a body, and returns a status and a reply."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            requests.append({"path": self.path, "key": self.headers["authorization"], **body})
            status, reply = answer(body)
            content = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
