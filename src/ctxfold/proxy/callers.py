"""Whose request this is, and which conversation its headers name."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import Request

from ctxfold.proxy.guard import RefusalError
from ctxfold.proxy.options import Options
from ctxfold.proxy.wire import dump, load_object

LONGEST_ID = 256
# Not every key or token: an idempotency key or a CSRF token changes while the owner stays.
_CREDENTIAL = re.compile(
    r"(?:authorization|(?:api|access|auth|functions|secret|subscription|virtual)[-_]?(?:key|token)|^key|^token)$"
)
# The narrowest first: Codex's subagents share a session, and each has its own thread.
_CONVERSATION_HEADERS = ("thread-id", "thread_id", "conversation_id", "session-id", "session_id", "x-session-id")


@dataclass(frozen=True, slots=True)
class Caller:
    account: str  # a hash that stands for the credential, or for the owner that a gateway named
    namespace: str
    conversation: str | None
    compacts: bool  # the client asks for a summary, which will replace its history


def short_hash(*parts: object) -> str:
    return hashlib.sha256(dump(parts)).hexdigest()[:32]


def caller_of(request: Request, options: Options, *, has_tools: bool) -> Caller:
    headers = request.headers
    named = options.owner_header and _text(headers, options.owner_header)
    account = short_hash("owner", named) if named else short_hash("credential", _credentials(request))
    owner = short_hash(account, user) if (user := _text(headers, "x-ctxfold-user")) else account
    given = unquote(_text(headers, "x-ctxfold-id"), errors="backslashreplace")  # as a response has it
    conversation = given or _clients_conversation(headers, has_tools)
    if conversation and len(conversation) > LONGEST_ID:
        raise RefusalError(400, f"a conversation's id may have at most {LONGEST_ID} characters")
    turn = load_object(headers.get("x-codex-turn-metadata", "{}").encode("latin-1")) or {}
    compacts = bool(conversation) and turn.get("request_kind") == "compaction"
    return Caller(account, f"{options.settings.namespace}/{owner}", conversation or None, compacts)


def _text(headers: Headers, name: str) -> str:
    """All of its values count, so a caller cannot put its own in the place of one that a gateway appends."""
    return ", ".join(headers.getlist(name)).encode("latin-1").decode(errors="backslashreplace").strip()


def _credentials(request: Request) -> list[str]:
    """One key is one owner, whichever header the API wants it in."""
    found = {
        value.removeprefix("Bearer ").removeprefix("bearer ").strip()
        for name, value in (*request.headers.items(), *request.query_params.multi_items())
        if _CREDENTIAL.search(name.lower()) and name != "proxy-authorization"
    }
    return sorted(filter(None, found))


def _clients_conversation(headers: Headers, has_tools: bool) -> str:
    if session := _text(headers, "x-claude-code-session-id"):
        # Its errands, such as naming the session, come under the same id with a history of their own and no tools.
        return "/".join(filter(None, (session, _text(headers, "x-claude-code-agent-id")))) if has_tools else ""
    return next(filter(None, (_text(headers, name) for name in _CONVERSATION_HEADERS)), "")
