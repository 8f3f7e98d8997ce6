"""The one seam: `send` of an httpx or httpx2 client, which an SDK calls once for each attempt."""

import asyncio
import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ...schemas.errors import RunStopped, StudyLedgerError
from . import outbox
from .attempts import RecordedAttempt
from .recorder import Recorder

Send = Callable[..., Any]
"""Takes a client, a request and the options of `send`."""

_CLOSED = "the program closed the stream"
_ENDED = "the stream ended"


def recording(kind: Any, send: Send, recorders_for: Callable[[Any], Sequence[Recorder]]) -> Send:
    """`send` for clients of the class `kind`, with each request logged by the recorders that it is for."""

    @functools.wraps(send)
    def send_sync(client: Any, request: Any, **options: Any) -> Any:
        if not (recorders := recorders_for(request)):
            return send(client, request, **options)
        watch = _Watch(request, recorders)
        try:
            watch.begin()
            response = send(client, request, **options)
        except BaseException as error:
            watch.end(error)
            raise
        if not watch.follows(response):
            watch.end(_ENDED, response.content)
        return response

    @functools.wraps(send)
    async def send_async(client: Any, request: Any, **options: Any) -> Any:
        if not (recorders := recorders_for(request)):
            return await send(client, request, **options)
        watch = _Watch(request, recorders)
        try:
            await watch.begin_async()
            response = await send(client, request, **options)
        except BaseException as error:
            await watch.end_async(error)
            raise
        if not watch.follows(response):
            await watch.end_async(_ENDED, response.content)
        return response

    return send_async if inspect.iscoroutinefunction(kind.send) else send_sync


class _Watch:
    """Holds the program up until each event of an attempt is on disk."""

    def __init__(self, request: Any, recorders: Sequence[Recorder]) -> None:
        self.attempt = RecordedAttempt(request, [recorder.place(request) for recorder in recorders])
        self._from_anthropic = "anthropic-version" in request.headers and "anthropic" in sys.modules

    def begin(self) -> None:
        with self._stopping_on_failure():
            outbox.wait(self.attempt.begin())
        self.attempt.leaves()

    async def begin_async(self) -> None:
        with self._stopping_on_failure():
            await outbox.wait_async(self.attempt.begin())
        if (call := self.attempt.call) and not call.is_priced and outbox.in_asyncio():
            await asyncio.to_thread(call.price)
        self.attempt.leaves()

    def follows(self, response: Any) -> bool:
        """Copy the body as the program reads it. Returns false if the client has read it already."""
        self.attempt.answered(response)
        if not response.is_closed:
            library = response.__class__.__module__.partition(".")[0]
            response.stream = _tap_of(library)(response.stream, self, drain=response.is_error)
        return not response.is_closed

    def end(self, ending: str | BaseException, content: bytes | None = None) -> None:
        with self._stopping_on_failure():
            outbox.wait(self.attempt.end(_CLOSED if isinstance(ending, GeneratorExit) else ending, content))

    async def end_async(self, ending: str | BaseException, content: bytes | None = None) -> None:
        if isinstance(ending, GeneratorExit):  # A coroutine that is being closed may not await.
            return self.end(ending)
        with self._stopping_on_failure():
            await outbox.wait_async(self.attempt.end(ending, content))

    @contextmanager
    def _stopping_on_failure(self) -> Generator[None]:
        try:
            yield
        except StudyLedgerError as error:
            if not self._from_anthropic:
                raise
            raise _anthropic_refusal()(f"The call could not be recorded: {error}") from error


@functools.cache
def _anthropic_refusal() -> type[Exception]:
    """That SDK takes any exception but its own for a lost connection, and would hide and retry it."""
    from anthropic import AnthropicError

    class NotRecorded(RunStopped, AnthropicError):
        pass

    return NotRecorded


class _Tap:
    """A response's body, copied as the program reads it."""

    def __init__(self, body: Any, watch: _Watch, drain: bool) -> None:
        self._body, self._watch = body, watch
        # Before it retries a streamed call, an SDK closes the error unread.
        self._drain = drain

    @property
    def elapsed(self) -> Any:
        return getattr(self._body, "elapsed", None)

    def __iter__(self) -> Iterator[bytes]:
        self._drain = False
        try:
            for raw in self._body:
                self._watch.attempt.received(raw)
                yield raw
        except BaseException as error:
            self._watch.end(error)
            raise
        self._watch.end(_ENDED)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._drain = False
        try:
            async for raw in self._body:
                self._watch.attempt.received(raw)
                yield raw
        except BaseException as error:
            await self._watch.end_async(_CLOSED if isinstance(error, GeneratorExit) else error)
            raise
        await self._watch.end_async(_ENDED)

    def close(self) -> None:
        try:
            with suppress(Exception):
                for raw in self._body if self._drain else ():
                    self._watch.attempt.received(raw)
            self._watch.end(_CLOSED)
        finally:
            self._body.close()

    async def aclose(self) -> None:
        try:
            if self._drain:
                with suppress(Exception):
                    async for raw in self._body:
                        self._watch.attempt.received(raw)
            await self._watch.end_async(_CLOSED)
        finally:
            await self._body.aclose()


@functools.cache
def _tap_of(library: str) -> type:
    """httpx and httpx2 each accept only streams of their own classes."""
    module = sys.modules[library]
    return type("Tap", (_Tap, module.SyncByteStream, module.AsyncByteStream), {})
