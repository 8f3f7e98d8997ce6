"""The events of a stream of the Messages API, added up."""

import json
from collections.abc import Iterable

from ....schemas.messages import Json
from .streams import overlay


def join_stream(events: Iterable[Json]) -> tuple[Json, bool]:
    message = _Message()
    for event in events:
        message.take(event)
    return message.finish()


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
                overlay(body, event["delta"])
                overlay(body.setdefault("usage", {}), event.get("usage") or {})
                overlay(body, {name: event[name] for name in event if name not in ("type", "delta", "usage")})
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

    def finish(self) -> tuple[Json, bool]:
        self._join()
        return self._body, self._stopped
