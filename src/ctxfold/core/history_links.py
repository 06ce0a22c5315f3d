"""Finding the conversation of a request that names none, by its history. The proxy and the adapters both do it so.

Each request leaves a *link* in the store, which names its conversation and stands at a hash of its history. The
next request looks for one at each place where an earlier request could have ended, the latest first.

- A link stands at the history *through its last reply*, because many clients rewrite what follows that: they
  append a reminder, or wrap the question in search results, and send neither again. If there is no reply yet, or
  another chat has that place, it stands at the whole history.
- Only one request may go on from a link. A second one is another chat that opened alike, and gets a conversation
  of its own. So a greeting or a few-shot template never gathers strangers in one log.
- Once a conversation has been folded its links are *shared*: a second request from there is an edit or a fork,
  and should keep the folds. It becomes a branch, and recall never leaves its branch.
- Where the chats are one user's memory, an edit must be a branch, or what it replaced would be remembered. Another chat
  that opens alike gives itself away by sending the first request again. That marks the link as *alike*, and so on for
  as long as the two agree. Any request may go on from a link without that mark, and only one from a link with it.
- A request that gets another conversation than its links name is a *fork*: what is forgotten in one goes from both.
- A client that sends a sliding window continues no earlier request from its start. So a request that starts afresh
  also leaves a link at a hash of just its last few messages, which the next window still holds. That window becomes
  a branch from the root: the store keeps its text once, and it draws on nothing that it does not hold itself.
- An agent that compacts keeps its last messages after its summary, so each request of a known agent leaves such a link.
  A compacted history may draw on what it dropped. So it follows no link of a first request, which may be all template.
- Where an agent rebuilds its history on every turn, only the turns are hashed, without the text that it puts between.
"""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import NamedTuple

import msgspec

from ctxfold.core.memory.blurring import blurred_digest
from ctxfold.core.memory.erasing import note_fork
from ctxfold.formats import Api, is_system
from ctxfold.formats.blocks import as_blocks, texts_in
from ctxfold.history import Json, Message, Role, Voice
from ctxfold.reading.profiles import is_marked, profile_of
from ctxfold.reading.voices import holds_summary, voice_of
from ctxfold.report import Report
from ctxfold.stores.base import OWN_NAMESPACE, Record, Store, StoredConversation
from ctxfold.text.json_codec import encode_json

MOST_STEPS_BACK = 64  # replies; each costs a read of the store
WINDOW_OVERLAP = 4  # messages that two windows must share; fewer serve smaller windows, and match more strangers
MOST_SLIDES = 64  # then a new conversation starts, since each window adds a record for each of its messages
SUMMARY_PLACES = 32  # messages; Codex puts its summary after the user's latest messages, and aider after its examples
_MOST_DIGESTS = 100_000
_digests: dict[int, bytes] = {}


def quick_digest(message: Json) -> bytes:
    """A message's blurred digest, cached by its JSON, which is far faster to write. Every turn needs them all."""
    key = hash(encode_json(message))
    if (known := _digests.get(key)) is None:
        if len(_digests) >= _MOST_DIGESTS:
            _digests.clear()
        known = _digests[key] = blurred_digest(message).encode()
    return known


def _quick_digests(messages: Sequence[Json]) -> list[bytes]:
    """`quick_digest` of each message, with no Python call for those that are cached."""
    try:
        cached = list(map(_digests.get, map(hash, map(msgspec.json.encode, messages))))
    except UnicodeEncodeError:  # a lone surrogate
        return list(map(quick_digest, messages))
    return [known or quick_digest(message) for known, message in zip(cached, messages, strict=True)]


class _Place(NamedTuple):
    """A point of a history at which a request may have ended, as the two keys that its link could have."""

    through_reply: str | None
    whole: str
    overlap: Sequence[bytes]  # the digests of the messages up to its last reply; empty if they are too few


def _is_notice(message: Json) -> bool:
    text = "".join(str(block.get("text", "-")) for block in as_blocks(message.get("content")))
    return voice_of(Message(message, Role.USER, 0, text), None) is Voice.NOTICE


def _from_summary(history: Sequence[Json]) -> list[Json] | None:
    """If the agent has compacted its history: the summary, without what it puts before that, and all that follows."""
    for index, message in enumerate(history[:SUMMARY_PLACES]):
        if message.get("role") == "user" and (summary := next(filter(holds_summary, texts_in(message)), None)):
            return [{"role": "user", "content": summary}, *history[index + 1 :]]
    return None


def _turns_of(history: Sequence[Json], agent: str) -> list[Json]:
    """The history without system messages, and without each standing text and the fixed reply that follows it."""
    standing = {i for i, message in enumerate(history) if is_marked(next(texts_in(message), ""), "standing", agent)}
    return [message for i, message in enumerate(history) if not (is_system(message) or standing & {i, i - 1})]


def _places(namespace: str, api: Api, history: Sequence[Json]) -> list[_Place]:
    """The latest places, oldest first. The system prompt is not hashed, since it often holds the time."""
    messages = list(dropwhile(is_system, history))
    opening = next((index for index, message in enumerate(messages) if api.is_reply(message)), len(messages))
    if opening > 1 and _is_notice(messages[opening - 1]):  # a first request has no reply to stand at
        del messages[opening - 1]
    digests = _quick_digests(messages)
    # Where each of the latest replies begins and ends. One at the very end is for the model to continue: it has no end.
    edges = (i for i in range(len(messages) - 1, 0, -1) if api.is_reply(messages[i]) != api.is_reply(messages[i - 1]))
    chain, done = hashlib.sha256(encode_json([namespace, api.format])), 0
    places: list[_Place] = []
    through_reply, overlap = None, list[bytes]()
    for edge in (*reversed(list(islice(edges, 2 * MOST_STEPS_BACK + 1))), len(messages)):
        chain.update(b"".join(digests[done:edge]))
        here, done = chain.hexdigest()[:32], edge
        if edge == len(messages) or api.is_reply(messages[edge]):
            places.append(_Place(through_reply, here, overlap))
        else:
            through_reply = f"{here}+"
            overlap = digests[edge - WINDOW_OVERLAP : edge] if edge >= WINDOW_OVERLAP else []
    return places


@dataclass(frozen=True, slots=True)
class _Link:
    stored: StoredConversation
    records: list[Record]

    @property
    def conversation(self) -> str:
        return str(self.records[0]["conversation"])

    @property
    def request(self) -> str:
        return str(self.records[0]["request"])

    @property
    def shared(self) -> bool:
        return any(record.get("shared") for record in self.records)

    @property
    def taken_by(self) -> str | None:
        return next((record["by"] for record in self.records if record["kind"] == "taken"), None)

    @property
    def slides(self) -> int:
        """How many windows its conversation has had. 0 for a link that stands at a whole history."""
        return int(self.records[0].get("slides", 0))

    @property
    def is_first(self) -> bool:
        return bool(self.records[0].get("first", True))

    @property
    def is_trace(self) -> bool:
        """No request goes on from it. It only tells a chat that begins to slide where it came from."""
        return bool(self.records[0].get("trace"))

    @property
    def is_alike(self) -> bool:
        return any(record["kind"] == "alike" for record in self.records)

    def is_of(self, place: _Place) -> bool:
        return self.request == place.whole


class ConversationFinder:
    """Finds or starts the conversation of one request."""

    def __init__(
        self,
        store: Store,
        namespace: str,
        api: Api,
        history: Sequence[Json],
        agent: str = "",
        *,
        has_user: bool = False,
    ) -> None:
        if profile_of(agent).rebuilds_history:
            history = _turns_of(history, agent)
        compacted = _from_summary(history) if agent else None
        self._is_agent, self.has_compacted = bool(agent), compacted is not None
        self._store, self._scope = store, encode_json([namespace, api.format])
        self._namespace, self._has_user = namespace, has_user
        self._relatives: set[str] = set()  # the conversations that have held a part of this history
        *self._earlier, self._here = _places(namespace, api, compacted or history)
        self.request = self._here.whole  # a hash of its history
        self.follows = ""  # the same, of the latest earlier request that it holds
        self._unshared: StoredConversation | None = None  # our link, if a fold should make it a shared one

    def peek(self, *, any_branch: bool = False) -> str | None:
        """The conversation, if there is one, found without writing. With `any_branch`, also if it has gone on."""
        link = self._at(self._here) or self._latest()[0]
        self._relatives = {link.conversation} if link else set()
        return link.conversation if link and (any_branch or link.is_of(self._here) or self._admits(link)) else None

    def find_or_start(self, otherwise: str | None = None) -> str:
        """The conversation, or else the one given or a new one. A link to it is stored for the next request."""
        while True:  # a write fails only after someone else's, which the next pass reads
            own, nearest = self._at(self._here), self._nearest()
            self._relatives = {link.conversation for link in (own, *nearest) if link}
            held = [own] if own and own.is_of(self._here) else nearest
            self.follows = next((link.request for link in held if not link.slides), "")
            if own and self._has_user and not own.is_alike and (not nearest or nearest[0].is_alike):
                own.stored.append(len(own.records), [{"kind": "alike"}])
                continue
            if own and (self._is_open(own) or own.is_of(self._here)):
                # After the chat has gone on, the same request is more likely another chat's opening than a retry.
                is_same = self._is_open(own) or not own.taken_by
                return own.conversation if is_same else self._forked(f"{own.conversation}-alike")
            before = next((link for link in nearest if link.slides < MOST_SLIDES and self._admits(link)), None)
            if before and not (before.shared or before.taken_by or self._take(before)):
                continue
            if conversation := self._store_link(before, otherwise, key_in_use=own is not None):
                return self._forked(conversation)

    def _forked(self, conversation: str) -> str:
        if not self._has_user and (others := self._relatives - {conversation}):
            note_fork(self._store, self._namespace, conversation, others)
        return conversation

    def forgotten_elsewhere(self, conversation: str) -> set[str]:
        """The hashes of what was forgotten in the other conversations that this history has been in."""
        others = (self._store.conversation(self._namespace, id) for id in self._relatives - {conversation})
        return {text for other in others for note in other.read_kinds(["forgotten"]) for text in note.get("texts", ())}

    def share_if_folded(self, report: Report) -> None:
        """Lets any request go on from this one, once there is a fold to keep."""
        if self._unshared and report.tokens_after < report.tokens_before:
            self._unshared.append(1, [{"kind": "shared", "shared": True}])
            self._unshared = None

    def _admits(self, link: _Link) -> bool:
        return not link.is_trace and (self._is_open(link) or link.taken_by in (None, self._here.whole))

    def _is_open(self, link: _Link) -> bool:
        """Whether any number of requests may go on from it."""
        return not link.is_alike if self._has_user and not link.slides else link.shared

    def _take(self, link: _Link) -> bool:
        return link.stored.append(len(link.records), [{"kind": "taken", "by": self._here.whole}])

    def _store_link(self, before: _Link | None, otherwise: str | None, *, key_in_use: bool) -> str | None:
        conversation = before.conversation if before else otherwise or f"chat-{uuid.uuid4().hex[:16]}"
        shared = bool(before and before.shared)
        stored = self._stored((not key_in_use and self._here.through_reply) or self._here.whole)
        record = {"kind": "signpost", "conversation": conversation, "request": self._here.whole, "shared": shared}
        if not stored.append(0, [record]):
            return None
        self._unshared = stored if before and not shared else None  # a first request may be all template
        may_lose_its_start = before is None or before.slides or self._is_agent
        if self._here.overlap:  # if another chat has that key, it keeps it
            slides = before.slides + 1 if before else 1
            window = {**record, "slides": slides, "first": not before, "trace": not may_lose_its_start}
            self._stored(self._window_key(self._here)).append(0, [window])
        return conversation

    def _nearest(self) -> list[_Link]:
        """The links that this request comes after: that of an earlier request, and failing that, those of windows."""
        link, later = self._latest()
        if link and self._admits(link):
            return [link]
        windows = (self._read(self._window_key(place)) for place in reversed(later) if place.overlap)
        nearest = [link] if link else []
        for window in windows:
            if window and not (self.has_compacted and window.is_first):
                nearest.append(window)
                if not window.is_trace:
                    break
        return nearest

    def _latest(self) -> tuple[_Link | None, list[_Place]]:
        """The link of the latest earlier request that this one starts with, and the places after it."""
        for index in reversed(range(len(self._earlier))):
            if link := self._at(self._earlier[index]):
                return link, self._earlier[index + 1 :]
        return None, self._earlier

    def _window_key(self, place: _Place) -> str:
        return hashlib.sha256(b"".join((self._scope, *place.overlap))).hexdigest()[:32] + "~"

    def _at(self, place: _Place) -> _Link | None:
        """The link of the request that ended here, or else of one that differed only after the last reply."""
        near = self._read(place.through_reply) if place.through_reply else None
        return near if near and near.is_of(place) else self._read(place.whole) or near

    def _read(self, key: str) -> _Link | None:
        stored = self._stored(key)
        return _Link(stored, records) if (records := stored.read(0)) else None

    def _stored(self, key: str) -> StoredConversation:
        return self._store.conversation(OWN_NAMESPACE, f"prefix:{key}")
