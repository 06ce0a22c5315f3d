"""Finding the engine for a request."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ctxfold.errors import InputError
from ctxfold.history import Json
from ctxfold.integrations.openclaw.engine import Engine
from ctxfold.integrations.openclaw.turn import Turn

MOST_OPEN = 32
_AGENT = re.compile(r"agent:([^:]+):")
_INCOGNITO = re.compile(r":incognito-[^:]+$", re.IGNORECASE)  # OpenClaw keeps these off the disk, and so do we


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    engine: Engine | None = None


class Sessions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots: dict[str, _Slot] = {}  # the least recently used first

    def answer(self, request: Json) -> object:
        with self._engine(request["session"], request["settings"]) as engine:
            match request["action"]:
                case "assemble":
                    return engine.assemble(Turn(request["turn"]))
                case "commit":
                    engine.commit(Turn(request["turn"]), request["accepted"])
                    return None
                case "compact":
                    return engine.compact(request.get("model"), request.get("window"), request.get("trigger"))
                case "recall":
                    return engine.recall(request.get("input"))
        raise InputError("the plugin is of another version: run `ctxfold openclaw install` again")

    @contextmanager
    def _engine(self, session: Json, settings: Json) -> Iterator[Engine]:
        key = session.get("key") or ""
        agent = _AGENT.match(key)
        name = "/".join(filter(None, (agent and agent[1], session["id"], session.get("revision"))))
        with self._lock:
            slot = self._slots[name] = self._slots.pop(name, _Slot())
            slot.users += 1
            self._close_the_oldest()
        try:
            with slot.lock:
                if slot.engine and slot.engine.given != settings:
                    slot.engine.close()
                    slot.engine = None
                slot.engine = slot.engine or Engine(name, settings, incognito=bool(_INCOGNITO.search(key)))
                yield slot.engine
        finally:
            with self._lock:
                slot.users -= 1

    def _close_the_oldest(self) -> None:
        for name, slot in list(self._slots.items())[:-MOST_OPEN]:
            if not slot.users:
                del self._slots[name]
                if slot.engine:
                    slot.engine.close()
