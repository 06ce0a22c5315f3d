"""A driver with what only the plugin needs. All that reaches into the driver is here."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, partial

from ctxfold.core.driver import Driver
from ctxfold.core.intake import Intake
from ctxfold.formats.catalog import model_facts
from ctxfold.history import Json
from ctxfold.settings import Settings
from ctxfold.stores import open_store

logger = logging.getLogger("ctxfold")


class Chat(Driver):
    def __init__(self, conversation_id: str, settings: Settings) -> None:
        self.warn_once = cache(partial(logger.warning, "%s"))
        self._opened = open_store(settings.store)
        try:
            super().__init__(self._opened.conversation(settings.namespace, conversation_id), settings, self.warn_once)
        except BaseException:
            self._opened.close()
            raise

    @property
    def ratio(self) -> float:
        """The model's tokens for each of ours."""
        model = self.settings.model
        return self._catch_up().ratios.get(model or "") or model_facts(model, self.settings.format).margin

    @property
    def has_lost_its_start(self) -> bool:
        return self._catch_up().dropped > 0

    def keep(self, messages: Sequence[Json]) -> None:
        """Stores a history without fitting it. A fold is safe only on the very messages that the next request has."""
        self._mirror.reflect(messages)
        for log in self._attempts():
            intake = Intake(log, self.settings.format, datetime.now(UTC))
            intake.history(self._mirror, compacted=False)
            if self._store(intake):
                return

    def close(self) -> None:
        super().close()
        self._opened.close()
