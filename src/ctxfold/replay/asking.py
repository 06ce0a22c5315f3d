"""The quiz's calls to a model. Each reply is a set of labelled texts, and is kept so that it is paid for once."""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from ctxfold.core import NOTES_TOKENS
from ctxfold.errors import ConfigError, ModelError
from ctxfold.formats.catalog import model_facts
from ctxfold.models.summarizer.clients import client_for
from ctxfold.prices import RELATIVE, prices_of
from ctxfold.settings import Settings
from ctxfold.text.files import private_file
from ctxfold.text.json_codec import encode_json, json_or
from ctxfold.text.tokens import tokenizer

Ask = Callable[..., dict[str, str]]  # from a prompt's name, the labels that are wanted and the prompt's fields

REPLY_TOKENS, ATTEMPTS = 8000, 2
_USUAL_TOKENS = {"summary": NOTES_TOKENS, "questions": 35, "answers": 35, "marks": 1}  # of each labelled text
_LABEL = re.compile(r"^[ \t*#>-]*([QAMS]\d+)\**[:：]\**", re.MULTILINE)
_MARK = re.compile(r"\W*?(0?\.5|[01](?:\.0)?)(?!\.?\d)")


class QuizModel:
    def __init__(self, name: str, settings: Settings, folder: Path | None) -> None:
        if not re.fullmatch(r"(openai|anthropic):\s*\S.*", name):
            raise ConfigError(f"--quiz must be 'openai:MODEL' or 'anthropic:MODEL', not {name!r}")
        self.name, self.folder = name.partition(":")[2].strip(), folder or user_cache_path("ctxfold", False) / "quiz"
        self.facts = model_facts(self.name, None)
        is_stated = settings.summarizer_window != Settings().summarizer_window or not self.facts.window
        window = settings.summarizer_window if is_stated else self.facts.window or 0
        self._reply_tokens = min(REPLY_TOKENS, window // 4)
        self.room = window - self._reply_tokens  # for a history
        self.calls = 0
        self.on_call: Callable[[int], None] = lambda calls: None
        self._client = client_for(replace(settings, summarizer=name))
        self._identity = (name, settings.summarizer_base_url, settings.summarizer_extra_body)

    def ask(self, kind: str, labels: Sequence[str], **fields: str) -> dict[str, str]:
        if found := self.kept(prompt := _prompt(kind, fields)):
            return found
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.on_call(self.calls)
        for _ in range(ATTEMPTS):
            reply = asyncio.run(self._client.ask(prompt, self._reply_tokens))
            if not reply.cut_short and set(labels) <= (found := _labelled(reply.text, kind)).keys():
                with private_file(self._file(prompt)) as stream:
                    stream.buffer.write(encode_json(found))
                self.calls += 1
                return found
        fault = "was cut short" if reply.cut_short else f"did not have the form that was asked for: {reply.text[:80]!r}"
        raise ModelError(f"--quiz: asked twice for the {kind}, {self.name}'s reply {fault}. Earlier replies are kept.")

    def kept(self, prompt: str) -> dict[str, str]:
        return (json_or(file.read_bytes()) if (file := self._file(prompt)).is_file() else None) or {}

    def _file(self, prompt: str) -> Path:
        return self.folder / f"{fingerprint([*self._identity, prompt])}.json"


class Estimate:
    """Stands in for the model, with texts of the usual length, and adds up the calls that have no kept reply."""

    def __init__(self, model: QuizModel) -> None:
        self._model, self._prices = model, prices_of(model.name, 0)
        self._costs: dict[str, tuple[int, float]] = {}  # tokens and dollars, by prompt

    def ask(self, kind: str, labels: Sequence[str], **fields: str) -> dict[str, str]:
        if found := self._model.kept(prompt := _prompt(kind, fields)):
            return found
        tokens = round(tokenizer().count(prompt) * self._model.facts.margin)
        self._costs[prompt] = tokens, self._prices.of_request(tokens, 0, len(labels) * _USUAL_TOKENS[kind])
        text = "1" if kind == "marks" else fingerprint(prompt)[:6] + " word" * _USUAL_TOKENS[kind]
        return dict.fromkeys(labels, text)

    def totals(self) -> tuple[int, int, float | None]:
        """The calls, their input tokens, and their cost in dollars if the model's prices are listed."""
        tokens, cost = (sum(call[part] for call in self._costs.values()) for part in (0, 1))
        return len(self._costs), int(tokens), None if self._prices.source == RELATIVE.source else cost


def fingerprint(value: object) -> str:
    return hashlib.sha256(encode_json(value)).hexdigest()


def _prompt(kind: str, fields: dict[str, str]) -> str:
    """No text can close the tag that it stands in."""
    template = files("ctxfold.replay").joinpath("prompts", f"{kind}.txt").read_text(encoding="utf-8")
    return template.format(**{name: text.replace(f"</{name}", f"&lt;/{name}") for name, text in fields.items()})


def _labelled(reply: str, kind: str) -> dict[str, str]:
    parts = _LABEL.split(reply)
    found = {label: text.strip() for label, text in zip(parts[1::2], parts[2::2], strict=True)}
    if kind == "marks":
        return {label: mark[1] for label, text in found.items() if (mark := _MARK.match(text))}
    return {"S1": reply.strip()} if kind == "summary" and reply.strip() else found
