"""Finds and masks what is shaped like a secret: API keys, tokens, private keys and passwords in URLs.

A secret is known by the prefix that its issuer gives it, or by the name that it is assigned to. Looking random is not
enough, since ids, hashes and paths do too, and an agent needs those.
"""

from __future__ import annotations

import re

from ctxfold.text.patterns import lazy

MASK = "[secret]"
_LONGEST = 8000  # characters; a slice is read with so much around it, which holds a private key of 8,192 bits

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # in JSON text, a line break ends in a letter
_HAS_DIGIT = r"(?=[A-Za-z_+/=.~-]{0,80}\d)"  # tells a key from words joined by dashes
_ISSUED = (
    r"sk-(?=[\w-]{0,40}[A-Za-z0-9]{16}|(?:ant|proj)-)[\w-]{20,}",  # OpenAI, Anthropic, DeepSeek, Qwen, OpenRouter
    r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9+/]{16,}",  # Stripe
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|gl(?:pat|dt|rt|ptt)-[\w.-]{19,}[\w-]",  # GitHub, GitLab
    r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{9,}",  # Slack
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|LTAI[A-Za-z0-9]{12,20}\b|AKID[A-Za-z0-9]{32}\b",  # AWS, Alibaba, Tencent
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}[\w-]|GOCSPX-[\w-]{20,}",  # Google
    r"(?:hf|gsk|r8|npm|sbp|dop_v1|shp(?:at|ss|ca)|lin_api|ntn)_[A-Za-z0-9]{30,}",
    rf"(?:xai|pplx|nvapi|tvly|pypi|dckr_pat|lsv2_(?:pt|sk))[-_](?=[\w-]{{0,40}}[A-Za-z0-9]{{16}}){_HAS_DIGIT}[\w-]{{24,}}",
    r"SG\.[\w-]{20,24}\.[\w-]{39,}|AGE-SECRET-KEY-1[A-Z0-9]{50,}",  # SendGrid, age
    r"\d{8,10}:AA[\w-]{33}",  # Telegram
    r"eyJ[\w-]{8,600}+\.eyJ[\w-]{8,}+\.[\w-]{8,}",  # a JSON Web Token
)
_IS = r"""[\\"'`*]{0,3}[ \t]{0,8}(?:[:：]=?|=>?|is:? |[是为][:：]?)[ \t]{0,8}[\\"'`*]{0,3}"""
_NO_PATH = r"(?![/.~$<{\[]|\w+://|[A-Za-z]:\\)"
_NO_CODE = r"(?![\w+/=~-]|\.\w|[(\[])"  # a name that goes on, or is called
_VARIABLE = r"\$(?:[{(]|(?-i:[A-Z_][A-Z0-9_]*|[A-Za-z_]+)(?![\w!#%^*+~.-]))"  # ${pw}, $DB2 or $pw, but not $ecret1
_PASSWORD = rf"(?:password|passwd|passphrase|密码){_IS}(?![/.~<{{\[]|\w+://|[A-Za-z]:\\|{_VARIABLE})"
_IN_PASSWORD = r"(?:[\w!@#$%^*+/=~?-]|&(?!&|[a-z_]+=)|\.(?=\.{0,3}[\w!@#$%^&*]))"  # up to a URL's next field
_IN_QUOTES = r"[!#-&(-\[\]-~]"  # printable, and no quote or backslash
_NO_ATTRIBUTE = r"(?!(?:self|this)\.|(?:\$|(?:[a-z_]\w{0,40}\.){1,5})\w{0,40}(?:pass|pw|secret))"  # form.password1

_MAY_HOLD_ONE = lazy(r"[!-~]{16}|://|[Pp](?:ass|ASS)|密码")  # most speech does not, and is spared the patterns below
# In each pattern, the first group is the secret.
_PATTERNS = (
    lazy(
        r"(-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=(?:(?!-----).){0,400}?[A-Za-z0-9+/]{16})"
        r"(?:(?:(?!-----).){0,16000}+-----END [A-Z0-9 ]{0,30}-----|(?:(?:\s|\\[nr]){1,20}[A-Za-z0-9+/=]{16,})+))",
        re.DOTALL | re.ASCII,
    ),
    lazy(rf"{_START}({'|'.join(_ISSUED)})", re.ASCII),
    lazy(rf"""://[^\s/:@"'<>]{{0,100}}:(?![<{{*]|{_VARIABLE}|\d+[?#])([^\s/"'<>]{{1,200}})@(?=[\w\[])"""),
    lazy(r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{30,})", re.ASCII),
    lazy(
        rf"(?:\bbearer {_HAS_DIGIT}|authorization{_IS}(?:basic|token|bearer) ){_NO_PATH}([\w+/.~-]{{15,}}[\w+/-]=*)",
        re.IGNORECASE | re.ASCII,
    ),
    lazy(
        r"(?:(?:api|access|account|secret|private|auth|app|subscription|signing|master)[ _-]?key|secret"
        r"|(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!tion)(?<!tion_)token|[?&]key|密钥|秘钥|令牌)"
        rf"{_IS}{_NO_PATH}{_HAS_DIGIT}(?!\d+\b)([\w+/~-]{{16,}}+(?:\.[\w-]{{16,}}+)*+=*+){_NO_CODE}",
        re.IGNORECASE | re.ASCII,
    ),
    lazy(
        rf"""{_PASSWORD}((?<=["'])(?={_IN_QUOTES}{{0,40}}\d)[\w!@#$%^&*]{_IN_QUOTES}{{7,200}}+(?=\\?["'])"""
        rf"|{_NO_ATTRIBUTE}(?={_IN_PASSWORD}{{0,40}}\d){_IN_PASSWORD}{{8,200}}+(?![(\[]))",
        re.IGNORECASE | re.ASCII,
    ),
)


def secret_spans(text: str) -> list[tuple[int, int]]:
    """Where the secrets are, in order and apart."""
    spans: list[tuple[int, int]] = []
    patterns = _PATTERNS if _MAY_HOLD_ONE.search(text) else ()
    for start, end in sorted(found.span(1) for pattern in patterns for found in pattern.finditer(text)):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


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
