"""Opening a conversation with a store of its own, quickly if this process closed it a moment ago.

A service opens the conversation for each turn. Closing releases the store, but what was read and counted stays in
memory, so the next opening reads only what others have written since. It is handed to one caller at a time.
"""

from __future__ import annotations

import os
from collections import OrderedDict
from pathlib import Path

from ctxfold.core.open_conversation import OpenConversation
from ctxfold.settings import Settings
from ctxfold.stores import open_store
from ctxfold.stores.base import Store
from ctxfold.stores.pool import process_lock

# More lets more conversations reopen quickly. A token of history takes about 40 bytes, and so does a passage
# of the user's other chats.
MOST_KEPT, MOST_KEPT_TOKENS = 256, 2_000_000

_Key = tuple[str, str, str]
_kept: OrderedDict[_Key, OwnedConversation] = OrderedDict()  # the longest closed first


class OwnedConversation(OpenConversation):
    """It closes its store."""

    def __init__(self, store: Store, id: str, settings: Settings, key: _Key | None) -> None:
        super().__init__(store, id, settings)
        self.own_store, self.settings, self._key, self.tokens = store, settings, key, 0

    @classmethod
    def open(cls, id: str, settings: Settings) -> OwnedConversation:
        key = _key_of(id, settings)
        with process_lock:
            kept = _kept.pop(key, None) if key else None
        if kept and kept.settings != settings:
            kept = None
        store = kept.own_store if kept else open_store(settings.store)
        try:
            return kept if kept and kept.resume() else cls(store, id, settings, key)
        except BaseException:
            store.close()
            raise

    def resume(self) -> bool:
        self.own_store.reopen()
        return self._state.resume()

    def close(self) -> None:
        state = self._state
        super().close()
        with state.call():
            state.store.close()
            state.suspend()
            sent = state.journal.log.sent
        if self._key and sent:
            with process_lock:
                _kept[self._key], self.tokens = self, sent.before + state.memory.passages_held
                while len(_kept) > MOST_KEPT or sum(it.tokens for it in _kept.values()) > MOST_KEPT_TOKENS:
                    _kept.popitem(last=False)


def _key_of(id: str, settings: Settings) -> _Key | None:
    if settings.store in (None, ":memory:"):
        return None
    location = os.fspath(settings.store or "")
    if "://" in location:  # libpq completes a URL from these
        return repr([location, *(it for it in os.environ.items() if it[0].startswith("PG"))]), settings.namespace, id
    try:
        return str(Path(location).expanduser().resolve()), settings.namespace, id
    except (OSError, ValueError, RuntimeError):  # opening the store says why
        return None
