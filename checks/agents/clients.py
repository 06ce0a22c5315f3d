"""Each agent: its version, its settings with telemetry and updates off, its command line, and its tools."""

import json
import shlex
import uuid

from checks.agents.task import QUESTION, TASK, dialogue
from tests.proxy.bedrock_provider import KEY_ID, REGION, SECRET, BedrockProvider
from tests.proxy.gemini_provider import GeminiProvider
from tests.proxy.provider import Provider, Say


class Client:
    registry, provider = "npm", Provider
    program = None  # where that is not its name
    instructions = "AGENTS.md"
    has_folder_instructions = True
    skills = None  # the folder for them
    budget = None  # that of `run`
    full_window = 990_000
    compacts_between_turns = False
    uses_tools = True
    thinking = "One more step."

    def call(self, name, arguments):
        return Say(calls=[(name, arguments)], thinking=self.thinking)

    def summary(self, text):
        return Say(f"<state_snapshot>\n{text}\n</state_snapshot>")

    def home_files(self, upstream):
        return {}

    def environment(self, upstream):
        return {}

    def turns(self):
        """The arguments and the standard input of each run."""
        return [(self.arguments(TASK, resume=False), ""), (self.arguments(QUESTION, resume=True), "")]


class ClaudeCode(Client):
    name, package, version = "claude", "@anthropic-ai/claude-code", "2.1.328"
    instructions, skills = "CLAUDE.md", ".claude/skills"
    asks_for_summary = "CRITICAL: Respond with TEXT ONLY"
    model = "claude-opus-5-5"

    def home_files(self, upstream):
        return {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": upstream}})}

    def environment(self, upstream):
        return {"ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def arguments(self, prompt, resume):
        return ["--model", self.model, "--allowedTools", "Read,Skill,Edit", *["-c"] * resume, "-p", prompt]

    def read(self, path):
        return "Read", {"file_path": path}

    def edit(self, path, old, new):
        return "Edit", {"file_path": path, "old_string": old, "new_string": new}

    def skill(self, name):
        return "Skill", {"skill": name}

    def summary(self, text):
        return Say(f"<summary>\n{text}\n</summary>")


class ClaudeCodeOnSonnet(ClaudeCode):
    """For older models it sends no system messages, and puts its reminders inside results."""

    model, full_window = "claude-sonnet-4-5", None
    thinking = ""  # the scripted provider binds thinking to its prefix, and this model's does not

    def turns(self):
        task, question = super().turns()
        return [task, (self.arguments("/compact", resume=True), ""), question]


class ClaudeCodeOnBedrock(ClaudeCode):
    """It signs its requests, so the proxy must sign them anew."""

    model, provider = "eu.anthropic.claude-opus-5-5", BedrockProvider

    def home_files(self, upstream):
        variables = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": upstream, "AWS_REGION": REGION}
        return {
            ".claude/settings.json": json.dumps({"env": variables | {"AWS_PROFILE": "work"}}),
            ".aws/credentials": f"[work]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n",
        }

    def environment(self, upstream):
        return {"AWS_EC2_METADATA_DISABLED": "true", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


class Codex(Client):
    name, package, version = "codex", "@openai/codex", "0.177.3"
    has_folder_instructions = False
    asks_for_summary = "CONTEXT CHECKPOINT COMPACTION"

    def home_files(self, upstream):
        config = f"""
            model = "scripted"
            model_provider = "scripted"
            sandbox_mode = "danger-full-access"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            model_providers.scripted = {{ name = "scripted", base_url = "{upstream}/v1", env_key = "DUMMY_KEY" }}
        """
        return {".codex/config.toml": config}

    def environment(self, upstream):
        return {"DUMMY_KEY": "dummy"}

    def arguments(self, prompt, resume):
        return ["exec", "-c", "hide_agent_reasoning=true", *["resume", "--last"] * resume, prompt]

    def read(self, path):
        return "exec_command", {"cmd": shlex.join(["cat", path])}

    def edit(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return "exec_command", {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF"}


class CodexOnGpt(Codex):
    """With OpenAI as its provider, its tools are an item of the history, and the provider writes its summary."""

    asks_for_summary = "compaction_trigger"

    def home_files(self, upstream):
        lines = super().home_files(upstream)[".codex/config.toml"].splitlines()
        own = [f'openai_base_url = "{upstream}/v1"', "features = { plugins = false, apps = false }"]
        return {".codex/config.toml": "\n".join([*own, *(line for line in lines if "scripted" not in line)])}

    def environment(self, upstream):
        return {"CODEX_API_KEY": "dummy"}

    def call(self, name, arguments):
        code = f"text((await tools.{name}({json.dumps(arguments)})).output)"
        item = {"type": "custom_tool_call", "call_id": f"call_{uuid.uuid4().hex}", "name": "exec", "input": code}
        return Say(items=[item], thinking=self.thinking)

    def summary(self, text):
        return Say(items=[{"type": "compaction", "encrypted_content": text}])


class Opencode(Client):
    name, package, version = "opencode", "opencode-ai", "1.19.5"
    skills = ".opencode/skills"
    asks_for_summary = "You are a context summarization agent"

    def home_files(self, upstream):
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{upstream}/v1", "apiKey": "dummy"}}
        provider["models"] = {"m1": {"limit": {"context": 128_000, "output": 4096}}}
        config = {"model": "mock/m1", "autoupdate": False, "share": "disabled", "provider": {"mock": provider}}
        return {".config/opencode/opencode.json": json.dumps({"$schema": "https://opencode.ai/config.json", **config})}

    def environment(self, upstream):
        return {f"OPENCODE_DISABLE_{what}": "1" for what in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")}

    def arguments(self, prompt, resume):
        return ["run", *["--continue"] * resume, *prompt.split()]

    def read(self, path):
        return "read", {"filePath": path}

    def edit(self, path, old, new):
        return "edit", {"filePath": path, "oldString": old, "newString": new}

    def skill(self, name):
        return "skill", {"name": name}


class Aider(Client):
    name, package, version, registry = "aider", "aider-chat", "0.86.2", "pip"
    instructions, has_folder_instructions, budget = "CONVENTIONS.md", False, 10_000  # it keeps its history short
    uses_tools = False
    asks_for_summary = "summarize this partial conversation"

    def home_files(self, upstream):
        return {".env": f"OPENAI_API_BASE={upstream}/v1\nOPENAI_API_KEY=dummy\n"}

    def environment(self, upstream):
        return {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}

    def turns(self):
        flags = "--yes-always --no-check-update --no-analytics --no-show-release-notes --no-pretty --no-fancy-input"
        arguments = ["--model", "openai/gpt-4o", *flags.split(), "--no-gitignore", "--read", self.instructions]
        *messages, last = (message for message, _ in dialogue())
        typed = [*messages, "/chat-mode whole", last, ""]  # a change of mode makes it compact
        return [([*arguments, "rates.py"], "\n".join(typed))]


class GeminiCli(Client):
    name, package, version = "gemini", "@google/gemini-cli", "0.61.0"
    provider = GeminiProvider
    instructions, skills = "GEMINI.md", ".gemini/skills"
    asks_for_summary = "distilling chat history"
    full_window, compacts_between_turns = 600_000, True

    def home_files(self, upstream):
        settings = {"privacy": {"usageStatisticsEnabled": False}, "telemetry": {"enabled": False}}
        settings["general"] = {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}
        settings |= {"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"skipNextSpeakerCheck": False}}
        variables = f"GOOGLE_GEMINI_BASE_URL={upstream}\nGEMINI_API_KEY=dummy\n"
        return {".gemini/settings.json": json.dumps(settings), ".gemini/.env": variables}

    def environment(self, upstream):
        return {"GEMINI_CLI_TRUST_WORKSPACE": "true"}

    def turns(self):
        """One, since a history that it resumes has each function response twice."""
        return [(["-m", "gemini-3.5-flash", "--yolo", "-p", f"{TASK} {QUESTION}"], "")]

    def read(self, path):
        return "read_file", {"file_path": path}

    def edit(self, path, old, new):
        return "replace", {"file_path": path, "instruction": "Raise it.", "old_string": old, "new_string": new}

    def skill(self, name):
        return "activate_skill", {"name": name}


class QwenCode(Client):
    name, package, version = "qwen", "@qwen-code/qwen-code", "0.24.4"
    instructions, has_folder_instructions, skills = "QWEN.md", False, ".qwen/skills"
    asks_for_summary = "You are the component that summarizes"
    full_window = 175_000  # with more, it gives up

    def home_files(self, upstream):
        settings = {"privacy": {"usageStatisticsEnabled": False}, "telemetry": {"enabled": False}}
        settings |= {"general": {"enableAutoUpdate": False}, "security": {"auth": {"selectedType": "openai"}}}
        settings["modelProviders"] = {"openai": [{"id": "m1", "baseUrl": f"{upstream}/v1", "envKey": "DUMMY_KEY"}]}
        return {".qwen/settings.json": json.dumps({"model": {"name": "m1", "baseUrl": f"{upstream}/v1"}, **settings})}

    def environment(self, upstream):
        return {"DUMMY_KEY": "dummy"}

    def arguments(self, prompt, resume):
        return ["--yolo", *["--continue"] * resume, "-p", prompt]

    def read(self, path):
        return "read_file", {"file_path": path}

    def edit(self, path, old, new):
        return "edit", {"file_path": path, "old_string": old, "new_string": new}

    def skill(self, name):
        return "skill", {"skill": name}


CLIENTS = {client.name: client for client in (ClaudeCode(), Codex(), Opencode(), Aider(), GeminiCli(), QwenCode())}
CLIENTS |= {"claude-sonnet": ClaudeCodeOnSonnet(), "claude-bedrock": ClaudeCodeOnBedrock(), "codex-gpt": CodexOnGpt()}
