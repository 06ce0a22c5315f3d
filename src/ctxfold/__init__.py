"""Fit an LLM agent's history to a token budget, without losing it or breaking the prompt cache."""

from importlib import import_module
from typing import TYPE_CHECKING

from ctxfold.errors import BudgetError, ConfigError, CtxfoldError, InputError, RefError, StoreError

# Loaded when first used, so that the command line starts quickly.
_HOMES = {
    "Conversation": "conversation",
    "Hit": "core",
    "Memory": "memory",
    "MemoryEntry": "core",
    "Pin": "core",
    "Report": "report",
    "Result": "report",
    "ToolOutput": "reducers",
    "fit": "conversation",
    "delete_user": "management",
    "export_conversations": "management",
    "import_conversations": "management",
    "list_conversations": "management",
}

if TYPE_CHECKING:
    from ctxfold.conversation import Conversation, fit
    from ctxfold.core import Hit, MemoryEntry, Pin
    from ctxfold.management import delete_user, export_conversations, import_conversations, list_conversations
    from ctxfold.memory import Memory
    from ctxfold.reducers import ToolOutput
    from ctxfold.report import Report, Result
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ctxfold' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"ctxfold.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "BudgetError",
    "ConfigError",
    "Conversation",
    "CtxfoldError",
    "Hit",
    "InputError",
    "Memory",
    "MemoryEntry",
    "Pin",
    "RefError",
    "Report",
    "Result",
    "StoreError",
    "ToolOutput",
    "delete_user",
    "export_conversations",
    "fit",
    "import_conversations",
    "list_conversations",
]
