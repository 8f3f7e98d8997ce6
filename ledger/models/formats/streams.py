"""A streamed reply, put together as the body that the same call gives when it is not streamed."""

import json
import re
from collections.abc import Iterator

from ....schemas.messages import Json
from .wire import WireFormat


def assemble(wire: WireFormat, stream: bytes, ending: str) -> bytes:
    """The reply. If it is cut short, what came of it with an `error`: the provider's, or else `ending`.

    Bytes that cannot be read as such a stream are returned as they are, so that nothing is lost.
    """
    try:
        body, ended = wire.join_stream(_events(stream))
        if not (ended or body.get("error")):
            body |= {"type": "error", "error": {"message": f"the stream broke off: {ending}"}}
        return json.dumps(body).encode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return stream


def overlay(old: Json, new: Json) -> None:
    """Counts in a later event are totals, and a null there does not erase a value."""
    old.update({name: value for name, value in new.items() if value is not None or name not in old})


def _events(stream: bytes) -> Iterator[Json]:
    """The data of each server-sent event. As for any client, one that no blank line follows never came."""
    *whole, rest = re.sub(rb"\r\n?", b"\n", stream).split(b"\n\n")
    if (rest.strip() and not whole) or stream.lstrip().startswith((b"{", b"[", b"<")):
        raise ValueError("no event")
    for event in whole:
        data = b"\n".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:"))
        if data.strip() not in (b"", b"[DONE]"):
            yield json.loads(data)
    if rest.startswith(b"{"):  # Gemini reports an error in the middle of a stream as bare JSON.
        yield json.loads(rest)
