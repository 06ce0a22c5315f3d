"""The working set: what an agent needs at hand to make its next edit without reading everything again."""

from ctxfold.folding.working.leftovers import leftovers
from ctxfold.folding.working.working_set import WorkingSet, shows_failure

__all__ = ["WorkingSet", "leftovers", "shows_failure"]
