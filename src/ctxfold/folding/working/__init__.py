"""The working set: files as they stand and the agent's plan, for making the next edit without reading again."""

from ctxfold.folding.working.working_set import WorkingSet

__all__ = ["WorkingSet"]
