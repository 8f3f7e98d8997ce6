"""Record one client from your own code, with `record_anthropic` or `record_httpx`."""

import functools
import weakref
from pathlib import Path
from typing import Any, TypeVar

from ...schemas.errors import InputError
from ..log.reader import StrPath
from ..log.writer import Ledger
from .process import recorders_of_this_process
from .recorder import Recorder, refuse_a_study
from .sending import recording

Client = TypeVar("Client")


def record_anthropic(client: Client, ledger: Ledger | StrPath) -> Client:
    """Log every later attempt of an `Anthropic` or `AsyncAnthropic` client. Returns the same client."""
    connection = getattr(client, "_client", None)  # The SDK has no public name for its HTTP client.
    if not hasattr(connection, "send"):
        raise InputError(f"record_anthropic takes an Anthropic client, not {type(client).__name__}.")
    _attach(connection, _recorder(ledger))
    return client


def record_httpx(client: Client, ledger: Ledger | StrPath) -> Client:
    """Log every later request of a `Client` or `AsyncClient` of httpx or httpx2. Returns the same client."""
    if not hasattr(client, "build_request"):
        raise InputError(f"record_httpx takes an httpx client, not {type(client).__name__}.")
    _attach(client, _recorder(ledger))
    return client


def _recorder(ledger: Ledger | StrPath) -> Recorder:
    recorder = Recorder(ledger if isinstance(ledger, Ledger) else Ledger(ledger))
    if recorder.ledger is not ledger:
        # At exit it stays open, for the outcomes of streams that were never closed.
        weakref.finalize(recorder, recorder.ledger.close).atexit = False
    refuse_a_study(recorder.path)
    return recorder


def _attach(client: Any, recorder: Recorder) -> None:
    attributes: dict[str, Any] = client.__dict__
    recorders: dict[Path, Recorder] = attributes.setdefault("_studyledger_recorders", {})
    first = not recorders
    recorders[recorder.path] = recorder
    if not first:
        return

    def recorders_for(request: Any) -> list[Recorder]:
        """Under `record`, a request that it logs is not logged again in the same ledger."""
        taken = [each.path for each in recorders_of_this_process(request)]
        return [each for path, each in list(recorders.items()) if path not in taken]

    patched = attributes.get("send")
    kind: Any = type(client)  # pyright: ignore[reportUnknownVariableType]

    def forward(this: Any, request: Any, **options: Any) -> Any:
        return patched(request, **options) if patched else kind.send(this(), request, **options)

    # A strong reference would keep a dropped client, and its connections, until the next collection.
    client.send = functools.partial(recording(kind, forward, recorders_for), weakref.ref(client))
