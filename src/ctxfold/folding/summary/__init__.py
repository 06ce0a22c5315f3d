"""The extractive summary: what was asked, found, finished and left open, in the conversation's own sentences."""

from ctxfold.folding.summary.summary import Summary

__all__ = ["Summary"]
