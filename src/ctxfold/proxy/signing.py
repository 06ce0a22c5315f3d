"""Signing requests for AWS anew. A SigV4 signature covers the host and the body, so none survives a proxy."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import httpx

from ctxfold.errors import ConfigError, missing_extra

SIGV4 = "AWS4-HMAC-SHA256 "
_OLD_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_AWS_HOST = re.compile(r"\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?(?:amazonaws\.(?:com|com\.cn|eu)|api\.aws)$")


def aws_region(host: str) -> str | None:
    """None unless the host is one of AWS's own."""
    return found[1] if (found := _AWS_HOST.search(host)) else None


def without_signature(header: str) -> str:
    """A signature is new with each request. What names the caller is the access key's id before it."""
    return header.partition("/")[0] if header.startswith(SIGV4) else header


class Signer:
    """Signs with the credentials that an AWS SDK would find."""

    def __init__(self, upstream: httpx.URL, variables: Mapping[str, str]) -> None:
        """`variables` are the environment of the program whose credentials these are."""
        try:
            from botocore.exceptions import BotoCoreError
        except ImportError as error:
            raise missing_extra("bedrock", "Signing for AWS") from error
        self._variables = variables
        self._service = "bedrock-mantle" if "bedrock-mantle" in upstream.host else "bedrock"
        self.reload()
        try:
            named = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
            self._region = aws_region(upstream.host) or named or self._session.get_config_variable("region")
        except BotoCoreError as error:
            raise ConfigError(f"the settings for AWS cannot be read: {error}") from None
        if not self._region:
            raise ConfigError(f"{upstream.host} names no region of AWS to sign for: set AWS_REGION")

    def reload(self) -> None:
        """The next request looks for credentials again, since a login may have renewed them."""
        from botocore.session import Session

        variable = self._variables.get
        self._session: Any = Session()
        key, secret = variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")
        if key and secret:
            self._session.set_credentials(key, secret, variable("AWS_SESSION_TOKEN") or None)
        for setting, name in (
            ("profile", "AWS_PROFILE"),
            ("config_file", "AWS_CONFIG_FILE"),
            ("credentials_file", "AWS_SHARED_CREDENTIALS_FILE"),
        ):
            if value := variable(name):
                self._session.set_config_variable(setting, value)

    def sign(self, request: httpx.Request) -> None:
        """Replaces the request's signature. This may block, while credentials are fetched."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        for name in _OLD_SIGNATURE:
            request.headers.pop(name, None)
        covered = {name: value for name, value in request.headers.items() if name.startswith(("host", "x-amz"))}
        signed = AWSRequest(request.method, str(request.url), covered, request.content)
        try:
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            SigV4Auth(credentials.get_frozen_credentials(), self._service, self._region).add_auth(signed)
        except (BotoCoreError, ClientError) as error:  # its text may hold the output of a credential process
            self.reload()
            raise ConfigError(f"there are no credentials for AWS to sign with ({type(error).__name__})") from None
        request.headers.update(dict(signed.headers.items()))
