"""Rebuilding each request of a recorded run under each strategy.

`sources` reads the logs, `script` finds their requests and `needs` what each reply went on to use. `play` sends a
script through the real core, in `workers` if it is long, and `billing` prices it. `comparison` adds up and `advice`
recommends. Only `quiz` calls a model, through `asking`. `summary`, `figures` and `page` show the result.
"""
