"""The shapes in which chat products and frameworks save a conversation. Each module reads one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ctxfold.inputs.entries import objects
from ctxfold.inputs.exports import chatgpt, claude_ai, langchain, opencode, sharegpt, vercel
from ctxfold.inputs.source import Input

# These recognize and read an object that holds a conversation.
_OF_CONVERSATIONS = (chatgpt, claude_ai, opencode)
# These recognize one message, and read a list.
_OF_MESSAGES = (sharegpt, langchain, vercel)


def is_export(value: Any) -> bool:
    return isinstance(value, dict) and any(reader.recognizes(value) for reader in _OF_CONVERSATIONS)


def read_export(value: Any) -> Input:
    history: Input = next(reader for reader in _OF_CONVERSATIONS if reader.recognizes(value)).read(value)
    return history


def is_foreign_message(value: Any) -> bool:
    return isinstance(value, dict) and any(reader.recognizes(value) for reader in _OF_MESSAGES)


def read_foreign_messages(messages: Sequence[Any]) -> Input | None:
    """None if no message shows a sign of these shapes."""
    readers = (reader for message in objects(messages) for reader in _OF_MESSAGES if reader.recognizes(message))
    return reader.read(messages) if (reader := next(readers, None)) else None
