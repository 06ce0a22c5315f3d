"""Recovering from a real overflow, against a running llama.cpp server.

    llama-server -m MODEL.gguf -c 2048 -np 1 --jinja --port 8080
    python checks/overflow.py http://127.0.0.1:8080

The proxy is told neither the model nor a budget. In each API, streamed and not, a history that the server refuses
must be answered through the proxy after a retry, and another such history must then be answered without one.
"""

from __future__ import annotations

import argparse
import json
import re
import sys
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.chats import small_talk, user
from tests.proxy.provider import PATHS
from tests.proxy.servers import eventually, served

TOKENS_A_TURN = 80  # at least
REPLY_TOKENS = 8


def ask(client: httpx.Client, url: str, api: str, stream: bool, history: list[dict]) -> httpx.Response:
    if api == "responses":
        items = [{"type": "message", **message} for message in history]
        body = {"input": items, "max_output_tokens": REPLY_TOKENS}
    else:
        body = {"messages": history, "max_tokens": REPLY_TOKENS}
    # Limits are learned for each model's name, which llama.cpp ignores: so every case starts from nothing.
    return client.post(url + PATHS[api], json={"model": f"local-{api}-{stream}", "stream": stream, **body})


def is_answer(response: httpx.Response) -> bool:
    speaks = re.search(r'"(?:content|text|delta)": ?"[^"]', response.text)
    return response.is_success and speaks is not None and '"error":{' not in response.text


def main(server: str) -> None:
    server, failures = server.rstrip("/").removesuffix("/v1"), []
    with httpx.Client(timeout=1200, trust_env=False) as client, served(server) as proxy:
        window = client.get(f"{server}/props").json()["default_generation_settings"]["n_ctx"]
        turns, sent = window * 3 // 2 // TOKENS_A_TURN, 0
        histories = [[*small_talk(turns, start), user("Say hello.")] for start in (0, turns)]

        def line(index: int) -> dict:
            return json.loads(eventually(lambda: re.findall(r'\{"method".*', proxy.log.read_text())[index:])[0])

        print(f"The server's window is {window:,} tokens.")
        for api in PATHS:
            for stream in (False, True):
                case = f"{api}{', streamed' * stream}"
                if "exceed" not in ask(client, server, api, stream, histories[0]).text:
                    failures.append(f"{case}: the server did not refuse the history")
                for history, retries in zip(histories, ((1, 2), (0,)), strict=True):
                    response = ask(client, proxy.url, api, stream, history)
                    logged, sent = line(sent), sent + 1
                    sizes = f"{logged.get('tokens_before')} -> {logged.get('tokens_after')} tokens"
                    print(f"{case:<20} status {response.status_code}, {logged.get('retries', 0)} retries, {sizes}")
                    if not is_answer(response) or logged.get("retries", 0) not in retries:
                        failures.append(f"{case}: {logged} {response.text[:300]}")
    if failures:
        sys.exit("\n".join(["FAILED", *failures]))
    print("OK")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url", help="the address of a running llama.cpp server")
    main(parser.parse_args().url)
