"""Who may use the proxy, and how much they may send."""

from __future__ import annotations

import gzip
import hmac
import io
import ipaddress
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import zstandard
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Scope

from ctxfold.proxy.options import Options

TOKEN_HEADER = "x-ctxfold-token"
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large"}


class RefusalError(Exception):
    """The proxy answers by itself, with this status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"ctxfold: {message}")
        self.status = status
        self.kind = "api_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def refuse_browsers(headers: Headers, options: Options) -> None:
    """Refuses requests from web pages, by the headers that a browser adds and a page cannot remove."""
    origin = headers.get("origin")
    if origin is None:
        if headers.get("sec-fetch-site", "none") != "none":  # an image or a script, which has no Origin
            raise RefusalError(403, "requests from web pages are refused")
    elif origin not in options.allowed_origins:
        raise RefusalError(403, "requests from web pages are refused; --allow-origin admits an app's Origin")
    # A page whose name has been pointed at 127.0.0.1 is its own origin here. It does not know the token.
    if not options.access_token and not is_loopback(_host_name(headers.get("host", "localhost"))):
        raise RefusalError(403, "without an access token, the Host header must be localhost or a loopback address")


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def with_token_in_header(scope: Scope) -> Scope:
    """An agent takes a URL more easily than a header, so the token may open the path: /token/TOKEN/v1/..."""
    if not (found := re.fullmatch(rb"/token/([^/]*)(/.*)", scope["raw_path"], re.DOTALL)):
        return scope
    headers = [(TOKEN_HEADER.encode(), unquote_to_bytes(found[1])), *scope["headers"]]
    return {**scope, "raw_path": found[2], "path": unquote(found[2]), "headers": headers}


def require_token(given: str, token: str | None) -> None:
    if token and not hmac.compare_digest(given.encode("latin-1"), token.encode()):
        raise RefusalError(401, f"the header {TOKEN_HEADER} must hold this proxy's access token")


def refuse_other_users(scope: Scope) -> None:
    """Linux lists the user of each connection. Root is let in, since it can read the store anyway."""
    ports = [f"{scope[end][1]:04X}" for end in ("client", "server")]
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()):
            if [address[-4:] for address in row[1:3]] == ports and int(row[7]) not in (0, os.geteuid()):
                raise RefusalError(403, "this proxy serves only the user who started it")


def require_json(headers: Headers) -> None:
    """Refuses other content types, which a web form can post without a CORS preflight. boto3 may name none."""
    if "authorization" in headers and "content-type" not in headers:
        return
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise RefusalError(415, "the header Content-Type must be application/json")


async def read_body(request: Request, most: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > most:
        raise _too_large(most)
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most:
            raise _too_large(most)
        chunks.append(chunk)
    return b"".join(chunks)


def _unzstd(body: bytes, size: int) -> bytes:
    return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(size)


# Each stops after `size` bytes, so that a small body cannot fill the memory.
_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "identity": lambda body, size: body,
    "gzip": lambda body, size: gzip.GzipFile(fileobj=io.BytesIO(body)).read(size),
    "deflate": lambda body, size: zlib.decompressobj().decompress(body, size),
    "zstd": _unzstd,
}


def decompressed(body: bytes, headers: Headers, most: int) -> bytes:
    encoding = headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding not in _DECODERS:
        raise RefusalError(415, f"the header Content-Encoding must be one of {', '.join(_DECODERS)}")
    try:
        plain = _DECODERS[encoding](body, most + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise RefusalError(400, f"the body is not {encoding}, as its Content-Encoding says") from None
    if len(plain) > most:
        raise _too_large(most)
    return plain


def _too_large(most: int) -> RefusalError:
    return RefusalError(413, f"the body is larger than {most:,} bytes; --max-body sets this limit")
