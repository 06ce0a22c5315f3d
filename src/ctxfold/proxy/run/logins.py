"""How Claude Code and Codex are signed in, and what their organizations demand.

Behind another base URL, each silently drops some of those demands. Where its files show that one applies, it is not
started. Nothing is fetched, and no error quotes a credential.
"""

from __future__ import annotations

import base64
import subprocess
import sys
from pathlib import Path

from ctxfold.errors import ConfigError
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Json
from ctxfold.proxy.run.launch import Credential, Launch, merged, parsed, settings_in, text_at
from ctxfold.text.json_codec import load_json

CLAUDE_SYSTEM = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)
CODEX_SYSTEM = Path("C:/ProgramData/OpenAI/Codex" if sys.platform == "win32" else "/etc/codex")
_CHATGPT_BASE = "https://chatgpt.com/backend-api"
_STATUS_TIMEOUT = 60  # seconds; a keyring may ask for its password


def claude_credential(variables: Json, settings: Json, home: Path, *, is_interactive: bool) -> Credential | None:
    """In Claude Code's own order. At a terminal, a key in the environment wins over a login once it is approved."""
    token, key = text_at(variables, "ANTHROPIC_AUTH_TOKEN"), text_at(variables, "ANTHROPIC_API_KEY")
    if token:
        return "login" if token.startswith("sk-ant-oat") else "key"
    has_token = text_at(variables, "CLAUDE_CODE_OAUTH_TOKEN")
    has_login = has_token or settings.get("oauthAccount") or (home / ".credentials.json").is_file()
    is_approved = key[-20:] in (as_object(settings.get("customApiKeyResponses")).get("approved") or ())
    if (key and (is_approved or not (is_interactive and has_login))) or settings.get("apiKeyHelper"):
        return "key"
    if settings.get("primaryApiKey") and not has_token:  # a login to the Console makes a key
        return "key"
    return "login" if has_login else None


def check_claude_is_unmanaged(home: Path, *, is_direct: bool) -> None:
    """Managed files still hold behind the proxy. Those of the server were fetched only if the agent went direct."""
    files = (CLAUDE_SYSTEM / "managed-settings.json", *sorted(CLAUDE_SYSTEM.glob("managed-settings.d/*.json")))
    managed, fetched = merged(map(settings_in, files)), home / "remote-settings.json"
    if text_at(managed, "env", "ANTHROPIC_BASE_URL"):
        raise ConfigError(
            f"the managed settings in {CLAUDE_SYSTEM} fix ANTHROPIC_BASE_URL, so claude would go around the proxy"
        )
    has_fetched = is_direct and any(not key.startswith("$") for key in settings_in(fetched))
    if has_fetched or (is_direct and managed.get("forceRemoteSettingsRefresh")):
        raise ConfigError(
            f"your organization gives Claude Code managed settings ({fetched if has_fetched else CLAUDE_SYSTEM})."
            " Behind a proxy it would not fetch them, deny rules included, so it was not started"
        )


def codex_managed(home: Path, kind: str) -> Json:
    """Its organization's "config" or "requirements": from the workspace, as last fetched, and from this machine."""
    cache = home / "cloud-config-bundle-cache.json"
    bundle = as_object(as_object(settings_in(cache).get("signed_payload")).get("bundle"))
    fragments = objects_in(as_object(bundle.get(f"{kind}_toml")).get("enterprise_managed"))
    fetched = [parsed(text_at(fragment, "contents"), str(cache), ".toml") for fragment in fragments]
    return merged((settings_in(CODEX_SYSTEM / f"{kind}.toml"), *reversed(fetched)))


def codex_credential(launch: Launch, home: Path, config: Json) -> Credential | None:
    """What Codex will send to OpenAI, or None if that cannot be told."""
    is_exec = launch.has_subcommand("exec", "e")
    if is_exec and launch.variable("CODEX_API_KEY"):
        return "key"
    if launch.variable("CODEX_ACCESS_TOKEN"):
        return None
    store = text_at(config, "cli_auth_credentials_store") or "file"
    stored = _codex_file_login(settings_in(home / "auth.json")) if store == "file" else _codex_status(launch, store)
    # Only `codex exec` is sure to prefer that variable to a login.
    return None if stored == "login" and launch.variable("CODEX_API_KEY") else stored


def _codex_file_login(login: Json) -> Credential | None:
    """A ChatGPT login may store a key too, and then names its mode."""
    implied = "apikey" if login.get("OPENAI_API_KEY") else "chatgpt" if "tokens" in login else ""
    modes: dict[str, Credential] = {"apikey": "key", "chatgpt": "login", "chatgptauthtokens": "login"}
    return modes.get(text_at(login, "auth_mode").lower() or implied)


def _codex_status(launch: Launch, store: str) -> Credential | None:
    """Only Codex can read its keyring."""
    command = [launch.program, "login", "status", "-c", f"cli_auth_credentials_store={store}"]
    try:
        ended = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_STATUS_TIMEOUT, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    said = ended.stdout + ended.stderr
    if b"Logged in using ChatGPT" in said:
        return "login"
    return "key" if b"using an API key" in said or b"API key configured" in said else None


def check_codex_is_unrouted(home: Path, config: Json) -> None:
    """A ChatGPT workspace may send its requests to a host or a region of its own."""
    required, tokens = codex_managed(home, "requirements"), as_object(settings_in(home / "auth.json").get("tokens"))
    base = text_at(required, "chatgpt_base_url") or text_at(config, "chatgpt_base_url") or _CHATGPT_BASE
    claims = merged(_claims(text_at(tokens, name)) for name in ("id_token", "access_token"))
    signs = {
        "chatgpt_base_url": base.rstrip("/") not in (_CHATGPT_BASE, "https://chatgpt.com"),
        "enforce_residency": required.get("enforce_residency"),
        "chatgpt_account_is_fedramp": claims.get("chatgpt_account_is_fedramp"),
    }
    for name in ("chatgpt_compute_residency", "chatgpt_data_residency"):
        signs[name] = text_at(claims, name).lower() not in ("", "no_constraint")
    if sign := next(filter(signs.get, signs), None):
        raise ConfigError(
            f"your ChatGPT workspace has its own host or region ({sign})."
            " Behind a proxy Codex would drop that routing, so it was not started"
        )


def _claims(token: str) -> Json:
    """What a JSON Web Token says of its ChatGPT account."""
    try:
        claims = as_object(load_json(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
    except (ValueError, IndexError):
        return {}
    return claims | as_object(claims.get("https://api.openai.com/auth"))
