"""The JSON Schemas of the events and plans. `python -m studyledger.schemas.json_schemas` writes them."""

import json
from pathlib import Path

from pydantic import BaseModel

from .catalog import EVENTS
from .contagion import events as contagion
from .contagion.plan import ContagionPlan
from .events import declared_in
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
        "peer-review-plan": PeerReviewPlan,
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
