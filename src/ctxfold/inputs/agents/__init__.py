"""The session logs that coding agents write, read as one history.

The history is the branch that the session ended on. Where the agent compacted it, the original messages are read and
its summary is not, because ctxfold is to do that work.
"""

from __future__ import annotations

from collections.abc import Sequence

from ctxfold.inputs.agents import claude_code, codex, pi
from ctxfold.inputs.agents.log import AgentLog, Notes, parse_lines

__all__ = ["AgentLog", "read_agent_log"]

_READERS = (
    (claude_code.recognizes, claude_code.read),
    (codex.recognizes, codex.read),
    (pi.recognizes, pi.read),
)


def read_agent_log(lines: Sequence[str]) -> AgentLog | None:
    """None if the lines are no Claude Code, Codex or pi/OpenClaw log. What cannot be read is skipped, with a warning.

    Split the text at line feeds only: `str.splitlines` also splits at characters that JSON leaves unescaped.
    """
    notes = Notes()
    entries = parse_lines(lines, notes)
    for entry in entries:
        for recognizes, read in _READERS:
            if recognizes(entry):
                return read(entries, notes)
    return None
