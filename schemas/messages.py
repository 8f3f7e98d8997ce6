"""The parts of a conversation, written the same way for every vendor.

A message is plain JSON in the style of Anthropic's Messages API. Each wire format translates it.
"""

import json
from base64 import b64encode
from dataclasses import dataclass
from mimetypes import MimeTypes
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .errors import InputError

Json = dict[str, Any]

_FILE_TYPES = MimeTypes()  # Python's own table, which is the same on every machine.
_FILE_TYPES.add_type("image/webp", ".webp")


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool."""

    name: str
    arguments: Json | None
    """None if the model did not write a JSON object."""
    id: str = ""

    def result(self, content: Any) -> Json:
        """The message that answers this call. Anything but text is sent as JSON."""
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        return {"role": "tool", "tool_call_id": self.id, "content": text}


@dataclass(frozen=True)
class Logprob:
    """One token of a reply."""

    token: str
    logprob: float
    """The natural logarithm of its probability."""
    top: dict[str, float]
    """The likeliest tokens at this place, each with its log probability."""


def image(source: str | PathLike[str] | bytes, media_type: str | None = None) -> Json:
    """An image for a prompt: a file, a URL, or bytes with their media type, such as "image/png"."""
    return {"type": "image", "source": _source(source, media_type)}


def document(source: str | PathLike[str] | bytes) -> Json:
    """A PDF for a prompt: a file, a URL or bytes."""
    return {"type": "document", "source": _source(source, "application/pdf")}


def media_type_of(name: str) -> str | None:
    """By the ending of a file's name or of a URL's path."""
    return _FILE_TYPES.guess_type(urlsplit(name).path if "://" in name else name)[0]


def _source(source: str | PathLike[str] | bytes, media_type: str | None) -> Json:
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        return {"type": "url", "url": source, **({"media_type": media_type} if media_type else {})}
    if not isinstance(source, bytes):
        media_type, source = media_type or media_type_of(str(source)), Path(source).read_bytes()
    if media_type is None:
        raise InputError('The kind of this image is not known. Give it, as in image(data, "image/png").')
    return {"type": "base64", "media_type": media_type, "data": b64encode(source).decode()}
