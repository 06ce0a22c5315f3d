"""Rebuilding each request of a recorded run under each strategy, with no model.

`script` finds the requests of a recording and `needs` what each reply went on to use. `play` sends the script through
a real Conversation, `billing` prices it, and `comparison` adds up and recommends. `summary`, `figures` and `page`
show the result.
"""
