"""Every event type of the engine, with its model."""

from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import ValidationError

from . import attestations, call_events, events
from .events import SALT, UNIT, EventData

EVENTS = {
    model.type: model
    for module in (events, call_events, attestations)
    for model in events.declared_in(module)
}


def misfit(model: type[EventData], data: Mapping[str, Any]) -> str | None:
    """How an event's data depart from the schema of its type."""
    try:
        model.model_validate_json(orjson.dumps(without_labels(data)), strict=True)
    except ValidationError as error:
        return first_mistake(error)
    return None


def without_labels(data: Mapping[str, Any]) -> dict[str, Any]:
    return drop_labels({**data})


def drop_labels(data: dict[str, Any]) -> dict[str, Any]:
    if type(data.get(UNIT)) is str:
        del data[UNIT]
    if type(data.get(SALT)) is str:
        del data[SALT]
    return data


def first_mistake(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
