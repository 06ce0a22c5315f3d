"""The session logs that coding agents write. Each module reads one agent's.

The history is the branch that the session ended on. Where the agent compacted it, the original messages are read and
its summary is not, because ctxfold is to do that work. What the agents' own texts look like is in their profiles.
"""
