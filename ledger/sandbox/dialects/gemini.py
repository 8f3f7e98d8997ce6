"""The stand-in as Google's Gemini API."""

import re
from base64 import b64encode
from collections.abc import Iterator
from urllib.parse import unquote

from ....schemas.messages import Json
from ...models.formats.gemini import GEMINI
from ...models.loose import as_object, objects, parsed_object
from ...models.turns import as_json_text
from ..server import Request
from .dialect import Dialect, RequestSettings, Written, pieces

_PATH = r"/(?:models|tunedModels)/([^/]+):(generateContent|streamGenerateContent)"
_ERRORS = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 529: "UNAVAILABLE"}
_FINISH_REASONS = {"max_tokens": "MAX_TOKENS", "content_filter": "SAFETY"}
_SIGNATURE = b64encode(b"simulated").decode()


def _wanted(request: Request, body: Json) -> RequestSettings:
    [(name, action)] = re.findall(_PATH, request.path)
    config = as_object(body.get("generationConfig"))
    functions = (f for tool in objects(body.get("tools")) for f in objects(tool.get("functionDeclarations")))
    schema_fields = ("parametersJsonSchema", "parameters_json_schema", "parameters")
    return RequestSettings(
        model=unquote(name),
        max_tokens=config.get("maxOutputTokens"),
        stream=action == "streamGenerateContent",
        stop=config.get("stopSequences") or (),
        schema=config.get("responseJsonSchema") or config.get("responseSchema"),
        tools=[
            {
                "name": f["name"],
                "parameters": next(filter(None, map(f.get, schema_fields)), {"type": "object"}),
            }
            for f in functions
        ],
        alternatives=config.get("logprobs") or 0 if config.get("responseLogprobs") else None,
    )


def _error(status: int, message: str) -> Json:
    return {"error": {"code": status, "message": message, "status": _ERRORS[status]}}


def _reply(reply: Written) -> tuple[int, Json]:
    parts: list[Json] = [{"text": reply.text}] if reply.text else []
    for call in reply.tool_calls:
        parts.append(
            {"functionCall": {"name": call.name, "args": call.arguments}, "thoughtSignature": _SIGNATURE}
        )
    candidate: Json = {
        "content": {"role": "model", "parts": parts},
        # This API has no sign for a refusal, so the stand-in gives that of its filter.
        "finishReason": "SAFETY" if reply.ending == "refusal" else _FINISH_REASONS.get(reply.ending, "STOP"),
        "index": 0,
    }
    if reply.logprobs:
        candidate["logprobsResult"] = {
            "topCandidates": [
                {
                    "candidates": [
                        {"token": token, "logProbability": value} for token, value in each.top.items()
                    ]
                }
                for each in reply.logprobs
            ],
            "chosenCandidates": [{"token": t.token, "logProbability": t.logprob} for t in reply.logprobs],
        }
    return 200, {
        "candidates": [candidate],
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
        },
        "modelVersion": reply.model,
        "responseId": reply.id,
    }


def _events(body: Json) -> Iterator[Json]:
    [candidate] = body["candidates"]
    parts = candidate["content"]["parts"]
    sent = [
        p for part in parts for p in [{"text": piece} for piece in pieces(part.get("text", ""))] or [part]
    ]
    for part in sent[:-1]:
        yield {**body, "candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]}
    yield {**body, "candidates": [{**candidate, "content": {"role": "model", "parts": sent[-1:]}}]}


def _tool_result(response: str) -> str:
    return as_json_text(as_object(parsed_object(response)).get("output", response))


GENERATE_CONTENT = Dialect(GEMINI, _PATH, _wanted, _reply, _events, _error, tool_result=_tool_result)
