"""The words by which texts are matched: stemmed English, segmented Chinese, and identifiers with their parts."""

from __future__ import annotations

import re
from functools import lru_cache

import Stemmer

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_RUN = re.compile(rf"([{HAN}]+)|([^\W{HAN}]+(?:[./-][^\W{HAN}]+)*)")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_LONGEST_TERM = 80

_STOP_WORDS = """
a about after all also am an and any are as at be been being but by can could d did do does for from had has have he
her here him his how i if in into is it its just ll m me my of on or our re s she should so some t than that the their
them then there these they this those to us ve was we were what when where which who whom why will with would you your
的 了 是 在 和 与 及 或 我 你 您 他 她 它 我们 你们 他们 这 那 这个 那个 吗 呢 吧 啊 呀 就 都 也 还 又 把 被 给 对 从 到
有 请 什么 哪 哪个 哪些 怎么 如何 多少 为什么 一个 一下 着 过 地 得 而 之 其
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def terms(text: str) -> list[str]:
    """The text's terms in order, repeats included, without stop words."""
    found: list[str] = []
    for han, word in _RUN.findall(text):
        found += _segmented(han) if han else _word_terms(word)
    return found


def search_terms(text: str) -> list[str]:
    return terms(text)


def is_chinese(text: str) -> bool:
    """Whether the text is written in Chinese, even with English names and code among it."""
    sample = text[:2000]
    return 6 * len(re.findall(f"[{HAN}]", sample)) > len(re.findall("[A-Za-z]", sample))


def _segmented(run: str) -> list[str]:
    import rjieba  # loading its dictionary takes a quarter of a second, which English users never pay

    return [word for word in rjieba.cut_for_search(run) if word not in STOP_WORDS]


@lru_cache(maxsize=100_000)
def _word_terms(word: str) -> tuple[str, ...]:
    if len(word) > _LONGEST_TERM:
        return ()
    parts = [part.lower() for part in _PART.findall(word)]
    stems = Stemmer.Stemmer("english", 0).stemWords([part for part in parts if part not in STOP_WORDS])
    return (word.lower(), *stems) if len(parts) > 1 else tuple(stems)
