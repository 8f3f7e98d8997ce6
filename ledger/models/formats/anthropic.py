"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....schemas.messages import Json
from ..conversation import blocks_of
from ..loose import as_object, at, count, label, objects, stated
from ..prices import Usage
from ..reply_schema import closed, parts_of
from .anthropic_stream import join_stream
from .wire import Answer, Ask, WireFormat, bearer, lacking, stop_reason

if TYPE_CHECKING:
    from ....schemas.models import Model

FIRST_VERSION_WITHOUT_TEMPERATURE = "2026-10-21"
LIMITS_NOTE = "Must satisfy: "
"""Begins the last line of a description, before the limits that the API cannot enforce."""
_UNENFORCED = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("pattern", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "discriminator"),
)


def _objections(model: "Model") -> Iterator[str]:
    yield from lacking(model, "seed", "logprobs", "max_tokens_field")
    if model.temperature is not None:
        if model.temperature > 1:
            yield "its `temperature` is at most 1"
        if model.api_version >= FIRST_VERSION_WITHOUT_TEMPERATURE:
            yield f"it takes no `temperature` under the api_version {model.api_version}"
        if model.temperature != 1 and model.reasoning not in (None, "none"):
            yield 'a model that thinks takes no `temperature`, so set that to "default"'
    if model.reasoning == "minimal":
        yield 'it has no `reasoning` "minimal"'
    if isinstance(model.reasoning, int) and not 1024 <= model.reasoning < model.max_tokens:
        yield "a `reasoning` in tokens is at least 1024, and less than max_tokens"


def _request(model: "Model", ask: Ask) -> Json:
    cache = {"type": "ephemeral", "ttl": model.cache} if model.cache else None
    system = ask.system
    if cache and (blocks := blocks_of(system)):  # So that calls which share only this find it in the cache.
        system = [*blocks[:-1], {"cache_control": cache, **blocks[-1]}]
    effort = model.reasoning if isinstance(model.reasoning, str) and model.reasoning != "none" else None
    format = None if ask.schema is None else {"type": "json_schema", "schema": _enforceable(ask.schema)}
    return stated(
        model=model.name,
        max_tokens=model.max_tokens,
        messages=[_message(message) for message in ask.messages],
        system=system,
        temperature=model.temperature,
        top_p=model.top_p,
        stop_sequences=list(model.stop) or None,
        thinking=_thinking(model.reasoning),
        output_config=stated(effort=effort, format=format) or None,
        tools=ask.tools or None,
        cache_control=cache,
        stream=ask.stream or None,
    )


def _message(message: Json) -> Json:
    sent = {name: value for name, value in message.items() if name != "native"}
    if isinstance(sent.get("content"), list):
        sent["content"] = [_block(block) for block in sent["content"]]
    return sent


def _block(block: Json) -> Json:
    if at(block, "source", "type") == "url":  # It finds out the media type by itself.
        return {**block, "source": {"type": "url", "url": block["source"]["url"]}}
    return block


def _thinking(reasoning: str | int | None) -> Json | None:
    if isinstance(reasoning, int):
        return {"type": "enabled", "budget_tokens": reasoning}
    return {"type": "disabled" if reasoning == "none" else "adaptive"} if reasoning else None


def _enforceable(schema: Json) -> Json:
    """The API refuses limits such as `maximum`, so they move into the description."""
    for part in parts_of(schema := closed(schema)):
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
        if limits := {name: part.pop(name) for name in _UNENFORCED if name in part}:
            note = LIMITS_NOTE + json.dumps(limits, ensure_ascii=False)
            part["description"] = "\n".join(filter(None, (part.get("description"), note)))
    return schema


def _read(body: Json) -> Answer:
    usage: Any = as_object(body.get("usage"))
    return Answer(
        is_reply=isinstance(body.get("content"), list),
        model=label(body.get("model")),
        stop_reason=stop_reason(body.get("stop_reason")),
        usage=Usage(
            input=count(usage.get("input_tokens")),
            output=count(usage.get("output_tokens")),
            cache_write=count(usage.get("cache_creation_input_tokens")),
            cache_read=count(usage.get("cache_read_input_tokens")),
            long_cache_write=count(at(usage, "cache_creation", "ephemeral_1h_input_tokens")),
            reasoning=count(at(usage, "output_tokens_details", "thinking_tokens")),
        ),
        blocks=objects(body.get("content")),
    )


ANTHROPIC = WireFormat(
    name="anthropic",
    version=2,
    address="https://api.anthropic.com",
    address_variable="ANTHROPIC_BASE_URL",
    key_variables=("ANTHROPIC_API_KEY",),
    key_headers=bearer,
    path=lambda name, streamed: "/v1/messages",
    headers=lambda model: {"anthropic-version": model.api_version},
    conversation="messages",
    reserved=(
        *("model", "max_tokens", "messages", "system", "temperature", "top_p", "stop_sequences", "stream"),
        "output_config.format",
    ),
    objections=_objections,
    request=_request,
    read=_read,
    join_stream=join_stream,
)
