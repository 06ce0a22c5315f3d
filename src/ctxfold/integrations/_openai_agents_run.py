"""All that needs the insides of the OpenAI Agents SDK.

It tells a filter nothing of its run: not its usage, its tools or its model, nor whether the provider holds the history.
So these are read from the variables of the runner's step.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from agents import Handoff, HostedMCPTool, ItemHelpers, ModelTracing, RunConfig, RunContextWrapper, Tool, handoff
from agents.run import CallModelData
from agents.run_internal import prompt_cache_key, turn_preparation

from ctxfold.errors import ConfigError
from ctxfold.history import Json
from ctxfold.models.usage import Reply, output_for_notes, tool_choice_for_notes

CACHED_SECONDS, POLL_SECONDS = 10, 0.02  # by then the provider has read a request, even if it is still answering


class RunnerStep(NamedTuple):
    run: RunContextWrapper[Any]
    tools: list[Tool]
    handoffs: list[Handoff[Any, Any]]
    model: Any  # or its name
    variables: dict[str, Any]  # all of the step's; none if it was not found


async def runner_step(data: CallModelData[Any]) -> RunnerStep:
    """The step that awaits the filter. One that is called in a task of its own can go only by the agent."""
    frame = inspect.currentframe()
    while frame := frame.f_back if frame else None:
        if "all_tools" in (found := frame.f_locals) and isinstance(config := found.get("run_config"), RunConfig):
            model = config.model or data.agent.model
            return RunnerStep(found["context_wrapper"], found["all_tools"], found["handoffs"], model, dict(found))
    agent, run = data.agent, RunContextWrapper(data.context)
    handoffs = [target if isinstance(target, Handoff) else handoff(target) for target in agent.handoffs]
    return RunnerStep(run, await agent.get_all_tools(run), handoffs, agent.model, {})


def own_model(step: RunnerStep, data: CallModelData[Any], sent: Sequence[Json]) -> Callable[[str], Awaitable[Reply]]:
    """A function that sends the request again with a prompt. It calls the model alone, so no tool can run."""
    run, tools, handoffs, _, runner = step
    if not runner:  # a guess from the agent alone could send the conversation to another provider
        raise ConfigError("ctxfold cannot find this run's model: await FoldFilter directly in the run's filter")
    config, requests_before = runner["run_config"], run.usage.requests

    async def ask(prompt: str) -> Reply:
        for _ in range(int(CACHED_SECONDS / POLL_SECONDS)):  # a filter runs before its request, and hears of no reply
            if run.usage.requests > requests_before:
                break
            await asyncio.sleep(POLL_SECONDS)
        model = turn_preparation.get_model(data.agent, config)
        settings = turn_preparation.get_model_settings(data.agent, config, model, has_tools=bool(tools or handoffs))
        key = getattr(runner.get("prompt_cache_key_resolver"), "_generated_key", None)
        is_remote = any(isinstance(tool, HostedMCPTool) for tool in tools)
        settings = replace(
            prompt_cache_key.model_settings_with_prompt_cache_key(settings, key),
            tool_choice=tool_choice_for_notes(settings.tool_choice, has_remote_tools=is_remote),
            max_tokens=output_for_notes(settings.max_tokens, getattr(model, "model", None)),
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
