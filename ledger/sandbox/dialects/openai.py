"""The stand-in as OpenAI's two APIs."""

import json
from collections.abc import Iterable, Iterator

from ....schemas.messages import Json
from ...models.formats.openai_chat import OPENAI_CHAT
from ...models.formats.openai_responses import OPENAI_RESPONSES
from ...models.loose import at, objects
from ..server import Request
from .dialect import Dialect, RequestSettings, Written, pieces

_REFUSAL = "I cannot help with that."
_ERRORS = {400: "invalid_request_error", 429: "rate_limit_error"}
_FINISH_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "content_filter": "content_filter"}
_INCOMPLETE = {"max_tokens": "max_output_tokens", "content_filter": "content_filter"}


def _error(status: int, message: str) -> Json:
    return {
        "error": {
            "message": message,
            "type": _ERRORS.get(status, "server_error"),
            "param": None,
            "code": None,
        }
    }


def _tools(functions: Iterable[Json]) -> list[Json]:
    return [{"name": f["name"], "parameters": f.get("parameters") or {"type": "object"}} for f in functions]


def _logprobs(reply: Written) -> list[Json]:
    def entry(token: str, logprob: float) -> Json:
        return {"token": token, "logprob": logprob, "bytes": list(token.encode())}

    return [
        {**entry(token.token, token.logprob), "top_logprobs": [entry(*other) for other in token.top.items()]}
        for token in reply.logprobs or ()
    ]


def _usage(reply: Written, input: str, output: str) -> Json:
    return {
        input: reply.input_tokens,
        f"{input}_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        output: reply.output_tokens,
        f"{output}_details": {"reasoning_tokens": 0},
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }


def _chat_wanted(request: Request, body: Json) -> RequestSettings:
    stop = body.get("stop") or ()
    return RequestSettings(
        model=body["model"],
        max_tokens=body.get("max_completion_tokens", body.get("max_tokens")),
        stream=bool(body.get("stream")),
        stop=[stop] if isinstance(stop, str) else stop,
        schema=at(body, "response_format", "json_schema", "schema"),
        tools=_tools(tool["function"] for tool in objects(body.get("tools")) if "function" in tool),
        alternatives=body.get("top_logprobs") or 0 if body.get("logprobs") else None,
    )


def _chat_reply(reply: Written) -> tuple[int, Json]:
    message: Json = {"role": "assistant", "content": reply.text or None, "refusal": None}
    if reply.ending == "refusal":
        message["refusal"] = _REFUSAL
    for call in reply.tool_calls:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
    choice = {
        "index": 0,
        "message": message,
        "logprobs": {"content": _logprobs(reply)} if reply.logprobs else None,
        "finish_reason": _FINISH_REASONS.get(reply.ending, "stop"),
    }
    return 200, {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion",
        "created": 0,
        "model": reply.model,
        "choices": [choice],
        "usage": _usage(reply, "prompt_tokens", "completion_tokens"),
    }


def _chat_events(body: Json) -> Iterator[Json]:
    [choice], head = body["choices"], {**body, "object": "chat.completion.chunk", "usage": None}
    message = choice["message"]
    deltas: list[Json] = [{"role": "assistant", "refusal": message["refusal"]}]
    deltas += [{"content": piece} for piece in pieces(message["content"] or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        deltas.append(
            {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        )
        for piece in pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    ending = {name: choice[name] for name in ("logprobs", "finish_reason")}
    yield {**head, "choices": [{"index": 0, "delta": {}, **ending}]}
    yield {**head, "choices": [], "usage": body["usage"]}


def _responses_wanted(request: Request, body: Json) -> RequestSettings:
    wants_logprobs = "message.output_text.logprobs" in (body.get("include") or ())
    return RequestSettings(
        model=body["model"],
        max_tokens=body.get("max_output_tokens"),
        stream=bool(body.get("stream")),
        stop=(),
        schema=at(body, "text", "format", "schema"),
        tools=_tools(tool for tool in objects(body.get("tools")) if tool.get("type") == "function"),
        alternatives=body.get("top_logprobs") or 0 if wants_logprobs else None,
    )


def _responses_reply(reply: Written) -> tuple[int, Json]:
    status = "incomplete" if reply.ending in _INCOMPLETE else "completed"
    part: Json = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": _logprobs(reply)}
    if reply.ending == "refusal":
        part = {"type": "refusal", "refusal": _REFUSAL}
    message = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "content": [part]}
    calls = [
        {"id": f"fc_{c.id}", "type": "function_call", "call_id": c.id, "name": c.name}
        | {"arguments": json.dumps(c.arguments)}
        for c in reply.tool_calls
    ]
    return 200, {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": 0,
        "model": reply.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": _INCOMPLETE[reply.ending]} if status == "incomplete" else None,
        "output": [{**item, "status": status} for item in calls or [message]],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage(reply, "input_tokens", "output_tokens"),
    }


def _responses_events(body: Json) -> Iterator[Json]:
    begun: Json = {**body, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(body["output"]):
        empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
        events.append(
            {"type": "response.output_item.added", "output_index": index, "item": {**item, **empty}}
        )
        for part in item.get("content", ()):
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            blank = {**part, "text": ""} if "text" in part else part
            events.append({"type": "response.content_part.added", **place, "part": blank})
            for piece in pieces(part.get("text", "")):
                events.append({"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []})
            events.append({"type": "response.content_part.done", **place, "part": part})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{body['status']}", "response": body})
    return ({**event, "sequence_number": number} for number, event in enumerate(events))


CHAT = Dialect(
    OPENAI_CHAT, "/chat/completions", _chat_wanted, _chat_reply, _chat_events, _error, last_event="[DONE]"
)
RESPONSES = Dialect(
    OPENAI_RESPONSES, "/responses", _responses_wanted, _responses_reply, _responses_events, _error
)
