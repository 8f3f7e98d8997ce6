"""The batch APIs of Anthropic and OpenAI, simulated on top of a handler of single calls."""

import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import orjson

from ..models.received import STEP_HEADER
from .server import Handler, Request, Response


@dataclass
class _StoredBatch:
    id: str
    created: datetime
    request: dict[str, Any]
    """The body that created it, if that went to OpenAI's API."""
    size: int
    succeeded: int | None = None
    """None until it has ended."""


class Batches:
    """A handler. A batch ends once `model` has answered each of its calls."""

    def __init__(self, model: Handler) -> None:
        self._model = model
        self._batches: dict[str, _StoredBatch] = {}
        self._files: dict[str, bytes] = {}

    def __call__(self, request: Request) -> Response | None:
        match request.method, request.path.split("/")[1:]:
            case "POST", ["v1", "messages", "batches"]:
                return self._create(request, {}, orjson.loads(request.body)["requests"])
            case "POST", ["v1", "batches"]:
                asked = orjson.loads(request.body)
                lines = self._files[asked["input_file_id"]].splitlines()
                return self._create(request, asked, [orjson.loads(line) for line in lines])
            case "POST", ["v1", "files"]:
                return self._upload(request)
            case "GET", ["v1", "messages", "batches"] | ["v1", "batches"]:
                of_openai = "messages" not in request.path
                batches = [each for each in list(self._batches.values()) if bool(each.request) == of_openai]
                return Response(
                    200, {"data": [_described(each) for each in batches[::-1]], "has_more": False}
                )
            case "GET", ["v1", "messages", "batches", id] | ["v1", "batches", id] if id in self._batches:
                return Response(200, _described(self._batches[id], f"http://{request.headers['host']}"))
            case "GET", ["v1", "messages", "batches", id, "results"] | ["v1", "files", id, "content"] if (
                id in self._files
            ):
                return Response(200, self._files[id], {"content-type": "application/binary"})
            case _:
                return None

    def _upload(self, request: Request) -> Response:
        boundary = b"\r\n--" + request.headers["content-type"].partition("boundary=")[2].encode()
        parts = (part.partition(b"\r\n\r\n") for part in request.body.split(boundary))
        id = f"file-sandbox-{secrets.token_hex(8)}"
        self._files[id] = next(content for head, _, content in parts if b'; name="file"' in head)
        about = {"object": "file", "filename": "batch.jsonl", "purpose": "batch", "status": "processed"}
        return Response(
            200, {"id": id, "bytes": len(self._files[id]), "created_at": int(time.time()), **about}
        )

    def _create(self, request: Request, asked: dict[str, Any], items: list[dict[str, Any]]) -> Response:
        batch = _StoredBatch(f"batch_sandbox_{secrets.token_hex(8)}", datetime.now(UTC), asked, len(items))
        self._batches[batch.id], described = batch, _described(batch)
        threading.Thread(target=self._answer, args=(batch, items, request.headers), daemon=True).start()
        return Response(200, described)

    def _answer(self, batch: _StoredBatch, items: list[dict[str, Any]], headers: dict[str, str]) -> None:
        lines, succeeded = list[bytes](), 0
        for item in reversed(items):  # Providers keep no order either.
            body = orjson.dumps(item["body" if batch.request else "params"])
            named = {**headers, STEP_HEADER: quote(item.get("step", ""))}
            reply = self._model(Request("POST", item.get("url", "/v1/messages"), {}, named, body))
            reply = reply or Response(404, {"error": {"type": "not_found_error", "message": "Not found"}})
            said = orjson.Fragment(reply.body) if isinstance(reply.body, bytes) else reply.body
            succeeded += reply.status == 200
            result: dict[str, Any]
            if batch.request:
                request_id = reply.headers.get("x-request-id")
                result = {"response": {"status_code": reply.status, "request_id": request_id, "body": said}}
            elif reply.status == 200:
                result = {"result": {"type": "succeeded", "message": said}}
            else:
                result = {"result": {"type": "errored", "error": said}}
            lines.append(orjson.dumps({"custom_id": item["custom_id"], **result}) + b"\n")
        self._files[batch.id] = b"".join(lines)
        batch.succeeded = succeeded


def with_batches(handlers: Sequence[Handler]) -> list[Handler]:
    """These handlers, and the batch APIs on top of them."""
    return [
        *handlers,
        Batches(lambda request: next(filter(None, (each(request) for each in handlers)), None)),
    ]


def _described(batch: _StoredBatch, address: str = "") -> dict[str, Any]:
    ended, succeeded = batch.succeeded is not None, batch.succeeded or 0
    failed = (batch.size - succeeded) * ended
    if batch.request:
        return {
            **batch.request,
            "id": batch.id,
            "object": "batch",
            "created_at": int(batch.created.timestamp()),
            "status": "completed" if ended else "in_progress",
            "output_file_id": batch.id if ended else None,
            "request_counts": {"total": batch.size, "completed": succeeded, "failed": failed},
        }
    counts = {"processing": batch.size * (not ended), "succeeded": succeeded, "errored": failed}
    return {
        "id": batch.id,
        "type": "message_batch",
        "created_at": batch.created.isoformat(),
        "expires_at": (batch.created + timedelta(days=1)).isoformat(),
        "processing_status": "ended" if ended else "in_progress",
        "request_counts": {**counts, "canceled": 0, "expired": 0},
        "results_url": f"{address}/v1/messages/batches/{batch.id}/results" if ended else None,
    }
