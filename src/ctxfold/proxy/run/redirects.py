"""For each agent: where its settings name its provider, and how to put the proxy there without changing a file."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from ctxfold.errors import ConfigError
from ctxfold.formats.streams import as_object, objects_in
from ctxfold.history import Json
from ctxfold.proxy.run import bedrock
from ctxfold.proxy.run.launch import LOOPBACK, BaseUrl, Launch, merged, parsed, project_folders, settings_in, text_at
from ctxfold.proxy.run.logins import (
    CODEX_SYSTEM,
    check_claude_is_unmanaged,
    check_codex_is_unrouted,
    claude_credential,
    codex_credential,
    codex_managed,
)

OPENAI = "https://api.openai.com/v1"
CHATGPT = "https://chatgpt.com/backend-api/codex"
ANTHROPIC = "https://api.anthropic.com"
GEMINI = "https://generativelanguage.googleapis.com"
HAIKU = "claude-haiku-5-5"  # Claude Code takes no alias here

# The variables that SDKs read: for the base URL, for the key, the default URL, and the version that the URL ends in.
_SDKS = (
    (("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",), OPENAI, "/v1"),
    (("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), ANTHROPIC, ""),
    (("GOOGLE_GEMINI_BASE_URL",), ("GEMINI_API_KEY", "GOOGLE_API_KEY"), GEMINI, ""),
)
# The same for LiteLLM, which aider uses. The first variable that is set wins.
_LITELLM = (
    (("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI, "/v1"),
    (("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), ANTHROPIC, ""),
    (("GEMINI_API_BASE",), f"{GEMINI}/v1beta", "/v1beta"),
    (("DEEPSEEK_API_BASE",), "https://api.deepseek.com/beta", "/v1"),
    (("OPENROUTER_API_BASE",), "https://openrouter.ai/api/v1", "/v1"),
)
# opencode's providers that its catalogue gives no URL for, in the form of that catalogue.
_AI_SDK = {
    "openai": {"api": OPENAI, "env": ["OPENAI_API_KEY"]},
    "anthropic": {"api": f"{ANTHROPIC}/v1", "env": ["ANTHROPIC_API_KEY"]},
    "google": {"api": f"{GEMINI}/v1beta", "env": ["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"]},
}
_QWEN_SYSTEM_SETTINGS = {
    "linux": "/etc/qwen-code/settings.json",
    "darwin": "/Library/Application Support/QwenCode/settings.json",
    "win32": "C:/ProgramData/qwen-code/settings.json",
}


def redirect(launch: Launch) -> None:
    _AGENTS.get(launch.name, _any_command)(launch)
    if not launch.listeners:
        raise ConfigError(f"the provider that {launch.name} uses is not known: give its base URL with --upstream")
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in launch.environment):
        for name in ("NO_PROXY", "no_proxy"):
            listed = os.environ.get(name) or os.environ.get(name.swapcase())
            launch.environment[name] = listed if listed == "*" else ",".join(filter(None, (listed, LOOPBACK)))


def _any_command(launch: Launch) -> None:
    if bedrock.is_set(launch.environment, "CLAUDE_CODE_USE_BEDROCK"):  # for a program that starts Claude Code
        url = bedrock.through_proxy(launch, launch.environment, {}, bedrock.URL_VARIABLE, is_projects=False)
        launch.environment[bedrock.URL_VARIABLE] = url
        if launch.upstream:  # that is Bedrock's, and must get no other provider's key
            return
    for names, keys, default, version in _SDKS:
        base = launch.variable(*names)
        if base or launch.upstream or launch.variable(*keys):
            launch.environment |= dict.fromkeys(names, launch.through_proxy(base or BaseUrl(default), version))
        launch.keys |= {key for name in keys if (key := launch.environment.get(name)) and "sk-ant-oat" not in key}


def _claude(launch: Launch) -> None:
    """The `env` of its settings wins over the environment, and `--settings` over its files."""
    home = launch.folder("CLAUDE_CONFIG_DIR", ".claude")
    state = settings_in(launch.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")
    is_interactive = not {"-p", "--print"} & {*launch.arguments}
    is_trusted = not is_interactive or any(
        as_object(as_object(state.get("projects")).get(folder.as_posix())).get("hasTrustDialogAccepted")
        for folder in (Path.cwd(), *Path.cwd().parents)
    )
    flag = "".join(launch.values_of("--settings")[-1:])
    given = parsed(flag, "--settings") if flag.lstrip().startswith("{") else settings_in(Path(flag))
    project = [Path.cwd() / ".claude" / file for file in ("settings.json", "settings.local.json")]
    files = dict.fromkeys((home / "settings.json", *project))
    layers = {".claude.json": state, **{str(file): settings_in(file) for file in files}, "--settings": given}
    variables = merged((launch.environment, *(as_object(layer.get("env")) for layer in layers.values())))
    for cloud in ("VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS"):
        if bedrock.is_set(variables, f"CLAUDE_CODE_USE_{cloud}"):
            raise ConfigError(
                f"CLAUDE_CODE_USE_{cloud} is set, and ctxfold run serves only Anthropic's API and Bedrock"
            )
    on_bedrock, settings = bedrock.is_set(variables, "CLAUDE_CODE_USE_BEDROCK"), merged(layers.values())
    name, deciding = (bedrock.URL_VARIABLE, "AWS_") if on_bedrock else ("ANTHROPIC_BASE_URL",) * 2
    sources = [
        source
        for source, layer in layers.items()
        if any(value and key.startswith((name, deciding)) for key, value in as_object(layer.get("env")).items())
    ]
    source = sources[-1] if sources else name
    is_projects = not is_trusted and Path.cwd() != home.parent
    is_projects &= any(str(file) in (sources if on_bedrock else [source]) for file in project)
    if on_bedrock:
        url = bedrock.through_proxy(launch, variables, settings, source, is_projects)
    else:
        base = BaseUrl(text_at(variables, name) or ANTHROPIC, source, is_projects)
        url = launch.through_proxy(base)
        check_claude_is_unmanaged(home, is_direct=_is_anthropics(base.url))
        launch.credential = claude_credential(variables, settings, home, is_interactive=is_interactive)
        _keep_small_model(launch, variables, base)
    launch.environment[name] = url
    if sources:
        launch.add_option("--settings", launch.scratch_file(merged((given, {"env": {name: url}}))))


def _keep_small_model(launch: Launch, variables: Json, base: BaseUrl) -> None:
    """Behind a proxy it gives its small model's work to the main one, unless it has a key of Anthropic's."""
    keeps_small_model = launch.credential == "key" or text_at(variables, "ANTHROPIC_DEFAULT_HAIKU_MODEL")
    if _is_anthropics(launch.upstream or base.url) and not keeps_small_model:
        launch.environment["ANTHROPIC_DEFAULT_HAIKU_MODEL"] = HAIKU


def _is_anthropics(url: str) -> bool:
    return urlsplit(url).hostname == urlsplit(ANTHROPIC).hostname


def _codex(launch: Launch) -> None:
    home = launch.folder("CODEX_HOME", ".codex")
    files = ("config.toml", *(f"{profile}.config.toml" for profile in launch.values_of("-p", "--profile")[-1:]))
    overrides = map(_codex_override, launch.values_of("-c", "--config"))
    config = merged((codex_managed(home, "config"), *(settings_in(home / file) for file in files), *overrides))
    config = merged((config, settings_in(CODEX_SYSTEM / "managed_config.toml")))
    profile = "".join(launch.values_of("-p", "--profile")[-1:]) or text_at(config, "profile")
    provider = text_at(config, "profiles", profile, "model_provider") or text_at(config, "model_provider") or "openai"
    keys = ("openai_base_url",) if provider == "openai" else ("model_providers", provider, "base_url")
    base = BaseUrl(text_at(config, *keys), f"Codex's {'.'.join(keys)}")
    entry = as_object(as_object(config.get("model_providers")).get(provider))
    uses_login = provider == "openai" or entry.get("requires_openai_auth")
    launch.credential = codex_credential(launch, home, config) if uses_login else "key"
    if provider == "openai" and not base.url:
        if launch.credential is None and not launch.upstream:
            raise ConfigError(
                "cannot tell whether Codex will send an API key or a ChatGPT login, which go to different hosts."
                " Run 'codex login', unset CODEX_API_KEY and CODEX_ACCESS_TOKEN, or give --upstream"
            )
        base = BaseUrl(CHATGPT if launch.credential == "login" else OPENAI)
    if launch.credential == "login" and urlsplit(base.url).hostname == urlsplit(CHATGPT).hostname:
        check_codex_is_unrouted(home, config)
    if base.url or launch.upstream:
        launch.add_option("-c", f"{'.'.join(keys)}={launch.through_proxy(base, '/v1')}", "--config")


def _codex_override(option: str) -> Json:
    """`a.b=value`, where the value is TOML or else plain text."""
    key, _, value = option.partition("=")
    try:
        return parsed(option, "-c", ".toml")
    except ConfigError:
        return parsed(f"{key}={json.dumps(value.strip())}", f"-c {key}", ".toml")


def _opencode(launch: Launch) -> None:
    """Each provider that it has settings, a key or a model for. Naming another would add that to its menus."""
    variable, environment = "OPENCODE_CONFIG_CONTENT", launch.environment
    given = parsed(environment.get(variable, ""), variable)
    config = merged((*map(settings_in, _opencode_files(launch)), given))
    listed = settings_in(launch.folder("XDG_CACHE_HOME", ".cache") / "opencode" / "models.json")
    catalogue, own = merged((listed, _AI_SDK)), as_object(config.get("provider"))
    logins = settings_in(launch.folder("XDG_DATA_HOME", ".local/share") / "opencode" / "auth.json")
    models = (*launch.values_of("-m", "--model"), text_at(config, "model"), text_at(config, "small_model"))
    with_keys = (name for name in catalogue if launch.variable(*as_object(catalogue[name]).get("env", ())))
    for name in sorted({*own, *logins, *with_keys, *(model.partition("/")[0] for model in models if model)}):
        url = (
            text_at(own, name, "options", "baseURL")
            or text_at(own, name, "api")
            or (name in _AI_SDK and environment.get(f"{name.upper()}_BASE_URL"))
            or text_at(catalogue, name, "api")
        )
        url = re.sub(r"\{env:(\w+)\}|\$\{(\w+)\}", lambda found: environment.get(found[1] or found[2], ""), url)
        signs_itself = name == "amazon-bedrock" or text_at(logins, name, "type") == "oauth"
        if (url or launch.upstream) and not signs_itself:
            base = BaseUrl(url, f"the baseURL of opencode's provider {name}")
            local = launch.through_proxy(base, "/v1beta" if name == "google" else "/v1")
            given = merged((given, {"provider": {name: {"options": {"baseURL": local}}}}))
    if launch.upstream and not launch.listeners:
        _any_command(launch)
    environment[variable], launch.credential = json.dumps(given), "key"  # providers with a login go around the proxy


def _opencode_files(launch: Launch) -> Iterable[Path]:
    """Later ones win."""
    names, home = ("opencode.json", "opencode.jsonc"), launch.folder("XDG_CONFIG_HOME", ".config") / "opencode"
    yield from (home / name for name in ("config.json", *names))
    yield Path(launch.environment.get("OPENCODE_CONFIG", ""))
    folders = [*project_folders(), *(folder / ".opencode" for folder in (*project_folders(), Path.home()))]
    folders += map(Path, filter(None, [launch.environment.get("OPENCODE_CONFIG_DIR")]))
    yield from (folder / name for folder in folders for name in names)


def _aider(launch: Launch) -> None:
    """Its `.env` files win over the environment, and `--set-env` over those."""
    folders = (Path.home(), *project_folders()[:1], Path.cwd())
    files = map(Path, launch.values_of("-c", "--config")) if launch.values_of("-c", "--config") else None
    config = merged(map(settings_in, files or (folder / ".aider.conf.yml" for folder in folders)))
    named = map(Path, (text_at(config, "env-file"), *launch.values_of("--env-file")))
    variables = merged((launch.environment, *map(settings_in, (*(folder / ".env" for folder in folders), *named))))
    listed = config.get("set-env") or []
    assignments = launch.values_of("--set-env") or (listed if isinstance(listed, list) else [listed])
    variables |= dict(str(assignment).partition("=")[::2] for assignment in assignments)
    flagged = (text_at(config, "openai-api-base"), text_at(variables, "AIDER_OPENAI_API_BASE"))
    for url in filter(None, (*flagged, *launch.values_of("--openai-api-base"))):
        variables["OPENAI_API_BASE"] = url
    if assignments and not launch.values_of("--set-env"):  # ours on the command line would hide those of its file
        launch.arguments[:0] = (f"--set-env={assignment}" for assignment in assignments)
    launch.credential = "key"
    for names, default, version in _LITELLM:
        bases = (BaseUrl(variables[name], name) for name in names if text_at(variables, name))
        url = launch.through_proxy(next(bases, BaseUrl(default)), version)
        launch.environment |= dict.fromkeys(names, url)
        launch.add_option("--set-env", f"{names[0]}={url}")


def _gemini(launch: Launch) -> None:
    home = launch.folder("GEMINI_CLI_HOME", "") / ".gemini"
    settings = merged(settings_in(folder / "settings.json") for folder in (home, Path.cwd() / ".gemini"))
    chosen = text_at(settings, "security", "auth", "selectedType")
    if chosen not in ("", "gemini-api-key", "gateway"):
        raise ConfigError(f"Gemini CLI signs in by {chosen}, and ctxfold run needs it to use an API key: see its /auth")
    name, launch.credential = "GOOGLE_GEMINI_BASE_URL", "key"
    base = launch.variable(name) or _in_dotenv(name, home) or BaseUrl(GEMINI)
    launch.environment[name] = launch.through_proxy(base)


def _qwen(launch: Launch) -> None:
    """A model's own entry in `modelProviders` wins over all else, but for the file of the system's settings."""
    name, home = "OPENAI_BASE_URL", launch.folder("QWEN_HOME", ".qwen")
    user, project = settings_in(home / "settings.json"), settings_in(Path.cwd() / ".qwen" / "settings.json")
    settings, launch.credential = merged((user, project)), "key"  # a Qwen login goes around the proxy

    def base_at(*keys: str) -> BaseUrl | None:
        url = text_at(settings, *keys)
        return BaseUrl(url, f"qwen's {'.'.join(keys)}", url != text_at(user, *keys)) if url else None

    flagged = [BaseUrl(url, "--openai-base-url") for url in launch.values_of("--openai-base-url")]
    base = next(iter(flagged), None) or launch.variable(name) or _in_dotenv(name, home)
    base = base or base_at("env", name) or base_at("security", "auth", "baseUrl")
    if base or launch.upstream:
        launch.environment[name] = url = launch.through_proxy(base or BaseUrl(""), "/v1")
        if flagged:
            launch.arguments = [argument.replace(flagged[0].url, url) for argument in launch.arguments]
    providers, override = as_object(settings.get("modelProviders")), Json()
    for kind, models in providers.items():
        for model in (model for model in objects_in(models) if text_at(model, "baseUrl")):
            base = BaseUrl(model["baseUrl"], "qwen's modelProviders", "modelProviders" in project and project != user)
            model["baseUrl"] = launch.through_proxy(base, "" if kind in ("anthropic", "gemini") else "/v1")
            override["modelProviders"] = providers
            if base.url == text_at(settings, "model", "baseUrl"):
                override["model"] = {"baseUrl": model["baseUrl"]}
    if override:
        variable = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
        system = settings_in(Path(launch.environment.get(variable) or _QWEN_SYSTEM_SETTINGS.get(sys.platform, "")))
        if "modelProviders" not in system:
            launch.environment[variable] = launch.scratch_file(merged((system, override)))


def _in_dotenv(name: str, home: Path) -> BaseUrl | None:
    """Gemini CLI and qwen-code read the first `.env` from the working folder up, or else that of the user's home."""
    own = (home / ".env", home.parent / ".env")
    upward = (folder / file for folder in (Path.cwd(), *Path.cwd().parents) for file in (f"{home.name}/.env", ".env"))
    file = next(filter(Path.is_file, (*upward, *own)), None)
    url = text_at(settings_in(file), name) if file else ""
    return BaseUrl(url, f"{name} in {file}", file not in own) if url else None


_AGENTS: dict[str, Callable[[Launch], None]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "aider": _aider,
    "gemini": _gemini,
    "qwen": _qwen,
}
