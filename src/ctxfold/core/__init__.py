"""The one place where store, models and planner meet.

Every way in uses the names below, and imports no module of this package. Start reading at `OpenConversation.fit`.
"""

from ctxfold.core.cache import ConversationCache
from ctxfold.core.comparison import Exchange, cost_of, input_without_ctxfold
from ctxfold.core.fit_request import FitRequest, Fitted
from ctxfold.core.history_links import ConversationFinder, quick_digest
from ctxfold.core.journal import read_log
from ctxfold.core.memory.control import MemoryControl, MemoryEntry
from ctxfold.core.memory.erasing import ENTRIES_PREFIX, delete_conversation, delete_user, prune
from ctxfold.core.memory.memory_tool import MemoryTool
from ctxfold.core.memory.rewriting import ErasedText
from ctxfold.core.memory.transfer import MOST_LINE_CHARACTERS, checked_export, export_lines, import_conversations
from ctxfold.core.open_conversation import OpenConversation, log_once
from ctxfold.core.pins import Pin
from ctxfold.core.queueing import store_deadline
from ctxfold.core.recall_tool import FULL_ANSWER_BUDGET, RecallTool, Tool
from ctxfold.core.reopening import OwnedConversation
from ctxfold.core.search import Hit
from ctxfold.core.stats import Event, Totals, read_events
from ctxfold.core.stored_request import LastRequest, last_request
from ctxfold.folding.costs import NOTES_TOKENS
from ctxfold.folding.limits import DEFAULT_BUDGET, LEAST_AGENT_BUDGET, agent_budget, stated_budget

__all__ = [
    "DEFAULT_BUDGET",
    "ENTRIES_PREFIX",
    "FULL_ANSWER_BUDGET",
    "LEAST_AGENT_BUDGET",
    "MOST_LINE_CHARACTERS",
    "NOTES_TOKENS",
    "ConversationCache",
    "ConversationFinder",
    "ErasedText",
    "Event",
    "Exchange",
    "FitRequest",
    "Fitted",
    "Hit",
    "LastRequest",
    "MemoryControl",
    "MemoryEntry",
    "MemoryTool",
    "OpenConversation",
    "OwnedConversation",
    "Pin",
    "RecallTool",
    "Tool",
    "Totals",
    "agent_budget",
    "checked_export",
    "cost_of",
    "delete_conversation",
    "delete_user",
    "export_lines",
    "import_conversations",
    "input_without_ctxfold",
    "last_request",
    "log_once",
    "prune",
    "quick_digest",
    "read_events",
    "read_log",
    "stated_budget",
    "store_deadline",
]
