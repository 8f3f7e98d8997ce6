"""Every event type with its model, and the JSON Schemas made from them.

`python -m studyledger.schemas.catalog` writes the schemas into `json/`.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from . import contagion, events, peer_review

EVENTS: dict[str, type[events.EventData]] = {
    model.type: model
    for module in (events, contagion, peer_review)
    for model in vars(module).values()
    if isinstance(model, type) and issubclass(model, events.EventData) and hasattr(model, "type")
}
FOLDER = Path(__file__).with_name("json")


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


def json_schemas() -> dict[str, str]:
    """The text of each schema file, by name. An event's schema describes its `data`."""
    models: dict[str, type[BaseModel]] = {
        **EVENTS,
        "observation": peer_review.Observation,
        "contagion-plan": contagion.ContagionPlan,
        "peer-review-plan": peer_review.PeerReviewPlan,
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.json": json.dumps(dialect | m.model_json_schema(), indent=1) + "\n"
        for name, m in models.items()
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in json_schemas().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
