"""Finds the secrets that are known only by the name before them: `DB_PASS=…`, `--token …`, "my PIN is …".

A name says which kind of value may follow: a key, a password or a code in digits. The same words name variables, files
and ids too, so the looser a value's link to its name, the more it must look like that kind.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ctxfold.text.patterns import lazy

_PASSWORD = r"pass(?:word|wd|phrase|code)?|pwd?|psw|identified by|密[码碼]|口令"
_KEY = r"secret|token|key|credential|auth|bearer|salt|_sk|密[钥鑰]|[秘私]钥|令牌|授权码"
_CODE = r"pin ?码|pin|cv[vc]|otp|ssn|(?:security|verification|2fa|one-time) code|social security|(?:安全|验证)码"
_DOCUMENT = r"card|卡号|身份[证證](?:号码?)?+"
_QUOTE = r"""(?:\\{0,3}["'`“”‘’「」]|\*\*)"""
_LINKS = (
    rf"(?P<pair>{_QUOTE}?(?:[\s,\d→|+]|\\n){{1,80}}+{_QUOTE}?(?:value|content){_QUOTE}? ?[:=])",  # as in Kubernetes
    rf"(?:{_QUOTE}\]?| \(\w{{1,20}}\))?[ \t]{{0,40}}+(?:: ?str(?:ing)? )?(?P<sign>=>|[:?]?=(?!=)|[:：](?!:)|\|(?= ))",
    r"(?P<said>(?: (?:for|of|to|on|from)(?: [\w.@'-]{1,30}){1,4}?)?(?: is| was| to|'s| will be| -)(?: now)?:?(?= )"
    r"| ?(?:我|已经?|现在|[就还也]){0,3}(?:[改设换用]置?(?:[成为]了?|的是)|[是为叫])[:：]?)",
    rf"(?P<beside>{_QUOTE},|>|(?= )|(?<![ -~]))",
)
_NAMED = lazy(  # for text in lower case
    rf"(?:{_PASSWORD}|{_KEY}|{_CODE}|{_DOCUMENT})"
    r"(?P<tail>(?:(?<=[a-z])[\w-]{0,40}+)?+(?: (?:code|number|no\.))?)"
    rf"(?:{'|'.join(_LINKS)})(?:\*\*|(?P<wrapped>(?<=[:：])\n))?[ \t]{{0,40}}+(?P<quote>{_QUOTE})?(?=[!-~])",
    re.ASCII,
)
_KIND = lazy(rf"(?P<password>{_PASSWORD})|(?P<key>{_KEY})|(?P<code>{_CODE})|(?P<document>{_DOCUMENT})")
_HEAD = lazy(r"(?:[\w-]{1,40}+ |[?&]|[\w./-]{0,40}+)$", re.ASCII)
_WORDS = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

# A name with one of these words after its keyword, or just before it, names something else.
_OTHER_TAILS = frozenset({
    "id", "ids", "name", "file", "path", "dir", "url", "uri", "arn", "ref", "type", "field", "label", "hash", "digest",
    "fingerprint", "length", "count", "limit", "policy", "error", "prompt", "stdin", "env", "at", "address", "rate",
})  # fmt: skip
_OTHER_HEADS = frozenset({
    "primary", "foreign", "public", "pub", "publishable", "cache", "idempotency", "partition", "sort", "row", "object",
    "s", "file", "gpg", "host", "page", "next", "continuation", "pagination", "sync",
})  # fmt: skip

_JUDGED = 200  # characters of a value
_KEY_VALUE = lazy(r"(?:[\w+/~%=-]|[.:](?=[\w-])){12,}+(?![(\[]|://)", re.ASCII)
_DIGITS = lazy(r"(?!\d{4}-\d\d-\d\d\b)\d(?:[ .-]?\d){2,18}+[Xx]?(?![\w%]|[,:/]\d| ?[位个次年])", re.ASCII)
_BARE_VALUE = lazy(r"(?:[\w!@#$%^*+/=~?-]|&(?!&|[a-z_]+=)|[.:](?=[\w!@#$%^&*])){4,200}+(?![(\[])", re.ASCII)
_QUOTED_VALUE = lazy(rf"(?:(?!{_QUOTE})[ -~]){{4,200}}+(?={_QUOTE})")
_SHELL_VALUE = lazy(r"(?![a-z_.]{3,}[(\[])(?:(?![;&]\w+=|[;,)]*(?:\s|$))[!#-&(-\[\]-_a-~]){4,200}+")
_ENDS = lazy(r"[.!]?(?:[ \t\r]*$|\\n|</|[。，])|\. [A-Z]", re.MULTILINE)

# What stands where a secret would: a variable, a blank to fill in, a path, an address or a constant.
_REFERENCE = lazy(
    r"[<{\[]|--|\$[{(]|%[(\w]\w*[%)]|\$(?:[A-Z_][A-Z0-9_]*|[A-Za-z_]+)$|[*xX.]+$|(?:self|this|process|os|env)\."
    r"|[.~]+/|/?[a-z_.-]{3,}/|/[A-Z][a-z]{3,}/|/[a-z]+$|\w+:\\?/|[A-Za-z]:\\|(?i:true|false|null|none)$"
)
_NO_KEY = lazy(r"[.~]|.*\.[a-z]{2,4}$|(?i:sha\d+:|arn:|\d{4}-\d\d-\d\d)")
_NAMES_A_PASSWORD = lazy(r"(?i)(?:[a-z_]\w*\.)+\w*(?:pass|pw|secret)|[a-z_ -]*(?:password|passwd|pwd)[a-z_ -]*$")
_DESCRIBES = lazy(
    r"string|number|boolean|option|flag|argument|strong|secure|(?:in)?(?:correct|valid)"
    r"|[a-z]+(?:ed|ing|ble|ive|nal|ory)",
    re.IGNORECASE,
)
_PLAIN_WORDS = lazy(r"(?:[A-Z]?[a-z]+|[A-Z]+|[_. /:-])++[?!*]*")
_MIXED = lazy(r"[A-Za-z]\d+[A-Za-z]+\d|\d[A-Za-z]+\d+[A-Za-z]|[A-Za-z]\d{5}|\d{5}[A-Za-z]|\d[!#$&*@^]|[!#$&*@^]\d")
_RUNS = lazy(r"[A-Z][a-z]{2,}|[a-z]{4,}|[A-Z]{4,}")


class _Name(NamedTuple):
    """`DB_PASSWORD_PROD=` has the head `DB_`, the keyword `PASSWORD` and the tail `_PROD`."""

    head: str  # or the word before it, with its space
    keyword: str
    tail: str
    link: re.Match[str]

    @property
    def is_compound(self) -> bool:
        return self.head[-1:] not in ("", " ")

    @property
    def is_shell_variable(self) -> bool:
        return self.keyword.isupper() and self.link[0].endswith("=") and " " not in self.link[0]

    @property
    def names_something_else(self) -> bool:
        head, keyword, tail, link = self
        if tail[:1].isalpha() and tail[0].isupper() == keyword[-1].isupper() and tail not in "sS":  # "keyboard"
            return True
        if len(keyword) <= len("pass") and keyword.isalpha() and keyword.isascii() and head[-1:].isalpha():  # "spin"
            is_own_word = keyword[0].isupper() and head[-1].islower()
            if not (is_own_word or head.lower().endswith(("api", "app", "access", "secret", "db"))):
                return True
        return bool(
            ("/" in head and link[0].endswith(":"))  # a file and a line's number
            or _OTHER_TAILS.intersection(map(str.lower, _WORDS.findall(tail)))
            or _OTHER_HEADS.intersection(map(str.lower, _WORDS.findall(head)[-1:]))
        )


def looks_random(value: str) -> bool:
    """Whether it mixes capitals and small letters as base64 does, and neither words nor a hash in hexadecimal do."""
    rarer_case = min(sum(map(str.isupper, value)), sum(map(str.islower, value)))
    return rarer_case > len(value) / 7 and sum(map(len, _RUNS.findall(value))) < len(value) * 0.7


def named_spans(text: str) -> Iterator[tuple[int, int]]:
    lowered, position = text.lower(), 0
    while link := _NAMED.search(lowered, position):
        start, position = link.start(), link.start("tail")
        head, kind = _HEAD.search(text[max(start - 40, 0) : start]), _KIND.fullmatch(lowered, start, position)
        assert head and kind and kind.lastgroup
        name = _Name(head[0], text[start:position], text[position : link.end("tail")], link)
        if not name.names_something_else and (value := _FINDERS[kind.lastgroup](text, name)):
            position = value.end()
            yield value.span()


def _whole_value(text: str, name: _Name) -> re.Match[str] | None:
    """All of it, where quotation marks or the shell say where it ends."""
    if name.link["quote"]:
        return _QUOTED_VALUE.match(text, name.link.end())
    return _SHELL_VALUE.match(text, name.link.end()) if name.is_shell_variable else None


def _key(text: str, name: _Name) -> re.Match[str] | None:
    link, whole = name.link, _whole_value(text, name)
    if whole and (" " in whole[0] or len(whole[0]) < 8):
        whole = None
    value = whole or _KEY_VALUE.match(text, link.end(), link.end() + _JUDGED)
    if not value or _REFERENCE.match(value[0]) or _NO_KEY.match(value[0]):
        return None
    if name.keyword in ("key", "Key") and not name.head and not link["said"]:  # that of a record, as a rule
        return None
    is_random = _MIXED.search(value[0]) or looks_random(value[0])
    if link["beside"] is not None:
        is_key = is_random and len(value[0]) >= 20
    elif name.is_shell_variable and not name.tail:
        is_key = name.keyword == "SECRET" or not _PLAIN_WORDS.fullmatch(value[0]) or len(value[0]) >= 20
    else:
        is_key = is_random and len(value[0]) >= 12
    if not is_key:
        return None
    return value if len(value[0]) < _JUDGED else _KEY_VALUE.match(text, link.end()) or value


def _password(text: str, name: _Name) -> re.Match[str] | None:
    """A plain word counts only where nothing else could stand: in quotes, after a flag, or at the end of its line."""
    link, keyword = name.link, name.keyword
    value = _whole_value(text, name) or _BARE_VALUE.match(text, link.end())
    if not value or _REFERENCE.match(value[0]) or _NAMES_A_PASSWORD.match(value[0]):
        return None
    is_flag, is_variable = name.is_compound and name.head.startswith("-"), name.is_compound and keyword.isupper()
    is_plain, is_beside = _PLAIN_WORDS.fullmatch(value[0]), link["beside"] is not None
    is_odd_word = len(value[0]) > 5 and not _DESCRIBES.fullmatch(value[0])
    if keyword.lower() in ("pass", "pw") and not (is_flag or is_variable):  # mostly a verb, or a test's outcome
        is_assigned = link["sign"] == "=" or (link["sign"] and keyword != "PASS")
        is_password = is_assigned and not value[0].isdigit() and (link["quote"] or not is_plain)
    elif " " in value[0]:
        is_password = not is_beside and (is_variable or not is_plain or "phrase" in keyword.lower())
    elif link["pair"] or name.is_shell_variable or (is_flag and is_odd_word):
        is_password = True
    elif is_beside:
        is_delimited = link["beside"] == ">" or (link["quote"] and not link["beside"] and keyword.isupper())
        is_password = is_delimited or (not is_plain and (is_odd_word or value[0].isdigit()))
    else:
        is_stated = not link["wrapped"] and not link[0].endswith(("= ", " to ")) and value[0].isalpha()
        is_password = link["quote"] or not is_plain or (is_stated and is_odd_word and _ENDS.match(text, value.end()))
    return value if is_password else None


def _number(text: str, name: _Name, least_digits: int) -> re.Match[str] | None:
    value = _DIGITS.match(text, name.link.end())
    return value if value and sum(map(str.isdigit, value[0])) >= least_digits else None


_FINDERS: dict[str, Callable[[str, _Name], re.Match[str] | None]] = {
    "password": _password,
    "key": _key,
    "code": lambda text, name: _number(text, name, 4 if name.keyword.lower() == "pin" else 3),
    "document": lambda text, name: _number(text, name, 13),
}
