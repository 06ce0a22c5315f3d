"""Rebuilding each request of a recorded run under each strategy, with no model.

`script` finds the requests of a recording and `needs` what each reply went on to use. `play` sends the script through
the real core, in `workers` if it is long, and `billing` prices it. `comparison` adds up and `advice` recommends.
`summary`, `figures` and `page` show the result.
"""
