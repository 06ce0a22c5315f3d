"""Asking an OpenAI Agents run's own model for notes, for `summarizer="same"`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from agents import ItemHelpers, ModelTracing, RunConfig, RunContextWrapper
from agents.run import CallModelData
from agents.run_internal import turn_preparation
from agents.run_internal.prompt_cache_key import model_settings_with_prompt_cache_key

from ctxfold.errors import ConfigError
from ctxfold.history import Json
from ctxfold.models.usage import Reply, output_for_notes

CACHED_SECONDS, POLL_SECONDS = 10, 0.02  # by then the provider has read a request, even if it is still answering


def runner_state() -> dict[str, Any]:
    """The variables of the runner's step that awaits the filter.

    The SDK shows a filter neither the run's model nor its cache key. A guess from the agent alone could send the
    conversation to another provider.
    """
    frame = inspect.currentframe()
    while frame := frame.f_back if frame else None:
        if isinstance(frame.f_locals.get("run_config"), RunConfig) and "all_tools" in frame.f_locals:
            return dict(frame.f_locals)
    raise ConfigError("ctxfold cannot find this run's model: await FoldFilter directly in the run's filter")


def own_model(
    runner: dict[str, Any], data: CallModelData[Any], sent: Sequence[Json]
) -> Callable[[str], Awaitable[Reply]]:
    """A function that sends the request again with a prompt. It calls the model alone, so no tool can run."""
    config, tools, handoffs = runner["run_config"], runner["all_tools"], runner["handoffs"]
    run: RunContextWrapper[Any] = runner["context_wrapper"]
    requests_before = run.usage.requests

    async def ask(prompt: str) -> Reply:
        for _ in range(int(CACHED_SECONDS / POLL_SECONDS)):  # a filter runs before its request, and hears of no reply
            if run.usage.requests > requests_before:
                break
            await asyncio.sleep(POLL_SECONDS)
        model = turn_preparation.get_model(data.agent, config)
        settings = turn_preparation.get_model_settings(data.agent, config, model, has_tools=bool(tools or handoffs))
        key = getattr(runner.get("prompt_cache_key_resolver"), "_generated_key", None)
        settings = replace(
            model_settings_with_prompt_cache_key(settings, key),
            tool_choice=settings.tool_choice if settings.tool_choice in ("auto", "none") else None,
            max_tokens=output_for_notes(settings.max_tokens),
        )
        response = await model.get_response(
            data.model_data.instructions,
            cast(Any, [*sent, {"role": "user", "content": prompt}]),
            settings,
            tools,
            None,
            handoffs,
            ModelTracing.DISABLED,
            previous_response_id=None,
            conversation_id=None,
            prompt=runner.get("prompt_config"),
        )
        text = "".join(filter(None, map(ItemHelpers.extract_last_text, response.output)))
        calls = any(item.type.endswith("_call") for item in response.output)
        return Reply(text, usage=response.usage, calls_a_tool=calls)

    return ask
