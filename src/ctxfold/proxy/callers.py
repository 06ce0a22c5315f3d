"""Whose request this is, and which conversation its headers name."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import Request

from ctxfold.proxy.guard import RefusalError
from ctxfold.proxy.options import Options
from ctxfold.proxy.senders import Sender
from ctxfold.proxy.signing import without_signature
from ctxfold.text.json_codec import encode_json

LONGEST_ID = 256
# Stored namespaces are named by the hash of what this matches, so it must never change. Extend _GATEWAY_KEY instead.
_CREDENTIAL = re.compile(
    r"(?:authorization|(?:api|access|auth|functions|secret|subscription|virtual)[-_]?(?:key|token)|^key|^token)$"
)
_GATEWAY_KEY = re.compile(r"(?:key|token|secret|auth|password|[-_]vk)$")
# Headers that end like a key, but change while the owner stays the same, or are the same for every owner.
_NO_GATEWAY_KEY = re.compile(
    r"idempoten|[cx]srf|forgery|websocket|cache|request|trace|routing|partition|affinity|continuation"
    r"|(?:session|conversation|thread|chat)[-_]?key|^x-ctxfold-"
)
_LOGIN_COOKIE = re.compile(r"sess|sid\b|auth|token|jwt|login|user", re.IGNORECASE)
# Those of load balancers, bot filters and analytics, which change while the owner stays the same.
_PASSING_COOKIE = re.compile(r"^(?:awsalb|__?cf|_ga|_gid)|affinity|[cx]srf", re.IGNORECASE)
# For agents whose profile names none. The narrowest first.
_CONVERSATION_HEADERS = ("thread-id", "thread_id", "conversation_id", "session-id", "session_id", "x-session-id")


@dataclass(frozen=True, slots=True)
class Caller:
    account: str  # a hash of all its keys, or of the owner that a gateway named; limits are learned for each
    owner: str  # a hash of its credential or that named owner, and of its user
    gateway_keys: str  # a hash of the keys in a gateway's own headers; empty if there are none
    has_credential: bool  # or a user; false for an owner that a gateway named
    conversation: str | None
    user: str | None = None  # the person whom its headers name. A key names nobody: many may share it.
    pays_for_notes: bool = True


def short_hash(*parts: object) -> str:
    return hashlib.sha256(encode_json(parts)).hexdigest()[:32]


def caller_of(request: Request, options: Options, sender: Sender, *, has_tools: bool) -> Caller:
    headers = request.headers
    named = options.owner_header and _text(headers, options.owner_header)
    credentials = _credentials(request)
    account = short_hash("owner", named) if named else short_hash("credential", credentials)
    owner = short_hash(account, user) if (user := _text(headers, "x-ctxfold-user")) else account
    keys = [] if named else [key for key in _gateway_keys(headers, options) if key not in credentials]
    if not (named or user):
        keys += _cookies(request, has_key=bool(credentials or keys))
    given = unquote(_text(headers, "x-ctxfold-id"), errors="backslashreplace")  # as a response has it
    conversation = given or _clients_conversation(headers, sender, has_tools)
    if conversation and len(conversation) > LONGEST_ID:
        raise RefusalError(400, f"a conversation's id may have at most {LONGEST_ID} characters")
    return Caller(
        account=short_hash(account, keys) if keys else account,
        owner=owner,
        gateway_keys=short_hash("gateway", keys) if keys else "",
        has_credential=not named and bool(credentials or user),
        conversation=conversation or None,
        user=user or named or None,
        pays_for_notes=not options.notes_keys or not options.notes_keys.isdisjoint(credentials),
    )


def _text(headers: Headers, name: str) -> str:
    """All values of a header, so that a caller's own cannot take the place of one that a gateway appends."""
    return ", ".join(headers.getlist(name)).encode("latin-1").decode(errors="backslashreplace").strip()


def _credentials(request: Request) -> list[str]:
    """The caller's keys, without the names of their headers: one key is one owner in every API."""
    headers = ((name, without_signature(value)) for name, value in request.headers.items())
    fields = (*headers, *request.query_params.multi_items())
    return _keys(value for name, value in fields if _CREDENTIAL.search(name.lower()) and name != "proxy-authorization")


def _gateway_keys(headers: Headers, options: Options) -> list[str]:
    return _keys(
        value
        for name, value in headers.items()
        if name in options.key_headers or (_GATEWAY_KEY.search(name) and not _NO_GATEWAY_KEY.search(name))
    )


def _cookies(request: Request, *, has_key: bool) -> list[str]:
    """Those that may tell people apart. A key may be a placeholder that all share, so a login counts beside one too."""
    lasting = (pair for pair in request.cookies.items() if not _PASSING_COOKIE.search(pair[0]))
    return _keys(value for name, value in lasting if not has_key or _LOGIN_COOKIE.search(name))


def _keys(values: Iterable[str]) -> list[str]:
    return sorted({value.removeprefix("Bearer ").removeprefix("bearer ").strip() for value in values} - {""})


def _clients_conversation(headers: Headers, sender: Sender, has_tools: bool) -> str:
    if sender.profile.side_requests_have_no_tools and not has_tools:  # the id is then that of another history
        return ""
    groups = (*sender.profile.conversation_headers, *((name,) for name in _CONVERSATION_HEADERS))
    names = next((group for group in groups if _text(headers, group[0])), ())
    return "/".join(filter(None, (_text(headers, name) for name in names)))
