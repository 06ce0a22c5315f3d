"""The few words of our own in the ledger and the summary, in the conversation's language."""

from __future__ import annotations

from typing import NamedTuple

from ctxfold.text.words import is_chinese


class Wording(NamedTuple):
    user: str
    assistant: str
    tool: str
    mentions: str
    given: str
    done: str
    failed: str
    answered: str
    open: str


ENGLISH = Wording("user", "assistant", "tool", "names", "input", "done", "failed", "answered", "open")
CHINESE = Wording("用户", "助手", "工具", "提到", "输入", "已完成", "失败", "已答复", "待办")


class Language:
    """Follows what the user has mostly written of late, so that one pasted line does not switch it."""

    _MEMORY = 3  # messages

    def __init__(self) -> None:
        self._lean = 0

    def hear(self, text: str) -> None:
        self._lean = max(-self._MEMORY, min(self._MEMORY, self._lean + (1 if is_chinese(text) else -1)))

    @property
    def wording(self) -> Wording:
        return CHINESE if self._lean > 0 else ENGLISH
