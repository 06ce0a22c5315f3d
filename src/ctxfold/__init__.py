"""Fit an LLM agent's history to a token budget, without losing it or breaking the prompt cache."""

from ctxfold.cold import Hit
from ctxfold.conversation import Conversation, fit
from ctxfold.driver import Pin
from ctxfold.errors import BudgetError, ConfigError, CtxfoldError, InputError, RefError, StoreError
from ctxfold.report import Report, Result

__all__ = [
    "BudgetError",
    "ConfigError",
    "Conversation",
    "CtxfoldError",
    "Hit",
    "InputError",
    "Pin",
    "RefError",
    "Report",
    "Result",
    "StoreError",
    "fit",
]
