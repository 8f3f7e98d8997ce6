"""The outcome of an attempt at a model call: how a reply is told apart, counted and priced."""

import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from ..log.format import MAX_EVENT_BYTES
from .conversation import text_of
from .failures import error_in
from .formats import WireFormat
from .formats.streams import assemble
from .formats.wire import BLOCKS, COMPLETE, Answer
from .loose import as_object, count, label
from .prices import BATCH_SHARE
from .received import LONG_KEY, Received, Silence, as_text, body_of, outcome_fields, without_keys

if TYPE_CHECKING:
    from ...schemas.models import Model
    from .reply_schema import ReplySchema

_ROOM_FOR_TEXT = MAX_EVENT_BYTES // 8
"""What is left of an event beside the longest body."""
_DATE = r"[-@](?:\d{8}|\d{4}-\d\d-\d\d|\d{4}|\d{3})"


def model_requested(
    request: dict[str, Any],
    api_version: str | None,
    price: "Model | None",
    wire: WireFormat,
    name: str | None,
) -> dict[str, Any]:
    """The data of `model.requested`, less the attempt's number. `name` is the model that is asked."""
    asked = {} if wire.plain else {"api": wire.name, "model": name}
    ceiling = wire.ceiling(price, request) if price else None
    return {"ceiling_usd": ceiling, **asked, "api_version": api_version, "request": request}


def model_outcome(
    result: Received | Silence,
    latency_ms: float,
    price: "Model | None",
    keys: Iterable[str],
    wire: WireFormat,
    schema: "ReplySchema | None" = None,
    batch: bool = False,
) -> tuple[str, dict[str, Any]]:
    """The type and data of an attempt's outcome, less the attempt's number."""
    received = result if isinstance(result, Received) else None
    if received and received.headers.get("content-type", "").startswith("text/event-stream"):
        received = replace(received, body=assemble(wire, received.body, received.ending or "it ended early"))
    # An ordinary word must stay in a reply that was paid for.
    echoes = [key for key in keys if len(key) >= LONG_KEY or not (received and received.status == 200)]
    fields = outcome_fields(received, latency_ms, echoes) | ({"batch": True} if batch else {})
    type, reading = read_outcome(fields, price, wire, schema)
    if isinstance(result, Silence):
        reading.update(error=without_keys(result.error, keys), cost_usd=None if result.sent else 0.0)
    return type, {**reading, **fields}


def read_outcome(
    fields: Mapping[str, Any],
    price: "Model | None",
    wire: WireFormat,
    schema: "ReplySchema | None" = None,
) -> tuple[str, dict[str, Any]]:
    """All that follows from a logged status and body. The audit derives it again."""
    status, body, headers = fields["status"], body_of(fields), fields["headers"]
    answer = read_answer(body, price, wire)
    has_error = bool(as_object(as_object(body).get("error")) if wire.plain else error_in(body))
    # The counts of a stream that ended in an error are those of its beginning.
    cost = wire.cost(price, answer.usage) if price and (wire.plain or not has_error) else None
    reading: dict[str, Any] = {
        "cost_usd": round(cost * BATCH_SHARE, 12) if cost and fields.get("batch") else cost,
        "request_id": headers.get("request-id") or label(as_object(body).get("request_id")),
        "model": answer.model,
        "stop_reason": answer.stop_reason,
        "input_tokens": answer.usage.input,
        "output_tokens": answer.usage.output,
        "cache_write_tokens": answer.usage.cache_write,
        "cache_read_tokens": answer.usage.cache_read,
    }
    if not wire.plain:
        reading["request_id"] = reading["request_id"] or headers.get("x-request-id")
        reading["reasoning_tokens"] = answer.usage.reasoning
    if status is None:
        return "model.failed", {**reading, "error": "no reply", "transient": True}
    problem = wire.problem(status, _plain_text(fields) if body is None else body)
    if problem.filtered:
        return "model.blocked", {**reading, "cause": "content_filter"}
    if status == 200 and answer.stop_reason in (("refusal",) if wire.plain else BLOCKS):
        return "model.blocked", {**reading, "cause": answer.stop_reason}
    if status == 200 and answer.is_reply and not has_error:
        return "model.responded", reading if wire.plain else reading | _derived(answer, schema)
    if status != 200:  # A gateway that gave up cannot say whether the model went on.
        reading["cost_usd"] = None if status in ((502, 504) if wire.plain else (502, 504, 524)) else 0.0
    error = f"HTTP {status}, {problem.words or 'the body is not a message'}"
    return "model.failed", {**reading, "error": error, "transient": problem.transient}


def read_answer(body: Any, model: "Model | None", wire: WireFormat) -> Answer:
    answer = wire.read(as_object(body))
    if wire.reports_cuts or answer.stop_reason not in COMPLETE:
        return answer
    limit = model.max_tokens if model else count(as_object(body).get("max_output_tokens"))
    return (
        replace(answer, stop_reason="max_tokens") if limit and (answer.usage.output or 0) >= limit else answer
    )


def text_in(answer: Answer) -> str:
    """The text of a reply without its thinking. Every reader of a reply gets it from here."""
    return as_text(text_of(answer.blocks))


def is_truncated(answer: Answer) -> bool:
    return answer.stop_reason not in COMPLETE


def value_in(answer: Answer, schema: "ReplySchema | None") -> tuple[bool | None, Any]:
    """Whether a reply fits the schema, and its value. A turn that calls tools is not yet the answer."""
    if schema is None or answer.stop_reason == "tool_use":
        return None, None
    return (False, None) if is_truncated(answer) else schema.read(text_in(answer))


@lru_cache
def is_pinned_model(pinned: str, answered: str) -> bool:
    """Whether a reply that names `answered` came from `pinned`. An alias is answered under its dated name."""
    wanted, found = _plain_name(pinned), _plain_name(answered)
    if ("/" in wanted) != ("/" in found):  # A gateway may add or drop the vendor, and a server the folder.
        wanted, found = wanted.rpartition("/")[2], found.rpartition("/")[2]
    return re.fullmatch(rf"{re.escape(wanted)}(?:{_DATE})?", found) is not None


def _plain_text(fields: Mapping[str, Any]) -> str | None:
    """A body that is neither JSON nor a web page, in which a gateway may give its reason."""
    text = b64decode(fields.get("response_base64") or "").decode(errors="replace").strip()
    return None if text.startswith("<") else text


def _plain_name(name: str) -> str:
    """Without Gemini's `models/`, a tag for the latest, OpenRouter's routing, and Anthropic's `-0`."""
    return re.sub(r"^models/|[-:]latest$|:(?:free|nitro|floor)$|\.gguf$|(?<=^claude-)(.+-\d)-0$", r"\1", name)


def _derived(answer: Answer, schema: "ReplySchema | None") -> dict[str, Any]:
    text = text_in(answer)
    return {
        "text": text if len(orjson.dumps(text)) <= _ROOM_FOR_TEXT else None,
        "truncated": is_truncated(answer),
        "fits_schema": value_in(answer, schema)[0],
    }
