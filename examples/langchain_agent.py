"""A LangChain agent whose requests stay within 3,000 tokens.

pip install '.[langchain]' langchain-openai
OPENAI_API_KEY=... python examples/langchain_agent.py
"""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from ctxfold.integrations.langchain import FoldMiddleware


def lookup(order: int) -> str:
    """Look up an order."""
    return f"Order {order}\n" + "\n".join(f"Crate {order}-{n} was weighed and moved to bay {n % 7}." for n in range(25))


fold = FoldMiddleware(budget=3000)
model = ChatOpenAI(model="gpt-6.1-sol", use_responses_api=True)
agent = create_agent(model, [lookup], middleware=[fold], checkpointer=InMemorySaver())

questions = ["Never ship anything to Rotterdam.", *(f"Look up order {order}." for order in range(1, 13))]
for question in questions:
    state = agent.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": "desk"}})
    reply = state["messages"][-1]
    print(f"{reply.usage_metadata['input_tokens']:>5} tokens in: {reply.text}")
