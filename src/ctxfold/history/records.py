"""What a conversation stores. A request is a pure function of these records and the settings.

This is part of the store's format: a field may be added with a default, and never renamed or removed.
Entries and pins are named by their numbers; 0 means none.

Erasing follows links. A record that quotes messages names them by their refs, such as m12 or c3.m12, in `sources`
(`Recalled.refs`), and goes when one of them goes. A fold, a summary and a digest draw on all that was stored before
them in their conversation, and need no list.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from ctxfold.history import Json


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    pass


class Logged(_Record, frozen=True, tag="message"):
    """A message. Its branch becomes the current one."""

    number: int
    parent: int
    digest: str  # of its content, without cache markers
    role: str
    voice: str
    raw: Json
    format: str | None = None  # None while the history reads the same in every format
    at: str | None = None  # ISO 8601
    stamped: bool = False  # the time was read from a timestamp, so later messages inherit it
    agent: str = ""  # the profile of the agent that sent it
    holds: tuple[str, ...] = ()  # what every fold must find again: "standing", "answer" or "system"
    same_as: int = 0  # an earlier message with the same digest, whose `raw` this one shares and does not repeat
    erased: bool = False  # all or part of it was forgotten, so `raw` is sent, whatever the client's history holds
    masked: bool = False  # `redact` changed it, so the client's own form of it has another size


class Copied(_Record, frozen=True, tag="copies"):
    """Messages of another branch that come again after `parent`: the `count` that end at `last`.

    The copies are numbered from `number`, and their branch becomes the current one.
    """

    number: int
    parent: int
    last: int
    count: int


class Attached(_Record, frozen=True, tag="document"):
    """A document. It is numbered like a message, and stands on no branch."""

    number: int
    digest: str
    text: str


class Noted(Attached, frozen=True, tag="entry"):
    """An entry of a user's memory. It stands, like a document, in the one conversation that holds all of theirs."""

    source: str = "application"  # or "model"
    at: str | None = None  # ISO 8601
    sources: tuple[str, ...] = ()
    cites: int = 0  # so many of the sources say it. The others only lent it a word.
    replaces: tuple[int, ...] = ()  # earlier entries


class Studied(_Record, frozen=True, tag="studied"):
    """A model has written entries from one of the user's chats, up to the one message in `sources`."""

    sources: tuple[str, ...]
    cited: tuple[int, ...] = ()  # the messages of that chat that it cited. Any that has no entry is quoted again.


class Flagged(_Record, frozen=True, tag="flag"):
    """What the user's other chats get of these messages or entries. "private" withholds all that come from here on."""

    state: Literal["kept", "withheld", "restored", "private"]
    entries: tuple[int, ...] = ()
    words: tuple[int, int] = (0, 0)  # where the kept words start and end, once secrets are masked


class Moved(_Record, frozen=True, tag="head"):
    """The current branch now ends at `last`, and the client no longer sends its first `dropped` messages."""

    last: int
    dropped: int = 0
    summarized: bool = False  # the client has put its own summary in their place


class Compacting(_Record, frozen=True, tag="compacting"):
    """The client has said that it will compact its history. This holds until the branch next changes."""


class Opened(_Record, frozen=True, tag="system"):
    """The system messages at the front. They stand on no branch, so that changing them undoes nothing."""

    messages: list[Json] = []
    # Or else a start, an end and a new text for each change to the compact JSON of the last `messages`. A prompt that
    # tells the time is then stored once.
    edits: tuple[tuple[int, int, str], ...] = ()


class Pinned(_Record, frozen=True, tag="pin"):
    number: int
    text: str
    entry: int = 0  # 0 if it was given. A detected pin is stored, with its message, only to be unpinned.


class Unpinned(_Record, frozen=True, tag="unpin"):
    pin: int


class Placed(_Record, frozen=True, tag="pin_placed"):
    """Where a given pin stands until the next fold."""

    pin: int
    entry: int  # it follows this message
    inside: bool = False  # or opens it, if that is a user message not yet sent


class Shortened(_Record, frozen=True, tag="shortened"):
    """What is sent in place of one text: a message's own, or one of its results."""

    entry: int
    text: str
    reason: str
    result: int | None = None
    last: int = 0  # set when thinking up to this entry was signed for the whole text


class Fold(_Record, frozen=True, tag="fold"):
    """The whole of what is left out and what stands in for it. It replaces the folds before it."""

    anchor: int = 0  # the last entry that it draws on; it holds on every branch through that entry
    cut: int = 0  # the messages before this depth are folded
    noted: int = 0  # the working set draws on the messages before this depth
    kept: tuple[int, ...] = ()  # entries before the cut that are still sent
    dropped: tuple[int, ...] = ()  # entries after the cut that carry nothing
    shortened: tuple[Shortened, ...] = ()
    standing: str = ""  # the agent's standing text from the folded messages
    warm: str = ""
    pins: tuple[int, ...] = ()  # the given pins that stand in `warm`
    unpins: int = 0  # how many pins had been taken back at the time
    last: int = 0  # the newest entry at the time; thinking up to it was signed for another prefix
    strategy: str = ""
    budget: int = 0
    forced: bool = False
    cut_down: bool = False  # its record gave up room to excerpts


class ToolsFolded(_Record, frozen=True, tag="tools"):
    """Which of one list of tools are sent by name alone, from here on and whenever that list comes again."""

    digest: str = ""  # of the names in the list. Empty once no list is folded.
    names: tuple[str, ...] = ()
    kept: int = 0  # how many others there are
    native: bool = False  # the provider loads those that are looked up
    tokens: int = 0  # of the whole list
    budget: int = 0


class Recalled(_Record, frozen=True, tag="recall"):
    """The excerpts chosen for a user message; none, if it does not reach into the past."""

    entry: int
    text: str = ""
    refs: tuple[str, ...] = ()


class Supplied(_Record, frozen=True, tag="context"):
    """The text that the application gave with a user message, for its turn only."""

    entry: int
    texts: tuple[str, ...] = ()


class Summarized(_Record, frozen=True, tag="summary"):
    """The summarizer's account of a branch, from its start. Only a later fold sends it."""

    through: int
    text: str


class Digested(_Record, frozen=True, tag="digest"):
    """The summarizer's digest of one text: a message's own, or one of its results."""

    entry: int
    text: str
    result: int | None = None


class Joined(_Record, frozen=True, tag="user"):
    """The conversation is one of this user's chats, for good."""

    user: str


class Remembered(_Record, frozen=True, tag="memory"):
    """The quotations from the user's other chats that open each request, until a fold renews them."""

    text: str = ""
    last: int = 0  # the newest entry at the time; thinking up to it was signed for another prefix
    entry: int = 0  # if set, these are further ones, which stand before this message
    stamp: int = 0  # how many records the other chats had, so that it is plain when there may be news
    is_due: bool = False  # the ones that stood here were erased, and the next request chooses anew
    sources: tuple[str, ...] = ()


class Forgotten(_Record, frozen=True, tag="forgotten"):
    """Records before this one were rewritten, so thinking up to `last` was signed for another prefix."""

    last: int
    texts: tuple[str, ...] = ()  # a hash of each text that was erased, by which it is kept out if it comes again


class Erased(_Record, frozen=True, tag="erased"):
    """Stands in the place of a decision that drew on something forgotten."""


class Configured(_Record, frozen=True, tag="settings"):
    """What the requests from here on were fitted with, as far as it is needed to build them again and explain them."""

    budget: int
    format: str
    strategy: str
    trigger: float
    bound_thinking: bool = False
    enabled: bool = True
    remembers: bool = False  # `user` was set
    model: str | None = None
    target: float | None = None
    fold_on: str = "trigger"
    keep_recent: int | None = None
    max_hot_messages: int | None = None
    fresh_result_tokens: int | None = None
    system_tokens: int = 0  # of a system prompt outside the messages, whose text is not stored
    tool_tokens: int = 0
    frame: str = ""  # a digest of both, where thinking is bound to its prefix


class Sent(_Record, frozen=True, tag="request"):
    """A request that ended at `last`. The records before it are what it was built from."""

    last: int
    tokens: int  # by our tokenizer, before any margin. Reported usage is compared with it.
    # Format 1 has none of the fields below.
    at: str | None = None  # ISO 8601
    before: int = 0  # the whole history, as an estimate of the model's tokens
    after: int = 0  # the request, likewise
    documents: tuple[int, ...] = ()
    folded: bool = False
    recalled: bool = False  # excerpts were chosen for it
    lookups: int = 0  # calls of the recall tool since the request before
    tools_folded: int = 0  # how many
    unsized: tuple[str, ...] = ()  # see `Result.unsized`
    hash: str = ""  # of the whole request, where thinking is bound to its prefix


class Reported(_Record, frozen=True, tag="usage"):
    """What a provider said of one reply."""

    at: str  # ISO 8601
    input: int  # cached tokens included
    model: str = ""
    cache_read: int | None = None  # None if it did not say
    cache_write: int = 0
    cache_write_1h: int = 0  # those of the writes that last an hour
    output: int = 0
    cost: float | None = None  # in US dollars
    request: int = 0  # the `last` of the request that it answers; 0 for the latest
    # "notes" for our own call, or "notes cut off" with our estimate, if no reply came. "shadow" or "shadow with notes"
    # if the request went as it came, not as it was fitted.
    purpose: str = ""
    cleared: int = 0  # by our count, the part of its request's `before` that the client itself had cleared


class Calibrated(_Record, frozen=True, tag="ratio"):
    """The model's own tokens for each of ours, or else what linked files cost beyond our guess, by their keys."""

    model: str
    ratio: float = 0
    files: tuple[tuple[str, int], ...] = ()


Record = (
    Logged | Copied | Attached | Moved | Compacting | Opened | Pinned | Unpinned
    | Placed | Shortened | Fold | Recalled | Summarized | Digested | Configured | Sent | Reported | Calibrated
    | Supplied | Joined | Remembered | Noted | Studied | Flagged | Forgotten | Erased | ToolsFolded
)  # fmt: skip


def encode(record: Record) -> Json:
    if isinstance(record, Logged):  # the message is plain already, and too large to copy
        return {**msgspec.to_builtins(msgspec.structs.replace(record, raw={})), "raw": record.raw}
    plain: Json = msgspec.to_builtins(record)
    return plain


def decode(plain: list[Any]) -> list[Record]:
    return msgspec.convert(plain, list[Record])
