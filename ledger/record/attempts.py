"""From the requests and responses of httpx or httpx2 to the events that a study would log."""

import atexit
import os
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

from ...schemas.errors import StudyLedgerError
from ..models.received import MAX_BODY_BYTES, Received, Silence, http_outcome, silence_of
from ..steps.labels import labelled
from . import outbox
from .outbox import Written
from .recorder import Place
from .redact import clean_body, keys_in_headers
from .requests import read_request

_unfinished: dict["RecordedAttempt", None] = {}


class RecordedAttempt:
    """One request, and as much of its reply as has come. Whoever logs an event waits for it in `outbox`."""

    def __init__(self, request: Any, places: Sequence[Place]) -> None:
        self._places, self._request = places, read_request(request)
        self._keys, self.call = self._request.keys, self._request.call
        self._head: tuple[type, int, Any] | None = None
        self._raw = bytearray()
        self._left_at: float | None = None

    def begin(self) -> list[Written]:
        written = self._log(self._request.type, self._request.data)
        _unfinished[self] = None
        return written

    def leaves(self) -> None:
        self._left_at = perf_counter()

    def answered(self, response: Any) -> None:
        """The status and headers have come. No reference to the response is kept: it closes when dropped."""
        self._head = type(response), response.status_code, response.headers
        self._keys |= keys_in_headers(response.request.headers.multi_items())  # `auth=` has added its own.

    def received(self, raw: bytes) -> None:
        if len(self._raw) < MAX_BODY_BYTES:
            self._raw += raw

    def end(self, ending: str | BaseException, content: bytes | None = None) -> list[Written]:
        """Log the outcome, once. `content` is the body, if the client has read and decompressed it itself."""
        if _unfinished.pop(self, True):
            return []
        latency_ms = round((perf_counter() - self._left_at) * 1000, 3) if self._left_at else 0.0
        outcome = self.call.outcome if self.call else http_outcome
        return self._log(*outcome(self._result(ending, content), latency_ms, self._keys))

    def _result(self, ending: str | BaseException, content: bytes | None) -> Received | Silence:
        silence = Silence(ending) if isinstance(ending, str) else silence_of(ending)
        if self._head is None:
            return silence if self._left_at else Silence(silence.error, sent=False)
        kind, status, headers = self._head
        body = _decompressed(kind, headers, bytes(self._raw)) if content is None else content
        if self.call and headers.get("content-type", "").startswith("text/event-stream"):
            return Received(status, headers, body, ending=silence.error)
        if status < 400 and not isinstance(ending, str):
            return Silence(silence.error)
        return Received(status, headers, body if self.call else clean_body(body)[0])

    def _log(self, type: str, data: dict[str, Any]) -> list[Written]:
        return [
            outbox.put(ledger, type, labelled({"attempt": attempt, **data}), key)
            for ledger, key, attempt in self._places
        ]


def _decompressed(response_class: type, headers: Any, raw: bytes) -> bytes:
    try:
        return response_class(200, headers=headers, content=raw).content
    except Exception:  # Each library has its own DecodingError.
        return raw


@atexit.register
def _end_the_unfinished() -> None:
    for attempt in list(_unfinished):
        with suppress(StudyLedgerError):
            outbox.wait(attempt.end("the program ended"))


os.register_at_fork(after_in_child=_unfinished.clear)
