"""A chat on the openai SDK in which the model can look up what was folded.

    OPENAI_API_KEY=... python examples/recall_loop.py [MODEL]

Each line of input is a message. Set OPENAI_BASE_URL for another server.
"""

import sys

from openai import OpenAI

import ctxfold

MOST_LOOKUPS = 5


def answer(client: OpenAI, model: str, chat: ctxfold.Conversation, text: str) -> str:
    tool, usage = chat.recall_tool, None
    chat.append({"role": "user", "content": text})
    for lookups in range(MOST_LOOKUPS + 1):
        request = chat.fit(tools=[tool.definition("openai")], usage=usage)
        reply = client.chat.completions.create(
            model=model,
            messages=request.messages,
            tools=request.tools,
            tool_choice="auto" if lookups < MOST_LOOKUPS else "none",
        )
        message, usage = reply.choices[0].message, reply.usage
        chat.append(message)
        if not message.tool_calls:
            break
        for call in message.tool_calls:
            chat.append({"role": "tool", "tool_call_id": call.id, "content": tool(call.function.arguments)})
    return message.content or ""


def main() -> None:
    client, model = OpenAI(), sys.argv[1] if len(sys.argv) > 1 else "gpt-4.1-mini"
    with ctxfold.Conversation("recall-loop", store="memory.db", model=model, budget=4000) as chat:
        for line in sys.stdin:
            if line.strip():
                print(answer(client, model, chat, line.strip()), flush=True)


if __name__ == "__main__":
    main()
