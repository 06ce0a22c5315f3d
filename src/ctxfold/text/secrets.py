"""Finds and masks secrets: keys, tokens, passwords, and the numbers of cards and identity documents.

A secret is known by the form that its issuer gives it, by its place in a URL, header or command, or by its name.
Looking random is not enough, since ids, hashes and paths do too, and an agent needs those. Every repetition that can
fail is bounded or possessive, so that time grows with the length of the text alone.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from unicodedata import normalize

from ctxfold.text.named_secrets import looks_random, named_spans
from ctxfold.text.patterns import lazy

MASK = "[secret]"
_LONGEST = 8000  # characters; a slice is read with so much around it, which holds a private key of 8,192 bits

_COLOUR = lazy(r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e))(?:\[[\d;:]{0,40}[mK]|\(B)")  # also as it is escaped in JSON
_VARIANT = lazy("[\u00a0\u2009\u202f\u3000À-ɏ０-９Ａ-Ｚａ-ｚ]")  # of a space, a letter or a digit
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-D]))"  # an escape may end in a letter
_LONG_WORD = lazy(r"[\w.+/=~:%\\-]{16,}", re.ASCII)  # the patterns below look only inside these
_ISSUED = (
    r"sk-(?=[\w-]{0,40}[A-Za-z0-9]{16}|(?:ant|proj|svcacct|admin|lf)-)[\w-]{20,}",  # OpenAI and many like it
    r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9+/]{16,}",  # Stripe
    r"github_pat_\w{30,}|gl(?:pat|dt|rt|ptt|cbt|ft|ffct|imt|oas|soat|agent)-[\w.-]{19,}[\w-]",  # GitHub, GitLab
    r"(?:xox[a-z]|xapp)-\d[A-Za-z0-9-]{9,}|xoxd-[\w%+/-]{40,}",  # Slack
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b|LTAI[A-Za-z0-9]{12,21}\b|AKID[A-Za-z0-9]{32}\b",  # AWS, Alibaba, Tencent
    r"AIza[\w-]{30,}|(?:ya29\.|AQ\.Ab|1//0)[\w.-]{30,}[\w-]|GOCSPX-[\w-]{20,}",  # Google
    r"[\w~.]{3}\dQ~[\w~.-]{31,34}|[0-9a-f]{32}\.[A-Za-z0-9]{16}\b",  # Azure, Zhipu
    r"SG\.[\w-]{20,24}\.[\w-]{39,}|pat\w{14}\.[0-9a-f]{64}",  # SendGrid, Airtable
    r"\w{14}\.atlasv1\.[\w=-]{60,}",  # Terraform
    r"\d{8,10}:AA[\w-]{33}|A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",  # Telegram, 1Password
    r"eyJ[\w-]{8,600}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",  # a JSON Web Token
    # Prefixes that are enough before any long run of letters and digits.
    r"(?:(?:gh[pousr]|hf|gsk|r8|npm|sbp|do[opr]_v1|shp(?:at|ss|ca|pa)|lin_api|ntn|lsv2_(?:pt|sk)|sntry[su]|sgp|rnd|pul"
    r"|bkua|rubygems|xai|pplx|nvapi|tvly|pypi|xkeysib|PMAK|NRAK|AGE-SECRET-KEY)[-_]|hv[sb]\.|dp\.pt\.|sha256~)"
    r"(?=[\w-]{0,40}[A-Za-z0-9]{16})[\w-]{24,}",
    r"(?:ABSK|AKCp|ATATT3|EAA[A-Z]|EZ[AT]K|dapi|GR1348941|bedrock-api-key-)(?=[A-Za-z]{0,40}\d)[\w+/=-]{32,}",
)
_KEY = lazy(rf"{_START}(?:{'|'.join(_ISSUED)})", re.ASCII)
# Most other issuers put a word before more random characters than an id needs, or before fewer if it says "key".
_PREFIXED = lazy(
    r"(?:(?<![\w/+.\\-])|(?<=\\[nrt]))(?!(?:sha\d+|call|toolu|srvtoolu|msg|req|resp|chatcmpl|cs|file|cache)[_-])"
    r"(?P<prefix>(?:[a-z][a-z0-9]{1,11}[_-]){1,4}|[A-Z]{3,5}[_-])(?P<body>[\w+-]{16,}+(?:[./][\w+-]++)*+)=*",
    re.ASCII,
)
_LONGER_THAN_IDS = 28  # characters; 128 bits take 22
_SAYS_KEY = lazy(r"(?:\b|_)(?:sk|pat|api|sec|live|\w*(?:key|secret|token))[_-]", re.IGNORECASE)
_ONE_CASE = lazy(r"(?=[a-z]{0,12}\d)(?=\d{0,23}[a-z])[a-z0-9]{24}")
_HAS_A_WORD = lazy(r"^-|[./][a-z]{2,}(?:/|$)|[_-][a-z]{4,}[_-]")  # as a path or a generated class name does
_NAMED_AS_ID = lazy(
    r"(?i:(?:\b|_)(?:ids?|order|cursor|hash|etag|signature|tracking)|page_?token|[单编水]号)\W{0,6}$|Id\W{0,6}$"
)

_VARIABLE = r"[<{*\[]|\$(?:[{(]|(?-i:[A-Z_][A-Z0-9_]*|[A-Za-z_]+)(?![\w!#%^*+~.-]))"  # ${pw} or $DB2, but not $ecret1
_ARGUMENT = rf"""["']?(?!{_VARIABLE}|-)((?<=["'])[^"'\n]{{3,200}}|[^\s"'`\\]{{3,200}})"""
# Each pattern, whose first group is the secret, with texts of which it needs one. Most texts are spared it.
_PLACES = {
    ("PRIVATE KEY",): lazy(
        r"(-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=(?:(?!-----).){0,400}?[A-Za-z0-9+/]{16})"
        r"(?:(?:(?!-----).){0,16000}+-----END [A-Z0-9 ]{0,30}-----|(?:(?:\s|\\[nr]){1,20}[A-Za-z0-9+/=]{16,})+))",
        re.DOTALL | re.ASCII,
    ),
    ("://",): lazy(rf"""://[^\s/:@"'<>]{{0,100}}:(?!{_VARIABLE}|\d+[?#])([^\s/"'<>]{{1,200}})@(?=[\w\[])"""),
    ("@",): lazy(r"https?://([\w-]{20,200})@(?=\w)", re.ASCII),  # a token in the user's place
    ("hook", "sig=", "Signature="): lazy(
        r"(?:hooks\.slack\.com/[a-z]+/|discord(?:app)?\.com/api/webhooks/|/bot/v2/hook/|[?&](?:sig|X-\w+-Signature)=)"
        r"([\w/%+-]{30,})",
        re.ASCII,
    ),
    ("uthorization", "UTHORIZATION"): lazy(
        r"""authorization[\\"']{0,3} ?[:=] ?[\\"']{0,3}(?:\w{3,10} )?"""
        r"(?-i:(?![a-z_.-]{12,}+(?!\w)|[A-Z_]{12,}+(?!\w)))([\w+/.~-]{11,}[\w+/-]=*)",
        re.IGNORECASE | re.ASCII,
    ),
    ("ookie",): lazy(r"""[Cc]ookie[\\"']{0,3}: [\\"']{0,3}([\w.-]{1,60}=[^\n"'\\]{16,})"""),
    (" -u", " --user"): lazy(
        rf"""curl\b(?:[^\n]|(?<=\\)\n){{0,300}}? (?:-u|--user)[ =]?["']?[\w.@-]{{0,80}}:{_ARGUMENT}"""
    ),
    (" -p", " -a "): lazy(
        rf"(?:(?:mysql\w{{0,5}}|mariadb) [^\n|;&]{{0,200}}?(?<= )-p|sshpass -p ?"
        rf"|(?:docker login|mongo(?:sh|dump)?)\b[^\n|;&]{{0,200}}? -p |redis-cli\b[^\n|;&]{{0,200}}? -a ){_ARGUMENT}"
    ),
    (" is my ", " is our ", "是我"): lazy(
        r"(?<![!-~])(?=[!-~]{0,40}\d)([!-~]{4,40}+)"
        r"(?: is (?:my|our) (?:[\w-]{1,12} ){0,2}(?i:pin|password|passcode)\b| ?就?是我\w{0,6}密码)"
    ),
    ("nemonic", "NEMONIC", "phrase", "助记词"): lazy(
        r"(?:(?i:mnemonic|(?:seed|recovery) phrase)(?: is)?|助记词是?)\W{1,4}((?:[a-z]{3,8} ){11,23}[a-z]{3,8})\b"
    ),
}

_NUMBER = lazy(
    r"[0-9](?<![A-Za-z0-9_./-].)\d{3}"
    r"(?:\d{11,15}|\d{13}[Xx]|([ -])\d{4,6}(?:\1\d{4,5}){1,2}(?:\1\d{3})?|\d\d \d{8} \d{3}[\dXx])(?![A-Za-z\d_-]|\.\d)"
)
_CARD = lazy(r"(?:4\d|5[1-5]|2[2-7]|35|6[05])\d{14}|3[47]\d{13}|62\d{14,17}")
_CHINESE_ID = lazy(r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dX]", re.ASCII)


def secret_spans(text: str) -> list[tuple[int, int]]:
    """Where the secrets are, in order and apart. Colour codes, which may stand anywhere, are read past."""
    colours = [found.span() for found in _COLOUR.finditer(text)]
    removed = [0, *accumulate(end - start for start, end in colours)]
    places = [start - before for (start, _), before in zip(colours, removed, strict=False)]
    spans: list[tuple[int, int]] = []
    plain = text if text.isascii() else _VARIANT.sub(lambda found: normalize("NFKD", found[0])[0], text)
    for first, last in sorted(_spans_in_plain(_COLOUR.sub("", plain) if colours else plain)):
        start, end = first + removed[bisect_right(places, first)], last + removed[bisect_left(places, last)]
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _spans_in_plain(text: str) -> Iterator[tuple[int, int]]:
    for word in _LONG_WORD.finditer(text):
        yield from (key.span() for key in _KEY.finditer(text, *word.span()))
        yield from (key.span() for key in _PREFIXED.finditer(text, *word.span()) if _is_key(key))
    for signs, pattern in _PLACES.items():
        if any(sign in text for sign in signs):
            yield from (found.span(1) for found in pattern.finditer(text))
    for number in _NUMBER.finditer(text):
        groups = re.split(r"[ -]", number[0].upper())
        if _is_chinese_id("".join(groups)) or (
            any(_is_card("".join(some)) for some in (groups, groups[:4])) and not _is_named_as_id(number)
        ):
            yield number.span()
    yield from named_spans(text)


def _is_key(found: re.Match[str]) -> bool:
    body = found["body"]
    if _SAYS_KEY.search(found["prefix"]):
        has_the_shape = _ONE_CASE.match(body) or looks_random(body)
    else:
        has_the_shape = len(body) >= _LONGER_THAN_IDS and looks_random(body)
    return bool(has_the_shape) and not _HAS_A_WORD.search(body) and not _is_named_as_id(found)


def _is_named_as_id(found: re.Match[str]) -> bool:
    return bool(_NAMED_AS_ID.search(found.string[max(found.start() - 24, 0) : found.start()]))


def _is_card(digits: str) -> bool:
    """A network's prefix and length, and Luhn's check digit."""
    if not _CARD.fullmatch(digits):
        return False
    return sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits))) % 10 == 0


def _is_chinese_id(digits: str) -> bool:
    """A region, a date of birth, and the check digit of ISO 7064."""
    if not _CHINESE_ID.fullmatch(digits):
        return False
    return sum("0123456789X".index(digit) * 2**place for place, digit in enumerate(reversed(digits))) % 11 == 1


def mask_secrets(text: str, start: int = 0, end: int | None = None) -> str:
    """The text, or a slice of it, with a mask for each secret. One that lies only partly in the slice is masked too."""
    end = len(text) if end is None else end
    offset = max(start - _LONGEST, 0)
    pieces: list[str] = []
    for first, last in secret_spans(text[offset : end + _LONGEST]):
        if last + offset > start and first + offset < end:
            pieces += (text[start : max(first + offset, start)], MASK)
            start = last + offset
    return "".join((*pieces, text[start:end]))
