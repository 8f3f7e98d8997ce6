"""A scripted stand-in for the Messages API, for the tests of recording."""

import json
from contextlib import contextmanager

from studyledger.ledger.sandbox.server import Response, serve
from studyledger.schemas.catalog import EVENTS
from support import events

KEY = "dummy-key-that-must-stay-out-of-the-ledger"
ASK = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Où?"}]}
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "m-1",
    "content": [{"type": "text", "text": "À Paris"}],
    "stop_reason": "end_turn",
    "stop_sequence": None,
    "usage": {"input_tokens": 5, "output_tokens": 3},
}
_EMPTY = {**MESSAGE, "content": [], "stop_reason": None, "usage": {"input_tokens": 5, "output_tokens": 1}}
STREAM = [
    {"type": "message_start", "message": _EMPTY},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "ping"},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "À "}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Paris"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}},
    {"type": "message_stop"},
]


def error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


BLOCK = error("invalid_request_error", "Output blocked by content filtering policy")


def sse(items):
    return "".join(f"event: {item['type']}\ndata: {json.dumps(item)}\n\n" for item in items).encode()


def streamed(items, **headers):
    return Response(200, sse(items), {"content-type": "text/event-stream", **headers})


def busy(status):
    return Response(status, error("api_error", "try again"), {"retry-after-ms": "1"})


@contextmanager
def provider(*replies):
    """Yields its address and the requests that it got. After `replies` it answers every call with MESSAGE."""
    waiting, seen = list(replies), []

    def handle(request):
        seen.append(request)
        if waiting:
            reply = waiting.pop(0)
            return reply(request) if callable(reply) else reply
        return streamed(STREAM) if b'"stream":true' in request.body else Response(200, MESSAGE)

    with serve(handle, marked=False) as address:
        yield address, seen


def recorded(path):
    """The events after line 1, each held to the schema of a study's event of that type."""
    found = events(path)[1:]
    for event in found:
        assert event["type"].endswith(".interrupted") or len(event["data"].pop("_salt")) > 20
        EVENTS[event["type"]].model_validate(event["data"], strict=True)
    assert KEY.encode() not in path.read_bytes()
    return found


def stages(path):
    return [(event["type"], event["data"]["attempt"]) for event in recorded(path)]
