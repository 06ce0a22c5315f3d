"""An agent of the OpenAI Agents SDK whose requests stay within 3,000 tokens.

pip install '.[openai-agents]'
OPENAI_API_KEY=... python examples/openai_agents_agent.py
"""

from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool

from ctxfold.integrations.openai_agents import FoldFilter


@function_tool
def lookup(order: int) -> str:
    """Look up an order."""
    return f"Order {order}\n" + "\n".join(f"Crate {order}-{n} was weighed and moved to bay {n % 7}." for n in range(25))


fold = FoldFilter(budget=3000)
agent = Agent("Order desk", model="gpt-6.1-sol", tools=[lookup, fold.recall_tool])
session = SQLiteSession("desk")
config = RunConfig(call_model_input_filter=fold.for_conversation(session.session_id))

questions = ["Never ship anything to Rotterdam.", *(f"Look up order {order}." for order in range(1, 13))]
for question in questions:
    result = Runner.run_sync(agent, question, session=session, run_config=config)
    print(f"{result.raw_responses[-1].usage.input_tokens:>5} tokens in: {result.final_output}")
