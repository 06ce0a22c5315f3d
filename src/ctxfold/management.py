"""Listing, exporting, importing and deleting what a store holds, for one user or for all."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO

from ctxfold import core
from ctxfold.conversation import Config
from ctxfold.errors import ConfigError, InputError, StoreError
from ctxfold.settings import Settings
from ctxfold.settings.loading import load_settings
from ctxfold.stores import open_store
from ctxfold.stores.base import OWN_NAMESPACE, Listing, Store
from ctxfold.stores.namespaces import no_such_user, require_the_users_namespace
from ctxfold.text.files import private_file


class ImportCounts(NamedTuple):
    added: int  # conversations that are new to the store, or longer than it had them
    unchanged: int


def list_conversations(*, config: Config | None = None, **settings: Any) -> list[Listing]:
    """The conversations in `store`, the latest first. `user` and `namespace` narrow the list."""
    loaded = load_settings(config, **settings)
    namespace = _named_namespace(loaded, settings)
    with existing_store(loaded) as store:
        listings = [
            it for it in store.conversations(namespace, loaded.user) if not it.id.startswith(core.ENTRIES_PREFIX)
        ]
    return [listing for listing in listings if namespace or not listing.namespace.startswith(OWN_NAMESPACE)]


def export_conversations(
    file: str | os.PathLike[str] | TextIO, *, id: str | None = None, config: Config | None = None, **settings: Any
) -> int:
    """Write conversations as JSON Lines, and count them: the one with this `id`, those of `user`, or all.

    An id or a user is looked for in one namespace only, since another tenant may have the same names.
    """
    loaded = load_settings(config, **settings)
    with existing_store(loaded) as store, ExitStack() as stack:
        if id is None and loaded.user is None:
            listings = store.conversations(_named_namespace(loaded, settings))
        else:
            listings = _in_one_namespace(store, loaded, id)
        stream = stack.enter_context(_created(Path(file), loaded)) if isinstance(file, str | os.PathLike) else file
        stream.writelines(core.export_lines(store, listings))
        stream.flush()
    return sum(not listing.namespace.startswith(OWN_NAMESPACE) for listing in listings)


def import_conversations(
    file: str | os.PathLike[str] | IO[Any], *, config: Config | None = None, **settings: Any
) -> ImportCounts:
    """Read an export into `store`, which is made if need be: all of it, or after an error nothing.

    Each conversation keeps its namespace, id and user. What the store has already is left as it is. `redact` masks
    what is added.
    """
    loaded = load_settings(config, **settings)
    _require_store(loaded)
    if "user" in settings or "namespace" in settings:
        raise ConfigError("an import takes its users and namespaces from the file")
    is_path = isinstance(file, str | os.PathLike)
    try:
        with core.checked_export(_lines(file), loaded) as checked, closing(open_store(loaded.store)) as store:
            imported = core.import_conversations(store, checked)
    except InputError as error:
        raise InputError(f"{f'{file}: ' if is_path else ''}{error}. Nothing was imported.") from None
    return ImportCounts(*(sum(not it.namespace.startswith(OWN_NAMESPACE) for it in found) for found in imported))


def delete_user(user: str, *, config: Config | None = None, **settings: Any) -> list[Listing]:
    """Delete all of a user's conversations in one namespace, at once and for good. Returns those that there were."""
    loaded = load_settings(config, user=user, **settings)
    if not user or loaded.user is None:
        raise ConfigError(f"user must be text that is not empty, not {user!r}")
    with existing_store(loaded) as store:
        require_the_users_namespace(store, loaded, settings)
        return core.delete_user(store, loaded.namespace, loaded.user)


@contextmanager
def existing_store(settings: Settings) -> Iterator[Store]:
    """The store that the settings name, which is not created."""
    _require_store(settings)
    with closing(open_store(settings.store, create=False)) as store:
        yield store


def _require_store(settings: Settings) -> None:
    if settings.store in (None, ":memory:"):
        raise ConfigError("no store is named; give --store FILE, or set CTXFOLD_STORE")


def _named_namespace(loaded: Settings, keywords: dict[str, Any]) -> str | None:
    return loaded.namespace if keywords.get("namespace") or loaded.namespace != Settings.namespace else None


def _in_one_namespace(store: Store, settings: Settings, id: str | None) -> list[Listing]:
    if id is None:
        if listings := store.conversations(settings.namespace, settings.user):
            return listings
        raise no_such_user(store, settings)
    listing = store.listing(settings.namespace, id)
    if listing is None or settings.user not in (None, listing.user):
        whose = f" of user {settings.user!r}" if settings.user else ""
        raise StoreError(f"no conversation {id!r}{whose} in namespace {settings.namespace!r}")
    return [listing]


def _created(path: Path, settings: Settings) -> AbstractContextManager[TextIO]:
    """It takes the place of an earlier export only once it is whole."""
    store = Path(settings.store or "").expanduser()
    if path.exists() and "://" not in str(settings.store) and path.samefile(store):
        raise ConfigError(f"{path} is the store itself; export to another file")
    return private_file(path)


def _lines(file: str | os.PathLike[str] | IO[Any]) -> Iterator[str]:
    """As UTF-8, or the Unicode encoding that a byte order mark names. No more of a line is read than is allowed."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(Path(file).open("rb")) if isinstance(file, str | os.PathLike) else file
        if not isinstance(stream.read(0), str):
            buffered = io.BufferedReader(stream)
            stack.callback(buffered.detach)
            stream = io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), errors="surrogateescape")
            stack.callback(stream.detach)
        yield from iter(partial(stream.readline, core.MOST_LINE_CHARACTERS + 1), "")
