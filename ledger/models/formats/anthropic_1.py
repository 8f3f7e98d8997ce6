"""How version 1 of the format `anthropic` differs. Release 0.1.0 wrote its ledgers with it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import orjson

from ....schemas.messages import Json
from ..failures import CONTENT_FILTER, TRANSIENT_ERRORS, Problem, is_transient
from ..loose import at, label, stated
from ..prices import Usage, dollars
from .anthropic import ANTHROPIC
from .wire import Answer, Ask

if TYPE_CHECKING:
    from ....schemas.models import Model


def _request(model: "Model", ask: Ask) -> Json:
    return stated(
        model=model.name,
        max_tokens=model.max_tokens,
        messages=ask.messages,
        system=ask.system,
        temperature=model.temperature,
    )


def _read(body: Json) -> Answer:
    return replace(ANTHROPIC.read(body), stop_reason=label(body.get("stop_reason")))


def _problem(status: int, body: Any) -> Problem:
    kind, message = label(at(body, "error", "type")), label(at(body, "error", "message")) or ""
    return Problem(
        ": ".join(filter(None, (kind, message))),
        filtered=kind == "invalid_request_error" and CONTENT_FILTER in message.lower(),
        transient=kind is None or kind in TRANSIENT_ERRORS if status == 200 else is_transient(status),
    )


def _cost(model: "Model", usage: Usage) -> float | None:
    if usage.input is None or usage.output is None:
        return None
    cached = 1.25 * (usage.cache_write or 0) + 0.1 * (usage.cache_read or 0)
    return dollars(model, usage.input + cached, usage.output)


def _ceiling(model: "Model", request: Json) -> float:
    return dollars(model, len(orjson.dumps(request)), model.max_tokens)


ANTHROPIC_1 = replace(
    ANTHROPIC,
    version=1,
    request=_request,
    read=_read,
    problem=_problem,
    cost=_cost,
    ceiling=_ceiling,
    plain=True,
)
