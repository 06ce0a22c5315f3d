"""The working set: what an agent needs at hand to make its next edit without reading everything again."""

from ctxfold.folding.working.calls import concerns_a_file
from ctxfold.folding.working.working_set import WorkingSet

__all__ = ["WorkingSet", "concerns_a_file"]
