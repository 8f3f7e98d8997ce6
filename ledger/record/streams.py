"""A streamed reply, put together as the body that the same call gives when it is not streamed."""

import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def assemble(stream: bytes, ending: str) -> bytes:
    """The message. If it is cut short, what came of it with an `error`: the provider's, or else `ending`.

    Bytes that cannot be read as such a stream are returned as they are, so that nothing is lost.
    """
    message = _Message()
    try:
        for event in _events(stream):
            message.take(event)
        return json.dumps(message.finish(ending)).encode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return stream


def _events(stream: bytes) -> Iterator[Json]:
    """The data of each server-sent event. As for any client, one that no blank line follows never came."""
    *whole, rest = re.sub(rb"\r\n?", b"\n", stream).split(b"\n\n")
    if rest.strip() and not whole:
        raise ValueError("no event")
    for event in whole:
        if data := b"\n".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:")):
            yield json.loads(data)


class _Message:
    def __init__(self) -> None:
        self._body: Json = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._stopped = False

    def take(self, event: Json) -> None:
        body = self._body
        match event["type"]:
            case "message_start":
                body.update(event["message"])
            case "content_block_start":
                block = event["content_block"]
                body["content"].append(block)
                if block["type"] == "fallback":
                    body["model"] = block["to"]["model"]
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_stop" if event.get("incomplete"):
                self._join()  # The next block takes this one's index.
                block = body["content"].pop(event["index"])
                body.setdefault("incomplete_content", []).append(
                    {**block, "type": f"incomplete_{block['type']}"}
                )
            case "message_delta":
                _overlay(body, event["delta"])
                _overlay(body.setdefault("usage", {}), event.get("usage") or {})
                _overlay(
                    body, {name: event[name] for name in event if name not in ("type", "delta", "usage")}
                )
            case "message_stop":
                self._stopped = True
            case "error":
                body.update(event)
            case "ping" | "content_block_stop":
                pass
            case _:
                body.setdefault("unknown_events", []).append(event)

    def _extend(self, index: int, delta: Json) -> None:
        block = self._body["content"][index]
        fields = {name: value for name, value in delta.items() if name != "type"}
        match delta["type"]:
            case "text_delta" | "thinking_delta" | "input_json_delta":
                for name, piece in fields.items():
                    if isinstance(piece, str):
                        self._pieces.setdefault((index, name), []).append(piece)
            case "signature_delta" | "compaction_delta":
                block.update(fields)
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            case _:
                block.setdefault("unknown_deltas", []).append(delta)

    def _join(self) -> None:
        for (index, name), pieces in self._pieces.items():
            block, text = self._body["content"][index], "".join(pieces)
            if name != "partial_json":
                block[name] = (block.get(name) or "") + text
            elif text:
                try:
                    block["input"] = json.loads(text)
                except ValueError:  # A tool's input that was cut off stays text.
                    block["partial_json"] = text
        self._pieces.clear()

    def finish(self, ending: str) -> Json:
        self._join()
        if self._stopped or "error" in self._body:
            return self._body
        return {**self._body, "type": "error", "error": {"message": f"no message_stop: {ending}"}}


def _overlay(old: Json, new: Json) -> None:
    """Counts in a later event are totals, and a null there does not erase a value."""
    old.update({name: value for name, value in new.items() if value is not None or name not in old})
