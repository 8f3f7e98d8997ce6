"""What came over HTTP, as fields of an event: the body kept exactly, and no key."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from ...schemas.errors import InputError
from ..log.format import MAX_EVENT_BYTES
from ..log.values import check_exact, read_exact

SANDBOX_HEADER = "x-studyledger-sandbox"
SANDBOX_ID = "sandbox_"
"""In the ids of the stand-in's replies."""
STEP_HEADER = "x-studyledger-step"
KEPT_HEADERS = ("content-type", "request-id", "x-request-id", "retry-after")
MAX_BODY_BYTES = MAX_EVENT_BYTES * 5 // 8  # Its base64 still fits an event.
REMOVED = "[key removed]"
LONG_KEY = 20
"""A key with fewer characters can be a dummy that is also an ordinary word."""

_UNSENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol")


@dataclass(frozen=True, slots=True)
class Received:
    """A reply. The names in `headers` are found in lower case, and `body` is not compressed."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    ending: str = ""
    """Why a streamed body broke off, if it did."""


@dataclass(frozen=True, slots=True)
class Silence:
    """No reply. `sent` is false if no connection was made."""

    error: str
    sent: bool = True


def silence_of(error: BaseException) -> Silence:
    """An error of httpx or of the SDK's httpx2, which give their classes the same names."""
    name = type(error).__name__
    return Silence(f"{name}: {error}".removesuffix(": "), sent=name not in _UNSENT)


def http_outcome(
    result: Received | Silence, latency_ms: float, keys: Iterable[str] = ()
) -> tuple[str, dict[str, Any]]:
    """The type and data of an HTTP attempt's outcome, less the attempt's number."""
    if isinstance(result, Received):
        return "http.responded", outcome_fields(result, latency_ms, keys)
    error = without_keys(result.error, keys)
    return "http.failed", {"error": error, "sent": result.sent, "latency_ms": round(latency_ms, 3)}


def outcome_fields(received: Received | None, latency_ms: float, keys: Iterable[str] = ()) -> dict[str, Any]:
    """The fields that every outcome has. `keys` are removed, should the service echo one."""
    status, body = (received.status, received.body) if received else (None, None)
    headers = received.headers if received else dict[str, str]()
    kept = {name: without_keys(headers[name], keys) for name in KEPT_HEADERS if name in headers}
    if body is not None:  # Latin-1 maps bytes to characters and back, one to one.
        body = _redacted(body.decode("latin-1"), keys).encode("latin-1")
    return {
        "status": status,
        "latency_ms": round(latency_ms, 3),
        "simulated": SANDBOX_HEADER in headers,
        "headers": kept,
        **keep_exactly(body),
    }


def keep_exactly(body: bytes | None) -> dict[str, Any]:
    """The body as `response` if it is an object that JSON holds exactly, or else as `response_base64`."""
    if body is None:
        return {"response": None, "response_base64": None}
    with suppress(ValueError, InputError):
        if isinstance(value := read_field(body[:MAX_BODY_BYTES]), dict):
            return {"response": value, "response_base64": None}
    return {"response": None, "response_base64": b64encode(body[:MAX_BODY_BYTES]).decode()}


def read_field(body: bytes) -> Any:
    """Parse JSON for a field of an event. Raises ValueError or InputError unless that holds it exactly."""
    check_exact(value := read_exact(body), depth=1)
    return value


def body_of(outcome: Mapping[str, Any]) -> Any:
    """A logged body as Python's own parser reads it, or None if it is not JSON."""
    if outcome.get("response_base64") is None:
        return outcome.get("response")
    try:
        text = b64decode(outcome["response_base64"]).decode("utf-8-sig", "replace")
        # Python refuses to read a number of thousands of digits, which must not cost the whole reply.
        return json.loads(text, strict=False, parse_int=lambda digits: None if digits[4000:] else int(digits))
    except (ValueError, RecursionError):
        return None


def as_text(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, so that it can be logged and sent on."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def without_keys(text: str, keys: Iterable[str]) -> str:
    return as_text(_redacted(text, keys))


def _redacted(text: str, keys: Iterable[str]) -> str:
    """A key of under 8 characters is a dummy. Others are found however JSON spells their punctuation."""
    for key in keys:
        if len(key) >= 8:
            text = _spellings(key).sub(REMOVED, text)
    return text


@lru_cache
def _spellings(key: str) -> re.Pattern[str]:
    forms = (c if c.isalnum() else rf"(?:\\?{re.escape(c)}|\\u(?i:{ord(c):04x}))" for c in key)
    return re.compile("".join(forms))


def plain_address(url: str) -> str:
    """`url` without user, password, query and fragment."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
