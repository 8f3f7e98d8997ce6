"""What OpenAI's two APIs have in common."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....schemas.messages import Json, Logprob
from ..loose import as_object, at, count, objects, stated
from ..prices import Usage
from ..reply_schema import closed, parts_of
from .wire import bearer, lacking, logprob

if TYPE_CHECKING:
    from ....schemas.models import Model

VENDOR: dict[str, Any] = {
    "address": "https://api.openai.com/v1",
    "address_variable": "OPENAI_BASE_URL",
    "key_variables": ("OPENAI_API_KEY",),
    "key_headers": bearer,
    "prefix": "/v1",
}
FILE_NAME = "document.pdf"
_NOT_STRICT = ("oneOf", "allOf", "not", "if", "prefixItems", "uniqueItems", "patternProperties", "default")


def objections(model: "Model", *missing: str) -> Iterator[str]:
    yield from lacking(model, "cache", *missing)
    if isinstance(model.reasoning, int):
        yield 'its `reasoning` is a level such as "low", not a number of tokens'


def top_logprobs(model: "Model") -> int | None:
    return None if isinstance(model.logprobs, bool) else model.logprobs


def schema_format(schema: Json) -> Json:
    """OpenAI enforces only a schema that it calls strict, and refuses any other that claims to be."""
    schema = closed(schema)
    strict = schema.get("type") == "object" and all(map(_is_strict, parts_of(schema)))
    return {"name": "reply", "schema": schema, "strict": strict}


def function(tool: Json) -> Json:
    return stated(
        name=tool["name"],
        description=tool.get("description"),
        parameters=tool["input_schema"],
        strict=tool.get("strict"),
    )


def arguments(block: Json) -> str:
    return json.dumps(block["input"] or {}, ensure_ascii=False)


def read_logprobs(entries: Any) -> list[Logprob]:
    return [token for entry in objects(entries) for token in logprob(entry, entry.get("top_logprobs"))]


def read_usage(usage: Any, input: str, output: str) -> Usage:
    """OpenAI's count of the input includes what was read from the cache or written to it."""
    details = as_object(at(usage, f"{input}_details"))
    prompt, reply = count(at(usage, input)), count(at(usage, output))
    read, written = count(details.get("cached_tokens")), count(details.get("cache_write_tokens"))
    if prompt is not None and reply is not None:  # Some compatible servers count thinking only in the total.
        reply = max(reply, (count(at(usage, "total_tokens")) or 0) - prompt)
    return Usage(
        input=None if prompt is None else max(prompt - (read or 0) - (written or 0), 0),
        output=reply,
        cache_write=written,
        cache_read=read,
        long_cache_write=count(at(details, "cache_write_tokens_details", "ttl_12h_tokens")),
        reasoning=count(at(usage, f"{output}_details", "reasoning_tokens")),
    )


def _is_strict(part: Json) -> bool:
    if not part.keys().isdisjoint(_NOT_STRICT) or part.keys().isdisjoint(("type", "anyOf", "$ref", "enum")):
        return False
    if "$ref" in part:
        return len(part) == 1
    return part.get("type") != "object" or (
        part.get("additionalProperties") is False
        and set(part.get("required", ())) == set(part.get("properties", ()))
    )
