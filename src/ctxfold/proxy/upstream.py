"""The one server that the proxy talks to. A request chooses the path, and never the host."""

from __future__ import annotations

import os
import re
import socket
import ssl
import urllib.request
from collections.abc import Collection, Iterable
from functools import cache

import httpx
from anyio.to_thread import run_sync
from starlette.requests import Request

from ctxfold.errors import ConfigError
from ctxfold.proxy.guard import RefusalError, is_loopback
from ctxfold.proxy.options import Options
from ctxfold.proxy.signing import SIGV4, Signer, aws_region

RawHeaders = list[tuple[bytes, bytes]]

CONNECT_SECONDS = 15
# Servers often close an idle connection after five seconds. Ours expire sooner, so that none closes in use.
_POOL = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=4)
# What stands for /v1 in a base URL: /v1 itself, Zhipu's /v4, Gemini's /v1beta/openai.
_VERSION = re.compile(rb"/v\d\w*(?:/openai)?$")
_HAS_VERSION = re.compile(rb"/v\d|.*/v\d+(?:alpha|beta)?\d*/")  # a path, at its front or after a prefix
_tls = cache(httpx.create_ssl_context)
_HOP_BY_HOP = frozenset(
    (b"connection", b"keep-alive", b"proxy-authenticate", b"proxy-authorization", b"proxy-connection", b"te")
) | {b"trailer", b"transfer-encoding", b"upgrade", b"expect"}


def end_to_end(headers: Iterable[tuple[bytes, bytes]], without: Collection[bytes] = ()) -> RawHeaders:
    """The headers that a proxy passes on."""
    pairs = [(name.lower(), value) for name, value in headers]
    named = {word.strip() for name, value in pairs if name == b"connection" for word in value.lower().split(b",")}
    return [(name, value) for name, value in pairs if not (name in _HOP_BY_HOP or name in named or name in without)]


def parse_upstream(text: str, source: str = "--upstream") -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise ConfigError(f"{source} must be a URL that starts with http:// or https://")
    if url.userinfo:
        raise ConfigError(f"{source} must not hold a user or password: each caller sends its own credential")
    if url.path.rstrip("/").endswith(("/chat/completions", "/v1/messages", "/v1/responses")):
        raise ConfigError(f"{source} must be a base URL, such as one that ends in /v1, and not a route under it")
    return url


def _transport_to(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    """A transport, not a client: it adds no headers, keeps no cookies and follows no redirects."""
    direct = is_loopback(url.host) or urllib.request.proxy_bypass(url.host)
    proxy = None if direct else urllib.request.getproxies().get(url.scheme)
    if proxy and "://" not in proxy:  # as curl and the SDKs read it
        proxy = f"http://{proxy}"
    variable = f"{url.scheme.upper()}_PROXY"  # its value may hold a password
    try:
        return httpx.AsyncHTTPTransport(_tls(), limits=_POOL, proxy=proxy)
    except OSError as error:
        raise ConfigError(f"SSL_CERT_FILE cannot be read: {error.strerror}") from None
    except ImportError:
        raise ConfigError(f"{variable} names a SOCKS proxy, which needs: pip install 'httpx[socks]'") from None
    except (httpx.InvalidURL, ValueError):
        raise ConfigError(f"{variable} must be a URL that starts with http://, https:// or socks5://") from None


class Upstream:
    def __init__(self, options: Options) -> None:
        self._url = url = parse_upstream(options.upstream)
        base = url.raw_path.partition(b"?")[0].rstrip(b"/")
        self._root = _VERSION.sub(b"", base)
        self._version = base[len(self._root) :]
        self._timeouts = httpx.Timeout(options.timeout, connect=min(CONNECT_SECONDS, options.timeout)).as_dict()
        self._private = {b"host", b"content-length", (options.owner_header or "").lower().encode()}
        self._transport = _transport_to(url)
        self.signer = options.signers.get(options.upstream)
        self.name = f"{url.scheme}://{url.netloc.decode()}{self._root.decode()}"

    def url_for(self, request: Request, *, is_api: bool) -> httpx.URL:
        path: bytes = request.scope["raw_path"]
        if not path.startswith(b"/") or ".." in re.split(r"[/\\]", request.scope["path"]):
            raise RefusalError(400, "the path must start with / and have no .. in it")
        if is_api:
            path = re.sub(b"//+", b"/", path)
        if path == b"/v1" or path.startswith(b"/v1/"):
            path = (self._version or b"/v1") + path.removeprefix(b"/v1")
        elif is_api and not _HAS_VERSION.match(path):
            path = self._version + path
        query = b"&".join(filter(None, (self._url.query, request.scope["query_string"])))
        host = self._url.host
        if request.method == "GET" and path.startswith(b"/inference-profiles") and aws_region(host):
            host = host.replace("bedrock-runtime", "bedrock")  # Claude Code has one base URL for both hosts
        try:
            return self._url.copy_with(host=host, raw_path=self._root + path + (b"?" + query if query else b""))
        except (httpx.InvalidURL, ValueError):
            raise RefusalError(400, "the path or the query is not that of a URL") from None

    def headers_for(self, request: Request, without: Collection[bytes] = ()) -> RawHeaders:
        passed = end_to_end(request.headers.raw, {*self._private, *without})
        return [(name, value) for name, value in passed if not name.startswith(b"x-ctxfold-")]

    async def send(self, method: str, url: httpx.URL, headers: RawHeaders, body: bytes) -> httpx.Response:
        """The response is open, and the caller closes it."""
        request = httpx.Request(method, url, headers=headers, content=body, extensions={"timeout": self._timeouts})
        given = request.headers.get("authorization", SIGV4)  # an API key is passed on
        if self.signer and given.startswith(SIGV4):
            return await self._send_signed(request, self.signer)
        if given.startswith(f"{SIGV4}Credential") and aws_region(url.host):
            raise RefusalError(
                403, "a signature for AWS does not survive a proxy: use --sign-aws, or a Bedrock API key"
            )
        return await self._transport.handle_async_request(request)

    async def _send_signed(self, request: httpx.Request, signer: Signer) -> httpx.Response:
        try:
            await run_sync(signer.sign, request)
        except ConfigError as error:
            raise RefusalError(403, str(error)) from None
        response = await self._transport.handle_async_request(request)
        if response.status_code == httpx.codes.FORBIDDEN:
            await run_sync(signer.reload)
        return response

    async def close(self) -> None:
        await self._transport.aclose()


def as_refusal(error: httpx.HTTPError) -> RefusalError:
    """An upstream failure as our own error. Its text is left out, since it may quote a header."""
    if isinstance(error, httpx.TimeoutException):
        return RefusalError(504, f"the upstream did not answer in time ({type(error).__name__})")
    if isinstance(error, httpx.ConnectError):
        return RefusalError(502, f"the upstream could not be reached ({_system_cause(error) or 'ConnectError'})")
    return RefusalError(502, f"the upstream failed ({type(error).__name__})")


def _system_cause(error: object) -> str | None:
    """Tells a wrong port from a wrong name, scheme or certificate."""
    match error:
        case ssl.SSLError() | socket.gaierror():
            return error.strerror
        case OSError(errno=int(number)):
            return os.strerror(number)
        case BaseExceptionGroup():  # one for each address
            return _system_cause(error.exceptions[0])
        case Exception():  # httpcore keeps the cause as its argument
            return _system_cause(error.__cause__ or next(iter(error.args), None))
    return None
