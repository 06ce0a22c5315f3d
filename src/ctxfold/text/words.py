"""The words by which texts are matched: stemmed English, segmented Chinese, and identifiers with their parts."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from itertools import chain

import Stemmer

from ctxfold.text.chunks import chunks

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_RUN = re.compile(rf"([{HAN}]+)|([^\W{HAN}]+(?:[./-][^\W{HAN}]+)*)")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_LONGEST_TERM = 80
_CHUNK_CHARACTERS = 10_000  # the segmenter holds the GIL, and needs a hundred times a run's size in memory
_LONGEST_KNOWN, _MOST_KNOWN = 32, 50_000

_STOP_WORDS = """
a about after all also am an and any are as at be been being but by can could d did do does for from had has have he
her here him his how i if in into is it its just ll m me my of on or our re s she should so some t than that the their
them then there these they this those to us ve was we were what when where which who whom why will with would you your
的 了 是 在 和 与 及 或 我 你 您 他 她 它 我们 你们 他们 这 那 这个 那个 吗 呢 吧 啊 呀 就 都 也 还 又 把 被 给 对 从 到
有 请 什么 哪 哪个 哪些 怎么 如何 多少 为什么 一个 一下 着 过 地 得 而 之 其
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# Forms that no stemmer takes to their base. Those that are also common nouns (left, saw, rose) are not here.
_IRREGULAR = """
become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
choose:chose,chosen come:came draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten fall:fell,fallen feed:fed
feel:felt fight:fought find:found fly:flew,flown foot:feet forget:forgot,forgotten freeze:froze,frozen get:got,gotten
give:gave,given go:went,gone,goes grow:grew,grown hear:heard hide:hid,hidden hold:held keep:kept know:knew,known
lead:led learn:learnt lend:lent lose:lost make:made man:men mean:meant meet:met pay:paid ride:rode,ridden run:ran
say:said see:seen sell:sold send:sent sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood
steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown tooth:teeth
understand:understood wake:woke wear:wore,worn win:won woman:women write:wrote,written
"""
_BASES = {form: base for base, _, forms in (w.partition(":") for w in _IRREGULAR.split()) for form in forms.split(",")}
_LATIN_ACCENT = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]+")
_NEGATED = re.compile(r"\b[A-Za-z]{2,7}n['’]t\b")  # or "won't" would be found as "won", and "don't" as Don
_UNSPACED = re.compile(r"[\u3040-\u30ff\uac00-\ud7a3\u0e00-\u0e7f]{2,}")  # kana, hangul and Thai
_HAN_CHARACTER = re.compile(f"[{HAN}]")
_HAN_RUN = re.compile(f"[{HAN}]+")
CHARACTER = "~"  # marks a term that is one Chinese character of a word


class _Known(dict[str, tuple[str, ...]]):
    """The terms of what stands between two spaces. Looking these up is several times faster than scanning a text."""

    def __init__(self, bases: Mapping[str, str]) -> None:
        self._bases = bases

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        runs = (_segmented(han) if han else _word_terms(word) for han, word in _RUN.findall(chunk))
        found = tuple([self._bases.get(term, term) for run in runs for term in run])
        if len(chunk) <= _LONGEST_KNOWN:
            if len(self) > _MOST_KNOWN:
                self.clear()
            self[chunk] = found
        return found

    def terms(self, text: str) -> list[str]:
        return list(chain.from_iterable(map(self.__getitem__, text.split())))


_AS_WRITTEN, _FORGIVING = _Known({}), _Known(_BASES)


def terms(text: str) -> list[str]:
    """The text's terms in order, repeats included, without stop words."""
    if len(text) > _CHUNK_CHARACTERS:
        return _in_chunks(terms, text)
    return _AS_WRITTEN.terms(text)


def search_terms(text: str) -> list[str]:
    """The terms of the stored index. Unlike `terms` they forgive accents, width, script and irregular forms.

    Japanese, Korean and Thai have no segmenter here, and are matched by pairs of characters.
    """
    if len(text) > _CHUNK_CHARACTERS:
        return _in_chunks(search_terms, text)
    pairs = []
    if not text.isascii():
        text = unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        pairs = [run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(len(run) - 1)]
        text = simplified(_UNSPACED.sub(" ", text))
    if "n't" in text or "n’t" in text:
        text = _NEGATED.sub("", text)
    return _FORGIVING.terms(text) + pairs


def simplified(text: str) -> str:
    """With Traditional Chinese written as Simplified."""
    return _HAN_RUN.sub(lambda run: _converter("t2s")(run[0]), text)


def traditional(text: str) -> str:
    return _HAN_RUN.sub(lambda run: _converter("s2tw")(run[0]), text)


def spellings(term: str) -> set[str]:
    """What a text in lower case most likely contains, if it has this search term. The stem of "city" is "citi"."""
    forms = (form for form, base in _BASES.items() if base == term)
    return {term.removesuffix("i") or term, traditional(term), *forms}


@cache
def _converter(direction: str) -> Callable[[str], str]:
    from opencc import OpenCC  # English users never load it

    convert: Callable[[str], str] = OpenCC(direction).convert
    return convert


def _in_chunks(terms_of: Callable[[str], list[str]], text: str) -> list[str]:
    return [term for chunk in chunks(text, _CHUNK_CHARACTERS) for term in terms_of(chunk)]


def character_terms(words: Iterable[str]) -> list[str]:
    """The Chinese characters in these words. They match 买 to 购买, and words that were segmented in two ways."""
    joined = "".join(words)
    found = dict.fromkeys(() if joined.isascii() else _HAN_CHARACTER.findall(joined))
    return [CHARACTER + character for character in found if character not in STOP_WORDS]


def is_chinese(text: str) -> bool:
    """Whether the text is written in Chinese, even with English names and code among it."""
    sample = text[:2000]
    return not sample.isascii() and 6 * len(re.findall(f"[{HAN}]", sample)) > len(re.findall("[A-Za-z]", sample))


def _segmented(run: str) -> list[str]:
    import rjieba  # loading its dictionary takes a quarter of a second, which English users never pay

    return [word for word in rjieba.cut_for_search(run) if word not in STOP_WORDS]


@lru_cache(maxsize=50_000)
def _word_terms(word: str) -> tuple[str, ...]:
    if len(word) > _LONGEST_TERM:
        return ()
    if word.isdigit():
        return (word,)
    parts = [part.lower() for part in _PART.findall(word)]
    stems = Stemmer.Stemmer("english", 0).stemWords([part for part in parts if part not in STOP_WORDS])
    return (word.lower(), *stems) if len(parts) > 1 else tuple(stems)
