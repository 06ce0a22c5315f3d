"""Running the proxy under uvicorn."""

from __future__ import annotations

import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ctxfold.core import FitRequest, OpenConversation
from ctxfold.errors import ConfigError
from ctxfold.formats.catalog import model_facts
from ctxfold.proxy.app import Proxy
from ctxfold.proxy.guard import is_loopback
from ctxfold.proxy.options import Options
from ctxfold.proxy.upstream import parse_upstream
from ctxfold.settings import Settings
from ctxfold.stores import open_store

KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep theirs
# A request hands over the interpreter's lock dozens of times. Beside a large fold it waits this long each time.
SWITCH_SECONDS = 0.0002
# A long history is thousands of objects that die with the request. By default the collector walks them several times.
OBJECTS_PER_COLLECTION = 20_000
_LOCAL = ("localhost", "0.0.0.0")  # listening on one of these also takes the requests for 127.0.0.1

logger = logging.getLogger("ctxfold.proxy")


def serve(options: Options, host: str, port: int, stop_seconds: int) -> None:
    """Returns after SIGINT or SIGTERM, once the requests under way have ended or `stop_seconds` have passed."""
    if not is_loopback(host) and not options.access_token:
        raise ConfigError(
            f"listening on {host} needs an access token: set CTXFOLD_ACCESS_TOKEN, or give --access-token-file"
        )
    upstream = parse_upstream(options.upstream)
    if port and upstream.port == port and upstream.host in ("localhost", "127.0.0.1" if host in _LOCAL else host):
        raise ConfigError("--upstream is this proxy's own address: give the provider's, or another --port")
    server = _server_for(options, stop_seconds)
    with bound(host, port) as listener:
        log_to(logging.StreamHandler())
        for warning in options.settings.warnings:
            logger.warning("%s", warning)
        _warm_up()
        for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn passes the signal on when it has stopped
            signal.signal(stop, server.handle_exit)
        listener.listen(server.config.backlog)
        logger.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        server.run([listener])


@contextmanager
def serving_in_thread(options: Options, listeners: list[socket.socket]) -> Iterator[None]:
    """The block starts at once: a request that comes before the proxy is warm waits in its socket."""
    server = _server_for(options, stop_seconds=1)
    for listener in listeners:
        listener.listen(server.config.backlog)

    def run() -> None:
        _warm_up()
        server.run(listeners)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _server_for(options: Options, stop_seconds: int) -> uvicorn.Server:
    if options.memory and options.settings.store in (None, ":memory:"):
        raise ConfigError("--memory needs a store, which keeps each user's chats: give --store FILE or a URL")
    if options.settings.user:
        raise ConfigError("user would make one person of all callers: give --memory, and name each request's user")
    # A setting that no conversation can start with would otherwise let every request through unfolded.
    OpenConversation(open_store(None), "check", options.settings).close()
    config = uvicorn.Config(
        Proxy(options),
        interface="asgi3",
        http="h11",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=stop_seconds,
    )
    return uvicorn.Server(config)


def bound(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)  # without the protocol, asyncio leaves Nagle's delay on
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}") from None
    return listener


def log_to(handler: logging.Handler) -> None:
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logging.getLogger().addHandler(handler)
    for name, level in (("ctxfold", logging.INFO), ("uvicorn", logging.ERROR)):
        logging.getLogger(name).setLevel(level)
    # A response that is cut off on purpose has its own line.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing" not in record.getMessage())


def _warm_up() -> None:
    """Loads what the first request would wait for, and tunes the interpreter for serving."""
    model_facts("gpt-4o", None)
    chat = OpenConversation(open_store(None), "warm-up", Settings(budget=1000))
    chat.fit(FitRequest([{"role": "user", "content": "Always answer briefly. 请简短回答。"}]))
    chat.search("answer 回答", 1)
    chat.close()
    gc.freeze()
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(SWITCH_SECONDS)
