"""Running an application in a thread, and `ctxfold serve` in a process."""

import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn

PATIENCE = 120  # seconds; only a failure waits so long


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


@contextmanager
def running(application, lifespan="off"):
    """The application's URL."""
    config = uvicorn.Config(application, interface="asgi3", lifespan=lifespan, ws="none", log_config=None)
    server = uvicorn.Server(config)
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen(1024)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


@dataclass
class Served:
    process: subprocess.Popen
    log: Path

    @property
    def url(self):
        def listening():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"listening on (\S+)", self.log.read_text())

        return eventually(listening)[1]


@contextmanager
def served(upstream, *flags):
    command = [sys.executable, "-m", "ctxfold", "serve", "--upstream", upstream, "--port", "0", *map(str, flags)]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            yield Served(process, Path(log.name))
        finally:
            process.kill()
