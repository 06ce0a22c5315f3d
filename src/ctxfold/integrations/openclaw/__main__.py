"""The child process. Each line of its input is a request in JSON, and each line of its output is a reply."""

from __future__ import annotations

import json
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ctxfold.errors import CtxfoldError
from ctxfold.history import Json
from ctxfold.integrations.openclaw.sessions import Sessions

WORKERS = 8  # one session's wait for a summarizer must not hold up the others

logger = logging.getLogger("ctxfold")


def main(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.chdir(folder)  # relative paths in the settings start here
    logging.basicConfig(format="%(message)s")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no reply
    sessions, writing = Sessions(), threading.Lock()

    def serve(request: Json) -> None:
        try:
            reply = {"answer": sessions.answer(request)}
        except CtxfoldError as error:
            reply = {"error": str(error)}
        except Exception as error:
            logger.exception("%s failed", request["action"])
            reply = {"error": f"{type(error).__name__}: {error}"}
        with writing:
            print(json.dumps({"id": request["id"], **reply}), file=replies, flush=True)

    workers = ThreadPoolExecutor(WORKERS)
    for line in sys.stdin.buffer:
        workers.submit(serve, json.loads(line))
    os._exit(0)  # OpenClaw is gone. All that was answered is stored, and a worker may be stuck.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
