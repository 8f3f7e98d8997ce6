"""Record one client from your own code: `record_anthropic(client, ledger)` or `record_httpx(client, ledger)`.

Both wrap `send` of an HTTP client. The SDK calls it once for each attempt, with the body as it is sent.
"""

import functools
import inspect
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ...schemas.errors import InputError, RunStopped
from ..log.reader import StrPath
from ..log.writer import Ledger
from .attempts import Attempt, Recorder, refuse_a_study

Client = TypeVar("Client")

_CLOSED = "the program closed the stream"
_ENDED = "the stream ended"


def record_anthropic(client: Client, ledger: Ledger | StrPath) -> Client:
    """Log every later attempt of an `Anthropic` or `AsyncAnthropic` client. Returns the same client."""
    if not hasattr(getattr(client, "_client", None), "send"):
        raise InputError(f"record_anthropic takes an Anthropic client, not {type(client).__name__}.")
    attach_to_sdk(client, _recorder(ledger))
    return client


def record_httpx(client: Client, ledger: Ledger | StrPath) -> Client:
    """Log every later request of an httpx `Client` or `AsyncClient`. Returns the same client."""
    if not hasattr(client, "build_request"):
        raise InputError(f"record_httpx takes an httpx client, not {type(client).__name__}.")
    _attach(client, _recorder(ledger), None)
    return client


def attach_to_sdk(client: Any, recorder: Recorder) -> None:
    _attach(client._client, recorder, _sdk_refusal())


def _recorder(ledger: Ledger | StrPath) -> Recorder:
    recorder = Recorder(ledger if isinstance(ledger, Ledger) else Ledger(ledger))
    if recorder.ledger is not ledger:
        # At exit it stays open, for the outcomes of streams that were never closed.
        weakref.finalize(recorder, recorder.ledger.close).atexit = False
    refuse_a_study(recorder.path)
    return recorder


@functools.cache
def _sdk_refusal() -> type[Exception]:
    """The SDK takes any exception but its own for a lost connection, and would hide and retry it."""
    from anthropic import AnthropicError

    class NotRecorded(RunStopped, AnthropicError):
        pass

    return NotRecorded


def _attach(client: Any, recorder: Recorder, refusal: type[Exception] | None) -> None:
    attributes: dict[str, Any] = client.__dict__
    recorders: dict[Path, Recorder] = attributes.setdefault("_studyledger_recorders", {})
    first = not recorders
    recorders[recorder.path] = recorder
    if not first:
        return
    # A strong reference would keep a dropped client, and its connections, until the next collection.
    this, patched = weakref.ref(client), attributes.get("send")
    kind: Any = type(client)  # pyright: ignore[reportUnknownVariableType]

    def forward(request: Any, **options: Any) -> Any:
        return patched(request, **options) if patched else kind.send(this(), request, **options)

    def begin(request: Any) -> list[Attempt]:
        return [recorder.begin(request, refusal) for recorder in list(recorders.values())]

    client.send = (_send_async if inspect.iscoroutinefunction(kind.send) else _send)(begin, forward)


def _send(begin: Callable[[Any], list[Attempt]], forward: Callable[..., Any]) -> Callable[..., Any]:
    def send(request: Any, **options: Any) -> Any:
        with _ending_on_error(attempts := begin(request)):
            return _follow(forward(request, **options), attempts)

    return send


def _send_async(begin: Callable[[Any], list[Attempt]], forward: Callable[..., Any]) -> Callable[..., Any]:
    async def send(request: Any, **options: Any) -> Any:
        with _ending_on_error(attempts := begin(request)):
            return _follow(await forward(request, **options), attempts)

    return send


@contextmanager
def _ending_on_error(attempts: list[Attempt]) -> Generator[None]:
    try:
        yield
    except BaseException as error:
        for attempt in attempts:
            attempt.end(_CLOSED if isinstance(error, GeneratorExit) else error)
        raise


def _follow(response: Any, attempts: list[Attempt]) -> Any:
    for attempt in attempts:
        attempt.answered(response)
        if response.is_closed:
            attempt.end(_ENDED, response.content)
    if not response.is_closed:
        library = response.__class__.__module__.partition(".")[0]
        response.stream = _tap_of(library)(response.stream, attempts, drain=response.is_error)
    return response


class _Tap:
    """A response's body, copied as the program reads it."""

    def __init__(self, body: Any, attempts: list[Attempt], drain: bool) -> None:
        self._body, self._attempts = body, attempts
        # Before it retries a streamed call, the SDK closes the error unread.
        self._drain = drain

    @property
    def elapsed(self) -> Any:
        return getattr(self._body, "elapsed", None)

    def __iter__(self) -> Iterator[bytes]:
        self._drain = False
        with _ending_on_error(self._attempts):
            for raw in self._body:
                yield self._copy(raw)
        self._end(_ENDED)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._drain = False
        with _ending_on_error(self._attempts):
            async for raw in self._body:
                yield self._copy(raw)
        self._end(_ENDED)

    def close(self) -> None:
        try:
            with suppress(Exception):
                for raw in self._body if self._drain else ():
                    self._copy(raw)
            self._end(_CLOSED)
        finally:
            self._body.close()

    async def aclose(self) -> None:
        try:
            if self._drain:
                with suppress(Exception):
                    async for raw in self._body:
                        self._copy(raw)
            self._end(_CLOSED)
        finally:
            await self._body.aclose()

    def _copy(self, raw: bytes) -> bytes:
        for attempt in self._attempts:
            attempt.received(raw)
        return raw

    def _end(self, ending: str) -> None:
        for attempt in self._attempts:
            attempt.end(ending)


@functools.cache
def _tap_of(library: str) -> type:
    """httpx and httpx2 each accept only streams of their own classes."""
    module = sys.modules[library]
    return type("Tap", (_Tap, module.SyncByteStream, module.AsyncByteStream), {})
