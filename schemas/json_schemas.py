"""The JSON Schemas of the events and plans. `python -m studyledger.schemas.json_schemas` writes them."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from .catalog import EVENTS
from .contagion import events as contagion
from .contagion.plan import ContagionPlan
from .events import SALT, UNIT, declared_in
from .experiment.plan import ExperimentPlan
from .peer_review import events as peer_review
from .peer_review.plan import PeerReviewPlan

FOLDER = Path(__file__).with_name("json")


def json_schemas() -> dict[str, str]:
    """The text of each schema file, by name. An event's schema describes its `data`."""
    models: dict[str, type[BaseModel]] = {
        **EVENTS,
        **{model.type: model for study in (contagion, peer_review) for model in declared_in(study)},
        "observation": peer_review.Observation,
        "contagion-plan": ContagionPlan,
        "experiment-plan": ExperimentPlan,
        "peer-review-plan": PeerReviewPlan,
    }
    return {
        f"{name}.json": json.dumps(_schema(name, model), indent=1) + "\n" for name, model in models.items()
    }


def _schema(name: str, model: type[BaseModel]) -> dict[str, Any]:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}
    if name == getattr(model, "type", None):
        schema["patternProperties"] = {f"^({UNIT}|{SALT})$": {"type": "string"}}
    return schema


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in json_schemas().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
