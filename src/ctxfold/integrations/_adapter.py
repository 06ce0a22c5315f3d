"""What the adapters of all frameworks offer alike."""

from __future__ import annotations

from typing import Any, Self

from ctxfold.conversation import Config, Conversation
from ctxfold.integrations._conversations import MAX_OPEN, Conversations
from ctxfold.settings.loading import load_settings


class Adapter:
    def __init__(self, *, max_open: int = MAX_OPEN, config: Config | None = None, **settings: Any) -> None:
        """Where one adapter serves many people, `user` may be a function from a conversation's id to its user."""
        user_of = settings.pop("user") if callable(settings.get("user")) else None
        self._conversations = Conversations(load_settings(config, **settings), max_open, user_of)

    def conversation(self, id: str) -> Conversation:
        """The conversation with this id, to pin, search, expand or delete."""
        return self._conversations.named(id)

    def close(self) -> None:
        """Close the store, and forget the conversations that were only in memory."""
        self._conversations.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
