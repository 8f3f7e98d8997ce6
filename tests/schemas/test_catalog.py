import json

import jsonschema
from support import events
from support.runs import small_plan

from studyledger.ledger import run_study
from studyledger.schemas.json_schemas import FOLDER, json_schemas
from studyledger.schemas.peer_review.plan import PeerReviewPlan


def test_the_schema_files_are_those_of_the_models():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == json_schemas(), "run `make schemas`"


def test_every_event_of_both_studies_fits_its_json_schema(tmp_path):
    plans = [small_plan(tmp_path, sandbox={"block": ["q1"]}), PeerReviewPlan(seed=1, licences_per_session=2)]
    validators = {
        f.stem: jsonschema.Draft202012Validator(json.loads(f.read_text())) for f in FOLDER.iterdir()
    }
    for number, plan in enumerate(plans):
        run_study(path := tmp_path / f"{number}.jsonl", plan, sandbox=True)
        for event in events(path):
            validators[event["type"]].validate(event["data"])
    assert not validators["coin.flipped"].is_valid({"reviewer": "a", "session": 1, "position": 2, "dose": 6})
