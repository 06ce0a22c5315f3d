"""Why a request for a model went to the upstream without being fitted. The log and a response header say it."""

from __future__ import annotations

import re
from enum import StrEnum

from ctxfold.errors import BudgetError, InputError, StoreError
from ctxfold.formats import APIS

UNFITTED_HEADER = b"x-ctxfold-unfitted"
_KEYS = "|".join(api.history_key for api in APIS.values())
_HISTORY = re.compile(rf'"(?:{_KEYS})"\s*:\s*\[\s*{{'.encode())  # inside a text, the quotes would be escaped


class Unfitted(StrEnum):
    DISABLED = "disabled"
    SHADOW = "shadow"
    UNKNOWN_ROUTE = "unknown-route"
    INVALID_REQUEST = "invalid-request"
    NO_HISTORY = "no-history"
    HISTORY_AT_PROVIDER = "history-at-provider"
    NO_BUDGET = "no-budget"
    OVER_BUDGET = "over-budget"
    STORE_FAILED = "store-failed"
    INTERNAL_ERROR = "internal-error"


def reason_for(error: Exception) -> Unfitted:
    match error:
        case BudgetError():
            return Unfitted.OVER_BUDGET
        case StoreError():
            return Unfitted.STORE_FAILED
        case InputError():
            return Unfitted.INVALID_REQUEST
    return Unfitted.INTERNAL_ERROR


def holds_history(content_type: str, body: bytes) -> bool:
    """Whether a body sent to a route that we do not know looks like a request for a model."""
    return "json" in content_type.lower() and _HISTORY.search(body) is not None
