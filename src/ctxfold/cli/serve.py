"""ctxfold serve"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from ctxfold.cli.options import options_for
from ctxfold.errors import ConfigError, missing_extra
from ctxfold.settings.loading import load_settings
from ctxfold.settings.schema import all_settings

TOKEN_VARIABLE = "CTXFOLD_ACCESS_TOKEN"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_BYTES = {"": 1, "b": 1} | {
    f"{unit}{end}": 1024**power for power, unit in enumerate("kmg", 1) for end in ("", "b", "ib")
}


class _Amount(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A number with a unit, converted to the smallest unit: seconds or bytes."""

    def __init__(self, name: str, units: Mapping[str, int], example: str, most: int) -> None:
        self.name, self._units, self._example, self._most = name, units, example, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z]*)", str(value).strip().lower())
        amount = int(float(match[1]) * self._units.get(match[2], 0)) if match else 0
        if not 1 <= amount <= self._most:
            self.fail(f"{value!r} is not a {self.name} such as {self._example}", param, ctx)
        return amount


DURATION = _Amount("duration", _SECONDS, "90s, 15m, 12h or 30d", 36_500 * _SECONDS["d"])
_SIZE = _Amount("size", _BYTES, "500KB or 64MB, up to 2GB", 2 * _BYTES["g"])


@click.command("serve", context_settings={"show_default": True})
@click.option("--upstream", metavar="URL", required=True, help="The provider's base URL, with or without /v1.")
@click.option("--host", default="127.0.0.1", help=f"The address to listen on. Beyond loopback, set {TOKEN_VARIABLE}.")
@click.option("--port", type=click.IntRange(0, 65535), default=8787, help="The port to listen on; 0 takes a free one.")
@click.option("--memory", is_flag=True, help="Let the chats of a user whom requests name remember one another.")
@click.option("--recall-tool", is_flag=True, help="Offer the model the recall tool, and answer its calls here.")
@click.option("--shadow", is_flag=True, help="Change no request and make no call, but count what would be saved.")
@click.option("--cache-markers", is_flag=True, help="Add cache markers to Anthropic requests that have none.")
@click.option("--access-token-file", type=Path, metavar="FILE", help="Holds the token that callers must send.")
@click.option("--sign-aws", is_flag=True, help="Sign requests for Bedrock with the AWS credentials of this process.")
@click.option("--owner-header", metavar="NAME", help="A header in which a trusted gateway names the owner.")
@click.option("--key-header", metavar="NAME", multiple=True, help="A further header whose key separates owners.")
@click.option("--allow-origin", metavar="ORIGIN", multiple=True, help="Admit an app that sends this Origin header.")
@click.option("--max-body", type=_SIZE, default="64MB", help="The largest request body, also after decompression.")
@click.option("--retention", type=DURATION, help="Delete every conversation in the store that is unused this long.")
@click.option("--timeout", type=DURATION, default="10m", help="How long the upstream may be silent.")
@click.option("--stop-timeout", type=DURATION, default="30s", help="How long a stop waits for requests under way.")
@options_for(*(name for name in all_settings() if name != "format"))
def command(
    host: str,
    port: int,
    access_token_file: Path | None,
    sign_aws: bool,
    key_header: tuple[str, ...],
    allow_origin: tuple[str, ...],
    retention: int | None,
    stop_timeout: int,
    settings: dict[str, Any],
    **as_given: Any,
) -> None:
    """Run a proxy that fits every request to a budget. Point an agent's base URL at it."""
    try:
        from ctxfold.proxy.options import Options
        from ctxfold.proxy.server import serve
        from ctxfold.proxy.signing import Signer
        from ctxfold.proxy.upstream import parse_upstream
    except ImportError as error:
        raise missing_extra("proxy", "ctxfold serve") from error

    if not re.fullmatch(r"[\w-]*", as_given["owner_header"] or "", re.ASCII):
        raise ConfigError("--owner-header must be the name of a header, such as x-tenant")
    if not all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in key_header):
        raise ConfigError("--key-header must be the name of one header, such as x-team-pass; repeat it for several")
    token, upstream = _access_token(access_token_file), as_given["upstream"]
    if sign_aws and not token:
        raise ConfigError(
            f"--sign-aws needs an access token, or anyone could spend its credentials: set {TOKEN_VARIABLE}"
        )
    options = Options(
        settings=load_settings(**settings),
        access_token=token,
        signers={upstream: Signer(parse_upstream(upstream), os.environ)} if sign_aws else {},
        key_headers=tuple(name.lower() for name in key_header),
        allowed_origins=tuple(origin.removesuffix("/") if origin.count("/") > 2 else origin for origin in allow_origin),
        retention=timedelta(seconds=retention) if retention else None,
        **as_given,
    )
    serve(options, host, port, stop_timeout)


def _access_token(file: Path | None) -> str | None:
    """Reads the token from the file or the variable. As a flag, it would show in the list of processes."""
    token = (file.read_text("utf-8-sig", "replace") if file else os.environ.get(TOKEN_VARIABLE, "")).strip()
    if (file or token) and not re.fullmatch(r"[!-~]+", token):
        raise ConfigError(f"{file or TOKEN_VARIABLE} must hold one token, of ASCII letters, digits and punctuation")
    return token or None
