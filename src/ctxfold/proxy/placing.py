"""Which namespace and which conversation a request belongs to. This reads the store, and blocks."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from ctxfold.core import ConversationFinder, OpenConversation
from ctxfold.errors import InputError
from ctxfold.proxy.client_request import ClientRequest
from ctxfold.proxy.options import Options
from ctxfold.proxy.owners import namespace_of
from ctxfold.proxy.senders import Side
from ctxfold.settings import Settings
from ctxfold.stores import open_store
from ctxfold.stores.base import Store

LONGEST_MODEL_NAME = 200
SIDE_CONVERSATION = "side"  # the id of a side request that belongs to no stored conversation


@dataclass
class LatestRequest:
    """Where a proxy serves one agent, a summary that follows a side request is of the conversation before that."""

    conversation: str = ""
    was_side: bool = False


@dataclass(frozen=True, slots=True)
class Place:
    settings: Settings  # with the owner's namespace, and the request's user, model and format
    conversation: str
    is_self_contained: bool = False  # stored messages may be another chat's
    forgotten: Collection[str] = ()
    finder: ConversationFinder | None = None  # if it left a link for the next request
    scratch: OpenConversation | None = None  # a side request works on this, and nothing of it is stored

    @property
    def is_stored(self) -> bool:
        return not (self.scratch and self.conversation == SIDE_CONVERSATION)


def settings_for(request: ClientRequest, options: Options, store: Store) -> Settings:
    settings, named = options.settings, request.model
    namespace = settings.namespace
    if not (options.is_personal and request.sender.agent):
        namespace = namespace_of(request.caller, store, namespace, may_write=not request.route.counts)
    ends_soon = request.sender.is_subagent or request.sender.side  # so no fold would have time to pay
    return replace(
        settings,
        fold_on="trigger" if ends_soon and settings.fold_on == "cost" else settings.fold_on,
        trigger=1.0 if request.sender.side else settings.trigger,  # its fold would be thrown away
        cache_ttl=request.api.cache_lifetime(request.body) if settings.cache_ttl is None else settings.cache_ttl,
        summarizer=settings.summarizer if request.caller.pays_for_notes else None,
        namespace=namespace,
        user=request.caller.user if options.memory else None,
        model=settings.model or (named[:LONGEST_MODEL_NAME] if isinstance(named, str) else None) or None,
        format=request.api.format,
        warnings=(),
    )


def place_of(request: ClientRequest, settings: Settings, store: Store, latest: LatestRequest) -> Place:
    if not isinstance(request.history, list) or set(map(type, request.history)) != {dict}:
        raise InputError(f"'{request.api.history_key}' must be a list of objects")
    side = request.sender.side
    if named := request.caller.conversation:
        place = Place(settings, named, is_self_contained=side is Side.APART)
    else:
        place = _by_history(request, settings, store, latest)
    if not request.route.counts:
        latest.was_side = bool(side)
        latest.conversation = latest.conversation if side else place.conversation
    if not side:
        return place
    if place.conversation:
        copy = OpenConversation(store, place.conversation, replace(settings, summarizer=None), access="trial")
        return replace(place, scratch=copy)
    alone = replace(settings, summarizer=None, embedder=None, user=None)
    return replace(
        place, conversation=SIDE_CONVERSATION, scratch=OpenConversation(open_store(None), SIDE_CONVERSATION, alone)
    )


def _by_history(request: ClientRequest, settings: Settings, store: Store, latest: LatestRequest) -> Place:
    agent, side = request.sender.agent, request.sender.side
    finder = ConversationFinder(
        store, settings.namespace, request.api, request.history, agent, has_user=bool(settings.user)
    )
    only_looks = request.route.counts or side
    if only_looks:
        conversation = finder.peek(any_branch=side is Side.APART) or ""
    else:
        conversation = finder.find_or_start(latest.conversation if latest.was_side and finder.has_compacted else None)
    return Place(
        settings,
        conversation,
        is_self_contained=side is Side.APART or not finder.has_compacted,
        forgotten=finder.forgotten_elsewhere(conversation),
        finder=None if only_looks else finder,
    )
