"""Claude Code on Amazon Bedrock: its region's endpoint, and whether the proxy must sign in its place."""

from __future__ import annotations

import re

from ctxfold.errors import ConfigError
from ctxfold.history import Json
from ctxfold.proxy.run.launch import BaseUrl, Launch, text_at

URL_VARIABLE = "ANTHROPIC_BEDROCK_BASE_URL"


def is_set(variables: Json, name: str) -> bool:
    return str(variables.get(name)).lower() in ("1", "true", "yes", "on")


def through_proxy(launch: Launch, variables: Json, settings: Json, source: str, is_projects: bool) -> str:
    """The URL for `URL_VARIABLE`. `source` is where the endpoint or anything else of AWS is set."""
    region = text_at(variables, "AWS_REGION") or text_at(variables, "AWS_DEFAULT_REGION")
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise ConfigError("Claude Code uses Bedrock, and its region is not known: set AWS_REGION")
    if text_at(variables, "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION") not in ("", region):
        raise ConfigError("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION names a second region, and the proxy can serve one")
    given = text_at(variables, URL_VARIABLE) or text_at(variables, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
    base = BaseUrl(given or f"https://bedrock-runtime.{region}.amazonaws.com", source, is_projects)
    launch.credential = "key"
    if text_at(variables, "AWS_BEARER_TOKEN_BEDROCK") or is_set(variables, "CLAUDE_CODE_SKIP_BEDROCK_AUTH"):
        return launch.through_proxy(base)
    if settings.get("awsCredentialExport"):
        raise ConfigError("the proxy cannot sign with what awsCredentialExport gives: make it a credential_process")
    return launch.through_proxy(base, signing={name: text_at(variables, name) for name in variables})
