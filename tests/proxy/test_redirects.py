"""Where `ctxfold run` finds each agent's provider, and what it tells the agent. No request is made."""

import base64
import json
import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from ctxfold.errors import ConfigError
from ctxfold.proxy.run import logins, redirects
from ctxfold.proxy.run.launch import Launch
from ctxfold.proxy.run.redirects import redirect

GATEWAY = "https://gateway.example"
ON_BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives what the agent would be told, with each URL of the proxy written as `<its upstream>`."""
    project, scratch = tmp_path / "home" / "project", tmp_path / "scratch"
    for folder in (project / ".git", scratch):
        folder.mkdir(parents=True)
    monkeypatch.chdir(project)
    for module, name in ((logins, "CLAUDE_SYSTEM"), (logins, "CODEX_SYSTEM"), (redirects, "CODEX_SYSTEM")):
        monkeypatch.setattr(module, name, project / "etc")

    def start(command, files=None, upstream="", **variables):
        monkeypatch.setattr(os, "environ", {"HOME": str(project.parent), **variables})
        for name, content in (files or {}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        before = {file: file.read_bytes() for file in project.parent.rglob("*") if file.is_file()}
        with ExitStack() as stack:
            redirect(launch := Launch(command.split(), upstream, scratch, stack))
            upstreams = {str(listener.getsockname()[1]): url for url, listener in launch.listeners.items()}
        assert before == {file: file.read_bytes() for file in project.parent.rglob("*") if file.is_file()}
        start.credential, start.signs = launch.credential, bool(launch.signers)
        told = [" ".join(launch.arguments), *map("=".join, launch.environment.items())]
        told += (file.read_text() for file in scratch.iterdir())
        local = rf"http://127\.0\.0\.1:(\d+)/token/{launch.token}"
        return re.sub(local, lambda found: f"<{upstreams[found[1]]}>", "\n".join(told))

    return start


def claude_settings(url=f"{GATEWAY}/anthropic"):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def test_claude_codes_settings_win_over_the_environment_and_are_overridden_in_a_private_file(start):
    files = {"../.claude/settings.json": "\ufeff" + json.dumps(claude_settings()), "mine.json": {"apiKeyHelper": "k"}}
    told = start("claude --settings mine.json -p hi", files, ANTHROPIC_BASE_URL="https://other.example")
    assert re.match(r"--settings mine.json --settings \S+ -p hi\n", told)
    assert (
        json.dumps({"apiKeyHelper": "k", **claude_settings(f"<{GATEWAY}/>/anthropic")}, separators=(",", ":")) in told
    )


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("claude", {".claude/settings.json": claude_settings()}),
        ("gemini", {".env": f"GOOGLE_GEMINI_BASE_URL={GATEWAY}"}),
        ("qwen", {".qwen/settings.json": {"security": {"auth": {"baseUrl": GATEWAY}}}}),
    ],
)
def test_a_folder_that_may_not_be_trusted_cannot_choose_where_the_key_goes(start, command, files):
    with pytest.raises(ConfigError, match=r"would send your key to gateway\.example"):
        start(command, files)
    assert f"<{GATEWAY}>" in start(command, upstream=GATEWAY)


def test_a_folder_that_claude_code_trusts_can(start):
    state = {"projects": {Path.cwd().as_posix(): {"hasTrustDialogAccepted": True}}}
    assert f"<{GATEWAY}/>" in start("claude", {".claude/settings.json": claude_settings(), "../.claude.json": state})


CODEX = {"../.codex/config.toml": f'model_provider = "gw"\n[model_providers.gw]\nbase_url = "{GATEWAY}/v1?version=2"'}
OPENCODE = """{ // the team's
  "model": "anthropic/claude", "provider": {"gw": {"options": {"baseURL": "{env:GW}/v4"}},},
}"""
QWEN = {"modelProviders": {"openai": [{"id": "m", "baseUrl": GATEWAY}]}, "model": {"baseUrl": GATEWAY}}


@pytest.mark.parametrize(
    ("command", "files", "variables", "told"),
    [
        ("claude -c", {}, {}, "-c\n.*ANTHROPIC_BASE_URL=<https://api.anthropic.com/>$"),
        ("codex exec hi", CODEX, {}, rf"-c model_providers.gw.base_url=<{GATEWAY}/\?version=2>/v1 exec hi"),
        (
            "codex exec -c model_provider=openai -- -c",
            CODEX | {"../.codex/auth.json": {"OPENAI_API_KEY": "k"}},
            {"OPENAI_BASE_URL": GATEWAY},
            "exec -c model_provider=openai -c openai_base_url=<https://api.openai.com/>/v1 -- -c",
        ),
        (
            "codex",
            {"../.codex/auth.json": {"OPENAI_API_KEY": None, "tokens": {}}},
            {"OPENAI_BASE_URL": GATEWAY, "OPENAI_API_KEY": "k"},
            "-c openai_base_url=<https://chatgpt.com/>/backend-api/codex",
        ),
        (
            "opencode",
            {"opencode.jsonc": OPENCODE},
            {"GW": GATEWAY, "OPENCODE_CONFIG_CONTENT": '{"share": "disabled"}'},
            f'.*"share": "disabled".*"anthropic".*<https://api.anthropic.com/>/v1.*"gw".*<{GATEWAY}/>/v4"}}}}}}}}$',
        ),
        (
            "opencode",
            {
                "../.cache/opencode/models.json": {"zai": {"api": GATEWAY, "env": ["Z"]}, "unused": {"api": GATEWAY}},
                "../.local/share/opencode/auth.json": {"zai": {"type": "api"}, "openai": {"type": "oauth"}},
            },
            {},
            f'.*CONTENT={{"provider": {{"zai": {{"options": {{"baseURL": "<{GATEWAY}/>"}}}}}}}}$',
        ),
        (
            "aider",
            {".env": f'export OPENAI_API_BASE="{GATEWAY}/v1"\r\n', ".aider.conf.yml": "set-env: [TZ=UTC]"},
            {"OPENAI_API_BASE": "https://other.example"},
            f"--set-env=TZ=UTC --set-env OPENAI_BASE_URL=<{GATEWAY}/>/v1 .*API_BASE=<https://api.deepseek.com/>/beta",
        ),
        ("gemini", {"../.gemini/.env": f"GOOGLE_GEMINI_BASE_URL={GATEWAY}"}, {}, f".*GEMINI_BASE_URL=<{GATEWAY}/>"),
        (f"qwen --openai-base-url={GATEWAY}/v1", {}, {}, f"--openai-base-url=<{GATEWAY}/>/v1"),
        ("qwen", {"../.qwen/settings.json": QWEN}, {}, f'.*SETTINGS_PATH=.*"model":{{"baseUrl":"<{GATEWAY}/>"'),
        ("mine", {}, {"GEMINI_API_KEY": "k"}, ".*KEY=k\nGOOGLE_GEMINI_BASE_URL=<https://generativelanguage[^\n]*$"),
    ],
)
def test_the_agent_is_pointed_at_a_proxy_for_its_own_provider(start, command, files, variables, told):
    assert re.match(told, start(command, files, **variables), re.DOTALL)


def test_a_given_upstream_wins_and_a_forward_proxy_is_told_to_leave_ours_alone(start):
    told = start("mine", upstream=GATEWAY, OPENAI_BASE_URL="https://other.example", https_proxy="p", no_proxy="a")
    assert {f"OPENAI_BASE_URL=<{GATEWAY}>/v1", f"ANTHROPIC_BASE_URL=<{GATEWAY}>"} < set(told.splitlines())
    assert {"NO_PROXY=a,127.0.0.1", "no_proxy=a,127.0.0.1"} < set(told.splitlines())


@pytest.mark.parametrize(
    ("command", "files", "variables", "said"),
    [
        ("claude", {}, {"CLAUDE_CODE_USE_VERTEX": "1"}, "CLAUDE_CODE_USE_VERTEX is set"),
        ("claude", {}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "set AWS_REGION"),
        ("claude", {}, ON_BEDROCK | {"ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-west-2"}, "a second region"),
        ("claude", {"../.claude/settings.json": {"awsCredentialExport": "keys"}}, ON_BEDROCK, "credential_process"),
        ("claude", {".claude/settings.json": {"env": {"AWS_CONFIG_FILE": "aws"}}}, ON_BEDROCK, "if you trust that"),
        ("claude", {"../.claude/settings.json": '{"key": sk-1'}, {}, r"settings\.json is not valid JSON[^-]*$"),
        ("claude", {}, {"ANTHROPIC_BASE_URL": "gateway.example"}, "ANTHROPIC_BASE_URL must be a URL"),
        ("codex -c model_provider=ollama", {}, {}, "give its base URL with --upstream"),
        ("gemini", {"../.gemini/settings.json": {"security": {"auth": {"selectedType": "vertex-ai"}}}}, {}, "API key"),
        ("opencode", {}, {}, "give its base URL with --upstream"),
    ],
)
def test_what_cannot_work_is_said_before_the_agent_starts(start, command, files, variables, said):
    with pytest.raises(ConfigError, match=said):
        start(command, files, **variables)


@pytest.mark.parametrize("command", ["claude", "my-agent"])
@pytest.mark.parametrize(
    "variables", [{}, {"AWS_BEARER_TOKEN_BEDROCK": "dummy"}, {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1"}]
)
def test_on_bedrock_the_proxy_signs_only_if_claude_code_would(start, command, variables):
    url = "<https://bedrock-runtime.eu-west-1.amazonaws.com/>"
    assert re.search(f"^ANTHROPIC_BEDROCK_BASE_URL={url}$", start(command, **ON_BEDROCK, **variables), re.M)
    assert start.signs is (not variables)


API, CHATGPT = "<https://api.openai.com/>/v1", "<https://chatgpt.com/>/backend-api/codex"


def chatgpt_login(**claims):
    payload = base64.urlsafe_b64encode(json.dumps({"https://api.openai.com/auth": claims}).encode()).decode()
    tokens = {"access_token": f"head.{payload.rstrip('=')}.signature"}
    return {"../.codex/auth.json": {"auth_mode": "chatgpt", "OPENAI_API_KEY": "k", "tokens": tokens}}


def workspace(kind, text):
    bundle = {f"{kind}_toml": {"enterprise_managed": [{"contents": text}]}}
    return {"../.codex/cloud-config-bundle-cache.json": {"signed_payload": {"bundle": bundle}}}


@pytest.mark.parametrize(
    ("command", "files", "variables", "url", "credential"),
    [
        ("codex", chatgpt_login(chatgpt_compute_residency="no_constraint"), {}, CHATGPT, "login"),
        ("codex exec hi", chatgpt_login(chatgpt_compute_residency="eu"), {"CODEX_API_KEY": "k"}, API, "key"),
        ("codex", {"../.codex/auth.json": {"auth_mode": "apikey", "tokens": {}}}, {}, API, "key"),
        ("codex", chatgpt_login() | {"etc/config.toml": f'openai_base_url="{GATEWAY}"'}, {}, f"<{GATEWAY}/>", "login"),
        ("codex", workspace("config", f'openai_base_url = "{GATEWAY}"'), {}, f"<{GATEWAY}/>", None),
        ("codex", CODEX | chatgpt_login(), {}, f"<{GATEWAY}/?version=2>/v1", "key"),
    ],
)
def test_codexs_credential_goes_where_it_went_before(start, command, files, variables, url, credential):
    assert f"base_url={url}" in start(command, files, **variables)
    assert start.credential == credential


@pytest.mark.parametrize(
    ("command", "files", "variables"),
    [
        ("codex", {}, {}),
        ("codex", {}, {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": GATEWAY}),
        ("codex", chatgpt_login(), {"CODEX_API_KEY": "k"}),
        ("codex -m exec", chatgpt_login(), {"CODEX_API_KEY": "k"}),
        ("codex", {"../.codex/auth.json": {"auth_mode": "something-new", "OPENAI_API_KEY": "k"}}, {}),
    ],
)
def test_codex_is_not_started_on_a_guess(start, command, files, variables):
    with pytest.raises(ConfigError, match="cannot tell whether Codex"):
        start(command, files, **variables)
    assert f"<{GATEWAY}>" in start(command, upstream=GATEWAY, **variables)


@pytest.mark.skipif(sys.platform == "win32", reason="a shell script")
def test_codex_is_asked_about_its_keyring_and_a_file_left_behind_does_not_count(start):
    files = {"../.codex/config.toml": 'cli_auth_credentials_store = "keyring"', **chatgpt_login()}
    Path("codex").touch(0o755)
    for said, url in (("Logged in using ChatGPT", CHATGPT), ("API key configured - k", API)):
        assert url in start("./codex", files | {"codex": f"#!/bin/sh\necho {said} >&2"})
    with pytest.raises(ConfigError, match="cannot tell"):
        start("./codex", {"codex": "#!/bin/sh\necho Not logged in; exit 1"})


DENIED = {"../.claude/remote-settings.json": {"permissions": {"deny": ["Bash(curl:*)"]}}}


@pytest.mark.parametrize(
    ("command", "files", "said"),
    [
        ("claude", DENIED, "would not fetch them"),
        ("claude", {"etc/managed-settings.json": {"forceRemoteSettingsRefresh": True}}, "would not fetch them"),
        ("claude", {"etc/managed-settings.d/10-url.json": claude_settings()}, "would go around the proxy"),
        ("codex", chatgpt_login(chatgpt_data_residency="eu"), "drop that routing"),
        ("codex", chatgpt_login(chatgpt_account_is_fedramp=True), "drop that routing"),
        ("codex", chatgpt_login() | workspace("requirements", 'enforce_residency = "us"'), "drop that routing"),
        (f"codex -c chatgpt_base_url={GATEWAY}", chatgpt_login(), "drop that routing"),
    ],
)
def test_an_agent_that_would_lose_its_organizations_rules_is_not_started(start, command, files, said):
    for upstream in ("", GATEWAY):
        with pytest.raises(ConfigError, match=said):
            start(command, files, upstream)


def test_claude_code_starts_where_no_rule_would_be_lost(start):
    files = {"../.claude/remote-settings.json": {}, "etc/managed-settings.json": {"permissions": {"deny": ["Bash"]}}}
    assert "<https://api.anthropic.com/>" in start("claude", files)
    assert f"<{GATEWAY}/>" in start("claude", DENIED, ANTHROPIC_BASE_URL=GATEWAY)


SIGNED_IN = {"../.claude.json": {"oauthAccount": {"accountUuid": "a"}}}


@pytest.mark.parametrize(
    ("command", "files", "variables", "credential", "small_model"),
    [
        ("claude", SIGNED_IN, {}, "login", [redirects.HAIKU]),
        ("claude", SIGNED_IN, {"ANTHROPIC_API_KEY": "not approved"}, "login", [redirects.HAIKU]),
        ("claude -p hi", SIGNED_IN, {"ANTHROPIC_API_KEY": "k"}, "key", []),
        ("claude", SIGNED_IN, {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "mine"}, "login", ["mine"]),
        ("claude", SIGNED_IN, {"ANTHROPIC_BASE_URL": GATEWAY}, "login", []),
        ("claude", {}, {}, None, [redirects.HAIKU]),
    ],
)
def test_claude_code_keeps_its_small_model_at_anthropic(start, command, files, variables, credential, small_model):
    assert re.findall("HAIKU_MODEL=(.*)", start(command, files, **variables)) == small_model
    assert start.credential == credential
