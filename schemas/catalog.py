"""Every event type of the engine, with its model."""

from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import ValidationError

from . import events
from .contagion import events as contagion
from .peer_review import events as peer_review

EVENTS = {
    model.type: model for module in (events, contagion, peer_review) for model in events.declared_in(module)
}


def misfit(type: str, data: Mapping[str, Any]) -> str | None:
    """How the data of a known type departs from its schema."""
    try:
        EVENTS[type].model_validate_json(orjson.dumps(data), strict=True)
    except ValidationError as error:
        return first_mistake(error)
    return None


def first_mistake(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
