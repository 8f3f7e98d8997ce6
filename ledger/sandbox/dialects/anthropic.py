"""The stand-in as Anthropic's Messages API."""

import json
from collections.abc import Iterator

from ....schemas.messages import Json
from ...models.formats.anthropic import ANTHROPIC, FIRST_VERSION_WITHOUT_TEMPERATURE, LIMITS_NOTE
from ...models.formats.wire import text_block, tool_block
from ...models.loose import at, objects
from ...models.reply_schema import parts_of
from ..server import Request
from .dialect import Dialect, RequestSettings, Written, pieces

_ERRORS = {400: "invalid_request_error", 429: "rate_limit_error", 500: "api_error", 529: "overloaded_error"}


def _wanted(request: Request, body: Json) -> RequestSettings:
    if not (version := request.headers.get("anthropic-version")):
        raise ValueError("anthropic-version: header is required")
    if body.get("temperature") is not None and version >= FIRST_VERSION_WITHOUT_TEMPERATURE:
        raise ValueError(f"temperature: not supported with anthropic-version {version}")
    for message in body["messages"]:
        if message["role"] not in ("user", "assistant") or not isinstance(message["content"], str | list):
            raise ValueError("messages: each has the role user or assistant, and a text or list as content")
    schema = at(body, "output_config", "format", "schema")
    for part in parts_of(schema or {}):
        if (last := part.get("description", "").rpartition("\n")[2]).startswith(LIMITS_NOTE):
            part.update(json.loads(last.removeprefix(LIMITS_NOTE)))
    return RequestSettings(
        model=body["model"],
        max_tokens=body["max_tokens"],
        stream=bool(body.get("stream")),
        stop=body.get("stop_sequences") or (),
        schema=schema,
        tools=[
            {"name": tool["name"], "parameters": tool["input_schema"]}
            for tool in objects(body.get("tools"))
            if "input_schema" in tool
        ],
        alternatives=None,
    )


def _error(status: int, message: str) -> Json:
    return {"type": "error", "error": {"type": _ERRORS[status], "message": message}}


def _reply(reply: Written) -> tuple[int, Json]:
    if reply.ending == "content_filter":
        return 400, _error(400, "Output blocked by content filtering policy")
    refusal = {"type": "refusal", "category": None, "explanation": None}
    return 200, {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [
            *text_block(reply.text),
            *(tool_block(c.id, c.name, c.arguments) for c in reply.tool_calls),
        ],
        "stop_reason": reply.ending,
        "stop_sequence": None,
        "stop_details": refusal if reply.ending == "refusal" else None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
        },
    }


def _events(message: Json) -> Iterator[Json]:
    ending = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    yield {"type": "message_start", "message": {**message, **dict.fromkeys(ending), "content": []}}
    for index, block in enumerate(message["content"]):
        empty: Json
        if block["type"] == "text":
            empty, kind, field, whole = {"text": ""}, "text_delta", "text", block["text"]
        else:
            empty, kind, field = {"input": Json()}, "input_json_delta", "partial_json"
            whole = json.dumps(block["input"])
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        for piece in pieces(whole):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


MESSAGES = Dialect(
    ANTHROPIC, "/v1/messages", _wanted, _reply, _events, _error, request_id_header="request-id"
)
