"""From the requests and responses of httpx, or of the SDK's httpx2, to the events that a study would log."""

import atexit
import os
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from time import perf_counter
from typing import Any, cast

from ...schemas.errors import InputError, StudyLedgerError
from ..log.reader import open_ledger
from ..log.writer import Ledger
from ..models.outcomes import model_outcome, model_requested
from ..models.received import (
    LONG_KEY,
    MAX_BODY_BYTES,
    REMOVED,
    Received,
    Silence,
    http_outcome,
    plain_address,
    read_field,
    silence_of,
    without_keys,
)
from .redact import clean_body, clean_query, keys_in_headers

_unfinished: dict["Attempt", None] = {}
_this_thread = threading.local()


def refuse_a_study(path: Path) -> None:
    """A study's audit would count recorded calls as violations, for good."""
    with open_ledger(path) as file:
        for line in file:
            if b'","type":"study.registered",' in line[:100]:
                raise InputError(f"{path} holds a registered study. Record into a ledger of its own.")
            if b'","type":"model.requested",' in line[:100]:
                return  # No study is registered after a call.


class Recorder:
    def __init__(self, ledger: Ledger, key_prefix: str = "call/") -> None:
        self.ledger, self._key_prefix = ledger, key_prefix
        self.path = ledger.path.resolve()
        self._latest = ContextVar[tuple[int, str, int] | None]("the latest attempt", default=None)

    def begin(self, request: Any, refusal: type[Exception] | None) -> "Attempt":
        """Put the request on disk. A failure to write is raised as `refusal`, if given."""
        # The SDK makes the attempts of a call one after another, in one thread or task.
        identity, latest = hash((request.method, str(request.url), _content(request))), self._latest.get()
        if latest and latest[0] == identity and request.headers.get("x-stainless-retry-count", "0") != "0":
            key, number = latest[1], latest[2] + 1
        else:
            key, number = self._key_prefix + os.urandom(8).hex(), 1
        self._latest.set((identity, key, number))
        return Attempt(self.ledger, key, number, request, refusal)


class Attempt:
    """One request that is on disk, and as much of its reply as has come."""

    def __init__(
        self, ledger: Ledger, key: str, number: int, request: Any, refusal: type[Exception] | None
    ) -> None:
        self._ledger, self._key, self._number, self._refusal = ledger, key, number, refusal
        self._keys = keys_in_headers(request.headers.multi_items())
        self._head: tuple[type, int, Any] | None = None
        self._raw = bytearray()
        self._to_model = False
        self._log(*self._intent(request))
        self._began = perf_counter()
        _unfinished[self] = None

    def _intent(self, request: Any) -> tuple[str, dict[str, Any]]:
        path, mark, query = request.url.raw_path.decode().partition("?")
        body = _content(request)
        to_model = request.method == "POST" and path.endswith("/v1/messages") and b'"model"' in body
        (query, in_query), (body, in_body) = clean_query(query), clean_body(body, message=to_model)
        self._keys |= in_query | in_body
        for key in self._keys:
            if len(key) >= LONG_KEY:
                body = body.replace(key.encode(), REMOVED.encode())
        sent = _as_json(body, request.headers.get("content-type", ""))
        if to_model and isinstance(sent, dict):
            self._to_model, version = True, request.headers.get("anthropic-version")
            return "model.requested", model_requested(cast("dict[str, Any]", sent), version, None)
        address = plain_address(str(request.url.copy_with(raw_path=b"/")))
        target = without_keys(path + mark + query, self._keys)
        return "http.requested", {
            "address": address,
            "method": request.method,
            "path": target,
            "request": sent,
        }

    def answered(self, response: Any) -> None:
        """The status and headers have come. No reference to the response is kept: it closes when dropped."""
        self._head = type(response), response.status_code, response.headers
        self._keys |= keys_in_headers(response.request.headers.multi_items())  # `auth=` has added its own.

    def received(self, raw: bytes) -> None:
        if len(self._raw) < MAX_BODY_BYTES:
            self._raw += raw

    def end(self, ending: str | BaseException, content: bytes | None = None) -> None:
        """Log the outcome, once. `content` is the body, if the client has read and decompressed it itself."""
        if _unfinished.pop(self, True):
            return
        latency_ms, result = round((perf_counter() - self._began) * 1000, 3), self._result(ending, content)
        if self._to_model:
            self._log(*model_outcome(result, latency_ms, None, self._keys))
        else:
            self._log(*http_outcome(result, latency_ms, self._keys))

    def _result(self, ending: str | BaseException, content: bytes | None) -> Received | Silence:
        silence = Silence(ending) if isinstance(ending, str) else silence_of(ending)
        if self._head is None:
            return silence
        kind, status, headers = self._head
        body = _decompressed(kind, headers, bytes(self._raw)) if content is None else content
        if self._to_model and headers.get("content-type", "").startswith("text/event-stream"):
            return Received(status, headers, body, silence.error)
        if status < 400 and not isinstance(ending, str):
            return Silence(silence.error)
        return Received(status, headers, body if self._to_model else clean_body(body)[0])

    def _log(self, type: str, data: dict[str, Any]) -> None:
        try:
            _append(self._ledger, type, {"attempt": self._number, **data}, self._key)
        except StudyLedgerError as error:
            if self._refusal is None:
                raise
            raise self._refusal(f"The call could not be recorded: {error}") from error


def _content(request: Any) -> bytes:
    try:
        return request.content
    except RuntimeError:  # An upload from a file or a generator, which reading would use up.
        return b""


def _decompressed(response_class: type, headers: Any, raw: bytes) -> bytes:
    try:
        return response_class(200, headers=headers, content=raw).content
    except Exception:  # Each library has its own DecodingError.
        return raw


def _as_json(body: bytes, content_type: str) -> Any:
    if not body or "json" not in content_type:
        return None
    try:
        return read_field(body)
    except (ValueError, InputError):
        return {"request_base64": b64encode(body).decode()}


def _append(ledger: Ledger, type: str, data: dict[str, Any], key: str) -> None:
    """The garbage collector may close a dropped stream during an append. Its event waits its turn."""
    waiting: list[Callable[[], object]] = vars(_this_thread).setdefault("waiting", [])
    waiting.append(lambda: ledger.append(type, data, key))
    if len(waiting) > 1:
        return
    try:
        for append in waiting:
            append()
    finally:
        waiting.clear()


@atexit.register
def _end_the_unfinished() -> None:
    for attempt in list(_unfinished):
        with suppress(StudyLedgerError):
            attempt.end("the program ended")


os.register_at_fork(after_in_child=_unfinished.clear)
