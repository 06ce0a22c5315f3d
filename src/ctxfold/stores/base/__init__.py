"""What a store does, written once for every database. Each back end fills in the abstract classes of `database`.

A conversation is a journal of records that only grows, but for what is erased, and an index that is derived from it.
The store does not read either: ranking and planning are the same over every back end.
"""

from ctxfold.stores.base.conversation import StoredConversation, StoredUser
from ctxfold.stores.base.store import Editor, Store
from ctxfold.stores.base.values import (
    CHAT,
    ENTRY,
    FORMAT,
    OWN_NAMESPACE,
    Chat,
    DeletedError,
    Listing,
    Passage,
    Postings,
    Record,
    user_named_in,
)
