"""A Pydantic AI agent whose requests stay within 3,000 tokens.

pip install '.[pydantic-ai]' 'pydantic-ai-slim[openai]'
OPENAI_API_KEY=... python examples/pydantic_ai_agent.py
"""

from pydantic_ai import Agent

from ctxfold.integrations.pydantic_ai import FoldCapability


def lookup(order: int) -> str:
    """Look up an order."""
    return f"Order {order}\n" + "\n".join(f"Crate {order}-{n} was weighed and moved to bay {n % 7}." for n in range(25))


agent = Agent("openai-responses:gpt-6.1-sol", tools=[lookup], capabilities=[FoldCapability(budget=3000)])

history = []
questions = ["Never ship anything to Rotterdam.", *(f"Look up order {order}." for order in range(1, 13))]
for question in questions:
    result = agent.run_sync(question, message_history=history)
    history = result.all_messages()
    print(f"{result.response.usage.input_tokens:>5} tokens in: {result.output}")
