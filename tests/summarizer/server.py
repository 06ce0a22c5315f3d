"""A model server on loopback that answers as it is told to, in OpenAI's shape or Anthropic's."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GOOD = "Goal: the user wants scenes described. Finished: the early scenes."
HANG, DROP = object(), object()


@dataclass
class Raw:
    status: int
    body: str
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][0]["content"]


class Server(ThreadingHTTPServer):
    """Each answer is a text, a Raw, HANG, DROP, or a function from the request to one of them. The last one repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests, self.closing = [GOOD], [], threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def settings(self, client="openai"):
        return {"summarizer": f"{client}:small", "summarizer_base_url": f"{self.url}/v1"}

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that is closed hangs up."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        answer = answer(request) if callable(answer) else answer
        if answer is HANG:
            self.server.closing.wait()
        elif answer is not DROP:
            self._send(Raw(200, json.dumps(self._shaped(answer))) if isinstance(answer, str) else answer)

    def _shaped(self, text):
        if self.path.endswith("/messages"):
            blocks = [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": text}]
            usage = {"input_tokens": 100, "cache_read_input_tokens": 600, "output_tokens": 20}
            return {"content": blocks, "stop_reason": "end_turn", "usage": usage}
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 700, "completion_tokens": 20}}

    def _send(self, raw):
        body = raw.body.encode()
        self.send_response(raw.status)
        for name, value in {"content-length": str(len(body)), **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
