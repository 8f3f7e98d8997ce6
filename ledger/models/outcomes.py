"""The `model.*` events: how a reply of the Messages API is told apart, counted and priced."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import orjson

from .received import LONG_KEY, Received, Silence, as_text, body_of, outcome_fields, without_keys

if TYPE_CHECKING:
    from ...schemas.models import Model

CONTENT_FILTER = "blocked by content filtering policy"
_TRANSIENT_ERRORS = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error")
_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
}


def model_requested(
    request: dict[str, Any], api_version: str | None, price: "Model | None"
) -> dict[str, Any]:
    """The data of `model.requested`, less the attempt's number."""
    # No tokenizer makes more tokens than the request has bytes.
    ceiling = dollars(price, len(orjson.dumps(request)), price.max_tokens) if price else None
    return {"ceiling_usd": ceiling, "api_version": api_version, "request": request}


def model_outcome(
    result: Received | Silence, latency_ms: float, price: "Model | None", keys: Iterable[str] = ()
) -> tuple[str, dict[str, Any]]:
    """The type and data of an attempt's outcome, less the attempt's number."""
    received = result if isinstance(result, Received) else None
    # An ordinary word must stay in a reply that was paid for.
    echoes = [key for key in keys if len(key) >= LONG_KEY or not (received and received.status == 200)]
    fields = outcome_fields(received, latency_ms, echoes)
    type, reading = read_outcome(fields, price)
    if isinstance(result, Silence):
        reading.update(error=without_keys(result.error, keys), cost_usd=None if result.sent else 0.0)
    return type, {**reading, **fields}


def read_outcome(fields: Mapping[str, Any], price: "Model | None") -> tuple[str, dict[str, Any]]:
    """All that follows from a logged status and body. The audit derives it again."""
    status, body = fields["status"], _object(body_of(fields))
    error, usage = _object(body.get("error")), _object(body.get("usage"))
    tokens = {name: _count(usage.get(source)) for name, source in _TOKENS.items()}
    reading: dict[str, Any] = {
        "cost_usd": _cost(tokens, price),
        "request_id": fields["headers"].get("request-id") or _text(body.get("request_id")),
        "model": _text(body.get("model")),
        "stop_reason": _text(body.get("stop_reason")),
        **tokens,
    }
    kind, message = _text(error.get("type")), _text(error.get("message")) or ""
    if status is None:
        return "model.failed", {**reading, "error": "no reply", "transient": True}
    if kind == "invalid_request_error" and CONTENT_FILTER in message.lower():
        return "model.blocked", {**reading, "cause": "content_filter"}
    if status == 200 and reading["stop_reason"] == "refusal":
        return "model.blocked", {**reading, "cause": "refusal"}
    if status == 200 and not error and isinstance(body.get("content"), list):
        return "model.responded", reading
    if status == 200:
        transient = kind is None or kind in _TRANSIENT_ERRORS
    else:
        transient = status in (408, 409, 429) or status >= 500
        # A gateway that gave up cannot say whether the model went on.
        reading["cost_usd"] = None if status in (502, 504) else 0.0
    cause = ": ".join(filter(None, (kind, message))) or "the body is not a message"
    return "model.failed", {**reading, "error": f"HTTP {status}, {cause}", "transient": transient}


def reply_text(outcome: Mapping[str, Any]) -> str:
    """The text blocks of a logged reply, joined."""
    blocks = map(_object, _object(body_of(outcome)).get("content") or ())
    texts = [block.get("text") for block in blocks if block.get("type") == "text"]
    return as_text("".join(text for text in texts if isinstance(text, str)))


def is_pinned_model(pinned: str, answered: str) -> bool:
    """An alias is answered under its dated name."""
    family = re.escape(pinned.removesuffix("-latest"))
    return answered == pinned or re.fullmatch(rf"{family}-\d{{8}}", answered) is not None


def dollars(price: "Model", input_tokens: float, output_tokens: float) -> float:
    millionths = input_tokens * price.input_usd_per_million + output_tokens * price.output_usd_per_million
    return round(millionths / 1e6, 12)


def _cost(tokens: Mapping[str, int | None], price: "Model | None") -> float | None:
    plain, output = tokens["input_tokens"], tokens["output_tokens"]
    if price is None or plain is None or output is None:
        return None
    # Anthropic bills a write to its five-minute cache at 1.25 times the input price, and a read at 0.1.
    cached = 1.25 * (tokens["cache_write_tokens"] or 0) + 0.1 * (tokens["cache_read_tokens"] or 0)
    return dollars(price, plain + cached, output)


def _object(value: Any) -> dict[str, Any]:
    return cast("dict[str, Any]", value) if isinstance(value, dict) else {}


def _text(value: Any) -> str | None:
    return as_text(value[:1000]) if isinstance(value, str) else None


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**31 else None
