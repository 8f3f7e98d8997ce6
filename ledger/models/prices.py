"""What a call costs at the plan's prices, and the most that it can cost."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from .loose import as_object, objects_within

if TYPE_CHECKING:
    from ...schemas.messages import Json
    from ...schemas.models import LongPrompts, Model

BATCH_SHARE = 0.5
"""The part of the price that is paid for a call in a batch."""

_CACHE_FACTORS = {"anthropic": (0.1, 1.25)}
"""The price of a read and of a write, as a multiple of the input price, where the plan states none."""
_LONG_CACHE_FACTOR = 2
_IMAGE_TOKENS = {"anthropic": 5000, "gpt-4o-mini": 50_000}
"""Vendors scale an image down, which bounds its tokens: by 12,000 unless its model or format is here."""
_PREAMBLE_TOKENS = 1000
"""For the instructions that a vendor adds to a prompt with tools or a schema."""
_CONTEXT_TOKENS = {"claude-haiku-4": 200_000}
"""Where the plan states none: 1,050,000 unless the model's name begins with one of these."""


@dataclass(slots=True)
class Usage:
    """Counts that do not overlap, but for the two that say so. None if the provider gave none."""

    input: int | None
    output: int | None
    cache_write: int | None = None
    cache_read: int | None = None
    long_cache_write: int | None = None
    """The part of `cache_write` that is kept for an hour or more."""
    reasoning: int | None = None
    """The part of `output` that was thinking."""


def cost(model: "Model", usage: Usage) -> float | None:
    if usage.input is None or usage.output is None:
        return None
    read, written = usage.cache_read or 0, usage.cache_write or 0
    for_long = min(usage.long_cache_write or 0, written)
    prices = _prices_for(model, usage.input + read + written)
    plain, (read_factor, write_factor) = prices.input_usd_per_million, _CACHE_FACTORS.get(model.api, (1, 1))
    bill = (
        (usage.input, plain, 1),
        (usage.output, prices.output_usd_per_million, 1),
        (read, prices.cache_read_usd_per_million, read_factor),
        (written - for_long, prices.cache_write_usd_per_million, write_factor),
        (for_long, prices.long_cache_write_usd_per_million, _LONG_CACHE_FACTOR),
    )
    millionths = 0.0
    for tokens, price, factor in bill:  # Not sum(), which rounds differently from Python 3.12 on.
        millionths += tokens * (plain * factor if price is None else price)
    return round(millionths / 1e6, 12)


def dollars(model: "Model", input_tokens: float, output_tokens: float) -> float:
    """The price of so many tokens, none of them cached."""
    prices = _prices_for(model, input_tokens)
    millionths = input_tokens * prices.input_usd_per_million + output_tokens * prices.output_usd_per_million
    return round(millionths / 1e6, 12)


def ceiling(model: "Model", request: "Json") -> float:
    """The most that a request can cost: its longest reading and reply, at the dearest prices that apply."""
    parts = list(objects_within(request))
    prompt, reply = _most_tokens(model, request, parts), model.max_tokens
    marks = [
        part[name] for part in parts for name in ("cache_control", "prompt_cache_options") if name in part
    ]
    bills = [Usage(prompt, reply)]
    if marks or (model.api != "anthropic" and model.cache_write_usd_per_million):
        bills.append(Usage(0, reply, cache_write=prompt))
    if marks and any(as_object(mark).get("ttl") in ("1h", "12h") for mark in marks):
        bills.append(Usage(0, reply, cache_write=prompt, long_cache_write=prompt))
    return max([cost(model, usage) or 0.0 for usage in bills])


def _prices_for(model: "Model", prompt_tokens: float) -> "Model | LongPrompts":
    if not model.long_prompts:
        return model
    reached = [tier for tier in model.long_prompts if prompt_tokens > tier.above_tokens]
    return max(reached, key=lambda tier: tier.above_tokens) if reached else model


def _most_tokens(model: "Model", request: "Json", parts: "list[Json]") -> int:
    """No tokenizer makes more tokens of a text than it has bytes. A file is not read as text."""
    tokens = len(orjson.dumps(request))
    for part in parts:
        if "type" not in part and part.keys().isdisjoint(_READ_BY_THE_PROVIDER):
            continue
        if _is_image(part):
            each = _by_prefix(_IMAGE_TOKENS, model.name, _IMAGE_TOKENS.get(model.api, 12_000))
            tokens += each - len(orjson.dumps(part))
        elif _has_unknown_length(part):
            return model.context_tokens or _by_prefix(_CONTEXT_TOKENS, model.name, 1_050_000)
    if not request.keys().isdisjoint(("tools", "output_config", "response_format", "text")):
        tokens += _PREAMBLE_TOKENS
    return tokens


def _is_image(part: "Json") -> bool:
    kind = as_object(part.get("inlineData") or part.get("fileData")).get("mimeType")
    return part.get("type") in ("image", "image_url", "input_image") or str(kind).startswith("image/")


def _has_unknown_length(part: "Json") -> bool:
    """A file, something that the provider has stored, or a tool with which it fetches more to read."""
    kind: Any = part.get("type")
    if kind == "document":
        return as_object(part.get("source")).get("type") not in ("text", "content")
    return (
        kind in ("file", "input_file", "input_audio", "container_upload", "item_reference")
        or str(kind).startswith(
            ("web_search", "web_fetch", "file_search", "code_execution", "code_inter", "mcp")
        )
        or not part.keys().isdisjoint(_READ_BY_THE_PROVIDER)
    )


_READ_BY_THE_PROVIDER = {
    *("inlineData", "fileData", "inline_data", "file_data", "cachedContent", "googleSearch", "urlContext"),
    *("previous_response_id", "web_search_options"),
}


def _by_prefix(table: dict[str, int], name: str, otherwise: int) -> int:
    return next((value for prefix, value in table.items() if name.startswith(prefix)), otherwise)
