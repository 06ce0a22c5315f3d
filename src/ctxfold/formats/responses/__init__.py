"""OpenAI Responses: a flat list of items, in which one reply is spread over reasoning, a message and calls."""
