import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from ctxfold import StoreError
from ctxfold.core import ConversationCache


class Chat:
    def __init__(self, name="chat"):
        self.name, self.closed, self.turns = name, False, 0

    def close(self):
        assert not self.closed
        self.closed = True


def touch(cache, name, size=0):
    with cache.use(name, partial(Chat, name), size=size) as chat:
        return chat


def names(cache):
    return sorted(chat.name for chat in cache.conversations())


def test_the_least_recently_used_is_closed():
    cache = ConversationCache(2)
    a, b, again, _ = (touch(cache, name) for name in "abac")
    assert a is again
    assert (names(cache), b.closed, a.closed) == (["a", "c"], True, False)


def test_sizes_are_bounded_too():
    cache = ConversationCache(10, most_bytes=100)
    for name, size in (("a", 40), ("b", 40), ("a", 10), ("c", 30)):
        touch(cache, name, size)
    assert names(cache) == ["a", "c"]


def test_idle_ones_expire_and_one_in_use_does_not():
    cache = ConversationCache(10)
    idle = touch(cache, "idle")
    with cache.use("busy", Chat) as busy:
        cache.evict(idle_seconds=0)
        assert (idle.closed, busy.closed) == (True, False)


def test_one_that_is_held_stays_until_its_holder_is_gone():
    cache, holder = ConversationCache(1), Chat()
    cache.hold("a", holder)
    held = touch(cache, "a")
    touch(cache, "b"), touch(cache, "c")
    assert not held.closed
    del holder
    gc.collect()
    touch(cache, "b"), touch(cache, "c")
    assert held.closed


def test_a_failure_to_open_is_not_remembered():
    cache = ConversationCache(1)
    with pytest.raises(ZeroDivisionError), cache.use("a", lambda: 1 / 0):
        pass
    assert touch(cache, "a").name == "a"


def test_a_slow_opening_holds_up_no_other():
    cache, opening, release = ConversationCache(5), threading.Event(), threading.Event()

    def use_slow():
        with cache.use("slow", lambda: opening.set() or (release.wait(60) and Chat())):
            pass

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(use_slow)
        assert opening.wait(60)
        touch(cache, "other")
        assert not slow.done()
        release.set()


def test_many_threads_each_have_an_open_one_to_themselves():
    cache, opened = ConversationCache(2), []

    def turn(number):
        with cache.use(number % 5, lambda: opened.append(chat := Chat()) or chat) as chat:
            before = chat.turns
            threading.Event().wait(0.0005)
            chat.turns = before + 1
            assert not chat.closed

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(turn, range(300)))
    assert sum(chat.turns for chat in opened) == 300
    assert sum(not chat.closed for chat in opened) == len(cache) == 2


def test_closing_ends_all_and_refuses_more():
    cache = ConversationCache(2)
    with cache.use("busy", Chat) as busy:
        idle = touch(cache, "idle")
        cache.close()
    assert busy.closed and idle.closed
    with pytest.raises(StoreError, match="closed"):
        touch(cache, "a")
