"""Finding the engine for a request."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager, closing

from ctxfold.core import ConversationCache, delete_conversation
from ctxfold.errors import InputError
from ctxfold.history import Json
from ctxfold.integrations.openclaw.engine import DEFAULT_STORE, Engine
from ctxfold.integrations.openclaw.turn import Turn
from ctxfold.settings.loading import load_settings
from ctxfold.stores import open_store
from ctxfold.text.json_codec import dump_json

MOST_OPEN = 32
_AGENT = re.compile(r"agent:([^:]+):")
_INCOGNITO = re.compile(r":incognito-[^:]+$", re.IGNORECASE)  # OpenClaw keeps these off the disk, and so do we


class Sessions:
    def __init__(self) -> None:
        self._engines = ConversationCache[Engine](MOST_OPEN)

    def answer(self, request: Json) -> object:
        if request["action"] == "delete":
            return _delete(_name(request["session"]), request["settings"])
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
        name = "/".join(filter(None, (_name(session), session.get("revision"))))
        incognito = bool(_INCOGNITO.search(session.get("key") or ""))
        return self._engines.use(
            (name, dump_json(settings, sort_keys=True)), lambda: Engine(name, settings, incognito=incognito)
        )


def _name(session: Json) -> str:
    agent = _AGENT.match(session.get("key") or "")
    return "/".join(filter(None, (agent and agent[1], session["id"])))


def _delete(name: str, given: Json) -> int:
    """Deletes a session's conversations, those from before each reset too, and counts them."""
    settings = load_settings(**given) if "config" in given else load_settings(given)
    with closing(open_store(settings.store or DEFAULT_STORE)) as store:
        ids = [it.id for it in store.conversations(settings.namespace) if f"{it.id}/".startswith(f"{name}/")]
        return sum(delete_conversation(store, settings.namespace, id) for id in ids)
