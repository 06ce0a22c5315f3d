"""Finding the engine for a request."""

from __future__ import annotations

import json
import re
from contextlib import AbstractContextManager

from ctxfold.core import ConversationCache
from ctxfold.errors import InputError
from ctxfold.history import Json
from ctxfold.integrations.openclaw.engine import Engine
from ctxfold.integrations.openclaw.turn import Turn

MOST_OPEN = 32
_AGENT = re.compile(r"agent:([^:]+):")
_INCOGNITO = re.compile(r":incognito-[^:]+$", re.IGNORECASE)  # OpenClaw keeps these off the disk, and so do we


class Sessions:
    def __init__(self) -> None:
        self._engines = ConversationCache[Engine](MOST_OPEN)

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

    def _engine(self, session: Json, settings: Json) -> AbstractContextManager[Engine]:
        """Changed settings get a new engine, which reads the conversation from the store."""
        key = session.get("key") or ""
        agent = _AGENT.match(key)
        name = "/".join(filter(None, (agent and agent[1], session["id"], session.get("revision"))))
        incognito = bool(_INCOGNITO.search(key))
        return self._engines.use(
            (name, json.dumps(settings, sort_keys=True)), lambda: Engine(name, settings, incognito=incognito)
        )
