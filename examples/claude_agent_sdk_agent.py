"""A Claude Agent SDK program. It has no word of ctxfold: the SDK hands its environment on to Claude Code.

pip install '.[proxy]' claude-agent-sdk
ANTHROPIC_API_KEY=... ctxfold run -- python examples/claude_agent_sdk_agent.py "What do the notes say?"
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query


async def main(prompt: str) -> None:
    options = ClaudeAgentOptions(model="claude-opus-5-5", allowed_tools=["Read", "Glob", "Grep"])
    async for message in query(prompt=prompt, options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(main(sys.argv[1]))
