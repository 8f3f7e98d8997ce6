"""The wire formats. A ledger names the version of each that wrote it, and that version audits it."""

from ....schemas.errors import InputError
from .anthropic import ANTHROPIC
from .anthropic_1 import ANTHROPIC_1
from .gemini import GEMINI
from .openai_chat import OPENAI_CHAT
from .openai_responses import OPENAI_RESPONSES
from .wire import WireFormat

__all__ = ["LATEST", "WireFormat", "wire_format"]

_OLDEST_FIRST = (ANTHROPIC_1, ANTHROPIC, OPENAI_CHAT, OPENAI_RESPONSES, GEMINI)
LATEST = {wire.name: wire for wire in _OLDEST_FIRST}


def wire_format(api: str, version: int | None = None) -> WireFormat:
    """With no version, the latest."""
    for wire in reversed(_OLDEST_FIRST):
        if wire.name == api and version in (None, wire.version):
            return wire
    raise InputError(
        f"This studyledger does not know version {version} of the api {api}. Install a newer one."
    )
