"""What OpenClaw's calls say about a turn.

`assemble` is called as a turn starts, with the history, and again before each request to the model. The later calls
get our own last answer, and mostly not the turn's own messages, which OpenClaw appends afterwards. No call states the
size of the system prompt or of those messages, but their token budgets differ by just that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ctxfold.history import Json
from ctxfold.integrations.openclaw.messages import OUR_MARK, Sent, Translation
from ctxfold.text.json_codec import dump_json
from ctxfold.text.tokens import Tokenizer

_HOST_MARGIN = 1.2  # on OpenClaw's estimate of the prompts
_TOOL_TOKENS = 400  # a generous mean, for when only the names are known
_NOTICE_TOKENS = 200  # what OpenClaw says about the run, in the first and last messages
# The prompt of a retry. The request being worked on is then in the history.
_CONTINUATION = "Continue the current task from the existing transcript"


class Turn:
    def __init__(self, fields: Json) -> None:
        self._first: Json = fields["first"]
        self._latest: Json | None = fields.get("latest")
        self._prompt_and_tools: Json | None = fields.get("frame")
        self.model: str | None = self._first.get("model")
        self.is_starting = self._latest is None
        self.is_embedded = _runtime(self._first, "executionHost", "id") == "openclaw-embedded"
        self.shows_prompt_and_tools = self.is_embedded and self._prompt_and_tools is not None
        # Where each message stands in the two calls' lists, one after the other.
        self.places: list[Sent] = list(range(len(self._first["messages"])))
        self.messages: list[Json] = list(self._first["messages"])
        self._add_own_messages()
        if self._is_continued and not Translation(self.messages).has_user_message:
            self._restore(fields.get("request") or "")

    @property
    def prompt(self) -> str:
        return "" if self._shows_own_messages or self._is_continued else self._first.get("prompt") or ""

    @property
    def ceiling(self) -> int | None:
        """The most input that OpenClaw allows. At the start of a turn, that is without the system prompt."""
        if self._latest is None or not self._window:
            return self._first.get("tokenBudget")
        return max(self._window - (_runtime(self._first, "limits", "maxOutputTokens") or 0), 1)

    def prompt_and_tool_tokens(self, tokenizer: Tokenizer) -> int:
        """The system prompt and the tools. Exact if OpenClaw lets the plugin see them."""
        offered = (self._latest or self._first).get("availableTools")
        if self._prompt_and_tools:
            tools = [tool for tool in self._prompt_and_tools["tools"] if offered is None or tool["name"] in offered]
            texts = (
                self._prompt_and_tools.get("system") or "",
                dump_json(tools),
            )
            return sum(map(tokenizer.count, texts)) + _NOTICE_TOKENS
        prompts = ((self.ceiling or 0) - (self._first.get("tokenBudget") or 0)) / _HOST_MARGIN
        system = max(int(prompts) - tokenizer.count(self._first.get("prompt") or ""), 0)
        return system + _TOOL_TOKENS * len(offered or ()) + _NOTICE_TOKENS

    def unseen_tokens(self, tokenizer: Tokenizer) -> int:
        """The tool rounds that OpenClaw will append, by its own estimate."""
        if self._latest is None or not self._window:
            return 0
        pending: int = self._window - (self._latest.get("tokenBudget") or self._window)
        return max(pending - tokenizer.count(self.prompt), 0)

    def history_with(self, accepted: Sequence[Json]) -> list[Json]:
        """The history with the accepted turn at its end. After a retry, it holds a part of that turn already."""
        known = set(map(_identity, accepted))
        end = next((n for n, message in enumerate(self.messages) if _identity(message) in known), None)
        return [*(message for message in self.messages[:end] if OUR_MARK not in message), *accepted]

    @property
    def _is_continued(self) -> bool:
        return str(self._first.get("prompt")).startswith(_CONTINUATION)

    @property
    def _window(self) -> int:
        return int(_runtime(self._latest or {}, "limits", "promptTokenBudget") or 0)

    @property
    def _shows_own_messages(self) -> bool:
        """Whether the later calls hold the turn's own messages, as in a run that is not committed as one turn."""
        return self._latest is not None and "prompt" not in self._latest

    def _add_own_messages(self) -> None:
        if self._latest is None or not self._shows_own_messages:
            return
        latest, known = self._latest["messages"], set(map(_identity, self.messages))
        earlier = (n for n, message in enumerate(latest) if message.get(OUR_MARK) or _identity(message) in known)
        start = max(earlier, default=-1) + 1
        self.places += range(len(self.messages) + start, len(self.messages) + len(latest))
        self.messages += latest[start:]

    def _restore(self, request: str) -> None:
        """Puts back the message that began the turn, which OpenClaw no longer loads once the turn is long."""
        place = next((n for n, message in enumerate(self.messages) if message["role"] == "assistant"), None)
        if place is not None and request and not request.startswith(_CONTINUATION):
            time = self.messages[place].get("timestamp")
            message = {"role": "user", "content": request, "timestamp": time, OUR_MARK: True}
            self.messages.insert(place, message)
            self.places.insert(place, message)


def _identity(message: Json) -> tuple[Any, Any]:
    return message["role"], message.get("timestamp")


def _runtime(call: Json, table: str, key: str) -> Any:
    return ((call.get("runtimeSettings") or {}).get(table) or {}).get(key)
