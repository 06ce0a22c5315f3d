"""Finds the secrets that are known only by the name before them: `DB_PASS=…`, `--token …`, "my PIN is …".

A name says which kind of value may follow: a key, a password or a code in digits. The same words name variables, files
and ids too, so the value must also have that kind's shape.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctxfold.text.patterns import lazy

_PASSWORD = r"pass(?:word|wd|phrase|code)?|pwd?|psw|identified by|密[码碼]|口令"
_KEY = r"secret|token|key|credential|auth|bearer|salt|密[钥鑰]|[秘私]钥|令牌|授权码"
_CODE = (
    r"pin|cv[vc]|otp|ssn|(?:security|verification) code|social security|card|(?:安全|验证)码|卡号|身份[证證](?:号码?)?+"
)
_QUOTE = r"""(?:\\{0,3}["'`“”‘’「」]|\*\*)"""
_LINKS = (
    rf"(?P<pair>{_QUOTE}?(?:[\s,]|\\n){{1,80}}+{_QUOTE}?value{_QUOTE}? ?[:=])",  # as in Kubernetes
    rf"(?:{_QUOTE}\]?)?[ \t]{{0,40}}+(?:: ?str(?:ing)? )?(?P<sign>=>|[:?]?=(?!=)|[:：](?!:)|\|(?= ))",
    r"(?P<said>(?: (?:for|of|to|on)(?: [\w.@'-]{1,30}){1,4}?)? (?:is|was|to)(?: now)?:?(?= )"
    r"| ?(?:号码?)?(?:[就还]?是|[改设换][置]?[成为]了?|为)[:：]?)",
    rf"(?P<beside>{_QUOTE},|>|{_QUOTE} content=|(?= )|(?<![ -~])号?码?)",
)
_NAMED = lazy(  # for text in lower case
    rf"(?:{_PASSWORD}|{_KEY}|{_CODE})(?P<tail>(?:(?<=[a-z])[\w-]{{0,40}}+)?+(?: (?:code|number|no\.))?)"
    rf"(?:{'|'.join(_LINKS)})(?:\*\*|(?P<wrapped>(?<=[:：])\n))?[ \t]{{0,40}}+(?P<quote>{_QUOTE})?(?=[!-~])",
    re.ASCII,
)
_IS_PASSWORD, _IS_KEY = lazy(_PASSWORD), lazy(_KEY)
_HEAD = lazy(r"(?:[\w-]{1,40}+ |[?&]|[\w.-]{0,40}+)$", re.ASCII)
_WORDS = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")

# A name with one of these words after its keyword, or before it, names something else.
_OTHER_TAILS = frozenset({
    "id", "ids", "name", "file", "path", "dir", "url", "uri", "arn", "ref", "type", "field", "label", "hash", "digest",
    "fingerprint", "length", "count", "limit", "policy", "error", "prompt", "stdin", "env", "at", "address", "rate",
})  # fmt: skip
_OTHER_HEADS = frozenset({
    "primary", "foreign", "public", "pub", "publishable", "cache", "idempotency", "partition", "sort", "row", "object",
    "s", "file", "gpg", "host", "page", "next", "continuation", "pagination", "sync", "gift",
})  # fmt: skip

_KEY_VALUE = lazy(r"(?:[\w+/~%=-]|[.:](?=[\w-])){12,}+(?![(\[]|://)", re.ASCII)
_JUDGED = 200  # characters of a key
_NO_KEY = lazy(r"[.~]|/?[a-z_.-]{3,}/|/[A-Z][a-z]{3,}/|.*\.[a-z]{2,4}$|(?i:sha\d+:|arn:|\d{4}-\d\d-\d\d)")
_MIXED = lazy(r"[A-Za-z]\d+[A-Za-z]+\d|\d[A-Za-z]+\d+[A-Za-z]|[A-Za-z]\d{5}|\d{5}[A-Za-z]")  # unlike sha256 or v2beta
_DIGITS = lazy(r"\d(?:[ -]?\d){2,18}+[Xx]?(?![\w%]|[.,:/]\d| ?[位个次年])", re.ASCII)
_BARE_VALUE = lazy(r"(?:[\w!@#$%^*+/=~?-]|&(?!&|[a-z_]+=)|[.:](?=[\w!@#$%^&*])){4,200}+(?![(\[])", re.ASCII)
_QUOTED_VALUE = lazy(rf"(?:(?!{_QUOTE})[ -~]){{4,200}}+(?={_QUOTE})")
_ENDS = lazy(r"[.!]?(?:[ \t\r]*$|\\n|</|[。，])|\. [A-Z]", re.MULTILINE)
# What stands where a password would: a variable, a path, a type, a blank to fill in, or a word about the password.
_NO_PASSWORD = lazy(
    r"[<{\[(-]|\$[{(]|%[(\w]\w*[%)]|[.~]*/|\w+:\\?/|[a-z]:\\|(?-i:\$(?:[A-Z_][A-Z0-9_]*|[A-Za-z_]+)$)|[*x.•]+$"
    r"|(?:self|this|process|os|env)\.|(?:[a-z_]\w*\.)+\w*(?:pass|pw|secret)"
    r"|[a-z_ -]*(?:password|passwd|pwd|_pass)[a-z_ -]*$"
    r"|(?:true|false|null|none|string|text|bytes|boolean|number|option|flag|argument|value|empty|wrong|weak|strong"
    r"|short|long|secure|safe|(?:in)?(?:correct|valid)|[a-z]+(?:ed|ing|ble|ive|nal|ory))$",
    re.IGNORECASE,
)
_PLAIN_WORDS = lazy(r"(?:[A-Z]?[a-z]+|[A-Z]+|[_. /:-])++[?!*]*")
_RUNS = lazy(r"[A-Z][a-z]{2,}|[a-z]{4,}|[A-Z]{4,}")


def looks_random(value: str) -> bool:
    """Whether it mixes capitals and small letters as base64 does, and neither words nor a hash in hexadecimal do."""
    rarer_case = min(sum(map(str.isupper, value)), sum(map(str.islower, value)))
    return rarer_case > len(value) / 7 and sum(map(len, _RUNS.findall(value))) < len(value) * 0.7


def named_spans(text: str) -> Iterator[tuple[int, int]]:
    lowered, position = text.replace("İ", "i").lower(), 0  # that letter alone would change the offsets
    while named := _NAMED.search(lowered, position):
        value = _value(text, named)
        position = value.end() if value else named.start("tail")
        if value:
            yield value.span()


def _value(text: str, named: re.Match[str]) -> re.Match[str] | None:
    start, end = named.start(), named.start("tail")
    keyword, tail = text[start:end], text[end : named.end("tail")]
    if tail[:1].isalpha() and tail[0].isupper() == keyword[-1].isupper() and tail not in "sS":  # as in "keyboard"
        return None
    found = _HEAD.search(text[max(start - 40, 0) : start])
    head = found[0] if found else ""
    if len(keyword) <= len("pass") and keyword.isascii() and head[-1:].isalpha():  # as in "spin", but not "apikey"
        is_own_word = keyword[0].isupper() and head[-1].islower()
        if not (is_own_word or head.lower().endswith(("api", "app", "access", "secret", "db"))):
            return None
    if _OTHER_TAILS.intersection(map(str.lower, _WORDS.findall(tail))):
        return None
    if _OTHER_HEADS.intersection(map(str.lower, _WORDS.findall(head)[-1:])):
        return None
    if _IS_PASSWORD.fullmatch(keyword.lower()):
        return _password(text, named, head, keyword)
    if _IS_KEY.fullmatch(keyword.lower()):
        key = _key(text, named, head, keyword)
        return key or (_password(text, named, head, keyword) if keyword == "SECRET" and not tail else None)
    return _code(text, named, keyword.lower())


def _key(text: str, named: re.Match[str], head: str, keyword: str) -> re.Match[str] | None:
    value = _KEY_VALUE.match(text, named.end(), named.end() + _JUDGED)
    if not value or _NO_KEY.match(value[0]):
        return None
    is_bare_key = keyword in ("key", "Key") and not head and not named["said"]  # that of a record, as a rule
    is_loose = named["beside"] is not None and len(value[0]) < 20
    if is_bare_key or is_loose or not (_MIXED.search(value[0]) or looks_random(value[0])):
        return None
    return _KEY_VALUE.match(text, named.end()) or _KEY_VALUE.match(text, *value.span())


def _password(text: str, named: re.Match[str], head: str, keyword: str) -> re.Match[str] | None:
    """A plain word counts only where nothing else could stand: in quotes, after a flag, or at the end of its line."""
    value = (named["quote"] and _QUOTED_VALUE.match(text, named.end())) or _BARE_VALUE.match(text, named.end())
    if not value or _NO_PASSWORD.match(value[0]):
        return None
    is_part = head[-1:] not in ("", " ")  # of a longer name
    is_flag, is_variable = is_part and head.startswith("-"), is_part and keyword.isupper()
    is_plain, is_beside = _PLAIN_WORDS.fullmatch(value[0]), named["beside"] is not None
    if keyword.lower() in ("pass", "pw") and not (is_flag or is_variable):  # mostly a verb, or a test's outcome
        is_assigned = named["sign"] == "=" or (named["sign"] and keyword != "PASS")
        return value if is_assigned and not value[0].isdigit() and (named["quote"] or not is_plain) else None
    if " " in value[0]:
        return value if not is_beside and (is_variable or not is_plain or "phrase" in keyword.lower()) else None
    if is_flag or named["pair"] or (keyword.isupper() and named[0].endswith("=")):
        return value
    if is_beside:
        is_delimited = named["beside"] == ">" or (named["quote"] and not named["beside"] and keyword.isupper())
        return value if is_delimited or (not is_plain and (len(value[0]) > 5 or value[0].isdigit())) else None
    is_stated = not named["wrapped"] and not named[0].rstrip().endswith(("=", " to"))
    ends_a_line = is_stated and value[0].isalpha() and len(value[0]) > 5 and _ENDS.match(text, value.end())
    return value if named["quote"] or ends_a_line or not is_plain else None


def _code(text: str, named: re.Match[str], keyword: str) -> re.Match[str] | None:
    value = _DIGITS.match(text, named.end())
    least = 13 if keyword in ("card", "卡号") else 4 if keyword == "pin" else 3
    return value if value and sum(map(str.isdigit, value[0])) >= least else None
