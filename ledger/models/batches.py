"""The batch APIs of Anthropic and OpenAI: which requests to send, and how to read the replies."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from .received import SANDBOX_HEADER, Received, Silence

MAX_CALLS, MAX_BYTES = 50_000, 190_000_000
"""What both vendors take in one batch."""

_STATUS_OF = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}

Send = Callable[..., Awaitable[Received]]
"""Takes a method, a path, and for a POST the body and its type. It raises unless the status is 200.
It repeats a request that fails, unless it is told to send it `once`."""


class BatchItem(NamedTuple):
    id: str
    """It begins with the label of its batch."""
    body: bytes
    step: str | None = None
    """The step's key, for the sandbox alone."""


class Batch(NamedTuple):
    """A batch as the provider describes it."""

    id: str
    created: float
    size: int
    ended: bool
    label: str | None = None
    """None if the provider keeps no labels."""
    files: Sequence[str] = ()
    """The paths of its results."""
    problem: str | None = None
    """Why it was cancelled, or refused as a whole."""


class AnthropicBatches:
    has_labels = False
    _PATH = "/v1/messages/batches"
    _AFTER = "after_id"

    def __init__(self, send: Send, path_of_a_call: str) -> None:
        self._send, self._path_of_a_call = send, path_of_a_call

    async def prepare(self, label: str, items: Sequence[BatchItem]) -> bytes:
        """The body that creates the batch. This costs nothing, and may be repeated."""
        return b'{"requests":[%b]}' % b",".join(_line(item, "params") for item in items)

    async def create(self, body: bytes) -> Batch:
        return self._batch(await self._json("POST", self._PATH, body, "application/json", once=True))

    async def get(self, id: str) -> Batch:
        return self._batch(await self._json("GET", f"{self._PATH}/{quote(id, safe='')}"))

    async def since(self, time: float) -> AsyncIterator[Batch]:
        """The batches that were created after `time`. Providers list the newest first."""
        after = ""
        while True:
            page = await self._json("GET", f"{self._PATH}?limit=100{after}")
            batches = [self._batch(each) for each in page["data"]]
            for batch in batches:
                if batch.created >= time:
                    yield batch
            if not (page.get("has_more") and batches) or batches[-1].created < min(time, batches[0].created):
                return
            after = f"&{self._AFTER}={quote(batches[-1].id, safe='')}"

    async def results(self, batch: Batch) -> dict[str, Received | Silence]:
        """The reply to each item, as it would have come to a single call."""
        found: dict[str, Received | Silence] = {}
        for path in batch.files:
            file = await self._send("GET", path)
            mark = {SANDBOX_HEADER: "1"} if SANDBOX_HEADER in file.headers else {}
            found |= {line["custom_id"]: self._result(line, mark) for line in _lines(file.body)}
        return found

    async def _json(self, *request: Any, once: bool = False) -> Any:
        return orjson.loads((await self._send(*request, once=once)).body)

    def _batch(self, told: Mapping[str, Any]) -> Batch:
        # Not `results_url`: the key goes to no address but the one that the user chose.
        return Batch(
            told["id"],
            datetime.fromisoformat(told["created_at"]).timestamp(),
            sum(told["request_counts"].values()),
            told["processing_status"] == "ended",
            files=[f"{self._PATH}/{quote(told['id'], safe='')}/results"],
            problem="it was cancelled" if told.get("cancel_initiated_at") else None,
        )

    def _result(self, line: Mapping[str, Any], headers: dict[str, str]) -> Received | Silence:
        match line["result"]:
            case {"type": "succeeded", "message": message}:
                return _received(200, headers, message)
            case {"type": "errored", "error": {"error": {"type": str(kind)}} as body}:
                return _received(_STATUS_OF.get(kind, 500), headers, body)
            case {"type": "expired" | "canceled" as fate}:
                return Silence(f"the batch ended before this call was made: {fate}", sent=False)
            case _:
                return Silence("the batch holds a result of an unknown kind")


class OpenAIBatches(AnthropicBatches):
    has_labels = True
    _PATH = "/batches"
    _AFTER = "after"

    async def prepare(self, label: str, items: Sequence[BatchItem]) -> bytes:
        endpoint = f"/v1{self._path_of_a_call}"
        lines = b"".join(_line(item, "body", method="POST", url=endpoint) + b"\n" for item in items)
        part = f"--{label}\r\nContent-Disposition: form-data; name="
        form = (
            f'{part}"purpose"\r\n\r\nbatch\r\n'
            f'{part}"file"; filename="{label}.jsonl"\r\nContent-Type: application/jsonl\r\n\r\n'
        )
        body = form.encode() + lines + f"\r\n--{label}--\r\n".encode()
        file = await self._json("POST", "/files", body, f"multipart/form-data; boundary={label}")
        return orjson.dumps(
            {
                "completion_window": "24h",
                "endpoint": endpoint,
                "input_file_id": file["id"],
                "metadata": {"studyledger": label},
            }
        )

    def _batch(self, told: Mapping[str, Any]) -> Batch:
        none: Mapping[str, Any] = {}
        files = filter(None, (told.get("output_file_id"), told.get("error_file_id")))
        reasons = [error.get("message") for error in (told.get("errors") or none).get("data") or ()]
        problems = {
            "failed": f"it failed: {'; '.join(map(str, reasons[:3]))}",
            "cancelled": "it was cancelled",
        }
        return Batch(
            told["id"],
            told["created_at"],
            (told.get("request_counts") or none).get("total", 0),
            told["status"] in ("completed", "expired", *problems),
            (told.get("metadata") or none).get("studyledger", ""),
            [f"/files/{quote(file, safe='')}/content" for file in files],
            problems.get(told["status"]),
        )

    def _result(self, line: Mapping[str, Any], headers: dict[str, str]) -> Received | Silence:
        match line:
            case {"response": {"status_code": int(status), "body": body, **others}}:
                named = {"x-request-id": str(others["request_id"])} if others.get("request_id") else {}
                return _received(status, headers | named, body)
            case {"error": {"code": "batch_expired" | "batch_cancelled" as fate}}:
                return Silence(f"the batch ended before this call was made: {fate}", sent=False)
            case _:
                return Silence(f"the batch holds no reply to this call: {str(line.get('error'))[:200]}")


BATCH_APIS = {"anthropic": AnthropicBatches, "openai-chat": OpenAIBatches, "openai-responses": OpenAIBatches}


def _line(item: BatchItem, field: str, **others: str) -> bytes:
    step = {} if item.step is None else {"step": item.step}
    return orjson.dumps({"custom_id": item.id, **others, field: orjson.Fragment(item.body), **step})


def _lines(file: bytes) -> Iterator[Any]:
    """Python's own parser takes a lone surrogate, which must not cost a whole batch."""
    for line in file.split(b"\n"):
        if line.strip():
            yield json.loads(line.decode("utf-8", "replace"), strict=False)


def _received(status: int, headers: Mapping[str, str], body: Any) -> Received:
    return Received(status, {"content-type": "application/json", **headers}, json.dumps(body).encode())
