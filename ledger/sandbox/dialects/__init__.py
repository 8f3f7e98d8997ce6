"""The four APIs that the stand-in serves."""

import re

from .anthropic import MESSAGES
from .dialect import Dialect
from .gemini import GENERATE_CONTENT
from .openai import CHAT, RESPONSES


def dialect_at(path: str) -> Dialect | None:
    """A path may lack the prefix /v1, and may have its query, as `ModelCall.path` does."""
    for dialect in (MESSAGES, CHAT, RESPONSES, GENERATE_CONTENT):
        if re.fullmatch(rf"(?:/v1(?:beta)?)?{dialect.path}", path.partition("?")[0]):
            return dialect
    return None
