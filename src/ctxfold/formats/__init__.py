"""The wire formats: reading, counting, checking, mending and editing messages."""

from ctxfold.formats.anthropic import Anthropic
from ctxfold.formats.base import Format
from ctxfold.formats.detection import detect
from ctxfold.formats.openai_chat import OpenAIChat
from ctxfold.formats.responses import Responses
from ctxfold.formats.values import digest, plain, plain_value

__all__ = ["FORMATS", "detect", "digest", "plain", "plain_value"]

FORMATS: dict[str, Format] = {"openai": OpenAIChat(), "anthropic": Anthropic(), "responses": Responses()}
